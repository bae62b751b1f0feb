// A B that many blocks of rows read is packed whole, and then read as a weight is.
#pragma once

#include "lower/runtime/routines/blocking.h"

enum { PACKED_COLUMNS = 256, PACKED_TERMS = 128 };  // At a time.

typedef struct {
  const contraction *job;
  char *panels;
  i64 across, blocks;
} packing_job;

static void pack_share(const sp_worker *w, const void *data, int share, int shares) {
  const packing_job *packing = data;
  const contraction *job = packing->job;
  const i64 stride = panel_stride(job->depth.count),
            end = share_start(packing->blocks, share + 1, shares);
  i64 depth_offsets[PACKED_TERMS], column_offsets[PACKED_COLUMNS];
  (void)w;
  for (i64 i = share_start(packing->blocks, share, shares); i < end; i++) {
    const i64 j = i % packing->across * PACKED_COLUMNS, k = i / packing->across * PACKED_TERMS;
    const sp_scattered_block block = {.at = job->pointers[OF_B],
                                      .depth_offsets = depth_offsets,
                                      .column_offsets = column_offsets,
                                      .depth = least(PACKED_TERMS, job->depth.count - k),
                                      .columns = least(PACKED_COLUMNS, job->columns.count - j),
                                      .element_bytes = job->bytes};
    list_offsets(&job->depth, OF_B, k, block.depth, depth_offsets);
    list_offsets(&job->columns, OF_B, j, block.columns, column_offsets);
    pack_panels(packing->panels + j * job->bytes / PANEL_BYTES * stride + k * PANEL_BYTES, stride,
                &block);
  }
}

static void pack_whole_b(const sp_worker *w, const contraction *job, char *panels) {
  packing_job packing = {
      .job = job, .panels = panels, .across = divide_up(job->columns.count, PACKED_COLUMNS)};
  packing.blocks = packing.across * divide_up(job->depth.count, PACKED_TERMS);
  const double operations = (double)job->columns.count * (double)job->depth.count / 2;
  share_out(w, count_shares(w, operations, packing.blocks), pack_share, &packing);
}

// The worker as it would be if its chain's tile could see every key.
static sp_worker with_all_keys(const sp_worker *w, i64 *first, i64 *last) {
  const int keys = w->chain->axes.count;
  for (int axis = 0; axis < keys; axis++)
    first[axis] = w->tile_first[axis], last[axis] = w->tile_last[axis];
  first[keys] = 0;
  last[keys] = w->slots[w->chain->keys];
  sp_worker all_keys = *w;
  all_keys.tile_first = first;
  all_keys.tile_last = last;
  return all_keys;
}

// The tiles of a chain meet the same B one after another, as attention's do a head's keys. So it
// stays packed until a tile wants another. Returns where the keys that this tile sees start.
static char *keep_for_chain(const sp_worker *w, contraction *job, char *panels) {
  const sp_contraction_launch *record = job->record;
  i64 first[MOST_LOOPS], last[MOST_LOOPS];
  const sp_worker all_keys = with_all_keys(w, first, last);
  contraction whole;
  read_contraction(&all_keys, record, &whole);
  char **const source = (char **)pointer_at(w, record->whole_b.source);
  if (*source != whole.pointers[OF_B]) pack_whole_b(w, &whole, panels);
  *source = whole.pointers[OF_B];
  job->packed_depth = whole.depth.count;
  const i64 column = loop_first(w, RECORDS(w, sp_plan_axis, record->columns)->loop);
  const i64 term = loop_first(w, RECORDS(w, sp_plan_axis, record->depth)->loop);
  return panels + column * job->bytes / PANEL_BYTES * panel_stride(job->packed_depth) +
         term * PANEL_BYTES;
}

static void use_whole_b_if_planned(const sp_worker *w, contraction *job) {
  const sp_whole_b *planned = &job->record->whole_b;
  if (!w->slots[planned->is_used] || job->batch.count > 1 ||
      (job->source != B_NEEDS_PACKING && job->source != B_SWAPS_WITH_A))
    return;
  char *const panels = pointer_at(w, planned->panels);
  if (!w->chain) pack_whole_b(w, job, panels);
  job->pointers[OF_B] = w->chain ? keep_for_chain(w, job, panels) : panels;
  job->source = B_IS_PACKED;
}
