// From a function of primitives to kernels and a plan.
#pragma once

#include "lower/fuse/nest.h"
#include "lower/runtime/plan.h"

// Memory in a stage's workspace, from one step to another.
typedef struct sp_allocation {
  int bytes;  // A slot.
  int stage, first_step, last_step;
  int offset;  // A slot, once the stage is laid out; before that, -1.
  struct sp_allocation *next_to_end;
} sp_allocation;

typedef struct {
  sp_allocation *allocation;
  int pointer;
} sp_pending_pointer;

typedef struct {
  const char *name;
  const char *source;  // Of a kernel; NULL for a core.
  sp_kernel_function *core;
} sp_plan_function;

enum {
  SP_USES_NARROW = 1,
  SP_USES_WIDE = 2,
  SP_USES_LANEWISE = 4,
  SP_USES_FUNCTIONS = 8,
  SP_USES_SINE = 16
};

typedef struct {
  sp_lowering lowering;
  sp_arena *arena;
  sp_function *f;

  // The plan's tables.
  SP_ARRAY(sp_instruction) instructions;
  SP_ARRAY(i64) slots;
  sp_ints lists;
  SP_ARRAY(sp_plan_pointer) pointers;
  SP_ARRAY(sp_plan_step) steps;
  SP_ARRAY(sp_plan_message) messages;
  SP_ARRAY(sp_plan_result) results;
  SP_ARRAY(sp_plan_function) functions;
  sp_values constants;
  sp_nodes opaque_calls;
  int most_arguments, uses;

  // While they are made.
  sp_table known_slots, known_functions, known_checks;
  SP_ARRAY(int64_t) estimates;  // For each slot, its value at typical sizes.
  SP_ARRAY(bool) is_constant;
  SP_ARRAY(sp_allocation *) allocations;  // Of the current stage.
  SP_ARRAY(sp_pending_pointer) pending;
  int stage;
} sp_planner;

// lower.c
void sp_fuse_function(sp_lowering *l, sp_arena *arena, sp_function *f);
void sp_plan_function_into(sp_planner *p, sp_arena *arena, sp_function *f);
// The helpers that the kernels use, and the kernels.
void sp_write_kernels(sp_text *text, const sp_planner *p, const char *linkage);

// slots.c: sizes as the plan computes them. Equal computations share a slot.
int sp_new_slot(sp_planner *p);
int sp_slot_of(sp_planner *p, int64_t constant);
int sp_slot_op(sp_planner *p, sp_plan_op op, int a, int b);
int sp_slot_for_dim(sp_planner *p, sp_dim dim);  // NULL is 0.
int sp_slot_product(sp_planner *p, const sp_dim *dims, int count);
int sp_slot_ceiling(sp_planner *p, int a, int b);  // a / b, rounded up.
void sp_set_symbol_slot(sp_planner *p, sp_dim symbol, int slot);
// `text` has a byte 1 for each of `values`.
void sp_plan_check(sp_planner *p, int condition, const sp_origin *at, const char *text,
                   sp_ints values);
// Adds the values that explain `shown` to the message.
void sp_plan_dim_check(sp_planner *p, int condition, const sp_origin *at, const char *message,
                       int first_value, sp_dim shown);
void sp_plan_size_limit(sp_planner *p, const sp_dim *dims, int count, size_t element_size);
const char *sp_plain_message(sp_arena *arena, const char *text);

// steps.c: a step is made by adding its pointers and sizes, and then ending it.
typedef struct {
  sp_planner *p;
  sp_plan_step step;
  sp_ints sizes;
} sp_step_builder;

sp_step_builder sp_begin_step(sp_planner *p);
int sp_add_pointer(sp_step_builder *s, sp_buffer *buffer, sp_dim offset);  // Returns its number.
int sp_add_allocation_pointer(sp_step_builder *s, sp_allocation *allocation, int offset);
void sp_add_size(sp_step_builder *s, int slot);
sp_allocation *sp_new_allocation(sp_planner *p, int bytes);
int sp_function_number(sp_planner *p, sp_plan_function function);
void sp_end_step(sp_step_builder *s, int function, int tasks, int work, int scratch_bytes);

// memory.c: gives each allocation of the stage its offset, and returns the slot of the total.
int sp_lay_out_stage(sp_planner *p, int first_step);

// core_steps.c
void sp_plan_core(sp_planner *p, const sp_job *job);
void sp_plan_combine(sp_planner *p, const sp_sink *sink, sp_allocation *partials, int groups,
                     int blocks, int width);

// emit/kernel.c
void sp_plan_kernel(sp_planner *p, const sp_nest *nest);
