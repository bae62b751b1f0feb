// What a value costs to save for the backward function, and whether it may be recomputed instead.
//
// Symbolic sizes are compared at one point, where the *lengths* are far larger than other symbols.
// A length is a symbol along which both sides of a contraction grow, as in attention's scores.
#include <math.h>

#include "prim/passes/passes.h"

enum { USUAL_SIZE = 1 << 10, LONG_SIZE = 1 << 20 };
// A result that is this many times larger than what it is made from is not worth its memory.
enum { OUTGROWING = 8 };

typedef struct {
  double elements;
  double footprint;  // The fewest elements from which cheap ops make it.
  // Not 0 if it has outgrown its sources: what is made from it has too, while larger than this.
  double outgrown_above;
  const sp_node *visitor;
} measure;

typedef struct {
  sp_arena *arena;
  const sp_function *f;
  sp_table lengths;
  measure *values;  // By id.
  sp_saving_cost *costs;
} survey;

// ---- Lengths

static bool is_long(const survey *s, sp_dim dim) {
  for (int i = 0; i < dim->count; i++) {
    if (is_long(s, sp_operand(dim, i))) return true;
  }
  return dim->symbol && sp_map_get_for(&s->lengths, dim);
}

// The symbols of `dim` that `depth` lacks.
static sp_dims symbols_beyond(sp_arena *arena, sp_dim dim, sp_dim depth) {
  sp_dims symbols = {0};
  sp_symbols_in(arena, depth);
  sp_collect_symbols(arena, dim, &symbols);
  return symbols;
}

static bool is_shared_by_batch(sp_value x) {
  return sp_dim_is(sp_count(x, SP_AXES(0, x->rank - 2)), 1);
}

// With a symbolic depth, f32[n, d] by f32[d, h] may as well be a layer's weight, which is not
// recomputed. It is none if the sides have a symbol in common, or if both have a batch.
static void find_lengths_of_matmul(survey *s, sp_value x, sp_value y) {
  sp_dim depth = sp_size(x, -1);
  sp_dims sides[] = {symbols_beyond(s->arena, sp_size(x, -2), depth),
                     symbols_beyond(s->arena, sp_size(y, -1), depth)};
  if (!sides[0].count || !sides[1].count) return;
  bool are_lengths = sp_is_constant(depth) || (!is_shared_by_batch(x) && !is_shared_by_batch(y));
  for (int i = 0; i < sides[0].count; i++)
    are_lengths |= sp_mentions(sp_size(y, -1), sides[0].items[i]);
  for (int side = 0; side < 2 && are_lengths; side++) {
    for (int i = 0; i < sides[side].count; i++)
      sp_map_set_for(s->arena, &s->lengths, sides[side].items[i], s);
  }
}

// A contraction that is written as a sum of products has a length twice in its result.
static void find_lengths_of_sum(survey *s, sp_value sum) {
  for (int axis = 1; axis < sum->rank; axis++) {
    sp_dims symbols = sp_symbols_in(s->arena, sp_size(sum, axis));
    for (int i = 0; i < symbols.count; i++) {
      if (sp_mentions(sp_count(sum, SP_AXES(0, axis)), symbols.items[i]))
        sp_map_set_for(s->arena, &s->lengths, symbols.items[i], s);
    }
  }
}

static void find_lengths(survey *s, const bool *is_late) {
  for (int i = 0; i < s->f->nodes.count; i++) {
    const sp_node *node = s->f->nodes.items[i];
    if (!sp_makes_values(node) || is_late[node->results.items[0]->id]) continue;
    const sp_value *x = node->operands.items;
    if (sp_primitive_of(node) == SP_OP_SUM) find_lengths_of_sum(s, node->results.items[0]);
    // One that sums over a length, as attention's second does, brings no new ones.
    if (sp_primitive_of(node) == SP_OP_MATMUL && !is_long(s, sp_size(x[0], -1)))
      find_lengths_of_matmul(s, x[0], x[1]);
  }
}

// ---- Sizes

static double estimate(const survey *s, sp_dim dim) {
  if (dim->symbol) return is_long(s, dim) ? LONG_SIZE : USUAL_SIZE;
  if (sp_is_constant(dim) || dim->kind == SP_DIM_ADD) {
    double sum = (double)dim->constant;
    for (int i = 0; i < dim->count; i++)
      sum += (double)dim->terms[i].coefficient * estimate(s, sp_operand(dim, i));
    return sum;
  }
  int first = dim->kind == SP_DIM_SELECT;
  double value = estimate(s, sp_operand(dim, first));
  for (int i = first + 1; i < dim->count; i++) {
    double next = estimate(s, sp_operand(dim, i));
    if (dim->kind == SP_DIM_MUL) {
      value *= next;
    } else if (dim->kind == SP_DIM_FLOOR_DIV) {
      value /= next;
    } else {
      value = dim->kind == SP_DIM_MIN || dim->kind == SP_DIM_MOD ? fmin(value, next)
                                                                 : fmax(value, next);
    }
  }
  return value;
}

static double size_of(const survey *s, sp_dim dim) {
  return fmin(fmax(estimate(s, sp_simplify(dim)), 1), 0x1p48);
}

static measure *measure_as_stored(survey *s, sp_value value) {
  double elements = 1;
  for (int axis = 0; axis < value->rank; axis++) elements *= size_of(s, value->dims[axis]);
  s->values[value->id] = (measure){.elements = elements, .footprint = elements};
  s->costs[value->id].bytes = elements * sp_dtypes[value->dtype].bits / 8;
  return &s->values[value->id];
}

// With one length, a value grows only as fast as the inputs do, however wide it is.
static bool is_linear_in_length(const survey *s, sp_value value) {
  int count = 0;
  for (int axis = 0; axis < value->rank; axis++) count += is_long(s, sp_size(value, axis));
  return count == 1;
}

// ---- What may be recomputed

// It takes about as long as reading its result would, or less.
static bool is_cheap(const sp_node *node) {
  sp_primitive_kind kind = sp_primitives[sp_primitive_of(node)].kind;
  return kind == SP_KIND_SOURCE || kind == SP_KIND_ELEMENTWISE || kind == SP_KIND_VIEW ||
         kind == SP_KIND_ASSEMBLY || sp_primitive_of(node) == SP_OP_TAKE_ALONG_AXIS;
}

static void measure_primitive(survey *s, const sp_node *node) {
  sp_value result = node->results.items[0];
  measure *m = measure_as_stored(s, result);
  double sources = 0;
  for (int i = 0; i < node->operands.count; i++) {
    const measure *operand = &s->values[node->operands.items[i]->id];
    sources += operand->footprint;
    if (m->elements > operand->outgrown_above)
      m->outgrown_above = fmax(m->outgrown_above, operand->outgrown_above);
  }
  if (!is_cheap(node) && !m->outgrown_above && m->elements > OUTGROWING * sources &&
      !is_linear_in_length(s, result))
    m->outgrown_above = sqrt(m->elements * fmax(sources, 1));
  bool may_recompute = is_cheap(node) || m->outgrown_above;
  if (may_recompute) m->footprint = fmin(m->elements, sources);
  s->costs[result->id].may_recompute = may_recompute;
}

// Walks the hidden nodes of the composite's rule, back to its operands.
static bool may_recompute_rule(survey *s, const sp_node *node) {
  for (int i = 0; i < node->operands.count; i++)
    s->values[node->operands.items[i]->id].visitor = node;
  sp_values pending = {0};
  for (int i = 0; i < node->expansion.count; i++)
    SP_PUSH(s->arena, &pending, node->expansion.items[i]);
  while (pending.count) {
    sp_value value = pending.items[--pending.count];
    if (s->values[value->id].visitor == node) continue;
    s->values[value->id].visitor = node;
    if (!s->costs[value->id].may_recompute) return false;
    for (int i = 0; i < value->node->operands.count; i++)
      SP_PUSH(s->arena, &pending, value->node->operands.items[i]);
  }
  return true;
}

static void measure_composite(survey *s, const sp_node *node) {
  bool may_recompute = may_recompute_rule(s, node);
  for (int i = 0; i < node->results.count; i++) {
    measure *m = measure_as_stored(s, node->results.items[i]);
    const measure *inner = &s->values[node->expansion.items[i]->id];
    m->outgrown_above = inner->outgrown_above;
    may_recompute |= m->outgrown_above != 0;
    if (may_recompute) m->footprint = inner->footprint;
  }
  for (int i = 0; i < node->results.count; i++)
    s->costs[node->results.items[i]->id].may_recompute = may_recompute;
}

static void measure_node(survey *s, const sp_node *node) {
  // A size from data must be the one that forward found.
  bool is_fixed = node->end_symbol > node->first_symbol || sp_is_opaque(node->op);
  if (!is_fixed && node->expansion.count) {
    measure_composite(s, node);
  } else if (!is_fixed && sp_is_primitive(node->op) && node->results.count == 1) {
    measure_primitive(s, node);
  } else {
    for (int i = 0; i < node->results.count; i++) measure_as_stored(s, node->results.items[i]);
    s->costs[node->results.items[0]->id].may_recompute =
        node->blob != NULL;  // Both halves hold it.
  }
}

// Hidden nodes are measured too, so a composite that is kept counts as what it is made of.
sp_saving_cost *sp_find_saving_costs(sp_arena *arena, const sp_function *f, const bool *is_late) {
  survey s = {.arena = arena,
              .f = f,
              .values = SP_NEW(arena, measure, f->value_count),
              .costs = SP_NEW(arena, sp_saving_cost, f->value_count)};
  find_lengths(&s, is_late);
  for (int i = 0; i < f->parameters.count; i++) measure_as_stored(&s, f->parameters.items[i]);
  for (int i = 0; i < f->nodes.count; i++) {
    if (sp_makes_values(f->nodes.items[i])) measure_node(&s, f->nodes.items[i]);
  }
  return s.costs;
}
