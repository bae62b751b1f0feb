#include "lower/api/executable.h"

#define KEEP(e, array) SP_COPY(&(e)->arena, (array).items, (array).count)

static void keep_tables(sp_executable *e, const sp_planner *p) {
  sp_plan_message *messages = KEEP(e, p->messages);
  for (int i = 0; i < p->messages.count; i++)
    messages[i].text = sp_arena_string(&e->arena, messages[i].text);
  e->plan = (sp_plan){.instructions = KEEP(e, p->instructions),
                      .slots = KEEP(e, p->slots),
                      .words = KEEP(e, p->words),
                      .pointers = KEEP(e, p->pointers),
                      .launches = KEEP(e, p->launches),
                      .stages = KEEP(e, p->stages),
                      .results = KEEP(e, p->results),
                      .messages = messages,
                      .constant_slots = KEEP(e, p->constant_slots),
                      .routines = e->prebuilt->routines,
                      .instruction_count = p->instruction_count,
                      .slot_count = p->slot_count,
                      .result_count = p->results.count,
                      .constant_count = p->constants.count};
  e->opaque_calls = KEEP(e, p->opaque_calls);
  e->is_updating = p->is_updating;
  e->notes = KEEP(e, p->notes);
  for (int i = 0; i < p->notes.count; i++) {
    e->notes[i].kind = sp_arena_string(&e->arena, e->notes[i].kind);
    e->notes[i].sources = sp_arena_string(&e->arena, e->notes[i].sources);
  }
  e->launch_count = p->launches.count;
  e->all_instructions = p->instructions.count;
  e->all_slots = p->slots.count;
}

void sp_link(sp_executable *e, const sp_lowering *l, const sp_back_end *back_end) {
  const sp_planner *p = &l->planner;
  e->code = (sp_loaded_code){&e->arena, sp_chosen_extension(e->arena.context)};
  e->prebuilt = sp_prebuilt_for(e->code.extension);
  e->back_end = back_end;
  keep_tables(e, p);
  if (back_end) {
    sp_plan_kernel *kernels = SP_NEW(&e->arena, sp_plan_kernel, p->kernels.count);
    back_end->load(l->arena, p->kernels.items, p->kernels.count, &e->code, kernels);
    e->plan.kernels = kernels;
  }
  sp_make_constants(e, l);
}

void sp_free_executable(sp_executable *e) {
  sp_context *context = e->arena.context;
  if (e->back_end && e->back_end->unload) e->back_end->unload(&e->code);
  for (int i = 0; i < e->blobs.count; i++) sp_release_blob(context, e->blobs.items[i]);
  sp_free_workspace(context, &e->spare_workspace);
  sp_arena_free(&e->arena);
}
