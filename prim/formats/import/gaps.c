#include "prim/formats/import/gaps.h"

#include "base/text.h"

// One thing that symprim lacks, and the parts of the model that need it.
struct sp_gap {
  const char *cause;
  const char *first_place;
  int count, last_visit;
};

enum { MESSAGE_ROOM = 3900 };

void sp_note_gap(sp_arena *arena, sp_gaps *gaps, const char *cause, const char *place, int visit) {
  struct sp_gap *gap = sp_map_get_name(&gaps->by_cause, cause);
  if (!gap) {
    gap = SP_NEW(arena, struct sp_gap, 1);
    *gap = (struct sp_gap){sp_arena_string(arena, cause), place, .last_visit = -1};
    sp_map_set_name(arena, &gaps->by_cause, cause, gap);
    SP_PUSH(arena, gaps, gap);
  }
  gap->count += gap->last_visit != visit;
  gap->last_visit = visit;
}

// Several causes get a line each.
static sp_text list_gaps(sp_arena *arena, const sp_gaps *gaps, bool with_places) {
  sp_text text = {arena};
  for (int i = 0; i < gaps->count && text.length <= MESSAGE_ROOM; i++) {
    const struct sp_gap *gap = gaps->items[i];
    sp_writef(&text, "%s%s (%d use%s", gaps->count > 1 ? "\n  " : " ", gap->cause, gap->count,
              gap->count > 1 ? "s" : "");
    if (with_places)
      sp_writef(&text, ", %sat %s", gap->count > 1 ? "first " : "", gap->first_place);
    sp_write(&text, ")");
  }
  return text;
}

// A message that would be too long leaves out the places, and keeps the causes.
void sp_report_gaps(sp_arena *arena, const sp_gaps *gaps) {
  if (!gaps->count) return;
  sp_text text = list_gaps(arena, gaps, true);
  if (text.length > MESSAGE_ROOM) text = list_gaps(arena, gaps, false);
  sp_fail(arena->context, SP_ERROR_UNSUPPORTED, "not supported:%s", text.bytes);
}
