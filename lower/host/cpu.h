// The kind of CPU that this process runs on.
#pragma once

#include "lower/runtime/cores.h"

typedef struct {
  const char *flags[5];  // For the C compiler, up to a NULL. They are part of the cache key.
  sp_kernel_function *matmul_f32, *matmul_f64;
} sp_cpu;

const sp_cpu *sp_this_cpu(void);

sp_kernel_function sp_core_matmul_f32_baseline, sp_core_matmul_f64_baseline,
    sp_core_matmul_f32_avx2, sp_core_matmul_f64_avx2, sp_core_matmul_f32_avx512,
    sp_core_matmul_f64_avx512;
