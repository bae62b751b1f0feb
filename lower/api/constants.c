// The constants of an executable: weights as they are, hoisted values, and packed weights.
#include <string.h>

#include "base/cancel.h"
#include "lower/api/executable.h"
#include "lower/backend/weights.h"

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

// The results of every body's setup graph follow those of the program's own.
static sp_blob **run_setups(const sp_lowering *l, sp_executable *e) {
  SP_ARRAY(sp_blob *) all = {0};
  for (; l; l = l->next) {
    if (!l->setup.results.count) continue;
    sp_blob **results = run_setup(l, e);
    for (int i = 0; i < l->graph.defs.count; i++)
      l->graph.defs.items[i]->constant.setup_result += all.count;
    for (int i = 0; i < l->setup.results.count; i++) SP_PUSH(l->arena, &all, results[i]);
  }
  return all.items;
}

// ---- Packing

// Packed weights share one block, so that most of them lie in huge pages.
typedef struct {
  sp_executable *executable;
  char *next;
  size_t left;
} slab;

static slab make_slab(sp_executable *e, const sp_planner *p) {
  slab s = {e};
  for (int i = 0; i < p->constants.count; i++) {
    const sp_packing *packing = p->constants.items[i].packing;
    if (packing)
      s.left += (size_t)sp_checked_multiply(e->arena.context, packing->matrix_bytes,
                                            packing->batch.count);
  }
  s.next = new_blob(e, s.left);
  sp_ask_for_huge_pages(s.next, s.left);
  return s;
}

static char *allocate_packed(void *user, size_t bytes) {
  slab *s = user;
  bytes = (size_t)round_up((i64)bytes, PLAN_ALIGNMENT);
  if (bytes > s->left) return new_blob(s->executable, bytes);  // Residuals took its room.
  s->left -= bytes;
  return (s->next += bytes) - bytes;
}

static sp_blob *blob_of(const sp_def *def, sp_blob *const *hoisted) {
  return def->constant.data || !hoisted ? def->constant.blob : hoisted[def->constant.setup_result];
}

static const char *data_of(const sp_def *def, sp_blob *const *hoisted) {
  const sp_blob *blob = blob_of(def, hoisted);
  return blob ? blob->data : def->constant.data;
}

static sp_packing_job packing_job(const sp_executable *e, sp_arena *scratch,
                                  const sp_packing *packing, sp_blob *const *hoisted) {
  sp_packing_job job = {scratch, e->prebuilt, packing};
  for (int i = 0; i < SP_PACKED_PARTS && packing->parts[i]; i++) {
    const sp_def *def = packing->parts[i];
    const bool is_number = def->kind == SP_DEF_NUMBER;
    job.parts[i] = (sp_tensor){def->dtype, .data = is_number ? SP_NEW(scratch, sp_number, 1)
                                                             : (void *)data_of(def, hoisted)};
    if (is_number) sp_store(&job.parts[i], 0, def->number);
  }
  return job;
}

static sp_bytes pack(slab *s, sp_packing_job job) {
  job.allocate = allocate_packed;
  job.user = s;
  return sp_pack_weights(&job);
}

// ---- A large model's floats are packed by its first run. By then the host may have freed the
// function, and each weight goes as soon as it is packed, so they are never all there twice.

enum { LARGE_MODEL_BYTES = 1 << 27 };

struct sp_late_packing {
  sp_packing packing;
  sp_packing_job job;
  int blob;  // Its place among the executable's.
};

static char *give_room(void *room, size_t bytes) { return room; }

static sp_bytes pack_later(slab *s, sp_packing_job job, sp_blob *blob) {
  sp_executable *e = s->executable;
  const size_t bytes = (size_t)(job.packing->matrix_bytes * job.packing->batch.count);
  job.allocate = give_room;
  job.user = allocate_packed(s, bytes);
  SP_PUSH(&e->arena, &e->late, (struct sp_late_packing){*job.packing, job, e->blobs.count});
  share_blob(e, blob);
  atomic_store(&e->unpacked, e->late.count);
  return (sp_bytes){job.user, bytes};
}

static void pack_late_weights(sp_arena *scratch, void *executable) {
  sp_executable *e = executable;
  for (int left = atomic_load(&e->unpacked); left; atomic_store(&e->unpacked, --left)) {
    struct sp_late_packing *late = &e->late.items[e->late.count - left];
    late->job.scratch = scratch;
    late->job.packing = &late->packing;
    sp_pack_weights(&late->job);
    sp_release_blob(scratch->context, e->blobs.items[late->blob]);
    e->blobs.items[late->blob] = NULL;
  }
}

void sp_finish_constants(sp_executable *e, sp_context *context, pthread_mutex_t *turn) {
  if (!atomic_load(&e->unpacked)) return;
  sp_guard guard;
  pthread_mutex_lock(turn);
  if (SP_FAILED(context, &guard)) {
    pthread_mutex_unlock(turn);
    sp_fail_again(context);
  }
  sp_with_arena(context, pack_late_weights, e);
  sp_leave(context);
  pthread_mutex_unlock(turn);
}

// ---- All of them

static void make_all(sp_executable *e, const sp_lowering *l, sp_executable *setup) {
  const sp_planner *p = &l->planner;
  sp_blob **hoisted = run_setups(l, setup);
  e->constants = SP_NEW(&e->arena, const char *, p->constants.count);
  e->constant_bytes = SP_NEW(&e->arena, sp_bytes, p->constants.count);
  slab packed = make_slab(e, p);
  const bool packs_late = e->back_end && !l->graph.is_setup && packed.left > LARGE_MODEL_BYTES;
  for (int i = 0; i < p->constants.count; i++) {
    const sp_plan_constant constant = p->constants.items[i];
    sp_blob *blob = blob_of(constant.def, hoisted);
    sp_stop_if_cancelled(e->arena.context);
    if (constant.packing) {
      const sp_packing_job job = packing_job(e, l->arena, constant.packing, hoisted);
      const bool waits = packs_late && blob && constant.packing->form == B_IN_PANELS;
      e->constant_bytes[i] = waits ? pack_later(&packed, job, blob) : pack(&packed, job);
    } else {
      if (blob) share_blob(e, blob);
      e->constant_bytes[i] = (sp_bytes){data_of(constant.def, hoisted), bytes_of(constant.def)};
    }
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
