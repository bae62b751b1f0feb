// What a build without StableHLO does with .mlir files.
#include "prim/formats/stablehlo/stablehlo.h"

void sp_write_stablehlo(sp_arena *scratch, const sp_function *f, const char *path) {
  sp_fail(scratch->context, SP_ERROR_UNSUPPORTED,
          "'%s': this symprim was built without StableHLO; configure it with "
          "-DSYMPRIM_STABLEHLO=ON",
          path);
}
