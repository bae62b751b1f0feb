// Calls what `symprim lower concat_grad.prim -o concat_grad.c` wrote. It needs no symprim.
#include <stdio.h>
#include <stdlib.h>

#include "concat_grad.h"

int main(void) {
  float dy[21], da[6], db[3], dc[12];
  for (int i = 0; i < 21; i++) dy[i] = (float)i;
  concat_grad_tensor inputs[] = {{{2, 3}, dy}, {{1, 3}, dy}, {{4, 3}, dy}, {{7, 3}, dy}};
  concat_grad_tensor results[] = {{.data = da}, {.data = db}, {.data = dc}};
  concat_grad_call call = {.inputs = inputs, .results = results};
  int failed = concat_grad_shapes(&call);
  call.workspace = malloc(call.workspace_size + 1);
  failed = failed || concat_grad_run(&call);
  if (failed) fprintf(stderr, "%s\n", call.error);
  if (!failed) printf("dc has %d rows and starts at %g\n", (int)results[2].shape[0], dc[0]);
  free(call.workspace);
  return failed;
}
