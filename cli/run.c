#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

typedef struct {
  invocation *call;
  sp_function *function;
  sp_compile_options options;
  int64_t seed;
  int input_count, result_count;
  sp_tensor *inputs, *results;
} job;

static const char *name_of(const job *j, int index) {
  const char *name = sp_value_name(sp_function_parameter(j->function, index));
  return name ? name : "";
}

static bool is_seed(const job *j, int index) {
  sp_value parameter = sp_function_parameter(j->function, index);
  return strcmp(name_of(j, index), "random_seed") == 0 && sp_value_dtype(parameter) == SP_I64 &&
         sp_value_rank(parameter) == 0;
}

static int fail_for_input(const job *j, int index) {
  sp_error error;
  sp_context_take_error(j->call->context, &error);
  return input_error("input %%%s: %s", name_of(j, index), error.message);
}

static bool is_literal(const char *text) {
  size_t length = strlen(text);
  bool looks_like_file =
      access(text, F_OK) == 0 || (length > 4 && strncmp(text + length - 4, ".np", 3) == 0);
  return !looks_like_file && !strchr(text, '/');
}

// `[]` says nothing about the dims after the first, so the type's constant ones are used.
static void complete_empty_shape(sp_tensor *tensor, sp_value parameter) {
  if (tensor->rank == 0 || tensor->shape[tensor->rank - 1] != 0) return;
  for (; tensor->rank < sp_value_rank(parameter); tensor->rank++)
    tensor->shape[tensor->rank] = sp_dim_value(sp_value_dim(parameter, tensor->rank));
}

static int require_four_bits(const job *j, int index, sp_dtype dtype) {
  const sp_tensor *input = &j->inputs[index];
  int64_t count = 1;
  for (int axis = 0; axis < input->rank; axis++) count *= input->shape[axis];
  for (int64_t i = 0; i < count; i++) {
    int value = ((const uint8_t *)input->data)[i], least = dtype == SP_I4 ? -8 : 0;
    if (dtype == SP_I4 && value > INT8_MAX) value -= 256;
    if (value < least || value > least + 15)
      return input_error("input %%%s: %d is not a value of %s", name_of(j, index), value,
                         sp_dtype_name(dtype));
  }
  return EXIT_DONE;
}

// .npy has no bf16, i4 or u4, so those come as f32, i8 and u8.
static int narrow_input(job *j, int index, sp_dtype dtype) {
  sp_tensor *input = &j->inputs[index], wide = *input;
  bool packs = (dtype == SP_I4 && wide.dtype == SP_I8) || (dtype == SP_U4 && wide.dtype == SP_U8);
  if (!packs && !(dtype == SP_BF16 && wide.dtype == SP_F32)) return EXIT_DONE;
  if (packs && require_four_bits(j, index, dtype) != EXIT_DONE) return EXIT_BAD_INPUT;
  input->data = NULL;
  sp_tensor_convert(j->call->context, &wide, dtype, input);
  sp_tensor_free(j->call->context, &wide);
  return finish(j->call);
}

static int read_input(job *j, int index, const char *source) {
  sp_context *context = j->call->context;
  sp_value parameter = sp_function_parameter(j->function, index);
  sp_tensor *input = &j->inputs[index];
  if (input->data) return input_error("input %%%s is given twice", name_of(j, index));
  if (is_literal(source)) {
    if (sp_tensor_parse(context, source, sp_value_dtype(parameter), input) != SP_OK)
      return fail_for_input(j, index);
    complete_empty_shape(input, parameter);
    return EXIT_DONE;
  }
  if (sp_tensor_load(context, source, input) != SP_OK) return fail_for_input(j, index);
  return narrow_input(j, index, sp_value_dtype(parameter));
}

// The parameter that `name=...` names, or -1.
static int named_parameter(const job *j, const char *operand, const char **source) {
  operand += *operand == '%';
  for (int i = 0; i < j->input_count; i++) {
    size_t length = strlen(name_of(j, i));
    if (strncmp(operand, name_of(j, i), length) != 0 || operand[length] != '=') continue;
    *source = operand + length + 1;
    return i;
  }
  return -1;
}

// Named inputs go first; the others then fill the parameters that are left, in order.
static int read_inputs(job *j) {
  int status = EXIT_DONE, next = 0;
  bool skips_seed = j->call->operands.count - 1 < j->input_count;
  for (int named = 1; named >= 0; named--) {
    for (int i = 1; i < j->call->operands.count && status == EXIT_DONE; i++) {
      const char *source = j->call->operands.items[i];
      int index = named_parameter(j, source, &source);
      if ((index >= 0) != named) continue;
      if (!named && strchr(source, '=') && access(source, F_OK) != 0)
        return input_error("no parameter is named '%.*s'", (int)strcspn(source, "="), source);
      while (!named && next < j->input_count &&
             (j->inputs[next].data || (skips_seed && is_seed(j, next))))
        next++;
      if (!named && next == j->input_count)
        return input_error("the function takes %d inputs, but more were given", j->input_count);
      status = read_input(j, named ? index : next, source);
    }
  }
  return status;
}

static int solve_symbols(const job *j) {
  const words *given = &j->call->options[OPTION_DIM];
  size_t most = (size_t)given->count + (size_t)j->input_count * SP_MAX_RANK;
  sp_dim *dims = allocate(most, sizeof(sp_dim));
  int64_t *sizes = allocate(most, sizeof *sizes);
  int count = 0;
  while (count < given->count &&
         parse_dim_option(j->call, j->function, given->items[count], &dims[count], &sizes[count]))
    count++;
  bool is_valid = count == given->count;
  for (int i = 0; i < j->input_count; i++) {
    sp_value parameter = sp_function_parameter(j->function, i);
    for (int axis = 0; j->inputs[i].rank == sp_value_rank(parameter) && axis < j->inputs[i].rank;
         axis++) {
      dims[count] = sp_value_dim(parameter, axis);
      sizes[count++] = j->inputs[i].shape[axis];
    }
  }
  if (is_valid) sp_shapes_solve(sp_function_shapes(j->function), count, dims, sizes);
  free(dims);
  free(sizes);
  return finish(j->call);
}

static int invent_input(job *j, int index) {
  sp_value parameter = sp_function_parameter(j->function, index);
  sp_tensor *input = &j->inputs[index];
  *input = (sp_tensor){sp_value_dtype(parameter), sp_value_rank(parameter)};
  for (int axis = 0; axis < input->rank; axis++) {
    if (sp_dim_evaluate(sp_value_dim(parameter, axis), &input->shape[axis]) != SP_OK)
      return fail_for_input(j, index);
  }
  return sp_tensor_random(j->call->context, (uint64_t)j->seed << 20 ^ (uint64_t)index, input) ==
                 SP_OK
             ? EXIT_DONE
             : fail_for_input(j, index);
}

// Without --seed it stays empty, and the run draws it.
static int complete_seed(job *j, int index) {
  if (!last_option(j->call, OPTION_SEED)) return EXIT_DONE;
  return read_input(j, index, last_option(j->call, OPTION_SEED));
}

static int complete_inputs(job *j) {
  bool invents = last_option(j->call, OPTION_DIM) || last_option(j->call, OPTION_SEED);
  int status = invents ? solve_symbols(j) : EXIT_DONE;
  for (int i = 0; i < j->input_count && status == EXIT_DONE; i++) {
    if (j->inputs[i].data) continue;
    status =
        is_seed(j, i) ? complete_seed(j, i)
        : invents
            ? invent_input(j, i)
            : input_error("input %%%s is missing; give it, or use --dim or --seed for random data",
                          name_of(j, i));
  }
  return status;
}

static int execute(job *j) {
  sp_program *program = compile_with_progress(j->function, &j->options);
  if (!program) return finish(j->call);
  if (last_option(j->call, OPTION_PROFILE)) {
    enum { PROFILED_RUNS = 10 };
    print_text(j->call, sp_program_profile(program, j->input_count, j->inputs, PROFILED_RUNS,
                                           last_option(j->call, OPTION_TRACE)));
    sp_program_free(program);
    return finish(j->call);
  }
  sp_error error;
  sp_status status =
      sp_program_run(program, j->input_count, j->inputs, j->result_count, j->results, NULL, &error);
  sp_program_free(program);
  return status == SP_OK ? EXIT_DONE : show_error(j->call, &error);
}

static int save_results(const job *j, const char *folder) {
  int status = *folder ? make_folders(folder) : usage_error(j->call, "-o needs a folder's name");
  for (int i = 0; i < j->result_count && status == EXIT_DONE; i++) {
    char *path = format_text("%s/%d.npy", folder, i);
    sp_tensor_save(j->call->context, &j->results[i], path);
    free(path);
    status = finish(j->call);
  }
  return status;
}

static int print_results(const job *j) {
  for (int i = 0; i < j->result_count; i++) {
    const sp_tensor *result = &j->results[i];
    const char *name = sp_value_name(sp_function_result(j->function, i));
    printf("%s%s%s%s[", name ? "%" : "", name ? name : "", name ? ": " : "",
           sp_dtype_name(result->dtype));
    for (int axis = 0; axis < result->rank; axis++)
      printf("%s%lld", axis ? ", " : "", (long long)result->shape[axis]);
    printf("] =%s", result->rank > 1 && result->shape[0] > 1 ? "\n" : " ");
    print_text(j->call, sp_tensor_text(j->call->context, result));
    putchar('\n');
  }
  return finish(j->call);
}

static int read_options(job *j) {
  static const char *const backend_names[] = {[SP_BACKEND_NATIVE] = "native",
                                              [SP_BACKEND_REFERENCE] = "reference",
                                              [SP_BACKEND_INTERPRETER] = "interpreter"};
  const char *backend = last_option(j->call, OPTION_BACKEND),
             *threads = last_option(j->call, OPTION_THREADS),
             *seed = last_option(j->call, OPTION_SEED);
  int64_t count = 0;
  j->options.backend = SP_BACKEND_AUTO;
  for (sp_backend named = SP_BACKEND_NATIVE; backend && named <= SP_BACKEND_INTERPRETER; named++) {
    if (strcmp(backend, backend_names[named]) == 0) j->options.backend = named;
  }
  if (backend && j->options.backend == SP_BACKEND_AUTO)
    return usage_error(j->call, "--backend must be native, interpreter or reference");
  if (last_option(j->call, OPTION_PROFILE) && last_option(j->call, OPTION_OUTPUT))
    return usage_error(j->call, "--profile does not go with -o");
  if (last_option(j->call, OPTION_TRACE) && !last_option(j->call, OPTION_PROFILE))
    return usage_error(j->call, "--trace goes with --profile");
  if (threads && (!parse_number(threads, &count) || count < 1 || count > 1024))
    return usage_error(j->call, "--threads must be from 1 to 1024");
  if (seed && !parse_number(seed, &j->seed))
    return usage_error(j->call, "--seed must be an integer from 0 up");
  j->options.threads = (int)count;
  return EXIT_DONE;
}

int run_command(invocation *call) {
  job j = {call};
  int status = read_options(&j);
  if (status != EXIT_DONE) return status;
  if (!(j.function = load_program(call, false))) return finish(call);
  j.input_count = sp_function_parameter_count(j.function);
  j.result_count = sp_function_result_count(j.function);
  j.inputs = allocate((size_t)j.input_count + (size_t)j.result_count, sizeof(sp_tensor));
  j.results = j.inputs + j.input_count;
  const char *folder = last_option(call, OPTION_OUTPUT);
  status = read_inputs(&j);
  if (status == EXIT_DONE) status = complete_inputs(&j);
  if (status == EXIT_DONE) status = execute(&j);
  if (status == EXIT_DONE && !last_option(call, OPTION_PROFILE))
    status = folder ? save_results(&j, folder) : print_results(&j);
  for (int i = 0; i < j.input_count + j.result_count; i++)
    sp_tensor_free(call->context, &j.inputs[i]);
  free(j.inputs);
  sp_function_free(j.function);
  return status;
}
