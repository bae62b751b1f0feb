// Export: each model is read back, and must give known answers.
#include <string.h>

#include "prim/formats/onnx/export/export.h"
#include "prim/formats/onnx/messages.h"
#include "prim/formats/text/text.h"
#include "tests/prim/formats/onnx/models.h"

static const char *exported(const sp_function *function) {
  const char *path = scratch_path("out.onnx");
  cr_assert_eq(sp_function_save(function, path), SP_OK, "%s", take_error());
  return path;
}

static sp_function *read_back(const sp_function *function) {
  return keep(sp_function_load(context(), exported(function)));
}

static const SpOnnx__Model *model_of(const sp_function *function) {
  const char *path = exported(function);
  sp_guard guard;
  if (SP_FAILED(context(), &guard)) cr_assert_fail("%s", context()->raised.message);
  SP_RETURN(context(), sp_onnx_decode(context()->arena, path));
}

static const SpOnnx__Node *find_node(const SpOnnx__Model *model, const char *op) {
  for (size_t i = 0; i < model->graph->n_node; i++) {
    if (strcmp(model->graph->node[i]->op_type, op) == 0) return model->graph->node[i];
  }
  return NULL;
}

static sp_function *one_call(const char *parameters, const char *call) {
  return parse(parameters, text_of("%%out = %s; return %%out", call));
}

typedef struct {
  const char *parameters, *call, *inputs, *result;
} trip;

static void expect_trips(const trip *trips, int count) {
  for (const trip *t = trips; t < trips + count; t++) {
    expect_run(read_back(one_call(t->parameters, t->call)), SP_BACKEND_REFERENCE, t->inputs,
               t->result, text_of("%s of %s", t->call, t->inputs));
  }
}

#define VECTOR(type) "%x: " #type "[n]"
#define MATRIX(type) "%x: " #type "[n, d]"
#define PAIR(type) "%x: " #type "[n], %y: " #type "[n]"

// clang-format off
Test(onnx_export, keeps_the_meaning_of_elementwise_ops) {
  static const trip trips[] = {
      {VECTOR(f32), "expm1(%x)", "[1e-10, 0.25, -200, inf]", "[1e-10, 0.2840254, -1, inf]"},
      {VECTOR(f32), "log1p(%x)", "[1e-10, 0.25, -1, inf]", "[1e-10, 0.2231436, -inf, inf]"},
      {VECTOR(f32), "erf(%x)", "[1, nan]", "[0.8427008, nan]"},
      {VECTOR(f64), "erf(%x)", "[0.5, -4, 7]", "[0.5204998778130465, -0.9999999845827421, 1]"},
      {VECTOR(f32), "erfc(%x)", "[1, 5, nan]", "[0.15729921, 1.5374598e-12, nan]"},
      {VECTOR(f32), "bitcast(%x, dtype=i32)", "[1, -3]", "[1065353216, -1069547520]"},
      {VECTOR(i64), "bitcast(%x, dtype=f64)", "[4609434218613702656]", "[1.5]"},
      {VECTOR(f64), "cos(%x)", "[0, 1, 3.141592653589793]", "[1, 0.5403023058681398, -1]"},
      {PAIR(f32), "atan2(%x, %y)", "[2, -0.0, 0, inf, nan]; [1, -1, 0, -inf, 1]", "[1.1071487, -3.1415927, 0, 2.3561945, nan]"},
      {PAIR(f64), "atan2(%x, %y)", "[1]; [2]", "[0.4636476090008061]"},
      {PAIR(f32), "floor_div(%x, %y)", "[1, -7, 1]; [0.1, 2, 0]", "[9, -4, inf]"},
      {PAIR(f32), "mod(%x, %y)", "[-7, 7, 4]; [2, -2, -2]", "[1, -1, 0]"},
      {PAIR(i64), "floor_div(%x, %y)", "[-7, 7, 5, -9223372036854775808]; [2, -2, 0, -1]", "[-4, -4, 0, -9223372036854775808]"},
      {PAIR(i8), "mod(%x, %y)", "[-7, 7, 5]; [2, -2, 0]", "[1, -1, 0]"},
      {PAIR(i64), "pow(%x, %y)", "[3, -1, 2, 0]; [39, -3, -1, 0]", "[4052555153018976267, -1, 0, 1]"},
      {VECTOR(u8), "pow(%x, 5)", "[2, 5]", "[32, 53]"},
      {PAIR(i32), "minimum(%x, %y)", "[1, -5]; [0, 2]", "[0, -5]"},
      {PAIR(bool), "less(%x, %y)", "[false, true]; [true, true]", "[true, false]"},
      {PAIR(u8), "bitwise_xor(%x, %y)", "[255]; [15]", "[240]"},
      {VECTOR(f32), "cast(%x, dtype=i8)", "[-1.7, nan, 128, -1e20]", "[-1, 0, 127, -128]"},
      {VECTOR(f16), "add(%x, 1)", "[1, 2048]", "[2, 2048]"},
  };
  expect_trips(trips, SP_COUNT(trips));
}

Test(onnx_export, keeps_the_meaning_of_every_integer_type) {
  static const trip trips[] = {
      {PAIR(u64), "floor_div(%x, %y)", "[18446744073709551615, 5]; [2, 0]", "[9223372036854775807, 0]"},
      {PAIR(u64), "mod(%x, %y)", "[18446744073709551615, 5]; [10, 0]", "[5, 0]"},
      {PAIR(u64), "maximum(%x, %y)", "[9223372036854775808]; [1]", "[9223372036854775808]"},
      {PAIR(u64), "pow(%x, %y)", "[2, 3]; [9223372036854775809, 9223372036854775809]", "[0, 3]"},
      {MATRIX(u64), "reduce_max(%x, axis=1)", "zeros(1, 0)", "[0]"},
      {VECTOR(u64), "argsort(%x)", "[18446744073709551615, 0, 7]", "[1, 2, 0]"},
      {PAIR(u32), "less(%x, %y)", "[4294967295, 1]; [1, 2147483648]", "[false, true]"},
      {VECTOR(i16), "add(%x, 1)", "[32767]", "[-32768]"},
      {VECTOR(f32), "cast(%x, dtype=u64)", "[-1, 1e30, 9223372036854775808]", "[0, 18446744073709551615, 9223372036854775808]"},
      {VECTOR(f32), "cast(%x, dtype=u32)", "[-1, 1e30]", "[0, 4294967295]"},
      {VECTOR(f32), "cast(%x, dtype=i4)", "[-9, 7.5, 100]", "[-8, 7, 7]"},
      {VECTOR(i64), "cast(%x, dtype=i4)", "[-9, 8, 23]", "[7, -8, 7]"},
      {MATRIX(u4), "transpose(%x, perm=[1, 0])", "[[1, 15, 3]]", "[[1], [15], [3]]"},
      {MATRIX(i4), "reshape(%x, shape=[-1])", "[[1], [-8], [3]]", "[1, -8, 3]"},
  };
  expect_trips(trips, SP_COUNT(trips));
}

Test(onnx_export, keeps_the_meaning_of_movement) {
  static const trip trips[] = {
      {MATRIX(f32), "reshape(%x, shape=[d, n])", "zeros(0, 3)", "zeros(3, 0)"},
      {VECTOR(f32), "slice(%x, axes=[0], starts=[-2], ends=[none], steps=[-2])", "[1, 2, 3, 4]", "[3, 1]"},
      {VECTOR(i8), "unslice(%x, axes=[0], starts=[1], sizes=[2 * n + 2], steps=[2], value=9)", "[1, 2]", "[9, 1, 9, 2, 9, 9]"},
      {MATRIX(f16), "pad(%x, before=[0, n], after=[1, 0], value=5)", "[[1]]", "[[5, 1], [5, 5]]"},
      {VECTOR(f32), "unfold(%x, axis=0, size=2, step=2, dilation=2)", "[1, 2, 3, 4, 5]", "[[1, 3], [3, 5]]"},
      {"%x: f32[n, 2]", "fold(%x, axis=0, length=n + 1)", "[[1, 2], [3, 4]]", "[1, 5, 4]"},
      {PAIR(i64), "put_along_axis(%x, %y, %x, axis=0)", "[5, 6, 7]; [1, -2, 0]", "[7, 6, 7]"},
      {MATRIX(f32), "nonzero(%x)", "[[0, 2], [nan, 0]]", "[[0, 1], [1, 0]]"},
      {"%x: f32[]", "nonzero(%x)", "3", "zeros(1, 0)"},
  };
  expect_trips(trips, SP_COUNT(trips));
}

Test(onnx_export, keeps_the_meaning_of_reductions) {
  static const trip trips[] = {
      {MATRIX(f32), "reduce_max(%x, axis=1)", "[[1, nan], [3, 2]]", "[nan, 3]"},
      {MATRIX(i8), "reduce_max(%x, axis=1)", "zeros(1, 0)", "[-128]"},
      {MATRIX(i64), "reduce_max(%x)", "[[1, 4294967295], [7, -2]]", "4294967295"},
      {MATRIX(f32), "reduce_argmax(%x, axis=1)", "[[inf, nan], [3, 3]]", "[1, 0]"},
      {MATRIX(f32), "reduce_argmax(%x, axis=1)", "zeros(1, 0)", "[0]"},
      {MATRIX(f32) ", %t: f32[a, b]", "reduce_as(%x, %t)", "[[1, 2], [3, 4]]; zeros(2, 1)", "[[3], [7]]"},
      {MATRIX(f32), "prod(%x, axis=1)", "[[1e30, 1e30, 1e-30]]", "[1e30]"},
      {VECTOR(f32), "cumsum(%x, axis=0)", "[1, 2, 3]", "[1, 3, 6]"},
      {VECTOR(f32), "argsort(%x)", "[nan, inf, 1, 1]", "[2, 3, 1, 0]"},
      {MATRIX(f32), "argsort(%x)", "zeros(0, 2)", "zeros(0, 2)"},
      {"%x: f64[a, n, k], %y: f64[1, k, 1]", "matmul(%x, %y)", "[[[1, 2]], [[3, 4]]]; [[[1], [10]]]", "[[[21]], [[43]]]"},
      {"%x: f32[a, n, k], %y: f32[1, k, 1]", "matmul(%x, %y)", "zeros(2, 1, 0); zeros(1, 0, 1)", "zeros(2, 1, 1)"},
  };
  expect_trips(trips, SP_COUNT(trips));
}

Test(onnx_export, computes_dims_and_makes_checks) {
  static const trip trips[] = {
      {"%x: f32[2 * n + 1]", "constant(value=[n, -n // 2, -n % 4, min(n, 2)], dtype=i32)", "zeros(7)", "[3, -2, 1, 2]"},
      {"%s: i32[]", "arange(start=%s, end=-1, step=-2)", "4", "[4, 2, 0]"},
      {VECTOR(f32) ", %m: bool[n]", "masked_select(%x, %m)", "[1, 2, 3]; [true, false, true]", "[1, 3]"},
      {VECTOR(f32), "max(%x)", "[]", "error: Gather"},
      {VECTOR(i64), "one_hot(%x, classes=2, dtype=f32)", "[2]", "error: Gather"},
  };
  expect_trips(trips, SP_COUNT(trips));
}
// clang-format on

Test(onnx_export, writes_gradients) {
  sp_function *f = one_call("%a: f32[n, 2], %b: f32[m, 2]", "mul(%a, %b)");
  expect_run(read_back(keep(sp_grad(f, 0, NULL))), SP_BACKEND_REFERENCE,
             "[[1, 2], [3, 4]]; [[5, 6]]; [[1, 1], [1, 1]]",
             "[[5, 12], [15, 24]]; [[5, 6], [5, 6]]; [[4, 6]]", "a broadcast");
}

Test(onnx_export, keeps_names_and_dynamic_dims) {
  sp_function *f = parse("%t_0: f32[batch, 3], %\"in::1\": f32[batch + past]",
                         "%y = exp(%t_0); return %y, %y, %t_0");
  const SpOnnx__Graph *graph = model_of(f)->graph;
  cr_expect_str_eq(graph->input[0]->name, "t_0");
  cr_expect_str_eq(graph->input[1]->name, "in::1");
  cr_expect_str_eq(graph->input[0]->type->tensor_type->shape->dim[0]->dim_param, "batch");
  cr_expect_str_eq(graph->input[1]->type->tensor_type->shape->dim[0]->dim_param, "batch + past");
  cr_expect_str_eq(graph->output[0]->name, "y");
  expect_run(read_back(f), SP_BACKEND_REFERENCE, "zeros(1, 3); zeros(2)",
             "[[1, 1, 1]]; [[1, 1, 1]]; zeros(1, 3)", "a result twice, and a parameter");
}

Test(onnx_export, reads_back_a_size_that_is_one_more_than_another) {
  sp_function *f = parse("%x: f32[n], %y: f32[n + 1]", "return %y");
  cr_expect_str_eq(result_types(read_back(f)), "f32[n + 1]");
}

static const char *output_names(const sp_function *function, int count) {
  const SpOnnx__Graph *graph = model_of(function)->graph;
  const char *names = graph->output[0]->name;
  for (int i = 1; i < count; i++) names = text_of("%s %s", names, graph->output[i]->name);
  return names;
}

Test(onnx_export, keeps_the_names_of_outputs_that_are_copies) {
  sp_function *f = import(onnx_model(
      17, "x: f32[n], w: f32[1] = [2.0]",
      "a = Relu(x); b = Identity(a); c = Relu(x); d = Identity(x); e = Identity(w);"
      "g = Constant(value_int=1); h = Constant(value_int=1); return a, b, c, d, e, g, h, x"));
  const sp_function *forms[] = {f, keep(sp_decompose(f, NULL)), keep(sp_grad(f, 0, NULL))};
  for (int i = 0; i < SP_COUNT(forms); i++)
    cr_expect_str_eq(output_names(forms[i], 8), "a b c d e g h x");
  expect_run(read_back(forms[1]), SP_BACKEND_REFERENCE, "[-1]",
             "[0]; [0]; [0]; [-1]; [2]; 1; 1; [-1]", "copies");
  sp_function *text = parse("%x: f32[n]", "%a = exp(%x); %b = assign(%a); return %a, %b");
  cr_expect_str_eq(output_names(keep(sp_decompose(text, NULL)), 2), "a b");
}

Test(onnx_export, starts_each_external_weight_on_a_page) {
  SpOnnx__Graph *graph =
      onnx_model(17, "a: u8[3] = [1, 2, 3], b: f32[0] = [], c: u8[1] = [7]", "return a")->graph;
  sp_file file =
      sp_export_weights_outside(context()->arena, graph->initializer, 3, scratch_path("data"));
  sp_write_files(context()->arena, &file, 1);
  const SpOnnx__Tensor *last = graph->initializer[2];
  cr_expect_str_eq(sp_onnx_entry(last->external_data, last->n_external_data, "offset"), "4096");
  cr_assert_eq(sp_file_size(context(), file.path), 4097);
  cr_expect_eq(read_whole_file(file.path)[4096], 7);
}

Test(onnx_export, names_a_check_by_its_message) {
  const SpOnnx__Model *model = model_of(parse(VECTOR(f32), "assume n <= 16; return %x"));
  expect_words(find_node(model, "Gather")->name, "check: assume 16", "the check's name");
}

Test(onnx_export, writes_a_result_with_no_element_as_a_constant) {
  static const trip trips[] = {
      {"%x: f32[2, 1]", "expand(%x, shape=[2, 0])", "[[1], [2]]", "zeros(2, 0)"},
      {"%x: f32[n, 1]", "expand(%x, shape=[n, 0])", "[[1], [2]]", "zeros(2, 0)"},
      {"%x: i4[n, 1]", "expand(%x, shape=[n, 0])", "zeros(0, 1)", "zeros(0, 0)"},
  };
  expect_trips(trips, SP_COUNT(trips));
  for (int i = 0; i < SP_COUNT(trips); i++)
    cr_expect_null(find_node(model_of(one_call(trips[i].parameters, trips[i].call)), "Expand"));
}

Test(onnx_export, writes_weights_as_initializers) {
  write_scratch_file("w.bin", (float[]){2, 3}, 2 * sizeof(float));
  const char *text = program_text(
      "%x: f32[n, 2]",
      "weight %w: f32[2] from \"w.bin\", offset=0; %p = mul(%x, %w); %y = add(%p, 1); return %y");
  sp_function *f =
      keep(sp_function_load(context(), write_scratch_file("f.prim", text, strlen(text))));
  const SpOnnx__Graph *graph = model_of(f)->graph;
  cr_assert_eq(graph->n_initializer, 1);
  cr_expect_str_eq(graph->initializer[0]->name, "w");
  expect_run(read_back(f), SP_BACKEND_REFERENCE, "[[1, 10]]", "[[3, 31]]", "weights");
}

Test(onnx_export, writes_scans_as_scan) {
  cr_expect_not_null(find_node(model_of(one_call(VECTOR(f32), "cummax(%x, axis=0)")), "Scan"));
  cr_expect_not_null(find_node(model_of(one_call(VECTOR(f32), "cumprod(%x, axis=0)")), "Scan"));
}

Test(onnx_export, has_a_rule_for_the_example_of_every_op) {
  for (int i = 0; i < sp_op_count(context()); i++) {
    sp_guard guard;
    if (SP_FAILED(context(), &guard)) cr_assert_fail("%s", context()->raised.message);
    const sp_op *op = sp_find_op(context(), sp_op_name(context(), i));
    sp_function *example = sp_parse_example(context(), op->spec.example);
    sp_leave(context());
    cr_expect_eq(model_of(example)->graph->n_output, (size_t)sp_function_result_count(example));
    sp_function_free(example);
  }
}

Test(onnx_export, keeps_a_composite_only_where_onnx_means_the_same) {
  sp_function *fitting = one_call("%x: f32[n, 2], %w: f32[2]", "layer_norm(%x, %w, epsilon=0)");
  cr_expect_not_null(find_node(model_of(fitting), "LayerNormalization"));
  expect_run(read_back(fitting), SP_BACKEND_REFERENCE, "[[1, 3]]; [1, 2]", "[[-1, 2]]", "kept");
  cr_expect_null(find_node(model_of(keep(sp_decompose(fitting, NULL))), "LayerNormalization"));
  cr_expect_null(find_node(model_of(one_call("%x: f32[]", "softmax(%x)")), "Softmax"));

  sp_function *conv =
      one_call("%x: f32[n, 1, w], %f: f32[1, 1, 2]", "conv(%x, %f, stride=2, padding=1)");
  cr_expect_not_null(find_node(model_of(conv), "Conv"));
  expect_run(read_back(conv), SP_BACKEND_REFERENCE, "[[[1, 2, 3]]]; [[[1, 10]]]", "[[[10, 32]]]",
             "conv");
}

static sp_status same_type(void *user, sp_function *function, const sp_node *call) {
  return sp_function_add_result(function, sp_node_arg(call, 0)->as.value);
}

static void register_opaque(const char *onnx_name) {
  sp_op_definition op = {"blur",
                         "x: float, *, radius: size",
                         same_type,
                         .opaque = true,
                         .onnx_domain = onnx_name ? "org.example" : NULL,
                         .onnx_name = onnx_name};
  cr_assert_eq(sp_register_op(context(), &op), SP_OK, "%s", take_error());
}

static void expect_refusal(const sp_function *function, const char *words) {
  cr_expect_eq(sp_function_save(function, scratch_path("out.onnx")), SP_ERROR_UNSUPPORTED);
  expect_words(take_error(), words, "the refusal");
}

Test(onnx_export, writes_an_opaque_op_under_its_binding) {
  register_opaque("Blur");
  sp_function *f = one_call(VECTOR(f32), "blur(%x, radius=3)");
  cr_expect_str_eq(find_node(model_of(f), "Blur")->domain, "org.example");
  expect_words(dump(read_back(f)), "blur(%x, radius=3)", "read back");
  expect_refusal(one_call(VECTOR(f32), "blur(%x, radius=n)"), "Blur radius constant");
  expect_refusal(keep(sp_grad(f, 0, NULL)), "blur_grad");
}

Test(onnx_export, refuses_an_opaque_op_with_no_binding) {
  register_opaque(NULL);
  expect_refusal(one_call(VECTOR(f32), "blur(%x, radius=3)"), "blur line 2");
}
