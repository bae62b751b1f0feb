// Writing a function as an ONNX model.
#include "prim/onnx/messages.h"

void sp_write_onnx(sp_arena *scratch, const sp_function *f, const char *path) {
  sp_fail(scratch->context, SP_ERROR_UNSUPPORTED, "'%s': this symprim cannot write ONNX", path);
}
