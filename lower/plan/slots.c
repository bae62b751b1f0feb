// Sizes as the plan computes them.
#include "lower/plan/planner.h"

enum { TYPICAL_SIZE = 128 };

static int add_slot(sp_planner *p, int64_t estimate, bool is_constant) {
  SP_PUSH(p->arena, &p->slots, is_constant ? estimate : 0);
  SP_PUSH(p->arena, &p->estimates, estimate);
  SP_PUSH(p->arena, &p->is_constant, is_constant);
  return p->slots.count - 1;
}

int sp_new_slot(sp_planner *p) { return add_slot(p, TYPICAL_SIZE, false); }

// Keys of different lengths never meet: a constant, an operation, or a dim.
static int find(const sp_planner *p, const void *key, size_t size) {
  const int *slot = sp_map_get(&p->known_slots, key, size);
  return slot ? *slot : -1;
}

static int remember(sp_planner *p, const void *key, size_t size, int slot) {
  sp_map_set(p->arena, &p->known_slots, key, size, SP_COPY(p->arena, &slot, 1));
  return slot;
}

int sp_slot_of(sp_planner *p, int64_t constant) {
  int slot = find(p, &constant, sizeof constant);
  return slot >= 0 ? slot : remember(p, &constant, sizeof constant, add_slot(p, constant, true));
}

static bool is(const sp_planner *p, int slot, int64_t value) {
  return p->is_constant.items[slot] && p->slots.items[slot] == value;
}

int sp_slot_op(sp_planner *p, sp_plan_op op, int a, int b) {
  int64_t estimate = sp_plan_compute(op, p->estimates.items[a], p->estimates.items[b]);
  if (p->is_constant.items[a] && p->is_constant.items[b]) return sp_slot_of(p, estimate);
  if ((op == PLAN_ADD && is(p, a, 0)) || (op == PLAN_MUL && (is(p, a, 1) || is(p, b, 0)))) return b;
  if ((op == PLAN_ADD && is(p, b, 0)) || (op == PLAN_MUL && is(p, a, 0)) ||
      ((op == PLAN_MUL || op == PLAN_FLOOR_DIV) && is(p, b, 1)))
    return a;
  if ((op == PLAN_MAX || op == PLAN_MIN) && a == b) return a;
  int key[] = {op, a, b}, slot = find(p, key, sizeof key);
  if (slot >= 0) return slot;
  slot = remember(p, key, sizeof key, add_slot(p, estimate, false));
  SP_PUSH(p->arena, &p->instructions, (sp_plan_instruction){op, slot, a, b});
  return slot;
}

void sp_set_symbol_slot(sp_planner *p, sp_dim symbol, int slot) {
  remember(p, &symbol->id, sizeof symbol->id, slot);
}

static int negation(sp_planner *p, int truth) {
  return sp_slot_op(p, PLAN_EQUAL, truth, sp_slot_of(p, 0));
}

static int combine(sp_planner *p, sp_dim_kind kind, int a, int b) {
  static const sp_plan_op ops[] = {[SP_DIM_MUL] = PLAN_MUL,     [SP_DIM_FLOOR_DIV] = PLAN_FLOOR_DIV,
                                   [SP_DIM_MOD] = PLAN_MOD,     [SP_DIM_MIN] = PLAN_MIN,
                                   [SP_DIM_MAX] = PLAN_MAX,     [SP_DIM_BROADCAST] = PLAN_BROADCAST,
                                   [SP_DIM_EQUAL] = PLAN_EQUAL, [SP_DIM_LESS] = PLAN_LESS,
                                   [SP_DIM_AND] = PLAN_AND,     [SP_DIM_OR] = PLAN_OR};
  switch (kind) {
    case SP_DIM_NOT_EQUAL: return negation(p, sp_slot_op(p, PLAN_EQUAL, a, b));
    case SP_DIM_GREATER_EQUAL: return negation(p, sp_slot_op(p, PLAN_LESS, a, b));
    case SP_DIM_GREATER: return sp_slot_op(p, PLAN_LESS, b, a);
    case SP_DIM_LESS_EQUAL: return negation(p, sp_slot_op(p, PLAN_LESS, b, a));
    default: return sp_slot_op(p, ops[kind], a, b);
  }
}

static int compute_dim(sp_planner *p, sp_dim dim) {
  if (dim->symbol)
    sp_fail(p->g->f->context, SP_ERROR_INVALID, "the symbol '%s' is used before it is bound",
            dim->symbol->name);
  int result = dim->kind == SP_DIM_ADD ? sp_slot_of(p, dim->constant)
                                       : sp_slot_for_dim(p, sp_operand(dim, 0));
  if (dim->kind == SP_DIM_SELECT) {
    int taken = sp_slot_op(p, PLAN_IF, result, sp_slot_for_dim(p, sp_operand(dim, 1))),
        otherwise = sp_slot_for_dim(p, sp_operand(dim, 2));
    return sp_slot_op(p, PLAN_FIRST, taken, sp_slot_op(p, PLAN_IF, negation(p, result), otherwise));
  }
  for (int i = dim->kind != SP_DIM_ADD; i < dim->count; i++) {
    int operand = sp_slot_for_dim(p, sp_operand(dim, i));
    result = dim->kind != SP_DIM_ADD
                 ? combine(p, dim->kind, result, operand)
                 : sp_slot_op(
                       p, PLAN_ADD, result,
                       sp_slot_op(p, PLAN_MUL, operand, sp_slot_of(p, dim->terms[i].coefficient)));
  }
  return result;
}

int sp_slot_for_dim(sp_planner *p, sp_dim dim) {
  if (!dim || sp_is_constant(dim)) return sp_slot_of(p, dim ? dim->constant : 0);
  int slot = find(p, &dim->id, sizeof dim->id);
  return slot >= 0 ? slot : remember(p, &dim->id, sizeof dim->id, compute_dim(p, dim));
}

int sp_slot_product(sp_planner *p, const sp_dim *dims, int count) {
  int product = sp_slot_of(p, 1);
  for (int i = 0; i < count; i++)
    product = sp_slot_op(p, PLAN_MUL, product, sp_slot_for_dim(p, dims[i]));
  return product;
}

int sp_slot_ceiling(sp_planner *p, int a, int b) {
  return sp_slot_op(p, PLAN_FLOOR_DIV,
                    sp_slot_op(p, PLAN_ADD, a, sp_slot_op(p, PLAN_ADD, b, sp_slot_of(p, -1))), b);
}

int sp_slot_times(sp_planner *p, int a, int64_t b) {
  return sp_slot_op(p, PLAN_MUL, a, sp_slot_of(p, b));
}

int sp_slot_at_least(sp_planner *p, int a, int64_t least_value) {
  return sp_slot_op(p, PLAN_MAX, a, sp_slot_of(p, least_value));
}

int sp_slot_round_up(sp_planner *p, int a, int64_t unit) {
  return sp_slot_times(p, sp_slot_ceiling(p, a, sp_slot_of(p, unit)), unit);
}
