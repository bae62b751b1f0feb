// An entry is a shared library followed by a hash of it and of its key. The cache only ever saves
// time: if it cannot be trusted, read or written, the code is compiled and loaded from memory.
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/table.h"
#include "base/text.h"
#include "lower/backend/c/jit.h"
#include "lower/host/process.h"

enum { KEY_DIGITS = 32, PRUNE_EVERY = 16, SECONDS_TO_ABANDON = 3600 };

static const char *setting(const char *name) {
  const char *value = secure_getenv(name);
  return value && *value ? value : NULL;
}

// Code that someone else could have written must not be loaded.
static bool is_private(const struct stat *status) {
  return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

// The XDG Base Directory Specification says to ignore a relative path.
static const char *absolute_setting(const char *name) {
  const char *value = setting(name);
  return value && *value == '/' ? value : NULL;
}

static char *cache_path(sp_arena *arena) {
  const char *own = setting("SYMPRIM_CACHE_DIR"), *shared = absolute_setting("XDG_CACHE_HOME"),
             *home = absolute_setting("HOME");
  if (own) return sp_format(arena, "%s/", own);
  if (shared) return sp_format(arena, "%s/symprim/", shared);
  return home ? sp_format(arena, "%s/.cache/symprim/", home) : NULL;
}

static const char *open_cache(sp_arena *arena) {
  char *path = cache_path(arena);
  for (char *slash = path; slash && (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(path, 0700);
    *slash = '/';
  }
  struct stat status;
  return path && stat(path, &status) == 0 && is_private(&status) ? path : NULL;
}

// Any word may be a program, as in "ccache gcc", and a new version of it is another compiler.
static void make_key(sp_arena *arena, const char **arguments, const char *source, uint64_t key[2]) {
  sp_text text = {arena};
  for (; *arguments; arguments++) {
    const char *program = **arguments == '-' ? NULL : sp_find_program(arena, *arguments);
    struct stat status;
    if (program && stat(program, &status) == 0)
      sp_writef(&text, "%lld %lld\n", (long long)status.st_size, (long long)status.st_mtime);
    sp_writef(&text, "%s\n", *arguments);
  }
  sp_write(&text, source);
  sp_hash128(text.bytes, text.length, key);
}

static bool is_sound_entry(sp_arena *arena, const char *path, uint64_t key, sp_bytes *library) {
  struct stat status;
  uint64_t seal;
  if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode) || !is_private(&status) ||
      status.st_size <= (off_t)sizeof seal)
    return false;
  sp_guard guard;
  if (SP_FAILED(arena->context, &guard)) {
    if (arena->context->raised.status == SP_ERROR_MEMORY) sp_fail_again(arena->context);
    return false;
  }
  *library = sp_read_file(arena, path, SP_CACHE_BYTES);
  sp_leave(arena->context);
  if (library->size <= sizeof seal) return false;
  library->size -= sizeof seal;
  memcpy(&seal, (const char *)library->data + library->size, sizeof seal);
  return seal == sp_hash(library->data, library->size, key);
}

static bool store_entry(sp_arena *arena, const char *path, uint64_t key, sp_bytes library) {
  uint64_t seal = sp_hash(library.data, library.size, key);
  sp_guard guard;
  if (SP_FAILED(arena->context, &guard)) {
    if (arena->context->raised.status == SP_ERROR_MEMORY) sp_fail_again(arena->context);
    return false;
  }
  unlink(path);  // A damaged entry may be a link, which must not be written through.
  sp_write_file(arena, path, (sp_bytes[]){library, {&seal, sizeof seal}}, 2);
  SP_RETURN(arena->context, chmod(path, 0600) == 0);
}

typedef struct {
  const char *path;
  time_t used;
  int64_t size;
} entry;

static int newest_first(const void *a, const void *b) {
  time_t x = ((const entry *)a)->used, y = ((const entry *)b)->used;
  return (x < y) - (x > y);
}

void sp_prune_cache(sp_arena *arena, const char *folder, int64_t most_bytes) {
  SP_ARRAY(entry) entries = {0};
  DIR *listing = opendir(folder);
  if (!listing) return;
  sp_guard guard;
  if (SP_FAILED(arena->context, &guard)) {
    closedir(listing);
    sp_fail_again(arena->context);
  }
  for (const struct dirent *found; (found = readdir(listing));) {
    const char *name = found->d_name, *path = sp_format(arena, "%s/%s", folder, name);
    struct stat status;
    if (lstat(path, &status) != 0) continue;
    if (strspn(name, "0123456789abcdef") == KEY_DIGITS &&
        strncmp(name + KEY_DIGITS, ".so", 3) == 0) {
      SP_PUSH(arena, &entries, (entry){path, status.st_mtime, status.st_size});
    } else if (strstr(name, "symprim-work-") == name && S_ISDIR(status.st_mode) &&
               status.st_mtime < time(NULL) - SECONDS_TO_ABANDON) {
      sp_remove_work_folder(path);
    }
  }
  sp_leave(arena->context);
  closedir(listing);
  if (entries.count) qsort(entries.items, (size_t)entries.count, sizeof(entry), newest_first);
  for (int i = 0; i < entries.count; i++) {
    if ((most_bytes -= entries.items[i].size) < 0) unlink(entries.items[i].path);
  }
}

// The loader knows a library by its path, and gives back the one that it has under that path,
// though the descriptor's number may since mean another file. So the path also spells the key, in
// steps that lead nowhere: "./" for a bit that is set, and "//" for one that is not.
static void load_from_memory(sp_arena *arena, sp_bytes bytes, const uint64_t key[2],
                             sp_library *library) {
  char steps[2 * 128 + 1] = "";
  for (size_t i = 0; i < 128; i++) {
    steps[2 * i] = key[i / 64] >> i % 64 & 1 ? '.' : '/';
    steps[2 * i + 1] = '/';
  }
  int file = memfd_create("symprim-kernels", MFD_CLOEXEC);
  char path[sizeof steps + 32];
  snprintf(path, sizeof path, "/proc/self/fd/%s%d", steps, file);
  bool is_held = file >= 0 && write(file, bytes.data, bytes.size) == (ssize_t)bytes.size;
  int code = errno;
  if (is_held) library->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (file >= 0) close(file);
  if (!is_held)
    sp_fail(arena->context, SP_ERROR_IO, "cannot hold the compiled kernels: %s", strerror(code));
  if (library->handle) return;
  const char *cause = dlerror();
  if (strncmp(cause, path, strlen(path)) == 0) cause += strlen(path) + strlen(": ");
  sp_fail(arena->context, SP_ERROR_COMPILER, "cannot load the compiled kernels: %s", cause);
}

void sp_load_source(sp_arena *arena, sp_jit_source source, sp_library *library) {
  const char **arguments = sp_find_compiler(arena), *cache = open_cache(arena);
  if (!arguments) {
    sp_fail(arena->context, SP_ERROR_COMPILER,
            "no C compiler was found as '%s'; install one, set SYMPRIM_CC, or use the "
            "interpreter",
            setting("SYMPRIM_CC") ? setting("SYMPRIM_CC") : "cc");
  }
  uint64_t key[2];
  make_key(arena, arguments, source.text, key);
  const char *path = cache ? sp_format(arena, "%s%016llx%016llx.so", cache,
                                       (unsigned long long)key[0], (unsigned long long)key[1])
                           : NULL;
  sp_bytes bytes;
  bool is_cached = path && is_sound_entry(arena, path, key[0], &bytes);
  if (is_cached) {
    utimensat(AT_FDCWD, path, NULL, 0);
  } else {
    bytes = sp_run_compiler(arena, arguments, source, cache);
    if (cache && key[1] % PRUNE_EVERY == 0) sp_prune_cache(arena, cache, SP_CACHE_BYTES);
    is_cached = path && store_entry(arena, path, key[0], bytes);
  }
  if (is_cached) library->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library->handle) load_from_memory(arena, bytes, key, library);
}

void sp_unload(sp_library *library) {
  if (library->handle) dlclose(library->handle);
}
