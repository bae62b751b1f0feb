// A trial as files: its programs, its tensors, and the layout of ONNX's backend tests.
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test.h"

static bool save_program(const invocation *call, const test_case *c, const sp_function *function,
                         const char *path, bool *is_noted) {
  sp_error error;
  sp_function_save(function, path);
  sp_status status = sp_context_take_error(call->context, &error);
  if (status == SP_ERROR_UNSUPPORTED) {
    unlink(path);  // An earlier run's would be another program.
    if (!*is_noted) {
      clear_progress();
      fprintf(stderr, "symprim: note: %s has no %s: %s\n", c->name, strrchr(path, '/') + 1,
              error.message);
    }
    *is_noted = true;
  } else if (status != SP_OK && status != SP_ERROR_CANCELLED) {
    input_error("%s", error.message);
  }
  return status == SP_OK || status == SP_ERROR_UNSUPPORTED;
}

bool save_programs(const invocation *call, const test_case *c, const sp_function *function,
                   const char *folder, unsigned *noted) {
  static const char *const endings[] = {"prim", "onnx", "mlir"};
  bool is_saved = make_folders(folder) == EXIT_DONE;
  for (size_t i = 0; is_saved && i < sizeof endings / sizeof *endings; i++) {
    char *path = format_text("%s/model.%s", folder, endings[i]);
    bool is_noted = *noted >> i & 1;
    is_saved = save_program(call, c, function, path, &is_noted);
    *noted |= (unsigned)is_noted << i;
    free(path);
  }
  return is_saved;
}

bool save_tensors(const invocation *call, const sp_tensor *tensors, int count, const char *folder,
                  const char *stem, const char *ending) {
  for (int i = 0; i < count; i++) {
    char *path = format_text("%s/%s_%d.%s", folder, stem, i, ending);
    sp_tensor_save(call->context, &tensors[i], path);
    free(path);
    if (finish(call) != EXIT_DONE) return false;
  }
  return true;
}

// ---- ONNX's layout

static void remove_tensors(const char *folder, const char *stem) {
  for (int i = 0, is_there = true; is_there; i++) {
    char *path = format_text("%s/%s_%d.pb", folder, stem, i);
    is_there = unlink(path) == 0;
    free(path);
  }
}

// Those of an earlier run would not fit the new model. Any other file stays.
static void remove_data_sets(const char *folder) {
  for (int i = 0, is_there = true; is_there; i++) {
    char *data_set = format_text("%s/test_data_set_%d", folder, i);
    remove_tensors(data_set, "input");
    remove_tensors(data_set, "output");
    is_there = rmdir(data_set) == 0 || errno == ENOTEMPTY;
    free(data_set);
  }
}

// ONNX's runner makes a method of the folder's name, which must start with "test_".
static char *folder_for(const invocation *call, const test_case *c, const sp_trial *trial,
                        test_folders *folders) {
  const char *slash = strrchr(c->name, '/');
  char *label = format_text("%s", slash ? slash + 1 : c->name), *dot = strrchr(label, '.');
  if (dot) *dot = '\0';
  for (char *at = label; *at; at++) *at = isalnum((unsigned char)*at) ? *at : '_';
  int ordinal = trial->is_shrunk                     ? ++folders->shrunk_folders
                : strcmp(trial->form, "static") == 0 ? ++folders->static_folders
                                                     : 1;
  char *folder = format_text(ordinal > 1 ? "%s/test_%s_%s_%d" : "%s/test_%s_%s",
                             last_option(call, OPTION_OUTPUT), label,
                             trial->is_shrunk ? "smallest" : trial->form, ordinal);
  free(label);
  return folder;
}

// The runner's own absolute tolerance, 1e-7, is too little for a sum whose terms cancel.
static bool save_tolerance(test_folders *folders, const sp_trial *trial) {
  for (int i = 0; i < sp_function_result_count(trial->function); i++) {
    if (trial->tolerances[i] > folders->tolerance) folders->tolerance = trial->tolerances[i];
  }
  char *path = format_text("%s/data.json", folders->folder);
  FILE *file = fopen(path, "w");
  if (file) fprintf(file, "{\"atol\": %.3g}\n", folders->tolerance);
  bool is_saved = file && fclose(file) == 0;
  if (!is_saved) input_error("cannot write '%s': %s", path, strerror(errno));
  free(path);
  return is_saved;
}

bool save_trial(const invocation *call, const test_case *c, const sp_trial *trial,
                test_folders *folders, unsigned *noted) {
  if (trial->function_number != folders->function_number || trial->is_shrunk) {
    free(folders->folder);
    folders->folder = folder_for(call, c, trial, folders);
    folders->function_number = trial->function_number;
    folders->data_sets = 0;
    folders->tolerance = 0;
    remove_data_sets(folders->folder);
    if (!save_programs(call, c, trial->function, folders->folder, noted)) return false;
  }
  char *data_set = format_text("%s/test_data_set_%d", folders->folder, folders->data_sets++);
  const int inputs = sp_function_parameter_count(trial->function),
            results = sp_function_result_count(trial->function);
  bool is_saved = make_folders(data_set) == EXIT_DONE &&
                  save_tensors(call, trial->inputs, inputs, data_set, "input", "pb") &&
                  save_tensors(call, trial->results, results, data_set, "output", "pb") &&
                  save_tolerance(folders, trial);
  free(data_set);
  return is_saved;
}
