// Another back end, as a command that is run once for each trial.
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "test.h"

// The shell's statuses, and the one by which Automake and Meson know a skipped test.
enum { STATUS_SKIPPED = 77, STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127, STATUS_SIGNAL = 128 };
enum { LONGEST_LOG_LINE = 300, LOG_TAIL_BYTES = 1 << 16 };

// ---- Signals. The command has a process group of its own, so that a hang can be killed with all
// its children. Ctrl-C then does not reach it, and so is passed on.

static volatile sig_atomic_t caught_signal;

static void catch_signal(int number) { caught_signal = number; }
bool is_interrupted(void) { return caught_signal != 0; }

static void catch_signals(void) {
  static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
    if (signal(numbers[i], catch_signal) == SIG_IGN) signal(numbers[i], SIG_IGN);
  }
  signal(SIGCHLD, SIG_DFL);  // If it is ignored, there is no status to read.
}

void end_if_interrupted(void) {
  if (!caught_signal) return;
  fflush(stdout);
  signal(caught_signal, SIG_DFL);
  raise(caught_signal);
}

// ---- The temporary folder

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  remove(path);
  return 0;
}

static void remove_tree(const char *path) {
  enum { OPEN_FOLDERS = 16 };
  if (path) nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

bool open_back_end(back_end *b) {
  const char *temporary = getenv("TMPDIR");
  char *root = format_text("%s/symprim-test-XXXXXX", temporary && *temporary ? temporary : "/tmp");
  catch_signals();
  // The command may change its working folder, so it gets whole paths.
  b->root = mkdtemp(root) ? realpath(root, NULL) : NULL;
  if (!b->root) input_error("cannot create '%s': %s", root, strerror(errno));
  free(root);
  return b->root != NULL;
}

static void forget_last_trial(back_end *b) {
  for (int i = 0; i < b->result_count; i++) sp_tensor_free(b->call->context, &b->results[i]);
  free(b->results);
  free(b->detail);
  b->results = NULL;
  b->detail = NULL;
  b->result_count = 0;
}

void close_back_end(back_end *b) {
  forget_last_trial(b);
  remove_tree(b->root);
  free(b->root);
  free(b->folder);
}

// Each function has a folder of its own, where the command may keep what it compiled.
static bool write_trial(back_end *b, const test_case *c, const sp_trial *trial, unsigned *noted) {
  if (trial->function_number != b->function_number) {
    remove_tree(b->folder);
    free(b->folder);
    b->folder = format_text("%s/%d", b->root, b->folder_count++);
    b->function_number = trial->function_number;
    if (!save_programs(b->call, c, trial->function, b->folder, noted)) return false;
  }
  return save_tensors(b->call, trial->inputs, sp_function_parameter_count(trial->function),
                      b->folder, "input", "npy");
}

// ---- The process

// The shell reads the command. The two folders are its arguments, and so need no quotes.
static int spawn(const back_end *b, const char *out, const char *log, pid_t *child) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (!b->shows_output)
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log, O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  char *script = format_text("%s \"$@\"", b->command);
  const char *arguments[] = {"sh", "-c", script, "sh", b->folder, out, NULL};
  int code = posix_spawn(child, "/bin/sh", &actions, &attributes, (char **)arguments, environ);
  free(script);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return code;
}

// False if it had to be killed.
static bool wait_for(const back_end *b, pid_t child, int *status) {
  enum { NANOSECONDS_BETWEEN_POLLS = 1000000 };
  const double deadline = seconds_now() + (double)b->timeout;
  while (waitpid(child, status, WNOHANG) == 0) {
    if (is_interrupted() || seconds_now() > deadline) {
      kill(-child, SIGKILL);
      waitpid(child, status, 0);
      return false;
    }
    nanosleep(&(struct timespec){0, NANOSECONDS_BETWEEN_POLLS}, NULL);
  }
  return true;
}

// The last line that is not blank, where a program says why it stops.
static char *last_words(const char *log) {
  char *line = NULL, *last = format_text("%s", "");
  size_t capacity = 0;
  FILE *file = fopen(log, "r");
  if (file) fseek(file, -LOG_TAIL_BYTES, SEEK_END);
  while (file && getline(&line, &capacity, file) >= 0) {
    char *start = line + strspn(line, " \t\r\n");
    if (!*start) continue;
    start[strcspn(start, "\r\n")] = '\0';
    free(last);
    last = format_text(": %.*s", LONGEST_LOG_LINE, start);
  }
  for (char *at = last; *at; at++) {
    if ((unsigned char)*at < ' ') *at = ' ';
  }
  if (file) fclose(file);
  free(line);
  return last;
}

static sp_outcome conclude(back_end *b, sp_outcome outcome, char *what, const char *log) {
  char *said = last_words(log);
  b->detail = format_text("%s%s", what, said);
  free(said);
  free(what);
  return outcome;
}

static sp_outcome read_results(back_end *b, int count, const char *out, const char *log) {
  b->results = allocate((size_t)count, sizeof(sp_tensor));
  b->result_count = count;
  for (int i = 0; i <= count; i++) {
    char *path = format_text("%s/%d.npy", out, i);
    bool is_there = access(path, F_OK) == 0;
    if (is_there && i < count) sp_tensor_load(b->call->context, path, &b->results[i]);
    free(path);
    sp_error error;
    if (sp_context_take_error(b->call->context, &error) != SP_OK)
      return conclude(b, SP_OUTCOME_FAILED, format_text("%s", error.message), log);
    if (!is_there && i < count)
      return conclude(b, SP_OUTCOME_SILENT, format_text("it wrote no %d.npy", i), log);
    if (is_there && i == count)
      return conclude(b, SP_OUTCOME_FAILED, format_text("it wrote %d.npy, one result too many", i),
                      log);
  }
  return SP_OUTCOME_PASSED;
}

static sp_outcome give_up(back_end *b) {
  b->is_broken = true;
  return SP_OUTCOME_SKIPPED;
}

static sp_outcome run_command_once(back_end *b, int result_count, const char *out,
                                   const char *log) {
  pid_t child;
  int status = 0, code = spawn(b, out, log, &child);
  if (code) {
    input_error("cannot start /bin/sh: %s", strerror(code));
    return give_up(b);
  }
  if (!wait_for(b, child, &status))
    return conclude(b, SP_OUTCOME_HUNG, format_text("no end within %lld s", (long long)b->timeout),
                    log);
  code = WIFSIGNALED(status) ? STATUS_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
  if (code == 0) return read_results(b, result_count, out, log);
  if (code == STATUS_SKIPPED)
    return conclude(b, SP_OUTCOME_SKIPPED, format_text("not supported"), log);
  if (code > STATUS_SIGNAL && code - STATUS_SIGNAL < NSIG) {
    return conclude(
        b, SP_OUTCOME_CRASHED,
        format_text("signal %d (%s)", code - STATUS_SIGNAL, strsignal(code - STATUS_SIGNAL)), log);
  }
  conclude(b, SP_OUTCOME_CRASHED, format_text("exit status %d", code), log);
  if (b->has_started || (code != STATUS_CANNOT_RUN && code != STATUS_NOT_FOUND))
    return SP_OUTCOME_CRASHED;
  input_error("cannot run '%s': %s", b->command, b->detail);
  return give_up(b);
}

sp_outcome run_back_end(back_end *b, const test_case *c, const sp_trial *trial, unsigned *noted) {
  forget_last_trial(b);
  char *out = format_text("%s/out", b->root), *log = format_text("%s/log", b->root);
  remove_tree(out);
  remove(log);
  fflush(stdout);
  sp_outcome outcome =
      write_trial(b, c, trial, noted) && make_folders(out) == EXIT_DONE
          ? run_command_once(b, sp_function_result_count(trial->function), out, log)
          : give_up(b);
  b->has_started = true;
  free(out);
  free(log);
  return outcome;
}
