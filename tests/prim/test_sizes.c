// Sizes stay plain on real networks, and dumps grow no faster than their programs.
#include <string.h>

#include "prim/tensor/tensor.h"
#include "tests/support/support.h"

static const struct {
  char letter;
  const char *call;
} layers[] = {
    {'c', "conv(%v#, %k)"},
    {'C', "conv(%v#, %k, padding=1)"},
    {'s', "conv(%v#, %k, stride=2)"},
    {'d', "conv(%v#, %k, stride=3, dilation=2)"},
    {'p', "max_pool(%v#, kernel=2, stride=2)"},
    {'P', "max_pool(%v#, kernel=3, stride=2)"},
    {'a', "avg_pool(%v#, kernel=3, stride=2, padding=1)"},
    {'t', "conv_transpose(%v#, %k, stride=2)"},
    {'f', "flatten(%v#, start_axis=1)"},
    {'r', "reshape(%v#, shape=[b, -1])"},
};

// `image` is the spatial dims, and each letter of `chain` is a layer.
static sp_function *network(const char *image, const char *chain) {
  const char *body = "";
  int count = (int)strlen(chain);
  for (int i = 0; i < count; i++) {
    int kind = 0;
    while (layers[kind].letter != chain[i]) kind++;
    const char *call = layers[kind].call, *mark = strchr(call, '#');
    body = text_of("%s%%v%d = %.*s%d%s; ", body, i + 1, (int)(mark - call), call, i, mark + 1);
  }
  return parse(text_of("%%v0: f32[b, 2, %s], %%k: f32[2, 2%s]", image,
                       repeated(", 3", count_of(image, ",") + 1)),
               text_of("%sreturn %%v%d", body, count));
}

static const char *last_dim(const sp_function *f) {
  sp_value result = sp_function_result(f, 0);
  char *text = sp_dim_text(sp_value_dim(result, sp_value_rank(result) - 1));
  const char *copy = text_of("%s", text);
  sp_text_free(context(), text);
  return copy;
}

static sp_function *decomposed_gradient(const sp_function *f) {
  return keep(sp_decompose(keep(sp_grad(f, 0, NULL)), NULL));
}

// What the prover cannot settle shows as a case, a clamp, or a check that a rule's own reshape
// fits.
static void expect_plain(const sp_function *f, const char *label) {
  static const char *const signs[] = {"select(", " max(", " min(", "bind ", "element count"};
  const char *text = dump(decomposed_gradient(f));
  for (int i = 0; i < SP_COUNT(signs); i++)
    cr_expect_null(strstr(text, signs[i]), "%s has %.200s", label, strstr(text, signs[i]));
}

Test(sizes, are_as_a_person_would_write_them) {
  static const char *const cases[][3] = {
      {"h, w", "ccpccp", "w // 4 - 3"},
      {"h, w", "ccpccpccpccpcc", "(w + 4) // 16 - 8"},
      {"h, w", "sPCPCCCP", "(w + 1) // 16 - 1"},
      {"h, w", "CaCaCa", "(w + 7) // 8"},
      {"h, w", "sstt", "4 * ((w + 1) // 4) - 1"},
      {"h, w", "ccpf", "2 * (h // 2 - 2) * (w // 2 - 2)"},
      {"n, n", "ccpr", "2 * (n // 2 - 2) * (n // 2 - 2)"},
      {"d, h, w", "ccpccpr", "2 * (d // 4 - 3) * (h // 4 - 3) * (w // 4 - 3)"},
  };
  for (int i = 0; i < SP_COUNT(cases); i++) {
    const sp_function *f = network(cases[i][0], cases[i][1]);
    cr_expect_str_eq(last_dim(f), cases[i][2], "%s gave %s", cases[i][1], last_dim(f));
    expect_plain(f, cases[i][1]);
  }
}

Test(sizes, stay_plain_after_any_chain_of_layers) {
  static const char *const images[] = {"h, w", "d, h, w", "n, n", "n, n, n"};
  for (uint64_t seed = 0; seed < 24; seed++) {
    uint64_t state = seed;
    char chain[16] = {0};
    for (int i = 0; i < 12; i++) chain[i] = "cCsdpPat"[sp_random_bits(&state) % 8];
    chain[12] = 'f';
    expect_plain(network(images[seed % 4], chain), chain);
  }
}

Test(sizes, stay_plain_through_the_crop_of_a_u_net) {
  const sp_function *f = parse(
      "%x: f32[1, 1, h + 8, w + 8], %k: f32[1, 1, 3, 3], %t: f32[1, 1, 2, 2], %m: f32[1, 2, 2, 2]",
      "%a = conv(%x, %k); %p = max_pool(%a, kernel=2, stride=2); %q = conv(%p, %k); "
      "%u = conv_transpose(%q, %t, stride=2); %big = shape(%a); %small = shape(%u); "
      "%gap = sub(%big, %small); %start = floor_div(%gap, 2); %end = add(%start, %small); "
      "%crop = slice(%a, axes=[0, 1, 2, 3], starts=%start, ends=%end); "
      "%both = concat([%crop, %u], axis=1); %y = conv(%both, %m); return %y");
  cr_expect_str_eq(last_dim(f), "2 * (w // 2) + 1");
  expect_plain(f, "a crop");
  expect_no_trial_fails(f, 1, true, "a crop");
}

// Each concat states that a size is even, after which one product has several forms.
Test(sizes, stay_plain_where_concats_equate_them) {
  const char *down = repeated("%p@ = max_pool(%p#, kernel=2, stride=2); ", 4), *up = "";
  for (int i = 3; i >= 0; i--) {
    up = text_of("%s%%t%d = conv_transpose(%%%c%d, %%t, stride=2); ", up, i, i == 3 ? 'p' : 'u',
                 i + 1);
    up = text_of("%s%%c%d = concat([%%p%d, %%t%d], axis=1); ", up, i, i, i);
    up = text_of("%s%%u%d = conv(%%c%d, %%k, padding=1); ", up, i, i);
  }
  const sp_function *f =
      parse("%p0: f32[b, 2, d, h, w], %t: f32[2, 2, 2, 2, 2], %k: f32[2, 4, 3, 3, 3]",
            text_of("%s%sreturn %%u0", down, up));
  cr_expect_str_eq(last_dim(f), "w");
  expect_plain(f, "a padded U-Net");
}

static size_t dump_size(const sp_function *f, bool symbolic) {
  return strlen(dump(keep(sp_decompose(f, &(sp_decompose_options){.symbolic = symbolic}))));
}

// Longer names take a little more room, but a quadratic dump would be 256 times as large.
static void expect_linear_dumps(sp_function *(*make)(int count), int few) {
  const sp_function *small = make(few), *large = make(16 * few);
  cr_expect_lt(dump_size(large, false), 24 * dump_size(small, false));
  cr_expect_lt(dump_size(large, true), 32 * dump_size(small, true));
}

static const char *listed(const char *pattern, int count) {
  return repeated(text_of(", %s", pattern), count) + strlen(", ");
}

static sp_function *split_at_run_time(int count) {
  const char *parts = listed("%y#", count);
  return parse(text_of("%%x: f32[n], %%s: i64[%d]", count),
               text_of("%s = split(%%x, sections=%%s); return %s", parts, parts));
}

static sp_function *wide_concat_grad(int count) {
  const char *parts = listed("%d#", count);
  return parse(
      text_of("%%g: f32[?], %s", listed("%x#: f32[n#]", count)),
      text_of("%s = concat_grad([%s], %%g); return %s", parts, listed("%x#", count), parts));
}

Test(sizes, of_a_split_grow_with_its_sections) {
  expect_linear_dumps(split_at_run_time, 4);
  expect_linear_dumps(wide_concat_grad, 70);
}

// More than 512 sections are cut from runs of runs.
Test(sizes, of_many_sections_put_each_part_in_its_place) {
  enum { COUNT = 600 };
  const char *parts = listed("%d#", COUNT), *inputs = listed("%x#", COUNT);
  const sp_function *f = parse(listed("%x#: f32[n#]", COUNT),
                               text_of("%%g = concat([%s]); %s = concat_grad([%s], %%g); return %s",
                                       inputs, parts, inputs, parts));
  const char *tensors = "";
  for (int i = 0; i < COUNT; i++)
    tensors = text_of("%s; [%s]", tensors, i % 3 ? listed(text_of("%d#", i), i % 3) : "");
  expect_run(keep(sp_decompose(f, NULL)), SP_BACKEND_REFERENCE, tensors + 2, tensors + 2, "runs");
}

Test(sizes, of_a_long_sum_need_one_check_for_each_broadcast) {
  enum { COUNT = 40 };
  const sp_function *f = parse(text_of("%%y0: f32[?], %s", listed("%x#: f32[?]", COUNT)),
                               text_of("%s%%z = mul(%%y%d, %%x3); return %%z",
                                       repeated("%y@ = add(%y#, %x#); ", COUNT), COUNT));
  cr_expect_eq(count_of(last_dim(f), "broadcast("), COUNT);
  cr_expect_eq(count_of(dump(decomposed_gradient(f)), "note=\"dims must"), COUNT);
  cr_expect_eq(count_of(dump(decomposed_gradient(f)), "note=\"a dim of the target"), 0);
}
