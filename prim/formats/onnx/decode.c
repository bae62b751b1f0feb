// From a file to messages. A first pass copies the fields that onnx.proto knows, and steps over the
// rest and over tensors' raw bytes, so that weights are read once, straight into their own memory.
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "prim/formats/onnx/messages.h"
#include "prim/graph/bodies.h"

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };
enum { FLOAT_DATA = 4, RAW_DATA = 9, DOUBLE_DATA = 10, FILE_OFFSET = 1000, FILE_SIZE = 1001 };
enum { LENGTH_BYTES = 5, MAX_COPY_BYTES = INT32_MAX, MAX_MESSAGES = 1 << 24 };

typedef struct {
  const char *path;
  FILE *file;
  int64_t at;
  int messages, depth;
  sp_text copy;
} skimmer;

static _Noreturn void reject(const skimmer *s, const char *why) {
  sp_fail(s->copy.arena->context, SP_ERROR_INVALID, "not a valid ONNX model: %s at byte %lld", why,
          (long long)s->at);
}

static void require_bytes(const skimmer *s, uint64_t size, int64_t end) {
  if (size > (uint64_t)(end - s->at)) reject(s, "the file is truncated or damaged");
}

static uint64_t read_varint(skimmer *s, int64_t end) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    require_bytes(s, 1, end);
    int byte = getc(s->file);
    if (byte == EOF) reject(s, "reading failed");
    s->at++;
    number |= (uint64_t)(byte & 127) << shift;
    if (byte < 128) return number;
  }
  reject(s, "a number is too long");
}

// Pads to at least `width` bytes, and returns the count.
static size_t encode_varint(char *bytes, uint64_t number, size_t width) {
  for (size_t count = 1;; count++, number >>= 7) {
    bool is_last = number < 128 && count >= width;
    bytes[count - 1] = (char)((number & 127) | (is_last ? 0 : 128));
    if (is_last) return count;
  }
}

static void write_varint(skimmer *s, uint64_t number, size_t width) {
  char bytes[10];
  sp_write_bytes(&s->copy, bytes, encode_varint(bytes, number, width));
}

static void write_number(skimmer *s, uint64_t field, uint64_t number) {
  write_varint(s, field << 3 | VARINT, 1);
  write_varint(s, number, 1);
}

static void skip_bytes(skimmer *s, uint64_t size) {
  s->at += (int64_t)size;
  if (size && fseeko(s->file, s->at, SEEK_SET) != 0) reject(s, "reading failed");
}

static void copy_bytes(skimmer *s, uint64_t size) {
  if (s->copy.length + size > MAX_COPY_BYTES) reject(s, "the graph is past the limit of 2 GiB");
  char block[4096];
  for (size_t part; size; size -= part) {
    part = size < sizeof block ? size : sizeof block;
    if (fread(block, 1, part, s->file) != part) reject(s, "reading failed");
    sp_write_bytes(&s->copy, block, part);
    s->at += (int64_t)part;
  }
}

static uint64_t read_size(skimmer *s, int wire_type, int64_t end) {
  if (wire_type != DELIMITED && wire_type != FIXED32 && wire_type != FIXED64)
    reject(s, "this is not a protobuf field");
  uint64_t size = wire_type == DELIMITED ? read_varint(s, end) : wire_type == FIXED32 ? 4 : 8;
  require_bytes(s, size, end);
  return size;
}

static void skim_message(skimmer *s, const ProtobufCMessageDescriptor *type, int64_t end);

// The copy is shorter than the original, so its length is filled in afterwards.
static void skim_inner(skimmer *s, const ProtobufCMessageDescriptor *type, uint64_t size) {
  if (++s->messages > MAX_MESSAGES) reject(s, "the graph is past the limit of 2^24 messages");
  write_varint(s, 0, LENGTH_BYTES);
  size_t start = s->copy.length;
  const bool is_graph = type == &sp_onnx__graph__descriptor;
  s->depth += is_graph;
  if (s->depth > SP_MAX_BODY_DEPTH + 1) {
    sp_fail(s->copy.arena->context, SP_ERROR_LIMIT,
            "branches and loops nest past the limit of %d levels, at byte %lld", SP_MAX_BODY_DEPTH,
            (long long)s->at);
  }
  skim_message(s, type, s->at + (int64_t)size);
  s->depth -= is_graph;
  encode_varint(s->copy.bytes + start - LENGTH_BYTES, s->copy.length - start, LENGTH_BYTES);
}

static void skim_field(skimmer *s, const ProtobufCMessageDescriptor *type, int64_t end) {
  uint64_t tag = read_varint(s, end), id = tag >> 3;
  int wire_type = (int)(tag & 7);
  if (!id) reject(s, "this is not a protobuf field");
  const ProtobufCFieldDescriptor *field =
      id < FILE_OFFSET ? protobuf_c_message_descriptor_get_field(type, (unsigned)id) : NULL;
  if (wire_type == VARINT) {
    uint64_t number = read_varint(s, end);
    if (field) write_number(s, id, number);
    return;
  }
  uint64_t size = read_size(s, wire_type, end);
  bool is_tensor = type == &sp_onnx__tensor__descriptor && wire_type == DELIMITED;
  if (is_tensor && (id == RAW_DATA || id == FLOAT_DATA || id == DOUBLE_DATA)) {
    write_number(s, FILE_OFFSET, (uint64_t)s->at);
    write_number(s, FILE_SIZE, size);
  }
  if (!field || (is_tensor && id == RAW_DATA)) {
    skip_bytes(s, size);
    return;
  }
  write_varint(s, tag, 1);
  if (wire_type == DELIMITED && field->type == PROTOBUF_C_TYPE_MESSAGE) {
    skim_inner(s, field->descriptor, size);
    return;
  }
  if (wire_type == DELIMITED) write_varint(s, size, 1);
  copy_bytes(s, size);
}

// Merging is for streams that were joined, which no writer of models makes.
static void require_no_merging(skimmer *s, const ProtobufCMessageDescriptor *type, size_t field_at,
                               uint64_t *seen) {
  unsigned id = (unsigned char)s->copy.bytes[field_at] >> 3;  // Such fields have one-byte tags.
  const ProtobufCFieldDescriptor *field =
      id < 16 ? protobuf_c_message_descriptor_get_field(type, id) : NULL;
  if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE || field->label == PROTOBUF_C_LABEL_REPEATED)
    return;
  if (*seen >> id & 1) reject(s, "a message is given twice");
  *seen |= (uint64_t)1 << id;
}

static void skim_message(skimmer *s, const ProtobufCMessageDescriptor *type, int64_t end) {
  for (uint64_t seen = 0; s->at < end;) {
    size_t field_at = s->copy.length;
    skim_field(s, type, end);
    if (s->copy.length > field_at) require_no_merging(s, type, field_at, &seen);
  }
}

// A clone made without Git LFS holds a few lines of text in place of each model.
static void refuse_lfs_pointer(sp_context *context, FILE *file) {
  static const char opening[] = "version https://git-lfs";
  char start[sizeof opening] = "";
  if (fread(start, 1, sizeof start - 1, file) && sp_same_text(start, opening)) {
    sp_fail(context, SP_ERROR_INVALID,
            "not a valid ONNX model: it is a Git LFS pointer; fetch the model with `git lfs pull`");
  }
  if (fseeko(file, 0, SEEK_SET) != 0) sp_fail(context, SP_ERROR_IO, "cannot read the model");
}

static sp_text skim_file(sp_arena *arena, const char *path) {
  sp_context *context = arena->context;
  int64_t size = sp_file_size(context, path);
  if (size < 0) sp_fail(context, SP_ERROR_IO, "cannot read '%s': it is not a regular file", path);
  FILE *file = fopen(path, "rbe");
  if (!file) sp_fail(context, SP_ERROR_IO, "cannot read '%s': %s", path, strerror(errno));
  sp_guard guard;
  if (SP_FAILED(context, &guard)) {
    fclose(file);
    sp_fail_again(context);
  }
  refuse_lfs_pointer(context, file);
  skimmer s = {path, file, .copy = {arena}};
  skim_message(&s, &sp_onnx__model__descriptor, size);
  sp_leave(context);
  fclose(file);
  return s.copy;
}

// protobuf-c holds no memory of its own, so a refusal may unwind through it.
static void *take(void *arena, size_t size) { return sp_arena_take(arena, size ? size : 1, 1); }
static void leave_to_arena(void *arena, void *memory) {}

SpOnnx__Model *sp_onnx_decode(sp_arena *arena, const char *path) {
  sp_text copy = skim_file(arena, path);
  SpOnnx__Model *model =
      sp_onnx__model__unpack(&(ProtobufCAllocator){take, leave_to_arena, arena}, copy.length,
                             (const uint8_t *)sp_text_string(&copy));
  if (!model || !model->graph) {
    sp_fail(arena->context, SP_ERROR_INVALID, "not a valid ONNX model: %s",
            model ? "it has no graph" : "a field is damaged");
  }
  return model;
}
