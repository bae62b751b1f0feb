// ONNX's element types.
#include "prim/formats/onnx/messages.h"

static const int codes[SP_DTYPE_COUNT] = {
    [SP_F32] = 1,  [SP_U8] = 2,   [SP_I8] = 3,    [SP_U16] = 4,  [SP_I16] = 5,
    [SP_I32] = 6,  [SP_I64] = 7,  [SP_BOOL] = 9,  [SP_F16] = 10, [SP_F64] = 11,
    [SP_U32] = 12, [SP_U64] = 13, [SP_BF16] = 16, [SP_U4] = 21,  [SP_I4] = 22};

int sp_onnx_type_code(sp_dtype dtype) { return codes[dtype]; }

bool sp_onnx_find_dtype(int64_t code, sp_dtype *dtype) {
  for (int i = 0; i < SP_DTYPE_COUNT; i++) {
    if (codes[i] != code) continue;
    *dtype = (sp_dtype)i;
    return true;
  }
  return false;
}

const char *sp_onnx_type_name(sp_arena *arena, int64_t code) {
  static const char *const names[] = {
      "undefined",      "float",    "uint8",        "int8",           "uint16",
      "int16",          "int32",    "int64",        "string",         "bool",
      "float16",        "double",   "uint32",       "uint64",         "complex64",
      "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
      "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
      "uint2",          "int2"};
  if (code >= 0 && code < SP_COUNT(names)) return names[code];
  return sp_format(arena, "number %lld", (long long)code);
}
