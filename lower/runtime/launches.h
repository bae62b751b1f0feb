// The record of each routine: the planner writes it, and the routine reads it. A field that is a
// size or a stride holds a slot, and one that is a pointer holds an index in the plan's pointers.
// Strides are in elements.
#pragma once

#include "lower/runtime/plan.h"

enum { NOT_PRESENT = -1 };

// The types that routines tell apart. The last two are only ever copied.
typedef enum { TYPE_F32, TYPE_F64, TYPE_I32, TYPE_I64, TYPE_TWO_BYTES, TYPE_ONE_BYTE } sp_plan_type;

INLINE i64 type_bytes(i32 type) {
  if (type >= TYPE_TWO_BYTES) return type == TYPE_TWO_BYTES ? 2 : 1;
  return type == TYPE_F32 || type == TYPE_I32 ? 4 : 8;
}

enum { MOST_LOOPS = 22 };

typedef struct {
  i32 extent;
  i32 cut_axis;  // In a chain or a cascade, it covers only this axis' range. Or NOT_PRESENT.
} sp_plan_loop;

// A loop of a prebuilt routine, with the stride of each of its three pointers.
typedef struct {
  sp_plan_loop loop;
  i32 strides[3];
} sp_plan_axis;

// ---- Kernels

enum { MOST_POINTERS = 512, MOST_SIZES = 1024, MOST_TOTALS = 48, MOST_STAGED = 4 };
enum { STAGED_ROWS = 32, STAGED_COLUMNS = 128, STAGED_STRIDE = STAGED_COLUMNS + 16 };

typedef enum { COMBINE_ADD, COMBINE_MAX, COMBINE_MUL } sp_combiner;

typedef struct {
  i32 combiner, type;
} sp_reduction;

// A reduction along a row, and the pass that makes it.
typedef struct {
  sp_reduction reduction;
  i32 pass;
} sp_row_total;

// Memory that is contiguous down the rows and not along them. The kernel sees a transposed tile.
typedef struct {
  i32 kernel_pointer, memory, is_written;
  sp_span strides;  // Of the memory, for each loop.
} sp_staged_access;

// A reduction down the rows. Each block of rows has partial results, [groups, inner loops].
typedef struct {
  i32 kernel_pointer, result, partials;
  sp_reduction reduction;
} sp_column_reduction;

// The loops run over groups, then the rows of a group, then along a row.
typedef struct {
  i32 kernel;
  sp_span loops;
  i32 group_loops, outer_loops;  // Counts, from the first loop.
  i32 passes;                    // Over each row, if rows must be taken whole; or else 0.
  i32 is_interleaved;            // A loop too short for vectors was moved out of the last place.
  sp_span pointers, sizes, staged, columns, totals;
  sp_span copy;     // If the kernel only transposes: its source and target, as staged accesses.
  sp_span strides;  // Of each access for each loop, if only the run can tell which loops merge.
  i32 block_rows, blocks;  // Slots, if there are column reductions.
  i32 cost;                // In simple vector operations, for each vector of elements.
} sp_kernel_launch;

// ---- Contractions: C[batch, rows, columns] = the sum over depth of A * B

enum { OF_A, OF_B, OF_C };
// Packed B is panels of one cache line's width, each of which runs down the whole depth.
enum { PANEL_BYTES = 64, PANEL_WORDS = PANEL_BYTES / 4 };
enum { EPILOGUE_COLUMNS = 256, EPILOGUE_STRIDE = EPILOGUE_COLUMNS + 16 };
enum { CONTRACTION_SCRATCH = 1536 << 10 };

// What a tile multiplies. A quad is four bytes along the depth: u8 in A, and i8 in B.
typedef enum { TILE_F32, TILE_F64, TILE_I32, TILE_QUADS, TILE_VNNI, TILE_KINDS } sp_tile_kind;

// All but the first are of a weight that was packed once. It then has strides only by batch.
typedef enum { B_AS_IT_LIES, B_IN_PANELS, B_NARROW, B_IN_QUADS, B_TRANSFORMED } sp_b_form;

typedef enum { NARROW_F16, NARROW_BF16, NARROW_I8, NARROW_I4 } sp_narrow_type;

// A narrow panel is blocks of terms, each after a line of scales and a line of zeros if it has
// them. With four bits, a lane's word holds eight terms.
typedef struct {
  i32 type, block, has_scale, has_zero;
  i32 rounding;  // A type that the scaled weights are rounded to, or NOT_PRESENT.
} sp_narrow_format;

INLINE i64 narrow_term_bytes(i32 type) {
  return type == NARROW_I4 ? 8 : type == NARROW_I8 ? 16 : 32;
}
INLINE i64 narrow_header_bytes(const sp_narrow_format *f) {
  return (f->has_scale + f->has_zero) * (i64)PANEL_BYTES;
}
INLINE i64 narrow_block_bytes(const sp_narrow_format *f) {
  return narrow_header_bytes(f) + round_up(f->block, 8) * narrow_term_bytes(f->type);
}
INLINE i64 narrow_panel_bytes(const sp_narrow_format *f, i64 depth) {
  return (i32)depth / f->block * narrow_block_bytes(f);
}

// One more row for a panel of quads. After the panels come the offsets at which each one's start,
// and the last one's end.
typedef struct {
  signed char weights[PANEL_BYTES];
  i64 quad;
} sp_residual;

// Room for all of a B that is no weight, packed. In a chain it is in the tile's memory and serves
// several tiles; B's columns and depth are then one axis each.
typedef struct {
  i32 is_used;  // A slot.
  i32 panels;   // A pointer.
  i32 source;   // In a chain, a pointer to the address that the panels were packed from.
} sp_whole_b;

typedef struct {
  i32 kind;
  i32 pointers[3];
  sp_span batch, rows, columns, depth;
  i32 form;
  sp_narrow_format narrow;
  sp_whole_b whole_b;
  i32 scratch;  // A pointer.
  // A kernel that takes each block of C in place of memory: its record, and which of its pointers
  // is the block.
  i32 epilogue, block_pointer;
} sp_contraction_launch;

// What is packed. Element [k, j] is at `at + depth_offsets[k] + column_offsets[j]`, in bytes.
typedef struct {
  const char *at;
  const i64 *depth_offsets, *column_offsets;
  i64 depth, columns, element_bytes;
} sp_scattered_block;

// A row more keeps panels whose depth is a power of two from sharing cache sets.
INLINE i64 panel_stride(i64 depth) { return (depth | 1) * PANEL_BYTES; }

// ---- 3 by 3 convolutions by Winograd's method

enum {
  WINOGRAD_TERMS = 36,
  WINOGRAD_MOST_CHANNELS = 512,
  WINOGRAD_MOST_WEIGHTS = 1 << 16,
  MOST_PATCHES = 48
};

// With few channels the transforms cost more than they save. With many, so does reading filters
// that are four times as large.
INLINE int winograd_pays(i64 channels, i64 filters) {
  return channels >= 32 && filters >= 32 && channels <= WINOGRAD_MOST_CHANNELS &&
         filters <= WINOGRAD_MOST_WEIGHTS / channels;
}

INLINE i64 winograd_matrix_bytes(i64 channels, i64 filters) {
  return divide_up(filters, PANEL_WORDS) * panel_stride(channels);
}

typedef struct {
  sp_contraction_launch direct;  // It is run instead at sizes where the method does not pay.
  sp_span images;
  sp_plan_axis pixels[2], channels, filters;
  i32 tap_strides[2], directions[2];  // The strides are in B.
  i32 transformed;                    // A pointer.
} sp_winograd_launch;

// The strides are in bytes.
typedef struct {
  const char *at;
  i64 channels, filters, channel_stride, filter_stride, tap_strides[2];
} sp_filters;

// ---- Chains: launches that run one tile of their shared axes at a time

typedef struct {
  i32 extent, tile;
  i32 is_summed;  // Some member adds up over it, so one worker takes its tiles in order.
  i32 visible_stride;
} sp_chain_axis;

// The members' loops name these axes by index, and the keys by the index after the last.
typedef struct {
  sp_span axes, members;
  i32 keys;
  i32 tile_memory;  // A pointer. It starts with an address for each member: see sp_whole_b.
  i32 cost;         // A slot: vector operations for each vector of rows by keys.
  // Pointers to an i64 for each row, or NOT_PRESENT: how many keys there are from the first visible
  // one on, and how many up to the last.
  i32 visible_from, visible_to;
} sp_chain_launch;

// ---- Cascades: launches that run a few rows of an image at a time

enum { MOST_WINDOWS = 2, MOST_CASCADED = 24 };

// Slots: the first and the last row of a window that a member's row 0 touches.
typedef struct {
  i32 low, high;
} sp_row_reach;

typedef struct {
  i32 launch;
  i32 window;  // That it writes, or NOT_PRESENT for the last member.
  i32 rows;
  sp_row_reach written;
} sp_cascade_member;

typedef struct {
  i32 reader, stride;  // A member, and the rows that it moves for each of its own.
  sp_row_reach read;
  i32 spill;  // How many rows more than one a writer's row may touch.
  i32 rows, row_bytes;
  i32 room, offset;  // In rows, and in a worker's memory.
} sp_window_record;

// The members' loops name the images as axis 0, if there is a loop over them, and the rows as the
// next.
typedef struct {
  sp_span members, windows;
  i32 row_loop;
  i32 images, rows;  // Of the last member.
  i32 step_images, step_rows;
  i32 is_split;  // A slot: each worker takes rows of its own.
  i32 operations;
  i32 memory, worker_bytes;  // A pointer, and a slot.
} sp_cascade_launch;

// ---- Routines that walk lines along one axis

typedef struct {
  i32 type;
  i32 pointers[3];
  sp_plan_axis along;
  sp_span across;  // At least one axis.
} sp_lines;

enum { OF_FACTORS, OF_TERMS, OF_SCANNED };

typedef struct {
  sp_lines lines;
  i32 is_maximum, is_reversed;  // A running maximum is of the terms.
} sp_scan_launch;

enum { OF_KEYS, OF_ORDER };
enum { SORT_SCRATCH_PER_KEY = 40, SORT_SCRATCH = 256 };

// Gives places `from` to `to` of the order, at the start of the result's line.
typedef struct {
  sp_lines lines;
  i32 is_descending, from, to;
} sp_sort_launch;

enum { OF_INDICES, OF_VALUES, OF_TARGET };

// What stays of the values that go to one place. Only a sum includes the old element.
typedef enum { KEEPS_LAST, KEEPS_SUM, KEEPS_LARGEST, KEEPS_SMALLEST } sp_scatter_mode;

typedef struct {
  sp_lines lines;
  i32 index_type, target_length, mode;
} sp_scatter_launch;

// ---- The rest

// Of contiguous bools. With no `result` it only counts, into the slot `count`.
typedef struct {
  i32 bools, result, count;
  sp_span dims;
} sp_nonzero_launch;

// Writes to the slot `found` the first integer outside [start, end), and to `is_inside` whether
// there was none. With NOT_PRESENT for that, `found` is just the first integer.
typedef struct {
  sp_lines lines;
  i32 start, end, is_inside, found;
} sp_index_reading_launch;

typedef struct {
  i32 pointer;
  sp_span dims;
} sp_dense_tensor;

typedef struct {
  i32 call;
  sp_span tensors;  // The operands, and then the results.
} sp_opaque_launch;
