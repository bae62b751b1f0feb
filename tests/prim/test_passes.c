// The form of dumps, and gradients of whole functions. Each golden text has a numeric check beside
// it.
#include <string.h>

#include "base/text.h"
#include "tests/support/support.h"

static const char mixed[] = "%a: f32[2, 1], %b: f32[n, 1], %c: f32[m, 1], %dy: f32[n + m + 2, 1]";
static const char concat_grad[] =
    "%da, %db, %dc = concat_grad([%a, %b, %c], %dy, axis=0); return %da, %db, %dc";

static sp_function *decomposed(const sp_function *f, const char *kept, bool symbolic) {
  return keep(sp_decompose(f, &(sp_decompose_options){kept != NULL, &kept, .symbolic = symbolic}));
}

Test(decompose, reads_only_the_dynamic_sizes) {
  sp_function *f = decomposed(parse(mixed, concat_grad), NULL, false);
  cr_expect_str_eq(strchr(dump(f), '\n') + 1,
                   "  # concat_grad, line 2\n"
                   "  %da: f32[2, 1] = slice(%dy, axes=[0], starts=[0], ends=[2])\n"
                   "  %0: i64[2] = shape(%b)\n"
                   "  %1: i64[1] = get_slice(%0, index=0)  # n\n"
                   "  %2: i64[1] = add(%1, 2)  # n + 2\n"
                   "  %db: f32[n, 1] = slice(%dy, axes=[0], starts=[2], ends=[%2])\n"
                   "  %dc: f32[m, 1] = slice(%dy, axes=[0], starts=[%2], ends=[none])\n"
                   "  return %da, %db, %dc\n}\n",
                   "%s", dump(f));
  expect_run(f, SP_BACKEND_NATIVE, "zeros(2, 1); zeros(1, 1); zeros(1, 1); [[1], [2], [3], [4]]",
             "[[1], [2]]; [[3]]; [[4]]", "mixed");
  cr_expect_not_null(
      strstr(dump(decomposed(parse(mixed, concat_grad), "split", false)), "sections=[2, %1, %3]"));
  cr_expect_not_null(
      strstr(dump(decomposed(parse(mixed, concat_grad), NULL, true)), "starts=[2], ends=[n + 2]"));
}

Test(decompose, writes_a_wide_concat_grad_in_linear_size) {
  const char *parameters = "", *xs = "", *results = "";
  for (int i = 0; i < 200; i++) {
    parameters = text_of("%s%%x%d: f32[n%d], ", parameters, i, i);
    xs = text_of("%s%%x%d, ", xs, i);
    results = text_of("%s%s%%d%d", results, i ? ", " : "", i);
  }
  sp_function *f = parse(text_of("%s%%g: f32[?]", parameters),
                         text_of("%s = concat_grad([%s], %%g); return %s", results, xs, results));
  cr_expect_leq(sp_function_node_count(decomposed(f, NULL, false)), 4 * 200);
}

Test(decompose, uses_facts) {
  const char *halves = "%a, %b = split(%x, num=2); return %a",
             *rows = "%y = slice(%table, axes=[0], starts=[0], ends=[t]); return %y";
  cr_expect_not_null(strstr(dump(decomposed(parse("%x: f32[n]", halves), NULL, true)),
                            "check n % 2 == 0, op=\"split\", line=2"));
  sp_function *f = parse("%x: f32[n]", halves);
  sp_function_assume(f, sp_dim_parse(sp_function_shapes(f), "n % 4 == 0"));
  cr_expect_null(strstr(dump(decomposed(f, NULL, true)), "check"));
  expect_run(f, SP_BACKEND_NATIVE, "[1, 2]", "error: assume n % 4", "assumed");
  cr_expect_not_null(strstr(
      dump(decomposed(parse("%table: f32[512], %x: f32[t]", rows), NULL, false)), "minimum"));
  cr_expect_null(strstr(
      dump(decomposed(parse("%table: f32[512], %x: f32[t]", text_of("assume t <= 512; %s", rows)),
                      NULL, false)),
      "minimum"));
  const char *pinned = dump(decomposed(
      parse("%x: f32[n, d], %y: f32[m, 3]", "%z = concat([%x, %y]); return %z"), NULL, true));
  expect_words(pinned, "pins d to 3 f32[n, d] m, 3]", "pinned");
}

Test(decompose, never_pins_a_size_from_data) {
  sp_function *f = decomposed(
      parse("%x: f32[2], %t: i64[]", "%y = expand(%x, shape=[%t]); return %y"), NULL, false);
  cr_expect_neq(sp_dim_kind_of(sp_value_dim(sp_function_result(f, 0), 0)), SP_DIM_CONSTANT);
  expect_run(f, SP_BACKEND_NATIVE, "[1, 2]; -1", "[1, 2]", "keep");
}

Test(decompose, reaches_a_set_of_ops_or_names_what_is_left) {
  sp_function *f = parse("%x: f32[n]", "%r = relu(%x); %y = sub(%r, %x); return %y");
  const char *ops[] = {"add", "mul", "less", "where", "equal"};
  sp_function *small = keep(sp_decompose(f, &(sp_decompose_options){5, ops, .only = true}));
  cr_expect_null(strstr(dump(small), "sub("));
  expect_run(small, SP_BACKEND_NATIVE, "[-2, 3]", "[2, 0]", "only");
  cr_expect_null(sp_decompose(parse("%x: f32[n]", "%y = softmax(%x); return %y"),
                              &(sp_decompose_options){5, ops, .only = true}));
  expect_words(take_error(), "exp sum reduce_max softmax", "left");
}

Test(decompose, uses_a_later_primitive_only_for_a_target_that_names_it) {
  sp_function *f =
      keep(sp_grad(parse("%x: f32[n]", "%g = gelu(%x); %y = prod(%g); return %y"), 0, NULL));
  sp_function *plain = decomposed(f, NULL, false);
  cr_expect(!strstr(dump(plain), "erfc(") && !strstr(dump(plain), "reduce_prod("), "%s",
            dump(plain));
  expect_run(plain, SP_BACKEND_REFERENCE, "[0, 2]; 1", "0; [0.97724987, 0]", "plain");
  static const char *const later[] = {"erfc", "reduce_prod"};
  for (int i = 0; i < SP_COUNT(later); i++) {
    sp_function *named = decomposed(f, later[i], false);
    cr_expect_not_null(strstr(dump(named), text_of("= %s(", later[i])), "%s", dump(named));
    expect_run(named, SP_BACKEND_REFERENCE, "[0, 2]; 1", "0; [0.97724987, 0]", later[i]);
  }
}

Test(grad, writes_gradients_as_ops_and_skips_what_is_not_asked) {
  sp_function *f = parse("%x: f32[n, d], %w: f32[d], %u: f32[d]",
                         "%s = sin(%u); %y = layer_norm(%x, %w, %s); return %y");
  sp_function *gradient = keep(sp_grad(f, 1, (const char *[]){"w"}));
  cr_expect(strstr(dump(gradient), "layer_norm_grad(") && !strstr(dump(gradient), "sin_grad"));
  expect_run(gradient, SP_BACKEND_NATIVE, "[[0, 2000]]; [1, 1]; [0, 0]; [[1, 2]]",
             "[[-1, 1]]; [-1, 2]", "wrt");
  cr_expect_null(sp_grad(f, 1, (const char *[]){"ww"}));
  expect_words(take_error(), "'ww' 'w'", "unknown name");
}

Test(grad, keeps_the_users_lines_through_text) {
  sp_function *f = parse("%x: f32[n]", "%e = exp(%x); %y = softmax(%e); return %y");
  const char *gradient = dump(keep(sp_grad(f, 0, NULL)));
  cr_expect_str_eq(dump(keep(try_parse(gradient))), gradient);
  f = keep(try_parse(dump(decomposed(keep(try_parse(gradient)), NULL, true))));
  for (int i = 0, line; i < sp_function_node_count(f); i++) {
    const char *op = sp_node_source(sp_function_node(f, i), &line);
    cr_expect_eq(line, strncmp(op, "exp", 3) == 0 ? 2 : 3, "%s is from line %d", op, line);
  }
}

Test(grad, goes_to_the_third_order) {
  sp_function *f = parse("%x: f64[]", "%y = pow(%x, 5); return %y");
  for (int order = 0; order < 3; order++)
    f = keep(try_parse(dump(keep(sp_grad(f, 1, (const char *[]){"x"})))));
  expect_run(f, SP_BACKEND_NATIVE, "2; 1; 0; 1; 0; 0; 1", "32; 80; 160; 240", "x^5");
}

Test(grad, splits_into_forward_and_backward) {
  sp_function *f = parse("%a: f32[n], %b: f32[2 * m]",
                         "%c = concat([%a, %b]); %y = exp(%c); return %y"),
              *halves[2];
  cr_assert_eq(
      sp_split_grad(decomposed(keep(sp_grad(f, 0, NULL)), NULL, true), &halves[0], &halves[1]),
      SP_OK, "%s", take_error());
  expect_run(keep(try_parse(dump(keep(halves[0])))), SP_BACKEND_NATIVE, "[0]; [0, 0]",
             "[1, 1, 1]; [1, 1, 1]; 1; 1", "forward");
  sp_function *backward = keep(try_parse(dump(keep(halves[1]))));
  expect_run(backward, SP_BACKEND_NATIVE, "[1, 2, 3]; 1; 1; [2, 2, 2]", "[2]; [4, 6]", "backward");
  expect_run(backward, SP_BACKEND_NATIVE, "[1, 2, 3]; 2; 1; [2, 2, 2]", "error: backward shape",
             "wrong sizes");
  cr_expect_eq(sp_split_grad(f, &halves[0], &halves[1]), SP_ERROR_INVALID);
}

Test(primitives, are_just_these) {
  const char *names = "";
  for (int i = 0; i < sp_op_count(context()); i++) {
    if (sp_op_is_primitive(context(), sp_op_name(context(), i)))
      names = text_of("%s %s", names, sp_op_name(context(), i));
  }
  cr_expect_str_eq(
      names,
      " bitcast concat cond scan while stop_gradient cast abs floor round sqrt exp expm1 log log1p "
      "sin cos "
      "tanh erf erfc add sub mul floor_div mod maximum minimum"
      " div pow atan2 equal less bitwise_and bitwise_or bitwise_xor where "
      "take_along_axis put_along_axis nonzero reshape transpose"
      " expand unfold fold matmul sum reduce_prod reduce_max reduce_argmax reduce_as linear_scan "
      "cummax argsort slice unslice get_slice constant arange shape",
      "%s", names);
}
