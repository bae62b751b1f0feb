// The runtime and the interpreter's handlers, which the library holds once for each vector
// extension.
#pragma once

#include "lower/backend/interpreter/machine.h"
#include "lower/host/cpu.h"
#include "lower/runtime/worker.h"

typedef struct {
  int (*execute)(sp_plan_run *run);
  void (*format_message)(const sp_plan_run *run, int message, char *text, i64 capacity);
  sp_routine *routines[ROUTINE_COUNT];
  void (*pack_panels)(char *to, i64 stride, const sp_scattered_block *block);
  void (*transform_filters)(char *to, const sp_filters *filters, i64 first_panel, i64 end_panel);
  const sp_handlers *handlers;
} sp_prebuilt;

const sp_prebuilt *sp_prebuilt_for(sp_extension extension);
