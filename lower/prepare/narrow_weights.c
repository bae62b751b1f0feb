// A weight that is only widened, centred and scaled on its way into a contraction stays narrow in
// memory. The contraction widens a block of it at a time.
#include "lower/prepare/prepare.h"

enum { LEAST_COLUMNS = 16, LEAST_BLOCK = 16, NIBBLES_PER_WORD = 8 };

static bool is_small_integer(sp_dtype dtype) {
  return sp_is_integer(dtype) && sp_dtypes[dtype].bits <= 8;
}
static bool is_half(sp_dtype dtype) { return dtype == SP_F16 || dtype == SP_BF16; }

// Goes back through casts that change no value.
static sp_view before_widening(const sp_graph *g, sp_view x) {
  if (!sp_is_map(x, SP_OP_CAST)) return x;
  const sp_view source = before_widening(g, sp_operand_at(g, x, 0));
  const sp_dtype from = source.def->dtype, to = x.def->dtype;
  const bool is_exact =
      is_small_integer(from) ? sp_is_float(to) || to == SP_I32 : is_half(from) && to == SP_F32;
  return is_exact ? source : x;
}

static bool is_known(sp_view x) { return x.def->kind == SP_DEF_NUMBER || sp_is_fixed_constant(x); }

// Two integers of one small type differ by at most 255, which even bf16 holds.
static bool subtracts_exactly(sp_dtype type, sp_dtype weight, const sp_def *zero) {
  if (!is_small_integer(weight) || (type != SP_I32 && !is_half(type))) return false;
  if (zero->kind != SP_DEF_NUMBER) return zero->dtype == weight;
  const double value = sp_convert(zero->number, zero->dtype, SP_F64).real;
  return value >= (double)sp_dtypes[weight].least && value <= (double)sp_dtypes[weight].greatest &&
         value == (int)value;
}

// Reads round((weight - zero) * scale), any part of which may be missing, into `parts`.
static bool take_apart(sp_graph *g, sp_view x, sp_def *parts) {
  sp_view *weight = &parts->operands.items[SP_OF_B], *scale = weight + 1, *zero = weight + 2;
  x = before_widening(g, x);
  if (sp_is_map(x, SP_OP_CAST) && is_half(x.def->dtype) &&
      sp_operand_at(g, x, 0).def->dtype == SP_F32) {
    parts->rounding = x.def->dtype;
    x = sp_operand_at(g, x, 0);
  }
  if (sp_is_map(x, SP_OP_MUL) && (x.def->dtype == SP_F32 || is_half(x.def->dtype))) {
    const sp_view factors[] = {sp_operand_at(g, x, 0), sp_operand_at(g, x, 1)};
    const int main = __builtin_popcount(sp_loops_used(factors[1])) >
                     __builtin_popcount(sp_loops_used(factors[0]));
    if (is_half(x.def->dtype)) parts->rounding = x.def->dtype;
    *scale = before_widening(g, factors[!main]);
    x = before_widening(g, factors[main]);
  }
  if (sp_is_map(x, SP_OP_CAST) && sp_is_float(x.def->dtype) &&
      sp_operand_at(g, x, 0).def->dtype == SP_I32)
    x = sp_operand_at(g, x, 0);
  if (sp_is_map(x, SP_OP_SUB)) {
    *zero = before_widening(g, sp_operand_at(g, x, 1));
    const sp_dtype type = x.def->dtype;
    x = before_widening(g, sp_operand_at(g, x, 0));
    if (type != SP_F32 && !subtracts_exactly(type, x.def->dtype, zero->def)) return false;
  }
  *weight = x;
  return sp_is_fixed_constant(x) && (is_small_integer(x.def->dtype) || is_half(x.def->dtype)) &&
         is_known(*scale) && is_known(*zero);
}

// A block is the part of the depth that shares one scale and one zero.
static bool has_useful_blocks(const sp_graph *g, const sp_def *def) {
  const sp_view *x = def->operands.items;
  const sp_axes weight = sp_loops_used(x[SP_OF_B]),
                grid = sp_loops_used(x[SP_OF_SCALE]) | sp_loops_used(x[SP_OF_ZERO]);
  const sp_axes columns = weight & ~sp_loops_used(x[SP_OF_A]) & ~def->reduced;
  if ((grid | def->reduced) & ~weight ||
      sp_domain_count(g, x->domain, columns)->constant < LEAST_COLUMNS)
    return false;
  const int64_t block = sp_domain_count(g, x->domain, def->reduced & ~grid)->constant;
  return !(grid & def->reduced) || (block >= LEAST_BLOCK && block % NIBBLES_PER_WORD == 0);
}

static sp_view keep_narrow(sp_graph *g, sp_def *def, void *unused) {
  for (int side = 1;
       side >= 0 && def->kind == SP_DEF_CONTRACT && def->dtype == SP_F32 && def->reduced; side--) {
    const sp_view other = def->operands.items[!side];
    sp_def parts = {SP_DEF_CONTRACT, .reduced = def->reduced, .rounding = SP_F32};
    if (def->operands.items[side].def->kind != SP_DEF_MAP) continue;
    sp_add_operand(g, &parts, other);
    sp_add_operand(g, &parts, other);
    sp_add_operand(g, &parts, sp_integer_view(g, SP_F32, 1, other.domain));
    sp_add_operand(g, &parts, sp_integer_view(g, SP_F32, 0, other.domain));
    if (!take_apart(g, def->operands.items[side], &parts) || !has_useful_blocks(g, &parts))
      continue;
    def->operands = parts.operands;
    def->rounding = parts.rounding;
    def->method = SP_BY_WIDENING;
    def->has_chosen_layout = side == 0;
    break;
  }
  return (sp_view){0};
}

void sp_keep_weights_narrow(sp_graph *g) { sp_rewrite(g, keep_narrow, NULL); }
