#include "prim/graph/replay.h"

const char *sp_parameter_label(sp_arena *arena, const sp_function *f, int index) {
  const char *name = f->parameters.items[index]->name;
  return name ? sp_format(arena, "input %%%s", name) : sp_format(arena, "input %d", index);
}

sp_parameter_plan sp_solve_parameters(sp_arena *arena, const sp_function *f) {
  sp_parameter_plan plan = {0};
  for (int i = 0; i < f->parameters.count; i++) {
    for (int axis = 0; axis < f->parameters.items[i]->rank; axis++) {
      SP_PUSH(arena, &plan.dims, f->parameters.items[i]->dims[axis]);
      SP_PUSH(arena, &plan.parameter, i);
      SP_PUSH(arena, &plan.axis, axis);
    }
  }
  plan.solutions = sp_plan_solutions(arena, plan.dims.items, plan.dims.count);
  sp_forget_visits((sp_shapes *)&f->shapes);
  sp_dims solved = {0}, unsolved = {0};
  for (int i = 0; i < plan.solutions.count; i++)
    sp_collect_symbols(arena, plan.solutions.items[i].symbol, &solved);
  for (int i = 0; i < plan.dims.count; i++) {
    sp_collect_symbols(arena, plan.dims.items[i], &unsolved);
    if (!unsolved.count) continue;
    sp_fail(f->context, SP_ERROR_INVALID,
            "the symbol '%s' in the type of %s cannot be solved from the inputs' shapes; write "
            "that dim as '?'",
            unsolved.items[0]->symbol->name, sp_parameter_label(arena, f, plan.parameter.items[i]));
  }
  return plan;
}
