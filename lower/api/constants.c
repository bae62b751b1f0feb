// The constants of an executable: weights as they are, hoisted values, and packed weights.
#include <string.h>

#include "base/cancel.h"
#include "lower/api/executable.h"

// The list has its place before the blob exists, so a failure between the two leaks nothing.
static sp_blob **place_for_blob(sp_executable *e) {
  SP_PUSH(&e->arena, &e->blobs, NULL);
  return &e->blobs.items[e->blobs.count - 1];
}

static void *new_blob(sp_executable *e, size_t bytes) {
  sp_blob **place = place_for_blob(e);
  return (*place = sp_new_blob(e->arena.context, bytes, NULL, 0))->data;
}

static void share_blob(sp_executable *e, sp_blob *blob) {
  *place_for_blob(e) = blob;
  atomic_fetch_add(&blob->references, 1);
}

static size_t bytes_of(const sp_def *def) {
  return sp_bytes_of(def->dtype, (int64_t)sp_estimate(def->shape->extents[0]));
}

// ---- The setup graph, which the interpreter runs on this thread

typedef struct {
  sp_plan_run plan;
  const sp_lowering *lowering;
  sp_executable *executable;  // It owns the results until they are shared.
  sp_blob **results;
} setup_run;

static int find_result(sp_plan_run *plan, int index, const i64 *shape, char **data) {
  setup_run *run = (setup_run *)plan;
  const sp_graph *g = &run->lowering->graph;
  const sp_view value = g->results.items[index];
  *data = new_blob(run->executable,
                   sp_bytes_of(value.def->dtype, sp_domain_count(g, value.domain, ~0U)->constant));
  run->results[index] = run->executable->blobs.items[run->executable->blobs.count - 1];
  return 1;
}

static int find_workspace(sp_plan_run *plan, int stage, i64 bytes, char **data) {
  *data = new_blob(((setup_run *)plan)->executable, (size_t)bytes);
  return 1;
}

static void run_shares(sp_plan_run *plan, int count, void (*work)(void *, i64, int), void *data) {
  for (int share = 0; share < count; share++) {
    sp_stop_if_cancelled(((setup_run *)plan)->executable->arena.context);
    work(data, share, 0);
  }
}

static sp_blob **run_setup(const sp_lowering *l, sp_executable *e) {
  sp_lowering setup = {l->arena, l->f, sp_interpreter_back_end.scratch_bytes};
  sp_lower_setup(l, &setup);
  sp_link(e, &setup, &sp_interpreter_back_end);
  setup_run run = {.plan = {.plan = &e->plan,
                            .slots = SP_NEW(l->arena, i64, e->plan.slot_count),
                            .constants = e->constants,
                            .workers = 1,
                            .find_result = find_result,
                            .find_workspace = find_workspace,
                            .run_shares = run_shares},
                   .lowering = &setup,
                   .executable = e,
                   .results = SP_NEW(l->arena, sp_blob *, setup.graph.results.count)};
  const int message = e->prebuilt->execute(&run.plan);
  if (message >= 0) sp_fail(e->arena.context, SP_ERROR_LIMIT, "%s", e->plan.messages[message].text);
  return run.results;
}

// ---- Packing

static int64_t offset_at(const sp_static_axes *axes, int64_t position) {
  int64_t offset = 0;
  for (int axis = axes->rank - 1; axis >= 0; position /= axes->extents[axis--])
    offset += position % axes->extents[axis] * axes->strides[axis];
  return offset;
}

static const i64 *list_offsets(sp_arena *arena, const sp_static_axes *axes, int64_t element_bytes) {
  i64 *offsets = SP_NEW(arena, i64, axes->count);
  for (int64_t i = 0; i < axes->count; i++) offsets[i] = offset_at(axes, i) * element_bytes;
  return offsets;
}

static sp_bytes pack(sp_executable *e, sp_arena *scratch, sp_plan_constant constant,
                     const char *from) {
  const sp_packing *packing = constant.packing;
  const int64_t element = (int64_t)sp_dtypes[constant.def->dtype].size;
  const int64_t matrix = sp_packed_matrix_bytes(packing, constant.def->dtype);
  const size_t bytes = (size_t)sp_checked_multiply(scratch->context, matrix, packing->batch.count);
  char *panels = new_blob(e, bytes);
  const sp_arena_mark mark = sp_arena_save(scratch);
  sp_scattered_block block = {.depth_offsets = list_offsets(scratch, &packing->depth, element),
                              .column_offsets = list_offsets(scratch, &packing->columns, element),
                              .depth = packing->depth.count,
                              .columns = packing->columns.count,
                              .element_bytes = element};
  for (int64_t i = 0; i < packing->batch.count; i++) {
    block.at = from + (packing->offset + offset_at(&packing->batch, i)) * element;
    e->prebuilt->pack_panels(panels + i * matrix, &block);
  }
  // The row that only spaces the panels is never read, but standalone C writes it out.
  for (size_t end = (size_t)panel_stride(block.depth); block.depth % 2 == 0 && end <= bytes;
       end += (size_t)panel_stride(block.depth))
    memset(panels + end - PANEL_BYTES, 0, PANEL_BYTES);
  sp_arena_rewind(scratch, mark);
  return (sp_bytes){panels, bytes};
}

static void make_all(sp_executable *e, const sp_lowering *l, sp_executable *setup) {
  const sp_planner *p = &l->planner;
  sp_blob **hoisted = l->setup.results.count ? run_setup(l, setup) : NULL;
  e->constants = SP_NEW(&e->arena, const char *, p->constants.count);
  e->constant_bytes = SP_NEW(&e->arena, sp_bytes, p->constants.count);
  for (int i = 0; i < p->constants.count; i++) {
    const sp_plan_constant constant = p->constants.items[i];
    const sp_constant_data_source *source = &constant.def->constant;
    sp_blob *blob = source->data || !hoisted ? source->blob : hoisted[source->setup_result];
    const char *data = blob ? blob->data : source->data;
    sp_stop_if_cancelled(e->arena.context);
    if (blob && !constant.packing) share_blob(e, blob);
    e->constant_bytes[i] = constant.packing ? pack(e, l->arena, constant, data)
                                            : (sp_bytes){data, bytes_of(constant.def)};
    e->constants[i] = e->constant_bytes[i].data;
  }
}

void sp_make_constants(sp_executable *e, const sp_lowering *l) {
  sp_context *context = e->arena.context;
  sp_executable *setup = SP_COPY(l->arena, &(sp_executable){{context}}, 1);
  sp_guard guard;
  if (SP_FAILED(context, &guard)) {
    sp_free_executable(setup);
    sp_fail_again(context);
  }
  make_all(e, l, setup);
  sp_leave(context);
  sp_free_executable(setup);
}
