// The public functions of symshape: checks of their arguments around the internal ones.
#include <string.h>

#include "symshape/polynomial.h"

static _Noreturn void reject(const sp_shapes *shapes, const char *message) {
  sp_fail(shapes->context, SP_ERROR_INVALID, "%s", message);
}

void sp_require_dim(const sp_shapes *shapes, sp_dim dim, bool condition) {
  if (!dim) reject(shapes, "a dim is NULL");
  if (dim->shapes != shapes) reject(shapes, "a dim belongs to another function or set of shapes");
  if (sp_is_condition(dim) != condition) {
    reject(shapes, condition ? "expected a condition, not an integer expression"
                             : "expected an integer expression, not a condition");
  }
}

sp_shapes *sp_shapes_new(sp_context *context) {
  if (!context) return NULL;
  SP_PUBLIC(context, NULL);
  sp_shapes *shapes = sp_allocate(context, sizeof *shapes);
  sp_shapes_init(shapes, context);
  sp_leave(context);
  return shapes;
}

void sp_shapes_free(sp_shapes *shapes) {
  if (!shapes || shapes->is_owned) return;
  sp_shapes_destroy(shapes);
  sp_release(shapes->context, shapes);
}

sp_status sp_shapes_assume(sp_shapes *shapes, sp_dim condition) {
  if (!shapes) return SP_ERROR_INVALID;
  SP_PUBLIC(shapes->context, shapes->context->raised.status);
  if (shapes->is_owned) reject(shapes, "these shapes are a function's: use sp_function_assume");
  sp_require_dim(shapes, condition, true);
  sp_require_consistent(condition);
  sp_learn(condition);
  SP_RETURN(shapes->context, SP_OK);
}

static _Noreturn void fail_at_values(sp_dim dim, const char *problem) {
  sp_text text = {&dim->shapes->scratch};
  sp_write_dim(&text, dim);
  sp_write(&text, problem);
  sp_write_values(&text, dim);
  sp_fail(dim->shapes->context, SP_ERROR_CHECK, "%s", text.bytes);
}

// A fact that divides by zero does not hold. One whose symbols are not all solved still may.
static bool is_broken(sp_dim fact) {
  int64_t value = sp_evaluate(fact);
  if (value != SP_UNDEFINED) return !value;
  sp_dims symbols = sp_symbols_in(&fact->shapes->scratch, fact);
  for (int i = 0; i < symbols.count; i++) {
    if (!symbols.items[i]->symbol->has_value) return false;
  }
  return true;
}

sp_status sp_shapes_solve(sp_shapes *shapes, int count, const sp_dim *dims, const int64_t *sizes) {
  if (!shapes) return SP_ERROR_INVALID;
  SP_PUBLIC(shapes->context, shapes->context->raised.status);
  if (count < 0 || (count && (!dims || !sizes))) reject(shapes, "dims and sizes are missing");
  for (int i = 0; i < count; i++) sp_require_dim(shapes, dims[i], false);
  for (int i = 0; i < shapes->symbols.count; i++)
    shapes->symbols.items[i]->symbol->has_value = false;
  sp_arena_rewind(&shapes->scratch, (sp_arena_mark){0});
  int wrong =
      sp_apply_solutions(sp_plan_solutions(&shapes->scratch, dims, count), dims, sizes, count);
  if (wrong >= 0) {
    fail_at_values(dims[wrong],
                   sp_format(&shapes->scratch, " must be %lld", (long long)sizes[wrong]));
  }
  for (int i = 0; i < shapes->facts.count; i++) {
    if (is_broken(shapes->facts.items[i])) fail_at_values(shapes->facts.items[i], " must hold");
  }
  SP_RETURN(shapes->context, SP_OK);
}

sp_dim sp_dim_constant(sp_shapes *shapes, int64_t value) {
  if (!shapes) return NULL;
  SP_PUBLIC(shapes->context, NULL);
  SP_RETURN(shapes->context, sp_const(shapes, value));
}

sp_dim sp_dim_symbol(sp_shapes *shapes, const char *name) {
  if (!shapes) return NULL;
  SP_PUBLIC(shapes->context, NULL);
  sp_dim symbol = name ? sp_find_symbol(shapes, name) : NULL;
  SP_RETURN(shapes->context, symbol ? symbol : sp_new_symbol(shapes, name, false, 0));
}

sp_dim sp_parse_whole_dim(sp_dim_parser *parser, const char *text) {
  if (!text) reject(parser->shapes, "the text is NULL");
  sp_lexer lexer = sp_lex(&parser->shapes->arena, text, strlen(text));
  parser->lexer = &lexer;
  sp_dim dim = sp_parse_dim_or_condition(parser);
  while (lexer.token.kind == SP_TOKEN_NEWLINE) sp_lex_next(&lexer);
  if (lexer.token.kind != SP_TOKEN_END) sp_lex_unexpected(&lexer, "an operator or the end");
  parser->lexer = NULL;
  return dim;
}

sp_dim sp_dim_parse(sp_shapes *shapes, const char *text) {
  if (!shapes) return NULL;
  SP_PUBLIC(shapes->context, NULL);
  SP_RETURN(shapes->context, sp_parse_whole_dim(&(sp_dim_parser){.shapes = shapes}, text));
}

sp_dim sp_dim_combine(sp_dim_kind kind, sp_dim a, sp_dim b) {
  if (!a || !b) return NULL;
  SP_PUBLIC(a->shapes->context, NULL);
  if (kind < SP_DIM_ADD || kind > SP_DIM_OR || kind == SP_DIM_SELECT) {
    reject(a->shapes, "this kind of dim does not take two operands");
  }
  sp_require_dim(a->shapes, a, kind >= SP_DIM_AND);
  sp_require_dim(a->shapes, b, kind >= SP_DIM_AND);
  if ((kind == SP_DIM_FLOOR_DIV || kind == SP_DIM_MOD) && sp_dim_is(b, 0)) {
    reject(a->shapes, "division by zero");
  }
  if (kind == SP_DIM_BROADCAST) sp_require_consistent(sp_can_broadcast(a, b));
  SP_RETURN(a->shapes->context, sp_combine(kind, a, b));
}

sp_dim sp_dim_choose(sp_dim condition, sp_dim if_true, sp_dim if_false) {
  if (!condition) return NULL;
  sp_shapes *shapes = condition->shapes;
  SP_PUBLIC(shapes->context, NULL);
  sp_require_dim(shapes, condition, true);
  sp_require_dim(shapes, if_true, false);
  sp_require_dim(shapes, if_false, false);
  SP_RETURN(shapes->context, sp_dim_select(condition, if_true, if_false));
}

sp_dim sp_dim_simplify(sp_dim dim) {
  if (!dim) return NULL;
  SP_PUBLIC(dim->shapes->context, NULL);
  SP_RETURN(dim->shapes->context, sp_simplify(dim));
}

sp_truth sp_dim_prove(sp_dim condition) {
  if (!condition) return SP_UNKNOWN;
  SP_PUBLIC(condition->shapes->context, SP_UNKNOWN);
  sp_require_dim(condition->shapes, condition, true);
  SP_RETURN(condition->shapes->context, sp_prove(condition));
}

sp_status sp_dim_bounds(sp_dim dim, int64_t *least, int64_t *greatest) {
  if (!dim) return SP_ERROR_INVALID;
  SP_PUBLIC(dim->shapes->context, dim->shapes->context->raised.status);
  sp_require_dim(dim->shapes, dim, false);
  sp_range range = sp_tight_range(dim);
  if (least) *least = range.low;
  if (greatest) *greatest = range.high;
  SP_RETURN(dim->shapes->context, SP_OK);
}

sp_status sp_dim_evaluate(sp_dim dim, int64_t *value) {
  if (!dim || !value) return SP_ERROR_INVALID;
  SP_PUBLIC(dim->shapes->context, dim->shapes->context->raised.status);
  *value = sp_evaluate(dim);
  if (*value == SP_UNDEFINED) fail_at_values(dim, " overflows, divides by zero or is not solved");
  SP_RETURN(dim->shapes->context, SP_OK);
}

char *sp_dim_text(sp_dim dim) {
  if (!dim) return NULL;
  SP_PUBLIC(dim->shapes->context, NULL);
  sp_text text = {&dim->shapes->scratch};
  sp_arena_mark mark = sp_arena_save(text.arena);
  sp_write_dim(&text, dim);
  char *copy = sp_text_export(&text);
  sp_arena_rewind(text.arena, mark);
  SP_RETURN(dim->shapes->context, copy);
}

// To the host, a sum of one term is a product.
static bool is_scaled_monomial(sp_dim dim) {
  return dim->kind == SP_DIM_ADD && dim->count == 1 && dim->constant == 0;
}

sp_dim_kind sp_dim_kind_of(sp_dim dim) {
  return !dim ? SP_DIM_INVALID : is_scaled_monomial(dim) ? SP_DIM_MUL : dim->kind;
}

int64_t sp_dim_value(sp_dim constant) {
  return constant && sp_is_constant(constant) ? constant->constant : 0;
}

const char *sp_dim_name(sp_dim symbol) {
  return symbol && symbol->symbol ? symbol->symbol->name : NULL;
}

int sp_dim_operand_count(sp_dim dim) {
  if (!dim) return 0;
  return is_scaled_monomial(dim) ? 2 : dim->count + (dim->kind == SP_DIM_ADD && dim->constant != 0);
}

static sp_dim operand_of(sp_dim dim, int index) {
  if (dim->kind != SP_DIM_ADD) return sp_operand(dim, index);
  if (is_scaled_monomial(dim)) {
    return index ? sp_operand(dim, 0) : sp_const(dim->shapes, dim->terms[0].coefficient);
  }
  if (index == dim->count) return sp_const(dim->shapes, dim->constant);
  return sp_scaled(dim->terms[index].coefficient, sp_operand(dim, index));
}

sp_dim sp_dim_operand(sp_dim dim, int index) {
  if (index < 0 || index >= sp_dim_operand_count(dim)) return NULL;
  SP_PUBLIC(dim->shapes->context, NULL);
  SP_RETURN(dim->shapes->context, operand_of(dim, index));
}
