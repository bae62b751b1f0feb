// Which trials a sweep makes, and the public functions.
#include "lower/sweep/sweep.h"

#include <string.h>

static void try_planned(sp_sweeper *s, sp_sweep_point point) {
  sp_sweep_try(s, point, SP_TRIAL_PLANNED);
}

// The drawn sizes, and then each dynamic dim at 0 and at 1.
static void try_form(sp_sweeper *s, sp_sweep_point point) {
  if (!sp_sweep_draw_sizes(s, point)) return;
  try_planned(s, point);
  for (int i = 0; i < s->symbols.count; i++) {
    const int64_t drawn = point.sizes[i];
    for (point.sizes[i] = 0; point.sizes[i] < 2 && !point.is_static[i]; point.sizes[i]++)
      try_planned(s, point);
    point.sizes[i] = drawn;
  }
}

static void make_all_static(const sp_sweeper *s, sp_sweep_point point) {
  memset(point.is_static, true, (size_t)s->symbols.count * sizeof(bool));
}

// A host's compiler may treat a dim of 0 or 1 apart when it sees one.
static void try_small_static_dim(sp_sweeper *s, sp_sweep_point drawn, int64_t size) {
  const int count = s->symbols.count, first = (int)(sp_random_bits(&s->random) % (uint64_t)count);
  for (int i = 0; i < count; i++) {
    sp_sweep_point point = sp_sweep_new_point(s, &drawn);
    point.sizes[(first + i) % count] = size;
    if (!sp_sweep_accepts(s, point.sizes)) continue;
    try_planned(s, point);
    return;
  }
}

static void try_drawn_inputs(sp_sweeper *s) {
  sp_sweep_point point = sp_sweep_new_point(s, NULL);
  try_form(s, point);
  if (!s->symbols.count || !sp_sweep_draw_sizes(s, point)) return;
  try_planned(s, point);
  if (s->only_dynamic || !sp_sweep_draw_sizes(s, point)) return;
  make_all_static(s, point);
  try_planned(s, point);
  for (int64_t size = 0; size < 2 && s->options.run; size++) try_small_static_dim(s, point, size);
  if (s->symbols.count < 2) return;
  for (int i = (int)(sp_random_bits(&s->random) % 2); i < s->symbols.count; i += 2)
    point.is_static[i] = false;
  try_form(s, point);
}

static sp_sweep_point point_of_given_inputs(sp_sweeper *s) {
  for (int i = 0; i < s->f->parameters.count; i++) {
    if (sp_tensor_bytes(s->arena->context, &s->options.inputs[i]))
      sp_require(s->arena->context, s->options.inputs[i].data, "an input's data");
  }
  sp_bind_inputs(s->arena, s->f, s->f->parameters.count, s->options.inputs);
  sp_sweep_point point = sp_sweep_new_point(s, NULL);
  for (int i = 0; i < s->symbols.count; i++) point.sizes[i] = s->symbols.items[i]->symbol->value;
  return point;
}

static void try_given_inputs(sp_sweeper *s) {
  sp_sweep_point point = point_of_given_inputs(s);
  try_planned(s, point);
  make_all_static(s, point);
  if (s->counts[SP_OUTCOME_REFUSED] == 0) try_planned(s, point);
}

static void try_named(sp_sweeper *s) {
  sp_sweep_point point = sp_sweep_parse_point(s, s->options.only);
  if (s->options.inputs && memcmp(point.sizes, point_of_given_inputs(s).sizes,
                                  (size_t)s->symbols.count * sizeof *point.sizes) != 0)
    sp_fail(s->arena->context, SP_ERROR_INVALID, "the inputs do not have the sizes '%s'",
            s->options.only);
  try_planned(s, point);
}

static void run_sweep(sp_arena *arena, void *data) {
  static const sp_outcome failures[] = {SP_OUTCOME_FAILED, SP_OUTCOME_CRASHED, SP_OUTCOME_HUNG,
                                        SP_OUTCOME_SILENT};
  sp_sweeper *s = data;
  s->arena = arena;
  s->random = s->options.seed;
  s->differentiates = !s->options.run && !s->options.inputs;
  sp_parameter_plan plan = sp_solve_parameters(arena, s->f);
  sp_forget_visits((sp_shapes *)&s->f->shapes);
  for (int i = 0; i < plan.dims.count; i++)
    sp_collect_symbols(arena, plan.dims.items[i], &s->symbols);
  sp_sweep_build_references(s);
  (s->options.only ? try_named : s->options.inputs ? try_given_inputs : try_drawn_inputs)(s);
  int failed = 0;
  for (int i = 0; i < SP_COUNT(failures); i++) {
    failed += s->counts[failures[i]];
    if (s->counts[failures[i]] && s->options.shrinks)
      sp_sweep_shrink(s, s->first[failures[i]], failures[i]);
  }
  if (failed) sp_fail(arena->context, SP_ERROR_CHECK, "%d of the trials failed", failed);
  if (!s->counts[SP_OUTCOME_PASSED] && !s->counts[SP_OUTCOME_SKIPPED])
    sp_fail(arena->context, SP_ERROR_CHECK,
            "no sizes and inputs were found that the function accepts; the last refusal was: %s",
            s->error.message);
}

static sp_status sweep(sp_sweeper *s) {
  sp_status status = sp_public_work(s->f->context, run_sweep, s);
  sp_sweep_free_programs(s);
  return status;
}

sp_status sp_sweep_forms(const sp_function *function, uint64_t seed,
                         void (*report)(void *user, const sp_trial *trial), void *user,
                         bool only_dynamic) {
  if (!function) return SP_ERROR_INVALID;
  return sweep(&(sp_sweeper){.f = function,
                             .options = {.seed = seed, .report = report, .user = user},
                             .only_dynamic = only_dynamic});
}

sp_status sp_sweep(const sp_function *function, uint64_t seed,
                   void (*report)(void *user, const sp_trial *trial), void *user) {
  return sp_sweep_forms(function, seed, report, user, false);
}

sp_status sp_sweep_with_sized(const sp_function *function, const sp_sweep_options *options,
                              size_t size) {
  if (!function) return SP_ERROR_INVALID;
  sp_sweeper s = {.f = function};
  SP_PUBLIC(function->context, function->context->raised.status);
  sp_read_options(function->context, &s.options, sizeof s.options, options, size);
  SP_RETURN(function->context, sweep(&s));
}
