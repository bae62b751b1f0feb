// What the fuzz targets share. A target defines fuzz_one, and aborts on a finding.
#pragma once

#include "symprim/lower.h"

// The context's allocator has a cap, and everything must be freed on return. `bytes` has no NUL
// after it.
void fuzz_one(sp_context *context, const char *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

// Aborts, showing the context's error and `detail`, unless `holds`.
void require(sp_context *context, bool holds, const char *claim, const char *detail);
// For a step that may only fail for lack of memory or at a limit. Returns `is_done`.
bool require_done(sp_context *context, bool is_done, const char *claim, const char *detail);

// Writes a file that lasts until the next call, and returns its path.
const char *scratch_file(const char *name, const void *bytes, size_t size);
const char *scratch_path(const char *name);

// Bit for bit, but for the sign and payload of NaN.
bool same_tensor(sp_context *context, const sp_tensor *a, const sp_tensor *b);
