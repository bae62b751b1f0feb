#include "lower/host/cpu.h"

const sp_cpu *sp_this_cpu(void) {
#ifdef __x86_64__
  static const sp_cpu avx512 = {{"-mavx512f", "-mfma", "-mf16c", "-mtune=skylake"},
                                sp_core_matmul_f32_avx512,
                                sp_core_matmul_f64_avx512};
  static const sp_cpu avx2 = {{"-mavx2", "-mfma", "-mf16c", "-mtune=skylake"},
                              sp_core_matmul_f32_avx2,
                              sp_core_matmul_f64_avx2};
  if (__builtin_cpu_supports("avx512f")) return &avx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &avx2;
#endif
  static const sp_cpu baseline = {{0}, sp_core_matmul_f32_baseline, sp_core_matmul_f64_baseline};
  return &baseline;
}
