// The runtime for one vector extension. The build compiles this once for each, with VARIANT set.
#include "lower/backend/prebuilt.h"
#include "lower/runtime/execute.h"
#include "lower/runtime/routines/cascade.h"
#include "lower/runtime/routines/chain.h"
#include "lower/runtime/routines/contraction.h"
#include "lower/runtime/routines/control.h"
#include "lower/runtime/routines/index_reading.h"
#include "lower/runtime/routines/kernel.h"
#include "lower/runtime/routines/nonzero.h"
#include "lower/runtime/routines/opaque.h"
#include "lower/runtime/routines/scan.h"
#include "lower/runtime/routines/scatter.h"
#include "lower/runtime/routines/sort.h"
#include "lower/runtime/routines/winograd.h"

extern const sp_handlers SP_OF_VARIANT(sp_handlers);

#define X(constant, name) [ROUTINE_##constant] = run_##name,
const sp_prebuilt SP_OF_VARIANT(sp_prebuilt) = {.execute = execute_plan,
                                                .format_message = format_message,
                                                .routines = {SP_ROUTINES(X)},
                                                .pack_panels = pack_panels,
                                                .transform_filters = transform_filters,
                                                .handlers = &SP_OF_VARIANT(sp_handlers)};
