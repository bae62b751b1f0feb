// From the index graph to kernels. A def that must be in memory gets a *region* of a buffer. A
// *job* fills a region, or part of one. Jobs over the same loops fuse into a *group*, which is one
// launch.
#pragma once

#include "lower/graph/graph.h"
#include "lower/runtime/launches.h"

typedef struct sp_job sp_job;
typedef struct sp_group sp_group;
typedef SP_ARRAY(sp_job *) sp_jobs;
typedef SP_ARRAY(sp_group *) sp_groups;

typedef enum {
  SP_IN_INPUT,
  SP_IN_RESULT,
  SP_IN_CONSTANT,
  SP_IN_WORKSPACE,
  SP_IN_TILE,
  SP_IN_WINDOW,
  SP_IN_CONTROL,  // Wherever an open branch or loop left it.
} sp_place;

typedef struct {
  sp_place place;
  int index;               // Of the input, result or window.
  const sp_def *def;       // What it is made for; gives its type.
  const sp_domain *shape;  // In row-major order.
  bool is_read;
  int last_stage;  // In which it is read.
} sp_buffer;

enum { SP_REMEMBERED_READERS = 4 };

typedef struct sp_region {
  sp_buffer *buffer;
  struct sp_region *parent;  // A piece may be computed in place, inside the region of the whole.
  int depth;
  bool is_overwritten;  // A later job changes it, so it cannot hold a def that others read.
  sp_jobs writers;      // Its own, and those of the regions inside it.
  sp_group *readers[SP_REMEMBERED_READERS];  // Some recent ones, as hints for fusion.
} sp_region;

typedef struct {
  sp_region *region;
  const sp_affine *address;  // In elements of the region's buffer.
} sp_memory;

typedef struct {
  sp_memory
      memory;  // Over the def's axes. It has no region if the def is computed where it is used.
  bool is_stored, is_placed;
  bool is_shared;         // Stored only so that it is not computed twice.
  bool is_unrolled;       // A short reduction, computed as a formula of its terms.
  int cost, size, depth;  // Of its formula.
} sp_storage;

typedef enum {
  SP_FORMULA_LOAD,
  SP_FORMULA_GATHER,
  SP_FORMULA_NUMBER,
  SP_FORMULA_SIZE,
  SP_FORMULA_INDEX,
  SP_FORMULA_OP
} sp_formula_kind;

// One element's computation, over a group's loops. Interned.
typedef struct sp_formula {
  sp_formula_kind kind;
  sp_dtype type;  // One that kernels compute in.
  sp_loop_op op;
  int operand_count;
  const struct sp_formula *operands[3];
  sp_memory memory;     // Without a region, for an index.
  sp_dim size, stride;  // Of a gather's axis; or a size that is used as a number.
  sp_number number;
} sp_formula;

typedef enum {
  SP_JOB_STORE,
  SP_JOB_ROW,     // Reduces the inner loops. Later passes over the row may use the result.
  SP_JOB_COLUMN,  // Reduces the rows, into partial results for each block of them.
  SP_JOB_CONTRACT,
  SP_JOB_ROUTINE,  // Any other def that a prebuilt routine computes.
} sp_job_kind;

struct sp_job {
  sp_job_kind kind;
  const sp_def *def;  // That it computes, or is a piece of.
  sp_view value;      // What it stores or reduces.
  sp_axes reduced;
  sp_memory to;     // Over the loops of `value`; or the axes of `def`, for a routine.
  bool computes;    // The def of `value` is what it stores, and so cannot be loaded.
  bool overwrites;  // What the region's earlier writers wrote,
  bool adds;        // or adds to that.
  const sp_chain *chain;
  int stage, order;

  // Set when it joins a group.
  sp_group *group;
  bool is_per_row;  // It has no inner loops.
  const sp_formula *formula;
  const sp_affine *address;  // `to`, over the group's loops.
  bool is_needless;          // Its place is a donated input that already holds its value.
  sp_nodes sources;          // The primitives in its formula.
};

// Which of a domain's loops a kernel's run over, outermost first. Those before `rows` pick a group
// of rows that are reduced together, and those from `inner` on run along a row. -1 is undecided.
typedef struct {
  int order[SP_MAX_LOOPS], rows, inner;
} sp_loop_order;

typedef struct {
  const sp_job *job;
  bool has_rows;  // Or else it writes the same rows whole, as the top margin of an image does.
} sp_window_writer;

// A buffer that passes between the members of a cascade, of which only some rows exist at once.
typedef struct {
  sp_buffer *buffer;
  const sp_domain *shape;  // Without the axes of 1.
  sp_group *reader;
  int stride;  // The rows that the reader moves for each of its own.
  SP_ARRAY(const sp_affine *) reads;
  SP_ARRAY(sp_window_writer) writers;
} sp_row_window;

typedef struct {
  int row_loop;  // Of each member, and that axis of each window: 1 after the images, or 0.
  int count;
  sp_row_window windows[MOST_WINDOWS];  // Each after the one that its reader writes.
  sp_groups members;                    // In the order that they run.
} sp_cascade;

struct sp_group {
  sp_jobs jobs;  // After a contraction, the rest are its epilogue.
  const sp_domain *domain;
  sp_loop_order loops;
  const sp_chain *chain;
  const sp_cascade *cascade;
  int cut_loops;  // Its first ones, which the steps of its cascade cut.
  int stage, size, mark;
  int number;  // In dumps and profiles.
  bool has_wide_stencil;
  bool updates_an_input;
  sp_groups needs, needed_by;
  struct sp_bound_kernel *kernel;  // NULL if no job needs one.
};

typedef struct sp_fusion {
  sp_graph *g;
  sp_storage *storage;  // By def.
  SP_ARRAY(sp_buffer *) results;
  sp_jobs jobs;
  sp_groups groups;  // In the order that they run.
  sp_table formulas;
} sp_fusion;

static inline sp_storage *sp_storage_of(const sp_fusion *fusion, const sp_def *def) {
  return &fusion->storage[def->id];
}

static inline void sp_note_read(sp_buffer *buffer, int stage) {
  buffer->is_read = true;
  if (stage > buffer->last_stage) buffer->last_stage = stage;
}

// Whether anything outside its group takes the job's value from memory, once groups are made.
static inline bool sp_is_wanted(const sp_job *job) {
  const sp_buffer *buffer = job->to.region->buffer;
  return (buffer->is_read || buffer->place == SP_IN_RESULT) && !job->is_needless;
}

// store.c: decides which defs are stored.
void sp_choose_stored(sp_fusion *fusion, sp_graph *g);
sp_memory sp_new_memory(const sp_fusion *fusion, sp_buffer buffer);
sp_memory sp_memory_of(const sp_fusion *fusion, sp_view view);  // Over the view's loops.
// Whether vectors would go unfilled along the reduced loops at the end of the domain.
bool sp_has_short_rows(const sp_graph *g, const sp_domain *domain, sp_axes reduced);
// Whether a job for this def reads that operand from memory.
bool sp_reads_from_memory(const sp_def *def, int operand);

// place.c: decides where, and makes the jobs that fill those places.
void sp_place_defs(sp_fusion *fusion);

// formula.c
typedef struct {
  SP_ARRAY(const sp_formula *) reads;
  int size;
} sp_footprint;
// Sets the job's formula, address and sources. Its loop i is loops[i] of `domain`.
sp_footprint sp_build_formula(sp_fusion *fusion, sp_job *job, const sp_domain *domain,
                              const int *loops);
sp_loop_op sp_loop_op_of(sp_primitive op);  // For a reduction, the op that combines two terms.

// group.c
void sp_group_jobs(sp_fusion *fusion);
// The job of the group whose value a load can take without going to memory, or NULL.
const sp_job *sp_forwarding_job(const sp_group *group, const sp_formula *load);

// cascades.c
void sp_form_cascades(sp_fusion *fusion);
const sp_domain *sp_loops_of_group(const sp_group *group);  // With a contraction's depth.

// print.c
const char *sp_buffer_name(sp_arena *arena, const sp_buffer *buffer);
// The user's ops that a group's jobs came from, such as "softmax, line 3; add, line 4".
const char *sp_group_sources(sp_arena *arena, const sp_group *group);
void sp_print_storage(sp_text *text, const sp_fusion *fusion);
void sp_print_jobs(sp_text *text, const sp_fusion *fusion);
void sp_print_groups(sp_text *text,
                     const sp_fusion *fusion);  // With their kernels, once those exist.
