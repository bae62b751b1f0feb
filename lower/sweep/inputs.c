// Drawing sizes and data that a function accepts.
#include <math.h>
#include <string.h>

#include "lower/sweep/sweep.h"

enum { SIZE_DRAWS = 200, INTEGER_DRAWS = 8 };

typedef struct {
  double low, high;
} domain;

static const domain real_domains[] = {{-2, 2}, {0.1, 0.9}, {1.1, 2}};
// From `low` to `high`, both included. A host's back end gets the first that the function accepts.
static const domain integer_domains[] = {{-9, 9}, {-2, 1}, {0, 2}, {0, 1}};

static bool all_finite(sp_tensors t) {
  for (int i = 0; i < t.count; i++) {
    for (int64_t j = 0, count = sp_element_count(&t.items[i]); j < count; j++) {
      if (!isfinite(sp_load_real(&t.items[i], j))) return false;
    }
  }
  return true;
}

static void give_values(const sp_sweeper *s, const int64_t *sizes) {
  for (int i = 0; i < s->symbols.count; i++) {
    s->symbols.items[i]->symbol->value = sizes[i];
    s->symbols.items[i]->symbol->has_value = true;
  }
}

uint64_t sp_sweep_data_seed(const sp_sweeper *s, const int64_t *sizes) {
  return sp_hash(sizes, (size_t)s->symbols.count * sizeof *sizes, s->options.seed);
}

static void fill(const sp_tensor *x, uint64_t *random, domain reals, domain integers) {
  if (!sp_is_integer(x->dtype)) {
    sp_fill_random(x, random, reals.low, reals.high);
    return;
  }
  int64_t low = sp_greatest((int64_t)integers.low, sp_dtypes[x->dtype].least);
  uint64_t choices = (uint64_t)((int64_t)integers.high - low + 1);
  for (int64_t i = 0, count = sp_element_count(x); i < count; i++)
    sp_store(x, i, (sp_number){.integer = low + (int64_t)(sp_random_bits(random) % choices)});
}

// There is room after them for the gradients of the results.
static sp_tensors new_inputs(sp_sweeper *s, const int64_t *sizes) {
  give_values(s, sizes);
  sp_tensors inputs = {s->f->parameters.count,
                       SP_NEW(s->arena, sp_tensor, s->f->parameters.count + s->f->results.count)};
  for (int i = 0; i < inputs.count; i++) {
    sp_value parameter = s->f->parameters.items[i];
    sp_tensor like = {parameter->dtype, parameter->rank};
    for (int axis = 0; axis < like.rank; axis++) {
      if ((like.shape[axis] = sp_evaluate(parameter->dims[axis])) < 0) return (sp_tensors){0};
    }
    inputs.items[i] = sp_sweep_tensor(s, like, like.dtype);
  }
  return inputs;
}

static bool takes_integers(sp_tensors inputs) {
  for (int i = 0; i < inputs.count; i++) {
    if (!sp_is_float(inputs.items[i].dtype)) return true;
  }
  return false;
}

// Integers are drawn until the function accepts them, and floats from the first domain on which
// its results are finite. Returns those results.
static sp_tensors draw_data(sp_sweeper *s, sp_tensors inputs, uint64_t *random) {
  const int narrowest = SP_COUNT(integer_domains) - 1;
  for (int reals = 0, refusals = 0;;) {
    domain integers = integer_domains[s->options.run ? sp_least(refusals, narrowest) : narrowest];
    for (int i = 0; i < inputs.count; i++)
      fill(&inputs.items[i], random, real_domains[reals % SP_COUNT(real_domains)], integers);
    sp_tensors results = sp_sweep_run(s, s->forward, inputs);
    if (results.items ? all_finite(results) || ++reals > SP_COUNT(real_domains)
                      : !takes_integers(inputs) || ++refusals == INTEGER_DRAWS)
      return results;
  }
}

static void add_gradients(sp_sweeper *s, sp_tensors *inputs, sp_tensors results, uint64_t *random) {
  for (int i = 0; i < s->f->results.count; i++) {
    sp_value result = s->f->results.items[i];
    if (!sp_is_float(result->dtype)) continue;
    sp_tensor like = {result->dtype, result->rank};
    for (int axis = 0; axis < like.rank; axis++) {
      like.shape[axis] = results.items ? results.items[i].shape[axis]
                                       : sp_greatest(sp_evaluate(result->dims[axis]), 0);
    }
    inputs->items[inputs->count] = sp_sweep_tensor(s, like, like.dtype);
    sp_fill_random(&inputs->items[inputs->count++], random, -2, 2);
  }
}

sp_tensors sp_sweep_inputs(sp_sweeper *s, const int64_t *sizes, bool *is_accepted) {
  sp_tensors inputs = new_inputs(s, sizes), results;
  *is_accepted = false;
  if (!inputs.items) return inputs;
  uint64_t random = sp_sweep_data_seed(s, sizes);
  if (s->options.inputs) {
    for (int i = 0; i < inputs.count; i++) {
      size_t bytes = sp_tensor_bytes(s->arena->context, &inputs.items[i]);
      if (bytes) memcpy(inputs.items[i].data, s->options.inputs[i].data, bytes);
    }
    results = sp_sweep_run(s, s->forward, inputs);
  } else {
    results = draw_data(s, inputs, &random);
  }
  *is_accepted = results.items != NULL;
  if (s->differentiates) add_gradients(s, &inputs, results, &random);
  return inputs;
}

bool sp_sweep_accepts(sp_sweeper *s, const int64_t *sizes) {
  sp_arena_mark mark = sp_arena_save(s->arena);
  bool is_accepted;
  sp_sweep_inputs(s, sizes, &is_accepted);
  sp_arena_rewind(s->arena, mark);
  return is_accepted;
}

void sp_sweep_settle_sizes(sp_sweeper *s, int64_t *sizes, const bool *kept) {
  give_values(s, sizes);
  for (int i = 0; i < s->symbols.count; i++) {
    if (!kept || !kept[i]) sizes[i] = sp_greatest(sp_evaluate(sp_simplify(s->symbols.items[i])), 0);
  }
}

// Later draws repeat sizes, for dims that must agree.
bool sp_sweep_draw_sizes(sp_sweeper *s, sp_sweep_point point) {
  static const int64_t pool[] = {2, 3, 5, 9, 17, 4, 6, 8, 12, 1, 16, 24};
  int64_t *sizes = point.sizes;
  for (int draw = 0; draw < (s->symbols.count ? SIZE_DRAWS : 1); draw++) {
    uint64_t choices = draw == 0 ? (s->symbols.count > 3 ? 3 : 5) : SP_COUNT(pool);
    for (int i = 0; i < s->symbols.count; i++) {
      sp_range range = s->symbols.items[i]->symbol->range;
      int64_t size = i && draw % 2 && sp_random_bits(&s->random) % 4
                         ? sizes[i - 1]
                         : pool[sp_random_bits(&s->random) % choices];
      if (!point.is_static[i]) sizes[i] = sp_greatest(range.low, sp_least(size, range.high));
    }
    sp_sweep_settle_sizes(s, sizes, point.is_static);
    if (sp_sweep_accepts(s, sizes)) return true;
  }
  return false;
}
