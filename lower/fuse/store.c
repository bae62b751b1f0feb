// Which values go to memory. The rest are computed again wherever they are used. A store that only
// its own kernel reads is dropped later, so storing a shared value is often free.
#include "lower/fuse/ir.h"

enum { CHEAP_COST = 5, LOAD_COST = 2, MOST_COST = 160, MOST_DEPTH = 48 };

bool sp_is_reduction(const sp_node *node) {
  return sp_is_op(node, "sum") || sp_is_op(node, "reduce_max");
}

bool sp_is_core(const sp_node *node) {
  static const char *const cores[] = {"matmul",  "linear_scan",   "cummax",
                                      "argsort", "reduce_argmax", "put_along_axis",
                                      "fold",    "reduce_as",     "nonzero"};
  for (int i = 0; i < SP_COUNT(cores); i++) {
    if (sp_is_op(node, cores[i])) return true;
  }
  return sp_is_opaque(node->op);
}

bool sp_core_reads(const sp_node *node, int operand) {
  return !(sp_is_op(node, "put_along_axis") && operand == 0) &&
         !(sp_is_op(node, "reduce_as") && operand == 1);
}

bool sp_is_empty(sp_value value) {
  for (int axis = 0; axis < value->rank; axis++) {
    if (sp_dim_is(sp_size(value, axis), 0)) return true;
  }
  return false;
}

sp_job *sp_add_job(sp_lowering *l, sp_job job) {
  sp_job *added = SP_COPY(l->arena, &job, 1);
  SP_PUSH(l->arena, &l->jobs, added);
  return added;
}

sp_view *sp_new_buffer(sp_lowering *l, sp_value value, sp_place place, int index) {
  sp_region *region = SP_NEW(l->arena, sp_region, 1);
  region->buffer = SP_COPY(l->arena, &((sp_buffer){place, index, 0, value}), 1);
  return sp_dense_view(l->arena, region, value);
}

static sp_region *store(sp_lowering *l, sp_value value) {
  sp_value_plan *plan = sp_plan_of(l, value);
  if (!plan->view || !plan->is_stored) plan->view = sp_new_buffer(l, value, SP_IN_WORKSPACE, 0);
  plan->is_stored = true;
  return plan->view->region;
}

static bool is_joining_reshape(const sp_node *node) {
  return sp_is_op(node, "reshape") &&
         sp_joins_axes(node->operands.items[0], node->results.items[0]);
}

// A reshape that joins axes can be a view only as long as its operand's layout stays as it is.
static bool try_view(sp_lowering *l, const sp_node *node) {
  const sp_view *operand = sp_plan_of(l, node->operands.items[0])->view;
  sp_view *view = sp_plan_of(l, node->results.items[0])->view =
      operand ? sp_moved_view(l->arena, node, operand) : NULL;
  if (view && is_joining_reshape(node)) view->region->needs_dense = true;
  return view != NULL;
}

static void put_in_memory(sp_lowering *l, sp_value value, bool is_shared) {
  if (sp_plan_of(l, value)->view) return;
  if (sp_is_movement(value->node)) {
    put_in_memory(l, value->node->operands.items[0], is_shared);
    if (try_view(l, value->node)) return;
  }
  store(l, value);
  sp_plan_of(l, value)->is_shared = is_shared;
}

static void put_in_dense_memory(sp_lowering *l, sp_value value) {
  const sp_view *view = sp_plan_of(l, value)->view;
  (view && sp_is_dense(view, value) ? view->region : store(l, value))->needs_dense = true;
}

static void plan_core(sp_lowering *l, const sp_node *node) {
  bool needs_dense = sp_is_opaque(node->op) || sp_is_op(node, "nonzero");
  for (int i = 0; i < node->operands.count; i++) {
    if (needs_dense) put_in_dense_memory(l, node->operands.items[i]);
    if (sp_core_reads(node, i)) put_in_memory(l, node->operands.items[i], false);
  }
  for (int i = 0; i < node->results.count; i++) {
    store(l, node->results.items[i])->needs_dense = needs_dense;
  }
}

static bool is_broadcast(sp_value operand, sp_value result) {
  for (int axis = 0, extra = result->rank - operand->rank; axis < result->rank; axis++) {
    if (!sp_dim_is(sp_size(result, axis), 1) &&
        (axis < extra || sp_dim_is(sp_size(operand, axis - extra), 1)))
      return true;
  }
  return false;
}

static void plan_computed(sp_lowering *l, const sp_node *node) {
  sp_value result = node->results.items[0];
  sp_value_plan *plan = sp_plan_of(l, result);
  bool moves = sp_is_movement(node),
       may_repeat = !moves || sp_is_op(node, "expand") || sp_is_op(node, "unfold");
  plan->cost = moves ? 0 : sp_op_cost(node->op->spec.name);
  for (int i = 0; i < node->operands.count; i++) {
    sp_value operand = node->operands.items[i];
    const sp_value_plan *from = sp_plan_of(l, operand);
    bool repeats = may_repeat && (sp_is_op(node, "unfold") || is_broadcast(operand, result));
    if (repeats && from->cost > CHEAP_COST) put_in_memory(l, operand, true);
    plan->cost += !from->view ? from->cost : repeats ? 0 : LOAD_COST;
    if (!from->view) plan->depth = (int)sp_greatest(plan->depth, from->depth + 1);
  }
  if (moves && try_view(l, node)) return;
  if (moves && is_joining_reshape(node)) {
    store(l, result)->needs_dense = sp_joins_axes(result, node->operands.items[0]);
  } else if ((plan->uses > 1 && plan->cost > CHEAP_COST) || plan->cost > MOST_COST ||
             plan->depth > MOST_DEPTH) {
    put_in_memory(l, result, true);
  }
}

static void plan_op(sp_lowering *l, const sp_node *node) {
  sp_value result = node->results.items[0];
  bool is_table = sp_is_op(node, "constant") && !sp_dim_is(sp_numel(result), 1);
  if (node->blob || (sp_is_op(node, "constant") && result->data)) {
    sp_plan_of(l, result)->view = sp_new_buffer(l, result, SP_IN_CONSTANT, 0);
  } else if (sp_is_core(node)) {
    plan_core(l, node);
  } else if (sp_is_reduction(node) || is_table || sp_is_empty(result) || sp_is_op(node, "concat") ||
             sp_is_op(node, "unslice")) {
    store(l, result)->needs_dense = sp_is_reduction(node) || is_table;
  } else {
    if (sp_is_op(node, "take_along_axis")) put_in_memory(l, node->operands.items[0], false);
    plan_computed(l, node);
  }
}

void sp_choose_stored_values(sp_lowering *l) {
  sp_nodes nodes = sp_live_nodes(l->f);
  l->values = SP_NEW(l->arena, sp_value_plan, l->f->value_count);
  for (int i = 0; i < l->f->parameters.count; i++) {
    sp_plan_of(l, l->f->parameters.items[i])->view =
        sp_new_buffer(l, l->f->parameters.items[i], SP_IN_INPUT, i);
  }
  for (int i = 0; i < l->f->results.count; i++) sp_plan_of(l, l->f->results.items[i])->uses++;
  for (int i = 0; i < nodes.count; i++) {
    const sp_values *operands = &nodes.items[i]->operands;
    for (int j = 0; j < operands->count; j++) {
      sp_plan_of(l, operands->items[j])->uses++;
      sp_plan_of(l, operands->items[j])->last_user = nodes.items[i];
    }
  }
  sp_job *last_check = NULL;
  int stage = 0;
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    if (sp_starts_stage(node) || node->op == &sp_check_range_statement) {
      sp_job *job = sp_add_job(
          l, (sp_job){SP_JOB_CORE, node, .stage = stage,
                      .order = sp_order_at(i + 1, SP_PHASE_COMPUTE), .after = last_check});
      if (node->op == &sp_check_range_statement) last_check = job;
      if (!node->results.count) put_in_memory(l, node->operands.items[0], false);
    }
    stage += sp_starts_stage(node);
    for (int j = 0; j < node->results.count; j++) {
      sp_value_plan *plan = sp_plan_of(l, node->results.items[j]);
      *plan = (sp_value_plan){.uses = plan->uses,
                              .last_user = plan->last_user,
                              .stage = stage,
                              .position = i + 1,
                              .check = last_check};
    }
    if (node->results.count) plan_op(l, node);
  }
  l->stage_count = stage + 1;
}

void sp_update_views(sp_lowering *l) {
  sp_nodes nodes = sp_live_nodes(l->f);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    if (sp_is_movement(node) && !sp_plan_of(l, node->results.items[0])->is_stored)
      try_view(l, node);
  }
}
