// Tensors that list their elements, in the field that onnx.proto gives each type.
#include "tests/prim/formats/onnx/models.h"

Test(onnx, reads_listed_integers_of_every_width) {
  static int32_t pairs[] = {0xf8, 0x07}, shorts[] = {-300, 65535, 1};
  static uint64_t longs[] = {UINT64_MAX, UINT32_MAX, 1};
  static const struct {
    const char *type, *wanted;
    int32_t *int32_data;
    size_t count;
  } cases[] = {
      {"i4", "[-8, -1, 7]", pairs, 2},        {"u4", "[8, 15, 7]", pairs, 2},
      {"i16", "[-300, -1, 1]", shorts, 3},    {"u16", "[65236, 65535, 1]", shorts, 3},
      {"u32", "[4294967295, 4294967295, 1]"}, {"u64", "[18446744073709551615, 4294967295, 1]"}};
  for (int i = 0; i < SP_COUNT(cases); i++) {
    SpOnnx__Model *model =
        onnx_model(21, text_of("w: %s[3] = [0, 0, 0]", cases[i].type), "y = Identity(w); return y");
    SpOnnx__Tensor *w = model->graph->initializer[0];
    w->has_raw_data = false;
    w->int32_data = cases[i].int32_data;
    w->n_int32_data = cases[i].count;
    w->uint64_data = longs;
    w->n_uint64_data = cases[i].count ? 0 : 3;
    expect_run(import(model), SP_BACKEND_REFERENCE, "", cases[i].wanted, cases[i].type);
  }
}
