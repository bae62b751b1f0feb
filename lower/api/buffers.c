// The buffers of a run's results: the caller's, an input's that was donated, or new ones.
#include <string.h>

#include "lower/api/program.h"

static const char *name_of(const sp_function *f, int input) {
  const char *name = sp_value_name(f->parameters.items[input]);
  return name ? name : "";
}

static void check_donation(const sp_function *f, sp_donation d) {
  if (d.input < 0 || d.input >= f->parameters.count || d.result < 0 || d.result >= f->results.count)
    sp_fail(f->context, SP_ERROR_INVALID,
            "input %d cannot be donated to result %d: there are %d inputs and %d results", d.input,
            d.result, f->parameters.count, f->results.count);
  sp_value input = f->parameters.items[d.input], result = f->results.items[d.result];
  bool may_fit = input->dtype == result->dtype && input->rank == result->rank;
  for (int axis = 0; may_fit && axis < input->rank; axis++)
    may_fit = !sp_holds(sp_dim_ne(input->dims[axis], result->dims[axis]));
  if (!may_fit)
    sp_fail(f->context, SP_ERROR_INVALID,
            "input %%%s cannot be donated to result %d, which has another type or shape",
            name_of(f, d.input), d.result);
}

void sp_accept_donations(sp_program *program) {
  sp_compile_options *options = &program->options;
  const sp_function *f = program->function;
  const sp_donation *given = options->donations;
  if (options->donation_count < 0)
    sp_fail(program->context, SP_ERROR_INVALID, "the count of donations is negative");
  if (!options->donation_count) return;
  sp_require(program->context, given, "the list of donations");
  for (int i = 0; i < options->donation_count; i++) {
    check_donation(f, given[i]);
    for (int j = 0; j < i; j++) {
      if (given[j].input == given[i].input || given[j].result == given[i].result)
        sp_fail(program->context, SP_ERROR_INVALID,
                "input %%%s or result %d is in more than one donation", name_of(f, given[i].input),
                given[i].result);
    }
  }
  options->donations = SP_COPY(&program->function->arena, given, options->donation_count);
  program->donors = SP_NEW(&program->function->arena, int, f->results.count);
  for (int i = 0; i < f->results.count; i++) program->donors[i] = -1;
  for (int i = 0; i < options->donation_count; i++)
    program->donors[given[i].result] = given[i].input;
}

static int donor_of(const sp_run *run, int result) {
  return run->program->donors ? run->program->donors[result] : -1;
}

// ---- Before a run

typedef struct {
  uintptr_t start, end;
} extent;

static extent extent_of(sp_context *context, const sp_tensor *tensor) {
  const uintptr_t start = (uintptr_t)tensor->data;
  return (extent){start, start + (start ? sp_tensor_bytes(context, tensor) : 0)};
}

static bool overlap(extent a, extent b) {
  return a.start < b.end && b.start < a.end && a.start < a.end && b.start < b.end;
}

void sp_require_aligned(sp_context *context, const sp_tensor *tensor) {
  if ((uintptr_t)tensor->data & (sp_dtypes[tensor->dtype].size - 1))
    sp_fail(context, SP_ERROR_INVALID, "a tensor's data is not aligned to its element size");
}

// The caller's buffers only. A donated result is measured as its input.
static void refuse_overlaps(const sp_run *run, extent *extents) {
  const sp_function *f = run->program->function;
  const int inputs = f->parameters.count;
  for (int i = 0; i < inputs; i++) extents[i] = extent_of(run->context, &run->inputs[i]);
  for (int r = 0; r < f->results.count; r++) {
    const int donor = donor_of(run, r);
    const extent own = extents[inputs + r] =
        donor >= 0 ? extents[donor] : extent_of(run->context, &run->results[r]);
    for (int i = 0; own.start && i < inputs + r; i++) {
      if (i == donor || !overlap(own, extents[i])) continue;
      if (i >= inputs)
        sp_fail(run->context, SP_ERROR_INVALID, "the buffers of results %d and %d overlap",
                i - inputs, r);
      if (donor >= 0)
        sp_fail(run->context, SP_ERROR_INVALID, "the donated input %%%s overlaps input %%%s",
                name_of(f, donor), name_of(f, i));
      sp_fail(run->context, SP_ERROR_INVALID,
              "the buffer of result %d overlaps input %%%s, which is not donated to it", r,
              name_of(f, i));
    }
  }
}

static void refuse_overlaps_of_many(sp_arena *arena, void *data) {
  const sp_function *f = ((const sp_run *)data)->program->function;
  refuse_overlaps(data, SP_NEW(arena, extent, f->parameters.count + f->results.count));
}

void sp_check_buffers(const sp_run *run) {
  const sp_function *f = run->program->function;
  bool has_buffers = run->program->donors != NULL;
  for (int r = 0; r < f->results.count; r++) {
    const int donor = donor_of(run, r);
    if (!run->results[r].data) continue;
    has_buffers = true;
    if (donor >= 0 && run->results[r].data != run->inputs[donor].data)
      sp_fail(run->context, SP_ERROR_INVALID,
              "result %d goes into the donated input %%%s, but was given another buffer", r,
              name_of(f, donor));
  }
  extent few[256];
  if (!has_buffers) return;
  if (f->parameters.count + f->results.count <= SP_COUNT(few)) {
    refuse_overlaps(run, few);
  } else {
    sp_with_arena(run->context, refuse_overlaps_of_many, (void *)run);
  }
}

// ---- Once a result's shape is known

static bool same_type(const sp_tensor *a, const sp_tensor *b) {
  return a->dtype == b->dtype && a->rank == b->rank &&
         memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

static void fail_wrong_buffer(sp_arena *arena, void *wanted) {
  const sp_tensor *tensor = wanted;
  sp_text text = {arena};
  sp_write_shape(&text, tensor->dtype, tensor->rank, tensor->shape);
  sp_fail(arena->context, SP_ERROR_INVALID,
          "a result is %s, but the buffer given for it has another type or shape", text.bytes);
}

void *sp_result_buffer(sp_run *run, int index, const sp_tensor *wanted) {
  sp_tensor *result = &run->results[index];
  const int donor = donor_of(run, index);
  size_t bytes = sp_tensor_bytes(run->context, wanted);
  if (donor >= 0) *result = run->inputs[donor];
  if (result->data || donor >= 0) {
    if (!same_type(wanted, result)) sp_with_arena(run->context, fail_wrong_buffer, (void *)wanted);
  } else {
    *result = *wanted;
    result->data = NULL;
    const sp_run_options *options = &run->options;
    result->data = options->allocate_result
                       ? options->allocate_result(options->user, index, result, bytes)
                       : sp_allocate(run->context, bytes);
    run->is_ours[index] = !options->allocate_result;
    if (!result->data && bytes)
      sp_fail(run->context, SP_ERROR_MEMORY, "out of memory: no buffer of %zu bytes for result %d",
              bytes, index);
  }
  sp_require_aligned(run->context, result);
  return result->data;
}
