// From a nest to the loop IR.
#include "lower/fuse/nest.h"

enum {
  // Below this cost per vector the latency of the add limits a reduction, so it gets more
  // independent accumulators, unless there are so many that they hide each other's.
  LIGHT_BODY = 12,
  MANY_TOTALS = 3,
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
          e->nest->shares_across_rows && loop == e->rank - 2 && stride && sp_is_constant(stride);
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

// The values of a pass that belong directly inside `level` loops.
static void emit_values(emitter *e, int pass, int level) {
  const sp_nest_values *values = &e->nest->passes.items[pass];
  for (int i = 0; i < values->count; i++) {
    sp_nest_value *value = values->items[i];
    if (value->level != level || value->sink) continue;
    value->instruction = sp_was_kept(value, pass) ? load(e, value->row_buffer) : compute(e, value);
    if (value->row_buffer && pass == value->kept_in)
      store(e, value->row_buffer, value->instruction, NULL);
  }
}

// ---- Passes

static bool has_total(const sp_sink *sink, int pass) {
  return sink->pass == pass && sink->job->kind == SP_JOB_ROW;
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
  store(e, sink->access, value, sp_streams(e->g, e->nest, sink));
}

static void emit_prefetches(emitter *e, int pass) {
  const sp_prefetches wanted = sp_choose_prefetches(e->g, e->nest, pass);
  for (int i = 0; i < wanted.count; i++) {
    const sp_nest_access *access = wanted.items[i].access;
    add(e, (sp_instruction){SP_DO_PREFETCH, sp_vector_type(access->dtype),
                            .access = access_number(e, access), .loop = wanted.items[i].loop});
  }
}

static void start_totals(emitter *e, int pass) {
  const sp_nest *nest = e->nest;
  int count = 0;
  for (int i = 0; i < nest->sinks.count; i++) count += has_total(nest->sinks.items[i], pass);
  const int ways = count > MANY_TOTALS                                  ? 1
                   : count > 2 || sp_pass_cost(nest, pass) > LIGHT_BODY ? 2
                                                                        : 4;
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
    if (loop + 1 == e->rank) emit_prefetches(e, pass);
    emit_values(e, pass, loop + 1);
  }
  for (int i = 0; i < nest->sinks.count; i++) {
    if (sp_is_in_pass(nest->sinks.items[i], pass)) emit_sink(e, nest->sinks.items[i]);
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
  bound->kernel = (sp_kernel){.rank = e->rank,
                              .has_tail = may_have_tail(e),
                              .may_overwrite = nest->updates_an_input,
                              .shares_across_rows = nest->shares_across_rows};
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
