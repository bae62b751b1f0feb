// A plan's instructions as text, for `symprim lower --after plan`.
#include "lower/plan/planner.h"
#include "lower/runtime/bodies.h"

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

static void write_instructions(sp_text *text, const sp_planner *p, const void *first, int count,
                               int depth);

static void write_bodies(sp_text *text, const sp_planner *p, const sp_control_launch *record,
                         int depth) {
  const bool is_branch = record->kind == CONTROL_COND;
  for (int i = 0; i <= is_branch; i++) {
    const sp_span checks = record->bodies[i].checks, rest = record->bodies[i].instructions;
    if (is_branch) sp_writef(text, "%*s%s:\n", 2 * depth + 2, "", i ? "otherwise" : "then");
    if (!is_branch && checks.count) sp_writef(text, "%*sin the first trip:\n", 2 * depth + 2, "");
    write_instructions(text, p, p->words.items + checks.first, checks.count, depth + 2);
    if (!is_branch) sp_writef(text, "%*sin each trip:\n", 2 * depth + 2, "");
    write_instructions(text, p, p->words.items + rest.first, rest.count, depth + 2);
  }
}

static void write_instructions(sp_text *text, const sp_planner *p, const void *first, int count,
                               int depth) {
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
  for (const sp_plan_instruction *i = first; count--; i++) {
    sp_writef(text, "%*s", 2 * depth, "");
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
      case PLAN_RESERVE:
        sp_writef(text, "s%d = room for %s bytes", i->result, slot_text(p, i->b));
        break;
      case PLAN_SCRATCH:
        sp_writef(text, "scratch at s%d, %s bytes each", i->a, slot_text(p, i->b));
        break;
      default:
        sp_writef(text, "s%d = %s(%s, %s)", i->result, names[i->op], slot_text(p, i->a),
                  slot_text(p, i->b));
    }
    sp_write(text, "\n");
    if (i->op == PLAN_LAUNCH && p->launches.items[i->a].routine == ROUTINE_CONTROL)
      write_bodies(text, p, (const void *)(p->words.items + p->launches.items[i->a].record), depth);
  }
}

void sp_print_plan(sp_text *text, const sp_planner *p) {
  write_instructions(text, p, p->instructions.items, p->instruction_count, 0);
}
