// Inputs, results, lists of tensors and copies.
#include "prim/formats/paddle/rules.h"

static void require_main(const sp_paddle_node *node) {
  if (node->f != node->reader->main) sp_paddle_reject(node, "it must not be in a branch or a loop");
}

// Paddle's dynamic dims have no names, so axis 0 of the input `x` gets the symbol `x_0`.
static sp_value data(const sp_paddle_node *node) {
  sp_function *f = node->f;
  require_main(node);
  const char *name = sp_paddle_text(node, "name");
  const sp_paddle_type *declared = sp_paddle_result_type(node, 0);
  if (declared->kind != SP_PADDLE_TENSOR) sp_paddle_refuse(node, "an input that is no tensor");
  if (sp_find_input(f, name)) sp_paddle_reject(node, "'%s' is defined twice", name);
  sp_type type = {declared->tensor.dtype};
  for (int axis = 0; axis < declared->tensor.rank; axis++) {
    int64_t size = declared->tensor.shape[axis];
    const char *symbol = sp_format(&f->arena, "%s_%d", name, axis);
    sp_append_dim(&type.shape,
                  size < 0 ? sp_new_symbol(&f->shapes, symbol, false, 0) : sp_size_of(f, size));
  }
  return sp_add_parameter(f, name, &type);
}

static sp_value fetch(const sp_paddle_node *node) {
  sp_paddle_reader *r = node->reader;
  require_main(node);
  sp_value x = sp_paddle_tensor(node, "x");
  const char *name = sp_paddle_text(node, "name");
  int64_t place = sp_paddle_int(node, "col");
  if (place < 0 || place >= r->program.block->ops.count)
    sp_paddle_reject(node, "there is no result %lld", (long long)place);
  while (r->results.count <= place) SP_PUSH(r->arena, &r->results, (sp_arg){0});
  if (r->results.items[place].name)
    sp_paddle_reject(node, "result %lld is fetched twice", (long long)place);
  r->results.items[place] = SP_ATTR(name, x);
  return x;
}

static sp_value combine(const sp_paddle_node *node) {
  sp_values items = {0};
  for (int i = 0; i < node->op->inputs.count; i++) {
    if (node->args.items[i].kind != SP_ARG_VALUE)
      sp_paddle_reject(node, "input %d must be a tensor", i);
    SP_PUSH(node->reader->arena, &items, node->args.items[i].as.value);
  }
  return sp_paddle_set_list(node, items);
}

static sp_value take_apart(const sp_paddle_node *node) {
  return sp_paddle_set_all(node, sp_paddle_tensors(node, "list"));
}

static sp_value take_item(const sp_paddle_node *node) {
  sp_values items = sp_paddle_tensors(node, "list");
  int64_t index = sp_paddle_int(node, "index");
  if (index < 0 || index >= items.count)
    sp_paddle_reject(node, "the list has no item %lld", (long long)index);
  return items.items[index];
}

// `detach` is this op, with a result that stops gradients.
static sp_value share_data(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  bool detaches = sp_is_float(sp_paddle_dtype(node)) && node->op->results.items[0]->stops_gradient;
  return detaches ? sp_stop_gradient(x) : x;
}

static sp_value assertion(const sp_paddle_node *node) {
  sp_value holds = sp_paddle_scalar(node, "cond", SP_I64);
  sp_check(node->f, sp_dim_ne(sp_size_from(holds), 0), "an assertion failed");
  return NULL;
}

static const sp_paddle_rule rules[] = {
    {"data", "| shape dtype", .function = data},
    {"feed", "| col", .function = data},
    {"fetch", "x", .function = fetch},
    {"builtin.combine", "...", .function = combine},
    {"builtin.split", "list", .function = take_apart},
    {"builtin.slice", "list", .function = take_item},
    {"assign", "x", "x"},
    {"assign_out", "x output | output", "x"},
    {"memcpy", "x | dst_place_type", "x"},
    {"share_data", "x", .function = share_data},
    {"assert", "cond data | data summarize", .function = assertion},
};
SP_PADDLE_FAMILY(structure, rules);
