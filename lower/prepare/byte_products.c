// A product of bytes less their zero points uses the CPU's dot products of u8 by i8:
//
//   sum (a - p) * (b - q) = sum a * b - p * (sum b - depth * q) - q * sum a
//
// That is exact in i32, even where it wraps. A byte of the other sign has its top bit flipped, and
// its zero point moved by 128.
#include "lower/prepare/prepare.h"

enum { LEAST_COLUMNS = 16, LEAST_ROWS = 16, TOP_BIT = 128, QUAD = 4 };

// A value that is `bytes - zero`, in i32.
typedef struct {
  sp_view bytes, zero;
  bool zero_is_a_byte, is_constant, has_no_zero;
} centered;

static bool is_byte(sp_view x) { return x.def->dtype == SP_U8 || x.def->dtype == SP_I8; }

static bool is_all(const sp_graph *g, sp_view x, int64_t value) {
  if (sp_is_map(x, SP_OP_CAST) && is_byte(sp_operand_at(g, x, 0))) x = sp_operand_at(g, x, 0);
  if (x.def->kind == SP_DEF_NUMBER) return x.def->number.integer == value;
  if (x.def->kind != SP_DEF_CONSTANT) return false;
  const sp_tensor all = {
      x.def->dtype, 1, {x.def->shape->extents[0]->constant}, (void *)x.def->constant.data};
  for (int64_t i = 0; i < all.shape[0]; i++) {
    if (sp_load(&all, i).integer != value) return false;
  }
  return true;
}

static bool holds_bytes_like(const sp_graph *g, sp_view zero, sp_dtype dtype) {
  const sp_def *def = zero.def;
  if (def->kind != SP_DEF_NUMBER)
    return sp_is_map(zero, SP_OP_CAST) && sp_operand_at(g, zero, 0).def->dtype == dtype;
  return def->number.integer >= sp_dtypes[dtype].least &&
         def->number.integer <= sp_dtypes[dtype].greatest;
}

static bool center_difference(sp_graph *g, sp_view x, sp_dtype wanted, centered *c) {
  const bool has_zero = sp_is_map(x, SP_OP_SUB);
  c->zero = has_zero ? sp_operand_at(g, x, 1) : sp_integer_view(g, SP_I32, 0, x.domain);
  if (has_zero) x = sp_operand_at(g, x, 0);
  if (!sp_is_map(x, SP_OP_CAST) || !is_byte(c->bytes = sp_operand_at(g, x, 0))) return false;
  const sp_dtype given = c->bytes.def->dtype;
  const int64_t shift = given == wanted ? 0 : wanted == SP_U8 ? TOP_BIT : -TOP_BIT;
  c->is_constant = c->bytes.def->kind == SP_DEF_CONSTANT;
  c->zero_is_a_byte = holds_bytes_like(g, c->zero, given);
  c->has_no_zero = is_all(g, c->zero, -shift);
  if (!shift) return true;
  c->zero = SP_MAP(g, ADD, SP_I32, c->zero, sp_integer_view(g, SP_I32, shift, x.domain));
  c->bytes = SP_MAP(g, BITWISE_XOR, given, c->bytes, sp_integer_view(g, given, TOP_BIT, x.domain));
  c->bytes = sp_cast_view(g, c->bytes, wanted);
  return true;
}

// Zeros around a centred value are its zero point around its bytes.
static bool center_padded(sp_graph *g, const sp_def *def, sp_dtype wanted, centered *c) {
  if (def->pieces.count != 2 || def->pieces.items[0].mode != SP_PIECE_FILLS ||
      def->pieces.items[1].mode != SP_PIECE_SETS || !is_all(g, def->operands.items[0], 0) ||
      !center_difference(g, def->operands.items[1], wanted, c) || !c->zero_is_a_byte ||
      sp_loops_used(c->zero))
    return false;
  c->zero = sp_spread(g, sp_keep_loops(g, c->zero, 0), def->shape, 0);
  const sp_view fill = sp_cast_view(g, c->zero, wanted);
  sp_def *padded = sp_add_def(g, (sp_def){SP_DEF_ASSEMBLE, wanted, def->shape});
  sp_add_piece(g, padded, fill, def->pieces.items[0].index, SP_PIECE_FILLS);
  sp_add_piece(g, padded, c->bytes, def->pieces.items[1].index, SP_PIECE_SETS);
  c->bytes = sp_whole(g, padded);
  return true;
}

// It works on the whole def, so that windows stay views.
static bool center(sp_graph *g, sp_view x, sp_axes depth, sp_dtype wanted, centered *c) {
  if (x.def->kind == SP_DEF_ASSEMBLE ? !center_padded(g, x.def, wanted, c)
                                     : !center_difference(g, sp_whole(g, x.def), wanted, c))
    return false;
  c->bytes = sp_reindex(g, c->bytes, x.domain, x.index);
  c->zero = sp_reindex(g, c->zero, x.domain, x.index);
  if (sp_loops_used(c->zero) & depth) return false;
  c->zero = sp_keep_loops(g, c->zero, ~depth);
  return true;
}

static sp_view sum_of_bytes(sp_graph *g, sp_view x, sp_axes depth) {
  const sp_axes loops = sp_loops_used(x) | depth;
  const sp_view terms = sp_cast_view(g, sp_keep_loops(g, x, loops), SP_I32);
  const sp_view sum = sp_reduce_view(g, SP_OP_SUM, terms, sp_loops_among(depth, loops));
  return sp_spread(g, sum, sp_only_loops(g, x.domain, ~depth), sp_loops_among(loops, ~depth));
}

static sp_view less_product(sp_graph *g, sp_view x, sp_view y, sp_view z) {
  return SP_MAP(g, SUB, SP_I32, x, SP_MAP(g, MUL, SP_I32, y, z));
}

// ---- A B that is no weight

// Fills `order` so that `loops` come after the others, and returns it.
static const int *with_last(int *order, int rank, sp_axes loops) {
  for (int is_late = 0, count = 0; is_late < 2; is_late++) {
    for (int loop = 0; loop < rank; loop++) {
      if ((loops >> loop & 1) == (sp_axes)is_late) order[count++] = loop;
    }
  }
  return order;
}

// `x` with zeros after the end of its depth, which moves to the end as two loops: over the quads,
// and within one.
static sp_view in_quads(sp_graph *g, sp_view x, sp_axes depth) {
  const int loop = __builtin_ctz(depth), last = (int)x.domain->rank - 1;
  const sp_axes used = sp_loops_used(x) | depth;
  sp_dim quads = sp_dim_div(sp_dim_add(x.domain->extents[loop], QUAD - 1), QUAD);
  const sp_domain *padded = sp_with_extent(g, x.domain, loop, sp_dim_mul(quads, QUAD));
  x = sp_pad(g, sp_keep_loops(g, x, used), sp_only_loops(g, padded, used),
             (sp_dim[SP_MAX_LOOPS]){0}, NULL, sp_integer_view(g, x.def->dtype, 0, NULL));
  int order[SP_MAX_LOOPS];
  x = sp_permute(g, sp_spread(g, x, padded, used), with_last(order, last + 1, depth));
  sp_domain domain = *sp_with_extent(g, x.domain, last, quads);
  sp_append_extent(g, &domain, sp_int_dim(g, QUAD));
  const sp_affine **index = sp_identity_index(g, last + 1);
  sp_affine term = *sp_along(g, last, sp_int_dim(g, QUAD), NULL);
  term.steps[last + 1] = sp_int_dim(g, 1);
  index[last] = sp_make_affine(g, &term);
  return sp_reindex(g, x, sp_make_domain(g, &domain), index);
}

// A copy in which each column's quad is one word, and the words of a row are contiguous.
static sp_view interleaved(sp_graph *g, sp_view b, sp_axes columns) {
  const int rank = (int)b.domain->rank;
  int order[SP_MAX_LOOPS], inverse[SP_MAX_LOOPS];
  b = sp_permute(g, b, with_last(order, rank, columns | SP_AXIS(rank - 1)));
  for (int loop = 0; loop < rank; loop++) inverse[order[loop]] = loop;
  return sp_permute(g, sp_copy(g, b, sp_loops_used(b)), inverse);
}

static sp_view contract_in_quads(sp_graph *g, sp_view a, sp_view b, sp_axes depth) {
  a = in_quads(g, a, depth);
  b = in_quads(g, b, depth);
  const sp_axes columns = sp_loops_used(b) & ~sp_loops_used(a);
  return sp_contract(g, a, interleaved(g, b, columns), SP_AXES(a.domain->rank - 2, a.domain->rank));
}

// ---- The rule

static sp_view multiply_with_b(sp_graph *g, const sp_def *def, int side, bool is_weight) {
  const sp_view *x = def->operands.items;
  const sp_axes depth = def->reduced,
                columns = sp_loops_used(x[side]) & ~sp_loops_used(x[!side]) & ~depth;
  sp_dim terms = sp_domain_count(g, x->domain, depth);
  centered a, b;
  if (sp_estimate(sp_domain_count(g, x->domain, columns)) < LEAST_COLUMNS ||
      (is_weight ? !sp_is_constant(terms) : __builtin_popcount(depth) > 1) ||
      !center(g, x[side], depth, SP_I8, &b) || b.is_constant != is_weight ||
      !center(g, x[!side], depth, SP_U8, &a))
    return (sp_view){0};
  sp_view y = is_weight ? sp_contract(g, a.bytes, b.bytes, depth)
                        : contract_in_quads(g, a.bytes, b.bytes, depth);
  sp_view of_b = sum_of_bytes(g, b.bytes, depth);
  y.def->dtype = SP_I32;
  y.def->method = SP_BY_BYTES;
  y.def->has_chosen_layout = side == 0;
  if (!b.has_no_zero) {
    const sp_view count = sp_iota_view(g, y.domain, sp_along(g, 0, NULL, terms));
    of_b = less_product(g, of_b, b.zero, sp_cast_view(g, count, SP_I32));
    y = less_product(g, y, b.zero, sum_of_bytes(g, a.bytes, depth));
  }
  return a.has_no_zero ? y : less_product(g, y, a.zero, of_b);
}

// Without VNNI the pairs that could overflow must be known, so B must be a weight. With it any B
// will do, if enough rows repay its copy.
static sp_view multiply_bytes(sp_graph *g, sp_def *def, void *has_vnni) {
  if (def->kind != SP_DEF_CONTRACT || def->dtype != SP_I32 || !def->reduced) return (sp_view){0};
  const sp_view *x = def->operands.items;
  const sp_axes rows = sp_loops_used(x[0]) & ~sp_loops_used(x[1]);
  sp_view y = multiply_with_b(g, def, 1, true);
  if (!y.def) y = multiply_with_b(g, def, 0, true);
  if (!y.def && *(bool *)has_vnni && x->domain->rank < SP_MAX_LOOPS &&
      sp_estimate(sp_domain_count(g, x->domain, rows)) >= LEAST_ROWS)
    y = multiply_with_b(g, def, 1, false);
  return y;
}

void sp_multiply_bytes(sp_graph *g, bool has_vnni) { sp_rewrite(g, multiply_bytes, &has_vnni); }
