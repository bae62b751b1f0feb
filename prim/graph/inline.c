// Giving a function's parameters their values, and applying its statements in another function.
#include "prim/graph/bodies.h"

bool sp_can_translate(const sp_table *images, sp_dim dim) {
  if (sp_is_constant(dim) || sp_map_get_for(images, dim)) return true;
  for (int i = 0; i < dim->count; i++) {
    if (!sp_can_translate(images, sp_operand(dim, i))) return false;
  }
  return !dim->symbol;
}

// A symbol's solutions stand together, and the first whose scale is not 0 counts.
static sp_dim solve(sp_function *to, sp_table *images, const sp_solution *first,
                    const sp_solution *end, const sp_dim *sizes) {
  sp_dim offset = sp_translate(&to->shapes, &to->arena, images, first->offset);
  sp_dim scale = sp_translate(&to->shapes, &to->arena, images, first->scale);
  sp_dim rest = sp_dim_sub(sizes[first->source], offset);
  if (sp_holds(sp_dim_ne(scale, 0))) return sp_dim_div(rest, scale);
  bool has_next = first + 1 < end && first[1].symbol == first->symbol;
  sp_dim next = has_next ? solve(to, images, first + 1, end, sizes) : sp_size_of(to, 0);
  if (sp_holds(sp_dim_eq(scale, 0))) return next;
  return sp_dim_select(sp_dim_eq(scale, 0), next, sp_dim_div(rest, scale));
}

void sp_solve_symbols(sp_function *to, sp_table *images, sp_dims dims, const sp_dim *sizes) {
  for (int i = 0; i < dims.count; i++) {
    if (dims.items[i]->symbol && !sp_map_get_for(images, dims.items[i]))
      sp_map_set_for(&to->arena, images, dims.items[i], sizes[i]);
  }
  sp_solutions solutions = sp_plan_solutions(&to->arena, dims.items, dims.count);
  for (int i = 0; i < solutions.count; i++) {
    const sp_solution *s = &solutions.items[i], *end = solutions.items + solutions.count;
    if (!sp_map_get_for(images, s->symbol))
      sp_map_set_for(&to->arena, images, s->symbol, solve(to, images, s, end, sizes));
  }
}

void sp_require_parameter_count(const sp_function *callee, int count) {
  if (callee->parameters.count == count) return;
  sp_fail(callee->context, SP_ERROR_INVALID, "@%s has %d parameters, but is given %d operands",
          callee->name, callee->parameters.count, count);
}

static const char *parameter_label(sp_arena *arena, const sp_function *callee, int index) {
  const char *name = callee->parameters.items[index]->name;
  return name ? sp_format(arena, "%%%s of @%s", name, callee->name)
              : sp_format(arena, "parameter %d of @%s", index, callee->name);
}

void sp_require_parameter_type(const sp_function *callee, int index, const sp_type *type) {
  sp_type wanted = sp_type_of(callee->parameters.items[index]);
  if (wanted.dtype == type->dtype && wanted.shape.rank == type->shape.rank) return;
  sp_arena *arena = (sp_arena *)&callee->arena;
  sp_fail(callee->context, SP_ERROR_INVALID, "%s is %s, but is given %s",
          parameter_label(arena, callee, index), sp_type_string(arena, &wanted),
          sp_type_string(arena, type));
}

sp_replay sp_start_replay(const sp_function *from, sp_function *to) {
  return (sp_replay){from, to, &to->arena, SP_NEW(&to->arena, sp_value, from->value_count),
                     .keeps_carriers = !to->inlines_shapes};
}

// A symbol is at least 0, so a size that needs a negative one does not match either.
static sp_dim match(sp_replay *r, sp_dim wanted, sp_dim size) {
  sp_dim matches = sp_dim_eq(size, sp_replay_dim(r, wanted));
  sp_dims symbols = sp_symbols_in(r->arena, wanted);
  for (int i = 0; i < symbols.count; i++) {
    sp_dim is_size = sp_dim_ge(sp_replay_dim(r, symbols.items[i]), 0);
    if (!sp_holds(is_size)) matches = sp_dim_and(matches, is_size);
  }
  return matches;
}

sp_signature_checks sp_bind_parameters(sp_replay *r, const sp_value *values) {
  const sp_function *callee = r->from;
  for (int i = 0; i < callee->parameters.count; i++) {
    sp_type type = sp_type_of(values[i]);
    sp_require_parameter_type(callee, i, &type);
    r->values[callee->parameters.items[i]->id] = values[i];
  }
  sp_parameter_plan plan = sp_solve_parameters(r->arena, callee);
  sp_dim *sizes = SP_NEW(r->arena, sp_dim, plan.dims.count);
  for (int i = 0; i < plan.dims.count; i++)
    sizes[i] = sp_size(values[plan.parameter.items[i]], plan.axis.items[i]);
  sp_solve_symbols(r->to, &r->dims, plan.dims, sizes);
  sp_signature_checks checks = {0};
  for (int i = 0; i < plan.dims.count; i++) {
    sp_dim matches = match(r, plan.dims.items[i], sizes[i]);
    if (sp_holds(matches)) continue;
    const char *note = sp_format(r->arena, "dim %d of %s must be %s", plan.axis.items[i],
                                 parameter_label(r->arena, callee, plan.parameter.items[i]),
                                 sp_dim_string(r->arena, plan.dims.items[i]));
    SP_PUSH(r->arena, &checks, (sp_signature_check){matches, note});
  }
  return checks;
}

void sp_check_signature(sp_function *f, sp_signature_checks checks) {
  for (int i = 0; i < checks.count; i++)
    sp_check(f, checks.items[i].condition, checks.items[i].note);
}

sp_values sp_inline(sp_function *f, const sp_function *callee, sp_values operands) {
  sp_require_parameter_count(callee, operands.count);
  const sp_origin origin = f->origin;
  sp_replay r = sp_start_replay(callee, f);
  r.is_inlining = true;
  sp_check_signature(f, sp_bind_parameters(&r, operands.items));
  sp_nodes nodes = sp_live_nodes(callee);
  for (int i = 0; i < nodes.count; i++) sp_replay_node(&r, nodes.items[i]);
  f->origin = origin;
  sp_values results = {0};
  for (int i = 0; i < callee->results.count; i++)
    SP_PUSH(&f->arena, &results, r.values[callee->results.items[i]->id]);
  return results;
}
