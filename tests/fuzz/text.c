// A program that parses prints to a fixed point, lowers to C, and gives the same results however it
// is decomposed. So does its gradient, whole or split in two, and its jvp.
#include <string.h>

#include "tests/fuzz/harness.h"

enum { MOST_TENSORS = 24, MOST_DEPTH = 8, MOST_STEPS = 20000 };

typedef struct {
  sp_tensor items[MOST_TENSORS];
  int count;
  sp_error error;
} tensors;

static void free_tensors(sp_context *context, tensors *list) {
  for (int i = 0; i < list->count; i++) sp_tensor_free(context, &list->items[i]);
}

// The value of a dim when each symbol is 0 to 3, as its name and the seed decide.
static sp_dim sample(sp_shapes *shapes, sp_dim dim, size_t seed, int depth) {
  const char *name = sp_dim_name(dim);
  if (name) return sp_dim_constant(shapes, (int64_t)((seed >> (*name & 3) ^ strlen(name)) & 3));
  if (depth == MOST_DEPTH) return NULL;
  sp_dim_kind kind = sp_dim_kind_of(dim);
  if (kind == SP_DIM_CONSTANT) return sp_dim_constant(shapes, sp_dim_value(dim));
  sp_dim value = sample(shapes, sp_dim_operand(dim, 0), seed, depth + 1);
  for (int i = 1; value && i < sp_dim_operand_count(dim); i++)
    value = sp_dim_combine(kind, value, sample(shapes, sp_dim_operand(dim, i), seed, depth + 1));
  return value;
}

static bool invent_inputs(sp_context *context, const sp_function *f, size_t seed, tensors *inputs) {
  int count = sp_function_parameter_count(f);
  bool is_done = count <= MOST_TENSORS;
  sp_shapes *shapes = sp_shapes_new(context);
  for (int i = 0; is_done && i < count; i++) {
    sp_value parameter = sp_function_parameter(f, i);
    sp_tensor *input = &inputs->items[inputs->count++];
    *input = (sp_tensor){sp_value_dtype(parameter), sp_value_rank(parameter)};
    for (int axis = 0; axis < input->rank; axis++)
      input->shape[axis] = sp_dim_value(sample(shapes, sp_value_dim(parameter, axis), seed, 0));
    is_done = sp_tensor_random(context, seed + (size_t)i, input) == SP_OK;
  }
  sp_shapes_free(shapes);
  return is_done;
}

// A loop may be endless.
static bool is_out_of_steps(void *steps) { return --*(int *)steps < 0; }

static void run(sp_context *context, const sp_function *f, const tensors *inputs,
                tensors *results) {
  sp_context_take_error(context, NULL);
  sp_program *program = sp_compile(f, &(sp_compile_options){SP_BACKEND_REFERENCE});
  if (!program) {
    sp_context_take_error(context, &results->error);
    return;
  }
  int count = sp_function_result_count(f);
  const sp_run_options options = {.cancelled = is_out_of_steps, .user = &(int){MOST_STEPS}};
  results->error.status = SP_ERROR_LIMIT;
  if (count <= MOST_TENSORS && sp_program_run(program, inputs->count, inputs->items, count,
                                              results->items, &options, &results->error) == SP_OK) {
    results->count = count;
    results->error.status = SP_OK;
  }
  sp_program_free(program);
}

static bool gave_up(const tensors *results) {
  const sp_status status = results->error.status;
  return status == SP_ERROR_MEMORY || status == SP_ERROR_LIMIT || status == SP_ERROR_CANCELLED;
}

static void check_results(sp_context *context, const sp_function *f, const tensors *inputs,
                          const tensors *wanted, const char *text) {
  tensors found = {0};
  run(context, f, inputs, &found);
  if (!gave_up(&found) && !gave_up(wanted)) {
    if (found.count != wanted->count)
      sp_context_report(context, (found.count ? wanted : &found)->error.message);
    require(context, found.count == wanted->count, "every form refuses the same inputs", text);
    for (int i = 0; i < found.count; i++) {
      require(context, same_tensor(context, &found.items[i], &wanted->items[i]),
              "every form gives the same results", text);
    }
  }
  free_tensors(context, &found);
}

// `inputs` may be NULL.
static void check_form(sp_context *context, const sp_function *f, const tensors *inputs,
                       const tensors *wanted) {
  char *text = sp_function_text(f);
  sp_context_take_error(context, NULL);
  if (!text) return;
  sp_function *again = sp_function_parse(context, text, strlen(text));
  char *second = sp_function_text(again);
  if (require_done(context, second, "a printed program parses", text)) {
    require(context, strcmp(text, second) == 0, text, second);
    if (inputs) check_results(context, again, inputs, wanted, text);
  }
  sp_text_free(context, second);
  sp_function_free(again);
  sp_text_free(context, text);
}

// Compiling the C would take a thousand times as long; the random programs do that.
static void check_lowering(sp_context *context, const sp_function *f) {
  sp_context_take_error(context, NULL);
  require_done(context, sp_lower_save(f, scratch_path("lowered.c"), NULL) == SP_OK,
               "a program that runs can be lowered", "");
}

// A run uses the primitives that release 0.1.0 lacked, so a dump gives its bits only if it names
// them. Any other dump may round differently, and must then keep its own bits through text.
static void check_dumps(sp_context *context, const sp_function *f, bool symbolic,
                        const tensors *inputs, const tensors *wanted) {
  static const char *const newer[] = {"erfc", "reduce_prod"};
  sp_function *as_run = sp_decompose(f, &(sp_decompose_options){2, newer, .symbolic = symbolic});
  sp_function *older = sp_decompose(f, &(sp_decompose_options){.symbolic = symbolic});
  if (as_run) check_form(context, as_run, inputs, wanted);
  char *text = sp_function_text(as_run), *older_text = sp_function_text(older);
  if (text && older_text && strcmp(text, older_text) != 0) {
    tensors own = {0};
    if (inputs) run(context, older, inputs, &own);
    check_form(context, older, inputs, &own);
    free_tensors(context, &own);
  }
  sp_text_free(context, older_text);
  sp_text_free(context, text);
  sp_function_free(older);
  sp_function_free(as_run);
}

static void check_function(sp_context *context, const sp_function *f, size_t seed) {
  tensors inputs = {0}, wanted = {0};
  bool runs = invent_inputs(context, f, seed, &inputs);
  if (runs) run(context, f, &inputs, &wanted);
  check_form(context, f, runs ? &inputs : NULL, &wanted);
  if (wanted.count) check_lowering(context, f);
  check_dumps(context, f, seed % 3 == 0, runs ? &inputs : NULL, &wanted);
  free_tensors(context, &inputs);
  free_tensors(context, &wanted);
}

// Borrows the tensors. Returns whether they fit.
static bool append_from(tensors *to, const tensors *from, int first) {
  if (to->count + from->count - first > MOST_TENSORS) return false;
  for (int i = first; i < from->count; i++) to->items[to->count++] = from->items[i];
  return true;
}

static void check_split(sp_context *context, const sp_function *f, const sp_function *gradient,
                        size_t seed) {
  sp_function *forward = NULL, *backward = NULL;
  tensors inputs = {0}, whole = {0}, first = {0}, passed = {0}, wanted = {0};
  if (invent_inputs(context, gradient, seed, &inputs)) run(context, gradient, &inputs, &whole);
  if (whole.count && require_done(context, sp_split_grad(gradient, &forward, &backward) == SP_OK,
                                  "a gradient splits", "")) {
    tensors primal = inputs;
    primal.count = sp_function_parameter_count(f);
    run(context, forward, &primal, &first);
    require(context, !first.error.status || gave_up(&first), "forward runs", first.error.message);
    int results = sp_function_result_count(f);
    if (first.count && append_from(&passed, &first, results) &&
        append_from(&passed, &inputs, primal.count) && append_from(&wanted, &whole, results))
      check_form(context, backward, &passed, &wanted);
  }
  free_tensors(context, &inputs);
  free_tensors(context, &whole);
  free_tensors(context, &first);
  sp_function_free(forward);
  sp_function_free(backward);
}

void fuzz_one(sp_context *context, const char *bytes, size_t size) {
  // Weights would come from whatever files are in the current folder.
  if (memmem(bytes, size, "weight ", strlen("weight "))) return;
  sp_function *function = sp_function_parse(context, bytes, size);
  if (!function) return;
  check_function(context, function, size);
  sp_function *gradient = sp_grad(function, 0, NULL);
  if (gradient) {
    check_function(context, gradient, size);
    check_split(context, function, gradient, size);
  }
  sp_context_take_error(context, NULL);
  sp_function *jvp = gradient ? sp_jvp(function) : NULL;
  if (gradient && require_done(context, jvp, "a program with a gradient has a jvp", ""))
    check_function(context, jvp, size);
  sp_function_free(jvp);
  sp_function_free(gradient);
  sp_function_free(function);
}
