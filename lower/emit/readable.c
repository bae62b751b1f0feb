// What `symprim lower` prints: the fused kernels as loops for a person to read.
#include <string.h>

#include "lower/lower.h"
#include "prim/formats/text/text.h"
#include "symprim/lower.h"

typedef struct {
  const sp_function *source;
  sp_function *f;
  sp_lowering lowering;
  sp_printer printer;
  sp_text *text;
  const sp_nest *nest;
  char *result;
} listing;

static void write_buffer(listing *l, const sp_buffer *buffer) {
  const char *name = l->printer.names[buffer->value->id];
  if (buffer->place == SP_IN_RESULT) sp_writef(l->text, "result%d", buffer->index);
  if (buffer->place != SP_IN_RESULT)
    sp_writef(l->text, "%%%s",
              !name                                                   ? "constant"
              : sp_is_word(name) || !name[strspn(name, "0123456789")] ? name
                                                                      : "...");
}

static void write_factor(listing *l, sp_dim dim) {
  bool is_plain = dim->symbol || sp_is_constant(dim) || dim->kind == SP_DIM_MUL;
  sp_writef(l->text, is_plain ? "%s" : "(%s)", sp_dim_string(l->text->arena, dim));
}

static void write_access(listing *l, const sp_access *access) {
  int terms = 0;
  if (access->buffer) write_buffer(l, access->buffer);
  sp_write(l->text, access->buffer ? "[" : "");
  for (int loop = 0; loop < l->nest->rank; loop++) {
    if (!access->strides[loop]) continue;
    sp_writef(l->text, "%si%d%s", terms++ ? " + " : "", loop,
              sp_dim_is(access->strides[loop], 1) ? "" : " * ");
    if (!sp_dim_is(access->strides[loop], 1)) write_factor(l, access->strides[loop]);
  }
  if (access->offset || !terms)
    sp_writef(l->text, "%s%s", terms ? " + " : "",
              access->offset ? sp_dim_string(l->text->arena, access->offset) : "0");
  sp_write(l->text, access->buffer ? "]" : "");
}

static bool is_written_in_place(const sp_step *step) {
  return step->sink || step->formula->kind == SP_FORMULA_NUMBER;
}

static void write_operand(listing *l, const sp_step *step) {
  if (step->formula && step->formula->kind == SP_FORMULA_NUMBER) {
    sp_write_number(l->text, step->type, step->formula->number);
  } else {
    sp_writef(l->text, "v%d", step->id);
  }
}

static void write_formula(listing *l, const sp_step *step) {
  const sp_formula *formula = step->formula;
  if (step->access) write_access(l, step->access);
  if (formula->kind == SP_FORMULA_SIZE) sp_write_dim(l->text, formula->size);
  if (formula->kind == SP_FORMULA_GATHER)
    sp_writef(l->text, " at index v%d", step->operands[0]->id);
  if (formula->kind != SP_FORMULA_OP) return;
  sp_writef(l->text, "%s(", formula->op);
  for (int i = 0; i < 3 && step->operands[i]; i++) {
    if (i) sp_write(l->text, ", ");
    write_operand(l, step->operands[i]);
  }
  sp_write(l->text, ")");
}

static void write_steps(listing *l, const sp_steps *steps, int pass, int indent) {
  for (int i = 0; i < steps->count; i++) {
    const sp_step *step = steps->items[i];
    if (is_written_in_place(step) || (step->is_kept && pass > step->kept_in)) continue;
    sp_writef(l->text, "%*sv%d = ", indent, "", step->id);
    write_formula(l, step);
    sp_write(l->text, step->is_kept && pass == step->kept_in ? "  # kept for the row\n" : "\n");
  }
}

static void write_sink(listing *l, const sp_sink *sink, bool stores_result, int indent) {
  sp_writef(l->text, "%*s", indent, "");
  if (sink->job->kind == SP_JOB_ROW && !stores_result) {
    write_operand(l, sink->result);
  } else {
    write_access(l, sink->access);
  }
  sp_write(l->text, stores_result || sink->job->kind == SP_JOB_STORE ? " = "
                    : sp_is_maximum(sink)                            ? " max= "
                                                                     : " += ");
  write_operand(l, stores_result ? sink->result : sink->value);
  sp_write(l->text, "\n");
}

static int write_loops(listing *l, int first, int end, int indent) {
  for (int loop = first; loop < end; loop++, indent += 2) {
    sp_writef(l->text, "%*sfor i%d < %s:\n", indent, "", loop,
              sp_dim_string(l->text->arena, l->nest->extents[loop]));
  }
  return indent;
}

static void write_nest(listing *l, const sp_nest *nest) {
  l->nest = nest;
  write_steps(l, &nest->once, 0, 2);
  int row = write_loops(l, 0, nest->inner, 2);
  for (int pass = 0; pass < nest->passes.count; pass++) {
    bool is_last = pass + 1 == nest->passes.count;
    write_steps(l, &nest->passes.items[pass].before, pass, row);
    int indent = is_last ? row : write_loops(l, nest->inner, nest->rank, row);
    write_steps(l, &nest->passes.items[pass].body, pass, indent);
    for (int i = 0; i < nest->sinks.count; i++) {
      const sp_sink *sink = nest->sinks.items[i];
      if (sink->pass == pass) write_sink(l, sink, false, indent);
      if (is_last && sink->job->kind == SP_JOB_ROW && sink->access)
        write_sink(l, sink, true, indent);
    }
  }
}

static void write_core(listing *l, const sp_job *job) {
  sp_write(l->text, job->computes ? "call " : job->node->results.count ? "count " : "");
  for (int i = 0; job->computes && i < job->node->results.count; i++) {
    write_buffer(l, sp_plan_of(&l->lowering, job->node->results.items[i])->view->region->buffer);
    sp_write(l->text, i + 1 < job->node->results.count ? ", " : " = ");
  }
  sp_print_node(&l->printer, job->node);
  sp_write(l->text, "\n");
}

static void list(sp_arena *arena, void *data) {
  listing *l = data;
  l->f = sp_widen_narrow_ops(sp_decompose_to_run(l->source));
  sp_fuse_function(&l->lowering, arena, l->f);
  l->printer = sp_start_printer(arena, l->f);
  l->text = &l->printer.text;
  for (int i = 0, kernels = 0; i < l->lowering.groups.count; i++) {
    const sp_group *group = l->lowering.groups.items[i];
    if (group->nest && !group->nest->sinks.count) continue;
    if (i) sp_write(l->text, "\n");
    if (i && group->stage != l->lowering.groups.items[i - 1]->stage)
      sp_writef(l->text, "# stage %d\n", group->stage);
    if (group->nest) sp_writef(l->text, "kernel %d:\n", kernels++);
    if (group->nest) write_nest(l, group->nest);
    if (!group->nest) write_core(l, group->jobs.items[0]);
  }
  l->result = sp_text_export(l->text);
}

char *sp_lower_text(const sp_function *function) {
  if (!function) return NULL;
  listing l = {.source = function};
  sp_public_work(function->context, list, &l);
  sp_function_free(l.f);
  return l.result;
}
