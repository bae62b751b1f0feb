// The pipeline: primitives, stored values, jobs, fused groups, loop nests, and then a plan with C.
#include "lower/lower.h"

#include "lower/emit/sources.h"
#include "prim/eval/interpret.h"

// A fact about a size from data is checked only once its stage starts, so no kernel may rest on it.
static void keep_early_facts(sp_shapes *shapes) {
  int count = 0;
  while (count < shapes->facts.count && !shapes->facts.items[count]->from_data) count++;
  sp_forget_facts(shapes, count);
}

void sp_fuse_function(sp_lowering *l, sp_arena *arena, sp_function *f) {
  *l = (sp_lowering){arena, f};
  keep_early_facts(&f->shapes);
  sp_choose_stored_values(l);
  sp_place_values(l);
  sp_fuse_jobs(l);
  sp_build_nests(l);
}

static void plan_inputs(sp_planner *p) {
  sp_parameter_plan plan = sp_solve_parameters(p->arena, p->f);
  int first = p->slots.count;
  for (int i = 0; i < plan.dims.count; i++) {
    SP_PUSH(
        p->arena, &p->instructions,
        (sp_instruction){PLAN_INPUT, sp_new_slot(p), plan.parameter.items[i], plan.axis.items[i]});
  }
  for (int i = 0, value = 0; i < plan.solutions.count; i++) {
    sp_solution s = plan.solutions.items[i];
    int rest =
        sp_slot_op(p, PLAN_ADD, first + s.source, sp_slot_for_dim(p, sp_dim_sub(0, s.offset)));
    int found = sp_slot_op(p, PLAN_FLOOR_DIV, rest, sp_slot_for_dim(p, s.scale));
    if (found != first + s.source) found = sp_slot_op(p, PLAN_MAX, found, sp_slot_of(p, 0));
    value = i && plan.solutions.items[i - 1].symbol == s.symbol
                ? sp_slot_op(p, PLAN_FIRST, value, found)
                : found;
    sp_set_symbol_slot(p, s.symbol, value);
  }
  for (int i = 0; i < plan.dims.count; i++) {
    int wanted = sp_slot_for_dim(p, plan.dims.items[i]);
    if (wanted == first + i) continue;
    const char *message =
        sp_input_mismatch_message(p->arena, p->f, plan.parameter.items[i], plan.axis.items[i]);
    sp_plan_dim_check(p, sp_slot_op(p, PLAN_EQUAL, wanted, first + i), NULL,
                      sp_format(p->arena, "%s, but is ", message), first + i, plan.dims.items[i]);
  }
}

// Plans the checks up to the node that ends the stage, and returns the position after that node.
static int plan_checks(sp_planner *p, sp_nodes nodes, int position) {
  while (position < nodes.count) {
    const sp_node *node = nodes.items[position++];
    if (sp_starts_stage(node)) break;
    if (node->op != &sp_check_statement && node->op != &sp_assume_statement) continue;
    sp_dim condition = node->args[0].as.dim;
    sp_plan_dim_check(p, sp_slot_for_dim(p, condition), &node->origin,
                      sp_check_message(p->arena, node), -1, condition);
  }
  return position;
}

// Dims that need no data are worked out in the first stage, where a query for shapes stops.
static void plan_results(sp_planner *p) {
  for (int i = 0; i < p->f->results.count; i++) {
    sp_value value = p->f->results.items[i];
    sp_shape shape = sp_shape_of(value);
    if (p->stage == 0)
      SP_PUSH(p->arena, &p->results,
              (sp_plan_result){sp_plan_of(&p->lowering, value)->stage, shape.rank});
    const sp_plan_result *result = &p->results.items[i];
    if (result->stage == p->stage)
      sp_plan_size_limit(p, shape.dims, shape.rank, sp_dtypes[value->dtype].size);
    if (p->stage == 0) p->results.items[i].first_dim = p->lists.count;
    for (int axis = 0; axis < shape.rank; axis++) {
      sp_dim dim = shape.dims[axis];
      if (p->stage == 0)
        SP_PUSH(p->arena, &p->lists, dim->from_data ? -1 : sp_slot_for_dim(p, dim));
      int slot = dim->from_data && result->stage == p->stage ? sp_slot_for_dim(p, dim) : -1;
      if (slot >= 0) p->lists.items[result->first_dim + axis] = ~slot;
    }
  }
}

static void run_range_check(sp_planner *p, const sp_node *node, int answer) {
  int values[] = {answer + 1, sp_slot_for_dim(p, node->args[1].as.dim),
                  sp_slot_for_dim(p, node->args[2].as.dim)};
  const char *text = sp_format(p->arena, "%s: \1 is not in range(\1, \1)",
                               sp_plain_message(p->arena, sp_check_message(p->arena, node)));
  sp_plan_check(p, answer, &node->origin, text, (sp_ints){values, SP_COUNT(values)});
}

// All of a stage's sizes are worked out before its first step runs. Returns the next group.
static int plan_steps(sp_planner *p, int next) {
  const sp_groups *groups = &p->lowering.groups;
  int first_step = p->steps.count;
  sp_nodes range_checks = {0};  // One entry for each step.
  for (; next < groups->count && groups->items[next]->stage == p->stage; next++) {
    const sp_group *group = groups->items[next];
    const sp_job *job = group->jobs.items[0];
    if (!group->nest) sp_plan_core(p, job);
    if (group->nest && group->nest->sinks.count) sp_plan_kernel(p, group->nest);
    bool is_check = !group->nest && job->node->op == &sp_check_range_statement;
    while (range_checks.count < p->steps.count - first_step)
      SP_PUSH(p->arena, &range_checks, is_check ? job->node : NULL);
  }
  SP_PUSH(p->arena, &p->instructions,
          (sp_instruction){PLAN_STAGE, 0, sp_lay_out_stage(p, first_step), p->stage});
  for (int i = 0; i < range_checks.count; i++) {
    SP_PUSH(p->arena, &p->instructions, (sp_instruction){PLAN_RUN, 0, first_step + i});
    if (range_checks.items[i])
      run_range_check(p, range_checks.items[i], p->steps.items[first_step + i].answer);
  }
  return next;
}

void sp_plan_function_into(sp_planner *p, sp_arena *arena, sp_function *f) {
  *p = (sp_planner){.arena = arena, .f = f};
  sp_fuse_function(&p->lowering, arena, f);
  sp_new_slot(p);  // PLAN_WORKERS_SLOT
  plan_inputs(p);
  for (int position = 0, group = 0; p->stage < p->lowering.stage_count; p->stage++) {
    position = plan_checks(p, sp_live_nodes(f), position);
    plan_results(p);
    group = plan_steps(p, group);
  }
}

void sp_write_kernels(sp_text *text, const sp_planner *p, const char *linkage) {
  sp_write(text, sp_source_vector_h);
  if (p->uses & SP_USES_NARROW) sp_write(text, sp_source_narrow_h);
  if (p->uses & (SP_USES_WIDE | SP_USES_LANEWISE)) sp_write(text, sp_source_wide_h);
  if (p->uses & SP_USES_LANEWISE) sp_write(text, sp_source_lanewise_h);
  if (p->uses & SP_USES_SINE) sp_write(text, sp_source_sine_h);
  if (p->uses & SP_USES_FUNCTIONS) sp_write(text, sp_source_functions_h);
  for (int i = 0; i < p->functions.count; i++) {
    const sp_plan_function *function = &p->functions.items[i];
    if (function->source)
      sp_writef(text,
                "\n%svoid %s(char *const *p, i64 *s, i64 begin, i64 end, char *scratch) {\n%s}\n",
                linkage, function->name, function->source);
  }
}
