// `symprim test` with files and other back ends, as a shell sees it.
#include <string.h>
#include <sys/wait.h>

#include "tests/support/support.h"

// A back end that is right, unless its first argument, as shell text, does something else. That
// text can ask for `dynamic n`, `size 0 0` (input 0, axis 0) and the path `$result`.
static const char back_end[] =
    "#!/bin/sh\n"
    "folder=$2 result=$3/0.npy\n"
    "dynamic() { grep '^func' \"$folder/model.prim\" | grep -qw \"$1\"; }\n"
    "size() { head -c 128 \"$folder/input_$1.npy\" | tr -d '\\0' | sed 's/.*(//; s/).*//' |\n"
    "  cut -d, -f$(($2 + 1)) | tr -d ' '; }\n"
    "model() { sed \"$1\" \"$folder/model.prim\" |\n"
    "  symprim run - \"$folder\"/input_*.npy --backend reference -o \"${result%/*}\"; }\n"
    "model ''\n"
    "eval \"$1\"\n"
    "exit 0\n";

static const char *run_line(const char *line, int status) {
  const char *text = program_text("%x: f32[n, d], %y: f32[m, d]",
                                  "%c = concat([%x, %y]); %e = exp(%c); return %e");
  write_scratch_file("f.prim", text, strlen(text));
  write_scratch_file("back", back_end, strlen(back_end));
  int found =
      system(text_of("cd '%s' && chmod +x back && mkdir -p tmp && export LC_ALL=C "
                     "TMPDIR=\"$PWD/tmp\" PATH=\"$(dirname '%s'):$PATH\" && { %s; } >said 2>&1",
                     scratch_path(""), SYMPRIM_COMMAND, line));
  const char *said = read_whole_file(scratch_path("said"));
  cr_expect_eq(WEXITSTATUS(found), status, "%s: %s", line, said);
  return said;
}

// Each of the phrases, which `|` separates, must be in what the line prints.
static void expect_line(const char *line, int status, const char *phrases) {
  const char *said = run_line(line, status);
  char *rest = (char *)text_of("%s", phrases);
  for (const char *phrase; (phrase = strsep(&rest, "|"));)
    cr_expect_not_null(strstr(said, phrase), "%s: no '%s' in:\n%s", line, phrase, said);
}

static const char *against(const char *fault, const char *rest) {
  write_scratch_file("fault", fault, strlen(fault));
  return text_of("symprim test f.prim --against './back \". ./fault\"' %s", rest);
}

Test(back_ends, pass_if_they_are_right) {
  expect_line(against("", "&& test -z \"$(ls tmp)\""), 0,
              "dynamic|static|mixed|n=0|d=1|==0|, 0 failed");
}

Test(back_ends, have_a_fault_shrunk_to_its_cause) {
  static const struct {
    const char *fault, *smallest;
  } cases[] = {
      {"[ $(size 0 0) -ge 2 ] && model s/exp/sin/", "static n==2 d==1 m==0, FAILED: element 0"},
      {"dynamic m && model s/exp/sin/", "mixed n==0 d==1 m=1, FAILED"},
      {"dynamic n && dynamic d && [ $(size 1 0) = 0 ] && kill -SEGV $$",
       "mixed n=0 d=0 m==0, CRASHED: signal 11 (Segmentation fault)"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    expect_line(against(cases[i].fault, ""), 1, text_of("Smallest: %s", cases[i].smallest));
}

Test(back_ends, have_each_kind_of_failure_named_and_the_sweep_goes_on) {
  const char *fault =
      "case $(size 0 0),$(size 0 1),$(size 1 0) in\n"
      "  0,[1-9]*,[1-9]*) echo first; echo 'last words' >&2; exit 3;;\n"
      "  [2-9]*,0,*|1?,0,*) rm \"$result\";;\n"
      "  *,1,[1-9]*) exit 77;;\n"
      "esac";
  expect_line(against(fault, ""), 1,
              "CRASHED  exit status 3: last words|SILENT   it wrote no 0.npy|skipped|mixed|"
              "Smallest: static n==0 d==1 m==1, CRASHED|Smallest: static n==2 d==0 m==0, SILENT");
}

Test(back_ends, have_results_that_are_no_tensors_refused) {
  const char *one = "--trial 'n=1 d=2 m=3'";
  expect_line(against("echo junk >\"$result\"", one), 1, "FAILED|0.npy");
  expect_line(against("cp \"$result\" \"${result%/*}/1.npy\"", one), 1, "one result too many");
  expect_line(against("cp \"$folder/input_0.npy\" \"$result\"", one), 1,
              "f32[1, 2], not f32[4, 2]");
  expect_line(against("exit 77", one), 1, "skipped every trial");
}

Test(back_ends, are_killed_with_their_children_if_they_hang) {
  expect_line(against("mkfifo held; sleep 600 >held & cat held; touch survived",
                      "--trial 'n=1 d=2 m=3' --timeout 1 2>&1 | cat; test ! -e survived"),
              0, "HUNG     no end within 1 s");
}

Test(back_ends, leave_nothing_behind_when_interrupted) {
  expect_line(
      against("kill -TERM $(cat pid); sleep 600",
              "--trial 'n=1 d=2 m=3' --junit j.xml & echo $! >pid; wait $!; echo status $?; "
              "ls tmp | wc -l; tail -1 j.xml"),
      0, "status 143\n0\n</testsuites>");
}

Test(back_ends, have_a_failure_repeated_by_the_printed_command) {
  const char *text =
      program_text("%x: f32[\"it's <n>\", \"a=1 \\xff\"]", "%e = exp(%x); return %e");
  write_scratch_file("-a \"b\" $c's.prim", text, strlen(text));
  const char *said = run_line(
      "export TMPDIR=\"$PWD/tmp/o'd d\"; mkdir \"$TMPDIR\"; symprim test --seed 5 --junit j.xml "
      "--against \"./back 'model s/exp/sin/'\" -- -a*.prim >log; grep -a Smallest log; "
      "eval \"$(sed -n 's/^To repeat this: //p' log)\"",
      1);
  const char *detail = strstr(said, "FAILED: ") + strlen("FAILED: ");
  cr_expect_eq(count_of(said, text_of("%.*s", (int)strcspn(detail, "\n"), detail)), 2, "%s", said);
  expect_line("cat j.xml", 0,
              "name=\"-a &#34;b&#34; $c's.prim\"|static it's &#60;n&#62;==|a=1 &#65533;==|"
              "<failure type=\"FAILED\"|errors=\"0\"|<system-out>Smallest");
}

Test(back_ends, show_progress_only_on_a_terminal) {
  expect_line(
      "script -qec 'symprim test --op abs:0,abs:1 --against \"./back :\"' /dev/null </dev/null", 0,
      "case 2 of 2, at trial 1, 0 failed");
  cr_expect_null(strstr(run_line("symprim test --op abs:1 --against './back :'", 0), "\r"));
}

Test(back_ends, get_narrow_types_as_npy_holds_them) {
  expect_line(
      "echo 'func f(%x: bf16[n], %q: i4[n]) { %y = exp(%x); return %y, %q }' | "
      "symprim test - --against './back :'",
      0, ", 0 failed");
}

Test(back_ends, are_asked_for_in_ways_that_make_sense) {
  static const struct {
    const char *line;
    int status;
    const char *phrases;
  } cases[] = {
      {"symprim test", 2, "either a FILE or --op"},
      {"symprim test f.prim --op abs", 2, "either a FILE or --op"},
      {"symprim test --op abs --dim n=1", 2, "go with a FILE"},
      {"symprim test --op sofmax", 1, "did you mean 'softmax'"},
      {"symprim test --op eye_grad 2>&1 | grep -v \"mean 'eye_grad\"", 0, "unknown op 'eye_grad'"},
      {"symprim test --op abs:99", 1, "numbered from 0"},
      {"symprim test --op abs --trial n=1", 2, "one case"},
      {"symprim test f.prim --timeout 5", 2, "goes with --against"},
      {"symprim test f.prim --against x --timeout 0", 2, "from 1 up"},
      {"symprim test f.prim --against ' '", 2, "needs a command"},
      {"symprim test f.prim --against ./missing", 1, "cannot run './missing'"},
      {"symprim test f.prim --junit no/j.xml", 1, "cannot write 'no/j.xml'"},
      {"symprim test f.prim -o f.prim/d", 1, "cannot create"},
      {"symprim test f.prim --trial 'n=1'", 1, "names no trial|'n=0 d=0 m=0'"},
      {"symprim test --op abs:1 --trial n=40", 1, "do not have the sizes"},
      {"SYMPRIM_CC=none symprim test --op abs", 0, "abs:0|finite differences|abs:1|, 0 failed"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    expect_line(cases[i].line, cases[i].status, cases[i].phrases);
}

#ifdef HAS_ONNX
Test(back_ends, get_trials_in_the_layout_of_onnx) {
  expect_line(
      "symprim test f.prim -o \"a b's\" >/dev/null && cd a*s && find . -type f", 0,
      "test_f_dynamic/model.onnx|test_f_static/model.prim|test_f_mixed/model.mlir|"
      "test_f_dynamic/test_data_set_6/input_1.pb|test_f_static_2/test_data_set_0/output_0.pb|"
      "test_f_mixed/data.json");
  // Nothing of the earlier program's data stays, and nothing else goes.
  expect_line(
      "echo mine >\"a b's/test_f_dynamic/notes\"; "
      "echo 'func f(%x: f32[n]) { return %x }' >f.prim; symprim test f.prim -o a*s >/dev/null; "
      "cd a*s/test_f_dynamic; ! ls test_data_set_6 && ! ls */input_1.pb && cat notes",
      0, "mine");
  expect_line(against("model s/exp/sin/", "-o kept; ls kept"), 0, "test_f_smallest");
}
#endif
