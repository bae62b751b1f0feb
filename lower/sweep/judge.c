// Judging one trial: a back end against the reference, and gradients against finite differences.
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/cancel.h"
#include "lower/sweep/sweep.h"
#include "prim/graph/bodies.h"

static sp_tensors widened(sp_sweeper *s, sp_tensors narrow) {
  sp_tensors wide = {narrow.count, SP_NEW(s->arena, sp_tensor, narrow.count)};
  for (int i = 0; i < narrow.count; i++) {
    wide.items[i] = sp_sweep_tensor(
        s, narrow.items[i], sp_is_float(narrow.items[i].dtype) ? SP_F64 : narrow.items[i].dtype);
    sp_convert_tensor(&narrow.items[i], &wide.items[i]);
  }
  return wide;
}

// The results in f64, once each f32 and f64 input and each rounded value has moved by about its
// last place. One factor for all inputs keeps their ties.
static sp_tensors run_nudged(sp_sweeper *s, sp_tensors inputs, uint64_t seed) {
  static const double last_place[SP_DTYPE_COUNT] = {[SP_F32] = FLT_EPSILON, [SP_F64] = DBL_EPSILON};
  sp_tensors wide = widened(s, inputs);
  sp_rounding_noise *noise = &s->exact->own_context->noise;
  noise->seed = seed;
  for (int i = 0; i < inputs.count; i++) {
    double step = last_place[inputs.items[i].dtype];
    noise->share = fmax(noise->share, step);
    for (int64_t j = 0, count = sp_element_count(&wide.items[i]); j < count && step > 0; j++)
      ((double *)wide.items[i].data)[j] *= 1 + step;
  }
  const sp_tensors results = sp_sweep_run(s, s->exact, wide);
  noise->share = 0;
  return results;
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

// A host may give bf16, i4 and u4 in the types that .npy holds them in.
static bool has_type_of(const sp_tensor *found, const sp_tensor *wanted) {
  const sp_dtype_info *type = &sp_dtypes[wanted->dtype];
  return (found->dtype == wanted->dtype || (!type->npy && found->dtype == type->compute)) &&
         same_shape(found, wanted);
}

static const char *wrong_type(sp_sweeper *s, int index, const sp_tensor *found,
                              const sp_tensor *wanted) {
  sp_text text = {s->arena};
  sp_writef(&text, "result %d is ", index);
  sp_write_shape(&text, found->dtype, found->rank, found->shape);
  sp_write(&text, ", not ");
  sp_write_shape(&text, wanted->dtype, wanted->rank, wanted->shape);
  return text.bytes;
}

static const char *wrong_element(sp_sweeper *s, int index, int64_t element, const sp_tensor *found,
                                 const sp_tensor *wanted) {
  sp_text text = {s->arena};
  sp_writef(&text, "element %lld of result %d is ", (long long)element, index);
  sp_write_number(&text, found->dtype, sp_load(found, element));
  sp_write(&text, ", not ");
  sp_write_number(&text, wanted->dtype, sp_load(wanted, element));
  return text.bytes;
}

static const char *compare(sp_sweeper *s, sp_tensors found, sp_tensors wanted, sp_tensors exact) {
  for (int i = 0; i < wanted.count; i++) {
    const sp_tensor *x = &found.items[i], *y = &wanted.items[i];
    if (!has_type_of(x, y)) return wrong_type(s, i, x, y);
    double allowed = allowed_error(y, exact.items ? &exact.items[i] : NULL);
    for (int64_t j = 0, count = sp_element_count(y); j < count; j++) {
      double a = sp_load_real(x, j), b = sp_load_real(y, j);
      bool is_close = a == b || fabs(a - b) <= allowed || (isnan(a) && isnan(b));
      if (sp_is_float(y->dtype) ? is_close : sp_load(x, j).integer == sp_load(y, j).integer)
        continue;
      return wrong_element(s, i, j, x, y);
    }
  }
  return NULL;
}

// Which NaN comes out is left to the compiler.
static const char *compare_bits(sp_sweeper *s, sp_tensors interpreted, sp_tensors native) {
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
static double objective(sp_sweeper *s, sp_tensors inputs, int moved, const sp_tensor *direction,
                        double step) {
  inputs = widened(s, inputs);
  for (int64_t i = 0, count = sp_element_count(direction); i < count; i++)
    ((double *)inputs.items[moved].data)[i] += step * sp_load_real(direction, i);
  sp_tensors results = sp_sweep_run(s, s->exact, inputs);
  double sum = results.items ? 0 : NAN;
  for (int i = 0, next = s->f->parameters.count; results.items && i < s->f->results.count; i++) {
    if (sp_is_float(results.items[i].dtype)) sum += dot(&results.items[i], &inputs.items[next++]);
  }
  return sum;
}

// At a kink or a jump the two one-sided slopes differ, and there is nothing to compare with.
static const char *compare_slopes(sp_sweeper *s, sp_tensors inputs, sp_tensors exact,
                                  uint64_t random, int *compared) {
  const double step = 1e-6;
  for (int i = 0, next = s->f->results.count; i < s->f->parameters.count; i++) {
    if (!sp_is_float(inputs.items[i].dtype)) continue;
    sp_tensor direction = sp_sweep_tensor(s, inputs.items[i], SP_F64);
    sp_fill_random(&direction, &random, -1, 1);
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

// ---- Verdicts

static bool stops_gradients(sp_arena *arena, const sp_function *f) {
  sp_nodes nodes = sp_nodes_with_bodies(arena, f);
  for (int i = 0; i < nodes.count; i++) {
    if (sp_is_op(nodes.items[i], "stop_gradient") || sp_is_op(nodes.items[i], "straight_through"))
      return true;
  }
  return false;
}

typedef struct {
  sp_tensors inputs, wanted;
  sp_tensors exact;  // The results in f64. `items` is NULL if that refuses the inputs.
  sp_sweep_point point;
} answers;

// The reference may round luckily, and so hide how much a last bit matters, as in sin of a large
// sum.
static const char *find_difference(sp_sweeper *s, sp_tensors found, const answers *a) {
  enum { NUDGED_RUNS = 3 };
  const char *wrong = compare(s, found, a->wanted, a->exact);
  for (uint64_t seed = 0; wrong && seed < NUDGED_RUNS; seed++) {
    if (!compare(s, found, a->wanted, run_nudged(s, a->inputs, seed))) return NULL;
  }
  return wrong;
}

static bool checks_slopes(const sp_sweeper *s, const answers *a) {
  for (int i = 0; i < s->symbols.count; i++) {
    if (a->point.is_static[i]) return false;
  }
  return s->differentiates && a->exact.items && !s->only_dynamic &&
         !stops_gradients(s->arena, s->f);
}

static sp_verdict judge_own(sp_sweeper *s, const answers *a) {
  const char *refusal = a->wanted.items ? NULL : sp_arena_string(s->arena, s->error.message);
  sp_tensors found = sp_sweep_run(s, s->tested, a->inputs);
  if (refusal && !found.items) return (sp_verdict){SP_OUTCOME_REFUSED, s->error.message};
  if (!a->wanted.items || !found.items) {
    return (sp_verdict){SP_OUTCOME_FAILED, sp_format(s->arena, "only %s refused: %s",
                                                     refusal ? "the reference" : "this form",
                                                     refusal ? refusal : s->error.message)};
  }
  int slopes = 0;
  const char *wrong = find_difference(s, found, a);
  if (!wrong && s->interpreted)
    wrong = compare_bits(s, sp_sweep_run(s, s->interpreted, a->inputs), found);
  if (!wrong && checks_slopes(s, a))
    wrong = compare_slopes(s, a->inputs, a->exact, ~sp_sweep_data_seed(s, a->point.sizes), &slopes);
  if (wrong) return (sp_verdict){SP_OUTCOME_FAILED, wrong};
  return (sp_verdict){
      SP_OUTCOME_PASSED,
      sp_format(s->arena, "%sinterpreter = reference%s", s->interpreted ? "native = " : "",
                slopes ? ", gradients = finite differences" : "")};
}

static sp_verdict judge_hosts(sp_sweeper *s, const answers *a, const sp_trial *trial) {
  sp_context *context = s->arena->context;
  if (!a->wanted.items) return (sp_verdict){SP_OUTCOME_REFUSED, s->error.message};
  sp_tensors found = {a->wanted.count, SP_NEW(s->arena, sp_tensor, a->wanted.count)};
  const char *detail = NULL;
  sp_outcome outcome = s->options.run(s->options.user, trial, found.items, &detail);
  sp_stop_if_cancelled(context);
  if ((unsigned)outcome >= SP_OUTCOME_COUNT)
    sp_fail(context, SP_ERROR_INVALID, "the back end gave %d, which is no outcome", (int)outcome);
  // The reference accepts these inputs, so a back end that refuses them is wrong.
  if (outcome == SP_OUTCOME_REFUSED) outcome = SP_OUTCOME_FAILED;
  if (outcome != SP_OUTCOME_PASSED) return (sp_verdict){outcome, detail ? detail : ""};
  for (int i = 0; i < found.count; i++) {
    if (sp_tensor_bytes(context, &found.items[i]))
      sp_require(context, found.items[i].data, "the data of a back end's result");
  }
  const char *wrong = find_difference(s, found, a);
  return (sp_verdict){wrong ? SP_OUTCOME_FAILED : SP_OUTCOME_PASSED,
                      wrong ? wrong : "back end = reference"};
}

static void show_answers(sp_sweeper *s, const answers *a, sp_trial *trial) {
  double *tolerances = SP_NEW(s->arena, double, a->wanted.count);
  for (int i = 0; i < a->wanted.count; i++)
    tolerances[i] = allowed_error(&a->wanted.items[i], a->exact.items ? &a->exact.items[i] : NULL);
  trial->function = s->gradient ? s->gradient : s->form;
  trial->function_number = s->form_count;
  trial->inputs = a->inputs.items;
  trial->results = a->wanted.items;
  trial->tolerances = tolerances;
}

void sp_sweep_judge(sp_sweeper *s, sp_sweep_point point, const sp_verdict *known, sp_trial *trial) {
  bool is_accepted;
  answers a = {.inputs = sp_sweep_inputs(s, point.sizes, &is_accepted), .point = point};
  sp_verdict verdict = {SP_OUTCOME_REFUSED, "a parameter would have a negative dim"};
  if (a.inputs.items) {
    if (is_accepted || !s->options.run) sp_sweep_use_form(s, point);
    a.wanted = sp_sweep_run(s, s->reference, a.inputs);
    if (a.wanted.items) a.exact = sp_sweep_run(s, s->exact, widened(s, a.inputs));
    if (a.wanted.items) show_answers(s, &a, trial);
    verdict = known ? *known : s->options.run ? judge_hosts(s, &a, trial) : judge_own(s, &a);
  }
  trial->outcome = verdict.outcome;
  trial->detail = sp_arena_string(s->arena, verdict.detail);
}
