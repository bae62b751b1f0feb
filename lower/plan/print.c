// A plan's instructions as text, for `symprim lower --after plan`.
#include "lower/plan/planner.h"

static const char *slot_text(const sp_planner *p, int slot) {
  if (slot == PLAN_WORKERS_SLOT) return "workers";
  if (!p->is_constant.items[slot]) return sp_format(p->arena, "s%d", slot);
  return p->slots.items[slot] == PLAN_NO_VALUE
             ? "undefined"
             : sp_format(p->arena, "%lld", (long long)p->slots.items[slot]);
}

static void write_check(sp_text *text, const sp_planner *p, const sp_plan_instruction *i) {
  const sp_plan_message *message = &p->messages.items[i->b];
  const int *value = p->words.items + message->values.first;
  sp_text filled = {p->arena};
  for (const char *at = message->text; *at; at++) {
    if (*at == 1) sp_writef(&filled, "{%s}", slot_text(p, *value++));
    if (*at != 1) sp_write_bytes(&filled, at, 1);
  }
  sp_writef(text, "check %s, or ", slot_text(p, i->a));
  sp_write_quoted(text, sp_text_string(&filled));
}

static void write_launch(sp_text *text, const sp_planner *p, int index) {
  const sp_launch_note *note = &p->notes.items[index];
  const void *record = p->words.items + p->launches.items[index].record;
  if (p->launches.items[index].routine == ROUTINE_INDEX_READING) {
    const sp_index_reading_launch *reading = record;
    if (reading->is_inside != NOT_PRESENT) sp_writef(text, "s%d, ", reading->is_inside);
    sp_writef(text, "s%d = ", reading->found);
  } else if (p->launches.items[index].routine == ROUTINE_NONZERO) {
    const sp_nonzero_launch *nonzero = record;
    if (nonzero->result == NOT_PRESENT) sp_writef(text, "s%d = ", nonzero->count);
  }
  sp_writef(text, "launch %s %d%s%s", note->kind, note->number, *note->sources ? "  # " : "",
            note->sources);
}

void sp_print_plan(sp_text *text, const sp_planner *p) {
  static const char *const names[] = {[PLAN_ADD] = "add",
                                      [PLAN_MUL] = "mul",
                                      [PLAN_FLOOR_DIV] = "floor_div",
                                      [PLAN_MOD] = "mod",
                                      [PLAN_MIN] = "min",
                                      [PLAN_MAX] = "max",
                                      [PLAN_BROADCAST] = "broadcast",
                                      [PLAN_EQUAL] = "equal",
                                      [PLAN_LESS] = "less",
                                      [PLAN_AND] = "and",
                                      [PLAN_OR] = "or",
                                      [PLAN_FIRST] = "first_defined",
                                      [PLAN_IF] = "only_if"};
  for (const sp_plan_instruction *i = p->instructions.items;
       i < p->instructions.items + p->instruction_count; i++) {
    switch (i->op) {
      case PLAN_INPUT_DIM:
        sp_writef(text, "s%d = dim %d of input %d", i->result, i->b, i->a);
        break;
      case PLAN_INPUT_ADDRESS: sp_writef(text, "s%d = address of input %d", i->result, i->a); break;
      case PLAN_CHECK: write_check(text, p, i); break;
      case PLAN_STAGE:
        sp_writef(text, "stage %d, with %s bytes of workspace", i->a,
                  slot_text(p, p->stages.items[i->a].bytes));
        break;
      case PLAN_COPY:
        sp_writef(text, "copy %s bytes to the result at s%d", slot_text(p, i->b), i->result);
        break;
      case PLAN_LAUNCH: write_launch(text, p, i->a); break;
      default:
        sp_writef(text, "s%d = %s(%s, %s)", i->result, names[i->op], slot_text(p, i->a),
                  slot_text(p, i->b));
    }
    sp_write(text, "\n");
  }
}
