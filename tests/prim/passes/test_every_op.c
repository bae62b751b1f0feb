// The passes that must be right for every op, on each op's example, against another way to the same
// numbers.
#include <math.h>
#include <string.h>

#include "prim/formats/text/text.h"
#include "tests/support/support.h"

typedef SP_ARRAY(sp_tensor) tensors;

static tensors part(tensors all, int first, int end) {
  return (tensors){all.items + first, end - first};
}

static tensors joined(tensors a, tensors b) {
  tensors both = {0};
  for (int i = 0; i < a.count + b.count; i++)
    SP_PUSH(context()->arena, &both, i < a.count ? a.items[i] : b.items[i - a.count]);
  return both;
}

static void *allocate_result(void *user, int index, const sp_tensor *result, size_t bytes) {
  return sp_arena_take(context()->arena, bytes + 1, 1);
}

// There are none if a check fails.
static tensors try_run(const sp_function *f, tensors inputs, sp_error *error) {
  int count = sp_function_result_count(f);
  tensors results = {SP_NEW(context()->arena, sp_tensor, count), count};
  sp_status status =
      sp_program_run(compile(f, SP_BACKEND_REFERENCE), inputs.count, inputs.items, count,
                     results.items, &(sp_run_options){.allocate_result = allocate_result}, error);
  return status == SP_OK ? results : (tensors){0};
}

static tensors run(const sp_function *f, tensors inputs, const char *op) {
  sp_error error;
  tensors results = try_run(f, inputs, &error);
  cr_assert_not_null(results.items, "%s: %s in\n%s", op, error.message, dump(f));
  return results;
}

static sp_tensor random_like(sp_tensor tensor) {
  static uint64_t state = 1;
  tensor.data = SP_NEW(context()->arena, sp_number, sp_element_count(&tensor) + 1);
  sp_fill_random(&tensor, &state, 0.1, 0.9);
  return tensor;
}

static tensors random_for_floats(tensors like) {
  tensors found = {0};
  for (int i = 0; i < like.count; i++) {
    if (sp_is_float(like.items[i].dtype))
      SP_PUSH(context()->arena, &found, random_like(like.items[i]));
  }
  return found;
}

static tensors random_inputs(const sp_function *f, int attempt) {
  static const int sizes[] = {3, 4, 2, 6, 5, 2, 2, 1, 1, 1, 4, 4, 4, 8};
  for (int i = 0; i < f->shapes.symbols.count; i++) {
    sp_symbol *symbol = f->shapes.symbols.items[i]->symbol;
    symbol->has_value = true;
    symbol->value = sizes[(attempt + (attempt < SP_COUNT(sizes) ? i : 0)) % SP_COUNT(sizes)];
  }
  tensors inputs = {0};
  for (int i = 0; i < f->parameters.count; i++) {
    sp_value parameter = f->parameters.items[i];
    sp_tensor input = {parameter->dtype, parameter->rank};
    for (int axis = 0; axis < input.rank; axis++)
      input.shape[axis] = sp_evaluate(parameter->dims[axis]);
    SP_PUSH(context()->arena, &inputs, random_like(input));
  }
  return inputs;
}

typedef struct {
  const char *op;
  const sp_function *f, *gradient;
  tensors inputs, results, dy, gradients;
} example;

static void for_each_example(void (*check)(const example *)) {
  sp_guard guard;
  if (SP_FAILED(context(), &guard)) cr_assert_fail("%s", context()->raised.message);
  for (int i = 0; i < sp_op_count(context()); i++) {
    example e = {sp_op_name(context(), i)};
    e.f = keep(sp_parse_example(context(), sp_find_op(context(), e.op)->spec.example));
    for (int attempt = 0; !e.results.items; attempt++) {
      cr_assert_lt(attempt, 100, "no inputs were found for %s", e.op);
      e.inputs = random_inputs(e.f, attempt);
      e.results = try_run(e.f, e.inputs, NULL);
    }
    e.gradient = keep(sp_grad(e.f, 0, NULL));
    e.dy = random_for_floats(e.results);
    tensors all = run(e.gradient, joined(e.inputs, e.dy), e.op);
    e.gradients = part(all, e.results.count, all.count);
    check(&e);
  }
  sp_leave(context());
}

static bool is_near(double a, double b, sp_dtype dtype) {
  double tolerance = sp_is_float(dtype) && sp_dtypes[dtype].bits < 32 ? 5e-2 : 1e-4;
  return a == b || fabs(a - b) <= tolerance * (1 + fabs(b)) || (isnan(a) && isnan(b));
}

static void expect_same(tensors found, tensors wanted, const char *op) {
  cr_assert_eq(found.count, wanted.count, "%s: the count of results", op);
  for (const sp_tensor *a = found.items, *b = wanted.items; a < found.items + found.count;
       a++, b++) {
    bool same = a->dtype == b->dtype && a->rank == b->rank &&
                memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
    for (int64_t i = 0; same && i < sp_element_count(a); i++)
      same = is_near(sp_load_real(a, i), sp_load_real(b, i), a->dtype);
    cr_expect(same, "%s: result %td differs", op, a - found.items);
  }
}

static double dot(tensors a, tensors b) {
  double sum = 0;
  for (int i = 0; i < a.count; i++) {
    cr_assert_eq(sp_element_count(&a.items[i]), sp_element_count(&b.items[i]));
    for (int64_t j = 0; j < sp_element_count(&a.items[i]); j++)
      sum += sp_load_real(&a.items[i], j) * sp_load_real(&b.items[i], j);
  }
  return sum;
}

// dy . (J t) = (J^T dy) . t, and the sweep holds the gradients to finite differences.
static void check_jvp(const example *e) {
  tensors t = random_for_floats(e->inputs);
  tensors all = run(keep(try_parse(dump(keep(sp_jvp(e->f))))), joined(e->inputs, t), e->op);
  cr_assert_eq(all.count, e->results.count + e->dy.count, "%s", e->op);
  expect_same(part(all, 0, e->results.count), e->results, e->op);
  double found = dot(e->dy, part(all, e->results.count, all.count)), wanted = dot(t, e->gradients);
  sp_dtype dtype = e->dy.count ? e->dy.items[0].dtype : SP_F32;
  cr_expect(is_near(found, wanted, dtype), "%s: %g, not %g", e->op, found, wanted);
}

Test(every_op, has_a_jvp_that_is_the_transpose_of_its_gradient) { for_each_example(check_jvp); }

static void check_split(const example *e) {
  const sp_function *forms[] = {e->gradient, keep(sp_decompose(e->gradient, NULL))};
  for (int i = 0; i < SP_COUNT(forms); i++) {
    sp_function *forward, *backward;
    cr_assert_eq(sp_split_grad(forms[i], &forward, &backward), SP_OK, "%s: %s", e->op,
                 take_error());
    tensors first = run(keep(forward), e->inputs, e->op);
    tensors saved = part(first, e->results.count, first.count);
    expect_same(part(first, 0, e->results.count), e->results, e->op);
    expect_same(run(keep(backward), joined(saved, e->dy), e->op), e->gradients, e->op);
  }
}

Test(every_op, splits_into_halves_that_give_its_gradient) { for_each_example(check_split); }

static sp_decompose_options least_set_of_the_manual(void) {
  const char *page = read_whole_file(SOURCE_DIR "/docs/reference/primitives.md");
  char *rest = (char *)text_of("%s", strstr(strstr(page, "the least set"), "```") + 3);
  *strchr(rest, '`') = '\0';
  SP_ARRAY(const char *) ops = {0};
  for (const char *op; (op = strsep(&rest, " \n"));) {
    if (*op) SP_PUSH(context()->arena, &ops, op);
  }
  return (sp_decompose_options){ops.count, ops.items, .only = true};
}

static void check_least_set(const example *e) {
  static sp_decompose_options options;
  if (!options.only) options = least_set_of_the_manual();
  sp_function *small = sp_decompose(e->gradient, &options);
  cr_assert_not_null(small, "%s: %s", e->op, take_error());
  expect_same(run(keep(small), joined(e->inputs, e->dy), e->op), joined(e->results, e->gradients),
              e->op);
}

Test(every_op, runs_with_its_gradient_in_the_least_set) { for_each_example(check_least_set); }

Test(every_op, in_the_least_set_lacks_a_rule) {
  sp_decompose_options options = least_set_of_the_manual();
  for (int i = 0; i < options.op_count; i++) {
    const sp_op *op = sp_lookup_op(context(), options.ops[i]);
    cr_expect(op && sp_is_primitive(op) && !op->spec.rule, "%s is not needed", options.ops[i]);
  }
}

static bool refuse(void *user, const sp_node *node) {
  cr_expect_gt(sp_node_result_count(node), 0);
  return false;
}

static int count_nodes(const sp_function *f, const char *op) {
  int count = 0;
  for (int i = 0; i < sp_function_node_count(f); i++) count += sp_is_op(sp_function_node(f, i), op);
  return count;
}

// A rule runs once for the host to see its types, and that must leave no trace, in checks least of
// all.
static void check_asking(const example *e) {
  sp_function *plain = keep(sp_decompose(e->gradient, NULL)),
              *asked =
                  keep(sp_decompose(e->gradient, &(sp_decompose_options){.keeps_node = refuse}));
  cr_expect(sp_function_node_count(asked) == sp_function_node_count(plain) &&
                count_nodes(asked, "check") == count_nodes(plain, "check"),
            "%s:\n%s%s", e->op, dump(asked), dump(plain));
  expect_same(run(asked, joined(e->inputs, e->dy), e->op), joined(e->results, e->gradients), e->op);
}

Test(every_op, decomposes_alike_if_the_host_is_asked) { for_each_example(check_asking); }
