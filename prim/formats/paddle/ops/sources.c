// Constants, shapes, ranges and random tensors. Their types are those that the file declares.
#include "prim/formats/import/seed.h"
#include "prim/formats/paddle/rules.h"

static sp_value filled(const sp_paddle_node *node, sp_shape shape) {
  sp_dtype dtype = sp_paddle_dtype(node);
  for (int axis = 0; axis < shape.rank; axis++) sp_require_size(node->f, shape.dims[axis]);
  if (!sp_paddle_has(node, "value")) return sp_full(node->f, dtype, shape, SP_ARG(0));
  return sp_expand(sp_paddle_scalar(node, "value", dtype), shape);
}

// A variable that a branch or a loop has yet to set starts as a 0-D `full`, of which only the
// declared type shows the rank.
static sp_value full(const sp_paddle_node *node) {
  sp_shape shape = sp_paddle_shape(node, "shape");
  const sp_tensor *declared = &sp_paddle_result_type(node, 0)->tensor;
  bool is_unset = !shape.rank && !node->op->inputs.count;
  for (int axis = 0; is_unset && axis < declared->rank; axis++)
    sp_append_dim(&shape,
                  sp_size_of(node->f, declared->shape[axis] < 0 ? 1 : declared->shape[axis]));
  return filled(node, shape);
}

static sp_value full_like(const sp_paddle_node *node) {
  return filled(node, sp_shape_of(sp_paddle_tensor(node, "x")));
}

static sp_value full_batch_size_like(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  sp_shape shape = sp_paddle_shape(node, "shape");
  sp_dim batch = sp_size(x, sp_paddle_axis(node, "input_dim_idx", x->rank));
  return filled(node,
                sp_with_dim(shape, sp_paddle_axis(node, "output_dim_idx", shape.rank), batch));
}

static sp_value listed(const sp_paddle_node *node) {
  sp_function *f = node->f;
  const char *name = node->rule->formula;
  const sp_arg *list = sp_paddle_find(node, name);
  if (!list || list->kind != SP_ARG_LIST) sp_paddle_reject(node, "'%s' must be a list", name);
  sp_shape shape = sp_paddle_has(node, "shape") ? sp_paddle_shape(node, "shape")
                                                : SP_SHAPE(f, sp_size_of(f, list->count));
  return sp_paddle_listed(node, list, sp_paddle_dtype(node), shape);
}

sp_value sp_paddle_listed(const sp_paddle_node *node, const sp_arg *list, sp_dtype dtype,
                          sp_shape shape) {
  sp_type type = {dtype, shape};
  sp_tensor tensor;
  for (int axis = 0; axis < shape.rank; axis++) sp_require_size(node->f, shape.dims[axis]);
  if (!sp_static_tensor(&type, INT32_MAX, &tensor) ||
      sp_element_count(&tensor) != sp_item_count(list))
    sp_paddle_reject(node, "its values do not fill its shape");
  if (!sp_item_count(list)) return sp_full(node->f, dtype, shape, SP_ARG(0));
  tensor.data = SP_NEW(node->reader->arena, sp_number, sp_item_count(list));
  for (int i = 0; i < sp_item_count(list); i++) {
    const sp_arg *item = sp_item(list, i);
    if (item->kind != SP_ARG_REAL && item->kind != SP_ARG_INT && item->kind != SP_ARG_BOOL)
      sp_paddle_reject(node, "its values must be numbers");
    sp_number number = {.integer = item->as.integer};  // A real has the same bits in both.
    sp_store(&tensor, i, sp_convert(number, item->kind == SP_ARG_REAL ? SP_F64 : SP_I64, dtype));
  }
  return sp_constant_tensor(node->f, &tensor, NULL);
}

static sp_value counted(const sp_paddle_node *node, sp_dim count, sp_dtype dtype) {
  sp_require_size(node->f, count);
  return SP_OP(node->f, "arange", SP_ATTR("end", count), SP_ATTR("dtype", sp_dtype_arg(dtype)));
}

static sp_value arange(const sp_paddle_node *node) {
  sp_dtype dtype = sp_paddle_dtype(node);
  if (!sp_is_float(dtype))
    return sp_paddle_formula(node, "arange(start=start, end=end, step=step)").items[0];
  dtype = sp_dtypes[dtype].compute;
  sp_value start = sp_paddle_scalar(node, "start", dtype),
           step = sp_paddle_scalar(node, "step", dtype);
  sp_value steps = sp_div(sp_sub(sp_paddle_scalar(node, "end", dtype), start), step);
  sp_dim count = sp_dim_max(sp_size_from(sp_cast_sizes(sp_unary("ceil", steps), SP_I64)), 0);
  return sp_add(sp_mul(counted(node, count, dtype), step), start);
}

// Each half counts from its own end, so that both ends are exact.
static sp_value evenly(sp_value start, sp_value stop, sp_value places) {
  sp_dim last = sp_dim_max(sp_dim_sub(sp_size(places, 0), 1), 1);
  sp_value step = sp_div(sp_sub(stop, start), last);
  sp_value from_start = sp_add(start, sp_mul(step, places));
  sp_value from_stop = sp_sub(stop, sp_mul(step, sp_sub(last, places)));
  return sp_where(sp_less(sp_mul(places, 2), last), from_start, from_stop);
}

static sp_value linspace(const sp_paddle_node *node) {
  sp_dtype dtype = sp_paddle_dtype(node);
  sp_value start = sp_cast(sp_paddle_scalar(node, "start", dtype), SP_F64);
  sp_value stop = sp_cast(sp_paddle_scalar(node, "stop", dtype), SP_F64);
  sp_value y = evenly(start, stop, counted(node, sp_paddle_size(node, "number"), SP_F64));
  if (sp_paddle_has(node, "base")) y = sp_pow(sp_paddle_scalar(node, "base", SP_F64), y);
  return sp_cast(y, dtype);
}

static sp_value eye(const sp_paddle_node *node) {
  sp_dim rows = sp_paddle_size(node, "rows"), columns = sp_paddle_size(node, "columns");
  return SP_OP(node->f, "eye", SP_ATTR("rows", rows),
               SP_ATTR("columns", sp_dim_is(columns, -1) ? rows : columns),
               SP_ATTR("dtype", sp_dtype_arg(sp_paddle_dtype(node))));
}

// The places are sorted by whether they are in the triangle, whose count is a constant.
static sp_value triangle_indices(const sp_paddle_node *node) {
  sp_function *f = node->f;
  bool is_lower = sp_paddle_has(node, "rows");
  sp_dim rows = sp_paddle_size(node, is_lower ? "rows" : "row"),
         columns = sp_paddle_size(node, is_lower ? "cols" : "col");
  sp_value ones = sp_full(f, SP_BOOL, SP_SHAPE(f, rows, columns), sp_bool_arg(true));
  sp_value inside = SP_OP(f, is_lower ? "tril" : "triu", SP_ARG(ones),
                          SP_ATTR("offset", sp_paddle_size(node, "offset")));
  sp_value order =
      SP_OP(f, "argsort", SP_ARG(sp_paddle_flat(inside)), SP_ATTR("descending", sp_bool_arg(true)));
  order = sp_slice(order, 0, NULL, sp_size_of(f, sp_paddle_result_type(node, 0)->tensor.shape[1]));
  order = sp_unsqueeze(order, 0);
  sp_value row = sp_floor_div(order, columns);
  return sp_concat((sp_value[]){row, sp_mod(order, columns)}, 2, 0);
}

static sp_value sequence_mask(const sp_paddle_node *node) {
  sp_value lengths = sp_cast(sp_paddle_tensor(node, "x"), SP_I64);
  sp_dim longest = sp_paddle_size(node, "max_len");
  if (sp_holds(sp_dim_lt(longest, 0)))
    longest = sp_dim_max(sp_size_from(sp_reduce_max(lengths, SP_AXES(0, lengths->rank), false)), 0);
  sp_value places = counted(node, longest, SP_I64);
  return sp_cast(sp_less(places, sp_unsqueeze(lengths, lengths->rank)), sp_paddle_dtype(node));
}

// ---- Random tensors

static sp_value sp_paddle_seed(const sp_paddle_node *node) {
  int64_t fixed = sp_paddle_has(node, "seed") ? sp_paddle_int(node, "seed") : 0;
  if (fixed) return sp_constant(node->f, SP_I64, SP_ARG(fixed));
  if (node->f != node->reader->main) sp_paddle_refuse(node, "random numbers in a branch or a loop");
  return sp_seed_for(sp_seed_parameter(node->f), node->op->number);
}

// Uniform from 0 to 1, or normal.
static sp_value drawn(const sp_paddle_node *node, const char *op, sp_shape shape, sp_dtype dtype) {
  return SP_OP(node->f, op, SP_ARG(sp_paddle_seed(node)),
               SP_ATTR("shape", sp_dims_arg(node->f, shape.dims, shape.rank)),
               SP_ATTR("dtype", sp_dtype_arg(dtype)));
}

static sp_value random_reals(const sp_paddle_node *node) {
  bool is_uniform = sp_paddle_has(node, "min");
  sp_shape shape = sp_paddle_shape(node, "shape");
  sp_arg first =
      SP_ATTR(is_uniform ? "low" : "mean", sp_paddle_real(node, is_uniform ? "min" : "mean"));
  sp_arg second =
      SP_ATTR(is_uniform ? "high" : "std", sp_paddle_real(node, is_uniform ? "max" : "std"));
  return SP_OP(node->f, is_uniform ? "uniform" : "normal", SP_ARG(sp_paddle_seed(node)), first,
               second, SP_ATTR("shape", sp_dims_arg(node->f, shape.dims, shape.rank)),
               SP_ATTR("dtype", sp_dtype_arg(sp_paddle_dtype(node))));
}

static sp_value randint(const sp_paddle_node *node) {
  sp_dim low = sp_paddle_size(node, "low"), count = sp_dim_sub(sp_paddle_size(node, "high"), low);
  sp_check(node->f, sp_dim_ge(count, 1), "the range must not be empty");
  sp_value shares = drawn(node, "uniform", sp_paddle_shape(node, "shape"), SP_F64);
  return sp_add(sp_minimum(sp_cast(sp_mul(shares, count), SP_I64), sp_dim_sub(count, 1)), low);
}

static sp_value randperm(const sp_paddle_node *node) {
  sp_value keys = drawn(node, "uniform", sp_paddle_shape(node, "n"), SP_F64);
  return sp_cast(sp_unary("argsort", keys), sp_paddle_dtype(node));
}

static sp_value bernoulli(const sp_paddle_node *node) {
  return SP_BINARY("bernoulli", sp_paddle_tensor(node, "x"), sp_paddle_seed(node));
}

// The hard form is one-hot, with the gradient of the soft one.
static sp_value gumbel_softmax(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_widen(sp_paddle_ranked(node, "x", 1, SP_MAX_RANK), NULL);
  int axis = sp_paddle_axis(node, "axis", x->rank);
  sp_value shares = sp_maximum(drawn(node, "uniform", sp_shape_of(x), x->dtype), 1e-30);
  sp_value noisy =
      sp_div(sp_sub(x, sp_log(sp_neg(sp_log(shares)))), sp_paddle_real(node, "temperature"));
  sp_value soft = SP_OP(f, "softmax", SP_ARG(noisy), SP_ATTR("axis", axis));
  if (!sp_paddle_flag(node, "hard")) return soft;
  sp_value winner = sp_reduce("argmax", soft, SP_AXIS(axis), true);
  sp_value hard = sp_cast(sp_equal(winner, sp_iota(f, sp_size(x, axis), axis, x->rank)), x->dtype);
  return sp_add(hard, sp_sub(soft, sp_stop_gradient(soft)));
}

// paddle.jit.save marks every dropout as a test, in which it draws nothing.
static sp_value dropout(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  bool upscales = SP_PADDLE_CHOICE(node, "mode", "downgrade_in_infer", "upscale_in_train");
  if (sp_paddle_flag(node, "is_test"))
    return upscales ? x : sp_mul(x, sp_sub(1, sp_paddle_scalar(node, "p", x->dtype)));
  double rate = sp_paddle_real(node, "p");
  if (rate == 0) return x;
  sp_value seed = sp_paddle_has(node, "seed_tensor") ? sp_paddle_scalar(node, "seed_tensor", SP_I64)
                                                     : sp_paddle_seed(node);
  sp_value y = SP_OP(node->f, "dropout", SP_ARG(x), SP_ARG(seed), SP_ATTR("rate", rate));
  return upscales ? y : sp_mul(y, 1 - rate);
}

static sp_value rrelu(const sp_paddle_node *node) {
  sp_value x = sp_widen(sp_paddle_tensor(node, "x"), NULL);
  double lower = sp_paddle_real(node, "lower"), width = sp_paddle_real(node, "upper") - lower;
  sp_value share = sp_paddle_flag(node, "is_test")
                       ? sp_scalar_like(x, 0.5)
                       : drawn(node, "uniform", sp_shape_of(x), x->dtype);
  return SP_BINARY("prelu", x, sp_add(sp_mul(share, width), lower));
}

static const sp_paddle_rule rules[] = {
    {"full", "output | output dtype", .function = full},
    {"full_with_tensor", "value shape | dtype", .function = full},
    {"empty", "shape | dtype", .function = full},
    {"full_like", "x value | dtype", .function = full_like},
    {"empty_like", "x | dtype", .function = full_like},
    {"fill", "x value", .function = full_like},
    {"full_batch_size_like", "x | dtype", .function = full_batch_size_like},
    {"full_int_array", "| dtype", "value", listed},
    {"assign_value", "output | output dtype", "values", listed},
    {"shape", "x", "shape(x)"},
    {"shape64", "x", "shape(x)"},
    {"numel", "x", "numel(x)"},
    {"is_empty", "x", "equal(numel(x), 0)"},
    {"arange", "start end step | dtype", .function = arange},
    {"linspace", "start stop number | dtype", .function = linspace},
    {"logspace", "start stop number base | dtype", .function = linspace},
    {"eye", "rows columns | dtype", .function = eye},
    {"tril_indices", "| dtype", .function = triangle_indices},
    {"triu_indices", "| dtype", .function = triangle_indices},
    {"sequence_mask", "x max_len | out_dtype", .function = sequence_mask},
    {"uniform", "shape min max | dtype", .function = random_reals},
    {"gaussian", "shape | dtype", .function = random_reals},
    {"randint", "shape | dtype", .function = randint},
    {"randperm", "| dtype", .function = randperm},
    {"bernoulli", "x", .function = bernoulli},
    {"gumbel_softmax", "x", .function = gumbel_softmax},
    {"dropout", "x seed_tensor p | p seed fix_seed", .function = dropout},
    {"rrelu", "x", .function = rrelu},
};
SP_PADDLE_FAMILY(sources, rules);
