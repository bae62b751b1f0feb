// Whole files, in and out.
#pragma once

#include "base/arena.h"

typedef struct {
  const void *data;
  size_t size;
} sp_bytes;

// Reads at most `limit` bytes, and puts a NUL after them.
sp_bytes sp_read_file(sp_arena *arena, const char *path, size_t limit);
void sp_read_file_part(sp_context *context, const char *path, int64_t offset, void *into,
                       size_t size);
int64_t sp_file_size(sp_context *context, const char *path);

// Whether it is a device, a pipe or an open descriptor such as /dev/stdout, and so has no folder.
bool sp_is_stream(const char *path);

typedef struct {
  const char *path;
  const sp_bytes *parts;
  int count;
} sp_file;

// Writes each file under a temporary name, and renames them only once all are whole. So a full disk
// leaves the old ones, and never an old program beside new weights. One with no path is left out.
void sp_write_files(sp_arena *arena, const sp_file *files, int count);
static inline void sp_write_file(sp_arena *arena, const char *path, const sp_bytes *parts,
                                 int count) {
  sp_write_files(arena, &(sp_file){path, parts, count}, 1);
}

const char *sp_folder_of(sp_arena *arena, const char *path);
const char *sp_file_name_of(const char *path);
// The path without its last `.ending`.
const char *sp_stem_of(sp_arena *arena, const char *path);
bool sp_ends_with(const char *text, const char *ending);
// The file `name` in the folder of the file `owner`, which is "" for none and the working folder.
// Once links are followed, it must be a regular file in that folder, or in the one that the owner's
// own link leads to, as in a cache whose files are all links into one store.
const char *sp_path_beside(sp_arena *arena, const char *owner, const char *name);
