// The vector functions: their documented errors, and their special values.
#include <float.h>
#include <math.h>
#include <string.h>

#include "prim/tensor/tensor.h"
#include "tests/support/support.h"

enum { SAMPLES = 100003 };

typedef long double real;

// ---- Operands

static const double special[] = {0,       1,       0.5,       2,        3,       10,
                                 0.1,     88.5,    104,       709.5,    745,     0x1p23,
                                 0x1p31,  0x1p53,  0x1p63,    0x1p-149, FLT_MIN, FLT_MAX,
                                 DBL_MIN, DBL_MAX, 0x1p-1074, INFINITY, NAN};
enum { SIGNED_SPECIALS = 2 * SP_COUNT(special) };

static double signed_special(int64_t i) { return special[i / 2] * (i % 2 ? -1 : 1); }
static double around_zero(uint64_t *state) {
  return (double)(int64_t)sp_random_bits(state) * 0x1p-63;
}

// Of every size, or where functions change their ways.
static double random_real(uint64_t *state, sp_dtype dtype) {
  const uint64_t bits = sp_random_bits(state), choice = sp_random_bits(state);
  const int size = (int)(choice >> 8 & 0xffff);
  switch (choice % 8) {
    case 0:
    case 1: return sp_load_real(&(sp_tensor){dtype, .data = (void *)&bits}, 0);
    case 2: return 1 + ldexp(around_zero(state), -(size % 30));
    case 3: return rint(ldexp(around_zero(state), size % 30)) * M_PI_2;
    case 4: return rint(around_zero(state) * 40) / 2;
    default: return ldexp(around_zero(state), size % 13 - 2);
  }
}

typedef struct {
  sp_tensor x, y;
} operands;

static operands new_operands(sp_dtype dtype) {
  return (operands){{dtype, 1, {SAMPLES}, SP_NEW(context()->arena, sp_number, SAMPLES)},
                    {dtype, 1, {SAMPLES}, SP_NEW(context()->arena, sp_number, SAMPLES)}};
}

// Every pair of special values comes first. Some y put x^y anywhere in the type's range, and some
// nearly divide x.
static operands real_operands(sp_dtype dtype) {
  const operands o = new_operands(dtype);
  uint64_t state = 1;
  for (int64_t i = 0; i < SAMPLES; i++) {
    double x = random_real(&state, dtype), y = random_real(&state, dtype);
    if (i % 4 == 0) y = around_zero(&state) * (dtype == SP_F64 ? 750 : 105) / log(fabs(x));
    if (i % 8 == 1) y = x / rint(ldexp(around_zero(&state), (int)(i % 55)));
    if (i / SIGNED_SPECIALS < SIGNED_SPECIALS) {
      x = signed_special(i / SIGNED_SPECIALS);
      y = signed_special(i % SIGNED_SPECIALS);
    }
    sp_store(&o.x, i, (sp_number){x});
    sp_store(&o.y, i, (sp_number){y});
  }
  return o;
}

// Of every length, and next to every power of two. Some x are next to a multiple of y.
static uint64_t random_integer(uint64_t *state) {
  const uint64_t choice = sp_random_bits(state), bits = sp_random_bits(state);
  if (choice >> 8 & 3) return (uint64_t)((int64_t)bits >> choice % 64);
  return ((bits & 1 ? UINT64_MAX : 1) << choice % 64) + (bits >> 1) % 3 - 1;
}

static operands integer_operands(sp_dtype dtype) {
  const operands o = new_operands(dtype);
  uint64_t state = 1;
  for (int64_t i = 0; i < SAMPLES; i++) {
    uint64_t x = random_integer(&state), y = random_integer(&state);
    if (i % 4 == 0) x = x * y + (uint64_t)i % 3 - 1;
    sp_store(&o.x, i, (sp_number){.integer = (int64_t)x});
    sp_store(&o.y, i, (sp_number){.integer = (int64_t)y});
  }
  return o;
}

// ---- Runs

enum { MOST_CALLS = 40 };

typedef struct {
  sp_tensor of[MOST_CALLS];
} results;

// One program makes all the calls, since a compile takes longer than a run.
static results run_calls(const char *const *calls, int count, operands o, sp_backend backend) {
  const char *body = "", *names = "", *type = sp_dtype_name(o.x.dtype);
  results y = {0};
  for (int i = 0; i < count; i++) {
    body = text_of("%s%%r%d = %s;", body, i, calls[i]);
    names = text_of("%s%s%%r%d", names, i ? ", " : "", i);
    y.of[i] = new_operands(o.x.dtype).x;
  }
  sp_function *f =
      parse(text_of("%%x: %s[n], %%y: %s[n]", type, type), text_of("%s return %s", body, names));
  cr_assert_eq(
      sp_program_run(compile(f, backend), 2, (sp_tensor[]){o.x, o.y}, count, y.of, NULL, NULL),
      SP_OK);
  return y;
}

// Any NaN is as good as another.
static void expect_same_bits(const char *call, operands o, const sp_tensor *found,
                             const sp_tensor *wanted) {
  for (int64_t i = 0; i < SAMPLES; i++) {
    const sp_number a = sp_load(found, i), b = sp_load(wanted, i);
    if (a.integer == b.integer || (sp_is_float(found->dtype) && isnan(a.real) && isnan(b.real)))
      continue;
    cr_expect_fail("%s in %s of %a and %a is %a, not %a", call, sp_dtype_name(found->dtype),
                   sp_load_real(&o.x, i), sp_load_real(&o.y, i), sp_load_real(found, i),
                   sp_load_real(wanted, i));
    return;
  }
}

static results run_both_ways(const char *const *calls, int count, operands o) {
  const results native = run_calls(calls, count, o, SP_BACKEND_NATIVE);
  const results interpreted = run_calls(calls, count, o, SP_BACKEND_INTERPRETER);
  for (int i = 0; i < count; i++)
    expect_same_bits(text_of("interpreted %s", calls[i]), o, &interpreted.of[i], &native.of[i]);
  return native;
}

static void expect_exact(const char *const *calls, int count, operands o) {
  const results found = run_both_ways(calls, count, o),
                wanted = run_calls(calls, count, o, SP_BACKEND_REFERENCE);
  for (int i = 0; i < count; i++) expect_same_bits(calls[i], o, &found.of[i], &wanted.of[i]);
}

// ---- Errors

// In units in the last place. A zero must have the right sign, and only NaN is near NaN.
static double error_of(real found, real exact, sp_dtype dtype) {
  const real rounded = dtype == SP_F64 ? (real)(double)exact : (real)(float)exact;
  if (isnan(exact) || isnan(found)) return isnan(exact) && isnan(found) ? 0 : INFINITY;
  if (!signbit(found) != !signbit(exact) || (exact == 0 && found != 0)) return INFINITY;
  if (found == rounded) return 0;
  const int digits = dtype == SP_F64 ? DBL_MANT_DIG : FLT_MANT_DIG;
  const int lowest = dtype == SP_F64 ? DBL_MIN_EXP : FLT_MIN_EXP;
  if (!isfinite(exact)) return INFINITY;
  if (isinf(found)) found = copysignl(dtype == SP_F64 ? DBL_MAX : FLT_MAX, found);
  return (double)(fabsl(found - exact) / ldexpl(1, (int)fmaxl(logbl(exact) + 1, lowest) - digits));
}

typedef struct {
  const char *call;
  double ulps[2];  // In f32 and f64,
  real (*of_x)(real), (*of_both)(real, real);
  double tail_ulps[2];  // and this many times x^2 more, where the result is under a half.
} function;

static void expect_error(const function *f, operands o, const sp_tensor *found) {
  const bool is_wide = found->dtype == SP_F64;
  double worst = 0;
  int64_t at = 0;
  for (int64_t i = 0; i < SAMPLES; i++) {
    const real x = sp_load_real(&o.x, i);
    const real exact = f->of_x ? f->of_x(x) : f->of_both(x, sp_load_real(&o.y, i));
    double error = error_of(sp_load_real(found, i), exact, found->dtype);
    if (exact < 0.5 && fabsl(x) < 40) error -= f->tail_ulps[is_wide] * (double)(x * x);
    if (error > worst) worst = error, at = i;
  }
  cr_expect_leq(worst, f->ulps[is_wide], "%s in %s is off by %.2f ULP at %a and %a", f->call,
                sp_dtype_name(found->dtype), worst, sp_load_real(&o.x, at), sp_load_real(&o.y, at));
}

static void expect_errors(const function *functions, int count) {
  const char *calls[MOST_CALLS];
  for (int i = 0; i < count; i++) calls[i] = functions[i].call;
  for (int is_wide = 0; is_wide < 2; is_wide++) {
    const operands o = real_operands(is_wide ? SP_F64 : SP_F32);
    const results found = run_both_ways(calls, count, o);
    for (int i = 0; i < count; i++) expect_error(&functions[i], o, &found.of[i]);
  }
}

// clang-format off
#define EXACT(name, formula) static real name(real x) { return formula; }
// glibc's powl(-inf, -2^63) is inf on x86, where it should be 0.
static real power(real x, real y) { return isinf(x) ? pow((double)x, (double)y) : powl(x, y); }

EXACT(two_to_the, powl(2, x))
EXACT(root, powl(x, 0.5))
EXACT(inverse_root, powl(x, -0.5))
EXACT(inverse_square, powl(x, -2))
EXACT(fourth_power, powl(x, 4))
EXACT(softplus, x > 50 ? x : log1pl(expl(x)))
EXACT(gelu, x * erfcl(-x / sqrtl(2)) / 2)

Test(functions, keep_their_documented_errors) {
  static const function functions[] = {
      {"exp(%x)", {1.5, 1.5}, expl},
      {"expm1(%x)", {2, 2}, expm1l},
      {"log(%x)", {1.5, 1.5}, logl},
      {"log1p(%x)", {1.5, 1.5}, log1pl},
      {"sin(%x)", {2, 2}, sinl},
      {"cos(%x)", {2, 2}, cosl},
      {"tanh(%x)", {6, 3}, tanhl},
      {"erf(%x)", {6, 2}, erfl},
      {"erfc(%x)", {6, 9}, erfcl, .tail_ulps = {2, 0}},
      {"atan2(%x, %y)", {2.5, 3}, .of_both = atan2l},
      {"pow(%x, %y)", {0.6, 1.5}, .of_both = power},
      {"pow(2, %x)", {1.5, 1.5}, two_to_the},
      {"pow(%x, 0.5)", {0.5, 0.501}, root},
      {"pow(%x, -0.5)", {1.5, 1.5}, inverse_root},
      {"pow(%x, -2)", {3, 3}, inverse_square},
      {"pow(%x, 4)", {3, 3}, fourth_power},
  };
  expect_errors(functions, SP_COUNT(functions));
}

Test(functions, keep_the_documented_errors_of_composites) {
  static const function functions[] = {
      {"log2(%x)", {2, 2}, log2l},
      {"log10(%x)", {4, 4}, log10l},
      {"tan(%x)", {4, 4}, tanl},
      {"asin(%x)", {3.5, 3.5}, asinl},
      {"acos(%x)", {3.5, 3.5}, acosl},
      {"atan(%x)", {2.5, 3}, atanl},
      {"sinh(%x)", {5, 5}, sinhl},
      {"cosh(%x)", {5, 5}, coshl},
      {"asinh(%x)", {2.5, 2.5}, asinhl},
      {"acosh(%x)", {2.5, 2.5}, acoshl},
      {"atanh(%x)", {2.5, 2.5}, atanhl},
      {"softplus(%x)", {2, 2}, softplus},
      {"gelu(%x)", {6, 6}, gelu, .tail_ulps = {3, 3}},
  };
  expect_errors(functions, SP_COUNT(functions));
}
// clang-format on

// ---- Exact results

Test(functions, round_and_divide_floats_exactly) {
  static const char *const calls[] = {"floor(%x)",       "round(%x)",       "sqrt(%x)",
                                      "abs(%x)",         "mod(%x, %y)",     "floor_div(%x, %y)",
                                      "maximum(%x, %y)", "minimum(%x, %y)", "mod(%x, 0.1)"};
  expect_exact(calls, SP_COUNT(calls), real_operands(SP_F32));
  expect_exact(calls, SP_COUNT(calls), real_operands(SP_F64));
}

Test(functions, divide_and_raise_integers_exactly) {
  static const char *const calls[] = {"floor_div(%x, %y)", "mod(%x, %y)",  "pow(%x, %y)",
                                      "floor_div(%x, 7)",  "mod(%x, 100)", "pow(%x, 11)",
                                      "maximum(%x, %y)",   "abs(%x)"};
  static const sp_dtype types[] = {SP_I8, SP_I32, SP_U32, SP_I64, SP_U64};
  for (int i = 0; i < SP_COUNT(types); i++)
    expect_exact(calls, SP_COUNT(calls), integer_operands(types[i]));
}

// Users compare these for equality, or round them down.
Test(functions, are_exact_at_whole_powers) {
  for (int is_wide = 0; is_wide < 2; is_wide++) {
    const operands o = new_operands(is_wide ? SP_F64 : SP_F32), wanted = new_operands(o.x.dtype);
    for (int64_t i = 0; i < SAMPLES; i++) {
      const double base = (double)(i % 4001 - 2000);
      double exponent = (double)(i % 53);
      while (fabs(pow(base, exponent)) > (is_wide ? 0x1p53 : 0x1p24)) exponent--;
      sp_store(&o.x, i, (sp_number){base});
      sp_store(&o.y, i, (sp_number){exponent});
      sp_store(&wanted.x, i, (sp_number){(double)powl(base, exponent)});
    }
    const results powers = run_both_ways((const char *[]){"pow(%x, %y)"}, 1, o);
    expect_same_bits("pow", o, &powers.of[0], &wanted.x);

    for (int64_t i = 0; i < SAMPLES; i++) {
      const int binary = (int)(is_wide ? i % 2098 - 1074 : i % 277 - 149);
      const int decimal = (int)(is_wide ? i % 616 - 307 : i % 76 - 37);
      sp_store(&o.x, i, (sp_number){ldexp(1, binary)});
      sp_store(&o.y, i, (sp_number){(double)powl(10, decimal)});
      sp_store(&wanted.x, i, (sp_number){binary});
      sp_store(&wanted.y, i, (sp_number){decimal});
    }
    const results logs = run_both_ways((const char *[]){"log2(%x)", "log10(%y)"}, 2, o);
    expect_same_bits("log2", o, &logs.of[0], &wanted.x);
    expect_same_bits("log10", o, &logs.of[1], &wanted.y);
  }
}
