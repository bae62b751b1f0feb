// Rebuilding a dim from its leaves up, under the facts as they stand now.
#include "symshape/polynomial.h"

typedef sp_dim (*mapping)(sp_dim dim, void *data);

static sp_dim rebuild(sp_shapes *shapes, sp_dim dim, mapping map, void *data) {
  if (sp_is_constant(dim)) return sp_const(shapes, dim->constant);
  if (dim->kind == SP_DIM_ADD) {
    sp_sum_builder sum = sp_begin_sum(shapes);
    sum.constant = dim->constant;
    for (int i = 0; i < dim->count; i++) {
      sp_add_scaled(&sum, dim->terms[i].coefficient, map(sp_operand(dim, i), data));
    }
    return sp_end_sum(&sum);
  }
  sp_dim result = map(sp_operand(dim, 0), data);
  if (dim->kind == SP_DIM_SELECT) {
    sp_dim if_true = map(sp_operand(dim, 1), data);
    return sp_dim_select(result, if_true, map(sp_operand(dim, 2), data));
  }
  for (int i = 1; i < dim->count; i++) {
    result = sp_combine(dim->kind, result, map(sp_operand(dim, i), data));
  }
  return result;
}

// Drops a side of `and` that holds, or a side of `or` that cannot.
static sp_dim without_decided_side(sp_dim condition) {
  for (int side = 0; side < 2; side++) {
    sp_dim part = sp_operand(condition, side);
    if (sp_holds(condition->kind == SP_DIM_AND ? part : sp_dim_not(part))) {
      return sp_operand(condition, 1 - side);
    }
  }
  return condition;
}

static sp_dim simplify(sp_dim dim, void *unused) {
  if (sp_is_constant(dim)) return dim;
  if (dim->symbol) return dim->symbol->replacement ? sp_simplify(dim->symbol->replacement) : dim;
  if (sp_memo_of(dim)->simplified) return sp_memo_of(dim)->simplified;
  sp_dim result = rebuild(dim->shapes, dim, simplify, NULL);
  if (result->kind >= SP_DIM_AND) result = without_decided_side(result);
  if (!sp_is_condition(result)) result = sp_shorten_divisions(result);
  sp_memo_of(result)->simplified = result;
  return sp_memo_of(dim)->simplified = result;
}

sp_dim sp_simplify(sp_dim dim) { return simplify(dim, NULL); }

typedef struct {
  sp_shapes *shapes;
  sp_arena *arena;
  sp_table *images;
} translation;

static sp_dim translate(sp_dim dim, void *data) {
  translation *to = data;
  if (sp_is_constant(dim)) return sp_const(to->shapes, dim->constant);
  sp_dim image = sp_map_get_for(to->images, dim);
  if (image) return image;
  if (dim->symbol) {
    sp_fail(to->shapes->context, SP_ERROR_INVALID, "the symbol '%s' is used before it is bound",
            dim->symbol->name);
  }
  image = rebuild(to->shapes, dim, translate, to);
  sp_map_set_for(to->arena, to->images, dim, image);
  return image;
}

sp_dim sp_translate(sp_shapes *shapes, sp_arena *arena, sp_table *images, sp_dim dim) {
  return translate(dim, &(translation){shapes, arena, images});
}
