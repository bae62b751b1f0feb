// Finding the symbols' values from real sizes, one symbol at a time.
#include "symshape/polynomial.h"

bool sp_isolate(sp_dim dim, sp_dim symbol, sp_solution *solution) {
  sp_sum_builder sum = sp_begin_sum(dim->shapes);
  for (int i = 0; i < sp_term_count(dim); i++) {
    sp_term term = sp_term_at(dim, i);
    sp_dim rest = sp_monomial_quotient(term.monomial, symbol);
    if (rest) sp_add_scaled(&sum, term.coefficient, rest);
  }
  sp_dim scale = sp_end_sum(&sum), offset = sp_linear(dim, -1, sp_multiply(scale, symbol));
  *solution = (sp_solution){symbol, offset, scale};
  return !sp_dim_is(scale, 0) && !sp_mentions(scale, symbol) && !sp_mentions(offset, symbol);
}

// The one symbol of a dim that is not yet solved, or NULL.
static sp_dim only_unknown(const sp_table *solved, sp_dims symbols) {
  sp_dim unknown = NULL;
  for (int i = 0; i < symbols.count; i++) {
    if (sp_map_get_for(solved, symbols.items[i])) continue;
    if (unknown) return NULL;
    unknown = symbols.items[i];
  }
  return unknown;
}

// Each round takes a step for every dim, and may solve only one symbol.
enum { MAX_STEPS = 1 << 24 };

sp_solutions sp_plan_solutions(sp_arena *arena, const sp_dim *dims, int count) {
  sp_solutions plan = {0};
  sp_table solved = {0};
  sp_dims *symbols = SP_NEW(arena, sp_dims, count);
  for (int i = 0; i < count; i++) symbols[i] = sp_symbols_in(arena, dims[i]);
  // Constant scales go first, since a symbolic one tells nothing when it is 0.
  bool symbolic = false;
  for (int64_t steps = 0; steps < MAX_STEPS; steps += count) {
    int first = plan.count;
    for (int i = 0; i < count; i++) {
      sp_dim unknown = only_unknown(&solved, symbols[i]);
      sp_solution solution;
      if (!unknown || !sp_isolate(dims[i], unknown, &solution)) continue;
      if (!symbolic && !sp_is_constant(solution.scale)) continue;
      if (symbolic && plan.count > first && unknown != plan.items[first].symbol) continue;
      solution.source = i;
      SP_PUSH(arena, &plan, solution);
      if (!symbolic) sp_map_set_for(arena, &solved, unknown, unknown);
    }
    if (symbolic && plan.count == first) return plan;
    if (symbolic)
      sp_map_set_for(arena, &solved, plan.items[first].symbol, plan.items[first].symbol);
    symbolic = plan.count == first;
  }
  sp_fail(arena->context, SP_ERROR_LIMIT, "solving the symbols is past the limit of %d steps",
          MAX_STEPS);
}

static void apply(sp_solution solution, int64_t size) {
  sp_symbol *symbol = solution.symbol->symbol;
  int64_t offset = sp_evaluate(solution.offset), scale = sp_evaluate(solution.scale), rest;
  if (symbol->has_value || offset == SP_UNDEFINED || scale == SP_UNDEFINED || scale == 0 ||
      !sp_try_add(size, -offset, &rest)) {
    return;
  }
  // A size that needs a negative value then fails to match.
  symbol->value = sp_greatest(sp_floor_quotient(rest, scale), 0);
  symbol->has_value = true;
}

int sp_apply_solutions(sp_solutions solutions, const sp_dim *dims, const int64_t *sizes,
                       int count) {
  for (int i = 0; i < solutions.count; i++) solutions.items[i].symbol->symbol->has_value = false;
  for (int i = 0; i < solutions.count; i++)
    apply(solutions.items[i], sizes[solutions.items[i].source]);
  for (int i = 0; i < count; i++) {
    if (sizes[i] < 0 || sp_evaluate(dims[i]) != sizes[i]) return i;
  }
  return -1;
}
