#include <stdlib.h>

#include "symshape/polynomial.h"

typedef enum { OR, AND, COMPARISON, SUM, PRODUCT, PRIMARY } precedence;

static const struct {
  const char *spelling;
  precedence level;
} forms[] = {
    [SP_DIM_CONSTANT] = {"", PRIMARY},
    [SP_DIM_SYMBOL] = {"", PRIMARY},
    [SP_DIM_ADD] = {"+", SUM},
    [SP_DIM_MUL] = {"*", PRODUCT},
    [SP_DIM_FLOOR_DIV] = {"//", PRODUCT},
    [SP_DIM_MOD] = {"%", PRODUCT},
    [SP_DIM_MIN] = {"min", PRIMARY},
    [SP_DIM_MAX] = {"max", PRIMARY},
    [SP_DIM_BROADCAST] = {"broadcast", PRIMARY},
    [SP_DIM_SELECT] = {"select", PRIMARY},
    [SP_DIM_EQUAL] = {"==", COMPARISON},
    [SP_DIM_NOT_EQUAL] = {"!=", COMPARISON},
    [SP_DIM_LESS] = {"<", COMPARISON},
    [SP_DIM_GREATER_EQUAL] = {">=", COMPARISON},
    [SP_DIM_GREATER] = {">", COMPARISON},
    [SP_DIM_LESS_EQUAL] = {"<=", COMPARISON},
    [SP_DIM_AND] = {"and", AND},
    [SP_DIM_OR] = {"or", OR},
};

const char *sp_dim_spelling(sp_dim_kind kind) { return forms[kind].spelling; }

static void write_at(sp_text *text, sp_dim dim, precedence least) {
  const sp_product *product = sp_as_product(dim);
  bool is_one_term = product ? product->offset == 0
                             : dim->kind == SP_DIM_ADD && dim->count == 1 && dim->constant == 0;
  bool parenthesised = (is_one_term ? PRODUCT : forms[dim->kind].level) < least;
  if (parenthesised) sp_write(text, "(");
  sp_write_dim(text, dim);
  if (parenthesised) sp_write(text, ")");
}

// `monomial` is NULL for the constant.
static void write_term(sp_text *text, int64_t coefficient, sp_dim monomial, bool first) {
  int64_t magnitude = coefficient < 0 ? -coefficient : coefficient;
  sp_write(text, first ? (coefficient < 0 ? "-" : "") : (coefficient < 0 ? " - " : " + "));
  if (magnitude != 1 || !monomial)
    sp_writef(text, "%lld%s", (long long)magnitude, monomial ? " * " : "");
  if (!monomial) return;
  bool stands_alone = magnitude == 1 && !(first && coefficient < 0);
  write_at(text, monomial, stands_alone || monomial->kind == SP_DIM_MUL ? PRODUCT : PRIMARY);
}

// What is added comes before what is taken away: `10 - n`, not `-n + 10`.
static void write_sum(sp_text *text, sp_dim dim) {
  int written = 0;
  bool constant_leads = false;
  for (int sign = 1; sign >= -1; sign -= 2) {
    if (sign < 0 && !written && dim->constant > 0) {
      constant_leads = true;
      write_term(text, dim->constant, NULL, !written++);
    }
    for (int i = 0; i < dim->count; i++) {
      sp_term term = dim->terms[i];
      if (sign * term.coefficient > 0)
        write_term(text, term.coefficient, term.monomial, !written++);
    }
  }
  if (!constant_leads && (dim->constant || !written))
    write_term(text, dim->constant, NULL, !written);
}

static void write_product(sp_text *text, const sp_product *product) {
  bool offset_leads = product->scale < 0 && product->offset > 0;
  if (offset_leads) write_term(text, product->offset, NULL, true);
  if (product->scale < 0) sp_write(text, offset_leads ? " - " : "-");
  if (llabs(product->scale) != 1) sp_writef(text, "%lld * ", llabs(product->scale));
  for (int i = 0; i < product->factors.count; i++) {
    if (i) sp_write(text, " * ");
    write_at(text, product->factors.items[i], PRIMARY);
  }
  if (product->offset && !offset_leads) write_term(text, product->offset, NULL, false);
}

static void write_call(sp_text *text, sp_dim dim) {
  sp_writef(text, "%s(", forms[dim->kind].spelling);
  for (int i = 0; i < dim->count; i++) {
    if (i) sp_write(text, ", ");
    sp_write_dim(text, sp_operand(dim, i));
  }
  sp_write(text, ")");
}

static void write_infix(sp_text *text, sp_dim dim) {
  precedence level = forms[dim->kind].level;
  for (int i = 0; i < dim->count; i++) {
    if (i) sp_writef(text, " %s ", forms[dim->kind].spelling);
    write_at(text, sp_operand(dim, i), i || dim->kind == SP_DIM_MUL ? level + 1 : level);
  }
}

static void write_symbol(sp_text *text, const char *name) {
  if (sp_is_word(name) && !sp_is_reserved_word(name)) {
    sp_write(text, name);
  } else {
    sp_write_quoted(text, name);
  }
}

void sp_write_dim(sp_text *text, sp_dim dim) {
  if (dim->symbol) {
    write_symbol(text, dim->symbol->name);
  } else if (sp_as_product(dim)) {
    write_product(text, sp_as_product(dim));
  } else if (dim->kind == SP_DIM_ADD || sp_is_constant(dim)) {
    write_sum(text, dim);
  } else if (forms[dim->kind].level == PRIMARY) {
    write_call(text, dim);
  } else {
    write_infix(text, dim);
  }
}

const char *sp_dim_string(sp_arena *arena, sp_dim dim) {
  sp_text text = {arena};
  sp_write_dim(&text, dim);
  return text.bytes;
}
