// Runs a cascade's members a few rows at a time. A step makes some rows of the last member's
// result. Going backward from those gives the rows that each window must hold, and so the rows that
// its writers must still do. Rows that the next step reads again slide to the window's start.
#pragma once

#include "lower/runtime/worker.h"

typedef struct {
  i64 first, last;
} row_range;

// One worker's place in an image, or in a few whole ones.
typedef struct {
  sp_worker worker;
  const sp_cascade_launch *record;
  char *memory;
  row_range images;
  row_range held[MOST_WINDOWS], wanted[MOST_WINDOWS];
  row_range done[MOST_CASCADED];  // By each member, in the last step.
} cascade;

static void slide_window(cascade *c, int number) {
  const i64 *const slots = c->worker.slots;
  const sp_window_record *window =
      RECORDS(&c->worker, sp_window_record, c->record->windows) + number;
  const i64 row = slots[window->row_bytes], rows = slots[window->rows];
  const i64 first = greatest(c->wanted[number].first - slots[window->spill], 0);
  const i64 last = least(c->wanted[number].last + slots[window->spill], rows);
  char *const memory = c->memory + slots[window->offset];
  row_range *held = &c->held[number];
  if (last - held->first > slots[window->room]) {
    if (first < held->last)
      __builtin_memmove(memory, memory + (first - held->first) * row,
                        (u64)((held->last - first) * row));
    held->first = first;
  }
  held->last = greatest(held->last, last);
  c->worker.windows[number] = moved(memory, -(c->images.first * rows + held->first) * row);
}

// Sets the rows that each member does in a step that makes `rows`.
static void plan_step(cascade *c, row_range rows) {
  const sp_worker *w = &c->worker;
  const i64 *const slots = w->slots;
  const sp_cascade_member *members = RECORDS(w, sp_cascade_member, c->record->members);
  const sp_window_record *windows = RECORDS(w, sp_window_record, c->record->windows);
  for (int i = c->record->members.count - 1; i >= 0; i--) {
    const sp_cascade_member *member = &members[i];
    if (member->window != NOT_PRESENT) {
      const row_range wanted = c->wanted[member->window];
      rows.first = greatest(wanted.first - slots[member->written.high], c->done[i].last);
      rows.last = least(wanted.last - slots[member->written.low], slots[member->rows]);
      if (wanted.first >= wanted.last || rows.first >= rows.last)
        rows.first = rows.last = c->done[i].last;
    }
    // A contraction needs its rows to follow one another.
    if (c->images.last - c->images.first > 1) rows = (row_range){0, slots[member->rows]};
    c->done[i] = rows;
    for (int j = 0; j < c->record->windows.count; j++) {
      const sp_window_record *window = &windows[j];
      if (window->reader != i) continue;
      c->wanted[j] = (row_range){0};
      if (rows.first == rows.last) continue;
      c->wanted[j].first = greatest(rows.first * window->stride + slots[window->read.low], 0);
      c->wanted[j].last = least((rows.last - 1) * window->stride + slots[window->read.high] + 1,
                                slots[window->rows]);
      slide_window(c, j);
    }
  }
}

static void run_step(cascade *c, row_range rows) {
  const sp_cascade_member *members = RECORDS(&c->worker, sp_cascade_member, c->record->members);
  i64 first[] = {c->images.first, 0}, last[] = {c->images.last, 0};
  plan_step(c, rows);
  sp_worker w = c->worker;
  w.tile_first = first;
  w.tile_last = last;
  for (int i = 0; i < c->record->members.count; i++) {
    first[c->record->row_loop] = c->done[i].first;
    last[c->record->row_loop] = c->done[i].last;
    if (c->done[i].first < c->done[i].last) launch(&w, members[i].launch);
  }
}

// A share is a range of the rows of all images.
static void run_cascade_share(const sp_worker *w, const void *data, int share, int shares) {
  const sp_cascade_launch *record = data;
  const i64 rows = w->slots[record->rows], all = w->slots[record->images] * rows;
  const i64 step = w->slots[record->step_rows], end = share_start(all, share + 1, shares);
  for (i64 at = share_start(all, share, shares); at < end;) {
    const i64 image = at / rows, top = at % rows, bottom = least(rows, top + end - at);
    const i64 whole = top ? 0 : least(w->slots[record->step_images], (end - at) / rows);
    cascade c = {
        .worker = *w,
        .record = record,
        .memory = pointer_at(w, record->memory) + w->number * w->slots[record->worker_bytes],
        .images = {image, image + greatest(whole, 1)}};
    for (i64 row = top; row < bottom; row += step)
      run_step(&c, (row_range){row, least(row + step, bottom)});
    at += (bottom - top) * greatest(whole, 1);
  }
}

// With too few rows to go round there is one step, and the workers share each member.
static void run_cascade(const sp_worker *w, const void *data) {
  enum { LEAST_PIECE_ROWS = 32 };
  const sp_cascade_launch *record = data;
  const i64 rows = w->slots[record->images] * w->slots[record->rows];
  const i64 most = w->slots[record->is_split] ? greatest(rows / LEAST_PIECE_ROWS, w->available) : 1;
  share_out(w, count_shares(w, (double)w->slots[record->operations], most), run_cascade_share,
            record);
}
