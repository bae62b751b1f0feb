#include "lower/program.h"

bool sp_has_compiler(void) { return false; }
void sp_build_native(sp_program *program) {
  sp_fail(program->context, SP_ERROR_UNSUPPORTED, "there is no native back end yet");
}
void sp_free_native(sp_program *program) {}
void sp_run_native(sp_run *run) {}
char *sp_lower_text(const sp_function *function) {
  sp_context_report(function->context, "there is no native back end yet");
  return NULL;
}
sp_status sp_lower_save(const sp_function *function, const char *c_path, const char *prefix) {
  return sp_context_report(function->context, "there is no native back end yet");
}
