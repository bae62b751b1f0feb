// What a build without the Paddle reader does with .json files.
#include "prim/formats/paddle/paddle.h"

sp_function *sp_read_paddle(sp_arena *scratch, sp_bytes json, const char *path) {
  sp_fail(scratch->context, SP_ERROR_UNSUPPORTED,
          "'%s': this symprim was built without Paddle; configure it with -DSYMPRIM_PADDLE=ON",
          path);
}
