// A host that was written for release 0.1.0. It prints what a binary depends on, and what it
// computes.
#include <stdio.h>
#include <string.h>

#include "symprim/lower.h"

#ifdef HAS_RELEASED_HEADERS
_Static_assert(sizeof(sp_run_options) == 32, "these are not the released headers");
#endif

static const size_t layout[] = {SP_OK,
                                SP_ERROR_INVALID,
                                SP_ERROR_CHECK,
                                SP_ERROR_LIMIT,
                                SP_ERROR_MEMORY,
                                SP_ERROR_IO,
                                SP_ERROR_UNSUPPORTED,
                                SP_ERROR_COMPILER,
                                SP_DIM_INVALID,
                                SP_DIM_CONSTANT,
                                SP_DIM_SYMBOL,
                                SP_DIM_ADD,
                                SP_DIM_SUB,
                                SP_DIM_MUL,
                                SP_DIM_FLOOR_DIV,
                                SP_DIM_MOD,
                                SP_DIM_MIN,
                                SP_DIM_MAX,
                                SP_DIM_BROADCAST,
                                SP_DIM_SELECT,
                                SP_DIM_EQUAL,
                                SP_DIM_NOT_EQUAL,
                                SP_DIM_LESS,
                                SP_DIM_GREATER_EQUAL,
                                SP_DIM_GREATER,
                                SP_DIM_LESS_EQUAL,
                                SP_DIM_AND,
                                SP_DIM_OR,
                                SP_UNKNOWN,
                                SP_PROVED,
                                SP_REFUTED,
                                SP_BOOL,
                                SP_I8,
                                SP_U8,
                                SP_I32,
                                SP_I64,
                                SP_F16,
                                SP_BF16,
                                SP_F32,
                                SP_F64,
                                SP_ARG_NONE,
                                SP_ARG_VALUE,
                                SP_ARG_BOOL,
                                SP_ARG_INT,
                                SP_ARG_REAL,
                                SP_ARG_DIM,
                                SP_ARG_TEXT,
                                SP_ARG_DTYPE,
                                SP_ARG_LIST,
                                SP_BACKEND_AUTO,
                                SP_BACKEND_NATIVE,
                                SP_BACKEND_REFERENCE,
                                SP_OUTCOME_PASSED,
                                SP_OUTCOME_REFUSED,
                                SP_OUTCOME_FAILED,
                                SP_MAX_RANK,
                                sizeof(sp_error),
                                offsetof(sp_error, message),
                                sizeof(sp_allocator),
                                sizeof(sp_tensor),
                                offsetof(sp_tensor, data),
                                sizeof(sp_arg),
                                offsetof(sp_arg, as),
                                offsetof(sp_trial, detail),
                                offsetof(sp_decompose_options, symbolic),
                                offsetof(sp_op_definition, user),
                                offsetof(sp_compile_options, user),
                                offsetof(sp_run_options, user)};

// A library that reads past the struct that it was given meets this.
#define FOLLOWED_BY_JUNK(type, name, ...) \
  struct {                                \
    type options;                         \
    char junk[64];                        \
  } name = {{__VA_ARGS__}};               \
  memset((name).junk, 0xff, sizeof(name).junk)

static sp_status triple(void *factor, sp_function *f, const sp_node *call) {
  sp_arg args[] = {{NULL, SP_ARG_VALUE, 0, {.value = sp_node_arg(call, 0)->as.value}},
                   {NULL, SP_ARG_INT, 0, {.integer = *(int *)factor}}};
  sp_value result;
  sp_apply(f, "mul", 2, args, 1, &result);
  return sp_function_add_result(f, result);
}

static void *give_buffer(void *buffer, int index, const sp_tensor *result, size_t bytes) {
  return buffer;
}

int main(void) {
  for (size_t i = 0; i < sizeof layout / sizeof *layout; i++) printf("%zu ", layout[i]);

  static const char text[] = "func f(%x: f32[n]) { %t = triple(%x); %y = relu(%t); return %y }";
  int factor = 3;
  float x[] = {-1, 2}, y[2] = {0};
  FOLLOWED_BY_JUNK(sp_op_definition, op, "triple", "x: float", triple, .user = &factor);
  FOLLOWED_BY_JUNK(sp_decompose_options, keeping, 1, (const char *[]){"relu"});
  FOLLOWED_BY_JUNK(sp_compile_options, compiling, SP_BACKEND_NATIVE, 2);
  FOLLOWED_BY_JUNK(sp_run_options, running, NULL, 0, give_buffer, y);

  sp_context *context = sp_context_new(NULL);
  sp_register_op(context, &op.options);
  sp_function *f = sp_function_parse(context, text, strlen(text));
  sp_function *decomposed = sp_decompose(f, &keeping.options);
  sp_program *program = sp_compile(decomposed, &compiling.options);
  sp_error error;
  sp_status status = sp_context_take_error(context, &error);
  if (status == SP_OK)
    status = sp_program_run(program, 1, &(sp_tensor){SP_F32, 1, {2}, x}, 1, &(sp_tensor){0},
                            &running.options, &error);
  const sp_node *last = sp_function_node(decomposed, sp_function_node_count(decomposed) - 1);
  printf("\n%s gives %g %g\n", status == SP_OK ? sp_node_op(last) : error.message, y[0], y[1]);
  sp_program_free(program);
  sp_function_free(decomposed);
  sp_function_free(f);
  sp_context_free(context);
  return status != SP_OK;
}
