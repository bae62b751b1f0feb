// The gamma function's family. Each is an asymptotic series, which a recurrence first moves far
// enough from 0, and a reflection brings over from negative arguments. They are computed in f64.
#include "prim/ops/formulas.h"

// The series start this far from 0, where their last term is below the rounding of f64.
enum { SHIFT = 12, TERMS = 9 };

// B(2), B(4), ...
static const double BERNOULLI[TERMS] = {1.0 / 6,   -1.0 / 30,     1.0 / 42,
                                        -1.0 / 30, 5.0 / 66,      -691.0 / 2730,
                                        7.0 / 6,   -3617.0 / 510, 43867.0 / 798};

static sp_value wide_input(const sp_call *call, const char *name) {
  return sp_cast(sp_input(call, name), SP_F64);
}

static sp_value is_whole(sp_value x) { return sp_equal(x, sp_unary("floor", x)); }
static sp_value is_pole(sp_value x) {
  sp_value whole = is_whole(x);
  return sp_and(whole, sp_not(sp_greater(x, 0)));
}

// pi times the distance to the nearest integer, which is exact before the product.
static sp_value phase(sp_value x) { return sp_mul(sp_sub(x, sp_unary("round", x)), M_PI); }

// The sum of B(2 k) / divisor(k) / z^(2 k - 2), for k from 1.
static sp_value bernoulli_series(sp_value z, double (*divisor)(int k)) {
  sp_value step = sp_div(1, sp_square(z)), total = sp_scalar_like(z, 0);
  for (int k = TERMS; k >= 1; k--)
    total = sp_add(sp_mul(total, step), BERNOULLI[k - 1] / divisor(k));
  return total;
}

static double stirling_divisor(int k) { return 2.0 * k * (2 * k - 1); }
static double digamma_divisor(int k) { return 2.0 * k; }

// For x > 0: log gamma(x) = log gamma(x + n) - log(x (x + 1) ... (x + n - 1)).
static sp_value positive_lgamma(sp_value x) {
  sp_value is_near = sp_less(x, SHIFT), product = x;
  for (int i = 1; i < SHIFT; i++) product = sp_mul(product, sp_add(x, i));
  sp_value z = sp_where(is_near, sp_add(x, SHIFT), x), offset = sp_sub(z, 0.5);
  sp_value y = sp_mul(offset, sp_sub(sp_log(z), 1));
  y = sp_add(y, sp_add(sp_div(bernoulli_series(z, stirling_divisor), z), (log(2 * M_PI) - 1) / 2));
  y = sp_sub(y, sp_log(sp_where(is_near, product, 1)));
  return sp_where(sp_equal(sp_abs(sp_sub(x, 1.5)), 0.5), 0, y);
}

// gamma(x) gamma(1 - x) = pi / sin(pi x).
static sp_value lgamma_rule(const sp_call *call) {
  sp_value x = wide_input(call, "x"), reflects = sp_less(x, 0);
  sp_value y = positive_lgamma(sp_where(reflects, sp_sub(1, x), x));
  sp_value mirrored = sp_sub(sp_sub(log(M_PI), sp_log(sp_abs(sp_unary("sin", phase(x))))), y);
  y = sp_where(reflects, mirrored, y);
  return sp_cast(sp_where(sp_is_infinite(x), INFINITY, y), sp_input(call, "x")->dtype);
}

// digamma(x) = digamma(x + 1) - 1 / x = digamma(1 - x) - pi / tan(pi x).
static sp_value digamma(sp_value x) {
  sp_value reflects = sp_less(x, 0), w = sp_where(reflects, sp_sub(1, x), x), z = sp_add(w, SHIFT);
  sp_value y = sp_div(sp_add(sp_div(bernoulli_series(z, digamma_divisor), z), 0.5), z);
  for (int i = SHIFT - 1; i >= 0; i--) y = sp_add(y, sp_div(1, sp_add(w, i)));
  y = sp_sub(sp_log(z), y);
  sp_value mirrored = sp_sub(y, sp_div(M_PI, sp_unary("tan", phase(x))));
  return sp_where(reflects, sp_where(is_whole(x), NAN, mirrored), y);
}

// For q > 0, by Euler and Maclaurin: the first terms, and then with z = q + n,
//   z^-s (z / (s - 1) + 1/2 + the sum of B(2 k) / (2 k)! s (s + 1) ... (s + 2 k - 2) / z^(2 k -
//   1)).
static sp_value positive_zeta(sp_value s, sp_value q) {
  sp_value z = sp_add(q, SHIFT), term = sp_div(sp_mul(s, 0.5), z), power = sp_neg(s);
  sp_value tail = sp_add(sp_div(z, sp_sub(s, 1)), 0.5);
  for (int k = 1; k <= TERMS; k++) {
    tail = sp_add(tail, sp_mul(term, BERNOULLI[k - 1]));
    term = sp_mul(term, sp_div(sp_add(s, 2.0 * k - 1), z));
    term = sp_mul(term, sp_div(sp_add(s, 2.0 * k), z));
    term = sp_div(term, (2.0 * k + 1) * (2 * k + 2));
  }
  sp_value last = sp_pow(z, power);
  sp_value y = sp_mul(last, sp_where(sp_equal(last, 0), 0, tail));
  for (int i = SHIFT - 1; i >= 0; i--) y = sp_add(y, sp_pow(sp_add(q, i), power));
  return y;
}

// For q < 0 with the fraction f, the terms from q to f - 1 are those from 1 - f to -q, mirrored.
static sp_value zeta(sp_value s, sp_value q) {
  sp_value reflects = sp_less(q, 0), fraction = sp_sub(q, sp_unary("floor", q));
  sp_value y = positive_zeta(s, sp_where(reflects, fraction, q));
  sp_value mirrored = positive_zeta(s, sp_sub(1, fraction));
  mirrored = sp_sub(mirrored, positive_zeta(s, sp_sub(1, q)));
  y = sp_where(reflects, sp_add(y, sp_mul(mirrored, sp_pow(-1, s))), y);
  y = sp_where(is_pole(q), INFINITY, y);
  y = sp_where(sp_less(s, 1), NAN, y);
  return sp_where(sp_equal(s, 1), INFINITY, y);
}

static sp_value zeta_rule(const sp_call *call) {
  sp_value s = wide_input(call, "s");
  return sp_cast(zeta(s, wide_input(call, "q")), sp_input(call, "s")->dtype);
}

static sp_value polygamma_rule(const sp_call *call) {
  enum { HIGHEST_ORDER = 170 };  // Whose factorial is still finite.
  int64_t order = sp_int_attr(call, "order");
  if (order < 0 || order > HIGHEST_ORDER)
    sp_reject(call, "'order' must be from 0 to %d", HIGHEST_ORDER);
  sp_value x = wide_input(call, "x");
  double factor = (order % 2 ? 1 : -1) * tgamma((double)order + 1);
  sp_value y = order ? sp_mul(zeta(sp_scalar_like(x, order + 1), x), factor) : digamma(x);
  return sp_cast(y, sp_input(call, "x")->dtype);
}

static sp_value times_polygamma(const sp_call *call, sp_value dy, int64_t order) {
  sp_value x = sp_input(call, "x");
  return sp_mul(dy, SP_OP(call->function, "polygamma", SP_ARG(x), SP_ATTR("order", order)));
}

static void lgamma_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = times_polygamma(call, *dy, 0);
}

static void polygamma_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = times_polygamma(call, *dy, sp_int_attr(call, "order") + 1);
}

static const sp_op_spec ops[] = {
    {"lgamma", "x: float", "The logarithm of the magnitude of the gamma function.",
     "%x: f32[n] | lgamma(%x)", lgamma_rule, .grad = lgamma_grad},
    {"polygamma", "x: float, *, order: int = 0",
     "Derivative number order + 1 of lgamma. The first is the digamma function.",
     "%x: f32[n] | polygamma(%x)", polygamma_rule, .grad = polygamma_grad},
    {"zeta", "s: float, q: float", "Hurwitz's zeta function: the sum of (q + k)^-s over k from 0.",
     "%q: f32[n] | zeta(2, %q)", zeta_rule},
};
SP_OP_FAMILY(gamma, ops);
