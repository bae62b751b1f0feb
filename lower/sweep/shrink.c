// Shrinking a failure. A change is kept only if the trial still fails in the same way.
#include "lower/sweep/sweep.h"

enum { MOST_SIZES_TRIED = 32 };  // For one symbol, from its least.

typedef struct {
  sp_sweeper *s;
  sp_sweep_point best;
  sp_outcome outcome;
} shrinker;

static bool keep_if_it_fails(shrinker *k, sp_sweep_point candidate) {
  if (!sp_sweep_accepts(k->s, candidate.sizes) ||
      sp_sweep_try(k->s, candidate, SP_TRIAL_PROBE) != k->outcome)
    return false;
  k->best = candidate;
  return true;
}

static bool is_smaller(const shrinker *k, const int64_t *sizes) {
  bool any = false, all = true;
  for (int i = 0; i < k->s->symbols.count; i++) {
    any |= sizes[i] < k->best.sizes[i];
    all &= sizes[i] <= k->best.sizes[i];
  }
  return any && all;
}

// Symbols of one size may have to stay alike, as in a broadcast, so they also go down together.
static bool lower_size(shrinker *k, int symbol, bool with_equals) {
  const int64_t now = k->best.sizes[symbol], least = k->s->symbols.items[symbol]->symbol->range.low;
  for (int64_t size = least; size < now && size - least < MOST_SIZES_TRIED; size++) {
    sp_sweep_point candidate = sp_sweep_new_point(k->s, &k->best);
    for (int i = 0; i < k->s->symbols.count; i++) {
      if (i == symbol || (with_equals && candidate.sizes[i] == now)) candidate.sizes[i] = size;
    }
    sp_sweep_settle_sizes(k->s, candidate.sizes, NULL);
    if (is_smaller(k, candidate.sizes) && keep_if_it_fails(k, candidate)) return true;
  }
  return false;
}

static bool make_static(shrinker *k, int first, int end) {
  sp_sweep_point candidate = sp_sweep_new_point(k->s, &k->best);
  bool changes = false;
  for (int i = first; i < end; i++) {
    changes |= !candidate.is_static[i];
    candidate.is_static[i] = true;
  }
  return changes && keep_if_it_fails(k, candidate);
}

void sp_sweep_shrink(sp_sweeper *s, sp_sweep_point point, sp_outcome outcome) {
  shrinker k = {s, point, outcome};
  const int count = s->symbols.count;
  for (bool has_shrunk = true; has_shrunk;) {
    has_shrunk = false;
    for (int i = 0; i < count && !s->options.inputs; i++) {
      has_shrunk |= lower_size(&k, i, true);
      has_shrunk |= lower_size(&k, i, false);
    }
    has_shrunk |= make_static(&k, 0, count);
    for (int i = 0; i < count; i++) has_shrunk |= make_static(&k, i, i + 1);
  }
  sp_sweep_try(s, k.best, SP_TRIAL_SHRUNK);
}
