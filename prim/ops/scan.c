// The primitives that work along one axis in order: scans and sorting.
#include <stdlib.h>

#include "prim/rules/build.h"

static sp_type same_type(const sp_call *call) {
  sp_type type = sp_type_of(call->operands.items[0]);
  sp_require_shape(call->operands.items[call->operands.count - 1], type.shape,
                   "the operands must have one shape");
  return type;
}

// A line along the axis: elements first, first + stride, and so on.
typedef struct {
  const sp_call *call;
  const sp_tensor *in, *out;
  int64_t first, stride, length;
} line;

static void for_each_line(const sp_call *call, const sp_tensor *in, const sp_tensor *out,
                          void (*work)(const line *)) {
  int axis = sp_axis_of(call);
  line l = {call, in, out, 0, 1, out->shape[axis]};
  for (int i = axis + 1; i < out->rank; i++) l.stride *= out->shape[i];
  sp_tensor others = *out;
  others.shape[axis] = l.length > 0;
  for (sp_cursor c = sp_first(&others); c.index < c.count; sp_advance(&c)) {
    l.first = sp_index_at(out, c.at, out->rank);
    work(&l);
  }
}

// The running value is kept in f64, so that long sums stay accurate.
static void scan_line(const line *l) {
  bool reverse = sp_flag_attr(l->call, "reverse");
  sp_number y = {0};
  for (int64_t i = 0; i < l->length; i++) {
    int64_t at = l->first + (reverse ? l->length - 1 - i : i) * l->stride;
    sp_number a = sp_load(&l->in[0], at), b = sp_load(&l->in[1], at);
    if (i == 0) {
      y = b;
    } else if (sp_is_float(l->out->dtype)) {
      y.real = a.real * y.real + b.real;
    } else {
      y.integer = (int64_t)((uint64_t)a.integer * (uint64_t)y.integer + (uint64_t)b.integer);
    }
    sp_store(l->out, at, y);
  }
}

static void scan_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  for_each_line(call, in, out, scan_line);
}

// Moves x one place along the axis, and lets in a 0.
static sp_value shifted(sp_value x, int axis, bool forward) {
  sp_dim size = sp_size(x, axis), one = sp_size_of(x->function, 1);
  sp_value padded =
      sp_unslice(x, axis, sp_size_of(x->function, forward), sp_dim_add(size, 1), SP_ARG(0));
  return forward ? sp_slice(padded, axis, NULL, size) : sp_slice(padded, axis, one, NULL);
}

// db[i] = dy[i] + a[i + 1] * db[i + 1] is the same scan backward, and da[i] = db[i] * y[i - 1].
// The first a is never read, so its gradient is 0 even beside an infinite db.
static void scan_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  int axis = sp_axis_of(call);
  bool reverse = sp_flag_attr(call, "reverse");
  dx[1] = SP_OP(call->function, "linear_scan", SP_ARG(shifted(sp_input(call, "a"), axis, reverse)),
                SP_ARG(*dy), SP_ATTR("axis", axis), SP_ATTR("reverse", sp_bool_arg(!reverse)));
  sp_dim size = sp_size(*dy, axis);
  sp_dim first = reverse ? sp_dim_sub(size, 1) : sp_size_of(call->function, 0);
  sp_value is_first = sp_equal(sp_iota(call->function, size, axis, dy[0]->rank), first);
  dx[0] = sp_where(is_first, 0, sp_mul(dx[1], shifted(sp_output(call), axis, !reverse)));
}

// Element i is x[i - distance], or x[i + distance] if `reverse`, and 0 where there is none.
static sp_value from_before(sp_value x, int axis, int64_t distance, bool reverse) {
  sp_dim size = sp_size(x, axis), gap = sp_dim_min(size, distance);
  sp_value rest =
      reverse ? sp_slice(x, axis, gap, NULL) : sp_slice(x, axis, NULL, sp_dim_sub(size, gap));
  return sp_unslice(rest, axis, reverse ? sp_size_of(x->function, 0) : gap, size, SP_ARG(0));
}

// Hillis and Steele's scan. While y[i] = a[i] * y[i - d] + b[i] holds, putting the same for y[i -
// d] into it doubles d. A product of many factors may overflow, so it does not count beside a b of
// 0; but a factor of NaN must, and so it goes into b first.
static sp_value scan_by_doubling(const sp_call *call) {
  const int64_t longest = (int64_t)1 << 32;
  sp_value a = sp_input(call, "a"), b = sp_input(call, "b");
  int axis = sp_axis_of(call);
  bool reverse = sp_flag_attr(call, "reverse"), is_float = sp_is_float(call->dtype);
  sp_dim size = sp_size(b, axis);
  sp_check(call->function, sp_dim_le(size, longest), "without linear_scan, a line has a limit");
  if (is_float) {
    sp_dim first = reverse ? sp_dim_sub(size, 1) : sp_size_of(call->function, 0);
    sp_value is_first = sp_equal(sp_iota(call->function, size, axis, b->rank), first);
    b = sp_where(sp_or(is_first, sp_equal(a, a)), b, a);
  }
  for (int64_t d = 1; d < longest && !sp_holds(sp_dim_le(size, d)); d *= 2) {
    sp_value earlier = from_before(b, axis, d, reverse), sum = sp_add(sp_mul(a, earlier), b);
    b = is_float ? sp_where(sp_equal(earlier, 0), b, sum) : sum;
    a = sp_mul(a, from_before(a, axis, d, reverse));
  }
  return b;
}

static void cummax_line(const line *l) {
  sp_number best = sp_load(l->in, l->first);
  for (int64_t i = 0, at = l->first; i < l->length; i++, at += l->stride) {
    if (sp_sorts_before(l->in->dtype, best, sp_load(l->in, at))) best = sp_load(l->in, at);
    sp_store(l->out, at, best);
  }
}

static void cummax_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  for_each_line(call, in, out, cummax_line);
}

// Each gradient goes to the latest position that holds the running maximum.
static void cummax_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value x = sp_input(call, "x");
  int axis = sp_axis_of(call);
  sp_value leads = sp_or(sp_equal(x, sp_output(call)), sp_not(sp_equal(x, x)));
  sp_value positions = sp_where(leads, sp_iota(call->function, sp_size(x, axis), axis, x->rank), 0);
  dx[0] = sp_put(sp_zeros_like(x),
                 SP_OP(call->function, "cummax", SP_ARG(positions), SP_ATTR("axis", axis)), *dy,
                 axis, "add");
}

typedef struct {
  sp_number key;
  int64_t position;
  sp_dtype dtype;
  int direction;
} sort_entry;

static int compare_entries(const void *first, const void *second) {
  const sort_entry *a = first, *b = second;
  int order = sp_sorts_before(a->dtype, b->key, a->key) - sp_sorts_before(a->dtype, a->key, b->key);
  return order ? order * a->direction : a->position < b->position ? -1 : 1;
}

static void argsort_line(const line *l) {
  sp_context *context = l->call->function->context;
  int direction = sp_flag_attr(l->call, "descending") ? -1 : 1;
  sort_entry *entries = sp_allocate(context, (size_t)l->length * sizeof *entries);
  for (int64_t i = 0; i < l->length; i++)
    entries[i] = (sort_entry){sp_load(l->in, l->first + i * l->stride), i, l->in->dtype, direction};
  qsort(entries, (size_t)l->length, sizeof *entries, compare_entries);
  for (int64_t i = 0; i < l->length; i++)
    ((int64_t *)l->out->data)[l->first + i * l->stride] = entries[i].position;
  sp_release(context, entries);
}

static void argsort_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  for_each_line(call, in, out, argsort_line);
}

static sp_value argsort_normalize(sp_call *call) {
  if (sp_input(call, "x")->rank > 0) return sp_normalize_axis(call);
  sp_axis_attr(call, "axis", 1);
  return sp_constant(call->function, SP_I64, SP_ARG(0));
}

static sp_type argsort_infer(const sp_call *call) {
  return (sp_type){SP_I64, sp_shape_of(sp_input(call, "x"))};
}

static const sp_op_spec ops[] = {
    {"linear_scan", "a: number, b: number, *, axis: int, reverse: flag = false",
     "y[0] = b[0] and y[i] = a[i] * y[i - 1] + b[i] along the axis, or from its end if reverse.",
     "%a: f32[n, d], %b: f32[n, d] | linear_scan(%a, %b, axis=-1)", .rule = scan_by_doubling,
     .grad = scan_grad, .normalize = sp_normalize_axis, .infer = same_type,
     .evaluate = scan_evaluate},
    {"cummax", "x: any, *, axis: int",
     "The running maximum along the axis, which is NaN from a NaN on.",
     "%x: f32[n, d] | cummax(%x, axis=-1)", .grad = cummax_grad, .normalize = sp_normalize_axis,
     .infer = same_type, .evaluate = cummax_evaluate},
    {"argsort", "x: any, *, axis: int = -1, descending: flag = false",
     "The positions that sort the axis. The sort is stable, with NaN largest.",
     "%x: f32[n, d] | argsort(%x)", .normalize = argsort_normalize, .infer = argsort_infer,
     .evaluate = argsort_evaluate},
};
SP_OP_FAMILY(scan, ops);
