// Contexts, allocators and errors: what every part of symprim shares.
//
// A function that fails returns a status other than SP_OK, or NULL, and leaves the cause in its
// context. Given a NULL handle it fails too, and the first cause is kept, so a formula needs one
// test at its end. The library never prints, exits or aborts, and has no global state.
#ifndef SYMPRIM_BASE_H
#define SYMPRIM_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SP_API __attribute__((visibility("default")))

typedef enum sp_status {
  SP_OK,
  SP_ERROR_INVALID,      // A bad program, argument or input.
  SP_ERROR_CHECK,        // A run-time check of a size or an index failed.
  SP_ERROR_LIMIT,        // Past a limit in docs/limits.md, or arithmetic on dims overflowed.
  SP_ERROR_MEMORY,       // The allocator refused.
  SP_ERROR_IO,           // A file could not be read or written.
  SP_ERROR_UNSUPPORTED,  // Valid, but not something that this build does.
  SP_ERROR_COMPILER,     // The C compiler is missing or failed.
} sp_status;

typedef struct sp_error {
  sp_status status;
  int line, column;  // From 1, in the text that was parsed; 0 where there is no place.
  char message[4096];
} sp_error;

// `allocate` returns memory aligned as malloc's, or NULL. Both functions must be thread-safe if a
// compiled program runs on several threads at once.
typedef struct sp_allocator {
  void *(*allocate)(void *user, size_t bytes);
  void (*release)(void *user, void *memory);
  void *user;
} sp_allocator;

// A context, and all that is made in it, is for one thread at a time and must be freed last.
typedef struct sp_context sp_context;

// A NULL allocator means malloc. Returns NULL if there is no memory.
SP_API sp_context *sp_context_new(const sp_allocator *allocator);
SP_API void sp_context_free(sp_context *context);

// Returns the status of the first failure since the last call, copies it to `error` unless that is
// NULL, and clears it.
SP_API sp_status sp_context_take_error(sp_context *context, sp_error *error);

// Records a failure of the host's own, such as in a rule. Returns SP_ERROR_INVALID.
SP_API sp_status sp_context_report(sp_context *context, const char *message);

// Frees text that a function of this context returned. NULL is fine.
SP_API void sp_text_free(sp_context *context, char *text);

// "major.minor.patch".
SP_API const char *sp_version(void);

#ifdef __cplusplus
}
#endif
#endif
