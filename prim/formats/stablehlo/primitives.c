// Each primitive as StableHLO. A new one needs a case in write_primitive.
#include "base/cancel.h"
#include "prim/formats/stablehlo/writer.h"

static sp_hlo unary(const char *op, sp_hlo x) {
  return SP_HLO(sp_hlo_type(x), sp_format(x->writer->arena, "stablehlo.%s $", op), x);
}

// CHLO is the dialect that comes with StableHLO for the ops that it builds from others.
static sp_hlo chlo_unary(const char *op, sp_hlo x) {
  return SP_HLO(sp_hlo_type(x), sp_format(x->writer->arena, "\"chlo.%s\"($)", op), x);
}

static sp_hlo rounded(const char *op, sp_hlo x) { return sp_is_float(x->dtype) ? unary(op, x) : x; }

static sp_hlo bitcast(sp_hlo x, sp_dtype dtype) {
  const sp_type type = {dtype, x->shape};
  return SP_HLO(type, "stablehlo.bitcast_convert $", x);
}

// Floats are multiplied in f64, as in symprim's own back ends.
static sp_hlo product(const sp_node *node, sp_hlo x) {
  x = sp_hlo_convert(x, sp_is_float(x->dtype) ? SP_F64 : x->dtype);
  return sp_hlo_reduction(node, x, "multiply", sp_int_arg(1));
}

static bool is_one(sp_value x) {
  while (!x->data && x->node && x->node->op->spec.only_moves && x->node->operands.count == 1)
    x = x->node->operands.items[0];
  sp_tensor known;
  return x->data && sp_value_data(x, &known) && sp_element_count(&known) == 1 &&
         sp_load_real(&known, 0) == 1;
}

// XLA turns atan2(x, 1) into its atan, which on the CPU gives garbage for some sizes. Doubling both
// operands changes no result: an x that overflows gives a right angle either way.
static sp_hlo angle(const sp_node *node, sp_hlo x, sp_hlo y) {
  if (!is_one(node->operands.items[1])) return sp_hlo_binary("atan2", x, y);
  return sp_hlo_binary("atan2", sp_hlo_binary("add", x, x), sp_hlo_binary("add", y, y));
}

// The operands of an elementwise primitive come broadcast. The result may have a wider type than
// the node's. Control flow has several results, and so is not written here.
static sp_hlo write_primitive(sp_hlo_writer *w, const sp_node *node, const sp_hlo *x) {
  const sp_shape shape = sp_hlo_result_shape(node);
  switch (node->op->primitive) {
    case SP_OP_CONSTANT: return sp_hlo_literal(w, node);
    case SP_OP_ARANGE: return sp_hlo_arange(w, node);
    case SP_OP_SHAPE: return sp_hlo_dims(w, x[0]->shape);
    case SP_OP_STOP_GRADIENT: return x[0];
    case SP_OP_CAST: return sp_hlo_cast(x[0], node->results.items[0]->dtype);
    case SP_OP_BITCAST: return bitcast(x[0], node->results.items[0]->dtype);
    case SP_OP_ABS: return sp_is_unsigned(node->dtype) ? x[0] : unary("abs", x[0]);
    case SP_OP_FLOOR: return rounded("floor", x[0]);
    case SP_OP_ROUND: return rounded("round_nearest_even", x[0]);
    case SP_OP_SQRT: return unary("sqrt", x[0]);
    case SP_OP_EXP: return unary("exponential", x[0]);
    case SP_OP_EXPM1: return unary("exponential_minus_one", x[0]);
    case SP_OP_LOG: return unary("log", x[0]);
    case SP_OP_LOG1P: return unary("log_plus_one", x[0]);
    case SP_OP_SIN: return unary("sine", x[0]);
    case SP_OP_COS: return unary("cosine", x[0]);
    case SP_OP_TANH: return unary("tanh", x[0]);
    case SP_OP_ERF: return chlo_unary("erf", x[0]);
    case SP_OP_ERFC: return chlo_unary("erfc", x[0]);
    case SP_OP_ADD: return sp_hlo_binary("add", x[0], x[1]);
    case SP_OP_SUB: return sp_hlo_binary("subtract", x[0], x[1]);
    case SP_OP_MUL: return sp_hlo_binary("multiply", x[0], x[1]);
    case SP_OP_DIV: return sp_hlo_binary("divide", x[0], x[1]);
    case SP_OP_FLOOR_DIV: return sp_hlo_floor_div(x[0], x[1]);
    case SP_OP_MOD: return sp_hlo_mod(x[0], x[1]);
    case SP_OP_POW: return sp_hlo_pow(x[0], x[1]);
    case SP_OP_ATAN2: return angle(node, x[0], x[1]);
    case SP_OP_MAXIMUM: return sp_hlo_binary("maximum", x[0], x[1]);
    case SP_OP_MINIMUM: return sp_hlo_binary("minimum", x[0], x[1]);
    case SP_OP_EQUAL: return sp_hlo_compare("EQ", x[0], x[1]);
    case SP_OP_LESS: return sp_hlo_less(x[0], x[1]);
    case SP_OP_BITWISE_AND: return sp_hlo_binary("and", x[0], x[1]);
    case SP_OP_BITWISE_OR: return sp_hlo_binary("or", x[0], x[1]);
    case SP_OP_BITWISE_XOR: return sp_hlo_binary("xor", x[0], x[1]);
    case SP_OP_WHERE: return sp_hlo_select(x[0], x[1], x[2]);
    case SP_OP_RESHAPE: return sp_hlo_reshape(x[0], shape);
    case SP_OP_TRANSPOSE: return sp_hlo_transpose(node, x[0]);
    case SP_OP_EXPAND: return sp_hlo_broadcast(x[0], shape);
    case SP_OP_SLICE: return sp_hlo_slice(node, x[0]);
    case SP_OP_GET_SLICE: return sp_hlo_narrow(x[0], 0, sp_size_attr(node, "index"), shape.dims[0]);
    case SP_OP_UNFOLD: return sp_hlo_unfold(node, x[0]);
    case SP_OP_UNSLICE: return sp_hlo_unslice(node, x[0]);
    case SP_OP_CONCAT:
      return sp_hlo_concat((sp_hlos){(sp_hlo *)x, node->operands.count}, sp_axis_of(node),
                           shape.dims[sp_axis_of(node)]);
    case SP_OP_FOLD: return sp_hlo_fold(node, x[0]);
    case SP_OP_SUM: return sp_hlo_reduction(node, x[0], "add", sp_int_arg(0));
    case SP_OP_REDUCE_PROD: return product(node, x[0]);
    case SP_OP_REDUCE_MAX:
      return sp_hlo_reduction(node, x[0], "maximum", sp_hlo_lowest(node->dtype));
    case SP_OP_REDUCE_ARGMAX: return sp_hlo_argmax(node, x[0]);
    case SP_OP_REDUCE_AS: return sp_hlo_reduce_as(node, x[0]);
    case SP_OP_TAKE_ALONG_AXIS: return sp_hlo_take(node, x);
    case SP_OP_PUT_ALONG_AXIS: return sp_hlo_put(node, x);
    case SP_OP_NONZERO: return sp_hlo_nonzero(node, x[0]);
    case SP_OP_LINEAR_SCAN: return sp_hlo_linear_scan(node, x);
    case SP_OP_CUMMAX: return sp_hlo_cummax(node, x[0]);
    case SP_OP_ARGSORT: return sp_hlo_argsort(node, x[0]);
    case SP_OP_MATMUL: return sp_hlo_matmul(node, x);
    case SP_OP_COND:
    case SP_OP_SCAN:
    case SP_OP_WHILE:
    case SP_NOT_PRIMITIVE: break;
  }
  sp_fail(w->arena->context, SP_ERROR_UNSUPPORTED,
          "StableHLO cannot express the opaque op %s (line %d)", sp_op_label(node->op),
          node->origin.line);
}

// Compilers do little with a 4-bit tensor but convert it, so between ops it is held as bytes.
static sp_dtype held_type(sp_dtype dtype) {
  return sp_is_packed(dtype) ? sp_dtypes[dtype].compute : dtype;
}

static sp_hlos write_op(sp_hlo_writer *w, const sp_node *node) {
  const sp_primitive_kind kind = sp_primitives[node->op->primitive].kind;
  sp_hlo *x = SP_NEW(w->arena, sp_hlo, node->operands.count);
  for (int i = 0; i < node->operands.count; i++) {
    x[i] = w->frame->values[node->operands.items[i]->id];
    x[i] = sp_hlo_convert(x[i], held_type(x[i]->dtype));
    if (kind == SP_KIND_ELEMENTWISE) x[i] = sp_hlo_broadcast(x[i], sp_hlo_result_shape(node));
  }
  if (kind == SP_KIND_CONTROL)
    return node->loop ? sp_hlo_scan_or_while(w, node, x) : sp_hlo_cond(node, x);
  sp_hlo result = node->blob ? sp_hlo_literal(w, node) : write_primitive(w, node, x);
  return (sp_hlos){SP_COPY(w->arena, &result, 1), 1};
}

sp_hlos sp_hlo_write_body(sp_hlo_writer *w) {
  const sp_hlo_frame *frame = w->frame;
  sp_nodes nodes = sp_live_nodes(frame->f);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    sp_stop_if_cancelled(w->arena->context);
    sp_hlo_locate(w, node->blob ? &(sp_origin){node->results.items[0]->name} : &node->origin);
    if (!node->results.count) {
      sp_hlo_statement(w, node);
      continue;
    }
    sp_hlos written = write_op(w, node);
    for (int j = 0; j < node->results.count; j++) {
      sp_value result = node->results.items[j];
      frame->values[result->id] = sp_hlo_retype(
          sp_hlo_convert(written.items[j], held_type(result->dtype)), sp_hlo_shape_of(result));
      sp_hlo_note_sizes(frame->values[result->id]);
    }
  }
  sp_hlos results = {0};
  for (int i = 0; i < frame->f->results.count; i++)
    SP_PUSH(w->arena, &results, frame->values[frame->f->results.items[i]->id]);
  return results;
}
