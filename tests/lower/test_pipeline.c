// The dumps in docs/architecture.md are what the passes print.
#include <string.h>

#include "tests/support/agreement.h"

static sp_function *example(void) {
  return keep(sp_function_load(context(), SOURCE_DIR "/docs/examples/classify.prim"));
}

Test(pipeline, prints_what_the_manual_shows) {
  static const char command[] = "$ symprim lower classify.prim";
  const char *page = read_whole_file(SOURCE_DIR "/docs/architecture.md");
  cr_assert_geq(count_of(page, command), 3);
  for (const char *at = page; (at = strstr(at, command));) {
    char pass[32];
    at += strlen(command);
    const bool stops_early = *at == ' ' && sscanf(at, " --after %31s", pass) == 1;
    const char *start = strchr(at, '\n') + 1, *end = strstr(start, "```");
    cr_expect_str_eq(lowered(example(), stops_early ? pass : NULL),
                     text_of("%.*s", (int)(end - start), start));
  }
  expect_sweep_passes(example(), 1, "the manual's example");
}

Test(pipeline, prints_every_stage_of_a_network) {
  sp_function *f = keep(sp_grad(
      parse("%x: f32[n, 4, h, w], %k: f32[16, 4, 3, 3], %i: i64[2]",
            "%c = conv(%x, %k, stride=2, padding=1); %a = attention(%c, %c, %c, causal=true);"
            "%s = cumsum(%a, axis=1); %y = index_select(%s, %i, axis=1); return %y"),
      0, NULL));
  cr_assert_null(sp_lower_text_after(f, "?"));
  char *passes = strstr(take_error(), "passes are ") + strlen("passes are ");
  cr_assert_geq(count_of(passes, ","), 10);
  for (const char *pass; (pass = strtok(passes, ", ")); passes = NULL)
    expect_words(lowered(f, pass), "%x %k", pass);
  cr_expect_gt(expect_no_trial_fails(f, 1, true, "the network"), 0);
}
