// A function as one block of bytes: a header, its text, its weights in order, and then the names
// that its results were given. Each name ends in NUL, and is empty for none.
#include <string.h>

#include "prim/formats/text/text.h"

static const char magic[8] = "symprim1";

// It also holds what the text does not say: where sp_split_grad cuts a gradient function.
typedef struct {
  char magic[sizeof magic];
  uint64_t text_size, weights_size, names_size;
  uint64_t is_gradient, primal_parameters, primal_results;
} header;

typedef struct {
  const sp_function *function;
  void *(*allocate)(void *user, size_t size);
  void *user;
} writer;

static void write_bytes(sp_arena *arena, void *data) {
  const writer *w = data;
  const sp_function *f = w->function;
  if (!w->allocate) sp_fail(arena->context, SP_ERROR_INVALID, "'allocate' is NULL");
  sp_printer printer = sp_start_printer(arena, f);
  sp_print_file(&printer);
  sp_text names = {arena};
  for (int i = 0; i < f->results.count; i++) {
    const char *name = f->result_names.items[i] ? f->result_names.items[i] : "";
    sp_write_bytes(&names, name, strlen(name) + 1);
  }
  header head = {.text_size = printer.text.length,
                 .names_size = names.length,
                 .weights_size = (uint64_t)printer.weights_size,
                 .is_gradient = f->is_gradient,
                 .primal_parameters = (uint64_t)f->primal_parameters,
                 .primal_results = (uint64_t)f->primal_results};
  memcpy(head.magic, magic, sizeof magic);
  size_t size = sizeof head + head.text_size + head.weights_size + head.names_size;
  char *next = w->allocate(w->user, size);
  if (!next)
    sp_fail(arena->context, SP_ERROR_MEMORY, "out of memory: %zu bytes were refused", size);
  next = mempcpy(next, &head, sizeof head);
  next = mempcpy(next, printer.text.bytes, head.text_size);
  sp_nodes nodes = sp_live_nodes(f);
  for (int i = 0; i < nodes.count; i++) {
    const sp_blob *blob = nodes.items[i]->blob;
    if (blob) next = mempcpy(next, blob->data, blob->size);
  }
  memcpy(next, sp_text_string(&names), names.length);
}

sp_status sp_function_to_bytes(const sp_function *function, void *(*allocate)(void *, size_t),
                               void *user) {
  if (!function) return SP_ERROR_INVALID;
  return sp_public_work(function->context, write_bytes, &(writer){function, allocate, user});
}

static _Noreturn void reject(sp_context *context) {
  sp_fail(context, SP_ERROR_INVALID,
          "the bytes are not a whole function from sp_function_to_bytes");
}

// Each old floating-point result brought one parameter.
static bool has_gradients_layout(const sp_function *f, const header *head) {
  if (head->primal_results > (uint64_t)f->results.count) return false;
  uint64_t parameters = (uint64_t)f->parameters.count;
  for (uint64_t i = 0; i < head->primal_results; i++)
    parameters -= sp_is_float(f->results.items[i]->dtype);
  return head->primal_parameters <= (uint64_t)f->parameters.count &&
         parameters >= head->primal_parameters;
}

static void name_results(sp_function *f, const char *names, size_t size) {
  for (int i = 0; i < f->results.count; i++) {
    size_t length = strnlen(names, size);
    if (length == size) reject(f->context);
    if (length) f->result_names.items[i] = sp_arena_string(&f->arena, names);
    names += length + 1;
    size -= length + 1;
  }
}

static sp_function *read_bytes(sp_context *context, const char *bytes, size_t size) {
  header head;
  if (!bytes || size < sizeof head) reject(context);
  memcpy(&head, bytes, sizeof head);
  size -= sizeof head;
  if (memcmp(head.magic, magic, sizeof magic) != 0 || head.text_size > size ||
      head.weights_size > size - head.text_size ||
      head.names_size != size - head.text_size - head.weights_size)
    reject(context);
  const char *text = bytes + sizeof head;
  sp_bytes weights = {text + head.text_size, head.weights_size};
  sp_function *f = sp_parse_with_weights(context, (sp_bytes){text, head.text_size}, &weights);
  sp_guard guard;
  if (SP_FAILED(context, &guard)) {
    sp_function_free(f);
    sp_fail_again(context);
  }
  if (weights.size || (head.is_gradient && !has_gradients_layout(f, &head))) reject(context);
  name_results(f, weights.data, head.names_size);
  sp_leave(context);
  f->is_gradient = head.is_gradient != 0;
  f->primal_parameters = (int)head.primal_parameters;
  f->primal_results = (int)head.primal_results;
  return f;
}

sp_function *sp_function_from_bytes(sp_context *context, const void *bytes, size_t size) {
  if (!context) return NULL;
  SP_PUBLIC(context, NULL);
  SP_RETURN(context, read_bytes(context, bytes, size));
}
