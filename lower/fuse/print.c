// Storage, jobs and groups as text, for `symprim lower`.
#include <stdlib.h>
#include <string.h>

#include "lower/fuse/nest.h"

const char *sp_buffer_name(sp_arena *arena, const sp_buffer *buffer) {
  if (buffer->place == SP_IN_RESULT) return sp_format(arena, "result%d", buffer->index);
  return sp_def_name(arena, buffer->def);
}

static int compare_origins(const void *first, const void *second) {
  const sp_origin *a = &(*(const sp_node *const *)first)->origin,
                  *b = &(*(const sp_node *const *)second)->origin;
  return a->line != b->line ? a->line - b->line : strcmp(a->op, b->op);
}

const char *sp_group_sources(sp_arena *arena, const sp_group *group) {
  sp_nodes all = {0};
  sp_text text = {arena};
  for (int i = 0; i < group->jobs.count; i++) {
    const sp_nodes *sources = &group->jobs.items[i]->sources;
    for (int j = 0; j < sources->count; j++) {
      if (sources->items[j]->origin.op) SP_PUSH(arena, &all, sources->items[j]);
    }
  }
  if (all.count) qsort(all.items, (size_t)all.count, sizeof *all.items, compare_origins);
  for (int i = 0; i < all.count; i++) {
    const sp_origin *origin = &all.items[i]->origin;
    if (i && compare_origins(&all.items[i - 1], &all.items[i]) == 0) continue;
    sp_writef(&text, "%s%s", i ? "; " : "", origin->op);
    if (origin->line) sp_writef(&text, ", line %d", origin->line);
  }
  return sp_text_string(&text);
}

void sp_print_storage(sp_text *text, const sp_fusion *fusion) {
  sp_print_graph(text, fusion->g);
  for (int i = 0; i < fusion->g->defs.count; i++) {
    const sp_storage *s = &fusion->storage[i];
    if (!s->is_stored) continue;
    sp_writef(text, "stored: %s%s\n", sp_def_name(text->arena, fusion->g->defs.items[i]),
              s->is_shared ? ", because it is shared" : "");
  }
}

static void write_memory(sp_text *text, sp_memory memory) {
  sp_writef(text, "%s[", sp_buffer_name(text->arena, memory.region->buffer));
  sp_write_affine(text, memory.address);
  sp_write(text, "]");
}

// A contraction or a routine, with its operands in memory.
static void write_call(sp_text *text, const sp_fusion *fusion, const sp_job *job,
                       bool has_epilogue) {
  const sp_def *def = job->def;
  if (has_epilogue) sp_write(text, "sums");
  if (job->to.region && !has_epilogue) write_memory(text, job->to);
  sp_writef(text, "%s%s(", job->to.region ? " = " : "", sp_operation_name(def));
  for (int i = 0, listed = 0; i < def->operands.count; i++) {
    if (!sp_reads_from_memory(def, i)) continue;
    if (listed++) sp_write(text, ", ");
    write_memory(text, sp_memory_of(fusion, def->operands.items[i]));
  }
  sp_write(text, ")");
  sp_write_operand_loops(text, def);
  for (int i = 0; i < def->outputs.count; i++) {
    sp_write(text, i ? ", " : " into ");
    write_memory(text, sp_storage_of(fusion, def->outputs.items[i])->memory);
  }
  if (def->size) sp_writef(text, " gives %s", sp_dim_string(text->arena, def->size));
  sp_write(text, "\n");
}

static void write_job(sp_text *text, const sp_fusion *fusion, const sp_job *job) {
  if (job->kind >= SP_JOB_CONTRACT) {
    write_call(text, fusion, job, false);
    return;
  }
  write_memory(text, job->to);
  sp_write(text, job->adds ? " += " : " = ");
  if (job->reduced) sp_writef(text, "%s of ", sp_operation_name(job->def));
  sp_write_view(text, job->value);
  sp_write(text, " over ");
  sp_write_domain(text, job->value.domain);
  sp_write(text, "\n");
}

void sp_print_jobs(sp_text *text, const sp_fusion *fusion) {
  sp_print_graph(text, fusion->g);
  sp_write(text, "\n");
  for (int i = 0; i < fusion->jobs.count; i++) write_job(text, fusion, fusion->jobs.items[i]);
}

static const char *pointer_label(sp_arena *arena, const sp_nest_access *access, int number) {
  if (access->kind == SP_AT_BLOCK) return "sums";
  if (access->kind == SP_AT_ROW_BUFFER) return sp_format(arena, "row%d", number);
  const char *name = sp_buffer_name(arena, access->buffer);
  if (access->offset && !sp_is_packed(access->dtype))
    name = sp_format(arena, "(%s + %s)", name, sp_dim_string(arena, access->offset));
  if (access->kind == SP_AT_MEMORY) return name;
  return sp_format(arena, "%s(%s)", access->kind == SP_AT_STAGED ? "transposed_tile" : "partials",
                   name);
}

static void write_kernel(sp_text *text, const sp_bound_kernel *bound) {
  sp_arena *arena = text->arena;
  const sp_kernel_labels labels = {SP_NEW(arena, const char *, bound->pointers.count),
                                   SP_NEW(arena, const char *, bound->sizes.count),
                                   SP_NEW(arena, const char *, bound->kernel.rank)};
  for (int i = 0; i < bound->pointers.count; i++)
    labels.pointers[i] = pointer_label(arena, bound->pointers.items[i], i);
  for (int i = 0; i < bound->sizes.count; i++)
    labels.sizes[i] = sp_dim_string(arena, bound->sizes.items[i]);
  for (int i = 0; i < bound->kernel.rank; i++)
    labels.extents[i] = sp_dim_string(arena, bound->nest->loops.extents[i]);
  sp_print_kernel(text, &bound->kernel, &labels);
}

static void write_chain(sp_text *text, const sp_chain *chain) {
  sp_write(text, "chain, a tile of rows at a time");
  for (int axis = 0; axis <= chain->count; axis++) {
    sp_writef(text, "%s%s = %s", axis ? ", " : ": ",
              sp_dim_string(text->arena, chain->symbols[axis]),
              sp_dim_string(text->arena, chain->extents[axis]));
  }
  for (int axis = 0; axis <= chain->count; axis++)
    sp_writef(text, "%s%s", axis ? ", " : "; a tile holds ",
              sp_dim_string(text->arena, chain->tiles[axis]));
  sp_write(text, chain->visible_from.def ? "; hidden keys are skipped\n\n" : "\n\n");
}

static void write_cascade(sp_text *text, const sp_cascade *cascade) {
  sp_write(text, "cascade, a few rows at a time; windows of rows hold ");
  for (int i = cascade->count - 1; i >= 0; i--)
    sp_writef(text, "%s%s", sp_buffer_name(text->arena, cascade->windows[i].buffer),
              i ? ", " : "\n\n");
}

static void write_group(sp_text *text, const sp_fusion *fusion, const sp_group *group) {
  static const char *const kinds[] = {
      [SP_JOB_CONTRACT] = "contraction", [SP_JOB_ROUTINE] = "routine"};
  const sp_job *first = group->jobs.items[0];
  const char *sources = sp_group_sources(text->arena, group);
  sp_writef(text, "%s %d:%s%s\n", kinds[first->kind] ? kinds[first->kind] : "kernel", group->number,
            *sources ? "  # " : "", sources);
  for (int i = 0;
       i < group->jobs.count && (!group->kernel || group->jobs.items[i]->kind == SP_JOB_CONTRACT);
       i++) {
    sp_write(text, "  ");
    if (group->kernel) write_call(text, fusion, first, true);
    if (!group->kernel) write_job(text, fusion, group->jobs.items[i]);
  }
  if (group->kernel) write_kernel(text, group->kernel);
}

void sp_print_groups(sp_text *text, const sp_fusion *fusion) {
  const sp_group *before = &(sp_group){0};
  for (int i = 0; i < fusion->groups.count; before = fusion->groups.items[i++]) {
    const sp_group *group = fusion->groups.items[i];
    if (i) sp_write(text, "\n");
    if (before->chain && group->chain != before->chain) sp_write(text, "end of the chain\n\n");
    if (before->cascade && group->cascade != before->cascade)
      sp_write(text, "end of the cascade\n\n");
    if (group->stage != before->stage) sp_writef(text, "# stage %d\n", group->stage);
    if (group->chain && group->chain != before->chain) write_chain(text, group->chain);
    if (group->cascade && group->cascade != before->cascade) write_cascade(text, group->cascade);
    write_group(text, fusion, group);
  }
  if (before->chain) sp_write(text, "\nend of the chain\n");
  if (before->cascade) sp_write(text, "\nend of the cascade\n");
}
