// The command, as a shell sees it.
#include <string.h>
#include <sys/wait.h>

#include "tests/support/support.h"

static void expect_command(const char *line, int status, const char *words) {
  const char *text = program_text("%x: f32[n, 2], %w: f32[2]",
                                  "%p = mul(%x, %w); %y = softmax(%p, axis=0); return %y");
  write_scratch_file("f.prim", text, strlen(text));
  int found = system(text_of("cd '%s' && symprim() { '%s' \"$@\"; } && { %s; } >said 2>&1",
                             scratch_path(""), SYMPRIM_COMMAND, line));
  const char *said = read_whole_file(scratch_path("said"));
  cr_expect_eq(WEXITSTATUS(found), status, "%s: %s", line, said);
  expect_words(said, words, line);
}

#define DRAWING                                                                         \
  "printf 'func f(%%random_seed: i64[], %%x: f64[]) {\\n %%u = uniform(%%random_seed, " \
  "shape=[], dtype=f64)\\n %%y = add(%%u, %%x)\\n return %%y\\n}' >r.prim && "

static const struct {
  const char *line;
  int status;
  const char *words;
} cases[] = {
    {"symprim --version", 0, "symprim 0."},
    {"symprim --help", 0, "decompose Examples:"},
    {"symprim run --help", 0, "usage: --threads --assume"},
    {"symprim", 2, "decompose"},
    {"symprim rum f.prim", 2, "unknown 'rum'"},
    {"symprim run", 2, "FILE"},
    {"symprim run f.prim --symbolic", 2, "no option"},
    {"symprim run f.prim --threads 0", 2, "--threads"},
    {"symprim run f.prim --backend", 2, "needs a value"},
    {DRAWING "symprim run r.prim 1 --seed 7", 0, "1.524345941677"},
    {DRAWING "symprim run r.prim 7 1", 0, "1.524345941677"},
    {DRAWING "symprim run r.prim 1 >a && symprim run r.prim 1 >b && ! cmp a b", 0, "differ"},
    {"symprim run missing.prim", 1, "missing.prim"},
    {"symprim decompose --keep=softmax -- f.prim", 0, "softmax(%p"},
    {"symprim decompose f.prim --keep sofmax", 1, "'softmax'"},
    {"symprim decompose f.prim --only mul", 1, "exp line 3"},
    {"symprim decompose f.prim --dim n=3", 0, "assume n == 3 f32[3, 2]"},
    {"symprim decompose f.prim --dim k=3", 1, "k=3 symbol"},
    {"symprim decompose f.prim --assume 'k < 3'", 1, "--assume 'k'"},
    {"symprim decompose f.prim --assume 'n < 3' --dim n=3", 1, "contradicts n < 3"},
    {"symprim decompose f.prim -o g.dot && cat g.dot", 0, "cluster softmax, f32[n, 2]"},
    {"symprim decompose f.prim -o no/g.prim", 1, "cannot write no/g.prim"},
    {"printf 'func f(%%x: f32[n]) {\\n\\t%%y = exq(%%x)\\n}' | symprim decompose -", 1,
     "<stdin>:2:7: error: exq(%x)\n\t ^"},
    {"mkfifo pipe; echo nonsense >pipe & timeout 60 '" SYMPRIM_COMMAND "' decompose pipe", 1,
     "1:1: expected 'func'"},
    {"symprim grad f.prim --wrt w | symprim run - '[[0, 0]]' '[1, 1]' '[[1, 1]]'", 0,
     "%dw: f32[2] = [0.0, 0.0]"},
    {"echo 'func f(%x: f32[]) { %y = pow(%x, 3); return %y }' | symprim jvp - | symprim run - 2 "
     "dx=10",
     0, "8 120"},
    {"symprim grad f.prim --wrt-weights", 1, "no trainable"},
    {"symprim grad f.prim --split -o g.prim && cat g.forward.prim g.backward.prim", 0,
     "func forward( backward("},
    {"symprim run f.prim w='[1, 1]' '[[0, 0], [0, 0]]' -o 'a b/c' && symprim run f.prim 'a "
     "b/c/0.npy' '[0, 0]'",
     0, "[[0.5, 0.5],"},
    {"cp f.prim \"it's \\\"a\\\".prim\"; symprim run it*.prim '[[0, 0]]' '[1, 1]'", 0,
     "[[1.0, 1.0]]"},
    {"sed s/f32/f64/g f.prim | symprim run - --dim n=1 -o wide && symprim run f.prim wide/0.npy "
     "'[1, 1]'",
     1, "%x f32 f64 astype"},
    {"symprim run f.prim --dim n=600 --backend reference", 0, "f32[600, 2] ..."},
    {"symprim run f.prim '[]' '[1, 1]'", 0, "f32[0, 2]"},
    {"symprim run f.prim --dim n=2 '[[1, 2]]'", 1, "n must be 1"},
    {"symprim run f.prim '[[1, 2]]'", 1, "%w missing"},
    {"symprim run f.prim v=1", 1, "'v'"},
    {"symprim run f.prim '[[1, 2]' '[1]'", 1, "%x expected"},
    {"symprim run f.prim '[[1, 2, 3]]' '[1, 2]' -o out || test -e out", 1, "dim 1 %x 2 3"},
    {"export SYMPRIM_CC=none; symprim run f.prim --dim n=1", 0, "[[1.0, 1.0]]"},
    {"symprim run f.prim --dim n=1 --backend interpreter", 0, "[[1.0, 1.0]]"},
    {"symprim run f.prim --dim n=9 --profile", 0, "GFLOP/s GB/s kernel 2x9 line"},
    {"symprim run f.prim --dim n=9 --profile --trace t.json && cat t.json", 0,
     "traceEvents dur 2x9"},
    {"symprim run f.prim --dim n=9 --trace t.json", 2, "--profile"},
    {"symprim run f.prim --dim n=9 --profile --backend reference", 1, "no kernels"},
    {"SYMPRIM_VECTORS=baseline symprim run f.prim --dim n=9 --profile", 0, "baseline"},
    {"SYMPRIM_VECTORS=sse9 symprim run f.prim --dim n=9", 1, "SYMPRIM_VECTORS avx2 sse9"},
    {"symprim lower f.prim --after nothing", 1, "nothing translate plan"},
    {"export SYMPRIM_CC=none; symprim run f.prim --dim n=1 --backend native", 1, "compiler"},
    {"printf '#!/bin/sh\\nsleep 2; exec cc \"$@\"' >slow; chmod +x slow; "
     "SYMPRIM_CACHE_DIR=c SYMPRIM_CC=./slow script -qec '" SYMPRIM_COMMAND
     " run f.prim --dim n=1' /dev/null </dev/null",
     0, "compiling, 1 s [[1.0,"},
    {"env -i '" SYMPRIM_COMMAND "' run f.prim --dim n=1 --backend native", 0, "[[1.0, 1.0]]"},
    {"env -i PATH=/none SYMPRIM_CC=$(command -v cc) '" SYMPRIM_COMMAND
     "' run f.prim --dim n=1 --backend native",
     0, "[[1.0, 1.0]]"},
    {"unset SYMPRIM_CACHE_DIR; export HOME=$PWD/home XDG_CACHE_HOME=relative; symprim run f.prim "
     "--dim n=1 && ls home/.cache && ! test -e relative",
     0, "symprim"},
    {"echo earlier >log; symprim grad f.prim --split -o /dev/stdout >>log && cat log", 0,
     "earlier forward( backward("},
    {"echo 'func f(%x: i8[n]) { return %x }' >id.prim; symprim run id.prim '[-8, 7, 1]' -o in && "
     "sed s/i8/i4/ id.prim | symprim run - in/0.npy --backend reference",
     0, "i4[3] = [-8, 7, 1]"},
    {"symprim run id.prim '[8]' -o in && sed s/i8/i4/ id.prim | symprim run - in/0.npy --backend "
     "reference",
     1, "%x 8 is not i4"},
    {"symprim ops "
     "neg_grad_grad_grad_grad_grad_grad_grad_grad_grad_grad_grad_grad_grad_grad_grad_grad_grad",
     1, "limit 16"},
    {"symprim lower f.prim", 0, "kernel 0: exp("},
    {"symprim lower f.prim -o g.c --prefix net && cat g.h", 0, "net_run inputs[1]: f32[2]"},
    {"symprim lower f.prim -o g.c --prefix 'a b'", 1, "identifier"},
    {"symprim test f.prim", 0, "dynamic static n=0 n=1 finite"},
    {"symprim test f.prim --assume 'n % 1000 == 999'", 1, "repeat --seed 0 no sizes"},
    {"symprim ops", 0, "concat primitive split composite"},
    {"symprim ops split_grad", 0, "split_grad(x: dy: concat("},
    {"symprim dim '-n + 2 * n'", 0, "n\n"},
    {"symprim dim 'n // 2 < n' --assume 'n >= 1'", 0, "true"},
    {"symprim dim 'n % 8 + m' --bounds --dim m=2", 0, "2 9"},
    {"symprim dim 'n +'", 1, "expected"},
};

Test(command, does_what_its_help_says) {
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    expect_command(cases[i].line, cases[i].status, cases[i].words);
}
