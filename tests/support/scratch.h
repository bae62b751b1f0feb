#pragma once

// A new folder for this process, which goes with all that it holds when the process exits.
const char *scratch_folder(void);
