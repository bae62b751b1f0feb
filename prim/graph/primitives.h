// The table of primitives. Code switches on `sp_primitive` with no default, so that the compiler
// names each place that a new primitive must be added to.
#pragma once

#include <stdint.h>

typedef enum {
  SP_KIND_NONE,         // A composite or a statement.
  SP_KIND_SOURCE,       // Made from attributes and sizes alone.
  SP_KIND_ELEMENTWISE,  // One element from one of each operand, which broadcast.
  SP_KIND_VIEW,         // The elements of one operand, at other indices.
  SP_KIND_ASSEMBLY,     // Its operands, placed or added into a larger tensor.
  SP_KIND_REDUCTION,
  SP_KIND_INDEXING,  // Places that depend on data.
  SP_KIND_LINE,      // Walks each line along one axis in order.
  SP_KIND_CONTRACTION,
  SP_KIND_CONTROL,  // Runs a body; see bodies.h.
} sp_primitive_kind;

// X(CONSTANT, name, kind). Each one's rules are in prim/ops/, under its name.
#define SP_PRIMITIVES(X)                        \
  X(CONSTANT, constant, SOURCE)                 \
  X(ARANGE, arange, SOURCE)                     \
  X(SHAPE, shape, SOURCE)                       \
  X(STOP_GRADIENT, stop_gradient, ELEMENTWISE)  \
  X(CAST, cast, ELEMENTWISE)                    \
  X(BITCAST, bitcast, ELEMENTWISE)              \
  X(ABS, abs, ELEMENTWISE)                      \
  X(FLOOR, floor, ELEMENTWISE)                  \
  X(ROUND, round, ELEMENTWISE)                  \
  X(SQRT, sqrt, ELEMENTWISE)                    \
  X(EXP, exp, ELEMENTWISE)                      \
  X(EXPM1, expm1, ELEMENTWISE)                  \
  X(LOG, log, ELEMENTWISE)                      \
  X(LOG1P, log1p, ELEMENTWISE)                  \
  X(SIN, sin, ELEMENTWISE)                      \
  X(COS, cos, ELEMENTWISE)                      \
  X(TANH, tanh, ELEMENTWISE)                    \
  X(ERF, erf, ELEMENTWISE)                      \
  X(ERFC, erfc, ELEMENTWISE)                    \
  X(ADD, add, ELEMENTWISE)                      \
  X(SUB, sub, ELEMENTWISE)                      \
  X(MUL, mul, ELEMENTWISE)                      \
  X(DIV, div, ELEMENTWISE)                      \
  X(FLOOR_DIV, floor_div, ELEMENTWISE)          \
  X(MOD, mod, ELEMENTWISE)                      \
  X(POW, pow, ELEMENTWISE)                      \
  X(ATAN2, atan2, ELEMENTWISE)                  \
  X(MAXIMUM, maximum, ELEMENTWISE)              \
  X(MINIMUM, minimum, ELEMENTWISE)              \
  X(EQUAL, equal, ELEMENTWISE)                  \
  X(LESS, less, ELEMENTWISE)                    \
  X(BITWISE_AND, bitwise_and, ELEMENTWISE)      \
  X(BITWISE_OR, bitwise_or, ELEMENTWISE)        \
  X(BITWISE_XOR, bitwise_xor, ELEMENTWISE)      \
  X(WHERE, where, ELEMENTWISE)                  \
  X(RESHAPE, reshape, VIEW)                     \
  X(TRANSPOSE, transpose, VIEW)                 \
  X(EXPAND, expand, VIEW)                       \
  X(SLICE, slice, VIEW)                         \
  X(GET_SLICE, get_slice, VIEW)                 \
  X(UNFOLD, unfold, VIEW)                       \
  X(UNSLICE, unslice, ASSEMBLY)                 \
  X(CONCAT, concat, ASSEMBLY)                   \
  X(FOLD, fold, ASSEMBLY)                       \
  X(SUM, sum, REDUCTION)                        \
  X(REDUCE_PROD, reduce_prod, REDUCTION)        \
  X(REDUCE_MAX, reduce_max, REDUCTION)          \
  X(REDUCE_ARGMAX, reduce_argmax, REDUCTION)    \
  X(REDUCE_AS, reduce_as, REDUCTION)            \
  X(TAKE_ALONG_AXIS, take_along_axis, INDEXING) \
  X(PUT_ALONG_AXIS, put_along_axis, INDEXING)   \
  X(NONZERO, nonzero, INDEXING)                 \
  X(LINEAR_SCAN, linear_scan, LINE)             \
  X(CUMMAX, cummax, LINE)                       \
  X(ARGSORT, argsort, LINE)                     \
  X(MATMUL, matmul, CONTRACTION)                \
  X(COND, cond, CONTROL)                        \
  X(SCAN, scan, CONTROL)                        \
  X(WHILE, while, CONTROL)

typedef enum {
  SP_NOT_PRIMITIVE,
#define X(constant, name, kind) SP_OP_##constant,
  SP_PRIMITIVES(X)
#undef X
} sp_primitive;

typedef uint64_t sp_primitive_set;
#define SP_PRIMITIVE_BIT(primitive) ((sp_primitive_set)1 << (primitive))

typedef struct {
  const char *name;
  sp_primitive_kind kind;
} sp_primitive_traits;

extern const sp_primitive_traits sp_primitives[];

sp_primitive sp_find_primitive(const char *name);
