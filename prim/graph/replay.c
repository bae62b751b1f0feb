#include "prim/graph/bodies.h"

typedef struct {
  const sp_function *from;
  void (*pass)(sp_replay *);
  void *data;
} pass_job;

static void fill(sp_function *to, sp_arena *scratch, void *data) {
  const pass_job *job = data;
  const sp_function *from = job->from;
  if (from->depth)
    sp_fail(from->context, SP_ERROR_INVALID,
            "a pass cannot run on a function from inside its own rule");
  if (from->path) to->path = sp_arena_string(&to->arena, from->path);
  to->is_gradient = from->is_gradient;
  to->primal_parameters = from->primal_parameters;
  to->primal_results = from->primal_results;
  job->pass(&(sp_replay){from, to, scratch, SP_NEW(scratch, sp_value, from->value_count),
                         .data = job->data});
}

sp_function *sp_run_pass(const sp_function *from, void (*pass)(sp_replay *), void *data) {
  return sp_fill_function(from->context, from->name, fill, &(pass_job){from, pass, data});
}

sp_function *sp_run_pass_and_free(sp_function *temporary, void (*pass)(sp_replay *), void *data) {
  sp_context *context = temporary->context;
  sp_guard guard;
  if (SP_FAILED(context, &guard)) {
    sp_function_free(temporary);
    sp_fail_again(context);
  }
  sp_function *result = sp_run_pass(temporary, pass, data);
  sp_leave(context);
  sp_function_free(temporary);
  return result;
}

sp_dim sp_replay_dim(sp_replay *r, sp_dim dim) {
  return sp_translate(&r->to->shapes, r->arena, &r->dims, dim);
}

sp_type sp_replay_type(sp_replay *r, sp_value value) {
  sp_type type = {value->dtype};
  for (int axis = 0; axis < value->rank; axis++)
    sp_append_dim(&type.shape, sp_replay_dim(r, value->dims[axis]));
  return type;
}

static sp_arg *replay_list(sp_replay *r, const sp_arg *old, int count) {
  sp_arg *args = SP_COPY(r->arena, old, count);
  for (sp_arg *arg = args; arg < args + count; arg++) {
    if (arg->kind == SP_ARG_VALUE) arg->as.value = r->values[arg->as.value->id];
    if (arg->kind == SP_ARG_DIM) arg->as.dim = sp_replay_dim(r, arg->as.dim);
    if (arg->kind == SP_ARG_DTYPE && r->widens_floats && sp_is_float(arg->as.dtype))
      arg->as.dtype = SP_F64;
    if (arg->kind == SP_ARG_LIST) arg->as.items = replay_list(r, arg->as.items, arg->count);
  }
  return args;
}

sp_arg *sp_replay_args(sp_replay *r, const sp_node *node) {
  return replay_list(r, node->args, node->op->params.count);
}

void sp_replay_symbol(sp_replay *r, sp_dim symbol) {
  sp_map_set_for(r->arena, &r->dims, symbol,
                 sp_new_symbol(&r->to->shapes, symbol->symbol->name, false, 0));
}

// Symbols are made in their old order, which is the order that sums are written in.
void sp_replay_these_parameters(sp_replay *r, const sp_value *parameters, int count) {
  const sp_shapes *shapes = &r->from->shapes;
  sp_solve_parameters(r->arena, r->from);
  sp_forget_visits((sp_shapes *)shapes);
  for (int i = 0; i < count; i++) {
    sp_value old = parameters[i];
    for (int axis = 0; axis < old->rank; axis++)
      sp_collect_symbols(r->arena, old->dims[axis], &(sp_dims){0});
  }
  for (int i = 0; i < shapes->symbols.count; i++) {
    sp_dim symbol = shapes->symbols.items[i];
    if (symbol->visit == shapes->visit && !sp_map_get_for(&r->dims, symbol))
      sp_replay_symbol(r, symbol);
  }
  for (int i = 0; i < count; i++) {
    sp_value old = parameters[i];
    sp_type type = sp_replay_type(r, old);
    if (r->widens_floats && sp_is_float(type.dtype)) type.dtype = SP_F64;
    r->values[old->id] = sp_add_parameter(r->to, old->name, &type);
  }
}

void sp_replay_first_parameters(sp_replay *r, int count) {
  sp_replay_these_parameters(r, r->from->parameters.items, count);
}

void sp_replay_parameters(sp_replay *r) {
  sp_replay_first_parameters(r, r->from->parameters.count);
}

static void carry_over(sp_replay *r, sp_dim symbol, sp_dim image) {
  sp_map_set_for(r->arena, &r->dims, symbol, image);
  if (image->symbol && image->from_data && !image->symbol->is_named && symbol->symbol->is_named &&
      !sp_find_symbol(image->shapes, symbol->symbol->name))
    sp_rename_symbol(image, symbol->symbol->name);
}

// A result's dim may be the first mention of a symbol from data.
static void match_symbols(sp_replay *r, sp_dim old, sp_dim actual) {
  sp_dims symbols = old->from_data ? sp_symbols_in(r->arena, old) : (sp_dims){0};
  for (int i = 0; i < symbols.count; i++) {
    sp_solution s;
    if (sp_map_get_for(&r->dims, symbols.items[i]) || !sp_isolate(old, symbols.items[i], &s) ||
        !sp_is_constant(s.scale))
      continue;
    carry_over(r, s.symbol,
               sp_dim_div(sp_dim_sub(actual, sp_replay_dim(r, s.offset)), s.scale->constant));
  }
}

static const sp_function *pass_body(const sp_replay *r, const sp_function *body) {
  sp_replay inner = sp_start_replay(body, sp_new_body(r->to, body->name));
  inner.data = r->data;
  inner.widens_floats = r->widens_floats;
  inner.keeps_carriers = false;
  inner.body_pass = r->body_pass;
  (r->body_pass ? r->body_pass : sp_replay_all)(&inner);
  return inner.to;
}

// Bits mean something only in the type that they were written for.
static sp_values replay_bitcast(sp_replay *r, const sp_node *node, sp_arg *args) {
  args[0].as.value = sp_cast(args[0].as.value, node->dtype);
  args[1] = node->args[1];
  sp_value y =
      sp_apply_bound(r->to, node->op, sp_convert_arguments(r->to, node->op, args)).items[0];
  return sp_one_value(sp_is_float(y->dtype) ? sp_cast(y, SP_F64) : y);
}

static sp_values replay_op(sp_replay *r, const sp_node *node, sp_arg *args) {
  if (r->widens_floats && sp_primitive_of(node) == SP_OP_BITCAST)
    return replay_bitcast(r, node, args);
  sp_bodies passed = {0};
  for (int i = 0; i < node->op->params.count && (r->body_pass || r->widens_floats); i++) {
    if (args[i].kind == SP_ARG_FUNCTION)
      args[i].as.function = passed.items[passed.count++] = pass_body(r, args[i].as.function);
  }
  sp_values results = sp_apply_bound(r->to, node->op, sp_convert_arguments(r->to, node->op, args));
  for (int i = 0; i < passed.count; i++) sp_discard_body(passed.items[i]);
  return results;
}

// A function that is made a body gets its weights as parameters, which are set beforehand.
static sp_value replay_weight(sp_replay *r, const sp_node *node) {
  sp_value weight = r->values[node->results.items[0]->id];
  if (weight) return weight;
  weight = sp_share_weight(r->to, node);
  return r->widens_floats && sp_is_float(weight->dtype) ? sp_cast(weight, SP_F64) : weight;
}

static void replay_assumption(sp_replay *r, sp_dim condition) {
  if (r->is_inlining) {
    sp_check(r->to, condition, NULL);
  } else if (!r->skips_proved_facts || !sp_holds(condition)) {
    sp_assume(r->to, condition);
  }
}

static sp_values replay_statement(sp_replay *r, const sp_node *node) {
  sp_function *f = r->to;
  if (node->op == &sp_bind_statement) {
    carry_over(r, node->args[1].as.dim, sp_size_from(r->values[node->operands.items[0]->id]));
    return (sp_values){0};
  }
  if (node->blob) return sp_one_value(replay_weight(r, node));
  sp_arg *args = sp_replay_args(r, node);
  if (node->results.count) return replay_op(r, node, args);
  if (node->op == &sp_assume_statement) replay_assumption(r, args[0].as.dim);
  if (node->op == &sp_check_statement) sp_check(f, args[0].as.dim, args[1].as.text);
  if (node->op == &sp_check_range_statement)
    sp_check_range(args[0].as.value, args[1].as.dim, args[2].as.dim);
  return (sp_values){0};
}

typedef struct {
  sp_replay *r;
  const sp_node *node;
  sp_values (*build)(sp_replay *r, const sp_node *node);
} node_job;

static void keep_carriers(sp_replay *r, const sp_node *old, sp_node *node) {
  for (int i = 0; node && node->op == old->op && i < old->carriers.count; i++) {
    sp_value value = r->values[old->carriers.items[i].value->id];
    if (value->contents) sp_add_carrier(node, sp_simplify(value->contents[0]), value);
  }
}

static void build_node(sp_function *f, void *data) {
  sp_replay *r = ((node_job *)data)->r;
  const sp_node *node = ((node_job *)data)->node;
  const int before = f->body.count;
  sp_values results = ((node_job *)data)->build(r, node);
  if (r->keeps_carriers && f->body.count > before)
    keep_carriers(r, node, (sp_node *)f->body.items[f->body.count - 1]);
  if (results.count != node->results.count)
    sp_fail(f->context, SP_ERROR_INVALID, "its rule now gives another count of results");
  for (int i = 0; i < results.count; i++) {
    sp_value old = node->results.items[i], value = results.items[i];
    if (!value) continue;
    if ((old->dtype != value->dtype && !r->widens_floats) || old->rank != value->rank)
      sp_fail(f->context, SP_ERROR_INVALID, "its rule now gives another type");
    r->values[old->id] = value;
    if (old->name && !r->is_inlining) sp_name_value(value, old->name);
    for (int axis = 0; axis < old->rank; axis++)
      match_symbols(r, old->dims[axis], sp_size(value, axis));
  }
}

void sp_replay_node_as(sp_replay *r, const sp_node *node,
                       sp_values (*build)(sp_replay *, const sp_node *)) {
  sp_origin origin = node->origin;
  origin.op = sp_same_text(origin.op, r->to->origin.op) ? r->to->origin.op
                                                        : sp_arena_string(&r->to->arena, origin.op);
  origin.shows_line |= origin.text_line != 0;
  sp_build_statement(r->to, origin, build_node, &(node_job){r, node, build});
}

void sp_replay_node(sp_replay *r, const sp_node *node) {
  sp_replay_node_as(r, node, replay_statement);
}

static bool is_early_fact(const sp_node *node, const sp_op *kind) {
  return node->op == kind && !node->args[0].as.dim->from_data;
}

void sp_replay_facts_first(sp_replay *r, bool checks_too) {
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    if (is_early_fact(node, &sp_assume_statement) ||
        (checks_too && is_early_fact(node, &sp_check_statement)))
      sp_replay_node(r, node);
  }
}

void sp_replay_body(sp_replay *r) {
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++) {
    if (!is_early_fact(nodes.items[i], &sp_assume_statement)) sp_replay_node(r, nodes.items[i]);
  }
}

// A copy that a pass removes, such as `assign`, leaves its name to the result.
void sp_replay_result(sp_replay *r, int index) {
  sp_value old = r->from->results.items[index], value = sp_real_value(r->values[old->id]);
  const char *name = r->from->result_names.items[index];
  if (!name && old->name && !sp_same_text(old->name, value->name)) name = old->name;
  sp_add_named_result(r->to, value, name);
}

void sp_replay_results(sp_replay *r) {
  for (int i = 0; i < r->from->results.count; i++) sp_replay_result(r, i);
}

void sp_replay_all(sp_replay *r) {
  sp_replay_parameters(r);
  sp_replay_facts_first(r, false);
  sp_replay_body(r);
  sp_replay_results(r);
}
