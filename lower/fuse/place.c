// Where stored defs lie. Going from the results backward, each is computed straight into the place
// where it is wanted, such as a result or a piece of a concat, unless it already has a place.
#include <stdlib.h>

#include "lower/fuse/fuse.h"

enum { DEEPEST_REGION = 8 };

// Jobs are taken in the order of their defs, and those of one def by phase.
typedef enum { PHASE_PREPARE, PHASE_COMPUTE, PHASE_COPY, PHASE_COUNT } phase;

static int order_at(const sp_def *def, phase when) { return PHASE_COUNT * def->id + (int)when; }

// A copy comes as soon as its value does, so that the two can fuse. Nothing enters a chain.
static int order_of_copy(const sp_def *value, const sp_def *reader) {
  if (value->kind < SP_DEF_MAP) return reader ? order_at(reader, PHASE_PREPARE) : 0;
  const sp_defs *members = value->chain ? &value->chain->members : NULL;
  return order_at(members ? members->items[members->count - 1] : value, PHASE_COPY);
}

static bool is_empty(const sp_domain *domain) {
  for (int loop = 0; loop < domain->rank; loop++) {
    if (sp_dim_is(domain->extents[loop], 0)) return true;
  }
  return false;
}

static void add_job(sp_fusion *fusion, sp_job job) {
  sp_graph *g = fusion->g;
  if (job.kind == SP_JOB_STORE) {
    if (is_empty(job.value.domain)) return;
    const sp_axes loops = sp_long_loops(job.value.domain);
    const int rank = (int)job.value.domain->rank;
    job.to.address = sp_compose(g, job.to.address, rank, sp_index_among(g, rank, loops));
    job.value = sp_keep_loops(g, job.value, loops);
  }
  SP_PUSH(g->arena, &fusion->jobs, SP_COPY(g->arena, &job, 1));
}

// The stride of an axis whose loops, among `left`, count through it as digits do.
static sp_dim stride_of_axis(const sp_graph *g, sp_view view, int axis, const sp_affine *to,
                             sp_axes *left) {
  const sp_affine *index = view.index[axis];
  sp_axes digits = sp_loops_in(index);
  sp_dim covered = sp_int_dim(g, 1), stride = NULL;
  if (index->offset || digits & ~*left) return NULL;
  *left &= ~digits;
  while (digits) {
    int loop = 0;
    while (loop < SP_MAX_LOOPS && !(digits & SP_AXIS(loop) && index->steps[loop] == covered))
      loop++;
    if (loop == SP_MAX_LOOPS || !to->steps[loop] ||
        (stride && to->steps[loop] != sp_dim_mul(stride, covered)))
      return NULL;
    if (!stride) stride = to->steps[loop];
    covered = sp_dim_mul(covered, view.domain->extents[loop]);
    digits &= ~SP_AXIS(loop);
  }
  return covered != view.def->shape->extents[axis] ? NULL : stride ? stride : sp_int_dim(g, 0);
}

// Where the view's def must lie for the view to lie at `to`, or NULL if nowhere would do.
static const sp_affine *invert(const sp_graph *g, sp_view view, const sp_affine *to) {
  sp_affine address = {to->offset};
  sp_axes left = sp_long_loops(view.domain);
  for (int axis = 0; axis < view.def->shape->rank; axis++) {
    if (!(address.steps[axis] = stride_of_axis(g, view, axis, to, &left))) return NULL;
  }
  return left ? NULL : sp_make_affine(g, &address);
}

// How many of its last axes a def's own job needs to be contiguous. Every reader gains from one.
static bool suits(const sp_fusion *fusion, const sp_def *def, const sp_affine *address) {
  const sp_affine *dense = sp_row_major(fusion->g, def->shape);
  int wanted = def->kind == SP_DEF_CONTRACT ? def->column_loops : 1;
  if (def->kind == SP_DEF_NONZERO ||
      (def->kind == SP_DEF_REDUCE && !sp_storage_of(fusion, def)->is_unrolled))
    wanted = SP_MAX_LOOPS;
  for (int axis = (int)def->shape->rank - 1; axis >= 0 && wanted; axis--) {
    if (address->steps[axis] != dense->steps[axis]) return false;
    wanted -= dense->steps[axis] != NULL;
  }
  return true;
}

static bool try_to_place(sp_fusion *fusion, const sp_def *def, sp_memory to, int stage) {
  sp_storage *s = sp_storage_of(fusion, def);
  if (!s->is_stored || s->is_placed || def->stage != stage || to.region->depth == DEEPEST_REGION ||
      (to.region->is_overwritten && def->uses > 1) || !suits(fusion, def, to.address))
    return false;
  sp_region *region = s->memory.region;
  s->is_placed = true;
  s->memory.address = to.address;
  region->buffer = to.region->buffer;
  region->parent = to.region;
  region->depth = to.region->depth + 1;
  region->is_overwritten = to.region->is_overwritten;
  return true;
}

// The job's loops follow the value's own order, which is that of the jobs it could fuse with.
static void deliver(sp_fusion *fusion, sp_job job) {
  const sp_graph *g = fusion->g;
  sp_def *def = job.value.def;
  const sp_affine *address = def->kind >= SP_DEF_MAP ? invert(g, job.value, job.to.address) : NULL;
  if (address) {
    job.to.address = address;
    job.value = sp_whole(g, def);
    if (!job.overwrites && try_to_place(fusion, def, job.to, job.stage)) return;
  } else if (def->has_chosen_layout) {
    int order[SP_MAX_LOOPS];
    sp_affine permuted = {job.to.address->offset};
    sp_memory_order(job.value, order);
    for (int loop = 0; loop < job.value.domain->rank; loop++)
      permuted.steps[loop] = job.to.address->steps[order[loop]];
    job.to.address = sp_make_affine(g, &permuted);
    job.value = sp_permute(g, job.value, order);
  }
  add_job(fusion, job);
}

// ---- Assemblies

static sp_job job_for_piece(const sp_fusion *fusion, sp_def *def, int i) {
  const sp_view value = def->operands.items[i],
                place = {def, value.domain, def->pieces.items[i].index};
  return (sp_job){SP_JOB_STORE,
                  def,
                  value,
                  .to = sp_memory_of(fusion, place),
                  .stage = def->stage,
                  .order = order_of_copy(value.def, def)};
}

// The extent of the one piece along each axis, if it is a box with no gaps.
static bool find_box(const sp_graph *g, const sp_def *def, sp_dim *extents) {
  if (def->pieces.count != 2 || def->pieces.items[1].mode != SP_PIECE_SETS) return false;
  for (int axis = 0; axis < def->shape->rank; axis++) {
    const sp_affine *index = def->pieces.items[1].index[axis];
    const sp_axes loops = sp_loops_in(index);
    const int loop = loops ? __builtin_ctz(loops) : 0;
    if (loops && (loops != SP_AXIS(loop) || !sp_dim_is(index->steps[loop], 1))) return false;
    extents[axis] = loops ? def->operands.items[1].domain->extents[loop] : sp_int_dim(g, 1);
  }
  return true;
}

// Only the margins are filled, so that no element is written twice.
static void fill_margins(sp_fusion *fusion, sp_def *def, const sp_dim *extents) {
  const sp_graph *g = fusion->g;
  sp_view rest = sp_whole(g, def);
  for (int axis = 0; axis < def->shape->rank; axis++) {
    sp_dim start = sp_or_zero(g, def->pieces.items[1].index[axis]->offset),
           end = sp_dim_add(start, extents[axis]);
    const sp_view margins[] = {
        sp_slice_loop(g, rest, axis, NULL, NULL, start),
        sp_slice_loop(g, rest, axis, end, NULL,
                      sp_simplify(sp_dim_sub(def->shape->extents[axis], end)))};
    for (int side = 0; side < 2; side++) {
      sp_job job = job_for_piece(fusion, def, 0);
      job.value = sp_spread(g, sp_keep_loops(g, job.value, 0), margins[side].domain, 0);
      job.to = sp_memory_of(fusion, margins[side]);
      job.order = order_at(def, PHASE_PREPARE);
      add_job(fusion, job);
    }
    rest = sp_slice_loop(g, rest, axis, start, NULL, extents[axis]);
  }
}

static void assemble(sp_fusion *fusion, sp_def *def) {
  sp_domain box = *def->shape;
  const bool has_fill = def->pieces.items[0].mode == SP_PIECE_FILLS;
  const bool fills_all = has_fill && !find_box(fusion->g, def, box.extents);
  if (has_fill && !fills_all) fill_margins(fusion, def, box.extents);
  // A piece that overwrites comes after the fill, and one that adds after all before it.
  int first = order_at(def, PHASE_PREPARE), latest = 0;
  if (fills_all) {
    sp_job fill = job_for_piece(fusion, def, 0);
    for (int i = 1; i < def->pieces.count; i++)
      first = (int)sp_least(first, order_of_copy(def->operands.items[i].def, def));
    fill.order = first =
        fill.value.def->kind < SP_DEF_MAP ? first : (int)sp_greatest(first, fill.order);
    add_job(fusion, fill);
  }
  for (int i = has_fill; i < def->pieces.count; i++) {
    sp_job job = job_for_piece(fusion, def, i);
    job.overwrites = fills_all;
    job.adds = def->pieces.items[i].mode == SP_PIECE_ADDS;
    if (fills_all)
      job.order = (int)sp_greatest(job.order, job.adds ? sp_greatest(first, latest) : first);
    latest = (int)sp_greatest(latest, job.order);
    deliver(fusion, job);
  }
}

// ---- Every def's own jobs

static void add_own_jobs(sp_fusion *fusion, sp_def *def) {
  const sp_graph *g = fusion->g;
  const sp_storage *s = sp_storage_of(fusion, def);
  sp_job job = {SP_JOB_ROUTINE,      def,
                .to = s->memory,     .chain = def->chain,
                .stage = def->stage, .order = order_at(def, PHASE_COMPUTE)};
  if (def->kind == SP_DEF_SCATTER) {
    const sp_view old = def->operands.items[0];
    job.overwrites = s->memory.region->is_overwritten = true;
    deliver(fusion, (sp_job){SP_JOB_STORE, def, old, .to = s->memory, .stage = def->stage,
                             .order = order_of_copy(old.def, def)});
  } else if (def->kind == SP_DEF_REDUCE && !s->is_unrolled) {
    job.kind = SP_JOB_ROW;
    job.value = def->operands.items[0];
    job.reduced = def->reduced;
    job.to = sp_memory_of(fusion, sp_spread(g, sp_whole(g, def), job.value.domain, ~def->reduced));
  } else if (def->kind <= SP_DEF_GATHER) {
    job.kind = def->kind == SP_DEF_CONTRACT ? SP_JOB_CONTRACT : SP_JOB_STORE;
    job.value = sp_whole(g, def);
    job.computes = true;
  }
  add_job(fusion, job);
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

static void sort_jobs(sp_fusion *fusion) {
  sp_jobs *jobs = &fusion->jobs;
  numbered_job *numbered = SP_NEW(fusion->g->arena, numbered_job, jobs->count);
  for (int i = 0; i < jobs->count; i++) numbered[i] = (numbered_job){jobs->items[i], i};
  qsort(numbered, (size_t)jobs->count, sizeof *numbered, compare_jobs);
  for (int i = 0; i < jobs->count; i++) jobs->items[i] = numbered[i].job;
}

void sp_place_defs(sp_fusion *fusion) {
  const sp_graph *g = fusion->g;
  for (int i = 0; i < g->results.count; i++) {
    const sp_view value = g->results.items[i];
    const sp_memory to =
        sp_new_memory(fusion, (sp_buffer){SP_IN_RESULT, i, value.def, value.domain});
    SP_PUSH(g->arena, &fusion->results, to.region->buffer);
    deliver(fusion,
            (sp_job){SP_JOB_STORE, value.def, value, .to = to, .stage = g->result_stages.items[i],
                     .order = order_of_copy(value.def, NULL)});
  }
  for (int i = g->defs.count - 1; i >= 0; i--) {
    sp_def *def = g->defs.items[i];
    if (def->kind == SP_DEF_ASSEMBLE) {
      assemble(fusion, def);
    } else if (def->kind != SP_DEF_OUTPUT &&
               (sp_storage_of(fusion, def)->is_stored || !sp_has_elements(def))) {
      add_own_jobs(fusion, def);
    }
  }
  sort_jobs(fusion);
}
