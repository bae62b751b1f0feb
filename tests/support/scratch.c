#include "tests/support/scratch.h"

#include <ftw.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static char folder[] = "/tmp/symprim-test-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *at) {
  return remove(path);
}

static void remove_folder(void) { nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

const char *scratch_folder(void) {
  static bool exists;
  if (!exists && (!mkdtemp(folder) || atexit(remove_folder) != 0)) {
    perror(folder);
    abort();
  }
  exists = true;
  return folder;
}
