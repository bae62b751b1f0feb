// Branches and loops. A body is a graph inside its node, and sees its captured operands by name.
#include "prim/formats/onnx/export/export.h"

sp_wire_graph sp_wire_open_graph(sp_exporter *e) {
  const sp_wire_graph outer = e->graph;
  e->graph = (sp_wire_graph){0};
  return outer;
}

void sp_wire_close_graph(sp_exporter *e, SpOnnx__Node *node, const char *name,
                         sp_wire_graph outer) {
  sp_wire_set_graph(e, node, name, &e->graph);
  e->graph = outer;
}

// Only ranks are declared, since dims may change from trip to trip.
static sp_wire add_input(sp_exporter *e, sp_dtype dtype, int rank) {
  sp_wire x = sp_wire_new(e, NULL, dtype);
  SP_PUSH(e->arena, &e->graph.inputs, sp_wire_describe(x, &(sp_shape){rank}));
  return x;
}

// Each output must come from a node of its own in the graph.
void sp_wire_add_output(sp_exporter *e, sp_wire x, int rank) {
  sp_wire copy = sp_wire_new(e, NULL, x->dtype);
  sp_wire_add_node(e, SP_NODE("Identity", {x}), &copy, 1);
  SP_PUSH(e->arena, &e->graph.outputs, sp_wire_describe(copy, &(sp_shape){rank}));
}

// Writes the body's statements in the open graph, and returns the wires of its results.
static const sp_wire *write_body(sp_exporter *e, const sp_function *body, const sp_wire *parameters,
                                 sp_wire reached) {
  const sp_exporter outer = *e;
  e->reached = outer.reached ? SP_WIRE("And", outer.reached, reached) : reached;
  e->f = body;
  e->wires = SP_NEW(e->arena, sp_wire, body->value_count);
  e->plan = sp_solve_parameters(e->arena, body);
  e->dims = e->holders = (sp_table){0};
  for (int i = 0; i < body->parameters.count; i++)
    e->wires[body->parameters.items[i]->id] = parameters[i];
  sp_export_statements(e);
  sp_wire *results = SP_NEW(e->arena, sp_wire, body->results.count);
  for (int i = 0; i < body->results.count; i++) results[i] = e->wires[body->results.items[i]->id];
  e->f = outer.f;
  e->reached = outer.reached;
  e->wires = outer.wires;
  e->plan = outer.plan;
  e->dims = outer.dims;
  e->holders = outer.holders;
  return results;
}

static void add_results(sp_exporter *e, const sp_function *body, const sp_wire *results, int first,
                        int end) {
  for (int i = first; i < end; i++) sp_wire_add_output(e, results[i], body->results.items[i]->rank);
}

static sp_wire as_scalar(sp_wire x) { return sp_wire_reshape(x, (sp_shape){0}); }

static void write_cond(sp_exporter *e, const sp_node *node, const sp_wire *x, sp_wire *results) {
  static const char *const names[] = {"then_branch", "else_branch"};
  SpOnnx__Node *message = SP_NODE("If", {x[0]});
  const sp_bodies bodies = sp_bodies_of(node);
  for (int i = 0; i < SP_COUNT(names); i++) {
    const sp_wire_graph outer = sp_wire_open_graph(e);
    sp_wire holds = as_scalar(x[0]), reached = i ? sp_wire_unary("Not", holds) : holds;
    const sp_wire *given = write_body(e, bodies.items[i], x + 1, reached);
    add_results(e, bodies.items[i], given, 0, node->results.count);
    sp_wire_close_graph(e, message, names[i], outer);
  }
  for (int i = 0; i < node->results.count; i++)
    results[i] = sp_wire_new(e, NULL, node->results.items[i]->dtype);
  sp_wire_add_node(e, message, results, node->results.count);
}

// ONNX Runtime's Scan fails on no steps, so a `scan` is a Loop that gathers its rows. After the
// carries comes a count of the trips, which a `while` needs for its sizes.
static void write_loop_body(sp_exporter *e, const sp_node *node, const sp_wire *x, sp_wire trips,
                            SpOnnx__Node *message) {
  const sp_loop *loop = node->loop;
  const sp_wire_graph outer = sp_wire_open_graph(e);
  sp_wire trip = add_input(e, SP_I64, 0), go = add_input(e, SP_BOOL, 0);
  sp_wire index = loop->is_reversed ? SP_WIRE("Sub", SP_WIRE("Sub", trips, 1), trip) : trip;
  sp_wire *parameters = SP_COPY(e->arena, x, node->operands.count);
  for (int i = 0; i < loop->carries + loop->scanned; i++) {
    parameters[i] = i < loop->carries ? add_input(e, x[i]->dtype, node->operands.items[i]->rank)
                                      : SP_EMIT("Gather", {x[i], index});
  }
  sp_wire count = loop->is_while ? add_input(e, SP_I64, 1) : NULL;
  const sp_wire *results = write_body(e, loop->body, parameters, go);
  sp_wire_add_output(e, loop->is_while ? as_scalar(results[0]) : go, 0);
  add_results(e, loop->body, results, 0, loop->carries);
  if (count) sp_wire_add_output(e, SP_WIRE("Add", count, 1), 1);
  add_results(e, loop->body, results, loop->carries, node->results.count);
  sp_wire_close_graph(e, message, "body", outer);
}

// With no trips a runtime knows no dim but the first.
static sp_wire with_all_dims(sp_exporter *e, const sp_node *node, sp_value stacked, sp_wire x) {
  sp_wire dims[SP_MAX_RANK];
  for (int axis = 0; axis < stacked->rank; axis++) {
    sp_dim dim = stacked->dims[axis];
    dims[axis] = axis && sp_is_new_symbol(node, dim)
                     ? SP_EMIT_AS(e, SP_I64, "Shape", {x},
                                  {SP_ATTR("start", axis), SP_ATTR("end", axis + 1)})
                     : sp_wire_dim(e, dim);
  }
  return SP_EMIT("Reshape", {x, sp_wire_concat(e, dims, stacked->rank, 0)},
                 {SP_ATTR("allowzero", 1)});
}

static void write_loop(sp_exporter *e, const sp_node *node, const sp_wire *x, sp_wire *results) {
  const sp_loop *loop = node->loop;
  const int counts = loop->is_while;
  const sp_arg yes = sp_bool_arg(true);
  sp_wire *inputs = SP_NEW(e->arena, sp_wire, loop->carries + 3);
  inputs[0] = loop->is_while ? NULL : as_scalar(sp_wire_dim(e, loop->trips));
  inputs[1] = loop->is_while ? as_scalar(x[0]) : sp_wire_scalar(e, &yes, SP_BOOL);
  for (int i = 0; i < loop->carries; i++) inputs[2 + i] = x[i];
  if (counts) inputs[2 + loop->carries] = sp_wire_ints(e, &(int64_t){0}, 1);
  SpOnnx__Node *message = sp_wire_list_node(e, "Loop", inputs, 2 + loop->carries + counts);
  write_loop_body(e, node, x, inputs[0], message);
  sp_wire *outputs = SP_NEW(e->arena, sp_wire, node->results.count + counts);
  if (counts) {
    outputs[loop->carries] = sp_wire_new(e, NULL, SP_I64);
    sp_map_set_for(e->arena, &e->dims, loop->trips, outputs[loop->carries]);
  }
  for (int i = 0; i < node->results.count; i++) {
    results[i] = sp_wire_new(e, NULL, node->results.items[i]->dtype);
    outputs[i < loop->carries ? i : i + counts] = results[i];
  }
  sp_wire_add_node(e, message, outputs, node->results.count + counts);
  for (int i = loop->carries; i < node->results.count; i++) {
    results[i] = with_all_dims(e, node, node->results.items[i], results[i]);
    if (loop->is_reversed) results[i] = sp_wire_flip(results[i], 0);
  }
}

const sp_export_rule sp_export_control_rules[] = {
    {"cond", .keeps_types = true, .write_all = write_cond},
    {"scan", .keeps_types = true, .write_all = write_loop},
    {"while", .keeps_types = true, .write_all = write_loop},
    {NULL},
};
