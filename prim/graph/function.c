#include <string.h>

#include "prim/graph/call.h"

sp_function *sp_create_function(sp_context *context, const char *name) {
  sp_function *f = sp_allocate(context, sizeof *f);
  *f = (sp_function){context, .arena = {context}, .name = name};
  sp_shapes_init(&f->shapes, context);
  f->shapes.is_owned = true;
  return f;
}

void sp_function_free(sp_function *function) {
  if (!function) return;
  for (int i = 0; i < function->nodes.count; i++) {
    sp_release_blob(function->context, function->nodes.items[i]->blob);
  }
  for (int i = 0; i < function->bodies.count; i++) sp_function_free(function->bodies.items[i]);
  sp_shapes_destroy(&function->shapes);
  sp_arena_free(&function->arena);
  sp_release(function->context, function);
}

void sp_move_function(sp_function *f, sp_context *context) {
  f->context = f->arena.context = context;
  f->shapes.context = f->shapes.arena.context = f->shapes.scratch.context = context;
  for (int i = 0; i < f->bodies.count; i++) {
    if (f->bodies.items[i]) sp_move_function(f->bodies.items[i], context);
  }
}

typedef struct {
  sp_function *f;
  void (*fill)(sp_function *, sp_arena *, void *);
  void *data;
} filling;

static void run_filling(sp_arena *scratch, void *data) {
  const filling *job = data;
  job->f->name = sp_arena_string(&job->f->arena, job->f->name);
  job->fill(job->f, scratch, job->data);
}

sp_function *sp_fill_function(sp_context *context, const char *name,
                              void (*fill)(sp_function *, sp_arena *, void *), void *data) {
  sp_function *f = sp_create_function(context, name);
  sp_guard guard;
  if (SP_FAILED(context, &guard)) {
    sp_function_free(f);
    sp_fail_again(context);
  }
  sp_with_arena(context, run_filling, &(filling){f, fill, data});
  sp_leave(context);
  f->keeps = NULL;
  f->inlines_shapes = false;
  return f;
}

sp_value sp_new_value(sp_function *f, const sp_node *node, const sp_type *type) {
  struct sp_result *value = SP_NEW(&f->arena, struct sp_result, 1);
  sp_dim *dims = SP_COPY(&f->arena, type->shape.dims, type->shape.rank);
  for (int i = 0; i < type->shape.rank; i++) {
    if (node) dims[i] = sp_simplify(dims[i]);
    sp_learn_size(dims[i]);
  }
  *value = (struct sp_result){f, node, f->value_count++, type->shape.rank, type->dtype, dims};
  return value;
}

sp_value sp_add_parameter(sp_function *f, const char *name, const sp_type *type) {
  for (int i = 0; i < type->shape.rank; i++) {
    sp_dim dim = type->shape.dims[i];
    if (dim->from_data || sp_holds(sp_dim_lt(dim, 0))) {
      sp_fail(f->context, SP_ERROR_INVALID, "the dim %s of a parameter %s",
              sp_dim_string(&f->arena, dim), dim->from_data ? "comes from data" : "is negative");
    }
  }
  sp_value value = sp_new_value(f, NULL, type);
  sp_name_value(value, name);
  SP_PUSH(&f->arena, &f->parameters, value);
  return value;
}

bool sp_is_seed(sp_value parameter) {
  return parameter->dtype == SP_I64 && !parameter->rank &&
         sp_same_text(parameter->name, SP_SEED_NAME);
}

int sp_seed_index(const sp_function *f) {
  for (int i = 0; i < f->parameters.count; i++) {
    if (sp_is_seed(f->parameters.items[i])) return i;
  }
  return -1;
}

void sp_add_result(sp_function *f, sp_value value) { sp_add_named_result(f, value, NULL); }

void sp_add_named_result(sp_function *f, sp_value value, const char *name) {
  f->result_names.count = f->results.count;  // In case an earlier call ran out of memory half way.
  SP_PUSH(&f->arena, &f->result_names, name ? sp_arena_string(&f->arena, name) : NULL);
  SP_PUSH(&f->arena, &f->results, value);
  f->live.items = NULL;
}

sp_value sp_real_value(sp_value value) {
  while (value->stands_for) value = value->stands_for;
  return value;
}

void sp_name_value(sp_value value, const char *name) {
  struct sp_result *real = (struct sp_result *)sp_real_value(value);
  sp_function *f = value->function;
  if (real->name || !name) return;
  real->name = sp_arena_string(&f->arena, name);
  if (!real->node || real->node->blob) sp_map_set_name(&f->arena, &f->inputs, name, real);
}

sp_value sp_find_input(const sp_function *f, const char *name) {
  sp_value input = sp_map_get_name(&f->inputs, name);
  return input && input->node && input->node->is_dropped ? NULL : input;
}

sp_origin sp_origin_for(sp_function *f, sp_origin origin, const char *op) {
  const char *place = origin.op ? strstr(origin.op, " '") : NULL;
  origin.op = place ? sp_format(&f->arena, "%s%s", op, place) : op;
  return origin;
}

void sp_require_value(const sp_function *f, sp_value value) {
  if (!value) sp_fail(f->context, SP_ERROR_INVALID, "a value is NULL");
  if (value->function != f)
    sp_fail(f->context, SP_ERROR_INVALID, "a value belongs to another function");
  bool escaped =
      !f->depth && !f->tape && (value->stands_for || (value->node && !value->node->is_visible));
  if (escaped || (value->node && value->node->is_dropped)) {
    sp_fail(f->context, SP_ERROR_INVALID, "a value made inside a rule is used outside it");
  }
}

sp_type sp_type_of(sp_value value) { return (sp_type){value->dtype, sp_shape_of(value)}; }

bool sp_is_op(const sp_node *node, const char *name) {
  return node && sp_same_text(node->op->spec.name, name);
}

void sp_for_each_dim(const sp_arg *arg, void (*visit)(sp_dim, void *), void *data) {
  if (arg->kind == SP_ARG_DIM) visit(arg->as.dim, data);
  for (int i = 0; arg->kind == SP_ARG_LIST && i < arg->count; i++) {
    sp_for_each_dim(&arg->as.items[i], visit, data);
  }
}

// Symbols from data that live statements mention are marked by the shapes' own visit stamp.
static void mark_symbols(sp_dim dim, void *arena) {
  if (dim->from_data) sp_collect_symbols(arena, dim, &(sp_dims){0});
}

static bool is_needed(const sp_node *node, const bool *used) {
  const sp_shapes *shapes = &node->function->shapes;
  for (int i = 0; i < node->results.count; i++) {
    if (used[node->results.items[i]->id]) return true;
  }
  for (int i = node->first_symbol; i < node->end_symbol; i++) {
    if (shapes->symbols.items[i]->visit == shapes->visit) return true;
  }
  return node->has_effect;
}

static void mark_uses(sp_arena *arena, const sp_node *node, bool *used) {
  for (int i = 0; i < node->operands.count; i++) used[node->operands.items[i]->id] = true;
  for (int i = 0; i < node->carriers.count; i++) used[node->carriers.items[i].value->id] = true;
  for (int i = 0; i < node->op->params.count; i++)
    sp_for_each_dim(&node->args[i], mark_symbols, arena);
  for (int i = 0; i < node->results.count; i++) {
    sp_value result = node->results.items[i];
    for (int axis = 0; axis < result->rank; axis++) mark_symbols(result->dims[axis], arena);
  }
}

sp_nodes sp_live_nodes(const sp_function *function) {
  sp_function *f = (sp_function *)function;
  if (f->live.items) return f->live;
  bool *used = SP_NEW(&f->arena, bool, f->value_count);
  for (int i = 0; i < f->results.count; i++) used[f->results.items[i]->id] = true;
  const sp_node **end = SP_NEW(&f->arena, const sp_node *, f->body.count + 1) + f->body.count,
                **first = end;
  sp_forget_visits(&f->shapes);
  for (int i = f->body.count - 1; i >= 0; i--) {
    if (!is_needed(f->body.items[i], used)) continue;
    mark_uses(&f->arena, f->body.items[i], used);
    *--first = f->body.items[i];
  }
  return f->live = (sp_nodes){first, (int)(end - first)};
}
