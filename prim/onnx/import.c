#include "prim/onnx/import.h"

sp_function *sp_read_onnx(sp_arena *scratch, const char *path) {
  sp_onnx_decode(scratch, path);
  sp_fail(scratch->context, SP_ERROR_UNSUPPORTED, "'%s': this symprim cannot read ONNX", path);
}
