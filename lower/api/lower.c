// Lowering with no run: dumps, and standalone C.
#include "symprim/lower.h"
#include "lower/api/executable.h"
#include "lower/backend/c/source.h"
#include "lower/host/float_mode.h"

typedef struct {
  const sp_function *original;
  const char *pass, *path, *prefix;
  sp_lowering lowering;
  sp_executable executable;
  char *text;
} request;

static sp_lowering *start(sp_arena *arena, request *r) {
  r->lowering = (sp_lowering){arena, sp_decompose_to_run(r->original), sp_c_back_end.scratch_bytes};
  return &r->lowering;
}

static sp_status serve(request *r, void (*work)(sp_arena *, void *)) {
  sp_context *context = r->original->context;
  const sp_float_mode hosts_mode = sp_set_float_mode(SP_PLAIN_MODE);
  r->executable.arena.context = context;
  const sp_status status = sp_public_work(context, work, r);
  sp_set_float_mode(hosts_mode);
  sp_free_executable(&r->executable);
  sp_function_free(r->lowering.f);
  return status;
}

static void print(sp_arena *arena, void *data) {
  request *r = data;
  sp_text text = {arena};
  sp_lower_and_print(start(arena, r), r->pass, &text);
  r->text = sp_text_export(&text);
}

char *sp_lower_text_after(const sp_function *function, const char *pass) {
  request r = {.original = function, .pass = pass};
  if (function) serve(&r, print);
  return r.text;
}

char *sp_lower_text(const sp_function *function) { return sp_lower_text_after(function, NULL); }

static void save(sp_arena *arena, void *data) {
  request *r = data;
  sp_require(arena->context, r->path, "the path");
  sp_lower(start(arena, r));
  sp_link(&r->executable, &r->lowering, NULL);
  sp_save_standalone(&r->lowering.planner, r->original, r->executable.constant_bytes, r->path,
                     r->prefix);
}

sp_status sp_lower_save(const sp_function *function, const char *c_path, const char *prefix) {
  return function ? serve(&(request){.original = function, .path = c_path, .prefix = prefix}, save)
                  : SP_ERROR_INVALID;
}
