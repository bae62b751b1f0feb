// Sources and elementwise primitives.
#include "lower/translate/translate.h"

// A def never computes a packed type. It holds such elements in bytes.
static sp_view cast_to(sp_graph *g, sp_view x, sp_dtype dtype) {
  if (!sp_is_packed(dtype) || x.def->dtype == dtype) return sp_cast_view(g, x, dtype);
  const sp_dtype_info *to = &sp_dtypes[dtype];
  sp_view y = sp_cast_view(g, x, SP_I32), least = sp_integer_view(g, SP_I32, to->least, x.domain);
  if (sp_is_float(x.def->dtype)) {
    y = SP_MAP(g, MAXIMUM, SP_I32, y, least);
    y = SP_MAP(g, MINIMUM, SP_I32, y, sp_integer_view(g, SP_I32, to->greatest, x.domain));
  } else {
    sp_view mask = sp_integer_view(g, SP_I32, to->greatest - to->least, x.domain);
    y = SP_MAP(g, BITWISE_AND, SP_I32, SP_MAP(g, SUB, SP_I32, y, least), mask);
    y = SP_MAP(g, ADD, SP_I32, y, least);
  }
  return sp_cast_view(g, y, to->compute);
}

sp_view sp_as_stored(sp_graph *g, sp_view view, sp_dtype dtype) {
  if (!sp_is_packed(dtype)) return view;
  view = sp_cast_view(g, view, SP_U8);
  view = SP_MAP(g, BITWISE_AND, SP_U8, view, sp_integer_view(g, SP_U8, 15, view.domain));
  view = sp_merge_loops(g, view, 0, (int)view.domain->rank);
  sp_dim bytes = sp_dim_div(sp_dim_add(view.domain->extents[0], 1), 2), two = sp_int_dim(g, 2);
  view = sp_pad(g, view, sp_with_extent(g, view.domain, 0, sp_dim_mul(bytes, 2)), &(sp_dim){NULL},
                NULL, sp_integer_view(g, SP_U8, 0, NULL));
  sp_view low = sp_slice_loop(g, view, 0, NULL, two, bytes);
  sp_view high = sp_slice_loop(g, view, 0, sp_int_dim(g, 1), two, bytes);
  high = SP_MAP(g, MUL, SP_U8, high, sp_integer_view(g, SP_U8, 16, high.domain));
  return SP_MAP(g, BITWISE_OR, SP_U8, low, high);
}

sp_view sp_scalar_view(sp_graph *g, const sp_arg *literal, sp_dtype dtype) {
  if (literal->kind != SP_ARG_DIM)
    return sp_number_view(g, dtype, sp_scalar_number(literal, dtype), NULL);
  sp_def *size = sp_add_def(g, (sp_def){SP_DEF_SIZE, SP_I64, .size = literal->as.dim});
  return sp_cast_view(g, sp_whole(g, size), dtype);
}

static void list_scalars(sp_graph *g, const sp_arg *literal, sp_def *table) {
  for (int i = 0; literal->kind == SP_ARG_LIST && i < literal->count; i++)
    list_scalars(g, &literal->as.items[i], table);
  if (literal->kind != SP_ARG_LIST)
    sp_add_operand(g, table, sp_scalar_view(g, literal, table->dtype));
}

// A constant some of whose elements are dims.
static sp_view table_of_scalars(sp_graph *g, const sp_arg *literal, sp_dtype dtype) {
  sp_def listed = {.dtype = dtype};
  list_scalars(g, literal, &listed);
  if (listed.operands.count == 1) return listed.operands.items[0];
  const sp_domain *shape =
      sp_make_domain(g, &(sp_domain){1, {sp_int_dim(g, listed.operands.count)}});
  sp_def *table = sp_add_def(g, (sp_def){SP_DEF_ASSEMBLE, dtype, shape});
  for (int i = 0; i < listed.operands.count; i++) {
    const sp_affine *place = sp_along(g, 0, NULL, sp_int_dim(g, i));
    sp_add_piece(g, table, listed.operands.items[i], &place, SP_PIECE_SETS);
  }
  return sp_whole(g, table);
}

sp_grouped sp_translate_source(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  sp_value result = node->results.items[0];
  const sp_domain dims = sp_dims_of(g, result);
  if (node->op->primitive == SP_OP_ARANGE) {
    const sp_affine *value =
        sp_along(g, 0, sp_size_attr(node, "step"), sp_size_attr(node, "start"));
    return sp_one_loop_each(
        sp_cast_view(g, sp_iota_view(g, sp_make_domain(g, &dims), value), result->dtype));
  }
  sp_arg literal = node->args[0];
  if (node->op->primitive == SP_OP_SHAPE) {
    const sp_shape shape = sp_shape_of(node->operands.items[0]);
    literal = sp_dims_arg(g->f, shape.dims, shape.rank);
  }
  return sp_reshape_grouped(g, table_of_scalars(g, &literal, result->dtype), sp_shape_of(result));
}

sp_grouped sp_translate_elementwise(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  sp_value result = node->results.items[0];
  const sp_primitive op = node->op->primitive;
  sp_grouped x[3];
  x[0] = sp_operand_with(t, node, 0, 0);
  if (op == SP_OP_CAST) x->view = cast_to(g, x->view, result->dtype);
  if (op == SP_OP_CAST || op == SP_OP_STOP_GRADIENT) return *x;
  const sp_domain dims = sp_dims_of(g, result);
  sp_view operands[3];
  for (int i = 1; i < node->operands.count; i++) x[i] = sp_operand_with(t, node, i, 0);
  if (node->operands.count > 1) sp_align(g, x, node->operands.count, &dims, 0);
  for (int i = 0; i < node->operands.count; i++) operands[i] = x[i].view;
  x->view = sp_map(g, op, result->dtype, operands, node->operands.count);
  return *x;
}
