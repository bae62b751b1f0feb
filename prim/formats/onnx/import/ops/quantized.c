// Quantising, and products of integers.
#include "prim/formats/onnx/import/quantized.h"

#include "prim/formats/onnx/import/windows.h"

static sp_value scale_input(const sp_onnx_node *node, int index) {
  sp_value scale = sp_onnx_input(node, index);
  if (!sp_is_float(scale->dtype)) {
    sp_onnx_reject(node, "the scale, input %d, must be floating-point, not %s", index,
                   sp_dtypes[scale->dtype].name);
  }
  return scale;
}

static sp_value integer_input(const sp_onnx_node *node, int index) {
  sp_value x = sp_onnx_input(node, index);
  if (!sp_is_integer(x->dtype))
    sp_onnx_reject(node, "input %d must hold integers, not %s", index, sp_dtypes[x->dtype].name);
  return x;
}

static sp_value zero_point_of(const sp_onnx_node *node, int index, sp_dtype dtype) {
  sp_value zero_point = sp_onnx_optional(node, index);
  if (zero_point && zero_point->dtype != dtype) {
    sp_onnx_reject(node, "the zero point, input %d, must be %s, not %s", index,
                   sp_dtypes[dtype].name, sp_dtypes[zero_point->dtype].name);
  }
  return zero_point;
}

// ---- QuantizeLinear and DequantizeLinear

typedef struct {
  sp_value scale, zero_point;
  int64_t axis, block;
} grid;

static grid listed_grid(const sp_onnx_node *node, sp_dtype dtype) {
  grid g = {scale_input(node, 1), zero_point_of(node, 2, dtype), sp_onnx_int(node, "axis", 1),
            sp_onnx_int(node, "block_size", 0)};
  if (g.block < 0) sp_onnx_reject(node, "'block_size' must not be negative");
  if (!g.zero_point) return g;
  const char *note = "the zero point must have the scale's shape";
  if (g.scale->rank + g.zero_point->rank == 1) {
    sp_check(node->f, sp_dim_eq(sp_numel(g.zero_point), sp_numel(g.scale)), note);
  } else {
    sp_require_shape(g.zero_point, sp_shape_of(g.scale), note);
  }
  return g;
}

#define GRID_ARGS(g)                                                    \
  SP_ARG((g).scale), SP_ARG((g).zero_point), SP_ATTR("axis", (g).axis), \
      SP_ATTR("block", (g).block ? SP_ARG((g).block) : (sp_arg){0})

static sp_value quantize(sp_value x, grid g, sp_dtype dtype) {
  return SP_OP(x->function, "quantize", SP_ARG(x), GRID_ARGS(g),
               SP_ATTR("dtype", sp_dtype_arg(dtype)));
}

static sp_value dequantize(const sp_onnx_node *node, sp_value x, grid g) {
  sp_value y = SP_OP(node->f, "dequantize", SP_ARG(x), GRID_ARGS(g));
  sp_value traced = sp_onnx_differentiable(node, x);
  if (!traced) return y;
  return SP_BINARY("straight_through", y,
                   SP_OP(node->f, "dequantize", SP_ARG(traced), GRID_ARGS(g)));
}

// 0 stands for a type that is not given.
static sp_dtype listed_type(const sp_onnx_node *node, const char *name, sp_dtype fallback) {
  return sp_onnx_int(node, name, 0) ? sp_onnx_dtype(node, name, fallback) : fallback;
}

static sp_value quantize_linear(const sp_onnx_node *node) {
  sp_value zero_point = sp_onnx_optional(node, 2);
  sp_dtype dtype = listed_type(node, "output_dtype", zero_point ? zero_point->dtype : SP_U8);
  grid g = listed_grid(node, dtype);
  sp_dtype precision = listed_type(node, "precision", sp_dtypes[g.scale->dtype].compute);
  if (!sp_is_wide_float(precision))
    sp_onnx_refuse(node, "a 'precision' of %s", sp_dtypes[precision].name);
  sp_onnx_ignore(node, "saturate");  // It is for 8-bit floats.
  g.scale = sp_cast(g.scale, precision);
  return quantize(sp_cast(sp_onnx_input(node, 0), precision), g, dtype);
}

static sp_value dequantize_linear(const sp_onnx_node *node) {
  sp_value x = integer_input(node, 0);
  grid g = listed_grid(node, x->dtype);
  sp_dtype dtype = listed_type(node, "output_dtype", g.scale->dtype);
  if (!sp_is_float(dtype)) sp_onnx_reject(node, "'output_dtype' must be a floating-point type");
  if (dtype != g.scale->dtype) g.scale = sp_widen(g.scale, NULL);
  return sp_cast(dequantize(node, x, g), dtype);
}

sp_value sp_onnx_dequantized_input(const sp_onnx_node *node, int index) {
  sp_value x = integer_input(node, index), scale = sp_for_tensor(scale_input(node, index + 1));
  sp_value zero_point = sp_for_tensor(zero_point_of(node, index + 2, x->dtype));
  return dequantize(node, x, (grid){sp_widen(scale, NULL), zero_point});
}

sp_value sp_onnx_quantized_output(const sp_onnx_node *node, sp_value y, int index, sp_dtype dtype) {
  sp_value scale = sp_cast(sp_for_tensor(scale_input(node, index)), y->dtype);
  sp_value zero_point = sp_for_tensor(sp_onnx_optional(node, index + 1));
  return quantize(y, (grid){scale, zero_point}, zero_point ? zero_point->dtype : dtype);
}

// The gradient passes straight through the rounding, and so has no part that goes by the scale.
sp_onnx_factor sp_onnx_quantize_dynamically(sp_value x) {
  sp_value *results = SP_OPS(x->function, "dynamic_quantize", SP_ARG(sp_widen(x, NULL))).items;
  return (sp_onnx_factor){results[0], sp_stop_gradient(results[1]), results[2]};
}

static void dynamic_quantize_linear(const sp_onnx_node *node) {
  sp_onnx_factor y = sp_onnx_quantize_dynamically(sp_onnx_input(node, 0));
  sp_onnx_set_output(node, 0, y.integers);
  sp_onnx_set_output(node, 1, y.scale);
  sp_onnx_set_output(node, 2, y.zero_point);
}

// ---- Matrix products

sp_onnx_factor sp_onnx_input_factor(const sp_onnx_node *node, int integers, int scale,
                                    int zero_point) {
  sp_value x = integer_input(node, integers);
  return (sp_onnx_factor){x, scale < 0 ? NULL : sp_widen(scale_input(node, scale), NULL),
                          zero_point_of(node, zero_point, x->dtype)};
}

static sp_value integer_product(sp_onnx_factor a, sp_onnx_factor b) {
  return SP_OP(a.integers->function, "integer_matmul", SP_ARG(a.integers), SP_ARG(b.integers),
               SP_ARG(a.zero_point), SP_ARG(b.zero_point));
}

// A product with a vector lacks that vector's axis, and so must the other side's scale.
static sp_value product_scale(sp_onnx_factor a, sp_onnx_factor b) {
  sp_value left = sp_for_matrix(a.scale, a.integers, SP_LEFT);
  sp_value right = sp_for_matrix(b.scale, b.integers, SP_RIGHT), both = sp_mul(left, right);
  int lost = both->rank - (b.integers->rank == 1 ? 1 : 2);
  if ((a.integers->rank > 1 && b.integers->rank > 1) || lost < 0) return both;
  return sp_reshape(both, sp_remove_dim(sp_shape_of(both), lost));
}

static sp_value scaled(const sp_onnx_node *node, sp_value sums, sp_value scale) {
  return sp_mul(sp_onnx_to_float(node, sums, scale->dtype), scale);
}

// The scales are combined first, as runtimes do, so that the same sums land on a tie.
static sp_value requantize(const sp_onnx_node *node, sp_value sums, sp_value scale, int index) {
  sp_value divisor = sp_cast(sp_for_tensor(scale_input(node, index)), scale->dtype);
  sp_value y = scaled(node, sums, sp_div(scale, divisor));
  sp_value zero_point = sp_for_tensor(integer_input(node, index + 1));
  return quantize(y, (grid){sp_scalar_like(y, 1), zero_point}, zero_point->dtype);
}

sp_value sp_onnx_scaled_product(const sp_onnx_node *node, sp_onnx_factor a, sp_onnx_factor b) {
  sp_value sums = integer_product(a, b);
  return scaled(node, sums, product_scale(a, b));
}

static sp_value matmul_integer(const sp_onnx_node *node) {
  sp_onnx_factor a = sp_onnx_input_factor(node, 0, -1, 2);
  return integer_product(a, sp_onnx_input_factor(node, 1, -1, 3));
}

static sp_value qlinear_matmul(const sp_onnx_node *node) {
  sp_onnx_factor a = sp_onnx_input_factor(node, 0, 1, 2), b = sp_onnx_input_factor(node, 3, 4, 5);
  sp_value sums = integer_product(a, b);
  return requantize(node, sums, product_scale(a, b), 6);
}

static sp_value matmul_integer_to_float(const sp_onnx_node *node) {
  sp_onnx_factor a = sp_onnx_input_factor(node, 0, 2, 4), b = sp_onnx_input_factor(node, 1, 3, 5);
  sp_value y = sp_onnx_plus_bias(node, sp_onnx_scaled_product(node, a, b), 6);
  return sp_cast(y, sp_onnx_input(node, 2)->dtype);
}

static sp_value dynamic_quantize_matmul(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  sp_onnx_factor a = sp_onnx_quantize_dynamically(x), b = sp_onnx_input_factor(node, 1, 2, 3);
  return sp_cast(sp_onnx_plus_bias(node, sp_onnx_scaled_product(node, a, b), 4), x->dtype);
}

static sp_onnx_factor gemm_factor(const sp_onnx_node *node, int index, const char *transposes) {
  sp_onnx_ranked_input(node, index, 2, 2);
  sp_onnx_factor x = sp_onnx_input_factor(node, index, index + 1, index + 2);
  if (sp_onnx_flag(node, transposes, false)) x.integers = sp_swap_axes(x.integers, 0, 1);
  return x;
}

static sp_value qgemm(const sp_onnx_node *node) {
  sp_onnx_factor a = gemm_factor(node, 0, "transA"), b = gemm_factor(node, 3, "transB");
  sp_value sums = integer_product(a, b), bias = sp_onnx_optional(node, 6);
  if (bias) sums = sp_add(sums, sp_expand(bias, sp_shape_of(sums)));
  a.scale = sp_mul(a.scale, sp_onnx_real(node, "alpha", 1));
  sp_value scale = product_scale(a, b);
  return sp_onnx_optional(node, 7) ? requantize(node, sums, scale, 7) : scaled(node, sums, scale);
}

// ---- Convolutions

// Uneven padding, which the catalogue's op lacks, must stand for a real 0: so the zero point is
// taken off first, and the op is then a plain Conv.
static sp_value integer_sums(const sp_onnx_node *node, sp_onnx_factor x, sp_onnx_factor weight) {
  sp_value image = sp_onnx_image(node), filters = weight.integers;
  if (filters->rank != image->rank) sp_onnx_reject(node, "the weight must have the image's rank");
  sp_window window = sp_onnx_window(node, filters->dims + 2);
  if (!sp_is_padded_evenly(&window)) {
    image = sp_centered(image, sp_for_tensor(x.zero_point), SP_I32);
    filters = sp_centered(filters, sp_for_axis(weight.zero_point, filters, 0), SP_I32);
    return SP_ONNX_AS(node, "Conv", image, filters);
  }
  sp_value y = SP_OP(node->f, "integer_conv", SP_ARG(image), SP_ARG(filters), SP_ARG(x.zero_point),
                     SP_ARG(weight.zero_point), SP_WINDOW_ATTRS(node->f, window),
                     SP_ATTR("groups", sp_onnx_int(node, "group", 1)));
  return sp_onnx_with_plain_sizes(node, y, &window);
}

static sp_value conv_integer(const sp_onnx_node *node) {
  sp_onnx_factor x = sp_onnx_input_factor(node, 0, -1, 2);
  return integer_sums(node, x, sp_onnx_input_factor(node, 1, -1, 3));
}

static sp_value qlinear_conv(const sp_onnx_node *node) {
  sp_onnx_factor x = sp_onnx_input_factor(node, 0, 1, 2),
                 weight = sp_onnx_input_factor(node, 3, 4, 5);
  sp_value sums = integer_sums(node, x, weight), bias = sp_onnx_optional(node, 8);
  if (bias) {
    sp_require_shape(bias, SP_SHAPE(node->f, sp_size(sums, 1)), "each filter needs one bias");
    sums = sp_add(sums, sp_for_axis(bias, sums, 1));
  }
  sp_value scale = sp_for_axis(weight.scale, sums, 1);
  return requantize(node, sums, sp_mul(sp_for_tensor(x.scale), scale), 6);
}

static const sp_onnx_op ops[] = {
    {"ConvInteger", conv_integer, .since = 10},
    {"DequantizeLinear", dequantize_linear, .since = 10},
    {"DynamicQuantizeLinear", .list_rule = dynamic_quantize_linear, .since = 11},
    {"MatMulInteger", matmul_integer, .since = 10},
    {"QLinearConv", qlinear_conv, .since = 10},
    {"QLinearMatMul", qlinear_matmul, .since = 10},
    {"QuantizeLinear", quantize_linear, .since = 10},
    {"DequantizeLinear", dequantize_linear, .domain = SP_ONNX_MICROSOFT},
    {"DynamicQuantizeMatMul", dynamic_quantize_matmul, .domain = SP_ONNX_MICROSOFT},
    {"MatMulIntegerToFloat", matmul_integer_to_float, .domain = SP_ONNX_MICROSOFT},
    {"QGemm", qgemm, .domain = SP_ONNX_MICROSOFT},
    {"QuantizeLinear", quantize_linear, .domain = SP_ONNX_MICROSOFT},
};
SP_ONNX_FAMILY(quantized, ops);
