#include "lower/host/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/cancel.h"
#include "base/file.h"
#include "base/text.h"

static const char default_path[] = "/usr/bin:/bin";

static const char *search_path(void) {
  const char *path = secure_getenv("PATH");
  return path && *path ? path : default_path;
}

static bool is_program(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

const char *sp_find_program(sp_arena *arena, const char *name) {
  if (strchr(name, '/')) return is_program(name) ? name : NULL;
  char *folders = sp_arena_string(arena, search_path());
  for (const char *folder; (folder = strsep(&folders, ":"));) {
    const char *path = sp_format(arena, "%s/%s", folder, name);
    if (*folder && is_program(path)) return path;
  }
  return NULL;
}

// The last two make a compiler write a file of dependencies, which was meant for the host's build.
static bool is_replaced(const char *entry) {
  static const char *const names[] = {
      "PATH=", "TMPDIR=", "DEPENDENCIES_OUTPUT=", "SUNPRO_DEPENDENCIES="};
  for (int i = 0; i < SP_COUNT(names); i++) {
    if (strncmp(entry, names[i], strlen(names[i])) == 0) return true;
  }
  return false;
}

// A compiler looks for its assembler and linker on PATH, which the host's may lack.
static char **environment_for(sp_arena *arena, const char *program, const char *folder) {
  SP_ARRAY(char *) entries = {0};
  for (char **entry = environ; entry && *entry; entry++) {
    if (!is_replaced(*entry)) SP_PUSH(arena, &entries, *entry);
  }
  SP_PUSH(
      arena, &entries,
      sp_format(arena, "PATH=%s:%s:%s", search_path(), sp_folder_of(arena, program), default_path));
  SP_PUSH(arena, &entries, sp_format(arena, "TMPDIR=%s", folder));
  SP_PUSH(arena, &entries, NULL);
  return entries.items;
}

// The child gets none of the host's descriptors, ignored signals or blocked ones. Returns an errno.
static int spawn(pid_t *child, const char **arguments, char **environment, const char *log,
                 bool in_own_group) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_APPEND,
                                   0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 34
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
#endif
  sigset_t all, none;
  sigfillset(&all);
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, (short)(POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK |
                                                (in_own_group ? POSIX_SPAWN_SETPGROUP : 0)));
  int code = posix_spawn(child, arguments[0], &actions, &attributes, (char *const *)arguments,
                         environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return code;
}

// A host that ignores SIGCHLD, or reaps every child, leaves no status to read. That gives 0.
static int wait_for(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

// Waits for the first of the children. If the context is cancelled it kills them all.
static int wait_or_cancel(sp_context *context, const pid_t *children, int count) {
  enum { NANOSECONDS_BETWEEN_POLLS = 1000000 };
  int status = 0;
  while (waitpid(children[0], &status, WNOHANG) == 0) {
    if (sp_is_cancelled(&context->cancel)) {
      for (int i = 0; i < count; i++) kill(-children[i], SIGKILL);
      for (int i = 0; i < count; i++) wait_for(children[i]);
      sp_fail_cancelled(context);
    }
    nanosleep(&(struct timespec){0, NANOSECONDS_BETWEEN_POLLS}, NULL);
  }
  return status;
}

static sp_exit exit_of(sp_arena *arena, int status) {
  enum { SHELLS_SIGNAL_BASE = 128 };  // A script reports its killed child by a status above this.
  if (WIFSIGNALED(status))
    return (sp_exit){sp_format(arena, "was killed by signal %d", WTERMSIG(status)), true};
  if (!WEXITSTATUS(status)) return (sp_exit){0};
  return (sp_exit){sp_format(arena, "failed with status %d", WEXITSTATUS(status)),
                   WEXITSTATUS(status) > SHELLS_SIGNAL_BASE};
}

// Where the host can cancel, a program gets a process group, so that its children can be killed
// too. Elsewhere it stays in the host's, so that Ctrl-C ends both. Nothing is allocated while one
// runs, since a failure would leave it behind.
sp_exit sp_run_programs(sp_arena *arena, const char ***commands, int count, const char *folder,
                        const char *log) {
  const bool can_cancel = arena->context->cancel.cancelled != NULL;
  char **environment = environment_for(arena, commands[0][0], folder);
  pid_t *children = SP_NEW(arena, pid_t, count);
  int started = 0, code = 0, first_failure = 0;
  for (; started < count; started++) {
    code = spawn(&children[started], commands[started], environment, log, can_cancel);
    if (code) break;
  }
  for (int i = 0; i < started; i++) {
    const int status = can_cancel ? wait_or_cancel(arena->context, children + i, started - i)
                                  : wait_for(children[i]);
    if (!first_failure) first_failure = status;
  }
  if (code) return (sp_exit){sp_format(arena, "could not start: %s", strerror(code))};
  return exit_of(arena, first_failure);
}
