// The statements that a host adds beside ops: facts, checks and bindings.
#include "prim/api/builder.h"

typedef struct {
  sp_value value;
  sp_dim dim, end;
  const char *text;
} statement;

static sp_status add_statement(sp_function *f, const char *keyword,
                               void (*build)(sp_function *, void *), statement *s) {
  if (!f) return SP_ERROR_INVALID;
  SP_PUBLIC(f->context, f->context->raised.status);
  sp_origin origin = sp_host_origin(f, keyword);
  origin.line = f->host_line;
  sp_build_statement(f, origin, build, s);
  SP_RETURN(f->context, SP_OK);
}

static void require_bound_dim(sp_function *f, sp_dim dim, bool is_condition) {
  sp_require_dim(&f->shapes, dim, is_condition);
  sp_dims bound = {0}, others = {0};
  sp_forget_visits(&f->shapes);
  for (int i = 0; i < f->parameters.count; i++) {
    for (int axis = 0; axis < f->parameters.items[i]->rank; axis++)
      sp_collect_symbols(&f->arena, f->parameters.items[i]->dims[axis], &bound);
  }
  sp_collect_symbols(&f->arena, dim, &others);
  for (int i = 0; i < others.count; i++) {
    if (others.items[i]->from_data) continue;
    sp_spelling spelling = {others.items[i]->symbol->name};
    for (int j = 0; j < bound.count; j++) sp_spelling_try(&spelling, bound.items[j]->symbol->name);
    sp_fail(f->context, SP_ERROR_INVALID, "no parameter's type has the symbol '%s'%s",
            spelling.word, sp_spelling_hint(&f->arena, &spelling));
  }
}

static void build_check(sp_function *f, void *data) {
  const statement *s = data;
  require_bound_dim(f, s->dim, true);
  sp_check(f, s->dim, s->text);
}

sp_status sp_function_check(sp_function *function, sp_dim condition, const char *note) {
  return add_statement(function, "check", build_check,
                       &(statement){.dim = condition, .text = note});
}

static void build_assumption(sp_function *f, void *data) {
  const statement *s = data;
  require_bound_dim(f, s->dim, true);
  if (f->depth) {
    sp_check(f, s->dim, NULL);
  } else {
    sp_assume(f, s->dim);
  }
}

sp_status sp_function_assume(sp_function *function, sp_dim condition) {
  return add_statement(function, "assume", build_assumption, &(statement){.dim = condition});
}

static void build_range_check(sp_function *f, void *data) {
  const statement *s = data;
  sp_require_value(f, s->value);
  if (s->value->dtype != SP_I32 && s->value->dtype != SP_I64)
    sp_fail(f->context, SP_ERROR_INVALID, "indices must be i32 or i64");
  require_bound_dim(f, s->dim, false);
  require_bound_dim(f, s->end, false);
  sp_check_range(s->value, s->dim, s->end);
}

sp_status sp_function_check_range(sp_function *function, sp_value value, sp_dim start, sp_dim end) {
  return add_statement(function, "check", build_range_check, &(statement){value, start, end});
}

// A rule runs many times, in functions whose names are not its own, so its names are dropped.
static void build_binding(sp_function *f, void *data) {
  statement *s = data;
  sp_require_value(f, s->value);
  s->dim = sp_size_from(s->value);
  if (!s->text || f->depth) return;
  sp_dim earlier = sp_find_symbol(&f->shapes, s->text);
  if (earlier) {
    require_bound_dim(f, earlier, false);
    sp_check(f, sp_dim_eq(s->dim, earlier), "the value must equal the symbol");
  } else if (s->dim->symbol && s->dim->from_data && !s->dim->symbol->is_named) {
    sp_rename_symbol(s->dim, s->text);
  } else {
    sp_map_set_name(&f->shapes.arena, &f->shapes.aliases, s->text, s->dim);
  }
}

sp_dim sp_function_bind(sp_function *function, sp_value value, const char *name) {
  statement s = {.value = value, .text = name};
  return add_statement(function, "bind", build_binding, &s) == SP_OK ? s.dim : NULL;
}
