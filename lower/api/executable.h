// A plan with its kernels loaded and its constants made: what the executor needs, and no more.
#pragma once

#include <pthread.h>

#include "base/file.h"
#include "lower/backend/backend.h"
#include "lower/host/workspace.h"
#include "lower/pipeline.h"

typedef struct sp_executable {
  sp_arena arena;
  const sp_back_end *back_end;
  const sp_prebuilt *prebuilt;
  sp_loaded_code code;
  sp_plan plan;
  const char **constants;
  sp_bytes *constant_bytes;
  SP_ARRAY(sp_blob *) blobs;  // It holds a reference to each.
  SP_ARRAY(struct sp_late_packing) late;
  atomic_int unpacked;  // How many of those, at the end, still wait for the first run.
  const sp_node **opaque_calls;
  int is_updating;  // As in the planner.
  sp_spare_workspace spare_workspace;
  // For the profiler, whose instructions and slots follow the plan's.
  sp_launch_note *notes;
  int launch_count, all_instructions, all_slots;
} sp_executable;

// executable.c. One that is all zeros but for its arena's context may be freed.
void sp_link(sp_executable *e, const sp_lowering *l, const sp_back_end *back_end);
void sp_free_executable(sp_executable *e);

// constants.c: runs the setup graph, and packs weights.
void sp_make_constants(sp_executable *e, const sp_lowering *l);
// Before a run: packs the weights that were left for the first, holding `turn` meanwhile.
void sp_finish_constants(sp_executable *e, sp_context *context, pthread_mutex_t *turn);
