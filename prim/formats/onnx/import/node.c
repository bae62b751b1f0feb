// Reading a node's inputs and attributes.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "prim/formats/onnx/import/reader.h"
#include "prim/rules/scope.h"

enum { MAX_SETTINGS = 1 << 16 };

#define FAIL_WITH(status)                                \
  char message[512];                                     \
  va_list arguments;                                     \
  va_start(arguments, format);                           \
  vsnprintf(message, sizeof message, format, arguments); \
  va_end(arguments);                                     \
  sp_fail(node->f->context, status, "%s", message)

void sp_onnx_reject(const sp_onnx_node *node, const char *format, ...) {
  FAIL_WITH(SP_ERROR_INVALID);
}

void sp_onnx_refuse(const sp_onnx_node *node, const char *format, ...) {
  FAIL_WITH(SP_ERROR_UNSUPPORTED);
}

sp_value sp_onnx_optional(const sp_onnx_node *node, int index) {
  if (index >= node->inputs.count) return NULL;
  const sp_onnx_binding *given = &node->given[index];
  if (given->sequence || given->is_present || given->is_empty)
    sp_onnx_reject(node, "input %d must be a tensor", index);
  node->is_input_read[index] = true;
  return node->inputs.items[index];
}

sp_value sp_onnx_input(const sp_onnx_node *node, int index) {
  sp_value x = sp_onnx_optional(node, index);
  if (!x) sp_onnx_reject(node, "input %d is missing", index);
  return x;
}

sp_value sp_onnx_ranked_input(const sp_onnx_node *node, int index, int least, int most) {
  sp_value x = sp_onnx_input(node, index);
  if (x->rank >= least && x->rank <= most) return x;
  const char *bound = x->rank < least ? "at least " : "at most ";
  sp_onnx_reject(node, "input %d must have rank %s%d, not %d", index, least == most ? "" : bound,
                 x->rank < least ? least : most, x->rank);
}

sp_values sp_onnx_all_inputs(const sp_onnx_node *node) {
  sp_onnx_input(node, 0);
  for (int i = 1; i < node->inputs.count; i++) sp_onnx_input(node, i);
  return node->inputs;
}

bool sp_onnx_wants(const sp_onnx_node *node, int output) {
  return output < node->outputs.count && *node->proto->output[output];
}

void sp_onnx_set_output(const sp_onnx_node *node, int output, sp_value value) {
  if (output < node->outputs.count) node->outputs.items[output] = value;
}

sp_onnx_binding sp_onnx_binding_of(const sp_onnx_node *node, int index) {
  if (index >= node->inputs.count) return (sp_onnx_binding){.is_left_out = true};
  node->is_input_read[index] = true;
  return node->given[index];
}

void sp_onnx_set_binding(const sp_onnx_node *node, int output, sp_onnx_binding binding) {
  if (output >= node->outputs.count) return;
  node->made[output] = binding;
  node->outputs.items[output] = binding.value;
}

sp_value sp_onnx_condition(const sp_onnx_node *node, sp_value x) {
  if (x->dtype != SP_BOOL) sp_onnx_reject(node, "a condition must be bool");
  return sp_reshape(x, (sp_shape){0});
}

void sp_onnx_require(sp_value condition, bool truth, const char *note) {
  sp_dim holds = sp_condition_of(condition);
  if (!holds) holds = sp_dim_ne(sp_size_from(sp_cast(condition, SP_I64)), 0);
  sp_check(condition->function, truth ? holds : sp_dim_not(holds), note);
}

// The place of the first attribute of that name, or -1.
static int find(const sp_onnx_node *node, const char *name) {
  for (int i = 0; i < (int)node->proto->n_attribute; i++) {
    if (sp_same_text(node->proto->attribute[i]->name, name)) return i;
  }
  return -1;
}

static const SpOnnx__Attribute *read_attribute(const sp_onnx_node *node, const char *name) {
  int index = find(node, name);
  if (index < 0) return NULL;
  node->is_attribute_read[index] = true;
  return node->proto->attribute[index];
}

bool sp_onnx_has(const sp_onnx_node *node, const char *name) { return find(node, name) >= 0; }
void sp_onnx_ignore(const sp_onnx_node *node, const char *name) { read_attribute(node, name); }
void sp_onnx_ignore_input(const sp_onnx_node *node, int index) { sp_onnx_optional(node, index); }

bool sp_onnx_is_note(const char *attribute) { return strncmp(attribute, "__", 2) == 0; }

void sp_onnx_require_all_read(const sp_onnx_node *node) {
  for (int i = 0; i < (int)node->proto->n_attribute; i++) {
    const char *name = node->proto->attribute[i]->name;
    if (node->is_attribute_read[i] || sp_onnx_is_note(name)) continue;
    if (find(node, name) != i) sp_onnx_reject(node, "the attribute '%s' is given twice", name);
    sp_onnx_refuse(node, "the attribute '%s' in opset %d", name, node->opset);
  }
  for (int i = 0; i < node->inputs.count; i++) {
    if (node->inputs.items[i] && !node->is_input_read[i])
      sp_onnx_refuse(node, "input %d in opset %d", i, node->opset);
  }
}

const SpOnnx__Attribute *sp_onnx_attr(const sp_onnx_node *node, const char *name, int type) {
  static const char *const wanted[] = {
      [SP_ONNX_FLOAT] = "a float",           [SP_ONNX_INT] = "an integer",
      [SP_ONNX_STRING] = "a string",         [SP_ONNX_TENSOR] = "a tensor",
      [SP_ONNX_GRAPH] = "a graph",           [SP_ONNX_FLOATS] = "a list of floats",
      [SP_ONNX_INTS] = "a list of integers", [SP_ONNX_STRINGS] = "a list of strings"};
  const SpOnnx__Attribute *found = read_attribute(node, name);
  if (found && (found->type != type || (type == SP_ONNX_TENSOR && !found->t)))
    sp_onnx_reject(node, "'%s' must be %s", name, wanted[type]);
  return found;
}

int64_t sp_onnx_int(const sp_onnx_node *node, const char *name, int64_t fallback) {
  const SpOnnx__Attribute *found = sp_onnx_attr(node, name, SP_ONNX_INT);
  return found ? found->i : fallback;
}

int64_t sp_onnx_required_int(const sp_onnx_node *node, const char *name) {
  if (!sp_onnx_has(node, name)) sp_onnx_reject(node, "the attribute '%s' is missing", name);
  return sp_onnx_int(node, name, 0);
}

bool sp_onnx_flag(const sp_onnx_node *node, const char *name, bool fallback) {
  return sp_onnx_int(node, name, fallback) != 0;
}

double sp_onnx_real(const sp_onnx_node *node, const char *name, double fallback) {
  const SpOnnx__Attribute *found = sp_onnx_attr(node, name, SP_ONNX_FLOAT);
  return found ? found->f : fallback;
}

const char *sp_onnx_text(const sp_onnx_node *node, const char *name, const char *fallback) {
  const SpOnnx__Attribute *found = sp_onnx_attr(node, name, SP_ONNX_STRING);
  return found ? sp_onnx_string(found->s) : fallback;
}

int sp_onnx_choice(const sp_onnx_node *node, const char *name, const char *const *choices) {
  const char *given = sp_onnx_text(node, name, choices[0]);
  sp_text listed = {&node->f->arena};
  for (int i = 0; choices[i]; i++) {
    if (sp_same_text(given, choices[i])) return i;
  }
  for (int i = 0; choices[i]; i++) sp_writef(&listed, "%s%s", i ? ", " : "", choices[i]);
  sp_onnx_refuse(node, "%s '%s' is not one of %s", name, given, listed.bytes);
}

sp_onnx_ints sp_onnx_int_list(const sp_onnx_node *node, const char *name) {
  const SpOnnx__Attribute *found = sp_onnx_attr(node, name, SP_ONNX_INTS);
  sp_onnx_ints list = {0};
  for (size_t i = 0; found && i < found->n_ints; i++)
    SP_PUSH(&node->f->arena, &list, found->ints[i]);
  return list;
}

sp_onnx_reals sp_onnx_real_list(const sp_onnx_node *node, const char *name) {
  const SpOnnx__Attribute *found = sp_onnx_attr(node, name, SP_ONNX_FLOATS);
  sp_onnx_reals list = {0};
  for (size_t i = 0; found && i < found->n_floats; i++)
    SP_PUSH(&node->f->arena, &list, found->floats[i]);
  return list;
}

sp_dtype sp_onnx_dtype(const sp_onnx_node *node, const char *name, sp_dtype fallback) {
  int64_t code = sp_onnx_int(node, name, sp_onnx_type_code(fallback));
  sp_dtype dtype;
  if (!sp_onnx_find_dtype(code, &dtype))
    sp_onnx_refuse(node, "the type %s", sp_onnx_type_name(&node->f->arena, code));
  return dtype;
}

int sp_onnx_axis(const sp_onnx_node *node, int64_t axis, int rank) {
  return sp_axis(&(sp_call){node->f}, axis, rank);
}

int sp_onnx_axis_attr(const sp_onnx_node *node, int64_t fallback, int rank) {
  return sp_onnx_axis(node, sp_onnx_int(node, "axis", fallback), rank);
}

sp_axes sp_onnx_axis_set(const sp_onnx_node *node, sp_onnx_ints axes, int rank) {
  sp_axes set = 0;
  for (int i = 0; i < axes.count; i++) {
    int axis = sp_onnx_axis(node, axes.items[i], rank);
    if (set & SP_AXIS(axis)) sp_onnx_reject(node, "axis %d is listed twice", axis);
    set |= SP_AXIS(axis);
  }
  return set;
}

sp_onnx_ints sp_onnx_axes_or_all(const sp_onnx_node *node, sp_onnx_ints axes, int rank) {
  sp_onnx_axis_set(node, axes, rank);
  sp_onnx_ints result = {0};
  for (int i = 0; i < (axes.count ? axes.count : rank); i++)
    SP_PUSH(&node->f->arena, &result, axes.count ? sp_onnx_axis(node, axes.items[i], rank) : i);
  return result;
}

static int count_settings(const sp_onnx_node *node, int index) {
  sp_type type = sp_type_of(sp_onnx_ranked_input(node, index, 0, 1));
  sp_tensor tensor;
  if (sp_is_float(type.dtype) || type.dtype == SP_BOOL)
    sp_onnx_reject(node, "input %d must hold integers", index);
  if (!sp_static_tensor(&type, MAX_SETTINGS, &tensor))
    sp_onnx_refuse(node, "input %d must have a fixed length of at most %d", index, MAX_SETTINGS);
  return (int)sp_element_count(&tensor);
}

// The least integer is no dim, but is a common way to write "from the very start".
static sp_dim as_dim(sp_function *f, int64_t number) {
  return sp_size_of(f, sp_greatest(number, -INT64_MAX));
}

sp_dims sp_onnx_sizes(const sp_onnx_node *node, int index) {
  sp_value list = sp_onnx_optional(node, index);
  return list ? sp_sizes_in(list, count_settings(node, index)) : (sp_dims){0};
}

sp_dim sp_onnx_size(const sp_onnx_node *node, int index) {
  sp_dims sizes = sp_onnx_sizes(node, index);
  if (sizes.count != 1) sp_onnx_reject(node, "input %d must hold one integer", index);
  return sizes.items[0];
}

static _Noreturn void refuse_variable(const sp_onnx_node *node, int index) {
  node->reader->refused_input = node->proto->input[index];
  sp_onnx_refuse(node, "input %d must be a constant", index);
}

sp_onnx_ints sp_onnx_constant_ints(const sp_onnx_node *node, int index) {
  sp_dims sizes = sp_onnx_sizes(node, index);
  sp_onnx_ints list = {0};
  for (int i = 0; i < sizes.count; i++) {
    if (!sp_is_constant(sizes.items[i])) refuse_variable(node, index);
    SP_PUSH(&node->f->arena, &list, sizes.items[i]->constant);
  }
  return list;
}

sp_onnx_reals sp_onnx_constant_reals(const sp_onnx_node *node, int index) {
  sp_value x = sp_onnx_optional(node, index);
  sp_onnx_reals numbers = {0};
  if (x && !sp_known_numbers(x, &numbers)) refuse_variable(node, index);
  return numbers;
}

static bool has_moved(const sp_onnx_node *node, const char *name, int index, int since) {
  bool moved = node->opset >= since;
  if (moved ? sp_onnx_has(node, name) : sp_onnx_optional(node, index) != NULL) {
    sp_onnx_reject(node, "in opset %d, '%s' is an %s", node->opset, name,
                   moved ? "input" : "attribute");
  }
  return moved;
}

sp_onnx_ints sp_onnx_moved_ints(const sp_onnx_node *node, const char *name, int index, int since) {
  return has_moved(node, name, index, since) ? sp_onnx_constant_ints(node, index)
                                             : sp_onnx_int_list(node, name);
}

sp_dims sp_onnx_moved_sizes(const sp_onnx_node *node, const char *name, int index, int since) {
  if (has_moved(node, name, index, since)) return sp_onnx_sizes(node, index);
  sp_onnx_ints listed = sp_onnx_int_list(node, name);
  sp_dims sizes = {0};
  for (int i = 0; i < listed.count; i++)
    SP_PUSH(&node->f->arena, &sizes, as_dim(node->f, listed.items[i]));
  return sizes;
}

sp_value sp_onnx_scalar(const sp_onnx_node *node, int index) {
  sp_value x = sp_onnx_optional(node, index);
  return x ? sp_reshape(x, (sp_shape){0}) : NULL;
}

sp_value sp_onnx_plus_bias(const sp_onnx_node *node, sp_value y, int index) {
  sp_value bias = sp_onnx_optional(node, index);
  if (!bias) return y;
  if (!y->rank) sp_onnx_reject(node, "a bias needs a result with an axis");
  sp_require_shape(bias, SP_SHAPE(node->f, sp_size(y, -1)),
                   "the bias needs one entry for each feature");
  return sp_add(y, sp_widen(bias, NULL));
}

sp_value sp_onnx_apply_as(const sp_onnx_node *node, const char *op, sp_value *inputs, int count) {
  sp_onnx_node standard = *node;
  standard.op = sp_map_get_name(&node->reader->ops, op);
  standard.inputs = (sp_values){inputs, count, count};
  standard.is_input_read = SP_NEW(node->reader->arena, bool, count);
  return standard.op->rule(&standard);
}
