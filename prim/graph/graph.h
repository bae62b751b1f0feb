// Functions, nodes and values.
//
// Applying a composite always runs its rule, which gives its types and its checks. If the function
// keeps the composite, what the rule built stays *hidden*; otherwise it takes the composite's
// place.
#pragma once

#include <stdatomic.h>

#include "prim/graph/op.h"

enum { SP_MAX_NODES = 1 << 22, SP_MAX_RULE_DEPTH = 160, SP_MAX_CONTENTS = 64 };
// Of ops that one statement may apply, new or not. Each order of a gradient multiplies them.
enum { SP_MAX_RULE_STEPS = 1 << 20 };

typedef struct {
  const char *op;              // As the user wrote it,
  int line;                    // and where, in the first text.
  int text_line, text_column;  // The statement's place in the text that was parsed last.
  bool is_from_comment;        // As opposed to the statement's own op and line.
  bool shows_line;             // Text must state the line, which its own place there will not tell.
} sp_origin;

// A weight's bytes, shared by every function and program made from it.
typedef struct {
  atomic_int references;
  const char *file;  // Where text can find them, or NULL.
  int64_t offset;
  size_t size;
  void *data;
} sp_blob;

struct sp_result {
  sp_function *function;
  const sp_node *node;  // NULL for a parameter.
  int id, rank;
  sp_dtype dtype;
  const sp_dim *dims;
  const char *name;
  const void *data;        // The elements, if they are known numbers.
  const sp_dim *contents;  // The elements of a small integer or bool tensor, as dims.
  uint64_t may_wrap;       // A bit for each that may differ from its dim, since tensors wrap.
  sp_dim start, end;       // If not NULL, a check has put every element in this range.
  // While a tape records, rules get stand-ins for the real values.
  const struct sp_tape *tape;
  sp_value stands_for, adjoint;
};

typedef struct {
  sp_dim size;
  sp_value value;
} sp_carrier;

struct sp_node {
  sp_function *function;
  const sp_op *op;
  sp_arg *args;        // One for each of the op's params.
  sp_values operands;  // The values in `args`, in order.
  sp_values results;
  sp_values expansion;  // Of a composite that is kept: the hidden results of its rule.
  sp_dtype dtype;       // Shared by the operands.
  sp_origin origin;
  SP_ARRAY(sp_carrier) carriers;  // Sizes in `args` that are written as %values.
  sp_blob *blob;
  const struct sp_loop *loop;  // Of a `scan` or a `while`.
  const char *remark;
  int first_symbol, end_symbol;  // The symbols that it brought, by index in the function's shapes.
  bool is_visible, has_effect, is_dropped;
};

typedef SP_ARRAY(const sp_node *) sp_nodes;

// What a decomposition is for.
typedef struct {
  sp_primitive_set named;    // The target lists these, and so surely knows them.
  sp_primitive_set lacking;  // Their rules replace these.
  bool is_final;             // It is about to run, so no other pass follows.
} sp_target;

struct sp_function {
  sp_context *context;
  sp_arena arena;
  sp_shapes shapes;
  const char *name;
  const char *path;  // Of the text that it was read from, or NULL.
  sp_values parameters, results;
  // For each result: NULL, or a name that stays with it even if its value has another.
  SP_ARRAY(const char *) result_names;
  sp_nodes nodes, body;  // All, and the visible ones in order.
  sp_nodes live;         // Cached; `items` is NULL when stale.
  sp_table interned;
  sp_table inputs;  // The parameters and weights, by name.
  int value_count, effect_count, applications;
  int primal_parameters, primal_results;  // In a result of grad: the old function's counts.
  bool is_gradient;
  sp_table weights;  // Their nodes, by blob and type.

  // See bodies.h.
  sp_function *owner;  // NULL unless this is a body.
  SP_ARRAY(sp_function *) bodies;
  sp_table shared_bodies;  // By digest.
  uint64_t digest[2];
  bool is_fitted;  // Its parameters' dims are known to match its operands'.
  int body_depth, body_count, body_steps, nodes_in_bodies;  // Each counts nested bodies too.

  // How nodes are built.
  bool (*keeps)(void *data, const sp_call *call);  // NULL keeps every op.
  void *keeps_data;
  sp_target target;     // It counts only while `keeps` is set.
  bool inlines_shapes;  // `shape` becomes a constant of dims.
  sp_origin origin;
  const char *host_place;  // From sp_function_set_source, as is
  int host_line;           // this.
  struct sp_tape *tape;
  sp_values *rule_results;  // Of the host's rule that is running.
  int depth, hidden_depth, rule_steps;
};

// The statements that are not ops.
extern const sp_op sp_weight_statement, sp_assume_statement, sp_check_statement,
    sp_check_range_statement, sp_bind_statement;

// function.c
sp_function *sp_create_function(sp_context *context, const char *name);
// Runs `fill` on a new function, which is freed if that fails. `scratch` is freed either way.
sp_function *sp_fill_function(sp_context *context, const char *name,
                              void (*fill)(sp_function *f, sp_arena *scratch, void *data),
                              void *data);
// Its failures then unwind in that context, which must have the same allocator.
void sp_move_function(sp_function *f, sp_context *context);
sp_value sp_new_value(sp_function *f, const sp_node *node, const sp_type *type);
sp_value sp_add_parameter(sp_function *f, const char *name, const sp_type *type);
// A parameter of this name, if it is an i64[], is the one that a run may leave to chance.
#define SP_SEED_NAME "random_seed"
bool sp_is_seed(sp_value parameter);
int sp_seed_index(const sp_function *f);  // -1 if it has none.
void sp_add_result(sp_function *f, sp_value value);
void sp_add_named_result(sp_function *f, sp_value value, const char *name);  // `name` may be NULL.
void sp_name_value(sp_value value, const char *name);                        // Unless it has one.
sp_value sp_real_value(sp_value value);  // Behind any stand-ins.
void sp_require_value(const sp_function *f, sp_value value);
sp_type sp_type_of(sp_value value);
// The parameter or weight of that name, or NULL.
sp_value sp_find_input(const sp_function *f, const char *name);
// The place and line of `origin`, for another op.
sp_origin sp_origin_for(sp_function *f, sp_origin origin, const char *op);
bool sp_is_op(const sp_node *node, const char *name);
// SP_NOT_PRIMITIVE for NULL, which is the node of a parameter.
static inline sp_primitive sp_primitive_of(const sp_node *node) {
  return node ? node->op->primitive : SP_NOT_PRIMITIVE;
}
sp_nodes sp_live_nodes(const sp_function *f);
// Visits each dim in `arg`.
void sp_for_each_dim(const sp_arg *arg, void (*visit)(sp_dim dim, void *data), void *data);

// node.c
sp_call sp_make_call(sp_function *f, const sp_op *op, sp_arg *args);
sp_node *sp_find_node(const sp_call *call);
void sp_require_room_for_nodes(const sp_function *f, int count);
sp_node *sp_add_node(const sp_call *call);
void sp_reveal(sp_node *node);
// Runs `build` as one statement: a failure undoes it, and gets the origin's op and place.
void sp_build_statement(sp_function *f, sp_origin origin, void (*build)(sp_function *, void *),
                        void *data);
// Runs `build`, and then undoes it.
void sp_build_and_undo(sp_function *f, void (*build)(sp_function *, void *), void *data);

// arguments.c: matches arguments to the signature, and converts each to its param's kind.
sp_arg *sp_bind_arguments(sp_function *f, const sp_op *op, const sp_arg *args, int count);
sp_arg *sp_convert_arguments(sp_function *f, const sp_op *op, const sp_arg *by_param);
// The number or dim that may be written for this operand of the node, or NULL.
const sp_arg *sp_operand_as_literal(const sp_call *call, int param, sp_value operand);
// A copy of the call's args in which each value is replaced.
sp_arg *sp_map_operands(const sp_call *call, sp_value (*map)(sp_value value, void *data),
                        void *data);

// apply.c: the one constructor.
sp_values sp_apply_bound(sp_function *f, const sp_op *op, sp_arg *args);
sp_values sp_apply_named(sp_function *f, const char *op, const sp_arg *args, int count);
// Runs a composite's rule, with no node of its own.
sp_values sp_expand_call(const sp_call *call);
bool sp_is_opaque(const sp_op *op);
bool sp_computes_wider(const sp_call *call);
sp_value sp_widen(sp_value value, void *unused);

// packed.c. Each returns NULL where it does not apply.
// A primitive's call on a packed type, as the same call on bytes.
sp_value sp_apply_unpacked(const sp_call *call);
// x as `dtype`, without a packing or unpacking that changed no value.
sp_value sp_skip_packing(sp_value x, sp_dtype dtype);

// fold.c
bool sp_static_tensor(const sp_type *type, int64_t most_elements, sp_tensor *tensor);
typedef struct {
  sp_dim *dims;  // NULL if they are not known.
  uint64_t may_wrap;
} sp_contents;
sp_contents sp_find_contents(const sp_call *call, const sp_type *type);
sp_value sp_fold(const sp_call *call, const sp_type *type, sp_contents contents);
const void *sp_constant_data(const sp_call *call, const sp_type *type);
// A constant of the tensor's numbers, or else of `dims`. It must not be empty.
sp_value sp_constant_tensor(sp_function *f, const sp_tensor *tensor, const sp_dim *dims);

// statements.c
// Nothing if it is proved, an error if it is refuted, and otherwise a run-time check.
void sp_check(sp_function *f, sp_dim condition, const char *note);
void sp_assume(sp_function *f, sp_dim condition);
// Each element of an integer tensor must be at least `start` and less than `end`.
void sp_check_range(sp_value x, sp_dim start, sp_dim end);
// The one element of an integer tensor as a dim: what is known of it, or a new symbol.
sp_dim sp_size_from(sp_value x);
// `file` may be NULL. The caller fills blob->data, and passes the blob to sp_add_weight at once.
sp_blob *sp_new_blob(sp_context *context, size_t size, const char *file, int64_t offset);
void sp_release_blob(sp_context *context, sp_blob *blob);
// Takes over one reference to the blob, even if it fails.
sp_value sp_add_weight(sp_function *f, const char *name, const sp_type *type, sp_blob *blob,
                       bool trainable);
// A weight that holds a copy of the host's tensor, which is checked first.
sp_value sp_copy_weight(sp_function *f, const char *name, const sp_tensor *tensor, bool trainable);
// The weight of another function's statement, as one of `f`. Asking again gives the same value.
sp_value sp_share_weight(sp_function *f, const sp_node *statement);
const char *sp_check_message(sp_arena *arena, const sp_node *check);

// tape.c
sp_values sp_record(sp_function *f, const sp_op *op, sp_arg *args);
typedef struct sp_tape {
  struct sp_tape *outer;
  SP_ARRAY(sp_call) calls;
  bool expands_gradients;  // In place of a call of X_grad, it sees what that call is made of.
} sp_tape;
void sp_start_tape(sp_function *f, sp_tape *tape);
sp_value sp_watch(sp_value value);  // A stand-in, whose `adjoint` the tape will find.
sp_value sp_unwatched(const sp_tape *tape, sp_value value);
void sp_stop_tape(sp_function *f);
void sp_add_adjoint(const sp_tape *tape, sp_value value, sp_value gradient);
void sp_backpropagate(sp_function *f, const sp_tape *tape);
sp_value sp_adjoint_of(const sp_tape *tape, sp_value value);

// gradient_op.c: the rule of every X_grad.
sp_values sp_expand_gradient(const sp_call *call);

// api/host.c
sp_values sp_run_host_rule(const sp_call *call);
