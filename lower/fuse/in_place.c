// A donated result shares its input's buffer. Its jobs may write there if every reader of the old
// value can run first, or reads each element just before that element is written. Otherwise the
// result is computed in the workspace, and copied at the end of the run.
#include "lower/fuse/order.h"

enum { SEARCH_BUDGET = 4096 };

typedef struct {
  sp_group *group;
  const sp_affine *address;  // Of a plain load, over the group's loops; or else NULL.
} reading;

typedef struct {
  SP_ARRAY(reading) readings;
  sp_jobs writers;
  sp_jobs unchanged;  // They would copy elements of the input onto themselves.
} update;

typedef struct {
  sp_fusion *fusion;
  sp_ordering *ordering;
  update **by_input, **by_result;
} finder;

static update *update_of(const finder *f, const sp_region *region, sp_place place) {
  if (!region || region->buffer->place != place) return NULL;
  return (place == SP_IN_INPUT ? f->by_input : f->by_result)[region->buffer->index];
}

static void note_reading(const finder *f, const sp_region *region, reading r) {
  update *u = update_of(f, region, SP_IN_INPUT);
  if (u && sp_is_packed(region->buffer->def->dtype)) r.address = NULL;  // Results are in bytes.
  if (u) SP_PUSH(f->ordering->arena, &u->readings, r);
}

static void visit_formula(const finder *f, sp_group *group, const sp_formula *formula) {
  note_reading(f, formula->memory.region,
               (reading){group, formula->kind == SP_FORMULA_LOAD ? formula->memory.address : NULL});
  for (int i = 0; i < formula->operand_count; i++) visit_formula(f, group, formula->operands[i]);
}

static bool changes_nothing(const finder *f, const sp_job *job, const update *u) {
  const sp_formula *value = job->formula;
  return job->kind == SP_JOB_STORE && !job->overwrites && value->kind == SP_FORMULA_LOAD &&
         value->memory.address == job->address &&
         update_of(f, value->memory.region, SP_IN_INPUT) == u &&
         value->memory.region->buffer->def->dtype == job->to.region->buffer->def->dtype;
}

static void visit_job(const finder *f, sp_job *job) {
  const sp_def *def = job->def;
  update *u = update_of(f, job->to.region, SP_IN_RESULT);
  if (u) SP_PUSH(f->ordering->arena, changes_nothing(f, job, u) ? &u->unchanged : &u->writers, job);
  // Another job may still take an unchanged value from this one's load.
  if (job->formula && !(u && changes_nothing(f, job, u) && job->group->jobs.count == 1))
    visit_formula(f, job->group, job->formula);
  for (int i = 0; job->kind >= SP_JOB_CONTRACT && i < def->operands.count; i++) {
    if (sp_reads_from_memory(def, i))
      note_reading(f, sp_storage_of(f->fusion, def->operands.items[i].def)->memory.region,
                   (reading){job->group});
  }
  for (int i = 0; job->kind == SP_JOB_ROUTINE && i < def->outputs.count; i++) {
    const sp_region *region = sp_storage_of(f->fusion, def->outputs.items[i])->memory.region;
    if ((u = update_of(f, region, SP_IN_RESULT))) SP_PUSH(f->ordering->arena, &u->writers, job);
  }
}

static bool order_after(sp_ordering *o, const sp_job *writer, reading r) {
  sp_group *later = writer->group, *earlier = r.group;
  // Such a kernel stores in its last pass over a row, after all of that pass's loads.
  if (later == earlier) return writer->kind <= SP_JOB_ROW && writer->address == r.address;
  if (later->stage != earlier->stage) return later->stage > earlier->stage;
  if (later->chain && later->chain == earlier->chain) return false;
  if (later->chain) later = sp_map_get_for(&o->openings, later->chain);
  if (earlier->chain) earlier = sp_map_get_for(&o->closings, earlier->chain);
  if (sp_is_among(&later->needs, earlier)) return true;
  if (sp_blocks(o, later, (sp_groups){&earlier, 1}, SEARCH_BUDGET)) return false;
  sp_link_groups(o, later, earlier);
  return true;
}

static bool try_in_place(sp_ordering *o, const update *u) {
  for (int i = 0; i < u->writers.count; i++) {
    for (int j = 0; j < u->readings.count; j++) {
      if (!order_after(o, u->writers.items[i], u->readings.items[j])) return false;
    }
  }
  for (int i = 0; i < u->writers.count; i++) u->writers.items[i]->group->updates_an_input = true;
  for (int i = 0; i < u->unchanged.count; i++) u->unchanged.items[i]->is_needless = true;
  return true;
}

void sp_update_in_place(sp_fusion *fusion, sp_ordering *o) {
  const sp_graph *g = fusion->g;
  if (!g->donations.count) return;
  const finder f = {fusion, o, SP_NEW(o->arena, update *, g->f->parameters.count),
                    SP_NEW(o->arena, update *, g->results.count)};
  for (int i = 0; i < g->donations.count; i++) {
    const sp_donation d = g->donations.items[i];
    f.by_input[d.input] = f.by_result[d.result] = SP_NEW(o->arena, update, 1);
  }
  for (int i = 0; i < fusion->jobs.count; i++) visit_job(&f, fusion->jobs.items[i]);
  for (int i = 0; i < g->results.count; i++) {
    if (!f.by_result[i] || try_in_place(o, f.by_result[i])) continue;
    fusion->results.items[i]->place = SP_IN_WORKSPACE;
    sp_note_read(fusion->results.items[i], g->stage_count);
  }
}
