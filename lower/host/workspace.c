#include "lower/host/workspace.h"

#include <sys/mman.h>

// Sizes that go up and down, as batches do, must not cost an allocation and its page faults each
// time. So a workspace goes only if it is large, and a run of runs used under a quarter of it.
enum { ALWAYS_KEPT_BYTES = 1 << 20, SMALL_SHARE = 4, SMALL_RUNS_BEFORE_RELEASE = 8 };

struct sp_workspace {
  size_t size, used;
  int small_runs;
  _Alignas(16) char bytes[];
};

void sp_ask_for_huge_pages(void *memory, size_t bytes) {
  const size_t huge = (size_t)2 << 20, skipped = -(uintptr_t)memory % huge;
  if (bytes >= skipped + huge)
    madvise((char *)memory + skipped, (bytes - skipped) & -huge, MADV_HUGEPAGE);
}

void *sp_take_workspace(sp_context *context, sp_spare_workspace *spare, size_t bytes,
                        sp_workspace **taken) {
  sp_workspace *workspace = atomic_exchange(spare, NULL);
  if (!workspace || workspace->size < bytes) {
    sp_release(context, workspace);
    workspace = sp_allocate(context, sizeof *workspace + bytes);
    sp_ask_for_huge_pages(workspace, bytes);
    *workspace = (sp_workspace){.size = bytes};
  }
  workspace->used = bytes;
  *taken = workspace;
  return workspace->bytes;
}

void sp_return_workspace(sp_context *context, sp_spare_workspace *spare, sp_workspace *taken) {
  if (!taken && atomic_load_explicit(spare, memory_order_relaxed))
    taken = atomic_exchange(spare, NULL);
  if (!taken) return;
  bool is_oversized = taken->size > ALWAYS_KEPT_BYTES && taken->used < taken->size / SMALL_SHARE;
  taken->small_runs = is_oversized ? taken->small_runs + 1 : 0;
  taken->used = 0;
  if (taken->small_runs < SMALL_RUNS_BEFORE_RELEASE) taken = atomic_exchange(spare, taken);
  sp_release(context, taken);
}

void sp_free_workspace(sp_context *context, sp_spare_workspace *spare) {
  sp_release(context, atomic_exchange(spare, NULL));
}
