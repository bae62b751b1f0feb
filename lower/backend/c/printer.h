// What the files that write a kernel as C share.
#pragma once

#include "lower/backend/c/source.h"

typedef struct {
  sp_text *text;
  sp_arena *arena;
  const sp_kernel *kernel;
  int indent;
  int vector_loop;  // The instruction that opened it, while inside it; or else -1.
  bool is_unrolled;
  // While several rows are written at once: the instruction that opened their loop, or else -1, and
  // which of them this is.
  int row_loop, row;
} sp_printer;

static inline const sp_access *sp_access_of(const sp_printer *p, const sp_instruction *i) {
  return &p->kernel->accesses.items[i->access];
}

// print.c
SP_PRINTF(2) void sp_line(sp_printer *p, const char *format, ...);
const char *sp_invariant_text(const sp_printer *p, sp_invariant x);
const char *sp_element_text(const sp_printer *p, const sp_access *access);
void sp_write_prefetch(sp_printer *p, const sp_instruction *i);

// fast_loops.c: returns whether the open vector loop, which ends at `end`, has one.
bool sp_write_fast_loop(sp_printer *p, int end, const char *last);
// Whether the instruction opens a vector loop whose fast loop is on bytes.
bool sp_fits_in_bytes(const sp_kernel *kernel, int at);
