// The arithmetic of the loop IR. An op's C is the function NAME_TYPE of lower/runtime/vector/,
// where TYPE is that of its last operand.
#pragma once

#include "prim/tensor/tensor.h"

// X(CONSTANT, name, form, operand types, cost in simple vector operations,
//   the file that has it for 32-bit operands, and for 64-bit ones)
// The form says how many operands it has and what it gives: the operands' type, or the one named.
// erfc takes x and exp(-x * x). larger and smaller give their second operand if either is NaN.
// div_by_power is signed_div by power_of_two of its second operand. as_TYPE keeps the bits.
#define SP_LOOP_OPS(X)                                                        \
  X(ABS, abs, UNARY, NUMBERS, 1, arithmetic, wide)                            \
  X(FLOOR, floor, UNARY, FLOATS, 1, arithmetic, wide)                         \
  X(ROUND, round, UNARY, FLOATS, 1, arithmetic, wide)                         \
  X(SQRT, sqrt, UNARY, FLOATS, 16, arithmetic, wide)                          \
  X(EXP, exp, UNARY, FLOATS, 16, exp, wide_exp)                               \
  X(EXP2, exp2, UNARY, FLOATS, 16, exp, wide_exp)                             \
  X(EXPM1, expm1, UNARY, FLOATS, 20, exp, wide_exp)                           \
  X(LOG, log, UNARY, FLOATS, 20, log, wide_log)                               \
  X(LOG1P, log1p, UNARY, FLOATS, 28, log, wide_log)                           \
  X(SIN, sin, UNARY, FLOATS, 28, sine, wide_angles)                           \
  X(COS, cos, UNARY, FLOATS, 28, sine, wide_angles)                           \
  X(TANH, tanh, UNARY, FLOATS, 20, sigmoids, wide_exp)                        \
  X(ERF, erf, UNARY, FLOATS, 20, sigmoids, wide_erf)                          \
  X(ROUND_F16, round_f16, UNARY, F32, 2, narrow, narrow)                      \
  X(ROUND_BF16, round_bf16, UNARY, F32, 4, narrow, narrow)                    \
  X(POWER_OF_TWO, power_of_two, UNARY, INTEGERS, 3, integers, integers)       \
  X(ADD, add, BINARY, NUMBERS, 1, arithmetic, wide)                           \
  X(SUB, sub, BINARY, NUMBERS, 1, arithmetic, wide)                           \
  X(MUL, mul, BINARY, NUMBERS, 1, arithmetic, wide)                           \
  X(DIV, div, BINARY, FLOATS, 12, arithmetic, wide)                           \
  X(ERFC, erfc, BINARY, FLOATS, 28, sigmoids, wide_erf)                       \
  X(FLOOR_DIV, floor_div, BINARY, FLOATS, 28, remainder, remainder)           \
  X(MOD, mod, BINARY, FLOATS, 28, remainder, remainder)                       \
  X(POW, pow, BINARY, FLOATS, 48, power, wide_power)                          \
  X(ATAN2, atan2, BINARY, FLOATS, 32, arctangent, wide_angles)                \
  X(MAXIMUM, maximum, BINARY, NUMBERS, 1, arithmetic, wide)                   \
  X(MINIMUM, minimum, BINARY, NUMBERS, 1, arithmetic, wide)                   \
  X(LARGER, larger, BINARY, F32, 1, arithmetic, wide)                         \
  X(SMALLER, smaller, BINARY, F32, 1, arithmetic, wide)                       \
  X(AND, bitwise_and, BINARY, INTEGERS, 1, arithmetic, wide)                  \
  X(OR, bitwise_or, BINARY, INTEGERS, 1, arithmetic, wide)                    \
  X(XOR, bitwise_xor, BINARY, INTEGERS, 1, arithmetic, wide)                  \
  X(SHIFT_RIGHT, shift_right, BINARY, INTEGERS, 1, arithmetic, wide)          \
  X(DIV_BY_POWER, div_by_power, BINARY, INTEGERS, 3, integers, integers)      \
  X(SIGNED_DIV, signed_div, BINARY, INTEGERS, 32, integers, integers)         \
  X(SIGNED_MOD, signed_mod, BINARY, INTEGERS, 32, integers, integers)         \
  X(SIGNED_POW, signed_pow, BINARY, INTEGERS, 48, integers, integers)         \
  X(UNSIGNED_DIV, unsigned_div, BINARY, I64, 64, integers, integers)          \
  X(UNSIGNED_MOD, unsigned_mod, BINARY, I64, 64, integers, integers)          \
  X(UNSIGNED_POW, unsigned_pow, BINARY, I64, 64, integers, integers)          \
  X(FMA, fma, TERNARY, FLOATS, 1, arithmetic, wide)                           \
  X(EQUAL, equal, COMPARISON, NUMBERS, 1, arithmetic, wide)                   \
  X(LESS, less, COMPARISON, NUMBERS, 1, arithmetic, wide)                     \
  X(WHERE, where, SELECTION, NUMBERS, 1, arithmetic, wide)                    \
  X(TO_F32, to_f32, TO_F32, NUMBERS, 1, arithmetic, wide_casts)               \
  X(TO_F64, to_f64, TO_F64, NUMBERS, 2, wide, wide_casts)                     \
  X(TO_I32, to_i32, TO_I32, NUMBERS, 2, arithmetic, wide)                     \
  X(TO_I64, to_i64, TO_I64, NUMBERS, 2, wide_casts, wide_casts)               \
  X(UNSIGNED_TO_F32, unsigned_to_f32, TO_F32, I64, 4, wide_casts, wide_casts) \
  X(UNSIGNED_TO_F64, unsigned_to_f64, TO_F64, I64, 4, wide_casts, wide_casts) \
  X(TO_UNSIGNED, to_unsigned, TO_I64, F64, 8, wide_casts, wide_casts)         \
  X(AS_F32, as_f32, TO_F32, I32, 1, arithmetic, arithmetic)                   \
  X(AS_F64, as_f64, TO_F64, I64, 1, wide, wide)                               \
  X(AS_I32, as_i32, TO_I32, F32, 1, arithmetic, arithmetic)                   \
  X(AS_I64, as_i64, TO_I64, F64, 1, wide, wide)

typedef enum {
#define X(constant, ...) SP_LOOP_##constant,
  SP_LOOP_OPS(X)
#undef X
      SP_LOOP_OP_COUNT
} sp_loop_op;

typedef enum {
  SP_FORM_UNARY,
  SP_FORM_BINARY,
  SP_FORM_TERNARY,
  SP_FORM_COMPARISON,  // Gives a mask of i32.
  SP_FORM_SELECTION,   // Takes a mask first.
  SP_FORM_TO_F32,
  SP_FORM_TO_F64,
  SP_FORM_TO_I32,
  SP_FORM_TO_I64,
} sp_op_form;

// Sets of the four types that a kernel computes in, as bits.
enum {
  SP_TYPES_F32 = 1 << SP_F32,
  SP_TYPES_F64 = 1 << SP_F64,
  SP_TYPES_I32 = 1 << SP_I32,
  SP_TYPES_I64 = 1 << SP_I64,
  SP_TYPES_FLOATS = SP_TYPES_F32 | SP_TYPES_F64,
  SP_TYPES_INTEGERS = SP_TYPES_I32 | SP_TYPES_I64,
  SP_TYPES_NUMBERS = SP_TYPES_FLOATS | SP_TYPES_INTEGERS,
};

typedef struct {
  const char *name;
  sp_op_form form;
  int types, cost;
  const char *file, *wide_file;
} sp_loop_op_traits;

extern const sp_loop_op_traits sp_loop_ops[SP_LOOP_OP_COUNT];

int sp_operand_count(sp_loop_op op);
sp_dtype sp_result_type(sp_loop_op op, sp_dtype operand_type);
// The type in which a kernel holds values of `dtype`. A bool is a mask: 0, or all ones.
sp_dtype sp_vector_type(sp_dtype dtype);
