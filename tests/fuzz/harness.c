#include "tests/fuzz/harness.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/scratch.h"

// The cap on one block keeps tensors small, and with them the reference evaluator's time.
enum { LARGEST_BLOCK = (1 << 20) + 64, MOST_BYTES_IN_ALL = 48 << 20 };

typedef struct {
  size_t bytes, live_blocks;
} budget;

static void *allocate(void *user, size_t bytes) {
  budget *spent = user;
  if (bytes > LARGEST_BLOCK || spent->bytes + bytes > MOST_BYTES_IN_ALL) return NULL;
  spent->bytes += bytes;
  spent->live_blocks++;
  return malloc(bytes);
}

static void release(void *user, void *memory) {
  ((budget *)user)->live_blocks--;
  free(memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  budget spent = {0};
  sp_context *context = sp_context_new(&(sp_allocator){allocate, release, &spent});
  fuzz_one(context, (const char *)bytes, size);
  sp_context_free(context);
  require(NULL, spent.live_blocks == 0, "every block is released", "");
  return 0;
}

void require(sp_context *context, bool holds, const char *claim, const char *detail) {
  if (holds) return;
  sp_error error = {0};
  if (context) sp_context_take_error(context, &error);
  fprintf(stderr, "not so: %s\n%s\n%s\n", claim, error.message, detail);
  abort();
}

bool require_done(sp_context *context, bool is_done, const char *claim, const char *detail) {
  sp_error error;
  sp_status status = sp_context_take_error(context, &error);
  if (is_done || status == SP_ERROR_MEMORY || status == SP_ERROR_LIMIT) return is_done;
  fprintf(stderr, "line %d: %s\n", error.line, error.message);
  require(context, false, claim, detail);
  return false;
}

const char *scratch_path(const char *name) {
  static char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", scratch_folder(), name);
  return path;
}

const char *scratch_file(const char *name, const void *bytes, size_t size) {
  const char *path = scratch_path(name);
  unlink(path);  // Truncating it instead makes some file systems flush.
  FILE *file = fopen(path, "wb");
  bool is_written = file && fwrite(bytes, 1, size, file) == size;
  require(NULL, file && fclose(file) == 0 && is_written, "a file can be written", path);
  return path;
}

static bool same_reals(sp_context *context, const sp_tensor *a, const sp_tensor *b, size_t count) {
  sp_tensor x = {0}, y = {0};
  bool same = true;
  if (sp_tensor_convert(context, a, SP_F64, &x) == SP_OK &&
      sp_tensor_convert(context, b, SP_F64, &y) == SP_OK) {
    for (size_t i = 0; same && i < count; i++) {
      double u = ((double *)x.data)[i], v = ((double *)y.data)[i];
      same = (u == v && !signbit(u) == !signbit(v)) || (isnan(u) && isnan(v));
    }
  }
  sp_tensor_free(context, &x);
  sp_tensor_free(context, &y);
  return same;
}

bool same_tensor(sp_context *context, const sp_tensor *a, const sp_tensor *b) {
  if (a->dtype != b->dtype || a->rank != b->rank) return false;
  size_t count = 1;
  for (int axis = 0; axis < a->rank; axis++) {
    if (a->shape[axis] != b->shape[axis]) return false;
    count *= (size_t)a->shape[axis];
  }
  if (!count || memcmp(a->data, b->data, count * sp_dtype_size(a->dtype)) == 0) return true;
  return strchr(sp_dtype_name(a->dtype), 'f') && same_reals(context, a, b, count);
}
