#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cancel.h"
#include "base/text.h"

static _Noreturn void fail_io(sp_context *context, const char *verb, const char *path, int code) {
  sp_fail(context, SP_ERROR_IO, "cannot %s '%s': %s", verb, path,
          code ? strerror(code) : "the file ends too soon");
}

enum { MOST_LINKS = 40, NO_DESCRIPTOR = -1 };

// Whether the path's first `length` bytes name the folder of this process's descriptors.
static bool lists_descriptors(const char *path, int length) {
  char folder[PATH_MAX + 1], resolved[PATH_MAX], own[PATH_MAX];
  snprintf(folder, sizeof folder, "%.*s.", length, path);
  return realpath(folder, resolved) && realpath("/proc/self/fd", own) && strcmp(resolved, own) == 0;
}

// Follows links to the file that `path` means, which need not exist yet. If they lead to an open
// descriptor, as /dev/stdout does, returns it: opening that anew would lose its offset and flags.
static int follow_links(const char *path, char target[PATH_MAX]) {
  snprintf(target, PATH_MAX, "%s", path);
  for (int i = 0; i < MOST_LINKS; i++) {
    char link[PATH_MAX];
    ssize_t length = readlink(target, link, sizeof link);
    if (length <= 0) break;
    size_t folder = (size_t)(sp_file_name_of(target) - target);
    if (lists_descriptors(target, (int)folder)) return (int)strtol(target + folder, NULL, 10);
    if (*link == '/') folder = 0;
    if (folder + (size_t)length >= PATH_MAX) break;
    *(char *)mempcpy(target + folder, link, (size_t)length) = '\0';
  }
  return NO_DESCRIPTOR;
}

bool sp_is_stream(const char *path) {
  char target[PATH_MAX];
  struct stat status;
  return follow_links(path, target) != NO_DESCRIPTOR ||
         (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

static int open_stream(const char *path, int flags) {
  char target[PATH_MAX];
  int descriptor = follow_links(path, target);
  return descriptor == NO_DESCRIPTOR ? open(path, flags | O_CLOEXEC | O_NOCTTY)
                                     : fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
}

// After a read or write that failed: whether to try again. The host's descriptor may not block.
static bool may_retry(int file, short event) {
  if (errno != EAGAIN) return errno == EINTR;
  poll(&(struct pollfd){file, event}, 1, -1);
  return true;
}

int64_t sp_file_size(sp_context *context, const char *path) {
  struct stat status;
  if (stat(path, &status) != 0) fail_io(context, "read", path, errno);
  if (S_ISDIR(status.st_mode)) fail_io(context, "read", path, EISDIR);
  return S_ISREG(status.st_mode) ? status.st_size : -1;
}

void sp_read_file_part(sp_context *context, const char *path, int64_t offset, void *into,
                       size_t size) {
  FILE *file = fopen(path, "rbe");
  if (!file) fail_io(context, "read", path, errno);
  bool whole = fseeko(file, offset, SEEK_SET) == 0 && fread(into, 1, size, file) == size;
  int code = feof(file) ? 0 : errno;
  fclose(file);
  if (!whole) fail_io(context, "read", path, code);
}

static _Noreturn void fail_too_large(sp_context *context, const char *path, size_t limit) {
  sp_fail(context, SP_ERROR_LIMIT, "'%s' is past the file size limit of %zu bytes", path, limit);
}

// For pipes, whose size is not known beforehand.
static sp_bytes read_stream(sp_arena *arena, const char *path, size_t limit) {
  int file = open_stream(path, O_RDONLY);
  if (file < 0) fail_io(arena->context, "read", path, errno);
  sp_guard guard;
  if (SP_FAILED(arena->context, &guard)) {
    close(file);
    sp_fail_again(arena->context);
  }
  sp_text text = {arena};
  char block[4096];
  for (ssize_t size; (size = read(file, block, sizeof block)) != 0;) {
    if (size < 0 && !may_retry(file, POLLIN)) fail_io(arena->context, "read", path, errno);
    if (size > 0) sp_write_bytes(&text, block, (size_t)size);
    if (text.length > limit) fail_too_large(arena->context, path, limit);
    sp_stop_if_cancelled(arena->context);
  }
  sp_leave(arena->context);
  close(file);
  return (sp_bytes){sp_text_string(&text), text.length};
}

sp_bytes sp_read_file(sp_arena *arena, const char *path, size_t limit) {
  int64_t size = sp_file_size(arena->context, path);
  if (size < 0) return read_stream(arena, path, limit);
  if ((uint64_t)size > limit) fail_too_large(arena->context, path, limit);
  char *data = SP_NEW(arena, char, size + 1);
  sp_read_file_part(arena->context, path, 0, data, (size_t)size);
  return (sp_bytes){data, (size_t)size};
}

// Closes the file. Returns 0 or an errno.
static int write_parts(int file, const sp_bytes *parts, int count) {
  int code = 0;
  for (int i = 0; i < count && !code; i++) {
    for (size_t done = 0; done < parts[i].size && !code;) {
      ssize_t written = write(file, (const char *)parts[i].data + done, parts[i].size - done);
      if (written >= 0) done += (size_t)written;
      if (written < 0 && !may_retry(file, POLLOUT)) code = errno;
    }
  }
  return close(file) != 0 && !code ? errno : code;
}

// `temporary` is NULL unless it exists.
typedef struct {
  const char *temporary, *target;
} draft;

static int create_draft(sp_arena *arena, draft *d, const char *target, mode_t mode) {
  d->target = sp_arena_string(arena, target);
  for (int attempt = 0;; attempt++) {
    const char *name = sp_format(arena, "%s.%d.%d.part", target, (int)getpid(), attempt);
    int file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file >= 0) d->temporary = name;
    if (file >= 0 || errno != EEXIST) return file;
  }
}

// A stream must not be replaced, so it is written directly.
static int open_draft(sp_arena *arena, draft *d, const char *path) {
  struct stat status;
  char target[PATH_MAX];
  bool exists = stat(path, &status) == 0;
  if (!exists && errno != ENOENT) return -1;
  if (follow_links(path, target) != NO_DESCRIPTOR || (exists && !S_ISREG(status.st_mode)))
    return open_stream(path, O_WRONLY);
  return create_draft(arena, d, target, exists ? status.st_mode & 0777 : 0666);
}

static void write_draft(sp_arena *arena, draft *d, const sp_file *file) {
  const char *path = file->path;
  int opened = open_draft(arena, d, path);
  int code = opened < 0 ? errno : write_parts(opened, file->parts, file->count);
  if (code) fail_io(arena->context, "write", path, code);
}

void sp_write_files(sp_arena *arena, const sp_file *files, int count) {
  draft *drafts = SP_NEW(arena, draft, count);
  sp_guard guard;
  if (SP_FAILED(arena->context, &guard)) {
    for (int i = 0; i < count; i++) {
      if (drafts[i].temporary) unlink(drafts[i].temporary);
    }
    sp_fail_again(arena->context);
  }
  for (int i = 0; i < count; i++) {
    if (files[i].path) write_draft(arena, &drafts[i], &files[i]);
  }
  for (int i = 0; i < count; i++) {
    if (drafts[i].temporary && rename(drafts[i].temporary, drafts[i].target) != 0)
      fail_io(arena->context, "write", files[i].path, errno);
    drafts[i].temporary = NULL;
  }
  sp_leave(arena->context);
}

const char *sp_file_name_of(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

const char *sp_folder_of(sp_arena *arena, const char *path) {
  size_t length = (size_t)(sp_file_name_of(path) - path);
  return length ? sp_arena_text(arena, path, length) : ".";
}

const char *sp_stem_of(sp_arena *arena, const char *path) {
  const char *dot = strrchr(sp_file_name_of(path), '.');
  return dot ? sp_arena_text(arena, path, (size_t)(dot - path)) : path;
}

bool sp_ends_with(const char *text, const char *ending) {
  size_t length = strlen(text), tail = strlen(ending);
  return length >= tail && strcmp(text + length - tail, ending) == 0;
}

static bool lies_in(const char *resolved, const char *folder) {
  char root[PATH_MAX];
  if (!realpath(folder, root)) return false;
  size_t length = root[1] ? strlen(root) : 0;
  return strncmp(resolved, root, length) == 0 && resolved[length] == '/';
}

const char *sp_path_beside(sp_arena *arena, const char *owner, const char *name) {
  char resolved[PATH_MAX], real_owner[PATH_MAX];
  const char *folder = sp_folder_of(arena, owner);
  if (*name != '/') {
    const char *path =
        sp_format(arena, "%s%s%s", folder, sp_ends_with(folder, "/") ? "" : "/", name);
    if (!realpath(path, resolved)) fail_io(arena->context, "read", path, errno);
    bool is_inside =
        lies_in(resolved, folder) ||
        (realpath(owner, real_owner) && lies_in(resolved, sp_folder_of(arena, real_owner)));
    if (is_inside && sp_file_size(arena->context, resolved) >= 0)
      return sp_arena_string(arena, resolved);
  }
  sp_fail(arena->context, SP_ERROR_INVALID, "'%s' is not a file inside the folder '%s'", name,
          folder);
}
