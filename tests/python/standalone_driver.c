// Runs the standalone f.c. Standard input holds each f32 input: its count of elements, 16 dims, and
// its data, and then the weights. The arguments are the results' counts of elements, and their data
// goes to standard output.
#include <stdio.h>
#include <stdlib.h>

#include "f.h"

static void *allocate(void *user, size_t bytes) {
  (void)user;
  return malloc(bytes + 1);
}

int main(int argc, char **argv) {
  static f_tensor inputs[f_input_count], results[f_result_count];
  static f_call call = {.inputs = inputs, .results = results, .threads = 3, .allocate = allocate};
  for (f_tensor *input = inputs; input < inputs + f_input_count; input++) {
    size_t count;
    if (fread(&count, sizeof count, 1, stdin) != 1 ||
        fread(input->shape, sizeof input->shape, 1, stdin) != 1)
      return 2;
    input->data = allocate(NULL, count * sizeof(float));
    if (fread(input->data, sizeof(float), count, stdin) != count) return 2;
  }
  static _Alignas(64) char weights[1 << 16];
  call.weights = weights;
  if (fread(weights, 1, sizeof weights, stdin) == sizeof weights) return 2;
  if (argc != f_result_count + 1 || f_shapes(&call) ||
      !(call.workspace = allocate(NULL, call.workspace_size)) || f_run(&call)) {
    fprintf(stderr, "%s\n", call.error);
    return 1;
  }
  for (int i = 0; i < f_result_count; i++)
    fwrite(results[i].data, sizeof(float), strtoul(argv[i + 1], NULL, 10), stdout);
  return 0;
}
