// Building dims and asking about them, inside the library.
//
// The canonical form is a polynomial. An *atom* is a symbol or a //, %, min, max, broadcast or
// select. A *monomial* is an atom, or a MUL of sorted atoms. An ADD is a constant plus sorted
// monomials with coefficients, and is never just one monomial.
#pragma once

#include "base/integer.h"
#include "base/lexer.h"
#include "base/table.h"
#include "symprim/symshape.h"

enum { SP_MAX_DIM_TERMS = 1 << 16, SP_MAX_DIM_DEPTH = 96, SP_MAX_DIM_SIZE = 1 << 20 };

typedef struct {
  int64_t low, high;  // INT64_MIN and INT64_MAX stand for no bound.
} sp_range;

typedef struct {
  int64_t coefficient;
  sp_dim monomial;
} sp_term;

typedef struct {
  const char *name;
  int index;       // In the shapes' symbols.
  bool is_named;   // By the user; otherwise the name was made up.
  bool from_data;  // Bound while a program runs, and so never replaced or pinned.
  sp_range declared, range;
  sp_dim replacement;
  int buried;              // How many levels of other symbols' replacements lead down to it.
  SP_ARRAY(sp_dim) facts;  // Those that say more about it than its range does.
  int broadcast_facts;     // How many of those only say that two dims broadcast.
  bool has_value;
  int64_t value;
} sp_symbol;

// What was worked out about an expression, valid during an epoch.
typedef struct {
  int epoch;
  int unproved_at;  // The shapes' count of `lessons` when its proof last failed.
  bool has_range, holds;
  sp_range range;
  sp_dim simplified;
} sp_memo;

typedef SP_ARRAY(sp_dim) sp_dims;

// scale * the product of the factors + offset
typedef struct {
  int64_t scale, offset;
  sp_dims factors;  // Atoms, and then at least one sum.
} sp_product;

struct sp_expr {
  sp_shapes *shapes;
  sp_dim_kind kind;
  int id, count, depth, size;  // `size` counts the leaves and atoms of the printed tree.
  bool from_data, is_factored;
  bool is_size_bound;  // It is a fact only because a tensor has that size.
  int64_t constant;
  const sp_term *terms;  // Operands too, with a coefficient of 0.
  sp_symbol *symbol;
  const sp_product *product;  // Valid once it `is_factored`.
  sp_memo memo;
  int64_t sample, sampled_in;  // Its value at a point, while the shapes' `samples` is `sampled_in`.
  int visit;
  int stated_in;  // It is a fact while this is the shapes' `fact_set`.
};

struct sp_shapes {
  sp_context *context;
  sp_arena arena, scratch;
  sp_table interned, names;
  sp_table aliases;  // Names that a host has bound to dims that are no symbols of that name.
  sp_dims symbols, facts;
  int count, fact_set, visit, fresh_names;
  int64_t samples;
  int lessons;      // Grows with each fact.
  int epoch;        // Grows with each fact that may change a range or a normal form.
  bool is_owned;    // By a function.
  sp_dim small[4];  // The constants -1 to 2.
  void *problem;    // The prover's working memory.
};

static inline sp_dim sp_operand(sp_dim dim, int index) { return dim->terms[index].monomial; }
static inline bool sp_is_constant(sp_dim dim) { return dim->kind == SP_DIM_CONSTANT; }
static inline bool sp_is_condition(sp_dim dim) { return dim->kind >= SP_DIM_EQUAL; }
static inline bool sp_dim_is(sp_dim dim, int64_t value) {
  return sp_is_constant(dim) && dim->constant == value;
}

// intern.c
void sp_shapes_init(sp_shapes *shapes, sp_context *context);
void sp_shapes_destroy(sp_shapes *shapes);
sp_dim sp_const(sp_shapes *shapes, int64_t value);
sp_dim sp_find_symbol(const sp_shapes *shapes, const char *name);
sp_dim sp_new_symbol(sp_shapes *shapes, const char *name, bool from_data, int64_t least);
void sp_rename_symbol(sp_dim symbol, const char *name);
// Appends the symbols of `dim` that no call has seen since sp_forget_visits.
void sp_collect_symbols(sp_arena *arena, sp_dim dim, sp_dims *symbols);
void sp_forget_visits(sp_shapes *shapes);
sp_dims sp_symbols_in(sp_arena *arena, sp_dim dim);
bool sp_mentions(sp_dim dim, sp_dim symbol);

// combine.c. In the macros, one operand may be a plain integer.
sp_dim sp_combine(sp_dim_kind kind, sp_dim a, sp_dim b);
sp_dim sp_dim_select(sp_dim condition, sp_dim if_true, sp_dim if_false);
sp_dim sp_dim_not(sp_dim condition);
sp_dim sp_dim_sum(sp_shapes *shapes, const sp_dim *dims, int count);
sp_dim sp_dim_product(sp_shapes *shapes, const sp_dim *dims, int count);

typedef struct {
  sp_dim dim;
  int64_t integer;
} sp_dim_or_int;

__attribute__((nonnull)) static inline sp_dim_or_int sp_from_dim(sp_dim dim) {
  return (sp_dim_or_int){dim, 0};
}
static inline sp_dim_or_int sp_from_int(int64_t integer) { return (sp_dim_or_int){NULL, integer}; }
sp_dim sp_combine_mixed(sp_dim_kind kind, sp_dim_or_int a, sp_dim_or_int b);

#define SP_DIM_OR_INT(x) _Generic((x), sp_dim : sp_from_dim, default : sp_from_int)(x)
#define SP_COMBINE(kind, a, b) sp_combine_mixed(kind, SP_DIM_OR_INT(a), SP_DIM_OR_INT(b))
#define sp_dim_add(a, b) SP_COMBINE(SP_DIM_ADD, a, b)
#define sp_dim_sub(a, b) SP_COMBINE(SP_DIM_SUB, a, b)
#define sp_dim_mul(a, b) SP_COMBINE(SP_DIM_MUL, a, b)
#define sp_dim_div(a, b) SP_COMBINE(SP_DIM_FLOOR_DIV, a, b)
#define sp_dim_mod(a, b) SP_COMBINE(SP_DIM_MOD, a, b)
#define sp_dim_min(a, b) SP_COMBINE(SP_DIM_MIN, a, b)
#define sp_dim_max(a, b) SP_COMBINE(SP_DIM_MAX, a, b)
#define sp_dim_eq(a, b) SP_COMBINE(SP_DIM_EQUAL, a, b)
#define sp_dim_ne(a, b) SP_COMBINE(SP_DIM_NOT_EQUAL, a, b)
#define sp_dim_lt(a, b) SP_COMBINE(SP_DIM_LESS, a, b)
#define sp_dim_le(a, b) SP_COMBINE(SP_DIM_LESS_EQUAL, a, b)
#define sp_dim_gt(a, b) SP_COMBINE(SP_DIM_GREATER, a, b)
#define sp_dim_ge(a, b) SP_COMBINE(SP_DIM_GREATER_EQUAL, a, b)
#define sp_dim_and(a, b) sp_combine(SP_DIM_AND, a, b)
#define sp_dim_or(a, b) sp_combine(SP_DIM_OR, a, b)

// The condition under which broadcast(a, b) has a value.
sp_dim sp_can_broadcast(sp_dim a, sp_dim b);

// factor.c: a sum as a product with a sum among its factors, or NULL if none is found.
const sp_product *sp_as_product(sp_dim dim);

// simplify.c
sp_dim sp_simplify(sp_dim dim);
// Builds `dim` again in `shapes`. `images` maps each of its symbols, and gathers the other results.
sp_dim sp_translate(sp_shapes *shapes, sp_arena *arena, sp_table *images, sp_dim dim);

// range.c: cheap bounds, by interval arithmetic.
sp_range sp_range_of(sp_dim dim);

// prove.c
bool sp_holds(sp_dim condition);  // Proved; false may mean unknown.
sp_truth sp_prove(sp_dim condition);
bool sp_same_dim(sp_dim a, sp_dim b);  // Proved equal.
sp_range sp_tight_range(sp_dim dim);

// facts.c
void sp_learn(sp_dim condition);               // The caller knows that it is not refuted.
void sp_learn_size(sp_dim size);               // That it is at least 0, since a tensor has it.
void sp_require_consistent(sp_dim condition);  // Fails, naming the facts that refute it.
void sp_forget_facts(sp_shapes *shapes, int keep);

// evaluate.c
#define SP_UNDEFINED INT64_MIN  // The value of a division by zero, a bad broadcast or an overflow.
int64_t sp_evaluate(sp_dim dim);  // At the symbols' `value`s.
// Values for all symbols, apart from the solved ones. Each is moved into its symbol's range, and
// then raised by a number of `scattered_bits` bits that differs from symbol to symbol.
typedef struct {
  int64_t usual_value;
  sp_dim special;
  int64_t special_value;
  int scattered_bits;
} sp_point;
int64_t sp_evaluate_at(sp_dim dim, sp_point point);
bool sp_all_hold_at(sp_dims conditions, sp_point point);  // There is at least one.
// The sides and symbols whose values explain why a condition failed, and those values as text.
sp_dims sp_parts_to_show(sp_arena *arena, sp_dim dim);
void sp_write_values(sp_text *text, sp_dim dim);

// solve.c: `symbol` is (the real size of dims[source] - offset) // scale.
typedef struct {
  sp_dim symbol, offset, scale;
  int source;
} sp_solution;

typedef SP_ARRAY(sp_solution) sp_solutions;

bool sp_isolate(sp_dim dim, sp_dim symbol, sp_solution *solution);
// In order: each solution uses only the symbols of earlier ones. A symbol has several if the scale
// of the first may be 0, and the first that gives a value counts.
sp_solutions sp_plan_solutions(sp_arena *arena, const sp_dim *dims, int count);
// Gives the symbols their values. Returns the first dim that then differs from its size, or -1.
int sp_apply_solutions(sp_solutions solutions, const sp_dim *dims, const int64_t *sizes, int count);

// print.c
const char *sp_dim_spelling(sp_dim_kind kind);
void sp_write_dim(sp_text *text, sp_dim dim);
const char *sp_dim_string(sp_arena *arena, sp_dim dim);

// parse.c
typedef struct sp_dim_parser {
  sp_lexer *lexer;
  sp_shapes *shapes;
  // Each may be NULL. `require` hears what the text needs to have a value, such as `m != 0`.
  sp_dim (*resolve)(struct sp_dim_parser *parser, const char *name, sp_token at);
  void (*require)(struct sp_dim_parser *parser, sp_dim condition);
  int branches;
} sp_dim_parser;

sp_dim sp_parse_dim(sp_dim_parser *parser);
sp_dim sp_parse_condition(sp_dim_parser *parser);
sp_dim sp_parse_dim_or_condition(sp_dim_parser *parser);
bool sp_is_reserved_word(const char *name);

// api.c: for what comes from the host.
void sp_require_dim(const sp_shapes *shapes, sp_dim dim, bool condition);
sp_dim sp_parse_whole_dim(sp_dim_parser *parser, const char *text);
