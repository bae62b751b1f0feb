// The symbols of release 0.1.0, whose headers passed no size. Each reads its struct up to the end
// of the last field that it had then.
#define sp_compile sp_inline_compile
#define sp_program_run sp_inline_program_run
#include "symprim/lower.h"
#undef sp_compile
#undef sp_program_run

SP_API sp_program *sp_compile(const sp_function *function, const sp_compile_options *options);
SP_API sp_status sp_program_run(const sp_program *program, int input_count, const sp_tensor *inputs,
                                int result_count, sp_tensor *results, const sp_run_options *options,
                                sp_error *error);

sp_program *sp_compile(const sp_function *function, const sp_compile_options *options) {
  return sp_compile_sized(function, options, offsetof(sp_compile_options, user) + sizeof(void *));
}

sp_status sp_program_run(const sp_program *program, int input_count, const sp_tensor *inputs,
                         int result_count, sp_tensor *results, const sp_run_options *options,
                         sp_error *error) {
  return sp_program_run_sized(program, input_count, inputs, result_count, results, options,
                              offsetof(sp_run_options, user) + sizeof(void *), error);
}
