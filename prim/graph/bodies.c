// Owning, sharing and walking bodies.
#include "prim/graph/bodies.h"

#include <string.h>

bool sp_takes_bodies(const sp_op *op) {
  for (int i = op->operand_count; i < op->params.count; i++) {
    if (op->params.items[i].kind == SP_PARAM_FUNCTION) return true;
  }
  return false;
}

sp_bodies sp_bodies_of(const sp_node *node) {
  sp_bodies bodies = {0};
  for (int i = node->op->operand_count; i < node->op->params.count; i++) {
    if (node->args[i].kind == SP_ARG_FUNCTION)
      bodies.items[bodies.count++] = node->args[i].as.function;
  }
  return bodies;
}

const sp_value *sp_body_operands(const sp_node *node) {
  return node->loop ? node->operands.items : node->operands.items + 1;
}

bool sp_is_handed_fact(const sp_node *node) {
  return node->op == &sp_assume_statement && node->function->owner &&
         !node->args[0].as.dim->from_data && !sp_same_text(node->origin.op, "assume");
}

static void collect_nodes(sp_arena *arena, const sp_function *f, sp_table *seen, sp_nodes *all) {
  sp_nodes nodes = sp_live_nodes(f);
  for (int i = 0; i < nodes.count; i++) {
    sp_bodies bodies = sp_bodies_of(nodes.items[i]);
    for (int j = 0; j < bodies.count; j++) {
      if (sp_map_get_for(seen, bodies.items[j])) continue;
      sp_map_set_for(arena, seen, bodies.items[j], f);
      collect_nodes(arena, bodies.items[j], seen, all);
    }
    SP_PUSH(arena, all, nodes.items[i]);
  }
}

sp_nodes sp_nodes_with_bodies(sp_arena *arena, const sp_function *f) {
  sp_nodes all = {0};
  collect_nodes(arena, f, &(sp_table){0}, &all);
  return all;
}

// ---- Owning

static _Noreturn void fail_too_deep(const sp_function *f) {
  sp_fail(f->context, SP_ERROR_LIMIT, "branches and loops nest past the limit of %d levels",
          SP_MAX_BODY_DEPTH);
}

// A rule may build a body and then pass it to an op, so the chain of owners can be a little longer
// than the nesting that comes of it.
static void count_step(sp_function *owner) {
  for (int depth = 0; owner->owner; owner = owner->owner) {
    if (++depth > 2 * SP_MAX_BODY_DEPTH) fail_too_deep(owner);
  }
  if (++owner->body_steps > SP_MAX_BODY_STEPS) {
    sp_fail(owner->context, SP_ERROR_LIMIT,
            "fitting the branches and loops to their operands is past the limit of %d steps",
            SP_MAX_BODY_STEPS);
  }
}

sp_function *sp_new_body(sp_function *owner, const char *name) {
  count_step(owner);
  SP_PUSH(&owner->arena, &owner->bodies, NULL);
  sp_function *body = sp_create_function(owner->context, NULL);
  owner->bodies.items[owner->bodies.count - 1] = body;
  body->owner = owner;
  body->name = sp_arena_string(&body->arena, name);
  body->keeps = owner->keeps;
  body->keeps_data = owner->keeps_data;
  body->target = owner->target;
  body->target.is_final = false;  // The gradient of a loop differentiates a finished body.
  body->inlines_shapes = owner->inlines_shapes;
  body->origin = owner->origin;
  return body;
}

void sp_discard_body(const sp_function *body) {
  sp_function *owner = body->owner;
  int at = owner->bodies.count - 1;
  while (owner->bodies.items[at] != body) at--;
  owner->bodies.items[at] = owner->bodies.items[--owner->bodies.count];
  sp_function_free((sp_function *)body);
}

// ---- Sharing. Bodies that differ only in names and origins have the same digest.

typedef struct {
  sp_function *f;
  sp_text bytes;
  sp_table dims;  // The number of each that is already written.
  int *values, value_count;
} digester;

static void put(digester *d, int64_t number) { sp_write_bytes(&d->bytes, &number, sizeof number); }

static void put_dim(digester *d, sp_dim dim) {
  const int64_t *number = sp_map_get_for(&d->dims, dim);
  put(d, number ? *number : -1);
  if (number) return;
  put(d, dim->kind);
  put(d, dim->constant);
  put(d, dim->count);
  for (int i = 0; i < dim->count; i++) {
    put(d, dim->terms[i].coefficient);
    put_dim(d, sp_operand(dim, i));
  }
  sp_arena *arena = d->bytes.arena;
  sp_map_set_for(arena, &d->dims, dim, SP_COPY(arena, &(int64_t){(int64_t)d->dims.count}, 1));
}

static void put_new_values(digester *d, sp_values values) {
  put(d, values.count);
  for (int i = 0; i < values.count; i++) {
    sp_value value = values.items[i];
    d->values[value->id] = d->value_count++;
    put(d, value->dtype);
    put(d, value->rank);
    for (int axis = 0; axis < value->rank; axis++) put_dim(d, value->dims[axis]);
  }
}

static void put_arg(digester *d, const sp_arg *arg) {
  put(d, arg->kind);
  switch (arg->kind) {
    case SP_ARG_NONE: break;
    case SP_ARG_VALUE: put(d, d->values[arg->as.value->id]); break;
    case SP_ARG_DIM: put_dim(d, arg->as.dim); break;
    case SP_ARG_DTYPE: put(d, arg->as.dtype); break;
    case SP_ARG_TEXT: sp_write_bytes(&d->bytes, arg->as.text, strlen(arg->as.text) + 1); break;
    case SP_ARG_FUNCTION:
      sp_write_bytes(&d->bytes, arg->as.function->digest, sizeof arg->as.function->digest);
      break;
    case SP_ARG_LIST:
      put(d, arg->count);
      for (int i = 0; i < arg->count; i++) put_arg(d, &arg->as.items[i]);
      break;
    default: put(d, arg->as.integer);
  }
}

static void find_digest(sp_arena *arena, void *body) {
  sp_function *f = body;
  digester d = {f, {arena}, .values = SP_NEW(arena, int, f->value_count)};
  put(&d, f->is_fitted);
  put_new_values(&d, f->parameters);
  sp_nodes nodes = sp_live_nodes(f);
  put(&d, nodes.count);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    put(&d, (intptr_t)node->op);
    for (int j = 0; j < node->op->params.count; j++) put_arg(&d, &node->args[j]);
    put_new_values(&d, node->results);
  }
  for (int i = 0; i < f->results.count; i++) put(&d, d.values[f->results.items[i]->id]);
  sp_hash128(d.bytes.bytes, d.bytes.length, f->digest);
}

static void count_into_owner(const sp_function *body) {
  sp_function *owner = body->owner;
  if (body->body_depth >= SP_MAX_BODY_DEPTH) fail_too_deep(owner);
  if (owner->body_count + body->body_count >= SP_MAX_BODIES) {
    sp_fail(owner->context, SP_ERROR_LIMIT, "the function is past the limit of %d bodies",
            SP_MAX_BODIES);
  }
  sp_require_room_for_nodes(owner, body->nodes.count + body->nodes_in_bodies);
  owner->body_depth = (int)sp_greatest(owner->body_depth, body->body_depth + 1);
  owner->body_count += body->body_count + 1;
  owner->nodes_in_bodies += body->nodes.count + body->nodes_in_bodies;
}

const sp_function *sp_share_body(sp_function *body) {
  sp_function *owner = body->owner;
  sp_with_arena(owner->context, find_digest, body);
  const sp_function *equal = sp_map_get(&owner->shared_bodies, body->digest, sizeof body->digest);
  if (equal) {
    sp_discard_body(body);
    return equal;
  }
  count_into_owner(body);
  body->keeps = NULL;
  body->inlines_shapes = false;
  sp_map_set(&owner->arena, &owner->shared_bodies, body->digest, sizeof body->digest, body);
  return body;
}
