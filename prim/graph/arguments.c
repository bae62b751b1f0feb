// Matching a call's arguments to its op's signature.
#include "prim/graph/call.h"

typedef struct {
  sp_function *f;
  const sp_op *op;
  const sp_param *param;
  sp_dtype dtype;  // Of the call.
} slot;

static _Noreturn void reject(const slot *at, const char *wanted) {
  sp_fail(at->f->context, SP_ERROR_INVALID, "'%s' must be %s", at->param->name, wanted);
}

static bool is_scalar(const sp_arg *arg) {
  return arg->kind == SP_ARG_BOOL || arg->kind == SP_ARG_INT || arg->kind == SP_ARG_UINT ||
         arg->kind == SP_ARG_REAL || arg->kind == SP_ARG_DIM;
}

static sp_arg map_list(const slot *at, const sp_arg *items, int count,
                       sp_arg (*convert)(const slot *, const sp_arg *)) {
  if (count < 0 || (count && !items)) reject(at, "a list with its items");
  sp_arg *converted = SP_NEW(&at->f->arena, sp_arg, count);
  for (int i = 0; i < count; i++) converted[i] = convert(at, &items[i]);
  return sp_list_arg(converted, count);
}

static sp_arg to_scalar(const slot *at, const sp_arg *arg) {
  if (!is_scalar(arg)) reject(at, "a number or a dim");
  if (arg->kind == SP_ARG_BOOL) return sp_bool_arg(arg->as.integer != 0);
  if (arg->kind == SP_ARG_UINT) return sp_uint_arg(arg->as.unsigned_integer);
  if (arg->kind != SP_ARG_DIM) return (sp_arg){NULL, arg->kind, 0, arg->as};
  sp_require_dim(&at->f->shapes, arg->as.dim, false);
  sp_dim dim = sp_simplify(arg->as.dim);
  return sp_is_constant(dim) ? sp_int_arg(dim->constant) : sp_dim_arg(dim);
}

static sp_arg to_size(const slot *at, const sp_arg *arg) {
  // The least integer is no dim, but is a common way to write "from the very start".
  if (arg->kind == SP_ARG_INT)
    return sp_dim_arg(sp_const(&at->f->shapes, sp_greatest(arg->as.integer, -INT64_MAX)));
  if (arg->kind == SP_ARG_NONE && at->param->kind == SP_PARAM_BOUNDS) return (sp_arg){0};
  if (arg->kind == SP_ARG_VALUE) {
    sp_require_value(at->f, arg->as.value);
    return sp_dim_arg(sp_size_from(arg->as.value));
  }
  if (arg->kind == SP_ARG_UINT) sp_fail_overflow(at->f->context);
  if (arg->kind != SP_ARG_DIM) reject(at, "made of integers, dims or integer tensors");
  sp_require_dim(&at->f->shapes, arg->as.dim, false);
  return sp_dim_arg(sp_simplify(arg->as.dim));
}

static sp_arg to_int(const slot *at, const sp_arg *arg) {
  if (arg->kind == SP_ARG_INT) return sp_int_arg(arg->as.integer);
  sp_dim dim =
      arg->kind == SP_ARG_DIM || arg->kind == SP_ARG_VALUE ? to_size(at, arg).as.dim : NULL;
  if (!dim || !sp_is_constant(dim)) reject(at, "made of constant integers");
  return sp_int_arg(dim->constant);
}

static sp_arg to_list(const slot *at, const sp_arg *arg,
                      sp_arg (*convert)(const slot *, const sp_arg *)) {
  if (arg->kind == SP_ARG_LIST) return map_list(at, arg->as.items, arg->count, convert);
  if (arg->kind == SP_ARG_VALUE) sp_require_value(at->f, arg->as.value);
  if (arg->kind != SP_ARG_VALUE || arg->as.value->rank == 0) return map_list(at, arg, 1, convert);
  sp_value list = arg->as.value;
  sp_dim length = sp_size(list, 0);
  if (list->rank != 1 || !sp_is_constant(length) || length->constant > SP_MAX_DIM_TERMS) {
    reject(at, "a list, or a 1-D tensor of static length");
  }
  sp_arg *items = SP_NEW(&at->f->arena, sp_arg, length->constant);
  for (int i = 0; i < length->constant; i++)
    items[i] = SP_ARG(SP_OP(at->f, "get_slice", SP_ARG(list), SP_ATTR("index", i)));
  return map_list(at, items, (int)length->constant, convert);
}

static sp_arg to_literal(const slot *at, const sp_arg *arg, int depth) {
  if (arg->kind != SP_ARG_LIST) return to_scalar(at, arg);
  if (depth == SP_MAX_RANK || arg->count < 0 || (arg->count && !arg->as.items))
    reject(at, "lists nested at most 16 deep");
  sp_arg *items = SP_NEW(&at->f->arena, sp_arg, arg->count);
  for (int i = 0; i < arg->count; i++) items[i] = to_literal(at, &arg->as.items[i], depth + 1);
  return sp_list_arg(items, arg->count);
}

static sp_arg to_text(const slot *at, const sp_arg *arg) {
  bool is_text = arg->kind == SP_ARG_TEXT && arg->as.text;
  int count = at->param->choices.count;
  if (is_text && !count) return sp_text_arg(sp_arena_string(&at->f->arena, arg->as.text));
  sp_text wanted = {&at->f->arena};
  for (int i = 0; i < count; i++) {
    if (is_text && sp_same_text(arg->as.text, at->param->choices.items[i]))
      return sp_text_arg(at->param->choices.items[i]);
  }
  for (int i = 0; i < count; i++) {
    sp_writef(&wanted, "%s\"%s\"",
              !i              ? ""
              : i + 1 < count ? ", "
                              : " or ",
              at->param->choices.items[i]);
  }
  reject(at, count ? wanted.bytes : "text in quotes");
}

static sp_arg to_function(const slot *at, const sp_arg *arg) {
  const sp_function *body = arg->kind == SP_ARG_FUNCTION ? arg->as.function : NULL;
  if (!body) reject(at, "a function, such as @name");
  if (body->context != at->f->context) reject(at, "a function of the same context");
  for (const sp_function *user = at->f; user; user = user->owner) {
    if (user == body || body->depth) reject(at, "another function, since there is no recursion");
  }
  return (sp_arg){NULL, SP_ARG_FUNCTION, 0, {.function = body}};
}

static sp_arg to_attribute(const slot *at, const sp_arg *arg) {
  switch (at->param->kind) {
    case SP_PARAM_INT: return to_int(at, arg);
    case SP_PARAM_INTS: return to_list(at, arg, to_int);
    case SP_PARAM_SIZE: return to_size(at, arg);
    case SP_PARAM_SIZES:
    case SP_PARAM_BOUNDS: return to_list(at, arg, to_size);
    case SP_PARAM_TEXT: return to_text(at, arg);
    case SP_PARAM_SCALAR: return to_scalar(at, arg);
    case SP_PARAM_LITERAL: return to_literal(at, arg, 0);
    case SP_PARAM_FUNCTION: return to_function(at, arg);
    case SP_PARAM_REAL:
      if (arg->kind != SP_ARG_REAL && arg->kind != SP_ARG_INT) reject(at, "a number");
      return sp_real_arg(arg->kind == SP_ARG_REAL ? arg->as.real : (double)arg->as.integer);
    case SP_PARAM_FLAG:
      if (arg->kind != SP_ARG_BOOL) reject(at, "true or false");
      return sp_bool_arg(arg->as.integer != 0);
    default:
      if (arg->kind != SP_ARG_DTYPE || !sp_is_dtype(arg->as.dtype))
        reject(at, "a type, such as f32");
      return sp_dtype_arg(arg->as.dtype);
  }
}

static void require_dtype(const slot *at, sp_dtype dtype) {
  static const char *const wanted[] = {[SP_PARAM_NUMBER] = "a number type",
                                       [SP_PARAM_FLOAT] = "a floating-point type",
                                       [SP_PARAM_BITS] = "an integer type or bool",
                                       [SP_PARAM_BOOL] = "bool",
                                       [SP_PARAM_INDEX] = "i32 or i64"};
  sp_param_kind kind = at->param->kind;
  if ((kind == SP_PARAM_NUMBER && dtype == SP_BOOL) ||
      (kind == SP_PARAM_FLOAT && !sp_is_float(dtype)) ||
      (kind == SP_PARAM_BITS && sp_is_float(dtype)) ||
      (kind == SP_PARAM_BOOL && dtype != SP_BOOL) ||
      (kind == SP_PARAM_INDEX && dtype != SP_I32 && dtype != SP_I64)) {
    reject(at, sp_format(&at->f->arena, "%s, not %s", wanted[kind], sp_dtypes[dtype].name));
  }
  if ((kind == SP_PARAM_NUMBER || kind == SP_PARAM_BITS) && sp_is_packed(dtype)) {
    sp_fail(at->f->context, SP_ERROR_INVALID,
            "'%s' is %s, which is for storage; cast it to compute with it", at->param->name,
            sp_dtypes[dtype].name);
  }
  if (kind <= SP_PARAM_BITS && dtype != at->dtype) {
    sp_fail(at->f->context, SP_ERROR_INVALID,
            "the operands mix %s and %s; types are never promoted, so use cast",
            sp_dtypes[at->dtype].name, sp_dtypes[dtype].name);
  }
}

static sp_dtype dtype_of_literal(sp_param_kind kind, const sp_arg *arg) {
  if (kind == SP_PARAM_BOOL || arg->kind == SP_ARG_BOOL) return SP_BOOL;
  if (kind == SP_PARAM_FLOAT || arg->kind == SP_ARG_REAL) return SP_F32;
  return arg->kind == SP_ARG_UINT ? SP_U64 : SP_I64;
}

// A number stays a number in a call of X_grad, where it gets no gradient.
static sp_arg to_tensor(const slot *at, const sp_arg *arg) {
  sp_param_kind kind = at->param->kind;
  if (arg->kind == SP_ARG_NONE && kind == SP_PARAM_GRADIENT) return (sp_arg){0};
  if (arg->kind != SP_ARG_VALUE && !is_scalar(arg)) reject(at, "a tensor or a number");
  if (is_scalar(arg) && at->op->forward) return to_scalar(at, arg);
  sp_value value =
      arg->kind == SP_ARG_VALUE
          ? arg->as.value
          : sp_constant(at->f, kind <= SP_PARAM_BITS ? at->dtype : dtype_of_literal(kind, arg),
                        *arg);
  require_dtype(at, value->dtype);
  return sp_value_arg(value);
}

static sp_arg to_operand(const slot *at, const sp_arg *arg) {
  bool is_list = arg->kind == SP_ARG_LIST;
  if (at->param->is_list && (!is_list || (arg->count == 0 && !at->param->is_spread)))
    reject(at, "a list of one tensor or more");
  if (is_list && (at->param->is_list || at->param->kind == SP_PARAM_GRADIENT)) {
    return map_list(at, arg->as.items, arg->count, to_tensor);
  }
  return to_tensor(at, arg);
}

// The first tensor among the operands that share a type decides it. Numbers decide only without
// one.
static sp_dtype find_dtype(sp_function *f, const sp_op *op, const sp_arg *args) {
  sp_value first = NULL;
  sp_dtype guess = SP_BOOL;
  for (int i = 0; i < op->operand_count; i++) {
    sp_param_kind kind = op->params.items[i].kind;
    bool is_list = args[i].kind == SP_ARG_LIST && args[i].as.items;
    for (int j = 0; j < (is_list ? args[i].count : 1); j++) {
      const sp_arg *arg = is_list ? &args[i].as.items[j] : &args[i];
      if (arg->kind == SP_ARG_VALUE) sp_require_value(f, arg->as.value);
      if (kind > SP_PARAM_BITS) continue;
      if (arg->kind == SP_ARG_VALUE && !first) first = arg->as.value;
      if (is_scalar(arg) &&
          sp_dtypes[dtype_of_literal(kind, arg)].category > sp_dtypes[guess].category)
        guess = dtype_of_literal(kind, arg);
    }
  }
  return first ? first->dtype : guess;
}

sp_arg *sp_convert_arguments(sp_function *f, const sp_op *op, const sp_arg *by_param) {
  sp_arg *args = SP_NEW(&f->arena, sp_arg, op->params.count);
  slot at = {f, op, .dtype = find_dtype(f, op, by_param)};
  for (int i = 0; i < op->params.count; i++) {
    at.param = &op->params.items[i];
    const sp_arg *arg = by_param[i].kind == SP_ARG_NONE ? &at.param->fallback : &by_param[i];
    if (arg->kind != SP_ARG_NONE) {
      args[i] = (i < op->operand_count ? to_operand : to_attribute)(&at, arg);
    } else if (!at.param->has_default && at.param->kind != SP_PARAM_GRADIENT) {
      sp_fail(f->context, SP_ERROR_INVALID, "the %s '%s' is missing",
              i < op->operand_count ? "operand" : "attribute", at.param->name);
    }
    args[i].name = at.param->name;
  }
  return args;
}

static int find_attribute(sp_function *f, const sp_op *op, const char *name) {
  for (int i = op->operand_count; i < op->params.count; i++) {
    if (sp_same_text(op->params.items[i].name, name)) return i;
  }
  sp_spelling spelling = {name};
  for (int i = op->operand_count; i < op->params.count; i++)
    sp_spelling_try(&spelling, op->params.items[i].name);
  sp_text hint = {&f->arena};
  sp_write(&hint,
           spelling.nearest ? sp_spelling_hint(&f->arena, &spelling) : "; the signature is ");
  if (!spelling.nearest) sp_write_signature(&hint, op);
  sp_fail(f->context, SP_ERROR_INVALID, "unknown attribute '%s'%s", name, hint.bytes);
}

// Makes one list of the operands that belong to a spread param, unless they are one already.
static const sp_arg *gather_spread(sp_function *f, const sp_op *op, const sp_arg *args,
                                   int *count) {
  int spread = 0, given = 0;
  while (spread < op->operand_count && !op->params.items[spread].is_spread) spread++;
  for (int i = 0; i < *count; i++) given += !args[i].name;
  const int length = given - (op->operand_count - 1);
  if (spread == op->operand_count || length < 0) return args;
  sp_arg *operands = SP_NEW(&f->arena, sp_arg, given);
  SP_ARRAY(sp_arg) gathered = {0};
  for (int i = 0, next = 0; i < *count; i++) {
    if (args[i].name) SP_PUSH(&f->arena, &gathered, args[i]);
    if (!args[i].name) operands[next++] = args[i];
  }
  if (length == 1 && operands[spread].kind == SP_ARG_LIST) return args;
  for (int i = 0; i < spread; i++) SP_PUSH(&f->arena, &gathered, operands[i]);
  SP_PUSH(&f->arena, &gathered, sp_list_arg(operands + spread, length));
  for (int i = spread + length; i < given; i++) SP_PUSH(&f->arena, &gathered, operands[i]);
  *count = gathered.count;
  return gathered.items;
}

sp_arg *sp_bind_arguments(sp_function *f, const sp_op *op, const sp_arg *args, int count) {
  args = gather_spread(f, op, args, &count);
  int given = 0, gradients = 0, next = 0;
  for (int i = 0; i < count; i++) given += !args[i].name;
  for (const sp_op *part = op; part->forward; part = part->forward) gradients++;
  if (given > op->operand_count || given < gradients + (gradients > 0)) {
    sp_text signature = {&f->arena};
    sp_write_signature(&signature, op);
    sp_fail(f->context, SP_ERROR_INVALID, "%d operands do not fit the signature %s", given,
            signature.bytes);
  }
  sp_arg few[8] = {{0}};
  sp_arg *by_param =
      op->params.count <= SP_COUNT(few) ? few : SP_NEW(&f->arena, sp_arg, op->params.count);
  for (int i = 0; i < count; i++) {
    // The gradients are the last operands, whichever optional ones were left out before them.
    int at = args[i].name ? find_attribute(f, op, args[i].name) : next++;
    if (!args[i].name && at >= given - gradients) at += op->operand_count - given;
    if (by_param[at].name)
      sp_fail(f->context, SP_ERROR_INVALID, "'%s' is given twice", args[i].name);
    by_param[at] = args[i];
  }
  return sp_convert_arguments(f, op, by_param);
}

static const sp_arg *literal_of(sp_value value) {
  value = sp_real_value(value);
  return value->rank == 0 && sp_is_op(value->node, "constant") ? &value->node->args[0] : NULL;
}

const sp_arg *sp_operand_as_literal(const sp_call *call, int param, sp_value operand) {
  const sp_arg *literal = literal_of(operand);
  if (!literal || call->op->forward || call->op->params.items[param].kind > SP_PARAM_BITS)
    return NULL;
  for (int i = 0; i < call->op->operand_count; i++) {  // Another operand must give it its type.
    const sp_arg *other = &call->args[i];
    if (call->op->params.items[i].kind <= SP_PARAM_BITS && other->kind == SP_ARG_VALUE &&
        !literal_of(other->as.value)) {
      return literal;
    }
  }
  return NULL;
}

sp_arg *sp_map_operands(const sp_call *call, sp_value (*map)(sp_value, void *), void *data) {
  sp_arena *arena = &call->function->arena;
  sp_arg *args = SP_COPY(arena, call->args, call->op->params.count);
  for (int i = 0; i < call->op->operand_count; i++) {
    bool is_list = args[i].kind == SP_ARG_LIST;
    sp_arg *items = is_list ? SP_COPY(arena, args[i].as.items, args[i].count) : &args[i];
    for (int j = 0; j < (is_list ? args[i].count : 1); j++) {
      if (items[j].kind == SP_ARG_VALUE) items[j].as.value = map(items[j].as.value, data);
    }
    if (is_list) args[i].as.items = items;
  }
  return args;
}
