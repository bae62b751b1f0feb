// How a kernel meets the caches: what it fetches ahead, what it stores past them, and whether its
// rows share their loads. None of this changes a result.
#include "lower/fuse/nest.h"

enum {
  HEAVY_EPILOGUE = 12,
  LIGHT_COLUMN_SUM = 6,
  HEAVY_BODY = 32,           // Above this cost per vector, a prefetch adds little to a loop.
  MOST_REPEATED_COST = 180,  // Of a body that is compiled for several rows at once.
  // The most outputs that one loop writes with non-temporal stores. Each takes a write-combining
  // buffer, and the CPU has few.
  MOST_STREAMS = 4,
  STREAMING_ELEMENTS = 1 << 22,  // Of all that is read and written: more than caches hold.
  LONG_STREAM = 4096,
};

static int last_loop(const sp_nest *nest) { return (int)nest->loops.rank - 1; }
static bool is_one(sp_dim stride) { return stride && sp_dim_is(stride, 1); }

// ---- Non-temporal stores

// Only finished results are streamed: what a later launch touches is better left in the cache.
static bool could_stream(const sp_nest *nest, const sp_sink *sink, int pass) {
  if (!sp_is_in_pass(sink, pass) || sink->job->kind != SP_JOB_STORE || nest->is_epilogue ||
      nest->updates_an_input || sink->job->to.region->is_overwritten)
    return false;
  const sp_nest_access *access = sink->access;
  return access->kind == SP_AT_MEMORY && is_one(access->strides[last_loop(nest)]) &&
         !access->buffer->is_read && access->dtype == SP_F32;
}

static int count_large_buffers(sp_arena *arena, const sp_nest *nest) {
  sp_table buffers = {0};
  int count = 0;
  for (int i = 0; i < nest->accesses.count; i++) {
    const sp_nest_access *access = nest->accesses.items[i];
    if (!access->buffer || !access->strides[0] || !access->strides[last_loop(nest)]) continue;
    count += !sp_map_get_for(&buffers, access->buffer);
    sp_map_set_for(arena, &buffers, access->buffer, access);
  }
  return count;
}

// Either the kernel overflows the caches, or it writes a good part of results that do.
static sp_dim is_large(const sp_graph *g, const sp_nest *nest) {
  sp_dim elements = sp_domain_count(g, &nest->loops, ~0U);
  return sp_dim_or(
      sp_dim_lt(STREAMING_ELEMENTS / sp_greatest(count_large_buffers(g->arena, nest), 1), elements),
      sp_dim_and(sp_dim_lt(STREAMING_ELEMENTS / 4, elements),
                 sp_dim_lt(STREAMING_ELEMENTS / 2, nest->result_elements)));
}

// A cache line that gets both kinds of store is very slow, so rows must be whole lines or long.
static sp_dim has_few_ragged_lines(const sp_graph *g, const sp_nest *nest,
                                   const sp_nest_access *access) {
  const int last = last_loop(nest);
  sp_dim length = nest->loops.extents[last];
  sp_dim ragged = sp_dim_add(sp_dim_mod(length, MOST_LANES),
                             sp_dim_mod(sp_or_zero(g, access->offset), MOST_LANES));
  if (last > 0)
    ragged = sp_dim_add(ragged, sp_dim_mod(sp_or_zero(g, access->strides[last - 1]), MOST_LANES));
  return sp_dim_or(sp_dim_eq(ragged, 0), sp_dim_lt(LONG_STREAM, length));
}

sp_dim sp_streams(const sp_graph *g, const sp_nest *nest, const sp_sink *sink) {
  int outputs = 0;
  for (int i = 0; i < nest->sinks.count; i++)
    outputs += could_stream(nest, nest->sinks.items[i], sink->pass);
  if (!could_stream(nest, sink, sink->pass) || outputs > MOST_STREAMS) return NULL;
  return sp_dim_select(sp_dim_and(is_large(g, nest), has_few_ragged_lines(g, nest, sink->access)),
                       sp_int_dim(g, 1), sp_int_dim(g, 0));
}

// ---- Rows that share loads

// Whether one row reads what the row before it did, as the taps of a depthwise filter do.
static bool is_stencil(const sp_graph *g, const sp_nest *nest) {
  const int row = last_loop(nest) - 1;
  for (int i = 0; row >= 0 && i < nest->accesses.count; i++) {
    const sp_nest_access *a = nest->accesses.items[i];
    if (a->kind != SP_AT_MEMORY || a->is_written || !a->strides[row] ||
        !sp_is_constant(a->strides[row]))
      continue;
    sp_dim next = sp_dim_add(sp_or_zero(g, a->offset), a->strides[row]);
    for (int j = 0; j < nest->accesses.count; j++) {
      const sp_nest_access *b = nest->accesses.items[j];
      if (b->buffer == a->buffer && sp_or_zero(g, b->offset) == next) return true;
    }
  }
  return false;
}

static bool is_kind(const sp_nest_value *value, sp_formula_kind kind) {
  return value->formula && value->formula->kind == kind;
}

// Such a kernel would otherwise wait for the store of each row's sums.
static bool is_light_column_sum(const sp_nest *nest) {
  for (int i = 0; i < nest->sinks.count; i++) {
    const sp_sink *sink = nest->sinks.items[i];
    if (sink->job->kind != SP_JOB_COLUMN || sink->access->strides[last_loop(nest) - 1])
      return false;
  }
  return sp_pass_cost(nest, 0) <= LIGHT_COLUMN_SUM;
}

bool sp_shares_across_rows(const sp_graph *g, const sp_nest *nest) {
  if (nest->takes_whole_rows || nest->updates_an_input ||
      sp_pass_cost(nest, 0) > MOST_REPEATED_COST)
    return false;
  for (int i = 0; i < nest->values.count; i++) {
    if (is_kind(nest->values.items[i], SP_FORMULA_GATHER)) return false;
  }
  return is_stencil(g, nest) || (last_loop(nest) > 0 && is_light_column_sum(nest));
}

// ---- Prefetches

// Later passes over a row work from the cache, so the busiest of them fetches the next row
// meanwhile. A single pass fetches only if it is heavy.
static bool fetches_loads(const sp_nest *nest, int pass) {
  if (nest->outer_loops == 0 || nest->chain) return false;
  if (nest->passes.count == 2)
    return nest->loops.rank == 2 && !nest->is_epilogue && sp_pass_cost(nest, pass) > HEAVY_BODY;
  int busiest = 1;
  for (int other = 2; other < nest->passes.count; other++)
    busiest = sp_pass_cost(nest, other) > sp_pass_cost(nest, busiest) ? other : busiest;
  return pass == busiest;
}

// In a single pass the CPU itself follows rows that adjoin, but not the sections of a split.
static void fetch_loads(const sp_graph *g, const sp_nest *nest, sp_prefetches *all) {
  const int last = last_loop(nest), row = nest->outer_loops - 1;
  for (int i = 0; i < nest->values.count; i++) {
    const sp_nest_value *value = nest->values.items[i];
    if (value->last_pass < 0 || !is_kind(value, SP_FORMULA_LOAD)) continue;
    const sp_nest_access *access = value->access;
    sp_dim down = access->strides[row];
    if (!down || !is_one(access->strides[last]) || sp_is_packed(access->dtype)) continue;
    if (nest->passes.count == 2 &&
        (access->kind != SP_AT_MEMORY || down == nest->loops.extents[last]))
      continue;
    SP_PUSH(g->arena, all, (sp_prefetch){access, row});
  }
}

// The CPU does not follow rows that are taken several at once, nor the pieces of rows that an
// epilogue gets. A cascade's are in the cache already.
static bool has_scattered_rows(const sp_nest *nest) {
  const bool is_heavy_epilogue =
      nest->is_epilogue && nest->loops.rank > 1 && sp_pass_cost(nest, 0) > HEAVY_EPILOGUE;
  return !nest->cut_loops &&
         ((nest->shares_across_rows && !is_light_column_sum(nest)) || is_heavy_epilogue);
}

// Each buffer is fetched where the kernel is furthest into it.
static void fetch_buffers(const sp_graph *g, const sp_nest *nest, sp_prefetches *all) {
  const int last = last_loop(nest);
  for (int i = 0; i < nest->accesses.count; i++) {
    const sp_nest_access *access = nest->accesses.items[i];
    const double offset = sp_estimate(sp_or_zero(g, access->offset));
    bool leads = access->kind == SP_AT_MEMORY && access->strides[last - 1] &&
                 access->strides[last] && !sp_is_packed(access->dtype);
    for (int j = 0; leads && j < nest->accesses.count; j++) {
      const sp_nest_access *other = nest->accesses.items[j];
      leads =
          other->buffer != access->buffer || sp_estimate(sp_or_zero(g, other->offset)) <= offset;
    }
    if (leads) SP_PUSH(g->arena, all, (sp_prefetch){access, last - 1});
  }
}

// A gather along a row reads the row's lines in no order, so the next row is fetched at the pace
// that would cover it.
static void fetch_gathered_rows(const sp_graph *g, const sp_nest *nest, sp_prefetches *all) {
  const int last = last_loop(nest);
  for (int i = 0; last > 0 && i < nest->values.count; i++) {
    const sp_nest_value *value = nest->values.items[i];
    const sp_nest_access *from = value->access;
    if (!is_kind(value, SP_FORMULA_GATHER) || !is_one(value->formula->stride) ||
        from->strides[last] || !from->strides[last - 1] || sp_is_packed(from->dtype))
      continue;
    sp_nest_access *ahead = SP_COPY(g->arena, from, 1);
    ahead->strides[last] =
        sp_dim_div(value->formula->size, sp_dim_max(nest->loops.extents[last], 1));
    SP_PUSH(g->arena, all, (sp_prefetch){ahead, last - 1});
  }
}

sp_prefetches sp_choose_prefetches(const sp_graph *g, const sp_nest *nest, int pass) {
  sp_prefetches all = {0};
  if (has_scattered_rows(nest)) {
    fetch_buffers(g, nest, &all);
  } else if (fetches_loads(nest, pass)) {
    fetch_loads(g, nest, &all);
  }
  if (pass == 0) fetch_gathered_rows(g, nest, &all);
  return all;
}
