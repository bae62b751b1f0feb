// Every pass of lowering, in order. docs/architecture.md follows one program through them.
#include "lower/pipeline.h"

#include <stdlib.h>

#include "base/cancel.h"
#include "lower/graph/control.h"
#include "lower/prepare/prepare.h"
#include "lower/translate/translate.h"

static void add_body(sp_lowering *whole, sp_lowered_body *body) {
  sp_lowering *l = SP_NEW(whole->arena, sp_lowering, 1);
  *l = (sp_lowering){whole->arena, body->f, .options = whole->options, .whole = whole};
  l->options.donations = body->updates.items;
  l->options.donation_count = body->updates.count;
  body->fusion = &l->fusion;
  body->number = ++whole->bodies;
  whole->last = whole->last->next = l;
}

static void translate(sp_lowering *l) {
  sp_translate_function(&l->graph, l->arena, l->f);
  l->graph.donations.items = l->options.donations;
  l->graph.donations.count = l->options.donation_count;
  for (int i = 0; i < l->graph.controls.count; i++) {
    sp_control *control = l->graph.controls.items[i];
    for (int j = 0; j < control->count; j++) add_body(l->whole, &control->bodies[j]);
  }
}

static void bytes(sp_lowering *l) { sp_multiply_bytes(&l->graph, l->whole->has_vnni); }
static void hoist(sp_lowering *l) { sp_hoist_constants(&l->graph, &l->setup); }
static void methods(sp_lowering *l) {
  const char *setting = secure_getenv("SYMPRIM_WINOGRAD");
  const bool allows_winograd = !l->options.no_winograd && !(setting && sp_same_text(setting, "0"));
  sp_choose_methods(&l->graph, allows_winograd, l->whole->has_vnni);
}

static void store(sp_lowering *l) { sp_choose_stored(&l->fusion, &l->graph); }
static void place(sp_lowering *l) { sp_place_defs(&l->fusion); }
static void group(sp_lowering *l) {
  sp_group_jobs(&l->fusion);
  for (int i = 0; i < l->fusion.groups.count; i++)
    l->fusion.groups.items[i]->number = l->whole->groups++;
}
static void cascades(sp_lowering *l) { sp_form_cascades(&l->fusion); }
static void kernels(sp_lowering *l) { sp_build_kernels(&l->fusion); }
static void plan(sp_lowering *l) {
  if (l == l->whole) sp_make_plan(&l->planner, &l->fusion, l->kernel_scratch, l->has_vnni);
}

static void show_graph(sp_text *text, const sp_lowering *l) { sp_print_graph(text, &l->graph); }
static void show_storage(sp_text *text, const sp_lowering *l) {
  sp_print_storage(text, &l->fusion);
}
static void show_jobs(sp_text *text, const sp_lowering *l) { sp_print_jobs(text, &l->fusion); }
static void show_groups(sp_text *text, const sp_lowering *l) { sp_print_groups(text, &l->fusion); }
static void show_plan(sp_text *text, const sp_lowering *l) { sp_print_plan(text, &l->planner); }

// A pass has `rewrite` if it needs only the index graph, and otherwise `run`.
static const struct pass {
  const char *name;
  void (*print)(sp_text *text, const sp_lowering *l);
  void (*rewrite)(sp_graph *g);
  void (*run)(sp_lowering *l);
} passes[] = {
    {"translate", show_graph, .run = translate},
    {"extremes", show_graph, .rewrite = sp_drop_sorts_of_scatters},
    {"crop", show_graph, .rewrite = sp_crop},
    {"sums", show_graph, .rewrite = sp_absorb_sums},
    {"folds", show_graph, .rewrite = sp_lower_folds},
    {"pads", show_graph, .rewrite = sp_merge_padded_sums},
    {"bytes", show_graph, .run = bytes},
    {"hoist", show_graph, .run = hoist},
    {"narrow", show_graph, .rewrite = sp_keep_weights_narrow},
    {"thin", show_graph, .rewrite = sp_lower_thin_contractions},
    {"layout", show_graph, .rewrite = sp_choose_layouts},
    {"chains", show_graph, .rewrite = sp_form_chains},
    {"methods", show_graph, .run = methods},
    {"store", show_storage, .run = store},
    {"place", show_jobs, .run = place},
    {"group", show_groups, .run = group},
    {"cascades", show_groups, .run = cascades},
    {"kernels", show_groups, .run = kernels},
    {"plan", show_plan, .run = plan},
};

static const struct pass *find_pass(sp_arena *arena, const char *name) {
  sp_text names = {arena};
  for (int i = 0; i < SP_COUNT(passes); i++) {
    if (sp_same_text(passes[i].name, name)) return &passes[i];
    sp_writef(&names, "%s%s", i ? ", " : "", passes[i].name);
  }
  sp_fail(arena->context, SP_ERROR_INVALID, "unknown pass '%s'; the passes are %s", name,
          names.bytes);
}

static void run_passes(sp_lowering *whole, const struct pass *first, const struct pass *last) {
  whole->whole = whole->last = whole;
  for (const struct pass *pass = first; pass <= last; pass++) {
    for (sp_lowering *l = whole; l; l = l->next) {
      sp_stop_if_cancelled(l->arena->context);
      if (pass->rewrite) pass->rewrite(&l->graph);
      if (pass->run) pass->run(l);
      if (pass->print == show_graph) sp_verify_graph(&l->graph);
    }
  }
}

void sp_lower(sp_lowering *l) { run_passes(l, passes, &passes[SP_COUNT(passes) - 1]); }

void sp_lower_and_print(sp_lowering *l, const char *last_pass, sp_text *text) {
  const struct pass *last = find_pass(l->arena, last_pass ? last_pass : "kernels");
  run_passes(l, passes, last);
  last->print(text, l);
  for (int number = 1; last->print != show_plan && (l = l->next); number++) {
    sp_writef(text, "\nbody %d:\n\n", number);
    last->print(text, l);
  }
}

void sp_lower_setup(const sp_lowering *l, sp_lowering *setup) {
  setup->graph = l->setup;
  setup->options.no_winograd = true;
  run_passes(setup, find_pass(l->arena, "hoist") + 1, &passes[SP_COUNT(passes) - 1]);
}
