#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "lower/backend/c/jit.h"
#include "lower/host/cpu.h"

static bool is_program(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static const char *search_path(sp_arena *arena, const char *name) {
  if (strchr(name, '/')) return is_program(name) ? name : NULL;
  char *folders = sp_arena_string(arena, getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin");
  for (const char *folder; (folder = strsep(&folders, ":"));) {
    const char *path = sp_format(arena, "%s/%s", folder, name);
    if (*folder && is_program(path)) return path;
  }
  return NULL;
}

const char *sp_find_compiler(sp_arena *arena) {
  static const char *const usual[] = {"cc", "gcc", "clang"};
  const char *named = secure_getenv("SYMPRIM_CC"), *path = NULL;
  if (named && *named) return search_path(arena, named);
  for (int i = 0; i < SP_COUNT(usual) && !path; i++) path = search_path(arena, usual[i]);
  return path;
}

// The vector code is explicit, so -O1 loses little, and takes half the time of -O2. Without the
// second flag GCC emits no vzeroupper, and SSE code in libm or the host then runs far slower.
const char **sp_compiler_arguments(sp_arena *arena, const char *compiler) {
  static const char *const flags[] = {"-O1",
                                      "-fexpensive-optimizations",
                                      "-ffp-contract=off",
                                      "-DCONTRACTION_IS_OFF",
                                      "-fno-math-errno",
                                      "-fno-stack-protector",
                                      "-fno-asynchronous-unwind-tables",
                                      "-fPIC",
                                      "-shared",
                                      "-nostdlib",
                                      "-pipe",
                                      "-w"};
  const char **arguments = SP_NEW(arena, const char *, SP_COUNT(flags) + 16), **next = arguments;
  *next++ = compiler;
  for (int i = 0; i < SP_COUNT(flags); i++) *next++ = flags[i];
  for (const char *const *flag = sp_this_cpu()->flags; *flag; flag++) *next++ = *flag;
  return arguments;
}

void sp_remove_work_folder(const char *path) {
  DIR *folder = opendir(path);
  for (const struct dirent *entry; folder && (entry = readdir(folder));)
    unlinkat(dirfd(folder), entry->d_name, 0);
  if (folder) closedir(folder);
  rmdir(path);
}

// Returns how it went wrong, or NULL.
static const char *spawn(sp_arena *arena, const char **arguments, const char *log) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child;
  int code = posix_spawn(&child, arguments[0], &actions, NULL, (char *const *)arguments, environ),
      status = 0;
  posix_spawn_file_actions_destroy(&actions);
  if (code) return sp_format(arena, "could not start: %s", strerror(code));
  // A host that ignores SIGCHLD leaves no status to read; the output then tells.
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (WIFSIGNALED(status)) return sp_format(arena, "was killed by signal %d", WTERMSIG(status));
  return WEXITSTATUS(status) ? sp_format(arena, "failed with status %d", WEXITSTATUS(status))
                             : NULL;
}

static sp_bytes compile_in(sp_arena *arena, const char **arguments, const char *source,
                           const char *work) {
  const char *input = sp_format(arena, "%s/kernels.c", work),
             *output = sp_format(arena, "%s/kernels.so", work),
             *log = sp_format(arena, "%s/log", work);
  sp_write_file(arena, input, &(sp_bytes){source, strlen(source)}, 1);
  int count = 0;
  while (arguments[count]) count++;
  const char *files[] = {input, "-o", output, "-lm", NULL};
  const char **all = SP_NEW(arena, const char *, count + SP_COUNT(files));
  memcpy(all, arguments, (size_t)count * sizeof *all);
  memcpy(all + count, files, sizeof files);
  const char *problem = spawn(arena, all, log);
  if (!problem && access(output, R_OK) != 0) problem = "wrote no output";
  if (!problem) return sp_read_file(arena, output, SP_CACHE_BYTES);
  const char *said = access(log, R_OK) == 0 ? sp_read_file(arena, log, SP_CACHE_BYTES).data : "";
  sp_fail(arena->context, SP_ERROR_COMPILER, "the C compiler '%s' %s%s%.2000s", arguments[0],
          problem, *said ? ":\n" : "", said);
}

sp_bytes sp_run_compiler(sp_arena *arena, const char **arguments, const char *source,
                         const char *folder) {
  char *work = sp_format(arena, "%s%s/symprim-work-XXXXXX", *folder == '/' ? "" : "./", folder);
  if (!mkdtemp(work))
    sp_fail(arena->context, SP_ERROR_IO, "cannot make a folder to compile in, in '%s': %s", folder,
            strerror(errno));
  sp_guard guard;
  if (SP_FAILED(arena->context, &guard)) {
    sp_remove_work_folder(work);
    sp_fail_again(arena->context);
  }
  sp_bytes library = compile_in(arena, arguments, source, work);
  sp_leave(arena->context);
  sp_remove_work_folder(work);
  return library;
}
