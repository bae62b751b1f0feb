// Sequences and optionals, which become tensors or nothing at all.
#include "prim/formats/onnx/import/reader.h"

static sp_arena *arena_of(const sp_onnx_node *node) { return node->reader->arena; }

static const sp_onnx_sequence *sequence_input(const sp_onnx_node *node) {
  const sp_onnx_binding given = sp_onnx_binding_of(node, 0);
  if (!given.sequence) sp_onnx_reject(node, "input 0 must be a sequence");
  return given.sequence;
}

// NULL, and the node is left out, if the loop around it must first carry the whole sequence.
static const sp_onnx_sequence *readable_input(const sp_onnx_node *node) {
  const sp_onnx_sequence *sequence = sequence_input(node);
  if (sp_onnx_can_read(sequence, 0)) return sequence;
  sp_onnx_skip(node);
  return NULL;
}

static void give(const sp_onnx_node *node, const sp_onnx_sequence *sequence) {
  sp_onnx_set_binding(node, 0, (sp_onnx_binding){.sequence = sequence});
}

static void give_run(const sp_onnx_node *node, sp_onnx_run run) {
  sp_onnx_sequence *sequence = sp_onnx_first_runs(arena_of(node), NULL, 0);
  sp_onnx_add_run(arena_of(node), sequence, run);
  give(node, sequence);
}

static void give_elements(const sp_onnx_node *node, sp_values elements) {
  sp_onnx_sequence *sequence = sp_onnx_first_runs(arena_of(node), NULL, 0);
  for (int i = 0; i < elements.count; i++)
    sp_onnx_add_run(arena_of(node), sequence, (sp_onnx_run){SP_RUN_ONE, elements.items[i]});
  give(node, sequence);
}

static void empty(const sp_onnx_node *node) {
  sp_onnx_ignore(node, "dtype");
  give_elements(node, (sp_values){0});
}

static void construct(const sp_onnx_node *node) { give_elements(node, sp_onnx_all_inputs(node)); }

static sp_dim length_of(const sp_onnx_node *node, const sp_onnx_sequence *sequence) {
  sp_dim length = sp_size_of(node->f, 0);
  for (int i = 0; i < sequence->count; i++)
    length = sp_dim_add(length, sp_onnx_run_length(sequence->items[i]));
  return length;
}

static void length(const sp_onnx_node *node) {
  const sp_onnx_sequence *sequence = readable_input(node);
  if (sequence)
    sp_onnx_set_output(node, 0, sp_constant(node->f, SP_I64, SP_ARG(length_of(node, sequence))));
}

// A position from the front, of which there are `spare` more than elements.
static sp_dim checked_position(const sp_onnx_node *node, const sp_onnx_sequence *sequence,
                               sp_dim position, int spare) {
  sp_dim count = length_of(node, sequence);
  sp_check(node->f,
           sp_dim_and(sp_dim_ge(position, sp_dim_sub(0, count)),
                      sp_dim_lt(position, sp_dim_add(count, spare))),
           "the position is outside the sequence");
  return sp_dim_select(sp_dim_lt(position, 0), sp_dim_add(position, count), position);
}

// The run that starts at the position, where it is a single element or the end. Otherwise -1.
static int run_at(const sp_onnx_sequence *sequence, sp_dim position, bool must_be_single) {
  for (int i = 0; i <= sequence->count; i++) {
    const bool is_single = i < sequence->count && sequence->items[i]->kind == SP_RUN_ONE;
    if ((is_single || !must_be_single) && sp_holds(sp_dim_eq(position, 0))) return i;
    if (i < sequence->count)
      position = sp_dim_sub(position, sp_onnx_run_length(sequence->items[i]));
  }
  return -1;
}

static sp_value joined_element(const sp_onnx_run *run, sp_dim position) {
  if (run->step) {
    sp_dim start = sp_dim_mul(position, run->step);
    return sp_slice(run->data, run->axis, start, sp_dim_add(start, run->step));
  }
  sp_dim ends[2];
  for (int i = 0; i < 2; i++) {
    sp_value before = sp_slice(run->sizes, 0, NULL, sp_dim_add(position, i));
    ends[i] = sp_size_from(sp_sum(before, SP_AXIS(0), false));
  }
  return sp_slice(run->data, run->axis, ends[0], ends[1]);
}

static void at(const sp_onnx_node *node) {
  const sp_onnx_sequence *sequence = readable_input(node);
  if (!sequence) return;
  sp_dim position = checked_position(node, sequence, sp_onnx_size(node, 1), 0);
  const int single = run_at(sequence, position, true);
  if (single >= 0) {
    sp_onnx_set_output(node, 0, sequence->items[single]->data);
  } else if (sequence->count == 1 && sequence->items[0]->kind == SP_RUN_JOINED) {
    sp_onnx_set_output(node, 0, joined_element(sequence->items[0], position));
  } else {
    sp_value row = SP_OP(node->f, "get_slice", SP_ARG(sp_onnx_stack_runs(sequence, 0)),
                         SP_ATTR("index", position));
    sp_onnx_set_output(node, 0, sp_reshape(row, sp_remove_dim(sp_shape_of(row), 0)));
  }
}

// Puts `element`, if any, in the place of `removed` elements, which are 0 or 1.
static void splice(const sp_onnx_node *node, const sp_onnx_sequence *sequence, sp_dim position,
                   int removed, sp_value element) {
  sp_arena *arena = arena_of(node);
  const int run = run_at(sequence, position, removed);
  sp_onnx_sequence *result = sp_onnx_first_runs(arena, sequence, run < 0 ? 0 : run);
  sp_value all = run < 0 ? sp_onnx_stack_runs(sequence, 0) : NULL;
  if (all)
    sp_onnx_add_run(arena, result, (sp_onnx_run){SP_RUN_STACKED, sp_slice(all, 0, NULL, position)});
  if (element) sp_onnx_add_run(arena, result, (sp_onnx_run){SP_RUN_ONE, element});
  if (all) {
    sp_value rest = sp_slice(all, 0, sp_dim_add(position, removed), NULL);
    sp_onnx_add_run(arena, result, (sp_onnx_run){SP_RUN_STACKED, rest});
  }
  for (int i = run + removed; run >= 0 && i < sequence->count; i++)
    SP_PUSH(arena, result, sequence->items[i]);
  give(node, result);
}

static void insert(const sp_onnx_node *node) {
  sp_value element = sp_onnx_input(node, 1);
  const sp_onnx_sequence *sequence = sequence_input(node);
  if (!sp_onnx_optional(node, 2)) {
    sp_onnx_sequence *longer = sp_onnx_first_runs(arena_of(node), sequence, sequence->count);
    sp_onnx_add_run(arena_of(node), longer, (sp_onnx_run){SP_RUN_ONE, element});
    give(node, longer);
  } else if (readable_input(node)) {
    splice(node, sequence, checked_position(node, sequence, sp_onnx_size(node, 2), 1), 0, element);
  }
}

static void erase(const sp_onnx_node *node) {
  const sp_onnx_sequence *sequence = readable_input(node);
  if (!sequence) return;
  sp_dim position = sp_onnx_optional(node, 1) ? sp_onnx_size(node, 1) : sp_size_of(node->f, -1);
  splice(node, sequence, checked_position(node, sequence, position, 0), 1, NULL);
}

static void split(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_onnx_input(node, 0), sections = sp_onnx_optional(node, 1);
  const int axis = sp_onnx_axis_attr(node, 0, x->rank);
  const bool keeps_axis = sp_onnx_flag(node, "keepdims", true);
  if (!sections) {
    sp_value rows = sp_move_axis(x, axis, 0);
    give_run(node, (sp_onnx_run){SP_RUN_STACKED, keeps_axis ? sp_unsqueeze(rows, axis + 1) : rows});
  } else if (!sections->rank) {
    sp_dim step = sp_onnx_size(node, 1), size = sp_size(x, axis);
    sp_check(f, sp_dim_ge(step, 1), "the size of a part must be positive");
    sp_value left = SP_OP(f, "arange", SP_ATTR("start", size), SP_ATTR("end", 0),
                          SP_ATTR("step", sp_dim_sub(0, step)));
    give_run(node, (sp_onnx_run){SP_RUN_JOINED, x, sp_minimum(left, step), axis, step});
  } else {
    sp_dims sizes = sp_onnx_sizes(node, 1);
    for (int i = 0; i < sizes.count; i++) sp_require_size(f, sizes.items[i]);
    give_elements(node, SP_OPS(f, "split", SP_ARG(x), SP_ATTR("axis", axis),
                               SP_ATTR("sections", sp_dims_arg(f, sizes.items, sizes.count))));
  }
}

static sp_value concatenated(const sp_onnx_run *run, int axis) {
  if (run->kind == SP_RUN_ONE || (run->kind == SP_RUN_JOINED && run->axis == axis))
    return run->data;
  sp_value rows = sp_move_axis(sp_onnx_stack_runs(&(sp_onnx_sequence){&run, 1, 1}, 0), 0, axis);
  sp_shape shape = sp_with_dim(sp_shape_of(rows), axis, sp_count(rows, SP_AXES(axis, axis + 2)));
  return sp_reshape(rows, sp_remove_dim(shape, axis + 1));
}

static void concat(const sp_onnx_node *node) {
  const sp_onnx_sequence *sequence = readable_input(node);
  if (!sequence) return;
  if (!sequence->count) sp_onnx_reject(node, "the sequence is empty");
  const int64_t given = sp_onnx_required_int(node, "axis");
  if (sp_onnx_flag(node, "new_axis", false)) {
    sp_value all = sp_onnx_stack_runs(sequence, 0);
    sp_onnx_set_output(node, 0, sp_move_axis(all, 0, sp_onnx_axis(node, given, all->rank)));
    return;
  }
  sp_values parts = {0};
  int axis = 0;
  for (int i = 0; i < sequence->count; i++) {
    const sp_onnx_run *run = sequence->items[i];
    axis = sp_onnx_axis(node, given, run->data->rank - (run->kind == SP_RUN_STACKED));
    SP_PUSH(arena_of(node), &parts, concatenated(run, axis));
  }
  sp_onnx_set_output(node, 0, sp_concat(parts.items, parts.count, axis));
}

// ---- Optionals

static void optional(const sp_onnx_node *node) {
  sp_onnx_ignore(node, "type");
  const sp_onnx_binding given = sp_onnx_binding_of(node, 0);
  sp_onnx_set_binding(node, 0, given.is_left_out ? (sp_onnx_binding){.is_empty = true} : given);
}

static sp_value has_element(const sp_onnx_node *node) {
  const sp_onnx_binding given = sp_onnx_binding_of(node, 0);
  if (given.is_present) return given.is_present;
  return sp_constant(node->f, SP_BOOL, sp_bool_arg(!given.is_empty && !given.is_left_out));
}

static void get_element(const sp_onnx_node *node) {
  sp_onnx_binding given = sp_onnx_binding_of(node, 0);
  if (given.is_empty || given.is_left_out) sp_onnx_reject(node, "the optional is empty");
  if (given.is_present) sp_onnx_require(given.is_present, true, "the optional must not be empty");
  given.is_present = NULL;
  sp_onnx_set_binding(node, 0, given);
}

static const sp_onnx_op ops[] = {
    {"ConcatFromSequence", .list_rule = concat, .since = 11},
    {"Optional", .list_rule = optional, .since = 15},
    {"OptionalGetElement", .list_rule = get_element, .since = 15},
    {"OptionalHasElement", has_element, .since = 15},
    {"SequenceAt", .list_rule = at, .since = 11},
    {"SequenceConstruct", .list_rule = construct, .since = 11},
    {"SequenceEmpty", .list_rule = empty, .since = 11},
    {"SequenceErase", .list_rule = erase, .since = 11},
    {"SequenceInsert", .list_rule = insert, .since = 11},
    {"SequenceLength", .list_rule = length, .since = 11},
    {"SplitToSequence", .list_rule = split, .since = 11},
};
SP_ONNX_FAMILY(sequences, ops);
