// Loop. It is a `scan` if its body never ends it early, and otherwise a `while`.
#include "prim/formats/onnx/import/subgraph.h"

// A value that the Loop carries. The body is read again whenever it shows that one of these needs
// more room: a dim that varies, a flag for an optional, or a sequence's whole content.
typedef struct {
  sp_onnx_binding start;
  sp_axes varying;
  bool is_read;  // A sequence that the body does not only append to. It is carried as a stack.
  // Among the loop's carries, or -1.
  int flag, tensor;
  // What the trips append to a sequence that is not read.
  sp_onnx_run appended;
  int joined, joined_sizes;  // Carries that grow, or -1.
  int output;                // A stacked output, or -1.
} carried;

typedef struct {
  const sp_onnx_node *node;
  const SpOnnx__Graph *graph;
  sp_onnx_captures captures;
  sp_value limit, go;  // `limit` is NULL if there is none.
  sp_dim trips;        // The limit, where it is known as a dim.
  carried *values;
  int count;
  // Of the last reading.
  sp_onnx_body body;
  sp_value index;
  sp_values starts, parameters, nexts, outputs;
} looping;

static sp_arena *arena_of(const looping *l) { return l->node->reader->arena; }
static sp_value truth(sp_function *f, bool value) {
  return sp_constant(f, SP_BOOL, sp_bool_arg(value));
}

static bool is_true(sp_value x) {
  sp_dim condition = sp_condition_of(x);
  return condition && sp_holds(condition);
}

// ---- Reading the body

static int add_start(looping *l, sp_slots *slots, sp_value x, sp_axes varying, const char *name) {
  SP_PUSH(arena_of(l), slots, (sp_slot){sp_type_of(x), varying, .name = name});
  SP_PUSH(arena_of(l), &l->starts, x);
  return l->starts.count - 1;
}

// The trip's number is the last of the body's own parameters.
static void open_body(looping *l) {
  sp_slots slots = {0};
  l->starts = l->nexts = l->outputs = (sp_values){0};
  for (int i = 0; i < l->count; i++) {
    carried *c = &l->values[i];
    sp_value x = c->is_read ? sp_onnx_stack_runs(c->start.sequence, 0) : c->start.value;
    if (c->is_read && !x)
      sp_onnx_refuse(l->node, "a sequence that starts empty, and that the body reads");
    c->flag = c->start.is_present ? add_start(l, &slots, c->start.is_present, 0, NULL) : -1;
    c->tensor = x ? add_start(l, &slots, x, c->varying, l->graph->input[2 + i]->name) : -1;
  }
  SP_PUSH(arena_of(l), &slots, (sp_slot){{SP_I64}, .name = l->graph->input[0]->name});
  l->body = sp_onnx_open_body(&l->captures, "loop_body", slots, NULL);
  const sp_value *parameters = l->body.scope.f->parameters.items;
  l->parameters = (sp_values){SP_COPY(arena_of(l), parameters, l->starts.count), l->starts.count,
                              l->starts.count};
  l->index = parameters[l->starts.count];
}

static sp_onnx_binding carried_inside(const looping *l, carried *c, bool *is_missed) {
  sp_onnx_binding inside = {.is_empty = c->start.is_empty};
  sp_value x = c->tensor < 0 ? NULL : l->parameters.items[c->tensor];
  if (c->flag >= 0) inside.is_present = l->parameters.items[c->flag];
  if (!c->start.sequence) {
    inside.value = x;
    return inside;
  }
  sp_onnx_sequence *sequence = sp_onnx_first_runs(arena_of(l), NULL, 0);
  sp_onnx_add_run(arena_of(l), sequence,
                  (sp_onnx_run){x ? SP_RUN_STACKED : SP_RUN_EARLIER, x, .is_missed = is_missed});
  inside.sequence = sequence;
  return inside;
}

// Some exporters declare the number and the condition as vectors of one element.
static sp_value as_declared(sp_value x, const SpOnnx__ValueInfo *input) {
  const SpOnnx__TensorType *type = input->type ? input->type->tensor_type : NULL;
  return type && type->shape && type->shape->n_dim == 1 ? sp_unsqueeze(x, 0) : x;
}

// Sizes that the body computes from the trip's number are expressions of it. The fact of its range
// must not keep it bound where no size needs that.
static sp_node *bind_index(looping *l) {
  sp_function *f = l->body.scope.f;
  sp_dim index = sp_size_from(l->index), fact = sp_dim_ge(index, 0);
  sp_dim trips = l->trips ? sp_dim_inside(&l->body.scope, l->trips) : NULL;
  if (trips && !sp_holds(sp_dim_le(trips, 0))) fact = sp_dim_and(fact, sp_dim_lt(index, trips));
  sp_assume(f, fact);
  return (sp_node *)f->body.items[f->body.count - 1];
}

static void drop_unless_bound(sp_function *body, sp_node *fact, sp_value index) {
  fact->has_effect = false;
  body->live.items = NULL;
  sp_nodes nodes = sp_live_nodes(body);
  for (int i = 0; i < nodes.count; i++)
    fact->has_effect |=
        nodes.items[i]->op == &sp_bind_statement && nodes.items[i]->operands.items[0] == index;
  body->live.items = NULL;
}

// ---- What the body shows. Each returns false if the body must be read again.

static bool fit_optional(looping *l, carried *c, sp_onnx_binding next) {
  sp_function *f = l->node->f;
  if (c->start.is_empty && !next.is_empty) {
    c->start = (sp_onnx_binding){.is_present = truth(f, false)};
    if (next.sequence) c->start.sequence = sp_onnx_first_runs(arena_of(l), NULL, 0);
    if (next.value)
      c->start.value =
          sp_onnx_filler(f, next.value->dtype, sp_onnx_shape_outside(&l->body, next.value));
    return false;
  }
  if (c->start.is_empty || c->flag >= 0 || (!next.is_empty && !next.is_present)) return true;
  c->start.is_present = truth(f, true);
  return false;
}

static bool fit_tensor(looping *l, carried *c, sp_value next) {
  sp_value before = l->parameters.items[c->tensor];
  if (next->rank != before->rank)
    sp_onnx_refuse(l->node, "a carried tensor whose rank changes from %d to %d", before->rank,
                   next->rank);
  const sp_axes known = c->varying;
  for (int axis = 0; axis < next->rank; axis++) {
    if (!sp_same_dim(before->dims[axis], next->dims[axis])) c->varying |= SP_AXIS(axis);
  }
  SP_PUSH(arena_of(l), &l->nexts, next);
  return c->varying == known;
}

static bool fit(looping *l, carried *c, sp_onnx_binding before, sp_onnx_binding next) {
  if (!fit_optional(l, c, next)) return false;
  if (c->start.is_empty) return true;
  if (c->flag >= 0) {
    SP_PUSH(arena_of(l), &l->nexts,
            next.is_present ? next.is_present : truth(l->body.scope.f, !next.is_empty));
  }
  if (next.is_empty) next = before;
  if (!next.sequence != !before.sequence)
    sp_onnx_reject(l->node, "its body turns a tensor into a sequence, or the reverse");
  if (!next.sequence) return fit_tensor(l, c, next.value);
  if (!c->is_read) {
    c->is_read = !next.sequence->count || next.sequence->items[0] != before.sequence->items[0];
    return !c->is_read;
  }
  if (!next.sequence->count) sp_onnx_refuse(l->node, "a sequence that the body empties");
  return fit_tensor(l, c, sp_onnx_stack_runs(next.sequence, 0));
}

typedef enum { IS_SETTLED, MUST_REPEAT, IS_SKIPPED } outcome;

static outcome read_body(looping *l, sp_node **index_fact) {
  for (int i = 0; i < l->count; i++) {
    if (l->values[i].is_read && !sp_onnx_can_read(l->values[i].start.sequence, 0))
      return IS_SKIPPED;
  }
  open_body(l);
  *index_fact = bind_index(l);
  bool *is_missed = SP_NEW(arena_of(l), bool, l->count);
  sp_onnx_binding *inputs = SP_NEW(arena_of(l), sp_onnx_binding, 2 + l->count);
  inputs[0].value = as_declared(l->index, l->graph->input[0]);
  inputs[1].value = as_declared(truth(l->body.scope.f, true), l->graph->input[1]);
  for (int i = 0; i < l->count; i++)
    inputs[2 + i] = carried_inside(l, &l->values[i], &is_missed[i]);
  bool is_whole = sp_onnx_read_body(&l->body, l->graph, inputs, l->index), is_settled = true;
  for (int i = 0; i < l->count && is_whole; i++) {
    const sp_onnx_sequence *next = l->body.outputs[1 + i].sequence;
    is_whole = !next || sp_onnx_can_read(next, !l->values[i].is_read);
  }
  for (int i = 0; i < l->count; i++) {
    l->values[i].is_read |= is_missed[i];
    is_settled &= !is_missed[i];
  }
  is_whole &= is_settled;
  for (int i = 0; i < l->count && is_whole; i++)
    is_settled &= fit(l, &l->values[i], inputs[2 + i], l->body.outputs[1 + i]);
  if (is_whole && is_settled) return IS_SETTLED;
  sp_discard_body(l->body.scope.f);
  return is_settled ? IS_SKIPPED : MUST_REPEAT;
}

// ---- Sequences that the trips append to

// Whether the dim may differ between trips. That of a broadcast settles in the first.
static bool is_ragged(const looping *l, sp_dim dim) {
  if (dim->from_data) return true;
  for (int i = 0; dim->symbol && i < l->parameters.count; i++) {
    const sp_axes varying = l->body.scope.slots.items[i].varying;
    for (int axis = 0; axis < l->parameters.items[i]->rank; axis++) {
      if (varying & SP_AXIS(axis) && l->parameters.items[i]->dims[axis] == dim) return true;
    }
  }
  for (int i = 0; i < dim->count && dim->kind != SP_DIM_BROADCAST; i++) {
    if (is_ragged(l, sp_operand(dim, i))) return true;
  }
  return false;
}

// The one ragged axis, or -1.
static int ragged_axis(const looping *l, sp_value x) {
  sp_axes axes = 0;
  for (int axis = 0; axis < x->rank; axis++)
    axes |= is_ragged(l, sp_size(x, axis)) ? SP_AXIS(axis) : 0;
  return __builtin_popcount(axes) == 1 ? __builtin_ctz(axes) : -1;
}

static int add_output(looping *l, sp_value x) {
  SP_PUSH(arena_of(l), &l->outputs, x);
  return l->outputs.count - 1;
}

// A new carry, to which each trip adds the piece.
static int add_joined(looping *l, sp_value piece, int axis) {
  sp_function *f = l->node->f;
  sp_shape shape = sp_with_dim(sp_onnx_shape_outside(&l->body, piece), axis, sp_size_of(f, 0));
  for (int i = 0; i < shape.rank; i++) {
    if (!shape.dims[i])
      sp_onnx_refuse(l->node, "a sequence whose elements differ along several axes");
  }
  sp_value so_far = sp_add_loose_parameter(piece->function, NULL, piece);
  SP_PUSH(arena_of(l), &l->starts, sp_onnx_filler(f, piece->dtype, shape));
  SP_PUSH(arena_of(l), &l->parameters, so_far);
  SP_PUSH(arena_of(l), &l->nexts, sp_concat((sp_value[]){so_far, piece}, 2, axis));
  return l->starts.count - 1;
}

static void collect(looping *l, carried *c, const sp_onnx_sequence *next) {
  c->joined = c->joined_sizes = c->output = -1;
  if (c->is_read || !next || next->count == 1) return;
  sp_onnx_run run = *next->items[1];
  if (next->count > 2) run = (sp_onnx_run){SP_RUN_STACKED, sp_onnx_stack_runs(next, 1)};
  const int axis = run.kind == SP_RUN_ONE ? ragged_axis(l, run.data) : run.axis;
  c->appended = (sp_onnx_run){run.kind, .axis = axis};
  if (run.kind == SP_RUN_JOINED) {
    c->joined = add_joined(l, run.data, axis);
    c->joined_sizes = add_joined(l, run.sizes, 0);
  } else if (run.kind == SP_RUN_ONE && axis >= 0) {
    c->joined = add_joined(l, run.data, axis);
    c->output =
        add_output(l, sp_constant(run.data->function, SP_I64, SP_ARG(sp_size(run.data, axis))));
  } else if (run.kind == SP_RUN_STACKED && is_ragged(l, sp_size(run.data, 0))) {
    c->joined = add_joined(l, run.data, 0);
  } else {
    c->output = add_output(l, run.data);
  }
}

static sp_onnx_run collected(const carried *c, const sp_value *carries, const sp_value *outputs) {
  sp_value output = c->output < 0 ? NULL : outputs[c->output];
  if (c->joined >= 0 && c->appended.kind != SP_RUN_STACKED) {
    return (sp_onnx_run){SP_RUN_JOINED, carries[c->joined],
                         output ? output : carries[c->joined_sizes], c->appended.axis};
  }
  if (!output) return (sp_onnx_run){SP_RUN_STACKED, carries[c->joined]};
  if (c->appended.kind == SP_RUN_ONE) return (sp_onnx_run){SP_RUN_STACKED, output};
  sp_shape shape = sp_with_dim(sp_shape_of(output), 1, sp_count(output, SP_AXES(0, 2)));
  return (sp_onnx_run){SP_RUN_STACKED, sp_reshape(output, sp_remove_dim(shape, 0))};
}

static sp_onnx_binding carried_after(const looping *l, const carried *c, const sp_value *carries,
                                     const sp_value *outputs) {
  sp_onnx_binding after = c->start;
  if (c->flag >= 0) after.is_present = carries[c->flag];
  if (after.value) after.value = carries[c->tensor];
  if (!after.sequence) return after;
  sp_onnx_sequence *all =
      sp_onnx_first_runs(arena_of(l), after.sequence, c->is_read ? 0 : after.sequence->count);
  if (c->is_read)
    sp_onnx_add_run(arena_of(l), all, (sp_onnx_run){SP_RUN_STACKED, carries[c->tensor]});
  if (c->joined >= 0 || c->output >= 0)
    sp_onnx_add_run(arena_of(l), all, collected(c, carries, outputs));
  after.sequence = all;
  return after;
}

// ---- The loop

static void append(sp_arena *arena, sp_values *all, const sp_value *more, int count) {
  for (int i = 0; i < count; i++) SP_PUSH(arena, all, more[i]);
}

// Gives the body these parameters, and then its captured ones.
static void finish_body(looping *l, sp_values parameters, sp_node *index_fact) {
  sp_function *body = l->body.scope.f;
  append(arena_of(l), &parameters, body->parameters.items + l->body.own, l->captures.tensors.count);
  append(arena_of(l), &l->starts, l->captures.tensors.items, l->captures.tensors.count);
  body->parameters = (sp_values){0};
  append(&body->arena, &body->parameters, parameters.items, parameters.count);
  append(arena_of(l), &l->nexts, l->outputs.items, l->outputs.count);
  if (!l->nexts.count) SP_PUSH(arena_of(l), &l->nexts, truth(body, false));
  for (int i = 0; i < l->nexts.count; i++) sp_add_result(body, l->nexts.items[i]);
  drop_unless_bound(body, index_fact, l->index);
}

// Each of these two returns the carries and then the outputs.
static sp_values apply_scan(looping *l, sp_node *index_fact) {
  sp_function *f = l->node->f;
  sp_loop loop = {l->body.scope.f, l->starts.count, 1};
  sp_value limit = is_true(l->go) ? l->limit : sp_where(l->go, l->limit, 0);
  loop.trips = sp_dim_max(limit == l->limit && l->trips ? l->trips : sp_size_from(limit), 0);
  SP_PUSH(arena_of(l), &l->parameters, l->index);
  SP_PUSH(arena_of(l), &l->starts, SP_OP(f, "arange", SP_ATTR("end", loop.trips)));
  finish_body(l, l->parameters, index_fact);
  sp_onnx_scan_gathered_rows(f, &loop, &l->starts, loop.carries);
  sp_values results = sp_apply_loop(f, &loop, l->starts);
  sp_discard_body(loop.body);
  return results;
}

static sp_values apply_while(looping *l, sp_value goes_on, sp_node *index_fact) {
  sp_function *f = l->node->f, *body = l->body.scope.f;
  sp_arena *arena = arena_of(l);
  sp_value go = l->go, following = sp_add(l->index, 1);
  sp_values parameters = {0}, starts = {0}, nexts = {0};
  sp_value limit = l->limit ? sp_add_parameter(body, "limit", &(sp_type){SP_I64}) : NULL;
  if (limit) {
    go = sp_and(go, sp_less(0, l->limit));
    goes_on = sp_and(goes_on, sp_less(following, limit));
  }
  append(arena, &parameters,
         (sp_value[]){sp_add_parameter(body, "go", &(sp_type){SP_BOOL}), l->index}, 2);
  append(arena, &starts, (sp_value[]){go, sp_constant(f, SP_I64, SP_ARG(0))}, 2);
  append(arena, &nexts, (sp_value[]){goes_on, following}, 2);
  append(arena, &parameters, l->parameters.items, l->parameters.count);
  append(arena, &starts, l->starts.items, l->starts.count);
  append(arena, &nexts, l->nexts.items, l->nexts.count);
  const sp_loop loop = {body, starts.count, .is_while = true};
  append(arena, &parameters, &limit, limit != NULL);
  append(arena, &starts, &l->limit, limit != NULL);
  l->starts = starts;
  l->nexts = nexts;
  finish_body(l, parameters, index_fact);
  sp_values results = sp_apply_loop(f, &loop, l->starts);
  sp_discard_body(body);
  return (sp_values){results.items + 2, results.count - 2};
}

// The greatest integer is how exporters write that there is no limit.
static void read_limit(looping *l) {
  const sp_onnx_node *node = l->node;
  l->limit = sp_onnx_scalar(node, 0);
  l->go = sp_onnx_optional(node, 1) ? sp_onnx_condition(node, sp_onnx_input(node, 1))
                                    : truth(node->f, true);
  if (!l->limit) return;
  if (l->limit->dtype != SP_I64) sp_onnx_reject(node, "input 0 must be int64");
  if (!l->limit->contents) return;
  l->trips = sp_size_from(l->limit);
  if (sp_dim_is(l->trips, INT64_MAX)) {
    l->limit = NULL;
    l->trips = NULL;
  } else {
    sp_onnx_capture_dim(&l->captures, l->trips);
  }
}

static sp_value tensor_output(const looping *l, int index) {
  const sp_onnx_binding output = l->body.outputs[index];
  if (!output.value || output.is_present)
    sp_onnx_reject(l->node, "output %d of its body must be a tensor", index);
  return output.value;
}

static void loop(const sp_onnx_node *node) {
  looping l = {node, sp_onnx_graph(node, "body"),
               .count = (int)sp_greatest(node->inputs.count - 2, 0)};
  const int stacked = (int)l.graph->n_output - 1 - l.count;
  if ((int)l.graph->n_input != 2 + l.count || stacked < 0)
    sp_onnx_reject(node, "its body must have %d inputs, and %d outputs or more", 2 + l.count,
                   1 + l.count);
  l.captures = sp_onnx_find_captures(node);
  read_limit(&l);
  l.values = SP_NEW(arena_of(&l), carried, l.count);
  for (int i = 0; i < l.count; i++) {
    l.values[i].start = sp_onnx_binding_of(node, 2 + i);
    if (l.values[i].start.is_left_out) sp_onnx_reject(node, "input %d is missing", 2 + i);
  }
  sp_node *index_fact = NULL;
  outcome found = MUST_REPEAT;
  while (found == MUST_REPEAT) found = read_body(&l, &index_fact);
  if (found == IS_SKIPPED) {
    sp_onnx_skip(node);
    return;
  }
  for (int i = 0; i < stacked; i++) add_output(&l, tensor_output(&l, 1 + l.count + i));
  for (int i = 0; i < l.count; i++) collect(&l, &l.values[i], l.body.outputs[1 + i].sequence);
  const int carries = l.starts.count;
  sp_value goes_on = sp_onnx_condition(node, tensor_output(&l, 0));
  const sp_value *results = l.limit && is_true(goes_on)
                                ? apply_scan(&l, index_fact).items
                                : apply_while(&l, goes_on, index_fact).items;
  for (int i = 0; i < l.count; i++)
    sp_onnx_set_binding(node, i, carried_after(&l, &l.values[i], results, results + carries));
  for (int i = 0; i < stacked; i++) sp_onnx_set_output(node, l.count + i, results[carries + i]);
}

static const sp_onnx_op ops[] = {{"Loop", .list_rule = loop}};
SP_ONNX_FAMILY(loops, ops);
