// Convolutions that run a few rows at a time, wherever the steps and the workers cut the images.
#include <string.h>

#include "base/arena.h"
#include "tests/support/agreement.h"

#define EXPAND "%a = conv(%x, %u); %b = relu(%a);"
#define PROJECT "%d = tanh(%c); %y = conv(%d, %v); return %y"
#define DEPTHWISE(options) EXPAND "%c = conv(%b, %f, groups=80, " options ");" PROJECT

static const struct {
  bool cascades;
  const char *batch, *taps, *body;
} cases[] = {
    {true, "n", "3, 3", DEPTHWISE("padding=[1, 1]")},
    {true, "1", "3, 3", DEPTHWISE("padding=[1, 1]")},
    {true, "n", "3, 3", DEPTHWISE("padding=[1, 1], stride=[2, 2]")},
    {true, "n", "5, 3", DEPTHWISE("padding=[4, 1], dilation=[2, 1]")},
    {true, "n", "2, 3", DEPTHWISE("padding=[1, 0], stride=[3, 1]")},  // It skips rows.
    {true, "n", "3, 3", EXPAND "%c = max_pool(%b, kernel=3, stride=2, padding=1);" PROJECT},
    {true, "n", "3, 3",
     EXPAND "%c = conv(%b, %f, groups=80, padding=[1, 1]); %e = conv(%c, %v); %y = add(%e, %x);"
            "return %y"},
    // Row 0 reads the last row, so the first image cannot be a window. The second can.
    {true, "n", "3, 3",
     EXPAND "%r = flip(%b, axes=[2]); %c = conv(%r, %f, groups=80, padding=[1, 1]);" PROJECT},
    // Only empty parts of the last image are used, so nothing would end the cascade.
    {false, "n", "3, 3",
     EXPAND
     "%c = conv(%b, %f, groups=80, padding=[1, 1]); %p = slice(%c, axes=[1], starts=[0], ends=[0]);"
     "%q = slice(%c, axes=[1], starts=[5], ends=[5]); return %p, %q"},
    {false, "n", "3, 3", EXPAND "%y = conv(%b, %v); return %y, %b"},
    {false, "n", "3, 3", EXPAND "%p = conv(%b, %v); %m = sum(%b, axis=2); return %p, %m"},
};

static sp_function *network(int i) {
  return parse(text_of("%%x: f32[%s, 17, h, w]", cases[i].batch),
               text_of("%s; %s; %s; %s", random_weight("u", SP_F32, "80, 17, 1, 1"),
                       random_weight("f", SP_F32, text_of("80, 1, %s", cases[i].taps)),
                       random_weight("v", SP_F32, "17, 80, 1, 1"), cases[i].body));
}

ParameterizedTestParameters(cascades, agree_with_the_reference) {
  static int numbers[SP_COUNT(cases)];
  for (int i = 0; i < SP_COUNT(cases); i++) numbers[i] = i;
  return cr_make_param_array(int, numbers, SP_COUNT(cases));
}

// One step that the workers share, several images a step, many rows a step, and one row a step.
ParameterizedTest(const int *number, cascades, agree_with_the_reference) {
  static const int sizes[][3] = {{0, 5, 5},    {1, 1, 3},   {2, 7, 9},  {23, 8, 6},
                                 {1, 151, 13}, {2, 37, 21}, {1, 7, 310}};
  sp_function *f = network(*number);
  const char *body = cases[*number].body;
  cr_expect_eq(strstr(lowered(f, "cascades"), "end of the cascade") != NULL,
               cases[*number].cascades, "%s", body);
  const contenders c = compile_contenders(f);
  for (int i = 0; i < SP_COUNT(sizes); i++) {
    const char *batch = *cases[*number].batch == 'n' ? text_of("n=%d ", sizes[i][0]) : "";
    expect_agreement(&c, text_of("%sh=%d w=%d", batch, sizes[i][1], sizes[i][2]), body);
  }
}

Test(cascades, need_memory_that_does_not_grow_with_the_height) {
  const sp_program *program = compile(network(0), SP_BACKEND_INTERPRETER);
  size_t bytes[2];
  for (int i = 0; i < 2; i++) {
    sp_tensor x = {SP_F32, 4, {3, 17, 10000 << i, 64}}, y;
    cr_assert_eq(sp_program_shapes(program, 1, &x, 1, &y, &bytes[i], NULL), SP_OK);
  }
  cr_expect_eq(bytes[0], bytes[1]);
}
