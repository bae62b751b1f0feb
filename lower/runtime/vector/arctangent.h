// atan2 on vectors of f32.
#pragma once

#include "lower/runtime/vector/polynomial.h"

// atan(t) = t + t^3 p(t^2), for t up to 1.
static const float atan_f32_fit[] = {-0.333331525f,  0.199937686f,  -0.142110243f,  0.106658928f,
                                     -0.0755199343f, 0.0432094261f, -0.0163665209f, 0.00292035984f};

// The angle in the first octant, reflected into the right one.
INLINE vf32 atan2_f32(vf32 rise, vf32 run) {
  vf32 up = abs_f32(rise), along = abs_f32(run);
  // A NaN on either side reaches one of the two. Only 0 / 0 and inf / inf need help.
  vf32 t = smaller_f32(up, along) / larger_f32(along, up);
  t = where_f32(up == along, where_f32(up == 0, up, splat_f32(1)), t);
  vf32 angle = FMA_F32(POLYNOMIAL(t * t, atan_f32_fit), t * t * t, t);
  angle = reflected_if_less(along, up, 0x1.921fb6p0f, angle);
  return with_sign_of(rise, where_f32((vi32)run < 0, 0x1.921fb6p1f - angle, angle));
}
