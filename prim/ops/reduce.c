// The primitive reductions.
#include <math.h>

#include "prim/rules/rows.h"

static sp_axes axes_of(const sp_call *call) {
  return sp_axes_attr(call, "axis", sp_input(call, "x")->rank);
}

static sp_value reduce_normalize(sp_call *call) {
  sp_axes axes = axes_of(call);
  sp_set_attr(call, "axis", sp_axes_arg(call->function, axes));
  return axes ? NULL : sp_input(call, "x");
}

static sp_type reduce_infer(const sp_call *call) {
  return (sp_type){call->dtype, sp_reduced_shape(sp_input(call, "x"), axes_of(call),
                                                 sp_flag_attr(call, "keepdim"))};
}

static sp_value reduce_simplify(const sp_call *call, const sp_type *type) {
  sp_value x = sp_input(call, "x");
  return sp_dim_is(sp_count(x, axes_of(call)), 1) ? sp_reshape(x, type->shape) : NULL;
}

// Reduces a row whose element i is in[first + the offset of element i of `row`].
typedef struct {
  const sp_tensor *in;
  sp_cursor in_row;
  int64_t first;
} row;

static bool next_in_row(row *r, sp_number *number) {
  if (r->in_row.index == r->in_row.count) return false;
  *number = sp_load(r->in, r->first + sp_index_at(r->in, r->in_row.at, r->in->rank));
  sp_advance(&r->in_row);
  return true;
}

static void reduce_rows(const sp_tensor *in, sp_axes axes, const sp_tensor *out,
                        sp_number (*reduce)(row *)) {
  sp_tensor kept = *in, reduced = *in;
  for (int axis = 0; axis < in->rank; axis++)
    (axes & SP_AXIS(axis) ? &kept : &reduced)->shape[axis] = 1;
  for (sp_cursor c = sp_first(&kept); c.index < c.count; sp_advance(&c)) {
    sp_store(out, c.index, reduce(&(row){in, sp_first(&reduced), sp_index_at(in, c.at, in->rank)}));
  }
}

static sp_number sum_row(row *r) {
  long double real = 0;
  uint64_t integer = 0;
  bool is_float = sp_is_float(r->in->dtype);
  for (sp_number x; next_in_row(r, &x);) {
    real += is_float ? x.real : 0;
    integer += (uint64_t)x.integer;
  }
  return is_float ? (sp_number){(double)real} : (sp_number){.integer = (int64_t)integer};
}

static sp_number product_row(row *r) {
  double real = 1;
  uint64_t integer = 1;
  bool is_float = sp_is_float(r->in->dtype);
  for (sp_number x; next_in_row(r, &x);) {
    real *= is_float ? x.real : 1;
    integer *= (uint64_t)x.integer;
  }
  return is_float ? (sp_number){real} : (sp_number){.integer = (int64_t)integer};
}

static sp_number find_max(row *r, int64_t *position) {
  sp_dtype dtype = r->in->dtype;
  sp_number best =
      sp_is_float(dtype) ? (sp_number){-INFINITY} : (sp_number){.integer = sp_dtypes[dtype].least};
  for (sp_number x; next_in_row(r, &x);) {
    if (!sp_sorts_before(dtype, best, x)) continue;
    best = x;
    *position = r->in_row.index - 1;
  }
  return best;
}

static sp_number max_row(row *r) { return find_max(r, &(int64_t){0}); }

static sp_number argmax_row(row *r) {
  sp_number position = {.integer = 0};
  find_max(r, &position.integer);
  return position;
}

static void reduce_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  reduce_rows(in, axes_of(call), out,
              sp_is_op(call, "sum")           ? sum_row
              : sp_is_op(call, "reduce_prod") ? product_row
              : sp_is_op(call, "reduce_max")  ? max_row
                                              : argmax_row);
}

static sp_value with_kept_axes(const sp_call *call, sp_value y) {
  return sp_reshape(y, sp_reduced_shape(sp_input(call, "x"), axes_of(call), true));
}

static void sum_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = sp_expand(with_kept_axes(call, *dy), sp_shape_of(sp_input(call, "x")));
}

static sp_value reduce_prod_by_scan(const sp_call *call) {
  return sp_product_by_scan(sp_input(call, "x"), axes_of(call), sp_flag_attr(call, "keepdim"));
}

// The product of the others is the whole product over this element. In f64 that is in range
// wherever the result fits in f32. An element that is 0 or not finite cannot be divided out, so
// such outliers are left out of the product, which is then the result for a row's only one.
static sp_value others_by_division(sp_value x, sp_value product, sp_axes axes) {
  sp_value size = sp_abs(x), is_usual = sp_greater(size, 0);
  is_usual = sp_and(is_usual, sp_less(size, INFINITY));
  sp_value outliers = sp_sum(sp_cast(sp_not(is_usual), x->dtype), axes, true);
  sp_value usual = sp_reduce("reduce_prod", sp_cast(sp_where(is_usual, x, 1), SP_F64), axes, true);
  sp_value whole = sp_where(sp_equal(outliers, 0), usual, sp_cast(product, SP_F64));
  sp_value quotient = sp_cast(sp_div(whole, sp_cast(x, SP_F64)), x->dtype);
  sp_value among_several = sp_where(sp_less(x, 0), sp_neg(product), product);
  sp_value at_outlier = sp_where(sp_equal(outliers, 1), sp_cast(usual, x->dtype), among_several);
  return sp_where(is_usual, quotient, at_outlier);
}

// Division is the faster, but its own gradient would be wrong at zeros. So it serves only where
// nothing can differentiate it.
static void reduce_prod_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x");
  const bool divides = x->dtype == SP_F32 && !f->tape && f->keeps && f->target.is_final;
  sp_value others =
      divides ? others_by_division(x, with_kept_axes(call, sp_output(call)), axes_of(call))
              : sp_product_of_others(x, axes_of(call));
  dx[0] = sp_mul(with_kept_axes(call, *dy), others);
}

// Tied maxima share the gradient; in a row with NaN, the NaNs do. They are counted in the
// type that x computes in, since f16 cannot count far.
static void reduce_max_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value x = sp_input(call, "x");
  sp_value wins = sp_or(sp_equal(x, with_kept_axes(call, sp_output(call))), sp_not(sp_equal(x, x)));
  sp_value whole = sp_widen(with_kept_axes(call, *dy), NULL);
  sp_value winners = sp_sum(sp_cast(wins, whole->dtype), axes_of(call), true);
  dx[0] = sp_where(wins, sp_div(whole, sp_maximum(winners, 1)), 0);
}

static sp_type argmax_infer(const sp_call *call) {
  return (sp_type){SP_I64, reduce_infer(call).shape};
}

// Axes known to shrink go to `sum`; the primitive remains only for those that the run decides.
static sp_value reduce_as_normalize(sp_call *call) {
  sp_value x = sp_input(call, "x"), target = sp_input(call, "target");
  int extra = x->rank - target->rank;
  if (extra < 0)
    sp_reject(call, "the target has rank %d, more than the tensor's %d", target->rank, x->rank);
  sp_axes summed = SP_AXES(0, extra);
  bool is_decided = true;
  for (int axis = extra; axis < x->rank; axis++) {
    sp_dim size = sp_size(x, axis), wanted = sp_size(target, axis - extra);
    sp_check(call->function, sp_dim_or(sp_dim_eq(wanted, size), sp_dim_eq(wanted, 1)),
             "a dim of the target must be the tensor's, or 1");
    if (sp_same_dim(wanted, size)) continue;
    bool shrinks = sp_holds(sp_dim_eq(wanted, 1));
    summed |= shrinks ? SP_AXIS(axis) : 0;
    is_decided &= shrinks;
  }
  sp_value source = sp_real_value(target);
  if (sp_is_op(source->node, "expand")) source = source->node->operands.items[0];
  bool holds_no_data = source->data != NULL;
  if (!is_decided && !summed && holds_no_data) return NULL;
  x = sp_sum(x, summed, summed != SP_AXES(0, extra));
  sp_shape shape = {0};
  sp_append_dims(&shape, x, x->rank - target->rank, x->rank);
  return sp_reduce_to(sp_reshape(x, shape), sp_shape_of(target));
}

static sp_type reduce_as_infer(const sp_call *call) {
  return (sp_type){call->dtype, sp_shape_of(sp_input(call, "target"))};
}

static void reduce_as_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  sp_axes axes = 0;
  for (int axis = 0; axis < out->rank; axis++) axes |= out->shape[axis] == 1 ? SP_AXIS(axis) : 0;
  reduce_rows(in, axes, out, sum_row);
}

// An axis of n that becomes m is split into [n if m is 1 or else 1, m], and the first is summed.
static sp_value reduce_as_by_sums(const sp_call *call) {
  sp_value x = sp_input(call, "x"), target = sp_input(call, "target");
  for (int axis = 0; axis < x->rank; axis++) {
    sp_dim size = sp_size(x, axis), wanted = sp_size(target, axis);
    if (sp_same_dim(size, wanted)) continue;
    sp_dim summed = sp_dim_select(sp_dim_eq(wanted, 1), size, sp_size_of(call->function, 1));
    sp_shape split = sp_insert_dim(sp_with_dim(sp_shape_of(x), axis, wanted), axis, summed);
    x = sp_sum(sp_reshape(x, split), SP_AXIS(axis), false);
  }
  return x;
}

static void reduce_as_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = sp_expand(*dy, sp_shape_of(sp_input(call, "x")));
}

#define OVER_AXES "*, axis: ints = none, keepdim: flag = false"

static const sp_op_spec ops[] = {
    {"sum", "x: number, " OVER_AXES,
     "The sum over the axes, or over all of them. Floats accumulate in f32 or better.",
     "%x: f32[n, d] | sum(%x, axis=-1)", .grad = sum_grad, .normalize = reduce_normalize,
     .infer = reduce_infer, .simplify = reduce_simplify, .evaluate = reduce_evaluate},
    {"reduce_prod", "x: number, " OVER_AXES,
     "The product over the axes, or over all of them. Floats accumulate in f64.",
     "%x: f32[n, d] | reduce_prod(%x, axis=-1)", reduce_prod_by_scan, .grad = reduce_prod_grad,
     .normalize = reduce_normalize, .infer = reduce_infer, .simplify = reduce_simplify,
     .evaluate = reduce_evaluate},
    {"reduce_max", "x: any, " OVER_AXES,
     "The largest element over the axes: NaN if there is one, and the type's lowest value for "
     "none.",
     "%x: f32[n, d] | reduce_max(%x, axis=-1)", .grad = reduce_max_grad,
     .normalize = reduce_normalize, .infer = reduce_infer, .simplify = reduce_simplify,
     .evaluate = reduce_evaluate},
    {"reduce_argmax", "x: any, *, axis: int, keepdim: flag = false",
     "The first position of the largest element, with NaN largest; 0 for none.",
     "%x: f32[n, d] | reduce_argmax(%x, axis=-1)", .normalize = sp_normalize_axis,
     .infer = argmax_infer, .evaluate = reduce_evaluate},
    {"reduce_as", "x: number, target: tensor",
     "Sums x down to the shape of the target, which broadcasts to x's.",
     "%x: f32[a, n, d], %t: f32[m, d] | reduce_as(%x, %t)", .rule = reduce_as_by_sums,
     .grad = reduce_as_grad, .normalize = reduce_as_normalize, .infer = reduce_as_infer,
     .evaluate = reduce_as_evaluate},
};
SP_OP_FAMILY(reduce, ops);
