// The sweep behind `symprim test`: one function, in three forms and at many sizes.
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/cancel.h"
#include "lower/api/program.h"
#include "prim/graph/bodies.h"

enum { DRAWS = 200, GUARD_BYTES = 64, GUARD = 0xa5 };

typedef struct {
  int count;
  sp_tensor *items;
} tensors;

typedef struct {
  const sp_function *f;
  uint64_t random;
  void (*report)(void *user, const sp_trial *trial);
  void *user;
  bool only_dynamic;
  sp_arena *arena;
  sp_dims symbols;
  const int64_t *pinned;  // For the form being built: a size for each symbol, or -1.
  bool widens;            // Likewise: its floats are all f64.
  // Freed at the end. Each program is of a gradient function, which gives the old results too.
  sp_function *form, *gradient;
  sp_program *forward, *reference, *exact, *tested, *interpreted;
  sp_error error;
  int passed, failed;
} sweep;

// ---- Forms of the function

static void specialize(sp_replay *r) {
  const sweep *s = r->data;
  for (int i = 0; s->pinned && i < s->symbols.count; i++) {
    if (s->pinned[i] >= 0)
      sp_map_set_for(r->arena, &r->dims, s->symbols.items[i], sp_size_of(r->to, s->pinned[i]));
  }
  sp_replay_parameters(r);
  for (int i = 0; s->widens && i < r->to->parameters.count; i++) {
    struct sp_result *parameter = (struct sp_result *)r->to->parameters.items[i];
    if (sp_is_float(parameter->dtype)) parameter->dtype = SP_F64;
  }
  r->widens_floats = s->widens;
  sp_replay_facts_first(r, false);
  sp_replay_body(r);
  sp_replay_results(r);
}

static void build_program(sweep *s, sp_program **program, const int64_t *pinned, sp_backend backend,
                          bool differentiates) {
  sp_function_free(s->form);
  sp_function_free(s->gradient);
  sp_program_free(*program);
  s->form = s->gradient = NULL;
  *program = NULL;
  s->pinned = pinned;
  s->widens = program == &s->exact;
  s->form = sp_run_pass(s->f, specialize, s);
  if (differentiates) s->gradient = sp_grad_function(s->form, 0, NULL);
  *program =
      sp_compile_function(differentiates ? s->gradient : s->form, &(sp_compile_options){backend});
}

// ---- Running, with guard bytes around every buffer

static void *guarded(sweep *s, size_t bytes) {
  char *memory = SP_NEW(s->arena, char, bytes + 2 * (size_t)GUARD_BYTES);
  return (char *)memset(memory, GUARD, bytes + 2 * (size_t)GUARD_BYTES) + GUARD_BYTES;
}

static bool guards_hold(const void *data, size_t bytes) {
  const unsigned char *start = data;
  for (int i = 0; i < GUARD_BYTES; i++) {
    if (start[-1 - i] != GUARD || start[bytes + (size_t)i] != GUARD) return false;
  }
  return true;
}

static sp_tensor new_tensor(sweep *s, sp_tensor like, sp_dtype dtype) {
  like.dtype = dtype;
  like.data = guarded(s, sp_tensor_bytes(s->arena->context, &like));
  return like;
}

static void *allocate_result(void *user, int index, const sp_tensor *result, size_t bytes) {
  sweep *s = user;
  sp_guard guard;
  if (SP_FAILED(s->arena->context, &guard)) return NULL;
  SP_RETURN(s->arena->context, guarded(s, bytes));
}

// `items` is NULL if the program refused the inputs; s->error then says why.
static tensors run(sweep *s, const sp_program *program, tensors inputs) {
  tensors results = {program->function->results.count};
  results.items = SP_NEW(s->arena, sp_tensor, results.count);
  sp_run_options options = {.allocate_result = allocate_result, .user = s};
  sp_status status = sp_program_shapes(program, inputs.count, inputs.items, results.count,
                                       results.items, &options.workspace_size, &s->error);
  options.workspace = guarded(s, options.workspace_size);
  if (!status)
    status = sp_program_run(program, inputs.count, inputs.items, results.count, results.items,
                            &options, &s->error);
  if (status == SP_ERROR_MEMORY) sp_fail(s->arena->context, status, "%s", s->error.message);
  bool is_intact = guards_hold(options.workspace, options.workspace_size);
  for (int i = 0; !status && i < results.count + inputs.count; i++) {
    const sp_tensor *tensor =
        i < results.count ? &results.items[i] : &inputs.items[i - results.count];
    is_intact &= guards_hold(tensor->data, sp_tensor_bytes(s->arena->context, tensor));
  }
  if (!is_intact) sp_fail(s->arena->context, SP_ERROR_CHECK, "a run wrote outside its buffers");
  return status ? (tensors){0} : results;
}

static bool all_finite(tensors t) {
  for (int i = 0; i < t.count; i++) {
    for (int64_t j = 0, count = sp_element_count(&t.items[i]); j < count; j++) {
      if (!isfinite(sp_load_real(&t.items[i], j))) return false;
    }
  }
  return true;
}

// ---- Inputs

// `items` is NULL if the sizes give a parameter a negative dim, or none.
static tensors make_inputs(sweep *s, const int64_t *sizes, int domain) {
  static const double domains[][2] = {{-2, 2}, {0.1, 0.9}, {1.1, 2}};
  for (int i = 0; i < s->symbols.count; i++) {
    s->symbols.items[i]->symbol->value = sizes[i];
    s->symbols.items[i]->symbol->has_value = true;
  }
  tensors inputs = {s->f->parameters.count,
                    SP_NEW(s->arena, sp_tensor, s->f->parameters.count + s->f->results.count)};
  for (int i = 0; i < inputs.count; i++) {
    sp_value parameter = s->f->parameters.items[i];
    sp_tensor like = {parameter->dtype, parameter->rank};
    for (int axis = 0; axis < like.rank; axis++) {
      if ((like.shape[axis] = sp_evaluate(parameter->dims[axis])) < 0) return (tensors){0};
    }
    inputs.items[i] = new_tensor(s, like, like.dtype);
    sp_fill_random(&inputs.items[i], &s->random, domains[domain][0], domains[domain][1]);
  }
  return inputs;
}

// Inputs for the gradient function, from the first domain on which the results are finite.
static tensors draw_inputs(sweep *s, const int64_t *sizes) {
  tensors inputs = {0}, results = {0};
  for (int attempt = 0; attempt <= 3; attempt++) {
    inputs = make_inputs(s, sizes, attempt % 3);
    if (!inputs.items) return inputs;
    results = run(s, s->forward, inputs);
    if (!results.items || all_finite(results)) break;
  }
  for (int i = 0; i < s->f->results.count; i++) {
    sp_value result = s->f->results.items[i];
    if (!sp_is_float(result->dtype)) continue;
    sp_tensor like = {result->dtype, result->rank};
    for (int axis = 0; axis < like.rank; axis++) {
      like.shape[axis] = results.items ? results.items[i].shape[axis]
                                       : sp_greatest(sp_evaluate(result->dims[axis]), 0);
    }
    inputs.items[inputs.count] = new_tensor(s, like, like.dtype);
    sp_fill_random(&inputs.items[inputs.count++], &s->random, -2, 2);
  }
  return inputs;
}

static tensors widened(sweep *s, tensors narrow) {
  tensors wide = {narrow.count, SP_NEW(s->arena, sp_tensor, narrow.count)};
  for (int i = 0; i < narrow.count; i++) {
    wide.items[i] = new_tensor(s, narrow.items[i],
                               sp_is_float(narrow.items[i].dtype) ? SP_F64 : narrow.items[i].dtype);
    sp_convert_tensor(&narrow.items[i], &wide.items[i]);
  }
  return wide;
}

// Each f32 and f64 element moves by about its last place. One factor for all keeps their ties.
static tensors nudged(sweep *s, tensors inputs) {
  static const double last_place[SP_DTYPE_COUNT] = {[SP_F32] = FLT_EPSILON, [SP_F64] = DBL_EPSILON};
  tensors wide = widened(s, inputs);
  for (int i = 0; i < inputs.count; i++) {
    double step = last_place[inputs.items[i].dtype];
    for (int64_t j = 0, count = sp_element_count(&wide.items[i]); j < count && step > 0; j++)
      ((double *)wide.items[i].data)[j] *= 1 + step;
  }
  return wide;
}

// ---- Comparisons. Each returns what is wrong, or NULL.

static bool same_shape(const sp_tensor *a, const sp_tensor *b) {
  return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

// Scales with the result's size, and with the rounding error that the reference itself shows.
static double allowed_error(const sp_tensor *wanted, const sp_tensor *exact) {
  static const double tolerance[SP_DTYPE_COUNT] = {
      [SP_F16] = 4e-3, [SP_BF16] = 3e-2, [SP_F32] = 2e-5, [SP_F64] = 1e-10};
  double size = 0, rounding = 0;
  for (int64_t i = 0, count = sp_element_count(wanted); i < count && sp_is_float(wanted->dtype);
       i++) {
    double value = sp_load_real(wanted, i),
           error = exact && same_shape(wanted, exact) ? fabs(value - sp_load_real(exact, i)) : 0;
    if (isfinite(value)) size = fmax(size, fabs(value));
    if (isfinite(error)) rounding = fmax(rounding, error);
  }
  return tolerance[wanted->dtype] * size + 8 * rounding;
}

static const char *compare(sweep *s, tensors found, tensors wanted, tensors exact) {
  for (int i = 0; i < wanted.count; i++) {
    const sp_tensor *x = &found.items[i], *y = &wanted.items[i];
    if (x->dtype != y->dtype || !same_shape(x, y))
      return sp_format(s->arena, "result %d has the wrong type or shape", i);
    double allowed = allowed_error(y, exact.items ? &exact.items[i] : NULL);
    for (int64_t j = 0, count = sp_element_count(y); j < count; j++) {
      double a = sp_load_real(x, j), b = sp_load_real(y, j);
      bool is_close = a == b || fabs(a - b) <= allowed || (isnan(a) && isnan(b));
      if (sp_is_float(y->dtype) ? is_close : sp_load(x, j).integer == sp_load(y, j).integer)
        continue;
      return sp_format(s->arena, "element %lld of result %d is %.9g, not %.9g", (long long)j, i, a,
                       b);
    }
  }
  return NULL;
}

// Which NaN comes out is left to the compiler.
static const char *compare_bits(sweep *s, tensors interpreted, tensors native) {
  if (!interpreted.items)
    return sp_format(s->arena, "only the interpreter refused: %s", s->error.message);
  for (int i = 0; i < native.count; i++) {
    const sp_tensor *x = &interpreted.items[i], *y = &native.items[i];
    if (!same_shape(x, y))
      return sp_format(s->arena, "the interpreter gives result %d another shape", i);
    for (int64_t j = 0, count = sp_element_count(y); j < count; j++) {
      double a = sp_load_real(x, j), b = sp_load_real(y, j);
      if (sp_load(x, j).integer == sp_load(y, j).integer || (isnan(a) && isnan(b))) continue;
      return sp_format(s->arena,
                       "element %lld of result %d is %.17g in the interpreter, but %.17g natively",
                       (long long)j, i, a, b);
    }
  }
  return NULL;
}

static double dot(const sp_tensor *a, const sp_tensor *b) {
  double sum = 0;
  for (int64_t i = 0, count = sp_element_count(a); i < count; i++)
    sum += sp_load_real(a, i) * sp_load_real(b, i);
  return sum;
}

// The sum of each result times its gradient, with one input moved by `step` along `direction`.
static double objective(sweep *s, tensors inputs, int moved, const sp_tensor *direction,
                        double step) {
  inputs = widened(s, inputs);
  for (int64_t i = 0, count = sp_element_count(direction); i < count; i++)
    ((double *)inputs.items[moved].data)[i] += step * sp_load_real(direction, i);
  tensors results = run(s, s->exact, inputs);
  double sum = results.items ? 0 : NAN;
  for (int i = 0, next = s->f->parameters.count; results.items && i < s->f->results.count; i++) {
    if (sp_is_float(results.items[i].dtype)) sum += dot(&results.items[i], &inputs.items[next++]);
  }
  return sum;
}

// At a kink or a jump the two one-sided slopes differ, and there is nothing to compare with.
static const char *compare_slopes(sweep *s, tensors inputs, tensors exact, int *compared) {
  const double step = 1e-6;
  for (int i = 0, next = s->f->results.count; i < s->f->parameters.count; i++) {
    if (!sp_is_float(inputs.items[i].dtype)) continue;
    sp_tensor direction = new_tensor(s, inputs.items[i], SP_F64);
    sp_fill_random(&direction, &s->random, -1, 1);
    double here = objective(s, inputs, i, &direction, 0),
           claimed = dot(&exact.items[next++], &direction);
    double ahead = (objective(s, inputs, i, &direction, step) - here) / step,
           behind = (here - objective(s, inputs, i, &direction, -step)) / step;
    double slope = (ahead + behind) / 2, allowed = 1e-4 * (1 + fabs(slope)) + 1e-8 * fabs(here);
    if (!isfinite(slope) || !(fabs(ahead - behind) <= allowed)) continue;
    ++*compared;
    if (!(fabs(claimed - slope) <= allowed)) {
      return sp_format(s->arena,
                       "the gradient of %s gives a slope of %.9g, but finite differences give %.9g",
                       sp_parameter_label(s->arena, s->f, i), claimed, slope);
    }
  }
  return NULL;
}

// ---- Trials

static bool stops_gradients(sp_arena *arena, const sp_function *f) {
  sp_nodes nodes = sp_nodes_with_bodies(arena, f);
  for (int i = 0; i < nodes.count; i++) {
    if (sp_is_op(nodes.items[i], "stop_gradient") || sp_is_op(nodes.items[i], "straight_through"))
      return true;
  }
  return false;
}

static void judge(sweep *s, tensors inputs, sp_trial *trial) {
  tensors found = run(s, s->tested, inputs);
  const char *refusal = sp_arena_string(s->arena, s->error.message);
  tensors wanted = run(s, s->reference, inputs);
  if (!found.items || !wanted.items) {
    trial->outcome = found.items || wanted.items ? SP_OUTCOME_FAILED : SP_OUTCOME_REFUSED;
    trial->detail = sp_format(s->arena, "%s%s",
                              found.items    ? "only the reference refused: "
                              : wanted.items ? "only this form refused: "
                                             : "",
                              found.items ? s->error.message : refusal);
    return;
  }
  tensors exact = run(s, s->exact, widened(s, inputs));
  int slopes = 0;
  const char *wrong = compare(s, found, wanted, exact);
  // The reference may round luckily, and so hide how much a last bit matters, as in sin of a large
  // sum.
  if (wrong && !compare(s, found, wanted, run(s, s->exact, nudged(s, inputs)))) wrong = NULL;
  if (!wrong && s->interpreted) wrong = compare_bits(s, run(s, s->interpreted, inputs), found);
  if (!wrong && exact.items && !s->pinned && !s->only_dynamic && !stops_gradients(s->arena, s->f))
    wrong = compare_slopes(s, inputs, exact, &slopes);
  trial->outcome = wrong ? SP_OUTCOME_FAILED : SP_OUTCOME_PASSED;
  const char *backends =
      s->interpreted ? "native = interpreter = reference" : "interpreter = reference";
  trial->detail = wrong ? wrong
                        : sp_format(s->arena, "%s%s", backends,
                                    slopes ? ", gradients = finite differences" : "");
}

static void try_sizes(sweep *s, const char *form, const int64_t *sizes) {
  sp_stop_if_cancelled(s->arena->context);
  sp_arena_mark mark = sp_arena_save(s->arena);
  tensors inputs = draw_inputs(s, sizes);
  sp_text text = {s->arena};
  for (int i = 0; i < s->symbols.count; i++)
    sp_writef(&text, "%s%s=%lld", i ? " " : "", s->symbols.items[i]->symbol->name,
              (long long)sizes[i]);
  sp_trial trial = {form, sp_text_string(&text), SP_OUTCOME_REFUSED,
                    "a parameter would have a negative dim"};
  if (inputs.items) judge(s, inputs, &trial);
  s->passed += trial.outcome == SP_OUTCOME_PASSED;
  s->failed += trial.outcome == SP_OUTCOME_FAILED;
  if (s->report) s->report(s->user, &trial);
  sp_arena_rewind(s->arena, mark);
}

// Sizes that the function accepts, if any turn up. Later draws repeat sizes, for dims that must
// agree.
static int64_t *draw_sizes(sweep *s, const int64_t *pinned) {
  static const int64_t pool[] = {2, 3, 5, 9, 17, 4, 6, 8, 12, 1, 16, 24};
  int64_t *sizes = SP_NEW(s->arena, int64_t, s->symbols.count);
  for (int draw = 0; draw < DRAWS; draw++) {
    uint64_t choices = draw == 0 ? (s->symbols.count > 3 ? 3 : 5) : SP_COUNT(pool);
    for (int i = 0; i < s->symbols.count; i++) {
      sp_range range = s->symbols.items[i]->symbol->range;
      sizes[i] = i && draw % 2 && sp_random_bits(&s->random) % 4
                     ? sizes[i - 1]
                     : pool[sp_random_bits(&s->random) % choices];
      sizes[i] = pinned && pinned[i] >= 0 ? pinned[i]
                                          : sp_greatest(range.low, sp_least(sizes[i], range.high));
      s->symbols.items[i]->symbol->value = sizes[i];
      s->symbols.items[i]->symbol->has_value = true;
    }
    for (int i = 0; i < s->symbols.count; i++) {
      if (!pinned || pinned[i] < 0)
        sizes[i] = sp_greatest(sp_evaluate(sp_simplify(s->symbols.items[i])), 0);
    }
    sp_arena_mark mark = sp_arena_save(s->arena);
    tensors inputs = make_inputs(s, sizes, 0);
    bool is_accepted = inputs.items && run(s, s->forward, inputs).items;
    sp_arena_rewind(s->arena, mark);
    if (is_accepted) return sizes;
  }
  return NULL;
}

static void try_form(sweep *s, const char *form, const int64_t *pinned) {
  build_program(s, &s->tested, pinned, SP_BACKEND_AUTO, true);
  if (sp_program_backend(s->tested) == SP_BACKEND_NATIVE)
    build_program(s, &s->interpreted, pinned, SP_BACKEND_INTERPRETER, true);
  int64_t *sizes = draw_sizes(s, pinned);
  if (!sizes) return;
  try_sizes(s, form, sizes);
  for (int i = 0; i < s->symbols.count; i++) {
    int64_t drawn = sizes[i];
    for (sizes[i] = 0; sizes[i] < 2 && !(pinned && pinned[i] >= 0); sizes[i]++)
      try_sizes(s, form, sizes);
    sizes[i] = drawn;
  }
  if (!pinned && s->symbols.count && (sizes = draw_sizes(s, NULL))) try_sizes(s, form, sizes);
}

static void run_sweep(sp_arena *arena, void *data) {
  sweep *s = data;
  s->arena = arena;
  sp_parameter_plan plan = sp_solve_parameters(arena, s->f);
  sp_forget_visits((sp_shapes *)&s->f->shapes);
  for (int i = 0; i < plan.dims.count; i++)
    sp_collect_symbols(arena, plan.dims.items[i], &s->symbols);
  build_program(s, &s->forward, NULL, SP_BACKEND_REFERENCE, false);
  build_program(s, &s->reference, NULL, SP_BACKEND_REFERENCE, true);
  build_program(s, &s->exact, NULL, SP_BACKEND_REFERENCE, true);
  try_form(s, "dynamic", NULL);
  int64_t *pinned = s->symbols.count && !s->only_dynamic ? draw_sizes(s, NULL) : NULL;
  if (pinned) try_form(s, "static", pinned);
  for (int i = (int)(sp_random_bits(&s->random) % 2); pinned && i < s->symbols.count; i += 2)
    pinned[i] = -1;
  if (pinned && s->symbols.count > 1) try_form(s, "mixed", pinned);
  if (s->failed) sp_fail(arena->context, SP_ERROR_CHECK, "%d of the trials failed", s->failed);
  if (!s->passed)
    sp_fail(arena->context, SP_ERROR_CHECK,
            "no sizes and inputs were found that the function accepts; the last refusal was: %s",
            s->error.message);
}

sp_status sp_sweep_forms(const sp_function *function, uint64_t seed,
                         void (*report)(void *user, const sp_trial *trial), void *user,
                         bool only_dynamic) {
  if (!function) return SP_ERROR_INVALID;
  sweep s = {function, seed, report, user, only_dynamic};
  sp_status status = sp_public_work(function->context, run_sweep, &s);
  sp_function_free(s.form);
  sp_function_free(s.gradient);
  sp_program *programs[] = {s.forward, s.reference, s.exact, s.tested, s.interpreted};
  for (int i = 0; i < SP_COUNT(programs); i++) sp_program_free(programs[i]);
  return status;
}

sp_status sp_sweep(const sp_function *function, uint64_t seed,
                   void (*report)(void *user, const sp_trial *trial), void *user) {
  return sp_sweep_forms(function, seed, report, user, false);
}
