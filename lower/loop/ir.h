// The loop IR: a kernel as a flat, typed array of instructions. It names no tensor and no dim, only
// numbered pointers and sizes, so one kernel serves every launch with the same structure.
//
// A value is the number of the instruction that gives it, and is in scope until its loop ends.
// Every value is a vector. Inside the vector loop its lanes are consecutive indices of the last
// loop; outside, they are all alike.
#pragma once

#include "base/table.h"
#include "lower/loop/ops.h"

// An integer that is the same for a whole launch.
typedef struct {
  int64_t value;    // The integer itself,
  int32_t is_size;  // unless `value` is the number of a size.
  int32_t is_bit;   // That size is 0 or 1, as the stride of a broadcast that the run decides is.
} sp_invariant;

enum { SP_NO_POINTER = -1, SP_MAX_LOOPS = 20 };

// Element `offset + the sum of strides[loop] * that loop's index` from a pointer on.
typedef struct {
  int pointer;     // Or SP_NO_POINTER, for the index itself.
  sp_dtype dtype;  // As it lies in memory.
  sp_invariant offset, strides[SP_MAX_LOOPS];
} sp_access;

typedef enum {
  SP_DO_LOOP,  // Runs what follows, up to its END, for each index of `loop` within `bound`.
  SP_DO_ONCE,  // Likewise, once or not at all, as `bound` says.
  SP_DO_END,
  SP_DO_NUMBER,      // `number`
  SP_DO_INDEX,       // The element number of `access`, as i64.
  SP_DO_LOAD,        // `access`, widened.
  SP_DO_GATHER,      // The same, moved along `axis_size` and `axis_stride` by operand 0.
  SP_DO_OP,          // `op` of the operands.
  SP_DO_STORE,       // Operand 0 to `access`, past the cache if `streams` is not 0.
  SP_DO_PREFETCH,    // `access`, one index of the loop `loop` ahead.
  SP_DO_START,       // Starts the row's reduction `total`.
  SP_DO_ACCUMULATE,  // Takes the lanes of operand 0 into `total`.
  SP_DO_TOTAL,       // The result of `total`.
} sp_instruction_kind;

// It has no padding, so that equal instructions are equal as bytes.
typedef struct {
  sp_instruction_kind kind;
  sp_dtype type;  // Of its value.
  sp_loop_op op;
  int operands[3];
  int access, total, loop, bound;
  sp_number number;
  sp_invariant axis_size, axis_stride, streams;
} sp_instruction;

typedef struct {
  sp_loop_op op;  // ADD, MUL or MAXIMUM.
  sp_dtype type;
  int ways;  // Its count of independent accumulators, which fixes the order of the terms.
} sp_accumulator;

// Whether it moves from its accumulators to its f64 total every TERMS_PER_FLUSH terms.
static inline bool sp_is_flushed(const sp_accumulator *total) {
  return total->op == SP_LOOP_ADD && total->type == SP_F32;
}

typedef struct {
  int rank;  // The last loop is the vector loop.
  int pointer_count, size_count;
  bool has_tail;       // Its range may end in part of a vector.
  bool may_overwrite;  // A store may change what an earlier load through another pointer read.
  // A back end may take several indices of the last loop but one at once, since they share loads.
  // The vector loop then has only values, followed by what is done with them.
  bool shares_across_rows;
  SP_ARRAY(sp_instruction) code;
  SP_ARRAY(sp_access) accesses;
  SP_ARRAY(sp_accumulator) totals;
} sp_kernel;

static inline sp_invariant sp_fixed(int64_t value) { return (sp_invariant){value, false}; }
static inline bool sp_is_fixed(sp_invariant x, int64_t value) {
  return !x.is_size && x.value == value;
}

static inline bool sp_loads_or_splats(const sp_kernel *kernel, const sp_access *access) {
  return access->strides[kernel->rank - 1].is_bit &&
         (access->dtype == SP_F32 || access->dtype == SP_I32);
}

// build.c. Each returns the number of what it added; an equal access is added only once.
int sp_add_access(sp_arena *arena, sp_kernel *kernel, const sp_access *access);
int sp_add_instruction(sp_arena *arena, sp_kernel *kernel, sp_instruction instruction);
int sp_value_operand_count(const sp_instruction *instruction);
bool sp_gives_value(const sp_instruction *instruction);
int sp_matching_end(const sp_kernel *kernel, int loop_instruction);
// A key that is equal for equal kernels.
void sp_hash_kernel(const sp_kernel *kernel, uint64_t digest[2]);
// The simple vector operations that instructions `first` to `end` cost.
int sp_code_cost(const sp_kernel *kernel, int first, int end);

// verify.c: fails, as a fault in symprim, unless scopes and types are right.
void sp_verify_kernel(sp_arena *arena, const sp_kernel *kernel);

// print.c. The labels say what one launch passes for each pointer, size and loop.
typedef struct {
  const char **pointers, **sizes, **extents;
} sp_kernel_labels;

void sp_print_kernel(sp_text *text, const sp_kernel *kernel, const sp_kernel_labels *labels);
