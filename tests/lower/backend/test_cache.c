// The compiler and its cache, when things go wrong.
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utime.h>

#include "lower/backend/c/jit.h"
#include "lower/host/quota.h"
#include "tests/support/agreement.h"

static const char *folder;

static void use_own_cache(void) {
  setenv("SYMPRIM_CACHE_DIR", folder = scratch_path("my \"cache\" $x"), 1);
}
TestSuite(cache, .init = use_own_cache);

static sp_function *doubling(void) { return parse("%x: f32[n]", "%y = add(%x, %x); return %y"); }
static void expect_doubling_runs(void) {
  expect_run(doubling(), SP_BACKEND_NATIVE, "[1, 2]", "[2, 4]", "doubling");
}
static void expect_square_runs(void) {
  expect_run(parse("%x: f32[n]", "%y = mul(%x, %x); return %y"), SP_BACKEND_NATIVE, "[3]", "[9]",
             "square");
}

static const char *only_entry(void) {
  glob_t found;
  cr_assert(glob(text_of("%s/*", folder), 0, NULL, &found) == 0 && found.gl_pathc == 1);
  const char *path = text_of("%s", found.gl_pathv[0]);
  globfree(&found);
  return path;
}

static void use_counting_compiler(const char *name) {
  use_compiler(name, text_of("echo ran >> '%s'; exec cc \"$@\"", scratch_path("runs")));
}
static int compiler_runs(void) { return count_of(read_whole_file(scratch_path("runs")), "ran"); }

Test(cache, is_private_and_keyed_by_source_and_compiler) {
  use_counting_compiler("my cc");
  expect_doubling_runs();
  expect_doubling_runs();
  cr_expect_eq(compiler_runs(), 1);
  struct stat status;
  cr_expect(stat(folder, &status) == 0 && (status.st_mode & 077) == 0);
  cr_expect(stat(only_entry(), &status) == 0 && (status.st_mode & 077) == 0);
  expect_square_runs();
  use_counting_compiler("other cc");
  expect_doubling_runs();
  cr_expect_eq(compiler_runs(), 3);
}

Test(cache, rebuilds_a_damaged_entry) {
  use_counting_compiler("cc");
  sp_program_free(sp_compile(doubling(), NULL));
  cr_assert_eq(truncate(only_entry(), 2000), 0);
  expect_doubling_runs();
  expect_doubling_runs();
  cr_expect_eq(compiler_runs(), 2);
}

Test(cache, is_passed_over_if_others_may_write_it_or_it_cannot_exist) {
  cr_assert(mkdir(folder, 0700) == 0 && chmod(folder, 0777) == 0);
  expect_doubling_runs();
  cr_expect_eq(rmdir(folder), 0, "something was written there");
  setenv("SYMPRIM_CACHE_DIR", text_of("%s/cache", write_scratch_file("plain", "", 0)), 1);
  expect_square_runs();
}

Test(cache, survives_eight_processes_on_one_key) {
  sp_function *f = doubling();
  for (int i = 0; i < 8; i++) {
    float x = 3, y = 0;
    if (fork() != 0) continue;
    sp_program_run(sp_compile(f, &(sp_compile_options){SP_BACKEND_NATIVE}), 1,
                   &(sp_tensor){SP_F32, 1, {1}, &x}, 1, &(sp_tensor){SP_F32, 1, {1}, &y}, NULL,
                   NULL);
    _exit(y != 6);
  }
  for (int i = 0, status; i < 8; i++) cr_expect(wait(&status) > 0 && status == 0);
  only_entry();
}

Test(cache, reports_a_compiler_that_fails_or_dies) {
  static const char *const cases[][2] = {{"echo 'no room'; exit 3", "status 3 no room"},
                                         {"kill -9 $$", "killed signal 9"},
                                         {"exit 0", "no output"}};
  for (int i = 0; i < 3; i++) {
    use_compiler("cc", cases[i][0]);
    cr_expect_null(sp_compile(doubling(), NULL));
    expect_words(take_error(), cases[i][1], cases[i][0]);
  }
  cr_expect_eq(rmdir(folder), 0, "something was left behind");
}

// Each of its results has a kernel of its own.
static sp_function *large_program(void) {
  const char *body = "", *results = "%x";
  for (int i = 1; i <= 60; i++) {
    body = text_of(
        "%s%%s%d = slice(%%x, axes=[0], starts=[%d], ends=[n + 60]); %%y%d = add(%%s%d, %d.0);",
        body, i, i, i, i, i);
    results = text_of("%s, %%y%d", results, i);
  }
  return parse("%x: f32[n + 60]", text_of("%s return %s", body, results));
}

Test(cache, holds_a_large_program_that_was_compiled_in_parts) {
  if (sp_usable_cpus() < 2) cr_skip_test("one CPU compiles it whole");
  use_counting_compiler("cc");
  const contenders c = compile_contenders(large_program());
  expect_agreement(&c, "n=37", "parts");
  cr_expect_geq(compiler_runs(), 3);
  only_entry();
  use_compiler("cc", "case \"$*\" in *-DPART=1*) echo 'no room'; exit 3;; esac; exec cc \"$@\"");
  setenv("SYMPRIM_CACHE_DIR", folder = scratch_path("other"), 1);
  cr_expect_null(sp_compile(large_program(), NULL));
  expect_words(take_error(), "status 3 no room", "a part that fails");
  cr_expect_eq(rmdir(folder), 0, "something was left behind");
}

Test(cache, does_not_start_a_killed_compiler_again) {
  use_compiler("cc", text_of("echo ran >> '%s'; kill -INT $$", scratch_path("runs")));
  cr_expect_null(sp_compile(doubling(), &(sp_compile_options){SP_BACKEND_NATIVE}));
  cr_expect_eq(compiler_runs(), 1);
}

Test(cache, gives_the_compiler_none_of_the_hosts_signals_or_descriptors) {
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &blocked, NULL);
  signal(SIGCHLD, SIG_IGN);
  signal(SIGHUP, SIG_IGN);
  int file = fcntl(STDERR_FILENO, F_DUPFD, 50);
  use_compiler("cc", text_of("for s in HUP TERM; do sh -c \"kill -$s \\$\\$\" && exit 1; done\n"
                             "test -e /dev/fd/%d || exec cc \"$@\"",
                             file));
  expect_doubling_runs();
}

Test(cache, takes_a_compiler_with_arguments_that_change_no_value) {
  use_counting_compiler("counting");
  setenv("SYMPRIM_CC", text_of(" env  %s -ffast-math", getenv("SYMPRIM_CC")), 1);
  expect_run(parse("%x: f32[n]", "%y = exp(%x); return %y"), SP_BACKEND_NATIVE, "[0.5, nan]",
             "[1.6487213, nan]", "fast math");
  cr_expect_eq(compiler_runs(), 1);
}

// As a daemon does, the host closes descriptors that it does not know, and opens its own.
Test(cache, keeps_programs_apart_and_holds_no_descriptor_when_there_is_none) {
  setenv("SYMPRIM_CACHE_DIR", "/dev/null/cache", 1);
  int next = dup(STDERR_FILENO);
  close(next);
  compile(doubling(), SP_BACKEND_NATIVE);
  cr_expect_eq(close(next), -1);
  expect_square_runs();
  expect_doubling_runs();
}

Test(cache, falls_back_without_a_compiler_unless_told_not_to) {
  setenv("SYMPRIM_CC", "no-such-compiler", 1);
  cr_expect_eq(sp_program_backend(compile(doubling(), SP_BACKEND_AUTO)), SP_BACKEND_INTERPRETER);
  cr_expect_null(sp_compile(doubling(), &(sp_compile_options){SP_BACKEND_NATIVE}));
  expect_words(take_error(), "no-such-compiler SYMPRIM_CC", "missing");
}

Test(cache, reports_that_no_disk_has_room) {
  limit_file_size(512);
  sp_program *program = sp_compile(doubling(), NULL);
  limit_file_size(0);
  cr_expect_null(program);
  expect_words(take_error(), "cannot write", "full");
  expect_doubling_runs();
  only_entry();
}

// Runs the command with its cache on a small file system, which only this test's shell can see.
// `steps` are shell commands, in which `run` doubles [1, 2]. Returns what they printed.
static const char *run_on_own_mount(const char *options, const char *steps) {
  if (system("unshare -rm true") != 0) cr_skip_test("this system allows no private mounts");
  const char *program = program_text("%x: f32[n]", "%y = add(%x, %x); return %y"),
             *script = text_of(
                 "set -e; export SYMPRIM_CACHE_DIR=$PWD/mounted; mkdir mounted\n"
                 "mount -t tmpfs -o mode=700,%s tmpfs mounted\n"
                 "run() { '%s' run f.prim '[1, 2]' --backend native; }\n%s\n",
                 options, SYMPRIM_COMMAND, steps);
  write_scratch_file("f.prim", program, strlen(program));
  write_scratch_file("steps.sh", script, strlen(script));
  use_counting_compiler("cc");
  int status = system(text_of("cd '%s' && unshare -rm sh steps.sh >said 2>&1", scratch_path("")));
  const char *said = read_whole_file(scratch_path("said"));
  cr_assert_eq(status, 0, "%s", said);
  return said;
}

static void expect_two_right_runs(const char *said, int compiles) {
  cr_expect_eq(count_of(said, "[2.0, 4.0]"), 2, "%s", said);
  cr_expect_eq(compiler_runs(), compiles);
}

Test(cache, is_passed_over_if_it_is_read_only) {
  expect_two_right_runs(run_on_own_mount("ro", "run; run"), 2);
}

Test(cache, is_still_read_once_it_is_read_only) {
  expect_two_right_runs(run_on_own_mount("rw", "run; mount -o remount,ro,bind mounted; run"), 1);
}

Test(cache, is_loaded_through_memory_where_nothing_may_be_executed) {
  expect_two_right_runs(run_on_own_mount("noexec", "run; run"), 1);
}

// At some size in this range the source fits, and the compiler's output does not.
Test(cache, is_passed_over_however_little_room_its_disk_has) {
  const char *said = run_on_own_mount(
      "size=4k",
      "for size in 4 8 12 16 20 24 28; do\n"
      "  mount -o remount,size=${size}k tmpfs mounted; run; ls mounted; rm -f mounted/*.so\n"
      "done");
  cr_expect_eq(count_of(said, "[2.0, 4.0]"), 7, "%s", said);
  cr_expect(!strstr(said, "work") && !strstr(said, ".part"), "something was left behind: %s", said);
}

Test(cache, is_unharmed_by_a_process_that_is_killed_while_it_compiles) {
  use_compiler("cc", text_of("cc \"$@\"; ! rm '%s' 2>/dev/null || kill -9 $PPID",
                             write_scratch_file("once", "", 0)));
  sp_function *f = doubling();
  if (fork() == 0) _exit(!sp_compile(f, &(sp_compile_options){SP_BACKEND_NATIVE}));
  int status;
  cr_assert(wait(&status) > 0 && WIFSIGNALED(status));
  expect_doubling_runs();
}

Test(cache, drops_its_oldest_entries_and_nothing_else) {
  const char *names[] = {"00000000000000000000000000000000.so",
                         "11111111111111111111111111111111.so", "notes.txt", "symprim-work-old"};
  for (int i = 0; i < 4; i++) {
    if (i == 3) mkdir(scratch_path(names[i]), 0700);
    utime(i == 3 ? scratch_path(names[i]) : write_scratch_file(names[i], "0123456789", 10),
          &(struct utimbuf){1000 + i, 1000 + i});
  }
  sp_prune_cache(context()->arena, scratch_path(""), 15);
  for (int i = 0; i < 4; i++)
    cr_expect_eq(access(scratch_path(names[i]), F_OK) == 0, i == 1 || i == 2, "%s", names[i]);
}
