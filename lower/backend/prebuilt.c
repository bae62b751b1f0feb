#include "lower/backend/prebuilt.h"

extern const sp_prebuilt sp_prebuilt_baseline, sp_prebuilt_avx2, sp_prebuilt_avx512;

const sp_prebuilt *sp_prebuilt_for(sp_extension extension) {
#ifdef __x86_64__
  if (extension == SP_AVX512) return &sp_prebuilt_avx512;
  if (extension == SP_AVX2) return &sp_prebuilt_avx2;
#endif
  return &sp_prebuilt_baseline;
}
