// The workspace that a program keeps between runs, so that a run allocates nothing.
#pragma once

#include <stdatomic.h>

#include "base/context.h"

typedef struct sp_workspace sp_workspace;
// Starts as NULL. Runs on several threads may share one: a run that finds it taken allocates.
typedef _Atomic(sp_workspace *) sp_spare_workspace;

// Returns at least `bytes`, and sets `taken` for sp_return_workspace. Fails if there is no memory.
void *sp_take_workspace(sp_context *context, sp_spare_workspace *spare, size_t bytes,
                        sp_workspace **taken);
// Call it at the end of every run, with NULL if the run took none. A large workspace is released
// once several runs in a row have used little of it.
void sp_return_workspace(sp_context *context, sp_spare_workspace *spare, sp_workspace *taken);
void sp_free_workspace(sp_context *context, sp_spare_workspace *spare);

// Memory that is streamed otherwise misses the TLB once for every 4 KiB. Call it before the first
// write.
void sp_ask_for_huge_pages(void *memory, size_t bytes);
