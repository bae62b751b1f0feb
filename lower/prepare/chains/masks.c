// Keys that a mask hides from every row of a tile need no work. A *site* is a member that is -inf
// wherever some value from outside the chain says so. That -inf is followed through the members,
// and if every exit then takes in only its identity, the hidden keys are skipped.
//
// This takes 0 * x as 0 and -inf + x as -inf, which they are unless x is infinite or NaN.
#include <math.h>

#include "lower/prepare/chains/chains.h"

// What a value is at the hidden keys.
typedef struct {
  bool is_known;
  double value;
} hidden;

static const hidden unknown = {false};

static hidden known(double value) { return (hidden){true, value}; }
static bool is(hidden x, double value) { return x.is_known && x.value == value; }

static hidden hidden_operand(const sp_table *members, sp_view x) {
  const sp_def *def = x.def;
  if (def->kind == SP_DEF_NUMBER)
    return known(sp_is_float(def->dtype) ? def->number.real : (double)def->number.integer);
  const hidden *found = sp_map_get_for(members, def);
  return found ? *found : unknown;
}

static hidden evaluate(const sp_graph *g, const sp_def *def, hidden x, hidden y) {
  const sp_op_spec *spec = &sp_builtin_op(g->f->context, sp_primitives[def->op].name)->spec;
  const sp_dtype from = def->operands.items[0].def->dtype;
  if (!x.is_known || !y.is_known || def->op == SP_OP_BITCAST) return unknown;
  if (from == SP_BOOL && spec->integer)
    return known((double)spec->integer((int64_t)x.value, (int64_t)y.value));
  if (!sp_is_float(from) || (def->op == SP_OP_CAST && !sp_is_float(def->dtype))) return unknown;
  const double value = def->op == SP_OP_CAST ? x.value : spec->real(x.value, y.value);
  return known(
      sp_convert((sp_number){value}, SP_F64, sp_is_float(def->dtype) ? def->dtype : SP_F64).real);
}

static hidden hidden_map(const sp_graph *g, const sp_table *members, const sp_def *def) {
  const hidden x = hidden_operand(members, def->operands.items[0]);
  const hidden y = hidden_operand(members, def->operands.items[def->operands.count > 1]);
  if (def->op == SP_OP_WHERE) {
    const hidden z = hidden_operand(members, def->operands.items[2]);
    if (x.is_known) return x.value != 0 ? y : z;
    return y.is_known && is(z, y.value) ? y : unknown;
  }
  if (x.is_known && y.is_known) return evaluate(g, def, x, y);
  if (def->op == SP_OP_MUL && (is(x, 0) || is(y, 0))) return known(0);
  if (def->op == SP_OP_DIV && is(x, 0)) return known(0);
  if (def->op == SP_OP_ADD && (is(x, -INFINITY) || is(y, -INFINITY))) return known(-INFINITY);
  return def->op == SP_OP_SUB && is(x, -INFINITY) ? x : unknown;
}

static bool changes_no_exit(const sp_chainer *c, const sp_def *site) {
  const sp_defs *all = &c->current->made->members;
  sp_table members = {0};
  for (int i = 0; i < all->count; i++) {
    const sp_def *def = all->items[i];
    if (!def->is_in_tile) {
      const sp_chain_facts *facts = sp_facts_of(c, def);
      const hidden x = hidden_operand(&members, facts->operands[facts->wide_operand]);
      const bool is_maximum = def->kind == SP_DEF_REDUCE && def->op == SP_OP_REDUCE_MAX;
      const bool is_sum = def->kind == SP_DEF_CONTRACT || def->op == SP_OP_SUM;
      if (!(is_maximum && is(x, -INFINITY)) && !(is_sum && is(x, 0))) return false;
    } else if (def->kind == SP_DEF_MAP) {
      const hidden value = def == site ? known(-INFINITY) : hidden_map(c->g, &members, def);
      sp_map_set_for(c->g->arena, &members, def, SP_COPY(c->g->arena, &value, 1));
    }
  }
  return true;
}

// A value from outside the chain, over its real extents, and what it is where it hides a key.
typedef struct {
  sp_view view;
  double hiding;
} mask;

static bool is_minus_infinity(sp_view x) {
  return is(hidden_operand(&(sp_table){0}, x), -INFINITY);
}

static mask mask_at(const sp_chainer *c, const sp_def *site, int operand) {
  const sp_view *x = site->operands.items;
  mask m = {.hiding = -INFINITY};
  if (site->op == SP_OP_WHERE && operand == 0 &&
      is_minus_infinity(x[1]) != is_minus_infinity(x[2])) {
    m.hiding = is_minus_infinity(x[1]);
  } else if (site->op != SP_OP_ADD || !sp_is_float(site->dtype)) {
    return m;
  }
  sp_view original = *(const sp_view *)sp_map_get_for(&c->current->originals, site);
  original.domain = c->current->domain;
  original = sp_operand_at(c->g, original, operand);
  const bool has_keys = sp_loops_used(original) & SP_AXIS(original.domain->rank - 1);
  if (has_keys && !sp_is_wide(c, original.def) && !sp_facts_of(c, original.def)->needs)
    m.view = original;
  return m;
}

// Over the chain's rows: how many keys there are from the first visible one on, and up to the last.
static const sp_view *count_visible(sp_chainer *c, mask m) {
  sp_graph *g = c->g;
  size_t size;
  const void *key = sp_view_key(c, m.view, &size);
  sp_table *counted = &c->visible[m.hiding == 1];
  sp_view *counts = sp_map_get(counted, key, size);
  if (counts) return counts;
  const sp_axes used = sp_loops_used(m.view);
  const sp_view x = sp_keep_loops(g, sp_copy_for_chain(c, m.view), used);
  const int keys = (int)x.domain->rank - 1;
  const sp_number hiding = sp_convert((sp_number){m.hiding}, SP_F64, x.def->dtype);
  const sp_view is_hidden =
      SP_MAP(g, EQUAL, SP_BOOL, x, sp_number_view(g, x.def->dtype, hiding, x.domain));
  const sp_affine *places[] = {sp_along(g, keys, sp_int_dim(g, -1), x.domain->extents[keys]),
                               sp_along(g, keys, sp_int_dim(g, 1), sp_int_dim(g, 1))};
  const sp_domain *rows = sp_only_loops(g, m.view.domain, SP_AXES(0, m.view.domain->rank - 1));
  counts = SP_NEW(g->arena, sp_view, 2);
  for (int i = 0; i < 2; i++) {
    sp_view place = SP_MAP(g, WHERE, SP_I64, is_hidden, sp_integer_view(g, SP_I64, 0, x.domain),
                           sp_iota_view(g, x.domain, places[i]));
    counts[i] = sp_spread(g, sp_reduce_view(g, SP_OP_REDUCE_MAX, place, SP_AXIS(keys)), rows, used);
  }
  sp_map_set(g->arena, counted, key, size, counts);
  return counts;
}

static void narrow_to(sp_graph *g, sp_view *counts, sp_view more) {
  *counts = counts->def ? SP_MAP(g, MINIMUM, SP_I64, *counts, more) : more;
}

void sp_find_visible_keys(sp_chainer *c) {
  sp_chain *chain = c->current->made;
  for (int i = 0; i < chain->members.count; i++) {
    const sp_def *site = chain->members.items[i];
    for (int operand = 0; site->kind == SP_DEF_MAP && operand < site->operands.count; operand++) {
      const mask m = mask_at(c, site, operand);
      if (!m.view.def || !changes_no_exit(c, site)) continue;
      const sp_view *counts = count_visible(c, m);
      narrow_to(c->g, &chain->visible_from, counts[0]);
      narrow_to(c->g, &chain->visible_to, counts[1]);
    }
  }
}
