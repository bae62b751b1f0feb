// The floating-point mode, which belongs to each thread.
//
// Kernels need rounding to nearest and no traps, whatever the host has set. Flushing denormals to
// zero is the host's choice, and every thread that works on a run follows the one that called it.
#pragma once

#include <stdint.h>

typedef uint32_t sp_float_mode;

#if defined(__x86_64__)
// MXCSR: FTZ and DAZ, and the six exception masks. The low six bits are flags, and no mode.
enum { SP_FLUSH_BITS = 0x8040, SP_PLAIN_MODE = 0x1f80 };

static inline sp_float_mode sp_get_float_mode(void) { return __builtin_ia32_stmxcsr() & ~0x3fU; }
static inline void sp_write_float_mode(sp_float_mode mode) {
  __builtin_ia32_ldmxcsr(mode | (__builtin_ia32_stmxcsr() & 0x3f));
}
#elif defined(__aarch64__)
// FPCR: FZ.
enum { SP_FLUSH_BITS = 1 << 24, SP_PLAIN_MODE = 0 };

static inline sp_float_mode sp_get_float_mode(void) {
  uint64_t fpcr;
  __asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
  return (sp_float_mode)fpcr;
}
static inline void sp_write_float_mode(sp_float_mode mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode));
}
#else
#include <fenv.h>

enum { SP_FLUSH_BITS = 0, SP_PLAIN_MODE = FE_TONEAREST };

static inline sp_float_mode sp_get_float_mode(void) { return (sp_float_mode)fegetround(); }
static inline void sp_write_float_mode(sp_float_mode mode) { fesetround((int)mode); }
#endif

// Returns the mode of before.
static inline sp_float_mode sp_set_float_mode(sp_float_mode mode) {
  sp_float_mode before = sp_get_float_mode();
  if (mode != before) sp_write_float_mode(mode);
  return before;
}

static inline sp_float_mode sp_mode_for_kernels(sp_float_mode hosts) {
  return SP_PLAIN_MODE | (hosts & SP_FLUSH_BITS);
}
