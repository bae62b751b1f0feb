// The constants that a plan reads, and which of them are packed into panels.
#include <string.h>

#include "lower/plan/planner.h"
#include "lower/prepare/prepare.h"

// A weight this small may be kept in more than one form.
enum { SMALL_BYTES = 64 << 10 };

int sp_constant_slot(sp_planner *p, sp_plan_constant constant) {
  const int *known = sp_map_get(&p->known_constants, &constant, sizeof constant);
  if (known) return *known;
  const int slot = sp_new_slot(p);
  sp_map_set(p->arena, &p->known_constants, &constant, sizeof constant,
             SP_COPY(p->arena, &slot, 1));
  SP_PUSH(p->arena, &p->constants, constant);
  SP_PUSH(p->arena, &p->constant_slots, slot);
  return slot;
}

// Of loops `first` to `end`, those that B steps along; or all of them, if `all`.
static bool read_static_axes(sp_view b, int first, int end, bool all, sp_static_axes *axes) {
  axes->count = 1;
  for (int loop = first; loop < end; loop++) {
    sp_dim step = b.index[0]->steps[loop], extent = b.domain->extents[loop];
    if (!step && !all) continue;
    if (!sp_is_constant(extent) || !sp_try_multiply(axes->count, extent->constant, &axes->count))
      return false;
    axes->extents[axes->rank] = extent->constant;
    axes->strides[axes->rank++] = step ? step->constant : 0;
  }
  return true;
}

static bool describe_packing(const sp_def *def, sp_packing *packing) {
  if (def->kind != SP_DEF_CONTRACT || def->chain || !sp_is_fixed_constant(def->operands.items[1]))
    return false;
  const sp_view b = def->operands.items[1];
  const int columns = def->batch_loops + def->row_loops, depth = columns + def->column_loops;
  memset(packing, 0, sizeof *packing);
  packing->offset = b.index[0]->offset ? b.index[0]->offset->constant : 0;
  return read_static_axes(b, 0, def->batch_loops, false, &packing->batch) &&
         read_static_axes(b, columns, depth, true, &packing->columns) &&
         read_static_axes(b, depth, (int)b.domain->rank, true, &packing->depth);
}

int64_t sp_packed_matrix_bytes(const sp_packing *packing, sp_dtype dtype) {
  return divide_up(packing->columns.count * (int64_t)sp_dtypes[dtype].size, PANEL_BYTES) *
         panel_stride(packing->depth.count);
}

// What packing would make of one constant.
typedef struct {
  sp_table packings;
  int uses;
  double elements;
} packed_uses;

static double elements_of(const sp_packing *packing) {
  return (double)packing->batch.count * (double)packing->columns.count *
         (double)packing->depth.count;
}

void sp_find_packable_constants(sp_planner *p) {
  for (int i = 0; i < p->g->defs.count; i++) {
    const sp_def *def = p->g->defs.items[i];
    sp_packing packing;
    if (!describe_packing(def, &packing)) continue;
    const sp_def *constant = def->operands.items[1].def;
    packed_uses *uses = sp_map_get_for(&p->packable, constant);
    if (!uses)
      sp_map_set_for(p->arena, &p->packable, constant, uses = SP_NEW(p->arena, packed_uses, 1));
    uses->uses++;
    if (sp_map_get(&uses->packings, &packing, sizeof packing)) continue;
    sp_map_set(p->arena, &uses->packings, &packing, sizeof packing, SP_COPY(p->arena, &packing, 1));
    uses->elements += elements_of(&packing);
  }
}

// A large weight is packed only if that then is its one copy.
const sp_packing *sp_packing_of(sp_planner *p, const sp_def *contraction) {
  sp_packing packing;
  if (!describe_packing(contraction, &packing)) return NULL;
  const sp_def *constant = contraction->operands.items[1].def;
  const packed_uses *uses = sp_map_get_for(&p->packable, constant);
  const bool is_small = uses->elements * (double)sp_dtypes[constant->dtype].size <= SMALL_BYTES;
  const bool replaces_it =
      uses->uses == constant->uses && uses->elements <= sp_estimate(constant->shape->extents[0]);
  return is_small || replaces_it ? sp_map_get(&uses->packings, &packing, sizeof packing) : NULL;
}
