// What a fact teaches: a symbol's range, a substitution, or a relation for the prover.
#include <stdlib.h>

#include "symshape/polynomial.h"

static void narrow(sp_dim symbol, int64_t low, int64_t high) {
  sp_symbol *info = symbol->symbol;
  info->range = (sp_range){sp_greatest(info->range.low, low), sp_least(info->range.high, high)};
  if (info->range.low == info->range.high && !info->from_data) {
    info->replacement = sp_const(symbol->shapes, info->range.low);
  }
}

static bool learn_at_least(sp_dim dim, int sign, int64_t least);

// With the sign of 1 this is min(a, b) >= least, which bounds both operands, or max(a, b) >= least,
// which bounds one if the other is too small. The sign of -1 swaps min and max.
static bool learn_extreme(sp_extreme extreme, int sign, int64_t least) {
  if (extreme.is_max != (sign > 0)) {
    bool is_absorbed = learn_at_least(extreme.cases[0], sign, least);
    return learn_at_least(extreme.cases[1], sign, least) && is_absorbed;
  }
  for (int i = 0; i < 2; i++) {
    sp_range other = sp_range_of(extreme.cases[1 - i]);
    if (sign > 0 ? other.high < least : other.low > -least)
      return learn_at_least(extreme.cases[i], sign, least);
  }
  return false;
}

// Learns sign * dim >= least by undoing one operation at a time, down to a symbol. So each check in
// a chain of convolutions is only a bound on the image's size. Returns whether the symbols' ranges
// now say it all.
static bool learn_at_least(sp_dim dim, int sign, int64_t least) {
  if (least <= INT64_MIN + 3 || least >= INT64_MAX - 2) return false;
  if (sp_is_constant(dim)) return sign * dim->constant >= least;
  if (dim->symbol) {
    narrow(dim, sign > 0 ? least : INT64_MIN, sign > 0 ? INT64_MAX : -least);
    return true;
  }
  sp_dim x = sp_operand(dim, 0);
  if (dim->kind == SP_DIM_ADD && dim->count == 1) {  // c * x + k >= l is x >= ceil((l - k) / c)
    int64_t c = sign * dim->terms[0].coefficient;
    return sp_try_add(least, -sign * dim->constant, &least) &&
           learn_at_least(x, c > 0 ? 1 : -1, -sp_floor_quotient(-least, llabs(c)));
  }
  if (sp_is_extreme(dim)) return learn_extreme(sp_as_extreme(dim), sign, least);
  // x // c >= l is x >= l * c, and -(x // c) >= l is -x >= l * c - (c - 1).
  sp_dim c = sp_operand(dim, 1);
  return dim->kind == SP_DIM_FLOOR_DIV && sp_is_constant(c) && c->constant > 0 &&
         sp_try_multiply(least, c->constant, &least) &&
         sp_try_add(least, sign > 0 ? 0 : 1 - c->constant, &least) &&
         learn_at_least(x, sign, least);
}

// Only a value at an end of the range can be cut from it.
static bool learn_not_zero(sp_dim difference) {
  sp_range range = sp_range_of(difference);
  if (range.low > 0 || range.high < 0) return true;
  if (range.low == 0) return learn_at_least(difference, 1, 1);
  return range.high == 0 && learn_at_least(difference, -1, 1);
}

// Returns whether the symbols' ranges now say all that `difference kind 0` does.
static bool learn_range(sp_dim_kind kind, sp_dim difference) {
  if (kind == SP_DIM_NOT_EQUAL) return learn_not_zero(difference);
  bool is_absorbed = true;
  if (kind != SP_DIM_LESS && kind != SP_DIM_LESS_EQUAL)
    is_absorbed = learn_at_least(difference, 1, kind == SP_DIM_GREATER);
  if (kind != SP_DIM_GREATER && kind != SP_DIM_GREATER_EQUAL)
    is_absorbed &= learn_at_least(difference, -1, kind == SP_DIM_LESS);
  return is_absorbed;
}

// Simplifying recurses through replacements, so their chains are kept short.
enum { DEEPEST_REPLACEMENT = 256 };

static void bury(sp_dim dim, int levels) {
  if (dim->symbol) dim->symbol->buried = (int)sp_greatest(dim->symbol->buried, levels);
  for (int i = 0; i < dim->count; i++) bury(sp_operand(dim, i), levels + 1);
}

// Solves difference == 0 for its youngest symbol that then reads as a plain sum: `?` becomes
// `n + m`, but `m` does not become `? - n`. Returns whether the equation has then said its all.
static bool learn_substitution(sp_dim difference) {
  sp_dim symbol = NULL, value = NULL;
  int negative = difference->constant<0, positive = difference->constant> 0;
  for (int i = 0; i < sp_term_count(difference); i++) {
    negative += sp_term_at(difference, i).coefficient < 0;
    positive += sp_term_at(difference, i).coefficient > 0;
  }
  for (int i = 0; i < sp_term_count(difference) && !difference->from_data; i++) {
    sp_term term = sp_term_at(difference, i);
    bool stands_alone =
        (term.coefficient == 1 && positive == 1) || (term.coefficient == -1 && negative == 1);
    if (!term.monomial->symbol || !stands_alone) continue;
    sp_dim rest = sp_linear(term.monomial, -term.coefficient, difference);
    if (sp_mentions(rest, term.monomial)) continue;
    symbol = term.monomial;
    value = rest;
  }
  if (!symbol || symbol->symbol->buried >= DEEPEST_REPLACEMENT) return false;
  bury(value, symbol->symbol->buried + 1);
  sp_range allowed = symbol->symbol->range, range = sp_range_of(value);
  symbol->symbol->replacement = value;
  return !symbol->symbol->facts.count && range.low >= allowed.low && range.high <= allowed.high;
}

static bool is_broadcast_fact(sp_dim fact) {
  if (fact->kind != SP_DIM_OR || sp_operand(fact, 0)->kind != SP_DIM_OR) return false;
  sp_dim equal = sp_operand(sp_operand(fact, 0), 0);
  return equal->kind == SP_DIM_EQUAL &&
         fact == sp_can_broadcast(sp_operand(equal, 0), sp_operand(equal, 1));
}

// That two dims broadcast, while either may be 1, serves proofs but simplifies next to nothing. A
// sum of many tensors brings such a fact for each, so normal forms are not worked out again for it.
static void record(sp_dim fact, bool is_absorbed) {
  sp_shapes *shapes = fact->shapes;
  bool only_broadcasts = is_broadcast_fact(fact);
  sp_arena_mark mark = sp_arena_save(&shapes->scratch);
  sp_dims symbols = sp_symbols_in(&shapes->scratch, fact);
  for (int i = 0; i < symbols.count && !is_absorbed; i++) {
    sp_symbol *symbol = symbols.items[i]->symbol;
    SP_PUSH(&shapes->arena, &symbol->facts, fact);
    symbol->broadcast_facts += only_broadcasts;
  }
  sp_arena_rewind(&shapes->scratch, mark);
  shapes->lessons++;
  shapes->epoch += !only_broadcasts;
}

static void absorb(sp_dim given) {
  sp_dim fact = sp_simplify(given);
  ((struct sp_expr *)fact)->stated_in = fact->shapes->fact_set;
  ((struct sp_expr *)fact)->is_size_bound = given->is_size_bound;
  if (fact->kind == SP_DIM_AND) {
    absorb(sp_operand(fact, 0));
    absorb(sp_operand(fact, 1));
  } else if (fact->kind == SP_DIM_OR) {
    record(fact, false);
  } else {
    sp_dim difference = sp_linear(sp_operand(fact, 0), -1, sp_operand(fact, 1));
    record(fact, learn_range(fact->kind, difference) ||
                     (fact->kind == SP_DIM_EQUAL && learn_substitution(difference)));
  }
}

void sp_learn(sp_dim condition) {
  sp_shapes *shapes = condition->shapes;
  SP_PUSH(&shapes->arena, &shapes->facts, condition);
  sp_guard guard;
  if (SP_FAILED(shapes->context, &guard)) {
    const sp_error cause = shapes->context->raised;
    sp_forget_facts(shapes, shapes->facts.count - 1);
    shapes->context->raised = cause;
    sp_fail_again(shapes->context);
  }
  absorb(condition);
  sp_leave(shapes->context);
}

void sp_learn_size(sp_dim size) {
  if (sp_range_of(size).low >= 0) return;
  sp_dim bound = sp_dim_ge(size, 0);
  if (sp_holds(bound)) return;
  ((struct sp_expr *)bound)->is_size_bound = true;
  sp_learn(bound);
}

// Makes the symbols reflect these facts alone; NULL entries are skipped.
static void start_over(sp_shapes *shapes, const sp_dim *facts, int count) {
  for (int i = 0; i < shapes->symbols.count; i++) {
    sp_symbol *symbol = shapes->symbols.items[i]->symbol;
    symbol->range = symbol->declared;
    symbol->replacement = NULL;
    symbol->buried = 0;
    symbol->facts.count = symbol->broadcast_facts = 0;
  }
  shapes->epoch++;
  shapes->fact_set++;
  for (int i = 0; i < count; i++) {
    if (facts[i]) absorb(facts[i]);
  }
}

void sp_forget_facts(sp_shapes *shapes, int keep) {
  if (keep == shapes->facts.count) return;
  shapes->facts.count = keep;
  start_over(shapes, shapes->facts.items, keep);
}

enum { MOST_FACTS_TO_BLAME = 64 };

// Drops each fact in turn that the refutation can do without.
static sp_dim *facts_to_blame(sp_dim opposite) {
  sp_shapes *shapes = opposite->shapes;
  int count = shapes->facts.count;
  sp_dim *facts = SP_COPY(&shapes->arena, shapes->facts.items, count);
  for (int i = 0; i < count && count <= MOST_FACTS_TO_BLAME; i++) {
    facts[i] = NULL;
    start_over(shapes, facts, count);
    if (!sp_holds(opposite)) facts[i] = shapes->facts.items[i];
  }
  start_over(shapes, shapes->facts.items, count);
  return facts;
}

void sp_require_consistent(sp_dim condition) {
  sp_shapes *shapes = condition->shapes;
  if (!sp_holds(sp_dim_not(condition))) return;
  sp_dim *facts = facts_to_blame(sp_dim_not(condition));
  sp_text text = {&shapes->arena};
  for (int i = 0; i < shapes->facts.count; i++) {
    if (!facts[i]) continue;
    sp_write(&text, text.length ? ", " : "contradicts ");
    sp_write_dim(&text, facts[i]);
  }
  sp_fail(shapes->context, SP_ERROR_INVALID, "%s %s", sp_dim_string(&shapes->arena, condition),
          text.length ? text.bytes : "is never true");
}
