// Signatures, such as `x: float, bias: float?, xs: any[], *, axis: int = -1`.
#include <string.h>

#include "prim/graph/literal.h"

static const char *const kind_names[] = {"any",   "number", "float",    "bits",    "bool",
                                         "index", "tensor", "gradient", "int",     "ints",
                                         "size",  "sizes",  "bounds",   "real",    "flag",
                                         "text",  "dtype",  "scalar",   "literal", "function"};

static sp_param_kind parse_kind(sp_lexer *lexer, bool is_operand) {
  sp_param_kind first = is_operand ? SP_PARAM_ANY : SP_PARAM_INT;
  sp_param_kind last = is_operand ? SP_PARAM_TENSOR : SP_PARAM_FUNCTION;
  for (sp_param_kind kind = first; kind <= last; kind++) {
    if (sp_lex_accept(lexer, kind_names[kind])) return kind;
  }
  sp_lex_unexpected(
      lexer, is_operand ? "an operand's kind, such as float" : "an attribute's kind, such as int");
}

static void parse_operand(sp_lexer *lexer, sp_param *param) {
  param->kind = parse_kind(lexer, true);
  param->is_list = sp_lex_accept(lexer, "[");
  if (param->is_list) sp_lex_expect(lexer, "]");
  param->is_spread = !param->is_list && sp_lex_accept(lexer, ".");
  for (int i = 0; param->is_spread && i < 2; i++) sp_lex_expect(lexer, ".");
  param->is_list |= param->is_spread;
  param->has_default = sp_lex_accept(lexer, "?");
}

static void parse_attribute(sp_lexer *lexer, sp_param *param) {
  param->kind = lexer->token.kind == SP_TOKEN_STRING ? SP_PARAM_TEXT : parse_kind(lexer, false);
  while (lexer->token.kind == SP_TOKEN_STRING) {
    SP_PUSH(lexer->arena, &param->choices, sp_lex_name(lexer, "a choice"));
    sp_lex_accept(lexer, "|");
  }
  param->has_default = sp_lex_accept(lexer, "=");
  if (param->has_default) param->fallback = sp_parse_literal(lexer);
}

void sp_parse_signature(sp_arena *arena, sp_op *op) {
  sp_lexer lexer = sp_lex(arena, op->spec.signature, strlen(op->spec.signature));
  for (bool is_operand = true; lexer.token.kind != SP_TOKEN_END;) {
    if (sp_lex_accept(&lexer, "*")) {
      is_operand = false;
    } else {
      if (lexer.token.kind != SP_TOKEN_WORD) sp_lex_unexpected(&lexer, "a name");
      sp_param param = {sp_lex_name(&lexer, "a name")};
      sp_lex_expect(&lexer, ":");
      (is_operand ? parse_operand : parse_attribute)(&lexer, &param);
      SP_PUSH(arena, &op->params, param);
      op->operand_count += is_operand;
    }
    if (lexer.token.kind != SP_TOKEN_END) sp_lex_expect(&lexer, ",");
  }
}

void sp_write_signature(sp_text *text, const sp_op *op) {
  sp_writef(text, "%s(", sp_op_label(op));
  for (int i = 0; i < op->params.count; i++) {
    const sp_param *param = &op->params.items[i];
    sp_writef(text, "%s%s%s: ", i ? ", " : "", i == op->operand_count ? "*, " : "", param->name);
    for (int j = 0; j < param->choices.count; j++) {
      sp_writef(text, "%s\"%s\"", j ? " | " : "", param->choices.items[j]);
    }
    if (!param->choices.count) sp_write(text, kind_names[param->kind]);
    if (param->is_list) sp_write(text, param->is_spread ? "..." : "[]");
    if (param->has_default) sp_write(text, i < op->operand_count ? "?" : " = ");
    if (param->has_default && i >= op->operand_count)
      sp_write_literal(text, &param->fallback, false);
  }
  sp_write(text, ")");
}
