// `symprim test`: sweeps of a file or of the catalogue, in symprim's back ends or another.
// See docs/guides/back-ends.md.
#pragma once

#include <stdio.h>

#include "cli.h"

#define ALL_OPS "all"

// A function to sweep.
typedef struct {
  char *name;  // The file's, or one that --op takes, such as "softmax" or "softmax:2".
  sp_function *function;
  sp_tensor *inputs;  // NULL if they are drawn.
} test_case;

// ---- catalogue.c

typedef struct {
  const char *path, *text;
} case_file;

extern const case_file case_files[];  // Ends with a NULL path. The build makes it.

typedef struct {
  char *op;
  int number;  // 0 for the op's example, and then each known input in turn.
} case_id;

typedef struct {
  int count;
  case_id *items;
} case_ids;

// The cases that --op names. Each X_grad is among `all` if `with_gradients`. A failure leaves an
// error in the context.
case_ids find_cases(const invocation *call, bool with_gradients);
void free_case_ids(case_ids ids);
test_case load_case(sp_context *context, case_id id);  // Its function is NULL after a failure.
void free_case(sp_context *context, test_case *c);

// ---- files.c. Those that return a bool print why they failed.

// model.prim, model.onnx and model.mlir, apart from those that cannot express the function.
// `noted` has a bit for each that this was already said of.
bool save_programs(const invocation *call, const test_case *c, const sp_function *function,
                   const char *folder, unsigned *noted);
bool save_tensors(const invocation *call, const sp_tensor *tensors, int count, const char *folder,
                  const char *stem, const char *ending);

// The folders of ONNX backend tests for one case.
typedef struct {
  char *folder;  // Of the last function.
  int function_number, data_sets, static_folders, shrunk_folders;
  double tolerance;
} test_folders;

bool save_trial(const invocation *call, const test_case *c, const sp_trial *trial,
                test_folders *folders, unsigned *noted);

// ---- back_end.c

typedef struct {
  const invocation *call;
  const char *command;
  int64_t timeout;      // In seconds.
  bool shows_output;    // Otherwise only the last line is kept, for the trial's detail.
  char *root, *folder;  // Temporary. The second holds the programs of `function_number`.
  int function_number, folder_count;
  int result_count;
  sp_tensor *results;
  char *detail;
  bool has_started;  // It has run before, so a missing program is its own fault.
  bool is_broken;    // No trial can run, and that has been said.
} back_end;

bool open_back_end(back_end *b);
sp_outcome run_back_end(back_end *b, const test_case *c, const sp_trial *trial, unsigned *noted);
void close_back_end(back_end *b);
bool is_interrupted(void);
void end_if_interrupted(void);  // By the signal that came.

// ---- junit.c

typedef struct {
  int tests, failures, errors, skipped;
} junit_counts;

typedef struct {
  FILE *stream;
  char *text;
  size_t length;
} buffer;

typedef struct {
  FILE *file;  // If NULL, the functions below do nothing.
  buffer suites, cases, notes;
  junit_counts in_all, in_suite;
  double last_time;
} junit;

bool open_junit(junit *j, const char *path);
// `repeat` is the command that repeats a failure, or NULL.
void add_junit_trial(junit *j, const char *suite, const sp_trial *trial, const char *repeat);
void end_junit_suite(junit *j, const char *suite);
bool close_junit(junit *j, const char *path);

// ---- command.c

void open_buffer(buffer *b);    // Exits if there is no memory.
char *close_buffer(buffer *b);  // The caller frees the text.
double seconds_now(void);
bool is_failure(sp_outcome outcome);
const char *outcome_word(sp_outcome outcome);
