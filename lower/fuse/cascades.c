// Finds cascades: a few groups that pass large images from one to the next, such as a pointwise, a
// depthwise and another pointwise convolution. They then run a few rows at a time, and each image
// between them is only a window of rows, which stays in the cache.
#include "lower/fuse/fuse.h"
#include "lower/prepare/prepare.h"

enum {
  LEAST_PASSED_BYTES = 512 << 10,
  MOST_WEIGHT_BYTES = 256 << 10,  // Every step reads them all, so they must stay in the cache too.
};

typedef struct {
  sp_buffer *buffer;
  const sp_affine *address;  // NULL if a window could not serve it.
} reading;

typedef SP_ARRAY(reading) readings;

typedef struct {
  const sp_fusion *fusion;
  sp_cascade cascade;
  double weight_bytes;
  int members;
} finder;

static const sp_def *contraction_of(const sp_group *group) {
  const sp_job *job = group->jobs.items[0];
  return job->kind == SP_JOB_CONTRACT ? job->def : NULL;
}

const sp_domain *sp_loops_of_group(const sp_group *group) {
  const sp_def *def = contraction_of(group);
  return def ? def->operands.items[SP_OF_A].domain : group->domain;
}

static double bytes_of(const sp_graph *g, const sp_domain *domain, sp_axes loops, sp_dtype dtype) {
  return sp_estimate(sp_domain_count(g, domain, loops)) * sp_dtypes[dtype].bits / 8;
}

static double weight_bytes_of(const sp_graph *g, const sp_group *group) {
  const sp_def *def = contraction_of(group);
  if (!def) return 0;
  const sp_view b = def->operands.items[SP_OF_B];
  return bytes_of(g, b.domain, sp_loops_used(b), b.def->dtype);
}

// The loop along which an access is contiguous, if that comes before `most`.
static int contiguous_loop(const sp_affine *address, int most) {
  for (int loop = 0; loop < most; loop++) {
    const bool has_later_loops = sp_loops_in(address) >> (loop + 1);
    if (has_later_loops && address->steps[loop] && sp_dim_is(address->steps[loop], 1)) return loop;
  }
  return most;
}

static int first_transposed_loop(const sp_formula *formula, int most) {
  if (formula->memory.region) most = contiguous_loop(formula->memory.address, most);
  for (int i = 0; i < formula->operand_count; i++)
    most = first_transposed_loop(formula->operands[i], most);
  return most;
}

// How many of its first loops a step could cut. The vector loop stays whole, and so does one that a
// kernel transposes with it.
static int count_cuttable_loops(const sp_group *group) {
  const sp_def *def = contraction_of(group);
  if (group->chain || group->cascade || group->updates_an_input ||
      group->jobs.items[0]->kind == SP_JOB_ROUTINE)
    return -1;
  int count = def ? def->row_loops : (int)group->domain->rank - 1;
  for (int i = def != NULL; i < group->jobs.count; i++) {
    const sp_job *job = group->jobs.items[i];
    if (job->kind != SP_JOB_STORE) return -1;
    count = first_transposed_loop(job->formula, contiguous_loop(job->address, count));
  }
  if (!def) return count;
  const bool suits = !def->batch_loops && def->method != SP_BY_WINOGRAD && def->column_loops &&
                     sp_is_fixed_constant(def->operands.items[SP_OF_B]);
  return suits ? count : -1;
}

// ---- What a group reads

static void add_readings(sp_arena *arena, const sp_group *group, const sp_formula *formula,
                         readings *all) {
  const sp_memory memory = formula->memory;
  if (memory.region && !sp_forwarding_job(group, formula))
    SP_PUSH(
        arena, all,
        (reading){memory.region->buffer, formula->kind == SP_FORMULA_LOAD ? memory.address : NULL});
  for (int i = 0; i < formula->operand_count; i++)
    add_readings(arena, group, formula->operands[i], all);
}

static readings readings_of(const sp_fusion *fusion, const sp_group *group) {
  sp_arena *arena = fusion->g->arena;
  const sp_def *def = contraction_of(group);
  readings all = {0};
  if (def) {
    const sp_memory a = sp_memory_of(fusion, def->operands.items[SP_OF_A]);
    SP_PUSH(arena, &all, (reading){a.region->buffer, a.address});
  }
  for (int i = def != NULL; i < group->jobs.count; i++)
    add_readings(arena, group, group->jobs.items[i]->formula, &all);
  return all;
}

// ---- Windows

// How many rows of the buffer an access moves for each of the group's rows: 0 if the group has no
// loop over rows, and -1 if its first loop does not even keep to the buffer's images.
static int rows_per_row(const finder *f, const sp_group *group, const sp_domain *shape,
                        const sp_affine *address) {
  enum { MOST_STRIDE = 4 };
  const sp_graph *g = f->fusion->g;
  const int row = f->cascade.row_loop, cuttable = count_cuttable_loops(group);
  const sp_affine *dense = sp_row_major(g, shape);
  if (!address || cuttable < row) return -1;
  if (row && (address->steps[0] != dense->steps[0] ||
              sp_loops_of_group(group)->extents[0] != shape->extents[0]))
    return -1;
  for (int stride = 1; cuttable > row && dense->steps[row] && stride <= MOST_STRIDE; stride++) {
    if (address->steps[row] == sp_dim_mul(dense->steps[row], stride)) return stride;
  }
  return 0;
}

static bool can_read(const finder *f, sp_row_window *window, const readings *all) {
  for (int i = 0; i < all->count; i++) {
    if (all->items[i].buffer != window->buffer) continue;
    const int stride = rows_per_row(f, window->reader, window->shape, all->items[i].address);
    if (stride < 1 || (window->stride && stride != window->stride)) return false;
    window->stride = stride;
    SP_PUSH(f->fusion->g->arena, &window->reads, all->items[i].address);
  }
  return true;
}

// Whether nothing but this window takes the group's work. One that was absorbed has no jobs.
static bool serves_only(const sp_group *writer, const sp_row_window *window) {
  for (int i = 0; i < writer->needed_by.count; i++) {
    const sp_group *later = writer->needed_by.items[i];
    if (later != window->reader && (later->jobs.count || later->chain)) return false;
  }
  int stores = 0;
  for (int i = 0; i < writer->jobs.count; i++) {
    const sp_job *job = writer->jobs.items[i];
    const bool is_to_window = job->to.region->buffer == window->buffer;
    if (job->overwrites || job->adds || (!is_to_window && sp_is_wanted(job))) return false;
    stores += is_to_window;
  }
  return stores == 1;
}

static bool can_write(finder *f, sp_row_window *window) {
  const sp_graph *g = f->fusion->g;
  const sp_jobs *writers = &sp_storage_of(f->fusion, window->buffer->def)->memory.region->writers;
  for (int i = 0; i < writers->count; i++) {
    const sp_job *job = writers->items[i];
    const int stride = rows_per_row(f, job->group, window->shape, job->address);
    if (stride < 0 || stride > 1 || job->group == window->reader ||
        job->group->stage != window->reader->stage || !serves_only(job->group, window))
      return false;
    f->weight_bytes += weight_bytes_of(g, job->group);
    SP_PUSH(g->arena, &window->writers, (sp_window_writer){job, stride == 1});
  }
  f->members += writers->count;
  return writers->count && f->members < MOST_CASCADED && f->weight_bytes <= MOST_WEIGHT_BYTES;
}

static bool is_worth_a_window(const finder *f, const sp_row_window *window) {
  const sp_buffer *buffer = window->buffer;
  const sp_cascade *cascade = &f->cascade;
  for (int i = 0; i < cascade->count; i++) {
    if (cascade->windows[i].buffer == buffer) return false;
  }
  return cascade->count < MOST_WINDOWS && buffer->place == SP_IN_WORKSPACE &&
         buffer->last_stage <= window->reader->stage && !sp_is_packed(buffer->def->dtype) &&
         window->shape->rank > cascade->row_loop + 1 &&
         bytes_of(f->fusion->g, buffer->shape, ~0U, buffer->def->dtype) >= LEAST_PASSED_BYTES;
}

static void add_windows(finder *f, sp_group *reader) {
  const readings all = readings_of(f->fusion, reader);
  for (int i = 0; i < all.count; i++) {
    finder trial = *f;
    const sp_domain *shape = all.items[i].buffer->shape;
    sp_row_window window = {all.items[i].buffer,
                            sp_only_loops(f->fusion->g, shape, sp_long_loops(shape)), reader};
    if (!is_worth_a_window(f, &window) || !can_read(f, &window, &all) ||
        !can_write(&trial, &window))
      continue;
    *f = trial;
    f->cascade.windows[f->cascade.count++] = window;
    for (int j = 0; j < window.writers.count; j++)
      add_windows(f, window.writers.items[j].job->group);
  }
}

// ---- Cascades

static void enlist(sp_arena *arena, sp_cascade *cascade, sp_group *group, bool has_rows) {
  group->cascade = cascade;
  group->cut_loops = cascade->row_loop + has_rows;
  SP_PUSH(arena, &cascade->members, group);
}

// A kernel that stores nothing is never launched. One over a plain matrix, such as a recurrent
// cell's, seldom has the rows to repay a cascade.
static bool may_end_a_cascade(const sp_group *group) {
  if (group->jobs.items[0]->kind != SP_JOB_STORE) return contraction_of(group) != NULL;
  for (int i = 0; group->domain->rank > 2 && i < group->jobs.count; i++) {
    if (sp_is_wanted(group->jobs.items[i])) return true;
  }
  return false;
}

// The first loop may be over images, or already over the rows of the only one.
static void try_to_end_a_cascade(const sp_fusion *fusion, sp_group *last) {
  sp_arena *arena = fusion->g->arena;
  sp_cascade best = {0};
  if (!may_end_a_cascade(last)) return;
  for (int row_loop = 1; row_loop >= 0; row_loop--) {
    if (count_cuttable_loops(last) <= row_loop) continue;
    finder f = {fusion, {.row_loop = row_loop}, weight_bytes_of(fusion->g, last)};
    add_windows(&f, last);
    if (f.cascade.count > best.count) best = f.cascade;
  }
  if (!best.count) return;
  sp_cascade *cascade = SP_COPY(arena, &best, 1);
  for (int i = cascade->count - 1; i >= 0; i--) {
    const sp_row_window *window = &cascade->windows[i];
    window->buffer->place = SP_IN_WINDOW;
    window->buffer->index = i;
    for (int j = 0; j < window->writers.count; j++)
      enlist(arena, cascade, window->writers.items[j].job->group,
             window->writers.items[j].has_rows);
  }
  enlist(arena, cascade, last, true);
}

// The members wait for the last one, since nothing else needs them.
void sp_form_cascades(sp_fusion *fusion) {
  const sp_groups old = fusion->groups;
  for (int i = old.count - 1; i >= 0; i--) try_to_end_a_cascade(fusion, old.items[i]);
  fusion->groups = (sp_groups){0};
  for (int i = 0; i < old.count; i++) {
    const sp_cascade *cascade = old.items[i]->cascade;
    const sp_groups unit = cascade ? cascade->members : (sp_groups){&old.items[i], 1};
    for (int j = 0; unit.items[unit.count - 1] == old.items[i] && j < unit.count; j++)
      SP_PUSH(fusion->g->arena, &fusion->groups, unit.items[j]);
  }
}
