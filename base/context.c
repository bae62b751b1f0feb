#include "base/context.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

static void *system_allocate(void *user, size_t bytes) { return malloc(bytes); }
static void system_release(void *user, void *memory) { free(memory); }
static const sp_allocator system_allocator = {system_allocate, system_release, NULL};

const char *sp_version(void) { return SP_VERSION; }

void sp_context_init(sp_context *context, const sp_allocator *allocator) {
  context->allocator = *allocator;
  context->cancel = (sp_cancel){0};
  context->guard = NULL;
  context->raised.status = context->kept.status = SP_OK;
  context->arena = NULL;
  context->ops = NULL;
  context->noise = (sp_rounding_noise){0};
}

sp_context *sp_context_new(const sp_allocator *allocator) {
  if (!allocator) allocator = &system_allocator;
  if (!allocator->allocate || !allocator->release) return NULL;
  struct {
    sp_context context;
    sp_arena arena;
  } *both = allocator->allocate(allocator->user, sizeof *both);
  if (!both) return NULL;
  sp_context_init(&both->context, allocator);
  both->arena = (sp_arena){.context = &both->context};
  both->context.arena = &both->arena;
  return &both->context;
}

void sp_context_free(sp_context *context) {
  if (!context) return;
  sp_arena_free(context->arena);
  sp_release(context, context);
}

sp_status sp_context_take_error(sp_context *context, sp_error *error) {
  static const sp_error no_context = {SP_ERROR_MEMORY, 0, 0, "out of memory: there is no context"};
  static const sp_error no_error = {SP_OK, 0, 0, ""};
  const sp_error *first = !context               ? &no_context
                          : context->kept.status ? &context->kept
                                                 : &no_error;
  sp_status status = first->status;
  if (error) *error = *first;
  if (context) context->kept.status = SP_OK;
  return status;
}

sp_status sp_context_report(sp_context *context, const char *message) {
  if (!context) return SP_ERROR_INVALID;
  SP_PUBLIC(context, SP_ERROR_INVALID);
  sp_fail(context, SP_ERROR_INVALID, "%s", message ? message : "the host reported a failure");
}

void sp_context_set_cancel(sp_context *context, bool (*cancelled)(void *), void *user) {
  if (context) context->cancel = (sp_cancel){cancelled, user};
}

void sp_text_free(sp_context *context, char *text) {
  if (context) sp_release(context, text);
}

sp_guard *sp_enter(sp_context *context, sp_guard *guard) {
  guard->outer = context->guard;
  context->guard = guard;
  return guard;
}

void sp_leave(sp_context *context) { context->guard = context->guard->outer; }

sp_status sp_keep_error(sp_context *context) {
  if (context->kept.status == SP_OK) context->kept = context->raised;
  return context->raised.status;
}

void sp_fail_again(sp_context *context) {
  sp_guard *guard = context->guard;
  sp_leave(context);
  longjmp(guard->jump, 1);
}

static void record(sp_context *context, sp_status status, const char *format, va_list arguments) {
  sp_error error = {.status = status};  // The arguments may point into the last error.
  if (vsnprintf(error.message, sizeof error.message, format, arguments) >=
      (int)sizeof error.message) {
    char *end = error.message + sizeof error.message - 4;
    while (end > error.message && (*end & 0xc0) == 0x80) end--;  // Not inside a character.
    memcpy(end, "...", 4);
  }
  context->raised = error;
}

void sp_fail(sp_context *context, sp_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  record(context, status, format, arguments);
  va_end(arguments);
  sp_fail_again(context);
}

void sp_fail_at(sp_context *context, int line, int column, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  record(context, SP_ERROR_INVALID, format, arguments);
  va_end(arguments);
  sp_place_error(context, line, column);
  sp_fail_again(context);
}

void sp_fail_check(sp_context *context, int line, int column, const char *message) {
  context->raised = (sp_error){SP_ERROR_CHECK, line, column};
  snprintf(context->raised.message, sizeof context->raised.message, "%s", message);
  sp_fail_again(context);
}

void sp_place_error(sp_context *context, int line, int column) {
  if (context->raised.line) return;
  context->raised.line = line;
  context->raised.column = column;
}

void sp_prefix_error(sp_context *context, const char *prefix) {
  char *message = context->raised.message;
  size_t capacity = sizeof context->raised.message, length = strnlen(prefix, capacity / 2);
  memmove(message + length + 2, message, capacity - length - 3);
  memcpy(message, prefix, length);
  message[length] = ':';
  message[length + 1] = ' ';
  message[capacity - 1] = '\0';
}

void sp_read_options(sp_context *context, void *into, size_t size, const void *given,
                     size_t given_size) {
  memset(into, 0, size);
  if (!given) return;
  for (size_t i = size; i < given_size; i++) {
    if (((const char *)given)[i])
      sp_fail(context, SP_ERROR_UNSUPPORTED, "an option is set that needs a later symprim than %s",
              SP_VERSION);
  }
  memcpy(into, given, size < given_size ? size : given_size);
}

void *sp_allocate(sp_context *context, size_t bytes) {
  void *memory = context->allocator.allocate(context->allocator.user, bytes ? bytes : 1);
  if (!memory) sp_fail(context, SP_ERROR_MEMORY, "out of memory: %zu bytes were refused", bytes);
  return memory;
}

void sp_release(sp_context *context, void *memory) {
  if (memory) context->allocator.release(context->allocator.user, memory);
}
