// A compiled program is kernels and a *plan*: tables that say how to work out sizes from the
// inputs' shapes, what to check, where buffers lie, and which steps to run. Every size has a
// numbered slot.
#pragma once

#include "lower/runtime/cores.h"

#define PLAN_NO_VALUE (-__INT64_MAX__ - 1)  // An overflow, or a division by zero.

typedef enum {
  // slots[result] = slots[a] op slots[b]
  PLAN_ADD,
  PLAN_MUL,
  PLAN_FLOOR_DIV,
  PLAN_MOD,
  PLAN_MIN,
  PLAN_MAX,
  PLAN_BROADCAST,
  PLAN_EQUAL,
  PLAN_LESS,
  PLAN_AND,
  PLAN_OR,
  PLAN_FIRST,  // a, or b if a has no value.
  PLAN_IF,     // b if a is 1, and otherwise no value.
  PLAN_INPUT,  // Dim b of input a.
  PLAN_CHECK,  // Fails with message b unless slots[a] is 1.
  PLAN_STAGE,  // Starts stage b, which needs slots[a] bytes of workspace.
  PLAN_RUN,    // Runs step a.
} sp_plan_op;

typedef struct {
  i32 op, result, a, b;
} sp_instruction;

enum { PLAN_IN_INPUT, PLAN_IN_RESULT, PLAN_IN_CONSTANT, PLAN_IN_WORKSPACE };

// `offset` is a slot of bytes, from the start of that input, result, constant or stage's workspace.
typedef struct {
  i32 place, index, offset;
} sp_plan_pointer;

typedef struct {
  i32 function;  // Negative for the host's opaque op number ~function.
  i32 first_pointer, pointer_count, first_size, size_count;
  // Slots. `work` is about the count of vector operations. Each worker's scratch is at the start of
  // the workspace.
  i32 tasks, work, scratch_size;
  i32 answer;  // The first of two slots for s[0] and s[1], or -1.
} sp_plan_step;

// Each byte 1 in the text stands for the value of the next slot in its list.
typedef struct {
  const char *text;
  i32 line, column, first_slot;
} sp_plan_message;

// A dim that comes from data is listed as the complement of its slot.
typedef struct {
  i32 stage, rank, first_dim;
} sp_plan_result;

enum { PLAN_WORKERS_SLOT };
// For less work than this, handing a share to another thread costs more than it saves.
enum { PLAN_LEAST_WORK = 12000 };
// Longer kernels are cut into shares of about this much, between which a run can be cancelled.
enum { PLAN_MOST_WORK = 1 << 24 };

typedef struct {
  const sp_instruction *instructions;
  const i64 *slots;  // Their first values.
  const i32 *lists;  // Of slots, for steps, messages and results.
  const sp_plan_pointer *pointers;
  const sp_plan_step *steps;
  const sp_plan_message *messages;
  const sp_plan_result *results;
  sp_kernel_function *const *functions;
  i32 instruction_count, slot_count, result_count, stage_count, most_arguments;
} sp_plan;

typedef struct {
  sp_kernel_function *function;
  char *const *pointers;
  i64 *sizes;
  i64 tasks, scratch_size;
  char *scratch;
  i64 shares;
  int workers;  // That may run them at once.
} sp_plan_job;

// One run. The callbacks are the embedder's; each that gives memory returns 0 to stop the run.
typedef struct sp_plan_run {
  const sp_plan *plan;
  i64 *slots;    // Room for slot_count + most_arguments,
  char **bases;  // and for result_count + stage_count + most_arguments.
  const char *const *constants;
  int workers, wants_shapes;  // With `wants_shapes`, it stops at the first stage.
  const i64 *(*input_shape)(struct sp_plan_run *run, int input);
  const void *(*input_data)(struct sp_plan_run *run, int input);
  int (*find_result)(struct sp_plan_run *run, int result, const i64 *shape, char **data);
  int (*find_workspace)(struct sp_plan_run *run, int stage, i64 bytes, char **data);
  void (*run_shares)(struct sp_plan_run *run, sp_plan_job *job);  // Calls sp_run_share for each.
  void (*run_opaque)(struct sp_plan_run *run, int op, char *const *pointers, const i64 *sizes);
  void (*poll)(struct sp_plan_run *run);  // Optional: called before each step.
} sp_plan_run;

enum { PLAN_DONE = -1, PLAN_STOPPED = -2, PLAN_ALIGNMENT = 64 };

// Returns one of those two, or the number of the message of a check that failed.
RUNTIME_API int sp_execute(sp_plan_run *run);
RUNTIME_API void sp_run_share(void *job, i64 share, int worker);
RUNTIME_API void sp_format_message(const sp_plan_run *run, int message, char *text, i64 capacity);
RUNTIME_API i64 sp_plan_compute(i32 op, i64 a, i64 b);
