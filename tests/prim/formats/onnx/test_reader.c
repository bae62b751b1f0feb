// Weights, functions, hosts' ops, and files that must be refused.
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/prim/formats/onnx/models.h"

static void expect_refusal(const SpOnnx__Model *model, const char *words) {
  cr_expect_null(try_import(model), "not refused: %s", words);
  expect_words(take_error(), words, "the refusal");
}

static SpOnnx__Model *weighted(void) {
  return onnx_model(17, "w: f32[2] = [2.0, 3.0], x: f32[n, 2]", "y = Mul(x, w); return y");
}

static void expect_weighted(const sp_function *f) {
  expect_run(f, SP_BACKEND_REFERENCE, "[[1, 10]]", "[[2, 30]]", "x * w");
}

// ---- Weights

Test(onnx, equal_weights_keep_their_own_gradients) {
  const sp_function *f =
      import(onnx_model(17, "a: f32[1] = [2.0], b: f32[1] = [2.0], t: f32[] = 2.0, x: f32[1]",
                        "p = Mul(a, a); q = Add(p, b); r = Mul(q, t); y = Mul(r, x); return y"));
  expect_run(keep(sp_grad(f, 3, (const char *[]){"a", "b", "t"})), SP_BACKEND_REFERENCE, "[1]; [1]",
             "[12]; [8]; [2]; 6", "by name");
}

Test(onnx, only_real_weights_are_trainable) {
  const sp_function *f = import(onnx_model(
      17,
      "w: f32[1] = [2.0], t: f32[] = 3.0, scale: f32[1] = [0.7], limit: f32[1] = [1.0], x: f32[n]",
      "s = Shape(x); f = Cast(s, to=1); g = Mul(f, scale); i = Cast(g, to=7);"
      "z = ConstantOfShape(i); p = Mul(x, w); y = Mul(p, t); big = Greater(y, limit);"
      "return y, z, big"));
  const sp_function *lifted = keep(sp_lift_weights(f));
  cr_assert_eq(sp_function_parameter_count(lifted), 2);
  cr_expect_str_eq(sp_value_name(sp_function_parameter(lifted, 1)), "w");
}

Test(onnx, a_dump_finds_its_weights_in_the_model) {
  const char *text = dump(import(weighted()));
  expect_words(text, "weight %w: \"model.onnx\"", "the dump");
  expect_weighted(
      keep(sp_function_load(context(), write_scratch_file("a.prim", text, strlen(text)))));
}

Test(onnx, a_dump_names_its_nodes_and_reads_back) {
  SpOnnx__Model *model = onnx_model(17, "x: f32[n]", "a = Softmax(x); y = Softsign(a); return y");
  model->graph->node[1]->name = "two\nlines";
  const char *text = dump(keep(sp_decompose(import(model), NULL)));
  cr_expect(strstr(text, "# Softmax 'n0', line 1") && strstr(text, "# Softsign, line 2"), "%s",
            text);
  cr_expect_str_eq(dump(keep(try_parse(text))), text);
}

Test(onnx, listed_elements) {
  SpOnnx__Model *model = onnx_model(
      17, "a: f32[2] = [], b: f16[1] = [], c: i8[1] = [], d: i64[1] = []", "return a, b, c, d");
  SpOnnx__Tensor **tensors = model->graph->initializer;
  tensors[0]->float_data = (float[]){1.5F, 2};
  tensors[0]->n_float_data = 2;
  tensors[1]->int32_data = (int32_t[]){0x3c00};
  tensors[2]->int32_data = (int32_t[]){-3};
  tensors[3]->int64_data = (int64_t[]){INT64_MAX};
  tensors[1]->n_int32_data = tensors[2]->n_int32_data = tensors[3]->n_int64_data = 1;
  for (int i = 0; i < 4; i++) tensors[i]->has_raw_data = false;
  expect_run(import(model), SP_BACKEND_REFERENCE, "", "[1.5, 2]; [1]; [-3]; [9223372036854775807]",
             "typed fields");
}

Test(onnx, an_initializer_may_be_listed_as_an_input) {
  SpOnnx__Model *model =
      onnx_model(8, "w: f32[2] = [2.0, 3.0], w: f32[2], x: f32[n, 2]", "y = Mul(x, w); return y");
  expect_weighted(import(model));
}

static SpOnnx__Model *external(const char *location, const char *offset) {
  static SpOnnx__Entry entries[2] = {SP_ONNX__ENTRY__INIT, SP_ONNX__ENTRY__INIT};
  static SpOnnx__Entry *list[] = {&entries[0], &entries[1]};
  entries[0].key = "location";
  entries[0].value = (char *)location;
  entries[1].key = "offset";
  entries[1].value = (char *)offset;
  SpOnnx__Model *model = weighted();
  SpOnnx__Tensor *w = model->graph->initializer[0];
  w->has_raw_data = false;
  w->has_data_location = true;
  w->data_location = SP_ONNX_EXTERNAL;
  w->external_data = list;
  w->n_external_data = 2;
  return model;
}

Test(onnx, external_data) {
  write_scratch_file("data", (float[]){0, 2, 3}, 3 * sizeof(float));
  expect_weighted(import(external("data", "4")));
  expect_refusal(external("data", "8"), "initializer 'w' ends before");
  expect_refusal(external("data", "-4"), "offset");
  expect_refusal(external("absent", "0"), "absent");
}

Test(onnx, external_data_stays_in_the_folder) {
  const char *outside = write_scratch_file("data", (float[]){2, 3}, 2 * sizeof(float));
  const char *path = scratch_path("inner/model.onnx"), *ways[] = {"../data", outside, "link"};
  cr_assert_eq(mkdir(scratch_path("inner"), 0700), 0);
  cr_assert_eq(symlink(outside, scratch_path("inner/link")), 0);
  for (int i = 0; i < SP_COUNT(ways); i++) {
    cr_assert_eq(rename(save_onnx(external(ways[i], "0")), path), 0);
    cr_expect_null(sp_function_load(context(), path));
    expect_words(take_error(), "inside the folder", ways[i]);
  }
}

Test(onnx, a_model_and_its_data_may_link_into_one_store) {
  const char *model = scratch_path("view/model.onnx"), *data = scratch_path("view/data");
  cr_assert(mkdir(scratch_path("store"), 0700) == 0 && mkdir(scratch_path("view"), 0700) == 0);
  cr_assert_eq(rename(save_onnx(external("data", "0")), scratch_path("store/1")), 0);
  write_scratch_file("store/2", (float[]){2, 3}, 2 * sizeof(float));
  cr_assert(symlink("../store/1", model) == 0 && symlink("../store/2", data) == 0);
  const sp_function *f = keep(sp_function_load(context(), model));
  expect_weighted(f);

  write_scratch_file("store/3", dump(f), strlen(dump(f)));
  cr_assert_eq(symlink("../store/3", scratch_path("view/model.prim")), 0);
  expect_weighted(keep(sp_function_load(context(), scratch_path("view/model.prim"))));

  write_scratch_file("elsewhere", (float[]){2, 3}, 2 * sizeof(float));
  cr_assert(unlink(data) == 0 && symlink("../elsewhere", data) == 0);
  cr_expect_null(sp_function_load(context(), model));
  expect_words(take_error(), "inside the folder", "a link out of the store");
}

Test(onnx, bytes_must_match_the_shape) {
  SpOnnx__Model *model = weighted();
  SpOnnx__Tensor *w = model->graph->initializer[0];
  w->dims[0] = 1000000000000;
  expect_refusal(model, "initializer 'w' needs 4000000000000 has 8");
  w->dims[0] = 1;
  expect_refusal(model, "needs 4 has 8");
  w->dims[0] = -2;
  expect_refusal(model, "initializer 'w'");
}

// ---- Functions and hosts' ops

Test(onnx, functions) {
  SpOnnx__Model *model = onnx_model(
      17, "x: f32[n]", "a = \"local::Outer\"(x, slope=0.5); b = \"local::Leak\"(x); return a, b");
  add_onnx_function(model, "Outer", "x", "y = \"local::Leak\"(x, _, by=ref(slope)); return y");
  add_onnx_function(model, "Leak", "x, top",
                    "l = LeakyRelu(x, alpha=ref(by)); y = Clip(l, _, top); return y");
  expect_run(import(model), SP_BACKEND_REFERENCE, "[-2, 3]", "[-1, 3]; [-0.02, 3]", "no default");
  SpOnnx__Function *leak = model->functions[1];
  leak->attribute_proto = onnx_model(17, "", "y = A(by=2.0); return y")->graph->node[0]->attribute;
  leak->n_attribute_proto = 1;
  expect_run(import(model), SP_BACKEND_REFERENCE, "[-2, 3]", "[-1, 3]; [-4, 3]", "a default");
}

Test(onnx, functions_cannot_grow_without_end) {
  SpOnnx__Model *model = onnx_model(17, "x: f32[n]", "y = \"local::F0\"(x); return y");
  enum { LEVELS = 40 };
  for (int i = 0; i < LEVELS; i++) {
    add_onnx_function(
        model, text_of("F%d", i), "x",
        text_of("a = \"local::F%d\"(x); b = \"local::F%d\"(a); return b", i + 1, i + 1));
  }
  SpOnnx__Function *last = add_onnx_function(model, text_of("F%d", LEVELS), "x", "return x");
  expect_refusal(model, "inlined limit");
  last->node = model->functions[0]->node;
  last->n_node = 1;
  expect_refusal(model, "nest limit");
}

static sp_status same_type(void *user, sp_function *function, const sp_node *call) {
  return sp_function_add_result(function, sp_node_arg(call, 0)->as.value);
}

Test(onnx, host_op) {
  sp_op_definition definition = {"mine",
                                 "x: float, *, fast: flag = false, taps: ints",
                                 same_type,
                                 .opaque = true,
                                 .onnx_domain = "com.host",
                                 .onnx_name = "Mine"};
  cr_assert_eq(sp_register_op(context(), &definition), SP_OK);
  const sp_function *f = import(
      onnx_model(17, "x: f32[n]", "y = \"com.host::Mine\"(x, fast=1, taps=[3, 4]); return y"));
  expect_words(dump(keep(sp_decompose(f, NULL))), "f32[n] mine(%x, fast=true taps=[3, 4]", "dump");
  expect_refusal(onnx_model(17, "x: f32[n]", "y = \"com.other::Mine\"(x); return y"),
                 "com.other.Mine");
}

// ---- Refusals

Test(onnx, one_message_lists_all_that_is_lacking) {
  SpOnnx__Model *model =
      onnx_model(17, "q: i8[1] = [0], x: f32[n], s: i32[n], axes: i64[1], more: i64[1]",
                 "a = Fork(x); b = Relu(a); c = Fork(b); d = Cast(c, to=8); e = Squeeze(x, axes);"
                 "f = \"local::Inner\"(d); g = Add(q, q); h = Mish(x); i = Squeeze(x, more); "
                 "return e, f, g, h");
  add_onnx_function(model, "Inner", "x", "z = Join(x); y = Join(z); return y");
  model->graph->input[1]->type->tensor_type->elem_type = 14;
  model->graph->initializer[0]->data_type = 26;
  cr_assert_null(try_import(model));
  cr_expect_str_eq(take_error(),
                   "0:0: not supported:\n"
                   "  the type complex64 (1 use, at input 's')\n"
                   "  the op Fork (2 uses, first at node 'n0')\n"
                   "  the type string (1 use, at node 'n3')\n"
                   "  Squeeze: input 1 must be a constant (2 uses, first at 'axes' of node 'n4')\n"
                   "  the op Join (2 uses, first at node 'n0' in node 'n5')\n"
                   "  the type int2 (1 use, at node 'n6')\n"
                   "  the op Mish before opset 18 (1 use, at node 'n7')");
}

Test(onnx, a_long_list_keeps_every_cause) {
  const char *body = "y = Last(x); return y";
  for (int i = 0; i < 600; i++) body = text_of("a%d = Odd%d(x); %s", i, i % 120, body);
  expect_refusal(onnx_model(17, "x: f32[n]", body), "Odd0 Odd119 (5 Last");
}

static const onnx_case invalid[] = {
    {6, "x: f32[n]", "y = Relu(x); return y", .results = "error: opset 6 'n0'"},
    {27, "x: f32[n]", "y = Relu(x); return y", .results = "error: opset 27"},
    {17, "x: f32[n]", "y = Relu(z); z = Relu(y); return y", .results = "error: 'n0' 'z' defined"},
    {17, "x: f32[n]", "x = Relu(x); return x", .results = "error: 'x' twice"},
    {17, "x: f32[n]", "return y", .results = "error: output 'y'"},
    {17, "x: f32[n]", "y, z = Relu(x); return z", .results = "error: Relu output 1"},
    {17, "x: f32[n]", "y = Div(x); return y", .results = "error: Div input 1 missing"},
    {17, "x: f32[n]", "y = Softmax(x, axis=1.0); return y", .results = "error: 'axis' integer"},
};

Test(onnx, invalid_graphs) { expect_onnx_cases(invalid, SP_COUNT(invalid)); }

#define X "x: f32[n], a: f32[] = 0, k: i64[1] = [1], p: i64[2] = [1, 0]"
#define IMAGE "x: f32[1, 1, w], s: f32[3] = [1, 1, 2]"

static const onnx_case unread[] = {
    {17, X, "y = Relu(x, alpha=0.5); return y", .results = "error: Relu attribute 'alpha' 17"},
    {17, X, "y = Elu(x, alpha=0.5, alpha=2.0); return y", .results = "error: 'alpha' twice"},
    {17, X, "y = Softmax(x, a); return y", .results = "error: Softmax input 1"},
    {17, X, "y = Shape(x, stop=1); return y", .results = "error: 'stop'"},
    {7, X, "y = Add(x, x, broadcast=1); return y", .results = "error: 'broadcast'"},
    // The form of another opset.
    {13, X, "y = Clip(x, min=0.0); return y", .results = "error: Clip 'min' 13"},
    {10, X, "y = Clip(x, a); return y", .results = "error: Clip input 1 10"},
    {11, X, "y = Pad(x, p, value=1.0); return y", .results = "error: Pad 'value'"},
    {10, X, "y = Pad(x, _, a, pads=[1, 0]); return y", .results = "error: Pad input 2"},
    {10, X, "y, i = TopK(x, k, k=2); return y", .results = "error: TopK 'k'"},
    {9, X, "y, i = TopK(x, k, k=2); return y", .results = "error: TopK input 1"},
    {20, IMAGE, "y = DFT(x, axis=0); return y", .results = "error: DFT 'axis'"},
    {10, IMAGE, "y = Resize(x, s, nearest_mode=\"ceil\"); return y",
     .results = "error: 'nearest_mode'"},
    {9, IMAGE, "y = Upsample(x, s, scales=[1.0, 1.0, 3.0]); return y",
     .results = "error: 'scales'"},
    {9, "x: f32[n, 1], c: f32[1]",
     "y = BatchNormalization(x, c, c, c, c, training_mode=1); return y",
     .results = "error: 'training_mode'"},
    // Attributes that contradict others.
    {17, IMAGE, "y = MaxPool(x, kernel_shape=[3], auto_pad=\"VALID\", pads=[1, 1]); return y",
     .results = "error: 'pads' 'auto_pad'"},
    {17, IMAGE, "y = MaxPool(x, kernel_shape=[3], auto_pad=\"SAME_UPPER\", pads=[1, 1]); return y",
     "f32[1, 1, w]"},
    {23, "q: f32[1, 2, n, 4]", "y = Attention(q, q, q, q_num_heads=3); return y",
     .results = "error: 'q_num_heads'"},
    // What the op has, but cannot change the result.
    {17, X, "y = Relu(x, __note=1); return y", "f32[n]"},
    {10, X, "y = Dropout(x, ratio=0.5); return y", "f32[n]"},
    {13, X, "y = Dropout(x, a, seed=1); return y", "f32[n]"},
    {24, X, "y = Cast(x, to=11, saturate=0, round_mode=\"up\"); return y", "f64[n]"},
    {13, X, "y = Pad(x, p, a, mode=\"edge\"); return y", "f32[n + 1]"},
    {13, X, "y, i = TopK(x, k, sorted=0); return y", "f32[1]"},
    {17, IMAGE, "y = MaxPool(x, kernel_shape=[1], storage_order=1); return y", "f32[1, 1, w]"},
    {18, IMAGE,
     "y = Resize(x, s, s, cubic_coeff_a=-0.5, exclude_outside=0, extrapolation_value=1.0, "
     "keep_aspect_ratio_policy=\"stretch\"); return y",
     "f32[1, 1, 2 * w]"},
};

Test(onnx, each_attribute_and_input_is_used_or_refused) {
  expect_onnx_cases(unread, SP_COUNT(unread));
}

Test(onnx, a_call_gives_only_the_attributes_of_its_function) {
  SpOnnx__Model *model = onnx_model(17, "x: f32[n]", "y = \"local::F\"(x, gain=2.0); return y");
  SpOnnx__Function *function = add_onnx_function(model, "F", "x", "y = Neg(x); return y");
  expect_refusal(model, "F attribute 'gain'");
  function->attribute = (char *[]){"gain"};
  function->n_attribute = 1;
  import(model);
}

Test(onnx, the_highest_import_of_an_opset_counts) {
  SpOnnx__Model *model = onnx_model(11, "x: f32[1, 2, 2]", "y = Softmax(x); return y");
  SpOnnx__Opset *old = model->opset_import[0], later = *old;
  later.domain = "ai.onnx";
  later.version = 13;
  model->opset_import = (SpOnnx__Opset *[]){old, &later, old};
  model->n_opset_import = 3;
  expect_run(import(model), SP_BACKEND_REFERENCE, "zeros(1, 2, 2)", "[[[0.5, 0.5], [0.5, 0.5]]]",
             "opset 13");
}

Test(onnx, every_truncation_is_refused) {
  const char *path = save_onnx(weighted());
  struct stat status;
  cr_assert_eq(stat(path, &status), 0);
  for (off_t size = status.st_size - 1; size >= 0; size--) {
    cr_assert_eq(truncate(path, size), 0);
    cr_expect_null(sp_function_load(context(), path), "%d bytes", (int)size);
    expect_words(take_error(), "valid ONNX", "a truncated file");
  }
}

Test(onnx, a_git_lfs_pointer_is_named) {
  static const char text[] = "version https://git-lfs.github.com/spec/v1\nsize 12\n";
  cr_expect_null(sp_function_load(context(), write_scratch_file("m.onnx", text, strlen(text))));
  expect_words(take_error(), "LFS pointer", "a pointer");
}

Test(onnx, no_damaged_byte_crashes) {
  SpOnnx__Model *model =
      onnx_model(13, "w: f32[2] = [2.0, 3.0], s: i64[2] = [-1, 1], x: f32[n, \"n + 2\"]",
                 "a = Reshape(x, s); b = Mul(a, w); c, d = Split(b, axis=1); y = \"local::F\"(c); "
                 "return y, d");
  add_onnx_function(model, "F", "x", "k = Constant(value=f32[] 1.0); y = Add(x, k); return y");
  size_t size = sp_onnx__model__get_packed_size(model);
  uint8_t *bytes = (uint8_t *)read_whole_file(save_onnx(model));
  for (size_t bit = 0; bit < 8 * size; bit++) {
    bytes[bit / 8] ^= 1U << bit % 8;
    sp_function *f = sp_function_load(context(), write_scratch_file("bad.onnx", bytes, size));
    cr_assert_neq(f != NULL, *take_error() != '\0', "bit %zu", bit);
    sp_function_free(f);
    bytes[bit / 8] ^= 1U << bit % 8;
  }
}

// graph { node { attribute { g { node { ..., with four-byte lengths.
Test(onnx, deep_nesting_is_not_followed) {
  enum { LEVELS = 300000, STEP = 5 };
  static const uint8_t opset[] = {0x42, 2, 0x10, 17}, tags[] = {0x32, 0x0a, 0x2a};
  size_t size = sizeof opset + (size_t)LEVELS * STEP;
  uint8_t *bytes = SP_NEW(context()->arena, uint8_t, size);
  uint8_t *next = mempcpy(bytes, opset, sizeof opset);
  for (int level = 0; level < LEVELS; level++) {
    *next++ = level ? tags[level % 3] : 0x3a;
    for (int i = 0, rest = (LEVELS - 1 - level) * STEP; i < 4; i++, rest >>= 7)
      *next++ = (uint8_t)((rest & 127) | (i < 3 ? 128 : 0));
  }
  cr_expect_null(sp_function_load(context(), write_scratch_file("deep.onnx", bytes, size)));
  cr_expect_str_not_empty(take_error());
}
