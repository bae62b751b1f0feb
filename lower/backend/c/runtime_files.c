// The runtime's files, with their includes written out in place.
#include <string.h>

#include "lower/backend/c/source.h"

const char *sp_runtime_text(const char *path) {
  const sp_runtime_file *file = sp_runtime_files;
  while (file->path && !sp_same_text(file->path, path)) file++;
  return file->text;
}

void sp_include(sp_c_source *source, const char *path) {
  static const char directive[] = "#include \"lower/runtime/";
  sp_arena *arena = source->text.arena;
  if (sp_map_get_name(&source->included, path)) return;
  sp_map_set_name(arena, &source->included, path, source);
  const char *text = sp_runtime_text(path);
  for (const char *at; (at = strstr(text, directive));) {
    const char *name = at + strlen(directive), *end = strchr(name, '"');
    sp_write_bytes(&source->text, text, (size_t)(at - text));
    sp_include(source, sp_arena_text(arena, name, (size_t)(end - name)));
    text = end + 1;
  }
  sp_write(&source->text, text);
}
