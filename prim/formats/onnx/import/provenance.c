// Which initializers were no parameters of the module that was exported. ONNX does not say, and an
// exporter stores its buffers and folded constants, such as attention's scale, among the weights.
#include <string.h>

#include "base/file.h"
#include "prim/formats/onnx/import/reader.h"

// The metadata that PyTorch's exporter writes, on the graph and on an initializer's value_info.
#define SIGNATURE "pkg.torch.export.ExportedProgram.graph_signature"
#define INPUT_KIND "pkg.torch.export.graph_signature.InputSpec.kind"
#define FOLDED_FROM "pkg.onnxscript.optimizer.folded_from"

// The name between the next `opening` and the quote that ends it, or NULL. It moves past both.
static const char *next_quoted(sp_arena *arena, const char **text, const char *opening) {
  const char *start = strstr(*text, opening);
  if (!start) return NULL;
  start += strlen(opening);
  const char *end = strchr(start, '\'');
  if (!end) return NULL;
  *text = end + 1;
  return sp_arena_text(arena, start, (size_t)(end - start));
}

// The signature has lines such as "p_fc_weight: PARAMETER target='fc.weight'".
static sp_table parameters_in(sp_arena *arena, const char *signature) {
  sp_table parameters = {0};
  for (const char *name; (name = next_quoted(arena, &signature, ": PARAMETER target='"));)
    sp_map_set_name(arena, &parameters, name, name);
  return parameters;
}

// `sources` is a list such as "['fc.weight', 'val_3']".
static bool lists_a_parameter(sp_arena *arena, const char *sources, const sp_table *parameters) {
  for (const char *name; (name = next_quoted(arena, &sources, "'"));) {
    if (sp_map_get_name(parameters, name)) return true;
  }
  return false;
}

// With no metadata: a vector of one number that is named after no parameter, but by a counter, as
// "val_7" is, or after the node that was folded into it, as "/attention/Sqrt_output_0" is.
static bool looks_folded(const SpOnnx__Tensor *tensor) {
  const char *name = sp_onnx_string(tensor->name);
  bool is_counted =
      strncmp(name, "val_", 4) == 0 && name[4] && !name[4 + strspn(name + 4, "0123456789")];
  return tensor->n_dims == 1 && tensor->dims[0] == 1 &&
         (is_counted || sp_ends_with(name, "_output_0"));
}

sp_table sp_onnx_find_exported_constants(sp_arena *arena, const SpOnnx__Graph *graph) {
  const char *signature = sp_onnx_entry(graph->metadata_props, graph->n_metadata_props, SIGNATURE);
  sp_table parameters = parameters_in(arena, sp_onnx_string(signature)), constants = {0};
  for (size_t i = 0; i < graph->n_initializer; i++) {
    if (looks_folded(graph->initializer[i]))
      sp_map_set_name(arena, &constants, graph->initializer[i]->name, graph);
  }
  for (size_t i = 0; i < graph->n_value_info; i++) {
    const SpOnnx__ValueInfo *info = graph->value_info[i];
    const char *kind = sp_onnx_entry(info->metadata_props, info->n_metadata_props, INPUT_KIND);
    const char *sources = sp_onnx_entry(info->metadata_props, info->n_metadata_props, FOLDED_FROM);
    if (!kind && !(sources && signature)) continue;
    bool is_parameter =
        kind ? sp_same_text(kind, "PARAMETER") : lists_a_parameter(arena, sources, &parameters);
    sp_map_set_name(arena, &constants, sp_onnx_string(info->name), is_parameter ? NULL : graph);
  }
  return constants;
}
