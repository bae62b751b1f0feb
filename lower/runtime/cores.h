// The loops that are written once and not generated: matmul, scans, sorting, scatters and the like.
// A core has the form of a kernel. It takes pointers and sizes, and does tasks `begin` to `end`.
#pragma once

#include "lower/runtime/target.h"

#ifndef RUNTIME_API  // Standalone C makes everything static.
#define RUNTIME_API
#endif

#define CORE(name)                                                                 \
  RUNTIME_API void name(char *const *p, i64 *s, __attribute__((unused)) i64 begin, \
                        __attribute__((unused)) i64 end, __attribute__((unused)) char *scratch)

typedef void sp_kernel_function(char *const *p, i64 *s, i64 begin, i64 end, char *scratch);

// A *shape* among the sizes is a rank, that many dims, and then that many strides for each pointer.
// This is the offset of one pointer's element number `index`.
INLINE i64 offset_of(const i64 *shape, int pointer, i64 index) {
  const i64 *dims = shape + 1, *strides = dims + shape[0] * (pointer + 1);
  i64 offset = 0;
  for (i64 axis = shape[0] - 1; axis > 0; index /= dims[axis--])
    offset += index % dims[axis] * strides[axis];
  return shape[0] ? offset + index * strides[0] : 0;
}

// These two need a rank of at least 1.
INLINE i64 last_dim(const i64 *shape) { return shape[shape[0]]; }
INLINE i64 last_stride(const i64 *shape, int pointer) { return shape[shape[0] * (pointer + 2)]; }

enum { CORE_F32, CORE_F64, CORE_I32, CORE_I64, CORE_TWO_BYTES, CORE_ONE_BYTE };

// The sizes of matmul. The strides are a row's and a column's, for each of the three pointers.
enum {
  MATMUL_TASKS,
  MATMUL_TYPE,
  MATMUL_ROWS,
  MATMUL_COLUMNS,
  MATMUL_DEPTH,
  MATMUL_BATCH,
  MATMUL_STRIDES,
  MATMUL_BATCH_SHAPE = MATMUL_STRIDES + 6
};
enum { MATMUL_SCRATCH = 256 * (1024 + 48 * 8) };

// The sizes of a core that works on lines along an axis. The strides are along that axis, one for
// each pointer, and the shape is of the other axes. A task is up to LINES_PER_TASK neighbouring
// lines.
enum {
  LINE_TYPE,
  LINE_FLAG,
  LINE_LENGTH,
  LINE_COUNT,
  LINE_EXTRAS,
  LINE_STRIDES = LINE_EXTRAS + 5,
  LINE_SHAPE = LINE_STRIDES + 3
};
enum { LINES_PER_TASK = 16, COLUMNS_PER_TASK = 64 };

CORE(sp_core_integer_matmul);
CORE(sp_core_linear_scan);
CORE(sp_core_cummax);
CORE(sp_core_reduce_argmax);
CORE(sp_core_argsort);
CORE(sp_core_put_along_axis);
CORE(sp_core_fold);
CORE(sp_core_reduce_as);
CORE(sp_core_combine_blocks);
// These run as one task, and leave their answer in s[0] and s[1].
CORE(sp_core_check_range);
CORE(sp_core_read_size);
CORE(sp_core_count_nonzero);
CORE(sp_core_nonzero);
