// Composites on the boxes of an object detector.
#include "prim/ops/formulas.h"
#include "prim/rules/control.h"

// Number `index` of each box, with the last axis kept as 1.
static sp_value coordinate(sp_value boxes, int index) {
  sp_dim start = sp_size_of(boxes->function, index);
  return sp_slice(boxes, boxes->rank - 1, start, sp_dim_add(start, 1));
}

// ---- Non-maximum suppression. Tensors are [batch, classes, candidates], the best candidate first.

// The loop's operands. LOW and HIGH each stand for the bounds on both axes.
enum { GOES_ON, IS_OPEN, IS_KEPT, ROOM, LOW, HIGH = LOW + 2, THRESHOLD = HIGH + 2, OPERAND_COUNT };
enum { CARRY_COUNT = LOW, CANDIDATE_AXIS = 2 };

static sp_value goes_on(sp_value is_open, sp_value room) {
  return sp_and(sp_reduce_max(is_open, SP_AXES(0, is_open->rank), false), sp_greater(room, 0));
}

// Whether each box's intersection over union with the one at `best` exceeds the threshold. For two
// boxes with no area that is NaN, which does not.
static sp_value overlaps(const sp_value *in, sp_value best) {
  sp_value common[2], sides[2];
  for (int i = 0; i < 2; i++) {
    sp_value low = in[LOW + i], high = in[HIGH + i];
    sp_value start = sp_maximum(low, sp_take(low, best, CANDIDATE_AXIS));
    sp_value end = sp_minimum(high, sp_take(high, best, CANDIDATE_AXIS));
    common[i] = sp_maximum(sp_sub(end, start), 0);
    sides[i] = sp_sub(high, low);
  }
  sp_value intersection = sp_mul(common[0], common[1]), area = sp_mul(sides[0], sides[1]);
  sp_value both = sp_sub(sp_add(area, sp_take(area, best, CANDIDATE_AXIS)), intersection);
  return sp_greater(sp_div(intersection, both), in[THRESHOLD]);
}

// A trip keeps each class's best open box, and closes it and those that it overlaps.
static void build_trip(sp_function *body) {
  const sp_value *in = body->parameters.items;
  sp_value best = SP_OP(body, "reduce_argmax", SP_ARG(in[IS_OPEN]), SP_ATTR("axis", CANDIDATE_AXIS),
                        SP_ATTR("keepdim", sp_bool_arg(true)));
  sp_value place = sp_iota(body, sp_size(in[IS_OPEN], CANDIDATE_AXIS), CANDIDATE_AXIS, 3);
  sp_value is_best = sp_and(in[IS_OPEN], sp_equal(place, best));
  sp_value is_open = sp_and(in[IS_OPEN], sp_not(sp_or(is_best, overlaps(in, best))));
  sp_value room = sp_sub(in[ROOM], 1);
  sp_add_result(body, goes_on(is_open, room));
  sp_add_result(body, is_open);
  sp_add_result(body, sp_or(in[IS_KEPT], is_best));
  sp_add_result(body, room);
}

static sp_value kept_boxes(sp_function *f, sp_value *in) {
  static const char *const names[OPERAND_COUNT] = {
      "goes_on", "is_open", "is_kept", "room", "low0", "low1", "high0", "high1", "threshold"};
  sp_values operands = {0};
  for (int i = 0; i < OPERAND_COUNT; i++) SP_PUSH(&f->arena, &operands, in[i]);
  sp_function *body = sp_open_scope(f, "keep_best_box", sp_slots_for(operands, CARRY_COUNT, 0)).f;
  for (int i = 0; i < OPERAND_COUNT; i++) sp_name_value(body->parameters.items[i], names[i]);
  build_trip(body);
  sp_loop loop = {.body = body, .carries = CARRY_COUNT, .is_while = true};
  sp_value is_kept = sp_apply_loop(f, &loop, operands).items[IS_KEPT];
  sp_discard_body(body);
  return is_kept;
}

// The positions of the boxes by falling score, as far as any class has one that passes.
static sp_value candidates(sp_value scores, sp_value passes) {
  sp_value order = SP_OP(scores->function, "argsort", SP_ARG(sp_where(passes, scores, -INFINITY)),
                         SP_ATTR("descending", sp_bool_arg(true)));
  sp_value counts = sp_sum(sp_cast(passes, SP_I64), SP_AXIS(CANDIDATE_AXIS), false);
  sp_value most = sp_maximum(sp_reduce_max(counts, SP_AXES(0, counts->rank), false), 0);
  return sp_slice(order, CANDIDATE_AXIS, NULL, sp_dim_max(sp_size_from(most), 0));
}

static sp_value coordinate_in_order(sp_value boxes, int index, sp_value order) {
  sp_value row = sp_swap_axes(coordinate(boxes, index), 1, CANDIDATE_AXIS);
  sp_shape shape = sp_with_dim(sp_shape_of(order), CANDIDATE_AXIS, sp_size(boxes, 1));
  return sp_take(sp_expand(row, shape), order, CANDIDATE_AXIS);
}

static sp_value optional_scalar(const sp_call *call, const char *name) {
  if (!sp_has(call, name)) return NULL;
  sp_require_rank(call, name, 0, 0);
  return sp_stop_gradient(sp_input(call, name));
}

static sp_value non_max_suppression(const sp_call *call) {
  sp_function *f = call->function;
  sp_require_rank(call, "boxes", 3, 3);
  sp_require_rank(call, "scores", 3, 3);
  sp_value boxes = sp_stop_gradient(sp_input(call, "boxes"));
  sp_value scores = sp_stop_gradient(sp_input(call, "scores"));
  sp_require_shape(boxes, SP_SHAPE(f, sp_size(scores, 0), sp_size(scores, 2), sp_size_of(f, 4)),
                   "the boxes must be [batch, count, 4], for scores of [batch, classes, count]");
  sp_value least = optional_scalar(call, "score_threshold"), limit = optional_scalar(call, "limit");
  sp_value passes = least ? sp_greater(scores, least)
                          : sp_full(f, SP_BOOL, sp_shape_of(scores), sp_bool_arg(true));
  sp_value order = candidates(scores, passes), in[OPERAND_COUNT];
  in[IS_OPEN] = sp_take(passes, order, CANDIDATE_AXIS);
  in[IS_KEPT] = sp_zeros_like(in[IS_OPEN]);
  in[ROOM] = limit ? sp_cast(limit, SP_I64) : sp_constant(f, SP_I64, SP_ARG(sp_size(boxes, 1)));
  in[GOES_ON] = goes_on(in[IS_OPEN], in[ROOM]);
  in[THRESHOLD] = optional_scalar(call, "iou_threshold");
  bool is_centered = sp_flag_attr(call, "centered");
  for (int i = 0; i < 2; i++) {
    sp_value a = coordinate_in_order(boxes, i, order), b = coordinate_in_order(boxes, i + 2, order);
    in[LOW + i] = is_centered ? sp_sub(a, sp_mul(b, 0.5)) : sp_minimum(a, b);
    in[HIGH + i] = is_centered ? sp_add(a, sp_mul(b, 0.5)) : sp_maximum(a, b);
  }
  sp_value places = sp_unary("nonzero", kept_boxes(f, in));
  sp_value columns[] = {sp_slice(places, 1, NULL, sp_size_of(f, 2)),
                        sp_unsqueeze(SP_BINARY("gather_nd", order, places), 1)};
  return sp_concat(columns, 2, 1);
}

// ---- Pooling of regions. Tensors are [boxes, bins down, bins across, taps down, taps across,
// channels]. A sample has two taps on each axis: the pixels on either side of it.

enum { BIN_AXIS = 1, TAP_AXIS = 3, TAPS_RANK = 6 };

typedef struct {
  sp_value at, weight;
  sp_value is_inside;  // Its sample lies within a pixel of the image.
  sp_value is_used;    // Every box has as many taps as the largest needs.
  sp_value samples;    // In each bin of the box, and at least 1.
} taps;

static sp_value for_each_box(sp_value x) {
  sp_shape shape = SP_SHAPE(x->function, sp_size(x, 0));
  while (shape.rank < TAPS_RANK) sp_append_dim(&shape, sp_size_of(x->function, 1));
  return sp_reshape(x, shape);
}

static sp_value edge_of_box(const sp_call *call, int index) {
  sp_value edge = for_each_box(coordinate(sp_input(call, "boxes"), index));
  edge = sp_mul(edge, sp_real_attr(call, "scale"));
  return sp_flag_attr(call, "aligned") ? sp_sub(edge, 0.5) : edge;
}

static sp_dim most_samples(const sp_call *call, sp_value samples) {
  if (sp_int_attr(call, "samples")) return sp_size_of(call->function, sp_int_attr(call, "samples"));
  sp_value most = sp_reduce_max(sp_cast(samples, SP_I64), SP_AXES(0, TAPS_RANK), false);
  return sp_dim_max(sp_size_from(sp_maximum(most, 1)), 1);
}

// `axis` is 0 for down and 1 for across. A box lists them the other way round.
static taps taps_along(const sp_call *call, int axis, sp_dim bins) {
  sp_function *f = call->function;
  sp_dim size = sp_size(sp_input(call, "x"), 2 + axis), last = sp_dim_sub(size, 1);
  sp_check(f, sp_dim_ge(size, 1), "a spatial axis must not be empty");
  sp_check(f, sp_dim_ge(bins, 1), "there must be a bin");
  sp_value start = edge_of_box(call, 1 - axis), length = sp_sub(edge_of_box(call, 3 - axis), start);
  if (!sp_flag_attr(call, "aligned")) length = sp_maximum(length, 1);
  sp_value bin = sp_div(length, bins);
  sp_value samples = sp_int_attr(call, "samples")
                         ? sp_scalar_like(bin, sp_int_attr(call, "samples"))
                         : sp_unary("ceil", sp_stop_gradient(bin));
  sp_value tap = sp_iota(f, sp_dim_mul(most_samples(call, samples), 2), TAP_AXIS + axis, TAPS_RANK);
  sp_value sample = sp_cast(sp_floor_div(tap, 2), bin->dtype), side = sp_mod(tap, 2);
  taps t = {.is_used = sp_less(sample, samples), .samples = sp_maximum(samples, 1)};
  sp_value index = sp_cast(sp_iota(f, bins, BIN_AXIS + axis, TAPS_RANK), bin->dtype);
  sp_value place = sp_add(sp_add(start, sp_mul(index, bin)),
                          sp_div(sp_mul(sp_add(sample, 0.5), bin), t.samples));
  t.is_inside = sp_not(sp_or(sp_less(place, -1), sp_greater(place, size)));
  place = sp_minimum(sp_maximum(place, 0), last);
  sp_value before = sp_unary("floor", place), fraction = sp_sub(place, before);
  t.at = sp_minimum(sp_add(sp_cast(before, SP_I64), side), last);
  t.weight = sp_where(sp_equal(side, 0), sp_sub(1, fraction), fraction);
  return t;
}

// With the channels last, one index serves them all.
static sp_value pixels_at(sp_value x, sp_value images, sp_value row, sp_value column) {
  sp_function *f = x->function;
  sp_check_range(images, sp_size_of(f, 0), sp_size(x, 0));
  sp_value at = sp_add(sp_mul(for_each_box(sp_cast(images, SP_I64)), sp_size(x, 2)), row);
  at = sp_add(sp_mul(at, sp_size(x, 3)), column);
  sp_dim count = sp_count(x, SP_AXIS(0) | SP_AXES(2, 4));
  return SP_BINARY("gather", sp_reshape(sp_move_axis(x, 1, 3), SP_SHAPE(f, count, sp_size(x, 1))),
                   sp_reshape(at, sp_remove_dim(sp_shape_of(at), TAPS_RANK - 1)));
}

static sp_value roi_align(const sp_call *call) {
  sp_function *f = call->function;
  sp_require_rank(call, "x", 4, 4);
  sp_require_rank(call, "boxes", 2, 2);
  sp_require_rank(call, "images", 1, 1);
  sp_value images = sp_input(call, "images");
  sp_require_shape(sp_input(call, "boxes"), SP_SHAPE(f, sp_size(images, 0), sp_size_of(f, 4)),
                   "each box needs four numbers and an image");
  sp_dims bins = sp_sizes_attr(call, "sizes");
  if (bins.count != 2) sp_reject(call, "'sizes' must be a height and a width");
  int64_t samples = sp_int_attr(call, "samples");
  if (samples < 0) sp_reject(call, "'samples' must not be negative");
  taps down = taps_along(call, 0, bins.items[0]), across = taps_along(call, 1, bins.items[1]);
  sp_value is_used = sp_and(down.is_used, across.is_used);
  sp_value counts = sp_and(is_used, sp_and(down.is_inside, across.is_inside));
  sp_value pixels = sp_where(counts, pixels_at(sp_input(call, "x"), images, down.at, across.at), 0);
  sp_value terms = sp_mul(pixels, sp_mul(down.weight, across.weight)), y;
  const sp_axes tap_axes = SP_AXES(TAP_AXIS, TAP_AXIS + 2);
  if (sp_attr_is(call, "mode", "avg")) {
    y = sp_div(sp_sum(terms, tap_axes, true), sp_mul(down.samples, across.samples));
  } else {
    y = sp_reduce_max(sp_where(is_used, terms, -INFINITY), tap_axes, true);
    y = sp_where(sp_reduce_max(is_used, tap_axes, true), y, 0);
  }
  sp_shape shape = SP_SHAPE(f, sp_size(images, 0), bins.items[0], bins.items[1], sp_size(y, -1));
  return sp_move_axis(sp_reshape(y, shape), 3, 1);
}

static const sp_op_spec ops[] = {
    {"non_max_suppression",
     "boxes: float, scores: float, iou_threshold: float, score_threshold: float?, limit: index?, "
     "*, centered: flag = false",
     "Rows of (batch, class, box), by falling score within a class: at most `limit` boxes that "
     "score above score_threshold, and whose intersection over union with no earlier row's exceeds "
     "iou_threshold. A box is two opposite corners or, if centered, a centre and a size.",
     "%b: f32[n, k, 4], %s: f32[n, c, k] | non_max_suppression(%b, %s, 0.1, -0.5)",
     non_max_suppression},
    {"roi_align",
     "x: float, boxes: float, images: index, *, sizes: sizes, scale: real = 1, samples: int = 0, "
     "aligned: flag = true, mode: \"avg\" | \"max\" = \"avg\"",
     "Pools each box (x0, y0, x1, y1) times scale, of the image that it names, into bins, as "
     "ONNX's RoiAlign. A bin has that many linear samples each way or, for 0, one for each pixel.",
     "%x: f32[n + 2, c, h + 1, w + 1], %b: f32[k, 4], %i: i64[k] | roi_align(%x, %b, %i, "
     "sizes=[2, 1], scale=3, samples=2)",
     roi_align},
};
SP_OP_FAMILY(detection, ops);
