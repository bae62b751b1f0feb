#include "prim/rules/quantization.h"

static bool is_one_number(sp_value parameter) {
  return parameter->rank == 0 || (parameter->rank == 1 && sp_dim_is(sp_size(parameter, 0), 1));
}

static void check_broadcasts(sp_dim size, sp_dim wanted, sp_function *f, const char *note) {
  sp_check(f, sp_dim_or(sp_dim_eq(size, wanted), sp_dim_eq(size, 1)), note);
}

sp_value sp_for_tensor(sp_value parameter) {
  if (!parameter) return NULL;
  sp_check(parameter->function, sp_dim_eq(sp_numel(parameter), 1),
           "this scale or zero point must be one number");
  return sp_reshape(parameter, (sp_shape){0});
}

sp_value sp_for_axis(sp_value parameter, sp_value x, int axis) {
  if (!parameter || is_one_number(parameter)) return sp_for_tensor(parameter);
  const char *note = "a scale or zero point must be one number, or one for each index on the axis";
  sp_require_shape(parameter, SP_SHAPE(x->function, sp_numel(parameter)), note);
  check_broadcasts(sp_size(parameter, 0), sp_size(x, axis), x->function, note);
  while (parameter->rank < x->rank - axis) parameter = sp_unsqueeze(parameter, 1);
  return parameter;
}

sp_value sp_for_matrix(sp_value parameter, sp_value matrix, sp_side side) {
  if (!parameter || matrix->rank < 2) return sp_for_tensor(parameter);
  int outer = matrix->rank - (side == SP_LEFT ? 2 : 1), inner = side == SP_LEFT ? -1 : -2;
  if (parameter->rank < 2) return sp_for_axis(parameter, matrix, outer);
  const char *note = side == SP_LEFT ? "a left scale or zero point must be [..., rows, 1]"
                                     : "a right scale or zero point must be [..., 1, columns]";
  if (parameter->rank > matrix->rank)
    sp_fail(matrix->function->context, SP_ERROR_INVALID, "%s, not of rank %d", note,
            parameter->rank);
  sp_check(matrix->function, sp_dim_eq(sp_size(parameter, inner), 1), note);
  for (int axis = -parameter->rank; axis < 0; axis++)
    check_broadcasts(sp_size(parameter, axis), sp_size(matrix, axis), matrix->function, note);
  return parameter;
}

sp_value sp_centered(sp_value x, sp_value zero_point, sp_dtype dtype) {
  x = sp_cast(x, dtype);
  return zero_point ? sp_sub(x, sp_cast(zero_point, dtype)) : x;
}

// The operands of `quantize` or `dequantize` in the scale's type, shaped so that they broadcast.
typedef struct {
  sp_value x, scale, zero_point;
  int split_axis;  // The axis of x that is split into [blocks, block], or -1.
} grid;

// The last block is filled up with zeros.
static grid in_blocks(const sp_call *call, grid g, sp_dim block) {
  sp_function *f = call->function;
  sp_require_rank(call, "x", 1, SP_MAX_RANK - 1);
  int axis = sp_axis_of(call);
  sp_dim size = sp_size(g.x, axis);
  sp_check(f, sp_dim_ge(block, 1), "a block must not be empty");
  block = sp_dim_min(block, sp_dim_max(size, 1));
  sp_dim blocks = sp_dim_div(sp_dim_add(size, sp_dim_sub(block, 1)), block);
  sp_shape by_block = sp_with_dim(sp_shape_of(g.x), axis, blocks);
  sp_require_shape(g.scale, by_block, "each block needs one scale");
  if (g.zero_point && g.zero_point->rank) {
    sp_require_shape(g.zero_point, by_block, "each block needs one zero point");
    g.zero_point = sp_unsqueeze(g.zero_point, axis + 1);
  }
  sp_value whole = sp_unslice(g.x, axis, sp_size_of(f, 0), sp_dim_mul(blocks, block), SP_ARG(0));
  return (grid){sp_reshape(whole, sp_insert_dim(by_block, axis + 1, block)),
                sp_unsqueeze(g.scale, axis + 1), g.zero_point, axis};
}

static sp_value along_axis(const sp_call *call, sp_value parameter) {
  if (!parameter || is_one_number(parameter)) return sp_for_tensor(parameter);
  return sp_for_axis(parameter, sp_input(call, "x"), sp_axis_of(call));
}

static grid grid_of(const sp_call *call) {
  sp_value scale = sp_widen(sp_input(call, "scale"), NULL), zero = sp_input(call, "zero_point");
  grid g = {sp_cast(sp_input(call, "x"), scale->dtype), scale,
            zero ? sp_cast(zero, scale->dtype) : NULL, -1};
  if (sp_has(call, "block")) return in_blocks(call, g, sp_size_attr(call, "block"));
  return (grid){g.x, along_axis(call, g.scale), along_axis(call, g.zero_point), -1};
}

static sp_value shaped_as_x(const sp_call *call, const grid *g, sp_value y) {
  sp_value x = sp_input(call, "x");
  int axis = g->split_axis;
  if (axis >= 0) {
    y = sp_reshape(y, sp_with_dim(sp_shape_of(x), axis, sp_count(y, SP_AXES(axis, axis + 2))));
    y = sp_slice(y, axis, NULL, sp_size(x, axis));
  }
  return sp_reshape(y, sp_shape_of(x));
}

sp_value sp_to_grid(const sp_call *call, bool rounds) {
  grid g = grid_of(call);
  sp_value y = sp_div(g.x, g.scale);
  if (rounds) y = sp_unary("round", y);
  return shaped_as_x(call, &g, g.zero_point ? sp_add(y, g.zero_point) : y);
}

sp_value sp_from_grid(const sp_call *call) {
  grid g = grid_of(call);
  return shaped_as_x(call, &g, sp_mul(sp_centered(g.x, g.zero_point, g.x->dtype), g.scale));
}

sp_value sp_centered_matmul(const sp_call *call, sp_value x, sp_value y, sp_dtype dtype) {
  x = sp_centered(x, sp_for_matrix(sp_input(call, "x_zero_point"), x, SP_LEFT), dtype);
  y = sp_centered(y, sp_for_matrix(sp_input(call, "y_zero_point"), y, SP_RIGHT), dtype);
  return sp_matmul(x, y);
}

// The padding comes after the subtraction, and so stands for a real 0.
sp_value sp_centered_conv(const sp_call *call, sp_value x, sp_value weight, sp_dtype dtype) {
  x = sp_centered(x, sp_for_tensor(sp_input(call, "x_zero_point")), dtype);
  weight = sp_centered(weight, sp_for_axis(sp_input(call, "weight_zero_point"), weight, 0), dtype);
  return SP_OP(call->function, "conv", SP_ARG(x), SP_ARG(weight), *sp_attr(call, "stride"),
               *sp_attr(call, "padding"), *sp_attr(call, "dilation"), *sp_attr(call, "groups"));
}
