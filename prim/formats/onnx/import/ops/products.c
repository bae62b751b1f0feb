// Matrix products.
#include "prim/formats/onnx/import/import.h"

static sp_value matrix(const sp_onnx_node *node, int index, const char *transposes) {
  sp_value x = sp_onnx_ranked_input(node, index, 2, 2);
  return sp_onnx_flag(node, transposes, false) ? sp_swap_axes(x, 0, 1) : x;
}

// A beta of 0 ignores C, but an alpha of 0 keeps a NaN of the product, which addmm would not.
static sp_value gemm(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value a = matrix(node, 0, "transA"), b = matrix(node, 1, "transB");
  double alpha = sp_onnx_real(node, "alpha", 1), beta = sp_onnx_real(node, "beta", 1);
  sp_value c = sp_onnx_optional(node, 2), y;
  if (beta == 0) c = NULL;
  if (c && sp_is_float(a->dtype) && alpha != 0) {
    y = SP_OP(f, "addmm", SP_ARG(c), SP_ARG(a), SP_ARG(b), SP_ATTR("alpha", alpha),
              SP_ATTR("beta", beta));
  } else {
    sp_value wide = sp_widen(a, NULL);
    y = sp_mul(sp_matmul(wide, sp_widen(b, NULL)), alpha);
    if (c) y = sp_add(y, sp_mul(sp_widen(c, NULL), beta));
  }
  sp_require_shape(y, SP_SHAPE(f, sp_size(a, 0), sp_size(b, 1)),
                   "C must broadcast to the product's shape");
  return sp_cast(y, a->dtype);
}

static sp_value einsum(const sp_onnx_node *node) {
  const char *equation = sp_onnx_text(node, "equation", NULL);
  sp_values terms = sp_onnx_all_inputs(node);
  return SP_OP(node->f, "einsum", sp_values_arg(node->f, terms.items, terms.count),
               SP_ATTR("equation", equation));
}

static const sp_onnx_op ops[] = {
    {"Einsum", einsum, .since = 12},
    {"Gemm", gemm},
    {"MatMul", sp_onnx_direct, "matmul"},
};
SP_ONNX_FAMILY(products, ops);
