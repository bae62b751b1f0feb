#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/integer.h"
#include "base/text.h"
#include "lower/backend/c/jit.h"
#include "lower/host/cpu.h"
#include "lower/host/process.h"
#include "lower/host/quota.h"

typedef SP_ARRAY(const char *) words;

// The whole setting may be a path with blanks in it. Otherwise it is split at blanks, as CC is.
static words split_command(sp_arena *arena, const char *setting) {
  words command = {0};
  if (sp_find_program(arena, setting)) SP_PUSH(arena, &command, setting);
  char *rest = command.count ? NULL : sp_arena_string(arena, setting);
  for (const char *word; (word = strsep(&rest, " \t\n"));) {
    if (*word) SP_PUSH(arena, &command, word);
  }
  return command;
}

static words find_command(sp_arena *arena) {
  static const char *const usual[] = {"cc", "gcc", "clang"};
  const char *setting = secure_getenv("SYMPRIM_CC");
  words command = split_command(arena, setting ? setting : "");
  for (int i = 0; i < SP_COUNT(usual) && !command.count; i++) {
    if (sp_find_program(arena, usual[i])) SP_PUSH(arena, &command, usual[i]);
  }
  if (command.count) command.items[0] = sp_find_program(arena, command.items[0]);
  return command.count && command.items[0] ? command : (words){0};
}

// The vector code is explicit, so -O1 loses little, and takes half the time of -O2. Without the
// second flag GCC emits no vzeroupper, and SSE code in libm or the host then runs far slower. They
// follow the user's own flags, and so undo any that would change a value. Constants are mapped with
// the code: a load with an empty mask maps no page, and takes hundreds of cycles while there is
// none.
const char **sp_find_compiler(sp_arena *arena) {
  static const char *const flags[] = {"-O1",
                                      "-fexpensive-optimizations",
                                      "-falign-loops=32",
                                      "-fno-fast-math",
                                      "-ffp-contract=off",
                                      "-DCONTRACTION_IS_OFF",
                                      "-fno-math-errno",
                                      "-fno-stack-protector",
                                      "-fno-asynchronous-unwind-tables",
                                      "-fPIC",
                                      "-shared",
                                      "-nostdlib",
                                      "-Wl,-z,noseparate-code",
                                      "-pipe",
                                      "-w"};
  words command = find_command(arena);
  if (!command.count) return NULL;
  for (int i = 0; i < SP_COUNT(flags); i++) SP_PUSH(arena, &command, flags[i]);
  for (const char *const *flag = sp_extensions[sp_chosen_extension(arena->context)].flags; *flag;
       flag++)
    SP_PUSH(arena, &command, *flag);
  SP_PUSH(arena, &command, NULL);
  return command.items;
}

void sp_remove_work_folder(const char *path) {
  DIR *folder = opendir(path);
  for (const struct dirent *entry; folder && (entry = readdir(folder));)
    unlinkat(dirfd(folder), entry->d_name, 0);
  if (folder) closedir(folder);
  rmdir(path);
}

typedef struct {
  sp_arena *arena;
  const char **arguments;
  sp_jit_source source;
  sp_bytes library;
  bool was_killed;
} compilation;

static const char **command_with(const compilation *c, words more) {
  words all = {0};
  for (const char **argument = c->arguments; *argument; argument++)
    SP_PUSH(c->arena, &all, *argument);
  for (int i = 0; i < more.count; i++) SP_PUSH(c->arena, &all, more.items[i]);
  SP_PUSH(c->arena, &all, NULL);
  return all.items;
}

// Compiles each part to an object, all at once, and adds those to `objects`.
static sp_exit compile_parts(const compilation *c, int parts, const char *input, const char *work,
                             const char *log, words *objects) {
  sp_arena *arena = c->arena;
  const char ***commands = SP_NEW(arena, const char **, parts);
  for (int part = 0; part < parts; part++) {
    const char *object = sp_format(arena, "%s/part%d.o", work, part);
    const char *more[] = {sp_format(arena, "-DPARTS=%d", parts),
                          sp_format(arena, "-DPART=%d", part),
                          "-c",
                          input,
                          "-o",
                          object};
    commands[part] = command_with(c, (words){more, SP_COUNT(more)});
    SP_PUSH(arena, objects, object);
  }
  return sp_run_programs(arena, commands, parts, work, log);
}

static void compile_in(compilation *c, const char *work) {
  sp_arena *arena = c->arena;
  const char *input = sp_format(arena, "%s/kernels.c", work),
             *output = sp_format(arena, "%s/kernels.so", work),
             *log = sp_format(arena, "%s/log", work);
  const int parts = (int)sp_least(c->source.most_parts, sp_usable_cpus());
  sp_write_file(arena, input, &(sp_bytes){c->source.text, strlen(c->source.text)}, 1);
  words files = {0};
  sp_exit ending = {0};
  if (parts > 1) {
    ending = compile_parts(c, parts, input, work, log, &files);
  } else {
    SP_PUSH(arena, &files, input);
  }
  const char *rest[] = {"-o", output, "-lm"};
  for (int i = 0; i < SP_COUNT(rest); i++) SP_PUSH(arena, &files, rest[i]);
  const char **link = command_with(c, files);
  if (!ending.problem) ending = sp_run_programs(arena, &link, 1, work, log);
  c->was_killed = ending.was_killed;
  if (!ending.problem && access(output, R_OK) != 0) ending.problem = "wrote no output";
  if (ending.problem) {
    const char *said = access(log, R_OK) == 0 ? sp_read_file(arena, log, SP_CACHE_BYTES).data : "";
    sp_fail(arena->context, SP_ERROR_COMPILER, "the C compiler '%s' %s%s%.2000s", c->arguments[0],
            ending.problem, *said ? ":\n" : "", said);
  }
  c->library = sp_read_file(arena, output, SP_CACHE_BYTES);
}

// If it returns false, the context holds the failure.
static bool try_in(compilation *c, const char *folder) {
  sp_context *context = c->arena->context;
  char *work = sp_format(c->arena, "%s%s/symprim-work-XXXXXX", *folder == '/' ? "" : "./", folder);
  bool exists = mkdtemp(work) != NULL;
  sp_guard guard;
  if (SP_FAILED(context, &guard)) {
    if (exists) sp_remove_work_folder(work);
    return false;
  }
  if (!exists)
    sp_fail(context, SP_ERROR_IO, "cannot make a folder to compile in, in '%s': %s", folder,
            strerror(errno));
  compile_in(c, work);
  sp_remove_work_folder(work);
  SP_RETURN(context, true);
}

// A compiler that runs out of room only fails, so a failure in `folder` gets a second try. One that
// was killed was meant to stop.
sp_bytes sp_run_compiler(sp_arena *arena, const char **arguments, sp_jit_source source,
                         const char *folder) {
  compilation c = {arena, arguments, source};
  if (folder && access(folder, W_OK) == 0) {
    if (try_in(&c, folder)) return c.library;
    sp_status status = arena->context->raised.status;
    if (c.was_killed || (status != SP_ERROR_IO && status != SP_ERROR_COMPILER))
      sp_fail_again(arena->context);
  }
  const char *temporary = secure_getenv("TMPDIR");
  if (!try_in(&c, temporary && *temporary ? temporary : "/tmp")) sp_fail_again(arena->context);
  return c.library;
}
