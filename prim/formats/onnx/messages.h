// ONNX's messages and the numbers in them, for import and export alike.
#pragma once

#include "onnx.pb-c.h"
#include "prim/formats/onnx/onnx.h"

enum { SP_ONNX_FIRST_OPSET = 7, SP_ONNX_LAST_OPSET = 26 };

#define SP_ONNX_PRODUCER "symprim"

// An attribute's `type`.
enum {
  SP_ONNX_FLOAT = 1,
  SP_ONNX_INT,
  SP_ONNX_STRING,
  SP_ONNX_TENSOR,
  SP_ONNX_GRAPH,
  SP_ONNX_FLOATS,
  SP_ONNX_INTS,
  SP_ONNX_STRINGS,
};

enum { SP_ONNX_EXTERNAL = 1 };  // A tensor's `data_location`.

// A missing string means "".
static inline const char *sp_onnx_string(const char *text) { return text ? text : ""; }

// The value of the first entry that has the key, or NULL.
static inline const char *sp_onnx_entry(SpOnnx__Entry *const *entries, size_t count,
                                        const char *key) {
  for (size_t i = 0; i < count; i++) {
    if (sp_same_text(entries[i]->key, key)) return entries[i]->value;
  }
  return NULL;
}

// types.c: element types.
int sp_onnx_type_code(sp_dtype dtype);
bool sp_onnx_find_dtype(int64_t code, sp_dtype *dtype);  // False if symprim lacks it.
const char *sp_onnx_type_name(sp_arena *arena, int64_t code);

// decode.c. A tensor's raw_data stays in the file, at its file_offset.
SpOnnx__Model *sp_onnx_decode(sp_arena *arena, const char *path);
