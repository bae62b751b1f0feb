// Printing one loop nest as C. The text holds no name from the program, and equal nests print
// alike.
#pragma once

#include "lower/lower.h"

// How the work is cut into tasks, as slots. It follows from the sizes alone, never from the
// threads.
typedef struct {
  int groups, rows, block_rows, blocks;
  int lines, length;  // A row is `lines` runs of the last loop.
  int tile, tiles;
} sp_tiling;

typedef struct {
  sp_planner *p;
  const sp_nest *nest;
  sp_step_builder step;
  sp_tiling tiling;
  sp_text head, body;
  sp_table pointers;
  int indent;
} sp_emitter;

// statement.c
void sp_line(sp_emitter *e, const char *format, ...) SP_PRINTF(2);
const char *sp_size_text(sp_emitter *e, int slot);
const char *sp_dim_as_c(sp_emitter *e, sp_dim dim);
// The address of an access at the loops' indices; the last loop's is `at`, or left out if NULL.
const char *sp_address_text(sp_emitter *e, const sp_access *access, const char *at);
const char *sp_stride_text(sp_emitter *e, const sp_access *access);
const char *sp_number_text(sp_emitter *e, sp_dtype type, sp_number number);
const char *sp_c_type(sp_dtype dtype);
const char *sp_helper(sp_emitter *e, const char *name, sp_dtype dtype);
// Defines the step's variable. `lanes` is the count in use.
void sp_emit_step(sp_emitter *e, const sp_step *step, const char *lanes);
