// Random expressions against plain evaluation in 128 bits.
#include "prim/tensor/tensor.h"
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

static sample leaf(void) {
  int symbol = below(SYMBOLS + 2);
  int64_t constant = goes_far && below(3) == 0 ? far_value() * (below(2) ? 1 : -1) : below(15) - 5;
  sample s = {symbol < SYMBOLS ? text_of("%c", 'a' + symbol)
                               : text_of("(%lld)", (long long)constant)};
  for (int i = 0; i < POINTS; i++) {
    s.values[i] = symbol < SYMBOLS ? points[i][symbol] : constant;
    s.is_defined[i] = true;
  }
  return s;
}

static wide apply(int op, wide x, wide y) {
  wide quotient = y ? x / y - (x % y != 0 && (x < 0) != (y < 0)) : 0;
  const wide results[] = {x + y,         x - y,         x * y,  quotient, x - y * quotient,
                          x < y ? x : y, x > y ? x : y, x == y, x != y,   x < y,
                          x >= y};
  return results[op];
}

static sample combine(int op, const sample *x, const sample *y) {
  static const char *const spellings[] = {"+",   "-",  "*",  "//", "%", "min",
                                          "max", "==", "!=", "<",  ">="};
  sample s = {op == 5 || op == 6 ? text_of("%s(%s, %s)", spellings[op], x->text, y->text)
                                 : text_of("(%s %s %s)", x->text, spellings[op], y->text)};
  for (int i = 0; i < POINTS; i++) {
    s.is_defined[i] =
        x->is_defined[i] && y->is_defined[i] && (y->values[i] || (op != 3 && op != 4));
    s.values[i] = s.is_defined[i] ? apply(op, x->values[i], y->values[i]) : 0;
    s.is_defined[i] &= s.values[i] <= INT64_MAX && s.values[i] > INT64_MIN;
  }
  return s;
}

static sample expression(int depth) {
  if (depth == 0 || below(7) == 0) return leaf();
  int op = below(7);
  sample x = expression(depth - 1), y = expression(op >= 2 && op <= 4 ? below(2) : depth - 1);
  return combine(op, &x, &y);
}

static sample condition(int depth) {
  sample x = expression(depth), y = expression(1);
  return combine(7 + below(4), &x, &y);
}

// Near 2^63 a simplified form may overflow where the original does not, but it may never differ.
static int check_at_points(sp_shapes *shapes, const sample *s, const sample *fact,
                           sp_dim simplified, sp_truth truth, const char *label) {
  sp_dim symbols[] = {sp_dim_symbol(shapes, "a"), sp_dim_symbol(shapes, "b"),
                      sp_dim_symbol(shapes, "c")};
  int compared = 0;
  for (int i = 0; i < POINTS; i++) {
    if (!s->is_defined[i] || !fact->is_defined[i] || !fact->values[i]) continue;
    int64_t value = 0;
    if (truth == (s->values[i] ? SP_REFUTED : SP_PROVED)) cr_assert_fail("wrong answer: %s", label);
    bool has_value = sp_shapes_solve(shapes, SYMBOLS, symbols, points[i]) == SP_OK &&
                     sp_dim_evaluate(simplified, &value) == SP_OK;
    sp_context_take_error(context(), NULL);
    if (has_value ? value != s->values[i] : !goes_far) cr_assert_fail("wrong value: %s", label);
    compared += has_value;
  }
  return compared;
}

static void run_trials(int count) {
  int compared = 0, decided = 0;
  for (int seed = 0; seed < count; seed++) {
    state = (uint64_t)seed;
    for (int i = 0; i < POINTS * SYMBOLS; i++)
      points[i / SYMBOLS][i % SYMBOLS] = goes_far && below(4) == 0 ? far_value()
                                         : below(4)                ? below(7)
                                                                   : below(40);
    sample fact = condition(1 + below(2)), s = seed % 2 ? condition(3) : expression(4);
    sp_shapes *shapes = sp_shapes_new(context());
    const char *label = text_of("seed %d: %s | %s", seed, fact.text, s.text);
    sp_dim given = sp_dim_parse(shapes, fact.text);
    sp_status status = given ? sp_shapes_assume(shapes, given) : SP_ERROR_LIMIT;
    for (int i = 0; status == SP_ERROR_INVALID && i < POINTS; i++) {
      if (fact.is_defined[i] && fact.values[i])
        cr_assert_fail("a possible fact was refused: %s", label);
    }
    sp_dim dim = status == SP_OK ? sp_dim_parse(shapes, s.text) : NULL,
           simplified = sp_dim_simplify(dim);
    sp_truth truth = seed % 2 ? sp_dim_prove(dim) : SP_UNKNOWN;
    if (simplified) compared += check_at_points(shapes, &s, &fact, simplified, truth, label);
    decided += truth != SP_UNKNOWN;
    sp_context_take_error(context(), NULL);
    sp_shapes_free(shapes);
  }
  cr_expect_gt(compared, 10 * count);
  cr_expect_gt(decided, count / 20);
}

Test(symshape_properties, agree_with_evaluation) { run_trials(6000); }

Test(symshape_properties, agree_near_the_ends_of_64_bits) {
  goes_far = true;
  run_trials(6000);
}
