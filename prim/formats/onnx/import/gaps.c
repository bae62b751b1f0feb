// One message for everything in a model that symprim lacks.
#include "prim/formats/onnx/import/reader.h"

enum { MESSAGE_ROOM = 3900 };

void sp_onnx_note_gap(sp_onnx_reader *r, const char *cause, const char *place) {
  sp_onnx_gap *gap = sp_map_get_name(&r->gaps_by_cause, cause);
  if (!gap) {
    gap = SP_NEW(r->arena, sp_onnx_gap, 1);
    *gap = (sp_onnx_gap){sp_arena_string(r->arena, cause), place, .last_visit = -1};
    sp_map_set_name(r->arena, &r->gaps_by_cause, cause, gap);
    SP_PUSH(r->arena, &r->gaps, gap);
  }
  gap->count += gap->last_visit != r->visit;
  gap->last_visit = r->visit;
}

// Several causes get a line each.
static sp_text list_gaps(sp_onnx_reader *r, bool with_places) {
  sp_text text = {r->arena};
  for (int i = 0; i < r->gaps.count && text.length <= MESSAGE_ROOM; i++) {
    const sp_onnx_gap *gap = r->gaps.items[i];
    sp_writef(&text, "%s%s (%d use%s", r->gaps.count > 1 ? "\n  " : " ", gap->cause, gap->count,
              gap->count > 1 ? "s" : "");
    if (with_places)
      sp_writef(&text, ", %sat %s", gap->count > 1 ? "first " : "", gap->first_place);
    sp_write(&text, ")");
  }
  return text;
}

// A message that would be too long leaves out the places, and keeps the causes.
void sp_onnx_report_gaps(sp_onnx_reader *r) {
  if (!r->gaps.count) return;
  sp_text text = list_gaps(r, true);
  if (text.length > MESSAGE_ROOM) text = list_gaps(r, false);
  sp_fail(r->f->context, SP_ERROR_UNSUPPORTED, "not supported:%s", text.bytes);
}
