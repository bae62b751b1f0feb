// The block interpreter. Each instruction of the loop IR becomes an *operation*, whose handler runs
// it over a whole block of elements, so the cost of dispatch is spread over hundreds of them.
#pragma once

#include "lower/loop/ir.h"
#include "lower/runtime/launches.h"

#ifndef VARIANT
#define VARIANT baseline
#endif
#define SP_JOIN(name, variant) name##_##variant
#define SP_EXPAND_AND_JOIN(name, variant) SP_JOIN(name, variant)
#define SP_OF_VARIANT(name) SP_EXPAND_AND_JOIN(name, VARIANT)

// A block divides TERMS_PER_FLUSH, so sums are flushed where compiled kernels flush them.
enum { SP_BLOCK_ELEMENTS = 1024, SP_WIDEST_VECTOR_BYTES = 8 * MOST_LANES };

typedef struct sp_operation sp_operation;

// A row's reduction in progress. The handlers keep their accumulators at its start.
typedef struct {
  _Alignas(64) char accumulators[4 * SP_WIDEST_VECTOR_BYTES];
  sp_total total;
  i64 terms;
} sp_running_total;

// Memory that a later block will load. A few lines are fetched before each operation, so that the
// memory works while the arithmetic does.
enum { SP_FETCH_QUEUE = 16 };

typedef struct {
  const char *next[SP_FETCH_QUEUE];
  i64 bytes[SP_FETCH_QUEUE];
  unsigned head, tail;
} sp_fetches;

typedef struct {
  const sp_kernel_call *call;
  char **values;  // Where each one's elements are now: in scratch, or still in memory.
  sp_running_total *totals;
  i64 at[SP_MAX_LOOPS];
  i64 count;  // Of elements in the block; 1 outside the vector loop.
  sp_fetches fetches;
} sp_machine;

// Returns the operation that comes next.
typedef const sp_operation *sp_handler(const sp_operation *o, sp_machine *m);

typedef struct {
  int loop;
  sp_invariant stride;
} sp_address_term;

// A shorter way through a vector loop's body, for a block of whole vectors. Its contiguous loads
// and aimed stores only say where values lie, so they are done at once, with no dispatch.
typedef struct {
  const sp_operation *placings, *others;
  int placing_count, other_count;
} sp_shortcut;

struct sp_operation {
  sp_handler *run;
  int result, operands[3], operand_count;
  int advances[3];  // 1 for an operand that has a vector for each of the block's, or else 0.
  int storage;      // The result's place in scratch.
  int pointer, term_count;
  const sp_address_term *terms;
  sp_invariant offset, stride, row_stride;  // Of the last loop, and of the one before it.
  int length;                               // Of a loop's body.
  const sp_shortcut *shortcut;              // Of a vector loop.
  int ways, element_bytes;
  bool may_stay_in_memory;
  sp_invariant fetch_ahead;  // Of a load: to the elements that it queues for fetching, or 0.
  bool has_sums;             // Of a loop: some operation in it has `flush`.
  sp_handler *flush;         // Of an ACCUMULATE whose sum is flushed as it goes.
  sp_instruction instruction;
};

// A whole kernel. The tables of values and totals come first in its scratch.
typedef struct {
  const sp_operation *operations;
  int count, totals_offset;
} sp_interpreted_kernel;

// Two ops on f32 in one pass: outer(inner(x, y), z), where the inner is add, sub or mul. The outer
// is one of those, or z less the inner.
enum { SP_PAIR_INNERS = 3, SP_PAIR_OUTERS = 4 };

enum { SP_COMBINER_COUNT = COMBINE_MUL + 1 };

typedef struct {
  sp_kernel_function *interpret;
  sp_handler *loop, *rows, *vector_loop, *once, *index, *aim, *stream;
  sp_handler *pairs[SP_PAIR_INNERS][SP_PAIR_OUTERS];
  sp_handler *number[SP_DTYPE_COUNT], *load[SP_DTYPE_COUNT], *store[SP_DTYPE_COUNT];
  sp_handler *take[SP_DTYPE_COUNT], *gather[SP_DTYPE_COUNT];
  sp_handler *ops[SP_LOOP_OP_COUNT][SP_DTYPE_COUNT];
  struct {
    sp_handler *start, *accumulate, *flush, *finish;
  } totals[SP_COMBINER_COUNT][SP_DTYPE_COUNT];
} sp_handlers;
