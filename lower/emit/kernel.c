// The loops of a kernel: tasks, rows, and the passes over each row.
#include <math.h>

#include "lower/emit/emitter.h"

enum {
  WIDEST_VECTOR = 16,
  TILE = 8192,
  TRANSPOSING_TILE = 64,
  WANTED_BLOCKS = 16,
  MOST_BLOCK_ROWS = 256,   // Partial sums down a column are in the type itself.
  LEAST_COLUMN_ROWS = 32,  // Each block costs a row of partial results.
  CHUNK = 4096,            // Along a row, partial sums move to f64 this often.
  LIGHT_BODY = 12,         // A lighter loop waits for its sums, unless it has several of each.
  MOST_STREAMS = 4,        // More at once overflow the buffers that gather their lines.
  STREAMING_ELEMENTS = 1 << 22,  // Of all that a kernel reads and writes: more than caches hold.
};

static int op(sp_emitter *e, sp_plan_op kind, int a, int b) { return sp_slot_op(e->p, kind, a, b); }
static int constant(sp_emitter *e, int64_t value) { return sp_slot_of(e->p, value); }
static int at_least(sp_emitter *e, int slot, int64_t least_value) {
  return op(e, PLAN_MAX, slot, constant(e, least_value));
}

static bool has_job(const sp_nest *nest, sp_job_kind kind) {
  for (int i = 0; i < nest->sinks.count; i++) {
    if (nest->sinks.items[i]->job->kind == kind) return true;
  }
  return false;
}

static void plan_tiling(sp_emitter *e) {
  sp_planner *p = e->p;
  const sp_nest *nest = e->nest;
  sp_tiling *t = &e->tiling;
  t->groups = sp_slot_product(p, nest->extents, nest->rows);
  t->rows = sp_slot_product(p, nest->extents + nest->rows, nest->inner - nest->rows);
  t->lines = sp_slot_product(p, nest->extents + nest->inner, nest->rank - 1 - nest->inner);
  t->length = sp_slot_for_dim(p, nest->extents[nest->rank - 1]);
  t->tile = nest->can_tile ? constant(e, nest->transposes ? TRANSPOSING_TILE : TILE) : t->length;
  t->tiles =
      nest->can_tile ? at_least(e, sp_slot_ceiling(p, t->length, t->tile), 1) : constant(e, 1);
  int row_work = at_least(e, op(e, PLAN_MUL, t->lines, op(e, PLAN_MIN, t->length, t->tile)), 1);
  int rows = sp_slot_ceiling(p, op(e, PLAN_MUL, t->groups, t->rows), constant(e, WANTED_BLOCKS));
  rows = op(e, PLAN_MAX, rows, sp_slot_ceiling(p, constant(e, TILE / 4), row_work));
  if (has_job(nest, SP_JOB_COLUMN)) rows = at_least(e, rows, LEAST_COLUMN_ROWS);
  t->block_rows = nest->inner == nest->rows
                      ? constant(e, 1)
                      : op(e, PLAN_MIN, rows,
                           constant(e, nest->transposes ? TRANSPOSING_TILE : MOST_BLOCK_ROWS));
  t->blocks = at_least(e, sp_slot_ceiling(p, t->rows, t->block_rows), 1);
}

static void emit_indices(sp_emitter *e, const char *counter, int first, int end) {
  for (int loop = first; loop < end; loop++) {
    int inside = sp_slot_product(e->p, e->nest->extents + loop + 1, end - loop - 1);
    const char *index = loop + 1 < end ? sp_format(e->p->arena, "%s / %s", counter,
                                                   sp_size_text(e, at_least(e, inside, 1)))
                                       : counter;
    if (loop > first)
      index =
          sp_format(e->p->arena, "%s %% %s", index,
                    sp_size_text(e, at_least(e, sp_slot_for_dim(e->p, e->nest->extents[loop]), 1)));
    sp_line(e, "const i64 i%d __attribute__((unused)) = %s;", loop, index);
  }
}

static void open_lines(sp_emitter *e) {
  sp_line(e, "for (i64 line = 0; line < %s; line++) {", sp_size_text(e, e->tiling.lines));
  emit_indices(e, "line", e->nest->inner, e->nest->rank - 1);
}

// ---- Reductions

static const char *combiner(const sp_sink *sink) { return sp_is_maximum(sink) ? "maximum" : "add"; }
static const char *type_name(const sp_sink *sink) { return sp_dtypes[sink->value->type].name; }
static bool has_total(const sp_sink *sink) {
  return sink->job->kind == SP_JOB_ROW || sink->job->kind == SP_JOB_TOTAL;
}

static const char *identity(sp_emitter *e, const sp_sink *sink) {
  sp_dtype type = sink->value->type;
  sp_number lowest =
      sp_is_float(type) ? (sp_number){-INFINITY} : (sp_number){.integer = sp_dtypes[type].least};
  return sp_number_text(e, type, sp_is_maximum(sink) ? lowest : (sp_number){0});
}

static void declare_total(sp_emitter *e, const sp_sink *sink) {
  sp_line(e, "%s total%d = %s;", sp_is_float(sink->value->type) ? "double" : "i64", sink->number,
          identity(e, sink));
}

static const char *first_lanes_of(sp_emitter *e, const sp_sink *sink, const char *lanes) {
  const char *type = type_name(sink);
  return sp_format(e->p->arena, "where_%s(first_lanes(%s), v%d, splat_%s(%s))", type, lanes,
                   sink->value->id, type, identity(e, sink));
}

static void add_to_total(sp_emitter *e, const sp_sink *sink, const char *vector) {
  sp_line(e, "total%d = total_%s_%s(total%d, %s);", sink->number, combiner(sink), type_name(sink),
          sink->number, vector);
}

// The accumulators take turns, so that no addition waits for the one before it.
static void accumulate(sp_emitter *e, const sp_sink *sink, int depth, bool is_tail) {
  int n = sink->number;
  const char *value =
      is_tail ? first_lanes_of(e, sink, "n") : sp_format(e->p->arena, "v%d", sink->value->id);
  sp_line(e, "const v%s next%d = %s_%s(%s, sum%d_0);", type_name(sink), n, combiner(sink),
          type_name(sink), value, n);
  for (int i = 1; i < depth; i++) sp_line(e, "sum%d_%d = sum%d_%d;", n, i - 1, n, i);
  sp_line(e, "sum%d_%d = next%d;", n, depth - 1, n);
}

static const char *column_place(sp_emitter *e, const sp_sink *sink) {
  return sp_format(e->p->arena, "part%d + line * %s + j", sink->number,
                   sp_size_text(e, e->tiling.length));
}

static int part_count(sp_emitter *e, const sp_sink *sink) {
  return sink->job->kind == SP_JOB_COLUMN ? e->tiling.blocks
                                          : op(e, PLAN_MUL, e->tiling.blocks, e->tiling.tiles);
}

static int part_width(sp_emitter *e, const sp_sink *sink) {
  return sink->job->kind == SP_JOB_COLUMN ? op(e, PLAN_MUL, e->tiling.lines, e->tiling.length)
                                          : constant(e, 1);
}

// A task reduces into its own part. If there is only one, that is the result itself.
static sp_allocation *start_part(sp_emitter *e, const sp_sink *sink) {
  sp_dtype type = sink->value->type;
  int parts = part_count(e, sink), width = part_width(e, sink),
      is_cut = op(e, PLAN_LESS, constant(e, 1), parts);
  int bytes = op(e, PLAN_MUL, op(e, PLAN_MUL, e->tiling.groups, width),
                 constant(e, (int64_t)sp_dtypes[type].size));
  sp_allocation *partials =
      sp_new_allocation(e->p, op(e, PLAN_MUL, bytes, op(e, PLAN_MUL, parts, is_cut)));
  int pointer = sp_add_allocation_pointer(&e->step, partials, constant(e, 0));
  const char *result =
                 sp_address_text(e, &(sp_access){sink->access->buffer, sink->access->offset}, NULL),
             *cut = sp_size_text(e, is_cut);
  const char *position = sink->job->kind == SP_JOB_COLUMN
                             ? sp_format(e->p->arena, "task / %s", sp_size_text(e, e->tiling.tiles))
                             : "task";
  sp_line(e, "%s *const part%d = (%s ? (%s *)p[%d] : %s) + %s * %s;", sp_c_type(type), sink->number,
          cut, sp_c_type(type), pointer, result, position, sp_size_text(e, width));
  if (sink->job->kind == SP_JOB_TOTAL) {
    declare_total(e, sink);
    return partials;
  }
  sp_line(e, "for (i64 line = 0; line < %s; line++) {", sp_size_text(e, e->tiling.lines));
  sp_line(e, "i64 j = first;");
  const char *store = sp_format(e->p->arena, "store_%s(%s, 1, splat_%s(%s)", type_name(sink),
                                column_place(e, sink), type_name(sink), identity(e, sink));
  sp_line(e, "for (; j + LANES <= last; j += LANES) %s, LANES);", store);
  sp_line(e, "if (j < last) %s, last - j);", store);
  sp_line(e, "}");
  return partials;
}

// ---- Passes

static bool is_in_pass(const sp_sink *sink, int pass) {
  return sink->pass == pass && !sink->job->is_per_row;
}

// Only results are streamed: what a later kernel reads is better left in the cache.
static bool could_stream(const sp_emitter *e, const sp_sink *sink) {
  const sp_access *access = sink->access;
  sp_dim stride = access ? access->strides[e->nest->rank - 1] : NULL;
  return sink->job->kind == SP_JOB_STORE && !sink->job->is_per_row && stride &&
         sp_dim_is(stride, 1) && !access->buffer->is_read &&
         access->buffer->value->dtype == SP_F32 && !e->nest->transposes;
}

static bool may_stream(const sp_emitter *e, const sp_sink *sink) {
  if (!could_stream(e, sink)) return false;
  int streams = 0;
  for (int i = 0; i < e->nest->sinks.count; i++)
    streams +=
        e->nest->sinks.items[i]->pass == sink->pass && could_stream(e, e->nest->sinks.items[i]);
  return streams <= MOST_STREAMS;
}

static void emit_sink(sp_emitter *e, const sp_sink *sink, int depth, const char *lanes) {
  bool is_tail = *lanes == 'n';
  if (has_total(sink)) {
    accumulate(e, sink, depth, is_tail);
  } else if (sink->job->kind == SP_JOB_COLUMN) {
    const char *type = type_name(sink), *place = column_place(e, sink);
    sp_line(e, "store_%s(%s, 1, %s_%s(v%d, load_%s(%s, 1, %s)), %s);", type, place, combiner(sink),
            type, sink->value->id, type, place, lanes, lanes);
  } else if (may_stream(e, sink) && !is_tail) {
    sp_line(e, "stream_f32(%s, streams%d, v%d);", sp_address_text(e, sink->access, "j"),
            sink->number, sink->value->id);
  } else {
    const char *address = sp_address_text(e, sink->access, "j"),
               *stride = sp_stride_text(e, sink->access);
    sp_line(e, "%s(%s, %s, v%d, %s);", sp_helper(e, "store", sink->access->buffer->value->dtype),
            address, stride, sink->value->id, lanes);
  }
}

static int padded_length(sp_emitter *e) {
  int widest = constant(e, WIDEST_VECTOR);
  return op(e, PLAN_MUL, sp_slot_ceiling(e->p, e->tiling.length, widest), widest);
}

static int pass_cost(const sp_nest *nest, int pass) {
  int cost = 0;
  for (int i = 0; i < nest->passes.items[pass].body.count; i++)
    cost += nest->passes.items[pass].body.items[i]->cost;
  return cost;
}

// Later passes over a row work from the cache, so the busiest of them fetches the next row
// meanwhile.
static void emit_prefetches(sp_emitter *e, int pass) {
  const sp_nest *nest = e->nest;
  int busiest = 1;
  for (int other = 2; other < nest->passes.count; other++)
    busiest = pass_cost(nest, other) > pass_cost(nest, busiest) ? other : busiest;
  for (int i = 0; pass == busiest && nest->inner > 0 && i < nest->steps.count; i++) {
    const sp_step *step = nest->steps.items[i];
    if (step->last_pass < 0 || !step->formula || step->formula->kind != SP_FORMULA_LOAD) continue;
    sp_dim down = step->access->strides[nest->inner - 1],
           along = step->access->strides[nest->rank - 1];
    if (!down || !along || !sp_dim_is(along, 1)) continue;
    const char *address = sp_address_text(e, step->access, "j");
    sp_line(e, "__builtin_prefetch(%s + %s);", address, sp_dim_as_c(e, down));
  }
}

static void emit_body(sp_emitter *e, int pass, int depth, const char *lanes) {
  const sp_steps *body = &e->nest->passes.items[pass].body;
  for (int i = 0; i < body->count; i++) {
    const sp_step *step = body->items[i];
    const char *type = sp_dtypes[step->type].name;
    const char *kept = step->is_kept ? sp_format(e->p->arena, "*(v%s *)(kept%d + line * %s + j)",
                                                 type, step->id, sp_size_text(e, padded_length(e)))
                                     : NULL;
    if (kept && pass > step->kept_in) {
      sp_line(e, "const v%s v%d = %s;", type, step->id, kept);
    } else {
      sp_emit_step(e, step, lanes);
      if (kept && pass == step->kept_in) sp_line(e, "%s = v%d;", kept, step->id);
    }
  }
  for (int i = 0; i < e->nest->sinks.count; i++) {
    if (is_in_pass(e->nest->sinks.items[i], pass))
      emit_sink(e, e->nest->sinks.items[i], depth, lanes);
  }
}

static int accumulator_depth(const sp_nest *nest, int pass) {
  int totals = 0;
  for (int i = 0; i < nest->sinks.count; i++)
    totals += is_in_pass(nest->sinks.items[i], pass) && has_total(nest->sinks.items[i]);
  return !totals ? 0 : pass_cost(nest, pass) > LIGHT_BODY ? 1 : totals > 1 ? 2 : 4;
}

static void emit_vector_loop(sp_emitter *e, int pass, int depth, const char *first,
                             const char *last) {
  sp_line(e, "i64 j = %s;", first);
  sp_line(e, "for (; j + LANES <= %s; j += LANES) {", last);
  emit_prefetches(e, pass);
  emit_body(e, pass, depth, "LANES");
  sp_line(e, "}");
  sp_dim length = e->nest->extents[e->nest->rank - 1];
  if (sp_dim_is(sp_dim_mod(length, WIDEST_VECTOR), 0)) return;
  sp_line(e, "if (j < %s) {", last);
  sp_line(e, "const i64 n = %s - j;", last);
  emit_body(e, pass, depth, "n");
  sp_line(e, "}");
}

static void emit_reducing_loop(sp_emitter *e, int pass, int depth) {
  const sp_nest *nest = e->nest;
  sp_line(e, "for (i64 chunk = first; chunk < last; chunk += %d) {", CHUNK);
  sp_line(e, "const i64 stop = least(chunk + %d, last);", CHUNK);
  for (int i = 0; i < nest->sinks.count * depth; i++) {
    const sp_sink *sink = nest->sinks.items[i / depth];
    if (is_in_pass(sink, pass) && has_total(sink))
      sp_line(e, "v%s sum%d_%d = splat_%s(%s);", type_name(sink), sink->number, i % depth,
              type_name(sink), identity(e, sink));
  }
  emit_vector_loop(e, pass, depth, "chunk", "stop");
  for (int i = 0; i < nest->sinks.count; i++) {
    const sp_sink *sink = nest->sinks.items[i];
    if (!is_in_pass(sink, pass) || !has_total(sink)) continue;
    for (int half = depth / 2, n = sink->number; half; half /= 2) {
      for (int j = 0; j < half; j++)
        sp_line(e, "sum%d_%d = %s_%s(sum%d_%d, sum%d_%d);", n, j, combiner(sink), type_name(sink),
                n, j, n, j + half);
    }
    add_to_total(e, sink, sp_format(e->p->arena, "sum%d_0", sink->number));
  }
  sp_line(e, "}");
}

static int element_count(sp_emitter *e) {
  return sp_slot_product(e->p, e->nest->extents, e->nest->rank);
}

static const char *streams_text(sp_emitter *e) {
  int full = 0;
  for (int i = 0; i < e->nest->accesses.count; i++) {
    const sp_access *access = e->nest->accesses.items[i];
    full += access->buffer && access->strides[0] && access->strides[e->nest->rank - 1];
  }
  return sp_size_text(e, op(e, PLAN_LESS, constant(e, STREAMING_ELEMENTS / sp_greatest(full, 1)),
                            element_count(e)));
}

static void emit_pass(sp_emitter *e, int pass) {
  const sp_nest *nest = e->nest;
  for (int i = 0; i < nest->sinks.count; i++) {
    if (is_in_pass(nest->sinks.items[i], pass) && nest->sinks.items[i]->job->kind == SP_JOB_ROW)
      declare_total(e, nest->sinks.items[i]);
  }
  open_lines(e);
  for (int i = 0; i < nest->sinks.count; i++) {
    const sp_sink *sink = nest->sinks.items[i];
    if (!is_in_pass(sink, pass) || !may_stream(e, sink)) continue;
    const char *is_large = streams_text(e);
    sp_line(e, "const int streams%d = %s > 0 && can_stream(%s);", sink->number, is_large,
            sp_address_text(e, sink->access, "first"));
  }
  int depth = accumulator_depth(nest, pass);
  if (depth) {
    emit_reducing_loop(e, pass, depth);
  } else {
    emit_vector_loop(e, pass, 0, "first", "last");
  }
  sp_line(e, "}");
}

static void emit_row(sp_emitter *e) {
  const sp_nest *nest = e->nest;
  for (int pass = 0; pass < nest->passes.count; pass++) {
    const sp_steps *before = &nest->passes.items[pass].before;
    for (int i = 0; i < before->count; i++) sp_emit_step(e, before->items[i], "LANES");
    if (pass + 1 < nest->passes.count) emit_pass(e, pass);
  }
  for (int i = 0; i < nest->sinks.count; i++) {
    const sp_sink *sink = nest->sinks.items[i];
    if (sink->job->kind == SP_JOB_TOTAL && sink->job->is_per_row) {
      add_to_total(e, sink, first_lanes_of(e, sink, "1"));
    } else if (sink->access && (sink->job->is_per_row || sink->job->kind == SP_JOB_ROW)) {
      sp_line(e, "%s(%s, 1, v%d, 1);", sp_helper(e, "store", sink->access->buffer->value->dtype),
              sp_address_text(e, sink->access, NULL), sink->result->id);
    }
  }
}

// Returns the slot of the bytes that they take.
static int declare_row_buffers(sp_emitter *e) {
  int bytes = 0, row = 0;
  for (int i = 0; i < e->nest->steps.count; i++) {
    const sp_step *step = e->nest->steps.items[i];
    if (!step->is_kept) continue;
    row = op(e, PLAN_MUL, e->tiling.lines, padded_length(e));
    sp_line(e, "%s *const kept%d = (%s *)(scratch + (i64)%d * %s);", sp_c_type(step->type),
            step->id, sp_c_type(step->type), bytes, sp_size_text(e, row));
    bytes += (int)sp_dtypes[step->type].size;
  }
  return op(e, PLAN_MUL, row, constant(e, bytes));
}

static void emit_task(sp_emitter *e, sp_allocation **partials) {
  const sp_nest *nest = e->nest;
  const sp_tiling *t = &e->tiling;
  const char *tiles = sp_size_text(e, t->tiles), *tile = sp_size_text(e, t->tile),
             *length = sp_size_text(e, t->length);
  const char *blocks = sp_size_text(e, t->blocks), *block_rows = sp_size_text(e, t->block_rows),
             *rows = sp_size_text(e, t->rows);
  sp_line(e, "const i64 first = task %% %s * %s, last = least(first + %s, %s);", tiles, tile, tile,
          length);
  sp_line(e, "const i64 top = task / %s %% %s * %s, bottom = least(top + %s, %s);", tiles, blocks,
          block_rows, block_rows, rows);
  emit_indices(e, sp_format(e->p->arena, "task / %s / %s", tiles, blocks), 0, nest->rows);
  for (int i = 0; i < nest->sinks.count; i++) {
    if (sp_reduces_to_blocks(nest->sinks.items[i]))
      partials[i] = start_part(e, nest->sinks.items[i]);
  }
  sp_line(e, "for (i64 row = top; row < bottom; row++) {");
  emit_indices(e, "row", nest->rows, nest->inner);
  emit_row(e);
  sp_line(e, "}");
  for (int i = 0; i < nest->sinks.count; i++) {
    const sp_sink *sink = nest->sinks.items[i];
    if (sink->job->kind == SP_JOB_TOTAL)
      sp_line(e, "*part%d = (%s)total%d;", sink->number, sp_c_type(sink->value->type),
              sink->number);
  }
}

void sp_plan_kernel(sp_planner *p, const sp_nest *nest) {
  sp_plan_size_limit(p, nest->extents, nest->rank, 1);
  sp_emitter emitter = {p,          nest, sp_begin_step(p), .head = {p->arena}, .body = {p->arena},
                        .indent = 1},
             *e = &emitter;
  sp_allocation **partials = SP_NEW(p->arena, sp_allocation *, nest->sinks.count);
  plan_tiling(e);
  sp_write(&e->head, "  (void)p, (void)s, (void)scratch;\n");
  int scratch = declare_row_buffers(e);
  for (int i = 0; i < nest->once.count; i++) sp_emit_step(e, nest->once.items[i], "LANES");
  sp_line(e, "for (i64 task = begin; task < end; task++) {");
  emit_task(e, partials);
  sp_line(e, "}");
  bool streams = false;
  for (int i = 0; i < nest->sinks.count; i++) streams |= may_stream(e, nest->sinks.items[i]);
  if (streams) sp_line(e, "if (%s) finish_streams();", streams_text(e));
  sp_write(&e->head, e->body.bytes);
  const sp_tiling *t = &e->tiling;
  int work = op(e, PLAN_MUL, sp_slot_ceiling(p, element_count(e), constant(e, 8)),
                constant(e, nest->cost));
  sp_end_step(&e->step, sp_function_number(p, (sp_plan_function){.source = e->head.bytes}),
              op(e, PLAN_MUL, op(e, PLAN_MUL, t->groups, t->blocks), t->tiles), work, scratch);
  for (int i = 0; i < nest->sinks.count; i++) {
    const sp_sink *sink = nest->sinks.items[i];
    if (partials[i])
      sp_plan_combine(p, sink, partials[i], t->groups, part_count(e, sink), part_width(e, sink));
  }
}
