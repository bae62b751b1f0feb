// A compiler with its own IR hands symprim a graph, and reads back the gradient in its own ops.
#include <stdio.h>
#include <string.h>
#include <symprim/prim.h>

// The host's IR: each instruction takes earlier values by number. Value 0 is the input, and 1 a
// weight.
static const struct {
  const char *op;
  int operands[2], line;
} instructions[] = {{"mul", {0, 1}, 7}, {"softmax", {2, -1}, 8}, {"silu", {3, -1}, 8}};
enum { INPUTS = 2, INSTRUCTIONS = sizeof instructions / sizeof *instructions };

static sp_function *hand_over(sp_context *context) {
  sp_function *f = sp_function_new(context);
  sp_shapes *shapes = sp_function_shapes(f);
  sp_dim dims[] = {sp_dim_parse(shapes, "2 * rows"), sp_dim_constant(shapes, 4)};
  const sp_tensor gain = {SP_F32, 1, {4}, (float[]){1, 2, 3, 4}};
  sp_value values[INPUTS + INSTRUCTIONS] = {sp_function_add_parameter(f, "x", SP_F32, 2, dims),
                                            sp_function_add_weight(f, "gain", &gain, true)};
  sp_function_check(f, sp_dim_parse(shapes, "rows >= 1"), "the batch must not be empty");
  for (int i = 0; i < INSTRUCTIONS; i++) {
    sp_arg args[2];
    int count = 0;
    for (; count < 2 && instructions[i].operands[count] >= 0; count++) {
      args[count] =
          (sp_arg){.kind = SP_ARG_VALUE, .as.value = values[instructions[i].operands[count]]};
    }
    sp_function_set_source(f, "net.toy", instructions[i].line);
    sp_apply(f, instructions[i].op, count, args, 1, &values[INPUTS + i]);
  }
  sp_function_add_named_result(f, values[INPUTS + INSTRUCTIONS - 1], "y");
  return f;
}

// The target has a softmax over a last axis of at most 64.
static bool target_has(void *user, const sp_node *node) {
  if (strcmp(sp_node_op(node), "softmax") != 0) return false;
  sp_value y = sp_node_result(node, 0);
  int64_t axis = sp_node_find_arg(node, "axis")->as.integer, last = sp_value_rank(y) - 1, longest;
  return (axis == -1 || axis == last) &&
         sp_dim_bounds(sp_value_dim(y, (int)last), NULL, &longest) == SP_OK && longest <= 64;
}

// A host would build its own expression here.
static void print_dim(sp_dim dim) {
  sp_dim_kind kind = sp_dim_kind_of(dim);
  if (kind == SP_DIM_CONSTANT) printf(" %lld", (long long)sp_dim_value(dim));
  if (kind == SP_DIM_SYMBOL) printf(" %s", sp_dim_name(dim));
  if (kind <= SP_DIM_SYMBOL) return;
  printf(" (%s", kind == SP_DIM_MUL ? "mul" : kind == SP_DIM_ADD ? "add" : "other");
  for (int i = 0; i < sp_dim_operand_count(dim); i++) print_dim(sp_dim_operand(dim, i));
  printf(")");
}

static void read_back(const sp_function *f) {
  for (int i = 0; i < sp_function_node_count(f); i++) {
    const sp_node *node = sp_function_node(f, i);
    sp_value result = sp_node_result(node, 0);
    int line;
    const char *source = sp_node_source(node, &line);
    printf("%-9s from %-22s line %d %s", sp_node_op(node), source, line,
           result ? sp_dtype_name(sp_value_dtype(result)) : "");
    for (int axis = 0; axis < sp_value_rank(result); axis++) print_dim(sp_value_dim(result, axis));
    for (int j = 0; j < sp_node_arg_count(node); j++)
      printf("%s%s", j ? " " : "; takes ", sp_node_arg(node, j)->name);
    printf("\n");
  }
}

int main(void) {
  sp_context *context = sp_context_new(NULL);
  sp_function *forward = hand_over(context),
              *gradient = sp_grad(forward, 2, (const char *[]){"x", "gain"});
  sp_function *lowered =
      sp_decompose(gradient, &(sp_decompose_options){.keeps_node = target_has, .symbolic = true});
  read_back(lowered);
  sp_error error;
  if (sp_context_take_error(context, &error) != SP_OK) fprintf(stderr, "%s\n", error.message);
  sp_function_free(lowered);
  sp_function_free(gradient);
  sp_function_free(forward);
  sp_context_free(context);
  return error.status != SP_OK;
}
