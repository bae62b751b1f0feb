#pragma once

#include "prim/rules/build.h"

// Keys' cubic convolution kernel, at distances that are not negative. `slope` is its slope at 1.
sp_value sp_cubic_weight(sp_value distance, double slope);
