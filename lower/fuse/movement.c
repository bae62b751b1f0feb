// Movement costs nothing: it becomes index arithmetic, or other strides over the same memory.
#include <string.h>

#include "lower/fuse/ir.h"

bool sp_is_movement(const sp_node *node) {
  return (node->op->spec.only_moves && !sp_is_op(node, "concat")) ||
         sp_is_op(node, "stop_gradient");
}

static void add_scaled(sp_dim *sum, sp_dim term, sp_dim scale) {
  if (!term) return;
  term = sp_dim_is(scale, 1) ? term : sp_dim_mul(term, scale);
  *sum = *sum ? sp_dim_add(*sum, term) : term;
  if (sp_dim_is(*sum, 0)) *sum = NULL;
}

void sp_add_scaled_index(sp_affine *sum, const sp_affine *index, sp_dim scale) {
  add_scaled(&sum->offset, index->offset, scale);
  for (int loop = 0; loop < SP_MAX_RANK; loop++)
    add_scaled(&sum->steps[loop], index->steps[loop], scale);
}

sp_affine sp_address_in(const sp_view *view, int rank, const sp_affine *index) {
  sp_affine address = {sp_dim_is(view->offset, 0) ? NULL : view->offset};
  for (int axis = 0; axis < rank; axis++)
    sp_add_scaled_index(&address, &index[axis], view->strides[axis]);
  return address;
}

// A dim that may or may not be 1 gets a stride that is 0 or 1 at run time.
void sp_broadcast_index(sp_value operand, sp_value result, const sp_affine *index,
                        sp_affine *operand_index) {
  sp_function *f = operand->function;
  for (int axis = 0, extra = result->rank - operand->rank; axis < operand->rank; axis++) {
    sp_dim size = sp_size(operand, axis), one = sp_size_of(f, 1);
    bool is_same = !sp_dim_is(size, 1) && sp_same_dim(size, sp_size(result, axis + extra));
    operand_index[axis] = (sp_affine){0};
    sp_add_scaled_index(&operand_index[axis], &index[axis + extra],
                        is_same ? one : sp_dim_select(sp_dim_eq(size, 1), sp_size_of(f, 0), one));
  }
}

// A reshape maps runs of axes to runs of axes with the same count of elements.
typedef struct {
  int count;
  int ends[2][SP_MAX_RANK + 1];
} runs;

static runs match_runs(sp_value from, sp_value to) {
  runs r = {0};
  sp_dim before[SP_MAX_RANK + 1], product = before[0] = sp_size_of(from->function, 1);
  for (int j = 0; j < to->rank; j++) before[j + 1] = sp_dim_mul(before[j], sp_size(to, j));
  for (int i = 0, next = 0; i + 1 < from->rank; i++) {
    product = sp_dim_mul(product, sp_size(from, i));
    for (int j = next; j <= to->rank; j++) {
      if (before[j] != product) continue;
      r.ends[0][r.count] = i + 1;
      r.ends[1][r.count++] = next = j;
      break;
    }
  }
  r.ends[0][r.count] = from->rank;
  r.ends[1][r.count++] = to->rank;
  return r;
}

static int run_start(const runs *r, int side, int run) { return run ? r->ends[side][run - 1] : 0; }

// The last axis of a run whose dim is not 1, or -1. `others` hears whether there is another.
static int last_real_axis(sp_value x, const runs *r, int run, bool *others) {
  int last = -1;
  for (int axis = run_start(r, 0, run); axis < r->ends[0][run]; axis++) {
    if (sp_dim_is(sp_size(x, axis), 1)) continue;
    *others |= last >= 0;
    last = axis;
  }
  return last;
}

bool sp_joins_axes(sp_value from, sp_value to) {
  runs r = match_runs(from, to);
  bool joins = false;
  for (int run = 0; run < r.count; run++) last_real_axis(from, &r, run, &joins);
  return joins;
}

static bool map_reshape(sp_value from, sp_value to, const sp_affine *index, sp_affine *out) {
  runs r = match_runs(from, to);
  bool joins = false;
  for (int run = 0; run < r.count; run++) {
    int axis = last_real_axis(from, &r, run, &joins);
    sp_dim scale = sp_size_of(from->function, 1);
    for (int j = r.ends[1][run] - 1; axis >= 0 && j >= run_start(&r, 1, run); j--) {
      sp_add_scaled_index(&out[axis], &index[j], scale);
      scale = sp_dim_mul(scale, sp_size(to, j));
    }
  }
  return !joins;
}

void sp_slice_steps(const sp_node *node, sp_dim *starts, sp_dim *steps) {
  sp_function *f = node->function;
  sp_value x = node->operands.items[0];
  for (int axis = 0; axis < x->rank; axis++) {
    starts[axis] = sp_size_of(f, 0);
    steps[axis] = sp_size_of(f, 1);
  }
  if (sp_is_op(node, "get_slice")) starts[0] = sp_size_attr(node, "index");
  const sp_arg *axes = sp_node_find_arg(node, "axes");
  for (int i = 0; axes && i < axes->count; i++) {
    int axis = (int)axes->as.items[i].as.integer;
    sp_dim start = sp_attr(node, "starts")->as.items[i].as.dim;
    starts[axis] = start ? start : sp_dim_sub(sp_size(x, axis), 1);
    if (sp_has(node, "steps")) steps[axis] = sp_attr(node, "steps")->as.items[i].as.dim;
  }
}

static void map_windows(const sp_node *node, int rank, const sp_affine *index, sp_affine *out) {
  int axis = (int)sp_int_attr(node, "axis");
  for (int i = 0; i < rank; i++) {
    if (i != axis) out[i] = index[i + (i > axis)];
  }
  sp_add_scaled_index(&out[axis], &index[axis], sp_size_attr(node, "step"));
  sp_add_scaled_index(&out[axis], &index[axis + 1], sp_size_attr(node, "dilation"));
}

bool sp_map_index(const sp_node *node, const sp_affine *index, sp_affine *operand_index) {
  sp_value x = node->operands.items[0], y = node->results.items[0];
  memset(operand_index, 0, (size_t)x->rank * sizeof *operand_index);
  if (sp_is_op(node, "reshape")) return map_reshape(x, y, index, operand_index);
  if (sp_is_op(node, "transpose")) {
    for (int axis = 0; axis < y->rank; axis++)
      operand_index[sp_attr(node, "perm")->as.items[axis].as.integer] = index[axis];
  } else if (sp_is_op(node, "unfold")) {
    map_windows(node, x->rank, index, operand_index);
  } else if (sp_is_op(node, "expand")) {
    sp_broadcast_index(x, y, index, operand_index);
  } else {
    sp_dim starts[SP_MAX_RANK] = {0}, steps[SP_MAX_RANK] = {0};
    sp_slice_steps(node, starts, steps);
    for (int axis = 0; axis < x->rank; axis++) {
      operand_index[axis].offset = sp_dim_is(starts[axis], 0) ? NULL : starts[axis];
      sp_add_scaled_index(&operand_index[axis], &index[axis], steps[axis]);
    }
  }
  return true;
}

static sp_view *new_view(sp_arena *arena, sp_region *region, sp_dim offset, int rank) {
  sp_view view = {region, offset, SP_NEW(arena, sp_dim, rank)};
  return SP_COPY(arena, &view, 1);
}

static void set_dense_strides(sp_view *view, sp_value value, int first, int end, sp_dim stride) {
  for (int axis = end - 1; axis >= first; axis--) {
    view->strides[axis] = stride;
    if (axis > first) stride = sp_dim_mul(stride, sp_size(value, axis));
  }
}

sp_view *sp_dense_view(sp_arena *arena, sp_region *region, sp_value value) {
  sp_view *view = new_view(arena, region, sp_size_of(value->function, 0), value->rank);
  set_dense_strides(view, value, 0, value->rank, sp_size_of(value->function, 1));
  return view;
}

static bool is_contiguous(const sp_view *view, sp_value value, int first, int end, sp_dim stride) {
  for (int axis = end - 1; axis >= first; axis--) {
    if (!sp_dim_is(sp_size(value, axis), 1) && view->strides[axis] != stride) return false;
    stride = sp_dim_mul(stride, sp_size(value, axis));
  }
  return true;
}

bool sp_is_dense(const sp_view *view, sp_value value) {
  return is_contiguous(view, value, 0, value->rank, sp_size_of(value->function, 1));
}

sp_view *sp_reshaped_view(sp_arena *arena, const sp_view *view, sp_value from, sp_value to) {
  runs r = match_runs(from, to);
  sp_view *result = new_view(arena, view->region, view->offset, to->rank);
  for (int run = 0; run < r.count; run++) {
    int axis = last_real_axis(from, &r, run, &(bool){false});
    sp_dim stride = axis >= 0 ? view->strides[axis] : sp_size_of(from->function, 1);
    if (!is_contiguous(view, from, run_start(&r, 0, run), r.ends[0][run], stride)) return NULL;
    set_dense_strides(result, to, run_start(&r, 1, run), r.ends[1][run], stride);
  }
  return result;
}

sp_view *sp_moved_view(sp_arena *arena, const sp_node *node, const sp_view *operand) {
  sp_value x = node->operands.items[0], y = node->results.items[0];
  if (sp_is_op(node, "reshape")) return sp_reshaped_view(arena, operand, x, y);
  sp_affine index[SP_MAX_RANK] = {{0}}, operand_index[SP_MAX_RANK] = {{0}};
  sp_dim zero = sp_size_of(x->function, 0);
  for (int axis = 0; axis < y->rank; axis++) {
    index[axis].steps[axis] = sp_size_of(x->function, 1);
  }
  sp_map_index(node, index, operand_index);
  sp_affine address = sp_address_in(operand, x->rank, operand_index);
  sp_view *view = new_view(arena, operand->region, address.offset ? address.offset : zero, y->rank);
  for (int axis = 0; axis < y->rank; axis++)
    view->strides[axis] = address.steps[axis] ? address.steps[axis] : zero;
  return view;
}
