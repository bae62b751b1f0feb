// The verifier refuses each way in which a kernel can be malformed.
#include "lower/loop/ir.h"
#include "tests/support/support.h"

#define LOOP \
  { SP_DO_LOOP }
#define END \
  { SP_DO_END }
#define NUMBER(type) \
  { SP_DO_NUMBER, type }

static const struct {
  const char *words;  // Of the message, or NULL for a sound kernel.
  int count;
  sp_instruction code[4];
} cases[] = {
    {NULL, 4, {LOOP, {SP_DO_LOAD, SP_F32}, {SP_DO_STORE, .operands = {1}}, END}},
    {"leaves open", 1, {LOOP}},
    {"ends no loop", 1, {END}},
    {"out of order", 2, {LOOP, LOOP}},
    {"index outside", 1, {{SP_DO_LOAD, SP_F32}}},
    {"out of scope", 4, {LOOP, NUMBER(SP_F32), END, {SP_DO_OP, SP_F32, SP_LOOP_EXP, {1}}}},
    {"type that it lacks", 2, {NUMBER(SP_I32), {SP_DO_OP, SP_I32, SP_LOOP_EXP}}},
    {"mixes types", 3, {NUMBER(SP_I32), NUMBER(SP_F32), {SP_DO_OP, SP_F32, SP_LOOP_ADD, {0, 1}}}},
    {"memory's type", 3, {LOOP, NUMBER(SP_I64), {SP_DO_STORE, .operands = {1}}}},
    {"no total", 1, {{SP_DO_START, SP_F32}}},
};

static void verify(sp_arena *arena, void *number) {
  sp_kernel kernel = {.rank = 1};
  sp_add_access(arena, &kernel, &(sp_access){.dtype = SP_F32, .strides = {{1}}});
  for (int i = 0; i < cases[*(int *)number].count; i++)
    SP_PUSH(arena, &kernel.code, cases[*(int *)number].code[i]);
  sp_verify_kernel(arena, &kernel);
}

Test(loop_verifier, names_what_is_wrong) {
  for (int i = 0; i < SP_COUNT(cases); i++) {
    cr_expect_eq(sp_public_work(context(), verify, &i) == SP_OK, !cases[i].words, "case %d", i);
    if (cases[i].words) expect_words(take_error(), cases[i].words, "the verifier");
  }
}
