// Copies a contraction's weights, once, into the form that its routine reads.
#pragma once

#include "base/file.h"
#include "lower/backend/prebuilt.h"
#include "lower/plan/planner.h"

typedef struct {
  sp_arena *scratch;
  const sp_prebuilt *prebuilt;
  const sp_packing *packing;
  sp_tensor parts[SP_PACKED_PARTS];  // All elements of each.
  // Returns memory for the result, which need not be cleared.
  char *(*allocate)(void *user, size_t bytes);
  void *user;
} sp_packing_job;

sp_bytes sp_pack_weights(const sp_packing_job *job);
