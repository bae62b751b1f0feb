// A def's axes are put in the order in which its main operand lies in memory, and a contraction's
// in the order that its tiles write. So a convolution's channels stay last through a whole network,
// and elements are transposed only where two layouts meet.
#include "lower/prepare/prepare.h"

enum { NARROW_COLUMNS = 16, LEAST_GATHERED_STRIDE = 3, LEAST_READS = 16 };

// What a def's readers would like.
typedef struct {
  bool feeds_windows;  // A product takes windows of it, perhaps after elementwise ops and padding.
  bool is_windowed;    // Something takes windows of it as it is.
  sp_view reading;     // If an elementwise op is its only reader, how that reads it.
  sp_axes last;  // The axis that comes last in a result or an assembly, if that is its only reader.
} wishes;

// Reorders the def's axes. Returns the view that has the old order.
static sp_view reorder_axes(const sp_graph *g, sp_def *def, const int *order) {
  int inverse[SP_MAX_LOOPS];
  sp_domain shape = {0};
  for (int axis = 0; axis < def->shape->rank; axis++) {
    inverse[order[axis]] = axis;
    sp_append_extent(g, &shape, def->shape->extents[order[axis]]);
  }
  def->shape = sp_make_domain(g, &shape);
  return sp_permute(g, sp_whole(g, def), inverse);
}

// Reorders the loops of a def's operands, and with them the axes that are not reduced.
static sp_view reorder_loops(const sp_graph *g, sp_def *def, const int *order) {
  int axes[SP_MAX_LOOPS] = {0}, count = 0;
  sp_axes reduced = 0;
  for (int loop = 0; loop < def->operands.items[0].domain->rank; loop++) {
    if (def->reduced & SP_AXIS(order[loop])) {
      reduced |= SP_AXIS(loop);
    } else {
      axes[count++] = __builtin_popcount(~def->reduced & (SP_AXIS(order[loop]) - 1));
    }
  }
  def->reduced = reduced;
  for (int i = 0; i < def->operands.count; i++)
    def->operands.items[i] = sp_permute(g, def->operands.items[i], order);
  return reorder_axes(g, def, axes);
}

static int weight_of(sp_view x) {
  if (x.def->kind == SP_DEF_IOTA) return 0;
  return 2 * __builtin_popcount(sp_loops_used(x)) + x.def->has_chosen_layout;
}

// Whether a last loop of this extent would leave many lanes idle.
static bool is_ragged(sp_dim extent) {
  return sp_is_constant(extent) && extent->constant < 4L * NARROW_COLUMNS &&
         extent->constant % NARROW_COLUMNS;
}

// An operand that is read many times, as a depthwise filter is, is copied into the order of the
// loops, so that its vectors need no gathering. One with a value for each group of a few channels
// is repeated for each channel, so that the two loops merge.
static sp_view in_loop_order(sp_graph *g, sp_view x, bool has_channels_last) {
  const int last = (int)x.domain->rank - 1;
  if (last < 0 || x.def->kind == SP_DEF_IOTA || sp_is_packed(x.def->dtype) || sp_has_windows(x))
    return x;
  double strides[SP_MAX_LOOPS];
  sp_estimate_strides(x, strides);
  const bool is_per_group = has_channels_last && last > 0 && strides[last] == 0 &&
                            strides[last - 1] > 0 && is_ragged(x.domain->extents[last]);
  const sp_axes used = sp_loops_used(x) | SP_AXIS(last);
  if ((strides[last] < LEAST_GATHERED_STRIDE && !is_per_group) ||
      sp_estimate(sp_domain_count(g, x.domain, ~used)) < LEAST_READS)
    return x;
  return sp_copy(g, x, used);
}

// A reduction over pixels and a group of a few channels goes down the pixels first, with whole
// vectors of channels.
static void reduce_outer_loops_first(sp_graph *g, sp_def *def) {
  sp_view *x = def->operands.items;
  const int last = (int)x->domain->rank - 1;
  const sp_axes outer = def->reduced & ~SP_AXIS(last);
  if (last < 2 || outer == def->reduced || outer & SP_AXIS(last - 1) ||
      !is_ragged(x->domain->extents[last]) || sp_has_windows(*x) ||
      sp_estimate(sp_domain_count(g, x->domain, outer)) < LEAST_READS)
    return;
  *x = sp_reduce_view(g, def->op, *x, outer);
  def->reduced = SP_AXIS(x->domain->rank - 1);
}

static sp_view follow_main_operand(sp_graph *g, sp_def *def) {
  sp_view main = def->operands.items[0];
  for (int i = 1; i < def->operands.count; i++) {
    if (weight_of(def->operands.items[i]) > weight_of(main)) main = def->operands.items[i];
  }
  if (!weight_of(main)) return (sp_view){0};
  int order[SP_MAX_LOOPS];
  sp_memory_order(main, order);
  def->has_chosen_layout = main.def->has_chosen_layout;
  const sp_view old_order = reorder_loops(g, def, order);
  for (int i = 0; i < def->operands.count; i++)
    def->operands.items[i] = in_loop_order(g, def->operands.items[i], def->has_chosen_layout);
  if (def->kind == SP_DEF_REDUCE && !def->may_fuse_product) reduce_outer_loops_first(g, def);
  return old_order;
}

static bool is_transposed(sp_view x, const double *strides) {
  for (int loop = 0; loop + 1 < x.domain->rank; loop++) {
    if (strides[loop] == 1 && strides[x.domain->rank - 1] >= NARROW_COLUMNS) return true;
  }
  return false;
}

static sp_view follow_largest_piece(const sp_graph *g, sp_def *def, wishes wanted) {
  int largest = -1, order[SP_MAX_LOOPS];
  double most = 0, from[SP_MAX_LOOPS], strides[SP_MAX_LOOPS] = {0};
  for (int i = 0; i < def->pieces.count; i++) {
    const sp_view x = def->operands.items[i];
    double count = sp_estimate(sp_domain_count(g, x.domain, sp_loops_used(x)));
    if (count <= most) continue;
    most = count;
    largest = i;
  }
  if (largest < 0) return (sp_view){0};
  const sp_view main = def->operands.items[largest];
  sp_estimate_strides(main, from);
  // An image that comes with its channels last keeps them there when it is padded.
  if (!main.def->has_chosen_layout && !(wanted.is_windowed && is_transposed(main, from)))
    return (sp_view){0};
  for (int axis = 0; axis < def->shape->rank; axis++) {
    sp_axes loops = sp_loops_in(def->pieces.items[largest].index[axis]);
    if (loops) strides[axis] = from[31 - __builtin_clz(loops)];  // The innermost of merged ones.
  }
  sp_order_by_strides(def->shape, strides, order);
  for (int i = 0; i < def->pieces.count; i++) {
    const sp_affine **index = SP_NEW(g->arena, const sp_affine *, def->shape->rank);
    for (int axis = 0; axis < def->shape->rank; axis++)
      index[axis] = def->pieces.items[i].index[order[axis]];
    def->pieces.items[i].index = index;
  }
  def->has_chosen_layout = true;
  return reorder_axes(g, def, order);
}

// A lookup of short rows, such as a bias for each head, takes the order in which it is read.
static bool find_reading_strides(const sp_def *def, sp_view reading, double *strides) {
  const int rank = (int)def->shape->rank;
  if (!reading.def || !rank || sp_estimate(def->shape->extents[rank - 1]) > 2 * NARROW_COLUMNS)
    return false;
  for (int axis = 0; axis < rank; axis++)
    strides[axis] = __builtin_clz(sp_loops_in(reading.index[axis]) | 1);
  return true;
}

static sp_view follow_gathered_source(const sp_graph *g, sp_def *def, wishes wanted) {
  sp_view *x = def->operands.items;
  const int rank = (int)def->shape->rank;
  double strides[SP_MAX_LOOPS];
  int order[SP_MAX_LOOPS];
  def->has_chosen_layout = x->def->has_chosen_layout;
  if (def->has_chosen_layout) {
    sp_estimate_strides(x[0], strides);
    for (int loop = 0; loop < rank; loop++) {
      if (strides[loop] == 0) strides[loop] = strides[rank];
    }
  } else if (!find_reading_strides(def, wanted.reading, strides)) {
    return (sp_view){0};
  }
  sp_order_by_strides(def->shape, strides, order);
  order[rank] = rank;
  for (int i = 0; i < 2; i++) x[i] = sp_permute(g, x[i], order);
  return reorder_axes(g, def, order);
}

// ---- Contractions

typedef struct {
  sp_view view;
  sp_axes own;  // The loops of the result that only this operand has.
  double count;
  bool is_contiguous;  // Along one of those.
} side;

static side describe_side(const sp_graph *g, const sp_def *def, int which) {
  side s = {def->operands.items[which]};
  double strides[SP_MAX_LOOPS];
  s.own = sp_loops_used(s.view) & ~sp_loops_used(def->operands.items[!which]) & ~def->reduced;
  s.count = sp_estimate(sp_domain_count(g, s.view.domain, s.own));
  sp_estimate_strides(s.view, strides);
  for (int loop = 0; loop < s.view.domain->rank; loop++)
    s.is_contiguous |= s.own & SP_AXIS(loop) && strides[loop] == 1;
  return s;
}

// Windows over an image whose channels are last would be transposed, again for each tap.
static bool is_hard_to_pack(const side *s) {
  return s->view.def->has_chosen_layout && !s->is_contiguous && sp_has_windows(s->view);
}

// Vectors run along the columns, which are B's. A is read where it lies, so it is the side whose
// copy would cost most: windows, or anything beside a weight that is packed once.
// Windows over the result are read fastest with its channels last.
static bool first_is_better_as_b(const side *first, const side *second, wishes wanted) {
  if (is_hard_to_pack(first) != is_hard_to_pack(second)) return is_hard_to_pack(second);
  if (first->count < NARROW_COLUMNS && first->count < second->count) return false;
  if (second->count < NARROW_COLUMNS && second->count < first->count) return true;
  if (sp_is_fixed_constant(first->view) != sp_is_fixed_constant(second->view))
    return sp_is_fixed_constant(first->view);
  if (sp_has_windows(first->view) != sp_has_windows(second->view))
    return sp_has_windows(second->view);
  if (wanted.feeds_windows && __builtin_popcount(first->own) == 1 &&
      __builtin_popcount(second->own) > 1)
    return true;
  if (wanted.last & first->own && first->is_contiguous) return true;
  return second->view.def->has_chosen_layout && !second->is_contiguous;
}

static int append_in_memory_order(int *order, int count, sp_view view, sp_axes loops) {
  int all[SP_MAX_LOOPS];
  sp_memory_order(view, all);
  for (int i = 0; i < view.domain->rank; i++) {
    if (loops & SP_AXIS(all[i])) order[count++] = all[i];
  }
  return count;
}

static sp_axes loops_of_axes(const sp_def *def, sp_axes axes) {
  sp_axes loops = 0;
  for (int loop = 0, axis = 0; axis < def->shape->rank; loop++) {
    if (!(def->reduced & SP_AXIS(loop)) && axes & SP_AXIS(axis++)) loops |= SP_AXIS(loop);
  }
  return loops;
}

static sp_view orient(const sp_graph *g, sp_def *def, wishes wanted) {
  wanted.last = loops_of_axes(def, wanted.last);
  const side sides[] = {describe_side(g, def, 0), describe_side(g, def, 1)};
  const bool swaps =
      def->method == SP_BY_TILES && first_is_better_as_b(&sides[0], &sides[1], wanted);
  const side *a = &sides[swaps], *b = &sides[!swaps];
  const sp_axes batch = sp_all_loops(a->view.domain) & ~(a->own | b->own | def->reduced);
  int order[SP_MAX_LOOPS] = {0}, count = 0;
  for (int loop = 0; loop < a->view.domain->rank; loop++) {
    if (batch & SP_AXIS(loop)) order[count++] = loop;
  }
  count = append_in_memory_order(order, count, a->view, a->own);
  count = append_in_memory_order(order, count, b->view, b->own);
  sp_axes blocks = 0;  // Terms that share a scale come together.
  for (int i = SP_OF_SCALE; i < def->operands.count; i++)
    blocks |= sp_loops_used(def->operands.items[i]);
  const sp_view leader =
      sp_is_fixed_constant(b->view) || def->method != SP_BY_TILES ? a->view : b->view;
  count = append_in_memory_order(order, count, leader, def->reduced & blocks);
  append_in_memory_order(order, count, leader, def->reduced & ~blocks);
  def->operands.items[0] = a->view;
  def->operands.items[1] = b->view;
  def->batch_loops = __builtin_popcount(batch);
  def->row_loops = __builtin_popcount(a->own);
  def->column_loops = __builtin_popcount(b->own);
  def->has_chosen_layout |= swaps;
  return reorder_loops(g, def, order);
}

static sp_view lay_out(sp_graph *g, sp_def *def, void *all_wishes) {
  const wishes wanted = ((const wishes *)all_wishes)[def->id];
  switch (def->kind) {
    case SP_DEF_MAP:
    case SP_DEF_REDUCE: return follow_main_operand(g, def);
    case SP_DEF_ASSEMBLE: return follow_largest_piece(g, def, wanted);
    case SP_DEF_GATHER: return follow_gathered_source(g, def, wanted);
    case SP_DEF_CONTRACT: return orient(g, def, wanted);
    default: return (sp_view){0};
  }
}

// `loops` are those of the view that its reader stores contiguously.
static void wish_last(wishes *all, sp_view x, sp_axes loops) {
  for (int axis = 0; x.def->uses == 1 && axis < x.def->shape->rank; axis++) {
    if (sp_loops_in(x.index[axis]) & loops) all[x.def->id].last |= SP_AXIS(axis);
  }
}

static wishes *find_wishes(const sp_graph *g) {
  wishes *all = SP_NEW(g->arena, wishes, g->defs.count);
  for (int i = 0; i < g->results.count; i++) {
    const sp_view x = g->results.items[i];
    if (x.domain->rank) wish_last(all, x, SP_AXIS(x.domain->rank - 1));
  }
  for (int i = g->defs.count - 1; i >= 0; i--) {
    const sp_def *def = g->defs.items[i];
    const bool passes_on = def->kind == SP_DEF_MAP || def->kind == SP_DEF_ASSEMBLE;
    const bool multiplies = def->kind == SP_DEF_MAP && def->op == SP_OP_MUL;
    for (int j = 0; j < def->operands.count; j++) {
      const sp_view x = def->operands.items[j];
      const bool has_windows = sp_has_windows(x);
      if (def->kind == SP_DEF_ASSEMBLE && def->shape->rank)
        wish_last(all, x, sp_loops_in(def->pieces.items[j].index[def->shape->rank - 1]));
      if (def->kind == SP_DEF_MAP && x.def->uses == 1) all[x.def->id].reading = x;
      all[x.def->id].is_windowed |= has_windows;
      all[x.def->id].feeds_windows |=
          (passes_on && all[i].feeds_windows) || (multiplies && has_windows);
    }
  }
  return all;
}

void sp_choose_layouts(sp_graph *g) { sp_rewrite(g, lay_out, find_wishes(g)); }
