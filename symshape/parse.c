// Dim expressions and conditions, with Python's precedence.
#include "symshape/polynomial.h"

bool sp_is_reserved_word(const char *name) {
  static const char *const words[] = {"and",  "or",  "true", "false", "none", "inf", "nan", "f16",
                                      "bf16", "f32", "f64",  "i8",    "u8",   "i32", "i64", "bool"};
  for (int i = 0; i < SP_COUNT(words); i++) {
    if (sp_same_text(name, words[i])) return true;
  }
  return false;
}

static sp_dim of_sort(const sp_dim_parser *parser, sp_token at, sp_dim dim, bool condition) {
  if (sp_is_condition(dim) != condition) {
    sp_fail_at(
        parser->shapes->context, at.line, at.column, "expected %s",
        condition ? "a condition, such as 'n >= 1'" : "an integer expression, not a condition");
  }
  return dim;
}

static sp_dim parse_sort(sp_dim_parser *parser, bool condition) {
  sp_token at = parser->lexer->token;
  return of_sort(parser, at, sp_parse_dim_or_condition(parser), condition);
}

sp_dim sp_parse_dim(sp_dim_parser *parser) { return parse_sort(parser, false); }
sp_dim sp_parse_condition(sp_dim_parser *parser) { return parse_sort(parser, true); }

static void require(sp_dim_parser *parser, sp_token at, sp_dim condition, const char *otherwise) {
  if (sp_holds(sp_dim_not(condition))) {
    sp_fail_at(parser->shapes->context, at.line, at.column, "%s", otherwise);
  }
  if (parser->require) parser->require(parser, condition);
}

static sp_dim combine(sp_dim_parser *parser, sp_token at, sp_dim_kind kind, sp_dim a, sp_dim b) {
  of_sort(parser, at, a, kind >= SP_DIM_AND);
  of_sort(parser, at, b, kind >= SP_DIM_AND);
  // The prover takes every broadcast to be valid, so one must be even in a branch that is not
  // taken.
  if ((kind == SP_DIM_FLOOR_DIV || kind == SP_DIM_MOD) && !parser->branches) {
    require(parser, at, sp_dim_ne(b, 0), "division by zero");
  } else if (kind == SP_DIM_BROADCAST) {
    require(parser, at, sp_can_broadcast(a, b), "these dims differ, and neither is 1");
  }
  return sp_combine(kind, a, b);
}

static sp_dim parse_select(sp_dim_parser *parser) {
  sp_dim condition = sp_parse_condition(parser), branches[2];
  parser->branches++;
  for (int i = 0; i < 2; i++) {
    sp_lex_expect(parser->lexer, ",");
    branches[i] = sp_parse_dim(parser);
  }
  parser->branches--;
  if (sp_lex_more(parser->lexer, 3, ")")) sp_lex_unexpected(parser->lexer, "')'");
  return sp_dim_select(condition, branches[0], branches[1]);
}

static sp_dim parse_call(sp_dim_parser *parser, sp_token name) {
  if (sp_token_is(name, "select")) return parse_select(parser);
  for (sp_dim_kind kind = SP_DIM_MIN; kind <= SP_DIM_BROADCAST; kind++) {
    if (!sp_token_is(name, sp_dim_spelling(kind))) continue;
    sp_dim result = sp_parse_dim(parser);
    while (sp_lex_more(parser->lexer, 1, ")")) {
      result = combine(parser, name, kind, result, sp_parse_dim(parser));
    }
    return result;
  }
  sp_fail_at(parser->shapes->context, name.line, name.column,
             "'%.*s' is not a function of dims: those are min, max, broadcast and select",
             (int)name.length, name.start);
}

static sp_dim parse_name(sp_dim_parser *parser) {
  sp_token at = parser->lexer->token;
  const char *name = NULL;
  if (!sp_lex_accept(parser->lexer, "?")) name = sp_lex_name(parser->lexer, "a dim");
  if (at.kind == SP_TOKEN_WORD && sp_lex_accept(parser->lexer, "(")) return parse_call(parser, at);
  if (at.kind == SP_TOKEN_WORD && sp_is_reserved_word(name)) {
    sp_fail_at(parser->shapes->context, at.line, at.column, "expected a dim, found '%s'", name);
  }
  if (parser->resolve) return parser->resolve(parser, name, at);
  sp_dim symbol = name ? sp_find_symbol(parser->shapes, name) : NULL;
  return symbol ? symbol : sp_new_symbol(parser->shapes, name, false, 0);
}

static sp_dim parse_unary(sp_dim_parser *parser) {
  sp_lexer *lexer = parser->lexer;
  sp_token at = lexer->token;
  sp_dim dim;
  sp_lex_descend(lexer);
  if (sp_lex_accept(lexer, "-")) {
    dim = sp_scaled(-1, of_sort(parser, at, parse_unary(parser), false));
  } else if (sp_lex_accept(lexer, "(")) {
    dim = sp_parse_dim_or_condition(parser);
    sp_lex_expect(lexer, ")");
  } else if (at.kind == SP_TOKEN_INTEGER) {
    dim = sp_const(parser->shapes, sp_lex_integer(lexer, false));
  } else {
    dim = parse_name(parser);
  }
  sp_lex_ascend(lexer);
  return dim;
}

// Takes an operator of a kind from `first` to `last`.
static sp_dim_kind accept_operator(sp_lexer *lexer, sp_dim_kind first, sp_dim_kind last) {
  for (sp_dim_kind kind = first; kind <= last; kind++) {
    if (sp_lex_accept(lexer, sp_dim_spelling(kind))) return kind;
  }
  return SP_DIM_INVALID;
}

static sp_dim parse_product(sp_dim_parser *parser) {
  sp_dim result = parse_unary(parser);
  for (;;) {
    sp_token at = parser->lexer->token;
    if (sp_token_is(at, "/")) sp_lex_unexpected(parser->lexer, "'//', since dims are integers");
    sp_dim_kind kind = accept_operator(parser->lexer, SP_DIM_MUL, SP_DIM_MOD);
    if (!kind) return result;
    result = combine(parser, at, kind, result, parse_unary(parser));
  }
}

static sp_dim parse_sum(sp_dim_parser *parser) {
  sp_lexer *lexer = parser->lexer;
  sp_token at = lexer->token;
  sp_dim first = parse_product(parser);
  if (!sp_token_is(lexer->token, "+") && !sp_token_is(lexer->token, "-")) return first;
  sp_dims terms = {0};
  SP_PUSH(lexer->arena, &terms, of_sort(parser, at, first, false));
  while (sp_token_is(lexer->token, "+") || sp_token_is(lexer->token, "-")) {
    at = sp_lex_next(lexer);
    sp_dim term = of_sort(parser, at, parse_product(parser), false);
    SP_PUSH(lexer->arena, &terms, sp_scaled(sp_token_is(at, "-") ? -1 : 1, term));
  }
  return sp_dim_sum(parser->shapes, terms.items, terms.count);
}

// Comparisons chain: `1 <= n <= 8`.
static sp_dim parse_comparison(sp_dim_parser *parser) {
  sp_dim left = parse_sum(parser), chain = NULL;
  for (;;) {
    sp_token at = parser->lexer->token;
    sp_dim_kind kind = accept_operator(parser->lexer, SP_DIM_EQUAL, SP_DIM_LESS_EQUAL);
    if (!kind) return chain ? chain : left;
    sp_dim right = parse_sum(parser), link = combine(parser, at, kind, left, right);
    chain = chain ? sp_dim_and(chain, link) : link;
    left = right;
  }
}

// What follows `and` or `or` is a branch: in `m == 0 or n % m == 0`, m may be 0.
static sp_dim parse_junction(sp_dim_parser *parser, sp_dim_kind kind) {
  sp_dim result = NULL;
  int branches = parser->branches;
  do {
    sp_token at = parser->lexer->token;
    sp_dim part = kind == SP_DIM_OR ? parse_junction(parser, SP_DIM_AND) : parse_comparison(parser);
    result = result ? combine(parser, at, kind, result, part) : part;
    parser->branches = branches + 1;
  } while (accept_operator(parser->lexer, kind, kind));
  parser->branches = branches;
  return result;
}

sp_dim sp_parse_dim_or_condition(sp_dim_parser *parser) {
  return parse_junction(parser, SP_DIM_OR);
}
