// The primitives that index by data.
#include "prim/rules/build.h"

static void check_indices(const sp_call *call) {
  sp_value x = sp_input(call, "x"), indices = sp_input(call, "indices");
  sp_require_rank(call, "indices", x->rank, x->rank);
  for (int axis = 0; axis < x->rank; axis++) {
    sp_dim size = sp_size(x, axis);
    if (axis == sp_axis_of(call)) {
      sp_check_range(indices, sp_dim_sub(0, size), size);
    } else {
      sp_check(call->function, sp_dim_le(sp_size(indices, axis), size),
               "off the axis, the indices must be no larger than the tensor");
    }
  }
}

static sp_type take_infer(const sp_call *call) {
  check_indices(call);
  return (sp_type){call->dtype, sp_shape_of(sp_input(call, "indices"))};
}

// The element of x that an index names. Its check has already passed.
static int64_t indexed(const sp_tensor *x, int axis, sp_cursor at) {
  int64_t index = sp_load(at.tensor, at.index).integer;
  at.at[axis] = index < 0 ? index + x->shape[axis] : index;
  return sp_index_at(x, at.at, x->rank);
}

static void take_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  int axis = sp_axis_of(call);
  for (sp_cursor c = sp_first(&in[1]); c.index < c.count; sp_advance(&c))
    sp_copy_element(out, c.index, in, indexed(in, axis, c));
}

static void take_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = sp_put(sp_zeros_like(sp_input(call, "x")), sp_input(call, "indices"), *dy,
                 sp_axis_of(call), "add");
}

static sp_value put_normalize(sp_call *call) {
  sp_normalize_axis(call);
  if (!sp_attr_is(call, "reduce", "add")) return NULL;
  if (call->dtype == SP_BOOL) sp_reject(call, "bools cannot be added");
  if (sp_dtypes[call->dtype].compute == call->dtype) return NULL;
  sp_value x = sp_widen(sp_input(call, "x"), NULL),
           values = sp_widen(sp_input(call, "values"), NULL);
  return sp_cast(sp_put(x, sp_input(call, "indices"), values, sp_axis_of(call), "add"),
                 call->dtype);
}

static sp_type put_infer(const sp_call *call) {
  check_indices(call);
  sp_require_shape(sp_input(call, "values"), sp_shape_of(sp_input(call, "indices")),
                   "the values must have the indices' shape");
  return sp_type_of(sp_input(call, "x"));
}

static void put_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  int axis = sp_axis_of(call);
  void (*put)(const sp_tensor *, int64_t, sp_number) =
      sp_attr_is(call, "reduce", "add") ? sp_accumulate : sp_store;
  for (int64_t i = 0, count = sp_element_count(out); i < count; i++) sp_copy_element(out, i, in, i);
  for (sp_cursor c = sp_first(&in[1]); c.index < c.count; sp_advance(&c))
    put(out, indexed(out, axis, c), sp_load(&in[2], c.index));
}

// Of repeated indices, only the last is assigned, so only it has a gradient.
static void put_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_function *f = call->function;
  sp_value indices = sp_input(call, "indices");
  int axis = sp_axis_of(call);
  dx[0] = *dy;
  dx[2] = sp_take(*dy, indices, axis);
  if (sp_attr_is(call, "reduce", "add")) return;
  sp_value order =
      sp_expand(sp_iota(f, sp_size(indices, axis), axis, indices->rank), sp_shape_of(indices));
  sp_value writer =
      sp_put(sp_full(f, SP_I64, sp_shape_of(*dy), SP_ARG(-1)), indices, order, axis, "assign");
  dx[0] = sp_where(sp_less(writer, 0), *dy, 0);
  dx[2] = sp_where(sp_equal(sp_take(writer, indices, axis), order), dx[2], 0);
}

static sp_type nonzero_infer(const sp_call *call) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x");
  sp_dim count = sp_new_symbol(&f->shapes, NULL, true, 0);
  sp_learn(sp_dim_le(count, sp_numel(x)));
  return (sp_type){SP_I64, SP_SHAPE(f, count, sp_size_of(f, x->rank))};
}

static void nonzero_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  int64_t *next = out->data;
  for (sp_cursor c = sp_first(in); c.index < c.count; sp_advance(&c)) {
    for (int axis = 0; axis < in->rank && sp_load_real(in, c.index) != 0; axis++)
      *next++ = c.at[axis];
  }
}

static const sp_op_spec ops[] = {
    {"take_along_axis", "x: any, indices: index, *, axis: int",
     "For each index, the element of x at its position with the index on the axis.",
     "%x: f32[n, d], %i: i64[n, k] | take_along_axis(%x, %i, axis=1)", .grad = take_grad,
     .normalize = sp_normalize_axis, .infer = take_infer, .evaluate = take_evaluate},
    {"put_along_axis",
     "x: any, indices: index, values: any, *, axis: int, reduce: \"assign\" | \"add\" = \"assign\"",
     "x with the values assigned or added where take_along_axis would read. Of repeated indices "
     "the last is assigned.",
     "%x: f32[n, d], %i: i64[n, k], %v: f32[n, k] | put_along_axis(%x, %i, %v, axis=1)",
     .grad = put_grad, .normalize = put_normalize, .infer = put_infer, .evaluate = put_evaluate},
    {"nonzero", "x: any", "The positions of the elements that are not 0, in order, one a row.",
     "%x: f32[n, d] | nonzero(%x)", .infer = nonzero_infer, .evaluate = nonzero_evaluate},
};
SP_OP_FAMILY(indexing, ops);
