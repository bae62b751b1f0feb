// The index graph, which every pass before fusion rewrites. Each *def* defines one tensor from
// *views* of earlier ones. A view is an affine map from some loops to a def's axes, so transposes,
// slices, broadcasts and windows have no def of their own. Axes that a reshape merges stay apart.
#pragma once

#include "lower/loop/ir.h"
#include "prim/passes/passes.h"
#include "symprim/lower.h"

// The extents of some loops, or of a def's axes. Interned.
typedef struct {
  int64_t rank;
  sp_dim extents[SP_MAX_LOOPS];
} sp_domain;

// offset + the sum of steps[loop] * that loop's index, where NULL stands for 0. Interned.
typedef struct {
  sp_dim offset, steps[SP_MAX_LOOPS];
} sp_affine;

typedef struct sp_def sp_def;
typedef SP_ARRAY(sp_def *) sp_defs;

typedef struct {
  sp_def *def;
  const sp_domain *domain;
  const sp_affine *const *index;  // One for each axis of the def.
} sp_view;

typedef enum {
  // Inputs and constants have one axis, so any reshape of them is a view.
  SP_DEF_INPUT,
  SP_DEF_CONSTANT,
  SP_DEF_NUMBER,
  SP_DEF_SIZE,      // `size`, as an i64.
  SP_DEF_IOTA,      // Its own index, as an i64.
  SP_DEF_MAP,       // The elementwise primitive `op` of the operands, whose domain is its shape.
  SP_DEF_REDUCE,    // `op` over the `reduced` loops of its operand.
  SP_DEF_CONTRACT,  // The sum, over the `reduced` loops, of the product of its two operands.
  SP_DEF_GATHER,    // Operand 0, which has one more loop, at the positions in operand 1.
  SP_DEF_ASSEMBLE,  // Each operand, put where its piece says.
  SP_DEF_FOLD,      // Adds up the `windows` of its operand, whose other loops are its axes.
  // Operand 0, with operand 2 put along `axis` at the positions in operand 1. An `op` of ADD adds
  // the
  // values to each place, and MAXIMUM or MINIMUM keeps that of the values alone.
  SP_DEF_SCATTER,
  SP_DEF_SCAN,     // Factors and terms along `axis`; or terms alone, for a running maximum.
  SP_DEF_SORT,     // The places from `start` on of the order along `axis`.
  SP_DEF_NONZERO,  // The indices of the true elements.
  SP_DEF_OUTPUT,   // Result `index` of the call that is its operand.
  // These have no elements.
  SP_DEF_CALL,           // The opaque op `source`; or with `control`, a branch or a loop.
  SP_DEF_COUNT_NONZERO,  // Gives the symbol `size` its value, and ends its stage.
  SP_DEF_READ_SIZE,      // Likewise.
  SP_DEF_CHECK_RANGE,
} sp_def_kind;

typedef enum {
  SP_PIECE_SETS,   // No other such piece meets it.
  SP_PIECE_FILLS,  // The first piece: a scalar, for wherever no other piece sets.
  SP_PIECE_ADDS,   // After all pieces before it.
} sp_piece_mode;

typedef struct {
  const sp_affine *const *index;  // From the operand's domain to the def's axes.
  sp_piece_mode mode;
} sp_piece;

// An axis of a fold's result, at `step * position + dilation * tap`.
typedef struct {
  int axis, position_loop, tap_loop;
  sp_dim step, dilation;
  sp_dim start;  // If not NULL, the result holds only the part from here on.
} sp_fold_window;

// How a contraction is computed.
typedef enum {
  SP_BY_TILES,
  SP_BY_WIDENING,  // B is a narrow weight, which stands for rounding((B - zero) * scale).
  SP_BY_BYTES,     // A is u8 and B is i8.
  SP_BY_WINOGRAD,
} sp_method;

enum { SP_OF_A, SP_OF_B, SP_OF_SCALE, SP_OF_ZERO };  // A contraction's operands.

// A loop of a convolution's depth that moves through the image: forward (1) or backward (-1).
typedef struct {
  int loop, direction;
} sp_taps;

// Elements that are known before any run.
typedef struct {
  const void *data;  // Or NULL, for result `setup_result` of the setup graph.
  sp_blob *blob;
  int setup_result;
} sp_constant_data_source;

// Defs that run a tile of their shared axes at a time. Each of those axes, and the keys, has a
// symbol of its own as its extent inside the chain, by which any loop over it is known.
typedef struct {
  int count;  // Of the tiled axes; the keys come after them.
  sp_dim symbols[SP_MAX_LOOPS], extents[SP_MAX_LOOPS];
  sp_dim tiles[SP_MAX_LOOPS];  // Symbols for the room that each takes in a tile.
  sp_axes summed;
  sp_view visible_from, visible_to;  // Over the tiled axes, or with no def. See launches.h.
  sp_defs members;
} sp_chain;

struct sp_def {
  sp_def_kind kind;
  sp_dtype dtype;
  const sp_domain *shape;  // In the order in which it would lie in memory.
  SP_ARRAY(sp_view) operands;
  const sp_node *source;  // The primitive that it came from, or NULL.
  sp_value value;         // The value of the function that it is, if any: for its name.
  int stage;

  sp_primitive op;
  sp_axes reduced;
  bool may_fuse_product;  // A REDUCE that came from a matmul, and so may use FMA.
  int batch_loops, row_loops, column_loops;  // Of a CONTRACT once it is laid out, in this order.
  sp_method method;
  sp_dtype rounding;
  sp_taps taps[2];
  SP_ARRAY(sp_piece) pieces;
  SP_ARRAY(sp_fold_window) windows;
  sp_defs outputs;
  int axis, index;
  bool is_reversed;
  sp_dim size, start, end;
  sp_number number;
  sp_constant_data_source constant;
  const struct sp_control *control;  // An INPUT that has one is its result `index`.

  // Kept by the passes.
  int id, uses;
  bool has_chosen_layout;  // Its order of axes comes from a convolution's, and should spread.
  sp_chain *chain;
  bool is_in_tile;  // It is read only inside its chain, and so needs memory for one tile.
  sp_view replacement;
};

typedef struct {
  const sp_node *node;
  int stage;
} sp_staged_check;

typedef struct sp_graph {
  sp_arena *arena;
  sp_function *f;
  sp_defs defs;               // Each after its operands, and stage by stage.
  SP_ARRAY(sp_view) results;  // In row-major order of their domains.
  SP_ARRAY(sp_staged_check) checks;
  SP_ARRAY(struct sp_control *) controls;
  sp_ints result_stages;
  SP_ARRAY(const sp_donation) donations;
  bool is_setup;  // It has none of the function's inputs or results.
  int stage_count;
  sp_table *interned;
  // Given to each new def.
  const sp_node *source;
  int stage;
} sp_graph;

static inline sp_dim sp_int_dim(const sp_graph *g, int64_t value) {
  return sp_size_of(g->f, value);
}
static inline sp_dim sp_or_zero(const sp_graph *g, sp_dim dim) {
  return dim ? dim : sp_int_dim(g, 0);
}
static inline bool sp_has_elements(const sp_def *def) { return def->kind < SP_DEF_CALL; }
static inline sp_axes sp_all_loops(const sp_domain *domain) { return SP_AXES(0, domain->rank); }

// The axis of the chain that a loop of this extent runs over, or -1. `chain` may be NULL.
static inline int sp_chain_axis_of(const sp_chain *chain, sp_dim extent) {
  for (int axis = 0; chain && axis <= chain->count; axis++) {
    if (chain->symbols[axis] == extent) return axis;
  }
  return -1;
}

// Of a convolution by Winograd's method.
static inline int sp_channel_loop(const sp_def *def) {
  return __builtin_ctz(def->reduced & ~SP_AXIS(def->taps[0].loop) & ~SP_AXIS(def->taps[1].loop));
}

// ---- affine.c

const sp_domain *sp_make_domain(const sp_graph *g, const sp_domain *domain);
void sp_append_extent(const sp_graph *g, sp_domain *domain, sp_dim extent);
const sp_domain *sp_with_extent(const sp_graph *g, const sp_domain *domain, int loop,
                                sp_dim extent);
const sp_domain *sp_only_loops(const sp_graph *g, const sp_domain *domain, sp_axes loops);
sp_dim sp_domain_count(const sp_graph *g, const sp_domain *domain, sp_axes loops);
bool sp_is_static(const sp_domain *domain);
sp_axes sp_long_loops(const sp_domain *domain);  // Those whose extent is not 1.

const sp_affine *sp_make_affine(const sp_graph *g, const sp_affine *affine);
// offset + step * the index of `loop`. Either dim may be NULL.
const sp_affine *sp_along(const sp_graph *g, int loop, sp_dim step, sp_dim offset);
const sp_affine **sp_identity_index(const sp_graph *g, int rank);
// The index that a domain's loops have in one that keeps only `loops`.
const sp_affine **sp_index_among(const sp_graph *g, int rank, sp_axes loops);
// `affine`, with index[loop] in place of each of its first `rank` loops.
const sp_affine *sp_compose(const sp_graph *g, const sp_affine *affine, int rank,
                            const sp_affine *const *index);
const sp_affine *sp_row_major(const sp_graph *g, const sp_domain *domain);
sp_axes sp_loops_in(const sp_affine *affine);
// The numbers that `loops` have once only `among` are left.
sp_axes sp_loops_among(sp_axes loops, sp_axes among);
// A dim's value at typical sizes, for choices that change speed and never a result's meaning.
double sp_estimate(sp_dim dim);

// ---- view.c

sp_view sp_whole(const sp_graph *g, sp_def *def);
// The view over `domain` whose element is that of `view` at `index`.
sp_view sp_reindex(const sp_graph *g, sp_view view, const sp_domain *domain,
                   const sp_affine *const *index);
sp_view sp_permute(const sp_graph *g, sp_view view, const int *order);  // As a transpose.
sp_view sp_keep_loops(const sp_graph *g, sp_view view, sp_axes loops);  // The others are at 0.
// The reverse: `view` has the `loops` of `domain`, and is repeated along the others.
sp_view sp_spread(const sp_graph *g, sp_view view, const sp_domain *domain, sp_axes loops);
sp_view sp_slice_loop(const sp_graph *g, sp_view view, int loop, sp_dim start, sp_dim step,
                      sp_dim count);
// An operand of the MAP that `view` reads, over the view's loops.
sp_view sp_operand_at(const sp_graph *g, sp_view view, int operand);
static inline bool sp_is_map(sp_view x, sp_primitive op) {
  return x.def->kind == SP_DEF_MAP && x.def->op == op;
}
sp_axes sp_loops_used(sp_view view);
bool sp_same_view(sp_view a, sp_view b);
// Whether it only reorders the def's axes. If so, gives each axis' loop, or -1 for an extent of 1.
bool sp_is_permutation(sp_view view, int *loop_of_axis);
bool sp_has_windows(sp_view view);  // Neighbouring elements of it may be the same one of the def.
// About how far apart in memory each loop's elements are, and the loops from the farthest on.
void sp_estimate_strides(sp_view view, double *strides);
void sp_order_by_strides(const sp_domain *domain, const double *strides, int *order);
void sp_memory_order(sp_view view, int *order);

// ---- defs.c: the constructors. Each may return a view of fewer axes than it was asked for.

sp_def *sp_add_def(sp_graph *g, sp_def def);
void sp_add_operand(const sp_graph *g, sp_def *def, sp_view operand);
sp_view sp_number_view(sp_graph *g, sp_dtype dtype, sp_number number, const sp_domain *domain);
sp_view sp_integer_view(sp_graph *g, sp_dtype dtype, int64_t integer, const sp_domain *domain);
sp_view sp_iota_view(sp_graph *g, const sp_domain *domain, const sp_affine *value);
sp_view sp_map(sp_graph *g, sp_primitive op, sp_dtype dtype, const sp_view *operands, int count);
#define SP_MAP(g, op, dtype, ...) \
  sp_map(g, SP_OP_##op, dtype, (sp_view[]){__VA_ARGS__}, SP_COUNT(((sp_view[]){__VA_ARGS__})))
sp_view sp_cast_view(sp_graph *g, sp_view x, sp_dtype dtype);
sp_view sp_reduce_view(sp_graph *g, sp_primitive op, sp_view x, sp_axes reduced);
sp_view sp_contract(sp_graph *g, sp_view a, sp_view b, sp_axes reduced);
sp_view sp_gather(sp_graph *g, sp_view source, sp_view positions);
void sp_add_piece(sp_graph *g, sp_def *assembly, sp_view piece, const sp_affine *const *index,
                  sp_piece_mode mode);
// `x` by way of a copy that has only `loops`, in their order. It must use no others.
sp_view sp_copy(sp_graph *g, sp_view x, sp_axes loops);
// `x` at `starts[loop] + steps[loop] * index` in `shape`, with the scalar `fill` around it.
sp_view sp_pad(sp_graph *g, sp_view x, const sp_domain *shape, const sp_dim *starts,
               const sp_dim *steps, sp_view fill);
// The view with its loops `first` to `end` as one. It costs a copy only if no steps describe that.
sp_view sp_merge_loops(sp_graph *g, sp_view view, int first, int end);
// A view that a routine can read from memory, and one whose memory is contiguous too.
sp_view sp_addressable(sp_graph *g, sp_view view);
sp_view sp_contiguous(sp_graph *g, sp_view view);

// ---- rewrite.c

// Calls `rule` on each def in order, once its operands have been rewritten. The rule returns the
// view that takes the def's place, or one with no def to keep it.
typedef sp_view sp_rewrite_rule(sp_graph *g, sp_def *def, void *data);
void sp_rewrite(sp_graph *g, sp_rewrite_rule *rule, void *data);
// Drops the defs that nothing needs, numbers the rest, and counts their uses.
void sp_sweep_defs(sp_graph *g);
void sp_verify_graph(const sp_graph *g);

// ---- print.c

const char *sp_def_name(sp_arena *arena, const sp_def *def);
const char *sp_operation_name(const sp_def *def);  // NULL for what is written in place.
void sp_write_operand_loops(sp_text *text, const sp_def *def);
void sp_write_domain(sp_text *text, const sp_domain *domain);
void sp_write_affine(sp_text *text, const sp_affine *affine);
void sp_write_view(sp_text *text, sp_view view);
void sp_print_graph(sp_text *text, const sp_graph *g);
