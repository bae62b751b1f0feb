// Gives a fuzz target the files that are named as arguments, where there is no libFuzzer.
#include <stdio.h>

#include "tests/fuzz/harness.h"

int main(int count, char **paths) {
  static uint8_t bytes[1 << 20];
  for (int i = 1; i < count; i++) {
    FILE *file = fopen(paths[i], "rb");
    size_t size = file ? fread(bytes, 1, sizeof bytes, file) : 0;
    bool is_whole = file && feof(file);
    if (file) fclose(file);
    require(NULL, is_whole, "this is a file of under 1 MiB", paths[i]);
    LLVMFuzzerTestOneInput(bytes, size);
  }
  return 0;
}
