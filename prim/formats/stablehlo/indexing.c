// The primitives that become a gather or a scatter, one element at a time.
#include "prim/formats/stablehlo/writer.h"

static sp_axes all_axes(sp_hlo x) { return SP_AXES(0, x->shape.rank); }

// The whole index of each element, on a new last axis: its own place, with `places` on the axis.
static sp_hlo whole_indices(sp_hlo places, int axis) {
  sp_hlo_writer *w = places->writer;
  int rank = places->shape.rank;
  if (rank == 1) return places;
  sp_shape shape = sp_insert_dim(places->shape, rank, sp_hlo_size(w, 1));
  sp_hlo parts[SP_MAX_RANK];
  for (int i = 0; i < rank; i++)
    parts[i] = i == axis ? sp_hlo_reshape(places, shape) : sp_hlo_iota(w, shape, i);
  return sp_hlo_concat((sp_hlos){parts, rank}, rank, sp_hlo_size(w, rank));
}

// A gather reads a slice of one element, which must fit even if there is no index.
static sp_hlo gather(sp_hlo x, sp_hlo places, int axis) {
  sp_arena *arena = x->writer->arena;
  const char *axes = sp_hlo_axes_text(arena, all_axes(x));
  sp_text text = {arena};
  sp_writef(&text,
            "\"stablehlo.gather\"($) {dimension_numbers = #stablehlo.gather<collapsed_slice_dims = "
            "[%s], start_index_map = [%s], index_vector_dim = %d>, slice_sizes = array<i64: 1",
            axes, axes, x->shape.rank);
  for (int i = 1; i < x->shape.rank; i++) sp_write(&text, ", 1");
  sp_write(&text, ">}");
  x = sp_hlo_never_empty(x, all_axes(x));
  return SP_HLO(((sp_type){x->dtype, places->shape}), text.bytes, x, whole_indices(places, axis));
}

// `name` is the op that combines an element with a value, or NULL to assign it. A place outside x
// is skipped.
static sp_hlo scatter(sp_hlo x, sp_hlo places, sp_hlo values, int axis, const char *name) {
  sp_arena *arena = x->writer->arena;
  sp_hlo room = sp_hlo_never_empty(x, all_axes(x)), indices = whole_indices(places, axis);
  values = sp_hlo_retype(values, places->shape);
  sp_type type = sp_hlo_type(room), elements[] = {{x->dtype}, {x->dtype}};
  sp_hlo_compound op =
      sp_hlo_open("scatter", SP_HLOS(room, indices, values), (sp_hlo_types){&type, 1});
  sp_hlo *pair = sp_hlo_begin_region(&op, (sp_hlo_types){elements, 2}).items;
  sp_hlo_end_region(&op, SP_HLOS(name ? sp_hlo_binary(name, pair[0], pair[1]) : pair[1]));
  const char *axes = sp_hlo_axes_text(arena, all_axes(x));
  const char *numbers =
      sp_format(arena,
                "scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [%s], "
                "scatter_dims_to_operand_dims = [%s], index_vector_dim = %d>",
                axes, axes, x->shape.rank);
  return sp_hlo_resize(sp_hlo_close(&op, numbers).items[0], x->shape);
}

// ---- Indices from data

static sp_hlo from_start(sp_hlo indices, sp_dim size) {
  sp_hlo places = sp_hlo_convert(indices, SP_I64),
         moved = SP_HLO_BINARY("add", places, sp_dim_arg(size));
  return sp_hlo_select(SP_HLO_COMPARE("LT", places, 0), moved, places);
}

sp_hlo sp_hlo_take(const sp_node *node, const sp_hlo *x) {
  int axis = sp_axis_of(node);
  return gather(x[0], from_start(x[1], x[0]->shape.dims[axis]), axis);
}

// StableHLO does not say which of repeated indices is assigned, so all get the value of the last.
static sp_hlo last_values(sp_hlo x, sp_hlo places, sp_hlo values, int axis) {
  sp_hlo order = sp_hlo_iota(x->writer, places->shape, axis);
  sp_hlo zeros = sp_hlo_full(x->writer, (sp_type){SP_I64, x->shape}, sp_int_arg(0));
  sp_hlo writers = gather(scatter(zeros, places, order, axis, "maximum"), places, axis);
  return gather(values, writers, axis);
}

sp_hlo sp_hlo_put(const sp_node *node, const sp_hlo *x) {
  int axis = sp_axis_of(node);
  sp_hlo places = from_start(x[1], x[0]->shape.dims[axis]);
  if (sp_attr_is(node, "reduce", "add")) return scatter(x[0], places, x[2], axis, "add");
  return scatter(x[0], places, last_values(x[0], places, x[2], axis), axis, NULL);
}

// Each element that is not 0 writes its flat place at its rank among those.
sp_hlo sp_hlo_nonzero(const sp_node *node, sp_hlo x) {
  sp_hlo_writer *w = x->writer;
  sp_shape shape = sp_hlo_result_shape(node), column = sp_with_dim(shape, 1, sp_hlo_size(w, 1));
  sp_shape flat = {1, {sp_dim_product(&node->function->shapes, x->shape.dims, x->shape.rank)}};
  sp_hlo marks = sp_hlo_convert(sp_hlo_reshape(sp_hlo_cast(x, SP_BOOL), flat), SP_I64);
  sp_hlo count = sp_hlo_reduce(marks, SP_AXIS(0), "add", sp_int_arg(0));
  sp_hlo_bind(shape.dims[0], sp_hlo_with_source(count, true));
  if (!x->shape.rank) return sp_hlo_full(w, (sp_type){SP_I64, shape}, sp_int_arg(0));
  sp_hlo ranks = sp_hlo_binary("multiply", sp_hlo_running_sum(marks, 0), marks);
  ranks = SP_HLO_BINARY("subtract", ranks, 1);
  sp_hlo order = sp_hlo_iota(w, flat, 0), sorted = scatter(order, ranks, order, 0, NULL);
  sp_hlo rest = sp_hlo_reshape(sp_hlo_narrow(sorted, 0, sp_hlo_size(w, 0), shape.dims[0]), column);
  sp_hlo columns[SP_MAX_RANK] = {0};
  for (int axis = x->shape.rank - 1; axis > 0; axis--) {
    sp_arg size = sp_dim_arg(sp_dim_max(x->shape.dims[axis], 1));
    columns[axis] = SP_HLO_BINARY("remainder", rest, size);
    rest = SP_HLO_BINARY("divide", rest, size);
  }
  columns[0] = rest;
  return sp_hlo_concat((sp_hlos){columns, x->shape.rank}, 1, shape.dims[1]);
}

// ---- Windows

// Where each element of the windows lies, with the two axes of the windows merged.
static sp_hlo window_places(sp_hlo_writer *w, const sp_node *node, sp_shape windows) {
  int axis = sp_axis_of(node);
  sp_dim count = windows.dims[axis], size = windows.dims[axis + 1];
  sp_shape line = {1, {sp_dim_mul(count, size)}};
  sp_hlo order = sp_hlo_iota(w, line, 0),
         sizes = sp_hlo_like(order, sp_dim_arg(sp_dim_max(size, 1)));
  sp_hlo window = sp_hlo_binary("divide", order, sizes);
  sp_hlo within = sp_hlo_binary("remainder", order, sizes);
  sp_hlo start = SP_HLO_BINARY("multiply", window, *sp_attr(node, "step"));
  sp_hlo offset = SP_HLO_BINARY("multiply", within, *sp_attr(node, "dilation"));
  return sp_hlo_broadcast_to_axes(sp_hlo_binary("add", start, offset), SP_AXIS(axis),
                                  sp_with_dim(sp_remove_dim(windows, axis), axis, line.dims[0]));
}

sp_hlo sp_hlo_unfold(const sp_node *node, sp_hlo x) {
  sp_shape windows = sp_hlo_result_shape(node);
  return sp_hlo_reshape(gather(x, window_places(x->writer, node, windows), sp_axis_of(node)),
                        windows);
}

sp_hlo sp_hlo_fold(const sp_node *node, sp_hlo x) {
  sp_hlo places = window_places(x->writer, node, x->shape);
  sp_hlo zeros =
      sp_hlo_full(x->writer, (sp_type){x->dtype, sp_hlo_result_shape(node)}, sp_int_arg(0));
  return scatter(zeros, places, sp_hlo_reshape(x, places->shape), sp_axis_of(node), "add");
}
