// The sweep behind `symprim test`: one function, in three forms and at many sizes.
#pragma once

#include "lower/api/program.h"

typedef struct {
  int count;
  sp_tensor *items;
} sp_tensors;

// What tells one trial from another. Each array has an entry for each symbol.
typedef struct {
  int64_t *sizes;
  bool *is_static;
} sp_sweep_point;

enum { SP_OUTCOME_COUNT = SP_OUTCOME_SILENT + 1 };

typedef struct {
  const sp_function *f;
  sp_sweep_options options;
  bool only_dynamic;    // With one compile, and no finite differences.
  bool differentiates;  // The programs are of the gradient function, which gives the old results
                        // too.
  sp_arena *arena;
  sp_dims symbols;
  uint64_t random;  // For drawing sizes. A trial's data depend only on the seed and its sizes.

  // programs.c. These are freed at the end.
  int64_t *pinned;  // Of `form`: a size for each symbol, or -1.
  int form_count;
  sp_function *form, *gradient;
  sp_program *forward, *reference, *exact, *tested, *interpreted;
  sp_error error;  // Why the last run was refused.

  sp_table verdicts;  // Of the trials so far, by name.
  int counts[SP_OUTCOME_COUNT];
  sp_sweep_point first[SP_OUTCOME_COUNT];  // The first trial with each outcome.
} sp_sweeper;

// ---- programs.c

void sp_sweep_build_references(sp_sweeper *s);
// Makes `form`, `tested` and `interpreted` those of the point, unless they already are.
void sp_sweep_use_form(sp_sweeper *s, sp_sweep_point point);
void sp_sweep_free_programs(sp_sweeper *s);
sp_tensor sp_sweep_tensor(sp_sweeper *s, sp_tensor like, sp_dtype dtype);  // Between guard bytes.
// `items` is NULL if the program refused the inputs; s->error then says why.
sp_tensors sp_sweep_run(sp_sweeper *s, const sp_program *program, sp_tensors inputs);

// ---- inputs.c

// Inputs for the programs. `items` is NULL if the sizes give a parameter a negative dim.
sp_tensors sp_sweep_inputs(sp_sweeper *s, const int64_t *sizes, bool *is_accepted);
bool sp_sweep_accepts(sp_sweeper *s, const int64_t *sizes);
// Gives the symbols that facts tie to others the sizes that follow, unless they are `kept`.
void sp_sweep_settle_sizes(sp_sweeper *s, int64_t *sizes, const bool *kept);
// Draws the sizes that are not static until the function accepts them. False if it never does.
bool sp_sweep_draw_sizes(sp_sweeper *s, sp_sweep_point point);
uint64_t sp_sweep_data_seed(const sp_sweeper *s, const int64_t *sizes);

// ---- judge.c

typedef struct {
  sp_outcome outcome;
  const char *detail;
} sp_verdict;

// Fills in the trial's function, tensors and verdict. If that is `known`, nothing is run again.
void sp_sweep_judge(sp_sweeper *s, sp_sweep_point point, const sp_verdict *known, sp_trial *trial);

// ---- trials.c

sp_sweep_point sp_sweep_new_point(sp_sweeper *s, const sp_sweep_point *like);  // It may be NULL.
sp_sweep_point sp_sweep_parse_point(sp_sweeper *s, const char *name);
typedef enum { SP_TRIAL_PLANNED, SP_TRIAL_PROBE, SP_TRIAL_SHRUNK } sp_trial_role;
// A probe is neither counted nor reported.
sp_outcome sp_sweep_try(sp_sweeper *s, sp_sweep_point point, sp_trial_role role);

// ---- shrink.c

void sp_sweep_shrink(sp_sweeper *s, sp_sweep_point point, sp_outcome outcome);

// ---- sweep.c

sp_status sp_sweep_forms(const sp_function *function, uint64_t seed,
                         void (*report)(void *user, const sp_trial *trial), void *user,
                         bool only_dynamic);
