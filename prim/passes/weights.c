// Taking a function's weights out as parameters, and putting new ones in.
#include "prim/passes/passes.h"

static bool is_trainable(const sp_node *node) { return node->blob && node->args[0].as.integer; }

static void lift_weights(sp_replay *r) {
  sp_nodes nodes = sp_live_nodes(r->from);
  sp_replay_parameters(r);
  for (int i = 0; i < nodes.count; i++) {
    if (!is_trainable(nodes.items[i])) continue;
    sp_value weight = nodes.items[i]->results.items[0];
    sp_type type = sp_replay_type(r, weight);
    r->values[weight->id] = sp_add_parameter(r->to, weight->name, &type);
  }
  for (int i = 0; i < nodes.count; i++) {
    if (!is_trainable(nodes.items[i])) sp_replay_node(r, nodes.items[i]);
  }
  sp_replay_results(r);
  r->to->is_gradient = false;
}

sp_function *sp_lift_weights(const sp_function *function) {
  if (!function) return NULL;
  SP_PUBLIC(function->context, NULL);
  SP_RETURN(function->context, sp_run_pass(function, lift_weights, NULL));
}

typedef struct {
  int count;
  const char *const *names;
  const sp_tensor *tensors;
} replacements;

static sp_value find_weight(sp_replay *r, const char *name) {
  sp_require(r->to->context, name, "a weight's name");
  sp_value weight = sp_find_input(r->from, name);
  if (weight && weight->node) return weight;
  sp_spelling spelling = {name};
  for (int i = 0; i < r->from->body.count; i++) {
    const sp_node *node = r->from->body.items[i];
    if (node->blob && node->results.items[0]->name)
      sp_spelling_try(&spelling, node->results.items[0]->name);
  }
  sp_fail(r->to->context, SP_ERROR_INVALID, "no weight is named '%s'%s", name,
          sp_spelling_hint(r->arena, &spelling));
}

static void replace_weight(sp_replay *r, const sp_node *node, const sp_tensor *tensor) {
  sp_value old = node->results.items[0];
  sp_value weight = sp_copy_weight(r->to, old->name, tensor, is_trainable(node));
  sp_type wanted = sp_replay_type(r, old), found = sp_type_of(weight);
  if (found.dtype != wanted.dtype || !sp_has_shape(weight, wanted.shape)) {
    sp_fail(r->to->context, SP_ERROR_INVALID, "the weight '%s' must be %s, but is given %s",
            old->name, sp_type_string(r->arena, &wanted), sp_type_string(r->arena, &found));
  }
  r->values[old->id] = weight;
}

static void replace_weights(sp_replay *r) {
  const replacements *given = r->data;
  if (given->count < 0 || (given->count && (!given->names || !given->tensors)))
    sp_fail(r->to->context, SP_ERROR_INVALID, "the names and tensors of the weights are missing");
  sp_table tensors = {0};  // By the weight's node.
  for (int i = 0; i < given->count; i++) {
    const sp_node *node = find_weight(r, given->names[i])->node;
    if (sp_map_get_for(&tensors, node))
      sp_fail(r->to->context, SP_ERROR_INVALID, "the weight '%s' is given twice", given->names[i]);
    sp_map_set_for(r->arena, &tensors, node, &given->tensors[i]);
  }
  sp_replay_parameters(r);
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++) {
    const sp_tensor *tensor = sp_map_get_for(&tensors, nodes.items[i]);
    if (tensor) {
      replace_weight(r, nodes.items[i], tensor);
    } else {
      sp_replay_node(r, nodes.items[i]);
    }
  }
  sp_replay_results(r);
}

sp_function *sp_with_weights(const sp_function *function, int count, const char *const *names,
                             const sp_tensor *tensors) {
  if (!function) return NULL;
  SP_PUBLIC(function->context, NULL);
  replacements given = {count, names, tensors};
  SP_RETURN(function->context, sp_run_pass(function, replace_weights, &given));
}
