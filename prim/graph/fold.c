// What is known of small tensors before they run: their numbers, or their elements as dims.
#include <math.h>

#include "prim/graph/call.h"

bool sp_static_tensor(const sp_type *type, int64_t most_elements, sp_tensor *tensor) {
  *tensor = (sp_tensor){type->dtype, type->shape.rank};
  int64_t count = 1;
  for (int i = 0; i < tensor->rank; i++) {
    sp_dim dim = sp_simplify(type->shape.dims[i]);
    if (!sp_is_constant(dim) || !sp_try_multiply(count, dim->constant, &count)) return false;
    tensor->shape[i] = dim->constant;
  }
  return count <= most_elements;
}

static bool small_tensor(sp_value value, sp_tensor *tensor) {
  sp_type type = sp_type_of(value);
  return sp_static_tensor(&type, SP_MAX_CONTENTS, tensor);
}

static void note_symbolic(sp_dim dim, void *is_static) {
  *(bool *)is_static &= sp_is_constant(dim);
}

static bool has_static_attributes(const sp_call *call) {
  bool is_static = true;
  for (int i = 0; i < call->op->params.count; i++)
    sp_for_each_dim(&call->args[i], note_symbolic, &is_static);
  return is_static;
}

static bool fits(sp_dim dim, sp_dtype dtype) {
  if (dtype == SP_I64) return true;
  sp_range range = sp_range_of(dim);
  int64_t least = sp_dtypes[dtype].least, greatest = sp_dtypes[dtype].greatest;
  return (range.high <= greatest || sp_holds(sp_dim_le(dim, greatest))) &&
         (range.low >= least || sp_holds(sp_dim_ge(dim, least)));
}

static bool flatten_literal(sp_shapes *shapes, const sp_arg *literal, sp_dim **next) {
  if (literal->kind == SP_ARG_UINT) return false;
  if (literal->kind != SP_ARG_LIST) {
    *(*next)++ = literal->kind == SP_ARG_DIM
                     ? literal->as.dim
                     : sp_const(shapes, sp_greatest(literal->as.integer, -INT64_MAX));
    return literal->kind == SP_ARG_DIM || literal->as.integer != INT64_MIN;
  }
  for (int i = 0; i < literal->count; i++) {
    if (!flatten_literal(shapes, &literal->as.items[i], next)) return false;
  }
  return true;
}

static bool has_constant_indices(const sp_call *call) {
  sp_value indices = sp_is_op(call, "take_along_axis") ? call->operands.items[1] : NULL;
  sp_tensor tensor;
  if (!indices || !indices->contents || indices->may_wrap || !small_tensor(indices, &tensor))
    return false;
  for (int i = 0; i < sp_element_count(&tensor); i++) {
    if (!sp_is_constant(indices->contents[i])) return false;
  }
  return true;
}

// Moves the first `count` operands' bits of `may_wrap`, as elements.
static uint64_t move_wrap_bits(const sp_call *call, int count, sp_tensor *in, sp_tensor out) {
  uint64_t bits = 0;
  for (int i = 0; i < count; i++) bits |= call->operands.items[i]->may_wrap;
  if (!bits) return 0;
  for (int i = 0; i < count; i++) {
    int64_t *flags = in[i].data = SP_NEW(&call->function->arena, int64_t, sp_element_count(&in[i]));
    for (int j = 0; j < sp_element_count(&in[i]); j++)
      flags[j] = (int64_t)(call->operands.items[i]->may_wrap >> j & 1);
  }
  int64_t moved[SP_MAX_CONTENTS] = {0};
  out.data = moved;
  call->op->spec.evaluate(call, in, &out);
  bits = 0;
  for (int j = 0; j < SP_MAX_CONTENTS; j++) bits |= (uint64_t)moved[j] << j;
  return bits;
}

// An op that only moves elements moves dims just as well, so its evaluator runs on their handles.
static bool move_contents(const sp_call *call, sp_tensor *in, sp_tensor *out, uint64_t *may_wrap) {
  bool is_gather = has_constant_indices(call);
  if ((!call->op->spec.only_moves && !is_gather) || !has_static_attributes(call)) return false;
  int64_t indices[SP_MAX_CONTENTS];
  for (int i = 0; is_gather && i < sp_element_count(&in[1]); i++)
    indices[i] = call->operands.items[1]->contents[i]->constant;
  if (is_gather) in[1].data = indices;
  _Static_assert(sizeof(sp_dim) == sizeof(int64_t), "symprim needs 64-bit pointers");
  out->dtype = SP_I64;
  call->op->spec.evaluate(call, in, out);
  *may_wrap = move_wrap_bits(call, is_gather ? 1 : call->operands.count, in, *out);
  return true;
}

// A bound on the dim's magnitude, given that no size is past the limit on a tensor's bytes.
static double magnitude(sp_dim dim) {
  if (sp_is_condition(dim)) return 0;
  sp_range range = sp_range_of(dim);
  if (range.low != INT64_MIN && range.high != INT64_MAX)
    return fmax(-(double)range.low, (double)range.high);
  if (dim->symbol)
    return dim->symbol->declared.low < 0 ? 0x1p63 : (double)range.low + SP_MAX_TENSOR_BYTES;
  double bound = dim->kind == SP_DIM_MUL ? 1 : fabs((double)dim->constant);
  for (int i = 0; i < dim->count; i++) {
    double part = magnitude(sp_operand(dim, i));
    bound = dim->kind == SP_DIM_ADD   ? bound + fabs((double)dim->terms[i].coefficient) * part
            : dim->kind == SP_DIM_MUL ? bound * part
                                      : fmax(bound, part);
  }
  return bound;
}

static bool compute_contents(const sp_call *call, const sp_tensor *in, const sp_tensor *out,
                             uint64_t *may_wrap) {
  for (sp_cursor c = sp_first(out); c.index < c.count; sp_advance(&c)) {
    sp_dim x[3] = {0};
    for (int i = 0; i < call->operands.count; i++) {
      int64_t at = sp_index_at(&in[i], c.at, out->rank);
      x[i] = call->operands.items[i]->contents[at];
      *may_wrap |= (call->operands.items[i]->may_wrap >> at & 1) << c.index;
    }
    sp_dim result = ((sp_dim *)out->data)[c.index] = call->op->spec.symbolic(x);
    if (!result) return false;
    bool is_safe = sp_is_constant(result) || result == x[0] || magnitude(result) < 0x1p62;
    *may_wrap |= (uint64_t)!is_safe << c.index;
  }
  return true;
}

static bool derive_contents(const sp_call *call, sp_tensor out, uint64_t *may_wrap) {
  sp_shapes *shapes = &call->function->shapes;
  sp_dim *contents = out.data;
  if (sp_is_op(call, "constant")) return flatten_literal(shapes, &call->args[0], &contents);
  if (sp_is_op(call, "shape") || sp_is_op(call, "arange")) {
    for (int i = 0; i < out.shape[0]; i++) {
      contents[i] = call->operands.count ? sp_size(call->operands.items[0], i)
                                         : sp_dim_add(sp_size_attr(call, "start"),
                                                      sp_dim_mul(sp_size_attr(call, "step"), i));
    }
    return true;
  }
  for (int i = 0; i < call->operands.count; i++) {
    if (!call->operands.items[i]->contents) return false;
  }
  sp_tensor *in = SP_NEW(&call->function->arena, sp_tensor, call->operands.count);
  for (int i = 0; i < call->operands.count; i++) {
    small_tensor(call->operands.items[i], &in[i]);
    in[i].dtype = SP_I64;
    in[i].data = (void *)call->operands.items[i]->contents;
  }
  return call->op->spec.symbolic ? compute_contents(call, in, &out, may_wrap)
                                 : move_contents(call, in, &out, may_wrap);
}

// Tensors wrap where dims overflow, so contents that overflow are simply not known.
static bool try_contents(const sp_call *call, const sp_tensor *out, uint64_t *may_wrap) {
  sp_context *context = call->function->context;
  sp_guard guard;
  if (SP_FAILED(context, &guard)) {
    if (context->raised.status != SP_ERROR_LIMIT) sp_fail_again(context);
    return false;
  }
  SP_RETURN(context, derive_contents(call, *out, may_wrap));
}

sp_contents sp_find_contents(const sp_call *call, const sp_type *type) {
  sp_tensor out;
  if (sp_is_float(type->dtype) || !sp_static_tensor(type, SP_MAX_CONTENTS, &out))
    return (sp_contents){0};
  sp_contents contents = {SP_NEW(&call->function->arena, sp_dim, sp_element_count(&out))};
  out.data = contents.dims;
  if (!try_contents(call, &out, &contents.may_wrap)) return (sp_contents){0};
  for (int i = 0; i < sp_element_count(&out); i++) {
    if (!fits(contents.dims[i], type->dtype)) return (sp_contents){0};
  }
  return contents;
}

static sp_arg nest(sp_function *f, const sp_tensor *tensor, const sp_dim *dims, int axis,
                   int64_t *next) {
  if (axis == tensor->rank) {
    if (dims) return sp_dim_arg(dims[(*next)++]);
    return sp_number_arg(tensor->dtype, sp_load(tensor, (*next)++));
  }
  sp_arg *items = SP_NEW(&f->arena, sp_arg, tensor->shape[axis]);
  for (int i = 0; i < tensor->shape[axis]; i++) items[i] = nest(f, tensor, dims, axis + 1, next);
  return sp_list_arg(items, (int)tensor->shape[axis]);
}

sp_value sp_constant_tensor(sp_function *f, const sp_tensor *tensor, const sp_dim *dims) {
  return sp_constant(f, tensor->dtype, nest(f, tensor, dims, 0, &(int64_t){0}));
}

static sp_value fold_contents(const sp_call *call, const sp_tensor *out, const sp_dim *contents) {
  bool is_static = true;
  for (int i = 0; i < sp_element_count(out); i++) is_static &= sp_is_constant(contents[i]);
  bool moves_constants = call->op->spec.only_moves;
  for (int i = 0; i < call->operands.count; i++)
    moves_constants &= sp_is_op(call->operands.items[i]->node, "constant");
  bool inlines = call->function->inlines_shapes && (moves_constants || sp_is_op(call, "shape"));
  return is_static || inlines ? sp_constant_tensor(call->function, out, contents) : NULL;
}

sp_value sp_fold(const sp_call *call, const sp_type *type, sp_contents contents) {
  sp_function *f = call->function;
  sp_tensor out;
  if (sp_is_packed(type->dtype)) return NULL;  // There are no packed constants.
  // Nor can a constant hold the bits of every NaN.
  if (call->op->primitive == SP_OP_BITCAST && sp_is_float(type->dtype)) return NULL;
  if (!call->operands.count || !sp_static_tensor(type, SP_MAX_CONTENTS, &out)) return NULL;
  int64_t count = sp_element_count(&out);
  if (count == 0 || (count > 1 && sp_is_op(call, "expand")))
    return NULL;  // That reads better as it is.
  sp_value folded =
      contents.dims && !contents.may_wrap ? fold_contents(call, &out, contents.dims) : NULL;
  if (folded) return folded;
  for (int i = 0; i < call->operands.count; i++) {
    if (!call->operands.items[i]->data) return NULL;
  }
  if (!has_static_attributes(call)) return NULL;
  sp_tensor *in = SP_NEW(&f->arena, sp_tensor, call->operands.count);
  for (int i = 0; i < call->operands.count; i++) {
    small_tensor(call->operands.items[i], &in[i]);
    in[i].data = (void *)call->operands.items[i]->data;
  }
  out.data = SP_NEW(&f->arena, sp_number, count);
  call->op->spec.evaluate(call, in, &out);
  return sp_constant_tensor(f, &out, NULL);
}

const void *sp_constant_data(const sp_call *call, const sp_type *type) {
  sp_tensor out;
  if (!sp_is_op(call, "constant") || !has_static_attributes(call)) return NULL;
  sp_static_tensor(type, INT64_MAX, &out);
  out.data = sp_arena_take(&call->function->arena, (size_t)sp_element_count(&out),
                           sp_dtypes[out.dtype].size);
  call->op->spec.evaluate(call, NULL, &out);
  return out.data;
}
