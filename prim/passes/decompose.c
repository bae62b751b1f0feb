#include "prim/passes/passes.h"

static bool is_listed(const sp_decompose_options *options, const sp_op *op) {
  for (int i = 0; i < options->op_count; i++) {
    if (sp_is_known_as(op, options->ops[i])) return true;
  }
  return options->keeps && options->keeps(options->user, sp_op_label(op));
}

static bool is_accepted(const sp_decompose_options *options, const sp_node *node) {
  return options->keeps_node && options->keeps_node(options->user, node);
}

typedef struct {
  const sp_decompose_options *options;
  sp_call call;
  bool answer;
} question;

// The host is shown a node with its results, whose types a composite has only once its rule has
// run.
static void ask_host(sp_function *f, void *data) {
  question *q = data;
  const sp_op *op = q->call.op;
  f->hidden_depth++;
  if (sp_is_primitive(op)) {
    sp_type type = op->spec.infer(&q->call);
    q->call.results = sp_one_value(sp_new_value(f, &q->call, &type));
  } else {
    q->call.results = sp_apply_bound(f, op, q->call.args);
  }
  q->answer = is_accepted(q->options, &q->call);
}

static bool keeps(void *data, const sp_call *call) {
  const sp_decompose_options *options = data;
  bool is_primitive = sp_is_primitive(call->op);
  if ((is_primitive && !options->only) || is_listed(options, call->op)) return true;
  if (!options->keeps_node) return false;
  // The host is asked about a hidden composite if it is ever applied in the open.
  if (!is_primitive && call->function->hidden_depth) return true;
  question q = {options, *call};
  sp_build_and_undo(call->function, ask_host, &q);
  return q.answer;
}

static void require_only_listed(sp_replay *r) {
  sp_nodes nodes = sp_nodes_with_bodies(r->arena, r->to);
  sp_text left = {r->arena};
  sp_table seen = {0};
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    bool is_op = node->results.count && !node->blob && !sp_is_op(node, "constant");
    if (!is_op || sp_map_get_for(&seen, node->op)) continue;
    if (is_listed(r->data, node->op) || is_accepted(r->data, node)) continue;
    sp_map_set_for(r->arena, &seen, node->op, node);
    sp_writef(&left, "%s%s (from %s, line %d)", left.length ? ", " : "", sp_op_label(node->op),
              node->origin.op, node->origin.line);
  }
  if (left.length)
    sp_fail(r->to->context, SP_ERROR_UNSUPPORTED, "no rule removes these ops: %s", left.bytes);
}

// `keeps` sees only the options, which therefore come first.
typedef struct {
  sp_decompose_options options;
  sp_target target;
} request;

static void expand_composites(sp_replay *r) {
  const sp_decompose_options *options = r->data;
  r->to->target = ((const request *)r->data)->target;
  r->to->keeps = keeps;
  r->to->keeps_data = r->data;
  r->to->inlines_shapes = true;
  sp_replay_all(r);
  if (options->only && options->symbolic) require_only_listed(r);
}

static void read_sizes(sp_replay *r) {
  r->to->keeps = keeps;
  r->to->keeps_data = r->data;
  r->body_pass = sp_write_size_reads;
  sp_write_size_reads(r);
  if (((const sp_decompose_options *)r->data)->only) require_only_listed(r);
}

sp_function *sp_decompose_for(const sp_function *f, const sp_decompose_options *options,
                              sp_target target) {
  if (options->op_count < 0 || (options->op_count && !options->ops))
    sp_fail(f->context, SP_ERROR_INVALID, "the list of ops to keep is missing");
  for (int i = 0; i < options->op_count; i++)
    target.named |= SP_PRIMITIVE_BIT(sp_find_op(f->context, options->ops[i])->primitive);
  sp_function *symbolic = sp_trim_bodies(
      sp_merge_twin_loops(sp_run_pass(f, expand_composites, &(request){*options, target})));
  return options->symbolic ? symbolic : sp_run_pass_and_free(symbolic, read_sizes, (void *)options);
}

sp_function *sp_decompose_function(const sp_function *f, const sp_decompose_options *options) {
  return sp_decompose_for(f, options, (sp_target){0});
}

// Sizes bound from parameters go first too, so that they cut no kernel in two.
static void check_first(sp_replay *r) {
  r->to->inlines_shapes = true;
  r->body_pass = check_first;
  sp_replay_parameters(r);
  sp_replay_facts_first(r, true);
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++) {
    if (nodes.items[i]->op == &sp_bind_statement && !nodes.items[i]->operands.items[0]->node)
      sp_replay_node(r, nodes.items[i]);
  }
  sp_replay_body(r);
  sp_replay_results(r);
}

static sp_function *to_every_primitive(const sp_function *f, bool is_final) {
  const sp_target back_ends = {.named = ~(sp_primitive_set)0, .is_final = is_final};
  return sp_run_pass_and_free(
      sp_decompose_for(f, &(sp_decompose_options){.symbolic = true}, back_ends), check_first, NULL);
}

sp_function *sp_decompose_to_run(const sp_function *f) { return to_every_primitive(f, true); }
sp_function *sp_decompose_to_evaluate(const sp_function *f) { return to_every_primitive(f, false); }

sp_function *sp_decompose_sized(const sp_function *function, const sp_decompose_options *options,
                                size_t size) {
  if (!function) return NULL;
  SP_PUBLIC(function->context, NULL);
  sp_decompose_options whole;
  sp_read_options(function->context, &whole, sizeof whole, options, size);
  SP_RETURN(function->context, sp_decompose_function(function, &whole));
}
