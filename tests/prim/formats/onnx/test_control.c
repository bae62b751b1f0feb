// If, Loop and Scan, with the sequences and optionals that pass through them.
#include <string.h>

#include "tests/prim/formats/onnx/models.h"

// Each model that runs must give the same once it is written as ONNX and read again.
static void expect_both_ways(const onnx_case *cases, int count) {
  expect_onnx_cases(cases, count);
  for (const onnx_case *c = cases; c < cases + count; c++) {
    sp_function *f = c->inputs ? try_import(onnx_model(c->opset, c->parameters, c->body)) : NULL;
    if (!f || strstr(c->results, "error:")) continue;
    const char *path = scratch_path("again.onnx");
    cr_assert_eq(sp_function_save(f, path), SP_OK, "%s: %s", c->body, take_error());
    sp_function *again = sp_function_load(context(), path);
    cr_assert_not_null(again, "%s: %s", c->body, take_error());
    expect_run(keep(again), SP_BACKEND_INTERPRETER, c->inputs, c->results,
               text_of("again: %s", c->body));
  }
}

#define EXPECT(...)                                        \
  do {                                                     \
    static const onnx_case cases[] = {__VA_ARGS__};        \
    expect_both_ways(cases, sizeof cases / sizeof *cases); \
  } while (0)

#define SIGN "y = If(p, then_branch={() a = Neg(x); return a}, else_branch={() return x}); return y"
#define LENGTH "s = Shape(x); n = Gather(s, zero); "
#define INTEGERS "zero: i64[] = 0, one: i64[] = 1, two: i64[] = 2, first: i64[1] = [0]"
#define PAIRS                                                                                  \
  "y = If(p, then_branch={(by: i64[2] = [-1, 2]) a = Reshape(x, by); b = ReduceSum(a, first, " \
  "keepdims=0); return b}, else_branch={() return x}); return y"

Test(onnx_control, branches) {
  EXPECT({17, "p: bool[], x: f32[n]", SIGN, "f32[n]", "true; [1, 2]", "[-1, -2]"},
         {17, "p: bool[1], x: f32[n]", SIGN, "f32[n]", "[false]; [1, 2]", "[1, 2]"},
         {17, "p: bool[], x: f32[n], " INTEGERS, PAIRS, "f32[s0]", "false; [1, 2, 3]", "[1, 2, 3]"},
         {17, "p: bool[], x: f32[3], " INTEGERS, PAIRS, "f32[3]", "false; [1, 2, 3]", "[1, 2, 3]"},
         {17, "p: bool[], x: f32[3], " INTEGERS, PAIRS, NULL, "true; [1, 2, 3]",
          "error: then_branch cannot be taken Reshape"},
         {17, "x: f32[n], " INTEGERS, LENGTH "r = Mod(n, two); p = Equal(r, zero); " PAIRS,
          "f32[select(n % 2 == 0, 2, n)]", "[1, 2, 3, 4]", "[4, 6]"},
         {17, "x: f32[2], " INTEGERS,
          LENGTH "p = Equal(n, two); y = If(p, then_branch={() return x}, else_branch={() a = "
                 "Det(x); return a}); return y",
          "f32[2]", "[1, 2]", "[1, 2]"},
         {17, "p: bool[], x: f32[n], m: f32[k]",
          "s = Shape(m); y = If(p, then_branch={() a = Expand(x, s); return a}, else_branch={() b "
          "= ConstantOfShape(s); return b}); return y",
          NULL, "true; [5]; [1, 2]", "[5, 5]"},
         {17, "p: bool[], x: f32[n]",
          "a = Det(x); y = If(p, then_branch={() b = \"ai.other::Odd\"(a); return b}, "
          "else_branch={() c = StringSplit(x); return c}); return y",
          NULL, NULL, "error: Det Odd StringSplit"},
         {17, "p: bool[], x: f32[n]",
          "y = If(p, then_branch={() return z}, else_branch={() return x}); return y", NULL, NULL,
          "error: 'z' is not defined"},
         {17, "p: f32[], x: f32[n]", SIGN, NULL, NULL, "error: a condition must be bool"});
}

#define SQUEEZE                                                                     \
  LENGTH                                                                            \
  "p = Equal(n, one); y = If(p, then_branch={() a = Squeeze(x, first); return a}, " \
  "else_branch={() return x}); "

Test(onnx_control, branches_whose_ranks_differ) {
  EXPECT({17, "x: f32[1, d], " INTEGERS, SQUEEZE "return y", "f32[d]", "[[1, 2]]", "[1, 2]"},
         {17, "x: f32[n, d], " INTEGERS, SQUEEZE "z = ReduceSum(y, keepdims=0); return z", "f32[]",
          "[[1, 2], [3, 4]]", "10"},
         {17, "x: f32[n, d], " INTEGERS, SQUEEZE "z = Transpose(y, perm=[0]); return z", "f32[d]",
          "[[1, 2]]", "[1, 2]"},
         {17, "x: f32[n, d], " INTEGERS, SQUEEZE "z = Transpose(y, perm=[0]); return z", NULL,
          "[[1], [2]]", "error: else_branch cannot be taken Transpose"},
         {17, "x: f32[n, d], " INTEGERS, SQUEEZE "return y: f32[?, ?]", "f32[n, d]", "[[1], [2]]",
          "[[1], [2]]"},
         {17, "x: f32[n, d], " INTEGERS, SQUEEZE "return y", NULL, NULL,
          "error: 'y' would have rank 1 or 2 n == 1 fixed"});
}

#define SUM_ROWS                                                                            \
  LENGTH                                                                                    \
  "t, all = Loop(n, _, h, body={(i, go, a) r = Gather(x, i); b = Add(a, r); return go, b, " \
  "b}); return t, all"
#define HALVE(limit)                                                                            \
  "y, all = Loop(" limit                                                                        \
  ", p, x, body={(i, go, a, half: f32[] = 0.5) b = Mul(a, half); more = Less(half, b); return " \
  "more, b, i}); return y, all"

Test(onnx_control, loops) {
  EXPECT({17, "x: f32[n, d], h: f32[d], " INTEGERS, SUM_ROWS, "f32[d]; f32[n, d]",
          "[[1], [2]]; [10]", "[13]; [[11], [13]]"},
         {17, "x: f32[n, d], h: f32[d], " INTEGERS, SUM_ROWS, NULL, "zeros(0, 2); [1, 2]",
          "[1, 2]; zeros(0, 2)"},
         {17, "x: f32[n, d], h: f32[e], " INTEGERS, SUM_ROWS, NULL, "[[1, 2]]; [10]",
          "[11, 12]; [[11, 12]]"},
         {17, "p: bool[], x: f32[]", HALVE("_"), "f32[]; i64[s0]", "true; 4", "0.5; [0, 1, 2]"},
         {17, "p: bool[], x: f32[]", HALVE("_"), NULL, "false; 4", "4; []"},
         {17, "p: bool[], x: f32[], m: i64[]", HALVE("m"), NULL, "true; 4; 2", "1; [0, 1]"},
         {17, "p: bool[], x: f32[], m: i64[]", HALVE("m"), NULL, "true; 4; -1", "4; []"},
         {17, "p: bool[], x: f32[n], " INTEGERS,
          "y = Loop(two, p, x, body={(i, go, a) b = Neg(a); c = Concat(a, b, axis=0); return go, "
          "c}); return y",
          NULL, "true; [1]", "[1, -1, -1, 1]"},
         {17, "x: f32[n], " INTEGERS,
          LENGTH
          "y = Loop(n, _, x, body={(i, go, a) b = Concat(a, x, axis=0); return go, b}); return y",
          "f32[n * n + n]", "[1, 2]", "[1, 2, 1, 2, 1, 2]"},
         {17, "x: f32[n], " INTEGERS,
          LENGTH "y = Loop(n, _, body={(i, go) j = Add(i, one); from = Unsqueeze(i, first); to = "
                 "Unsqueeze(j, first); "
                 "r = Slice(x, from, to); return go, r}); return y",
          "f32[n, 1]", "[1, 2]", "[[1], [2]]"},
         {17, "x: f32[], y: f32[], " INTEGERS,
          "a, b = Loop(one, _, x, y, body={(i, go, c, d) return go, d, c}); return a, b", NULL,
          "1; 2", "2; 1"},
         {17, "x: f32[n], " INTEGERS,
          "y = Loop(two, _, x, body={(i, go, a) b = Unsqueeze(a, first); return go, b}); return y",
          NULL, NULL, "error: rank changes from 1 to 2"},
         {17, "x: f32[n], " INTEGERS, "y = Loop(two, _, x, body={(i, a) return a}); return y", NULL,
          NULL, "error: its body must have 3 inputs"});
}

Test(onnx_control, a_row_at_the_trips_number_is_scanned) {
  const char *text = dump(keep(
      sp_decompose(import(onnx_model(17, "x: f32[n, d], h: f32[d], " INTEGERS, SUM_ROWS)), NULL)));
  expect_words(text, "scanned=1", "the loop");
  cr_expect(!strstr(text, "take_along_axis") && !strstr(text, "bind") && !strstr(text, "arange"),
            "%s", text);
}

#define RUNNING "body={(a, r) b = Add(a, r); return b, b}"

Test(onnx_control, scans) {
  EXPECT({16, "h: f32[d], x: f32[n, d]",
          "t, all = Scan(h, x, num_scan_inputs=1, " RUNNING "); return t, all", "f32[d]; f32[n, d]",
          "[1]; [[2], [3]]", "[6]; [[3], [6]]"},
         {16, "h: f32[d], x: f32[d, n]",
          "t, all = Scan(h, x, num_scan_inputs=1, scan_input_axes=[-1], scan_input_directions=[1], "
          "scan_output_axes=[1], scan_output_directions=[1], " RUNNING "); return t, all",
          "f32[d]; f32[d, n]", "[1]; [[2, 3]]", "[6]; [[6, 4]]"},
         {8, "h: f32[b], x: f32[b, n]",
          "t, all = Scan(_, h, x, num_scan_inputs=1, directions=[1], " RUNNING "); return t, all",
          "f32[b]; f32[b, n]", "[1, 0]; [[2, 3], [4, 5]]", "[6, 9]; [[4, 6], [5, 9]]"},
         {8, "l: i64[b], h: f32[b], x: f32[b, n]",
          "t, all = Scan(l, h, x, num_scan_inputs=1, " RUNNING "); return t", NULL, NULL,
          "error: input 0"});
}

#define COLLECT(body, how)                                                                         \
  LENGTH "e = SequenceEmpty(); list = Loop(n, _, e, body={(i, go, so_far) r = Gather(x, i); " body \
         "; return go, longer}); y = ConcatFromSequence(list, " how "); return y"
#define APPEND(x) "longer = SequenceInsert(so_far, " x ")"
#define PREFIX "to = Unsqueeze(i, first); part = Slice(r, first, to); " APPEND("part")

Test(onnx_control, sequences_collect_results) {
  EXPECT({17, "x: f32[n, d], " INTEGERS, COLLECT(APPEND("r"), "axis=1, new_axis=1"), "f32[d, n]",
          "[[1, 2], [3, 4]]", "[[1, 3], [2, 4]]"},
         {17, "x: f32[n, d], " INTEGERS,
          COLLECT("m = Neg(r); half = SequenceInsert(so_far, r); longer = SequenceInsert(half, m)",
                  "axis=0"),
          "f32[2 * n * d]", "[[1], [3]]", "[1, -1, 3, -3]"},
         {17, "x: f32[n, d], " INTEGERS, COLLECT(PREFIX, "axis=0"), NULL,
          "[[1, 2], [3, 4], [5, 6]]", "[3, 5, 6]"},
         {17, "x: f32[n, d], " INTEGERS, COLLECT(PREFIX, "axis=0, new_axis=1"), NULL,
          "[[1, 2], [3, 4]]", "error: one shape"},
         {17, "x: f32[n], least: f32[], " INTEGERS,
          COLLECT("p = Less(least, r); longer = If(p, then_branch={() a = SequenceInsert(so_far, "
                  "r); return a}, "
                  "else_branch={() b = Identity(so_far); return b})",
                  "axis=0, new_axis=1"),
          NULL, "[1, 5, 2, 7]; 3", "[5, 7]"},
         {17, "x: f32[n], " INTEGERS,
          COLLECT("longer = Loop(i, _, so_far, body={(j, on, inner) a = SequenceInsert(inner, r); "
                  "return on, a})",
                  "axis=0, new_axis=1"),
          NULL, "[1, 2, 3]", "[2, 3, 3]"},
         {17, "x: f32[n], last: i64[] = -1, " INTEGERS,
          "e = SequenceConstruct(x); list = Loop(two, _, e, body={(i, go, so_far) a = "
          "SequenceAt(so_far, last); "
          "b = Add(a, a); " APPEND(
              "b") "; return go, longer}); y = ConcatFromSequence(list, axis=0); return y",
          "f32[3 * n]", "[1]", "[1, 2, 4]"},
         {17, "x: f32[n], " INTEGERS,
          COLLECT("k = SequenceLength(so_far); " APPEND("k"), "axis=0, new_axis=1"), NULL, NULL,
          "error: starts empty"});
}

Test(onnx_control, sequences) {
  EXPECT({17, "x: f32[n], y: f32[m], " INTEGERS,
          "a = SequenceConstruct(x, x); b = SequenceInsert(a, y, one); c = SequenceErase(b, zero); "
          "z = ConcatFromSequence(c, axis=0); k = SequenceLength(c); return z, k",
          "f32[n + m]; i64[]", "[1]; [2, 3]", "[2, 3, 1]; 2"},
         {17, "x: f32[n], i: i64[], " INTEGERS,
          "a = SplitToSequence(x, two); y = SequenceAt(a, i); k = SequenceLength(a); return y, k",
          NULL, "[1, 2, 3]; -1", "[3]; 2"},
         {17, "x: f32[n, d], i: i64[]",
          "a = SplitToSequence(x, axis=1, keepdims=0); b = SequenceErase(a, i); y = "
          "ConcatFromSequence(b, axis=0); return y",
          NULL, "[[1, 2, 3], [4, 5, 6]]; 1", "[1, 4, 3, 6]"},
         {17, "x: f32[n], parts: i64[2] = [1, 2], " INTEGERS,
          "a = SplitToSequence(x, parts); y = SequenceAt(a, one); return y", "f32[2]", "[1, 2, 3]",
          "[2, 3]"},
         {17, "x: f32[n], i: i64[]", "a = SplitToSequence(x); y = SequenceAt(a, i); return y", NULL,
          "[1]; 1", "error: outside the sequence"},
         {17, "x: f32[n]", "a = SequenceConstruct(x); y = Neg(a); return y", NULL, NULL,
          "error: input 0 must be a tensor"},
         {17, "x: f32[n]", "a = SequenceConstruct(x); return a", NULL, NULL,
          "error: a sequence as an output"});
}

#define MAYBE                                                                                     \
  "o = If(p, then_branch={() a = Optional(x); return a}, else_branch={() b = Optional(); return " \
  "b}); "
#define TOTAL                                                                              \
  LENGTH                                                                                   \
  "none = Optional(); o = Loop(n, _, none, body={(i, go, so_far) r = Gather(x, i); has = " \
  "OptionalHasElement(so_far); "                                                           \
  "t = If(has, then_branch={() a = OptionalGetElement(so_far); b = Add(a, r); return b}, " \
  "else_branch={() return r}); "                                                           \
  "next = Optional(t); return go, next}); y = OptionalGetElement(o); return y"

Test(onnx_control, optionals) {
  EXPECT({18, "p: bool[], x: f32[n]", MAYBE "y = OptionalHasElement(o); return y", NULL,
          "false; [1]", "false"},
         {18, "p: bool[], x: f32[n]", MAYBE "y = OptionalGetElement(o); return y", "f32[n]",
          "true; [1]", "[1]"},
         {18, "p: bool[], x: f32[n]", MAYBE "y = OptionalGetElement(o); return y", NULL,
          "false; [1]", "error: must not be empty"},
         {18, "x: f32[n, d], " INTEGERS, TOTAL, "f32[d]", "[[1], [2], [4]]", "[7]"},
         {18, "x: f32[n, d], " INTEGERS, TOTAL, NULL, "zeros(0, 1)", "error: must not be empty"});
}

#define ONE_UNIT "x: f32[t, b, 1], w: f32[1, 1, 1] = [1], r: f32[1, 1, 1] = [2], h: f32[1, b, 1]"

Test(onnx_control, recurrent_layers) {
  EXPECT(
      {14, ONE_UNIT,
       "y, last = RNN(x, w, r, _, _, h, hidden_size=1, activations=[\"Affine\"], "
       "activation_alpha=[3.0], "
       "activation_beta=[1.0]); return last",
       "f32[1, b, 1]", "[[[1]], [[2]]]; [[[1]]]", "[[[67]]]"},
      {14, ONE_UNIT ", n: i32[b]",
       "y, last = RNN(x, w, r, _, n, h, direction=\"reverse\"); return y, last", NULL,
       "[[[1], [1]], [[9], [9]]]; [[[-0.25], [5]]]; [1, 0]",
       "[[[[0.46211716], [0]]], [[[0], [0]]]]; [[[0.46211716], [0]]]"},
      {14, ONE_UNIT, "y, last = RNN(x, w, r, _, _, h); return y, last", NULL,
       "zeros(0, 1, 1); [[[3]]]", "zeros(0, 1, 1, 1); [[[3]]]"},
      {14, "x: f32[b, t, 1], w: f32[1, 4, 1] = [1, 1, 1, 1]",
       "y, _, c = LSTM(x, w, w, layout=1); return y, c", "f32[b, t, 1, 1]; f32[b, 1, 1]",
       "[[[1]], [[0]]]", "[[[[0.36960635]]], [[[0]]]]; [[[0.55676994]], [[0]]]"},
      {14, "x: f32[t, b, 1], w: f32[1, 3, 1] = [1, 1, 1]",
       "_, h = GRU(x, w, w, linear_before_reset=1); return h", NULL, "[[[1]]]", "[[[0.20482421]]]"},
      {14, ONE_UNIT, "y = RNN(x, w, r, hidden_size=2); return y", NULL, NULL, "error: hidden_size"},
      {14, ONE_UNIT, "y = RNN(x, w, r, activations=[\"Gelu\"]); return y", NULL, NULL,
       "error: 'Gelu'"});
}

Test(onnx_control, weights_of_bodies_are_trained) {
  sp_function *f = import(onnx_model(17, "x: f32[1], u: f32[1] = [2], " INTEGERS,
                                     "y = Loop(two, _, x, body={(i, go, a, w: f32[1] = [3]) b = "
                                     "Mul(a, w); c = Mul(b, u); return go, c}); return y"));
  expect_run(keep(sp_grad(keep(sp_lift_weights(f)), 2, (const char *[]){"w", "u"})),
             SP_BACKEND_REFERENCE, "[1]; [2]; [3]; [1]", "[36]; [24]; [36]", "the gradient");
}

Test(onnx_control, each_trip_draws_other_numbers) {
  for (int is_fixed = 0; is_fixed < 2; is_fixed++) {
    const char *body = text_of(
        "all = Loop(two, _, body={(i, go) r = RandomUniform(shape=[2]%s); return go, r}); "
        "a = Gather(all, zero); b = Gather(all, one); same = Equal(a, b); return same",
        is_fixed ? ", seed=1.0" : "");
    expect_run(import(onnx_model(17, INTEGERS, body)), SP_BACKEND_REFERENCE, is_fixed ? "" : "7",
               "[false, false]", body);
  }
}

Test(onnx_control, nesting_has_a_limit) {
  const char *body = "y0 = Neg(x); return y0";
  for (int depth = 1; depth <= 33; depth++) {
    body = text_of("y%d = If(p, then_branch={() %s}, else_branch={() return x}); return y%d", depth,
                   body, depth);
    if (depth == 32)
      expect_run(import(onnx_model(17, "p: bool[], x: f32[]", body)), SP_BACKEND_REFERENCE,
                 "true; 1", "-1", "32 levels");
  }
  cr_expect_null(try_import(onnx_model(17, "p: bool[], x: f32[]", body)));
  expect_words(take_error(), "nest past the limit of 32", "33 levels");
}
