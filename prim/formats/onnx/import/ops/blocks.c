// ONNX Runtime's ops on weights that are quantised in blocks, and packed into bytes.
#include "prim/formats/onnx/import/quantized.h"
#include "prim/formats/onnx/import/reader.h"

static int64_t ceil_quotient(int64_t x, int64_t y) { return x / y + (x % y != 0); }

static sp_shape with_last_dim_times(sp_value x, int factor) {
  return sp_with_dim(sp_shape_of(x), x->rank - 1, sp_dim_mul(sp_size(x, -1), factor));
}

// The weight's own bytes as u4. The two share their memory, and the first goes if nothing reads it.
static sp_value as_nibbles(const sp_onnx_node *node, sp_value weight) {
  sp_onnx_reader *r = node->reader;
  sp_value nibbles = sp_map_get_for(&r->nesting.constants, weight);
  if (nibbles && !nibbles->node->is_dropped) return nibbles;
  sp_type type = {SP_U4, with_last_dim_times(weight, 2)};
  atomic_fetch_add(&weight->node->blob->references, 1);
  nibbles = sp_add_weight(node->f, weight->name, &type, weight->node->blob, false);
  sp_map_set_for(r->arena, &r->nesting.constants, weight, nibbles);
  return nibbles;
}

// The numbers of that many bits in each byte, the lowest first, along the last axis.
static sp_value unpack(const sp_onnx_node *node, sp_value bytes, int bits) {
  sp_function *f = node->f;
  if (bytes->dtype != SP_U8 || !bytes->rank)
    sp_onnx_reject(node, "packed numbers must be a tensor of uint8 with an axis");
  if (bits == 8) return bytes;
  sp_shape shape = with_last_dim_times(bytes, 8 / bits);
  sp_value source = bytes;  // An embedding that is tied to a product is a reshape of its weight.
  while (sp_primitive_of(source->node) == SP_OP_RESHAPE) source = source->node->operands.items[0];
  if (bits == 4 && source->rank && source->node && source->node->blob)
    return sp_reshape(as_nibbles(node, source), shape);
  uint8_t places[] = {1, (uint8_t)(1 << bits), 16, 64};
  sp_value divisors = sp_constant_tensor(f, &(sp_tensor){SP_U8, 1, {8 / bits}, places}, NULL);
  sp_value shifted = sp_floor_div(sp_unsqueeze(bytes, bytes->rank), divisors);
  return sp_reshape(sp_and(shifted, (1 << bits) - 1), shape);
}

static int bits_of(const sp_onnx_node *node) {
  int64_t bits = sp_onnx_int(node, "bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    sp_onnx_refuse(node, "%lld bits, not 2, 4 or 8", (long long)bits);
  return (int)bits;
}

static int64_t positive(const sp_onnx_node *node, const char *name) {
  int64_t number = sp_onnx_required_int(node, name);
  if (number < 1 || number > INT32_MAX)
    sp_onnx_reject(node, "'%s' must be from 1 to 2^31 - 1, not %lld", name, (long long)number);
  return number;
}

static sp_value rows_of(const sp_onnx_node *node, int index, int64_t rows, int64_t columns,
                        const char *what) {
  sp_function *f = node->f;
  sp_value x = sp_onnx_input(node, index);
  sp_shape shape = SP_SHAPE(f, sp_size_of(f, rows), sp_size_of(f, columns));
  const char *note = sp_format(&f->arena, "%s must have %lld rows of %lld", what, (long long)rows,
                               (long long)columns);
  sp_check(f, sp_dim_eq(sp_numel(x), sp_dim_mul(shape.dims[0], columns)), note);
  if (x->rank > 1 && rows > 1) sp_check(f, sp_dim_eq(sp_size(x, 0), rows), note);
  return sp_reshape(x, shape);
}

static sp_value activations(const sp_onnx_node *node, int64_t depth) {
  sp_value x = sp_onnx_ranked_input(node, 0, 1, SP_MAX_RANK);
  sp_check(node->f, sp_dim_eq(sp_size(x, -1), depth), "the last dim of A must be 'K'");
  return x;
}

// ---- MatMulNBits

enum { WEIGHT = 1, SCALES, ZERO_POINTS, GROUPS, BIAS };

// Each row of packed zero points fills whole bytes. Without any, they are the middle of the range.
static sp_value zero_points(const sp_onnx_node *node, int64_t rows, int64_t blocks, int bits) {
  sp_value given = sp_onnx_optional(node, ZERO_POINTS);
  if (!given) return sp_constant(node->f, SP_U8, SP_ARG(1 << (bits - 1)));
  if (sp_is_float(given->dtype)) return rows_of(node, ZERO_POINTS, rows, blocks, "the zero points");
  int64_t bytes = ceil_quotient(blocks * bits, 8);
  sp_value packed = rows_of(node, ZERO_POINTS, rows, bytes, "the packed zero points");
  return sp_slice(unpack(node, packed, bits), 1, NULL, sp_size_of(node->f, blocks));
}

// GPTQ's reordering: `groups` names the block whose scale each column takes.
static sp_value by_groups(sp_value parameter, sp_value groups) {
  if (!parameter->rank) return parameter;
  sp_check_range(groups, sp_size_of(groups->function, 0), sp_size(parameter, 1));
  return SP_OP(groups->function, "gather", SP_ARG(parameter), SP_ARG(groups), SP_ATTR("axis", 1));
}

static sp_value matmul_nbits(const sp_onnx_node *node) {
  sp_function *f = node->f;
  int bits = bits_of(node);
  int64_t depth = positive(node, "K"), rows = positive(node, "N");
  int64_t block = positive(node, "block_size"), blocks = ceil_quotient(depth, block);
  if (block * bits % 8) sp_onnx_reject(node, "a block of 'block_size' must fill whole bytes");
  sp_onnx_ignore(node, "accuracy_level");  // It allows less accuracy, but does not ask for it.
  sp_value x = activations(node, depth);
  sp_value weight = unpack(node, rows_of(node, WEIGHT, rows, blocks * block * bits / 8, "B"), bits);
  sp_value scale = rows_of(node, SCALES, rows, blocks, "the scales");
  sp_value zero_point = zero_points(node, rows, blocks, bits);
  if (sp_onnx_optional(node, GROUPS)) {
    sp_value groups = sp_onnx_ranked_input(node, GROUPS, 1, 1);
    sp_check(f, sp_dim_ge(sp_size(groups, 0), depth), "'g_idx' needs an entry for each of 'K'");
    groups = sp_slice(groups, 0, NULL, sp_size_of(f, depth));
    scale = by_groups(scale, groups);
    zero_point = by_groups(zero_point, groups);
    weight = sp_unsqueeze(sp_slice(weight, 1, NULL, sp_size_of(f, depth)), 2);
  } else {
    weight = sp_reshape(weight, sp_insert_dim(sp_shape_of(scale), 2, sp_size_of(f, block)));
  }
  sp_value y = SP_OP(f, "quantized_linear", SP_ARG(sp_widen(x, NULL)), SP_ARG(weight),
                     SP_ARG(sp_widen(scale, NULL)), SP_ARG(zero_point));
  return sp_cast(sp_onnx_plus_bias(node, y, BIAS), x->dtype);
}

// ---- MatMulBnb4

// What the 16 codes of bitsandbytes' FP4 and NF4 stand for.
static const float codebooks[][16] = {
    {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F, -0.0F, -1 / 192.0F, -2 / 3.0F, -1,
     -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}};

// Unlike everywhere else, the first code of a byte is in its high bits.
static sp_value bnb4_codes(const sp_onnx_node *node, int64_t count) {
  sp_function *f = node->f;
  int64_t bytes = ceil_quotient(count, 2);
  sp_value pairs = unpack(node, rows_of(node, 1, bytes, 1, "B"), 4);
  pairs = sp_flip(sp_cast(pairs, SP_I32), SP_AXIS(1));
  return sp_slice(sp_reshape(pairs, SP_SHAPE(f, sp_numel(pairs))), 0, NULL, sp_size_of(f, count));
}

// The blocks run through the whole weight, across the ends of its rows.
static sp_value matmul_bnb4(const sp_onnx_node *node) {
  sp_function *f = node->f;
  int64_t depth = positive(node, "K"), rows = positive(node, "N");
  int64_t block = positive(node, "block_size"), kind = sp_onnx_required_int(node, "quant_type");
  if (kind < 0 || kind >= SP_COUNT(codebooks)) sp_onnx_reject(node, "'quant_type' must be 0 or 1");
  sp_onnx_ignore(node, "training_mode");
  bool transposes = sp_onnx_flag(node, "transB", true);
  sp_value x = activations(node, transposes ? depth : rows), wide = sp_widen(x, NULL);
  sp_value codebook =
      sp_constant_tensor(f, &(sp_tensor){SP_F32, 1, {16}, (void *)codebooks[kind]}, NULL);
  sp_value weight = sp_take(codebook, bnb4_codes(node, rows * depth), 0);
  weight = SP_OP(f, "dequantize", SP_ARG(weight), SP_ARG(sp_widen(sp_onnx_input(node, 2), NULL)),
                 SP_ATTR("block", block));
  weight = sp_reshape(weight, SP_SHAPE(f, sp_size_of(f, rows), sp_size_of(f, depth)));
  return sp_cast(sp_matmul(wide, transposes ? sp_swap_axes(weight, 0, 1) : weight), x->dtype);
}

// ---- GatherBlockQuantized

static sp_value gathered(sp_value x, sp_value indices, int axis) {
  if (!x || !x->rank) return x;
  return SP_OP(x->function, "gather", SP_ARG(x), SP_ARG(indices), SP_ATTR("axis", axis));
}

// Bytes have the middle of their range as the default, and the 4-bit types have 0.
static sp_value gather_zero_points(const sp_onnx_node *node, sp_value scale, int bits) {
  sp_value given = sp_onnx_optional(node, 3);
  sp_dtype dtype = sp_onnx_input(node, 0)->dtype;
  if (!given) return dtype == SP_U8 ? sp_constant(node->f, SP_U8, SP_ARG(1 << (bits - 1))) : NULL;
  if (given->dtype != dtype) sp_onnx_reject(node, "the zero points must have the data's type");
  int last = scale->rank - 1, per_byte = dtype == SP_U8 ? 8 / bits : 1;
  sp_dim stored = sp_dim_div(sp_dim_add(sp_size(scale, last), per_byte - 1), per_byte);
  sp_require_shape(given, sp_with_dim(sp_shape_of(scale), last, stored),
                   "each block needs one zero point");
  if (dtype != SP_U8) return given;
  return sp_slice(unpack(node, given, bits), last, NULL, sp_size(scale, last));
}

// The rows are taken first, so that only they are dequantised.
static sp_value gather_block_quantized(const sp_onnx_node *node) {
  sp_value data = sp_onnx_ranked_input(node, 0, 1, SP_MAX_RANK), indices = sp_onnx_input(node, 1);
  int axis = sp_onnx_axis(node, sp_onnx_int(node, "gather_axis", 0), data->rank);
  int split = sp_onnx_axis(node, sp_onnx_int(node, "quantize_axis", 1), data->rank);
  int bits = bits_of(node);
  int64_t block = sp_onnx_has(node, "block_size") ? positive(node, "block_size") : 128;
  if (!sp_is_packed(data->dtype)) {
    if (split != data->rank - 1) sp_onnx_reject(node, "bytes must be quantised on their last axis");
    data = unpack(node, data, bits);
  } else if (bits != 4) {
    sp_onnx_reject(node, "'bits' must be 4 for data of a 4-bit type");
  }
  sp_value scale = sp_onnx_input(node, 2);
  sp_dim size = sp_size(data, split), blocks = sp_dim_div(sp_dim_add(size, block - 1), block);
  sp_require_shape(scale, sp_with_dim(sp_shape_of(data), split, blocks),
                   "each block needs one scale");
  sp_value zero_point = gather_zero_points(node, scale, bits);
  data = gathered(data, indices, axis);
  if (axis == split) indices = sp_floor_div(sp_mod(indices, size), block);
  scale = gathered(scale, indices, axis);
  zero_point = gathered(zero_point, indices, axis);
  if (axis == split) {
    sp_value wide = sp_widen(scale, NULL);
    return sp_cast(sp_mul(sp_centered(data, zero_point, wide->dtype), wide), scale->dtype);
  }
  return SP_OP(node->f, "dequantize", SP_ARG(data), SP_ARG(scale), SP_ARG(zero_point),
               SP_ATTR("axis", split < axis ? split : split + indices->rank - 1),
               SP_ATTR("block", block));
}

static const sp_onnx_op ops[] = {
    {"GatherBlockQuantized", gather_block_quantized, .domain = SP_ONNX_MICROSOFT},
    {"MatMulBnb4", matmul_bnb4, .domain = SP_ONNX_MICROSOFT},
    {"MatMulNBits", matmul_nbits, .domain = SP_ONNX_MICROSOFT},
};
SP_ONNX_FAMILY(blocks, ops);
