// The matmul template for one kind of CPU. The build compiles this once for each, with VARIANT set.
#include "lower/host/cpu.h"

#ifndef VARIANT
#define VARIANT baseline
#endif

#define JOIN(name, type, variant) name##_##type##_##variant
#define EXPAND_AND_JOIN(name, type, variant) JOIN(name, type, variant)

#define ELEMENT float
#define VECTOR vf32
#define FMA FMA_F32
#define NAMED(name) EXPAND_AND_JOIN(name, f32, VARIANT)
#include "lower/runtime/matmul.h"

#define ELEMENT double
#define VECTOR half_f64
#define FMA FMA_F64
#define NAMED(name) EXPAND_AND_JOIN(name, f64, VARIANT)
#include "lower/runtime/matmul.h"  // NOLINT(readability-duplicate-include)
