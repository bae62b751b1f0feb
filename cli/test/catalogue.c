// The cases of `test --op`: each op's example, and the known inputs of the library's own tests.
// A line of those is `parameters | statements | inputs | results`, with any more `| inputs |
// results`, or else a function for the lines below it.
#include <stdlib.h>
#include <string.h>

#include "test.h"

// One set of inputs of a line.
typedef struct {
  const char *functions, *parameters, *statements;
  char *inputs;
  int result_count;
} known_run;

typedef void visitor(const known_run *run, void *data);

static void visit_line(const char *functions, char *line, visitor *visit, void *data) {
  known_run run = {.functions = functions};
  run.parameters = strsep(&line, "|");
  run.statements = strsep(&line, "|");
  while ((run.inputs = strsep(&line, "|")) && line) {
    const char *results = strsep(&line, "|");
    run.result_count = 1;
    for (const char *at = results; *at; at++) run.result_count += *at == ';';
    if (!strstr(results, "error:")) visit(&run, data);
  }
}

static void visit_runs(visitor *visit, void *data) {
  for (const case_file *file = case_files; file->path; file++) {
    char *text = format_text("%s", file->text), *functions = format_text("%s", "");
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
      if (strncmp(line, "func ", 5) == 0) {
        char *more = format_text("%s%s\n", functions, line);
        free(functions);
        functions = more;
      } else if (*line != '#') {
        visit_line(functions, line, visit, data);
      }
    }
    free(functions);
    free(text);
  }
}

// Where the statements call the op, or NULL.
static const char *find_call(const char *statements, const char *op) {
  for (const char *at = statements; (at = strstr(at, op)); at++) {
    if ((at == statements || at[-1] == ' ') && at[strlen(op)] == '(') return at;
  }
  return NULL;
}

// ---- Listing

typedef struct {
  case_ids ids;
  const char *op;
  int seen;
  bool only_first_calls;  // So that a line which calls several ops is listed once.
} listing;

static void add_id(listing *l, int number) {
  case_id *items = realloc(l->ids.items, ((size_t)l->ids.count + 1) * sizeof *items);
  if (!items) exit(input_error("out of memory"));
  items[l->ids.count++] = (case_id){format_text("%s", l->op), number};
  l->ids.items = items;
}

static void list_run(const known_run *run, void *data) {
  listing *l = data;
  const char *call = find_call(run->statements, l->op);
  if (!call) return;
  l->seen++;
  if (!l->only_first_calls || call + strlen(l->op) == strchr(run->statements, '('))
    add_id(l, l->seen);
}

static void list_op(listing *l, const char *op, bool with_example) {
  l->op = op;
  l->seen = 0;
  if (with_example) add_id(l, 0);
  visit_runs(list_run, l);
}

static bool has_float(const sp_function *f, int count, sp_value (*get)(const sp_function *, int)) {
  for (int i = 0; i < count; i++) {
    if (strchr(sp_dtype_name(sp_value_dtype(get(f, i))), 'f')) return true;
  }
  return false;
}

// An op with no operands, such as eye, has no gradient op.
static bool has_gradient(sp_context *context, const char *op, const char *gradient) {
  sp_function *f = sp_op_example(context, op);
  bool has = f && has_float(f, sp_function_parameter_count(f), sp_function_parameter) &&
             has_float(f, sp_function_result_count(f), sp_function_result);
  sp_function_free(f);
  if (!has) return false;
  sp_function_free(sp_op_example(context, gradient));
  return sp_context_take_error(context, &(sp_error){0}) != SP_ERROR_INVALID;
}

static void list_all(listing *l, sp_context *context, bool with_gradients) {
  words ops = sorted_op_names(context);
  l->only_first_calls = true;
  for (int i = 0; i < ops.count; i++) {
    list_op(l, ops.items[i], true);
    char *gradient = format_text("%s_grad", ops.items[i]);
    list_op(l, gradient, with_gradients && has_gradient(context, ops.items[i], gradient));
    free(gradient);
  }
  free(ops.items);
}

static void list_named(listing *l, sp_context *context, const char *name) {
  char *op = format_text("%.*s", (int)strcspn(name, ":"), name);
  const char *suffix = name + strlen(op);
  sp_function_free(sp_op_example(context, op));  // It knows the nearest name of a wrong one.
  listing all = {0};
  list_op(*suffix ? &all : l, op, true);
  int64_t number;
  if (*suffix && parse_number(suffix + 1, &number) && number < all.ids.count) {
    l->op = op;
    add_id(l, (int)number);
  } else if (*suffix) {
    char *message = format_text("--op %s: the cases of %s are numbered from 0 to %d", name, op,
                                all.ids.count - 1);
    sp_context_report(context, message);
    free(message);
  }
  free_case_ids(all.ids);
  free(op);
}

case_ids find_cases(const invocation *call, bool with_gradients) {
  const words *names = &call->options[OPTION_OP];
  listing l = {0};
  for (int i = 0; i < names->count; i++) {
    l.only_first_calls = false;
    if (strcmp(names->items[i], ALL_OPS) == 0) {
      list_all(&l, call->context, with_gradients);
    } else {
      list_named(&l, call->context, names->items[i]);
    }
  }
  return l.ids;
}

void free_case_ids(case_ids ids) {
  for (int i = 0; i < ids.count; i++) free(ids.items[i].op);
  free(ids.items);
}

// ---- Loading

// The last statement is a return, or a call whose results are the case's.
static sp_function *parse_program(sp_context *context, const known_run *run) {
  const char *last = strrchr(run->statements, ';');
  last = last ? last + 1 : run->statements;
  buffer targets, text;
  open_buffer(&targets);
  for (int i = 0; i < run->result_count; i++) fprintf(targets.stream, "%s%%r%d", i ? ", " : "", i);
  close_buffer(&targets);
  open_buffer(&text);
  fprintf(text.stream, "%sfunc main(%s) {\n%.*s", run->functions, run->parameters,
          (int)(last - run->statements), run->statements);
  if (strstr(last, "return")) {
    fprintf(text.stream, "%s\n}\n", last);
  } else {
    fprintf(text.stream, " %s =%s\nreturn %s\n}\n", targets.text, last, targets.text);
  }
  close_buffer(&text);
  sp_function *function = sp_function_parse(context, text.text, text.length);
  free(text.text);
  free(targets.text);
  return function;
}

// Nested lists, or such as "zeros(0, 3)".
static void parse_tensor(sp_context *context, const char *text, sp_dtype dtype, sp_tensor *tensor) {
  const char *zeros = strstr(text, "zeros(");
  if (!zeros) {
    sp_tensor_parse(context, text, dtype, tensor);
    return;
  }
  sp_tensor bools = {SP_BOOL};
  size_t count = 1;
  for (char *at = strchr(zeros, '('); *at != ')' && bools.rank < SP_MAX_RANK;) {
    bools.shape[bools.rank] = strtoll(at + 1, &at, 10);
    count *= (size_t)bools.shape[bools.rank++];
  }
  bools.data = allocate(count, 1);
  sp_tensor_convert(context, &bools, dtype, tensor);
  free(bools.data);
}

typedef struct {
  sp_context *context;
  case_id id;
  int seen;
  test_case found;
} search;

static void load_run(const known_run *run, void *data) {
  search *s = data;
  if (!find_call(run->statements, s->id.op) || ++s->seen != s->id.number) return;
  sp_function *f = s->found.function = parse_program(s->context, run);
  int count = f ? sp_function_parameter_count(f) : 0;
  s->found.inputs = allocate((size_t)count, sizeof(sp_tensor));
  char *rest = run->inputs;
  for (int i = 0; i < count && rest; i++) {
    parse_tensor(s->context, strsep(&rest, ";"), sp_value_dtype(sp_function_parameter(f, i)),
                 &s->found.inputs[i]);
  }
}

test_case load_case(sp_context *context, case_id id) {
  search s = {context, id, .found = {format_text("%s:%d", id.op, id.number)}};
  if (id.number) {
    visit_runs(load_run, &s);
  } else {
    s.found.function = sp_op_example(context, id.op);
  }
  return s.found;
}

void free_case(sp_context *context, test_case *c) {
  for (int i = 0; c->inputs && c->function && i < sp_function_parameter_count(c->function); i++)
    sp_tensor_free(context, &c->inputs[i]);
  free(c->inputs);
  free(c->name);
  sp_function_free(c->function);
}
