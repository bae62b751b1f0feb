// Integer expressions for tensor dims, facts about them, and a prover that never guesses.
// See docs/reference/symshape.md. Failures follow symprim/base.h.
#ifndef SYMPRIM_SYMSHAPE_H
#define SYMPRIM_SYMSHAPE_H

#include "symprim/base.h"

#ifdef __cplusplus
extern "C" {
#endif

// A set of symbols and the facts about them. It owns its dims.
typedef struct sp_shapes sp_shapes;

// An integer expression, or a condition. Equal handles are equal; unequal ones prove nothing.
typedef const struct sp_expr *sp_dim;

typedef enum sp_dim_kind {
  SP_DIM_INVALID = 0,
  SP_DIM_CONSTANT = 1,
  SP_DIM_SYMBOL = 2,
  SP_DIM_ADD = 3,  // Two or more operands.
  SP_DIM_SUB = 4,  // Only for building: a difference is a sum when it is read.
  SP_DIM_MUL = 5,  // Two or more operands.
  SP_DIM_FLOOR_DIV = 6,
  SP_DIM_MOD = 7,
  SP_DIM_MIN = 8,
  SP_DIM_MAX = 9,
  SP_DIM_BROADCAST = 10,
  SP_DIM_SELECT = 11,  // A condition and two integers.
  SP_DIM_EQUAL = 12,   // This and all that follow are conditions.
  SP_DIM_NOT_EQUAL = 13,
  SP_DIM_LESS = 14,
  SP_DIM_GREATER_EQUAL = 15,
  SP_DIM_GREATER = 16,
  SP_DIM_LESS_EQUAL = 17,
  SP_DIM_AND = 18,
  SP_DIM_OR = 19,
} sp_dim_kind;

typedef enum sp_truth { SP_UNKNOWN = 0, SP_PROVED = 1, SP_REFUTED = 2 } sp_truth;

SP_API sp_shapes *sp_shapes_new(sp_context *context);
SP_API void sp_shapes_free(sp_shapes *shapes);

// Fails, and changes nothing, if the earlier facts refute it. On a function's shapes, use
// sp_function_assume instead, which also checks the fact at run time.
SP_API sp_status sp_shapes_assume(sp_shapes *shapes, sp_dim condition);

// Finds the symbols' values at which each of `dims` equals its entry of `sizes`, and checks every
// fact whose symbols it found. sp_dim_evaluate then uses those values.
SP_API sp_status sp_shapes_solve(sp_shapes *shapes, int count, const sp_dim *dims,
                                 const int64_t *sizes);

SP_API sp_dim sp_dim_constant(sp_shapes *shapes, int64_t value);
// The symbol of that name, which is at least 0. A NULL name makes a new one.
SP_API sp_dim sp_dim_symbol(sp_shapes *shapes, const char *name);
SP_API sp_dim sp_dim_parse(sp_shapes *shapes, const char *text);
// For any kind of two operands.
SP_API sp_dim sp_dim_combine(sp_dim_kind kind, sp_dim a, sp_dim b);
SP_API sp_dim sp_dim_choose(sp_dim condition, sp_dim if_true, sp_dim if_false);

// These use the facts as they stand now. On failure, sp_dim_prove answers SP_UNKNOWN.
SP_API sp_dim sp_dim_simplify(sp_dim dim);
SP_API sp_truth sp_dim_prove(sp_dim condition);
// The tightest bounds that can be proved; INT64_MIN and INT64_MAX where there is none.
SP_API sp_status sp_dim_bounds(sp_dim dim, int64_t *least, int64_t *greatest);
// A condition gives 0 or 1.
SP_API sp_status sp_dim_evaluate(sp_dim dim, int64_t *value);

// Free the result with sp_text_free.
SP_API char *sp_dim_text(sp_dim dim);

// A dim as a tree. What does not apply gives 0 or NULL.
SP_API sp_dim_kind sp_dim_kind_of(sp_dim dim);
SP_API int64_t sp_dim_value(sp_dim constant);
SP_API const char *sp_dim_name(sp_dim symbol);
SP_API int sp_dim_operand_count(sp_dim dim);
SP_API sp_dim sp_dim_operand(sp_dim dim, int index);

#ifdef __cplusplus
}
#endif
#endif
