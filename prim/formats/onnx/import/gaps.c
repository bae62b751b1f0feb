// One message for everything in a model that symprim lacks.
#include "prim/formats/onnx/import/reader.h"

enum { MESSAGE_ROOM = 3900 };

void sp_onnx_note_gap(sp_onnx_reader *r, const char *cause, const char *place) {
  sp_onnx_gap *gap = sp_map_get_name(&r->gaps_by_cause, cause);
  if (!gap) {
    gap = SP_NEW(r->arena, sp_onnx_gap, 1);
    gap->cause = sp_arena_string(r->arena, cause);
    sp_map_set_name(r->arena, &r->gaps_by_cause, cause, gap);
    SP_PUSH(r->arena, &r->gaps, gap);
  }
  if (!gap->places.count || !sp_same_text(gap->places.items[gap->places.count - 1], place))
    SP_PUSH(r->arena, &gap->places, place);
}

static sp_text list_gaps(sp_onnx_reader *r, int most_places) {
  sp_text text = {r->arena};
  for (int i = 0; i < r->gaps.count && text.length <= MESSAGE_ROOM; i++) {
    const sp_onnx_gap *gap = r->gaps.items[i];
    sp_writef(&text, "%s%s (", i ? "; " : "", gap->cause);
    for (int j = 0; j < gap->places.count && j < most_places; j++)
      sp_writef(&text, "%s%s", j ? ", " : "", gap->places.items[j]);
    if (gap->places.count > most_places) {
      sp_writef(&text, most_places ? " and %d more" : "%d places", gap->places.count - most_places);
    }
    sp_write(&text, ")");
  }
  return text;
}

// Where the message is too long, each cause lists fewer of its places.
void sp_onnx_report_gaps(sp_onnx_reader *r) {
  if (!r->gaps.count) return;
  int most_places = 64;
  sp_text text = list_gaps(r, most_places);
  while (text.length > MESSAGE_ROOM && most_places) text = list_gaps(r, most_places /= 2);
  sp_fail(r->f->context, SP_ERROR_UNSUPPORTED, "not supported: %s", text.bytes);
}
