// Primitives that make tensors from nothing but attributes and shapes.
#include <math.h>

#include "prim/graph/literal.h"
#include "prim/rules/build.h"

// Rounds a literal to its type, so that equal constants are one node.
static sp_arg typed_scalar(const sp_call *call, sp_arg scalar, sp_dtype dtype) {
  if (scalar.kind == SP_ARG_DIM) return scalar;
  sp_number number = sp_scalar_number(&scalar, dtype);
  if (sp_is_float(dtype)) return sp_real_arg(isnan(number.real) ? NAN : number.real);
  sp_arg typed = sp_number_arg(dtype, number);
  bool is_exact = scalar.kind == SP_ARG_REAL
                      ? sp_convert(number, dtype, SP_F64).real == scalar.as.real
                      : typed.as.integer == scalar.as.integer &&
                            (typed.kind == SP_ARG_UINT) == (scalar.kind == SP_ARG_UINT);
  if (!is_exact) {
    sp_text text = {&call->function->arena};
    sp_write_literal(&text, &scalar, false);
    sp_reject(call, "%s is not a value of %s", text.bytes, sp_dtypes[dtype].name);
  }
  return dtype == SP_BOOL ? sp_bool_arg(number.integer) : typed;
}

static sp_shape literal_shape(sp_function *f, const sp_arg *literal) {
  sp_shape shape = {0};
  for (; literal && literal->kind == SP_ARG_LIST;
       literal = literal->count ? literal->as.items : NULL) {
    sp_append_dim(&shape, sp_size_of(f, literal->count));
  }
  return shape;
}

static sp_arg typed_literal(const sp_call *call, sp_arg literal, const sp_shape *shape, int axis) {
  bool is_list = literal.kind == SP_ARG_LIST;
  if (is_list != (axis < shape->rank) ||
      (is_list && !sp_dim_is(shape->dims[axis], literal.count))) {
    sp_reject(call, "the lists of a constant must have equal lengths and depths");
  }
  if (!is_list) return typed_scalar(call, literal, sp_attr(call, "dtype")->as.dtype);
  sp_arg *items = SP_NEW(&call->function->arena, sp_arg, literal.count);
  for (int i = 0; i < literal.count; i++)
    items[i] = typed_literal(call, literal.as.items[i], shape, axis + 1);
  return sp_list_arg(items, literal.count);
}

static sp_value constant_normalize(sp_call *call) {
  sp_shape shape = literal_shape(call->function, sp_attr(call, "value"));
  sp_set_attr(call, "value", typed_literal(call, *sp_attr(call, "value"), &shape, 0));
  return NULL;
}

static sp_type constant_infer(const sp_call *call) {
  return (sp_type){sp_attr(call, "dtype")->as.dtype,
                   literal_shape(call->function, sp_attr(call, "value"))};
}

static void store_literal(const sp_arg *literal, const sp_tensor *out, int64_t *next) {
  if (literal->kind == SP_ARG_LIST) {
    for (int i = 0; i < literal->count; i++) store_literal(&literal->as.items[i], out, next);
  } else {
    sp_store(out, (*next)++, sp_scalar_number(literal, out->dtype));
  }
}

static void constant_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  store_literal(sp_attr(call, "value"), out, &(int64_t){0});
}

static sp_type arange_infer(const sp_call *call) {
  sp_dim step = sp_size_attr(call, "step");
  sp_dim span = sp_dim_sub(sp_size_attr(call, "end"), sp_size_attr(call, "start"));
  sp_check(call->function, sp_dim_ne(step, 0), "the step must not be 0");
  sp_dim count = sp_dim_max(sp_dim_sub(0, sp_dim_div(sp_dim_sub(0, span), step)), 0);
  return (sp_type){sp_attr(call, "dtype")->as.dtype, SP_SHAPE(call->function, count)};
}

static void arange_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  uint64_t start = (uint64_t)sp_known_size(sp_size_attr(call, "start"));
  uint64_t step = (uint64_t)sp_known_size(sp_size_attr(call, "step"));
  for (int64_t i = 0; i < out->shape[0]; i++) {
    sp_store(out, i,
             sp_convert((sp_number){.integer = (int64_t)(start + (uint64_t)i * step)}, SP_I64,
                        out->dtype));
  }
}

static sp_type shape_infer(const sp_call *call) {
  return (sp_type){SP_I64,
                   SP_SHAPE(call->function, sp_size_of(call->function, sp_input(call, "x")->rank))};
}

static void shape_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  for (int axis = 0; axis < in->rank; axis++) ((int64_t *)out->data)[axis] = in->shape[axis];
}

static sp_value full(const sp_call *call) {
  sp_shape shape = sp_shape_attr(call, "shape");
  for (int axis = 0; axis < shape.rank; axis++) {
    sp_require_size(call->function, shape.dims[axis]);
  }
  return sp_full(call->function, sp_attr(call, "dtype")->as.dtype, shape, *sp_attr(call, "value"));
}

static const sp_op_spec ops[] = {
    {"constant", "*, value: literal, dtype: dtype",
     "A number, a dim, or nested lists of them, as a tensor.",
     " | constant(value=[[1], [2]], dtype=f32)", .normalize = constant_normalize,
     .infer = constant_infer, .evaluate = constant_evaluate},
    {"arange", "*, start: size = 0, end: size, step: size = 1, dtype: dtype = i64",
     "Python's range(start, end, step), cast to dtype.", "%x: f32[n] | arange(end=n)",
     .infer = arange_infer, .evaluate = arange_evaluate},
    {"shape", "x: tensor", "The dims of x, as a 1-D i64 tensor.", "%x: f32[n, 3] | shape(%x)",
     .infer = shape_infer, .evaluate = shape_evaluate},
    {"full", "*, shape: sizes, value: scalar, dtype: dtype", "A tensor filled with one value.",
     "%x: f32[n] | full(shape=[n, 2], value=1.5, dtype=f32)", full},
};
SP_OP_FAMILY(sources, ops);
