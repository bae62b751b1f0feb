// Registers a composite. Its types and its gradient follow from its rule, and the sweep tests both.
#include <stdio.h>
#include <string.h>
#include <symprim/lower.h>

static sp_arg apply(sp_function *f, const char *op, int count, const sp_arg *args) {
  sp_arg result = {.kind = SP_ARG_VALUE};
  sp_apply(f, op, count, args, 1, &result.as.value);
  return result;
}

// cap * tanh(x / cap)
static sp_status soft_cap(void *user, sp_function *f, const sp_node *call) {
  sp_arg x = {.kind = SP_ARG_VALUE, .as.value = sp_node_find_arg(call, "x")->as.value};
  sp_arg cap = {.kind = SP_ARG_REAL, .as.real = sp_node_find_arg(call, "cap")->as.real};
  sp_arg scaled = apply(f, "div", 2, (sp_arg[]){x, cap}), bent = apply(f, "tanh", 1, &scaled);
  return sp_function_add_result(f, apply(f, "mul", 2, (sp_arg[]){bent, cap}).as.value);
}

static void print_trial(void *user, const sp_trial *trial) {
  printf("%-8s %-10s %s\n", trial->form, trial->sizes, trial->detail);
}

int main(void) {
  static const char text[] =
      "func main(%x: f32[n, d]) {\n  %y = soft_cap(%x, cap=1.5)\n  return %y\n}\n";
  sp_context *context = sp_context_new(NULL);
  sp_register_op(context, &(sp_op_definition){.name = "soft_cap",
                                              .signature = "x: float, *, cap: real = 30",
                                              .rule = soft_cap});
  sp_function *function = sp_function_parse(context, text, strlen(text));
  sp_sweep(function, 0, print_trial, NULL);
  sp_error error;
  if (sp_context_take_error(context, &error) != SP_OK) fprintf(stderr, "%s\n", error.message);
  sp_function_free(function);
  sp_context_free(context);
  return error.status != SP_OK;
}
