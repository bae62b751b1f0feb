#include "prim/tensor/tensor.h"

#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "base/table.h"

// f16 has 10 bits of fraction and bf16 has 7; the rest is the same arithmetic.
static int fraction_bits(sp_dtype dtype) { return dtype == SP_F16 ? 10 : 7; }

static double decode_half(uint16_t bits, int fraction) {
  int top = (1 << (15 - fraction)) - 1, exponent = bits >> fraction & top;
  int digits = bits & ((1 << fraction) - 1);
  double magnitude = exponent ? ldexp(digits + (1 << fraction), exponent - top / 2 - fraction)
                              : ldexp(digits, 1 - top / 2 - fraction);
  if (exponent == top) magnitude = digits ? NAN : INFINITY;
  return bits >> 15 ? -magnitude : magnitude;
}

static uint16_t encode_half(float value, int fraction) {
  int top = (1 << (15 - fraction)) - 1, infinity = top << fraction, bits = infinity;
  if (isnan(value)) return (uint16_t)(infinity | 1 << (fraction - 1));
  if (!isinf(value)) {
    int exponent = (int)sp_greatest(value == 0 ? 1 : ilogbf(value) + top / 2, 1);
    int digits = (int)nearbyint(ldexp(fabsf(value), fraction + top / 2 - exponent));
    bits = (int)sp_least(((exponent - 1) << fraction) + digits, infinity);
  }
  return (uint16_t)(signbit(value) ? bits | 0x8000 : bits);
}

static int load_nibble(const uint8_t *data, int64_t index) {
  return data[index / 2] >> index % 2 * 4 & 15;
}

static void store_nibble(uint8_t *data, int64_t index, int64_t value) {
  data[index / 2] ^= (uint8_t)(((load_nibble(data, index) ^ value) & 15) << index % 2 * 4);
}

sp_number sp_load(const sp_tensor *tensor, int64_t index) {
  const void *data = tensor->data;
  switch (tensor->dtype) {
    case SP_BOOL: return (sp_number){.integer = ((const uint8_t *)data)[index] != 0};
    case SP_I4: return (sp_number){.integer = (load_nibble(data, index) ^ 8) - 8};
    case SP_U4: return (sp_number){.integer = load_nibble(data, index)};
    case SP_I8: return (sp_number){.integer = ((const int8_t *)data)[index]};
    case SP_U8: return (sp_number){.integer = ((const uint8_t *)data)[index]};
    case SP_I16: return (sp_number){.integer = ((const int16_t *)data)[index]};
    case SP_U16: return (sp_number){.integer = ((const uint16_t *)data)[index]};
    case SP_I32: return (sp_number){.integer = ((const int32_t *)data)[index]};
    case SP_U32: return (sp_number){.integer = ((const uint32_t *)data)[index]};
    case SP_I64:
    case SP_U64: return (sp_number){.integer = ((const int64_t *)data)[index]};
    case SP_F32: return (sp_number){((const float *)data)[index]};
    case SP_F64: return (sp_number){((const double *)data)[index]};
    case SP_F16:
    case SP_BF16: break;
  }
  return (sp_number){decode_half(((const uint16_t *)data)[index], fraction_bits(tensor->dtype))};
}

void sp_store(const sp_tensor *tensor, int64_t index, sp_number number) {
  void *data = tensor->data;
  switch (tensor->dtype) {
    case SP_BOOL: ((uint8_t *)data)[index] = number.integer != 0; break;
    case SP_I4:
    case SP_U4: store_nibble(data, index, number.integer); break;
    case SP_I8:
    case SP_U8: ((uint8_t *)data)[index] = (uint8_t)number.integer; break;
    case SP_I16:
    case SP_U16: ((uint16_t *)data)[index] = (uint16_t)number.integer; break;
    case SP_I32:
    case SP_U32: ((uint32_t *)data)[index] = (uint32_t)number.integer; break;
    case SP_I64:
    case SP_U64: ((int64_t *)data)[index] = number.integer; break;
    case SP_F32: ((float *)data)[index] = (float)number.real; break;
    case SP_F64: ((double *)data)[index] = number.real; break;
    case SP_F16:
    case SP_BF16:
      ((uint16_t *)data)[index] = encode_half((float)number.real, fraction_bits(tensor->dtype));
  }
}

void sp_accumulate(const sp_tensor *tensor, int64_t index, sp_number number) {
  sp_number sum = sp_load(tensor, index);
  if (sp_is_float(tensor->dtype)) {
    sum.real += number.real;
  } else {
    sum.integer = (int64_t)((uint64_t)sum.integer + (uint64_t)number.integer);
  }
  sp_store(tensor, index, sum);
}

static int64_t saturate(double real, sp_dtype dtype) {
  const sp_dtype_info *to = &sp_dtypes[dtype];
  if (isnan(real)) return 0;
  if (dtype == SP_U64 && real > 0) return (int64_t)(real >= 0x1p64 ? UINT64_MAX : (uint64_t)real);
  if (real >= (double)to->greatest) return to->greatest;
  return real <= (double)to->least ? to->least : (int64_t)real;
}

// It rounds once: through a double, a float could round twice.
static double integer_to_real(int64_t integer, sp_dtype from, sp_dtype to) {
  if (from == SP_U64) return to == SP_F64 ? (double)(uint64_t)integer : (float)(uint64_t)integer;
  return to == SP_F64 ? (double)integer : (float)integer;
}

sp_number sp_convert(sp_number number, sp_dtype from, sp_dtype to) {
  if (sp_is_float(from) && !sp_is_float(to)) {
    number.integer = to == SP_BOOL ? number.real != 0 : saturate(number.real, to);
  } else if (!sp_is_float(from) && sp_is_float(to)) {
    number.real = integer_to_real(number.integer, from, to);
  }
  union {
    int64_t i64;
    uint32_t i32;
    uint16_t half;
    double f64;
    float f32;
  } cell = {0};
  sp_tensor rounded;
  rounded.dtype = to;
  rounded.data = &cell;
  sp_store(&rounded, 0, number);
  return sp_load(&rounded, 0);
}

double sp_load_real(const sp_tensor *tensor, int64_t index) {
  sp_number number = sp_load(tensor, index);
  return sp_is_float(tensor->dtype) ? number.real
                                    : integer_to_real(number.integer, tensor->dtype, SP_F64);
}

bool sp_sorts_before(sp_dtype dtype, sp_number a, sp_number b) {
  if (dtype == SP_U64) return (uint64_t)a.integer < (uint64_t)b.integer;
  if (!sp_is_float(dtype)) return a.integer < b.integer;
  return a.real < b.real || (isnan(b.real) && !isnan(a.real));
}

int64_t sp_element_count(const sp_tensor *tensor) {
  uint64_t count = 1;
  for (int i = 0; i < tensor->rank; i++) count *= (uint64_t)tensor->shape[i];
  return (int64_t)count;
}

size_t sp_tensor_bytes(sp_context *context, const sp_tensor *tensor) {
  if (!tensor || !sp_is_dtype(tensor->dtype) || tensor->rank < 0 || tensor->rank > SP_MAX_RANK) {
    sp_fail(context, SP_ERROR_INVALID, "a tensor needs a type, and a rank from 0 to %d",
            SP_MAX_RANK);
  }
  int64_t bytes = (int64_t)sp_dtypes[tensor->dtype].size;
  for (int i = 0; i < tensor->rank; i++) {
    if (tensor->shape[i] == INT64_MIN) sp_fail_overflow(context);
    if (tensor->shape[i] < 0) sp_fail(context, SP_ERROR_INVALID, "a tensor has a negative dim");
    if (!sp_try_multiply(bytes, sp_greatest(tensor->shape[i], 1), &bytes) ||
        bytes > SP_MAX_TENSOR_BYTES) {
      sp_fail(context, SP_ERROR_LIMIT, "a tensor is past the limit of 2^46 bytes");
    }
  }
  return sp_bytes_of(tensor->dtype, sp_element_count(tensor));
}

void sp_write_shape(sp_text *text, sp_dtype dtype, int rank, const int64_t *shape) {
  sp_writef(text, "%s[", sp_dtypes[dtype].name);
  for (int i = 0; i < rank; i++) sp_writef(text, "%s%lld", i ? ", " : "", (long long)shape[i]);
  sp_write(text, "]");
}

void sp_write_number(sp_text *text, sp_dtype dtype, sp_number number) {
  if (sp_is_float(dtype)) {
    sp_write_real(text, number.real, dtype != SP_F64);
  } else if (dtype == SP_BOOL) {
    sp_write(text, number.integer ? "true" : "false");
  } else if (dtype == SP_U64) {
    sp_writef(text, "%llu", (unsigned long long)number.integer);
  } else {
    sp_writef(text, "%lld", (long long)number.integer);
  }
}

uint64_t sp_random_bits(uint64_t *state) { return *state = sp_hash(state, sizeof *state, 0); }
void sp_fill_random(const sp_tensor *tensor, uint64_t *state, double low, double high) {
  for (int64_t i = 0, count = sp_element_count(tensor); i < count; i++) {
    double unit = (double)(sp_random_bits(state) >> 11) * 0x1p-53;
    sp_store(tensor, i,
             sp_is_float(tensor->dtype) ? (sp_number){low + unit * (high - low)}
                                        : (sp_number){.integer = unit < 0.5});
  }
}

void sp_convert_tensor(const sp_tensor *from, const sp_tensor *to) {
  for (int64_t i = 0, count = sp_element_count(to); i < count; i++)
    sp_store(to, i, sp_convert(sp_load(from, i), from->dtype, to->dtype));
}

sp_cursor sp_first(const sp_tensor *tensor) {
  return (sp_cursor){tensor, 0, sp_element_count(tensor)};
}

void sp_advance(sp_cursor *cursor) {
  cursor->index++;
  for (int axis = cursor->tensor->rank - 1; axis >= 0; axis--) {
    if (++cursor->at[axis] < cursor->tensor->shape[axis]) return;
    cursor->at[axis] = 0;
  }
}

int64_t sp_index_at(const sp_tensor *tensor, const int64_t *at, int rank) {
  int64_t index = 0;
  for (int axis = 0; axis < tensor->rank; axis++) {
    int64_t size = tensor->shape[axis];
    index = index * size + (size == 1 ? 0 : at[rank - tensor->rank + axis]);
  }
  return index;
}

void sp_copy_element(const sp_tensor *to, int64_t to_index, const sp_tensor *from,
                     int64_t from_index) {
  size_t size = sp_dtypes[to->dtype].size;
  memcpy((char *)to->data + (size_t)to_index * size, (char *)from->data + (size_t)from_index * size,
         size);
}
