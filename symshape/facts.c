// What a fact teaches: a symbol's range, a substitution, or a relation for the prover.
#include "symshape/polynomial.h"

static void narrow(sp_dim symbol, int64_t low, int64_t high) {
  sp_symbol *info = symbol->symbol;
  info->range = (sp_range){sp_greatest(info->range.low, low), sp_least(info->range.high, high)};
  if (info->range.low == info->range.high && !info->from_data) {
    info->replacement = sp_const(symbol->shapes, info->range.low);
  }
}

// Learns c * x + k >= 0.
static void bound(sp_dim x, int64_t c, int64_t k) {
  if (c > 0) narrow(x, -sp_floor_quotient(k, c), INT64_MAX);
  if (c < 0) narrow(x, INT64_MIN, sp_floor_quotient(k, -c));
}

// Returns whether the symbol's range now says all that `difference kind 0` does.
static bool learn_range(sp_dim_kind kind, sp_dim difference) {
  if (sp_term_count(difference) != 1 || !sp_term_at(difference, 0).monomial->symbol) return false;
  sp_dim x = sp_term_at(difference, 0).monomial;
  int64_t c = sp_term_at(difference, 0).coefficient, k = difference->constant;
  if (k >= INT64_MAX - 2 || k <= INT64_MIN + 3) return false;
  if (kind == SP_DIM_NOT_EQUAL) {
    sp_range range = x->symbol->range;
    if (k % c != 0) return true;
    if (-k / c == range.low) narrow(x, range.low + 1, INT64_MAX);
    if (-k / c == range.high) narrow(x, INT64_MIN, range.high - 1);
    return -k / c <= range.low || -k / c >= range.high;
  }
  if (kind != SP_DIM_LESS && kind != SP_DIM_LESS_EQUAL) bound(x, c, k - (kind == SP_DIM_GREATER));
  if (kind != SP_DIM_GREATER && kind != SP_DIM_GREATER_EQUAL)
    bound(x, -c, -k - (kind == SP_DIM_LESS));
  return true;
}

static bool has_negative_part(sp_dim dim) {
  for (int i = 0; i < sp_term_count(dim); i++) {
    if (sp_term_at(dim, i).coefficient < 0) return true;
  }
  return dim->constant < 0;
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
  for (int i = 0; i < sp_term_count(difference) && !difference->from_data; i++) {
    sp_term term = sp_term_at(difference, i);
    if (!term.monomial->symbol || (term.coefficient != 1 && term.coefficient != -1)) continue;
    sp_dim rest = sp_linear(term.monomial, -term.coefficient, difference);
    if (has_negative_part(rest) || sp_mentions(rest, term.monomial)) continue;
    symbol = term.monomial;
    value = rest;
  }
  if (!symbol || symbol->symbol->buried >= DEEPEST_REPLACEMENT) return false;
  bury(value, symbol->symbol->buried + 1);
  sp_range allowed = symbol->symbol->range, range = sp_range_of(value);
  symbol->symbol->replacement = value;
  return !symbol->symbol->facts.count && range.low >= allowed.low && range.high <= allowed.high;
}

static void record(sp_dim fact, bool is_absorbed) {
  sp_shapes *shapes = fact->shapes;
  sp_arena_mark mark = sp_arena_save(&shapes->scratch);
  sp_dims symbols = sp_symbols_in(&shapes->scratch, fact);
  for (int i = 0; i < symbols.count && !is_absorbed; i++) {
    sp_symbol *symbol = symbols.items[i]->symbol;
    SP_PUSH(&shapes->arena, &symbol->facts, fact);
  }
  sp_arena_rewind(&shapes->scratch, mark);
  shapes->epoch++;
}

static void absorb(sp_dim given) {
  sp_dim fact = sp_simplify(given);
  ((struct sp_expr *)fact)->stated_in = fact->shapes->fact_set;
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

// Makes the symbols reflect these facts alone; NULL entries are skipped.
static void start_over(sp_shapes *shapes, const sp_dim *facts, int count) {
  for (int i = 0; i < shapes->symbols.count; i++) {
    sp_symbol *symbol = shapes->symbols.items[i]->symbol;
    symbol->range = symbol->declared;
    symbol->replacement = NULL;
    symbol->buried = 0;
    symbol->facts.count = 0;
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
