// Every vector function.
#pragma once

#include "lower/runtime/vector/arctangent.h"
#include "lower/runtime/vector/exp.h"
#include "lower/runtime/vector/gather.h"
#include "lower/runtime/vector/integers.h"
#include "lower/runtime/vector/log.h"
#include "lower/runtime/vector/remainder.h"
#include "lower/runtime/vector/sigmoids.h"
#include "lower/runtime/vector/sine.h"
#include "lower/runtime/vector/wide_angles.h"
#include "lower/runtime/vector/wide_erf.h"
#include "lower/runtime/vector/wide_power.h"
#include "lower/runtime/vector/wide_totals.h"
