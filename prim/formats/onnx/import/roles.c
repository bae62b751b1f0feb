// Which initializers are weights to train, and which only set sizes, scales or statistics.
#include "prim/formats/onnx/import/reader.h"

// Gradients flow to the first `inputs` of these ops, and to every input of any other.
static const struct {
  const char *op;
  size_t inputs;
} limits[] = {{"ArgMax"},
              {"ArgMin"},
              {"BatchNormalization", 3},
              {"CastLike", 1},
              {"Ceil"},
              {"Clip", 1},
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
              {"NegativeLogLikelihoodLoss", 1},
              {"NonZero"},
              {"OneHot"},
              {"Pad", 1},
              {"Range"},
              {"Resize", 1},
              {"RotaryEmbedding", 1},
              {"Round"},
              {"Shape"},
              {"Sign"},
              {"Size"},
              {"SoftmaxCrossEntropyLoss", 1},
              {"Upsample", 1}};

static bool casts_to_integers(const SpOnnx__Node *node) {
  for (size_t i = 0; sp_same_text(node->op_type, "Cast") && i < node->n_attribute; i++) {
    sp_dtype dtype;
    if (sp_same_text(node->attribute[i]->name, "to"))
      return sp_onnx_find_dtype(node->attribute[i]->i, &dtype) && !sp_is_float(dtype);
  }
  return false;
}

static size_t differentiable_inputs(const SpOnnx__Node *node) {
  for (int i = 0; i < SP_COUNT(limits); i++) {
    if (sp_same_text(node->op_type, limits[i].op) && limits[i].inputs < node->n_input)
      return limits[i].inputs;
  }
  return casts_to_integers(node) ? 0 : node->n_input;
}

static void include(sp_arena *arena, sp_table *set, const char *name) {
  if (name && *name) sp_map_set_name(arena, set, name, name);
}

static bool has_output_in(const SpOnnx__Node *node, const sp_table *set) {
  for (size_t i = 0; i < node->n_output; i++) {
    if (sp_map_get_name(set, node->output[i])) return true;
  }
  return false;
}

sp_onnx_roles sp_onnx_find_roles(sp_arena *arena, const SpOnnx__Graph *graph) {
  sp_onnx_roles roles = {0};
  for (size_t i = 0; i < graph->n_output; i++)
    include(arena, &roles.differentiable, graph->output[i]->name);
  for (size_t i = graph->n_node; i-- > 0;) {
    const SpOnnx__Node *node = graph->node[i];
    if (sp_same_text(node->op_type, "Pow") && node->n_input == 2)
      include(arena, &roles.exponents, node->input[1]);
    size_t count = has_output_in(node, &roles.differentiable) ? differentiable_inputs(node) : 0;
    for (size_t j = 0; j < count; j++) include(arena, &roles.differentiable, node->input[j]);
  }
  return roles;
}
