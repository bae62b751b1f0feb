// Which initializers are weights to train, and which only set sizes, scales or statistics.
#include "prim/formats/onnx/import/reader.h"

// Gradients flow to the first `inputs` of these ops, and to every input of any other.
typedef struct {
  const char *op;
  size_t inputs;
  bool has_bounds;  // The other inputs are bounds.
} limit;

static const limit limits[] = {{"ArgMax"},
                               {"ArgMin"},
                               {"BatchNormalization", 3},
                               {"Bernoulli"},
                               {"CastLike", 1},
                               {"Ceil"},
                               {"Clip", 1, true},
                               {"Dropout", 1},
                               {"Equal"},
                               {"EyeLike"},
                               {"Floor"},
                               {"Greater"},
                               {"GreaterOrEqual"},
                               {"IsInf"},
                               {"IsNaN"},
                               {"Less"},
                               {"LessOrEqual"},
                               {"Multinomial"},
                               {"NegativeLogLikelihoodLoss", 1},
                               {"NonZero"},
                               {"OneHot"},
                               {"Pad", 1, true},
                               {"RandomNormalLike"},
                               {"RandomUniformLike"},
                               {"Range"},
                               {"Resize", 1},
                               {"RotaryEmbedding", 1},
                               {"Round"},
                               {"Shape"},
                               {"Sign"},
                               {"Size"},
                               {"SoftmaxCrossEntropyLoss", 1},
                               {"Upsample", 1}};

// The inputs, as bits, that are scales of quantised tensors or tables of angles.
#define AT(index) (1U << (index))
#define MICROSOFT(op) SP_ONNX_MICROSOFT "." op
static const struct {
  const char *op;
  unsigned inputs;
} fixed_inputs[] = {{"DequantizeLinear", AT(1)},
                    {"QLinearConv", AT(1) | AT(4) | AT(6)},
                    {"QLinearMatMul", AT(1) | AT(4) | AT(6)},
                    {"QuantizeLinear", AT(1)},
                    {MICROSOFT("DequantizeLinear"), AT(1)},
                    {MICROSOFT("DynamicQuantizeLSTM"), AT(8) | AT(10)},
                    {MICROSOFT("DynamicQuantizeMatMul"), AT(2)},
                    {MICROSOFT("GatherBlockQuantized"), AT(2)},
                    {MICROSOFT("GroupQueryAttention"), AT(7) | AT(8)},
                    {MICROSOFT("MatMulBnb4"), AT(2)},
                    {MICROSOFT("MatMulIntegerToFloat"), AT(2) | AT(3)},
                    {MICROSOFT("MatMulNBits"), AT(2) | AT(3)},
                    {MICROSOFT("QAttention"), AT(3) | AT(4)},
                    {MICROSOFT("QGemm"), AT(1) | AT(4) | AT(7)},
                    {MICROSOFT("QuantizeLinear"), AT(1)},
                    {MICROSOFT("RotaryEmbedding"), AT(2) | AT(3)}};

static bool is_fixed(const char *op, size_t input) {
  for (int i = 0; i < SP_COUNT(fixed_inputs) && input < 32; i++) {
    if (sp_same_text(op, fixed_inputs[i].op)) return fixed_inputs[i].inputs & AT(input);
  }
  return false;
}

static bool casts_to_integers(const SpOnnx__Node *node) {
  for (size_t i = 0; i < node->n_attribute; i++) {
    sp_dtype dtype;
    if (sp_same_text(node->attribute[i]->name, "to"))
      return sp_onnx_find_dtype(node->attribute[i]->i, &dtype) && !sp_is_float(dtype);
  }
  return false;
}

static limit limit_of(const SpOnnx__Node *node, const char *op) {
  for (int i = 0; i < SP_COUNT(limits); i++) {
    if (sp_same_text(op, limits[i].op)) return limits[i];
  }
  return (limit){op, sp_same_text(op, "Cast") && casts_to_integers(node) ? 0 : node->n_input};
}

static void include(sp_arena *arena, sp_table *set, const char *name) {
  if (name && *name) sp_map_set_name(arena, set, name, name);
}

static bool gets_gradient(const SpOnnx__Node *node, const sp_onnx_roles *roles) {
  for (size_t i = 0; i < node->n_output; i++) {
    if (sp_map_get_name(&roles->differentiable, node->output[i]) ||
        sp_map_get_name(&roles->bounds, node->output[i]))
      return true;
  }
  return false;
}

typedef struct {
  sp_onnx_reader *r;
  sp_table by_function;
} role_finder;

static void walk_back(role_finder *finder, SpOnnx__Node *const *nodes, size_t count,
                      sp_onnx_roles *roles);

static const sp_onnx_roles *roles_in(role_finder *finder, const SpOnnx__Function *function) {
  sp_arena *arena = finder->r->arena;
  sp_onnx_roles *roles = sp_map_get_for(&finder->by_function, function);
  if (roles) return roles;
  roles = SP_NEW(arena, sp_onnx_roles, 1);
  for (size_t i = 0; i < function->n_output; i++)
    include(arena, &roles->differentiable, function->output[i]);
  walk_back(finder, function->node, function->n_node, roles);
  sp_map_set_for(arena, &finder->by_function, function, roles);
  return roles;
}

// Each input of a call has the roles that it has inside the function.
static void through_call(role_finder *finder, const SpOnnx__Node *node,
                         const SpOnnx__Function *function, sp_onnx_roles *roles) {
  sp_arena *arena = finder->r->arena;
  const sp_onnx_roles *inner = roles_in(finder, function);
  bool flows = gets_gradient(node, roles);
  for (size_t i = 0; i < node->n_input && i < function->n_input; i++) {
    const char *name = function->input[i], *given = node->input[i];
    if (sp_map_get_name(&inner->exponents, name)) include(arena, &roles->exponents, given);
    if (flows && sp_map_get_name(&inner->bounds, name)) include(arena, &roles->bounds, given);
    if (flows && sp_map_get_name(&inner->differentiable, name))
      include(arena, &roles->differentiable, given);
  }
}

static void through_op(sp_onnx_reader *r, const SpOnnx__Node *node, sp_onnx_roles *roles) {
  const char *op = sp_onnx_string(sp_onnx_standard_name(r, node));
  if (sp_same_text(op, "Pow") && node->n_input == 2)
    include(r->arena, &roles->exponents, node->input[1]);
  if (!gets_gradient(node, roles)) return;
  limit flow = limit_of(node, op);
  for (size_t i = 0; i < node->n_input; i++) {
    if (is_fixed(op, i)) continue;
    if (i < flow.inputs) {
      include(r->arena, &roles->differentiable, node->input[i]);
    } else if (flow.has_bounds) {
      include(r->arena, &roles->bounds, node->input[i]);
    }
  }
}

// The names inside a node's graphs are taken to be unlike all others.
static void through_graphs(role_finder *finder, const SpOnnx__Node *node, sp_onnx_roles *roles) {
  for (size_t i = 0; i < node->n_attribute; i++) {
    const SpOnnx__Graph *graph = node->attribute[i]->g;
    if (!graph) continue;
    for (size_t j = 0; j < graph->n_output && gets_gradient(node, roles); j++)
      include(finder->r->arena, &roles->differentiable, graph->output[j]->name);
    walk_back(finder, graph->node, graph->n_node, roles);
  }
}

static void walk_back(role_finder *finder, SpOnnx__Node *const *nodes, size_t count,
                      sp_onnx_roles *roles) {
  for (size_t i = count; i-- > 0;) {
    const SpOnnx__Function *function = sp_onnx_find_function(finder->r, nodes[i]);
    through_graphs(finder, nodes[i], roles);
    if (function) {
      through_call(finder, nodes[i], function, roles);
    } else {
      through_op(finder->r, nodes[i], roles);
    }
  }
}

// ONNX Runtime's quantiser multiplies a weight's scale by the one that DynamicQuantizeLinear finds.
static void leave_out_weight_scales(sp_onnx_reader *r, sp_onnx_roles *roles) {
  const SpOnnx__Graph *graph = r->model->graph;
  sp_table found_scales = {0};
  for (size_t i = 0; i < graph->n_node; i++) {
    const SpOnnx__Node *node = graph->node[i];
    if (sp_same_text(node->op_type, "DynamicQuantizeLinear") && node->n_output > 1)
      include(r->arena, &found_scales, node->output[1]);
    if (sp_same_text(node->op_type, "Mul") && node->n_input == 2 &&
        sp_map_get_name(&found_scales, node->input[0]))
      sp_map_set_name(r->arena, &roles->differentiable, node->input[1], NULL);
  }
}

sp_onnx_roles sp_onnx_find_roles(sp_onnx_reader *r) {
  const SpOnnx__Graph *graph = r->model->graph;
  sp_onnx_roles roles = {0};
  for (size_t i = 0; i < graph->n_output; i++)
    include(r->arena, &roles.differentiable, graph->output[i]->name);
  walk_back(&(role_finder){r}, graph->node, graph->n_node, &roles);
  leave_out_weight_scales(r, &roles);
  return roles;
}
