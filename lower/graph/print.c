// The index graph as text, for `symprim lower --after`.
#include "lower/graph/control.h"

const char *sp_def_name(sp_arena *arena, const sp_def *def) {
  const char *name = def->value ? def->value->name : NULL;
  if (!name) return sp_format(arena, "$%d", def->id);
  sp_text text = {arena};
  sp_write(&text, "%");
  if (sp_is_word(name)) {
    sp_write(&text, name);
  } else {
    sp_write_quoted(&text, name);
  }
  // Several defs may stand for one value, as when a chain computes it again.
  if (def->kind != SP_DEF_INPUT && def->kind != SP_DEF_CONSTANT) sp_writef(&text, "$%d", def->id);
  return text.bytes;
}

void sp_write_domain(sp_text *text, const sp_domain *domain) {
  sp_write(text, "[");
  for (int loop = 0; loop < domain->rank; loop++) {
    if (loop) sp_write(text, ", ");
    sp_write_dim(text, domain->extents[loop]);
  }
  sp_write(text, "]");
}

void sp_write_affine(sp_text *text, const sp_affine *affine) {
  int terms = 0;
  for (int loop = 0; loop < SP_MAX_LOOPS; loop++) {
    sp_dim step = affine->steps[loop];
    if (!step) continue;
    sp_writef(text, "%si%d", terms++ ? " + " : "", loop);
    bool is_plain = step->symbol || sp_is_constant(step) || step->kind == SP_DIM_MUL;
    if (!sp_dim_is(step, 1))
      sp_writef(text, is_plain ? " * %s" : " * (%s)", sp_dim_string(text->arena, step));
  }
  if (terms && affine->offset) sp_write(text, " + ");
  if (affine->offset) sp_write_dim(text, affine->offset);
  if (!terms && !affine->offset) sp_write(text, "0");
}

static void write_index(sp_text *text, const sp_affine *const *index, int64_t rank) {
  sp_write(text, "[");
  for (int axis = 0; axis < rank; axis++) {
    if (axis) sp_write(text, ", ");
    sp_write_affine(text, index[axis]);
  }
  sp_write(text, "]");
}

void sp_write_view(sp_text *text, sp_view view) {
  if (view.def->kind == SP_DEF_NUMBER) {
    sp_write_number(text, view.def->dtype, view.def->number);
  } else if (view.def->kind == SP_DEF_SIZE) {
    sp_write_dim(text, view.def->size);
  } else if (view.def->kind == SP_DEF_IOTA) {
    sp_write_affine(text, view.index[0]);
  } else {
    sp_write(text, sp_def_name(text->arena, view.def));
    write_index(text, view.index, view.def->shape->rank);
  }
}

const char *sp_operation_name(const sp_def *def) {
  switch (def->kind) {
    case SP_DEF_INPUT: return def->control ? "output" : "input";
    case SP_DEF_CONSTANT: return def->constant.data ? "constant" : "hoisted";
    case SP_DEF_NUMBER:
    case SP_DEF_SIZE:
    case SP_DEF_IOTA: return NULL;
    case SP_DEF_MAP:
    case SP_DEF_REDUCE:
    case SP_DEF_SCAN: return sp_primitives[def->op].name;
    case SP_DEF_CONTRACT: return def->method == SP_BY_WINOGRAD ? "winograd" : "contract";
    case SP_DEF_GATHER: return "gather";
    case SP_DEF_ASSEMBLE: return "assemble";
    case SP_DEF_FOLD: return "fold";
    case SP_DEF_SCATTER:
      if (def->op == SP_OP_ADD) return "scatter_add";
      if (def->op == SP_NOT_PRIMITIVE) return "scatter";
      return def->op == SP_OP_MAXIMUM ? "scatter_max" : "scatter_min";
    case SP_DEF_SORT: return "sort";
    case SP_DEF_NONZERO: return "nonzero";
    case SP_DEF_OUTPUT: return "output";
    case SP_DEF_CALL: return def->source->op->spec.name;
    case SP_DEF_COUNT_NONZERO: return "count_nonzero";
    case SP_DEF_READ_SIZE: return "read_size";
    case SP_DEF_CHECK_RANGE: return "check_range";
  }
  return NULL;
}

static void write_pieces(sp_text *text, const sp_def *def) {
  static const char *const modes[] = {
      [SP_PIECE_SETS] = "=", [SP_PIECE_FILLS] = "is otherwise", [SP_PIECE_ADDS] = "+="};
  for (int i = 0; i < def->pieces.count; i++) {
    sp_write(text, "  over ");
    sp_write_domain(text, def->operands.items[i].domain);
    sp_write(text, ": ");
    write_index(text, def->pieces.items[i].index, def->shape->rank);
    sp_writef(text, " %s ", modes[def->pieces.items[i].mode]);
    sp_write_view(text, def->operands.items[i]);
    sp_write(text, "\n");
  }
}

void sp_write_operand_loops(sp_text *text, const sp_def *def) {
  for (int i = 0; def->kind == SP_DEF_CALL && def->control && i < def->control->count; i++)
    sp_writef(text, " %s body %d", i ? "or" : "with", def->control->bodies[i].number);
  if (!def->operands.count || def->kind == SP_DEF_MAP || def->control) return;
  sp_write(text, " over ");
  sp_write_domain(text, def->operands.items[def->kind == SP_DEF_SCATTER].domain);
  const bool has_axis = def->kind >= SP_DEF_SCATTER && def->kind <= SP_DEF_SORT;
  const sp_axes along = has_axis ? SP_AXIS(def->axis) : def->reduced;
  for (int loop = 0, listed = 0; loop < SP_MAX_LOOPS; loop++) {
    if (along & SP_AXIS(loop)) sp_writef(text, listed++ ? ", i%d" : " along i%d", loop);
  }
}

static void write_operands(sp_text *text, const sp_def *def) {
  for (int i = 0; i < def->operands.count; i++) {
    sp_write(text, i ? ", " : "(");
    sp_write_view(text, def->operands.items[i]);
  }
  if (def->operands.count) sp_write(text, ")");
  sp_write_operand_loops(text, def);
}

static void write_def(sp_text *text, const sp_def *def) {
  sp_write(text, sp_def_name(text->arena, def));
  if (sp_has_elements(def)) {
    sp_writef(text, ": %s", sp_dtypes[def->dtype].name);
    sp_write_domain(text, def->shape);
  }
  sp_writef(text, " = %s", sp_operation_name(def));
  if (!def->pieces.count) write_operands(text, def);
  if (def->source && def->source->origin.line)
    sp_writef(text, "  # line %d", def->source->origin.line);
  sp_write(text, def->chain ? ", in a chain\n" : "\n");
  write_pieces(text, def);
}

void sp_print_graph(sp_text *text, const sp_graph *g) {
  for (int i = 0, stage = 0; i < g->defs.count; i++) {
    const sp_def *def = g->defs.items[i];
    if (def->stage != stage) sp_writef(text, "# stage %d\n", stage = def->stage);
    if (sp_operation_name(def)) write_def(text, def);
  }
  for (int i = 0; i < g->results.count; i++) {
    sp_writef(text, "result %d over ", i);
    sp_write_domain(text, g->results.items[i].domain);
    sp_write(text, " = ");
    sp_write_view(text, g->results.items[i]);
    sp_write(text, "\n");
  }
}
