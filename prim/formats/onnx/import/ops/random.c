// Random tensors and Dropout.
#include <math.h>

#include "prim/formats/import/seed.h"
#include "prim/formats/onnx/import/reader.h"

// Dropout's seed is an integer. The others' is a float, of which every bit counts.
static int64_t listed_seed(const sp_onnx_node *node) {
  if (sp_same_text(node->op->name, "Dropout")) return sp_onnx_int(node, "seed", 0);
  sp_number seed = {sp_onnx_real(node, "seed", 0)};
  bool is_whole = fabs(seed.real) < 0x1p63 && seed.real == floor(seed.real);
  return is_whole ? (int64_t)seed.real : seed.integer;
}

static sp_value seed_of(const sp_onnx_node *node) {
  sp_value seed = sp_onnx_has(node, "seed")
                      ? sp_constant(node->f, SP_I64, SP_ARG(listed_seed(node)))
                      : sp_seed_for(sp_onnx_seed(node), node->reader->visit);
  return node->reader->nesting.trip ? sp_add(seed, node->reader->nesting.trip) : seed;
}

// The attributes `shape` and `dtype`. The ops that end in Like take both from their input.
static sp_type type_to_draw(const sp_onnx_node *node) {
  sp_type type = {SP_F32};
  if (node->op->target) {
    type = sp_type_of(sp_onnx_input(node, 0));
  } else if (!sp_onnx_has(node, "shape")) {
    sp_onnx_reject(node, "the attribute 'shape' is missing");
  } else {
    sp_onnx_ints sizes = sp_onnx_int_list(node, "shape");
    for (int i = 0; i < sizes.count; i++)
      sp_append_dim(&type.shape, sp_size_of(node->f, sp_greatest(sizes.items[i], -1)));
  }
  type.dtype = sp_onnx_dtype(node, "dtype", type.dtype);
  return type;
}

static sp_value draw(const sp_onnx_node *node, const char *op, sp_arg first, sp_arg second) {
  sp_type type = type_to_draw(node);
  return SP_OP(node->f, op, SP_ARG(seed_of(node)),
               SP_ATTR("shape", sp_dims_arg(node->f, type.shape.dims, type.shape.rank)), first,
               second, SP_ATTR("dtype", sp_dtype_arg(type.dtype)));
}

static sp_value random_uniform(const sp_onnx_node *node) {
  return draw(node, "uniform", SP_ATTR("low", sp_onnx_real(node, "low", 0)),
              SP_ATTR("high", sp_onnx_real(node, "high", 1)));
}

static sp_value random_normal(const sp_onnx_node *node) {
  return draw(node, "normal", SP_ATTR("mean", sp_onnx_real(node, "mean", 0)),
              SP_ATTR("std", sp_onnx_real(node, "scale", 1)));
}

static sp_value bernoulli(const sp_onnx_node *node) {
  sp_value p = sp_onnx_input(node, 0);
  return sp_cast(SP_BINARY("bernoulli", p, seed_of(node)), sp_onnx_dtype(node, "dtype", p->dtype));
}

static sp_value multinomial(const sp_onnx_node *node) {
  sp_value logits = sp_onnx_ranked_input(node, 0, 2, 2);
  sp_dtype dtype = sp_onnx_dtype(node, "dtype", SP_I32);
  if (dtype != SP_I32 && dtype != SP_I64) sp_onnx_reject(node, "'dtype' must be int32 or int64");
  return sp_cast(SP_OP(node->f, "categorical", SP_ARG(logits), SP_ARG(seed_of(node)),
                       SP_ATTR("samples", sp_onnx_int(node, "sample_size", 1))),
                 dtype);
}

// The share of elements to drop, as one f64. Outside training it is 0.
static sp_value dropout_rate(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value none = sp_constant(f, SP_F64, SP_ARG(0));
  if (node->opset < 12) {
    sp_onnx_ignore(node, "ratio");
    return none;
  }
  sp_value ratio = sp_onnx_scalar(node, 1), trains = sp_onnx_scalar(node, 2);
  ratio = ratio ? sp_cast(ratio, SP_F64) : sp_constant(f, SP_F64, SP_ARG(0.5));
  return trains ? sp_where(trains, ratio, none) : none;
}

// As the op `dropout` decides it.
static sp_value kept_elements(const sp_onnx_node *node, sp_value rate) {
  sp_value x = sp_onnx_input(node, 0);
  sp_value draws = SP_OP(node->f, "uniform", SP_ARG(seed_of(node)),
                         SP_ATTR("shape", sp_dims_arg(node->f, x->dims, x->rank)),
                         SP_ATTR("dtype", sp_dtype_arg(SP_F64)));
  return sp_not(sp_less(draws, rate));
}

static sp_value drop_at_variable_rate(const sp_onnx_node *node, sp_value rate) {
  sp_value x = sp_widen(sp_onnx_input(node, 0), NULL);
  sp_value is_valid = sp_and(sp_not(sp_less(rate, 0)), sp_less(rate, 1));
  sp_check(node->f, sp_dim_eq(sp_size_from(sp_cast(is_valid, SP_I32)), 1),
           "the ratio must be at least 0 and less than 1");
  sp_value factor = sp_cast(sp_stop_gradient(sp_div(1, sp_sub(1, rate))), x->dtype);
  return sp_where(kept_elements(node, rate), sp_mul(x, factor), 0);
}

static void dropout(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0), rate = dropout_rate(node), y = x;
  sp_onnx_reals known;
  bool is_known = sp_known_numbers(rate, &known), drops = !is_known || known.items[0] != 0;
  if (!is_known) {
    y = sp_cast(drop_at_variable_rate(node, rate), x->dtype);
  } else if (drops) {
    y = SP_OP(node->f, "dropout", SP_ARG(x), SP_ARG(seed_of(node)),
              SP_ATTR("rate", known.items[0]));
  }
  sp_onnx_ignore(node, "seed");
  sp_onnx_set_output(node, 0, y);
  if (!sp_onnx_wants(node, 1)) return;
  sp_dtype mask = node->opset < 10 ? x->dtype : SP_BOOL;
  sp_onnx_set_output(
      node, 1,
      drops ? kept_elements(node, rate) : sp_full(node->f, mask, sp_shape_of(x), SP_ARG(1)));
}

static const sp_onnx_op ops[] = {
    {"Bernoulli", bernoulli, .since = 15},
    {"Dropout", .list_rule = dropout},
    {"Multinomial", multinomial},
    {"RandomNormal", random_normal},
    {"RandomNormalLike", random_normal, "like"},
    {"RandomUniform", random_uniform},
    {"RandomUniformLike", random_uniform, "like"},
};
SP_ONNX_FAMILY(random, ops);
