// Cutting a gradient function into the forward and backward functions that a framework needs.
#include "prim/passes/passes.h"

typedef struct {
  const sp_function *f;
  sp_nodes backward;  // What depends on a result's gradient, and the constants that it uses.
  sp_values saved;
  sp_dims sizes;  // The symbols that backward needs and that no type shows: saved as integers.
  sp_function *halves[2];
} plan;

static bool is_fill(const sp_node *node) {
  return sp_is_op(node, "expand") && sp_is_op(node->operands.items[0]->node, "constant");
}
static bool is_cheaper_than_saving(const sp_node *node) {
  return sp_is_op(node, "constant") || sp_is_op(node, "arange") || is_fill(node) ||
         (node && node->blob);
}

static bool *find_late_values(sp_arena *arena, const sp_function *f) {
  bool *is_late = SP_NEW(arena, bool, f->value_count);
  for (int i = f->primal_parameters; i < f->parameters.count; i++)
    is_late[f->parameters.items[i]->id] = true;
  sp_nodes nodes = sp_live_nodes(f);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    bool late = is_cheaper_than_saving(node);
    for (int j = 0; j < node->operands.count; j++) {
      sp_value operand = node->operands.items[j];
      late |= is_late[operand->id] && !is_cheaper_than_saving(operand->node);
    }
    for (int j = 0; j < node->results.count; j++) is_late[node->results.items[j]->id] = late;
  }
  return is_late;
}

static void plan_backward(sp_arena *arena, plan *p) {
  const sp_function *f = p->f;
  bool *is_late = find_late_values(arena, f), *is_used = SP_NEW(arena, bool, f->value_count);
  for (int i = f->primal_results; i < f->results.count; i++)
    is_used[f->results.items[i]->id] = true;
  sp_nodes nodes = sp_live_nodes(f);
  bool *is_backward = SP_NEW(arena, bool, nodes.count);
  for (int i = nodes.count - 1; i >= 0; i--) {
    const sp_node *node = nodes.items[i];
    for (int j = 0; j < node->results.count; j++)
      is_backward[i] |= is_late[node->results.items[j]->id] && is_used[node->results.items[j]->id];
    for (int j = 0; is_backward[i] && j < node->operands.count; j++)
      is_used[node->operands.items[j]->id] = true;
  }
  for (int i = 0; i < f->primal_parameters; i++) {
    if (is_used[f->parameters.items[i]->id]) SP_PUSH(arena, &p->saved, f->parameters.items[i]);
  }
  for (int i = 0; i < nodes.count; i++) {
    if (is_backward[i]) SP_PUSH(arena, &p->backward, nodes.items[i]);
    for (int j = 0; !is_backward[i] && j < nodes.items[i]->results.count; j++) {
      if (is_used[nodes.items[i]->results.items[j]->id])
        SP_PUSH(arena, &p->saved, nodes.items[i]->results.items[j]);
    }
  }
}

static sp_values backward_parameters(sp_arena *arena, const plan *p) {
  sp_values values = {0};
  for (int i = 0; i < p->saved.count; i++) SP_PUSH(arena, &values, p->saved.items[i]);
  for (int i = p->f->primal_parameters; i < p->f->parameters.count; i++)
    SP_PUSH(arena, &values, p->f->parameters.items[i]);
  return values;
}

typedef struct {
  sp_arena *arena;
  sp_dims *symbols;
} collector;

static void collect(sp_dim dim, void *data) {
  sp_collect_symbols(((collector *)data)->arena, dim, ((collector *)data)->symbols);
}

static void plan_sizes(sp_arena *arena, plan *p) {
  sp_values parameters = backward_parameters(arena, p);
  sp_forget_visits((sp_shapes *)&p->f->shapes);
  for (int shown = 1; shown >= 0; shown--) {
    for (int i = 0; i < parameters.count; i++) {
      for (int axis = 0; axis < parameters.items[i]->rank; axis++) {
        sp_dim dim = parameters.items[i]->dims[axis];
        if (!shown || dim->symbol)
          sp_collect_symbols(arena, dim, shown ? &(sp_dims){0} : &p->sizes);
      }
    }
  }
  for (int i = 0; i < p->backward.count; i++) {
    const sp_node *node = p->backward.items[i];
    for (int j = 0; j < node->op->params.count; j++)
      sp_for_each_dim(&node->args[j], collect, &(collector){arena, &p->sizes});
  }
}

static bool can_replay(sp_replay *r, const sp_node *node) {
  for (int i = 0; i < node->operands.count; i++) {
    if (!r->values[node->operands.items[i]->id]) return false;
  }
  sp_dims symbols = {0};
  sp_forget_visits((sp_shapes *)&r->from->shapes);
  for (int i = 0; i < node->op->params.count && node->op != &sp_bind_statement; i++)
    sp_for_each_dim(&node->args[i], collect, &(collector){r->arena, &symbols});
  for (int i = 0; i < symbols.count; i++) {
    if (!sp_map_get_for(&r->dims, symbols.items[i])) return false;
  }
  return true;
}

static void build_forward(sp_replay *r) {
  const plan *p = r->data;
  sp_replay_first_parameters(r, r->from->primal_parameters);
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++) {
    if (can_replay(r, nodes.items[i])) sp_replay_node(r, nodes.items[i]);
  }
  r->to->origin = (sp_origin){0};
  for (int i = 0; i < r->from->primal_results; i++) sp_replay_result(r, i);
  for (int i = 0; i < p->saved.count; i++) sp_add_result(r->to, r->values[p->saved.items[i]->id]);
  for (int i = 0; i < p->sizes.count; i++)
    sp_add_result(r->to, sp_constant(r->to, SP_I64, SP_ARG(sp_replay_dim(r, p->sizes.items[i]))));
  r->to->name = "forward";
  r->to->is_gradient = false;
}

// A dim that is an expression becomes a new symbol, and is checked once every size is bound.
static void add_backward_parameter(sp_replay *r, sp_value old) {
  sp_type type = {old->dtype};
  for (int axis = 0; axis < old->rank; axis++) {
    sp_dim dim = old->dims[axis];
    if (dim->symbol && !sp_map_get_for(&r->dims, dim)) sp_replay_symbol(r, dim);
    sp_append_dim(&type.shape, dim->symbol || sp_is_constant(dim)
                                   ? sp_replay_dim(r, dim)
                                   : sp_new_symbol(&r->to->shapes, NULL, false, 0));
  }
  // Backward must draw what forward drew, so its seed is no longer one that may be left out.
  r->values[old->id] = sp_add_parameter(r->to, sp_is_seed(old) ? "saved_seed" : old->name, &type);
}

// A kept composite's checks are hidden in it, and so are not among the facts that backward repeats.
static void check_broadcasts(sp_function *f, sp_dim dim) {
  for (int i = 0; i < dim->count; i++) check_broadcasts(f, sp_operand(dim, i));
  if (dim->kind != SP_DIM_BROADCAST) return;
  sp_check(f, sp_can_broadcast(sp_operand(dim, 0), sp_operand(dim, 1)),
           "dims must be equal or 1 to broadcast");
}

static void build_backward(sp_replay *r) {
  const plan *p = r->data;
  sp_function *f = r->to;
  sp_values parameters = backward_parameters(r->arena, p);
  for (int i = 0; i < p->saved.count; i++) add_backward_parameter(r, parameters.items[i]);
  for (int i = 0; i < p->sizes.count; i++) {
    sp_add_parameter(f, sp_format(r->arena, "size_%s", p->sizes.items[i]->symbol->name),
                     &(sp_type){SP_I64});
  }
  for (int i = p->saved.count; i < parameters.count; i++)
    add_backward_parameter(r, parameters.items[i]);
  f->origin = (sp_origin){"backward"};
  for (int i = 0; i < p->sizes.count; i++) {
    sp_dim old = p->sizes.items[i], size = sp_size_from(f->parameters.items[p->saved.count + i]);
    sp_rename_symbol(size, old->symbol->name);
    sp_map_set_for(r->arena, &r->dims, old, size);
    if (old->symbol->declared.low == 0)
      sp_check(f, sp_dim_ge(size, 0), "a saved size must not be negative");
  }
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++) {
    bool is_fact =
        nodes.items[i]->op == &sp_check_statement || nodes.items[i]->op == &sp_assume_statement;
    if (is_fact && can_replay(r, nodes.items[i])) sp_replay_node(r, nodes.items[i]);
  }
  // The facts come first, since a shape may need one to have a value.
  f->origin = (sp_origin){"backward"};
  for (int i = 0; i < parameters.count; i++) {
    sp_value old = parameters.items[i];
    sp_shape shape = sp_replay_type(r, old).shape;
    for (int axis = 0; axis < shape.rank; axis++) check_broadcasts(f, shape.dims[axis]);
    sp_require_shape(r->values[old->id], shape,
                     "a saved value or gradient must have its shape from forward");
  }
  for (int i = 0; i < p->backward.count; i++) sp_replay_node(r, p->backward.items[i]);
  for (int i = r->from->primal_results; i < r->from->results.count; i++)
    sp_add_result(f, r->values[r->from->results.items[i]->id]);
  f->name = "backward";
  f->is_gradient = false;
}

static void split(sp_arena *arena, void *data) {
  plan *p = data;
  if (!p->f->is_gradient)
    sp_fail(arena->context, SP_ERROR_INVALID, "only a result of grad can be split");
  plan_backward(arena, p);
  plan_sizes(arena, p);
  p->halves[0] = sp_run_pass(p->f, build_forward, p);
  p->halves[1] = sp_run_pass(p->f, build_backward, p);
}

sp_status sp_split_grad(const sp_function *function, sp_function **forward,
                        sp_function **backward) {
  if (!function || !forward || !backward) return SP_ERROR_INVALID;
  plan p = {function};
  sp_status status = sp_public_work(function->context, split, &p);
  if (status != SP_OK) sp_function_free(p.halves[0]);
  *forward = status == SP_OK ? p.halves[0] : NULL;
  *backward = p.halves[1];
  return status;
}
