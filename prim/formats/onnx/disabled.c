// What a build without ONNX does with .onnx files.
#include "prim/formats/onnx/onnx.h"

static _Noreturn void refuse(sp_context *context, const char *path) {
  sp_fail(context, SP_ERROR_UNSUPPORTED,
          "'%s': this symprim was built without ONNX; configure it with -DSYMPRIM_ONNX=ON", path);
}

sp_function *sp_read_onnx(sp_arena *scratch, const char *path) { refuse(scratch->context, path); }
void sp_write_onnx(sp_arena *scratch, const sp_function *f, const char *path) {
  refuse(scratch->context, path);
}
void sp_write_onnx_tensor(sp_arena *scratch, const sp_tensor *tensor, const char *path) {
  refuse(scratch->context, path);
}
