// The primitives that only say where elements come from, or where they go.
#include "lower/translate/translate.h"

static int int_item(const sp_node *node, const char *name, int i) {
  return (int)sp_attr(node, name)->as.items[i].as.integer;
}

static sp_dim size_item(const sp_node *node, const char *name, int i) {
  return sp_has(node, name) ? sp_attr(node, name)->as.items[i].as.dim : NULL;
}

static sp_grouped slice(sp_translator *t, const sp_node *node) {
  sp_value result = node->results.items[0];
  sp_grouped x = sp_operand_with(t, node, 0, sp_axes_attr(node, "axes", result->rank));
  for (int i = 0; i < sp_attr(node, "axes")->count; i++) {
    const int axis = int_item(node, "axes", i);
    sp_dim start = size_item(node, "starts", i), count = sp_size(result, axis);
    x.view =
        sp_slice_loop(t->g, x.view, sp_first_loop(&x, axis), start ? start : sp_dim_sub(count, 1),
                      size_item(node, "steps", i), count);
  }
  return x;
}

static sp_grouped unfold(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  sp_value result = node->results.items[0];
  const int axis = (int)sp_int_attr(node, "axis");
  sp_grouped x = sp_operand_with(t, node, 0, SP_AXIS(axis));
  sp_insert_unit_axis(g, &x, axis + 1);
  const int loop = sp_first_loop(&x, axis);
  const sp_affine **index = sp_identity_index(g, (int)x.view.domain->rank);
  sp_affine window = {0};
  window.steps[loop] = sp_size_attr(node, "step");
  window.steps[loop + 1] = sp_size_attr(node, "dilation");
  index[loop] = sp_make_affine(g, &window);
  const sp_domain *domain = sp_with_extent(g, x.view.domain, loop, sp_size(result, axis));
  x.view =
      sp_reindex(g, x.view, sp_with_extent(g, domain, loop + 1, sp_size(result, axis + 1)), index);
  return x;
}

sp_grouped sp_translate_view(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  sp_value result = node->results.items[0];
  const sp_primitive op = node->op->primitive;
  if (op == SP_OP_SLICE) return slice(t, node);
  if (op == SP_OP_UNFOLD) return unfold(t, node);
  sp_grouped x = sp_operand_with(t, node, 0, op == SP_OP_GET_SLICE ? SP_AXIS(0) : 0);
  if (op == SP_OP_RESHAPE) return sp_reshape_grouped(g, x.view, sp_shape_of(result));
  if (op == SP_OP_TRANSPOSE) {
    int perm[SP_MAX_RANK];
    for (int axis = 0; axis < result->rank; axis++) perm[axis] = int_item(node, "perm", axis);
    return sp_transpose_grouped(g, &x, perm);
  }
  if (op == SP_OP_GET_SLICE) {
    x.view = sp_slice_loop(g, x.view, 0, sp_size_attr(node, "index"), NULL, sp_int_dim(g, 1));
  } else {
    const sp_domain dims = sp_dims_of(g, result);
    sp_align(g, &x, 1, &dims, 0);
  }
  return x;
}

static sp_grouped concat(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  const int axis = (int)sp_int_attr(node, "axis"), count = node->operands.count;
  const sp_domain dims = sp_dims_of(g, node->results.items[0]);
  sp_grouped *parts = SP_NEW(g->arena, sp_grouped, count);
  for (int i = 0; i < count; i++) parts[i] = sp_operand_with(t, node, i, SP_AXIS(axis));
  sp_align(g, parts, count, &dims, SP_AXIS(axis));
  const int loop = sp_first_loop(parts, axis);
  const sp_domain *shape = sp_with_extent(g, parts->view.domain, loop, dims.extents[axis]);
  sp_def *whole = sp_add_def(g, (sp_def){SP_DEF_ASSEMBLE, node->dtype, shape});
  const sp_affine **index = sp_identity_index(g, (int)shape->rank);
  sp_dim start = sp_int_dim(g, 0);
  for (int i = 0; i < count; i++) {
    index[loop] = sp_along(g, loop, sp_int_dim(g, 1), start);
    sp_add_piece(g, whole, parts[i].view, index, SP_PIECE_SETS);
    start = sp_dim_add(start, parts[i].view.domain->extents[loop]);
  }
  parts->view = sp_whole(g, whole);
  return *parts;
}

static sp_grouped unslice(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  sp_value result = node->results.items[0];
  sp_grouped x = sp_operand_with(t, node, 0, sp_axes_attr(node, "axes", result->rank));
  sp_dim starts[SP_MAX_LOOPS] = {0}, steps[SP_MAX_LOOPS] = {0};
  const sp_domain *shape = x.view.domain;
  for (int i = 0; i < sp_attr(node, "axes")->count; i++) {
    const int axis = int_item(node, "axes", i), loop = sp_first_loop(&x, axis);
    starts[loop] = size_item(node, "starts", i);
    steps[loop] = size_item(node, "steps", i);
    shape = sp_with_extent(g, shape, loop, sp_size(result, axis));
  }
  x.view = sp_pad(g, x.view, shape, starts, steps,
                  sp_scalar_view(g, sp_attr(node, "value"), result->dtype));
  return x;
}

static bool is_window_axis(const sp_def *fold, int axis) {
  for (int i = 0; i < fold->windows.count; i++) {
    if (fold->windows.items[i].axis == axis) return true;
  }
  return false;
}

// The loop of a fold's operand that gives an axis of its result.
static int loop_of_axis(const sp_def *fold, int axis) {
  sp_axes taps = 0;
  for (int i = 0; i < fold->windows.count; i++) taps |= SP_AXIS(fold->windows.items[i].tap_loop);
  int loop = 0;
  for (; taps & SP_AXIS(loop) || axis-- > 0; loop++) continue;
  return loop;
}

// Folds along several axes become one, which a later pass can turn into a convolution.
static sp_grouped fold(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  const int axis = (int)sp_int_attr(node, "axis");
  sp_grouped x = sp_operand_with(t, node, 0, SP_AXES(axis, axis + 2));
  const int loop = sp_first_loop(&x, axis);
  const sp_def *inner = x.view.def;
  sp_def def = {SP_DEF_FOLD, node->dtype};
  def.shape = sp_only_loops(g, sp_with_extent(g, x.view.domain, loop, sp_size_attr(node, "length")),
                            ~SP_AXIS(loop + 1));
  sp_fold_window window = {loop, loop, loop + 1, sp_size_attr(node, "step"),
                           sp_size_attr(node, "dilation")};
  if (inner->kind == SP_DEF_FOLD && sp_same_view(x.view, sp_whole(g, x.view.def)) &&
      !is_window_axis(inner, loop) && !is_window_axis(inner, loop + 1)) {
    window.position_loop = loop_of_axis(inner, loop);
    window.tap_loop = loop_of_axis(inner, loop + 1);
    for (int i = 0; i < inner->windows.count; i++) {
      SP_PUSH(g->arena, &def.windows, inner->windows.items[i]);
      def.windows.items[i].axis -= def.windows.items[i].axis > loop;
    }
    x.view = inner->operands.items[0];
  }
  SP_PUSH(g->arena, &def.windows, window);
  sp_add_operand(g, &def, x.view);
  x.view = sp_whole(g, sp_add_def(g, def));
  for (int later = axis + 1; later + 1 < x.rank; later++) x.ends[later] = x.ends[later + 1] - 1;
  x.rank--;
  return x;
}

sp_grouped sp_translate_assembly(sp_translator *t, const sp_node *node) {
  if (node->op->primitive == SP_OP_CONCAT) return concat(t, node);
  return node->op->primitive == SP_OP_UNSLICE ? unslice(t, node) : fold(t, node);
}
