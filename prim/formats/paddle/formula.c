// Most of Paddle's ops are a formula in the catalogue's ops, such as
//
//   where(abs(x) > threshold, x, 0)      or      leaky_relu(x, slope=negative_slope)
//
// A name is one of the op's inputs or attributes. + - * / < > and a leading - are the ops that they
// look like. An attribute of a call is read as its signature asks, so a tensor may give a size.
#include <math.h>
#include <string.h>

#include "prim/formats/paddle/rules.h"

enum { MAX_ARGUMENTS = 8 };

typedef struct {
  const sp_paddle_node *node;
  sp_lexer lexer;
  bool widens;  // It has several steps, between which f16 and bf16 must not be rounded.
} evaluation;

static sp_arg comparison(evaluation *e);

static sp_arg named_arg(const evaluation *e, const char *name) {
  if (sp_same_text(name, "true") || sp_same_text(name, "false")) return sp_bool_arg(*name == 't');
  const sp_arg *arg = sp_paddle_find(e->node, name);
  if (!arg) sp_paddle_reject(e->node, "'%s' is missing", name);
  if (arg->kind == SP_ARG_VALUE && e->widens) return SP_ARG(sp_widen(arg->as.value, NULL));
  return sp_unnamed(*arg);
}

static sp_param_kind kind_of(const sp_op *op, const char *name) {
  int i = 0;
  while (i + 1 < op->params.count && !sp_same_text(op->params.items[i].name, name)) i++;
  return op->params.items[i].kind;
}

static sp_arg attribute(evaluation *e, sp_param_kind kind) {
  const sp_paddle_node *node = e->node;
  sp_token after = sp_lex_peek(&e->lexer);
  bool is_name =
      e->lexer.token.kind == SP_TOKEN_WORD && (sp_token_is(after, ",") || sp_token_is(after, ")"));
  if (!is_name) return comparison(e);
  const char *name = sp_lex_name(&e->lexer, "a name");
  switch (kind) {
    case SP_PARAM_INT: return SP_ARG(sp_paddle_int(node, name));
    case SP_PARAM_SIZE: return SP_ARG(sp_paddle_size(node, name));
    case SP_PARAM_INTS:
    case SP_PARAM_SIZES: return sp_paddle_list(node, sp_paddle_sizes(node, name));
    case SP_PARAM_REAL: return SP_ARG(sp_paddle_real(node, name));
    default: return named_arg(e, name);
  }
}

// Paddle computes a function such as exp of integers in floats.
static sp_arg operand(evaluation *e, sp_param_kind kind) {
  sp_arg x = comparison(e);
  if (kind != SP_PARAM_FLOAT || x.kind != SP_ARG_VALUE || sp_is_float(x.as.value->dtype)) return x;
  return SP_ARG(sp_cast(x.as.value, SP_F32));
}

static sp_values call(evaluation *e, const char *name) {
  sp_function *f = e->node->f;
  const sp_op *op = sp_builtin_op(f->context, name);
  sp_arg args[MAX_ARGUMENTS];
  int count = 0;
  for (; sp_lex_more(&e->lexer, count, ")"); count++) {
    if (sp_token_is(sp_lex_peek(&e->lexer), "=")) {
      const char *key = sp_lex_name(&e->lexer, "a name");
      sp_lex_next(&e->lexer);
      args[count] = sp_named(key, attribute(e, kind_of(op, key)));
    } else {
      args[count] = operand(e, op->params.items[count].kind);
    }
  }
  return sp_apply_named(f, name, args, count);
}

static bool is_number(sp_arg x) { return x.kind == SP_ARG_INT || x.kind == SP_ARG_REAL; }
static double real_of(sp_arg x) { return x.kind == SP_ARG_INT ? (double)x.as.integer : x.as.real; }

// Arithmetic on attributes alone stays a number, which takes the type of the tensor that it meets.
static sp_arg combine(const evaluation *e, const char *name, sp_arg x, sp_arg y) {
  const sp_op *op = sp_builtin_op(e->node->f->context, name);
  if (is_number(x) && is_number(y)) return SP_ARG(op->spec.real(real_of(x), real_of(y)));
  return SP_ARG(SP_OP(e->node->f, name, x, y));
}

static sp_arg atom(evaluation *e) {
  sp_lexer *lexer = &e->lexer;
  sp_token token = lexer->token;
  if (sp_lex_accept(lexer, "-")) {
    if (lexer->token.kind == SP_TOKEN_INTEGER) return SP_ARG(sp_lex_integer(lexer, true));
    return combine(e, "mul", atom(e), SP_ARG(-1));
  }
  if (sp_lex_accept(lexer, "(")) {
    sp_arg inner = comparison(e);
    sp_lex_expect(lexer, ")");
    return inner;
  }
  if (token.kind == SP_TOKEN_INTEGER) return SP_ARG(sp_lex_integer(lexer, false));
  if (token.kind == SP_TOKEN_REAL)
    return SP_ARG(sp_read_real(lexer->arena, sp_lex_next(lexer).start, token.length));
  const char *name = sp_lex_name(lexer, "a formula");
  if (token.kind == SP_TOKEN_STRING) return SP_ARG(name);
  return sp_lex_accept(lexer, "(") ? SP_ARG(call(e, name).items[0]) : named_arg(e, name);
}

// A chain of two operators that bind equally, each a spelling and then an op.
static sp_arg chain(evaluation *e, sp_arg (*part)(evaluation *), const char *const operators[4]) {
  sp_arg x = part(e);
  for (;;) {
    bool is_first = sp_lex_accept(&e->lexer, operators[0]);
    if (!is_first && !sp_lex_accept(&e->lexer, operators[2])) return x;
    x = combine(e, operators[is_first ? 1 : 3], x, part(e));
  }
}

static sp_arg product(evaluation *e) {
  return chain(e, atom, (const char *[]){"*", "mul", "/", "div"});
}
static sp_arg sum(evaluation *e) {
  return chain(e, product, (const char *[]){"+", "add", "-", "sub"});
}

static sp_arg comparison(evaluation *e) {
  sp_arg x = sum(e);
  if (sp_lex_accept(&e->lexer, "<")) return SP_ARG(SP_OP(e->node->f, "less", x, sum(e)));
  return sp_lex_accept(&e->lexer, ">") ? SP_ARG(SP_OP(e->node->f, "less", sum(e), x)) : x;
}

// A formula that is one call gives all of that call's results.
sp_values sp_paddle_formula(const sp_paddle_node *node, const char *formula) {
  const char *bracket = strchr(formula, '(');
  bool is_one_call = bracket && !strpbrk(bracket + 1, "(") && !strpbrk(formula, "+-*/<>");
  evaluation e = {node, sp_lex(node->reader->arena, formula, strlen(formula)),
                  .widens = !is_one_call && strchr(formula, ' ')};
  if (is_one_call) {
    const char *name = sp_lex_name(&e.lexer, "an op");
    sp_lex_expect(&e.lexer, "(");
    return call(&e, name);
  }
  sp_arg result = comparison(&e);
  if (result.kind != SP_ARG_VALUE) sp_paddle_reject(node, "its input must be a tensor");
  return sp_one_value(result.as.value);
}
