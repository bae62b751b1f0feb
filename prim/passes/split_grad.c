// Cutting a gradient function into the forward and backward functions that a framework needs.
#include "prim/passes/passes.h"

typedef struct {
  const sp_function *f;
  sp_nodes backward;  // What depends on a result's gradient, and what is recomputed for that.
  sp_values saved;
  sp_dims sizes;  // The symbols that backward needs and that no type shows: saved as integers.
  sp_function *without_reads;  // NULL, or what `f` then points to.
  sp_function *halves[2];
} plan;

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
  for (int i = 0; i < r->from->primal_results; i++) {
    if (!r->values[r->from->results.items[i]->id])
      sp_fail(r->to->context, SP_ERROR_INVALID, "result %d depends on a gradient", i);
    sp_replay_result(r, i);
  }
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

static bool reads_shapes(const sp_function *f) {
  sp_nodes nodes = sp_live_nodes(f);
  for (int i = 0; i < nodes.count; i++) {
    if (sp_primitive_of(nodes.items[i]) == SP_OP_SHAPE) return true;
  }
  return false;
}

// A size may be read from any tensor that has it, even from a gradient that forward will not get.
static void inline_shapes(sp_replay *r) {
  r->to->inlines_shapes = true;
  sp_replay_all(r);
}

static void split(sp_arena *arena, void *data) {
  plan *p = data;
  if (!p->f->is_gradient)
    sp_fail(arena->context, SP_ERROR_INVALID, "only a result of grad can be split");
  if (reads_shapes(p->f)) p->f = p->without_reads = sp_run_pass(p->f, inline_shapes, NULL);
  sp_saving saving = sp_choose_saving(arena, p->f);
  p->saved = saving.saved;
  p->backward = saving.backward;
  plan_sizes(arena, p);
  p->halves[0] = sp_run_pass(p->f, build_forward, p);
  p->halves[1] = sp_run_pass(p->f, build_backward, p);
}

sp_status sp_split_grad(const sp_function *function, sp_function **forward,
                        sp_function **backward) {
  if (!function || !forward || !backward) return SP_ERROR_INVALID;
  plan p = {function};
  sp_status status = sp_public_work(function->context, split, &p);
  sp_function_free(p.without_reads);
  if (status != SP_OK) sp_function_free(p.halves[0]);
  *forward = status == SP_OK ? p.halves[0] : NULL;
  *backward = p.halves[1];
  return status;
}
