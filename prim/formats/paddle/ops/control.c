// `if` and `while`. Paddle's blocks see the values around them, and may change those in place. A
// body is closed, so what a block reads becomes an operand, and what it changes a result.
#include "prim/rules/control.h"

#include "prim/formats/paddle/ops/arrays.h"

// A value from outside the op's blocks.
typedef struct {
  sp_paddle_value *storage, before;
  bool is_changed, is_indexed;
  int slot;  // Of its first operand.
  sp_paddle_growth growth;
} outer_value;

typedef struct {
  const sp_paddle_node *node;
  sp_arena *arena;
  sp_table seen;  // Its blocks at any depth, and the storages from outside them.
  SP_ARRAY(outer_value *) outer;
  sp_values operands;
  bool is_blocked;  // One of them was refused.
} region;

static outer_value *note_outer(region *r, const sp_paddle_value *value) {
  if (!value || sp_map_get_for(&r->seen, value->storage->home)) return NULL;
  outer_value *outer = sp_map_get_for(&r->seen, value->storage);
  if (outer) return outer;
  if (value->storage->in_loop)
    sp_paddle_refuse(r->node, "an array, inside a loop that appends to it");
  outer = SP_NEW(r->arena, outer_value, 1);
  *outer = (outer_value){value->storage, *value->storage};
  r->is_blocked |= !value->storage->is_ready;
  sp_map_set_for(r->arena, &r->seen, value->storage, outer);
  SP_PUSH(r->arena, &r->outer, outer);
  return outer;
}

static void find_outer_values(region *r, const sp_paddle_op *op) {
  for (int b = 0; b < op->blocks.count; b++) {
    const sp_paddle_block *block = op->blocks.items[b];
    sp_map_set_for(r->arena, &r->seen, block, block);
    for (int i = 0; i < block->ops.count; i++) {
      const sp_paddle_op *inner = block->ops.items[i];
      for (int k = 0; k < inner->inputs.count; k++) {
        outer_value *read = note_outer(r, inner->inputs.items[k]);
        if (read)
          read->is_indexed |= sp_same_text(inner->name, "array_read") ||
                              sp_same_text(inner->name, "slice_array_dense");
      }
      for (int k = 0; k < inner->results.count; k++) {
        outer_value *written =
            inner->results.items[k]->is_weight ? NULL : note_outer(r, inner->results.items[k]);
        if (written) written->is_changed = true;
      }
      find_outer_values(r, inner);
    }
  }
}

static region region_of(const sp_paddle_node *node, int blocks) {
  if (node->op->blocks.count != blocks) sp_paddle_reject(node, "it must have %d regions", blocks);
  region r = {node, node->reader->arena};
  find_outer_values(&r, node->op);
  return r;
}

static void add_operand(region *r, sp_value operand) { SP_PUSH(r->arena, &r->operands, operand); }

// Adds the outer values that a loop does not carry, or all of them.
static void capture(region *r, bool only_unchanged) {
  for (int i = 0; i < r->outer.count; i++) {
    outer_value *outer = r->outer.items[i];
    if (only_unchanged && outer->is_changed) continue;
    outer->slot = r->operands.count;
    for (int k = 0;
         outer->before.held.kind != SP_ARG_NONE && k < sp_item_count(&outer->before.held); k++)
      add_operand(r, sp_item(&outer->before.held, k)->as.value);
  }
}

static void bind_captured(const region *r, sp_scope *scope, const outer_value *outer) {
  const sp_arg *held = &outer->before.held;
  if (held->kind == SP_ARG_NONE) return;
  sp_arg *items = SP_NEW(r->arena, sp_arg, sp_item_count(held));
  for (int k = 0; k < sp_item_count(held); k++)
    items[k] = SP_ARG(sp_scope_value(scope, outer->slot + k));
  outer->storage->held = held->kind == SP_ARG_LIST ? sp_list_arg(items, held->count) : *items;
}

static void restore(const region *r) {
  for (int i = 0; i < r->outer.count; i++) *r->outer.items[i]->storage = r->outer.items[i]->before;
}

// Reads the block into `f`, and gives what it yields.
static sp_paddle_values read_block(region *r, sp_function *f, int index, int count) {
  const sp_paddle_block *block = r->node->op->blocks.items[index];
  const sp_paddle_op *last = block->ops.count ? block->ops.items[block->ops.count - 1] : NULL;
  sp_paddle_values yielded =
      last && sp_same_text(last->name, "cf.yield") ? last->inputs : (sp_paddle_values){0};
  int skipped = r->node->reader->skipped;
  sp_paddle_read_block(r->node->reader, f, block);
  r->is_blocked |= r->node->reader->skipped != skipped;
  if (yielded.count != count)
    sp_paddle_reject(r->node, "its block must yield %d values, not %d", count, yielded.count);
  return yielded;
}

static sp_value tensor_in(const region *r, const sp_paddle_value *value) {
  if (!value || value->storage->held.kind != SP_ARG_VALUE)
    sp_paddle_refuse(r->node, "a result or a carry that is no tensor");
  return value->storage->held.as.value;
}

// ---- Branches

static sp_function *read_branch(region *r, int index, sp_dim condition) {
  const sp_paddle_node *node = r->node;
  sp_scope scope =
      sp_open_scope(node->f, index ? "otherwise" : "then", sp_slots_for(r->operands, 0, 0));
  sp_hand_facts(&scope, condition);
  for (int i = 0; i < r->outer.count; i++) bind_captured(r, &scope, r->outer.items[i]);
  sp_paddle_values yielded = read_block(r, scope.f, index, node->op->results.count);
  for (int i = 0; i < yielded.count && !r->is_blocked; i++)
    sp_add_result(scope.f, tensor_in(r, yielded.items[i]));
  for (int i = 0; i < r->outer.count && !r->is_blocked; i++) {
    if (r->outer.items[i]->is_changed)
      sp_add_result(scope.f, tensor_in(r, r->outer.items[i]->storage));
  }
  restore(r);
  return scope.f;
}

// The branch that is surely not taken may be invalid at these sizes, and is not read.
static sp_value take_branch(region *r, int index) {
  sp_paddle_values yielded = read_block(r, r->node->f, index, r->node->op->results.count);
  for (int i = 0; i < yielded.count && !r->is_blocked; i++)
    sp_paddle_set(r->node, i, tensor_in(r, yielded.items[i]));
  if (r->is_blocked) sp_paddle_give_up(r->node);
  return NULL;
}

static sp_value branch(const sp_paddle_node *node) {
  region r = region_of(node, 2);
  sp_value predicate = sp_paddle_scalar(node, "condition", SP_BOOL);
  sp_dim condition = sp_condition_of(predicate);
  sp_truth truth = condition ? sp_prove(condition) : SP_UNKNOWN;
  if (r.is_blocked) sp_paddle_give_up(node);
  if (truth != SP_UNKNOWN) return take_branch(&r, truth == SP_REFUTED);
  capture(&r, false);
  sp_function *then = read_branch(&r, 0, condition);
  sp_function *otherwise = read_branch(&r, 1, condition ? sp_dim_not(condition) : NULL);
  if (r.is_blocked) sp_paddle_give_up(node);
  sp_values results = sp_apply_cond(predicate, r.operands, then, otherwise);
  sp_discard_body(then);
  sp_discard_body(otherwise);
  for (int i = 0, next = node->op->results.count; i < r.outer.count; i++) {
    if (r.outer.items[i]->is_changed)
      r.outer.items[i]->storage->held = SP_ARG(results.items[next++]);
  }
  return sp_paddle_set_all(node, results);
}

// ---- Loops. The carries are the condition, the block's arguments, and what the block changes.

static bool is_array(const sp_paddle_value *value) {
  return value && value->type.kind == SP_PADDLE_ARRAY;
}

static bool carries_last(const outer_value *array) {
  return array->is_indexed && array->before.held.count;
}

static void add_carries(region *r) {
  const sp_paddle_node *node = r->node;
  add_operand(r, sp_reshape(tensor_in(r, node->op->inputs.items[0]), (sp_shape){0}));
  for (int i = 1; i < node->op->inputs.count; i++) {
    if (!is_array(node->op->inputs.items[i]))
      add_operand(r, tensor_in(r, node->op->inputs.items[i]));
  }
  for (int i = 0; i < r->outer.count; i++) {
    outer_value *outer = r->outer.items[i];
    if (!outer->is_changed) continue;
    outer->slot = r->operands.count;
    if (!is_array(outer->storage)) {
      add_operand(r, tensor_in(r, outer->storage));
      continue;
    }
    add_operand(r, sp_constant(node->f, SP_I64,
                               SP_ARG(sp_paddle_array_length(node->f, &outer->before.held))));
    if (carries_last(outer)) add_operand(r, sp_paddle_last_element(&outer->before.held));
  }
}

// Any dim that Paddle calls dynamic may vary. The loop then finds out which do.
static sp_axes dynamic_axes(const sp_paddle_value *value, int rank) {
  sp_axes axes = 0;
  for (int axis = 0; axis < rank; axis++) {
    if (value->type.tensor.rank != rank || value->type.tensor.shape[axis] < 0)
      axes |= SP_AXIS(axis);
  }
  return axes;
}

static sp_scope open_loop(region *r, int carries) {
  sp_paddle_values arguments = r->node->op->blocks.items[0]->arguments;
  sp_slots slots = sp_slots_for(r->operands, carries, 0);
  for (int i = 0, slot = 1; i < arguments.count; i++) {
    if (is_array(arguments.items[i])) continue;
    slots.items[slot].varying = dynamic_axes(arguments.items[i], slots.items[slot].type.shape.rank);
    slot++;
  }
  for (int i = 0; i < r->outer.count; i++) {
    const outer_value *outer = r->outer.items[i];
    if (!outer->is_changed) continue;
    sp_slot *slot = &slots.items[outer->slot];
    slot->varying = dynamic_axes(outer->storage, slot->type.shape.rank);
  }
  sp_scope scope = sp_open_scope(r->node->f, "body", slots);
  sp_hand_facts(&scope, NULL);
  return scope;
}

static void bind_loop(region *r, sp_scope *scope) {
  sp_paddle_values arguments = r->node->op->blocks.items[0]->arguments;
  const sp_value *parameters = scope->f->parameters.items;
  for (int i = 0, slot = 1; i < arguments.count; i++) {
    if (is_array(arguments.items[i])) continue;
    arguments.items[i]->held = SP_ARG(parameters[slot++]);
    arguments.items[i]->is_ready = true;
  }
  for (int i = 0; i < r->outer.count; i++) {
    outer_value *outer = r->outer.items[i];
    if (!outer->is_changed) {
      bind_captured(r, scope, outer);
    } else if (!is_array(outer->storage)) {
      outer->storage->held = SP_ARG(parameters[outer->slot]);
    } else {
      outer->growth = (sp_paddle_growth){parameters[outer->slot],
                                         carries_last(outer) ? parameters[outer->slot + 1] : NULL};
      outer->storage->in_loop = &outer->growth;
    }
  }
}

// Paddle lets a carry of one element change its rank.
static void add_next(sp_function *body, sp_value next) {
  sp_value old = body->parameters.items[body->results.count];
  sp_add_result(body, next->rank == old->rank ? next : sp_reshape(next, sp_shape_of(old)));
}

static void close_loop(region *r, sp_function *body, sp_paddle_values yielded) {
  for (int i = 0; i < yielded.count; i++) {
    const sp_paddle_value *first = r->node->op->inputs.items[i];
    if (!is_array(first)) {
      add_next(body, tensor_in(r, yielded.items[i]));
    } else if (!yielded.items[i] || yielded.items[i]->storage != first->storage) {
      sp_paddle_refuse(r->node, "a loop that replaces an array");
    }
  }
  for (int i = 0; i < r->outer.count; i++) {
    const outer_value *outer = r->outer.items[i];
    if (!outer->is_changed) continue;
    add_next(body, is_array(outer->storage) ? outer->growth.length : tensor_in(r, outer->storage));
    if (is_array(outer->storage) && carries_last(outer)) add_next(body, outer->growth.last);
  }
  for (int i = 0; i < r->outer.count; i++) {
    sp_values appended = r->outer.items[i]->growth.appended;
    if (appended.count)
      sp_add_result(body,
                    SP_OP(body, "stack", sp_values_arg(body, appended.items, appended.count)));
  }
}

static void give_loop_results(const region *r, sp_values results, int carries) {
  const sp_paddle_node *node = r->node;
  for (int i = 0, output = carries; i < r->outer.count; i++) {
    const outer_value *outer = r->outer.items[i];
    if (outer->growth.appended.count) {
      sp_value chunk =
          SP_OP(node->f, "flatten", SP_ARG(results.items[output++]), SP_ATTR("stop_axis", 1));
      outer->storage->held = sp_paddle_with_chunk(&outer->before.held, chunk);
    } else if (outer->is_changed && !is_array(outer->storage)) {
      outer->storage->held = SP_ARG(results.items[outer->slot]);
    }
  }
  for (int i = 0, slot = 1; i < node->op->results.count; i++) {
    const sp_paddle_value *first = node->op->inputs.items[i + 1];
    node->results[i] = is_array(first) ? first->storage->held : SP_ARG(results.items[slot++]);
  }
}

static sp_value loop(const sp_paddle_node *node) {
  region r = region_of(node, 1);
  int count = node->op->inputs.count;
  if (r.is_blocked) sp_paddle_give_up(node);
  add_carries(&r);
  int carries = r.operands.count;
  capture(&r, true);
  sp_scope scope = open_loop(&r, carries);
  bind_loop(&r, &scope);
  sp_paddle_values yielded = read_block(&r, scope.f, 0, count);
  if (!r.is_blocked) close_loop(&r, scope.f, yielded);
  restore(&r);
  if (r.is_blocked) sp_paddle_give_up(node);
  sp_values results =
      sp_apply_loop(node->f, &(sp_loop){scope.f, carries, .is_while = true}, r.operands);
  sp_discard_body(scope.f);
  give_loop_results(&r, results, carries);
  return NULL;
}

static sp_value yield(const sp_paddle_node *node) { return NULL; }

static const sp_paddle_rule rules[] = {
    {"if", "condition", .function = branch},
    {"while", "...", .function = loop},
    {"cf.yield", "...", .function = yield},
};
SP_PADDLE_FAMILY(control, rules);
