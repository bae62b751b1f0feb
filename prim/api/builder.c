// Building a function from the host.
#include <string.h>

#include "prim/api/builder.h"

sp_function *sp_function_new(sp_context *context) {
  if (!context) return NULL;
  SP_PUBLIC(context, NULL);
  SP_RETURN(context, sp_create_function(context, "main"));
}

sp_shapes *sp_function_shapes(const sp_function *function) {
  return function ? (sp_shapes *)&function->shapes : NULL;
}

// ---- Parameters, weights and results

static void require_free_name(const sp_function *f, const char *name, bool is_parameter) {
  sp_value holder = name ? sp_find_input(f, name) : NULL;
  if (!holder) return;
  const char *pair = is_parameter != !holder->node ? "a parameter and a weight"
                     : is_parameter                ? "two parameters"
                                                   : "two weights";
  sp_fail(f->context, SP_ERROR_INVALID, "%s are named '%s'", pair, name);
}

sp_value sp_function_add_parameter(sp_function *function, const char *name, sp_dtype dtype,
                                   int rank, const sp_dim *dims) {
  if (!function) return NULL;
  sp_context *context = function->context;
  SP_PUBLIC(context, NULL);
  if (function->depth) sp_fail(context, SP_ERROR_INVALID, "a rule cannot add a parameter");
  if (!sp_is_dtype(dtype) || rank < 0 || (rank && !dims))
    sp_fail(context, SP_ERROR_INVALID, "a parameter needs a type and its dims");
  require_free_name(function, name, true);
  SP_RETURN(context, sp_add_parameter(function, name,
                                      &(sp_type){dtype, sp_shape_from(function, dims, rank)}));
}

sp_value sp_function_add_weight(sp_function *function, const char *name, const sp_tensor *tensor,
                                bool trainable) {
  if (!function) return NULL;
  sp_context *context = function->context;
  SP_PUBLIC(context, NULL);
  if (function->depth) sp_fail(context, SP_ERROR_INVALID, "a rule cannot add a weight");
  sp_require(context, name, "the weight's name");
  require_free_name(function, name, false);
  SP_RETURN(context, sp_copy_weight(function, name, tensor, trainable));
}

sp_status sp_function_add_result(sp_function *function, sp_value value) {
  if (!function) return SP_ERROR_INVALID;
  SP_PUBLIC(function->context, function->context->raised.status);
  sp_require_value(function, value);
  if (function->rule_results) {
    SP_PUSH(&function->arena, function->rule_results, value);
  } else {
    sp_add_result(function, value);
  }
  SP_RETURN(function->context, SP_OK);
}

typedef struct {
  sp_value value;
  const char *name;
} result;

// Text names values and not results, so a value that has another name is returned as a copy.
static void build_result(sp_function *f, void *data) {
  const result *r = data;
  sp_value value = r->value;
  while (value->name ? !sp_same_text(value->name, r->name) : !value->node)
    value = sp_unary("assign", value);
  sp_name_value(value, r->name);
  sp_add_named_result(f, value, r->name);
}

sp_status sp_function_add_named_result(sp_function *function, sp_value value, const char *name) {
  if (!function || !name || function->depth) return sp_function_add_result(function, value);
  sp_context *context = function->context;
  SP_PUBLIC(context, context->raised.status);
  sp_require_value(function, value);
  for (int i = 0; i < function->results.count; i++) {
    if (sp_same_text(function->result_names.items[i], name))
      sp_fail(context, SP_ERROR_INVALID, "two results are named '%s'", name);
  }
  result r = {value, name};
  sp_build_statement(function, sp_host_origin(function, "assign"), build_result, &r);
  SP_RETURN(context, SP_OK);
}

// ---- Names and sources

sp_status sp_value_set_name(sp_value value, const char *name) {
  if (!value) return SP_ERROR_INVALID;
  sp_function *f = value->function;
  SP_PUBLIC(f->context, f->context->raised.status);
  sp_require(f->context, name, "the name");
  if (!value->name && !value->node) require_free_name(f, name, true);
  sp_name_value(value, name);
  SP_RETURN(f->context, SP_OK);
}

// A place goes in a comment of one line, which must read back as a source.
static const char *as_quoted_place(sp_arena *arena, const char *place) {
  char *copy = sp_format(arena, " '%s'", place);
  for (char *next = copy; *next;) {
    int length = sp_printable_length(next);
    if (!length) *next = '?';
    next += length ? length : 1;
  }
  for (char *found; (found = strstr(copy, ", line "));) *found = ';';
  return copy;
}

sp_status sp_function_set_source(sp_function *function, const char *place, int line) {
  enum { LAST_LINE = 999999999 };  // That a comment can hold.
  if (!function) return SP_ERROR_INVALID;
  SP_PUBLIC(function->context, function->context->raised.status);
  if (line < 0 || line > LAST_LINE)
    sp_fail(function->context, SP_ERROR_INVALID, "a line must be from 0 to %d", LAST_LINE);
  function->host_place = place ? as_quoted_place(&function->arena, place) : NULL;
  function->host_line = line;
  SP_RETURN(function->context, SP_OK);
}

sp_origin sp_host_origin(sp_function *f, const char *op) {
  return (sp_origin){.op = f->host_place ? sp_format(&f->arena, "%s%s", op, f->host_place) : op,
                     .line = f->host_line ? f->host_line : f->applications + 1,
                     .shows_line = f->host_line != 0};
}

// ---- Ops

typedef struct {
  const sp_op *op;
  const sp_arg *args;
  int count;
  sp_values results;
} application;

static void build_application(sp_function *f, void *data) {
  application *a = data;
  a->results = sp_apply_bound(f, a->op, sp_bind_arguments(f, a->op, a->args, a->count));
}

int sp_apply(sp_function *function, const char *op, int count, const sp_arg *args, int capacity,
             sp_value *results) {
  for (int i = 0; results && i < capacity; i++) results[i] = NULL;
  if (!function) return -1;
  SP_PUBLIC(function->context, -1);
  if (count < 0 || (count && !args))
    sp_fail(function->context, SP_ERROR_INVALID, "the arguments are missing");
  application a = {sp_find_op(function->context, op), args, count};
  sp_build_statement(function, sp_host_origin(function, sp_op_label(a.op)), build_application, &a);
  function->applications += !function->depth;
  for (int i = 0; results && i < capacity && i < a.results.count; i++)
    results[i] = a.results.items[i];
  SP_RETURN(function->context, a.results.count);
}
