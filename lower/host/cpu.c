#include "lower/host/cpu.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif
#include <stdlib.h>

#include "base/text.h"
#include "lower/runtime/scalars.h"

// lower/CMakeLists.txt builds the prebuilt code with the same flags.
const sp_extension_traits sp_extensions[SP_EXTENSION_COUNT] = {
    [SP_BASELINE] = {"baseline"},
    [SP_AVX2] = {"avx2", {"-mavx2", "-mfma", "-mf16c", "-mtune=skylake"}},
    [SP_AVX512] = {"avx512",
                   {"-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mfma", "-mf16c",
                    "-mtune=skylake"}},
};

sp_extension sp_widest_extension(void) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    return SP_AVX512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return SP_AVX2;
#endif
  return SP_BASELINE;
}

bool sp_has_vnni(sp_extension extension) {
#ifdef __x86_64__
  if (extension == SP_AVX512) return __builtin_cpu_supports("avx512vnni");
#ifdef ASSEMBLES_AVX_VNNI
  unsigned a, b, c, d;
  if (extension == SP_AVX2) return __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & bit_AVXVNNI;
#endif
#endif
  return false;
}

sp_extension sp_chosen_extension(sp_context *context) {
  const char *cap = secure_getenv("SYMPRIM_VECTORS");
  const sp_extension widest = sp_widest_extension();
  if (!cap || !*cap) return widest;
  for (sp_extension extension = 0; extension < SP_EXTENSION_COUNT; extension++) {
    if (sp_same_text(cap, sp_extensions[extension].name))
      return extension < widest ? extension : widest;
  }
  sp_fail(context, SP_ERROR_INVALID, "SYMPRIM_VECTORS must be baseline, avx2 or avx512, not '%s'",
          cap);
}
