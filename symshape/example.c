// Most questions that reach the prover have the answer "not always", and a refutation would spend
// its whole budget to fail. A few values for the symbols nearly always show that at once.
#include "symshape/polynomial.h"

enum { MOST_FACTS = 48, MOST_SPECIAL_SYMBOLS = 4, SCATTERED_POINTS = 12 };

// A multiple of every small number and usual stride, and more than a network needs of an image.
enum { ROUND_SIZE = 256 * 3 * 5 * 7 };

static void add_symbols(sp_dims *symbols, sp_dim dim) {
  if (sp_is_constant(dim) || (!sp_is_condition(dim) && !sp_mark_sampled(dim))) return;
  if (dim->symbol) SP_PUSH(&dim->shapes->scratch, symbols, dim);
  for (int i = 0; i < dim->count; i++) add_symbols(symbols, sp_operand(dim, i));
}

// Adds the newest facts of each symbol, and of the symbols that those bring.
static void add_facts(sp_dims *conditions, sp_dims *symbols) {
  for (int i = 0; i < symbols->count && conditions->count <= MOST_FACTS; i++) {
    const sp_symbol *symbol = symbols->items[i]->symbol;
    if (symbol->replacement) add_symbols(symbols, symbol->replacement);
    for (int j = symbol->facts.count - 1; j >= 0 && conditions->count <= MOST_FACTS; j--) {
      sp_dim fact = symbol->facts.items[j];
      if (!sp_mark_sampled(fact) || !sp_is_usable_fact(fact, conditions->items[0])) continue;
      SP_PUSH(&fact->shapes->scratch, conditions, fact);
      add_symbols(symbols, fact);
    }
  }
}

static bool try_special(sp_dims conditions, sp_dim symbol) {
  // Of all other symbols, and of this one.
  static const int64_t pairs[][2] = {
      {1, 2},          {2, 3},          {2, 1},          {1, 0},
      {0, 1},          {0, 2},          {2, 0},          {1, 3},
      {0, 3},          {1, -1},         {0, -1},         {0, ROUND_SIZE},
      {1, ROUND_SIZE}, {ROUND_SIZE, 0}, {ROUND_SIZE, 1}, {ROUND_SIZE + 1, 1}};
  for (int i = 0; i < SP_COUNT(pairs); i++) {
    sp_point point = {.usual_value = pairs[i][0], .special = symbol, .special_value = pairs[i][1]};
    if (sp_all_hold_at(conditions, point)) return true;
  }
  return false;
}

// The first `asked` symbols are those of the question. Of a long one, the last is often the odd one
// out, as x is in broadcast(a, b, ...) == x.
static bool try_points(sp_dims conditions, sp_dims symbols, int asked) {
  static const int64_t usual[] = {1, 2, 0, ROUND_SIZE, ROUND_SIZE + 1, 1 << 20, (int64_t)1 << 45};
  for (int i = 0; i < SP_COUNT(usual); i++) {
    if (sp_all_hold_at(conditions, (sp_point){.usual_value = usual[i]})) return true;
  }
  if (asked > MOST_SPECIAL_SYMBOLS && try_special(conditions, symbols.items[asked - 1]))
    return true;
  for (int i = 0; i < symbols.count && i < MOST_SPECIAL_SYMBOLS && symbols.count > 1; i++) {
    if (try_special(conditions, symbols.items[i])) return true;
  }
  for (int bits = 1; bits <= SCATTERED_POINTS; bits++) {
    if (sp_all_hold_at(conditions, (sp_point){.scattered_bits = bits})) return true;
  }
  return false;
}

bool sp_has_example(sp_dim condition) {
  sp_arena *scratch = &condition->shapes->scratch;
  sp_arena_mark mark = sp_arena_save(scratch);
  sp_dims conditions = {0}, symbols = {0};
  condition->shapes->samples++;
  add_symbols(&symbols, condition);
  int asked = symbols.count;
  SP_PUSH(scratch, &conditions, condition);
  add_facts(&conditions, &symbols);
  bool found = try_points(conditions, symbols, asked);
  sp_arena_rewind(scratch, mark);
  return found;
}
