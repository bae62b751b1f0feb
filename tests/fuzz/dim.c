// The first line is an expression, and the others are facts. Wherever the facts hold, what the
// simplifier and the prover say with them agrees with the value that it has without them.
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/harness.h"

enum { SYMBOL_COUNT = 3, TRIALS = 6 };

typedef struct {
  sp_dim plain, simple;
  sp_truth truth;
  int64_t least, greatest;
} claims;

static void check_printing(sp_context *context, sp_shapes *shapes, sp_dim dim) {
  char *text = sp_dim_text(dim);
  sp_dim again = text ? sp_dim_parse(shapes, text) : NULL;
  bool is_constant = sp_dim_kind_of(dim) == SP_DIM_CONSTANT;
  if (require_done(context, again, "a printed dim parses", text ? text : ""))
    require(context, is_constant || again == dim, "printing keeps a dim", text);
  sp_text_free(context, text);
}

static void check_at(sp_context *context, sp_shapes *shapes, const claims *c,
                     const int64_t *sizes) {
  sp_dim symbols[SYMBOL_COUNT] = {sp_dim_symbol(shapes, "n"), sp_dim_symbol(shapes, "m"),
                                  sp_dim_symbol(shapes, "k")};
  int64_t value, simple;
  if (sp_shapes_solve(shapes, SYMBOL_COUNT, symbols, sizes) != SP_OK ||
      sp_dim_evaluate(c->plain, &value) != SP_OK) {
    return;
  }
  if (sp_dim_evaluate(c->simple, &simple) == SP_OK)
    require(context, simple == value, "simplifying keeps the value", "");
  require(context, c->truth != (value ? SP_REFUTED : SP_PROVED), "the prover is right", "");
  require(context, c->least <= value && value <= c->greatest, "the bounds hold", "");
}

// Facts of other symbols could not be checked at the sample points.
static bool has_other_symbols(sp_dim dim) {
  const char *name = sp_dim_name(dim);
  if (name) return strlen(name) != 1 || !strchr("nmk", *name);
  for (int i = 0; i < sp_dim_operand_count(dim); i++) {
    if (has_other_symbols(sp_dim_operand(dim, i))) return true;
  }
  return false;
}

static void check_claims(sp_context *context, sp_shapes *shapes, sp_dim plain, char *facts) {
  bool can_sample = true;
  for (const char *line; (line = strsep(&facts, "\n"));) {
    sp_dim fact = sp_dim_parse(shapes, line);
    if (sp_shapes_assume(shapes, fact) == SP_OK && has_other_symbols(fact)) can_sample = false;
  }
  claims c = {plain, sp_dim_simplify(plain), SP_UNKNOWN, INT64_MIN, INT64_MAX};
  if (sp_dim_kind_of(plain) >= SP_DIM_EQUAL) {
    c.truth = sp_dim_prove(plain);
  } else {
    sp_dim_bounds(plain, &c.least, &c.greatest);
  }
  static const int64_t points[TRIALS][SYMBOL_COUNT] = {{0, 0, 0}, {1, 1, 1}, {0, 1, 2},
                                                       {4, 2, 1}, {3, 7, 0}, {12, 12, 5}};
  for (int i = 0; can_sample && i < TRIALS; i++) check_at(context, shapes, &c, points[i]);
}

void fuzz_one(sp_context *context, const char *bytes, size_t size) {
  char *text = strndup(bytes, size), *rest = text;
  sp_shapes *shapes = sp_shapes_new(context);
  sp_dim dim = sp_dim_parse(shapes, strsep(&rest, "\n"));
  if (dim) {
    // A name that was made up for `?` reads back as another symbol.
    if (!strchr(text, '?')) check_printing(context, shapes, dim);
    check_claims(context, shapes, dim, rest);
  }
  sp_shapes_free(shapes);
  free(text);
}
