// The statements that are not ops: checks, facts, bindings and weights.
#include <string.h>

#include "prim/graph/call.h"

#define STATEMENT(name, operands, ...)             \
  static sp_param name##_params[] = {__VA_ARGS__}; \
  const sp_op sp_##name##_statement = {{#name}, {name##_params, SP_COUNT(name##_params)}, operands}

STATEMENT(weight, 0, {"trainable", SP_PARAM_FLAG});
STATEMENT(assume, 0, {"condition", SP_PARAM_SIZE});
STATEMENT(check, 0, {"condition", SP_PARAM_SIZE}, {"note", SP_PARAM_TEXT});
STATEMENT(check_range, 1, {"x", SP_PARAM_TENSOR}, {"start", SP_PARAM_SIZE}, {"end", SP_PARAM_SIZE});
STATEMENT(bind, 1, {"x", SP_PARAM_TENSOR}, {"symbol", SP_PARAM_SIZE});

static sp_call make_statement(sp_function *f, const sp_op *op, const sp_arg *given) {
  sp_arg *args = SP_COPY(&f->arena, given, op->params.count);
  for (int i = 0; i < op->params.count; i++) args[i].name = op->params.items[i].name;
  return sp_make_call(f, op, args);
}

// Returns NULL if the function already has it.
static sp_node *add_effect(sp_function *f, const sp_op *op, const sp_arg *args) {
  sp_call call = make_statement(f, op, args);
  if (sp_find_node(&call)) return NULL;
  call.has_effect = true;
  f->effect_count++;
  sp_node *node = sp_add_node(&call);
  sp_reveal(node);
  return node;
}

static void learn(sp_node *node, sp_dim condition) {
  sp_arena *arena = &node->function->arena;
  sp_dims symbols = sp_symbols_in(arena, sp_simplify(condition));
  sp_learn(condition);
  sp_text remark = {arena};
  for (int i = 0; i < symbols.count; i++) {
    sp_dim value = sp_simplify(symbols.items[i]);
    if (!sp_is_constant(value)) continue;
    sp_writef(&remark, "%s%s to %lld", remark.length ? ", " : "pins ",
              sp_dim_string(arena, symbols.items[i]), (long long)value->constant);
  }
  node->remark = remark.bytes;
}

void sp_check(sp_function *f, sp_dim condition, const char *note) {
  if (sp_holds(condition)) return;
  sp_guard guard;
  if (SP_FAILED(f->context, &guard)) {
    if (note && f->context->raised.status == SP_ERROR_INVALID) sp_prefix_error(f->context, note);
    sp_fail_again(f->context);
  }
  sp_require_consistent(condition);
  sp_leave(f->context);
  condition = sp_simplify(condition);
  sp_arg args[] = {sp_dim_arg(condition),
                   note ? sp_text_arg(sp_arena_string(&f->arena, note)) : (sp_arg){0}};
  sp_node *node = add_effect(f, &sp_check_statement, args);
  if (node) learn(node, condition);
}

void sp_assume(sp_function *f, sp_dim condition) {
  sp_require_consistent(condition);
  sp_node *node = add_effect(f, &sp_assume_statement, (sp_arg[]){sp_dim_arg(condition)});
  if (node) learn(node, condition);
}

const char *sp_check_message(sp_arena *arena, const sp_node *check) {
  sp_text text = {arena};
  const sp_origin *origin = &check->origin;
  sp_write(&text, origin->op ? origin->op : check->op->spec.name);
  if (origin->line && origin->line != origin->text_line)
    sp_writef(&text, " (line %d)", origin->line);
  sp_write(&text, ": ");
  if (check->op == &sp_check_range_statement) {
    sp_write(&text, "an index is out of range");
    return text.bytes;
  }
  if (check->op == &sp_check_statement && check->args[1].as.text)
    sp_writef(&text, "%s: ", check->args[1].as.text);
  sp_writef(&text, "%s must hold", sp_dim_string(arena, check->args[0].as.dim));
  return text.bytes;
}

// The least and greatest element of x, where how it was made shows them.
static bool find_extremes(sp_value x, sp_dim *least, sp_dim *greatest) {
  const sp_node *node = x->node;
  sp_shapes *shapes = &x->function->shapes;
  if (x->start) {
    *least = x->start;
    *greatest = sp_dim_sub(x->end, 1);
  } else if (sp_is_op(node, "argsort")) {
    *least = sp_const(shapes, 0);
    *greatest = sp_dim_sub(sp_size(x, sp_axis_attr(node, "axis", x->rank)), 1);
  } else if (sp_is_op(node, "cast") && node->operands.items[0]->dtype == SP_U4) {
    *least = sp_const(shapes, 0);
    *greatest = sp_const(shapes, sp_dtypes[SP_U4].greatest);
  } else if (sp_is_op(node, "arange") && x->dtype == SP_I64 &&
             sp_holds(sp_dim_gt(sp_size_attr(node, "step"), 0))) {
    *least = sp_size_attr(node, "start");
    *greatest = sp_dim_sub(sp_size_attr(node, "end"), 1);
  } else {
    return false;
  }
  return true;
}

static bool is_known_within(sp_value x, sp_dim start, sp_dim end) {
  for (;; x = x->node->operands.items[0]) {
    sp_dim least, greatest;
    if (find_extremes(x, &least, &greatest) && sp_holds(sp_dim_ge(least, start)) &&
        sp_holds(sp_dim_lt(greatest, end)))
      return true;
    if (!x->node || !x->node->op->spec.only_moves || x->node->operands.count != 1) return false;
  }
}

// Indices that are known as dims need only a check of dims.
static bool check_known_elements(sp_value x, sp_dim start, sp_dim end) {
  sp_type type = sp_type_of(x);
  sp_tensor tensor;
  if ((!x->contents && !x->data) || x->may_wrap || !sp_static_tensor(&type, INT64_MAX, &tensor))
    return false;
  tensor.data = (void *)x->data;
  sp_dim least = NULL, greatest = NULL;
  for (int64_t i = 0; i < sp_element_count(&tensor); i++) {
    sp_dim index =
        x->contents ? x->contents[i]
                    : sp_const(start->shapes, sp_greatest(sp_load(&tensor, i).integer, -INT64_MAX));
    least = least ? sp_dim_min(least, index) : index;
    greatest = greatest ? sp_dim_max(greatest, index) : index;
  }
  if (least)
    sp_check(x->function, sp_dim_and(sp_dim_ge(least, start), sp_dim_lt(greatest, end)),
             "an index is out of range");
  return true;
}

void sp_check_range(sp_value x, sp_dim start, sp_dim end) {
  x = sp_real_value(x);
  start = sp_simplify(start);
  end = sp_simplify(end);
  if (is_known_within(x, start, end) || check_known_elements(x, start, end)) return;
  add_effect(x->function, &sp_check_range_statement,
             (sp_arg[]){sp_value_arg(x), sp_dim_arg(start), sp_dim_arg(end)});
  ((struct sp_result *)x)->start = start;
  ((struct sp_result *)x)->end = end;
}

// A binding that a kept composite hides must come into the open with the value that it binds.
static sp_dim known_size(sp_value x) {
  if (x->contents[0]->from_data) {
    sp_call call = make_statement(x->function, &sp_bind_statement,
                                  (sp_arg[]){sp_value_arg(x), sp_dim_arg(x->contents[0])});
    sp_node *binding = sp_find_node(&call);
    if (binding) sp_reveal(binding);
  }
  return sp_simplify(x->contents[0]);
}

sp_dim sp_size_from(sp_value x) {
  sp_function *f = x->function;
  sp_type type = sp_type_of(x);
  sp_tensor tensor;
  if (sp_is_float(x->dtype) || x->dtype == SP_BOOL || !sp_static_tensor(&type, 1, &tensor) ||
      !sp_element_count(&tensor)) {
    sp_fail(f->context, SP_ERROR_INVALID, "a size must be an integer tensor of one element, not %s",
            sp_type_string(&f->arena, &type));
  }
  if (x->contents) return known_size(x);
  if (x->dtype == SP_U64) x = SP_OP(f, "minimum", SP_ARG(x), SP_ARG(INT64_MAX));
  if (x->dtype != SP_I32 && x->dtype != SP_I64)
    return sp_size_from(sp_cast(x, sp_dtypes[x->dtype].bits < 32 ? SP_I32 : SP_I64));
  if (x->data)
    return sp_const(&f->shapes, -INT64_MAX);  // The one number that contents cannot hold.
  sp_dim symbol = sp_new_symbol(&f->shapes, NULL, true, INT64_MIN);
  sp_call call =
      make_statement(f, &sp_bind_statement, (sp_arg[]){sp_value_arg(x), sp_dim_arg(symbol)});
  call.end_symbol = f->shapes.symbols.count;
  call.first_symbol = call.end_symbol - 1;
  sp_reveal(sp_add_node(&call));
  ((struct sp_result *)x)->contents = SP_COPY(&f->arena, &symbol, 1);
  return symbol;
}

sp_blob *sp_new_blob(sp_context *context, size_t size, const char *file, int64_t offset) {
  enum { ALIGNMENT = 64 };
  size_t name = file ? strlen(file) + 1 : 0;
  sp_blob *blob = sp_allocate(context, sizeof *blob + name + ALIGNMENT + size);
  char *after = (char *)(blob + 1), *data = after + name;
  *blob = (sp_blob){1, file ? memcpy(after, file, name) : NULL, offset, size,
                    data + -(uintptr_t)data % ALIGNMENT};
  return blob;
}

void sp_release_blob(sp_context *context, sp_blob *blob) {
  if (blob && atomic_fetch_sub(&blob->references, 1) == 1) sp_release(context, blob);
}

// An importer may read one blob as two types.
static const void *weight_key(const sp_blob *blob, sp_dtype dtype) {
  _Static_assert(SP_DTYPE_COUNT <= sizeof *blob, "the keys of two blobs must differ");
  return (const char *)blob + dtype;
}

sp_value sp_add_weight(sp_function *f, const char *name, const sp_type *type, sp_blob *blob,
                       bool trainable) {
  sp_guard guard;
  if (SP_FAILED(f->context, &guard)) {
    sp_release_blob(f->context, blob);
    sp_fail_again(f->context);
  }
  sp_call call = make_statement(f, &sp_weight_statement,
                                (sp_arg[]){sp_bool_arg(trainable && sp_is_float(type->dtype))});
  call.blob = blob;
  sp_node *node = sp_add_node(&call);
  sp_leave(f->context);
  sp_value value = sp_new_value(f, node, type);
  sp_name_value(value, name);
  SP_PUSH(&f->arena, &node->results, value);
  sp_map_set_for(&f->arena, &f->weights, weight_key(blob, type->dtype), node);
  sp_reveal(node);
  return value;
}

sp_value sp_copy_weight(sp_function *f, const char *name, const sp_tensor *tensor, bool trainable) {
  sp_require(f->context, tensor, "the weight's tensor");
  size_t size = sp_tensor_bytes(f->context, tensor);
  if (size) sp_require(f->context, tensor->data, "the weight's data");
  sp_type type = {tensor->dtype};
  for (int axis = 0; axis < tensor->rank; axis++)
    sp_append_dim(&type.shape, sp_size_of(f, tensor->shape[axis]));
  sp_blob *blob = sp_new_blob(f->context, size, NULL, 0);
  uint8_t *bytes = size ? memcpy(blob->data, tensor->data, size) : NULL;
  for (size_t i = 0; tensor->dtype == SP_BOOL && i < size; i++) bytes[i] = bytes[i] != 0;
  return sp_add_weight(f, name, &type, blob, trainable);
}

sp_value sp_share_weight(sp_function *f, const sp_node *statement) {
  sp_value old = statement->results.items[0];
  sp_node *known = sp_map_get_for(&f->weights, weight_key(statement->blob, old->dtype));
  if (known && !known->is_dropped) {
    sp_reveal(known);
    return known->results.items[0];
  }
  sp_type type = {old->dtype};
  for (int axis = 0; axis < old->rank; axis++)
    sp_append_dim(&type.shape, sp_size_of(f, old->dims[axis]->constant));
  const char *name = old->name;  // Two models that are called may have one name in common.
  for (int suffix = 2; name && sp_find_input(f, name); suffix++)
    name = sp_format(&f->arena, "%s_%d", old->name, suffix);
  atomic_fetch_add(&statement->blob->references, 1);
  return sp_add_weight(f, name, &type, statement->blob, statement->args[0].as.integer);
}
