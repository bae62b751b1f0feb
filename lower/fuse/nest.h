// A kernel as loops. From the outside in they run over groups of rows, rows, and the elements of a
// row, which may be passed over several times. The last loop is in vectors.
#pragma once

#include "lower/fuse/ir.h"

// Memory, or with no buffer just an index, in terms of the nest's loops.
typedef struct {
  sp_buffer *buffer;
  sp_dim offset, strides[SP_MAX_RANK + 1];  // NULL stands for 0.
} sp_access;

typedef enum { SP_ONCE, SP_PER_ROW, SP_PER_ELEMENT } sp_frequency;

typedef struct sp_step {
  const sp_formula *formula;   // NULL for the result of a row's reduction,
  const struct sp_sink *sink;  // which is this.
  struct sp_step *operands[3];
  sp_access *access;
  sp_dtype type;
  sp_frequency frequency;
  int id, cost;
  int ready;      // The first pass that can compute it.
  int last_pass;  // The latest that does, or -1.
  bool is_kept;   // In a row buffer,
  int kept_in;    // which this pass fills for the later ones.
} sp_step;

typedef SP_ARRAY(sp_step *) sp_steps;

// What a job does with its value.
typedef struct sp_sink {
  const sp_job *job;
  sp_step *value, *result;
  sp_access *access;  // NULL if nothing outside the kernel reads it.
  int pass, number;
} sp_sink;

typedef struct {
  sp_steps before;  // Computed once for the row, ahead of the pass.
  sp_steps body;    // One that an earlier pass kept is only fetched.
} sp_pass;

typedef struct sp_nest {
  int rank, rows, inner;  // As in sp_loop_order.
  sp_dim extents[SP_MAX_RANK + 1];
  SP_ARRAY(sp_access *) accesses;
  SP_ARRAY(sp_sink *) sinks;
  sp_steps steps, once;
  SP_ARRAY(sp_pass) passes;  // The last has no body.
  bool can_tile, transposes;
  int cost;  // Of one vector of elements.
} sp_nest;

static inline bool sp_reduces_to_blocks(const sp_sink *sink) {
  return sink->job->kind >= SP_JOB_COLUMN;
}
static inline bool sp_is_maximum(const sp_sink *sink) {
  return sp_is_op(sink->job->node, "reduce_max");
}
