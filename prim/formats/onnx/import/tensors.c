// Tensors in a model: small ones become constants, and the rest weights.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "prim/formats/onnx/import/reader.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ONNX's raw bytes are little-endian");

// A tensor whose elements have been counted, but not yet read.
typedef struct {
  const SpOnnx__Tensor *proto;
  sp_tensor tensor;
  size_t size;
  const char *path;  // Of its raw bytes, if it has them.
  const char *file;  // The same, within the model's folder.
  int64_t offset;
} stored_tensor;

const char *sp_onnx_missing_type(sp_onnx_reader *r, int64_t code) {
  if (sp_onnx_find_dtype(code, &(sp_dtype){0})) return NULL;
  return sp_format(r->arena, "the type %s", sp_onnx_type_name(r->arena, code));
}

static void require_size(sp_onnx_reader *r, const stored_tensor *stored, int64_t bytes) {
  if (bytes == (int64_t)stored->size) return;
  sp_text type = {r->arena};
  sp_write_shape(&type, stored->tensor.dtype, stored->tensor.rank, stored->tensor.shape);
  sp_fail(r->f->context, SP_ERROR_INVALID, "%s needs %zu bytes, but the tensor has %lld",
          type.bytes, stored->size, (long long)bytes);
}

static const char *external_entry(const SpOnnx__Tensor *proto, const char *key) {
  return sp_onnx_entry(proto->external_data, proto->n_external_data, key);
}

static int64_t external_number(sp_onnx_reader *r, const SpOnnx__Tensor *proto, const char *key,
                               int64_t fallback) {
  const char *text = external_entry(proto, key);
  if (!text) return fallback;
  char *end;
  errno = 0;
  int64_t number = strtoll(text, &end, 10);
  if (errno || end == text || *end || number < 0)
    sp_fail(r->f->context, SP_ERROR_INVALID, "the %s '%s' is not a count of bytes", key, text);
  return number;
}

static void locate_external(sp_onnx_reader *r, stored_tensor *stored) {
  sp_context *context = r->f->context;
  stored->file = external_entry(stored->proto, "location");
  if (!stored->file) sp_fail(context, SP_ERROR_INVALID, "its external data has no location");
  stored->path = sp_path_beside(r->arena, r->path, stored->file);
  stored->offset = external_number(r, stored->proto, "offset", 0);
  require_size(r, stored, external_number(r, stored->proto, "length", (int64_t)stored->size));
  if (sp_file_size(context, stored->path) - (int64_t)stored->size < stored->offset)
    sp_fail(context, SP_ERROR_INVALID, "'%s' ends before this tensor does", stored->file);
}

// The field in which a tensor lists its elements, if it has no raw bytes.
typedef struct {
  const void *items;
  size_t count, item_size;
} listing;

// Types narrower than 32 bits, the bits of f16 and bf16, and pairs of 4-bit elements go as int32.
static listing listing_of(const SpOnnx__Tensor *proto, sp_dtype dtype) {
  switch (dtype) {
    case SP_F32: return (listing){proto->float_data, proto->n_float_data, sizeof(float)};
    case SP_F64: return (listing){proto->double_data, proto->n_double_data, sizeof(double)};
    case SP_I64: return (listing){proto->int64_data, proto->n_int64_data, sizeof(int64_t)};
    case SP_U32:
    case SP_U64: return (listing){proto->uint64_data, proto->n_uint64_data, sizeof(uint64_t)};
    default: return (listing){proto->int32_data, proto->n_int32_data, sizeof(int32_t)};
  }
}

// Floats that are listed in one piece are raw bytes too.
static void locate_inside(sp_onnx_reader *r, stored_tensor *stored) {
  const SpOnnx__Tensor *proto = stored->proto;
  sp_dtype dtype = stored->tensor.dtype;
  size_t listed = listing_of(proto, dtype).count;
  bool is_raw = !listed && !proto->n_float_data && !proto->n_double_data;
  require_size(r, stored, is_raw ? proto->file_size : (int64_t)(listed * sp_dtypes[dtype].size));
  if (!is_raw && (!sp_is_wide_float(dtype) || proto->file_size != (int64_t)stored->size)) return;
  stored->path = r->path;
  stored->file = sp_file_name_of(r->path);
  stored->offset = proto->file_offset;
}

static stored_tensor locate(sp_onnx_reader *r, const SpOnnx__Tensor *proto) {
  sp_context *context = r->f->context;
  stored_tensor stored = {proto};
  if (!sp_onnx_find_dtype(proto->data_type, &stored.tensor.dtype))
    sp_fail(context, SP_ERROR_UNSUPPORTED, "%s", sp_onnx_missing_type(r, proto->data_type));
  if (proto->n_dims > SP_MAX_RANK)
    sp_fail(context, SP_ERROR_LIMIT, "a tensor is past the limit of rank %d", SP_MAX_RANK);
  for (size_t i = 0; i < proto->n_dims; i++)
    stored.tensor.shape[stored.tensor.rank++] = proto->dims[i];
  stored.size = sp_tensor_bytes(context, &stored.tensor);
  (proto->data_location == SP_ONNX_EXTERNAL ? locate_external : locate_inside)(r, &stored);
  return stored;
}

static void read_elements(sp_onnx_reader *r, const stored_tensor *stored, uint8_t *into) {
  sp_dtype dtype = stored->tensor.dtype;
  size_t width = sp_dtypes[dtype].size;
  if (stored->path) {
    sp_read_file_part(r->f->context, stored->path, stored->offset, into, stored->size);
  } else {
    listing listed = listing_of(stored->proto, dtype);
    for (size_t i = 0; i < listed.count; i++)
      memcpy(into + i * width, (const char *)listed.items + i * listed.item_size, width);
  }
  for (size_t i = 0; dtype == SP_BOOL && i < stored->size; i++) into[i] = into[i] != 0;
}

static sp_shape shape_of(sp_function *f, const sp_tensor *tensor) {
  sp_shape shape = {0};
  for (int i = 0; i < tensor->rank; i++) sp_append_dim(&shape, sp_size_of(f, tensor->shape[i]));
  return shape;
}

static bool is_small(const stored_tensor *stored) {
  return sp_element_count(&stored->tensor) <= SP_MAX_CONTENTS;
}

static sp_value as_constant(sp_onnx_reader *r, const stored_tensor *stored) {
  sp_tensor tensor = stored->tensor;
  if (!stored->size) return sp_full(r->f, tensor.dtype, shape_of(r->f, &tensor), SP_ARG(0));
  sp_number elements[SP_MAX_CONTENTS] = {0};
  tensor.data = elements;
  read_elements(r, stored, tensor.data);
  return sp_constant_tensor(r->f, &tensor, NULL);
}

// A body may be read several times, and its weights are those of the entry.
static sp_value as_weight(sp_onnx_reader *r, const stored_tensor *stored, bool trainable) {
  sp_value weight = sp_map_get_for(&r->weights, stored->proto);
  if (!weight || weight->node->is_dropped) {
    sp_type type = {stored->tensor.dtype, shape_of(r->entry, &stored->tensor)};
    sp_blob *blob = sp_new_blob(r->f->context, stored->size, stored->file, stored->offset);
    weight = sp_add_weight(r->entry, NULL, &type, blob, trainable);
    read_elements(r, stored, blob->data);
    sp_map_set_for(r->arena, &r->weights, stored->proto, weight);
  }
  return sp_share_weight(r->f, weight->node);
}

// Each call of a function meets its tensors again.
sp_value sp_onnx_constant(const sp_onnx_node *node, const SpOnnx__Tensor *tensor) {
  sp_onnx_reader *r = node->reader;
  sp_value value = sp_map_get_for(&r->nesting.constants, tensor);
  if (value && !value->node->is_dropped) return value;
  stored_tensor stored = locate(r, tensor);
  value = is_small(&stored) ? as_constant(r, &stored) : as_weight(r, &stored, false);
  sp_map_set_for(r->arena, &r->nesting.constants, tensor, value);
  return value;
}

typedef struct {
  sp_onnx_reader *r;
  const sp_onnx_roles *roles;
  const sp_table *exported_constants;
  const SpOnnx__Tensor *proto;
  sp_value value;
} initializer;

// Any float that a gradient can reach stays a weight, so that grad can name it. The exception is a
// scalar exponent: as a constant, it lets x^2 be a product.
static void read_initializer(sp_function *f, void *data) {
  initializer *job = data;
  const char *name = sp_onnx_string(job->proto->name);
  stored_tensor stored = locate(job->r, job->proto);
  bool is_scalar = stored.tensor.rank == 0;
  bool has_gradient = sp_is_float(stored.tensor.dtype) && stored.size &&
                      sp_map_get_name(&job->roles->differentiable, name) &&
                      !(is_scalar && sp_map_get_name(&job->roles->exponents, name));
  bool may_train = !is_scalar && !sp_map_get_name(job->exported_constants, name);
  bool is_setting = !sp_is_float(stored.tensor.dtype) || is_scalar || !stored.size;
  job->value = is_setting && !has_gradient && is_small(&stored)
                   ? as_constant(job->r, &stored)
                   : as_weight(job->r, &stored, has_gradient && may_train);
  sp_name_value(job->value, name);
  if (job->value->node->blob) sp_name_value(sp_map_get_for(&job->r->weights, job->proto), name);
}

static sp_value build_initializer(initializer job) {
  sp_function *f = job.r->f;
  const char *op = sp_format(&f->arena, "initializer '%s'", sp_onnx_string(job.proto->name));
  sp_build_statement(f, (sp_origin){op}, read_initializer, &job);
  return job.value;
}

void sp_onnx_read_initializers(sp_onnx_reader *r, sp_onnx_scope *scope,
                               const SpOnnx__Graph *graph) {
  sp_table constants = sp_onnx_find_exported_constants(r->arena, graph);
  for (size_t i = 0; i < graph->n_initializer; i++) {
    const SpOnnx__Tensor *proto = graph->initializer[i];
    sp_onnx_binding binding = {.lacks = sp_onnx_missing_type(r, proto->data_type)};
    if (!binding.lacks)
      binding.value = build_initializer((initializer){r, &r->roles, &constants, proto});
    sp_onnx_bind(r, scope, proto->name, binding);
  }
  for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
    const SpOnnx__Tensor *values = graph->sparse_initializer[i]->values;
    if (values) sp_onnx_bind(r, scope, values->name, (sp_onnx_binding){.lacks = "a sparse tensor"});
  }
}
