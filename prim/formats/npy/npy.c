// NumPy's .npy files, versions 1 to 3, in either order and either byte order.
#include "prim/formats/npy/npy.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "symprim needs a little-endian target");

enum { MAGIC_SIZE = 6, ALIGNMENT = 64, LONGEST_HEADER = 1 << 16 };
static const char magic[] = "\x93NUMPY";

typedef struct {
  sp_arena *arena;
  const char *path, *header;
} reader;

static _Noreturn void reject(const reader *r, const char *problem) {
  sp_fail(r->arena->context, SP_ERROR_INVALID, "'%s' %s", r->path, problem);
}

static const char *skip_spaces(const char *at) { return at + strspn(at, " \t\r\n"); }

// What follows `'key':` in the header, which is a Python dict.
static const char *field(const reader *r, const char *key) {
  const char *at = strstr(r->header, key);
  if (!at || !at[strlen(key)] || *(at = skip_spaces(at + strlen(key) + 1)) != ':') {
    reject(r, sp_format(r->arena, "has no '%s' in its header", key));
  }
  return skip_spaces(at + 1);
}

static sp_dtype read_dtype(const reader *r, bool *is_swapped) {
  const char *at = field(r, "descr");
  if (*at != '\'' && *at != '"')
    reject(r, "holds a structured array; save each field as an array of its own");
  const char *code = at + 1 + (at[1] && strchr("<>|=", at[1]));
  int length = (int)strcspn(code, "'\"");
  *is_swapped = at[1] == '>';
  if (*code == 'O') reject(r, "holds pickled objects; save an array of numbers instead");
  for (int i = 0; i < SP_DTYPE_COUNT; i++) {
    if (sp_dtypes[i].npy && length == 2 && strncmp(code, sp_dtypes[i].npy, 2) == 0)
      return (sp_dtype)i;
  }
  reject(r, sp_format(r->arena,
                      "holds type '%.*s'; convert it with astype to float16, float32, float64, "
                      "an integer type or bool",
                      length < 16 ? length : 16, code));
}

static void read_shape(const reader *r, sp_tensor *tensor) {
  const char *at = field(r, "shape");
  if (*at != '(') reject(r, "has a shape that is not a tuple");
  for (at = skip_spaces(at + 1); *at != ')';) {
    if (*at < '0' || *at > '9') reject(r, "has a shape that is not made of sizes");
    if (tensor->rank == SP_MAX_RANK)
      reject(r, sp_format(r->arena, "is past the limit of rank %d", SP_MAX_RANK));
    char *end;
    tensor->shape[tensor->rank++] = strtoll(at, &end, 10);
    at = skip_spaces(end + (*end == 'L'));
    if (*at != ',' && *at != ')') reject(r, "has a shape that is not made of sizes");
    at = skip_spaces(at + (*at == ','));
  }
}

// Finds the header, and returns where the data starts.
static size_t read_header(reader *r, sp_bytes file) {
  const unsigned char *bytes = file.data;
  if (file.size >= 2 && memcmp(bytes, "PK", 2) == 0)
    reject(r, "is an .npz archive; save each array with numpy.save instead");
  if (file.size < 12 || memcmp(bytes, magic, MAGIC_SIZE) != 0)
    reject(r, "is not a .npy file, as numpy.save writes them");
  if (bytes[MAGIC_SIZE] < 1 || bytes[MAGIC_SIZE] > 3)
    reject(r, "has a .npy version other than 1, 2 or 3");
  uint32_t length = 0;
  size_t width = bytes[MAGIC_SIZE] == 1 ? 2 : 4, start = MAGIC_SIZE + 2 + width;
  memcpy(&length, bytes + MAGIC_SIZE + 2, width);
  if (length > file.size - start || length > LONGEST_HEADER)
    reject(r, "has a header that is cut short or too long");
  r->header = sp_arena_text(r->arena, (const char *)bytes + start, length);
  return start + length;
}

static void reorder_from_fortran(const sp_tensor *tensor, const void *data) {
  sp_tensor reversed = {tensor->dtype, tensor->rank, .data = (void *)data};
  int64_t at[SP_MAX_RANK] = {0};
  for (int i = 0; i < tensor->rank; i++) reversed.shape[i] = tensor->shape[tensor->rank - 1 - i];
  for (sp_cursor c = sp_first(&reversed); c.index < c.count; sp_advance(&c)) {
    for (int i = 0; i < tensor->rank; i++) at[i] = c.at[tensor->rank - 1 - i];
    sp_copy_element(tensor, sp_index_at(tensor, at, tensor->rank), &reversed, c.index);
  }
}

static void swap_bytes(unsigned char *data, size_t bytes, size_t size) {
  for (unsigned char *element = data; element < data + bytes; element += size) {
    for (size_t i = 0; i < size / 2; i++) {
      unsigned char byte = element[i];
      element[i] = element[size - 1 - i];
      element[size - 1 - i] = byte;
    }
  }
}

sp_tensor sp_decode_npy(sp_arena *arena, const char *path, sp_bytes file) {
  reader r = {arena, path};
  size_t start = read_header(&r, file);
  bool is_swapped;
  sp_tensor tensor = {read_dtype(&r, &is_swapped)};
  read_shape(&r, &tensor);
  const char *order = field(&r, "fortran_order");
  if (strncmp(order, "True", 4) != 0 && strncmp(order, "False", 5) != 0)
    reject(&r, "has a 'fortran_order' that is neither True nor False");
  size_t bytes = sp_tensor_bytes(arena->context, &tensor);
  if (file.size - start != bytes)
    reject(&r, sp_format(arena, "has %zu bytes of data, but its shape needs %zu", file.size - start,
                         bytes));
  unsigned char *data = tensor.data = sp_allocate(arena->context, bytes);
  if (*order == 'T') {
    reorder_from_fortran(&tensor, (const char *)file.data + start);
  } else {
    memcpy(data, (const char *)file.data + start, bytes);
  }
  if (is_swapped) swap_bytes(data, bytes, sp_dtypes[tensor.dtype].size);
  for (size_t i = 0; tensor.dtype == SP_BOOL && i < bytes; i++) data[i] = data[i] != 0;
  return tensor;
}

void sp_write_npy(sp_arena *arena, const char *path, const sp_tensor *tensor) {
  const sp_dtype_info *info = &sp_dtypes[tensor->dtype];
  sp_text header = {arena};
  sp_writef(&header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
            info->size == 1 ? '|' : '<', info->npy);
  for (int i = 0; i < tensor->rank; i++) sp_writef(&header, "%lld,", (long long)tensor->shape[i]);
  sp_write(&header, "), }");
  while ((MAGIC_SIZE + 4 + header.length + 1) % ALIGNMENT) sp_write(&header, " ");
  sp_write(&header, "\n");
  uint16_t length = (uint16_t)header.length;
  sp_bytes parts[] = {{magic, MAGIC_SIZE},
                      {"\1", 2},
                      {&length, 2},
                      {header.bytes, header.length},
                      {tensor->data, sp_tensor_bytes(arena->context, tensor)}};
  sp_write_file(arena, path, parts, SP_COUNT(parts));
}
