// Scan. In opset 8 every input has a batch axis first, which is one more loop around it.
#include "prim/formats/onnx/import/subgraph.h"

static int64_t entry_of(const sp_onnx_node *node, const char *name, int index, int count) {
  sp_onnx_ints list = sp_onnx_int_list(node, name);
  if (list.count && list.count != count) sp_onnx_reject(node, "'%s' needs %d entries", name, count);
  return list.count ? list.items[index] : 0;
}

static sp_value flipped_if(sp_value x, int axis, bool flips) {
  return flips ? sp_flip(x, SP_AXIS(axis)) : x;
}

// The steps come first, after any batch axis, and in the order of the trips.
static sp_value scanned_input(const sp_onnx_node *node, sp_value x, int index, int count) {
  if (node->opset < 9) {
    if (x->rank < 2) sp_onnx_reject(node, "a scanned input must have rank 2 or more");
    return flipped_if(x, 1, entry_of(node, "directions", index, count));
  }
  const int axis = sp_onnx_axis(node, entry_of(node, "scan_input_axes", index, count), x->rank);
  return flipped_if(sp_move_axis(x, axis, 0), 0,
                    entry_of(node, "scan_input_directions", index, count));
}

static sp_value stacked_output(const sp_onnx_node *node, sp_value y, int index, int count) {
  if (node->opset < 9) return y;
  y = flipped_if(y, 0, entry_of(node, "scan_output_directions", index, count));
  return sp_move_axis(
      y, 0, sp_onnx_axis(node, entry_of(node, "scan_output_axes", index, count), y->rank));
}

// Marks the carried dims that the body changes, and returns whether there were no new ones.
static bool is_settled(const sp_onnx_body *body, sp_slots slots, int carries) {
  bool settled = true;
  for (int i = 0; i < carries; i++) {
    sp_value before = body->scope.f->parameters.items[i], after = body->outputs[i].value;
    for (int axis = 0; axis < before->rank && before->rank == after->rank; axis++) {
      if (sp_same_dim(before->dims[axis], after->dims[axis])) continue;
      settled &= (slots.items[i].varying & SP_AXIS(axis)) != 0;
      slots.items[i].varying |= SP_AXIS(axis);
    }
  }
  return settled;
}

// NULL if something in it was refused. The last slot is the trip's number.
static sp_function *read_body(const sp_onnx_captures *captures, const SpOnnx__Graph *graph,
                              sp_slots slots, int carries) {
  const sp_onnx_node *node = captures->node;
  for (;;) {
    sp_onnx_body body = sp_onnx_open_body(captures, "scan_body", slots, NULL);
    sp_function *f = body.scope.f;
    sp_onnx_binding *inputs = SP_NEW(node->reader->arena, sp_onnx_binding, slots.count);
    for (int i = 0; i < slots.count; i++) inputs[i].value = f->parameters.items[i];
    if (!sp_onnx_read_body(&body, graph, inputs, inputs[slots.count - 1].value)) return NULL;
    for (size_t i = 0; i < graph->n_output; i++) {
      if (!body.outputs[i].value || body.outputs[i].is_present)
        sp_onnx_reject(node, "output %zu of its body must be a tensor", i);
      sp_add_result(f, body.outputs[i].value);
    }
    if (is_settled(&body, slots, carries)) return f;
    sp_discard_body(f);
  }
}

// Scans each sample of the first `batched` operands by itself.
static sp_values apply_to_batch(sp_function *f, const sp_loop *inner, sp_values operands,
                                int batched) {
  sp_function *body = sp_open_scope(f, "scan_sample", sp_slots_for(operands, 0, batched)).f;
  sp_values results = sp_apply_loop(body, inner, body->parameters);
  for (int i = 0; i < results.count; i++) sp_add_result(body, results.items[i]);
  results = sp_apply_loop(f, &(sp_loop){body, .scanned = batched}, operands);
  sp_discard_body(body);
  return results;
}

static void scan(const sp_onnx_node *node) {
  sp_function *f = node->f;
  const SpOnnx__Graph *graph = sp_onnx_graph(node, "body");
  const int has_batch = node->opset < 9, count = node->inputs.count - has_batch;
  const int64_t scanned = sp_onnx_required_int(node, "num_scan_inputs");
  if (scanned < 1 || scanned > count)
    sp_onnx_reject(node, "'num_scan_inputs' does not fit its inputs");
  sp_loop loop = {.carries = count - (int)scanned, .scanned = (int)scanned + 1};
  const int stacked = (int)graph->n_output - loop.carries;
  if ((int)graph->n_input != count || stacked < 0)
    sp_onnx_reject(node, "its body must have %d inputs, and %d outputs or more", count,
                   loop.carries);
  sp_values operands = {0};
  sp_slots slots = {0};
  for (int i = 0; i < count; i++) {
    sp_value x = sp_onnx_ranked_input(node, has_batch + i, has_batch, SP_MAX_RANK);
    if (i >= loop.carries) x = scanned_input(node, x, i - loop.carries, (int)scanned);
    sp_slot slot = {{x->dtype}, .name = graph->input[i]->name};
    sp_append_dims(&slot.type.shape, x, has_batch + (i >= loop.carries), x->rank);
    SP_PUSH(&f->arena, &operands, x);
    SP_PUSH(&f->arena, &slots, slot);
  }
  SP_PUSH(&f->arena, &slots, (sp_slot){{SP_I64}});
  SP_PUSH(&f->arena, &operands,
          // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): one is scanned
          SP_OP(f, "arange", SP_ATTR("end", sp_size(operands.items[count - 1], has_batch))));
  const sp_onnx_captures captures = sp_onnx_find_captures(node);
  for (int i = 0; i < captures.tensors.count; i++)
    SP_PUSH(&f->arena, &operands, captures.tensors.items[i]);
  loop.body = read_body(&captures, graph, slots, loop.carries);
  if (!loop.body) {
    sp_onnx_skip(node);
    return;
  }
  const sp_values results =
      has_batch ? apply_to_batch(f, &loop, operands, count) : sp_apply_loop(f, &loop, operands);
  sp_discard_body(loop.body);
  for (int i = 0; i < results.count; i++) {
    sp_value y = results.items[i];
    sp_onnx_set_output(node, i,
                       i < loop.carries ? y : stacked_output(node, y, i - loop.carries, stacked));
  }
}

static const sp_onnx_op ops[] = {{"Scan", .list_rule = scan, .since = 8}};
SP_ONNX_FAMILY(scan, ops);
