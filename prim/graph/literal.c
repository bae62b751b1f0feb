#include <math.h>

#include "prim/graph/literal.h"

bool sp_accept_dtype(sp_lexer *lexer, sp_dtype *dtype) {
  for (int i = 0; i < SP_DTYPE_COUNT; i++) {
    if (sp_lex_accept(lexer, sp_dtypes[i].name)) {
      *dtype = (sp_dtype)i;
      return true;
    }
  }
  return false;
}

static bool ends_item(sp_token token) {
  return token.kind <= SP_TOKEN_NEWLINE || sp_token_is(token, ",") || sp_token_is(token, "]") ||
         sp_token_is(token, ")");
}

// An integer that an operator follows is the start of a dim, and is left alone.
static bool accept_number(sp_lexer *lexer, sp_arg *number) {
  sp_lexer start = *lexer;
  double sign = sp_lex_accept(lexer, "-") ? -1 : 1;
  sp_token token = lexer->token;
  if (token.kind == SP_TOKEN_INTEGER && ends_item(sp_lex_peek(lexer))) {
    *number =
        sign < 0 ? sp_int_arg(sp_lex_integer(lexer, true)) : sp_uint_arg(sp_lex_unsigned(lexer));
  } else if (token.kind == SP_TOKEN_REAL) {
    *number = sp_real_arg(sign * sp_read_real(lexer->arena, token.start, token.length));
    sp_lex_next(lexer);
  } else if (sp_lex_accept(lexer, "inf")) {
    *number = sp_real_arg(sign * INFINITY);
  } else if (sp_lex_accept(lexer, "nan")) {
    *number = sp_real_arg(NAN);
  } else {
    *lexer = start;
    return false;
  }
  return true;
}

bool sp_accept_simple_literal(sp_lexer *lexer, sp_arg *literal) {
  sp_dtype dtype;
  if (sp_token_is(lexer->token, "true") || sp_token_is(lexer->token, "false")) {
    *literal = sp_bool_arg(sp_token_is(sp_lex_next(lexer), "true"));
  } else if (sp_lex_accept(lexer, "none")) {
    *literal = (sp_arg){0};
  } else if (sp_accept_dtype(lexer, &dtype)) {
    *literal = sp_dtype_arg(dtype);
  } else {
    return accept_number(lexer, literal);
  }
  return true;
}

sp_arg sp_parse_literal(sp_lexer *lexer) {
  sp_arg literal;
  if (sp_accept_simple_literal(lexer, &literal)) return literal;
  if (lexer->token.kind == SP_TOKEN_STRING) return sp_text_arg(sp_lex_name(lexer, "text"));
  if (!sp_lex_accept(lexer, "[")) sp_lex_unexpected(lexer, "a number or a list");
  SP_ARRAY(sp_arg) items = {0};
  sp_lex_descend(lexer);
  while (sp_lex_more(lexer, items.count, "]"))
    SP_PUSH(lexer->arena, &items, sp_parse_literal(lexer));
  sp_lex_ascend(lexer);
  return sp_list_arg(items.items, items.count);
}

void sp_write_literal(sp_text *text, const sp_arg *literal, bool single) {
  switch (literal->kind) {
    case SP_ARG_BOOL: sp_write(text, literal->as.integer ? "true" : "false"); break;
    case SP_ARG_INT: sp_writef(text, "%lld", (long long)literal->as.integer); break;
    case SP_ARG_UINT:
      sp_writef(text, "%llu", (unsigned long long)literal->as.unsigned_integer);
      break;
    case SP_ARG_REAL: sp_write_real(text, literal->as.real, single); break;
    case SP_ARG_DIM: sp_write_dim(text, literal->as.dim); break;
    case SP_ARG_TEXT: sp_write_quoted(text, literal->as.text); break;
    case SP_ARG_DTYPE: sp_write(text, sp_dtypes[literal->as.dtype].name); break;
    case SP_ARG_LIST:
      sp_write(text, "[");
      for (int i = 0; i < literal->count; i++) {
        if (i) sp_write(text, ", ");
        sp_write_literal(text, &literal->as.items[i], single);
      }
      sp_write(text, "]");
      break;
    default: sp_write(text, "none");
  }
}
