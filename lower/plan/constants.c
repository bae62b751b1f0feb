// The constants that a plan reads, and which of them are packed into panels.
#include <string.h>

#include "lower/graph/control.h"
#include "lower/plan/planner.h"
#include "lower/prepare/prepare.h"

// A weight this small may be kept in more than one form.
enum { SMALL_BYTES = 64 << 10 };

// Each body that reads a weight has a def of its own for it. The first stands for all.
static const sp_def *first_like(sp_planner *p, const sp_def *def) {
  const bool is_number = def->kind == SP_DEF_NUMBER;
  if (!is_number && !def->constant.data) return def;
  const int64_t key[] = {def->dtype, is_number ? -1 : def->shape->extents[0]->constant,
                         is_number ? def->number.integer : (intptr_t)def->constant.data};
  const sp_def *first = sp_map_get(&p->known_constants, key, sizeof key);
  if (!first) sp_map_set(p->arena, &p->known_constants, key, sizeof key, (void *)def);
  return first ? first : def;
}

int sp_constant_slot(sp_planner *p, sp_plan_constant constant) {
  constant.def = first_like(p, constant.def);
  const int *known = sp_map_get(&p->known_constants, &constant, sizeof constant);
  if (known) return *known;
  const int slot = sp_new_slot(p);
  sp_map_set(p->arena, &p->known_constants, &constant, sizeof constant,
             SP_COPY(p->arena, &slot, 1));
  SP_PUSH(p->arena, &p->constants, constant);
  SP_PUSH(p->arena, &p->constant_slots, slot);
  return slot;
}

// Takes in a loop, unless `is_optional` and no part steps along it.
static bool add_static_axis(const sp_def *def, int loop, bool is_optional, sp_static_axes *axes) {
  const sp_view *parts = def->operands.items + SP_OF_B;
  sp_dim extent = parts->domain->extents[loop];
  if (is_optional && !parts->index[0]->steps[loop]) return true;
  if (!sp_is_constant(extent) || !sp_try_multiply(axes->count, extent->constant, &axes->count))
    return false;
  for (int part = 0; part < def->operands.count - SP_OF_B; part++) {
    sp_dim step = parts[part].def->shape->rank ? parts[part].index[0]->steps[loop] : NULL;
    axes->strides[part][axes->rank] = step ? step->constant : 0;
  }
  axes->extents[axes->rank++] = extent->constant;
  return true;
}

int sp_unsigned_shift(sp_dtype dtype) { return dtype == SP_U8 ? 128 : dtype == SP_U4 ? 8 : 0; }

static sp_narrow_type narrow_type_of(sp_dtype dtype) {
  if (sp_is_float(dtype)) return dtype == SP_F16 ? NARROW_F16 : NARROW_BF16;
  return sp_is_packed(dtype) ? NARROW_I4 : NARROW_I8;
}

static bool is_number(const sp_def *def, double value) {
  return def->kind == SP_DEF_NUMBER && sp_convert(def->number, def->dtype, SP_F64).real == value;
}

static sp_narrow_format narrow_format_of(const sp_graph *g, const sp_def *def) {
  const sp_view *x = def->operands.items;
  const sp_axes blocks = sp_loops_used(x[SP_OF_SCALE]) | sp_loops_used(x[SP_OF_ZERO]);
  return (sp_narrow_format){
      .type = narrow_type_of(x[SP_OF_B].def->dtype),
      .block = (i32)sp_domain_count(g, x->domain, def->reduced & ~blocks)->constant,
      .has_scale = !is_number(x[SP_OF_SCALE].def, 1),
      .has_zero = !is_number(x[SP_OF_ZERO].def, sp_unsigned_shift(x[SP_OF_B].def->dtype)),
      .rounding = def->rounding == SP_F32 ? NOT_PRESENT : (i32)narrow_type_of(def->rounding)};
}

// Leaves the depth as the channels and then the taps, which move with the image.
static void order_taps(const sp_def *def, sp_packing *packing) {
  const sp_static_axes old = packing->depth;
  const int first = (int)def->shape->rank, channels = sp_channel_loop(def) - first;
  packing->depth.extents[0] = old.extents[channels];
  packing->depth.strides[0][0] = old.strides[0][channels];
  for (int axis = 0; axis < 2; axis++) {
    const int64_t stride = old.strides[0][def->taps[axis].loop - first];
    packing->depth.extents[axis + 1] = 3;
    packing->depth.strides[0][axis + 1] = def->taps[axis].direction * stride;
    packing->offsets[0] += (1 - def->taps[axis].direction) * stride;
  }
}

static void choose_form(const sp_planner *p, const sp_def *def, sp_packing *packing) {
  const int64_t columns = packing->columns.count, depth = packing->depth.count,
                panels = divide_up(columns, PANEL_WORDS);
  switch (def->method) {
    case SP_BY_TILES:
      packing->form = B_IN_PANELS;
      packing->matrix_bytes =
          divide_up(columns * (int64_t)sp_dtypes[def->dtype].size, PANEL_BYTES) *
          panel_stride(depth);
      break;
    case SP_BY_WIDENING:
      packing->form = B_NARROW;
      packing->narrow = narrow_format_of(p->g, def);
      packing->matrix_bytes = panels * narrow_panel_bytes(&packing->narrow, depth);
      break;
    case SP_BY_BYTES:
      packing->form = B_IN_QUADS;
      packing->splits_pairs = !p->has_vnni;
      packing->matrix_bytes = panels * panel_stride(depth / 4) +
                              round_up((panels + 1) * (int64_t)sizeof(i64), PANEL_BYTES);
      break;
    case SP_BY_WINOGRAD:
      packing->form = B_TRANSFORMED;
      order_taps(def, packing);
      packing->matrix_bytes =
          WINOGRAD_TERMS * winograd_matrix_bytes(packing->depth.extents[0], columns);
      break;
  }
}

static bool describe_packing(sp_planner *p, const sp_def *def, sp_packing *packing) {
  if (def->kind != SP_DEF_CONTRACT || def->chain ||
      !sp_is_fixed_constant(def->operands.items[SP_OF_B]))
    return false;
  memset(packing, 0, sizeof *packing);
  packing->batch.count = packing->columns.count = packing->depth.count = 1;
  for (int part = 0; part < def->operands.count - SP_OF_B; part++) {
    const sp_view x = def->operands.items[SP_OF_B + part];
    packing->parts[part] = first_like(p, x.def);
    if (x.def->shape->rank && x.index[0]->offset)
      packing->offsets[part] = x.index[0]->offset->constant;
  }
  for (int loop = 0; loop < def->operands.items->domain->rank; loop++) {
    const bool is_batch = loop < def->batch_loops;
    if (!is_batch && loop < def->batch_loops + def->row_loops) continue;
    if (!add_static_axis(def, loop, is_batch,
                         is_batch                  ? &packing->batch
                         : loop < def->shape->rank ? &packing->columns
                                                   : &packing->depth))
      return false;
  }
  choose_form(p, def, packing);
  return true;
}

// What packing would make of one constant.
typedef struct {
  sp_table packings;
  int uses, all_uses;
  double elements;
} packed_uses;

static double elements_of(const sp_packing *packing) {
  return (double)packing->batch.count * (double)packing->columns.count *
         (double)packing->depth.count;
}

static packed_uses *uses_of(sp_planner *p, const sp_def *constant) {
  constant = first_like(p, constant);
  packed_uses *uses = sp_map_get_for(&p->packable, constant);
  if (!uses)
    sp_map_set_for(p->arena, &p->packable, constant, uses = SP_NEW(p->arena, packed_uses, 1));
  return uses;
}

void sp_find_packable_constants(sp_planner *p) {
  const sp_graph *g = p->g;
  for (int i = 0; i < g->controls.count; i++) {
    for (int j = 0; j < g->controls.items[i]->count; j++) {
      p->g = g->controls.items[i]->bodies[j].fusion->g;
      sp_find_packable_constants(p);
    }
  }
  p->g = g;
  for (int i = 0; i < g->defs.count; i++) {
    const sp_def *def = g->defs.items[i];
    sp_packing packing;
    if (def->kind == SP_DEF_CONSTANT) uses_of(p, def)->all_uses += def->uses;
    if (!describe_packing(p, def, &packing)) continue;
    packed_uses *uses = uses_of(p, def->operands.items[SP_OF_B].def);
    uses->uses++;
    if (sp_map_get(&uses->packings, &packing, sizeof packing)) continue;
    sp_map_set(p->arena, &uses->packings, &packing, sizeof packing, SP_COPY(p->arena, &packing, 1));
    uses->elements += elements_of(&packing);
  }
}

// A large, wide weight is packed only if that then is its one copy.
const sp_packing *sp_packing_of(sp_planner *p, const sp_def *contraction) {
  sp_packing packing;
  if (!describe_packing(p, contraction, &packing)) return NULL;
  const sp_def *constant = contraction->operands.items[1].def;
  const packed_uses *uses = uses_of(p, constant);
  const bool is_small = uses->elements * (double)sp_dtypes[constant->dtype].size <= SMALL_BYTES;
  const bool replaces_it =
      uses->uses == uses->all_uses && uses->elements <= sp_estimate(constant->shape->extents[0]);
  const bool is_narrow = packing.form == B_NARROW || packing.form == B_IN_QUADS;
  return is_small || is_narrow || replaces_it
             ? sp_map_get(&uses->packings, &packing, sizeof packing)
             : NULL;
}
