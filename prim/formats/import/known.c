// Exporters compute sizes in floats, such as floor(float(h) * 0.5), and keep scales in weights,
// which never fold.
#include "prim/formats/import/known.h"

#include <math.h>

// Bounds the walk, which meets a shared operand once for each use.
enum { MAX_STEPS = 256, MAX_DENOMINATOR = 1 << 24 };

static bool is_small(sp_value x, sp_tensor *tensor) {
  sp_type type = sp_type_of(x);
  return sp_static_tensor(&type, SP_MAX_CONTENTS, tensor);
}

typedef struct {
  const sp_value *items;
  int next;
} replacements;

static sp_value next_replacement(sp_value old, void *data) {
  replacements *list = data;
  return list->items[list->next++];
}

// What x would be if its node had other operands.
static sp_value apply_again(sp_value x, const sp_value *operands) {
  const sp_node *node = x->node;
  sp_values results = sp_apply_bound(
      x->function, node->op, sp_map_operands(node, next_replacement, &(replacements){operands}));
  int index = 0;
  while (node->results.items[index] != x) index++;
  return results.items[index];
}

// x built again with weights as constants, or NULL if that does not give it `data`. A trainable
// weight may later be fed, so it is never frozen.
static sp_value frozen(sp_value x, int *steps) {
  sp_tensor tensor;
  if (x->data) return x;
  if (!x->node || --*steps < 0 || !is_small(x, &tensor) || !sp_element_count(&tensor)) return NULL;
  const sp_node *node = x->node;
  if (node->blob) {
    if (sp_flag_attr(node, "trainable")) return NULL;
    tensor.data = node->blob->data;
    return sp_constant_tensor(x->function, &tensor, NULL);
  }
  if (!node->operands.count) return NULL;
  sp_value *operands = SP_NEW(&x->function->arena, sp_value, node->operands.count);
  for (int i = 0; i < node->operands.count; i++) {
    operands[i] = frozen(node->operands.items[i], steps);
    if (!operands[i]) return NULL;
  }
  if (sp_is_op(node, "expand")) {  // It never folds by itself.
    sp_tensor source;
    is_small(operands[0], &source);
    source.data = (void *)operands[0]->data;
    tensor.data = SP_NEW(&x->function->arena, sp_number, sp_element_count(&tensor));
    node->op->spec.evaluate(node, &source, &tensor);
    return sp_constant_tensor(x->function, &tensor, NULL);
  }
  x = apply_again(x, operands);
  return x->data ? x : NULL;
}

bool sp_known_numbers(sp_value x, sp_reals *numbers) {
  sp_tensor tensor;
  *numbers = (sp_reals){0};
  if (!is_small(x, &tensor)) return false;
  if (!sp_element_count(&tensor)) return true;
  x = frozen(x, &(int){MAX_STEPS});
  if (!x) return false;
  tensor.data = (void *)x->data;
  for (int i = 0; i < sp_element_count(&tensor); i++)
    SP_PUSH(&x->function->arena, numbers, sp_load_real(&tensor, i));
  return true;
}

// A walk back from a tensor, which computes it again in i64.
typedef struct {
  sp_function *f;
  int steps;
  sp_dims conditions;  // Under which every step was exact.
} exact_walk;

static void check_conditions(const exact_walk *walk, const char *note) {
  for (int i = 0; i < walk->conditions.count; i++)
    sp_check(walk->f, walk->conditions.items[i], note);
}

// ---- Shape arithmetic in int32, as PaddlePaddle writes it

static bool note_fit_in_i32(exact_walk *walk, sp_value x) {
  for (int64_t i = 0; i < sp_numel(x)->constant; i++) {
    sp_dim size = x->contents[i];
    sp_dim fits = sp_dim_and(sp_dim_le(size, INT32_MAX), sp_dim_ge(size, INT32_MIN));
    if (sp_holds(fits)) continue;
    if (size->from_data || sp_holds(sp_dim_not(fits))) return false;
    SP_PUSH(&walk->f->arena, &walk->conditions, fits);
  }
  return true;
}

// An i32 result that may wrap is not known as dims. This gives x with i64 in the place of i32 at
// each step, or NULL if its elements are still not known.
static sp_value without_wrapping(exact_walk *walk, sp_value x) {
  sp_tensor tensor;
  if (x->contents) return x->dtype == SP_I32 ? sp_cast(x, SP_I64) : x;
  const sp_node *node = x->node;
  if (sp_is_float(x->dtype) || !node || !node->operands.count || --walk->steps < 0 ||
      !is_small(x, &tensor))
    return NULL;
  sp_value *operands = SP_NEW(&walk->f->arena, sp_value, node->operands.count);
  for (int i = 0; i < node->operands.count; i++) {
    operands[i] = without_wrapping(walk, node->operands.items[i]);
    if (!operands[i]) return NULL;
  }
  bool is_i32 = x->dtype == SP_I32;
  x = is_i32 && sp_is_op(node, "cast") ? sp_cast(operands[0], SP_I64) : apply_again(x, operands);
  if (is_i32) x = sp_cast(x, SP_I64);
  return x->contents && (!is_i32 || note_fit_in_i32(walk, x)) ? x : NULL;
}

// x, or the same numbers in i64 if that makes them expressions.
static sp_value as_sizes(sp_value x) {
  exact_walk walk = {x->function, MAX_STEPS};
  sp_value wide = x->contents ? NULL : without_wrapping(&walk, x);
  if (!wide) return x;
  check_conditions(&walk, "a size that is computed in int32 must fit it");
  return wide;
}

static sp_dim size_at(sp_value list, int i) {
  const void *data = list->node && list->node->blob ? list->node->blob->data : list->data;
  if (data) {
    // The least integer is no dim, but is a common way to write "from the very start".
    int64_t number = sp_load(&(sp_tensor){list->dtype, .data = (void *)data}, i).integer;
    return sp_size_of(list->function, sp_greatest(number, -INT64_MAX));
  }
  if (list->contents) return sp_simplify(list->contents[i]);
  return sp_size_from(
      list->rank ? SP_OP(list->function, "get_slice", SP_ARG(list), SP_ATTR("index", i)) : list);
}

sp_dims sp_sizes_in(sp_value list, int count) {
  sp_dims sizes = {0};
  if (count) list = as_sizes(list);
  for (int i = 0; i < count; i++) SP_PUSH(&list->function->arena, &sizes, size_at(list, i));
  return sizes;
}

// ---- Shape arithmetic in floats

// A float tensor as integers over one denominator. If that is a power of two, the floats are exact
// while the numerators fit the significand. Otherwise they are one rounded quotient, which has the
// same floor and ceiling as the true one, but is good for nothing else.
typedef struct {
  sp_value numerators;  // NULL if the tensor is not such arithmetic.
  int64_t denominator;
} fraction;

static const fraction unknown = {0};

static bool is_exact(fraction x) {
  return x.numerators && (x.denominator & (x.denominator - 1)) == 0;
}

static fraction from_numbers(sp_value x, sp_reals numbers) {
  int64_t denominator = 1, numerators[SP_MAX_CONTENTS];
  for (int i = 0; i < numbers.count; i++) {
    if (!(fabs(numbers.items[i]) <= INT32_MAX)) return unknown;
    while (fmod(numbers.items[i] * (double)denominator, 1) != 0) {
      // A number such as 0.1 has so many digits that hardly any product with it is exact.
      if ((denominator *= 2) > 1 << 10) return unknown;
    }
  }
  for (int i = 0; i < numbers.count; i++)
    numerators[i] = (int64_t)(numbers.items[i] * (double)denominator);
  sp_tensor tensor;
  is_small(x, &tensor);
  tensor.dtype = SP_I64;
  tensor.data = numerators;
  return (fraction){sp_constant_tensor(x->function, &tensor, NULL), denominator};
}

static sp_value scaled_to(fraction x, int64_t denominator) {
  return sp_mul(x.numerators, denominator / x.denominator);
}

static fraction divide(fraction x, fraction y) {
  const int64_t *divisors = y.numerators->data;
  if (!divisors) return unknown;
  for (int64_t i = 0; i < sp_numel(y.numerators)->constant; i++) {
    if (divisors[i] != divisors[0] || divisors[i] <= 0 || divisors[i] > MAX_DENOMINATOR)
      return unknown;
  }
  sp_value numerators = sp_mul(x.numerators, sp_add(sp_mul(y.numerators, 0), y.denominator));
  return (fraction){numerators, x.denominator * divisors[0]};
}

static sp_value rounded(fraction x, const char *op) {
  sp_value down = sp_floor_div(x.numerators, x.denominator);
  sp_value up = sp_floor_div(sp_add(x.numerators, x.denominator - 1), x.denominator);
  if (sp_same_text(op, "trunc")) return sp_where(sp_less(x.numerators, 0), up, down);
  return sp_same_text(op, "floor") ? down : up;
}

// Scaling the operands of these by a positive number scales the result by it.
static bool keeps_scale(const sp_node *node) {
  static const char *const ops[] = {"add",     "sub",     "neg",       "abs",     "maximum",
                                    "minimum", "squeeze", "unsqueeze", "flatten", "split"};
  for (int i = 0; i < SP_COUNT(ops); i++) {
    if (sp_is_op(node, ops[i])) return true;
  }
  return node->op->spec.only_moves;
}

static fraction combine(sp_value x, const fraction *parts) {
  const sp_node *node = x->node;
  if (sp_is_op(node, "floor") || sp_is_op(node, "ceil"))
    return (fraction){rounded(parts[0], node->op->spec.name), 1};
  if (node->op->spec.only_moves && node->operands.count == 1)
    return (fraction){apply_again(x, &parts[0].numerators), parts[0].denominator};
  int64_t common = 1;
  for (int i = 0; i < node->operands.count; i++) {
    if (!is_exact(parts[i])) return unknown;
    common = sp_greatest(common, parts[i].denominator);
  }
  if (sp_is_op(node, "cast")) return parts[0];
  if (sp_is_op(node, "div")) return divide(parts[0], parts[1]);
  if (sp_is_op(node, "mul")) {
    return (fraction){sp_mul(parts[0].numerators, parts[1].numerators),
                      parts[0].denominator * parts[1].denominator};
  }
  if (!keeps_scale(node)) return unknown;
  sp_value *operands = SP_NEW(&x->function->arena, sp_value, node->operands.count);
  for (int i = 0; i < node->operands.count; i++) operands[i] = scaled_to(parts[i], common);
  return (fraction){apply_again(x, operands), common};
}

static fraction fraction_of(exact_walk *walk, sp_value x);

static fraction from_node(exact_walk *walk, sp_value x) {
  const sp_node *node = x->node;
  if (!node || !node->operands.count) return unknown;
  const sp_value *operands = node->operands.items;
  if (sp_is_op(node, "cast") && !sp_is_float(operands[0]->dtype)) {
    sp_value integers = without_wrapping(walk, operands[0]);
    return integers ? (fraction){sp_cast(integers, SP_I64), 1} : unknown;
  }
  if (sp_is_op(node, "gather")) {
    fraction source = operands[1]->contents ? fraction_of(walk, operands[0]) : unknown;
    if (!source.numerators) return unknown;
    return (fraction){apply_again(x, (sp_value[]){source.numerators, operands[1]}),
                      source.denominator};
  }
  fraction *parts = SP_NEW(&walk->f->arena, fraction, node->operands.count);
  for (int i = 0; i < node->operands.count; i++) {
    parts[i] = fraction_of(walk, operands[i]);
    if (!parts[i].numerators) return unknown;
  }
  return combine(x, parts);
}

static bool note_exactness(exact_walk *walk, fraction x, sp_dtype dtype) {
  int64_t limit = ((int64_t)1 << (dtype == SP_F32 ? 24 : 53)) - (is_exact(x) ? 0 : x.denominator);
  for (int64_t i = 0; i < sp_numel(x.numerators)->constant; i++) {
    sp_dim numerator = x.numerators->contents[i];
    sp_dim fits = sp_dim_and(sp_dim_le(numerator, limit), sp_dim_ge(numerator, -limit));
    if (numerator->from_data || sp_holds(sp_dim_not(fits))) return false;
    SP_PUSH(&walk->f->arena, &walk->conditions, fits);
  }
  return true;
}

static fraction fraction_of(exact_walk *walk, sp_value x) {
  sp_tensor tensor;
  sp_reals numbers;
  if (!sp_is_wide_float(x->dtype) || --walk->steps < 0 || !is_small(x, &tensor) ||
      !sp_element_count(&tensor))
    return unknown;
  if (sp_known_numbers(x, &numbers)) return from_numbers(x, numbers);
  fraction found = from_node(walk, x);
  bool is_usable = found.numerators && found.numerators->contents &&
                   found.denominator <= MAX_DENOMINATOR && note_exactness(walk, found, x->dtype);
  return is_usable ? found : unknown;
}

static sp_value exact_integers(sp_value x) {
  exact_walk walk = {x->function, MAX_STEPS};
  fraction found = fraction_of(&walk, x);
  if (!found.numerators) return NULL;
  check_conditions(&walk, "a size that is computed in floats must be exact");
  return rounded(found, "trunc");
}

// Once a check has shown that sizes fit, the i32 tensor still carries them.
static void check_sizes_fit_i32(sp_value x) {
  for (int64_t i = 0; i < sp_numel(x)->constant; i++) {
    sp_dim size = x->contents[i];
    sp_dim fits = sp_dim_and(sp_dim_le(size, INT32_MAX), sp_dim_ge(size, INT32_MIN));
    if (!size->from_data && !sp_holds(sp_dim_not(fits)))
      sp_check(x->function, fits, "a size that is cast to int32 must fit it");
  }
}

sp_value sp_cast_sizes(sp_value x, sp_dtype dtype) {
  bool may_be_size = dtype == SP_I64 || dtype == SP_I32;
  sp_value integers = may_be_size && !x->data ? exact_integers(x) : NULL;
  if (integers && (dtype == SP_I64 || !integers->data)) x = integers;
  if (dtype == SP_I32 && x->dtype == SP_I64 && x->contents) check_sizes_fit_i32(x);
  return sp_cast(x, dtype);
}
