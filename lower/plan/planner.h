// From groups to the tables of a plan.
#pragma once

#include "lower/fuse/nest.h"

// Memory that is needed from one launch to another.
typedef struct sp_allocation {
  int bytes;  // A slot.
  int base, first_launch, last_launch;
  bool lasts;  // It keeps its contents from one tile of a chain to the next.
  // One whose place it may take, if its own first launch is that one's last.
  struct sp_allocation *replaces;
  bool is_replaced;
  int offset;  // A slot, once its space is laid out; before that, -1.
  struct sp_allocation *next_to_end;
} sp_allocation;

typedef struct {
  sp_allocation *allocation;
  int pointer;
} sp_pending_pointer;

// Where allocations that are never live at once share memory: a stage's workspace, or a chain's
// tile.
typedef struct {
  int base, launches;  // As in sp_plan_pointer; and how many launches have used it so far.
  SP_ARRAY(sp_allocation *) allocations;
  SP_ARRAY(sp_pending_pointer) pending;
} sp_space;

enum { SP_PACKED_PARTS = 3 };  // A weight, its scale and its zero.

// Static loops, with the strides of each part in elements.
typedef struct {
  int64_t rank, count, extents[SP_MAX_LOOPS], strides[SP_PACKED_PARTS][SP_MAX_LOOPS];
} sp_static_axes;

// How a contraction's B is copied before the first run. Equal ones are equal as bytes.
typedef struct {
  const sp_def *parts[SP_PACKED_PARTS];
  int64_t offsets[SP_PACKED_PARTS], matrix_bytes;
  sp_static_axes batch, columns, depth;
  sp_b_form form;
  sp_narrow_format narrow;
  bool splits_pairs;
} sp_packing;

typedef struct {
  const sp_def *def;
  const sp_packing *packing;  // Or NULL, for the elements as they are.
} sp_plan_constant;

// What the profiler says of a launch. The numbers are slots that only it computes.
typedef struct {
  const char *kind, *sources;
  int number, parent;  // Its number in `symprim lower`, and the launch that runs it or -1.
  sp_span extents;
  int operations, bytes;
} sp_launch_note;

typedef struct sp_planner {
  sp_arena *arena;
  const sp_fusion *fusion;
  const sp_graph *g;
  int64_t (*kernel_scratch)(const sp_kernel *kernel);  // The bytes that the back end needs.
  bool has_vnni;

  // The plan's tables.
  SP_ARRAY(sp_plan_instruction) instructions;
  SP_ARRAY(i64) slots;
  sp_ints words, constant_slots;
  SP_ARRAY(sp_plan_pointer) pointers;
  SP_ARRAY(sp_launch) launches;
  SP_ARRAY(sp_plan_stage) stages;
  SP_ARRAY(sp_plan_result) results;
  SP_ARRAY(sp_plan_message) messages;
  SP_ARRAY(const sp_kernel *) kernels;
  SP_ARRAY(sp_plan_constant) constants;
  SP_ARRAY(sp_launch_note) notes;
  sp_nodes opaque_calls;
  int tile_kinds;   // A bit for each that is used, and then one for narrow weights.
  int is_updating;  // A slot that is 1 once a donated input may have changed.
  int instruction_count, slot_count;  // Without the profiler's, which come last.

  // While they are made.
  sp_table known_slots, known_checks, known_kernels, known_constants, allocations, packable;
  SP_ARRAY(int64_t) estimates;  // For each slot, its value at typical sizes.
  SP_ARRAY(bool) is_constant;
  SP_ARRAY(const sp_group *) launched;  // For each launch; NULL for a chain or a cascade.
  sp_ints input_addresses;
  sp_space workspace, tile;
  int scratch_bytes;  // A slot: the most that any launch of the stage needs for each worker.
  int stage;
  struct sp_body_plan *body;  // Of a branch or a loop, if that is what is being planned.
  SP_ARRAY(struct sp_planner *) body_of_launch;  // Each as its planning left it.
} sp_planner;

// plan.c
void sp_make_plan(sp_planner *p, const sp_fusion *fusion,
                  int64_t (*kernel_scratch)(const sp_kernel *), bool has_vnni);
void sp_plan_function(sp_planner *p);  // The program's own, or a body.
// Appends records to the words.
sp_span sp_add_records(sp_planner *p, const void *records, int count, size_t size);
#define SP_ADD_RECORD(p, ...) (sp_add_records(p, &(__VA_ARGS__), 1, sizeof(__VA_ARGS__)).first)
#define SP_ADD_RECORDS(p, array) \
  sp_add_records(p, (array).items, (array).count, sizeof *(array).items)

// slots.c: sizes as the plan computes them. Equal computations share a slot.
int sp_new_slot(sp_planner *p);
int sp_slot_of(sp_planner *p, int64_t constant);
int sp_slot_op(sp_planner *p, sp_plan_op op, int a, int b);
int sp_slot_for_dim(sp_planner *p, sp_dim dim);  // NULL is 0.
int sp_slot_product(sp_planner *p, const sp_dim *dims, int count);
int sp_slot_ceiling(sp_planner *p, int a, int b);  // a / b, rounded up.
int sp_slot_times(sp_planner *p, int a, int64_t b);
int sp_slot_at_least(sp_planner *p, int a, int64_t least_value);
int sp_slot_round_up(sp_planner *p, int a, int64_t unit);
void sp_set_symbol_slot(sp_planner *p, sp_dim symbol, int slot);

// checks.c
void sp_plan_inputs(sp_planner *p);
void sp_plan_stage_checks(sp_planner *p);
// `text` has a byte 1 for each of `values`.
void sp_plan_check(sp_planner *p, int condition, const sp_origin *at, const char *text,
                   sp_ints values);
int sp_add_message(sp_planner *p, const sp_origin *at, const char *text);  // With no values.
void sp_plan_size_limit(sp_planner *p, const sp_domain *domain, size_t element_size);
void sp_plan_range_failure(sp_planner *p, const sp_def *check,
                           const sp_index_reading_launch *record);

// memory.c. Each sp_pointer_to returns the number of a new pointer.
int sp_pointer_to(sp_planner *p, const sp_buffer *buffer, sp_dim offset);
int sp_pointer_to_new(sp_planner *p, int bytes);  // Memory for the current launch alone.
// `*used` is a slot, of the bytes of each worker's scratch that the launch has taken so far.
int sp_pointer_to_scratch(sp_planner *p, int *used, int bytes);
int sp_pointer_to_lasting(sp_planner *p, int bytes);  // Memory in a chain's tile, for it alone.
// Says that the current launch, if it is the first to use `written`, may put it where `read` lies.
void sp_offer_place(sp_planner *p, const sp_buffer *written, const sp_buffer *read);
int sp_add_pointer(sp_planner *p, sp_plan_pointer pointer);
// Gives each allocation its offset, from the slot `start` on, and returns the slot of their end.
int sp_lay_out(sp_planner *p, sp_space *space, int start);

// constants.c
void sp_find_packable_constants(sp_planner *p);
int sp_constant_slot(sp_planner *p, sp_plan_constant constant);
const sp_packing *sp_packing_of(sp_planner *p,
                                const sp_def *contraction);  // NULL if B is not packed.
// What is taken from a narrow weight of that type, and from its zero, to make them signed.
int sp_unsigned_shift(sp_dtype dtype);

// These return a record's place in the words. `*scratch` is as `used` above.
// kernels.c
int sp_plan_kernel_launch(sp_planner *p, const sp_bound_kernel *bound, int *scratch);
// `cut_axis` is that of a cascade, or NOT_PRESENT.
sp_plan_loop sp_plan_loop_for(sp_planner *p, const sp_chain *chain, int cut_axis, sp_dim extent);
sp_plan_type sp_plan_type_of(sp_dtype dtype);
// contractions.c
sp_launch sp_plan_contraction(sp_planner *p, const sp_group *group, int *scratch);
// routines.c
sp_launch sp_plan_routine(sp_planner *p, const sp_job *job, int *scratch);
// chains.c: call the first before the members are planned, and the second after.
void sp_open_chain(sp_planner *p, const sp_chain *chain);
int sp_plan_chain(sp_planner *p, const sp_chain *chain, int first_member, int *scratch);
// cascades.c: once the members are planned.
int sp_plan_cascade(sp_planner *p, const sp_cascade *cascade, int first_member);

// control.c
sp_launch sp_plan_control(sp_planner *p, const sp_def *def, int *scratch);
// A body has these in place of PLAN_INPUT_DIM and PLAN_STAGE: a slot for each dim of each input,
// and what finds its results and a workspace of `bytes`.
const int *sp_body_input_dims(const sp_planner *p);
void sp_start_body_stage(sp_planner *p, int bytes);
int sp_own_scratch_bytes(sp_planner *p);  // For each worker, in this stage's own workspace.
// The launch of the branch or loop whose body has this one, or -1 while that is being planned.
int sp_owner_of_launch(const sp_planner *p, int launch);
// Calls `work` with the planner as it was for the launch's function.
void sp_within_body_of(sp_planner *p, int launch, void (*work)(sp_planner *, int));

// notes.c
void sp_note_launches(sp_planner *p);
// print.c
void sp_print_plan(sp_text *text, const sp_planner *p);
