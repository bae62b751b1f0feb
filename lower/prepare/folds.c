// A fold adds window position p, tap k, into element step * p + dilation * k of its result.
#include "lower/prepare/prepare.h"

enum { MOST_PIECES = 64 };

static sp_axes tap_loops(const sp_def *fold) {
  sp_axes taps = 0;
  for (int i = 0; i < fold->windows.count; i++) taps |= SP_AXIS(fold->windows.items[i].tap_loop);
  return taps;
}

static sp_dim extent_of(const sp_def *fold, int loop) {
  return fold->operands.items[0].domain->extents[loop];
}

// ---- Of a contraction: the transposed convolution, as plain ones
//
// Element u = step * q + phase of the result takes the taps k with dilation * k = u (mod step),
// which are evenly spaced, from position (u - dilation * k) / step. So each phase is a convolution
// of the padded positions with some of the taps, and nothing the size of the windows is ever
// stored.

typedef struct {
  int64_t step, dilation, taps, start;
} static_window;

typedef struct {
  int64_t first_tap, tap_step, taps;
  int64_t first_position, position_step;  // The position of tap t is q + first - t * step.
} phase;

static phase find_phase(static_window w, int64_t number) {
  const int64_t common = sp_gcd(w.step, w.dilation), u = number + w.start;
  phase p = {.tap_step = w.step / common, .position_step = w.dilation / common};
  while (p.first_tap < p.tap_step && (u - p.first_tap * w.dilation) % w.step) p.first_tap++;
  if (p.first_tap == p.tap_step || p.first_tap >= w.taps) return p;
  p.taps = (w.taps - p.first_tap + p.tap_step - 1) / p.tap_step;
  p.first_position = (u - p.first_tap * w.dilation) / w.step;
  return p;
}

typedef struct {
  sp_graph *g;
  const sp_def *fold;
  static_window windows[SP_MAX_LOOPS];
  sp_view operands[2];
  int moving;  // The operand that has the positions; the other has the taps.
} transposed_convolution;

static bool read_windows(transposed_convolution *c, int64_t *phases) {
  const sp_def *fold = c->fold;
  const sp_axes used[] = {sp_loops_used(c->operands[0]), sp_loops_used(c->operands[1])};
  sp_axes positions = 0;
  for (int i = 0; i < fold->windows.count; i++) {
    const sp_fold_window *w = &fold->windows.items[i];
    sp_dim sizes[] = {w->step, w->dilation, extent_of(fold, w->tap_loop),
                      sp_or_zero(c->g, w->start)};
    for (int j = 0; j < SP_COUNT(sizes); j++) {
      if (!sp_is_constant(sizes[j]) || sizes[j]->constant > INT32_MAX) return false;
    }
    c->windows[i] = (static_window){sizes[0]->constant, sizes[1]->constant, sizes[2]->constant,
                                    sizes[3]->constant};
    if ((*phases *= c->windows[i].step) > MOST_PIECES) return false;
    positions |= SP_AXIS(w->position_loop);
  }
  c->moving = used[0] & positions || used[1] & tap_loops(fold) ? 0 : 1;
  return !(used[c->moving] & tap_loops(fold)) && !(used[!c->moving] & positions);
}

static sp_dim elements_in_phase(const transposed_convolution *c, int window, int64_t number) {
  const int64_t step = c->windows[window].step;
  sp_dim length = c->fold->shape->extents[c->fold->windows.items[window].axis];
  return sp_dim_div(sp_dim_add(length, step - 1 - number), step);
}

// Zeros stand for every position that some phase reads and no window has. Returns how many come
// before each axis.
static void pad_positions(transposed_convolution *c, int64_t *before) {
  sp_graph *g = c->g;
  sp_view x = c->operands[c->moving];
  const sp_domain *padded = x.domain;
  sp_dim starts[SP_MAX_LOOPS] = {0}, kept_starts[SP_MAX_LOOPS];
  sp_axes loops = sp_loops_used(x);
  for (int i = 0; i < c->fold->windows.count; i++) {
    const int loop = c->fold->windows.items[i].position_loop;
    sp_dim end = x.domain->extents[loop];
    before[i] = 0;
    for (int64_t number = 0; number < c->windows[i].step; number++) {
      const phase p = find_phase(c->windows[i], number);
      if (!p.taps) continue;
      before[i] = sp_greatest(before[i], (p.taps - 1) * p.position_step - p.first_position);
      end = sp_dim_max(end, sp_dim_add(elements_in_phase(c, i, number), p.first_position));
    }
    starts[loop] = sp_int_dim(g, before[i]);
    padded = sp_with_extent(g, padded, loop, sp_dim_add(end, before[i]));
    loops |= SP_AXIS(loop);
  }
  if (padded == x.domain) return;
  for (int loop = 0, next = 0; loop < padded->rank; loop++) {
    if (loops & SP_AXIS(loop)) kept_starts[next++] = starts[loop];
  }
  x = sp_pad(g, sp_keep_loops(g, x, loops), sp_only_loops(g, padded, loops), kept_starts, NULL,
             sp_integer_view(g, x.def->dtype, 0, NULL));
  c->operands[c->moving] = sp_spread(g, x, padded, loops);
}

// The result's elements of one phase, and their place in it.
static sp_view convolve_phase(const transposed_convolution *c, const int64_t *before, int64_t which,
                              const sp_affine **place) {
  sp_graph *g = c->g;
  const sp_def *fold = c->fold;
  const sp_domain *domain = c->operands[!c->moving].domain;
  const sp_affine **index = sp_identity_index(g, (int)domain->rank);
  bool has_taps = true;
  for (int i = 0; i < fold->windows.count; which /= c->windows[i++].step) {
    const sp_fold_window *w = &fold->windows.items[i];
    const int64_t number = which % c->windows[i].step;
    const phase p = find_phase(c->windows[i], number);
    sp_affine position = {sp_int_dim(g, before[i] + p.first_position)};
    position.steps[w->position_loop] = sp_int_dim(g, 1);
    position.steps[w->tap_loop] = sp_int_dim(g, -p.position_step);
    index[w->position_loop] = sp_make_affine(g, &position);
    index[w->tap_loop] =
        sp_along(g, w->tap_loop, sp_int_dim(g, p.tap_step), sp_int_dim(g, p.first_tap));
    domain = sp_with_extent(g, domain, w->position_loop, elements_in_phase(c, i, number));
    domain = sp_with_extent(g, domain, w->tap_loop, sp_int_dim(g, p.taps));
    place[w->axis] = sp_along(g, w->axis, w->step, sp_int_dim(g, number));
    has_taps &= p.taps > 0;
  }
  const sp_axes depth = tap_loops(fold) | ~sp_all_loops(fold->operands.items[0].domain);
  if (!has_taps) return sp_integer_view(g, fold->dtype, 0, sp_only_loops(g, domain, ~depth));
  return sp_contract(g, sp_reindex(g, c->operands[0], domain, index),
                     sp_reindex(g, c->operands[1], domain, index), depth & sp_all_loops(domain));
}

static sp_view as_convolutions(sp_graph *g, const sp_def *fold) {
  transposed_convolution c = {g, fold};
  int64_t phases = 1, before[SP_MAX_LOOPS];
  if (!sp_expose_contraction(g, fold->operands.items[0], c.operands) || !read_windows(&c, &phases))
    return (sp_view){0};
  pad_positions(&c, before);
  sp_view *parts = SP_NEW(g->arena, sp_view, phases);
  const sp_affine ***places = SP_NEW(g->arena, const sp_affine **, phases);
  for (int i = 0; i < phases; i++) {
    places[i] = sp_identity_index(g, (int)fold->shape->rank);
    parts[i] = convolve_phase(&c, before, i, places[i]);
  }
  if (phases == 1) return parts[0];
  sp_def *whole = sp_add_def(g, (sp_def){SP_DEF_ASSEMBLE, fold->dtype, fold->shape});
  for (int i = 0; i < phases; i++) sp_add_piece(g, whole, parts[i], places[i], SP_PIECE_SETS);
  return sp_whole(g, whole);
}

// ---- Of anything else

// Where each of the operand's elements goes, in a result that is not cropped.
static const sp_affine **places_of(const sp_graph *g, const sp_def *fold) {
  const sp_affine **index = SP_NEW(g->arena, const sp_affine *, fold->shape->rank);
  for (int loop = 0, axis = 0; axis < fold->shape->rank; loop++) {
    if (!(tap_loops(fold) & SP_AXIS(loop)))
      index[axis++] = sp_along(g, loop, sp_int_dim(g, 1), NULL);
  }
  for (int i = 0; i < fold->windows.count; i++) {
    const sp_fold_window *w = &fold->windows.items[i];
    sp_affine place = {0};
    place.steps[w->position_loop] = w->step;
    place.steps[w->tap_loop] = w->dilation;
    index[w->axis] = sp_make_affine(g, &place);
  }
  return index;
}

static sp_dim span_of(const sp_def *fold, const sp_fold_window *w) {
  return sp_dim_add(sp_dim_mul(w->dilation, sp_dim_sub(extent_of(fold, w->tap_loop), 1)), 1);
}

static bool windows_are_apart(const sp_def *fold) {
  for (int i = 0; i < fold->windows.count; i++) {
    if (!sp_holds(sp_dim_le(span_of(fold, &fold->windows.items[i]), fold->windows.items[i].step)))
      return false;
  }
  return true;
}

static sp_def *start_with_zeros(sp_graph *g, sp_dtype dtype, const sp_domain *shape) {
  sp_view zeros = sp_integer_view(g, dtype, 0, shape);
  sp_def *def = sp_add_def(g, (sp_def){SP_DEF_ASSEMBLE, dtype, shape});
  sp_add_piece(g, def, zeros, sp_whole(g, def).index, SP_PIECE_FILLS);
  return def;
}

static sp_view as_a_piece_for_each_tap(sp_graph *g, const sp_def *fold, const sp_domain *shape,
                                       int64_t taps) {
  sp_def *sum = start_with_zeros(g, fold->dtype, shape);
  for (int64_t tap = 0; tap < taps; tap++) {
    sp_view piece = fold->operands.items[0], place = {sum, piece.domain, places_of(g, fold)};
    for (int64_t i = 0, rest = tap; i < fold->windows.count; i++) {
      const int loop = fold->windows.items[i].tap_loop;
      sp_dim at = sp_int_dim(g, rest % extent_of(fold, loop)->constant), one = sp_int_dim(g, 1);
      piece = sp_slice_loop(g, piece, loop, at, NULL, one);
      place = sp_slice_loop(g, place, loop, at, NULL, one);
      rest /= extent_of(fold, loop)->constant;
    }
    sp_add_piece(g, sum, piece, place.index, SP_PIECE_ADDS);
  }
  return sp_whole(g, sum);
}

// One axis at a time, from the last, so that the loops before it keep their numbers.
static sp_view as_scatters(sp_graph *g, const sp_def *fold, const sp_domain *shape) {
  sp_view x = fold->operands.items[0];
  const sp_affine *const *places = places_of(g, fold);
  for (int axis = (int)shape->rank - 1; axis >= 0; axis--) {
    if (!(sp_loops_in(places[axis]) & tap_loops(fold))) continue;
    const int loop = __builtin_ctz(sp_loops_in(places[axis]));
    const sp_axes window = SP_AXES(loop, loop + 2);
    sp_view positions = sp_keep_loops(g, sp_iota_view(g, x.domain, places[axis]), window);
    positions = sp_addressable(g, sp_merge_loops(g, positions, 0, 2));
    x = sp_addressable(g, sp_merge_loops(g, x, loop, loop + 2));
    const sp_domain *result = sp_with_extent(g, x.domain, loop, shape->extents[axis]);
    sp_def scatter = {SP_DEF_SCATTER, fold->dtype, result, .axis = loop, .op = SP_OP_ADD};
    sp_add_operand(g, &scatter, sp_integer_view(g, fold->dtype, 0, result));
    sp_add_operand(g, &scatter, sp_spread(g, positions, x.domain, SP_AXIS(loop)));
    sp_add_operand(g, &scatter, x);
    x = sp_whole(g, sp_add_def(g, scatter));
  }
  return x;
}

static sp_view as_assembly(sp_graph *g, const sp_def *fold) {
  const sp_view x = fold->operands.items[0];
  const sp_domain *shape = fold->shape;
  for (int i = 0; i < fold->windows.count; i++) {
    const sp_fold_window *w = &fold->windows.items[i];
    if (!w->start) continue;
    sp_dim last = sp_dim_mul(w->step, sp_dim_sub(extent_of(fold, w->position_loop), 1));
    sp_dim end = sp_dim_add(w->start, shape->extents[w->axis]);
    shape = sp_with_extent(g, shape, w->axis, sp_dim_max(sp_dim_add(last, span_of(fold, w)), end));
  }
  sp_dim taps = sp_domain_count(g, x.domain, tap_loops(fold));
  sp_view y;
  if (windows_are_apart(fold)) {
    bool is_covered = sp_domain_count(g, shape, ~0U) == sp_domain_count(g, x.domain, ~0U);
    sp_def *def = is_covered ? sp_add_def(g, (sp_def){SP_DEF_ASSEMBLE, fold->dtype, shape})
                             : start_with_zeros(g, fold->dtype, shape);
    sp_add_piece(g, def, x, places_of(g, fold), SP_PIECE_SETS);
    y = sp_whole(g, def);
  } else if (sp_is_constant(taps) && taps->constant <= MOST_PIECES) {
    y = as_a_piece_for_each_tap(g, fold, shape, taps->constant);
  } else {
    y = as_scatters(g, fold, shape);
  }
  for (int i = 0; i < fold->windows.count; i++) {
    const sp_fold_window *w = &fold->windows.items[i];
    y = sp_slice_loop(g, y, w->axis, w->start, NULL, fold->shape->extents[w->axis]);
  }
  return y;
}

static sp_view lower_fold(sp_graph *g, sp_def *def, void *unused) {
  if (def->kind != SP_DEF_FOLD) return (sp_view){0};
  sp_view convolved = windows_are_apart(def) ? (sp_view){0} : as_convolutions(g, def);
  return convolved.def ? convolved : as_assembly(g, def);
}

void sp_lower_folds(sp_graph *g) { sp_rewrite(g, lower_fold, NULL); }
