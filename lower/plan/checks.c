// What a plan checks, and the messages of those checks.
#include "lower/plan/planner.h"
#include "prim/eval/interpret.h"

// A byte 1 in a message stands for a value, so a user's own must not stay one.
static const char *plain(sp_arena *arena, const char *text) {
  char *copy = sp_arena_string(arena, text);
  for (char *at = copy; *at; at++) {
    if (*at == 1) *at = '?';
  }
  return copy;
}

static bool is_settled(const sp_planner *p, int condition) {
  return (p->is_constant.items[condition] && p->slots.items[condition] == 1) ||
         sp_map_get(&p->known_checks, &condition, sizeof condition);
}

static int add_message(sp_planner *p, const sp_origin *at, const char *text, sp_ints values) {
  SP_PUSH(p->arena, &p->messages,
          (sp_plan_message){text, at ? at->text_line : 0, at ? at->text_column : 0,
                            SP_ADD_RECORDS(p, values)});
  return p->messages.count - 1;
}

int sp_add_message(sp_planner *p, const sp_origin *at, const char *text) {
  return add_message(p, at, plain(p->arena, text), (sp_ints){0});
}

void sp_plan_check(sp_planner *p, int condition, const sp_origin *at, const char *text,
                   sp_ints values) {
  if (is_settled(p, condition)) return;
  sp_map_set(p->arena, &p->known_checks, &condition, sizeof condition, p);
  SP_PUSH(p->arena, &p->instructions,
          (sp_plan_instruction){
              .op = PLAN_CHECK, .a = condition, .b = add_message(p, at, text, values)});
}

// Ends the message with the values that explain `shown`.
static void check_showing(sp_planner *p, int condition, const sp_origin *at, const char *message,
                          sp_ints values, sp_dim shown) {
  if (is_settled(p, condition)) return;
  sp_text text = {p->arena};
  sp_write(&text, message);
  const sp_dims parts = sp_parts_to_show(p->arena, shown);
  for (int i = 0; i < parts.count; i++) {
    sp_writef(&text, "%s%s is \1", i ? ", " : "; here ",
              plain(p->arena, sp_dim_string(p->arena, parts.items[i])));
    SP_PUSH(p->arena, &values, sp_slot_for_dim(p, parts.items[i]));
  }
  sp_plan_check(p, condition, at, text.bytes, values);
}

static const int *read_input_dims(sp_planner *p, const sp_parameter_plan *plan) {
  int *slots = SP_NEW(p->arena, int, plan->dims.count);
  for (int i = 0; i < plan->dims.count; i++) {
    SP_PUSH(p->arena, &p->instructions,
            (sp_plan_instruction){PLAN_INPUT_DIM, slots[i] = sp_new_slot(p),
                                  plan->parameter.items[i], plan->axis.items[i]});
  }
  return slots;
}

void sp_plan_inputs(sp_planner *p) {
  const sp_function *f = p->g->f;
  const sp_parameter_plan plan = sp_solve_parameters(p->arena, f);
  for (int i = 0; i < f->parameters.count; i++)
    SP_PUSH(p->arena, &p->input_addresses, sp_new_slot(p));
  const int *dims = p->body ? sp_body_input_dims(p) : read_input_dims(p, &plan);
  for (int i = 0, value = 0; i < plan.solutions.count; i++) {
    const sp_solution s = plan.solutions.items[i];
    int rest = sp_slot_op(p, PLAN_ADD, dims[s.source], sp_slot_for_dim(p, sp_dim_sub(0, s.offset)));
    int found = sp_slot_op(p, PLAN_FLOOR_DIV, rest, sp_slot_for_dim(p, s.scale));
    if (found != dims[s.source]) found = sp_slot_at_least(p, found, 0);
    value = i && plan.solutions.items[i - 1].symbol == s.symbol
                ? sp_slot_op(p, PLAN_FIRST, value, found)
                : found;
    sp_set_symbol_slot(p, s.symbol, value);
  }
  for (int i = 0; i < plan.dims.count; i++) {
    const int wanted = sp_slot_for_dim(p, plan.dims.items[i]);
    int given = dims[i];
    if (wanted == given) continue;
    const char *message =
        sp_input_mismatch_message(p->arena, f, plan.parameter.items[i], plan.axis.items[i]);
    check_showing(p, sp_slot_op(p, PLAN_EQUAL, wanted, given), NULL,
                  sp_format(p->arena, "%s, but is \1", plain(p->arena, message)),
                  (sp_ints){&given, 1, 1}, plan.dims.items[i]);
  }
}

void sp_plan_stage_checks(sp_planner *p) {
  for (int i = 0; i < p->g->checks.count; i++) {
    if (p->g->checks.items[i].stage != p->stage) continue;
    const sp_node *node = p->g->checks.items[i].node;
    sp_dim condition = node->args[0].as.dim;
    check_showing(p, sp_slot_for_dim(p, condition), &node->origin,
                  plain(p->arena, sp_check_message(p->arena, node)), (sp_ints){0}, condition);
  }
}

// An empty dim counts as 1, so that no stride overflows either.
void sp_plan_size_limit(sp_planner *p, const sp_domain *domain, size_t element_size) {
  int elements = sp_slot_of(p, 1);
  for (int loop = 0; loop < domain->rank; loop++)
    elements = sp_slot_op(p, PLAN_MUL, elements,
                          sp_slot_at_least(p, sp_slot_for_dim(p, domain->extents[loop]), 1));
  const int fits = sp_slot_op(p, PLAN_LESS, elements,
                              sp_slot_of(p, SP_MAX_TENSOR_BYTES / (int64_t)element_size + 1));
  sp_plan_check(p, fits, NULL, "a tensor is past the limit of 2^46 bytes", (sp_ints){0});
}

void sp_plan_range_failure(sp_planner *p, const sp_def *check,
                           const sp_index_reading_launch *record) {
  int values[] = {record->found, record->start, record->end};
  const char *message = plain(p->arena, sp_check_message(p->arena, check->source));
  sp_plan_check(p, record->is_inside, &check->source->origin,
                sp_format(p->arena, "%s: \1 is not in range(\1, \1)", message),
                (sp_ints){values, SP_COUNT(values)});
}
