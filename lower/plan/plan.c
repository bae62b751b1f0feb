// The order of a plan: for each stage its checks, all of its sizes, and then its launches.
#include "lower/plan/planner.h"

sp_span sp_add_records(sp_planner *p, const void *records, int count, size_t size) {
  const sp_span span = {p->words.count, count};
  for (size_t i = 0; i < (size_t)count * size / sizeof(i32); i++)
    SP_PUSH(p->arena, &p->words, ((const i32 *)records)[i]);
  return span;
}

static void add_instruction(sp_planner *p, sp_plan_instruction instruction) {
  SP_PUSH(p->arena, &p->instructions, instruction);
}

// Dims that need no data are worked out in the first stage, where a query for shapes stops.
static void plan_results(sp_planner *p) {
  for (int i = 0; i < p->g->results.count; i++) {
    if (p->g->is_setup) {
      SP_PUSH(p->arena, &p->results, (sp_plan_result){.address = sp_new_slot(p)});
      continue;
    }
    sp_value value = p->g->f->results.items[i];
    sp_domain shape = {0};
    for (int axis = 0; axis < value->rank; axis++)
      sp_append_extent(p->g, &shape, sp_size(value, axis));
    if (p->stage == 0) {
      const sp_span dims =
          sp_add_records(p, (sp_result_dim[SP_MAX_RANK]){0}, value->rank, sizeof(sp_result_dim));
      SP_PUSH(p->arena, &p->results,
              (sp_plan_result){p->g->result_stages.items[i], sp_new_slot(p), dims});
    }
    const sp_plan_result result = p->results.items[i];
    if (result.stage == p->stage) sp_plan_size_limit(p, &shape, sp_dtypes[value->dtype].size);
    for (int axis = 0; axis < value->rank; axis++) {
      sp_dim dim = shape.extents[axis];
      const bool is_due = p->stage == (dim->from_data ? result.stage : 0);
      const int slot = is_due ? sp_slot_for_dim(p, dim) : 0;
      sp_result_dim *record = (sp_result_dim *)(p->words.items + result.dims.first) + axis;
      if (is_due || p->stage == 0) *record = (sp_result_dim){slot, dim->from_data};
    }
  }
}

// Returns the slot of the scratch that it needs.
static int plan_group(sp_planner *p, const sp_group *group) {
  const sp_job *job = group->jobs.items[0];
  int scratch = sp_slot_of(p, 0);
  sp_launch launch;
  if (job->kind == SP_JOB_ROUTINE) {
    launch = sp_plan_routine(p, job, &scratch);
  } else if (job->kind == SP_JOB_CONTRACT) {
    launch = sp_plan_contraction(p, group, &scratch);
  } else {
    launch = (sp_launch){ROUTINE_KERNEL, sp_plan_kernel_launch(p, group->kernel, &scratch)};
  }
  SP_PUSH(p->arena, &p->launches, launch);
  SP_PUSH(p->arena, &p->launched, group);
  return scratch;
}

static bool run_together(const sp_group *a, const sp_group *b) {
  return (a->chain && a->chain == b->chain) || (a->cascade && a->cascade == b->cascade);
}

// Plans the group at `*next`, or the whole chain or cascade that it starts.
static void plan_launch(sp_planner *p, int *next) {
  const sp_groups *groups = &p->fusion->groups;
  const sp_group *first = groups->items[*next];
  const int first_member = p->launches.count;
  int scratch = sp_slot_of(p, 0);
  if (first->chain) sp_open_chain(p, first->chain);
  do {
    scratch = sp_slot_op(p, PLAN_MAX, scratch, plan_group(p, groups->items[(*next)++]));
    p->tile.launches++;
  } while (*next < groups->count && run_together(first, groups->items[*next]));
  if (first->chain) {
    SP_PUSH(p->arena, &p->launches,
            (sp_launch){ROUTINE_CHAIN, sp_plan_chain(p, first->chain, first_member, &scratch)});
  } else if (first->cascade) {
    SP_PUSH(p->arena, &p->launches,
            (sp_launch){ROUTINE_CASCADE, sp_plan_cascade(p, first->cascade, first_member)});
  }
  if (first->chain || first->cascade) SP_PUSH(p->arena, &p->launched, NULL);
  p->scratch_bytes = sp_slot_op(p, PLAN_MAX, p->scratch_bytes, scratch);
  p->workspace.launches++;
}

static void add_launch_instruction(sp_planner *p, int index) {
  const sp_group *group = p->launched.items[index];
  if (sp_owner_of_launch(p, index) >= 0) return;
  if (group && group->updates_an_input && !p->body)
    add_instruction(
        p, (sp_plan_instruction){PLAN_ADD, p->is_updating, sp_slot_of(p, 0), sp_slot_of(p, 1)});
  if (group && (group->chain || group->cascade)) return;
  add_instruction(p, (sp_plan_instruction){.op = PLAN_LAUNCH, .a = index});
  const sp_job *job = group ? group->jobs.items[0] : NULL;
  if (!job || job->kind != SP_JOB_ROUTINE || job->def->kind != SP_DEF_CHECK_RANGE) return;
  sp_plan_range_failure(
      p, job->def,
      (const sp_index_reading_launch *)(p->words.items + p->launches.items[index].record));
}

typedef SP_ARRAY(sp_plan_instruction) instructions;

// For the donated results that could not be written in place.
static instructions plan_final_copies(sp_planner *p) {
  instructions copies = {0};
  for (int i = 0; p->stage + 1 == p->g->stage_count && i < p->g->results.count; i++) {
    const sp_buffer *buffer = p->fusion->results.items[i];
    if (buffer->place == SP_IN_RESULT) continue;
    const int elements = sp_slot_product(p, buffer->shape->extents, (int)buffer->shape->rank);
    SP_PUSH(p->arena, &copies,
            (sp_plan_instruction){
                PLAN_COPY, p->results.items[i].address, sp_pointer_to(p, buffer, NULL),
                sp_slot_times(p, elements, (int64_t)sp_dtypes[buffer->def->dtype].size)});
  }
  return copies;
}

static void start_stage(sp_planner *p, int bytes) {
  SP_PUSH(p->arena, &p->stages, (sp_plan_stage){bytes, p->workspace.base, p->scratch_bytes});
  add_instruction(p, (sp_plan_instruction){.op = PLAN_STAGE, .a = p->stage});
  for (int i = 0; p->stage == 0 && i < p->input_addresses.count; i++)
    add_instruction(p, (sp_plan_instruction){PLAN_INPUT_ADDRESS, p->input_addresses.items[i], i});
}

static void plan_stage(sp_planner *p, int *next) {
  const sp_groups *groups = &p->fusion->groups;
  const int first_launch = p->launches.count;
  p->workspace = (sp_space){.base = sp_new_slot(p)};
  p->scratch_bytes = sp_slot_of(p, 0);
  sp_plan_stage_checks(p);
  plan_results(p);
  while (*next < groups->count && groups->items[*next]->stage == p->stage) plan_launch(p, next);
  const instructions copies = plan_final_copies(p);
  const int bytes = sp_lay_out(p, &p->workspace,
                               sp_slot_op(p, PLAN_MUL, sp_own_scratch_bytes(p), PLAN_WORKERS_SLOT));
  sp_plan_check(p, sp_slot_op(p, PLAN_LESS, bytes, sp_slot_of(p, INT64_MAX / 2)), NULL,
                "the workspace's size overflows 64 bits", (sp_ints){0});
  (p->body ? sp_start_body_stage : start_stage)(p, bytes);
  for (int i = first_launch; i < p->launches.count; i++) add_launch_instruction(p, i);
  for (int i = 0; i < copies.count; i++) add_instruction(p, copies.items[i]);
}

void sp_plan_function(sp_planner *p) {
  if (!p->g->is_setup) sp_plan_inputs(p);
  for (int next = 0; p->stage < p->g->stage_count; p->stage++) plan_stage(p, &next);
}

void sp_make_plan(sp_planner *p, const sp_fusion *fusion,
                  int64_t (*kernel_scratch)(const sp_kernel *), bool has_vnni) {
  const sp_graph *g = fusion->g;
  *p = (sp_planner){.arena = g->arena,
                    .fusion = fusion,
                    .g = g,
                    .kernel_scratch = kernel_scratch,
                    .has_vnni = has_vnni};
  sp_new_slot(p);  // PLAN_WORKERS_SLOT
  p->is_updating = sp_new_slot(p);
  sp_find_packable_constants(p);
  sp_plan_function(p);
  p->instruction_count = p->instructions.count;
  p->slot_count = p->slots.count;
  sp_note_launches(p);
}
