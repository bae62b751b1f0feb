#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

#define WITH(name) (1U << OPTION_##name)
#define FACTS (WITH(ASSUME) | WITH(DIM))

typedef struct {
  const char *name;
  int (*run)(invocation *call);
  int least_operands, most_operands;
  unsigned options;
  const char *usage, *help;
} command;

static const command commands[] = {
    {"decompose", decompose_command, 1, 1,
     FACTS | WITH(OUTPUT) | WITH(KEEP) | WITH(ONLY) | WITH(SYMBOLIC),
     "FILE [--keep OP,...] [--only OP,...] [--symbolic] [-o OUT]",
     "Prints the program in primitives.\n"
     "  --keep OP,...  leave these composites whole\n"
     "  --only OP,...  reach just these ops, or name each one that cannot be removed\n"
     "  --symbolic     write sizes as expressions, not with shape and get_slice\n"
     "  -o OUT         write OUT, whose ending picks .prim, .onnx, .mlir or .dot\n"},
    {"grad", grad_command, 1, 1,
     FACTS | WITH(OUTPUT) | WITH(WRT) | WITH(WRT_WEIGHTS) | WITH(FEED_WEIGHTS) | WITH(SPLIT) |
         WITH(KEEP),
     "FILE [--wrt NAME,...] [--wrt-weights] [--feed-weights] [--split [--keep OP,...]] [-o OUT]",
     "Adds a parameter for each float result's gradient, and a result for each float parameter's.\n"
     "  --wrt NAME,...  give the gradients of these parameters or weights\n"
     "  --wrt-weights   give the gradients of all trainable weights\n"
     "  --feed-weights  turn the trainable weights into parameters first\n"
     "  --split         decompose, and give a forward and a backward function;\n"
     "                  -o f.prim writes f.forward.prim and f.backward.prim\n"},
    {"jvp", jvp_command, 1, 1, FACTS | WITH(OUTPUT), "FILE [-o OUT]",
     "Forward mode. Adds a parameter for each float parameter's tangent, and a result for each\n"
     "float result's.\n"},
    {"run", run_command, 1, 1 << 30,
     FACTS | WITH(OUTPUT) | WITH(BACKEND) | WITH(THREADS) | WITH(SEED) | WITH(PROFILE) |
         WITH(TRACE),
     "FILE [INPUT...] [--backend NAME] [--threads N] [--seed N] [-o DIR | --profile [--trace OUT]]",
     "Runs the program. An INPUT is x.npy in parameter order, name=x.npy or name='[[1, 2]]'.\n"
     "With --dim, inputs that are missing are random.\n"
     "  --backend NAME  native, interpreter or reference\n"
     "  -o DIR          write 0.npy, 1.npy, ... there, instead of printing the results\n"
     "  --profile       print a table of the kernels by time, instead of the results\n"
     "  --trace OUT     also write a trace that Perfetto opens\n"},
    {"lower", lower_command, 1, 1, FACTS | WITH(OUTPUT) | WITH(PREFIX) | WITH(AFTER),
     "FILE [--after PASS | -o OUT.c [--prefix NAME]]",
     "Prints the fused kernels as loops, or writes standalone OUT.c and OUT.h.\n"
     "  --after PASS  print what that pass leaves, from translate to plan\n"},
    {"test", test_command, 0, 1,
     FACTS | WITH(SEED) | WITH(OP) | WITH(OUTPUT) | WITH(AGAINST) | WITH(TIMEOUT) | WITH(TRIAL) |
         WITH(JUNIT),
     "(FILE | --op NAME,...) [-o DIR] [--against COMMAND] [--junit OUT] [--seed N]",
     "Runs the program with static, dynamic and mixed dims, at sizes that include 0 and 1:\n"
     "the back ends against one another, and gradients against finite differences.\n"
     "  --op NAME,...      test the catalogue's cases for these ops; 'all' means every op\n"
     "  -o DIR             write the trials there as ONNX backend tests, with .prim and .mlir\n"
     "  --against COMMAND  test another back end: COMMAND FOLDER OUT reads model.onnx, model.mlir\n"
     "                     or model.prim, and input_K.npy, and writes OUT/K.npy; status 77 skips\n"
     "  --timeout SECONDS  after which COMMAND counts as hung (60)\n"
     "  --trial SIZES      make just that trial, such as 'n=3 d==0', where == marks a static dim\n"
     "  --junit OUT        also write JUnit XML\n"},
    {"ops", ops_command, 0, 1, 0, "[NAME]",
     "Lists the ops, or shows one with its decomposition.\n"},
    {"dim", dim_command, 1, 1, FACTS | WITH(BOUNDS), "EXPR [--bounds]",
     "Simplifies a dim expression, or answers true, false or unknown for a condition.\n"
     "  --bounds  print its least and greatest value instead\n"},
};
static const command *const end = commands + sizeof commands / sizeof *commands;

static const char facts_help[] =
    "  --assume FACT  add a fact, such as 'n % 2 == 0'\n"
    "  --dim n=3      add the fact n == 3; run only binds the symbol\n";

static void print_help(FILE *out) {
  fputs(
      "symprim decomposes tensor ops and their gradients into primitives, for shapes that\n"
      "may be symbolic, and runs them as fused CPU kernels.\n\n",
      out);
  for (const command *c = commands; c < end; c++)
    fprintf(out, "  symprim %s %s\n", c->name, c->usage);
  fprintf(out,
          "\nFILE is .prim text, an .onnx model, Paddle's .json, or - for standard input. With any "
          "FILE or EXPR:\n%s\n"
          "Examples:\n"
          "  symprim decompose model.prim --keep layer_norm,layer_norm_grad\n"
          "  symprim grad model.prim | symprim run - --dim n=3 --dim d=4\n"
          "  symprim run model.prim x.npy w='[1, 2, 3]' -o results\n"
          "  symprim dim 'min(t, 512)' --assume 't <= 512'\n\n"
          "'symprim COMMAND --help' says more, and 'symprim --version' gives the version.\n",
          facts_help);
}

static bool is_help(const char *word) {
  return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int run(const command *c, invocation *call, int count, char **arguments) {
  for (int i = 0; i < count && strcmp(arguments[i], "--") != 0; i++) {
    if (!is_help(arguments[i])) continue;
    printf("usage: symprim %s %s\n\n%s%s", c->name, c->usage, c->help,
           c->options & FACTS ? facts_help : "");
    return EXIT_DONE;
  }
  int status = parse_options(call, count, arguments, c->options);
  if (status != EXIT_DONE) return status;
  if (call->operands.count < c->least_operands || call->operands.count > c->most_operands) {
    return usage_error(call, "expected %s %s", c->name, c->usage);
  }
  call->context = sp_context_new(NULL);
  return call->context ? c->run(call) : input_error("out of memory");
}

static int dispatch(invocation *call, int count, char **arguments) {
  if (count == 0 || is_help(*arguments) || strcmp(*arguments, "help") == 0) {
    print_help(count ? stdout : stderr);
    return count ? EXIT_DONE : EXIT_USAGE;
  }
  if (strcmp(*arguments, "--version") == 0) {
    printf("symprim %s\n", sp_version());
    return EXIT_DONE;
  }
  for (const command *c = commands; c < end; c++) {
    if (strcmp(c->name, *arguments) != 0) continue;
    call->command = c->name;
    return run(c, call, count - 1, arguments + 1);
  }
  return usage_error(call, "unknown command '%s'", *arguments);
}

int main(int argc, char **argv) {
  invocation call = {0};
  int status = dispatch(&call, argc - 1, argv + 1);
  if (fflush(stdout) != 0 || ferror(stdout))
    status = input_error("cannot write to standard output");
  sp_context_free(call.context);
  free(call.text);
  free(call.operands.items);
  for (int i = 0; i < OPTION_COUNT; i++) free(call.options[i].items);
  return status;
}
