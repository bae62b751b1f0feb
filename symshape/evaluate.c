// Dims at given values of their symbols.
#include "symshape/polynomial.h"

static int64_t apply(sp_dim_kind kind, int64_t a, int64_t b) {
  int64_t result;
  if (kind == SP_DIM_AND && (a == 0 || b == 0)) return 0;
  if (kind == SP_DIM_OR && (a == 1 || b == 1)) return 1;
  if (a == SP_UNDEFINED || b == SP_UNDEFINED) return SP_UNDEFINED;
  switch (kind) {
    case SP_DIM_ADD: return sp_try_add(a, b, &result) ? result : SP_UNDEFINED;
    case SP_DIM_MUL: return sp_try_multiply(a, b, &result) ? result : SP_UNDEFINED;
    case SP_DIM_FLOOR_DIV: return b ? sp_floor_quotient(a, b) : SP_UNDEFINED;
    case SP_DIM_MOD: return b ? sp_floor_remainder(a, b) : SP_UNDEFINED;
    case SP_DIM_MIN: return sp_least(a, b);
    case SP_DIM_MAX: return sp_greatest(a, b);
    case SP_DIM_BROADCAST: return a == 1 ? b : b == 1 || b == a ? a : SP_UNDEFINED;
    case SP_DIM_EQUAL: return a == b;
    case SP_DIM_NOT_EQUAL: return a != b;
    case SP_DIM_LESS: return a < b;
    case SP_DIM_LESS_EQUAL: return a <= b;
    case SP_DIM_GREATER: return a > b;
    case SP_DIM_GREATER_EQUAL: return a >= b;
    default: return a;  // `and` of two truths, or `or` of two falsehoods.
  }
}

static int64_t evaluate(sp_dim dim, const sp_point *point);

static int64_t value_of_symbol(sp_dim dim, const sp_point *point) {
  const sp_symbol *symbol = dim->symbol;
  if (!point) return symbol->has_value ? symbol->value : SP_UNDEFINED;
  if (symbol->replacement) return evaluate(symbol->replacement, point);
  int64_t value = dim == point->special ? point->special_value : point->usual_value;
  value = sp_greatest(value, symbol->range.low);
  if (point->scattered_bits) {
    uint64_t bits = sp_hash(&symbol->index, sizeof symbol->index, (uint64_t)point->scattered_bits);
    value = apply(SP_DIM_ADD, value, (int64_t)(bits >> (64 - point->scattered_bits)));
  }
  return sp_least(value, symbol->range.high);
}

static int64_t compute(sp_dim dim, const sp_point *point) {
  if (dim->symbol) return value_of_symbol(dim, point);
  if (dim->kind == SP_DIM_ADD) {
    int64_t sum = dim->constant;
    for (int i = 0; i < dim->count; i++) {
      int64_t term =
          apply(SP_DIM_MUL, dim->terms[i].coefficient, evaluate(sp_operand(dim, i), point));
      sum = apply(SP_DIM_ADD, sum, term);
    }
    return sum;
  }
  int64_t value = evaluate(sp_operand(dim, 0), point);
  if (dim->kind == SP_DIM_SELECT) {
    return value == SP_UNDEFINED ? value : evaluate(sp_operand(dim, value ? 1 : 2), point);
  }
  for (int i = 1; i < dim->count; i++)
    value = apply(dim->kind, value, evaluate(sp_operand(dim, i), point));
  return value;
}

// Facts share most of their parts, so each part is computed once for a point.
static int64_t evaluate(sp_dim dim, const sp_point *point) {
  if (sp_is_constant(dim)) return dim->constant;
  if (!point) return compute(dim, NULL);
  if (sp_mark_sampled(dim)) ((struct sp_expr *)dim)->sample = compute(dim, point);
  return dim->sample;
}

int64_t sp_evaluate(sp_dim dim) { return evaluate(dim, NULL); }

int64_t sp_evaluate_at(sp_dim dim, sp_point point) {
  dim->shapes->samples++;
  return evaluate(dim, &point);
}

bool sp_all_hold_at(sp_dims conditions, sp_point point) {
  conditions.items[0]->shapes->samples++;
  for (int i = 0; i < conditions.count; i++) {
    if (evaluate(conditions.items[i], &point) != 1) return false;
  }
  return true;
}

static void add_once(sp_arena *arena, sp_dims *parts, sp_dim dim) {
  for (int i = 0; i < parts->count; i++) {
    if (parts->items[i] == dim) return;
  }
  if (!sp_is_constant(dim) && parts->count < 16) SP_PUSH(arena, parts, dim);
}

static void add_sides(sp_arena *arena, sp_dims *parts, sp_dim dim) {
  if (!sp_is_condition(dim)) {
    add_once(arena, parts, dim);
    return;
  }
  add_sides(arena, parts, sp_operand(dim, 0));
  add_sides(arena, parts, sp_operand(dim, 1));
}

sp_dims sp_parts_to_show(sp_arena *arena, sp_dim dim) {
  sp_dims parts = {0}, symbols = sp_symbols_in(arena, dim);
  add_sides(arena, &parts, dim);
  for (int i = 0; i < symbols.count; i++) add_once(arena, &parts, symbols.items[i]);
  return parts;
}

void sp_write_values(sp_text *text, sp_dim dim) {
  sp_dims parts = sp_parts_to_show(text->arena, dim);
  for (int i = 0; i < parts.count; i++) {
    int64_t value = sp_evaluate(parts.items[i]);
    sp_write(text, i ? ", " : "; here ");
    sp_write_dim(text, parts.items[i]);
    if (value == SP_UNDEFINED) {
      sp_write(text, " is undefined");
    } else {
      sp_writef(text, " is %lld", (long long)value);
    }
  }
}
