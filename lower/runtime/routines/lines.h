// Walking the lines along one axis. Lines never meet, so no result depends on which of them are
// taken together.
#pragma once

#include "lower/runtime/routines/axes.h"
#include "lower/runtime/routines/elements.h"

typedef struct {
  const void *record;  // Starts with its sp_lines.
  flat_axes across;
  char *pointers[3];
  i64 bytes[3], length;
  i64 along[3], apart[3];  // Strides in elements: along a line, and from one line to the next.
} line_set;

static void read_lines(const sp_worker *w, const sp_lines *record, i64 first_bytes,
                       i64 second_bytes, line_set *set) {
  set->record = record;
  set->bytes[0] = first_bytes;
  set->bytes[1] = second_bytes;
  set->bytes[2] = type_bytes(record->type);
  set->length = w->slots[record->along.loop.extent];
  const sp_plan_axis *last = RECORDS(w, sp_plan_axis, record->across) + record->across.count - 1;
  for (int x = 0; x < 3; x++) {
    set->pointers[x] = pointer_at(w, record->pointers[x]);
    set->along[x] = w->slots[record->along.strides[x]];
    set->apart[x] = w->slots[last->strides[x]];
  }
  read_axes(w, record->across, set->bytes, &set->across, set->pointers);
}

// Evenly spaced lines, which are taken together.
typedef struct {
  i64 next, end, count;
  char *at[3];
} line_group;

// Whether memory is read in order by advancing many lines together.
INLINE int lie_side_by_side(const line_set *set, int x) {
  return last_extent(&set->across) > 1 &&
         greatest(set->apart[x], -set->apart[x]) < greatest(set->along[x], -set->along[x]);
}

// Workers that write to one cache line are slower than one alone, so lines whose results lie side
// by side are dealt out at least this many at a time.
INLINE i64 least_lines(const line_set *set) {
  return lie_side_by_side(set, 2) ? least(last_extent(&set->across), 64) : 1;
}

INLINE line_group share_of_lines(const line_set *set, int share, int shares) {
  const i64 count = set->across.count, fewest = least_lines(set);
  const i64 unit = fewest == 1 && count >= 16 * (i64)shares ? 16 : fewest;
  const i64 units = divide_up(count, unit);
  return (line_group){.next = share_start(units, share, shares) * unit,
                      .end = least(share_start(units, share + 1, shares) * unit, count)};
}

static int take_lines(const line_set *set, i64 most, line_group *group) {
  if (group->next >= group->end) return 0;
  const i64 in_row = last_extent(&set->across);
  group->count = least(group->end - group->next, most);
  if (set->across.rank > 1) group->count = least(group->count, in_row - group->next % in_row);
  for (int x = 0; x < 3; x++)
    group->at[x] = moved(set->pointers[x], offset_of(&set->across, x, group->next));
  group->next += group->count;
  return 1;
}

INLINE void share_lines(const sp_worker *w, const line_set *set, double operations_per_element,
                        sp_share_function *function) {
  double operations = (double)set->across.count * (double)set->length * operations_per_element;
  if (operations > 0)
    share_out(w, count_shares(w, operations, set->across.count / least_lines(set)), function, set);
}
