// The programs that `tests/paddle/compare.py --record` saved, with Paddle's own results.
#pragma once

#include <stdlib.h>

#include "tests/support/support.h"

// Unpacks the files whose names start with the prefix into the scratch folder.
static inline void unpack_recorded(const char *prefix) {
  const char *command =
      text_of("tar -xJf '%s/tests/paddle/recorded.tar.xz' -C '%s' --wildcards '%s*'", SOURCE_DIR,
              scratch_path(""), prefix);
  cr_assert_eq(system(command), 0, "%s", command);
}
