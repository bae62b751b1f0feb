// A group as loops. From the outside in they run over groups of rows, rows, and the elements of a
// row, which may be passed over several times. The last loop is in vectors.
#pragma once

#include "lower/fuse/fuse.h"
#include "lower/runtime/launches.h"

typedef enum {
  SP_AT_MEMORY,
  SP_AT_INDEX,       // No memory: the element's number is the value.
  SP_AT_BLOCK,       // The block of a contraction's sums that an epilogue is called for.
  SP_AT_STAGED,      // A tile in scratch, transposed from or to memory.
  SP_AT_PARTIALS,    // The partial results of a column reduction, which end up in memory.
  SP_AT_ROW_BUFFER,  // Scratch that keeps a value from one pass over a row to the next.
} sp_access_kind;

typedef struct {
  sp_access_kind kind;
  sp_dtype dtype;
  sp_buffer *buffer;
  sp_dim offset, strides[SP_MAX_LOOPS];  // Over the nest's loops. NULL stands for 0.
  bool is_written;
  sp_loop_op combiner;  // Of partial results.
} sp_nest_access;

// What a job does with its value.
typedef struct sp_sink {
  const sp_job *job;
  struct sp_nest_value *value, *result;  // They differ for a row's reduction.
  sp_nest_access *access;                // NULL if nothing outside the kernel reads it.
  int pass, total;
  // A temporary that it may be stored over, if no later launch reads that. Or NULL.
  const sp_buffer *replaces;
} sp_sink;

typedef struct sp_nest_value {
  const sp_formula *formula;  // NULL for the result of a row's reduction,
  const sp_sink *sink;        // which is this one's.
  struct sp_nest_value *operands[3];
  sp_nest_access *access;
  sp_dtype type;
  int level;  // How many loops, from the outermost, it needs to be inside.
  int cost;
  int ready;      // The first pass that can compute it.
  int last_pass;  // The latest that does, or -1.
  int kept_in;    // The pass that stores it in `row_buffer` for the later ones.
  sp_nest_access *row_buffer;
  int instruction;  // That last gave it.
} sp_nest_value;

typedef SP_ARRAY(sp_nest_value *) sp_nest_values;

typedef struct {
  sp_domain loops;
  int cut_loops, group_loops, outer_loops;
  bool takes_whole_rows, is_interleaved, is_epilogue, updates_an_input;
  bool shares_across_rows;  // As in sp_kernel.
  sp_dim result_elements;   // Of the whole function.
  const sp_chain *chain;
  SP_ARRAY(sp_nest_access *) accesses;
  SP_ARRAY(sp_sink *) sinks;
  sp_nest_values values;
  // The values that each pass is the first to need, or needs again. One more than there are passes
  // over the row: the last is for what is stored once a row.
  SP_ARRAY(sp_nest_values) passes;
} sp_nest;

// A kernel with what one launch passes to it.
typedef struct sp_bound_kernel {
  const sp_nest *nest;
  sp_kernel kernel;
  SP_ARRAY(const sp_nest_access *) pointers;
  sp_dims sizes;
  sp_dims numbers;  // The sizes that it uses as values, which must not overflow.
} sp_bound_kernel;

static inline bool sp_was_kept(const sp_nest_value *value, int pass) {
  return value->row_buffer && pass > value->kept_in;
}

static inline bool sp_is_in_pass(const sp_sink *sink, int pass) {
  return sink->pass == pass && !sink->job->is_per_row;
}

// nest.c: gives each group that needs one its kernel.
void sp_build_kernels(sp_fusion *fusion);
int sp_pass_cost(const sp_nest *nest, int pass);  // For each vector.

// traffic.c
typedef struct {
  const sp_nest_access *access;
  int loop;  // One index of which lies ahead.
} sp_prefetch;
typedef SP_ARRAY(sp_prefetch) sp_prefetches;
sp_prefetches sp_choose_prefetches(const sp_graph *g, const sp_nest *nest, int pass);
// A size that is 1 if the sink's stores should skip the cache, or NULL if they never should.
sp_dim sp_streams(const sp_graph *g, const sp_nest *nest, const sp_sink *sink);
bool sp_shares_across_rows(const sp_graph *g, const sp_nest *nest);

// reuse.c: sets what each sink replaces.
void sp_find_replacements(const sp_fusion *fusion, const sp_group *group, sp_nest *nest);

// emit.c
sp_bound_kernel *sp_emit_kernel(const sp_graph *g, const sp_nest *nest);
