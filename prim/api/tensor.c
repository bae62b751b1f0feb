// The public functions on tensors.
#include <string.h>

#include "prim/formats/npy/npy.h"
#include "prim/formats/onnx/onnx.h"
#include "prim/formats/text/text.h"

typedef struct {
  const char *text;
  const sp_tensor *from;
  sp_tensor *tensor;
  sp_dtype dtype;
  uint64_t seed;
  char *result;
} job;

void sp_tensor_free(sp_context *context, sp_tensor *tensor) {
  if (!context || !tensor) return;
  sp_release(context, tensor->data);
  tensor->data = NULL;
}

static void require_data(sp_context *context, const sp_tensor *tensor) {
  if (sp_tensor_bytes(context, tensor)) sp_require(context, tensor->data, "the tensor's data");
}

static sp_tensor new_like(sp_context *context, const sp_tensor *like, sp_dtype dtype) {
  sp_tensor tensor = *like;
  tensor.dtype = dtype;
  size_t bytes = sp_tensor_bytes(context, &tensor);
  tensor.data = sp_allocate(context, bytes);
  if (sp_is_packed(dtype)) memset(tensor.data, 0, bytes);
  return tensor;
}

static void load(sp_arena *arena, void *data) {
  const job *j = data;
  sp_require(arena->context, j->text, "the path");
  sp_require(arena->context, j->tensor, "the tensor");
  *j->tensor = sp_decode_npy(arena, j->text, sp_read_file(arena, j->text, SP_MAX_TENSOR_BYTES));
}

sp_status sp_tensor_load(sp_context *context, const char *npy_path, sp_tensor *tensor) {
  return sp_public_work(context, load, &(job){npy_path, .tensor = tensor});
}

static void save(sp_arena *arena, void *data) {
  const job *j = data;
  sp_require(arena->context, j->text, "the path");
  require_data(arena->context, j->from);
  if (sp_ends_with(j->text, ".pb")) {
    sp_write_onnx_tensor(arena, j->from, j->text);
    return;
  }
  sp_tensor tensor = *j->from;
  if (!sp_dtypes[tensor.dtype].npy) {
    tensor.dtype = sp_dtypes[tensor.dtype].compute;
    tensor.data = SP_NEW(arena, char, sp_tensor_bytes(arena->context, &tensor));
    sp_convert_tensor(j->from, &tensor);
  }
  sp_write_npy(arena, j->text, &tensor);
}

sp_status sp_tensor_save(sp_context *context, const sp_tensor *tensor, const char *path) {
  return sp_public_work(context, save, &(job){path, tensor});
}

static void convert(sp_arena *arena, void *data) {
  const job *j = data;
  require_data(arena->context, j->from);
  sp_require(arena->context, j->tensor, "the tensor");
  sp_tensor tensor = new_like(arena->context, j->from, j->dtype);
  sp_convert_tensor(j->from, &tensor);
  *j->tensor = tensor;
}

sp_status sp_tensor_convert(sp_context *context, const sp_tensor *from, sp_dtype dtype,
                            sp_tensor *tensor) {
  return sp_public_work(context, convert, &(job){NULL, from, tensor, dtype});
}

static void randomize(sp_arena *arena, void *data) {
  job *j = data;
  sp_require(arena->context, j->tensor, "the tensor");
  *j->tensor = new_like(arena->context, j->tensor, j->tensor->dtype);
  sp_fill_random(j->tensor, &j->seed, -2, 2);
}

sp_status sp_tensor_random(sp_context *context, uint64_t seed, sp_tensor *tensor) {
  return sp_public_work(context, randomize, &(job){.tensor = tensor, .seed = seed});
}

// The `constant` op already checks and rounds a literal.
static void parse_constant(sp_function *f, sp_arena *scratch, void *data) {
  const job *j = data;
  sp_require(f->context, j->text, "the text");
  sp_require(f->context, j->tensor, "the tensor");
  sp_lexer lexer = sp_lex(scratch, j->text, strlen(j->text));
  sp_arg literal = sp_parse_literal(&lexer);
  if (lexer.token.kind != SP_TOKEN_END) sp_lex_unexpected(&lexer, "the end of the tensor");
  sp_tensor constant;
  sp_value value = sp_constant(f, j->dtype, literal);
  if (sp_is_packed(j->dtype)) value = sp_constant(f, sp_dtypes[j->dtype].compute, literal);
  sp_value_data(value, &constant);
  *j->tensor = new_like(f->context, &constant, j->dtype);
  sp_convert_tensor(&constant, j->tensor);
}

static void parse(sp_arena *arena, void *data) {
  sp_function_free(sp_fill_function(arena->context, "tensor", parse_constant, data));
}

sp_status sp_tensor_parse(sp_context *context, const char *text, sp_dtype dtype,
                          sp_tensor *tensor) {
  return sp_public_work(context, parse, &(job){text, NULL, tensor, dtype});
}

enum { MOST_SHOWN = 1000, EDGE = 3 };

static void write_nested(sp_text *text, const sp_tensor *tensor, int axis, int64_t index) {
  if (axis == tensor->rank) {
    sp_write_number(text, tensor->dtype, sp_load(tensor, index));
    return;
  }
  int64_t size = tensor->shape[axis];
  bool is_abridged =
      (sp_element_count(tensor) > MOST_SHOWN || size > MOST_SHOWN) && size > 2 * (int64_t)EDGE;
  sp_write(text, "[");
  for (int64_t i = 0; i < size; i++) {
    if (i && axis + 1 < tensor->rank) sp_writef(text, ",\n%*s", axis + 1, "");
    if (i && axis + 1 == tensor->rank) sp_write(text, ", ");
    if (is_abridged && i == EDGE) {
      sp_write(text, "...");
      i = size - EDGE - 1;
    } else {
      write_nested(text, tensor, axis + 1, index * size + i);
    }
  }
  sp_write(text, "]");
}

// A tensor with no elements may still have any number of empty lists.
static bool has_many_empty_lists(sp_tensor tensor) {
  for (int axis = 0; axis < tensor.rank; axis++) {
    if (tensor.shape[axis]) continue;
    tensor.rank = axis;
    return sp_element_count(&tensor) > MOST_SHOWN;
  }
  return false;
}

static void describe(sp_arena *arena, void *data) {
  job *j = data;
  require_data(arena->context, j->from);
  sp_text text = {arena};
  if (has_many_empty_lists(*j->from)) {
    sp_write(&text, "[...]");
  } else {
    write_nested(&text, j->from, 0, 0);
  }
  j->result = sp_text_export(&text);
}

char *sp_tensor_text(sp_context *context, const sp_tensor *tensor) {
  job j = {.from = tensor};
  sp_public_work(context, describe, &j);
  return j.result;
}
