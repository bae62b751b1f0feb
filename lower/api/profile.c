// Times each launch of a program, for a table and for a trace in Chrome's JSON format.
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "lower/api/program.h"

enum { MOST_EVENTS = 1 << 20, MOST_SOURCE_BYTES = 120 };

typedef struct {
  int launch;
  double start, end;
} event;

// Launches on the run's own thread nest, so one start for each is enough.
struct sp_profile {
  const sp_program *program;
  int input_count, runs;
  const sp_tensor *inputs;
  const char *trace_path;
  sp_tensor *results;
  double *starts, *totals;  // In seconds, for each launch.
  int64_t *calls;
  event *events;
  int event_count, most_events;
  i64 *slots;
  char *table;
};

static double now(void) {
  struct timespec clock;
  clock_gettime(CLOCK_MONOTONIC, &clock);
  return (double)clock.tv_sec + (double)clock.tv_nsec * 1e-9;
}

void sp_profile_launch(sp_profile *p, int launch, bool is_done) {
  if (!is_done) {
    p->starts[launch] = now();
    return;
  }
  const double end = now();
  p->totals[launch] += end - p->starts[launch];
  p->calls[launch]++;
  if (p->event_count < p->most_events)
    p->events[p->event_count++] = (event){launch, p->starts[launch], end};
}

void sp_profile_sizes(sp_profile *p, const i64 *slots) {
  const sp_executable *e = p->program->executable;
  memcpy(p->slots, e->plan.slots, (size_t)e->all_slots * sizeof *slots);
  memcpy(p->slots, slots, (size_t)e->plan.slot_count * sizeof *slots);
  for (int at = e->plan.instruction_count; at < e->all_instructions; at++) {
    const sp_plan_instruction *i = &e->plan.instructions[at];
    p->slots[i->result] = sp_plan_compute(i->op, p->slots[i->a], p->slots[i->b]);
  }
}

// ---- The table

typedef struct {
  int launch;
  double seconds;  // For one run.
} row;

static int slowest_first(const void *first, const void *second) {
  const row *a = first, *b = second;
  return a->seconds != b->seconds ? (a->seconds < b->seconds) - (a->seconds > b->seconds)
                                  : a->launch - b->launch;
}

static const char *shape_of(sp_arena *arena, const sp_profile *p, const sp_launch_note *note) {
  sp_text text = {arena};
  for (int i = 0; i < note->extents.count; i++)
    sp_writef(&text, "%s%lld", i ? "x" : "",
              (long long)p->slots[p->program->executable->plan.words[note->extents.first + i]]);
  return text.length ? text.bytes : "1";
}

static void write_fixed(sp_text *text, int width, int decimals, double value) {
  const long long scale = decimals == 3 ? 1000 : 10,
                  scaled = (long long)(value * (double)scale + 0.5);
  sp_writef(text, "%*lld.%0*lld", width ? width - decimals - 1 : 0, scaled / scale, decimals,
            scaled % scale);
}

static bool is_routine(const sp_profile *p, int launch, sp_routine_kind routine) {
  return launch >= 0 && p->program->executable->plan.launches[launch].routine == (i32)routine;
}

static bool has_members(const sp_profile *p, int launch) {
  return is_routine(p, launch, ROUTINE_CHAIN) || is_routine(p, launch, ROUTINE_CASCADE);
}

typedef struct {
  double operations, bytes;
} work;

// In one run. A launch whose sizes change from trip to trip is counted at its last ones.
static work work_of(const sp_profile *p, int launch) {
  const sp_launch_note *notes = p->program->executable->notes, *note = &notes[launch];
  const int counted = has_members(p, note->parent) ? note->parent : launch;
  const double calls = (double)p->calls[counted] / p->runs;
  if (!is_routine(p, launch, ROUTINE_CONTROL))
    return (work){calls * (double)sp_greatest(p->slots[note->operations], 0),
                  calls * (double)sp_greatest(p->slots[note->bytes], 0)};
  work sum = {0};
  for (int i = 0; i < launch; i++) {
    const work part = notes[i].parent == launch ? work_of(p, i) : (work){0};
    sum = (work){sum.operations + part.operations, sum.bytes + part.bytes};
  }
  return sum;
}

static void write_row(sp_text *text, const sp_profile *p, row r, double whole, int depth) {
  const sp_launch_note *note = &p->program->executable->notes[r.launch];
  const work done = work_of(p, r.launch);
  const double seconds = r.seconds > 0 ? r.seconds : 1;
  size_t shown = strlen(note->sources);
  if (shown > MOST_SOURCE_BYTES) {
    for (shown = MOST_SOURCE_BYTES; (note->sources[shown] & 0xc0) == 0x80;) shown--;
  }
  write_fixed(text, 10, 3, r.seconds * 1e3);
  write_fixed(text, 7, 1, 100 * r.seconds / whole);
  write_fixed(text, 9, 1, done.operations / seconds * 1e-9);
  write_fixed(text, 8, 1, done.bytes / seconds * 1e-9);
  const char *name = sp_format(text->arena, "%*s%s %d", 2 * depth, "", note->kind, note->number);
  sp_writef(text, "  %-16s %-20s %.*s%s\n", name, shape_of(text->arena, p, note), (int)shown,
            note->sources, note->sources[shown] ? "..." : "");
}

// Only one thread's part of a chain or a cascade is timed, so its members divide its time as they
// did there.
static void write_members(sp_text *text, const sp_profile *p, row chain, double whole, int depth) {
  const sp_launch_note *notes = p->program->executable->notes;
  double timed = 0;
  int first = chain.launch;
  while (first > 0 && notes[first - 1].parent == chain.launch) timed += p->totals[--first];
  for (int i = first; i < chain.launch; i++)
    write_row(text, p, (row){i, timed > 0 ? chain.seconds * p->totals[i] / timed : 0}, whole,
              depth);
}

// The launches of the program, or those that ran in the bodies of `parent`.
static void write_rows(sp_text *text, const sp_profile *p, int parent, double whole, int depth) {
  const sp_executable *e = p->program->executable;
  SP_ARRAY(row) rows = {0};
  for (int i = 0; i < e->launch_count; i++) {
    if (e->notes[i].parent == parent && p->calls[i])
      SP_PUSH(text->arena, &rows, (row){i, p->totals[i] / p->runs});
  }
  if (rows.count) qsort(rows.items, (size_t)rows.count, sizeof *rows.items, slowest_first);
  for (int i = 0; i < rows.count; i++) {
    const row r = rows.items[i];
    write_row(text, p, r, whole, depth);
    if (has_members(p, r.launch)) write_members(text, p, r, whole, depth + 1);
    if (is_routine(p, r.launch, ROUTINE_CONTROL)) write_rows(text, p, r.launch, whole, depth + 1);
  }
}

static char *make_table(sp_arena *arena, const sp_profile *p, double whole) {
  const sp_executable *e = p->program->executable;
  sp_text text = {arena};
  write_fixed(&text, 0, 3, whole * 1e3);
  sp_writef(&text, " ms a run, over %d runs, with %d threads and %s vectors\n", p->runs,
            p->program->workers, sp_extensions[e->code.extension].name);
  sp_writef(&text, "%10s%7s%9s%8s  %-16s %-20s %s\n", "ms", "%", "GFLOP/s", "GB/s", "launch",
            "shape", "source");
  write_rows(&text, p, -1, whole, 0);
  return sp_text_export(&text);
}

// ---- The trace

static void write_json_string(sp_text *text, const char *string) {
  sp_write(text, "\"");
  for (const unsigned char *at = (const unsigned char *)string; *at; at++)
    sp_writef(text, *at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
  sp_write(text, "\"");
}

static void save_trace(sp_arena *arena, const sp_profile *p, double origin) {
  sp_text text = {arena};
  sp_write(&text, "{\"traceEvents\": [");
  for (int i = 0; i < p->event_count; i++) {
    const event *e = &p->events[i];
    const sp_launch_note *note = &p->program->executable->notes[e->launch];
    sp_writef(&text, "%s\n{\"ph\": \"X\", \"pid\": 1, \"tid\": 1, \"ts\": ", i ? "," : "");
    write_fixed(&text, 0, 3, (e->start - origin) * 1e6);
    sp_write(&text, ", \"dur\": ");
    write_fixed(&text, 0, 3, (e->end - e->start) * 1e6);
    sp_write(&text, ", \"name\": ");
    write_json_string(&text, sp_format(arena, "%s %d", note->kind, note->number));
    sp_writef(&text, ", \"args\": {\"shape\": \"%s\", \"source\": ", shape_of(arena, p, note));
    write_json_string(&text, note->sources);
    sp_write(&text, "}}");
  }
  sp_write(&text, "\n]}\n");
  sp_write_file(arena, p->trace_path, &(sp_bytes){text.bytes, text.length}, 1);
}

// ---- Running

// Results keep their buffers from run to run.
static void run_once(sp_context *context, sp_profile *p) {
  sp_error error;
  if (sp_run_profiled(p->program, p->input_count, p->inputs, p->results, p, &error) == SP_OK)
    return;
  context->raised = error;
  sp_fail_again(context);
}

static void profile(sp_arena *arena, void *data) {
  sp_profile *p = data;
  const sp_executable *e = p->program->executable;
  if (!e)
    sp_fail(arena->context, SP_ERROR_UNSUPPORTED,
            "the reference evaluator has no kernels to profile");
  if (p->runs < 1) sp_fail(arena->context, SP_ERROR_INVALID, "a profile needs at least one run");
  p->results = sp_allocate(arena->context, (size_t)e->plan.result_count * sizeof *p->results);
  memset(p->results, 0, (size_t)e->plan.result_count * sizeof *p->results);
  p->starts = SP_NEW(arena, double, e->launch_count);
  p->totals = SP_NEW(arena, double, e->launch_count);
  p->calls = SP_NEW(arena, int64_t, e->launch_count);
  p->slots = SP_NEW(arena, i64, e->all_slots);
  run_once(arena->context, p);  // It warms the caches, the workspace and the threads.
  memset(p->totals, 0, (size_t)e->launch_count * sizeof *p->totals);
  memset(p->calls, 0, (size_t)e->launch_count * sizeof *p->calls);
  p->most_events = p->trace_path ? MOST_EVENTS : 0;
  p->events = SP_NEW(arena, event, p->most_events);
  const double origin = now();
  for (int run = 0; run < p->runs; run++) run_once(arena->context, p);
  const double whole = (now() - origin) / p->runs;
  if (p->trace_path) save_trace(arena, p, origin);
  p->table = make_table(arena, p, whole);
}

char *sp_program_profile(const sp_program *program, int input_count, const sp_tensor *inputs,
                         int runs, const char *trace_path) {
  if (!program) return NULL;
  sp_profile p = {.program = program,
                  .input_count = input_count,
                  .inputs = inputs,
                  .runs = runs,
                  .trace_path = trace_path};
  sp_public_work(program->context, profile, &p);
  for (int i = 0; p.results && i < program->executable->plan.result_count; i++) {
    if (!program->donors || program->donors[i] < 0) sp_tensor_free(program->context, &p.results[i]);
  }
  sp_release(program->context, p.results);
  return p.table;
}
