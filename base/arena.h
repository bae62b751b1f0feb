// Arenas of zeroed memory, and growing arrays that live in them.
#pragma once

#include "base/context.h"

typedef struct sp_arena {
  sp_context *context;
  struct sp_chunk *chunk, *spare;
  size_t used;
} sp_arena;

typedef struct {
  struct sp_chunk *chunk;
  size_t used;
} sp_arena_mark;

void *sp_arena_take(sp_arena *arena, size_t count, size_t size);
void *sp_arena_copy(sp_arena *arena, const void *items, size_t count, size_t size);
char *sp_arena_text(sp_arena *arena, const char *text, size_t length);
char *sp_arena_string(sp_arena *arena, const char *text);
sp_arena_mark sp_arena_save(const sp_arena *arena);
void sp_arena_rewind(sp_arena *arena, sp_arena_mark mark);
void sp_arena_free(sp_arena *arena);

// Runs `work` with an arena that is freed when it returns or fails.
void sp_with_arena(sp_context *context, void (*work)(sp_arena *, void *), void *data);

// The same as the body of a public function: a failure is kept for the host, and its status
// returned.
sp_status sp_public_work(sp_context *context, void (*work)(sp_arena *, void *), void *data);

#define SP_NEW(arena, type, count) ((type *)sp_arena_take(arena, (size_t)(count), sizeof(type)))
#define SP_COPY(arena, items, count) sp_arena_copy(arena, items, (size_t)(count), sizeof *(items))

#define SP_ARRAY(type)   \
  struct {               \
    type *items;         \
    int count, capacity; \
  }

void *sp_array_grow(sp_arena *arena, void *items, int *capacity, size_t size);

#define SP_PUSH(arena, array, ...)                                                              \
  do {                                                                                          \
    __typeof__(*(array)->items) pushed = __VA_ARGS__;                                           \
    if ((array)->count == (array)->capacity) {                                                  \
      (array)->items = sp_array_grow(arena, (array)->items, &(array)->capacity, sizeof pushed); \
    }                                                                                           \
    (array)->items[(array)->count++] = pushed;                                                  \
  } while (0)

typedef SP_ARRAY(int) sp_ints;
