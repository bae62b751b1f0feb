// A .pdiparams file holds the weights in the order of their names, and not the names themselves.
// Each has a header that gives its type, and then its raw bytes.
#include <stdlib.h>
#include <string.h>

#include "prim/formats/paddle/program.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the raw bytes are little-endian");

typedef struct {
  sp_arena *arena;
  const char *name, *path;
  int64_t size, offset;
  const sp_paddle_weight *weight;
} weights_file;

static void write_field(sp_text *text, int field, uint64_t number) {
  sp_write_bytes(text, &(uint8_t){(uint8_t)(field << 3)}, 1);
  for (; number >= 0x80; number >>= 7) sp_write_bytes(text, &(uint8_t){number | 0x80}, 1);
  sp_write_bytes(text, &(uint8_t){(uint8_t)number}, 1);
}

// The header that a tensor must have: 16 bytes of 0 for two versions and the levels of detail, then
// the length of a protobuf TensorDesc, and that.
static sp_text header_of(sp_arena *arena, const sp_tensor *tensor) {
  static const uint8_t codes[SP_DTYPE_COUNT] = {
      [SP_BOOL] = 0, [SP_I16] = 1, [SP_I32] = 2, [SP_I64] = 3, [SP_F16] = 4,
      [SP_F32] = 5,  [SP_F64] = 6, [SP_U8] = 20, [SP_I8] = 21, [SP_BF16] = 22};
  sp_text description = {arena}, header = {arena};
  write_field(&description, 1, codes[tensor->dtype]);
  for (int i = 0; i < tensor->rank; i++) write_field(&description, 2, (uint64_t)tensor->shape[i]);
  sp_write_bytes(&header, (int32_t[]){0, 0, 0, 0, (int32_t)description.length}, 20);
  sp_write_bytes(&header, description.bytes, description.length);
  return header;
}

static void require_bytes(const weights_file *file, size_t count) {
  if (file->size - file->offset >= (int64_t)count) return;
  sp_fail(file->arena->context, SP_ERROR_INVALID, "'%s' is too short: it ends after %lld bytes",
          file->name, (long long)file->size);
}

static void pass_header(weights_file *file, const sp_tensor *tensor) {
  sp_text wanted = header_of(file->arena, tensor), type = {file->arena};
  char *found = SP_NEW(file->arena, char, wanted.length);
  require_bytes(file, wanted.length);
  sp_read_file_part(file->arena->context, file->path, file->offset, found, wanted.length);
  if (memcmp(found, wanted.bytes, wanted.length) != 0) {
    sp_write_shape(&type, tensor->dtype, tensor->rank, tensor->shape);
    sp_fail(file->arena->context, SP_ERROR_INVALID,
            "'%s' has no %s at byte %lld, and so was not saved with this program", file->name,
            type.bytes, (long long)file->offset);
  }
  file->offset += (int64_t)wanted.length;
}

static void read_weight(sp_function *f, void *data) {
  weights_file *file = data;
  sp_paddle_value *value = file->weight->value;
  const sp_tensor *tensor = &value->type.tensor;
  if (value->type.lacks)
    sp_fail(f->context, SP_ERROR_UNSUPPORTED, "not supported: %s", value->type.lacks);
  if (value->type.kind != SP_PADDLE_TENSOR)
    sp_fail(f->context, SP_ERROR_INVALID, "it is no tensor");
  size_t size = sp_tensor_bytes(f->context, tensor);
  pass_header(file, tensor);
  require_bytes(file, size);
  sp_type type = {tensor->dtype};
  for (int i = 0; i < tensor->rank; i++)
    sp_append_dim(&type.shape, sp_size_of(f, tensor->shape[i]));
  sp_blob *blob = sp_new_blob(f->context, size, file->name, file->offset);
  value->held =
      SP_ARG(sp_add_weight(f, file->weight->name, &type, blob, file->weight->is_trainable));
  value->is_ready = true;
  uint8_t *bytes = blob->data;
  sp_read_file_part(f->context, file->path, file->offset, bytes, size);
  for (size_t i = 0; type.dtype == SP_BOOL && i < size; i++) bytes[i] = bytes[i] != 0;
  file->offset += (int64_t)size;
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const sp_paddle_weight *)a)->name, ((const sp_paddle_weight *)b)->name);
}

static void open_file(sp_function *f, void *data) {
  weights_file *file = data;
  file->path = sp_path_beside(file->arena, file->path, file->name);
  file->size = sp_file_size(f->context, file->path);
}

void sp_paddle_read_weights(sp_function *f, sp_arena *arena, sp_paddle_program *program,
                            const char *path) {
  sp_paddle_weight *weights = program->weights.items;
  if (!program->weights.count) return;
  qsort(weights, (size_t)program->weights.count, sizeof *weights, by_name);
  const char *name = sp_format(arena, "%s.pdiparams", sp_stem_of(arena, sp_file_name_of(path)));
  weights_file file = {arena, name, path};
  sp_build_statement(f, (sp_origin){"the program's weights"}, open_file, &file);
  for (int i = 0; i < program->weights.count; i++) {
    file.weight = &weights[i];
    if (i && by_name(&weights[i - 1], &weights[i]) == 0) {
      weights[i].value->held = weights[i - 1].value->held;
      weights[i].value->is_ready = true;
      continue;
    }
    sp_origin origin = {sp_format(&f->arena, "weight '%s'", weights[i].name)};
    sp_build_statement(f, origin, read_weight, &file);
  }
  if (file.offset != file.size) {
    sp_fail(
        f->context, SP_ERROR_INVALID,
        "'%s' goes on for %lld bytes after the last weight, and so was not saved with this program",
        name, (long long)(file.size - file.offset));
  }
}
