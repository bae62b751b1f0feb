// Between primitives and C. Values that must be in memory get *regions* of buffers. A *job* fills a
// region, or part of one. Jobs over the same loops fuse into a *group*, which becomes one kernel.
#pragma once

#include "prim/passes/passes.h"

typedef struct sp_job sp_job;
typedef struct sp_group sp_group;
typedef SP_ARRAY(sp_job *) sp_jobs;
typedef SP_ARRAY(sp_group *) sp_groups;

typedef enum { SP_IN_INPUT, SP_IN_RESULT, SP_IN_CONSTANT, SP_IN_WORKSPACE } sp_place;

typedef struct {
  sp_place place;
  int index;       // Of the input or result.
  int last_stage;  // In which it is read.
  sp_value value;  // Gives the type and shape.
  bool is_read;
  struct sp_allocation *allocation;
} sp_buffer;

static inline void sp_note_read(sp_buffer *buffer, int stage) {
  buffer->is_read = true;
  if (stage > buffer->last_stage) buffer->last_stage = stage;
}

enum { SP_REMEMBERED_READERS = 4 };

typedef struct sp_region {
  sp_buffer *buffer;
  struct sp_region
      *parent;  // A concat's input may be computed in place, inside the concat's region.
  int depth;
  sp_jobs writers;  // Its own, and those of the regions inside it.
  sp_group *readers[SP_REMEMBERED_READERS];
  bool needs_dense;
} sp_region;

// Element i of a value is at offset + the sum of i[axis] * strides[axis] in the region's buffer.
typedef struct {
  sp_region *region;
  sp_dim offset, *strides;
} sp_view;

// offset + the sum of steps[loop] * that loop's index. NULL stands for 0.
typedef struct {
  sp_dim offset, steps[SP_MAX_RANK];
} sp_affine;

typedef struct {
  sp_view *view;                         // NULL if the value is computed wherever it is used.
  bool is_stored, is_placed, is_shared;  // Shared: stored only so that it is not computed twice.
  int uses, cost, depth, stage, position;
  const sp_node *last_user;
  sp_job *check;  // Of a gather: the last range check before it.
} sp_value_plan;

typedef enum {
  SP_FORMULA_LOAD,
  SP_FORMULA_GATHER,
  SP_FORMULA_NUMBER,
  SP_FORMULA_SIZE,
  SP_FORMULA_INDEX,
  SP_FORMULA_OP
} sp_formula_kind;

// One element's computation, interned. Its type is f32, f64, i32 or i64.
typedef struct sp_formula {
  sp_formula_kind kind;
  sp_dtype type;
  const char *op;  // A function of lower/runtime/, without its operands' type.
  const struct sp_formula *operands[3];
  sp_region *region;
  const sp_affine *address;
  sp_dim size, stride;  // Of a gather's axis; or a size that is used as a number.
  sp_number number;
} sp_formula;

typedef enum {
  SP_JOB_STORE,
  SP_JOB_ROW,     // Reduces the inner loops. Later passes over the row may use the result.
  SP_JOB_COLUMN,  // Reduces the rows, into partial results for each block of them.
  SP_JOB_TOTAL,   // Reduces every loop, likewise.
  SP_JOB_CORE,    // Calls a core of lower/runtime/, or the host's opaque op.
} sp_job_kind;

struct sp_job {
  sp_job_kind kind;
  const sp_node *node;  // Of a reduction or a core.
  sp_value value;       // What is stored or reduced; NULL for a fill.
  const sp_arg *fill;
  bool computes;    // The value, and does not load it.
  bool overwrites;  // What the region's earlier writers wrote.
  sp_shape shape;
  sp_view *to;
  sp_job *after;
  int stage, order;
  // Set when it joins a group.
  sp_group *group;
  bool is_per_row;  // It has no inner loops.
  const sp_formula *formula;
  const sp_affine *address;
};

// Which axes a kernel's loops run over, outermost first. Those before `rows` pick a group of rows
// that are reduced together, and those from `inner` on run along a row. -1 is not yet decided.
typedef struct {
  int order[SP_MAX_RANK], rows, inner;
} sp_loop_order;

struct sp_group {
  sp_jobs jobs;
  sp_shape domain;  // Without dims of 1.
  sp_loop_order loops;
  int stage, size, mark;
  sp_groups needs, needed_by;
  struct sp_nest *nest;
};

typedef struct {
  sp_arena *arena;
  sp_function *f;
  sp_value_plan *values;  // By id.
  int stage_count, visit;
  sp_jobs jobs;
  sp_groups groups;  // In the order that they run.
  sp_table formulas, addresses;
} sp_lowering;

// Jobs are taken in the order of their values, and those of one value by phase.
typedef enum { SP_PHASE_COMPUTE, SP_PHASE_OVERWRITE, SP_PHASE_COPY } sp_phase;
static inline int sp_order_at(int position, sp_phase phase) { return 3 * position + (int)phase; }

static inline sp_value_plan *sp_plan_of(const sp_lowering *l, sp_value value) {
  return &l->values[value->id];
}
static inline bool sp_starts_stage(const sp_node *node) {
  return node->op == &sp_bind_statement || sp_is_op(node, "nonzero");
}

// prepare.c: takes over `f`, and returns it with reductions and cores in 32 or 64 bits.
sp_function *sp_widen_narrow_ops(sp_function *f);
sp_dtype sp_vector_type(sp_dtype dtype);

// movement.c: the primitives that only say where elements come from.
bool sp_is_movement(const sp_node *node);
// From the index of the result to the operand's. False for a reshape that joins axes.
bool sp_map_index(const sp_node *node, const sp_affine *index, sp_affine *operand_index);
void sp_broadcast_index(sp_value operand, sp_value result, const sp_affine *index,
                        sp_affine *operand_index);
void sp_add_scaled_index(sp_affine *sum, const sp_affine *index, sp_dim scale);
sp_affine sp_address_in(const sp_view *view, int rank, const sp_affine *index);
sp_view *sp_dense_view(sp_arena *arena, sp_region *region, sp_value value);
bool sp_is_dense(const sp_view *view, sp_value value);
// These give NULL if no strides describe the result.
sp_view *sp_reshaped_view(sp_arena *arena, const sp_view *view, sp_value from, sp_value to);
sp_view *sp_moved_view(sp_arena *arena, const sp_node *node, const sp_view *operand);
bool sp_joins_axes(sp_value from, sp_value to);
// What a slice or unslice says about each axis.
void sp_slice_steps(const sp_node *node, sp_dim *starts, sp_dim *steps);

// store.c: decides which values are stored.
void sp_choose_stored_values(sp_lowering *l);
void sp_update_views(sp_lowering *l);
bool sp_is_reduction(const sp_node *node);
bool sp_is_core(const sp_node *node);
bool sp_core_reads(const sp_node *node, int operand);
sp_view *sp_new_buffer(sp_lowering *l, sp_value value, sp_place place, int index);
bool sp_is_empty(sp_value value);
sp_job *sp_add_job(sp_lowering *l, sp_job job);

// place.c: decides where, and makes the jobs that fill those places.
void sp_place_values(sp_lowering *l);

// formula.c
typedef struct {
  SP_ARRAY(const sp_formula *) reads;
  sp_jobs checks;
  int size;
} sp_footprint;

// Sets the job's formula and address. Its axis i, not counting dims of 1, is the domain's axes[i].
sp_footprint sp_build_formula(sp_lowering *l, sp_job *job, const int *axes);
int sp_op_cost(const char *op);

// group.c
void sp_fuse_jobs(sp_lowering *l);
// The job of the group whose value a load can take straight from its registers, or NULL.
sp_job *sp_forwarding_job(const sp_group *group, const sp_formula *load);

// nest.c
void sp_build_nests(sp_lowering *l);
