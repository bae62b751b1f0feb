// Random expressions against plain evaluation in 128 bits.
#include <string.h>

#include "prim/tensor/tensor.h"
#include "symshape/polynomial.h"
#include "tests/support/support.h"

__extension__ typedef __int128 wide;
enum { SYMBOLS = 3, POINTS = 96 };

typedef struct {
  const char *text;
  wide values[POINTS];
  bool is_defined[POINTS];
} sample;

static uint64_t state;
static int64_t points[POINTS][SYMBOLS];
static bool goes_far;

static int below(int bound) { return (int)(sp_random_bits(&state) % (uint64_t)bound); }

static int64_t far_value(void) { return (INT64_MAX >> below(4) * below(16)) - below(3); }

static sample constant(int64_t value) {
  sample s = {text_of("(%lld)", (long long)value)};
  for (int i = 0; i < POINTS; i++) {
    s.values[i] = value;
    s.is_defined[i] = true;
  }
  return s;
}

static sample symbol(int index) {
  sample s = constant(0);
  s.text = text_of("%c", 'a' + index);
  for (int i = 0; i < POINTS; i++) s.values[i] = points[i][index];
  return s;
}

static sample leaf(void) {
  int index = below(SYMBOLS + 2);
  if (index < SYMBOLS) return symbol(index);
  return constant(goes_far && below(3) == 0 ? far_value() * (below(2) ? 1 : -1) : below(15) - 5);
}

enum { ADD, SUB, MUL, DIV, MOD, MIN, MAX, EQUAL, UNEQUAL, LESS, AT_LEAST, AND, OR, BROADCAST };

static wide apply(int op, wide x, wide y) {
  wide quotient = y ? x / y - (x % y != 0 && (x < 0) != (y < 0)) : 0;
  const wide results[] = {x + y,         x - y,         x * y,  quotient,      x - y * quotient,
                          x < y ? x : y, x > y ? x : y, x == y, x != y,        x < y,
                          x >= y,        x && y,        x || y, x == 1 ? y : x};
  return results[op];
}

static bool has_result(int op, wide x, wide y) {
  if (op == BROADCAST) return x == y || x == 1 || y == 1;
  return y || (op != DIV && op != MOD);
}

static sample combine(int op, const sample *x, const sample *y) {
  static const char *const spellings[] = {"+",  "-",  "*", "//", "%",   "min", "max",
                                          "==", "!=", "<", ">=", "and", "or",  "broadcast"};
  bool is_call = op == MIN || op == MAX || op == BROADCAST;
  sample s = {is_call ? text_of("%s(%s, %s)", spellings[op], x->text, y->text)
                      : text_of("(%s %s %s)", x->text, spellings[op], y->text)};
  for (int i = 0; i < POINTS; i++) {
    s.is_defined[i] =
        x->is_defined[i] && y->is_defined[i] && has_result(op, x->values[i], y->values[i]);
    s.values[i] = s.is_defined[i] ? apply(op, x->values[i], y->values[i]) : 0;
    s.is_defined[i] &= s.values[i] <= INT64_MAX && s.values[i] > INT64_MIN;
  }
  return s;
}

static sample choose(const sample *condition, const sample *x, const sample *y) {
  sample s = {text_of("select(%s, %s, %s)", condition->text, x->text, y->text)};
  for (int i = 0; i < POINTS; i++) {
    const sample *taken = condition->values[i] ? x : y;
    s.is_defined[i] = condition->is_defined[i] && taken->is_defined[i];
    s.values[i] = taken->values[i];
  }
  return s;
}

static sample expression(int depth) {
  if (depth == 0 || below(7) == 0) return leaf();
  int op = below(MAX + 1);
  sample x = expression(depth - 1), y = expression(op >= MUL && op <= MOD ? below(2) : depth - 1);
  return combine(op, &x, &y);
}

static sample condition(int depth) {
  sample x = expression(depth), y = expression(1);
  return combine(EQUAL + below(4), &x, &y);
}

typedef struct {
  int compared, decided;
} tally;

static bool is_allowed(const sample *s, const sample *fact, int point) {
  return s->is_defined[point] && fact->is_defined[point] && fact->values[point];
}

// Near 2^63 a simplified form may overflow where the original does not, but it may never differ.
static int compare_values(sp_shapes *shapes, const sample *s, const sample *fact, sp_dim dim,
                          const char *label) {
  sp_dim symbols[] = {sp_dim_symbol(shapes, "a"), sp_dim_symbol(shapes, "b"),
                      sp_dim_symbol(shapes, "c")};
  int compared = 0;
  for (int i = 0; i < POINTS; i++) {
    if (!is_allowed(s, fact, i)) continue;
    int64_t value = 0;
    bool has_value = sp_shapes_solve(shapes, SYMBOLS, symbols, points[i]) == SP_OK &&
                     sp_dim_evaluate(dim, &value) == SP_OK;
    sp_context_take_error(context(), NULL);
    if (has_value ? value != s->values[i] : !goes_far) cr_assert_fail("wrong value: %s", label);
    compared += has_value;
  }
  return compared;
}

// Sums are printed as products where they can be, which must not change them.
static void check_text(sp_shapes *shapes, const sample *s, const sample *fact, sp_dim dim,
                       const char *label) {
  char *text = sp_dim_text(dim);
  sp_dim again = sp_dim_parse(shapes, text);
  if (again && again != dim)
    compare_values(shapes, s, fact, again, text_of("%s as %s", label, text));
  sp_text_free(context(), text);
}

static void check_answer(const sample *s, const sample *fact, sp_truth truth, const char *label) {
  for (int i = 0; i < POINTS; i++) {
    if (is_allowed(s, fact, i) && truth == (s->values[i] ? SP_REFUTED : SP_PROVED))
      cr_assert_fail("wrong answer: %s", label);
  }
}

static const void *if_refuted(sp_dim condition) { return sp_refute(condition) ? condition : NULL; }

// A false claim seldom gets past the search for a counterexample, which would hide a wrong lemma.
static void check_refutation(const sample *s, const sample *fact, sp_dim claim, const char *label) {
  if (sp_within_limits(if_refuted, sp_dim_not(claim))) check_answer(s, fact, SP_PROVED, label);
}

static void check_bounds(const sample *s, const sample *fact, sp_dim dim, const char *label) {
  sp_range range = sp_range_of(dim);
  for (int i = 0; i < POINTS; i++) {
    if (is_allowed(s, fact, i) && (s->values[i] < range.low || s->values[i] > range.high))
      cr_assert_fail("wrong bounds: %s", label);
  }
}

// With half of the seeds the dim is built before the fact is known, and so must be simplified
// afresh.
static void run_trial(int seed, const sample *fact, const sample *s, tally *total) {
  sp_shapes *shapes = sp_shapes_new(context());
  const char *label = text_of("seed %d: %s | %s", seed, fact->text, s->text);
  sp_dim early = seed / 2 % 2 ? sp_dim_parse(shapes, s->text) : NULL;
  sp_dim given = sp_dim_parse(shapes, fact->text);
  sp_status status = given ? sp_shapes_assume(shapes, given) : SP_ERROR_LIMIT;
  for (int i = 0; status == SP_ERROR_INVALID && i < POINTS; i++) {
    if (is_allowed(s, fact, i)) cr_assert_fail("a possible fact was refused: %s", label);
  }
  sp_dim dim = status != SP_OK ? NULL : early ? early : sp_dim_parse(shapes, s->text);
  sp_dim simplified = sp_dim_simplify(dim);
  if (simplified) {
    sp_truth truth = sp_is_condition(simplified) ? sp_dim_prove(dim) : SP_UNKNOWN;
    check_answer(s, fact, truth, label);
    if (!sp_is_condition(simplified)) {
      check_bounds(s, fact, simplified, label);
    } else if (truth == SP_UNKNOWN) {
      check_refutation(s, fact, simplified, label);
    }
    total->compared += compare_values(shapes, s, fact, simplified, label);
    total->decided += truth != SP_UNKNOWN;
    check_text(shapes, s, fact, simplified, label);
  }
  sp_context_take_error(context(), NULL);
  sp_shapes_free(shapes);
}

static void start_trial(int seed) {
  state = (uint64_t)seed;
  for (int i = 0; i < POINTS * SYMBOLS; i++)
    points[i / SYMBOLS][i % SYMBOLS] = goes_far && below(4) == 0 ? far_value()
                                       : below(4)                ? below(7)
                                                                 : below(40);
}

static void try_random_expressions(int count) {
  tally total = {0};
  for (int seed = 0; seed < count; seed++) {
    start_trial(seed);
    sample fact = condition(1 + below(2)), s = seed % 2 ? condition(3) : expression(4);
    run_trial(seed, &fact, &s, &total);
  }
  cr_expect_gt(total.compared, 10 * count);
  cr_expect_gt(total.decided, count / 20);
}

Test(symshape_properties, agree_with_evaluation) { try_random_expressions(6000); }

Test(symshape_properties, agree_near_the_ends_of_64_bits) {
  goes_far = true;
  try_random_expressions(6000);
}

// ---- Random expressions hardly ever have the form that a rewrite or a lemma needs. These do.

// Facts and a claim or expression, in postfix. x, y and z are expressions, and k and l are
// constants from 1 to 8. The operators are in the order of their enum, and `?` is select.
static const char operands[] = "xyzkl012", operators[] = "+-*/%mM=!<G&|B";
static const char *const patterns[][2] = {
    // Bounds that are undone down to a symbol.
    {"xk+l/yG", "x"},
    {"xk-l/2-k<", "xl/"},
    {"kxl/-1G", "xk<"},
    {"xk/l=", "xk/"},
    {"xk/0!", "xkG"},
    {"xk-0M1G", "xk-"},
    {"xyml<", "xl<"},
    {"xkmym1G", "xy*1G"},
    {"xkMyMl<", "xy+"},
    {"xx1-km-lG", "xkl+G"},
    {"yxkM-l<", "yx-"},
    // Products of sizes: their bounds, signs and factors.
    {"xkGylG&", "xk-yl-*"},
    {"xkGylG&", "xk-yl-*z*0G"},
    {"xkGykG&", "xk-yk-*xl/yl/*+0G"},
    {"kx<zy<&", "xk-yz-*1G"},
    {"xz<yz<&", "xz-yz-*l*1-"},
    {"xz<zy<&", "xz-yz-*0<"},
    {"xkG", "xk-xk-*xl-*1+"},
    {"xk/xkl*/l*=", "xk/y*xkl*/y*l*="},
    {"xk%0=yl%0=&", "xy*xk/yl/*k*l*="},
    // Quotients and remainders in each other's place.
    {"00=", "x0x-k%+"},
    {"00=", "xx2%+2/"},
    {"y1G", "xxy%-y/"},
    {"00=", "xk/xkl*/l*-"},
    {"00=", "xl+k/xkl*/l*-y*"},
    {"00=", "xk/kxk/l%-+l/"},
    {"z0G", "xyz*%y/"},
    {"00=", "xkl*%k/"},
    {"00=", "xxk%-l+k/"},
    {"00=", "xlxl/k%*-y+kl*/"},
    {"00=", "x2%k*l+y/"},
    {"00=", "x1mk*l-2/"},
    {"00=", "xlx1-k%-0M+y-k/"},
    {"00=", "xxylmm-k/"},
    // Nested quotients, also where a divisor may be 0 in a branch that is not taken.
    {"y1Gz1G&", "xy/z/xyz*/="},
    {"y1Gz1G&", "xy/z/xz/y/="},
    {"y1Gz1G&", "xy/k+z/xky*+yz*/="},
    {"y1Gz1G&", "xyz*%y/xy/z%="},
    {"z1G", "y0=1xy/z/?y0=0xyz*/?="},
    {"z1G", "y0=1xy/k+z/?y0=0xky*+yz*/?="},
    {"y1G", "z0=1xy/z/?z0=0xyz*/?="},
    {"y1Gz1G&", "xy/0z-/xy0z-*/="},
    {"y1G", "xy/z2-/xyz2-*/="},
    {"z1G", "y0=0xy/k+z/?y0=0xky*+yz*/?=y1G&"},
    // The order of products and quotients.
    {"y1GzyG&", "xy/xz/G"},
    {"yxG", "yy*xx*G"},
    {"yxGzyG&", "zz*xx*G"},
    {"00=", "xymxyM*xy*="},
    // Broadcasts.
    {"00=", "xxyBzB=x1=|"},
    {"00=", "xzBxyBzB=xzB1=|"},
    {"xy=x1=|y1=|", "x1=yx?"},
    {"xy=x1=|y1=|zy=z1=|y1=|&", "xyBzB"},
};

static sample from_postfix(const char *pattern, const sample *given) {
  static sample stack[8];
  int count = 0;
  for (const char *at = pattern; *at; at++) {
    if (strchr(operands, *at)) {
      stack[count++] = given[strchr(operands, *at) - operands];
    } else if (*at == '?') {
      count -= 2;
      stack[count - 1] = choose(&stack[count - 1], &stack[count], &stack[count + 1]);
    } else {
      int op = (int)(strchr(operators, *at) - operators);
      count--;
      stack[count - 1] = combine(op, &stack[count - 1], &stack[count]);
    }
  }
  return stack[0];
}

// One operand or operator becomes another of its sort, so that the side conditions are tried too.
static const char *near_miss(const char *pattern) {
  static const char *const sorts[] = {operands, "+-*/%mM", "=!<G", "&|"};
  char *changed = (char *)text_of("%s", pattern), *at = changed + below((int)strlen(pattern));
  for (int i = 0; i < SP_COUNT(sorts); i++) {
    if (strchr(sorts[i], *at)) *at = sorts[i][below((int)strlen(sorts[i]))];
  }
  return changed;
}

static void try_patterns(int count) {
  tally total = {0};
  for (int seed = 0; seed < count; seed++) {
    start_trial(seed);
    const char *const *pattern = patterns[below(SP_COUNT(patterns))];
    sample given[sizeof operands - 1];
    for (int i = 0; i < 3; i++) given[i] = below(3) ? symbol(i) : expression(1 + below(2));
    for (int i = 3; i < SP_COUNT(given); i++) given[i] = constant(i < 5 ? 1 + below(8) : i - 5);
    sample fact = from_postfix(below(3) ? pattern[0] : near_miss(pattern[0]), given);
    sample s = from_postfix(below(3) ? pattern[1] : near_miss(pattern[1]), given);
    run_trial(seed, &fact, &s, &total);
  }
  cr_expect_gt(total.compared, 10 * count);
  cr_expect_gt(total.decided, count / 10);
}

Test(symshape_properties, hold_for_each_rewrite) { try_patterns(6000); }

Test(symshape_properties, hold_for_each_rewrite_near_the_ends_of_64_bits) {
  goes_far = true;
  try_patterns(3000);
}
