// Ops that read or write by indices or masks.
#include "prim/formats/paddle/rules.h"

// A column of indices counts as a vector.
static sp_value line_of_indices(const sp_paddle_node *node) {
  sp_value indices = sp_paddle_tensor(node, "index");
  return indices->rank == 2 && sp_dim_is(sp_size(indices, 1), 1) ? sp_paddle_flat(indices)
                                                                 : indices;
}

static sp_value gather(const sp_paddle_node *node) {
  sp_value indices = line_of_indices(node);
  return SP_OP(node->f, "gather", SP_ARG(sp_paddle_tensor(node, "x")), SP_ARG(indices),
               SP_ATTR("axis", sp_paddle_int(node, "axis")));
}

static sp_value index_select(const sp_paddle_node *node) {
  sp_value indices = sp_paddle_flat(sp_paddle_tensor(node, "index"));
  return SP_OP(node->f, "index_select", SP_ARG(sp_paddle_tensor(node, "x")), SP_ARG(indices),
               SP_ATTR("axis", sp_paddle_int(node, "axis")));
}

// The padding index gives zeros, whatever its row holds.
static sp_value embedding(const sp_paddle_node *node) {
  sp_value indices = sp_paddle_tensor(node, "x"), table = sp_paddle_ranked(node, "weight", 2, 2);
  sp_check_range(indices = sp_cast(indices, SP_I64), sp_size_of(node->f, 0), sp_size(table, 0));
  sp_value rows = SP_BINARY("embedding", indices, table);
  int64_t padding = sp_paddle_int(node, "padding_idx");
  return padding == -1 ? rows
                       : sp_where(sp_unsqueeze(sp_equal(indices, padding), indices->rank), 0, rows);
}

static sp_value one_hot(const sp_paddle_node *node) {
  return SP_OP(node->f, "one_hot", SP_ARG(sp_paddle_tensor(node, "x")),
               SP_ATTR("classes", sp_paddle_size(node, "num_classes")),
               SP_ATTR("dtype", sp_dtype_arg(sp_paddle_dtype(node))));
}

// Without `overwrite`, a row that is named becomes the sum of its updates.
static sp_value scatter(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_paddle_tensor(node, "x"), indices = line_of_indices(node),
           updates = sp_paddle_tensor(node, "updates");
  if (indices->rank && updates->rank) updates = sp_slice(updates, 0, NULL, sp_size(indices, 0));
  if (sp_paddle_flag(node, "overwrite"))
    return SP_OP(f, "scatter", SP_ARG(x), SP_ARG(indices), SP_ARG(updates));
  x = SP_OP(f, "scatter", SP_ARG(x), SP_ARG(indices), SP_ARG(sp_zeros_like(updates)));
  return SP_OP(f, "index_add", SP_ARG(x), SP_ARG(indices), SP_ARG(updates));
}

static sp_value put_along_axis(const sp_paddle_node *node) {
  static const char *const ways[] = {"assign", "sum", "prod", "prod", "mean", "max", "min"};
  int way =
      SP_PADDLE_CHOICE(node, "reduce", "assign", "add", "mul", "multiply", "mean", "amax", "amin");
  sp_value x = sp_paddle_tensor(node, "x"),
           indices = sp_paddle_ranked(node, "indices", x->rank, x->rank);
  sp_value values = sp_paddle_tensor(node, "values");
  for (int axis = 0; values->rank == x->rank && axis < x->rank; axis++)
    values = sp_slice(values, axis, NULL, sp_size(indices, axis));
  values = sp_expand(values, sp_shape_of(indices));
  int axis = sp_paddle_axis(node, "axis", x->rank);
  bool includes_self = sp_paddle_flag(node, "include_self");
  if (way == 0 || (way == 1 && includes_self))
    return sp_put(x, indices, values, axis, way ? "add" : "assign");
  return SP_OP(node->f, "scatter_reduce", SP_ARG(x), SP_ARG(indices), SP_ARG(values),
               SP_ATTR("axis", axis), SP_ATTR("reduce", ways[way]),
               SP_ATTR("include_self", includes_self));
}

// One index tensor for each leading axis, as a last axis. A mask stands for its true places.
static sp_value stacked_indices(const sp_paddle_node *node, sp_values given) {
  sp_function *f = node->f;
  sp_values parts = {0};
  for (int i = 0; i < given.count; i++) {
    sp_value part = given.items[i];
    if (part->dtype != SP_BOOL) {
      SP_PUSH(&f->arena, &parts, sp_cast(part, SP_I64));
      continue;
    }
    sp_values columns = SP_OPS(f, "unstack", SP_ARG(sp_unary("nonzero", part)),
                               SP_ATTR("num", part->rank), SP_ATTR("axis", 1));
    for (int j = 0; j < columns.count; j++) SP_PUSH(&f->arena, &parts, columns.items[j]);
  }
  sp_shape shape = {0};
  for (int i = 0; i < parts.count; i++)
    shape = sp_broadcast_shapes(f, shape, sp_shape_of(parts.items[i]));
  for (int i = 0; i < parts.count; i++) parts.items[i] = sp_expand(parts.items[i], shape);
  return SP_OP(f, "stack", sp_values_arg(f, parts.items, parts.count), SP_ATTR("axis", -1));
}

static sp_value index_put(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x"),
           values = sp_cast(sp_paddle_tensor(node, "value"), x->dtype);
  sp_values given = sp_paddle_tensors(node, "indices");
  sp_value mask = given.items[0];
  bool adds = sp_paddle_flag(node, "accumulate");
  if (sp_dim_is(sp_numel(values), 1)) values = sp_reshape(values, (sp_shape){0});
  if (given.count > 1 || mask->dtype != SP_BOOL || values->rank || mask->rank > x->rank) {
    return SP_OP(node->f, adds ? "scatter_nd_add" : "index_put", SP_ARG(x),
                 SP_ARG(stacked_indices(node, given)), SP_ARG(values));
  }
  sp_require_shape(mask, sp_reduced_shape(x, SP_AXES(mask->rank, x->rank), false),
                   "the mask must have the leading dims");
  mask = sp_reshape(mask, sp_reduced_shape(x, SP_AXES(mask->rank, x->rank), true));
  return sp_where(mask, adds ? sp_add(x, values) : values, x);
}

static sp_value masked_fill(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x"),
           value = sp_cast(sp_paddle_tensor(node, "value"), x->dtype);
  return sp_where(sp_cast(sp_paddle_tensor(node, "mask"), SP_BOOL), value, x);
}

// Row i comes from the input that index i names.
static sp_value multiplex(const sp_paddle_node *node) {
  sp_value all = sp_paddle_formula(node, "stack(inputs)").items[0];
  sp_shape one = sp_with_dim(sp_shape_of(all), 0, sp_size_of(node->f, 1));
  sp_value indices =
      sp_reshape(sp_paddle_tensor(node, "index"), sp_reduced_shape(all, ~SP_AXIS(1), true));
  return sp_reshape(sp_take(all, sp_expand(indices, one), 0), sp_remove_dim(one, 0));
}

static sp_value shard_index(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  sp_dim count = sp_paddle_size(node, "index_num"), shards = sp_paddle_size(node, "nshards");
  sp_check(node->f, sp_dim_ge(shards, 1), "there must be a shard");
  sp_dim size = sp_dim_div(sp_dim_add(count, sp_dim_sub(shards, 1)), shards);
  sp_value is_own = sp_equal(sp_floor_div(x, size), sp_paddle_int(node, "shard_id"));
  return sp_where(is_own, sp_mod(x, size), sp_paddle_int(node, "ignore_value"));
}

static const sp_paddle_rule rules[] = {
    {"gather", "x index axis", .function = gather},
    {"index_select", "x index", .function = index_select},
    {"gather_nd", "x index", "gather_nd(x, index)"},
    {"take_along_axis", "x indices", "take_along_axis(x, indices, axis=axis)"},
    {"index_sample", "x index", "take_along_axis(x, index, axis=1)"},
    {"embedding", "x weight | sparse", .function = embedding},
    {"one_hot", "x num_classes", .function = one_hot},
    {"scatter", "x index updates", .function = scatter},
    {"scatter_nd_add", "x index updates", "scatter_nd_add(x, index, updates)"},
    {"index_add", "x index values", "index_add(x, index, values, axis=axis)"},
    {"put_along_axis", "x indices values", .function = put_along_axis},
    {"index_put", "x indices value", .function = index_put},
    {"masked_fill", "x mask value", .function = masked_fill},
    {"masked_select", "x mask", "masked_select(x, mask)"},
    {"masked_scatter", "x mask value", "masked_scatter(x, mask, value)"},
    {"nonzero", "x", "nonzero(x)"},
    {"multiplex", "inputs index", .function = multiplex},
    {"shard_index", "x", .function = shard_index},
};
SP_PADDLE_FAMILY(indexing, rules);
