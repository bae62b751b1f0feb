// Lanes that a vector function cannot do are done again, one at a time.
#pragma once

// name(is_rare, result, x, y) puts `formula`, of x[i] and y[i], in each lane whose mask is set.
#define LANEWISE(name, vector, mask, formula)                            \
  OUTLINE vector name(mask is_rare, vector result, vector x, vector y) { \
    (void)y;                                                             \
    for (u64 i = 0; i < sizeof x / sizeof x[0]; i++) {                   \
      if (is_rare[i]) result[i] = formula;                               \
    }                                                                    \
    return result;                                                       \
  }
