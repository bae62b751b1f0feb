// Window functions and Fourier transforms. A transform of n points is a product with an n by n
// matrix, so it suits the short frames of audio features, and not long signals.
#include <math.h>

#include "prim/formats/onnx/import/import.h"

// mean + first * cos(a) + second * cos(2 a), where a makes one turn over the window.
static sp_value cosine_window(const sp_onnx_node *node, double mean, double first, double second) {
  sp_dim size = sp_onnx_size(node, 0);
  sp_require_size(node->f, size);
  sp_dim period = sp_dim_sub(size, !sp_onnx_flag(node, "periodic", true));
  sp_value index = sp_cast(sp_iota(node->f, size, 0, 1), SP_F64);
  sp_value angle = sp_div(sp_mul(index, 2 * M_PI), period);
  sp_value window = sp_add(sp_mul(sp_unary("cos", angle), first), mean);
  if (second != 0) window = sp_add(window, sp_mul(sp_unary("cos", sp_mul(angle, 2)), second));
  return sp_cast(window, sp_onnx_dtype(node, "output_datatype", SP_F32));
}

static sp_value hann(const sp_onnx_node *node) { return cosine_window(node, 0.5, -0.5, 0); }
static sp_value blackman(const sp_onnx_node *node) { return cosine_window(node, 0.42, -0.5, 0.08); }
static sp_value hamming(const sp_onnx_node *node) {
  return cosine_window(node, 25.0 / 46, -21.0 / 46, 0);
}

typedef struct {
  sp_value real, imaginary;  // `imaginary` may be NULL, for zero.
} complex_tensor;

static sp_value part_of(sp_value x, int index) {
  sp_function *f = x->function;
  int last = x->rank - 1;
  sp_value part = sp_slice(x, last, sp_size_of(f, index), sp_size_of(f, index + 1));
  return sp_reshape(part, sp_remove_dim(sp_shape_of(x), last));
}

// The last axis holds a real number, or a real and an imaginary one.
static complex_tensor split_parts(sp_value x) {
  sp_function *f = x->function;
  int last = x->rank - 1;
  sp_dim parts = sp_size(x, last);
  sp_check(f, sp_dim_and(sp_dim_ge(parts, 1), sp_dim_le(parts, 2)), "the last dim must be 1 or 2");
  if (sp_dim_is(parts, 1)) return (complex_tensor){part_of(x, 0)};
  x = sp_unslice(x, last, sp_size_of(f, 0), sp_size_of(f, 2), SP_ARG(0));
  return (complex_tensor){part_of(x, 0), part_of(x, 1)};
}

static sp_value join_parts(complex_tensor z) {
  int last = z.real->rank;
  return sp_concat((sp_value[]){sp_unsqueeze(z.real, last), sp_unsqueeze(z.imaginary, last)}, 2,
                   last);
}

// y[k] is the sum of x[j] * exp(sign * 2 pi i j k / period) over the last axis, for k < count.
static complex_tensor transform(complex_tensor x, sp_dim period, sp_dim count, int sign) {
  sp_function *f = x.real->function;
  sp_value products = sp_mul(sp_iota(f, sp_size(x.real, -1), 0, 2), sp_iota(f, count, 1, 2));
  sp_value turns = sp_cast(sp_mod(products, period), SP_F64);
  sp_value angle = sp_div(sp_mul(turns, sign * 2 * M_PI), period);
  sp_value cosine = sp_cast(sp_unary("cos", angle), x.real->dtype);
  sp_value sine = sp_cast(sp_unary("sin", angle), x.real->dtype);
  complex_tensor y = {sp_matmul(x.real, cosine), sp_matmul(x.real, sine)};
  if (!x.imaginary) return y;
  return (complex_tensor){sp_sub(y.real, sp_matmul(x.imaginary, sine)),
                          sp_add(y.imaginary, sp_matmul(x.imaginary, cosine))};
}

static sp_dim half_of(sp_dim length) { return sp_dim_add(sp_dim_div(length, 2), 1); }

// A real signal from half of its spectrum: each bin also stands for its mirror image, unless it is
// its own.
static sp_value from_half_spectrum(sp_value x, sp_dim length) {
  sp_value bin = sp_iota(x->function, sp_size(x, -2), 0, 2);
  sp_value is_single = sp_equal(sp_mod(sp_mul(bin, 2), length), 0);
  x = sp_where(is_single, x, sp_mul(x, 2));
  sp_value real = transform(split_parts(x), length, length, 1).real;
  return sp_unsqueeze(real, real->rank);
}

static int dft_axis(const sp_onnx_node *node, int rank) {
  int64_t axis;
  if (node->opset < 20) {
    axis = sp_onnx_int(node, "axis", 1);
  } else {
    sp_onnx_ints given = sp_onnx_constant_ints(node, 2);
    axis = given.count ? given.items[0] : -2;
  }
  int found = sp_onnx_axis(node, axis, rank);
  if (found == rank - 1) sp_onnx_reject(node, "the axis must not be the last");
  return found;
}

static sp_value dft(const sp_onnx_node *node) {
  sp_value signal = sp_onnx_ranked_input(node, 0, 2, SP_MAX_RANK);
  int axis = dft_axis(node, signal->rank), work = signal->rank - 2;
  bool is_inverse = sp_onnx_flag(node, "inverse", false);
  bool is_half = sp_onnx_flag(node, "onesided", false), from_half = is_half && is_inverse;
  sp_dim length = sp_onnx_optional(node, 1) ? sp_onnx_size(node, 1) : sp_size(signal, axis);
  if (from_half && !sp_onnx_optional(node, 1)) length = sp_dim_mul(sp_dim_sub(length, 1), 2);
  sp_check(node->f, sp_dim_ge(length, 1), "the length must be positive");
  sp_value x = sp_move_axis(sp_widen(signal, NULL), axis, work);
  x = sp_slice(x, work, NULL, from_half ? half_of(length) : length);
  sp_value y = from_half
                   ? from_half_spectrum(x, length)
                   : join_parts(transform(split_parts(x), length,
                                          is_half ? half_of(length) : length, is_inverse ? 1 : -1));
  if (is_inverse) y = sp_div(y, length);
  return sp_cast(sp_move_axis(y, work, axis), signal->dtype);
}

static sp_value stft(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value signal = sp_onnx_ranked_input(node, 0, 2, 3), window = sp_onnx_optional(node, 2);
  sp_dim step = sp_onnx_size(node, 1);
  sp_dim length = sp_onnx_optional(node, 3) ? sp_onnx_size(node, 3)
                  : window                  ? sp_size(window, 0)
                                            : sp_size(signal, 1);
  sp_value x = sp_widen(signal->rank == 2 ? sp_unsqueeze(signal, 2) : signal, NULL);
  x = SP_OP(f, "unfold", SP_ARG(x), SP_ATTR("axis", 1), SP_ATTR("size", length),
            SP_ATTR("step", step));
  if (window) {
    sp_require_shape(window, SP_SHAPE(f, length), "the window must have the frames' length");
    x = sp_mul(x, sp_unsqueeze(sp_widen(window, NULL), 1));
  }
  sp_dim count = sp_onnx_flag(node, "onesided", true) ? half_of(length) : length;
  return sp_cast(join_parts(transform(split_parts(x), length, count, -1)), signal->dtype);
}

static const sp_onnx_op ops[] = {
    {"BlackmanWindow", blackman, .since = 17},
    {"DFT", dft, .since = 17},
    {"HammingWindow", hamming, .since = 17},
    {"HannWindow", hann, .since = 17},
    {"STFT", stft, .since = 17},
};
SP_ONNX_FAMILY(signal, ops);
