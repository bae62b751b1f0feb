// A compiled program is kernels and a plan: tables that say how to work out sizes from the inputs'
// shapes, what to check, where buffers lie, and what to launch. Every size and every base address
// has a numbered slot. The tables hold only i32, so that standalone C can print them.
#pragma once

#include "lower/runtime/kernel.h"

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

  PLAN_INPUT_DIM,      // slots[result] = dim b of input a
  PLAN_INPUT_ADDRESS,  // slots[result] = the address of input a
  PLAN_CHECK,          // Fails with message b unless slots[a] is 1.
  PLAN_STAGE,          // Starts stage a: finds its results and its workspace.
  PLAN_COPY,           // slots[b] bytes, from pointer a to the address in slots[result].
  PLAN_LAUNCH,         // Runs launch a.
  // Only in the bodies of branches and loops.
  PLAN_RESERVE,  // slots[result] = a buffer of slots[b] bytes or more. It has slots[a].
  PLAN_SCRATCH,  // The workers' scratch is now at slots[a], with slots[b] bytes for each.
} sp_plan_op;

typedef struct {
  i32 op, result, a, b;
} sp_plan_instruction;

// `count` records of one type, from words[first] on.
typedef struct {
  i32 first, count;
} sp_span;

// A base that is no slot: the scratch of whichever worker uses the pointer, the tile of a chain, or
// window i of a cascade, which is BASE_WINDOWS - i.
enum { BASE_SCRATCH = -1, BASE_TILE = -2, BASE_WINDOWS = -3 };

typedef struct {
  i32 base, offset;  // Slots; the offset is in bytes.
  // With BASE_TILE, a slot for each tiled axis of the chain: the stride in bytes. The pointer is
  // moved back so that the tile's first index lands on its start.
  sp_span tile_strides;
} sp_plan_pointer;

// X(CONSTANT, name): run_NAME takes an sp_NAME_launch, and lies in routines/NAME.h.
#define SP_ROUTINES(X)            \
  X(KERNEL, kernel)               \
  X(CONTRACTION, contraction)     \
  X(WINOGRAD, winograd)           \
  X(CHAIN, chain)                 \
  X(CASCADE, cascade)             \
  X(SCAN, scan)                   \
  X(SORT, sort)                   \
  X(SCATTER, scatter)             \
  X(NONZERO, nonzero)             \
  X(INDEX_READING, index_reading) \
  X(CONTROL, control)             \
  X(OPAQUE, opaque)

typedef enum {
#define X(constant, name) ROUTINE_##constant,
  SP_ROUTINES(X)
#undef X
      ROUTINE_COUNT
} sp_routine_kind;

// One call of a routine. Its record, of a type in launches.h, starts at words[record].
typedef struct {
  i32 routine, record;
} sp_launch;

// Each byte 1 in the text stands for the value of the next slot in `values`.
typedef struct {
  const char *text;
  i32 line, column;
  sp_span values;
} sp_plan_message;

typedef struct {
  i32 slot, is_from_data;
} sp_result_dim;

typedef struct {
  i32 stage, address;
  sp_span dims;
} sp_plan_result;

// A stage is a part of the program whose sizes are all known when it starts.
typedef struct {
  i32 bytes, address;  // Slots, of its workspace.
  i32 scratch_bytes;   // A slot. Each worker has this much, at the start of the workspace.
} sp_plan_stage;

typedef struct {
  sp_kernel_function *function;
  const void *code;
} sp_plan_kernel;

typedef struct sp_worker sp_worker;
typedef void sp_routine(const sp_worker *worker, const void *record);

typedef struct sp_plan {
  const sp_plan_instruction *instructions;
  const i64 *slots;  // Their first values.
  const i32 *words;
  const sp_plan_pointer *pointers;
  const sp_launch *launches;
  const sp_plan_stage *stages;
  const sp_plan_result *results;
  const sp_plan_message *messages;
  const sp_plan_kernel *kernels;
  const i32 *constant_slots;  // Where each constant's address goes.
  sp_routine *const *routines;
  i32 instruction_count, slot_count, result_count, constant_count;
} sp_plan;

enum { PLAN_WORKERS_SLOT };
enum { PLAN_DONE = -1, PLAN_STOPPED = -2, PLAN_ALIGNMENT = 64 };

// One run. The callbacks are the embedder's; each that returns an int stops the run with 0.
typedef struct sp_plan_run {
  const sp_plan *plan;
  i64 *slots;  // Room for slot_count.
  const char *const *constants;
  int workers;
  int wants_shapes;  // It stops before the first launch.
  const i64 *(*input_shape)(struct sp_plan_run *run, int input);
  const void *(*input_data)(struct sp_plan_run *run, int input);
  int (*find_result)(struct sp_plan_run *run, int result, const i64 *shape, char **data);
  int (*find_workspace)(struct sp_plan_run *run, int stage, i64 bytes, char **data);
  // Calls `work` for each share below `count`. Calls that overlap differ in `worker`, which is
  // below `workers`.
  void (*run_shares)(struct sp_plan_run *run, int count,
                     void (*work)(void *data, i64 share, int worker), void *data);
  // The rest are optional.
  void (*run_opaque)(struct sp_plan_run *run, const sp_worker *worker, const void *record);
  void (*poll)(struct sp_plan_run *run);  // Between launches, on the run's own thread.
  void (*observe)(struct sp_plan_run *run, int launch, int is_done);
  int outcome;  // Of the last body that ran, as execute_plan returns it.
} sp_plan_run;

INLINE i64 divide_down(i64 a, i64 b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

INLINE i64 sp_plan_compute(i32 op, i64 a, i64 b) {
  i64 result;
  if (op >= PLAN_AND) {
    if (op == PLAN_FIRST) return a == PLAN_NO_VALUE ? b : a;
    if (op == PLAN_IF) return a == 1 ? b : PLAN_NO_VALUE;
    if (a == (op == PLAN_OR) || b == (op == PLAN_OR)) return op == PLAN_OR;
  }
  if (a == PLAN_NO_VALUE || b == PLAN_NO_VALUE) return PLAN_NO_VALUE;
  switch (op) {
    case PLAN_ADD: return __builtin_add_overflow(a, b, &result) ? PLAN_NO_VALUE : result;
    case PLAN_MUL: return __builtin_mul_overflow(a, b, &result) ? PLAN_NO_VALUE : result;
    case PLAN_FLOOR_DIV:
      if (b > 0 && !(b & (b - 1))) return a >> __builtin_ctzll((u64)b);  // A division is slow.
      return b ? divide_down(a, b) : PLAN_NO_VALUE;
    case PLAN_MOD: return b ? a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0) : PLAN_NO_VALUE;
    case PLAN_MIN: return least(a, b);
    case PLAN_MAX: return greatest(a, b);
    case PLAN_BROADCAST: return a == 1 ? b : b == 1 || a == b ? a : PLAN_NO_VALUE;
    case PLAN_EQUAL: return a == b;
    case PLAN_LESS: return a < b;
    default: return a;
  }
}
