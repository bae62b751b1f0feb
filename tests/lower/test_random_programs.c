// Random programs of 5 to 40 ops over symbolic shapes: native against reference, with gradients and
// guard bytes. They call branches and loops, and some are themselves the body of one.
// FIRST_PROGRAM and PROGRAMS choose the seeds, and SHOW_PROGRAMS prints them.
#include <string.h>

#include "prim/tensor/tensor.h"
#include "symshape/dim.h"
#include "tests/support/support.h"

// $x and $y are earlier values, $t and $u new ones, $a and $b axes, $s a shape $k a small number
// and $f the float type. The last call gives the next value. A program keeps only the calls that
// its types accept.
static const char *const rounding_calls[] = {
    "tanh($x)",
    "sigmoid($x)",
    "sin($x)",
    "erf($x)",
    "softplus($x)",
    "gelu($x)",
    "sum($x, axis=$a, keepdim=true)",
    "sum($x, axis=$a)",
    "sum($x, axis=[$a, $b], keepdim=true)",
    "sum($x)",
    "reduce_as($x, $y)",
    "logsumexp($x, axis=$a, keepdim=true)",
    "softmax($x, axis=$a)",
    "layer_norm($x, axis=$a, epsilon=0.5)",
    "rms_norm($x, $y, epsilon=0.5)",
    "$t = shape($x); $u = normal(%seed, shape=$t, dtype=$f); add($x, $u)",
    "cumsum($x, axis=$a)",
    "$t = tanh($x); cumprod($t, axis=$a)",
    "matmul($x, $y)",
    "matmul($x, $y)",
    "linear($x, $y)",
    ("$t = expand(%codes, shape=[d, 2, 8]); $u = slice($y, axes=[1], starts=[0], ends=[2]); "
     "quantized_linear($x, $t, $u, 1)"),
    "$t = tanh($x); attention($t, $t, $y, causal=true, scale=0.5)",
    "$t = tanh($x); conv($t, $y, padding=1)",
    "avg_pool($x, kernel=[2], stride=[1], padding=1)",
    "resize($x, sizes=[5], mode=\"linear\")",
    "$t = sum($x, axis=0); $u = scan($t, $y, $x, body=@recur, carries=1, scanned=1); assign($u)",
    "$t = gather($x, %indices, axis=$a); index_add($y, %indices, $t, axis=$a)",
};
// Where the back ends agree on every bit of the operands, they agree on every bit of the result.
static const char *const exact_calls[] = {
    "add($x, $y)",
    "sub($x, $y)",
    "mul($x, $y)",
    "add($x, $y)",
    "mul($x, $y)",
    "mul($x, 0.5)",
    "add($x, n)",
    "$t = square($y); $u = add($t, 1); div($x, $u)",
    "transpose($x, perm=[1, 0])",
    "transpose($x, perm=[1, 0, 2])",
    "transpose($x, perm=[2, 0, 1])",
    "reshape($x, shape=$s)",
    "$t = shape($y); reshape($x, shape=$t)",
    "flatten($x, start_axis=$a)",
    "unsqueeze($x, axis=$a)",
    "expand($x, shape=$s)",
    "flip($x, axes=[$a])",
    "slice($x, axes=[$a], starts=[$k], ends=[none])",
    "slice($x, axes=[$a], starts=[none], ends=[$b], steps=[2])",
    "slice($x, axes=[$a], starts=[none], ends=[none], steps=[-2])",
    "$t, $u = split($x, sections=[1, -1], axis=$a); mul($t, $u)",
    "concat([$x, $y], axis=$a)",
    "concat([$x, $x, $y], axis=$a)",
    "stack([$x, $y], axis=$a)",
    "roll($x, shifts=[$k], axes=[$a])",
    "pad($x, before=[$k, 0], after=[1, $k], value=0.5)",
    "pad($x, before=[0, $k], after=[$k, 1], mode=\"reflect\")",
    "tile($x, repeats=[2])",
    "repeat_interleave($x, repeats=2, axis=$a)",
    "tril($x, offset=$k)",
    "where(%mask, $x, $y)",
    "masked_select($x, %mask)",
    "gather($x, %indices, axis=$a)",
    "unfold($x, axis=$a, size=2)",
    "dropout($x, %seed, rate=0.5)",
    "cond(%coin, $x, then=@flipped, otherwise=@grown)",
    ("$t = constant(value=n % 2, dtype=i64); $u = equal($t, 0); "
     "cond($u, $x, then=@grown, otherwise=@flipped)"),
    "scan($x, body=@grown, carries=1, length=2)",
    "_, _, $t = while(%coin, 0, $x, body=@counted, carries=3); assign($t)",
};
// A last bit can change these results or their gradients by much, so they take exact operands only.
static const char *const jumping_calls[] = {
    "relu($x)",
    "$t = quantize($x, 0.25, 3, dtype=i8); $u = dequantize($t, 0.5, 7); cast($u, dtype=$f)",
    "$t = quantize($x, 0.25, 2); $u = integer_matmul($t, $t); cast($u, dtype=$f)",
    "bernoulli($x, %seed)",
    "abs($x)",
    "maximum($x, $y)",
    "mod($x, 1.5)",
    "$t = less($x, $y); where($t, $x, $y)",
    "$t = greater($x, 0); masked_select($y, $t)",
    "max($x, axis=$a, keepdim=true)",
    "min($x, axis=$a)",
    "max_pool($x, kernel=[2], stride=[2], padding=1)",
    "cummax($x, axis=$a)",
    "$t, $u = topk($x, k=2, axis=$a); assign($t)",
    "$t = argsort($x, axis=$a); take_along_axis($y, $t, axis=$a)",
    "$t = argmax($x, axis=0, keepdim=true); put_along_axis($y, $t, 1, axis=0)",
    "$t = cast($x, dtype=i8); $u = sum($t, axis=$a, keepdim=true); cast($u, dtype=$f)",
    "$t = cast($x, dtype=i32); $u = floor_div($t, -2); cast($u, dtype=$f)",
    "$t = cast($x, dtype=bf16); $u = flip($t, axes=[$a]); cast($u, dtype=$f)",
};
// The bodies that those calls name.
static const char *const bodies =
    "func flipped(%x: $f[a, b]) { %y = flip(%x, axes=[0]); return %y }\n"
    "func grown(%x: $f[a, b]) { %r = slice(%x, axes=[0], starts=[0], ends=[1]);"
    " %y = concat([%x, %r], axis=0); return %y }\n"
    "func recur(%h: $f[b], %row: $f[b], %x: $f[a, b]) { %p = mul(%x, %h); %s = sum(%p, axis=0);"
    " %t = tanh(%s); %q = mul(%t, 0.0625); %y = add(%q, %row); return %y }\n"
    "func counted(%go: bool[1], %i: i64[], %x: $f[a, b]) { %j = add(%i, 1); %more = less(%j, 3);"
    " %next = reshape(%more, shape=[1]); %y = roll(%x, shifts=[1], axes=[1]);"
    " return %next, %j, %y }\n";
static const char *const shapes[] = {"[n, d]",    "[d]",     "[n, 1]",     "[n, 3, d]", "[d, n]",
                                     "[n, d]",    "[n * d]", "[3 * n, d]", "[]",        "[d, 16]",
                                     "[n, 2, 8]", "[n, 16]", "[m, d]"};

enum { PARAMETERS = 4, FEWEST_CALLS = 5, MOST_CALLS = 40 };

// Ordinary sizes for n, d and m, and the most elements that a value may have at them.
typedef struct {
  const char *assumption;
  int64_t sizes[3], most_elements;
} scale;

static const scale small = {"", {5, 9, 5}, 600}, long_rows = {"assume d >= 67;", {5, 67, 5}, 3000},
                   many_rows = {"assume n >= 35;", {35, 9, 35}, 3000};

typedef struct {
  uint64_t random;
  const scale *scale;
  const char *dtype, *functions, *parameters, *body;
  int values;
  bool is_rounded[PARAMETERS + MOST_CALLS];  // The last is of the call being tried.
} program;

static int below(program *p, size_t bound) { return (int)(sp_random_bits(&p->random) % bound); }
#define ONE_OF(p, list) (list)[below(p, SP_COUNT(list))]

static const char *some_value(program *p) {
  int chosen = p->values - 1 - below(p, below(p, 3) ? 3 : (size_t)p->values);
  p->is_rounded[p->values] |= p->is_rounded[chosen];
  return text_of("%%v%d", chosen);
}

static const char *part_for(program *p, char letter) {
  switch (letter) {
    case 'x':
    case 'y': return some_value(p);
    case 't':
    case 'u': return text_of("%%%c%d", letter, p->values);
    case 's': return shapes[below(p, SP_COUNT(shapes) - 1)];
    case 'f': return p->dtype;
    default: return text_of("%d", below(p, 3) - (letter != 'k'));
  }
}

static const char *fill_in(program *p, const char *call) {
  const char *at = strchr(call, '$');
  if (!at) return call;
  const char *part = part_for(p, at[1]);
  return text_of("%.*s%s%s", (int)(at - call), call, part, fill_in(p, at + 2));
}

// Returns NULL if the call that was drawn does not suit its operands.
static const char *draw_statements(program *p) {
  int kind = below(p, 8);
  bool rounds = kind < 2, jumps = kind >= 6;
  p->is_rounded[p->values] = rounds;
  const char *calls = fill_in(p, rounds  ? ONE_OF(p, rounding_calls)
                                 : jumps ? ONE_OF(p, jumping_calls)
                                         : ONE_OF(p, exact_calls));
  if (jumps && p->is_rounded[p->values]) return NULL;
  const char *last = strrchr(calls, ';') ? strrchr(calls, ';') + 1 : calls;
  return text_of("%.*s %%v%d = %s;", (int)(last - calls), calls, p->values, last);
}

static bool needs_lucky_data(const sp_shapes *own) {
  for (int i = 0; i < own->facts.count; i++) {
    sp_dim fact = own->facts.items[i];
    if (fact->from_data && (fact->kind == SP_DIM_EQUAL || fact->kind == SP_DIM_OR)) return true;
  }
  return false;
}

// Such a check is the body's own, so solving the program's sizes does not try it.
static bool body_checks_dims(const sp_function *f) { return strstr(dump(f), "op=\"scan\""); }

// Parsing bodies that no call names would take most of the time.
static const char *text_with(const program *p, const char *body) {
  return text_of("%s%s", strchr(body, '@') ? p->functions : "", program_text(p->parameters, body));
}

// A call is left out if at ordinary sizes it is large or empty, or fails a check.
static bool is_welcome(const program *p, const char *body) {
  sp_function *f = try_parse(text_with(p, text_of("%s return %%v%d", body, p->values)));
  sp_shapes *own = sp_function_shapes(f);
  sp_value result = sp_function_result(f, 0);
  sp_dim symbols[] = {sp_dim_symbol(own, "n"), sp_dim_symbol(own, "d"), sp_dim_symbol(own, "m")};
  bool welcome = f && sp_value_rank(result) <= 4 && !needs_lucky_data(own) &&
                 !body_checks_dims(f) && sp_shapes_solve(own, 3, symbols, p->scale->sizes) == SP_OK;
  int64_t count = 1, size;
  for (int axis = 0; welcome && axis < sp_value_rank(result); axis++)
    count *= sp_dim_evaluate(sp_value_dim(result, axis), &size) == SP_OK ? size : 50;
  sp_function_free(f);
  sp_context_take_error(context(), NULL);
  return welcome && count > 0 && count <= p->scale->most_elements;
}

#define TOSS "%first = slice(%bits, axes=[0], starts=[0], ends=[1]); %coin = equal(%first, 1);"
#define ARGUMENTS(first) "%mask, %bits, %seed, %codes, " first ", %v1, %v2, %v3"

// Makes the program, which has one result, the body of a branch or a loop.
static const char *as_a_body(program *p, const char *body) {
  static const char *const entries[] = {
      TOSS "%y = cond(%coin, " ARGUMENTS("%v0") ", then=@inner, otherwise=@turned); return %y",
      "%h, %y = scan(%v0, " ARGUMENTS("%v0") ", body=@step, carries=1, length=2); return %h, %y",
      "_, %y = scan(%v0, " ARGUMENTS("%v0") ", body=@step, carries=1, length=n % 3, reverse=true);"
                                            "return %y"};
  const char *inner = text_of("func inner(%s) { %s }\n", p->parameters, body);
  const char *turned =
      text_of("func turned(%s) { %s }\n", p->parameters,
              "%h = flip(%v0, axes=[1]); %y = call(" ARGUMENTS("%h") ", body=@inner); return %y");
  const char *step = text_of(
      "func step(%%h: %s[n, d], %s) { %s }\n", p->dtype, p->parameters,
      "%y = call(" ARGUMENTS("%h") ", body=@inner); %next = flip(%h, axes=[1]); return %next, %y");
  p->functions = text_of("%s%s%s%s", p->functions, inner, turned, step);
  return text_of("%s %s", p->scale->assumption, ONE_OF(p, entries));
}

static sp_function *generate(int seed) {
  program p = {(uint64_t)seed,
               seed % 10 == 1   ? &long_rows
               : seed % 10 == 2 ? &many_rows
                                : &small,
               .values = PARAMETERS};
  p.dtype = below(&p, 8) ? "f32" : "f64";
  p.parameters = "%mask: bool[d], %bits: i64[2], %seed: i64[], %codes: i8[2, 8]";
  p.functions = fill_in(&p, bodies);
  // The indices are valid on any axis.
  p.body = text_of("%s %%indices = sub(%%bits, 1); %s", p.scale->assumption, TOSS);
  for (int i = 0; i < p.values; i++)
    p.parameters =
        text_of("%s, %%v%d: %s%s", p.parameters, i, p.dtype, i ? ONE_OF(&p, shapes) : "[n, d]");
  int wanted = p.values + FEWEST_CALLS + below(&p, MOST_CALLS - FEWEST_CALLS + 1);
  while (p.values < wanted) {
    const char *statements = draw_statements(&p);
    if (!statements || !is_welcome(&p, text_of("%s%s", p.body, statements))) continue;
    p.body = text_of("%s%s", p.body, statements);
    p.values++;
  }
  const char *results = text_of("%%v%d", p.values - 1);
  const bool is_body = seed % 5 == 3;
  for (int i = 0; i < p.values - 1 && !is_body; i++)
    results = below(&p, 6) ? results : text_of("%s, %%v%d", results, i);
  const char *body = text_of("%s return %s", p.body, results);
  return keep(try_parse(text_with(&p, is_body ? as_a_body(&p, body) : body)));
}

static int setting(const char *name, int otherwise) {
  const char *text = getenv(name);
  return text ? (int)strtol(text, NULL, 10) : otherwise;
}

enum { PER_PROCESS = 10 };

ParameterizedTestParameters(random_programs, match_the_reference) {
  static int firsts[4000];
  size_t count = (size_t)(setting("PROGRAMS", 200) + PER_PROCESS - 1) / PER_PROCESS;
  for (size_t i = 0; i < count && i < SP_COUNT(firsts); i++)
    firsts[i] = setting("FIRST_PROGRAM", 0) + (int)i * PER_PROCESS;
  return cr_make_param_array(int, firsts, count < SP_COUNT(firsts) ? count : SP_COUNT(firsts));
}

ParameterizedTest(const int *first, random_programs, match_the_reference) {
  int compared = 0;
  for (int seed = *first; seed < *first + PER_PROCESS; seed++) {
    sp_function *f = generate(seed);
    const char *label = text_of("program %d", seed);
    if (getenv("SHOW_PROGRAMS")) fprintf(stderr, "# %s\n%s", label, dump(f));
    bool only_dynamic = seed % 20 != 0;
    int trials = expect_no_trial_fails(f, (uint64_t)seed, only_dynamic, label);
    if (!trials) fprintf(stderr, "%s refused every size and input that was tried\n", label);
    compared += trials;
  }
  cr_expect_geq(compared, PER_PROCESS, "programs from %d were nearly all refused", *first);
}
