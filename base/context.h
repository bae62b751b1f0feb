// Failure inside the library: sp_fail unwinds to the nearest guard, and every public function is a
// guard. Memory belongs to arenas, so unwinding leaks nothing, and no host frame is ever skipped.
#pragma once

#include <setjmp.h>

#include "symprim/base.h"

#define SP_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define SP_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

typedef struct sp_guard {
  jmp_buf jump;
  struct sp_guard *outer;
} sp_guard;

// The host's way to stop long work. See cancel.h.
typedef struct {
  bool (*cancelled)(void *user);
  void *user;
} sp_cancel;

// The reference evaluator moves each rounded f64 by up to this share of it.
typedef struct {
  double share;
  uint64_t seed;
} sp_rounding_noise;

struct sp_context {
  sp_allocator allocator;
  sp_cancel cancel;
  sp_guard *guard;
  sp_error raised;  // The failure that is unwinding.
  sp_error kept;    // The first one that reached the host.
  struct sp_arena *arena;
  struct sp_op_table *ops;  // Made by prim on first use.
  sp_rounding_noise noise;
};

// if (SP_FAILED(context, &guard)) { ...; return; } ... sp_leave(context);
// The guard is already left when the first branch runs. Locals that change after the guard is set
// must not be read there.
#define SP_FAILED(context, guard) setjmp(sp_enter(context, guard)->jump)

// Starts a public function, which returns `failure` if anything after this line fails.
#define SP_PUBLIC(context, failure)        \
  sp_guard public_guard;                   \
  if (SP_FAILED(context, &public_guard)) { \
    sp_keep_error(context);                \
    return failure;                        \
  }

// Ends one, with a result that may still fail while it is computed.
#define SP_RETURN(context, ...)                          \
  do {                                                   \
    __typeof__(__VA_ARGS__) public_result = __VA_ARGS__; \
    sp_leave(context);                                   \
    return public_result;                                \
  } while (0)

sp_guard *sp_enter(sp_context *context, sp_guard *guard);
void sp_leave(sp_context *context);
sp_status sp_keep_error(sp_context *context);

_Noreturn void sp_fail(sp_context *context, sp_status status, const char *format, ...) SP_PRINTF(3);
_Noreturn void sp_fail_at(sp_context *context, int line, int column, const char *format, ...)
    SP_PRINTF(4);
_Noreturn void sp_fail_check(sp_context *context, int line, int column, const char *message);
_Noreturn void sp_fail_again(sp_context *context);

// Gives the unwinding failure a place, if it has none, or a prefix.
void sp_place_error(sp_context *context, int line, int column);
void sp_prefix_error(sp_context *context, const char *prefix);

// A context on the stack, for work that must not touch a shared one.
void sp_context_init(sp_context *context, const sp_allocator *allocator);

// Fails, naming `what`, if a pointer from the host is NULL.
static inline void sp_require(sp_context *context, const void *pointer, const char *what) {
  if (!pointer) sp_fail(context, SP_ERROR_INVALID, "%s is NULL", what);
}

// Copies the host's struct of options, which may be NULL or come from the headers of another
// release. Fields that it lacks become zero, and fields that this release lacks must be zero.
void sp_read_options(sp_context *context, void *into, size_t size, const void *given,
                     size_t given_size);

void *sp_allocate(sp_context *context, size_t bytes);
void sp_release(sp_context *context, void *memory);
