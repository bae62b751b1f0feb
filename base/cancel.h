// Stopping long work when the host asks. Only the thread that called the library may poll.
#pragma once

#include "base/context.h"

static inline bool sp_is_cancelled(const sp_cancel *cancel) {
  return cancel->cancelled && cancel->cancelled(cancel->user);
}

static inline _Noreturn void sp_fail_cancelled(sp_context *context) {
  sp_fail(context, SP_ERROR_CANCELLED, "cancelled");
}

static inline void sp_stop_if_cancelled(sp_context *context) {
  if (sp_is_cancelled(&context->cancel)) sp_fail_cancelled(context);
}
