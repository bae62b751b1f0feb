// Which initializers are trainable, and that what is computed from one follows it.
#include "tests/prim/formats/onnx/models.h"

static void expect_trainable(const SpOnnx__Model *model, const char *names) {
  const sp_function *f = import(model), *lifted = keep(sp_lift_weights(f));
  const char *found = "";
  for (int i = sp_function_parameter_count(f); i < sp_function_parameter_count(lifted); i++)
    found = text_of("%s%s%s", found, *found ? " " : "",
                    sp_value_name(sp_function_parameter(lifted, i)));
  cr_expect_str_eq(found, names);
}

Test(onnx_weights, have_the_roles_that_they_have_inside_a_function) {
  SpOnnx__Model *model = onnx_model(17, "x: f32[n], s: f32[1] = [2.0], w: f32[1] = [3.0]",
                                    "y = \"local::Upsample\"(x, s, w); return y");
  add_onnx_function(model, "Upsample", "x, s, w", "r = Resize(x, _, s); y = Mul(r, w); return y");
  expect_trainable(model, "w");
  cr_expect_str_eq(result_types(import(model)), "f32[2 * n]");
}

Test(onnx_weights, may_give_a_bound) {
  SpOnnx__Model *model = onnx_model(
      17, "x: f32[n], w: f32[2] = [2.0, 3.0], top: f32[1] = [9.0], p: i64[2] = [1, 1]",
      "low = ReduceMin(w, keepdims=0); c = Clip(x, _, top); y = Pad(c, p, low); return y");
  expect_trainable(model, "w");
  const sp_function *f = import(model);
  expect_run(keep(sp_lift_weights(f)), SP_BACKEND_REFERENCE, "[10]; [8, 7]", "[7, 9, 7]", "fed");
  expect_run(keep(sp_grad(f, 1, (const char *[]){"w"})), SP_BACKEND_REFERENCE, "[1]; [1, 1, 1]",
             "[2, 1, 2]; [2, 0]", "its gradient");
}

Test(onnx_weights, may_give_a_scale) {
  const sp_function *f = import(onnx_model(17, "x: f32[n], w: f32[1] = [2.0]",
                                           "r = Resize(x, _, w); y = Mul(r, w); return y"));
  expect_run(keep(sp_lift_weights(f)), SP_BACKEND_REFERENCE, "[1]; [3]", "[3, 3, 3]", "fed");
}

static SpOnnx__Entry **metadata(const char *key, const char *value) {
  SpOnnx__Entry entry = SP_ONNX__ENTRY__INIT;
  entry.key = (char *)key;
  entry.value = (char *)value;
  SpOnnx__Entry *copy = SP_COPY(context()->arena, &entry, 1);
  return SP_COPY(context()->arena, &copy, 1);
}

static SpOnnx__ValueInfo *noted(const char *name, const char *key, const char *value) {
  SpOnnx__ValueInfo info = SP_ONNX__VALUE_INFO__INIT;
  info.name = (char *)name;
  info.metadata_props = metadata(key, value);
  info.n_metadata_props = 1;
  return SP_COPY(context()->arena, &info, 1);
}

Test(onnx_weights, leave_out_what_the_exporter_shows_to_be_constant) {
  static const char kind[] = "pkg.torch.export.graph_signature.InputSpec.kind",
                    folded[] = "pkg.onnxscript.optimizer.folded_from";
  SpOnnx__Model *model =
      onnx_model(18,
                 "bias: f32[1] = [1.0], mean: f32[2] = [1.0, 2.0], val_1: f32[1] = [1.0], val_2: "
                 "f32[1] = [1.0], "
                 "mask: f32[2] = [0.0, 1.0], \"/a/Sqrt_output_0\": f32[1] = [1.0]",
                 "y = Sum(bias, mean, val_1, val_2, mask, \"/a/Sqrt_output_0\"); return y");
  expect_trainable(model, "bias mean mask");

  SpOnnx__Graph *graph = model->graph;
  graph->metadata_props =
      metadata("pkg.torch.export.ExportedProgram.graph_signature",
               "p_bias: PARAMETER target='bias'\nb_mean: BUFFER target='mean' persistent=True\n"
               "p_fc_gain: PARAMETER target='fc.gain'\nx: USER_INPUT\n");
  graph->n_metadata_props = 1;
  graph->value_info = (SpOnnx__ValueInfo *[]){
      noted("bias", kind, "PARAMETER"), noted("mean", kind, "BUFFER"),
      noted("val_1", folded, "['val_0']"), noted("val_2", folded, "['a', 'fc.gain']"),
      noted("mask", folded, "['mean', 'val_0']")};
  graph->n_value_info = 5;
  expect_trainable(model, "bias val_2");
  expect_run(keep(sp_grad(import(model), 1, (const char *[]){"val_1"})), SP_BACKEND_REFERENCE,
             "[1, 1]", "[5, 7]; [2]", "a constant can still be named");
}
