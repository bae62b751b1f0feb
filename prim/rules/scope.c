#include "prim/rules/scope.h"

#include <stdlib.h>

sp_slots sp_slots_for(sp_values operands, int carries, int scanned) {
  sp_slots slots = {0};
  for (int i = 0; i < operands.count; i++) {
    sp_value operand = operands.items[i];
    sp_slot slot = {sp_type_of(operand), .same = i >= carries + scanned ? operand : NULL};
    if (i >= carries && i < carries + scanned) slot.type.shape = sp_remove_dim(slot.type.shape, 0);
    SP_PUSH(&operand->function->arena, &slots, slot);
  }
  return slots;
}

// ---- The way in

sp_dim sp_dim_inside(sp_scope *scope, sp_dim outer) {
  if (!sp_can_translate(&scope->inward, outer)) return NULL;
  return sp_translate(&scope->f->shapes, &scope->f->arena, &scope->inward, outer);
}

static void give_symbol(sp_scope *scope, sp_dim outer) {
  sp_function *f = scope->f;
  if (sp_can_translate(&scope->inward, outer)) return;
  sp_dim symbol = sp_new_symbol(&f->shapes, outer->symbol ? outer->symbol->name : NULL, false, 0);
  sp_map_set_for(&f->arena, &scope->inward, outer, symbol);
  SP_PUSH(&f->arena, &scope->given, outer);
}

static int compare_ages(const void *a, const void *b) {
  return (*(const sp_dim *)a)->id - (*(const sp_dim *)b)->id;
}

// A body must be able to solve its symbols from its parameters. So a dim keeps its form only if
// each of its symbols is some parameter's dim, and otherwise becomes a symbol itself. Symbols are
// made in their old order, which is the order that sums are written in.
static void give_symbols(sp_scope *scope) {
  sp_dims symbols = {0}, others = {0};
  for (int i = 0; i < scope->slots.count; i++) {
    const sp_slot *slot = &scope->slots.items[i];
    for (int axis = 0; axis < slot->type.shape.rank; axis++) {
      sp_dim dim = slot->type.shape.dims[axis];
      if (!(slot->varying & SP_AXIS(axis)))
        SP_PUSH(&scope->f->arena, dim->symbol ? &symbols : &others, dim);
    }
  }
  if (symbols.count)
    qsort((void *)symbols.items, (size_t)symbols.count, sizeof(sp_dim), compare_ages);
  for (int i = 0; i < symbols.count; i++) give_symbol(scope, symbols.items[i]);
  for (int i = 0; i < others.count; i++) give_symbol(scope, others.items[i]);
}

sp_scope sp_open_scope(sp_function *outer, const char *name, sp_slots slots) {
  sp_scope scope = {outer, sp_new_body(outer, name), slots};
  give_symbols(&scope);
  for (int i = 0; i < slots.count; i++) {
    sp_type type = slots.items[i].type;
    for (int axis = 0; axis < type.shape.rank; axis++) {
      type.shape.dims[axis] = slots.items[i].varying & SP_AXIS(axis)
                                  ? sp_new_symbol(&scope.f->shapes, NULL, false, 0)
                                  : sp_dim_inside(&scope, type.shape.dims[axis]);
    }
    sp_add_parameter(scope.f, slots.items[i].name, &type);
  }
  return scope;
}

static void assume_if_new(sp_function *f, sp_dim fact) {
  if (fact && !sp_holds(fact)) sp_assume(f, fact);
}

static void hand_fact(sp_scope *scope, sp_dim fact) {
  if (fact->kind == SP_DIM_AND) {
    hand_fact(scope, sp_operand(fact, 0));
    hand_fact(scope, sp_operand(fact, 1));
    return;
  }
  sp_dim inner = sp_dim_inside(scope, fact);
  assume_if_new(scope->f, inner ? inner : sp_dim_inside(scope, sp_simplify(fact)));
}

void sp_hand_facts(sp_scope *scope, sp_dim condition) {
  scope->f->origin = scope->outer->origin;
  if (condition) hand_fact(scope, condition);
  for (int i = 0; i < scope->given.count; i++) {
    sp_range range = sp_range_of(scope->given.items[i]);
    sp_dim symbol = sp_dim_inside(scope, scope->given.items[i]);
    if (range.low > 0) assume_if_new(scope->f, sp_dim_ge(symbol, range.low));
    if (range.high < INT64_MAX) assume_if_new(scope->f, sp_dim_le(symbol, range.high));
  }
  const sp_dims facts = scope->outer->shapes.facts;
  for (int i = 0; i < facts.count && scope->given.count; i++) {
    if (!facts.items[i]->is_size_bound) hand_fact(scope, facts.items[i]);
  }
}

// A stand-in stays a parameter, since its gradient may be wanted.
sp_value sp_scope_value(sp_scope *scope, int slot) {
  sp_value parameter = scope->f->parameters.items[slot], known = scope->slots.items[slot].same;
  sp_tensor tensor;
  if (!known || known->stands_for || known->may_wrap ||
      !sp_static_tensor(&scope->slots.items[slot].type, SP_MAX_CONTENTS, &tensor) ||
      !sp_element_count(&tensor))
    return parameter;
  tensor.data = (void *)known->data;
  if (known->data) return sp_constant_tensor(scope->f, &tensor, NULL);
  sp_dim dims[SP_MAX_CONTENTS];
  for (int i = 0; i < sp_element_count(&tensor); i++) {
    dims[i] = known->contents ? sp_dim_inside(scope, sp_simplify(known->contents[i])) : NULL;
    if (!dims[i]) return parameter;
  }
  return sp_constant_tensor(scope->f, &tensor, dims);
}

sp_dim sp_condition_of(sp_value predicate) {
  if (!predicate->contents || predicate->may_wrap) return NULL;
  sp_dim bit = sp_simplify(predicate->contents[0]);
  if (bit->kind == SP_DIM_SELECT) {
    sp_dim test = sp_operand(bit, 0), if_true = sp_operand(bit, 1), if_false = sp_operand(bit, 2);
    if (sp_dim_is(if_true, 1) && sp_dim_is(if_false, 0)) return test;
    if (sp_dim_is(if_true, 0) && sp_dim_is(if_false, 1)) return sp_dim_not(test);
  }
  return sp_dim_ne(bit, 0);
}

// ---- The way out

// A size that the body binds from a captured value is the same each time, and can be bound outside.
static void bind_outside(sp_exit *exit, const sp_function *body, sp_slots slots) {
  sp_nodes nodes = sp_live_nodes(body);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    if (node->op != &sp_bind_statement || node->operands.items[0]->node) continue;
    int slot = 0;
    while (body->parameters.items[slot] != node->operands.items[0]) slot++;
    sp_value operand = slots.items[slot].same;
    if (operand && !operand->may_wrap)
      sp_map_set_for(&exit->outer->arena, &exit->images, node->args[1].as.dim,
                     sp_size_from(operand));
  }
}

static bool gives_sizes_from_data(const sp_function *body) {
  for (int i = 0; i < body->results.count; i++) {
    for (int axis = 0; axis < body->results.items[i]->rank; axis++) {
      if (body->results.items[i]->dims[axis]->from_data) return true;
    }
  }
  return false;
}

sp_exit sp_find_exit(sp_function *outer, const sp_function *body, sp_slots slots) {
  sp_exit exit = {outer};
  sp_dims dims = {0}, sizes = {0};
  for (int i = 0; i < slots.count; i++) {
    for (int axis = 0; axis < slots.items[i].type.shape.rank; axis++) {
      if (slots.items[i].varying & SP_AXIS(axis)) continue;
      SP_PUSH(&outer->arena, &dims, body->parameters.items[i]->dims[axis]);
      SP_PUSH(&outer->arena, &sizes, slots.items[i].type.shape.dims[axis]);
    }
  }
  sp_solve_symbols(outer, &exit.images, dims, sizes.items);
  if (gives_sizes_from_data(body)) bind_outside(&exit, body, slots);
  return exit;
}

// The prover takes it for granted that the operands of a broadcast fit. Outside the body nothing
// has checked that, nor that a divisor is not 0, so these get forms that always have a value.
static sp_dim defined_everywhere(sp_exit *exit, sp_dim inner) {
  sp_function *f = exit->outer;
  if (sp_is_constant(inner)) return sp_size_of(f, inner->constant);
  sp_dim image = sp_map_get_for(&exit->images, inner), a = NULL, b = NULL;
  if (image) return image;
  for (int i = 0; i < inner->count; i++) {
    a = b;
    b = defined_everywhere(exit, sp_operand(inner, i));
  }
  bool divides = inner->kind == SP_DIM_FLOOR_DIV || inner->kind == SP_DIM_MOD;
  if (a && divides) {
    image = sp_combine(inner->kind, a, sp_dim_select(sp_dim_eq(b, 0), sp_size_of(f, 1), b));
  } else if (a && inner->kind == SP_DIM_BROADCAST && !sp_holds(sp_can_broadcast(a, b))) {
    bool b_decides = sp_holds(sp_dim_ne(b, 1));
    image = b_decides ? b : sp_dim_select(sp_dim_eq(a, 1), b, a);
  } else {
    return sp_translate(&f->shapes, &f->arena, &exit->images, inner);
  }
  sp_map_set_for(&f->arena, &exit->images, inner, image);
  return image;
}

sp_dim sp_dim_outside(sp_exit *exit, sp_dim inner) {
  if (!sp_can_translate(&exit->images, inner)) inner = sp_simplify(inner);
  return sp_can_translate(&exit->images, inner) ? defined_everywhere(exit, inner) : NULL;
}
