// Tensor arrays, which Python's lists become in a loop.
#include "prim/formats/paddle/ops/arrays.h"

sp_dim sp_paddle_array_length(sp_function *f, const sp_arg *chunks) {
  sp_dim length = sp_size_of(f, 0);
  for (int i = 0; i < chunks->count; i++)
    length = sp_dim_add(length, sp_size(chunks->as.items[i].as.value, 0));
  return length;
}

sp_arg sp_paddle_with_chunk(const sp_arg *chunks, sp_value chunk) {
  sp_arg *items = SP_NEW(&chunk->function->arena, sp_arg, chunks->count + 1);
  for (int i = 0; i < chunks->count; i++) items[i] = chunks->as.items[i];
  items[chunks->count] = SP_ARG(chunk);
  return sp_list_arg(items, chunks->count + 1);
}

static sp_value joined(const sp_arg *chunks) {
  return SP_OP(chunks->as.items[0].as.value->function, "concat", sp_unnamed(*chunks));
}

sp_value sp_paddle_last_element(const sp_arg *chunks) {
  sp_value chunk = chunks->as.items[chunks->count - 1].as.value;
  if (!sp_holds(sp_dim_ge(sp_size(chunk, 0), 1))) chunk = joined(chunks);
  return SP_OP(chunk->function, "gather", SP_ARG(chunk), SP_ARG(-1));
}

// The array is always the first input.
static sp_paddle_value *array_of(const sp_paddle_node *node) {
  const sp_paddle_values *inputs = &node->op->inputs;
  if (!sp_paddle_has(node, "array") || !inputs->count || !inputs->items[0] ||
      inputs->items[0]->type.kind != SP_PADDLE_ARRAY)
    sp_paddle_reject(node, "its first input must be an array");
  return inputs->items[0]->storage;
}

static const sp_arg *filled_chunks(const sp_paddle_node *node) {
  const sp_paddle_value *array = array_of(node);
  if (array->in_loop) sp_paddle_refuse(node, "the whole of an array, in a loop that appends to it");
  if (!array->held.count) sp_paddle_reject(node, "the array is empty");
  return &array->held;
}

static void require_index(const sp_paddle_node *node, sp_value wanted, const char *note) {
  sp_value is_right = sp_equal(sp_paddle_scalar(node, "i", SP_I64), wanted);
  sp_check(node->f, sp_dim_eq(sp_size_from(sp_cast(is_right, SP_I64)), 1), note);
}

static sp_value create_array(const sp_paddle_node *node) {
  return sp_paddle_set_list(node, (sp_values){0});
}

static sp_value array_length(const sp_paddle_node *node) {
  const sp_paddle_value *array = array_of(node);
  return sp_paddle_flat(
      array->in_loop
          ? array->in_loop->length
          : sp_constant(node->f, SP_I64, SP_ARG(sp_paddle_array_length(node->f, &array->held))));
}

static sp_value array_read(const sp_paddle_node *node) {
  const sp_paddle_growth *growth = array_of(node)->in_loop;
  if (growth) {
    if (!growth->last) sp_paddle_refuse(node, "an array that is empty when its loop starts");
    require_index(node, sp_sub(growth->length, 1),
                  "a loop that appends to an array may read only its last element");
    return growth->last;
  }
  const sp_arg *chunks = filled_chunks(node);
  sp_value index = sp_paddle_scalar(node, "i", SP_I64);
  if (index->contents && sp_dim_is(sp_paddle_array_length(node->f, chunks), chunks->count)) {
    for (int i = 0; i < chunks->count && sp_dim_is(sp_size(chunks->as.items[i].as.value, 0), 1);
         i++) {
      if (sp_dim_is(index->contents[0], i))
        return sp_paddle_last_element(&(sp_arg){.count = i + 1, .as = chunks->as});
    }
  }
  return SP_BINARY("gather", joined(chunks), index);
}

static sp_value array_write(const sp_paddle_node *node) {
  sp_paddle_value *array = array_of(node);
  sp_paddle_growth *growth = array->in_loop;
  sp_value x = sp_paddle_tensor(node, "x");
  sp_paddle_result_type(node, 0);
  node->results[0] = array->held;
  if (growth) {
    require_index(node, growth->length, "a loop may only append to an array");
    growth->length = sp_add(growth->length, 1);
    growth->last = x;
    SP_PUSH(node->reader->arena, &growth->appended, x);
    return NULL;
  }
  sp_dim index = sp_paddle_size(node, "i"), length = sp_paddle_array_length(node->f, &array->held);
  if (array->held.count && sp_holds(sp_dim_lt(index, length))) {
    sp_value all =
        SP_OP(node->f, "scatter", SP_ARG(joined(&array->held)), SP_ARG(index), SP_ARG(x));
    return sp_paddle_set_list(node, sp_one_value(all));
  }
  sp_check(node->f, sp_dim_eq(index, length), "this write must append to the array");
  node->results[0] = sp_paddle_with_chunk(&array->held, sp_unsqueeze(x, 0));
  return NULL;
}

// Stacks the elements on the axis, or joins them along it.
static sp_value array_to_tensor(const sp_paddle_node *node) {
  const sp_arg *chunks = filled_chunks(node);
  bool stacks = sp_paddle_flag(node, "use_stack");
  sp_value *parts = SP_NEW(node->reader->arena, sp_value, chunks->count);
  int axis = 0;
  for (int i = 0; i < chunks->count; i++) {
    sp_value chunk = chunks->as.items[i].as.value;
    axis = sp_paddle_axis(node, "axis", chunk->rank - !stacks);
    parts[i] = sp_move_axis(chunk, 0, axis);
    if (!stacks)
      parts[i] = SP_OP(node->f, "flatten", SP_ARG(parts[i]), SP_ATTR("start_axis", axis),
                       SP_ATTR("stop_axis", axis + 1));
  }
  return sp_concat(parts, chunks->count, axis);
}

static const sp_paddle_rule rules[] = {
    {"create_array", "| dtype", .function = create_array},
    {"array_length", "array", .function = array_length},
    {"array_read", "array i", .function = array_read},
    {"slice_array_dense", "array i", .function = array_read},
    {"array_write", "array x i", .function = array_write},
    {"array_to_tensor", "array", .function = array_to_tensor},
};
SP_PADDLE_FAMILY(arrays, rules);
