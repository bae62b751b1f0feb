// Adding a step, with its pointers and sizes, to a plan.
#include "lower/lower.h"

_Static_assert((int)SP_IN_INPUT == PLAN_IN_INPUT && (int)SP_IN_RESULT == PLAN_IN_RESULT &&
                   (int)SP_IN_CONSTANT == PLAN_IN_CONSTANT,
               "places agree");

sp_step_builder sp_begin_step(sp_planner *p) {
  return (sp_step_builder){p, {.first_pointer = p->pointers.count, .answer = -1}};
}

void sp_add_size(sp_step_builder *s, int slot) { SP_PUSH(s->p->arena, &s->sizes, slot); }

sp_allocation *sp_new_allocation(sp_planner *p, int bytes) {
  sp_allocation *allocation =
      SP_COPY(p->arena, &((sp_allocation){bytes, p->stage, p->steps.count, p->steps.count, -1}), 1);
  SP_PUSH(p->arena, &p->allocations, allocation);
  return allocation;
}

static int add_pointer(sp_step_builder *s, sp_plan_pointer pointer) {
  SP_PUSH(s->p->arena, &s->p->pointers, pointer);
  return s->step.pointer_count++;
}

int sp_add_allocation_pointer(sp_step_builder *s, sp_allocation *allocation, int offset) {
  allocation->last_step = (int)sp_greatest(allocation->last_step, s->p->steps.count);
  SP_PUSH(s->p->arena, &s->p->pending, (sp_pending_pointer){allocation, s->p->pointers.count});
  return add_pointer(s, (sp_plan_pointer){PLAN_IN_WORKSPACE, allocation->stage, offset});
}

int sp_add_pointer(sp_step_builder *s, sp_buffer *buffer, sp_dim offset) {
  sp_planner *p = s->p;
  sp_shape shape = sp_shape_of(buffer->value);
  size_t size = sp_dtypes[buffer->value->dtype].size;
  int element = sp_slot_of(p, (int64_t)size),
      start = sp_slot_op(p, PLAN_MUL, sp_slot_for_dim(p, offset), element);
  if (buffer->place == SP_IN_CONSTANT && !buffer->index) {  // Its number is kept plus one.
    SP_PUSH(p->arena, &p->constants, buffer->value);
    buffer->index = p->constants.count;
  }
  if (buffer->place != SP_IN_WORKSPACE)
    return add_pointer(
        s,
        (sp_plan_pointer){buffer->place, buffer->index - (buffer->place == SP_IN_CONSTANT), start});
  if (!buffer->allocation) {
    sp_plan_size_limit(p, shape.dims, shape.rank, size);
    buffer->allocation = sp_new_allocation(
        p, sp_slot_op(p, PLAN_MUL, sp_slot_product(p, shape.dims, shape.rank), element));
    // A stage is laid out before the next is looked at, so what a later one reads must stay.
    if (buffer->last_stage > p->stage) buffer->allocation->last_step = INT32_MAX;
  }
  return sp_add_allocation_pointer(s, buffer->allocation, start);
}

int sp_function_number(sp_planner *p, sp_plan_function function) {
  const char *key = function.source ? function.source : function.name;
  const int *known = sp_map_get_name(&p->known_functions, key);
  if (known) return *known;
  int number = p->functions.count;
  if (function.source) function.name = sp_format(p->arena, "kernel_%d", number);
  sp_map_set_name(p->arena, &p->known_functions, key, SP_COPY(p->arena, &number, 1));
  SP_PUSH(p->arena, &p->functions, function);
  return number;
}

void sp_end_step(sp_step_builder *s, int function, int tasks, int work, int scratch_bytes) {
  sp_planner *p = s->p;
  s->step.function = function;
  s->step.tasks = tasks;
  s->step.work = work;
  s->step.scratch_size = scratch_bytes;
  s->step.first_size = p->lists.count;
  s->step.size_count = s->sizes.count;
  for (int i = 0; i < s->sizes.count; i++) SP_PUSH(p->arena, &p->lists, s->sizes.items[i]);
  p->most_arguments =
      (int)sp_greatest(p->most_arguments, sp_greatest(s->step.pointer_count, s->sizes.count + 2));
  SP_PUSH(p->arena, &p->steps, s->step);
}
