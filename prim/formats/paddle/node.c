// Reading an op's inputs and attributes, and giving its results.
#include <string.h>

#include "prim/formats/paddle/rules.h"

enum { MAX_SETTINGS = 1 << 16 };

// The next word of a rule's `inputs`, or NULL.
static const char *next_word(sp_arena *arena, const char **text) {
  *text += strspn(*text, " ");
  size_t length = strcspn(*text, " ");
  *text += length;
  return length ? sp_arena_text(arena, *text - length, length) : NULL;
}

// "..." stands for any count of inputs, which the rule reads by place.
sp_paddle_node sp_paddle_start_node(sp_paddle_reader *r, sp_function *f, const sp_paddle_op *op,
                                    const sp_paddle_rule *rule) {
  sp_paddle_node node = {f, r, op, rule};
  node.is_read = SP_NEW(r->arena, bool, op->inputs.count + op->attributes.count);
  node.results = SP_NEW(r->arena, sp_arg, op->results.count);
  const char *words = rule->inputs, *name = NULL;
  for (int i = 0; i < op->inputs.count; i++) {
    if (!sp_same_text(name, "...")) name = next_word(r->arena, &words);
    if (!name || *name == '|') sp_paddle_refuse(&node, "%d inputs", op->inputs.count);
    const sp_paddle_value *input = op->inputs.items[i];
    SP_PUSH(r->arena, &node.args, sp_named(name, input ? input->storage->held : (sp_arg){0}));
    node.is_read[i] = *name == '.';
  }
  for (int i = 0; i < op->attributes.count; i++)
    SP_PUSH(r->arena, &node.args, op->attributes.items[i]);
  words = strchr(rule->inputs, '|');
  while (words && (name = next_word(r->arena, &words))) sp_paddle_find(&node, name);
  return node;
}

void sp_paddle_require_all_read(const sp_paddle_node *node) {
  for (int i = 0; i < node->args.count; i++) {
    const sp_arg *arg = &node->args.items[i];
    bool is_input = i < node->op->inputs.count;
    if (node->is_read[i] || (is_input && arg->kind == SP_ARG_NONE)) continue;
    if (sp_paddle_find(node, arg->name) != arg)
      sp_paddle_reject(node, "'%s' is given twice", arg->name);
    sp_paddle_refuse(node, "the %s '%s'", is_input ? "input" : "attribute", arg->name);
  }
}

const sp_arg *sp_paddle_find(const sp_paddle_node *node, const char *name) {
  for (int i = 0; i < node->args.count; i++) {
    if (!sp_same_text(node->args.items[i].name, name)) continue;
    node->is_read[i] = true;
    return &node->args.items[i];
  }
  return NULL;
}

bool sp_paddle_has(const sp_paddle_node *node, const char *name) {
  const sp_arg *arg = sp_paddle_find(node, name);
  return arg && arg->kind != SP_ARG_NONE;
}

static const sp_arg *required(const sp_paddle_node *node, const char *name) {
  if (!sp_paddle_has(node, name)) sp_paddle_reject(node, "'%s' is missing", name);
  return sp_paddle_find(node, name);
}

// ---- Tensors

static sp_value as_tensor(const sp_paddle_node *node, const char *name, const sp_arg *arg) {
  if (arg->kind != SP_ARG_VALUE) sp_paddle_reject(node, "'%s' must be a tensor", name);
  return arg->as.value;
}

sp_value sp_paddle_tensor(const sp_paddle_node *node, const char *name) {
  return as_tensor(node, name, required(node, name));
}

sp_value sp_paddle_optional(const sp_paddle_node *node, const char *name) {
  return sp_paddle_has(node, name) ? sp_paddle_tensor(node, name) : NULL;
}

sp_value sp_paddle_ranked(const sp_paddle_node *node, const char *name, int least, int most) {
  sp_value x = sp_paddle_tensor(node, name);
  if (x->rank >= least && x->rank <= most) return x;
  const char *bound = x->rank < least ? "at least " : "at most ";
  sp_paddle_reject(node, "'%s' must have rank %s%d, not %d", name, least == most ? "" : bound,
                   x->rank < least ? least : most, x->rank);
}

sp_value sp_paddle_wide(const sp_paddle_node *node, const char *name) {
  return sp_paddle_has(node, name) ? sp_widen(sp_paddle_tensor(node, name), NULL) : NULL;
}

sp_values sp_paddle_tensors(const sp_paddle_node *node, const char *name) {
  const sp_arg *list = required(node, name);
  sp_values values = {0};
  for (int i = 0; i < sp_item_count(list); i++)
    SP_PUSH(node->reader->arena, &values, as_tensor(node, name, sp_item(list, i)));
  if (!values.count) sp_paddle_reject(node, "'%s' must not be empty", name);
  return values;
}

sp_value sp_paddle_scalar(const sp_paddle_node *node, const char *name, sp_dtype dtype) {
  const sp_arg *arg = required(node, name);
  sp_value x =
      arg->kind == SP_ARG_VALUE
          ? arg->as.value
          : sp_constant(node->f, arg->kind == SP_ARG_REAL ? SP_F64 : SP_I64, sp_unnamed(*arg));
  return sp_reshape(sp_cast_sizes(x, dtype), (sp_shape){0});
}

// ---- Sizes and numbers

static void append_sizes(const sp_paddle_node *node, const char *name, const sp_arg *arg,
                         sp_dims *sizes) {
  sp_arena *arena = node->reader->arena;
  if (arg->kind == SP_ARG_INT) {
    SP_PUSH(arena, sizes, sp_size_of(node->f, sp_greatest(arg->as.integer, -INT64_MAX)));
    return;
  }
  if (arg->kind != SP_ARG_VALUE) sp_paddle_reject(node, "'%s' must hold integers", name);
  sp_value list = arg->as.value;
  sp_type type = sp_type_of(list);
  sp_tensor tensor;
  if (!sp_static_tensor(&type, MAX_SETTINGS, &tensor))
    sp_paddle_refuse(node, "'%s' must have a fixed length of at most %d", name, MAX_SETTINGS);
  if (!sp_is_integer(list->dtype)) list = sp_cast_sizes(list, SP_I64);
  sp_dims found =
      sp_sizes_in(list->rank > 1 ? sp_paddle_flat(list) : list, (int)sp_element_count(&tensor));
  for (int i = 0; i < found.count; i++) SP_PUSH(arena, sizes, found.items[i]);
}

sp_dims sp_paddle_sizes(const sp_paddle_node *node, const char *name) {
  sp_dims sizes = {0};
  if (!sp_paddle_has(node, name)) return sizes;
  const sp_arg *list = sp_paddle_find(node, name);
  for (int i = 0; i < sp_item_count(list); i++) append_sizes(node, name, sp_item(list, i), &sizes);
  return sizes;
}

sp_dims sp_paddle_counted_sizes(const sp_paddle_node *node, const char *name, int count) {
  sp_dims sizes = sp_paddle_sizes(node, name);
  if (sizes.count != count)
    sp_paddle_reject(node, "'%s' must hold %d integer%s, not %d", name, count,
                     count == 1 ? "" : "s", sizes.count);
  return sizes;
}

sp_dim sp_paddle_size(const sp_paddle_node *node, const char *name) {
  return sp_paddle_counted_sizes(node, name, 1).items[0];
}

sp_shape sp_paddle_shape(const sp_paddle_node *node, const char *name) {
  required(node, name);
  sp_dims sizes = sp_paddle_sizes(node, name);
  return sp_shape_from(node->f, sizes.items, sizes.count);
}

static int64_t constant_of(const sp_paddle_node *node, const char *name, sp_dim size) {
  if (!sp_is_constant(size)) sp_paddle_refuse(node, "'%s' must be a constant", name);
  return size->constant;
}

int64_t sp_paddle_int(const sp_paddle_node *node, const char *name) {
  return constant_of(node, name, sp_paddle_size(node, name));
}

double sp_paddle_real(const sp_paddle_node *node, const char *name) {
  sp_reals numbers;
  if (!sp_known_numbers(sp_paddle_scalar(node, name, SP_F64), &numbers))
    sp_paddle_refuse(node, "'%s' must be a constant", name);
  return numbers.items[0];
}

bool sp_paddle_flag(const sp_paddle_node *node, const char *name) {
  const sp_arg *arg = sp_paddle_find(node, name);
  if (arg && arg->kind != SP_ARG_BOOL) sp_paddle_reject(node, "'%s' must be true or false", name);
  return arg && arg->as.integer;
}

int sp_paddle_axis(const sp_paddle_node *node, const char *name, int rank) {
  return sp_axis(&(sp_call){node->f}, sp_paddle_int(node, name), rank);
}

sp_ints sp_paddle_axis_list(const sp_paddle_node *node, const char *name, int rank) {
  sp_dims listed = sp_paddle_sizes(node, name);
  sp_ints axes = {0};
  for (int i = 0; i < listed.count; i++) {
    int axis =
        sp_axis(&(sp_call){node->f}, constant_of(node, name, listed.items[i]), rank ? rank : 1);
    if (rank) SP_PUSH(node->reader->arena, &axes, axis);
  }
  return axes;
}

sp_axes sp_paddle_axes(const sp_paddle_node *node, const char *name, int rank) {
  sp_ints listed = sp_paddle_axis_list(node, name, rank);
  sp_axes axes = 0;
  for (int i = 0; i < listed.count; i++) axes |= SP_AXIS(listed.items[i]);
  return axes;
}

// ---- Text

const char *sp_paddle_text(const sp_paddle_node *node, const char *name) {
  const sp_arg *arg = required(node, name);
  if (arg->kind != SP_ARG_TEXT) sp_paddle_reject(node, "'%s' must be text", name);
  return arg->as.text;
}

int sp_paddle_choice(const sp_paddle_node *node, const char *name, const char *const *choices) {
  const char *given = sp_paddle_text(node, name);
  sp_text listed = {node->reader->arena};
  for (int i = 0; choices[i]; i++) {
    if (sp_same_text(given, choices[i])) return i;
  }
  for (int i = 0; choices[i]; i++) sp_writef(&listed, "%s%s", i ? ", " : "", choices[i]);
  sp_paddle_refuse(node, "%s '%s' is not one of %s", name, given, listed.bytes);
}

static bool has_channels_last(const sp_paddle_node *node) {
  if (!sp_paddle_has(node, "data_format")) return false;
  return SP_PADDLE_CHOICE(node, "data_format", "NLC", "NWC", "NHWC", "NDHWC", "NC", "NCL", "NCW",
                          "NCHW", "NCDHW", "AnyLayout") < 4;
}

sp_value sp_paddle_image(const sp_paddle_node *node, const char *name, int least_rank, int most) {
  sp_value x = sp_paddle_ranked(node, name, least_rank, most);
  return has_channels_last(node) ? sp_move_axis(x, x->rank - 1, 1) : x;
}

sp_value sp_paddle_formatted(const sp_paddle_node *node, sp_value image) {
  return has_channels_last(node) ? sp_move_axis(image, 1, image->rank - 1) : image;
}

// ---- Results

const sp_paddle_type *sp_paddle_result_type(const sp_paddle_node *node, int index) {
  if (index >= node->op->results.count) sp_paddle_reject(node, "it has no result %d", index);
  return &node->op->results.items[index]->type;
}

sp_dtype sp_paddle_dtype(const sp_paddle_node *node) {
  return sp_paddle_result_type(node, 0)->tensor.dtype;
}

bool sp_paddle_wants(const sp_paddle_node *node, int index) {
  return index < node->op->results.count && node->op->results.items[index]->is_used;
}

void sp_paddle_set(const sp_paddle_node *node, int index, sp_value value) {
  if (index < node->op->results.count) node->results[index] = SP_ARG(value);
}

sp_value sp_paddle_set_all(const sp_paddle_node *node, sp_values values) {
  for (int i = 0; i < values.count; i++) sp_paddle_set(node, i, values.items[i]);
  return NULL;
}

sp_value sp_paddle_set_list(const sp_paddle_node *node, sp_values values) {
  sp_paddle_result_type(node, 0);
  node->results[0] = sp_values_arg(node->f, values.items, values.count);
  return NULL;
}
