// The formula for one element of a view, from the indices of a group's loops.
#include <math.h>

#include "lower/fuse/fuse.h"

typedef struct {
  sp_fusion *fusion;
  sp_job *job;
  sp_footprint footprint;
} builder;

typedef const sp_formula *formula;

sp_loop_op sp_loop_op_of(sp_primitive op) {
  switch (op) {
    case SP_OP_ABS: return SP_LOOP_ABS;
    case SP_OP_FLOOR: return SP_LOOP_FLOOR;
    case SP_OP_ROUND: return SP_LOOP_ROUND;
    case SP_OP_SQRT: return SP_LOOP_SQRT;
    case SP_OP_EXP: return SP_LOOP_EXP;
    case SP_OP_EXPM1: return SP_LOOP_EXPM1;
    case SP_OP_LOG: return SP_LOOP_LOG;
    case SP_OP_LOG1P: return SP_LOOP_LOG1P;
    case SP_OP_SIN: return SP_LOOP_SIN;
    case SP_OP_COS: return SP_LOOP_COS;
    case SP_OP_TANH: return SP_LOOP_TANH;
    case SP_OP_ERF: return SP_LOOP_ERF;
    case SP_OP_ERFC: return SP_LOOP_ERFC;
    case SP_OP_SUM:
    case SP_OP_ADD: return SP_LOOP_ADD;
    case SP_OP_SUB: return SP_LOOP_SUB;
    case SP_OP_REDUCE_PROD:
    case SP_OP_MUL: return SP_LOOP_MUL;
    case SP_OP_DIV: return SP_LOOP_DIV;
    case SP_OP_FLOOR_DIV: return SP_LOOP_FLOOR_DIV;
    case SP_OP_MOD: return SP_LOOP_MOD;
    case SP_OP_POW: return SP_LOOP_POW;
    case SP_OP_ATAN2: return SP_LOOP_ATAN2;
    case SP_OP_REDUCE_MAX:
    case SP_OP_MAXIMUM: return SP_LOOP_MAXIMUM;
    case SP_OP_MINIMUM: return SP_LOOP_MINIMUM;
    case SP_OP_EQUAL: return SP_LOOP_EQUAL;
    case SP_OP_LESS: return SP_LOOP_LESS;
    case SP_OP_BITWISE_AND: return SP_LOOP_AND;
    case SP_OP_BITWISE_OR: return SP_LOOP_OR;
    case SP_OP_BITWISE_XOR: return SP_LOOP_XOR;
    case SP_OP_WHERE: return SP_LOOP_WHERE;
    case SP_OP_BITCAST:
      return SP_LOOP_AS_I32;  // Or the like, by its types.
    // A cast is several ops or none, and translation leaves no def with one of the others.
    case SP_OP_CAST:
    case SP_NOT_PRIMITIVE:
    case SP_OP_CONSTANT:
    case SP_OP_ARANGE:
    case SP_OP_SHAPE:
    case SP_OP_STOP_GRADIENT:
    case SP_OP_RESHAPE:
    case SP_OP_TRANSPOSE:
    case SP_OP_EXPAND:
    case SP_OP_SLICE:
    case SP_OP_GET_SLICE:
    case SP_OP_UNFOLD:
    case SP_OP_UNSLICE:
    case SP_OP_CONCAT:
    case SP_OP_FOLD:
    case SP_OP_REDUCE_ARGMAX:
    case SP_OP_REDUCE_AS:
    case SP_OP_TAKE_ALONG_AXIS:
    case SP_OP_PUT_ALONG_AXIS:
    case SP_OP_NONZERO:
    case SP_OP_LINEAR_SCAN:
    case SP_OP_CUMMAX:
    case SP_OP_ARGSORT:
    case SP_OP_COND:
    case SP_OP_SCAN:
    case SP_OP_WHILE:
    case SP_OP_MATMUL: break;
  }
  return SP_LOOP_OP_COUNT;
}

static formula make(builder *b, sp_formula wanted) {
  sp_arena *arena = b->fusion->g->arena;
  formula made = sp_map_get(&b->fusion->formulas, &wanted, sizeof wanted);
  if (!made)
    sp_map_set(arena, &b->fusion->formulas, &wanted, sizeof wanted,
               made = SP_COPY(arena, &wanted, 1));
  b->footprint.size++;
  if (wanted.memory.region) SP_PUSH(arena, &b->footprint.reads, made);
  return made;
}

static formula apply(builder *b, sp_loop_op op, formula x, formula y, formula z) {
  sp_formula call = {SP_FORMULA_OP, .op = op, .operand_count = sp_operand_count(op),
                     .operands = {x, y, z}};
  call.type = sp_result_type(op, call.operands[call.operand_count - 1]->type);
  return make(b, call);
}

#define UNARY(op, x) apply(b, SP_LOOP_##op, x, NULL, NULL)
#define BINARY(op, x, y) apply(b, SP_LOOP_##op, x, y, NULL)

static formula number(builder *b, sp_dtype dtype, sp_number value) {
  if (dtype == SP_BOOL) value.integer = -value.integer;
  return make(b, (sp_formula){SP_FORMULA_NUMBER, sp_vector_type(dtype), .number = value});
}

static formula integer_like(builder *b, formula x, int64_t value) {
  return number(b, x->type, (sp_number){.integer = value});
}

static formula real_like(builder *b, formula x, double value) {
  return number(b, x->type, (sp_number){value});
}

// ---- Types

// Rounds or wraps to a type that is narrower than its vector's.
static formula narrow(builder *b, formula x, sp_dtype dtype) {
  const sp_dtype_info *type = &sp_dtypes[dtype];
  if (type->bits == sp_dtypes[x->type].bits || dtype == SP_BOOL) return x;
  if (sp_is_float(dtype)) return dtype == SP_F16 ? UNARY(ROUND_F16, x) : UNARY(ROUND_BF16, x);
  x = BINARY(AND, x, integer_like(b, x, type->greatest - type->least));
  if (!type->least) return x;
  formula sign = integer_like(b, x, -type->least);
  return BINARY(SUB, BINARY(XOR, x, sign), sign);
}

static formula convert(builder *b, formula x, sp_dtype type) {
  if (x->type == type) return x;
  if (sp_is_float(type)) return type == SP_F32 ? UNARY(TO_F32, x) : UNARY(TO_F64, x);
  return type == SP_I32 ? UNARY(TO_I32, x) : UNARY(TO_I64, x);
}

static formula saturate(builder *b, formula x, sp_dtype to) {
  if (to == SP_U64) return UNARY(TO_UNSIGNED, convert(b, x, SP_F64));
  x = convert(b, x, sp_vector_type(to));
  if (to == x->type) return x;
  x = BINARY(MAXIMUM, x, integer_like(b, x, sp_dtypes[to].least));
  return BINARY(MINIMUM, x, integer_like(b, x, sp_dtypes[to].greatest));
}

static formula cast(builder *b, formula x, sp_dtype from, sp_dtype to) {
  if (from == to) return x;
  if (to == SP_BOOL) {
    formula is_zero = BINARY(EQUAL, x, integer_like(b, x, 0));
    return BINARY(XOR, is_zero, integer_like(b, is_zero, -1));
  }
  if (sp_is_float(from) && !sp_is_float(to)) return saturate(b, x, to);
  if (from == SP_BOOL) x = BINARY(AND, x, integer_like(b, x, 1));
  if (from == SP_U64 && sp_is_float(to))
    x = to == SP_F64 ? UNARY(UNSIGNED_TO_F64, x) : UNARY(UNSIGNED_TO_F32, x);
  x = convert(b, x, sp_vector_type(to));
  const bool fits = !sp_is_float(to) && sp_dtypes[from].least >= sp_dtypes[to].least &&
                    sp_dtypes[from].greatest <= sp_dtypes[to].greatest;
  return fits ? x : narrow(b, x, to);
}

static formula bitcast(builder *b, formula x) {
  if (sp_is_float(x->type)) return x->type == SP_F32 ? UNARY(AS_I32, x) : UNARY(AS_I64, x);
  return x->type == SP_I32 ? UNARY(AS_F32, x) : UNARY(AS_F64, x);
}

// ---- Arithmetic

static formula as_signed(builder *b, formula x) {
  return BINARY(XOR, x, integer_like(b, x, INT64_MIN));
}

// NULL where a u64 computes as an i64 does.
static formula unsigned_arithmetic(builder *b, sp_loop_op op, formula x, formula y) {
  switch (op) {
    case SP_LOOP_ABS: return x;
    case SP_LOOP_FLOOR_DIV: return BINARY(UNSIGNED_DIV, x, y);
    case SP_LOOP_MOD: return BINARY(UNSIGNED_MOD, x, y);
    case SP_LOOP_POW: return BINARY(UNSIGNED_POW, x, y);
    case SP_LOOP_LESS: return BINARY(LESS, as_signed(b, x), as_signed(b, y));
    case SP_LOOP_MAXIMUM:
    case SP_LOOP_MINIMUM: return as_signed(b, apply(b, op, as_signed(b, x), as_signed(b, y), NULL));
    default: return NULL;
  }
}

static bool is_power_of_two(int64_t x) { return x > 0 && !(x & (x - 1)); }

// For an exponent of at least 1.
static formula by_squaring(builder *b, formula x, int64_t exponent) {
  if (exponent == 1) return x;
  formula half = by_squaring(b, x, exponent / 2), even = BINARY(MUL, half, half);
  return exponent % 2 ? BINARY(MUL, even, x) : even;
}

// Unlike sqrt, pow gives 0 for -0, and inf for -inf.
static formula square_root_as_pow(builder *b, formula x) {
  formula root = BINARY(ADD, UNARY(SQRT, x), real_like(b, x, 0));
  return apply(b, SP_LOOP_WHERE, BINARY(EQUAL, x, real_like(b, x, -INFINITY)),
               real_like(b, x, INFINITY), root);
}

// Each product rounds, so only a few take the place of pow.
static formula real_power(builder *b, formula x, formula y) {
  if (x->kind == SP_FORMULA_NUMBER && x->number.real == 2) return UNARY(EXP2, y);
  const double exponent = y->kind == SP_FORMULA_NUMBER ? y->number.real : NAN;
  if (exponent == 0.5) return square_root_as_pow(b, x);
  if (exponent == -0.5) return BINARY(DIV, real_like(b, x, 1), square_root_as_pow(b, x));
  if (exponent == -1 || exponent == -2)
    return by_squaring(b, BINARY(DIV, real_like(b, x, 1), x), (int64_t)-exponent);
  return exponent == 4 ? by_squaring(b, x, 4) : BINARY(POW, x, y);
}

static formula real_arithmetic(builder *b, sp_loop_op op, const formula *x) {
  if (op == SP_LOOP_POW) return real_power(b, x[0], x[1]);
  if (op != SP_LOOP_ERFC) return apply(b, op, x[0], x[1], x[2]);
  formula exponent = BINARY(MUL, BINARY(MUL, x[0], x[0]), real_like(b, x[0], -1));
  return BINARY(ERFC, x[0], UNARY(EXP, exponent));
}

static formula integer_arithmetic(builder *b, sp_loop_op op, const formula *x) {
  enum { MOST_SQUARED = 64 };
  const int64_t y = x[1] && x[1]->kind == SP_FORMULA_NUMBER ? x[1]->number.integer : 0;
  switch (op) {
    case SP_LOOP_FLOOR:
    case SP_LOOP_ROUND: return x[0];
    case SP_LOOP_MOD:
      return is_power_of_two(y) ? BINARY(AND, x[0], integer_like(b, x[0], y - 1))
                                : BINARY(SIGNED_MOD, x[0], x[1]);
    case SP_LOOP_FLOOR_DIV:
      if (x[1]->kind == SP_FORMULA_OP && x[1]->op == SP_LOOP_POWER_OF_TWO)
        return BINARY(DIV_BY_POWER, x[0], x[1]->operands[0]);
      return is_power_of_two(y)
                 ? BINARY(SHIFT_RIGHT, x[0], integer_like(b, x[0], __builtin_ctzll((uint64_t)y)))
                 : BINARY(SIGNED_DIV, x[0], x[1]);
    case SP_LOOP_POW:
      if (x[0]->kind == SP_FORMULA_NUMBER && x[0]->number.integer == 2)
        return UNARY(POWER_OF_TWO, x[1]);
      return y >= 1 && y <= MOST_SQUARED ? by_squaring(b, x[0], y) : BINARY(SIGNED_POW, x[0], x[1]);
    default: return apply(b, op, x[0], x[1], x[2]);
  }
}

static bool may_leave_its_type(sp_loop_op op) {
  return sp_loop_ops[op].form != SP_FORM_SELECTION && op != SP_LOOP_MAXIMUM &&
         op != SP_LOOP_MINIMUM && op != SP_LOOP_AND && op != SP_LOOP_OR && op != SP_LOOP_XOR;
}

// A choice between the two sides of its own comparison, as in a clip, is one instruction.
static formula choose(builder *b, formula condition, formula x, formula y) {
  const formula *sides = condition->operands;
  if (condition->kind == SP_FORMULA_OP && condition->op == SP_LOOP_LESS &&
      sides[0]->type == SP_F32) {
    if (sides[0] == x && sides[1] == y) return BINARY(SMALLER, x, y);
    if (sides[0] == y && sides[1] == x) return BINARY(LARGER, x, y);
  }
  return apply(b, SP_LOOP_WHERE, condition, x, y);
}

static formula arithmetic(builder *b, const sp_def *def, const formula *x) {
  const sp_dtype from = def->operands.items[0].def->dtype;
  if (def->op == SP_OP_CAST) return cast(b, x[0], from, def->dtype);
  if (def->op == SP_OP_BITCAST) return bitcast(b, x[0]);
  if (def->op == SP_OP_WHERE) return choose(b, x[0], x[1], x[2]);
  const sp_loop_op op = sp_loop_op_of(def->op);
  formula special = from == SP_U64 ? unsigned_arithmetic(b, op, x[0], x[1]) : NULL;
  if (special) return special;
  if (op == SP_LOOP_LESS && from == SP_BOOL) return BINARY(LESS, x[1], x[0]);  // True is -1.
  formula y = sp_is_float(from) ? real_arithmetic(b, op, x) : integer_arithmetic(b, op, x);
  return may_leave_its_type(op) ? narrow(b, y, def->dtype) : y;
}

// ---- Defs

static formula element(builder *b, sp_view view);

// An operand over `view`'s loops. The operand's loops beyond the def's axes are at `rest`.
static sp_view operand_of(const builder *b, sp_view view, int operand, sp_axes others,
                          int64_t rest) {
  const sp_graph *g = b->fusion->g;
  const sp_view x = view.def->operands.items[operand];
  const sp_affine *index[SP_MAX_LOOPS];
  for (int loop = (int)x.domain->rank - 1, axis = (int)view.def->shape->rank; loop >= 0; loop--) {
    if (!(others & SP_AXIS(loop))) {
      index[loop] = view.index[--axis];
      continue;
    }
    const int64_t extent = rest ? x.domain->extents[loop]->constant : 1;
    index[loop] = sp_along(g, 0, NULL, sp_int_dim(g, rest % extent));
    rest /= extent;
  }
  return sp_reindex(g, x, view.domain, index);
}

static formula gather(builder *b, sp_view view) {
  const sp_view source = view.def->operands.items[0], positions = operand_of(b, view, 1, 0, 0);
  const int along = (int)view.def->shape->rank;
  sp_formula load = {SP_FORMULA_GATHER, sp_vector_type(source.def->dtype), .operand_count = 1};
  load.operands[0] = cast(b, element(b, positions), positions.def->dtype, SP_I64);
  load.memory = sp_memory_of(b->fusion, operand_of(b, view, 0, SP_AXIS(along), 0));
  load.size = source.domain->extents[along];
  load.stride = sp_memory_of(b->fusion, source).address->steps[along];
  return make(b, load);
}

static formula unroll(builder *b, sp_view view) {
  const sp_def *def = view.def;
  const int64_t count =
      sp_domain_count(b->fusion->g, def->operands.items[0].domain, def->reduced)->constant;
  formula total = element(b, operand_of(b, view, 0, def->reduced, 0));
  for (int64_t i = 1; i < count; i++) {
    formula term = element(b, operand_of(b, view, 0, def->reduced, i));
    if (def->may_fuse_product && term->kind == SP_FORMULA_OP && term->op == SP_LOOP_MUL) {
      total = apply(b, SP_LOOP_FMA, term->operands[0], term->operands[1], total);
    } else {
      total = apply(b, sp_loop_op_of(def->op), term, total, NULL);
    }
  }
  return total;
}

static void note_source(builder *b, const sp_def *def) {
  sp_nodes *sources = &b->job->sources;
  if (def->source && (!sources->count || sources->items[sources->count - 1] != def->source))
    SP_PUSH(b->fusion->g->arena, sources, def->source);
}

static formula compute(builder *b, sp_view view) {
  const sp_def *def = view.def;
  if (def->kind == SP_DEF_NUMBER) return number(b, def->dtype, def->number);
  if (def->kind == SP_DEF_SIZE)
    return make(b, (sp_formula){SP_FORMULA_SIZE, SP_I64, .size = def->size});
  if (def->kind == SP_DEF_IOTA)
    return make(b, (sp_formula){SP_FORMULA_INDEX, SP_I64, .memory = {.address = view.index[0]}});
  note_source(b, def);
  if (def->kind == SP_DEF_GATHER) return gather(b, view);
  if (def->kind == SP_DEF_REDUCE) return unroll(b, view);
  formula operands[3] = {element(b, operand_of(b, view, 0, 0, 0))};
  for (int i = 1; i < def->operands.count; i++)
    operands[i] = element(b, operand_of(b, view, i, 0, 0));
  return arithmetic(b, def, operands);
}

static formula load(builder *b, sp_memory memory, sp_dtype dtype) {
  return make(b, (sp_formula){SP_FORMULA_LOAD, sp_vector_type(dtype), .memory = memory});
}

static formula element(builder *b, sp_view view) {
  const sp_def_kind kind = view.def->kind;
  if (!sp_storage_of(b->fusion, view.def)->memory.region || kind == SP_DEF_NUMBER ||
      kind == SP_DEF_SIZE)
    return compute(b, view);
  return load(b, sp_memory_of(b->fusion, view), view.def->dtype);
}

sp_footprint sp_build_formula(sp_fusion *fusion, sp_job *job, const sp_domain *domain,
                              const int *loops) {
  const sp_graph *g = fusion->g;
  const int rank = (int)job->value.domain->rank;
  builder state = {fusion, job}, *b = &state;
  const sp_affine *index[SP_MAX_LOOPS];
  for (int loop = 0; loop < rank; loop++)
    index[loop] = sp_along(g, loops[loop], sp_int_dim(g, 1), NULL);
  const sp_view value = sp_reindex(g, job->value, domain, index);
  job->sources = (sp_nodes){0};
  job->address = sp_compose(g, job->to.address, rank, index);
  job->formula = job->computes ? compute(b, value) : element(b, value);
  if (job->adds) {
    formula old = load(b, (sp_memory){job->to.region, job->address}, value.def->dtype);
    job->formula = narrow(b, BINARY(ADD, old, job->formula), value.def->dtype);
  }
  note_source(b, job->def);
  return b->footprint;
}
