// Quantised tensors and their products. A narrow operand is only cast and viewed, never stored
// wider, so that a back end can widen it as it multiplies.
#include "prim/rules/quantization.h"

// The operand must hold integers of at most that many bits, and its zero point must be of its type.
static sp_value integers(const sp_call *call, const char *name, const char *zero_name, int bits) {
  sp_value x = sp_input(call, name), zero_point = sp_input(call, zero_name);
  if (!sp_is_integer(x->dtype) || sp_dtypes[x->dtype].bits > bits) {
    sp_reject(call, "'%s' must hold integers of at most %d bits, not %s", name, bits,
              sp_dtypes[x->dtype].name);
  }
  if (zero_point && zero_point->dtype != x->dtype) {
    sp_reject(call, "'%s' must be %s, as '%s' is, not %s", zero_name, sp_dtypes[x->dtype].name,
              name, sp_dtypes[zero_point->dtype].name);
  }
  return x;
}

// The cast saturates.
static sp_value quantize(const sp_call *call) {
  sp_dtype dtype = sp_attr(call, "dtype")->as.dtype;
  if (!sp_is_integer(dtype)) sp_reject(call, "'dtype' must be an integer type");
  return sp_cast(sp_to_grid(call, true), dtype);
}

// The range always holds 0, so that 0 is exact. An empty range takes the scale 1.
static sp_values dynamic_quantize(const sp_call *call) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x");
  sp_axes all = SP_AXES(0, x->rank);
  sp_value above = sp_maximum(sp_reduce_max(x, all, false), 0);
  sp_value below = sp_maximum(sp_reduce_max(sp_neg(x), all, false), 0);
  sp_value step = sp_div(sp_add(above, below), UINT8_MAX);
  sp_value scale = sp_where(sp_equal(step, 0), 1, step);
  sp_value zero_point = SP_OP(f, "quantize", SP_ARG(below), SP_ARG(scale));
  sp_value results[] = {SP_OP(f, "quantize", SP_ARG(x), SP_ARG(scale), SP_ARG(zero_point)), scale,
                        zero_point};
  return (sp_values){SP_COPY(&f->arena, results, 3), 3, 3};
}

static sp_value integer_matmul(const sp_call *call) {
  sp_value x = integers(call, "x", "x_zero_point", 8), y = integers(call, "y", "y_zero_point", 8);
  return sp_centered_matmul(call, x, y, SP_I32);
}

static sp_value integer_conv(const sp_call *call) {
  sp_value x = integers(call, "x", "x_zero_point", 8);
  sp_require_rank(call, "weight", 3, SP_MAX_RANK);
  return sp_centered_conv(call, x, integers(call, "weight", "weight_zero_point", 8), SP_I32);
}

// Where the last block is not full, x is padded, so that the weight is still read whole.
static sp_value quantized_linear(const sp_call *call) {
  sp_function *f = call->function;
  sp_require_rank(call, "x", 1, SP_MAX_RANK);
  sp_require_rank(call, "weight", 3, 3);
  sp_value x = sp_input(call, "x"), weight = sp_input(call, "weight");
  sp_value scale = sp_input(call, "scale"), zero_point = sp_input(call, "zero_point");
  sp_dim depth = sp_count(weight, SP_AXES(1, 3)), spare = sp_dim_sub(depth, sp_size(x, -1));
  sp_check(f, sp_dim_and(sp_dim_ge(spare, 0), sp_dim_lt(spare, sp_size(weight, 2))),
           "the weight's blocks must just cover the last dim of x");
  sp_shape by_block = sp_remove_dim(sp_shape_of(weight), 2);
  sp_require_shape(scale, by_block, "each block needs one scale");
  if (zero_point && zero_point->rank) {
    sp_require_shape(zero_point, by_block, "each block needs one zero point");
    zero_point = sp_unsqueeze(zero_point, 2);
  }
  sp_value rows = sp_mul(sp_centered(weight, zero_point, x->dtype), sp_unsqueeze(scale, 2));
  rows = sp_reshape(rows, SP_SHAPE(f, sp_size(weight, 0), depth));
  x = sp_unslice(x, x->rank - 1, sp_size_of(f, 0), depth, SP_ARG(0));
  return sp_matmul(x, sp_swap_axes(rows, 0, 1));
}

static sp_value straight_through(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  sp_require_shape(sp_input(call, "proxy"), sp_shape_of(x), "the proxy must have the shape of x");
  return x;
}

static void straight_through_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[1] = *dy;
}

#define GRID "scale: float, zero_point: tensor?, *, axis: int = -1, block: size = none"

static const sp_op_spec ops[] = {
    {"quantize", "x: float, " GRID ", dtype: dtype = u8",
     "round(x / scale) + zero_point, saturated to dtype; ties round to even. The scale and the "
     "zero "
     "point are one number, or one for each index on the axis. With a block, they have x's shape "
     "but one index for each block on the axis, and the last block may be short.",
     "%x: f32[n, d], %s: f32[d] | quantize(%x, %s, 3, dtype=i8)", quantize},
    {"dequantize", "x: tensor, " GRID,
     "(x - zero_point) * scale in the scale's type, with the shapes that quantize takes.",
     "%x: i8[n, 2 * k + 1], %s: f32[n, k + 1] | dequantize(%x, %s, block=2)", sp_from_grid},
    {"dynamic_quantize", "x: float",
     "x quantised to u8 over its own range and 0, then the scale and the zero point. All zeros "
     "give zeros and a scale of 1.",
     "%x: f32[n, d] | dynamic_quantize(%x)", .list_rule = dynamic_quantize},
    {"integer_matmul", "x: tensor, y: tensor, x_zero_point: tensor?, y_zero_point: tensor?",
     "matmul(x - x_zero_point, y - y_zero_point) in i32, of integers of up to 8 bits. A zero point "
     "is one number, or one for each row of x or column of y.",
     "%x: u8[n, k], %y: i8[k, m], %z: u8[] | integer_matmul(%x, %y, %z)", integer_matmul},
    {"integer_conv",
     "x: tensor, weight: tensor, x_zero_point: tensor?, weight_zero_point: tensor?, *, "
     "stride: sizes = 1, padding: sizes = 0, dilation: sizes = 1, groups: size = 1",
     "conv(x - x_zero_point, weight - weight_zero_point) in i32, of integers of up to 8 bits. Each "
     "filter may have a zero point of its own.",
     "%x: u8[n, 2, w + 1], %f: i8[3, 2, 2], %z: u8[] | integer_conv(%x, %f, %z, padding=1)",
     integer_conv},
    {"quantized_linear", "x: float, weight: tensor, scale: float, zero_point: tensor?",
     "x times the transpose of (weight - zero_point) * scale. The weight is [out, blocks, block], "
     "and its last block may reach past x. The scale is [out, blocks], and so is the zero point "
     "unless it is one number.",
     "%x: f32[n, 7], %w: i8[m, 2, 4], %s: f32[m, 2] | quantized_linear(%x, %w, %s, 8)",
     quantized_linear},
    {"straight_through", "x: float, proxy: float",
     "x, whose gradient goes to the proxy instead. The proxy's value is not computed for this.",
     "%x: f32[n], %p: f32[n] | straight_through(%x, %p)", straight_through,
     .grad = straight_through_grad},
};
SP_OP_FAMILY(quantized, ops);
