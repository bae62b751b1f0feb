// A kernel may store a temporary over one that it reads, element for element. The lines that it
// writes are then in the cache already, and the two take the memory of one.
#include <string.h>

#include "lower/fuse/nest.h"

// Whether the kernel touches the buffer in no other way.
static bool is_only_access(const sp_nest *nest, const sp_nest_access *access) {
  for (int i = 0; i < nest->accesses.count; i++) {
    const sp_nest_access *other = nest->accesses.items[i];
    if (other != access && other->buffer == access->buffer) return false;
  }
  return access->kind == SP_AT_MEMORY;
}

static bool lie_alike(const sp_nest *nest, const sp_nest_access *a, const sp_nest_access *b) {
  return a->buffer->place == b->buffer->place && a->buffer->shape == b->buffer->shape &&
         sp_dtypes[a->dtype].bits == sp_dtypes[b->dtype].bits && a->offset == b->offset &&
         !memcmp(a->strides, b->strides, (size_t)nest->loops.rank * sizeof *a->strides);
}

static bool is_contracted(const sp_group *group, const sp_fusion *fusion, const sp_buffer *buffer) {
  const sp_job *job = group->jobs.items[0];
  for (int i = 0; job->kind == SP_JOB_CONTRACT && i <= SP_OF_B; i++) {
    const sp_def *operand = job->def->operands.items[i].def;
    if (sp_storage_of(fusion, operand)->memory.region->buffer == buffer) return true;
  }
  return false;
}

// A back end may store a value as soon as it has it, and may read a load's memory only where it is
// used. So every use of the load must lead to this sink.
static bool is_last_to_need(sp_arena *arena, const sp_nest *nest, const sp_sink *sink,
                            const sp_nest_value *load) {
  if (load->last_pass != sink->pass) return load->last_pass < sink->pass;
  sp_table users = {0};
  for (int i = 0; i < nest->values.count; i++) {
    sp_nest_value *value = nest->values.items[i];
    bool is_user = value == load;
    for (int j = 0; j < 3 && value->operands[j]; j++)
      is_user |= sp_map_get_for(&users, value->operands[j]) != NULL;
    if (is_user) sp_map_set_for(arena, &users, value, value);
  }
  for (int i = 0; i < nest->sinks.count; i++) {
    const sp_sink *other = nest->sinks.items[i];
    if (other != sink && other->pass == sink->pass && sp_map_get_for(&users, other->value))
      return false;
  }
  return sink->value != load;
}

static bool is_taken(const sp_nest *nest, const sp_buffer *buffer) {
  for (int i = 0; i < nest->sinks.count; i++) {
    if (nest->sinks.items[i]->replaces == buffer) return true;
  }
  return false;
}

// Other members of a chain may read a value of the workspace in any tile.
static bool may_replace(const sp_nest *nest, const sp_sink *sink) {
  if (sink->job->kind >= SP_JOB_ROW && sink->job->kind != SP_JOB_CONTRACT) return false;
  return !sink->job->is_per_row &&
         sink->access->buffer->place == (nest->chain ? SP_IN_TILE : SP_IN_WORKSPACE) &&
         is_only_access(nest, sink->access);
}

void sp_find_replacements(const sp_fusion *fusion, const sp_group *group, sp_nest *nest) {
  for (int i = 0; i < nest->sinks.count; i++) {
    sp_sink *sink = nest->sinks.items[i];
    if (!may_replace(nest, sink)) continue;
    for (int j = 0; j < nest->values.count && !sink->replaces; j++) {
      const sp_nest_value *load = nest->values.items[j];
      const sp_nest_access *read = load->access;
      if (read && read->buffer && load->formula->kind == SP_FORMULA_LOAD &&
          lie_alike(nest, read, sink->access) && is_only_access(nest, read) &&
          !is_taken(nest, read->buffer) && !is_contracted(group, fusion, read->buffer) &&
          is_last_to_need(fusion->g->arena, nest, sink, load))
        sink->replaces = read->buffer;
    }
  }
}
