// Every vector function.
#pragma once

#include "lower/runtime/vector/functions.h"
#include "lower/runtime/vector/gather.h"
#include "lower/runtime/vector/sine.h"
#include "lower/runtime/vector/wide_totals.h"
