// Reductions and matmul. Types narrower than a kernel's are cast there and back, and the casts then
// fuse with their neighbours.
#include "lower/translate/translate.h"

static sp_view widened(sp_graph *g, sp_view x) {
  return sp_cast_view(g, x, sp_vector_type(x.def->dtype));
}

static sp_view with_top_bit_flipped(sp_graph *g, sp_view x) {
  return SP_MAP(g, BITWISE_XOR, SP_I64, x, sp_integer_view(g, SP_I64, INT64_MIN, x.domain));
}

sp_view sp_to_ordered(sp_graph *g, sp_view x) {
  return x.def->dtype == SP_U64 ? with_top_bit_flipped(g, widened(g, x)) : widened(g, x);
}

sp_view sp_from_ordered(sp_graph *g, sp_view x, sp_dtype dtype) {
  return sp_cast_view(g, dtype == SP_U64 ? with_top_bit_flipped(g, x) : x, dtype);
}

static sp_view at_least(sp_graph *g, sp_view x, int64_t least) {
  return SP_MAP(g, MAXIMUM, x.def->dtype, x, sp_integer_view(g, x.def->dtype, least, x.domain));
}

static sp_view reduce_max(sp_graph *g, sp_view x, sp_axes loops) {
  const sp_dtype dtype = x.def->dtype;
  sp_view peak = sp_reduce_view(g, SP_OP_REDUCE_MAX, sp_to_ordered(g, x), loops);
  // Of no elements it is the least value of the narrow type.
  if (!sp_is_float(dtype) && sp_dtypes[dtype].bits < sp_dtypes[peak.def->dtype].bits)
    peak = at_least(g, peak, sp_dtypes[dtype].least);
  return sp_from_ordered(g, peak, dtype);
}

// Counted down from the end, the first of the largest has the greatest place, and 0 is none.
static sp_view reduce_argmax(sp_graph *g, sp_view x, sp_axes loops) {
  const sp_domain *domain = x.domain;
  sp_dim count = sp_domain_count(g, domain, loops);
  const sp_dtype counter = sp_range_of(count).high <= INT32_MAX ? SP_I32 : SP_I64;
  x = sp_to_ordered(g, x);
  sp_view peak = sp_spread(g, sp_reduce_view(g, SP_OP_REDUCE_MAX, x, loops), domain, ~loops);
  sp_affine places = {count};
  sp_dim stride = sp_int_dim(g, -1);
  for (int loop = (int)domain->rank - 1; loop >= 0; loop--) {
    if (!(loops & SP_AXIS(loop))) continue;
    places.steps[loop] = stride;
    stride = sp_dim_mul(stride, domain->extents[loop]);
  }
  sp_view place = sp_cast_view(g, sp_iota_view(g, domain, sp_make_affine(g, &places)), counter);
  sp_view wins = SP_MAP(g, EQUAL, SP_BOOL, x, peak);
  if (sp_is_float(x.def->dtype)) {
    sp_view is_number = SP_MAP(g, EQUAL, SP_BOOL, x, x);
    wins =
        SP_MAP(g, BITWISE_OR, SP_BOOL, wins,
               SP_MAP(g, BITWISE_XOR, SP_BOOL, is_number, sp_integer_view(g, SP_BOOL, 1, domain)));
  }
  place = SP_MAP(g, WHERE, counter, wins, place, sp_integer_view(g, counter, 0, domain));
  place =
      sp_cast_view(g, at_least(g, sp_reduce_view(g, SP_OP_REDUCE_MAX, place, loops), 0), SP_I64);
  return SP_MAP(g, SUB, SP_I64, sp_iota_view(g, place.domain, sp_along(g, 0, NULL, count)), place);
}

// ---- Sums whose axes the run decides

static sp_dim if_summed(sp_dim target, sp_dim if_so, sp_dim if_not) {
  return sp_dim_select(sp_dim_eq(target, 1), if_so, if_not);
}

// The loop becomes two, the first summed and the second kept, of which one has a single index at
// run time.
static sp_view split_loop(sp_graph *g, sp_view x, int loop, sp_dim target) {
  sp_dim size = x.domain->extents[loop], one = sp_int_dim(g, 1);
  x = sp_merge_loops(g, x, loop, loop);
  const sp_affine **index = sp_identity_index(g, (int)x.domain->rank);
  sp_affine either = {0};
  either.steps[loop] = either.steps[loop + 1] = one;
  index[loop + 1] = sp_make_affine(g, &either);
  const sp_domain *domain = sp_with_extent(g, x.domain, loop, if_summed(target, size, one));
  return sp_reindex(g, x, sp_with_extent(g, domain, loop + 1, target), index);
}

static sp_view only_if(sp_graph *g, sp_view x, int loop, sp_dim condition) {
  return sp_slice_loop(g, x, loop, NULL, NULL,
                       sp_dim_select(condition, x.domain->extents[loop], sp_int_dim(g, 0)));
}

// Vectors run along the last loop, so each thing that may happen to it is a piece, and all but one
// are empty: it is summed with the loops `summed`, or only those are, or nothing is.
static sp_view sum_last_loop(sp_graph *g, sp_view x, int loop, sp_dim target, sp_axes summed) {
  sp_dim keeps = sp_dim_ne(target, 1), terms = sp_domain_count(g, x.domain, summed);
  const sp_view copy =
      sp_keep_loops(g, only_if(g, x, loop, sp_dim_and(keeps, sp_dim_eq(terms, 1))), ~summed);
  const sp_view rows = only_if(g, sp_merge_loops(g, x, loop, loop), loop, sp_dim_eq(target, 1));
  const int rank = (int)copy.domain->rank, last = loop - __builtin_popcount(summed);
  sp_view pieces[3] = {sp_reduce_view(g, SP_OP_SUM, rows, summed | SP_AXIS(loop + 1)), copy};
  if (summed)
    pieces[2] = sp_reduce_view(g, SP_OP_SUM,
                               only_if(g, x, loop, sp_dim_and(keeps, sp_dim_ne(terms, 1))), summed);
  sp_def *either = sp_add_def(
      g, (sp_def){SP_DEF_ASSEMBLE, x.def->dtype, sp_with_extent(g, copy.domain, last, target)});
  for (int i = 0; i < (summed ? 3 : 2); i++)
    sp_add_piece(g, either, pieces[i], sp_identity_index(g, rank), SP_PIECE_SETS);
  return sp_whole(g, either);
}

// One pass takes all the axes, unless their loops would be too many.
static sp_grouped reduce_as(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  sp_value result = node->results.items[0];
  sp_axes undecided = 0, summed = 0;
  for (int axis = 0; axis < result->rank; axis++) {
    if (!sp_same_dim(sp_size(result, axis), sp_size(node->operands.items[0], axis)))
      undecided |= SP_AXIS(axis);
  }
  sp_grouped x = sp_operand_with(t, node, 0, undecided);
  x.view = widened(g, x.view);
  for (int axis = 0; axis < result->rank; axis++) {
    if (!(undecided & SP_AXIS(axis))) continue;
    if (summed && x.view.domain->rank >= SP_MAX_RANK) {
      x.view = sp_reduce_view(g, SP_OP_SUM, x.view, summed);
      summed = 0;
    }
    const int loop = sp_first_loop(&x, axis) + __builtin_popcount(summed);
    const bool is_last = !(sp_long_loops(x.view.domain) >> (loop + 1));
    sp_dim target = sp_size(result, axis);
    x.view = is_last ? sum_last_loop(g, x.view, loop, target, summed)
                     : split_loop(g, x.view, loop, target);
    summed = is_last ? 0 : summed | SP_AXIS(loop);
  }
  x.view = sp_cast_view(g, sp_reduce_view(g, SP_OP_SUM, x.view, summed), result->dtype);
  return x;
}

// The axes of `x` that remain, with the loops of `view`, and a loop of 1 for each that is `kept`.
static sp_grouped without_axes(sp_graph *g, const sp_grouped *x, sp_axes axes, bool keepdim,
                               sp_view view) {
  sp_grouped y = {view};
  for (int axis = 0, end = 0; axis < x->rank; axis++) {
    if (!(axes & SP_AXIS(axis))) y.ends[y.rank++] = end += x->ends[axis] - sp_first_loop(x, axis);
  }
  for (int axis = 0; keepdim && axis < x->rank; axis++) {
    if (axes & SP_AXIS(axis)) sp_insert_unit_axis(g, &y, axis);
  }
  return y;
}

sp_grouped sp_translate_reduction(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  const sp_primitive op = node->op->primitive;
  if (op == SP_OP_REDUCE_AS) return reduce_as(t, node);
  const sp_grouped x = sp_operand_with(t, node, 0, 0);
  const sp_axes axes = sp_axes_attr(node, "axis", x.rank), loops = sp_loops_of_axes(&x, axes);
  sp_view y;
  if (op == SP_OP_REDUCE_MAX) {
    y = reduce_max(g, x.view, loops);
  } else if (op == SP_OP_REDUCE_ARGMAX) {
    y = reduce_argmax(g, x.view, loops);
  } else if (op == SP_OP_REDUCE_PROD) {
    const sp_view factors = sp_cast_view(g, x.view, sp_is_float(node->dtype) ? SP_F64 : SP_I64);
    y = sp_cast_view(g, sp_reduce_view(g, op, factors, loops), node->dtype);
  } else {
    y = sp_cast_view(g, sp_reduce_view(g, op, widened(g, x.view), loops), node->dtype);
  }
  return without_axes(g, &x, axes, sp_flag_attr(node, "keepdim"), y);
}

// Both operands are broadcast to [batch..., rows, depth, columns].
sp_grouped sp_translate_contraction(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  sp_grouped x[] = {sp_operand_with(t, node, 0, 0), sp_operand_with(t, node, 1, 0)};
  const int depth = x->rank - 1;
  sp_domain dims = sp_dims_of(g, node->results.items[0]);
  sp_append_extent(g, &dims, dims.extents[depth]);
  dims.extents[depth] = sp_size(node->operands.items[0], depth);
  sp_insert_unit_axis(g, &x[0], depth + 1);
  sp_insert_unit_axis(g, &x[1], depth - 1);
  sp_align(g, x, 2, &dims, 0);
  sp_view product = sp_contract(g, widened(g, x[0].view), widened(g, x[1].view),
                                sp_loops_of_axes(x, SP_AXIS(depth)));
  return without_axes(g, x, SP_AXIS(depth), false, sp_cast_view(g, product, node->dtype));
}
