// Where stored values lie. Going from the results backward, each is computed straight into the
// place where it is wanted, such as a result or a concat's section, unless it already has a place.
#include <stdlib.h>

#include "lower/fuse/ir.h"

enum { DEEPEST_REGION = 8 };

static sp_view *copy_view(sp_lowering *l, const sp_view *view, int rank) {
  return SP_COPY(l->arena,
                 &((sp_view){view->region, view->offset, SP_COPY(l->arena, view->strides, rank)}),
                 1);
}

static sp_view *section(sp_lowering *l, const sp_view *view, int rank, int axis, sp_dim start) {
  sp_view *part = copy_view(l, view, rank);
  part->offset = sp_dim_add(view->offset, sp_dim_mul(start, view->strides[axis]));
  return part;
}

// Where a node's operand must be put for its result to lie at `to`, or NULL if nowhere would do.
static sp_view *view_for_operand(sp_lowering *l, const sp_node *node, const sp_view *to) {
  sp_value result = node->results.items[0];
  if (sp_is_op(node, "reshape"))
    return sp_reshaped_view(l->arena, to, result, node->operands.items[0]);
  if (!sp_is_op(node, "transpose") && !sp_is_op(node, "stop_gradient")) return NULL;
  sp_view *view = copy_view(l, to, result->rank);
  for (int axis = 0; sp_is_op(node, "transpose") && axis < result->rank; axis++) {
    view->strides[sp_attr(node, "perm")->as.items[axis].as.integer] = to->strides[axis];
  }
  return view;
}

static bool has_unit_rows(const sp_view *view, sp_value value) {
  int axis = value->rank - 1;
  while (axis >= 0 && sp_dim_is(sp_size(value, axis), 1)) axis--;
  return axis < 0 || sp_dim_is(view->strides[axis], 1);
}

static bool try_to_place(sp_lowering *l, sp_value value, const sp_view *to, int stage) {
  for (; !sp_plan_of(l, value)->is_stored; value = value->node->operands.items[0]) {
    if (!value->node || !(to = view_for_operand(l, value->node, to))) return false;
  }
  sp_value_plan *plan = sp_plan_of(l, value);
  sp_region *region = plan->view->region;
  if (plan->is_placed || plan->stage != stage || to->region->depth == DEEPEST_REGION) return false;
  if (region->needs_dense ? !sp_is_dense(to, value)
                          : !has_unit_rows(to, value) && !sp_is_op(value->node, "matmul"))
    return false;
  plan->is_placed = true;
  plan->view = copy_view(l, to, value->rank);
  plan->view->region = region;
  region->buffer = to->region->buffer;
  region->parent = to->region;
  region->depth = to->region->depth + 1;
  return true;
}

static sp_job *add_copy(sp_lowering *l, sp_value value, sp_view *to, int stage) {
  return sp_add_job(l,
                    (sp_job){.value = value,
                             .shape = sp_shape_of(value),
                             .to = to,
                             .stage = stage,
                             .order = sp_order_at(sp_plan_of(l, value)->position, SP_PHASE_COPY)});
}

static void deliver(sp_lowering *l, sp_value value, sp_view *to, int stage) {
  if (!sp_is_empty(value) && !try_to_place(l, value, to, stage)) add_copy(l, value, to, stage);
}

// A job that fills the node's own result.
static sp_job own_job(sp_lowering *l, const sp_node *node, sp_job_kind kind) {
  sp_value result = node->results.items[0];
  const sp_value_plan *plan = sp_plan_of(l, result);
  return (sp_job){kind,
                  node,
                  .shape = sp_shape_of(result),
                  .to = plan->view,
                  .stage = plan->stage,
                  .order = sp_order_at(plan->position, SP_PHASE_COMPUTE)};
}

static void add_fill(sp_lowering *l, const sp_node *node, const sp_arg *scalar, sp_view *to,
                     sp_shape shape) {
  for (int axis = 0; axis < shape.rank; axis++) {
    if (sp_dim_is(shape.dims[axis], 0)) return;
  }
  sp_job job = own_job(l, node, SP_JOB_STORE);
  job.fill = scalar;
  job.to = to;
  job.shape = shape;
  sp_add_job(l, job);
}

static void fill_table(sp_lowering *l, const sp_node *node, const sp_arg *literal, int64_t *next) {
  for (int i = 0; literal->kind == SP_ARG_LIST && i < literal->count; i++)
    fill_table(l, node, &literal->as.items[i], next);
  if (literal->kind == SP_ARG_LIST) return;
  sp_view *to = copy_view(l, sp_plan_of(l, node->results.items[0])->view, 0);
  to->offset = sp_dim_add(to->offset, (*next)++);
  add_fill(l, node, literal, to, (sp_shape){0});
}

static void produce_concat(sp_lowering *l, const sp_node *node, const sp_value_plan *plan) {
  int axis = (int)sp_int_attr(node, "axis");
  sp_dim start = sp_size_of(l->f, 0);
  for (int i = 0; i < node->operands.count; i++) {
    sp_value part = node->operands.items[i];
    deliver(l, part, section(l, plan->view, part->rank, axis, start), plan->stage);
    start = sp_dim_add(start, sp_size(part, axis));
  }
}

// Without steps only the margins are filled, so that no element is written twice.
static void produce_unslice(sp_lowering *l, const sp_node *node, const sp_value_plan *plan) {
  sp_value x = node->operands.items[0];
  const sp_arg *value = sp_attr(node, "value");
  sp_dim starts[SP_MAX_RANK] = {0}, steps[SP_MAX_RANK] = {0};
  sp_slice_steps(node, starts, steps);
  sp_view *inside = plan->view;
  sp_shape box = sp_shape_of(node->results.items[0]);
  bool has_gaps = sp_has(node, "steps");
  if (has_gaps) add_fill(l, node, value, inside, box);
  for (int axis = 0; axis < x->rank; axis++) {
    sp_dim end = sp_dim_add(starts[axis], sp_size(x, axis));
    if (!has_gaps) add_fill(l, node, value, inside, sp_with_dim(box, axis, starts[axis]));
    if (!has_gaps)
      add_fill(l, node, value, section(l, inside, x->rank, axis, end),
               sp_with_dim(box, axis, sp_simplify(sp_dim_sub(box.dims[axis], end))));
    inside = section(l, inside, x->rank, axis, starts[axis]);
    inside->strides[axis] = sp_dim_mul(inside->strides[axis], steps[axis]);
    box.dims[axis] = sp_size(x, axis);
  }
  if (!has_gaps) {
    deliver(l, x, inside, plan->stage);
    return;
  }
  sp_job *copy = add_copy(l, x, inside, plan->stage);
  copy->overwrites = true;
  copy->order = sp_order_at(plan->position, SP_PHASE_OVERWRITE);
}

static void produce_by_core(sp_lowering *l, const sp_node *node, const sp_value_plan *plan) {
  sp_job job = own_job(l, node, SP_JOB_CORE);
  job.computes = true;
  job.order = sp_order_at(plan->position, SP_PHASE_OVERWRITE);
  if (sp_is_op(node, "put_along_axis")) {
    add_copy(l, node->operands.items[0], plan->view, plan->stage);
    job.overwrites = true;
    job.after = plan->check;
  }
  sp_add_job(l, job);
}

static void produce_by_formula(sp_lowering *l, const sp_node *node, const sp_value_plan *plan) {
  sp_view *to = view_for_operand(l, node, plan->view);
  sp_value result = node->results.items[0];
  if (to && try_to_place(l, node->operands.items[0], to, plan->stage)) return;
  if (sp_is_op(node, "reshape") && sp_joins_axes(node->operands.items[0], result) && to) {
    add_copy(l, node->operands.items[0], to, plan->stage);
    return;
  }
  sp_job job = own_job(l, node, sp_is_reduction(node) ? SP_JOB_ROW : SP_JOB_STORE);
  job.computes = !sp_is_reduction(node);
  job.value = job.computes ? result : node->operands.items[0];
  job.shape = sp_shape_of(job.value);
  sp_add_job(l, job);
}

static void produce(sp_lowering *l, const sp_node *node) {
  const sp_value_plan *plan = sp_plan_of(l, node->results.items[0]);
  if (!plan->is_stored || (sp_is_empty(node->results.items[0]) && !sp_is_opaque(node->op))) return;
  if (sp_is_core(node)) {
    produce_by_core(l, node, plan);
  } else if (sp_is_op(node, "constant")) {
    fill_table(l, node, &node->args[0], &(int64_t){0});
  } else if (sp_is_op(node, "concat")) {
    produce_concat(l, node, plan);
  } else {
    (sp_is_op(node, "unslice") ? produce_unslice : produce_by_formula)(l, node, plan);
  }
}

typedef struct {
  sp_job *job;
  int made;
} numbered_job;

static int compare_jobs(const void *first, const void *second) {
  const numbered_job *a = first, *b = second;
  if (a->job->stage != b->job->stage) return a->job->stage - b->job->stage;
  return a->job->order != b->job->order ? a->job->order - b->job->order : a->made - b->made;
}

static void sort_jobs(sp_lowering *l) {
  numbered_job *jobs = SP_NEW(l->arena, numbered_job, l->jobs.count);
  for (int i = 0; i < l->jobs.count; i++) jobs[i] = (numbered_job){l->jobs.items[i], i};
  qsort(jobs, (size_t)l->jobs.count, sizeof *jobs, compare_jobs);
  for (int i = 0; i < l->jobs.count; i++) l->jobs.items[i] = jobs[i].job;
}

void sp_place_values(sp_lowering *l) {
  for (int i = 0; i < l->f->results.count; i++) {
    sp_value result = l->f->results.items[i];
    deliver(l, result, sp_new_buffer(l, result, SP_IN_RESULT, i), sp_plan_of(l, result)->stage);
  }
  sp_nodes nodes = sp_live_nodes(l->f);
  for (int i = nodes.count - 1; i >= 0; i--) {
    if (nodes.items[i]->results.count) produce(l, nodes.items[i]);
  }
  sp_update_views(l);
  sort_jobs(l);
}
