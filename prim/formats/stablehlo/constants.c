// Constants and weights, and the primitives that make a tensor from nothing.
#include <math.h>
#include <string.h>

#include "prim/formats/stablehlo/writer.h"

enum { MOST_LISTED_ELEMENTS = 64 };  // A larger constant is written as its bytes, in hex.

// MLIR writes infinity and NaN as their bits, and needs a point in any other float.
static void write_element(sp_text *text, const sp_tensor *tensor, int64_t index) {
  const sp_dtype_info *type = &sp_dtypes[tensor->dtype];
  sp_number number = sp_load(tensor, index);
  if (!sp_is_float(tensor->dtype)) {
    sp_write_number(text, tensor->dtype, number);
  } else if (!isfinite(number.real)) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)tensor->data + (size_t)index * type->size, type->size);
    sp_writef(text, "0x%llX", (unsigned long long)bits);
  } else {
    sp_text real = {text->arena};
    sp_write_real(&real, number.real, tensor->dtype != SP_F64);
    int whole = (int)strcspn(real.bytes, ".e");
    sp_writef(text, "%.*s%s%s", whole, real.bytes, real.bytes[whole] == '.' ? "" : ".0",
              real.bytes + whole);
  }
}

static void write_nested(sp_text *text, const sp_tensor *tensor, int axis, int64_t index) {
  if (axis == tensor->rank) {
    write_element(text, tensor, index);
    return;
  }
  for (int64_t i = 0; i < tensor->shape[axis]; i++) {
    sp_write(text, i ? ", " : "[");
    write_nested(text, tensor, axis + 1, index * tensor->shape[axis] + i);
  }
  sp_write(text, "]");
}

// Little-endian, with a byte for each element of a 4-bit type.
static sp_bytes hex_digits(sp_arena *arena, const sp_tensor *tensor) {
  size_t size = (size_t)sp_element_count(tensor) * sp_dtypes[tensor->dtype].size;
  char *digits = SP_NEW(arena, char, 2 * size);
  const uint8_t *bytes = tensor->data;
  for (size_t i = 0; i < size; i++) {
    int byte = sp_is_packed(tensor->dtype) ? bytes[i / 2] >> i % 2 * 4 & 15 : bytes[i];
    digits[2 * i] = "0123456789ABCDEF"[byte >> 4];
    digits[2 * i + 1] = "0123456789ABCDEF"[byte & 15];
  }
  return (sp_bytes){digits, 2 * size};
}

// The digits are a part of the file by themselves, so that they are never copied.
static sp_hlo large_constant(sp_hlo_writer *w, const sp_tensor *tensor, sp_type type) {
  sp_hlo result = sp_hlo_with_source(sp_hlo_new(w, NULL, type), false);
  sp_writef(&w->text, "%*s%s = stablehlo.constant dense<\"0x", 2 * w->depth, "", result->name);
  sp_hlo_end_part(w);
  SP_PUSH(w->arena, &w->parts, hex_digits(w->arena, tensor));
  sp_writef(&w->text, "\"> : %s loc(#loc%d)\n", result->type, w->location);
  return result;
}

sp_hlo sp_hlo_constant(sp_hlo_writer *w, const sp_tensor *tensor) {
  sp_type type = {tensor->dtype};
  for (int axis = 0; axis < tensor->rank; axis++)
    sp_append_dim(&type.shape, sp_hlo_size(w, tensor->shape[axis]));
  if (sp_element_count(tensor) > MOST_LISTED_ELEMENTS) {
    // Releases of MLIR disagree on whether the bytes of an i1 tensor are packed.
    if (type.dtype == SP_BOOL) type.dtype = SP_I8;
    return sp_hlo_convert(large_constant(w, tensor, type), tensor->dtype);
  }
  sp_text text = {w->arena};
  sp_write(&text, "stablehlo.constant dense<");
  if (sp_element_count(tensor)) write_nested(&text, tensor, 0, 0);
  sp_write(&text, ">");
  return sp_hlo_apply(w, type, text.bytes, (sp_hlos){0});
}

sp_hlo sp_hlo_scalar(sp_hlo_writer *w, sp_dtype dtype, sp_arg scalar) {
  if (scalar.kind == SP_ARG_DIM && !sp_is_constant(scalar.as.dim))
    return sp_hlo_cast(sp_hlo_dim(w, scalar.as.dim), dtype);
  sp_tensor tensor = {dtype, .data = &(sp_number){0}};
  sp_store(&tensor, 0, sp_scalar_number(&scalar, dtype));
  return sp_hlo_constant(w, &tensor);
}

sp_hlo sp_hlo_full(sp_hlo_writer *w, sp_type type, sp_arg scalar) {
  return sp_hlo_broadcast(sp_hlo_scalar(w, type.dtype, scalar), type.shape);
}

sp_arg sp_hlo_lowest(sp_dtype dtype) {
  return sp_is_float(dtype) ? sp_real_arg(-INFINITY) : sp_int_arg(sp_dtypes[dtype].least);
}

static void collect_elements(sp_hlo_writer *w, const sp_arg *literal, sp_dtype dtype,
                             sp_hlos *elements) {
  if (literal->kind == SP_ARG_LIST) {
    for (int i = 0; i < literal->count; i++)
      collect_elements(w, &literal->as.items[i], dtype, elements);
  } else {
    SP_PUSH(w->arena, elements,
            sp_hlo_reshape(sp_hlo_scalar(w, dtype, *literal), (sp_shape){1, {sp_hlo_size(w, 1)}}));
  }
}

// A weight, or a `constant`, whose entries may be dims.
sp_hlo sp_hlo_literal(sp_hlo_writer *w, const sp_node *node) {
  sp_value result = node->results.items[0];
  sp_type type = sp_type_of(result);
  sp_tensor tensor;
  sp_static_tensor(&type, INT64_MAX, &tensor);
  tensor.data = node->blob ? node->blob->data : (void *)result->data;
  if (!sp_element_count(&tensor)) tensor.data = "";
  if (tensor.data) return sp_hlo_constant(w, &tensor);
  if (!result->rank) return sp_hlo_scalar(w, type.dtype, node->args[0]);
  sp_hlos elements = {0};
  collect_elements(w, &node->args[0], type.dtype, &elements);
  return sp_hlo_reshape(sp_hlo_concat(elements, 0, sp_hlo_size(w, elements.count)), type.shape);
}

sp_hlo sp_hlo_arange(sp_hlo_writer *w, const sp_node *node) {
  sp_dim start = sp_size_attr(node, "start"), step = sp_size_attr(node, "step");
  sp_hlo y = sp_hlo_iota(w, sp_hlo_result_shape(node), 0);
  if (!sp_dim_is(step, 1)) y = SP_HLO_BINARY("multiply", y, sp_dim_arg(step));
  if (!sp_dim_is(start, 0)) y = SP_HLO_BINARY("add", y, sp_dim_arg(start));
  return sp_hlo_cast(y, node->results.items[0]->dtype);
}
