// From a nest to the loop IR.
#include "lower/fuse/nest.h"

enum {
  // Below this cost per vector the latency of the add limits a reduction, so it gets more
  // independent accumulators, unless there are so many that they hide each other's.
  LIGHT_BODY = 12,
  MANY_TOTALS = 3,
  HEAVY_BODY = 32,           // Above this cost per vector, a prefetch adds little to a loop.
  MOST_REPEATED_COST = 120,  // Of a body that is compiled for several rows at once.
  // The most outputs that one loop writes with non-temporal stores. Each takes a write-combining
  // buffer, and the CPU has few.
  MOST_STREAMS = 4,
  STREAMING_ELEMENTS = 1 << 22,  // Of all that a kernel reads and writes: more than caches hold.
  LONG_STREAM = 4096,
  // A larger constant stride is passed as a size, so that layers of other widths share the kernel.
  SMALL_STRIDE = 4,
};

typedef struct {
  const sp_graph *g;
  const sp_nest *nest;
  sp_bound_kernel *bound;
  sp_kernel *kernel;
  int rank;
} emitter;

static sp_invariant as_size(emitter *e, sp_dim dim) {
  sp_dims *sizes = &e->bound->sizes;
  int number = 0;
  while (number < sizes->count && sizes->items[number] != dim) number++;
  if (number == sizes->count) SP_PUSH(e->g->arena, sizes, dim);
  const bool is_bit =
      dim->kind == SP_DIM_SELECT && sp_range_of(dim).low >= 0 && sp_range_of(dim).high <= 1;
  return (sp_invariant){number, true, is_bit};
}

static sp_invariant invariant(emitter *e, sp_dim dim) {
  if (!dim) return sp_fixed(0);
  const bool is_small =
      sp_is_constant(dim) && dim->constant >= -SMALL_STRIDE && dim->constant <= SMALL_STRIDE;
  return is_small ? sp_fixed(dim->constant) : as_size(e, dim);
}

// Accesses a constant apart share a pointer. One to packed elements starts at its buffer's start.
static void find_pointer(emitter *e, const sp_nest_access *from, sp_access *to) {
  const sp_graph *g = e->g;
  const bool is_packed = sp_is_packed(from->dtype);
  if (from->kind == SP_AT_INDEX || is_packed) to->offset = invariant(e, from->offset);
  if (from->kind == SP_AT_INDEX) return;
  for (to->pointer = 0; to->pointer < e->bound->pointers.count; to->pointer++) {
    const sp_nest_access *other = e->bound->pointers.items[to->pointer];
    if (other == from) return;
    if (from->kind != SP_AT_MEMORY || other->kind != SP_AT_MEMORY || other->buffer != from->buffer)
      continue;
    if (is_packed) return;
    sp_dim apart = sp_dim_sub(sp_or_zero(g, from->offset), sp_or_zero(g, other->offset));
    if (!sp_is_constant(apart)) continue;
    to->offset = sp_fixed(apart->constant);
    return;
  }
  SP_PUSH(g->arena, &e->bound->pointers, from);
}

static int access_number(emitter *e, const sp_nest_access *from) {
  sp_access access = {SP_NO_POINTER, from->dtype};
  find_pointer(e, from, &access);
  if (from->kind == SP_AT_STAGED) {
    access.strides[e->rank - 2] = sp_fixed(STAGED_STRIDE);
    access.strides[e->rank - 1] = sp_fixed(1);
  } else {
    for (int loop = 0; loop < e->rank; loop++) {
      sp_dim stride = from->strides[loop];
      const bool shows_overlap =
          e->kernel->shares_across_rows && loop == e->rank - 2 && stride && sp_is_constant(stride);
      access.strides[loop] = shows_overlap ? sp_fixed(stride->constant) : invariant(e, stride);
    }
  }
  return sp_add_access(e->g->arena, e->kernel, &access);
}

static int add(emitter *e, sp_instruction instruction) {
  return sp_add_instruction(e->g->arena, e->kernel, instruction);
}

static int load(emitter *e, const sp_nest_access *access) {
  return add(e, (sp_instruction){SP_DO_LOAD, sp_vector_type(access->dtype),
                                 .access = access_number(e, access)});
}

static void store(emitter *e, const sp_nest_access *access, int value, sp_dim streams) {
  const sp_instruction *source = &e->kernel->code.items[value];
  if (access->dtype == SP_F16 && source->kind == SP_DO_OP && source->op == SP_LOOP_ROUND_F16)
    value = source->operands[0];  // The store itself rounds.
  add(e, (sp_instruction){SP_DO_STORE, .operands = {value}, .access = access_number(e, access),
                          .streams = invariant(e, streams)});
}

static int compute(emitter *e, const sp_nest_value *value) {
  const sp_formula *formula = value->formula;
  sp_instruction i = {.type = value->type};
  for (int operand = 0; operand < formula->operand_count; operand++)
    i.operands[operand] = value->operands[operand]->instruction;
  if (value->access) i.access = access_number(e, value->access);
  switch (formula->kind) {
    case SP_FORMULA_LOAD: i.kind = SP_DO_LOAD; break;
    case SP_FORMULA_INDEX: i.kind = SP_DO_INDEX; break;
    case SP_FORMULA_GATHER:
      i.kind = SP_DO_GATHER;
      i.axis_size = as_size(e, formula->size);
      i.axis_stride = invariant(e, formula->stride);
      break;
    case SP_FORMULA_NUMBER:
      i.kind = SP_DO_NUMBER;
      i.number = formula->number;
      break;
    case SP_FORMULA_SIZE:
      i.kind = SP_DO_INDEX;
      i.access = access_number(e, &(sp_nest_access){SP_AT_INDEX, SP_I64, .offset = formula->size});
      SP_PUSH(e->g->arena, &e->bound->numbers, formula->size);
      break;
    case SP_FORMULA_OP:
      i.kind = SP_DO_OP;
      i.op = formula->op;
      break;
  }
  return add(e, i);
}

static bool was_kept(const sp_nest_value *value, int pass) {
  return value->row_buffer && pass > value->kept_in;
}

// The values of a pass that belong directly inside `level` loops.
static void emit_values(emitter *e, int pass, int level) {
  const sp_nest_values *values = &e->nest->passes.items[pass];
  for (int i = 0; i < values->count; i++) {
    sp_nest_value *value = values->items[i];
    if (value->level != level || value->sink) continue;
    value->instruction = was_kept(value, pass) ? load(e, value->row_buffer) : compute(e, value);
    if (value->row_buffer && pass == value->kept_in)
      store(e, value->row_buffer, value->instruction, NULL);
  }
}

// ---- Passes

static bool is_in_pass(const sp_sink *sink, int pass) {
  return sink->pass == pass && !sink->job->is_per_row;
}
static bool has_total(const sp_sink *sink, int pass) {
  return sink->pass == pass && sink->job->kind == SP_JOB_ROW;
}

// Only results are streamed: what a later kernel reads is better left in the cache.
static bool could_stream(const emitter *e, const sp_sink *sink, int pass) {
  if (!is_in_pass(sink, pass) || sink->job->kind != SP_JOB_STORE || e->nest->is_epilogue ||
      e->nest->updates_an_input)
    return false;
  const sp_nest_access *access = sink->access;
  sp_dim stride = access->strides[e->rank - 1];
  return access->kind == SP_AT_MEMORY && stride && sp_dim_is(stride, 1) &&
         !access->buffer->is_read && access->dtype == SP_F32;
}

static int count_large_buffers(const emitter *e) {
  sp_table buffers = {0};
  int count = 0;
  for (int i = 0; i < e->nest->accesses.count; i++) {
    const sp_nest_access *access = e->nest->accesses.items[i];
    if (!access->buffer || !access->strides[0] || !access->strides[e->rank - 1]) continue;
    count += !sp_map_get_for(&buffers, access->buffer);
    sp_map_set_for(e->g->arena, &buffers, access->buffer, access);
  }
  return count;
}

// A cache line that gets both kinds of store is very slow, so rows must be whole lines or long.
static sp_dim has_few_ragged_lines(const emitter *e, const sp_nest_access *access) {
  sp_dim length = e->nest->loops.extents[e->rank - 1];
  sp_dim ragged = sp_dim_add(sp_dim_mod(length, MOST_LANES),
                             sp_dim_mod(sp_or_zero(e->g, access->offset), MOST_LANES));
  if (e->rank > 1)
    ragged =
        sp_dim_add(ragged, sp_dim_mod(sp_or_zero(e->g, access->strides[e->rank - 2]), MOST_LANES));
  return sp_dim_or(sp_dim_eq(ragged, 0), sp_dim_lt(LONG_STREAM, length));
}

// A size that is 1 if the sink's stores should skip the cache, or NULL if they never should.
static sp_dim streams(const emitter *e, const sp_sink *sink) {
  const sp_nest *nest = e->nest;
  int outputs = 0;
  for (int i = 0; i < nest->sinks.count; i++)
    outputs += could_stream(e, nest->sinks.items[i], sink->pass);
  if (!could_stream(e, sink, sink->pass) || outputs > MOST_STREAMS) return NULL;
  sp_dim is_large = sp_dim_lt(STREAMING_ELEMENTS / sp_greatest(count_large_buffers(e), 1),
                              sp_domain_count(e->g, &nest->loops, ~0U));
  return sp_dim_select(sp_dim_and(is_large, has_few_ragged_lines(e, sink->access)),
                       sp_int_dim(e->g, 1), sp_int_dim(e->g, 0));
}

static void emit_sink(emitter *e, const sp_sink *sink) {
  int value = sink->value->instruction;
  if (sink->job->kind == SP_JOB_ROW) {
    add(e, (sp_instruction){SP_DO_ACCUMULATE, .operands = {value}, .total = sink->total});
    return;
  }
  if (sink->job->kind == SP_JOB_COLUMN) {
    const int before = load(e, sink->access);
    value = add(
        e, (sp_instruction){SP_DO_OP, sink->value->type, sink->access->combiner, {value, before}});
  }
  store(e, sink->access, value, streams(e, sink));
}

static int pass_cost(const emitter *e, int pass) {
  const sp_nest_values *values = &e->nest->passes.items[pass];
  int cost = 0;
  for (int i = 0; i < values->count; i++) {
    const sp_nest_value *value = values->items[i];
    if (value->level == e->rank) cost += was_kept(value, pass) ? 1 : value->cost;
  }
  return cost;
}

// Whether one row reads what the row before it did, as the taps of a depthwise filter do.
static bool is_stencil(const sp_graph *g, const sp_nest *nest) {
  const int row = (int)nest->loops.rank - 2;
  for (int i = 0; row >= 0 && i < nest->accesses.count; i++) {
    const sp_nest_access *a = nest->accesses.items[i];
    if (a->kind != SP_AT_MEMORY || !a->strides[row] || !sp_is_constant(a->strides[row])) continue;
    sp_dim next = sp_dim_add(sp_or_zero(g, a->offset), a->strides[row]);
    for (int j = 0; j < nest->accesses.count; j++) {
      const sp_nest_access *b = nest->accesses.items[j];
      if (b->buffer == a->buffer && sp_or_zero(g, b->offset) == next) return true;
    }
  }
  return false;
}

static bool shares_across_rows(const emitter *e) {
  const sp_nest *nest = e->nest;
  if (!is_stencil(e->g, nest) || nest->takes_whole_rows || nest->updates_an_input ||
      pass_cost(e, 0) > MOST_REPEATED_COST)
    return false;
  for (int i = 0; i < nest->values.count; i++) {
    if (nest->values.items[i]->formula->kind == SP_FORMULA_GATHER) return false;
  }
  return true;
}

// Later passes over a row work from the cache, so the busiest of them fetches the next row
// meanwhile. A single pass fetches only if it is heavy.
static bool fetches_ahead(const emitter *e, int pass) {
  const sp_nest *nest = e->nest;
  if (nest->outer_loops == 0 || nest->chain) return false;
  if (nest->passes.count == 2)
    return e->rank == 2 && !nest->is_epilogue && pass_cost(e, pass) > HEAVY_BODY;
  int busiest = 1;
  for (int other = 2; other < nest->passes.count; other++)
    busiest = pass_cost(e, other) > pass_cost(e, busiest) ? other : busiest;
  return pass == busiest;
}

// In a single pass the CPU itself follows rows that adjoin, but not the sections of a split.
static void emit_prefetches(emitter *e) {
  const sp_nest *nest = e->nest;
  for (int i = 0; i < nest->values.count; i++) {
    const sp_nest_value *value = nest->values.items[i];
    if (value->last_pass < 0 || !value->formula || value->formula->kind != SP_FORMULA_LOAD)
      continue;
    const sp_nest_access *access = value->access;
    sp_dim down = access->strides[nest->outer_loops - 1], along = access->strides[e->rank - 1];
    if (!down || !along || !sp_dim_is(along, 1) || sp_is_packed(access->dtype)) continue;
    if (nest->passes.count == 2 &&
        (access->kind != SP_AT_MEMORY || down == nest->loops.extents[e->rank - 1]))
      continue;
    add(e, (sp_instruction){SP_DO_PREFETCH, value->type, .access = access_number(e, access),
                            .loop = nest->outer_loops - 1});
  }
}

// The CPU does not follow rows that are taken several at once. Each buffer is fetched where the
// kernel is furthest into it.
static void fetch_next_rows(emitter *e) {
  const sp_nest *nest = e->nest;
  for (int i = 0; i < nest->accesses.count; i++) {
    const sp_nest_access *access = nest->accesses.items[i];
    bool leads = access->kind == SP_AT_MEMORY && access->strides[e->rank - 2] &&
                 access->strides[e->rank - 1] && !sp_is_packed(access->dtype);
    for (int j = 0; leads && j < nest->accesses.count; j++) {
      const sp_nest_access *other = nest->accesses.items[j];
      leads = other->buffer != access->buffer || sp_estimate(sp_or_zero(e->g, other->offset)) <=
                                                     sp_estimate(sp_or_zero(e->g, access->offset));
    }
    if (leads)
      add(e, (sp_instruction){SP_DO_PREFETCH, sp_vector_type(access->dtype),
                              .access = access_number(e, access), .loop = e->rank - 2});
  }
}

static void start_totals(emitter *e, int pass) {
  const sp_nest *nest = e->nest;
  int count = 0;
  for (int i = 0; i < nest->sinks.count; i++) count += has_total(nest->sinks.items[i], pass);
  const int ways = count > MANY_TOTALS ? 1 : count > 2 || pass_cost(e, pass) > LIGHT_BODY ? 2 : 4;
  for (int i = 0; i < nest->sinks.count; i++) {
    const sp_sink *sink = nest->sinks.items[i];
    if (!has_total(sink, pass)) continue;
    e->kernel->totals.items[sink->total] =
        (sp_accumulator){sp_loop_op_of(sink->job->def->op), sink->value->type, ways};
    add(e, (sp_instruction){SP_DO_START, sink->value->type, .total = sink->total});
  }
}

static void emit_pass(emitter *e, int pass) {
  const sp_nest *nest = e->nest;
  start_totals(e, pass);
  for (int loop = nest->outer_loops; loop < e->rank; loop++) {
    const bool has_own_bound = nest->takes_whole_rows && loop == nest->outer_loops;
    add(e,
        (sp_instruction){SP_DO_LOOP, .loop = loop, .bound = has_own_bound ? e->rank + pass : loop});
    if (loop + 1 == e->rank && e->kernel->shares_across_rows) {
      if (!nest->cut_loops) fetch_next_rows(e);
    } else if (loop + 1 == e->rank && fetches_ahead(e, pass)) {
      emit_prefetches(e);
    }
    emit_values(e, pass, loop + 1);
  }
  for (int i = 0; i < nest->sinks.count; i++) {
    if (is_in_pass(nest->sinks.items[i], pass)) emit_sink(e, nest->sinks.items[i]);
  }
  for (int loop = nest->outer_loops; loop < e->rank; loop++) add(e, (sp_instruction){SP_DO_END});
  for (int i = 0; i < nest->sinks.count; i++) {
    const sp_sink *sink = nest->sinks.items[i];
    if (has_total(sink, pass))
      sink->result->instruction =
          add(e, (sp_instruction){SP_DO_TOTAL, sink->value->type, .total = sink->total});
  }
}

static void emit_stores_for_the_row(emitter *e) {
  const sp_nest *nest = e->nest;
  bool is_open = false;
  for (int i = 0; i < nest->sinks.count; i++) {
    const sp_sink *sink = nest->sinks.items[i];
    if (!sink->access || !(sink->job->is_per_row || sink->job->kind == SP_JOB_ROW)) continue;
    if (!is_open) add(e, (sp_instruction){SP_DO_ONCE, .bound = e->rank + nest->passes.count - 1});
    is_open = true;
    store(e, sink->access, sink->result->instruction, NULL);
  }
  if (is_open) add(e, (sp_instruction){SP_DO_END});
}

// A chain cuts its keys at whole vectors, but its rows anywhere.
static bool may_have_tail(const emitter *e) {
  const sp_chain *chain = e->nest->chain;
  sp_dim length = e->nest->loops.extents[e->rank - 1];
  if (chain && length == chain->symbols[chain->count]) length = chain->extents[chain->count];
  return !sp_dim_is(sp_dim_mod(length, MOST_LANES), 0);
}

sp_bound_kernel *sp_emit_kernel(const sp_graph *g, const sp_nest *nest) {
  sp_bound_kernel *bound = SP_COPY(g->arena, &(sp_bound_kernel){nest}, 1);
  emitter state = {g, nest, bound, &bound->kernel, (int)nest->loops.rank}, *e = &state;
  bound->kernel = (sp_kernel){
      .rank = e->rank, .has_tail = may_have_tail(e), .may_overwrite = nest->updates_an_input};
  bound->kernel.shares_across_rows = shares_across_rows(e);
  for (int i = 0; i < nest->sinks.count; i++) {
    if (nest->sinks.items[i]->job->kind == SP_JOB_ROW)
      SP_PUSH(g->arena, &bound->kernel.totals, (sp_accumulator){0});
  }
  for (int loop = 0; loop < nest->outer_loops; loop++) {
    for (int pass = 0; pass < nest->passes.count; pass++) emit_values(e, pass, loop);
    add(e, (sp_instruction){SP_DO_LOOP, .loop = loop, .bound = loop});
  }
  for (int pass = 0; pass < nest->passes.count; pass++) {
    emit_values(e, pass, nest->outer_loops);
    if (pass + 1 < nest->passes.count) emit_pass(e, pass);
  }
  emit_stores_for_the_row(e);
  for (int loop = 0; loop < nest->outer_loops; loop++) add(e, (sp_instruction){SP_DO_END});
  if (bound->pointers.count > MOST_POINTERS || bound->sizes.count > MOST_SIZES)
    sp_fail(g->f->context, SP_ERROR_LIMIT, "a kernel is past the limit of %d pointers or %d sizes",
            MOST_POINTERS, MOST_SIZES);
  bound->kernel.pointer_count = bound->pointers.count;
  bound->kernel.size_count = bound->sizes.count;
  sp_verify_kernel(g->arena, &bound->kernel);
  return bound;
}
