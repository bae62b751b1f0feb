// Functions to and from text and files.
#include <string.h>

#include "base/file.h"
#include "prim/formats/dot/dot.h"
#include "prim/formats/onnx/onnx.h"
#include "prim/formats/paddle/paddle.h"
#include "prim/formats/stablehlo/stablehlo.h"
#include "prim/formats/text/text.h"

typedef struct {
  const char *path;
  sp_function *function;
  char *text;
} job;

sp_function *sp_function_parse(sp_context *context, const char *text, size_t length) {
  if (!context) return NULL;
  SP_PUBLIC(context, NULL);
  sp_require(context, text, "the text");
  SP_RETURN(context, sp_parse_function(context, text, length, ""));
}

static void refuse_other_paddle_files(sp_arena *arena, const char *path) {
  if (sp_ends_with(path, ".pdmodel")) {
    sp_fail(
        arena->context, SP_ERROR_UNSUPPORTED,
        "a .pdmodel is Paddle's older format; save the model with Paddle 3, which writes .json");
  }
  if (sp_ends_with(path, ".pdiparams") || sp_ends_with(path, ".pdparams")) {
    sp_fail(arena->context, SP_ERROR_INVALID,
            "this holds only a Paddle model's weights; give the .json that paddle.jit.save writes");
  }
}

// Text that was saved under such a name starts with its version.
static bool is_paddle(const char *path, sp_bytes bytes) {
  const char *ending = strrchr(path, '.');
  return ending && strcasecmp(ending, ".json") == 0 &&
         strncmp(bytes.data, "version ", strlen("version ")) != 0;
}

static void load(sp_arena *arena, void *data) {
  job *j = data;
  sp_require(arena->context, j->path, "the path");
  refuse_other_paddle_files(arena, j->path);
  if (sp_ends_with(j->path, ".onnx")) {
    j->function = sp_read_onnx(arena, j->path);
  } else {
    sp_bytes text = sp_read_file(arena, j->path, SP_MAX_TEXT_BYTES);
    j->function = is_paddle(j->path, text)
                      ? sp_read_paddle(arena, text, j->path)
                      : sp_parse_function(arena->context, text.data, text.size, j->path);
  }
}

sp_function *sp_function_load(sp_context *context, const char *path) {
  job j = {path};
  sp_public_work(context, load, &j);
  return j.function;
}

static void print(sp_arena *arena, void *data) {
  job *j = data;
  sp_printer printer = sp_start_printer(arena, j->function);
  sp_print_function(&printer);
  j->text = sp_text_export(&printer.text);
}

char *sp_function_text(const sp_function *function) {
  job j = {.function = (sp_function *)function};
  if (function) sp_public_work(function->context, print, &j);
  return j.text;
}

// It has no path if there are no weights.
static sp_file weights_file(sp_arena *arena, const sp_function *f, const char *path) {
  SP_ARRAY(sp_bytes) parts = {0};
  sp_nodes nodes = sp_live_nodes(f);
  for (int i = 0; i < nodes.count; i++) {
    const sp_blob *blob = nodes.items[i]->blob;
    if (blob) SP_PUSH(arena, &parts, (sp_bytes){blob->data, blob->size});
  }
  if (!parts.count) return (sp_file){0};
  if (sp_is_stream(path)) {
    sp_fail(arena->context, SP_ERROR_INVALID,
            "'%s' is no plain file, so the weights cannot be written beside it", path);
  }
  const char *beside =
      sp_format(arena, "%s.weights", sp_ends_with(path, ".prim") ? sp_stem_of(arena, path) : path);
  return (sp_file){beside, parts.items, parts.count};
}

static void save(sp_arena *arena, void *data) {
  const job *j = data;
  sp_require(arena->context, j->path, "the path");
  if (sp_ends_with(j->path, ".onnx")) {
    sp_write_onnx(arena, j->function, j->path);
    return;
  }
  if (sp_ends_with(j->path, ".mlir")) {
    sp_write_stablehlo(arena, j->function, j->path);
    return;
  }
  sp_printer printer = sp_start_printer(arena, j->function);
  sp_file weights = {0};
  if (sp_ends_with(j->path, ".dot")) {
    sp_print_dot(&printer);
  } else {
    weights = weights_file(arena, j->function, j->path);
    if (weights.path) printer.weights_file = sp_file_name_of(weights.path);
    sp_print_file(&printer);
  }
  sp_file text = {j->path, &(sp_bytes){printer.text.bytes, printer.text.length}, 1};
  sp_write_files(arena, (sp_file[]){weights, text}, 2);
}

sp_status sp_function_save(const sp_function *function, const char *path) {
  return function ? sp_public_work(function->context, save, &(job){path, (sp_function *)function})
                  : SP_ERROR_INVALID;
}
