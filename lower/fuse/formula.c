// The formula for one element of a value, from the loops' indices.
#include <string.h>

#include "lower/fuse/ir.h"

typedef struct {
  sp_lowering *l;
  sp_footprint footprint;
} builder;

int sp_op_cost(const char *op) {
  static const char *const costly[] = {
      "exp",   "expm1", "log",       "log1p",          "sin", "cos", "tanh", "erf", "pow",
      "atan2", "mod",   "floor_div", "take_along_axis"};
  for (int i = 0; i < SP_COUNT(costly); i++) {
    if (sp_same_text(op, costly[i])) return 16;
  }
  return sp_same_text(op, "div") || sp_same_text(op, "sqrt") ? 6 : 1;
}

static const void *intern(sp_arena *arena, sp_table *table, const void *item, size_t size) {
  const void *known = sp_map_get(table, item, size);
  if (!known) sp_map_set(arena, table, item, size, known = sp_arena_copy(arena, item, 1, size));
  return known;
}

static const sp_formula *make(builder *b, sp_formula formula) {
  b->footprint.size++;
  if (formula.op)
    formula.op = intern(b->l->arena, &b->l->addresses, formula.op, strlen(formula.op) + 1);
  const sp_formula *made = intern(b->l->arena, &b->l->formulas, &formula, sizeof formula);
  if (formula.region) SP_PUSH(b->l->arena, &b->footprint.reads, made);
  return made;
}

static const sp_affine *make_address(sp_lowering *l, sp_affine address) {
  return intern(l->arena, &l->addresses, &address, sizeof address);
}

static const sp_formula *op(builder *b, const char *name, sp_dtype type, const sp_formula *x,
                            const sp_formula *y) {
  return make(b, (sp_formula){SP_FORMULA_OP, type, name, {x, y}});
}

static const sp_formula *number(builder *b, sp_dtype dtype, sp_number value) {
  if (dtype == SP_BOOL) value.integer = -value.integer;
  return make(b, (sp_formula){SP_FORMULA_NUMBER, sp_vector_type(dtype), .number = value});
}

static const sp_formula *integer(builder *b, sp_dtype type, int64_t value) {
  return number(b, type, (sp_number){.integer = value});
}

// Rounds or wraps to a type that is narrower than its vector's.
static const sp_formula *narrow(builder *b, const sp_formula *x, sp_dtype dtype) {
  if (dtype == x->type || dtype == SP_BOOL) return x;
  return op(b, sp_format(b->l->arena, "narrow_%s", sp_dtypes[dtype].name), x->type, x, NULL);
}

static const sp_formula *cast(builder *b, const sp_formula *x, sp_dtype from, sp_dtype to) {
  if (from == to) return x;
  if (to == SP_BOOL)
    return op(b, "bitwise_xor", SP_I32, op(b, "equal", SP_I32, x, integer(b, x->type, 0)),
              integer(b, SP_I32, -1));
  if (from == SP_BOOL) x = op(b, "bitwise_and", SP_I32, x, integer(b, SP_I32, 1));
  sp_dtype type = sp_vector_type(to);
  if (type != x->type)
    x = op(b, sp_format(b->l->arena, "to_%s", sp_dtypes[type].name), type, x, NULL);
  if (!sp_is_float(from) || (to != SP_I8 && to != SP_U8)) return narrow(b, x, to);
  x = op(b, "maximum", type, x, integer(b, type, sp_dtypes[to].least));
  return op(b, "minimum", type, x, integer(b, type, sp_dtypes[to].greatest));
}

static const sp_formula *scalar(builder *b, const sp_arg *literal, sp_dtype dtype) {
  while (literal->kind == SP_ARG_LIST) literal = literal->as.items;
  if (literal->kind != SP_ARG_DIM) return number(b, dtype, sp_scalar_number(literal, dtype));
  return cast(b, make(b, (sp_formula){SP_FORMULA_SIZE, SP_I64, .size = literal->as.dim}), SP_I64,
              dtype);
}

static const sp_formula *element(builder *b, sp_value value, const sp_affine *index);

static const sp_formula *arange(builder *b, const sp_node *node, const sp_affine *index) {
  sp_affine at = {sp_size_attr(node, "start")};
  sp_add_scaled_index(&at, index, sp_size_attr(node, "step"));
  return cast(b, make(b, (sp_formula){SP_FORMULA_INDEX, SP_I64, .address = make_address(b->l, at)}),
              SP_I64, node->results.items[0]->dtype);
}

static const sp_formula *gather(builder *b, const sp_node *node, const sp_affine *index,
                                sp_affine *others) {
  sp_value x = node->operands.items[0], indices = node->operands.items[1];
  const sp_view *view = sp_plan_of(b->l, x)->view;
  sp_job *check = sp_plan_of(b->l, node->results.items[0])->check;
  int axis = (int)sp_int_attr(node, "axis");
  if (check) SP_PUSH(b->l->arena, &b->footprint.checks, check);
  for (int i = 0; i < x->rank; i++) others[i] = i == axis ? (sp_affine){0} : index[i];
  const sp_formula *position = cast(b, element(b, indices, index), indices->dtype, SP_I64);
  return make(b, (sp_formula){SP_FORMULA_GATHER,
                              sp_vector_type(x->dtype),
                              NULL,
                              {position},
                              view->region,
                              make_address(b->l, sp_address_in(view, x->rank, others)),
                              sp_size(x, axis),
                              view->strides[axis]});
}

static bool is_power_of_two(const sp_formula *x) {
  return x->kind == SP_FORMULA_NUMBER && !sp_is_float(x->type) && x->number.integer > 0 &&
         __builtin_popcountll((uint64_t)x->number.integer) == 1;
}

static const sp_formula *arithmetic(builder *b, const sp_node *node, const sp_formula **x) {
  const char *name = node->op->spec.name;
  sp_dtype dtype = node->results.items[0]->dtype, type = sp_vector_type(dtype);
  if (sp_is_op(node, "cast")) return cast(b, x[0], node->dtype, dtype);
  if (sp_is_op(node, "where"))
    return make(b, (sp_formula){SP_FORMULA_OP, type, name, {x[0], x[1], x[2]}});
  if (sp_is_op(node, "less") && node->dtype == SP_BOOL)
    return op(b, name, type, x[1], x[0]);  // True is -1.
  if (!sp_is_float(dtype) && (sp_is_op(node, "floor") || sp_is_op(node, "round"))) return x[0];
  if (sp_is_op(node, "mod") && is_power_of_two(x[1]))
    return op(b, "bitwise_and", type, x[0], integer(b, type, x[1]->number.integer - 1));
  if (sp_is_op(node, "floor_div") && is_power_of_two(x[1])) {
    return op(b, "shift_right", type, x[0],
              integer(b, type, __builtin_ctzll((uint64_t)x[1]->number.integer)));
  }
  return narrow(b, op(b, name, type, x[0], x[1]), dtype);
}

static const sp_formula *compute(builder *b, sp_value value, const sp_affine *index) {
  const sp_node *node = value->node;
  sp_affine inner[SP_MAX_RANK];
  if (sp_is_op(node, "constant")) return scalar(b, &node->args[0], value->dtype);
  if (sp_is_op(node, "arange")) return arange(b, node, index);
  if (sp_is_op(node, "take_along_axis")) return gather(b, node, index, inner);
  if (sp_is_movement(node)) {
    if (!sp_map_index(node, index, inner))
      sp_fail(b->l->f->context, SP_ERROR_UNSUPPORTED,
              "a reshape found no layout; this is a fault in symprim");
    return element(b, node->operands.items[0], inner);
  }
  const sp_formula **operands = SP_NEW(b->l->arena, const sp_formula *, 3);
  for (int i = 0; i < node->operands.count; i++) {
    sp_broadcast_index(node->operands.items[i], value, index, inner);
    operands[i] = element(b, node->operands.items[i], inner);
  }
  return arithmetic(b, node, operands);
}

static const sp_formula *element(builder *b, sp_value value, const sp_affine *index) {
  const sp_view *view = sp_plan_of(b->l, value)->view;
  if (!view) return compute(b, value, index);
  sp_value whole = view->region->buffer->value;
  if (view->region->buffer->place == SP_IN_CONSTANT && !whole->node->blob &&
      sp_dim_is(sp_numel(whole), 1))
    return scalar(b, &whole->node->args[0], value->dtype);
  return make(b,
              (sp_formula){SP_FORMULA_LOAD, sp_vector_type(value->dtype), .region = view->region,
                           .address = make_address(b->l, sp_address_in(view, value->rank, index))});
}

sp_footprint sp_build_formula(sp_lowering *l, sp_job *job, const int *axes) {
  builder b = {l};
  sp_affine index[SP_MAX_RANK], kept[SP_MAX_RANK];
  sp_axes reduced =
      job->kind == SP_JOB_STORE ? 0 : sp_axes_attr(job->node, "axis", job->shape.rank);
  int kept_count = 0;
  for (int axis = 0; axis < job->shape.rank; axis++) {
    index[axis] = (sp_affine){0};
    if (!sp_dim_is(job->shape.dims[axis], 1)) index[axis].steps[*axes++] = sp_size_of(l->f, 1);
    if (!(reduced & SP_AXIS(axis))) {
      kept[kept_count++] = index[axis];
    } else if (sp_flag_attr(job->node, "keepdim")) {
      kept[kept_count++] = (sp_affine){0};
    }
  }
  job->address = make_address(l, sp_address_in(job->to, kept_count, kept));
  job->formula = job->fill ? scalar(&b, job->fill, job->node->results.items[0]->dtype)
                           : (job->computes ? compute : element)(&b, job->value, index);
  return b.footprint;
}
