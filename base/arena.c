#include "base/arena.h"

#include <string.h>

enum { ALIGNMENT = 16, FIRST_CHUNK = 8 << 10, LARGEST_CHUNK = 1 << 20 };

struct sp_chunk {
  struct sp_chunk *older;
  size_t size;
  _Alignas(ALIGNMENT) char bytes[];
};

static void add_chunk(sp_arena *arena, size_t bytes) {
  struct sp_chunk *chunk = arena->spare;
  if (chunk && chunk->size >= bytes) {
    arena->spare = NULL;
  } else {
    size_t size = arena->chunk ? 2 * arena->chunk->size : FIRST_CHUNK;
    if (size > LARGEST_CHUNK) size = LARGEST_CHUNK;
    if (size < bytes) size = bytes;
    chunk = sp_allocate(arena->context, sizeof *chunk + size);
    chunk->size = size;
  }
  chunk->older = arena->chunk;
  arena->chunk = chunk;
  arena->used = 0;
}

void *sp_arena_take(sp_arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4) {
    sp_fail(arena->context, SP_ERROR_MEMORY, "out of memory: %zu items of %zu bytes", count, size);
  }
  bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  if (!arena->chunk || arena->chunk->size - arena->used < bytes) add_chunk(arena, bytes);
  char *memory = arena->chunk->bytes + arena->used;
  arena->used += bytes;
  return memset(memory, 0, bytes);
}

void *sp_arena_copy(sp_arena *arena, const void *items, size_t count, size_t size) {
  void *copy = sp_arena_take(arena, count, size);
  return count ? memcpy(copy, items, count * size) : copy;
}

char *sp_arena_text(sp_arena *arena, const char *text, size_t length) {
  char *copy = sp_arena_take(arena, length + 1, 1);
  return length ? memcpy(copy, text, length) : copy;
}

char *sp_arena_string(sp_arena *arena, const char *text) {
  return text ? sp_arena_text(arena, text, strlen(text)) : NULL;
}

sp_arena_mark sp_arena_save(const sp_arena *arena) {
  return (sp_arena_mark){arena->chunk, arena->used};
}

void sp_arena_rewind(sp_arena *arena, sp_arena_mark mark) {
  while (arena->chunk != mark.chunk) {
    struct sp_chunk *chunk = arena->chunk;
    arena->chunk = chunk->older;
    bool keep = !arena->spare || arena->spare->size < chunk->size;
    sp_release(arena->context, keep ? arena->spare : chunk);
    if (keep) arena->spare = chunk;
  }
  arena->used = mark.used;
}

void sp_arena_free(sp_arena *arena) {
  sp_arena_rewind(arena, (sp_arena_mark){0});
  sp_release(arena->context, arena->spare);
  arena->spare = NULL;
}

static bool attempt(sp_arena *arena, void (*work)(sp_arena *, void *), void *data) {
  sp_guard guard;
  if (SP_FAILED(arena->context, &guard)) return false;
  work(arena, data);
  sp_leave(arena->context);
  return true;
}

void sp_with_arena(sp_context *context, void (*work)(sp_arena *, void *), void *data) {
  sp_arena arena = {.context = context};
  bool done = attempt(&arena, work, data);
  sp_arena_free(&arena);
  if (!done) sp_fail_again(context);
}

sp_status sp_public_work(sp_context *context, void (*work)(sp_arena *, void *), void *data) {
  if (!context) return SP_ERROR_INVALID;
  SP_PUBLIC(context, context->raised.status);
  sp_with_arena(context, work, data);
  sp_leave(context);
  return SP_OK;
}

void *sp_array_grow(sp_arena *arena, void *items, int *capacity, size_t size) {
  if (*capacity >= 1 << 30) sp_fail(arena->context, SP_ERROR_LIMIT, "over 2^30 items in one list");
  int larger = *capacity ? 2 * *capacity : 4;
  void *grown = sp_arena_take(arena, (size_t)larger, size);
  if (items) memcpy(grown, items, (size_t)*capacity * size);
  *capacity = larger;
  return grown;
}
