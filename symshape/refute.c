// The decision procedure. Each monomial becomes an integer variable, bound by its range and its
// definition. The search splits on each `or` until every branch is an infeasible linear system.
// Products join in through lemmas: the product of two constraints is a constraint.
#include <string.h>

#include "symshape/definition.h"
#include "symshape/linear.h"

enum { BUDGET = 1500000, MAX_FACTS = 40, MAX_CONDITIONS = 256, MAX_SPLITS = 64 };
// A problem of at most SMALL_PROBLEM variables is tried again with more products.
enum { SMALL_PROBLEM = 16, MOST_WITH_NEW_PRODUCTS = SP_MAX_VARIABLES * 3 / 4 };

typedef struct {
  sp_shapes *shapes;
  int64_t budget;
  sp_dim variables[SP_MAX_VARIABLES + 1];  // [0] is the constant 1.
  // The variable that is the product of two, or -1.
  signed char products[SP_MAX_VARIABLES + 1][SP_MAX_VARIABLES + 1];
  bool has_products;
  sp_dim conditions[MAX_CONDITIONS], splits[MAX_CONDITIONS];
  int condition_count, fact_count, split_count;
  sp_system known, trial;
} problem;

static int variable_of(const problem *p, sp_dim monomial) {
  for (int v = 0; v < p->known.width; v++) {
    if (p->variables[v] == monomial) return v;
  }
  return -1;
}

static void add_variable(problem *p, sp_dim monomial) {
  if (variable_of(p, monomial) >= 0 || p->known.width > SP_MAX_VARIABLES) return;
  p->variables[p->known.width++] = monomial;
  if (monomial->kind != SP_DIM_MUL) return;
  p->has_products = true;
  for (int i = 0; i < monomial->count; i++) {
    sp_dim rest = sp_monomial_quotient(monomial, sp_operand(monomial, i));
    add_variable(p, sp_operand(monomial, i));
    if (monomial->count <= 3) add_variable(p, rest);
  }
}

static void add_variables_in(problem *p, sp_dim dim) {
  if (sp_is_condition(dim)) {
    add_variables_in(p, sp_operand(dim, 0));
    add_variables_in(p, sp_operand(dim, 1));
    return;
  }
  for (int i = 0; i < sp_term_count(dim); i++) add_variable(p, sp_term_at(dim, i).monomial);
}

static bool add_condition(problem *p, sp_dim condition) {
  if (!condition || p->condition_count == MAX_CONDITIONS) return false;
  for (int i = 0; i < p->condition_count; i++) {
    if (p->conditions[i] == condition) return false;
  }
  p->conditions[p->condition_count++] = condition;
  add_variables_in(p, condition);
  return true;
}

// Brings in the definitions and the newest facts of each variable, and of those that they bring.
static void gather(problem *p) {
  for (int v = 1; v < p->known.width; v++) {
    sp_dim monomial = p->variables[v];
    add_condition(p, sp_definition_of(monomial));
    add_condition(p, sp_merged_quotient(monomial));
    for (int earlier = 1; earlier < v && monomial->kind == SP_DIM_FLOOR_DIV; earlier++) {
      add_condition(p, sp_relate_quotients(monomial, p->variables[earlier]));
      add_condition(p, sp_relate_quotients(p->variables[earlier], monomial));
    }
    const sp_symbol *symbol = monomial->symbol;
    if (!symbol) continue;
    if (symbol->replacement) add_condition(p, sp_dim_eq(monomial, symbol->replacement));
    for (int i = symbol->facts.count - 1; i >= 0 && p->fact_count < MAX_FACTS; i--) {
      sp_dim fact = symbol->facts.items[i];
      if (sp_is_usable_fact(fact, p->conditions[0])) p->fact_count += add_condition(p, fact);
    }
  }
}

// Whether `dim` is linear and `atom` is one of its terms.
static bool is_linear_in(sp_dim dim, sp_dim atom) {
  bool found = false;
  for (int i = 0; i < sp_term_count(dim); i++) {
    if (sp_term_at(dim, i).monomial->kind == SP_DIM_MUL) return false;
    found |= sp_term_at(dim, i).monomial == atom;
  }
  return found;
}

// From e == 0, where e holds x, and a product x * y: y * e == 0. This may bring new products.
static void multiply_equalities(problem *p) {
  int count = p->condition_count;
  for (int v = 1; v < p->known.width; v++) {
    sp_dim product = p->variables[v];
    for (int i = 0; i < count && product->kind == SP_DIM_MUL; i++) {
      sp_dim equality = p->conditions[i];
      if (equality->kind != SP_DIM_EQUAL) continue;
      sp_dim zero = sp_linear(sp_operand(equality, 0), -1, sp_operand(equality, 1));
      for (int j = 0; j < product->count && p->known.width < MOST_WITH_NEW_PRODUCTS; j++) {
        sp_dim x = sp_operand(product, j);
        if (!is_linear_in(zero, x)) continue;
        add_condition(p, sp_dim_eq(sp_multiply(sp_monomial_quotient(product, x), zero), 0));
      }
    }
  }
}

static void tabulate_products(problem *p) {
  memset(p->products, -1, sizeof p->products);
  for (int v = 0; v < p->known.width; v++) {
    p->products[0][v] = p->products[v][0] = (signed char)v;
    for (int x = 1; x < p->known.width && p->variables[v]->kind == SP_DIM_MUL; x++) {
      sp_dim rest = sp_monomial_quotient(p->variables[v], p->variables[x]);
      int y = rest ? variable_of(p, rest) : -1;
      if (y > 0) p->products[x][y] = (signed char)v;
    }
  }
}

static void add_multiples(problem *p, sp_dim dim, sp_dim factor) {
  for (int i = 0; i < sp_term_count(dim) && p->known.width < MOST_WITH_NEW_PRODUCTS; i++)
    add_variable(p, sp_multiply(sp_term_at(dim, i).monomial, factor));
}

// If a linear comparison relates x to z, and x * y is among the first `width` variables, then z * y
// is a step between products: a <= b gives a * a <= a * b <= b * b.
static void add_products_to_compare(problem *p, sp_dim condition, int width) {
  sp_dim a = sp_operand(condition, 0), b = sp_operand(condition, 1);
  if (condition->kind == SP_DIM_AND) {
    add_products_to_compare(p, a, width);
    add_products_to_compare(p, b, width);
  }
  if (condition->kind >= SP_DIM_AND) return;
  sp_dim difference = sp_linear(a, -1, b);
  for (int i = 0; i < sp_term_count(difference) && !sp_has_product(difference); i++) {
    int x = variable_of(p, sp_term_at(difference, i).monomial);
    for (int y = 1; y < width && x > 0 && x < width; y++) {
      if (p->products[x][y] >= 0) add_multiples(p, difference, p->variables[y]);
    }
  }
}

// Fails unless every monomial of the product is a variable already.
static bool multiply_rows(const problem *p, const sp_row *a, const sp_row *b, sp_row *product) {
  int width = p->known.width;
  memset(product->cells, 0, (size_t)width * sizeof(int64_t));
  product->is_equality = a->is_equality || b->is_equality;
  for (int x = width - 1; x >= 0; x--) {
    for (int y = width - 1; y >= 0 && a->cells[x]; y--) {
      if (!b->cells[y]) continue;
      int v = (int)p->products[x][y];
      int64_t term;
      if (v < 0 || !sp_try_multiply(a->cells[x], b->cells[y], &term) ||
          !sp_try_add(product->cells[v], term, &product->cells[v])) {
        return false;
      }
    }
  }
  return true;
}

static bool is_infeasible(problem *p) {
  const sp_system *known = &p->known;
  p->trial.width = known->width;
  p->trial.count = 0;
  for (int i = 0; i < known->count; i++) sp_add_row(&p->trial, &known->rows[i]);
  for (int i = 0; i < known->count && p->has_products; i++) {
    p->budget -= (int64_t)i * known->width;
    for (int j = 0; j <= i; j++) {
      sp_row lemma;
      if (multiply_rows(p, &known->rows[i], &known->rows[j], &lemma)) sp_add_row(&p->trial, &lemma);
    }
  }
  return sp_is_infeasible(&p->trial, &p->budget);
}

static bool add_to_row(const problem *p, sp_row *row, int sign, sp_dim dim) {
  for (int i = 0; i < sp_term_count(dim); i++) {
    sp_term term = sp_term_at(dim, i);
    int v = variable_of(p, term.monomial);
    if (v < 0 || !sp_try_add(row->cells[v], sign * term.coefficient, &row->cells[v])) return false;
  }
  return sp_try_add(row->cells[0], sign * dim->constant, &row->cells[0]);
}

// A comparison that cannot be written as a row is left out, which can only lose a proof.
static void assert_comparison(problem *p, sp_dim_kind kind, sp_dim a, sp_dim b) {
  sp_row row;
  memset(row.cells, 0, (size_t)p->known.width * sizeof(int64_t));
  row.is_equality = kind == SP_DIM_EQUAL;
  row.cells[0] = kind == SP_DIM_LESS || kind == SP_DIM_GREATER ? -1 : 0;
  int sign = kind == SP_DIM_LESS || kind == SP_DIM_LESS_EQUAL ? -1 : 1;
  if (add_to_row(p, &row, sign, a) && add_to_row(p, &row, -sign, b)) sp_add_row(&p->known, &row);
}

static void assert_condition(problem *p, sp_dim condition) {
  if (condition->kind == SP_DIM_AND) {
    assert_condition(p, sp_operand(condition, 0));
    assert_condition(p, sp_operand(condition, 1));
  } else if (condition->kind != SP_DIM_OR && condition->kind != SP_DIM_NOT_EQUAL) {
    assert_comparison(p, condition->kind, sp_operand(condition, 0), sp_operand(condition, 1));
  } else if (p->split_count < MAX_CONDITIONS) {
    p->splits[p->split_count++] = condition;
  }
}

static void assert_range(problem *p, sp_dim monomial) {
  if (!monomial->symbol && monomial->kind != SP_DIM_MUL && !p->has_products) return;
  sp_range range = sp_range_of(monomial);
  if (range.low != INT64_MIN) {
    assert_comparison(p, SP_DIM_GREATER_EQUAL, monomial, sp_const(p->shapes, range.low));
  }
  if (range.high != INT64_MAX) {
    assert_comparison(p, SP_DIM_LESS_EQUAL, monomial, sp_const(p->shapes, range.high));
  }
}

static bool search(problem *p, int next_split, int next_remainder);

static bool refute_each_case(problem *p, sp_dim cases, int next_split, int next_remainder) {
  sp_dim a = sp_operand(cases, 0), b = sp_operand(cases, 1);
  if (cases->kind == SP_DIM_NOT_EQUAL) cases = sp_dim_or(sp_dim_lt(a, b), sp_dim_gt(a, b));
  if (cases->kind == SP_DIM_OR) {
    return refute_each_case(p, sp_operand(cases, 0), next_split, next_remainder) &&
           refute_each_case(p, sp_operand(cases, 1), next_split, next_remainder);
  }
  int rows = p->known.count, splits = p->split_count;
  assert_condition(p, cases);
  bool refuted = search(p, next_split, next_remainder);
  p->known.count = rows;
  p->split_count = splits;
  return refuted;
}

// A factor that may be 0 hides what its product would otherwise show.
static sp_dim last_cases(const problem *p, int v) {
  sp_dim atom = p->variables[v];
  for (int x = 1;
       p->has_products && atom->symbol && atom->symbol->range.low == 0 && x < p->known.width; x++) {
    if (p->products[v][x] >= 0) return sp_dim_or(sp_dim_eq(atom, 0), sp_dim_ge(atom, 1));
  }
  return sp_remainder_cases(atom);
}

static bool search(problem *p, int next_split, int next_remainder) {
  if (is_infeasible(p)) return true;
  if (p->budget <= 0 || next_split >= MAX_SPLITS) return false;
  if (next_split < p->split_count) {
    return refute_each_case(p, p->splits[next_split], next_split + 1, next_remainder);
  }
  for (int v = next_remainder; v < p->known.width; v++) {
    sp_dim cases = last_cases(p, v);
    if (cases) return refute_each_case(p, cases, next_split, v + 1);
  }
  return false;
}

// Stating a problem builds only sums and products, which ask nothing, so one is open at a time.
static problem *start_problem(sp_shapes *shapes) {
  if (!shapes->problem) shapes->problem = sp_allocate(shapes->context, sizeof(problem));
  problem *p = shapes->problem;
  p->shapes = shapes;
  p->budget = BUDGET;
  p->variables[0] = sp_const(shapes, 1);
  p->known.width = 1;
  p->condition_count = p->fact_count = 0;
  p->has_products = false;
  return p;
}

static bool refute_conditions(problem *p) {
  if (p->has_products) tabulate_products(p);
  p->known.count = p->split_count = 0;
  for (int v = 1; v < p->known.width; v++) assert_range(p, p->variables[v]);
  for (int i = 0; i < p->condition_count; i++) assert_condition(p, p->conditions[i]);
  return search(p, 0, 1);
}

bool sp_refute(sp_dim condition) {
  problem *p = start_problem(condition->shapes);
  add_condition(p, condition);
  gather(p);
  if (p->has_products) multiply_equalities(p);
  while (!refute_conditions(p)) {
    int width = p->known.width;
    if (!p->has_products || width > SMALL_PROBLEM || p->budget <= 0) return false;
    for (int i = 0; i < p->condition_count; i++)
      add_products_to_compare(p, p->conditions[i], width);
    if (p->known.width == width) return false;
  }
  return true;
}
