// Hands an op that symprim cannot compute back to the host.
#pragma once

#include "lower/runtime/worker.h"

static void run_opaque(const sp_worker *w, const void *record) {
  w->run->run_opaque(w->run, w, record);
}
