// The vector extension that kernels are built for.
#pragma once

#include "base/context.h"

typedef enum { SP_BASELINE, SP_AVX2, SP_AVX512, SP_EXTENSION_COUNT } sp_extension;

typedef struct {
  const char *name;
  const char *flags[8];  // For the C compiler, up to a NULL.
} sp_extension_traits;

extern const sp_extension_traits sp_extensions[SP_EXTENSION_COUNT];

// The widest that this CPU has.
sp_extension sp_widest_extension(void);
// Whether this CPU has dot products of bytes on vectors of that width.
bool sp_has_vnni(sp_extension extension);
// The widest extension, capped by SYMPRIM_VECTORS. Fails if that names no extension.
sp_extension sp_chosen_extension(sp_context *context);
