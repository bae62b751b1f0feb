// The choices of a contraction's method that depend on its layout.
#include "lower/prepare/prepare.h"
#include "lower/runtime/launches.h"

enum { QUAD = 4, TAPS = 3 };

typedef struct {
  bool allows_winograd, has_vnni;
} choices;

static const sp_affine *address_of(const sp_graph *g, sp_view x) {
  return sp_compose(g, sp_row_major(g, x.def->shape), (int)x.def->shape->rank, x.index);
}

static bool is_whole_quads(sp_dim bytes) { return !bytes || sp_dim_is(sp_dim_mod(bytes, QUAD), 0); }

// A dot product takes four bytes of A that lie side by side. So it does of a B that is no weight,
// whose quads are read as words.
static bool has_quads(const sp_graph *g, const sp_def *def, bool has_vnni) {
  const sp_view *x = def->operands.items;
  const int last = (int)x->domain->rank - 1;
  const sp_affine *a = address_of(g, x[SP_OF_A]), *b = address_of(g, x[SP_OF_B]);
  bool is_words = has_vnni && b->steps[last] == a->steps[last] && is_whole_quads(b->offset);
  for (int loop = 0; loop < last; loop++) is_words &= is_whole_quads(b->steps[loop]);
  return (sp_is_fixed_constant(x[SP_OF_B]) || is_words) && a->steps[last] &&
         sp_dim_is(a->steps[last], 1) && is_whole_quads(x->domain->extents[last]);
}

// 1 if `tap` moves through A as `position` does, -1 if against it, and otherwise 0.
static int direction_of(sp_view a, int position, int tap) {
  for (int direction = 1; direction >= -1; direction -= 2) {
    bool agrees = true;
    for (int axis = 0; axis < a.def->shape->rank; axis++) {
      const sp_dim *steps = a.index[axis]->steps;
      agrees &= steps[tap] == (steps[position] ? sp_dim_mul(steps[position], direction) : NULL);
    }
    if (agrees) return direction;
  }
  return 0;
}

// The last two loops of the rows must be an image's, and the depth its channels and 3 by 3 taps.
static bool find_taps(sp_def *def) {
  const sp_view a = def->operands.items[SP_OF_A];
  if (def->batch_loops || def->row_loops < 2 || def->column_loops != 1 ||
      __builtin_popcount(def->reduced) != 3)
    return false;
  sp_axes left = def->reduced;
  for (int axis = 0; axis < 2; axis++) {
    sp_taps *taps = &def->taps[axis];
    for (taps->loop = (int)def->shape->rank; taps->loop < a.domain->rank; taps->loop++) {
      taps->direction = direction_of(a, def->row_loops - 2 + axis, taps->loop);
      if (taps->direction && left & SP_AXIS(taps->loop) &&
          sp_dim_is(a.domain->extents[taps->loop], TAPS))
        break;
    }
    if (taps->loop == a.domain->rank) return false;
    left &= ~SP_AXIS(taps->loop);
  }
  sp_dim channels = a.domain->extents[__builtin_ctz(left)],
         filters = def->shape->extents[def->row_loops];
  return !sp_is_constant(channels) || !sp_is_constant(filters) ||
         winograd_pays(channels->constant, filters->constant);
}

static sp_view choose_method(sp_graph *g, sp_def *def, void *data) {
  const choices *allowed = data;
  if (def->kind != SP_DEF_CONTRACT) return (sp_view){0};
  if (def->method == SP_BY_BYTES && !has_quads(g, def, allowed->has_vnni)) {
    for (int i = 0; i < 2; i++)
      def->operands.items[i] = sp_cast_view(g, def->operands.items[i], SP_I32);
    def->method = SP_BY_TILES;
  }
  if (allowed->allows_winograd && def->method == SP_BY_TILES && def->dtype == SP_F32 &&
      !def->chain && find_taps(def))
    def->method = SP_BY_WINOGRAD;
  return (sp_view){0};
}

void sp_choose_methods(sp_graph *g, bool allows_winograd, bool has_vnni) {
  sp_rewrite(g, choose_method, &(choices){allows_winograd, has_vnni});
}
