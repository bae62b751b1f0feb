// Lowering, from a function of primitives to a plan and its kernels.
#pragma once

#include "lower/plan/planner.h"

typedef struct sp_lowering {
  sp_arena *arena;
  sp_function *f;  // From sp_decompose_to_run.
  int64_t (*kernel_scratch)(const sp_kernel *kernel);
  sp_compile_options options;
  bool has_vnni;
  sp_graph graph, setup;
  sp_fusion fusion;
  sp_planner planner;
  // The bodies of branches and loops, at any depth, go through each pass after it does. They share
  // its plan.
  struct sp_lowering *next, *last, *whole;
  int bodies, groups;
} sp_lowering;

// Runs every pass.
void sp_lower(sp_lowering *l);
// Runs the passes up to the one named, and writes what that leaves. NULL names the one for kernels.
void sp_lower_and_print(sp_lowering *l, const char *last_pass, sp_text *text);
// Plans `l->setup`, which has already been through the passes up to hoisting.
void sp_lower_setup(const sp_lowering *l, sp_lowering *setup);
