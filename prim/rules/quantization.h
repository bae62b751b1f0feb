// The arithmetic of quantised tensors: real = (integer - zero point) * scale.
#pragma once

#include "prim/rules/build.h"

// For a call of `quantize`: x / scale + zero point, in floats. The quotient is rounded if `rounds`.
sp_value sp_to_grid(const sp_call *call, bool rounds);
// For a call of `dequantize`: (x - zero point) * scale.
sp_value sp_from_grid(const sp_call *call);

// x - zero_point, with both cast to `dtype` first. The zero point may be NULL.
sp_value sp_centered(sp_value x, sp_value zero_point, sp_dtype dtype);

// A scale or zero point of a matrix product's operand, shaped to broadcast to that operand. It is
// one number, or one for each row of a left operand or column of a right one. NULL gives NULL.
typedef enum { SP_LEFT, SP_RIGHT } sp_side;
sp_value sp_for_matrix(sp_value parameter, sp_value matrix, sp_side side);
// Likewise one number, or one for each index on that axis of x.
sp_value sp_for_axis(sp_value parameter, sp_value x, int axis);
sp_value sp_for_tensor(sp_value parameter);  // One number, as a 0-D tensor.

// The product of a call of `integer_matmul` or `integer_conv`, with these two operands in `dtype`.
sp_value sp_centered_matmul(const sp_call *call, sp_value x, sp_value y, sp_dtype dtype);
sp_value sp_centered_conv(const sp_call *call, sp_value x, sp_value weight, sp_dtype dtype);
