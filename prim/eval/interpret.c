#include "prim/eval/interpret.h"

#include <math.h>

#include "base/cancel.h"

void sp_require_inputs(sp_context *context, const sp_function *f, int count,
                       const sp_tensor *inputs) {
  if (count != f->parameters.count || (count && !inputs)) {
    sp_fail(context, SP_ERROR_INVALID, "the function takes %d inputs, but %d were given",
            f->parameters.count, count);
  }
  for (int i = 0; i < count; i++) {
    sp_value wanted = f->parameters.items[i];
    const char *name = wanted->name ? wanted->name : "";
    sp_tensor_bytes(context, &inputs[i]);
    if (inputs[i].dtype != wanted->dtype) {
      sp_fail(context, SP_ERROR_INVALID,
              "input %d (%%%s) must be %s, but is %s; convert it first, as with NumPy's astype", i,
              name, sp_dtypes[wanted->dtype].name, sp_dtypes[inputs[i].dtype].name);
    }
    if (inputs[i].rank != wanted->rank) {
      sp_fail(context, SP_ERROR_INVALID, "input %d (%%%s) must have rank %d, but has rank %d", i,
              name, wanted->rank, inputs[i].rank);
    }
  }
}

void sp_require_runnable(const sp_function *f) {
  sp_nodes nodes = sp_live_nodes(f);
  for (int i = 0; i < nodes.count; i++) {
    sp_bodies bodies = sp_bodies_of(nodes.items[i]);
    for (int j = 0; j < bodies.count; j++) sp_require_runnable(bodies.items[j]);
    const sp_op *op = nodes.items[i]->op;
    if (sp_is_opaque(op) && !op->host.run) {
      sp_fail(f->context, SP_ERROR_UNSUPPORTED,
              "the opaque op %s cannot run: it was registered without %s", op->spec.name,
              op->forward ? "a gradient" : "a run callback");
    }
  }
}

const char *sp_input_mismatch_message(sp_arena *arena, const sp_function *f, int parameter,
                                      int axis) {
  return sp_format(arena, "dim %d of %s must be %s", axis, sp_parameter_label(arena, f, parameter),
                   sp_dim_string(arena, f->parameters.items[parameter]->dims[axis]));
}

static _Noreturn void fail_with_values(sp_arena *arena, const sp_origin *at, const char *message,
                                       sp_dim dim) {
  sp_text text = {arena};
  sp_write(&text, message);
  if (dim) sp_write_values(&text, dim);
  sp_fail_check(arena->context, at ? at->text_line : 0, at ? at->text_column : 0, text.bytes);
}

static void run_check(sp_arena *arena, const sp_node *node) {
  sp_dim condition = node->args[0].as.dim;
  if (sp_evaluate(condition) != 1)
    fail_with_values(arena, &node->origin, sp_check_message(arena, node), condition);
}

static bool is_dim_check(const sp_node *node) {
  return node->op == &sp_check_statement || node->op == &sp_assume_statement;
}

void sp_bind_inputs(sp_arena *arena, const sp_function *f, int count, const sp_tensor *inputs) {
  sp_require_inputs(arena->context, f, count, inputs);
  for (int i = 0; i < f->shapes.symbols.count; i++)
    f->shapes.symbols.items[i]->symbol->has_value = false;
  sp_parameter_plan plan = sp_solve_parameters(arena, f);
  int64_t *sizes = SP_NEW(arena, int64_t, plan.dims.count);
  for (int i = 0; i < plan.dims.count; i++)
    sizes[i] = inputs[plan.parameter.items[i]].shape[plan.axis.items[i]];
  int wrong = sp_apply_solutions(plan.solutions, plan.dims.items, sizes, plan.dims.count);
  if (wrong >= 0) {
    const char *message =
        sp_input_mismatch_message(arena, f, plan.parameter.items[wrong], plan.axis.items[wrong]);
    fail_with_values(arena, NULL,
                     sp_format(arena, "%s, but is %lld", message, (long long)sizes[wrong]),
                     plan.dims.items[wrong]);
  }
  sp_nodes nodes = sp_live_nodes(f);
  for (int i = 0; i < nodes.count; i++) {
    if (is_dim_check(nodes.items[i]) && !nodes.items[i]->args[0].as.dim->from_data)
      run_check(arena, nodes.items[i]);
  }
}

void sp_give_value(sp_dim symbol, int64_t value) {
  symbol->symbol->value = sp_greatest(value, -INT64_MAX);
  symbol->symbol->has_value = true;
}

static void check_range(sp_arena *arena, const sp_node *node, const sp_tensor *x) {
  int64_t start = sp_known_size(node->args[1].as.dim), end = sp_known_size(node->args[2].as.dim);
  for (int64_t i = 0, count = sp_element_count(x); i < count; i++) {
    int64_t index = sp_load(x, i).integer;
    if (index >= start && index < end) continue;
    fail_with_values(
        arena, &node->origin,
        sp_format(arena, "%s: %lld is not in range(%lld, %lld)", sp_check_message(arena, node),
                  (long long)index, (long long)start, (long long)end),
        NULL);
  }
}

static int64_t count_nonzero(const sp_tensor *x) {
  int64_t found = 0;
  for (int64_t i = 0, count = sp_element_count(x); i < count; i++) found += sp_load_real(x, i) != 0;
  return found;
}

static bool rounds(const sp_node *node) {
#define BIT(name) SP_PRIMITIVE_BIT(SP_OP_##name)
  const sp_primitive_set rounding = BIT(SQRT) | BIT(EXP) | BIT(EXPM1) | BIT(LOG) | BIT(LOG1P) |
                                    BIT(SIN) | BIT(COS) | BIT(TANH) | BIT(ERF) | BIT(ERFC) |
                                    BIT(ADD) | BIT(SUB) | BIT(MUL) | BIT(DIV) | BIT(POW) |
                                    BIT(ATAN2) | BIT(SUM) | BIT(MATMUL);
  return rounding & SP_PRIMITIVE_BIT(node->op->primitive);
}

// Equal values move alike, which keeps their ties. Integers were not rounded, and stay.
static void add_rounding_noise(sp_tensor *x, sp_rounding_noise noise) {
  double *values = x->data;
  for (int64_t i = 0, count = sp_element_count(x); i < count && x->dtype == SP_F64; i++) {
    uint64_t state = (uint64_t)(sp_number){values[i]}.integer ^ noise.seed;
    if (values[i] != floor(values[i]))
      values[i] *= 1 + noise.share * ((double)sp_random_bits(&state) * 0x1p-63 - 1);
  }
}

static void run_op(sp_arena *arena, const sp_node *node, const sp_tensor *in, sp_tensor *values) {
  if (sp_is_op(node, "nonzero")) sp_give_value(node->results.items[0]->dims[0], count_nonzero(in));
  sp_tensor *out = &values[node->results.items[0]->id];  // A node's results have consecutive ids.
  if (sp_takes_bodies(node->op)) {
    sp_interpret_control(arena, node, in, out);
    return;
  }
  for (int i = 0; i < node->results.count; i++) {
    sp_value result = node->results.items[i];
    out[i] = (sp_tensor){result->dtype, result->rank};
    for (int axis = 0; axis < result->rank; axis++)
      out[i].shape[axis] = sp_known_size(result->dims[axis]);
    out[i].data = node->blob ? node->blob->data
                             : sp_arena_take(arena, sp_tensor_bytes(arena->context, &out[i]), 1);
  }
  if (sp_is_primitive(node->op)) {
    node->op->spec.evaluate(node, in, out);
    const sp_rounding_noise noise = node->results.items[0]->function->context->noise;
    if (noise.share > 0 && rounds(node)) add_rounding_noise(out, noise);
  } else if (!node->blob && node->op->host.run(node->op->host.user, node, in, out) != SP_OK) {
    sp_fail(arena->context, SP_ERROR_INVALID, "the opaque op %s failed", node->op->spec.name);
  }
}

sp_tensor *sp_interpret(sp_arena *arena, const sp_function *f, int count, const sp_tensor *inputs) {
  sp_bind_inputs(arena, f, count, inputs);
  sp_tensor *values = SP_NEW(arena, sp_tensor, f->value_count);
  for (int i = 0; i < count; i++) values[f->parameters.items[i]->id] = inputs[i];
  sp_nodes nodes = sp_live_nodes(f);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    sp_stop_if_cancelled(arena->context);
    sp_tensor *in = SP_NEW(arena, sp_tensor, node->operands.count);
    for (int j = 0; j < node->operands.count; j++) in[j] = values[node->operands.items[j]->id];
    if (node->results.count) run_op(arena, node, in, values);
    if (is_dim_check(node)) run_check(arena, node);
    if (node->op == &sp_check_range_statement) check_range(arena, node, in);
    if (node->op == &sp_bind_statement) sp_give_value(node->args[1].as.dim, sp_load(in, 0).integer);
  }
  sp_tensor *results = SP_NEW(arena, sp_tensor, f->results.count);
  for (int i = 0; i < f->results.count; i++) results[i] = values[f->results.items[i]->id];
  return results;
}
