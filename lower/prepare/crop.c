#include "lower/prepare/prepare.h"

// The range of each axis that holds all that is read of a def. A NULL count is the whole axis.
typedef struct {
  bool is_read;
  sp_dim starts[SP_MAX_LOOPS], counts[SP_MAX_LOOPS];
} read_box;

static bool can_crop(const sp_def *def) {
  return def->kind == SP_DEF_SORT || def->kind == SP_DEF_FOLD;
}

// A size from a later stage is not known when the def is computed.
static void note_read(const sp_graph *g, read_box **boxes, sp_view view, int stage) {
  if (!can_crop(view.def)) return;
  read_box **box = &boxes[view.def->id];
  if (!*box) *box = SP_NEW(g->arena, read_box, 1);
  for (int axis = 0; axis < view.def->shape->rank; axis++) {
    const sp_affine *index = view.index[axis];
    const sp_axes loops = sp_loops_in(index);
    const int loop = loops ? __builtin_ctz(loops) : 0;
    sp_dim start = sp_or_zero(g, index->offset),
           count = loops ? view.domain->extents[loop] : sp_int_dim(g, 1);
    bool is_range = !loops || (loops == SP_AXIS(loop) && sp_dim_is(index->steps[loop], 1));
    bool is_known = stage == view.def->stage || (!start->from_data && !count->from_data);
    sp_dim *starts = (*box)->starts, *counts = (*box)->counts;
    if (!is_range || !is_known || ((*box)->is_read && !counts[axis])) {
      count = NULL;
    } else if ((*box)->is_read) {
      sp_dim end = sp_dim_max(sp_dim_add(start, count), sp_dim_add(starts[axis], counts[axis]));
      start = sp_dim_min(start, starts[axis]);
      count = sp_dim_sub(end, start);
    }
    starts[axis] = start;
    counts[axis] = count;
  }
  (*box)->is_read = true;
}

static sp_view crop(sp_graph *g, sp_def *def, void *data) {
  const read_box *box = can_crop(def) ? ((read_box **)data)[def->id] : NULL;
  if (!box) return (sp_view){0};
  const sp_domain *whole = def->shape;
  const sp_affine **index = sp_identity_index(g, (int)whole->rank);
  for (int i = 0; i < (def->kind == SP_DEF_SORT ? 1 : def->windows.count); i++) {
    const int axis = def->kind == SP_DEF_SORT ? def->axis : def->windows.items[i].axis;
    if (!box->counts[axis]) continue;
    *(def->kind == SP_DEF_SORT ? &def->start : &def->windows.items[i].start) = box->starts[axis];
    def->shape = sp_with_extent(g, def->shape, axis, box->counts[axis]);
    index[axis] = sp_along(g, axis, sp_int_dim(g, 1), sp_dim_sub(0, box->starts[axis]));
  }
  return sp_reindex(g, (sp_view){def, def->shape, sp_identity_index(g, (int)whole->rank)}, whole,
                    index);
}

void sp_crop(sp_graph *g) {
  read_box **boxes = SP_NEW(g->arena, read_box *, g->defs.count);
  for (int i = 0; i < g->defs.count; i++) {
    const sp_def *reader = g->defs.items[i];
    for (int j = 0; j < reader->operands.count; j++)
      note_read(g, boxes, reader->operands.items[j], reader->stage);
  }
  for (int i = 0; i < g->results.count; i++)
    note_read(g, boxes, g->results.items[i], g->result_stages.items[i]);
  sp_rewrite(g, crop, boxes);
}
