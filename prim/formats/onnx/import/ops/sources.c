// Constants, sizes and ranges.
#include "prim/formats/onnx/import/import.h"

static sp_value listed_constant(const sp_onnx_node *node, const char *name, sp_dtype dtype) {
  bool is_real = dtype == SP_F32;
  const SpOnnx__Attribute *list = sp_onnx_attr(node, name, is_real ? SP_ONNX_FLOATS : SP_ONNX_INTS);
  int64_t count = (int64_t)(is_real ? list->n_floats : list->n_ints);
  if (!count) return sp_full(node->f, dtype, SP_SHAPE(node->f, sp_size_of(node->f, 0)), SP_ARG(0));
  sp_tensor tensor = {dtype, 1, {count}, is_real ? (void *)list->floats : (void *)list->ints};
  return sp_constant_tensor(node->f, &tensor, NULL);
}

static sp_value constant(const sp_onnx_node *node) {
  if (node->proto->n_attribute != 1) sp_onnx_reject(node, "it needs exactly one attribute");
  const char *name = node->proto->attribute[0]->name;
  if (sp_same_text(name, "value"))
    return sp_onnx_constant(node, sp_onnx_attr(node, name, SP_ONNX_TENSOR)->t);
  if (sp_same_text(name, "value_float"))
    return sp_constant(node->f, SP_F32, SP_ARG(sp_onnx_real(node, name, 0)));
  if (sp_same_text(name, "value_int"))
    return sp_constant(node->f, SP_I64, SP_ARG(sp_onnx_int(node, name, 0)));
  if (sp_same_text(name, "value_floats")) return listed_constant(node, name, SP_F32);
  if (sp_same_text(name, "value_ints")) return listed_constant(node, name, SP_I64);
  sp_onnx_refuse(node, "the attribute '%s'", name);
}

static sp_value constant_of_shape(const sp_onnx_node *node) {
  sp_function *f = node->f;
  const SpOnnx__Attribute *given = sp_onnx_attr(node, "value", SP_ONNX_TENSOR);
  sp_value fill = given ? sp_onnx_constant(node, given->t) : sp_constant(f, SP_F32, SP_ARG(0));
  sp_onnx_input(node, 0);
  sp_dims sizes = sp_onnx_sizes(node, 0);
  return sp_expand(sp_reshape(fill, (sp_shape){0}), sp_shape_from(f, sizes.items, sizes.count));
}

static sp_value eye_like(const sp_onnx_node *node) {
  sp_value x = sp_onnx_ranked_input(node, 0, 2, 2);
  sp_value row = sp_iota(node->f, sp_size(x, 0), 0, 2);
  sp_value column = sp_iota(node->f, sp_size(x, 1), 1, 2);
  return sp_cast(sp_equal(sp_sub(column, row), sp_onnx_int(node, "k", 0)),
                 sp_onnx_dtype(node, "dtype", x->dtype));
}

static sp_dim bound_of(const sp_onnx_node *node, const char *name, int64_t fallback) {
  return sp_size_of(node->f, sp_greatest(sp_onnx_int(node, name, fallback), -INT64_MAX));
}

static sp_value shape(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0), all = sp_unary("shape", x);
  if (!node->proto->n_attribute) return all;
  return sp_slice(all, 0, bound_of(node, "start", 0), bound_of(node, "end", x->rank));
}

// The count is ceil((limit - start) / delta), with the quotient in f64, as ONNX Runtime takes it.
static sp_value float_range(const sp_onnx_node *node) {
  sp_value start = sp_onnx_scalar(node, 0), delta = sp_onnx_scalar(node, 2);
  sp_value span = sp_cast(sp_sub(sp_onnx_scalar(node, 1), start), SP_F64);
  sp_value steps = sp_unary("ceil", sp_div(span, sp_cast(delta, SP_F64)));
  sp_dim count = sp_size_from(sp_cast_sizes(steps, SP_I64));
  sp_check(node->f, sp_dim_and(sp_dim_lt(count, INT64_MAX), sp_dim_gt(count, -INT64_MAX)),
           "the step must not be 0, and the bounds must be finite");
  sp_value index =
      SP_OP(node->f, "arange", SP_ATTR("end", count), SP_ATTR("dtype", sp_dtype_arg(start->dtype)));
  return sp_add(sp_mul(index, delta), start);
}

static sp_value range(const sp_onnx_node *node) {
  for (int i = 0; i < 3; i++) sp_onnx_input(node, i);
  sp_dtype dtype = sp_onnx_input(node, 0)->dtype;
  if (sp_is_float(dtype)) return float_range(node);
  sp_dim start = sp_onnx_size(node, 0), end = sp_onnx_size(node, 1), step = sp_onnx_size(node, 2);
  return SP_OP(node->f, "arange", SP_ATTR("start", start), SP_ATTR("end", end),
               SP_ATTR("step", step), SP_ATTR("dtype", sp_dtype_arg(dtype)));
}

static const sp_onnx_op ops[] = {
    {"Constant", constant},
    {"ConstantOfShape", constant_of_shape, .since = 9},
    {"EyeLike", eye_like, .since = 9},
    {"Range", range, .since = 11},
    {"Shape", shape},
    {"Size", sp_onnx_direct, "numel"},
};
SP_ONNX_FAMILY(sources, ops);
