// Matrix products and their relatives.
#include "prim/formats/paddle/rules.h"

static sp_value transposed_if(const sp_paddle_node *node, const char *name, const char *flag) {
  sp_value x = sp_paddle_tensor(node, name);
  return sp_paddle_flag(node, flag) && x->rank > 1 ? sp_swap_axes(x, x->rank - 2, x->rank - 1) : x;
}

static sp_value matmul(const sp_paddle_node *node) {
  sp_value x = transposed_if(node, "x", "transpose_x");
  return sp_matmul(x, transposed_if(node, "y", "transpose_y"));
}

static sp_value linear(const sp_paddle_node *node) {
  sp_value weight = transposed_if(node, "weight", "transpose_weight");
  return SP_OP(node->f, "linear", SP_ARG(sp_paddle_tensor(node, "x")), SP_ARG(weight),
               SP_ARG(sp_paddle_optional(node, "bias")));
}

static sp_value multi_dot(const sp_paddle_node *node) {
  sp_values factors = sp_paddle_tensors(node, "x");
  sp_value product = factors.items[0];
  for (int i = 1; i < factors.count; i++) product = sp_matmul(product, factors.items[i]);
  return product;
}

static sp_value bilinear(const sp_paddle_node *node) {
  sp_value parts[] = {sp_paddle_tensor(node, "x"), sp_paddle_tensor(node, "weight"),
                      sp_paddle_tensor(node, "y")};
  sp_value y = SP_OP(node->f, "einsum", sp_values_arg(node->f, parts, 3),
                     SP_ATTR("equation", "bi,oij,bj->bo"));
  return sp_paddle_has(node, "bias") ? sp_add(y, sp_paddle_tensor(node, "bias")) : y;
}

static sp_value rolled(sp_value x, int shift, int axis) {
  return SP_OP(x->function, "roll", SP_ARG(x), SP_ATTR("shifts", shift), SP_ATTR("axes", axis));
}

// An axis of 9 stands for the first one whose size is 3.
static sp_value cross(const sp_paddle_node *node) {
  sp_value x = sp_widen(sp_paddle_ranked(node, "x", 1, SP_MAX_RANK), NULL);
  sp_value y = sp_widen(sp_paddle_tensor(node, "y"), NULL);
  int axis = 0;
  if (sp_paddle_int(node, "axis") != 9) {
    axis = sp_paddle_axis(node, "axis", x->rank);
  } else {
    for (; axis + 1 < x->rank && !sp_dim_is(sp_size(x, axis), 3); axis++)
      sp_check(node->f, sp_dim_ne(sp_size(x, axis), 3),
               "without an axis, a dim of 3 would change it");
  }
  sp_check(node->f, sp_dim_eq(sp_size(x, axis), 3), "the axis must have 3 elements");
  sp_require_shape(y, sp_shape_of(x), "both vectors must have one shape");
  sp_value forward = sp_mul(x, rolled(y, -1, axis));
  return rolled(sp_sub(forward, sp_mul(rolled(x, -1, axis), y)), -1, axis);
}

static const sp_paddle_rule rules[] = {
    {"matmul", "x y", .function = matmul},
    {"linear_v2", "x weight bias", .function = linear},
    {"mv", "x y", "matmul(x, y)"},
    {"bmm", "x y", "bmm(x, y)"},
    {"dot", "x y", "dot(x, y)"},
    {"kron", "x y", "kron(x, y)"},
    {"addmm", "input x y", "addmm(input, x, y, beta=beta, alpha=alpha)"},
    {"baddbmm", "input x y | out_dtype", "baddbmm(input, x, y, beta=beta, alpha=alpha)"},
    {"einsum", "x", "einsum(x, equation=equation)"},
    {"multi_dot", "x", .function = multi_dot},
    {"bilinear", "x y weight bias", .function = bilinear},
    {"cross", "x y", .function = cross},
};
SP_PADDLE_FAMILY(products, rules);
