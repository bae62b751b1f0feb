#include "prim/tensor/dtype.h"

const sp_dtype_info sp_dtypes[SP_DTYPE_COUNT] = {
    [SP_BOOL] = {"bool", "b1", SP_CLASS_BOOL, 8, 1, SP_BOOL, 0, 1},
    [SP_I4] = {"i4", NULL, SP_CLASS_SIGNED, 4, 1, SP_I8, -8, 7},
    [SP_U4] = {"u4", NULL, SP_CLASS_UNSIGNED, 4, 1, SP_U8, 0, 15},
    [SP_I8] = {"i8", "i1", SP_CLASS_SIGNED, 8, 1, SP_I8, INT8_MIN, INT8_MAX},
    [SP_U8] = {"u8", "u1", SP_CLASS_UNSIGNED, 8, 1, SP_U8, 0, UINT8_MAX},
    [SP_I16] = {"i16", "i2", SP_CLASS_SIGNED, 16, 2, SP_I16, INT16_MIN, INT16_MAX},
    [SP_U16] = {"u16", "u2", SP_CLASS_UNSIGNED, 16, 2, SP_U16, 0, UINT16_MAX},
    [SP_I32] = {"i32", "i4", SP_CLASS_SIGNED, 32, 4, SP_I32, INT32_MIN, INT32_MAX},
    [SP_U32] = {"u32", "u4", SP_CLASS_UNSIGNED, 32, 4, SP_U32, 0, UINT32_MAX},
    [SP_I64] = {"i64", "i8", SP_CLASS_SIGNED, 64, 8, SP_I64, INT64_MIN, INT64_MAX},
    [SP_U64] = {"u64", "u8", SP_CLASS_UNSIGNED, 64, 8, SP_U64, 0, INT64_MAX},
    [SP_F16] = {"f16", "f2", SP_CLASS_FLOAT, 16, 2, SP_F32},
    [SP_BF16] = {"bf16", NULL, SP_CLASS_FLOAT, 16, 2, SP_F32},
    [SP_F32] = {"f32", "f4", SP_CLASS_FLOAT, 32, 4, SP_F32},
    [SP_F64] = {"f64", "f8", SP_CLASS_FLOAT, 64, 8, SP_F64},
};

const char *sp_dtype_name(sp_dtype dtype) {
  return sp_is_dtype(dtype) ? sp_dtypes[dtype].name : NULL;
}
size_t sp_dtype_size(sp_dtype dtype) { return sp_is_dtype(dtype) ? sp_dtypes[dtype].size : 0; }
int sp_dtype_bits(sp_dtype dtype) { return sp_is_dtype(dtype) ? sp_dtypes[dtype].bits : 0; }
