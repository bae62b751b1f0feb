// Reductions, running reductions, sorting and counting.
#include "prim/formats/paddle/rules.h"
#include "prim/rules/windows.h"

// No axes means all of them.
static sp_axes reduced_axes(const sp_paddle_node *node, sp_value x) {
  sp_axes axes = sp_paddle_axes(node, "axis", x->rank);
  bool takes_all = sp_paddle_flag(node, "reduce_all") || sp_paddle_flag(node, "asvector") ||
                   sp_paddle_flag(node, "flatten");
  return axes && !takes_all ? axes : SP_AXES(0, x->rank);
}

static bool keeps_dims(const sp_paddle_node *node) {
  return sp_paddle_flag(node, "keepdim") || sp_paddle_flag(node, "keepdims") ||
         sp_paddle_flag(node, "keep_dim");
}

static sp_value reduce(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  return sp_reduce(node->rule->formula, x, reduced_axes(node, x), keeps_dims(node));
}

// These compute in the type of their result.
static sp_value total(const sp_paddle_node *node) {
  sp_value x = sp_cast_sizes(sp_paddle_tensor(node, "x"), sp_paddle_dtype(node));
  if (x->dtype == SP_BOOL) x = sp_cast(x, SP_I64);
  sp_value y = sp_reduce(node->rule->formula, x, reduced_axes(node, x), keeps_dims(node));
  return sp_cast(y, sp_paddle_dtype(node));
}

static sp_value mean(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x"), reals = sp_is_float(x->dtype) ? x : sp_cast(x, SP_F64);
  return sp_cast(sp_reduce("mean", reals, reduced_axes(node, x), keeps_dims(node)),
                 sp_paddle_dtype(node));
}

static sp_value with_axes(const sp_paddle_node *node, const char *op, sp_value x, sp_arg more) {
  return SP_OP(node->f, op, SP_ARG(x), SP_ATTR("axis", sp_axes_arg(node->f, reduced_axes(node, x))),
               SP_ATTR("keepdim", keeps_dims(node)), more);
}

static sp_value norm(const sp_paddle_node *node) {
  double p = sp_paddle_has(node, "porder") ? sp_paddle_real(node, "porder") : 2;
  return with_axes(node, "p_norm", sp_paddle_tensor(node, "x"), SP_ATTR("p", p));
}

static sp_value spread(const sp_paddle_node *node) {
  double correction = sp_paddle_flag(node, "unbiased") ? sp_paddle_real(node, "correction") : 0;
  return with_axes(node, node->op->name, sp_paddle_tensor(node, "x"),
                   SP_ATTR("correction", correction));
}

static sp_value renorm(const sp_paddle_node *node) {
  sp_value x = sp_widen(sp_paddle_tensor(node, "x"), NULL);
  sp_axes others = SP_AXES(0, x->rank) & ~SP_AXIS(sp_paddle_axis(node, "axis", x->rank));
  sp_value norms =
      SP_OP(node->f, "p_norm", SP_ARG(x), SP_ATTR("axis", sp_axes_arg(node->f, others)),
            SP_ATTR("keepdim", sp_bool_arg(true)), SP_ATTR("p", sp_paddle_real(node, "p")));
  double most = sp_paddle_real(node, "max_norm");
  return sp_mul(x, sp_div(most, sp_where(sp_less(most, norms), norms, most)));
}

// ---- Along one axis. A 0-D tensor counts as a row of one.

typedef struct {
  sp_value x;
  int axis;
  bool was_scalar;
} lines;

static lines lines_of(const sp_paddle_node *node, const char *axis) {
  sp_value x = sp_paddle_tensor(node, "x");
  if (sp_paddle_flag(node, "flatten")) {
    sp_paddle_find(node, axis);
    return (lines){sp_paddle_flat(x)};
  }
  return (lines){x->rank ? x : sp_paddle_flat(x), sp_paddle_axis(node, axis, x->rank ? x->rank : 1),
                 !x->rank};
}

static sp_value give(const sp_paddle_node *node, lines along, sp_value values, sp_value places) {
  sp_paddle_set(node, 1, along.was_scalar && places ? sp_reshape(places, (sp_shape){0}) : places);
  return along.was_scalar ? sp_reshape(values, (sp_shape){0}) : values;
}

static sp_value running(const sp_paddle_node *node) {
  sp_function *f = node->f;
  const char *op = node->op->name;
  lines along = lines_of(node, node->rule->formula);
  sp_value x = sp_cast(along.x, sp_paddle_dtype(node));
  sp_dim size = sp_size(x, along.axis);
  bool is_reversed = sp_paddle_flag(node, "reverse");
  if (is_reversed) x = sp_flip(x, SP_AXIS(along.axis));
  x = SP_OP(f, op, SP_ARG(x), SP_ATTR("axis", along.axis));
  if (sp_paddle_flag(node, "exclusive")) {
    sp_arg none = sp_same_text(op, "logcumsumexp") ? sp_lowest(x->dtype)
                                                   : SP_ARG(sp_same_text(op, "cumprod") ? 1 : 0);
    x = sp_slice(sp_unslice(x, along.axis, sp_size_of(f, 1), sp_dim_add(size, 1), none), along.axis,
                 NULL, size);
  }
  return give(node, along, is_reversed ? sp_flip(x, SP_AXIS(along.axis)) : x, NULL);
}

// Of ties, the last one gives the place and takes the gradient.
static sp_value running_extreme(const sp_paddle_node *node) {
  sp_function *f = node->f;
  lines along = lines_of(node, "axis");
  sp_value keys = along.x;
  if (sp_same_text(node->op->name, "cummin"))
    keys = sp_is_float(keys->dtype) ? sp_neg(keys) : sp_unary("bitwise_not", keys);
  sp_value leads = sp_equal(keys, SP_OP(f, "cummax", SP_ARG(keys), SP_ATTR("axis", along.axis)));
  leads = sp_or(leads, sp_unary("isnan", keys));
  sp_value places =
      sp_where(leads, sp_iota(f, sp_size(keys, along.axis), along.axis, keys->rank), 0);
  places = SP_OP(f, "cummax", SP_ARG(places), SP_ATTR("axis", along.axis));
  return give(node, along, sp_take(along.x, places, along.axis), places);
}

static sp_value argsort(const sp_paddle_node *node) {
  lines along = lines_of(node, "axis");
  sp_value order = SP_OP(node->f, "argsort", SP_ARG(along.x), SP_ATTR("axis", along.axis),
                         SP_ATTR("descending", sp_paddle_flag(node, "descending")));
  return give(node, along, sp_take(along.x, order, along.axis), order);
}

static sp_value topk(const sp_paddle_node *node) {
  lines along = lines_of(node, "axis");
  sp_values top =
      SP_OPS(node->f, "topk", SP_ARG(along.x), SP_ATTR("k", sp_paddle_size(node, "k")),
             SP_ATTR("axis", along.axis), SP_ATTR("largest", sp_paddle_flag(node, "largest")));
  return give(node, along, top.items[0], top.items[1]);
}

// An element of each line, and its place.
static sp_value pick(const sp_paddle_node *node) {
  lines along = lines_of(node, "axis");
  sp_arg args[] = {SP_ARG(along.x), SP_ATTR("axis", along.axis), {0}};
  bool has_rank = sp_paddle_has(node, "k");
  if (has_rank) args[2] = SP_ATTR("k", sp_paddle_size(node, "k"));
  sp_values found = sp_apply_named(node->f, node->op->name, args, 2 + has_rank);
  sp_shape shape = sp_reduced_shape(along.x, SP_AXIS(along.axis), keeps_dims(node));
  sp_value values = sp_reshape(found.items[0], shape);
  return give(node, along, values, sp_reshape(found.items[1], shape));
}

static sp_value median(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  bool is_lower = SP_PADDLE_CHOICE(node, "mode", "avg", "min");
  if (!is_lower && !sp_is_float(x->dtype)) x = sp_cast(x, SP_F64);
  sp_value y = with_axes(node, "median", x, SP_ATTR("mode", is_lower ? "min" : "avg"));
  sp_axes axes = reduced_axes(node, x);
  if (is_lower && sp_paddle_wants(node, 1) && __builtin_popcount(axes) == 1) {
    int axis = __builtin_ctz(axes);
    sp_dim middle = sp_dim_div(sp_dim_add(sp_size(x, axis), 1), 2);
    sp_values found =
        SP_OPS(node->f, "kthvalue", SP_ARG(x), SP_ATTR("k", middle), SP_ATTR("axis", axis));
    sp_paddle_set(node, 1, sp_reshape(found.items[1], sp_shape_of(y)));
  }
  return sp_cast(y, sp_paddle_dtype(node));
}

// ---- Counting

// The first place of each distinct element is the one that is assigned last, from the end.
static sp_value unique(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_paddle_tensor(node, "x");
  if (sp_paddle_sizes(node, "axis").count && x->rank > 1) sp_paddle_refuse(node, "an axis");
  bool is_consecutive = node->rule->formula;
  sp_values found =
      SP_OPS(f, "unique", SP_ARG(sp_paddle_flat(x)), SP_ATTR("consecutive", is_consecutive));
  const sp_arg *dtype = sp_paddle_find(node, "dtype");
  sp_dtype index = dtype && dtype->kind == SP_ARG_DTYPE ? dtype->as.dtype : SP_I64;
  for (int i = 1; i < 3; i++)
    sp_paddle_set(node, i + !is_consecutive, sp_cast(found.items[i], index));
  if (!is_consecutive && sp_paddle_wants(node, 1)) {
    sp_value places = sp_flip(sp_iota(f, sp_numel(x), 0, 1), SP_AXIS(0));
    sp_value firsts = sp_put(sp_zeros_like(found.items[2]), sp_flip(found.items[1], SP_AXIS(0)),
                             places, 0, "assign");
    sp_paddle_set(node, 1, sp_cast(firsts, index));
  }
  return found.items[0];
}

static sp_value bincount(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_paddle_ranked(node, "x", 1, 1), weights = sp_paddle_optional(node, "weights");
  sp_dim largest = sp_dim_max(sp_size_from(sp_reduce_max(x, SP_AXIS(0), false)), -1);
  sp_dim bins = sp_dim_max(sp_dim_add(largest, 1), sp_paddle_size(node, "minlength"));
  sp_check_range(x, sp_size_of(f, 0), bins);
  if (!weights) weights = sp_full(f, SP_I64, sp_shape_of(x), SP_ARG(1));
  return sp_put(sp_full(f, weights->dtype, SP_SHAPE(f, bins), SP_ARG(0)), x, weights, 0, "add");
}

static const sp_paddle_rule rules[] = {
    {"sum", "x axis | dtype", "sum", total},
    {"prod", "x axis", "prod", total},
    {"mean", "x axis", .function = mean},
    {"mean_all", "x", "mean(x)"},
    {"max", "x axis", "max", reduce},
    {"min", "x axis", "min", reduce},
    {"amax", "x", "max", reduce},
    {"amin", "x", "min", reduce},
    {"all", "x", "all", reduce},
    {"any", "x", "any", reduce},
    {"logsumexp", "x", "logsumexp", reduce},
    {"argmax", "x axis | dtype", "argmax", reduce},
    {"argmin", "x axis | dtype", "argmin", reduce},
    {"var", "x | correction", .function = spread},
    {"std", "x | correction", .function = spread},
    {"reduce_as", "x target", "reduce_as(x, target)"},
    {"p_norm", "x | epsilon", .function = norm},
    {"frobenius_norm", "x axis", .function = norm},
    {"squared_l2_norm", "x", "reshape(sum(x * x), shape=1)"},
    {"dist", "x y", "p_norm(x - y, p=p)"},
    {"renorm", "x", .function = renorm},
    {"cumsum", "x axis | dtype", "axis", running},
    {"cumprod", "x", "dim", running},
    {"logcumsumexp", "x", "axis", running},
    {"cummax", "x | dtype", .function = running_extreme},
    {"cummin", "x | dtype", .function = running_extreme},
    {"argsort", "x | stable", .function = argsort},
    {"topk", "x k | sorted", .function = topk},
    {"kthvalue", "x", .function = pick},
    {"mode", "x", .function = pick},
    {"median", "x", .function = median},
    {"searchsorted", "sorted values | out_int32", "searchsorted(sorted, values, right=right)"},
    {"unique", "x | return_index return_inverse return_counts is_sorted", .function = unique},
    {"unique_consecutive", "x | return_inverse return_counts", "consecutive", unique},
    {"bincount", "x weights minlength", .function = bincount},
};
SP_PADDLE_FAMILY(reductions, rules);
