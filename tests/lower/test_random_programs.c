// Random programs of 5 to 40 ops over symbolic shapes: native against reference, with gradients and
// guard bytes. FIRST_PROGRAM and PROGRAMS choose the seeds, and SHOW_PROGRAMS prints them.
#include <criterion/parameterized.h>
#include <string.h>

#include "prim/eval/tensor.h"
#include "tests/support/support.h"

// $x and $y are earlier values, $a and $b axes, $s a shape and $k a small number. A program keeps
// only the calls that its types accept. All are smooth in rounding errors, as a comparison needs.
static const char *const calls[] = {
    "add($x, $y)",
    "sub($x, $y)",
    "mul($x, $y)",
    "add($x, $y)",
    "mul($x, $y)",
    "mul($x, 0.5)",
    "tanh($x)",
    "sigmoid($x)",
    "sin($x)",
    "erf($x)",
    "softplus($x)",
    "gelu($x)",
    "add($x, n)",
    "sum($x, axis=$a, keepdim=true)",
    "sum($x, axis=$a)",
    "sum($x, axis=[$a, $b], keepdim=true)",
    "sum($x)",
    "logsumexp($x, axis=$a, keepdim=true)",
    "softmax($x, axis=$a)",
    "layer_norm($x, axis=$a, epsilon=0.5)",
    "cumsum($x, axis=$a)",
    "transpose($x, perm=[1, 0])",
    "transpose($x, perm=[1, 0, 2])",
    "transpose($x, perm=[2, 0, 1])",
    "reshape($x, shape=$s)",
    "flatten($x, start_axis=$a)",
    "unsqueeze($x, axis=$a)",
    "expand($x, shape=$s)",
    "reduce_as($x, $y)",
    "flip($x, axes=[$a])",
    "slice($x, axes=[$a], starts=[$k], ends=[none])",
    "slice($x, axes=[$a], starts=[none], ends=[none], steps=[2])",
    "concat([$x, $y], axis=$a)",
    "concat([$x, $x, $y], axis=$a)",
    "stack([$x, $y], axis=$a)",
    "roll($x, shifts=[$k], axes=[$a])",
    "pad($x, before=[$k, 0], after=[1, $k], value=0.5)",
    "tile($x, repeats=[2])",
    "tril($x, offset=$k)",
    "matmul($x, $y)",
    "matmul($x, $y)",
    "where(%mask, $x, $y)",
    "masked_select($x, %mask)",
    "gather($x, %indices, axis=$a)",
    "unfold($x, axis=$a, size=2)",
};
static const char *const shapes[] = {"[n, d]",    "[d]",     "[n, 1]",     "[n, 3, d]", "[d, n]",
                                     "[n, d]",    "[n * d]", "[3 * n, d]", "[]",        "[d, 16]",
                                     "[n, 2, 8]", "[n, 16]", "[m, d]"};

typedef struct {
  uint64_t random;
  const char *parameters, *body;
  int values;
} program;

static int below(program *p, size_t bound) { return (int)(sp_random_bits(&p->random) % bound); }

static const char *some_value(program *p) {
  return text_of("%%v%d", p->values - 1 - below(p, below(p, 3) ? 3 : (size_t)p->values));
}

static const char *fill_in(program *p, const char *call) {
  const char *at = strchr(call, '$');
  if (!at) return call;
  const char *part = at[1] == 'x' || at[1] == 'y' ? some_value(p)
                     : at[1] == 's'               ? shapes[below(p, SP_COUNT(shapes) - 1)]
                                                  : text_of("%d", below(p, 3) - (at[1] != 'k'));
  return text_of("%.*s%s%s", (int)(at - call), call, part, fill_in(p, at + 2));
}

// A call is left out if it grows large, or fails a check at ordinary sizes: little would be tested.
static bool is_welcome(const program *p, const char *body) {
  sp_function *f =
      try_parse(program_text(p->parameters, text_of("%s return %%v%d", body, p->values)));
  sp_shapes *own = sp_function_shapes(f);
  sp_value result = sp_function_result(f, 0);
  sp_dim symbols[] = {sp_dim_symbol(own, "n"), sp_dim_symbol(own, "d"), sp_dim_symbol(own, "m")};
  bool welcome = f && sp_value_rank(result) <= 4 &&
                 sp_shapes_solve(own, 3, symbols, (int64_t[]){5, 9, 5}) == SP_OK;
  int64_t count = 1, size;
  for (int axis = 0; welcome && axis < sp_value_rank(result); axis++)
    count *= sp_dim_evaluate(sp_value_dim(result, axis), &size) == SP_OK ? size : 50;
  sp_function_free(f);
  sp_context_take_error(context(), NULL);
  return welcome && count <= 600;
}

static sp_function *generate(int seed) {
  program p = {(uint64_t)seed, "%mask: bool[d], %indices: i64[2]", "", 4};
  const char *dtype = below(&p, 8) ? "f32" : "f64";
  for (int i = 0; i < p.values; i++)
    p.parameters = text_of("%s, %%v%d: %s%s", p.parameters, i, dtype,
                           shapes[i ? below(&p, SP_COUNT(shapes)) : 0]);
  for (int wanted = p.values + 5 + below(&p, 36); p.values < wanted;) {
    const char *body =
        text_of("%s %%v%d = %s;", p.body, p.values, fill_in(&p, calls[below(&p, SP_COUNT(calls))]));
    if (!is_welcome(&p, body)) continue;
    p.body = body;
    p.values++;
  }
  const char *results = text_of("%%v%d", p.values - 1);
  for (int i = 0; i < p.values - 1; i++)
    results = below(&p, 6) ? results : text_of("%s, %%v%d", results, i);
  return parse(p.parameters, text_of("%s return %s", p.body, results));
}

static int setting(const char *name, int otherwise) {
  const char *text = getenv(name);
  return text ? (int)strtol(text, NULL, 10) : otherwise;
}

enum { PER_PROCESS = 10 };

ParameterizedTestParameters(random_programs, match_the_reference) {
  static int firsts[4000];
  size_t count = (size_t)setting("PROGRAMS", 200) / PER_PROCESS;
  for (size_t i = 0; i < count && i < SP_COUNT(firsts); i++)
    firsts[i] = setting("FIRST_PROGRAM", 0) + (int)i * PER_PROCESS;
  return cr_make_param_array(int, firsts, count < SP_COUNT(firsts) ? count : SP_COUNT(firsts));
}

ParameterizedTest(const int *first, random_programs, match_the_reference) {
  int compared = 0;
  for (int seed = *first; seed < *first + PER_PROCESS; seed++) {
    sp_function *f = generate(seed);
    const char *label = text_of("program %d", seed);
    int passed = expect_dynamic_form_passes(f, (uint64_t)seed, label);
    if (getenv("SHOW_PROGRAMS")) fprintf(stderr, "# %s\n%s", label, dump(f));
    compared += passed;
  }
  cr_expect_geq(compared, PER_PROCESS, "programs from %d were nearly all refused", *first);
}
