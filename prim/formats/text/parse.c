#include <stdlib.h>
#include <string.h>

#include "prim/formats/text/text.h"
#include "prim/passes/passes.h"

typedef enum { NEW_SYMBOLS_REFUSED, NEW_SYMBOLS_ARE_SIZES, NEW_SYMBOLS_FROM_DATA } symbol_policy;

typedef struct {
  sp_dim_parser dims;  // First, so that its callbacks can reach the rest.
  sp_lexer lexer;
  sp_function *f;
  sp_arena *arena;
  sp_text_file *file;
  sp_table values, symbols;
  SP_ARRAY(const char *) value_names;
  symbol_policy policy;
  sp_dim unknown;            // The new symbol in the result dim being read,
  const char *unknown_name;  // and its name.
  sp_origin source;          // From the last `# op, line N` comment.
} parser;

static _Noreturn void fail_at(const parser *p, sp_token at, const char *message) {
  sp_fail_at(p->f->context, at.line, at.column, "%s", message);
}

static sp_dim resolve_symbol(sp_dim_parser *dims, const char *name, sp_token at) {
  parser *p = (parser *)dims;
  sp_dim dim = name ? sp_map_get_name(&p->symbols, name) : NULL;
  if (dim) return dim;
  if (p->policy == NEW_SYMBOLS_ARE_SIZES) {
    dim = sp_new_symbol(dims->shapes, name, false, 0);
    if (name) sp_map_set_name(p->arena, &p->symbols, name, dim);
    return dim;
  }
  if (p->policy == NEW_SYMBOLS_FROM_DATA &&
      (!p->unknown || (name && sp_same_text(name, p->unknown_name)))) {
    p->unknown_name = name;
    return p->unknown =
               p->unknown ? p->unknown : sp_new_symbol(dims->shapes, NULL, true, INT64_MIN);
  }
  if (!name) fail_at(p, at, "'?' may stand only in a type");
  sp_spelling spelling = {name};
  for (int i = 0; i < dims->shapes->symbols.count && strlen(name) > 2; i++)
    sp_spelling_try(&spelling, dims->shapes->symbols.items[i]->symbol->name);
  fail_at(
      p, at,
      sp_format(p->arena, "unknown symbol '%s'%s", name, sp_spelling_hint(p->arena, &spelling)));
}

// A type needs no check of its own: it is compared with a real or an inferred one.
static void require_defined(sp_dim_parser *dims, sp_dim condition) {
  parser *p = (parser *)dims;
  if (p->policy == NEW_SYMBOLS_REFUSED) sp_check(p->f, condition, "a dim must have a value");
}

static const char *parse_value_name(parser *p) {
  sp_lex_expect(&p->lexer, "%");
  sp_token token = p->lexer.token;
  if (token.kind != SP_TOKEN_INTEGER) return sp_lex_name(&p->lexer, "a name");
  sp_lex_next(&p->lexer);
  return sp_arena_text(p->arena, token.start, token.length);
}

static sp_value parse_value(parser *p) {
  sp_token at = p->lexer.token;
  sp_spelling spelling = {parse_value_name(p)};
  sp_value value = sp_map_get_name(&p->values, spelling.word);
  if (value) return value;
  for (int i = 0; i < p->value_names.count && strlen(spelling.word) > 2; i++)
    sp_spelling_try(&spelling, p->value_names.items[i]);
  fail_at(p, at,
          sp_format(p->arena, "unknown value '%%%s'%s", spelling.word,
                    sp_spelling_hint(p->arena, &spelling)));
}

static void define(parser *p, sp_token at, const char *name, sp_value value) {
  if (sp_map_get_name(&p->values, name))
    fail_at(p, at, sp_format(p->arena, "'%%%s' is defined twice", name));
  sp_map_set_name(p->arena, &p->values, name, value);
  SP_PUSH(p->arena, &p->value_names, name);
  sp_name_value(value, name);
}

static sp_dtype parse_dtype(parser *p) {
  sp_dtype dtype;
  if (!sp_accept_dtype(&p->lexer, &dtype)) sp_lex_unexpected(&p->lexer, "a type: " SP_DTYPE_NAMES);
  sp_lex_expect(&p->lexer, "[");
  return dtype;
}

static sp_type parse_type(parser *p) {
  sp_lex_expect(&p->lexer, ":");
  sp_type type = {parse_dtype(p)};
  while (sp_lex_more(&p->lexer, type.shape.rank, "]"))
    sp_append_dim(&type.shape, sp_parse_dim(&p->dims));
  return type;
}

// Not every type's name is a reserved word: a symbol may be called i4.
static bool is_at_symbol(const parser *p) {
  sp_token token = p->lexer.token;
  if (token.kind != SP_TOKEN_WORD || !sp_map_get(&p->symbols, token.start, token.length))
    return false;
  return !sp_is_reserved_word(sp_arena_text(p->arena, token.start, token.length));
}

static const sp_function *parse_function_name(parser *p) {
  sp_token at = sp_lex_next(&p->lexer);
  sp_spelling spelling = {sp_lex_name(&p->lexer, "a function's name")};
  const sp_function *found = sp_map_get_name(&p->file->by_name, spelling.word);
  if (found) return found;
  if (sp_same_text(spelling.word, p->f->name))
    fail_at(p, at, sp_format(p->arena, "'@%s' uses itself, but there is no recursion", p->f->name));
  for (int i = 0; i < p->file->functions.count; i++)
    sp_spelling_try(&spelling, p->file->functions.items[i]->name);
  fail_at(p, at,
          sp_format(p->arena, "unknown function '@%s'%s", spelling.word,
                    spelling.nearest ? sp_spelling_hint(p->arena, &spelling)
                                     : "; a function can use only those above it, so there is no "
                                       "recursion"));
}

// A string is text where the attribute wants text, and otherwise a quoted symbol.
static sp_arg parse_argument(parser *p, sp_param_kind kind) {
  sp_arg literal;
  bool wants_text = kind == SP_PARAM_TEXT;
  if (sp_token_is(p->lexer.token, "%")) return sp_value_arg(parse_value(p));
  if (sp_token_is(p->lexer.token, "@")) return sp_function_arg(parse_function_name(p));
  if ((kind == SP_PARAM_DTYPE || !is_at_symbol(p)) && sp_accept_simple_literal(&p->lexer, &literal))
    return literal;
  if (wants_text && p->lexer.token.kind != SP_TOKEN_STRING)
    sp_lex_unexpected(&p->lexer, "text in quotes");
  if (wants_text) return sp_text_arg(sp_lex_name(&p->lexer, "text"));
  if (!sp_lex_accept(&p->lexer, "[")) return sp_dim_arg(sp_parse_dim(&p->dims));
  SP_ARRAY(sp_arg) items = {0};
  sp_lex_descend(&p->lexer);
  while (sp_lex_more(&p->lexer, items.count, "]"))
    SP_PUSH(p->arena, &items, parse_argument(p, SP_PARAM_ANY));
  sp_lex_ascend(&p->lexer);
  return sp_list_arg(items.items, items.count);
}

static sp_param_kind wanted_kind(const parser *p, const sp_op *op, const char *name) {
  for (int i = op->operand_count; name && i < op->params.count; i++) {
    if (sp_same_text(op->params.items[i].name, name)) return op->params.items[i].kind;
  }
  return name && p->lexer.token.kind == SP_TOKEN_STRING ? SP_PARAM_TEXT : SP_PARAM_ANY;
}

typedef struct {
  parser *p;
  const sp_op *op;
  SP_ARRAY(sp_arg) args;
  sp_values results;
} call_text;

static void build_call(sp_function *f, void *data) {
  call_text *call = data;
  int before = f->body.count;
  call->results = sp_apply_bound(
      f, call->op, sp_bind_arguments(f, call->op, call->args.items, call->args.count));
  sp_node *node = f->body.count > before ? (sp_node *)f->body.items[f->body.count - 1] : NULL;
  if (!node || node->op != call->op) return;
  for (int i = 0; i < call->args.count; i++) {
    for (int j = 0; call->args.items[i].name && j < sp_item_count(&call->args.items[i]); j++) {
      const sp_arg *item = sp_item(&call->args.items[i], j);
      if (item->kind != SP_ARG_VALUE || !sp_dim_is(sp_numel(item->as.value), 1)) continue;
      sp_add_carrier(node, sp_size_from(item->as.value), item->as.value);
    }
  }
}

static sp_origin origin_at(const parser *p, sp_token at, const char *op) {
  return (sp_origin){p->source.op ? p->source.op : op, p->source.op ? p->source.line : at.line,
                     at.line, at.column, p->source.op != NULL};
}

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

// Reads `# line 4` at the end of the call that was just parsed, as the printer writes it.
static void read_line_comment(parser *p, sp_token call) {
  static const char opening[] = "# line ";
  if (p->lexer.token.kind != SP_TOKEN_NEWLINE) return;
  const char *end = p->lexer.token.start;
  while (is_blank(end[-1])) end--;
  const char *digits = end;
  while (digits[-1] >= '0' && digits[-1] <= '9') digits--;
  ptrdiff_t length = sizeof opening - 1;
  if (digits == end || end - digits > 9 || digits - call.start < length ||
      memcmp(digits - length, opening, length) != 0)
    return;
  p->f->origin.line = (int)strtol(digits, NULL, 10);
  p->f->origin.shows_line = true;
}

static sp_values parse_call(parser *p) {
  sp_token at = p->lexer.token;
  if (at.kind != SP_TOKEN_WORD) sp_lex_unexpected(&p->lexer, "an op");
  p->f->origin = (sp_origin){.text_line = at.line, .text_column = at.column};
  call_text call = {p, sp_find_op(p->f->context, sp_lex_dotted_name(&p->lexer, "an op"))};
  p->f->origin = origin_at(p, at, sp_op_label(call.op));
  sp_lex_expect(&p->lexer, "(");
  while (sp_lex_more(&p->lexer, call.args.count, ")")) {
    bool is_named =
        p->lexer.token.kind == SP_TOKEN_WORD && sp_token_is(sp_lex_peek(&p->lexer), "=");
    const char *name = is_named ? sp_lex_name(&p->lexer, "a name") : NULL;
    if (is_named) sp_lex_next(&p->lexer);
    SP_PUSH(p->arena, &call.args, sp_named(name, parse_argument(p, wanted_kind(p, call.op, name))));
  }
  read_line_comment(p, at);
  sp_build_statement(p->f, p->f->origin, build_call, &call);
  return call.results;
}

static void name_symbol(parser *p, const char *name, sp_dim dim) {
  sp_map_set_name(p->arena, &p->symbols, name, dim);
  if (dim->symbol && dim->from_data && !dim->symbol->is_named) sp_rename_symbol(dim, name);
}

static void match_dim(parser *p, sp_dim actual) {
  sp_token at = p->lexer.token;
  p->unknown = NULL;
  sp_dim given = sp_parse_dim(&p->dims);
  sp_solution solution;
  if (p->unknown && !(sp_isolate(given, p->unknown, &solution) && sp_is_constant(solution.scale))) {
    fail_at(p, at, "a new symbol in a result's type must be one that can be solved for");
  }
  if (p->unknown) {
    sp_dim value = sp_dim_div(sp_dim_sub(actual, solution.offset), solution.scale);
    if (p->unknown_name) name_symbol(p, p->unknown_name, value);
    given = sp_dim_add(sp_dim_mul(solution.scale, value), solution.offset);
  }
  if (given != actual)
    sp_check(p->f, sp_dim_eq(actual, given), "the result must have the type that is written");
}

// The lexer stands at the result's `:`.
static void match_type(parser *p, sp_value value) {
  sp_lex_next(&p->lexer);
  sp_token at = p->lexer.token;
  bool matches = parse_dtype(p) == value->dtype;
  int rank = 0;
  p->policy = NEW_SYMBOLS_FROM_DATA;
  for (; matches && sp_lex_more(&p->lexer, rank, "]"); rank++) {
    matches = rank < value->rank;
    if (matches) match_dim(p, sp_size(value, rank));
  }
  p->policy = NEW_SYMBOLS_REFUSED;
  sp_type type = sp_type_of(value);
  if (!matches || rank != value->rank) {
    fail_at(p, at,
            sp_format(p->arena, "the result is %s, not the type that is written",
                      sp_type_string(p->arena, &type)));
  }
}

typedef struct {
  sp_token at;
  const char *name;  // NULL for `_`.
  sp_lexer type;     // Read once the result is known, since it may name new symbols.
} target;

static target parse_target(parser *p) {
  target t = {p->lexer.token};
  if (!sp_lex_accept(&p->lexer, "_")) t.name = parse_value_name(p);
  t.type = p->lexer;
  if (sp_lex_accept(&p->lexer, ":")) {
    parse_dtype(p);
    while (p->lexer.token.kind != SP_TOKEN_END && !sp_token_is(p->lexer.token, "=") &&
           !sp_token_is(p->lexer.token, "]"))
      sp_lex_next(&p->lexer);
    sp_lex_expect(&p->lexer, "]");
  }
  return t;
}

static void parse_assignment(parser *p) {
  SP_ARRAY(target) targets = {0};
  do {
    SP_PUSH(p->arena, &targets, parse_target(p));
  } while (sp_lex_accept(&p->lexer, ","));
  sp_lex_expect(&p->lexer, "=");
  sp_values results = parse_call(p);
  if (results.count != targets.count) {
    fail_at(p, targets.items[0].at,
            sp_format(p->arena, "the op gives %d results, but %d are named", results.count,
                      targets.count));
  }
  sp_lexer after = p->lexer;
  for (int i = 0; i < targets.count; i++) {
    p->lexer = targets.items[i].type;
    if (sp_token_is(p->lexer.token, ":")) match_type(p, results.items[i]);
    if (targets.items[i].name)
      define(p, targets.items[i].at, targets.items[i].name, results.items[i]);
  }
  p->lexer = after;
}

static bool accept_option(parser *p, const char *name) {
  if (!sp_token_is(p->lexer.token, ",") || !sp_token_is(sp_lex_peek(&p->lexer), name)) return false;
  sp_lex_next(&p->lexer);
  sp_lex_next(&p->lexer);
  sp_lex_expect(&p->lexer, "=");
  return true;
}

static const char *parse_check_options(parser *p) {
  const char *note = NULL;
  for (;;) {
    if (accept_option(p, "op")) {
      p->f->origin.op = sp_arena_string(&p->f->arena, sp_lex_name(&p->lexer, "an op's name"));
    } else if (accept_option(p, "line")) {
      p->f->origin.line = (int)sp_least(sp_lex_integer(&p->lexer, false), INT32_MAX);
    } else if (accept_option(p, "note")) {
      note = sp_lex_name(&p->lexer, "text");
    } else {
      return note;
    }
  }
}

static void build_check(sp_function *f, void *data) {
  const sp_arg *args = data;
  if (args[0].kind == SP_ARG_VALUE) {
    sp_check_range(args[0].as.value, args[1].as.dim, args[2].as.dim);
  } else {
    sp_check(f, args[0].as.dim, args[1].as.text);
  }
}

static void parse_check(parser *p) {
  sp_arg args[3] = {{0}};
  sp_token at = p->lexer.token;
  if (sp_token_is(at, "%")) {
    args[0] = sp_value_arg(parse_value(p));
    if (args[0].as.value->dtype != SP_I32 && args[0].as.value->dtype != SP_I64)
      fail_at(p, at, "indices must be i32 or i64");
    sp_lex_expect(&p->lexer, "in");
    sp_lex_expect(&p->lexer, "range");
    for (int i = 1; i <= 2; i++) {
      sp_lex_expect(&p->lexer, i == 1 ? "(" : ",");
      args[i] = sp_dim_arg(sp_parse_dim(&p->dims));
    }
    sp_lex_expect(&p->lexer, ")");
    parse_check_options(p);
  } else {
    args[0] = sp_dim_arg(sp_parse_condition(&p->dims));
    args[1] = sp_text_arg(parse_check_options(p));
  }
  sp_build_statement(p->f, p->f->origin, build_check, args);
}

static void parse_bind(parser *p) {
  const char *name = sp_lex_name(&p->lexer, "a symbol");
  sp_lex_expect(&p->lexer, "from");
  sp_dim size = sp_size_from(parse_value(p)), earlier = sp_map_get_name(&p->symbols, name);
  if (earlier) {
    sp_check(p->f, sp_dim_eq(size, earlier), "the value must equal the symbol");
  } else {
    name_symbol(p, name, size);
  }
}

static void take_weight(parser *p, sp_blob *blob) {
  memcpy(blob->data, p->file->weights->data, blob->size);
  *p->file->weights = (sp_bytes){(const char *)p->file->weights->data + blob->size,
                                 p->file->weights->size - blob->size};
}

static void parse_weight(parser *p) {
  sp_token at = p->lexer.token;
  const char *name = parse_value_name(p);
  sp_type type = parse_type(p);
  sp_tensor tensor;
  if (!sp_static_tensor(&type, INT64_MAX, &tensor))
    fail_at(p, at, "a weight's dims must be constants");
  size_t size = sp_tensor_bytes(p->f->context, &tensor);
  sp_lex_expect(&p->lexer, "from");
  const char *file = sp_lex_name(&p->lexer, "a file's name");
  int64_t offset = accept_option(p, "offset") ? sp_lex_integer(&p->lexer, false) : 0;
  bool trainable = !accept_option(p, "trainable") || sp_lex_accept(&p->lexer, "true");
  if (!trainable) sp_lex_expect(&p->lexer, "false");
  const char *path = p->file->weights ? NULL : sp_path_beside(p->arena, p->file->path, file);
  if (p->file->weights ? p->file->weights->size < size
                       : sp_file_size(p->f->context, path) - (int64_t)size < offset)
    fail_at(p, at, sp_format(p->arena, "'%s' ends before this weight does", file));
  sp_blob *blob = sp_new_blob(p->f->context, size, file, offset);
  define(p, at, name, sp_add_weight(p->f, name, &type, blob, trainable));
  if (p->file->weights) {
    take_weight(p, blob);
  } else {
    sp_read_file_part(p->f->context, path, offset, blob->data, size);
  }
  for (size_t i = 0; type.dtype == SP_BOOL && i < size; i++)
    ((uint8_t *)blob->data)[i] = ((uint8_t *)blob->data)[i] != 0;
}

// Reads `# concat_grad, line 4`, as the printer writes it. Any other comment ends its reach.
static void read_source_comment(parser *p) {
  sp_token comment = p->lexer.comment;
  p->lexer.comment.length = 0;
  if (!comment.length) return;
  while (comment.length > 1 && is_blank(comment.start[comment.length - 1])) comment.length--;
  char *text = sp_arena_text(p->arena, comment.start + 1, comment.length - 1),
       *line = strstr(text, ", line ");
  size_t digits = line ? strspn(line + 7, "0123456789") : 0;
  p->source = (sp_origin){0};
  if (!digits || digits > 9 || line[7 + digits]) return;
  *line = '\0';
  if (sp_is_source_label(text))
    p->source = (sp_origin){sp_arena_string(&p->f->arena, text), (int)strtol(line + 7, NULL, 10)};
}

static void start_statement(parser *p, const char *keyword) {
  sp_token at = p->lexer.token;
  p->f->origin = (sp_origin){keyword, at.line, at.line, at.column};
}

static bool accept_keyword(parser *p, const char *keyword) {
  start_statement(p, keyword);
  return sp_lex_accept(&p->lexer, keyword);
}

static void parse_statement(parser *p) {
  read_source_comment(p);
  if (sp_token_is(p->lexer.token, "%") || sp_token_is(p->lexer.token, "_")) {
    start_statement(p, NULL);
    parse_assignment(p);
  } else if (accept_keyword(p, "assume")) {
    sp_assume(p->f, sp_parse_condition(&p->dims));
  } else if (accept_keyword(p, "check")) {
    parse_check(p);
  } else if (accept_keyword(p, "bind")) {
    parse_bind(p);
  } else if (accept_keyword(p, "weight")) {
    parse_weight(p);
  } else {
    sp_lex_unexpected(&p->lexer, "a statement, such as '%y = exp(%x)' or 'return %y'");
  }
  if (p->lexer.token.kind != SP_TOKEN_NEWLINE && !sp_token_is(p->lexer.token, ";"))
    sp_lex_unexpected(&p->lexer, "the end of the line");
}

static void parse_parameters(parser *p, const char *closing) {
  p->policy = NEW_SYMBOLS_ARE_SIZES;
  start_statement(p, NULL);
  sp_origin first = p->f->origin;
  while (sp_lex_more(&p->lexer, p->f->parameters.count, closing)) {
    start_statement(p, NULL);
    sp_token at = p->lexer.token;
    const char *name = parse_value_name(p);
    sp_type type = parse_type(p);
    define(p, at, name, sp_add_parameter(p->f, name, &type));
  }
  p->policy = NEW_SYMBOLS_REFUSED;
  p->f->origin = first;
  sp_solve_parameters(p->arena, p->f);
}

static void parse_function(parser *p) {
  sp_lexer *lexer = &p->lexer;
  sp_lex_expect(lexer, "func");
  sp_token at = lexer->token;
  p->f->name = sp_arena_string(&p->f->arena, sp_lex_name(lexer, "the function's name"));
  if (sp_map_get_name(&p->file->by_name, p->f->name))
    fail_at(p, at, sp_format(p->arena, "the function '%s' is defined twice", p->f->name));
  sp_lex_expect(lexer, "(");
  parse_parameters(p, ")");
  sp_skip_lines(lexer);
  sp_lex_expect(lexer, "{");
  for (sp_skip_lines(lexer); !sp_lex_accept(lexer, "return"); sp_skip_lines(lexer))
    parse_statement(p);
  while (sp_token_is(lexer->token, "%")) {
    sp_add_result(p->f, parse_value(p));
    if (!sp_lex_accept(lexer, ",")) break;
    sp_skip_lines(lexer);
  }
  sp_skip_lines(lexer);
  sp_lex_expect(lexer, "}");
}

static void parse_example(parser *p) {
  parse_parameters(p, "|");
  sp_values results = parse_call(p);
  for (int i = 0; i < results.count; i++) sp_add_result(p->f, results.items[i]);
}

typedef struct {
  sp_text_file *file;
  void (*parse)(parser *);
} parse_job;

static void run_parser(sp_function *f, sp_arena *scratch, void *data) {
  const parse_job *job = data;
  parser p = {.lexer = job->file->lexer, .f = f, .arena = scratch, .file = job->file};
  p.lexer.arena = scratch;
  p.dims = (sp_dim_parser){&p.lexer, &f->shapes, resolve_symbol, require_defined};
  sp_guard guard;
  if (SP_FAILED(f->context, &guard)) {
    sp_place_error(f->context, f->origin.text_line, f->origin.text_column);
    sp_fail_again(f->context);
  }
  job->parse(&p);
  sp_leave(f->context);
  p.lexer.arena = job->file->lexer.arena;
  job->file->lexer = p.lexer;
}

sp_function *sp_parse_next_function(sp_text_file *file) {
  return sp_fill_function(file->lexer.arena->context, "main", run_parser,
                          &(parse_job){file, parse_function});
}

sp_function *sp_parse_call_as_function(sp_text_file *file) {
  return sp_fill_function(file->lexer.arena->context, "main", run_parser,
                          &(parse_job){file, parse_example});
}
