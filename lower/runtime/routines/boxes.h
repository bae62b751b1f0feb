// Calling a kernel on part of its loops. A kernel takes a box, which is a range for each loop, so
// it never divides; a range of flat positions is cut into a few boxes here.
#pragma once

#include "lower/runtime/routines/elements.h"
#include "lower/runtime/vector/transpose.h"
#include "lower/runtime/worker.h"

// After the loops' own bounds come one for each pass, and one for what is stored once a row.
enum { MOST_BOUNDS = MOST_LOOPS + MOST_TOTALS + 2 };

// A kernel with its arguments, as one worker calls it.
typedef struct {
  const sp_worker *worker;
  const sp_kernel_launch *record;
  sp_kernel_function *function;
  sp_kernel_call call;
  int rank;
  i64 start[MOST_LOOPS], end[MOST_LOOPS];     // The whole of each loop,
  i64 first[MOST_BOUNDS], last[MOST_BOUNDS];  // and the box.
  sp_total identities[MOST_TOTALS], totals[MOST_TOTALS];
  char *pointers[MOST_POINTERS];
  i64 sizes[MOST_SIZES];
} open_kernel;

INLINE sp_total identity_of(sp_reduction r) {
  if (is_real(r.type))
    return (sp_total){r.combiner == COMBINE_MAX ? -__builtin_inf() : r.combiner == COMBINE_MUL};
  i64 lowest = r.type == TYPE_I32 ? -__INT32_MAX__ - 1 : -__INT64_MAX__ - 1;
  return (sp_total){.integer = r.combiner == COMBINE_MAX ? lowest : r.combiner == COMBINE_MUL};
}

// The first loop along a row has a bound for each pass.
INLINE void bound_pass(open_kernel *k, int pass, i64 first, i64 last) {
  k->first[k->rank + pass] = first;
  k->last[k->rank + pass] = last;
}

// The last loop takes over each one around it that every access passes through in order.
static void merge_loops(open_kernel *k) {
  const i64 *const slots = k->worker->slots;
  const sp_span list = k->record->strides;
  const int last = k->rank - 1;
  for (int loop = last - 1; loop >= 0; loop--) {
    const i32 *strides = k->worker->words + list.first;
    for (int i = 0; i < list.count && k->end[loop] != 1; i += k->rank) {
      if ((u64)slots[strides[i + loop]] != (u64)slots[strides[i + last]] * (u64)k->end[last])
        return;
    }
    k->last[last] = k->end[last] *= k->end[loop];
    k->last[loop] = k->end[loop] = 1;
  }
}

static void open_loops(open_kernel *k, const sp_worker *w, const sp_kernel_launch *record) {
  const sp_plan_loop *loops = RECORDS(w, sp_plan_loop, record->loops);
  k->worker = w;
  k->record = record;
  k->rank = record->loops.count;
  for (int loop = 0; loop < k->rank; loop++) {
    k->first[loop] = k->start[loop] = loop_first(w, loops[loop]);
    k->last[loop] = k->end[loop] = loop_last(w, loops[loop]);
  }
  if (record->strides.count) merge_loops(k);
}

static void open_arguments(open_kernel *k) {
  const sp_worker *w = k->worker;
  const sp_kernel_launch *record = k->record;
  const sp_plan_kernel *kernel = &w->run->plan->kernels[record->kernel];
  const i32 *pointers = w->words + record->pointers.first, *sizes = w->words + record->sizes.first;
  for (int i = 0; i < record->pointers.count; i++) k->pointers[i] = pointer_at(w, pointers[i]);
  for (int i = 0; i < record->sizes.count; i++) k->sizes[i] = w->slots[sizes[i]];
  for (int i = 0; i < record->totals.count; i++)
    k->identities[i] = identity_of(RECORDS(w, sp_row_total, record->totals)[i].reduction);
  for (int pass = 0; pass < record->passes; pass++)
    bound_pass(k, pass, k->start[record->outer_loops], k->end[record->outer_loops]);
  bound_pass(k, record->passes, 0, 1);
  k->function = kernel->function;
  k->call = (sp_kernel_call){.code = kernel->code,
                             .pointers = k->pointers,
                             .sizes = k->sizes,
                             .first = k->first,
                             .last = k->last,
                             .totals_in = k->identities,
                             .totals_out = k->totals,
                             .scratch = w->scratch};
}

INLINE i64 count_positions(const open_kernel *k, int from, int to) {
  i64 count = 1;
  for (int loop = from; loop < to; loop++) count *= k->end[loop] - k->start[loop];
  return count;
}

// ---- Staged accesses

// The part of a staged access's memory that the box covers.
INLINE word_matrix staged_memory(const open_kernel *k, const sp_staged_access *access) {
  const sp_worker *w = k->worker;
  const i32 *strides = w->words + access->strides.first;
  i64 offset = 0;
  for (int loop = 0; loop < k->rank; loop++) offset += k->first[loop] * w->slots[strides[loop]];
  return (word_matrix){(word *)moved(pointer_at(w, access->memory), 4 * offset),
                       w->slots[strides[k->rank - 2]], w->slots[strides[k->rank - 1]]};
}

static void run_staged_tile(open_kernel *k) {
  const sp_worker *w = k->worker;
  const sp_staged_access *staged = RECORDS(w, sp_staged_access, k->record->staged);
  const i64 top = k->first[k->rank - 2], rows = k->last[k->rank - 2] - top;
  const i64 left = k->first[k->rank - 1], columns = k->last[k->rank - 1] - left;
  word_matrix copies[MOST_STAGED];
  for (int i = 0; i < k->record->staged.count; i++) {
    char *copy = pointer_at(w, w->words[k->record->pointers.first + staged[i].kernel_pointer]);
    copies[i] = (word_matrix){(word *)copy, STAGED_STRIDE, 1};
    k->pointers[staged[i].kernel_pointer] = moved(copy, -4 * (top * STAGED_STRIDE + left));
    if (!staged[i].is_written)
      copy_words(copies[i], staged_memory(k, &staged[i]), rows, columns, SOURCE_IS_FAR);
  }
  k->function(&k->call);
  for (int i = 0; i < k->record->staged.count; i++) {
    if (staged[i].is_written)
      copy_words(staged_memory(k, &staged[i]), copies[i], rows, columns, TARGET_IS_FAR);
  }
}

static void copy_tile(open_kernel *k) {
  const sp_staged_access *copy = RECORDS(k->worker, sp_staged_access, k->record->copy);
  const i64 *first = k->first + k->rank - 2, *last = k->last + k->rank - 2;
  copy_words(staged_memory(k, &copy[1]), staged_memory(k, &copy[0]), last[0] - first[0],
             last[1] - first[1], SOURCE_IS_FAR);
}

typedef struct {
  void (*run)(open_kernel *k);
  i64 rows, columns;
} tiling;

// A plain transpose needs no kernel, unless the rows that it writes would evict each other. Without
// scratch, a thin tile can be longer.
static tiling choose_tiling(const open_kernel *k) {
  enum { ALIASING_WORDS = 512, AREA = STAGED_ROWS * STAGED_COLUMNS };
  const tiling staged = {run_staged_tile, STAGED_ROWS, STAGED_COLUMNS};
  if (!k->record->copy.count) return staged;
  const word_matrix to =
      staged_memory(k, RECORDS(k->worker, sp_staged_access, k->record->copy) + 1);
  const i64 rows = k->last[k->rank - 2] - k->first[k->rank - 2],
            columns = k->last[k->rank - 1] - k->first[k->rank - 1];
  if (least(rows, columns) >= MOST_LANES && greatest(to.row, to.column) % ALIASING_WORDS == 0)
    return staged;
  return (tiling){copy_tile, columns < MOST_LANES ? AREA / MOST_LANES : STAGED_ROWS,
                  rows < MOST_LANES ? AREA / MOST_LANES : STAGED_COLUMNS};
}

static void run_tiles(open_kernel *k, const tiling *t, int loop) {
  if (loop == k->rank) {
    t->run(k);
    return;
  }
  const i64 first = k->first[loop], last = k->last[loop];
  const i64 step = loop == k->rank - 1 ? t->columns : loop == k->rank - 2 ? t->rows : 1;
  for (i64 at = first; at < last; at += step) {
    k->first[loop] = at;
    k->last[loop] = least(at + step, last);
    run_tiles(k, t, loop + 1);
  }
  k->first[loop] = first;
  k->last[loop] = last;
}

// ---- Ranges

// Positions `begin` to `end`, in row-major order, of the loops `from` to `to`.
typedef struct {
  int from, to;
  i64 begin, end;
} flat_range;

// Sets the box to the largest one that starts at `begin`, and returns its count of positions.
static i64 take_box(open_kernel *k, flat_range r) {
  i64 rest = r.begin, inside = 1, left = r.end - r.begin, taken = 1;
  int is_open = 1;  // Every loop further in is taken whole.
  for (int loop = r.to - 1; loop >= r.from; loop--) {
    i64 extent = k->end[loop] - k->start[loop], at = rest, count = 1;
    if (loop > r.from && rest) at = rest % extent, rest /= extent;
    if (is_open) {
      count = (extent - at) * inside <= left ? extent - at : left / inside;
      taken = inside *= count;
      is_open = count == extent;
    }
    k->first[loop] = k->start[loop] + at;
    k->last[loop] = k->first[loop] + count;
  }
  return taken;
}

// Runs the kernel on the product of `count` ranges.
static void run_ranges(open_kernel *k, const flat_range *ranges, int count) {
  if (count) {
    for (flat_range r = *ranges; r.begin < r.end;) {
      r.begin += take_box(k, r);
      run_ranges(k, ranges + 1, count - 1);
    }
  } else if (k->record->staged.count) {
    const tiling chosen = choose_tiling(k);
    run_tiles(k, &chosen, 0);
  } else {
    k->function(&k->call);
  }
}
