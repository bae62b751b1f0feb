#include <string.h>

#include "prim/graph/op.h"

#define SP_FAMILY(name) extern const sp_op_family sp_##name##_ops;
#include "op_families.inc"
#undef SP_FAMILY

static const sp_op_family *const families[] = {
#define SP_FAMILY(name) &sp_##name##_ops,
#include "op_families.inc"
#undef SP_FAMILY
};

enum { MAX_GRADIENT_ORDER = 16 };
static const char builtin_prefix[] = "symprim.", gradient_ending[] = "_grad";

struct sp_op_table {
  sp_table specs, ops;  // A spec becomes an op when it is first used.
  sp_table host_names;
  SP_ARRAY(const sp_op *) host_ops;
};

static struct sp_op_table *table_of(sp_context *context) {
  if (context->ops) return context->ops;
  struct sp_op_table *table = SP_NEW(context->arena, struct sp_op_table, 1);
  for (int i = 0; i < SP_COUNT(families); i++) {
    for (int j = 0; j < families[i]->count; j++) {
      sp_map_set_name(context->arena, &table->specs, families[i]->ops[j].name,
                      &families[i]->ops[j]);
    }
  }
  return context->ops = table;
}

const sp_op_family *sp_find_family(const char *name) {
  for (int i = 0; i < SP_COUNT(families); i++) {
    if (sp_same_text(families[i]->name, name)) return families[i];
  }
  return NULL;
}

int sp_op_count(const sp_context *context) {
  int count = context && context->ops ? context->ops->host_ops.count : 0;
  for (int i = 0; i < SP_COUNT(families); i++) count += families[i]->count;
  return count;
}

const char *sp_op_name(const sp_context *context, int index) {
  if (index < 0 || index >= sp_op_count(context)) return NULL;
  for (int i = 0; i < SP_COUNT(families); index -= families[i++]->count) {
    if (index >= families[i]->count) continue;
    const char *name = families[i]->ops[index].name;
    const sp_op *op = context && context->ops ? sp_map_get_name(&context->ops->ops, name) : NULL;
    return op ? sp_op_label(op) : name;
  }
  return sp_op_label(context->ops->host_ops.items[index]);
}

// X_grad takes X's operands, the gradient of X's results, and X's attributes.
const sp_op *sp_gradient_op(sp_context *context, const sp_op *op) {
  if (op->gradient) return op->gradient;
  sp_arena *arena = context->arena;
  sp_op *gradient = SP_NEW(arena, sp_op, 1);
  gradient->spec.name = sp_format(arena, "%s_grad", op->spec.name);
  gradient->spec.meaning =
      sp_format(arena, "The gradient of each floating-point operand of %s.", op->spec.name);
  if (op->label) gradient->label = sp_format(arena, "%s_grad", op->label);
  gradient->forward = op;
  gradient->operand_count = op->operand_count + 1;
  const char *dy =
      op->forward ? sp_format(arena, "d%s", op->params.items[op->operand_count - 1].name) : "dy";
  for (int i = 0; i <= op->params.count; i++) {
    if (i == op->operand_count)
      SP_PUSH(arena, &gradient->params, (sp_param){dy, SP_PARAM_GRADIENT});
    if (i < op->params.count) SP_PUSH(arena, &gradient->params, op->params.items[i]);
  }
  return ((sp_op *)op)->gradient = gradient;
}

static sp_op *plain_builtin(sp_context *context, const char *name, size_t length) {
  struct sp_op_table *table = table_of(context);
  sp_op *op = sp_map_get(&table->ops, name, length);
  const sp_op_spec *spec = op ? NULL : sp_map_get(&table->specs, name, length);
  if (!spec) return op;
  op = SP_NEW(context->arena, sp_op, 1);
  op->spec = *spec;
  op->primitive = sp_find_primitive(spec->name);
  sp_parse_signature(context->arena, op);
  sp_map_set(context->arena, &table->ops, name, length, op);
  return op;
}

static bool names_gradient(const char *name, size_t length) {
  size_t ending = strlen(gradient_ending);
  return length > ending && memcmp(name + length - ending, gradient_ending, ending) == 0;
}

static sp_op *lookup(sp_context *context, const char *name, size_t length, int order,
                     bool sees_host) {
  sp_op *op = sees_host ? sp_map_get(&table_of(context)->host_names, name, length) : NULL;
  if (!op) op = plain_builtin(context, name, length);
  if (op || !names_gradient(name, length)) return op;
  if (order == MAX_GRADIENT_ORDER)
    sp_fail(context, SP_ERROR_LIMIT, "an op's name is past the limit of %d _grad endings",
            MAX_GRADIENT_ORDER);
  op = lookup(context, name, length - strlen(gradient_ending), order + 1, sees_host);
  return op && op->operand_count ? (sp_op *)sp_gradient_op(context, op) : NULL;
}

static bool has_builtin_prefix(const char *name) {
  return strncmp(name, builtin_prefix, strlen(builtin_prefix)) == 0;
}

sp_op *sp_lookup_op(sp_context *context, const char *name) {
  bool is_builtin = has_builtin_prefix(name);
  if (is_builtin) name += strlen(builtin_prefix);
  return lookup(context, name, strlen(name), 0, !is_builtin);
}

bool sp_is_known_as(const sp_op *op, const char *name) {
  if (!has_builtin_prefix(name)) return sp_same_text(name, sp_op_label(op));
  return sp_same_text(name + strlen(builtin_prefix), op->spec.name);
}

sp_op *sp_builtin_op(sp_context *context, const char *name) {
  sp_op *op = lookup(context, name, strlen(name), 0, false);
  if (!op) sp_fail(context, SP_ERROR_INVALID, "unknown op '%s'", name);
  return op;
}

static void fail_unknown(sp_arena *arena, void *name) {
  sp_spelling spelling = {name};
  for (int i = 0; i < sp_op_count(arena->context); i++) {
    sp_spelling_try(&spelling, sp_op_name(arena->context, i));
    const char *gradient = sp_format(arena, "%s_grad", sp_op_name(arena->context, i));
    // An op with no operands has no gradient.
    if (!sp_same_text(gradient, name)) sp_spelling_try(&spelling, gradient);
  }
  sp_fail(arena->context, SP_ERROR_INVALID, "unknown op '%s'%s", spelling.word,
          sp_spelling_hint(arena, &spelling));
}

sp_op *sp_find_op(sp_context *context, const char *name) {
  if (!name) sp_fail(context, SP_ERROR_INVALID, "an op's name is NULL");
  sp_op *op = sp_lookup_op(context, name);
  if (!op) sp_with_arena(context, fail_unknown, (void *)name);
  return op;
}

const sp_op *sp_find_onnx_op(sp_context *context, const char *domain, const char *name) {
  const struct sp_op_table *table = table_of(context);
  for (int i = 0; i < table->host_ops.count; i++) {
    const sp_op_definition *host = &table->host_ops.items[i]->host;
    if (sp_same_text(host->onnx_name, name) &&
        sp_same_text(host->onnx_domain ? host->onnx_domain : "", domain)) {
      return table->host_ops.items[i];
    }
  }
  return NULL;
}

// Otherwise each op that a release adds would break the hosts that already have one of that name.
static void shadow(sp_arena *arena, sp_op *builtin, sp_op *op) {
  op->label = op->spec.name;
  op->spec.name = sp_format(arena, "host.%s", op->label);
  for (; builtin; builtin = builtin->gradient)
    builtin->label = sp_format(arena, "%s%s", builtin_prefix, builtin->spec.name);
}

void sp_add_host_op(sp_context *context, sp_op *op) {
  struct sp_op_table *table = table_of(context);
  const char *name = op->spec.name;
  if (has_builtin_prefix(name))
    sp_fail(context, SP_ERROR_INVALID, "names that start with '%s' are for built-in ops",
            builtin_prefix);
  sp_op *builtin = lookup(context, name, strlen(name), 0, false);
  if (sp_lookup_op(context, name) != builtin)
    sp_fail(context, SP_ERROR_INVALID, "the op %s exists; to replace its rule, give no signature",
            name);
  if (builtin) shadow(context->arena, builtin, op);
  SP_PUSH(context->arena, &table->host_ops, op);
  sp_map_set_name(context->arena, &table->host_names, name, op);
}
