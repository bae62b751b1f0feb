// Tensors that hold real data.
#pragma once

#include "base/text.h"
#include "prim/tensor/dtype.h"

#define SP_MAX_TENSOR_BYTES ((int64_t)1 << 46)

// Floats use `real`; integers and bools use `integer`, in which a u64 keeps its bits.
typedef union {
  double real;
  int64_t integer;
} sp_number;

sp_number sp_load(const sp_tensor *tensor, int64_t index);
// Floats round, and integers wrap. A packed element's neighbour is kept, so it must be initialised.
void sp_store(const sp_tensor *tensor, int64_t index, sp_number number);
void sp_accumulate(const sp_tensor *tensor, int64_t index, sp_number number);
// Float to integer truncates and saturates, and NaN gives 0.
sp_number sp_convert(sp_number number, sp_dtype from, sp_dtype to);
double sp_load_real(const sp_tensor *tensor, int64_t index);
// Sorting order: NaN is above everything, and equal to itself.
bool sp_sorts_before(sp_dtype dtype, sp_number a, sp_number b);

int64_t sp_element_count(const sp_tensor *tensor);
// Fails on a bad type, rank or dim, and past the limit on bytes.
size_t sp_tensor_bytes(sp_context *context, const sp_tensor *tensor);
void sp_write_shape(sp_text *text, sp_dtype dtype, int rank, const int64_t *shape);
void sp_write_number(sp_text *text, sp_dtype dtype, sp_number number);

// The next of a seeded sequence of 64-bit numbers.
uint64_t sp_random_bits(uint64_t *state);

// Floats from `low` to `high`; integers and bools are 0 or 1.
void sp_fill_random(const sp_tensor *tensor, uint64_t *state, double low, double high);
void sp_convert_tensor(const sp_tensor *from, const sp_tensor *to);

// for (sp_cursor c = sp_first(t); c.index < c.count; sp_advance(&c)) visits each element in order.
typedef struct {
  const sp_tensor *tensor;
  int64_t index, count, at[SP_MAX_RANK];
} sp_cursor;

sp_cursor sp_first(const sp_tensor *tensor);
void sp_advance(sp_cursor *cursor);
// The index of the element at `at`, which has `rank` entries. Broadcasts as NumPy does.
int64_t sp_index_at(const sp_tensor *tensor, const int64_t *at, int rank);
void sp_copy_element(const sp_tensor *to, int64_t to_index, const sp_tensor *from,
                     int64_t from_index);
