// Writing a function as an ONNX model: it is decomposed, and each node written by its op's rule.
#include "prim/formats/onnx/export/export.h"

enum { OPSET = 18, IR_VERSION = 8, HOST_OPSET = 1, PAGE_BYTES = 4096 };
enum { PACKED_OPSET = 21, PACKED_IR_VERSION = 10 };  // The first with 4-bit types.

// A protobuf message must stay under 2 GiB, so more weights than this go in a file beside it.
#define MAX_INLINE_BYTES ((size_t)3 << 29)

typedef SP_ARRAY(SpOnnx__Tensor *) tensors;

static const sp_export_rule *find_rule(const char *op) {
  static const sp_export_rule *const tables[] = {
      sp_export_math_rules,      sp_export_layout_rules,  sp_export_reduce_rules,
      sp_export_composite_rules, sp_export_control_rules, sp_export_recurrent_rules};
  for (int i = 0; i < SP_COUNT(tables); i++) {
    for (const sp_export_rule *rule = tables[i]; rule->op; rule++) {
      if (sp_same_text(rule->op, op)) return rule;
    }
  }
  return NULL;
}

// ---- Decomposing

// Of the composites in `f`: those that ONNX has, if every call fits.
static sp_table find_twins(sp_arena *arena, const sp_function *f, bool *all_fit) {
  sp_table twins = {0}, misfits = {0};
  sp_nodes nodes = sp_nodes_with_bodies(arena, f);
  for (int i = 0; i < nodes.count; i++) {
    const char *op = sp_op_label(nodes.items[i]->op);
    const sp_export_rule *rule = find_rule(nodes.items[i]->op->spec.name);
    if (!rule || !rule->fits) continue;
    // A host's own rule may mean something else.
    if (nodes.items[i]->op->host.rule || !rule->fits(nodes.items[i]))
      sp_map_set_name(arena, &misfits, op, rule);
    sp_map_set_name(arena, &twins, op, sp_map_get_name(&misfits, op) ? NULL : rule);
  }
  *all_fit = misfits.count == 0;
  return twins;
}

static bool is_twin(void *twins, const char *op) { return sp_map_get_name(twins, op) != NULL; }

// A rule may make new calls of a kept op, which need not fit; that op then goes too.
static void decompose(sp_arena *arena, const sp_function *f, sp_function **decomposed) {
  const sp_target onnx = {
      .named = SP_PRIMITIVE_BIT(SP_OP_REDUCE_PROD),
      .lacking = SP_PRIMITIVE_BIT(SP_OP_ERFC) | SP_PRIMITIVE_BIT(SP_OP_BITCAST)};
  bool all_fit;
  sp_table twins = find_twins(arena, f, &all_fit);
  do {
    sp_function_free(*decomposed);
    *decomposed = NULL;
    *decomposed = sp_decompose_for(
        f, &(sp_decompose_options){.keeps = is_twin, .user = &twins, .symbolic = true}, onnx);
    twins = find_twins(arena, *decomposed, &all_fit);
  } while (!all_fit);
}

// ---- The graph

// Runtimes have few kernels for u64, so it is computed as the i64 of the same bits. Those have the
// same order once their sign bit is flipped.
static bool orders_u64(const sp_node *node) {
  switch (sp_primitive_of(node)) {
    case SP_OP_LESS:
    case SP_OP_MAXIMUM:
    case SP_OP_MINIMUM:
    case SP_OP_REDUCE_MAX:
    case SP_OP_REDUCE_ARGMAX:
    case SP_OP_CUMMAX:
    case SP_OP_ARGSORT: return node->dtype == SP_U64;
    default: return false;
  }
}

static sp_wire flip_sign_bit(sp_wire x) { return SP_WIRE("BitwiseXor", x, INT64_MIN); }

// Whether the node's one result is sure to have no element, and has a shape that is known before.
static bool gives_nothing(const sp_node *node) {
  sp_value result = node->results.items[0];
  bool is_empty = false;
  for (int axis = 0; axis < result->rank; axis++) is_empty |= sp_dim_is(result->dims[axis], 0);
  return is_empty && sp_primitive_of(node) != SP_OP_NONZERO;
}

// ONNX Runtime's optimiser mistakes a constant dim of 0 in several ops, so none of them is written.
static sp_wire write_nothing(sp_exporter *e, sp_value result) {
  sp_tensor empty = {sp_is_packed(result->dtype) ? sp_dtypes[result->dtype].compute : result->dtype,
                     result->rank};
  bool is_static = true;
  for (int axis = 0; axis < result->rank; axis++) {
    is_static &= sp_is_constant(result->dims[axis]);
    empty.shape[axis] = sp_is_constant(result->dims[axis]) ? result->dims[axis]->constant : 0;
  }
  sp_wire x = sp_wire_constant(e, &empty);
  return is_static ? x : sp_wire_reshape(x, sp_export_shape(result));
}

static void write_op(sp_exporter *e, const sp_node *node) {
  const sp_export_rule *rule = find_rule(node->op->spec.name);
  if (!rule)
    sp_fail(e->arena->context, SP_ERROR_UNSUPPORTED, "cannot write %s (line %d) as ONNX",
            node->op->spec.name, node->origin.line);
  if (!rule->write_all && gives_nothing(node)) {
    e->wires[node->results.items[0]->id] = write_nothing(e, node->results.items[0]);
    return;
  }
  sp_wire *operands = SP_NEW(e->arena, sp_wire, node->operands.count);
  for (int i = 0; i < node->operands.count; i++) {
    sp_wire operand = e->wires[node->operands.items[i]->id];
    operands[i] = rule->keeps_types ? operand : sp_wire_widen(operand);
    if (orders_u64(node)) operands[i] = flip_sign_bit(operands[i]);
  }
  if (rule->write_all) {
    sp_wire *results = SP_NEW(e->arena, sp_wire, node->results.count);
    rule->write_all(e, node, operands, results);
    for (int i = 0; i < node->results.count; i++)
      e->wires[node->results.items[i]->id] =
          sp_wire_cast(results[i], node->results.items[i]->dtype);
    return;
  }
  sp_value result = node->results.items[0];
  sp_wire written = rule->write(e, node, operands);
  if (orders_u64(node) && result->dtype == SP_U64) written = flip_sign_bit(written);
  // ONNX Runtime 1.24 gives wrong values with 4-bit tensors between nodes, so those stay bytes.
  sp_dtype dtype = sp_is_packed(result->dtype) ? sp_dtypes[result->dtype].compute : result->dtype;
  e->wires[result->id] = sp_wire_cast(written, dtype);
}

static void note_new_sizes(sp_exporter *e, sp_value value) {
  for (int axis = 0; axis < value->rank; axis++) {
    sp_dim dim = value->dims[axis];
    if (dim->symbol && dim->from_data && !sp_map_get_for(&e->holders, dim))
      sp_map_set_for(e->arena, &e->holders, dim, value);
  }
}

// ONNX has no input that a run may leave to chance, so the model draws its own seed.
static sp_wire draw_seed(sp_exporter *e) {
  SpOnnx__Node *node = sp_wire_list_node(e, "RandomUniform", NULL, 0);
  sp_wire_set_attribute(e, node, SP_ATTR("shape", sp_list_arg((sp_arg[]){SP_ARG(1)}, 1)));
  sp_wire_set_attribute(e, node, SP_ATTR("high", 0x1p53));
  sp_wire_set_attribute(e, node, SP_ATTR("dtype", sp_dtype_arg(SP_F64)));
  return sp_wire_reshape(sp_wire_cast(sp_wire_finish(e, node, SP_F64), SP_I64), (sp_shape){0});
}

void sp_export_statements(sp_exporter *e) {
  sp_nodes nodes = sp_live_nodes(e->f);
  for (int i = 0; i < e->f->parameters.count; i++) {
    sp_value parameter = e->f->parameters.items[i];
    if (sp_is_seed(parameter) && !e->f->owner) e->wires[parameter->id] = draw_seed(e);
  }
  if (!e->f->is_fitted) sp_export_input_checks(e);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    if (node->blob || sp_is_handed_fact(node)) continue;
    (!node->results.count     ? sp_export_statement
     : sp_is_opaque(node->op) ? sp_export_opaque
                              : write_op)(e, node);
    for (int j = 0; j < node->results.count; j++) note_new_sizes(e, node->results.items[j]);
  }
}

static sp_wire name_value(sp_exporter *e, sp_value value, const char *fallback) {
  return sp_wire_new(e, value->name ? value->name : fallback, value->dtype);
}

static void write_inputs(sp_exporter *e) {
  for (int i = 0; i < e->f->parameters.count; i++) {
    sp_value parameter = e->f->parameters.items[i];
    if (sp_is_seed(parameter)) continue;
    sp_shape shape = sp_export_shape(parameter);
    e->wires[parameter->id] = name_value(e, parameter, "input");
    SP_PUSH(e->arena, &e->graph.inputs, sp_wire_describe(e->wires[parameter->id], &shape));
  }
}

static tensors write_weights(sp_exporter *e) {
  tensors weights = {0};
  sp_nodes nodes = sp_live_nodes(e->f);
  for (int i = 0; i < nodes.count; i++) {
    if (!nodes.items[i]->blob) continue;
    sp_value weight = nodes.items[i]->results.items[0];
    sp_tensor data;
    sp_value_data(weight, &data);
    e->wires[weight->id] = name_value(e, weight, "weight");
    SP_PUSH(e->arena, &weights, sp_wire_tensor_message(e, &data));
    weights.items[weights.count - 1]->name = (char *)e->wires[weight->id]->name;
  }
  return weights;
}

// An input or a weight is an output under its own name only if the result was given that name.
static sp_wire name_output(sp_exporter *e, const sp_function *original, int index) {
  const char *name = original->result_names.items[index];
  sp_value result = original->results.items[index];
  if (!name) return name_value(e, result, "output");
  sp_wire source = e->wires[e->f->results.items[index]->id];
  return source && sp_same_text(source->name, name) ? source : sp_wire_new(e, name, result->dtype);
}

static void write_copy(sp_exporter *e, sp_wire from, sp_wire to) {
  sp_wire x = sp_wire_unpack(from);
  SpOnnx__Node *copy = sp_is_packed(to->dtype)
                           ? SP_NODE("Cast", {x}, {SP_ATTR("to", sp_dtype_arg(to->dtype))})
                           : SP_NODE("Identity", {x});
  sp_wire_add_node(e, copy, &to, 1);
}

// The outputs take their names before any other node can. Each is an Identity, since a result may
// be an input, or be returned twice.
static void write_body_and_outputs(sp_exporter *e, const sp_function *original) {
  int count = original->results.count;
  sp_wire *outputs = SP_NEW(e->arena, sp_wire, count);
  for (int i = 0; i < count; i++) outputs[i] = name_output(e, original, i);
  sp_export_statements(e);
  for (int i = 0; i < count; i++) {
    sp_value result = e->f->results.items[i];
    sp_shape shape = sp_shape_of(result);
    if (outputs[i] != e->wires[result->id]) write_copy(e, e->wires[result->id], outputs[i]);
    SP_PUSH(e->arena, &e->graph.outputs, sp_wire_describe(outputs[i], &shape));
  }
}

// ---- The files

static SpOnnx__Entry *entry(sp_arena *arena, const char *key, const char *value) {
  SpOnnx__Entry message = SP_ONNX__ENTRY__INIT;
  message.key = (char *)key;
  message.value = (char *)value;
  return SP_COPY(arena, &message, 1);
}

static void point_outside(sp_arena *arena, SpOnnx__Tensor *weight, const char *file,
                          size_t offset) {
  SpOnnx__Entry *place[] = {entry(arena, "location", file),
                            entry(arena, "offset", sp_format(arena, "%zu", offset)),
                            entry(arena, "length", sp_format(arena, "%zu", weight->raw_data.len))};
  weight->has_raw_data = false;
  weight->has_data_location = true;
  weight->data_location = SP_ONNX_EXTERNAL;
  weight->n_external_data = SP_COUNT(place);
  weight->external_data = SP_COPY(arena, place, SP_COUNT(place));
}

sp_file sp_export_weights_outside(sp_arena *arena, SpOnnx__Tensor *const *weights, int count,
                                  const char *path) {
  const char *zeros = SP_NEW(arena, char, PAGE_BYTES);
  SP_ARRAY(sp_bytes) parts = {0};
  size_t end = 0;
  for (int i = 0; i < count; i++) {
    sp_bytes data = {weights[i]->raw_data.data, weights[i]->raw_data.len};
    if (!data.size) continue;
    sp_bytes gap = {zeros, -end % PAGE_BYTES};
    point_outside(arena, weights[i], sp_file_name_of(path), end + gap.size);
    SP_PUSH(arena, &parts, gap);
    SP_PUSH(arena, &parts, data);
    end += gap.size + data.size;
  }
  return (sp_file){path, parts.items, parts.count};
}

static sp_file move_large_weights_out(sp_arena *arena, tensors weights, const char *path) {
  size_t total = 0;
  for (int i = 0; i < weights.count; i++) total += weights.items[i]->raw_data.len;
  if (total <= MAX_INLINE_BYTES) return (sp_file){0};
  return sp_export_weights_outside(arena, weights.items, weights.count,
                                   sp_format(arena, "%s.data", path));
}

static SpOnnx__Opset **opsets_of(sp_exporter *e) {
  SpOnnx__Opset **opsets = SP_NEW(e->arena, SpOnnx__Opset *, e->domains.count);
  for (int i = 0; i < e->domains.count; i++) {
    SpOnnx__Opset opset = SP_ONNX__OPSET__INIT;
    opset.domain = (char *)e->domains.items[i];
    opset.has_version = true;
    opset.version = *opset.domain ? HOST_OPSET : e->has_packed_types ? PACKED_OPSET : OPSET;
    opsets[i] = SP_COPY(e->arena, &opset, 1);
  }
  return opsets;
}

static void write_model(sp_exporter *e, const sp_function *original, const char *path) {
  SP_PUSH(e->arena, &e->domains, "");
  write_inputs(e);
  tensors weights = write_weights(e);
  write_body_and_outputs(e, original);
  sp_file outside = move_large_weights_out(e->arena, weights, path);
  SpOnnx__Model model = SP_ONNX__MODEL__INIT;
  model.has_ir_version = true;
  model.ir_version = IR_VERSION;
  model.producer_name = (char *)SP_ONNX_PRODUCER;
  model.n_opset_import = (size_t)e->domains.count;
  model.opset_import = opsets_of(e);
  model.graph =
      sp_wire_graph_message(e, &e->graph, e->f->name && *e->f->name ? e->f->name : "main");
  model.graph->n_initializer = (size_t)weights.count;
  model.graph->initializer = weights.items;
  sp_bytes bytes = sp_wire_pack(e->arena, &model.base);
  sp_write_files(e->arena, (sp_file[]){outside, {path, &bytes, 1}}, 2);
}

void sp_write_onnx(sp_arena *scratch, const sp_function *f, const char *path) {
  sp_function **decomposed =
      SP_NEW(scratch, sp_function *, 1);  // A local would not survive a jump.
  sp_guard guard;
  if (SP_FAILED(f->context, &guard)) {
    sp_function_free(*decomposed);
    sp_fail_again(f->context);
  }
  decompose(scratch, f, decomposed);
  sp_exporter e = {scratch, *decomposed,
                   .wires = SP_NEW(scratch, sp_wire, (*decomposed)->value_count),
                   .plan = sp_solve_parameters(scratch, *decomposed)};
  write_model(&e, f, path);
  sp_leave(f->context);
  sp_function_free(*decomposed);
}
