// Building a function from the host.
#include "prim/rules/build.h"

sp_function *sp_function_new(sp_context *context) {
  if (!context) return NULL;
  SP_PUBLIC(context, NULL);
  SP_RETURN(context, sp_create_function(context, "main"));
}

sp_shapes *sp_function_shapes(const sp_function *function) {
  return function ? (sp_shapes *)&function->shapes : NULL;
}

sp_value sp_function_add_parameter(sp_function *function, const char *name, sp_dtype dtype,
                                   int rank, const sp_dim *dims) {
  if (!function) return NULL;
  sp_context *context = function->context;
  SP_PUBLIC(context, NULL);
  if (function->depth) sp_fail(context, SP_ERROR_INVALID, "a rule cannot add a parameter");
  if (!sp_is_dtype(dtype) || rank < 0 || (rank && !dims))
    sp_fail(context, SP_ERROR_INVALID, "a parameter needs a type and its dims");
  for (int i = 0; name && i < function->parameters.count; i++) {
    if (sp_same_text(function->parameters.items[i]->name, name))
      sp_fail(context, SP_ERROR_INVALID, "two parameters are named '%s'", name);
  }
  SP_RETURN(context, sp_add_parameter(function, name,
                                      &(sp_type){dtype, sp_shape_from(function, dims, rank)}));
}

static void require_bound_symbols(sp_function *f, sp_dim condition) {
  sp_dims bound = {0}, others = {0};
  sp_forget_visits(&f->shapes);
  for (int i = 0; i < f->parameters.count; i++) {
    for (int axis = 0; axis < f->parameters.items[i]->rank; axis++)
      sp_collect_symbols(&f->arena, f->parameters.items[i]->dims[axis], &bound);
  }
  sp_collect_symbols(&f->arena, condition, &others);
  for (int i = 0; i < others.count; i++) {
    if (others.items[i]->from_data) continue;
    sp_spelling spelling = {others.items[i]->symbol->name};
    for (int j = 0; j < bound.count; j++) sp_spelling_try(&spelling, bound.items[j]->symbol->name);
    sp_fail(f->context, SP_ERROR_INVALID, "no parameter's type has the symbol '%s'%s",
            spelling.word, sp_spelling_hint(&f->arena, &spelling));
  }
}

static void build_assumption(sp_function *f, void *condition) {
  sp_require_dim(&f->shapes, condition, true);
  require_bound_symbols(f, condition);
  if (f->depth) {
    sp_check(f, condition, NULL);
  } else {
    sp_assume(f, condition);
  }
}

sp_status sp_function_assume(sp_function *function, sp_dim condition) {
  if (!function) return SP_ERROR_INVALID;
  SP_PUBLIC(function->context, function->context->raised.status);
  sp_build_statement(function, (sp_origin){"assume"}, build_assumption, (void *)condition);
  SP_RETURN(function->context, SP_OK);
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
  // With no text, a node's line is the count of calls so far.
  sp_build_statement(function, (sp_origin){sp_op_label(a.op), function->applications + 1},
                     build_application, &a);
  function->applications += !function->depth;
  for (int i = 0; results && i < capacity && i < a.results.count; i++)
    results[i] = a.results.items[i];
  SP_RETURN(function->context, a.results.count);
}
