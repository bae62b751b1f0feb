// The one constructor of dims, and the normal forms of min, max, broadcast and select.
#include <stdlib.h>

#include "symshape/polynomial.h"

enum { MAX_MEMBERS = 24 };

// The operands of nested min, max or broadcast, which are associative, commutative and idempotent.
typedef struct {
  sp_dim_kind kind;
  int count;
  sp_dim items[MAX_MEMBERS];
} members;

static bool has_only_its_range(sp_dim dim) {
  const sp_symbol *symbol = dim->symbol;
  return symbol && !symbol->replacement && symbol->facts.count == symbol->broadcast_facts;
}

static bool is_one(sp_dim dim) {
  if (!has_only_its_range(dim)) return sp_holds(sp_dim_eq(dim, 1));
  return dim->symbol->range.low == 1 && dim->symbol->range.high == 1;
}

static bool is_never_one(sp_dim dim) {
  if (!has_only_its_range(dim)) return sp_holds(sp_dim_ne(dim, 1));
  return dim->symbol->range.low > 1 || dim->symbol->range.high < 1;
}

// Whether combining `a` with `b` always gives `a`.
static bool absorbs(sp_dim_kind kind, sp_dim a, sp_dim b) {
  if (a == b) return true;
  if (kind == SP_DIM_MIN) return sp_holds(sp_dim_le(a, b));
  if (kind == SP_DIM_MAX) return sp_holds(sp_dim_ge(a, b));
  if (sp_is_constant(b) && !sp_is_constant(a)) return sp_dim_is(b, 1);
  if (is_one(b) || is_never_one(a)) return true;
  // Of two sizes stated to be equal, one has replaced the other, so asking about each pair is
  // waste.
  bool are_sizes = a->symbol && b->symbol && !a->from_data && !b->from_data;
  return !are_sizes && sp_same_dim(a, b);
}

// Whether `dim` is max(x, c) + k for a set of max, or the same of min, with small c and k.
static bool is_shifted_clamp(const members *set, sp_dim dim) {
  if (set->kind == SP_DIM_BROADCAST || dim->kind != SP_DIM_ADD || dim->count != 1) return false;
  sp_dim clamp = sp_operand(dim, 0);
  return clamp->kind == set->kind && dim->terms[0].coefficient == 1 &&
         sp_is_constant(sp_operand(clamp, 1)) && llabs(dim->constant) <= INT32_MAX &&
         llabs(sp_operand(clamp, 1)->constant) <= INT32_MAX;
}

static bool add_member(members *set, sp_dim dim) {
  if (is_shifted_clamp(set, dim)) {  // max(x, c) + k = max(x + k, c + k)
    sp_dim clamp = sp_operand(dim, 0);
    return add_member(set, sp_dim_add(sp_operand(clamp, 0), dim->constant)) &&
           add_member(set, sp_dim_add(sp_operand(clamp, 1), dim->constant));
  }
  if (dim->kind == set->kind) {
    return add_member(set, sp_operand(dim, 0)) && add_member(set, sp_operand(dim, 1));
  }
  int kept = 0;
  for (int i = 0; i < set->count; i++) {
    if (absorbs(set->kind, set->items[i], dim)) return true;
  }
  for (int i = 0; i < set->count; i++) {
    if (!absorbs(set->kind, dim, set->items[i])) set->items[kept++] = set->items[i];
  }
  if (kept == MAX_MEMBERS) return false;
  set->count = kept + 1;
  for (; kept > 0 && sp_compare_dims(set->items[kept - 1], dim) > 0; kept--) {
    set->items[kept] = set->items[kept - 1];
  }
  set->items[kept] = dim;
  return true;
}

bool sp_is_member(sp_dim_kind kind, sp_dim part, sp_dim whole) {
  if (part == whole) return true;
  if (whole->kind != kind) return false;
  sp_dim first = sp_operand(whole, 0), second = sp_operand(whole, 1);
  if (part == first || part->kind != kind)
    return sp_is_member(kind, part, second) || sp_is_member(kind, part, first);
  return sp_is_member(kind, sp_operand(part, 1), whole) &&
         sp_is_member(kind, sp_operand(part, 0), whole);
}

// A set with too many members stays as it was written, but takes none of them twice.
static sp_dim join_sets(sp_dim_kind kind, sp_dim a, sp_dim b) {
  if (sp_is_member(kind, b, a)) return a;
  return sp_is_member(kind, a, b) ? b : sp_intern_pair(kind, a, b);
}

static sp_dim merge_members(sp_dim_kind kind, sp_dim a, sp_dim b) {
  if (a == b) return a;
  members set = {kind};
  if (!add_member(&set, a) || !add_member(&set, b)) return join_sets(kind, a, b);
  sp_dim result = set.items[0];
  for (int i = 1; i < set.count; i++) result = sp_intern_pair(kind, result, set.items[i]);
  return result;
}

static bool is_min_or_max(sp_dim atom) {
  return atom->kind == SP_DIM_MIN || atom->kind == SP_DIM_MAX;
}

// Bounds from data are clamped near the ends of 64 bits, where moving a sum inside would overflow.
bool sp_is_extreme(sp_dim dim) {
  int count = 0;
  for (int i = 0; i < sp_term_count(dim); i++) count += is_min_or_max(sp_term_at(dim, i).monomial);
  return count == 1 && (!dim->from_data || is_min_or_max(dim));
}

sp_extreme sp_as_extreme(sp_dim dim) {
  sp_term term = sp_term_at(dim, 0);
  for (int i = 1; !is_min_or_max(term.monomial); i++) term = sp_term_at(dim, i);
  sp_dim rest = sp_linear(dim, -term.coefficient, term.monomial);
  sp_extreme extreme = {.is_max = (term.monomial->kind == SP_DIM_MAX) == (term.coefficient > 0)};
  for (int i = 0; i < 2; i++)
    extreme.cases[i] = sp_linear(rest, term.coefficient, sp_operand(term.monomial, i));
  return extreme;
}

// A comparison keeps both sides, so that a failed check can show them.
sp_dim sp_combine(sp_dim_kind kind, sp_dim a, sp_dim b) {
  switch (kind) {
    case SP_DIM_ADD: return sp_linear(a, 1, b);
    case SP_DIM_SUB: return sp_linear(a, -1, b);
    case SP_DIM_MUL: return sp_multiply(a, b);
    case SP_DIM_FLOOR_DIV: return sp_floor_divide(a, b);
    case SP_DIM_MOD: return sp_modulo(a, b);
    case SP_DIM_MIN:
    case SP_DIM_MAX:
    case SP_DIM_BROADCAST: return merge_members(kind, a, b);
    default: return kind >= SP_DIM_AND && a == b ? a : sp_intern_pair(kind, a, b);
  }
}

sp_dim sp_combine_mixed(sp_dim_kind kind, sp_dim_or_int a, sp_dim_or_int b) {
  sp_shapes *shapes = (a.dim ? a.dim : b.dim)->shapes;
  return sp_combine(kind, a.dim ? a.dim : sp_const(shapes, a.integer),
                    b.dim ? b.dim : sp_const(shapes, b.integer));
}

sp_dim sp_dim_select(sp_dim condition, sp_dim if_true, sp_dim if_false) {
  sp_truth truth = if_true == if_false ? SP_PROVED : sp_prove(condition);
  if (truth != SP_UNKNOWN) return truth == SP_PROVED ? if_true : if_false;
  sp_dim a = sp_operand(condition, 0), b = sp_operand(condition, 1);
  // This is how a program computes a broadcast, and it should read back as one.
  if (condition->kind == SP_DIM_EQUAL && a == if_false && sp_dim_is(b, 1) &&
      !sp_is_constant(if_true) && sp_holds(sp_can_broadcast(a, if_true)))
    return merge_members(SP_DIM_BROADCAST, a, if_true);
  // A comparison is kept as == or <.
  if (condition->kind == SP_DIM_GREATER) condition = sp_dim_lt(b, a);
  if (condition->kind > SP_DIM_EQUAL && condition->kind < SP_DIM_AND &&
      condition->kind != SP_DIM_LESS) {
    return sp_dim_select(sp_dim_not(condition), if_false, if_true);
  }
  return sp_intern(condition->shapes, SP_DIM_SELECT, 0,
                   (sp_term[]){{0, condition}, {0, if_true}, {0, if_false}}, 3);
}

sp_dim sp_dim_not(sp_dim condition) {
  sp_dim a = sp_operand(condition, 0), b = sp_operand(condition, 1);
  // The kinds of condition are listed in opposite pairs.
  sp_dim_kind opposite = (sp_dim_kind)(SP_DIM_EQUAL + ((condition->kind - SP_DIM_EQUAL) ^ 1));
  if (condition->kind < SP_DIM_AND) return sp_intern_pair(opposite, a, b);
  return sp_intern_pair(opposite, sp_dim_not(a), sp_dim_not(b));
}

sp_dim sp_dim_sum(sp_shapes *shapes, const sp_dim *dims, int count) {
  sp_sum_builder sum = sp_begin_sum(shapes);
  for (int i = 0; i < count; i++) sp_add_scaled(&sum, 1, dims[i]);
  return sp_end_sum(&sum);
}

sp_dim sp_dim_product(sp_shapes *shapes, const sp_dim *dims, int count) {
  sp_dim product = sp_const(shapes, 1);
  for (int i = 0; i < count; i++) {
    if (sp_dim_is(dims[i], 0)) return dims[i];
  }
  for (int i = 0; i < count; i++) product = sp_multiply(product, dims[i]);
  return product;
}

sp_dim sp_can_broadcast(sp_dim a, sp_dim b) {
  return sp_dim_or(sp_dim_or(sp_dim_eq(a, b), sp_dim_eq(a, 1)), sp_dim_eq(b, 1));
}
