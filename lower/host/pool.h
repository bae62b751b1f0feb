// The threads of one program. They start at its first large step.
#pragma once

#include "base/context.h"

typedef struct sp_pool sp_pool;

sp_pool *sp_new_pool(sp_context *context, int threads);
void sp_free_pool(sp_context *context, sp_pool *pool);
// Calls work(job, i) for each i below `count`. The caller does whatever no thread takes, so this
// also returns in a forked child, while another run holds the pool, and if no thread could start.
void sp_pool_run(sp_pool *pool, int count, void (*work)(void *job, int i), void *job);
