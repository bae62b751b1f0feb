// The bodies of `cond`, `scan` and `while`. A body is a closed function: it has its own symbols,
// facts and checks, and sees only its parameters. The function that applies it owns it. It has no
// weights, which reach it as operands. See docs/reference/control-flow.md.
#pragma once

#include "prim/graph/replay.h"

enum { SP_MAX_BODY_DEPTH = 32, SP_MAX_BODIES = 1 << 13 };
// Of bodies made for one function, kept or not. Fitting a loop may take several tries.
enum { SP_MAX_BODY_STEPS = 1 << 16 };

// A `scan` or a `while`. The operands, like the body's parameters, are the carries, then the
// scanned tensors, then captured values. The results, like the body's, are the carries and then the
// stacked outputs. A `while` scans nothing, and its first carry is its condition.
typedef struct sp_loop {
  const sp_function *body;
  int carries, scanned;
  bool is_while, is_reversed;
  sp_dim trips;            // Of a `while`: a symbol from data, which has a value once it has run.
  const sp_axes *varying;  // For each carry, the axes whose size may change from trip to trip.
} sp_loop;

static inline sp_arg sp_function_arg(const sp_function *x) {
  return (sp_arg){NULL, SP_ARG_FUNCTION, 0, {.function = x}};
}

// Whether the dim is a symbol that the node itself gives a value.
static inline bool sp_is_new_symbol(const sp_node *node, sp_dim dim) {
  return dim->symbol && dim->symbol->index >= node->first_symbol &&
         dim->symbol->index < node->end_symbol;
}

typedef struct {
  int count;
  const sp_function *items[2];
} sp_bodies;

bool sp_takes_bodies(const sp_op *op);
// None, a loop's one, or the two of a `cond`: `then` and `otherwise`.
sp_bodies sp_bodies_of(const sp_node *node);
// What a branch or a loop hands to its bodies: all its operands but a `cond`'s condition.
const sp_value *sp_body_operands(const sp_node *node);
// Whether it is an `assume` that a body has from its caller, who has checked it, and not the
// user's.
bool sp_is_handed_fact(const sp_node *node);
// The live statements of a function, each after those of its bodies. A body that is used twice
// comes once.
sp_nodes sp_nodes_with_bodies(sp_arena *arena, const sp_function *f);

// An empty function that builds as `owner` does, and is freed with it at the latest.
sp_function *sp_new_body(sp_function *owner, const char *name);
// Frees a body that no node holds, such as one that was passed to an op, which took a copy.
void sp_discard_body(const sp_function *body);
// For a node to hold: the body, or an equal one that its owner already has.
const sp_function *sp_share_body(sp_function *body);

// A replay from `from` into `to`, which is a body or has `from` inlined into it.
sp_replay sp_start_replay(const sp_function *from, sp_function *to);
// Makes `values` stand for the parameters of r->from, and solves its symbols from their dims.
// Returns the checks that remain, for sp_check_signature.
typedef struct {
  sp_dim condition;
  const char *note;
} sp_signature_check;
typedef SP_ARRAY(sp_signature_check) sp_signature_checks;
sp_signature_checks sp_bind_parameters(sp_replay *r, const sp_value *values);
void sp_check_signature(sp_function *f, sp_signature_checks checks);
// Fails unless there are `count` parameters, or unless one has that dtype and rank.
void sp_require_parameter_count(const sp_function *callee, int count);
void sp_require_parameter_type(const sp_function *callee, int index, const sp_type *type);
// Applies the callee's statements in `f`, and returns its results.
sp_values sp_inline(sp_function *f, const sp_function *callee, sp_values operands);

// Adds to `images` each symbol of `dims` that follows from their `sizes`, which are dims of `to`.
void sp_solve_symbols(sp_function *to, sp_table *images, sp_dims dims, const sp_dim *sizes);
// Whether `images` has what sp_translate needs for the dim.
bool sp_can_translate(const sp_table *images, sp_dim dim);
