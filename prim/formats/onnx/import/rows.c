// Exporters write x[t] in a loop as a Gather at the trip's number. As a scanned operand the row is
// read in place, and its gradient is one row and not the whole of x in every trip.
#include "prim/formats/onnx/import/subgraph.h"

typedef struct {
  sp_nodes gathers;
  sp_values rows;  // The parameter that takes each one's place.
} replacements;

static int parameter_index(const sp_function *body, sp_value x) {
  for (int i = 0; !x->node && i < body->parameters.count; i++) {
    if (body->parameters.items[i] == x) return i;
  }
  return -1;
}

// The operand that the node takes a row of in each trip, or NULL.
static sp_value gathered_operand(const sp_node *node, const sp_loop *loop, sp_values operands,
                                 int index) {
  if (!sp_is_op(node, "gather") || node->operands.items[1] != loop->body->parameters.items[index])
    return NULL;
  const int source = parameter_index(loop->body, node->operands.items[0]);
  if (source < loop->carries + loop->scanned || sp_is_packed(node->dtype)) return NULL;
  sp_value x = operands.items[source];
  return sp_holds(sp_dim_le(loop->trips, sp_size(x, sp_axis_of(node)))) ? x : NULL;
}

static sp_values take_row(sp_replay *r, const sp_node *gather) {
  const replacements *found = r->data;
  int i = 0;
  while (found->gathers.items[i] != gather) i++;
  return sp_one_value(found->rows.items[i]);
}

static sp_values inserted(sp_arena *arena, sp_values values, int at, sp_values more) {
  sp_values all = {0};
  for (int i = 0; i < values.count + more.count; i++) {
    const bool is_new = i >= at && i < at + more.count;
    SP_PUSH(arena, &all, is_new ? more.items[i - at] : values.items[i < at ? i : i - more.count]);
  }
  return all;
}

void sp_onnx_scan_gathered_rows(sp_function *f, sp_loop *loop, sp_values *operands, int index) {
  replacements found = {0};
  sp_values scanned = {0};
  sp_nodes nodes = sp_live_nodes(loop->body);
  for (int i = 0; i < nodes.count; i++) {
    sp_value x = gathered_operand(nodes.items[i], loop, *operands, index);
    if (!x) continue;
    SP_PUSH(&f->arena, &found.gathers, nodes.items[i]);
    SP_PUSH(&f->arena, &scanned,
            sp_slice(sp_move_axis(x, sp_axis_of(nodes.items[i]), 0), 0, NULL, loop->trips));
  }
  if (!scanned.count) return;
  sp_replay r = sp_start_replay(loop->body, sp_new_body(f, loop->body->name));
  r.data = &found;
  sp_replay_parameters(&r);
  const sp_values parameters = r.to->parameters;
  for (int i = 0; i < scanned.count; i++) {
    sp_value old = found.gathers.items[i]->results.items[0];
    SP_PUSH(r.arena, &found.rows, sp_add_loose_parameter(r.to, old->name, old));
    sp_require_shape(found.rows.items[i], sp_replay_type(&r, old).shape,
                     "a row must fit its tensor");
  }
  r.to->parameters = inserted(r.arena, parameters, index + 1, found.rows);
  for (int i = 0, next = 0; i < nodes.count; i++) {
    if (next < scanned.count && nodes.items[i] == found.gathers.items[next]) {
      sp_replay_node_as(&r, found.gathers.items[next++], take_row);
    } else {
      sp_replay_node(&r, nodes.items[i]);
    }
  }
  sp_replay_results(&r);
  sp_discard_body(loop->body);
  loop->body = r.to;
  loop->scanned += scanned.count;
  *operands = inserted(&f->arena, *operands, index + 1, scanned);
}
