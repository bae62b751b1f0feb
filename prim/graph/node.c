// Interning nodes, and undoing a statement that failed.
#include <string.h>

#include "prim/graph/graph.h"

static void collect_operands(sp_call *call, const sp_arg *arg) {
  if (arg->kind == SP_ARG_VALUE) SP_PUSH(&call->function->arena, &call->operands, arg->as.value);
  for (int i = 0; arg->kind == SP_ARG_LIST && i < arg->count; i++)
    collect_operands(call, &arg->as.items[i]);
}

sp_call sp_make_call(sp_function *f, const sp_op *op, sp_arg *args) {
  sp_call call = {f, op, args, .origin = f->origin};
  for (int i = 0, typed = false; i < op->operand_count; i++) {
    int first = call.operands.count;
    collect_operands(&call, &args[i]);
    if (!typed && call.operands.count > first && op->params.items[i].kind <= SP_PARAM_BITS) {
      call.dtype = call.operands.items[first]->dtype;
      typed = true;
    }
  }
  return call;
}

// Floats are compared by their bits, which `integer` shares.
static uint64_t hash_args(const sp_arg *args, int count, uint64_t hash) {
  for (int i = 0; i < count; i++) {
    const sp_arg *arg = &args[i];
    if (arg->kind == SP_ARG_LIST) {
      hash = hash_args(arg->as.items, arg->count, hash + 1);
    } else if (arg->kind == SP_ARG_TEXT) {
      hash = sp_hash(arg->as.text, strlen(arg->as.text), hash);
    } else {
      hash = sp_hash(&arg->as, arg->kind == SP_ARG_DTYPE ? sizeof(sp_dtype) : sizeof arg->as, hash);
    }
  }
  return hash;
}

static bool same_args(const sp_arg *a, const sp_arg *b, int count) {
  for (int i = 0; i < count; i++, a++, b++) {
    if (a->kind != b->kind) return false;
    bool same = a->kind == SP_ARG_LIST
                    ? a->count == b->count && same_args(a->as.items, b->as.items, a->count)
                : a->kind == SP_ARG_TEXT  ? sp_same_text(a->as.text, b->as.text)
                : a->kind == SP_ARG_DTYPE ? a->as.dtype == b->as.dtype
                                          : a->as.integer == b->as.integer;
    if (!same) return false;
  }
  return true;
}

static uint64_t hash_call(const sp_call *call) {
  return hash_args(call->args, call->op->params.count, (uintptr_t)call->op);
}

static bool same_call(const void *item, const void *key) {
  const sp_call *a = item, *b = key;
  return a->op == b->op && !a->is_dropped && same_args(a->args, b->args, a->op->params.count);
}

sp_node *sp_find_node(const sp_call *call) {
  return sp_table_find(&call->function->interned, hash_call(call), same_call, call);
}

void sp_require_room_for_nodes(const sp_function *f, int count) {
  if (f->nodes.count + f->nodes_in_bodies + count > SP_MAX_NODES)
    sp_fail(f->context, SP_ERROR_LIMIT, "the function is past the limit of %d ops", SP_MAX_NODES);
}

sp_node *sp_add_node(const sp_call *call) {
  sp_function *f = call->function;
  sp_require_room_for_nodes(f, 1);
  sp_node *node = SP_COPY(&f->arena, call, 1);
  if (call->op != &sp_weight_statement)
    sp_table_add(&f->arena, &f->interned, hash_call(call), node);
  SP_PUSH(&f->arena, &f->nodes, node);
  return node;
}

void sp_reveal(sp_node *node) {
  sp_function *f = node->function;
  if (node->is_visible || f->hidden_depth) return;
  SP_PUSH(&f->arena, &f->body, node);
  node->is_visible = true;
  node->origin = f->origin;
  f->live.items = NULL;
}

static void drop(sp_node *node) {
  node->is_dropped = true;
  if (node->op == &sp_bind_statement)
    ((struct sp_result *)node->operands.items[0])->contents = NULL;
  if (node->op == &sp_check_range_statement)
    ((struct sp_result *)node->operands.items[0])->start = NULL;
}

typedef struct {
  int nodes, body, facts, depth, hidden_depth;
  sp_tape *tape;
  sp_values *rule_results;
} snapshot;

static snapshot take_snapshot(const sp_function *f) {
  return (snapshot){f->nodes.count,  f->body.count, f->shapes.facts.count, f->depth,
                    f->hidden_depth, f->tape,       f->rule_results};
}

static void restore(sp_function *f, const snapshot *before) {
  for (int i = before->nodes; i < f->nodes.count; i++) drop((sp_node *)f->nodes.items[i]);
  while (f->body.count > before->body)
    ((sp_node *)f->body.items[--f->body.count])->is_visible = false;
  f->live.items = NULL;
  f->depth = before->depth;
  f->hidden_depth = before->hidden_depth;
  f->tape = before->tape;
  f->rule_results = before->rule_results;
  sp_forget_facts(&f->shapes, before->facts);
}

void sp_build_statement(sp_function *f, sp_origin origin, void (*build)(sp_function *, void *),
                        void *data) {
  const snapshot before = take_snapshot(f);
  if (!f->depth) f->origin = origin;
  sp_guard guard;
  if (SP_FAILED(f->context, &guard)) {
    if (!before.depth && origin.op) sp_prefix_error(f->context, origin.op);
    sp_place_error(f->context, origin.text_line, origin.text_column);
    restore(f, &before);
    sp_fail_again(f->context);
  }
  build(f, data);
  sp_leave(f->context);
}

void sp_build_and_undo(sp_function *f, void (*build)(sp_function *, void *), void *data) {
  const snapshot before = take_snapshot(f);
  build(f, data);
  restore(f, &before);
}
