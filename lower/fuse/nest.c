// From a group of jobs to its loops, and to the values of each pass over a row.
#include "lower/fuse/nest.h"

enum {
  WORTH_KEEPING = 4,  // Keeping a value for a later pass costs a store and a load.
  STRIDED_COST = 8,
  TOO_SHORT = 4,    // A last loop below this length cannot fill a vector.
  NEAR_STRIDE = 2,  // Up to this, a strided load costs little more than a contiguous one.
};

typedef struct {
  const sp_graph *g;
  const sp_group *group;
  sp_nest *nest;
  sp_table values, results;  // By formula, and by job.
} builder;

static sp_nest_access *add_access(builder *b, sp_access_kind kind, sp_buffer *buffer,
                                  const sp_affine *address) {
  sp_nest_access access = {kind, buffer ? buffer->def->dtype : SP_I64, buffer, address->offset};
  for (int loop = 0; loop < b->nest->loops.rank; loop++)
    access.strides[loop] = address->steps[b->group->loops.order[loop]];
  SP_PUSH(b->g->arena, &b->nest->accesses, SP_COPY(b->g->arena, &access, 1));
  return b->nest->accesses.items[b->nest->accesses.count - 1];
}

static sp_nest_value *add_value(builder *b, sp_nest_value value) {
  value.last_pass = -1;
  SP_PUSH(b->g->arena, &b->nest->values, SP_COPY(b->g->arena, &value, 1));
  return b->nest->values.items[b->nest->values.count - 1];
}

static sp_nest_value *value_for(builder *b, const sp_formula *formula) {
  const sp_job *writer = sp_forwarding_job(b->group, formula);
  if (writer) return sp_map_get_for(&b->results, writer);
  sp_nest_value *known = sp_map_get_for(&b->values, formula),
                value = {formula, .type = formula->type};
  if (known) return known;
  for (int i = 0; i < formula->operand_count; i++)
    value.operands[i] = value_for(b, formula->operands[i]);
  const sp_memory memory = formula->memory;
  if (memory.address)
    value.access = add_access(b, memory.region ? SP_AT_MEMORY : SP_AT_INDEX,
                              memory.region ? memory.region->buffer : NULL, memory.address);
  known = add_value(b, value);
  sp_map_set_for(b->g->arena, &b->values, formula, known);
  return known;
}

// Row i of the whole product is row i of the block, as far as the kernel can tell.
static sp_nest_value *block_of_sums(builder *b, const sp_job *job) {
  const sp_graph *g = b->g;
  sp_affine address = {0};
  sp_dim stride = sp_int_dim(g, 1);
  for (int loop = (int)b->nest->loops.rank - 1; loop >= 0; loop--) {
    if (loop + 1 == b->nest->outer_loops) stride = sp_int_dim(g, EPILOGUE_STRIDE);
    address.steps[loop] = stride;
    stride = sp_dim_mul(stride, b->nest->loops.extents[loop]);
  }
  const sp_formula load = {SP_FORMULA_LOAD, job->def->dtype};
  sp_nest_access *access = add_access(b, SP_AT_BLOCK, NULL, &address);
  access->dtype = job->def->dtype;
  return add_value(
      b, (sp_nest_value){SP_COPY(g->arena, &load, 1), .access = access, .type = load.type});
}

static void add_sink(builder *b, const sp_job *job) {
  sp_nest *nest = b->nest;
  sp_buffer *buffer = job->to.region->buffer;
  sp_sink *sink = SP_NEW(b->g->arena, sp_sink, 1);
  *sink = (sp_sink){
      job, job->kind == SP_JOB_CONTRACT ? block_of_sums(b, job) : value_for(b, job->formula)};
  sink->result = sink->value;
  if (job->kind == SP_JOB_ROW)
    sink->result = add_value(b, (sp_nest_value){.sink = sink, .type = sink->value->type});
  sp_map_set_for(b->g->arena, &b->results, job, sink->result);
  if (sp_is_wanted(job) || job->kind == SP_JOB_COLUMN) {
    sink->access = add_access(b, job->kind == SP_JOB_COLUMN ? SP_AT_PARTIALS : SP_AT_MEMORY, buffer,
                              job->address);
    sink->access->is_written = true;
    if (job->kind == SP_JOB_COLUMN) sink->access->combiner = sp_loop_op_of(job->def->op);
  }
  if (!sink->access && job->kind != SP_JOB_ROW) return;
  SP_PUSH(b->g->arena, &nest->sinks, sink);
  nest->takes_whole_rows |= job->kind == SP_JOB_ROW || job->is_per_row;
}

// ---- Loops

static bool can_merge(const sp_nest *nest, int loop) {
  const sp_dim *extents = nest->loops.extents;
  if (loop < nest->cut_loops || loop + 1 == nest->group_loops || loop + 1 == nest->outer_loops ||
      sp_chain_axis_of(nest->chain, extents[loop]) >= 0 ||
      sp_chain_axis_of(nest->chain, extents[loop + 1]) >= 0)
    return false;
  for (int i = 0; i < nest->accesses.count; i++) {
    const sp_dim *strides = nest->accesses.items[i]->strides;
    if (strides[loop] !=
        (strides[loop + 1] ? sp_dim_mul(strides[loop + 1], extents[loop + 1]) : NULL))
      return false;
  }
  return true;
}

static void move_entry(sp_dim *dims, int from, int to) {
  sp_dim moved = dims[from];
  for (; from < to; from++) dims[from] = dims[from + 1];
  dims[to] = moved;
}

// Moves a loop inward.
static void move_loop(sp_nest *nest, int from, int to) {
  move_entry(nest->loops.extents, from, to);
  for (int i = 0; i < nest->accesses.count; i++)
    move_entry(nest->accesses.items[i]->strides, from, to);
}

static void merge_loops(sp_nest *nest) {
  for (int loop = (int)nest->loops.rank - 2; loop >= 0; loop--) {
    if (!can_merge(nest, loop)) continue;
    nest->loops.extents[loop + 1] =
        sp_dim_mul(nest->loops.extents[loop], nest->loops.extents[loop + 1]);
    move_loop(nest, loop, (int)--nest->loops.rank);
    nest->group_loops -= nest->group_loops > loop;
    nest->outer_loops -= nest->outer_loops > loop;
  }
}

static bool is_too_short(sp_dim extent) {
  return sp_is_constant(extent) && extent->constant < TOO_SHORT;
}

// A broadcast that the run decides has a stride of 0 or 1.
static bool is_strided(const sp_nest *nest, const sp_nest_access *access) {
  sp_dim stride = access->strides[nest->loops.rank - 1];
  if (access->kind != SP_AT_MEMORY || !stride || stride->kind == SP_DIM_SELECT) return false;
  return !sp_is_constant(stride) || stride->constant < -1 || stride->constant > NEAR_STRIDE;
}

static bool is_transposed(const sp_nest *nest, const sp_nest_access *access, int loop) {
  return is_strided(nest, access) && access->strides[loop] && sp_dim_is(access->strides[loop], 1) &&
         sp_dtypes[access->dtype].size == 4 && !is_too_short(nest->loops.extents[loop]);
}

// Independent elements may be taken in any order, so the last two loops are chosen for speed.
static void reorder_free_loops(sp_nest *nest) {
  const int last = (int)nest->loops.rank - 1;
  for (int loop = last - 1; loop >= nest->cut_loops && is_too_short(nest->loops.extents[last]);
       loop--) {
    if (is_too_short(nest->loops.extents[loop])) continue;
    move_loop(nest, loop, last);
    nest->is_interleaved = true;
  }
  for (int i = 0; i < nest->accesses.count; i++) {
    for (int loop = nest->cut_loops; loop < last; loop++) {
      if (!is_transposed(nest, nest->accesses.items[i], loop)) continue;
      move_loop(nest, loop, last - 1);
      return;
    }
  }
}

// A gather's address is not where it reads, and a job that adds reads what it writes.
static void stage_transposed_accesses(sp_nest *nest) {
  const int across = (int)nest->loops.rank - 2;
  int staged = 0;
  if (across < 0 || nest->takes_whole_rows) return;
  for (int i = 0; i < nest->values.count + nest->sinks.count && staged < MOST_STAGED; i++) {
    const sp_nest_value *value = i < nest->values.count ? nest->values.items[i] : NULL;
    sp_nest_access *access =
        value ? value->access : nest->sinks.items[i - nest->values.count]->access;
    if (!access || (value && value->operands[0]) || !is_transposed(nest, access, across)) continue;
    access->kind = SP_AT_STAGED;
    staged++;
  }
}

static void settle_loops(const sp_graph *g, sp_nest *nest) {
  merge_loops(nest);
  if (nest->loops.rank == 0) nest->loops.extents[nest->loops.rank++] = sp_int_dim(g, 1);
  if (nest->outer_loops < 0) {
    reorder_free_loops(nest);
    nest->outer_loops = (int)nest->loops.rank - 1;
  }
  if (nest->group_loops < 0) nest->group_loops = 0;
  stage_transposed_accesses(nest);
}

// ---- Passes

static void measure(const sp_nest *nest, sp_nest_value *value) {
  if (value->sink) {
    value->level = nest->outer_loops;
    value->ready = value->sink->value->ready + 1;
    return;
  }
  const sp_formula *formula = value->formula;
  const bool is_scattered =
      formula->kind == SP_FORMULA_GATHER || (value->access && is_strided(nest, value->access));
  value->cost = formula->kind == SP_FORMULA_OP ? sp_loop_ops[formula->op].cost
                : is_scattered                 ? STRIDED_COST
                                               : 1;
  for (int loop = 0; value->access && loop < nest->loops.rank; loop++) {
    if (value->access->strides[loop]) value->level = loop + 1;
  }
  for (int i = 0; i < formula->operand_count; i++) {
    value->level = (int)sp_greatest(value->level, value->operands[i]->level);
    value->ready = (int)sp_greatest(value->ready, value->operands[i]->ready);
  }
}

// The cost of computing a value again, counted only as far as it matters.
static int cost_again(const sp_nest *nest, const sp_nest_value *value, int so_far) {
  if (value->level < nest->loops.rank || so_far > WORTH_KEEPING) return so_far;
  if (value->row_buffer) return so_far + 1;
  so_far += value->cost;
  for (int i = 0; i < value->formula->operand_count; i++)
    so_far = cost_again(nest, value->operands[i], so_far);
  return so_far;
}

static sp_nest_access *add_row_buffer(builder *b, sp_dtype type) {
  const sp_graph *g = b->g;
  sp_nest_access *access = add_access(b, SP_AT_ROW_BUFFER, NULL, sp_along(g, 0, NULL, NULL));
  sp_dim stride = sp_int_dim(g, 1);
  access->dtype = type;
  for (int loop = (int)b->nest->loops.rank - 1; loop >= b->nest->outer_loops; loop--) {
    access->strides[loop] = stride;
    stride = sp_dim_mul(stride, b->nest->loops.extents[loop]);
  }
  return access;
}

static void schedule(builder *b, sp_nest_value *value, int pass) {
  sp_nest *nest = b->nest;
  const bool varies = value->level > nest->outer_loops, was_computed = value->last_pass >= 0;
  if (varies ? value->last_pass == pass : was_computed) return;
  if (was_computed && !value->row_buffer && cost_again(nest, value, 0) > WORTH_KEEPING) {
    value->row_buffer = add_row_buffer(b, value->type);
    value->kept_in = value->last_pass;
  }
  for (int i = 0; i < 3 && value->operands[i] && !value->row_buffer; i++)
    schedule(b, value->operands[i], pass);
  value->last_pass = pass;
  SP_PUSH(b->g->arena, &nest->passes.items[pass], value);
}

// Each job is done in the first pass that can, and what is stored once a row waits for the end.
static void plan_passes(builder *b) {
  sp_nest *nest = b->nest;
  int count = 0, totals = 0;
  for (int i = 0; i < nest->values.count; i++) measure(nest, nest->values.items[i]);
  for (int i = 0; i < nest->sinks.count; i++) {
    sp_sink *sink = nest->sinks.items[i];
    sink->pass = sink->value->ready;
    if (sink->job->kind == SP_JOB_ROW) sink->total = totals++;
    if (!sink->job->is_per_row) count = (int)sp_greatest(count, sink->pass + 1);
  }
  while (nest->passes.count <= count) SP_PUSH(b->g->arena, &nest->passes, (sp_nest_values){0});
  for (int pass = 0; pass <= count; pass++) {
    for (int i = 0; i < nest->sinks.count; i++) {
      sp_sink *sink = nest->sinks.items[i];
      if (nest->updates_an_input && sink->job->kind == SP_JOB_STORE) sink->pass = count - 1;
      if (sink->job->is_per_row) sink->pass = count;
      if (sink->pass == pass) schedule(b, sink->value, pass);
    }
  }
}

int sp_pass_cost(const sp_nest *nest, int pass) {
  const sp_nest_values *values = &nest->passes.items[pass];
  int cost = 0;
  for (int i = 0; i < values->count; i++) {
    const sp_nest_value *value = values->items[i];
    if (value->level == nest->loops.rank) cost += sp_was_kept(value, pass) ? 1 : value->cost;
  }
  return cost;
}

// Of the first few results of the first stage, whose sizes every kernel can know.
static sp_dim count_result_elements(const sp_graph *g) {
  enum { MOST_COUNTED = 16 };
  sp_dim total = sp_int_dim(g, 0);
  for (int i = 0; i < g->results.count && i < MOST_COUNTED; i++) {
    if (g->result_stages.items[i] == 0)
      total = sp_dim_add(total, sp_domain_count(g, g->results.items[i].domain, ~0U));
  }
  return total;
}

static sp_bound_kernel *build_kernel(const sp_fusion *fusion, const sp_group *group,
                                     sp_dim result_elements) {
  const sp_graph *g = fusion->g;
  sp_nest *nest = SP_NEW(g->arena, sp_nest, 1);
  *nest = (sp_nest){.cut_loops = group->cut_loops,
                    .group_loops = group->loops.rows,
                    .outer_loops = group->loops.inner,
                    .result_elements = result_elements,
                    .chain = group->chain,
                    .updates_an_input = group->updates_an_input,
                    .is_epilogue = group->jobs.items[0]->kind == SP_JOB_CONTRACT};
  for (int loop = 0; loop < group->domain->rank; loop++)
    sp_append_extent(g, &nest->loops, group->domain->extents[group->loops.order[loop]]);
  builder b = {g, group, nest};
  for (int i = 0; i < group->jobs.count; i++) add_sink(&b, group->jobs.items[i]);
  if (!nest->sinks.count) return NULL;
  settle_loops(g, nest);
  plan_passes(&b);
  nest->shares_across_rows = sp_shares_across_rows(g, nest);
  if (!group->cascade) sp_find_replacements(fusion, group, nest);
  return sp_emit_kernel(g, nest);
}

void sp_build_kernels(sp_fusion *fusion) {
  sp_dim result_elements = count_result_elements(fusion->g);
  int kept = 0;
  for (int i = 0; i < fusion->groups.count; i++) {
    sp_group *group = fusion->groups.items[i];
    if (group->jobs.items[group->jobs.count - 1]->kind < SP_JOB_CONTRACT)
      group->kernel = build_kernel(fusion, group, result_elements);
    if (group->kernel || group->jobs.items[0]->kind >= SP_JOB_CONTRACT)
      fusion->groups.items[kept++] = group;
  }
  fusion->groups.count = kept;
}
