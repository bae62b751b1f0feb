#include "prim/formats/dot/dot.h"

enum { LONGEST_LABEL = 72 };

static void write_label(sp_text *text, const char *label) {
  sp_write(text, "label=\"");
  for (int count = 0; *label; count++) {
    const char *at = label;
    int length = sp_printable_length(at);
    label += length ? length : 1;
    if (count == LONGEST_LABEL) {
      sp_write(text, "...");
      break;
    }
    if (*at == '"' || *at == '\\') sp_write(text, "\\");
    if (*at == '&') {
      sp_write(text, "&amp;");
    } else if (length) {
      sp_write_bytes(text, at, (size_t)length);
    } else {
      sp_write(text, (unsigned char)*at < ' ' ? " " : "?");
    }
  }
  sp_write(text, "\"");
}

static void write_box(sp_text *text, char kind, int id, const char *label, const char *style) {
  sp_writef(text, "  %c%d [", kind, id);
  write_label(text, label);
  sp_writef(text, "%s];\n", style);
}

static void write_edge(sp_printer *p, sp_value from, char kind, int id, const char *style) {
  if (!p->names[from->id]) return;  // It is written in place, as a number.
  sp_type type = sp_type_of(from);
  sp_writef(&p->text, "  v%d -> %c%d [", from->node ? from->node->results.items[0]->id : from->id,
            kind, id);
  write_label(&p->text, sp_format(p->text.arena, " %%%s: %s", p->names[from->id],
                                  sp_type_string(p->text.arena, &type)));
  sp_writef(&p->text, "%s];\n", style);
}

static char kind_of(const sp_node *node) { return node->results.count ? 'v' : 's'; }
static int id_of(const sp_node *node, int position) {
  return node->results.count ? node->results.items[0]->id : position;
}

static bool is_drawn(const sp_printer *p, const sp_node *node) {
  return !sp_is_op(node, "constant") || p->names[node->results.items[0]->id];
}

static void write_nodes(sp_printer *p, sp_nodes nodes) {
  const sp_origin *open = NULL;
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    if (!is_drawn(p, node)) continue;
    if (open && (open->line != node->origin.line || !sp_same_text(open->op, node->origin.op))) {
      sp_write(&p->text, "  }\n");
      open = NULL;
    }
    if (!open && sp_came_from_composite(node)) {
      open = &node->origin;
      sp_writef(&p->text, "  subgraph cluster_%d { style=filled; color=\"#eef2f8\"; labeljust=l; ",
                i);
      write_label(&p->text, sp_format(p->text.arena, "%s, line %d", open->op, open->line));
      sp_write(&p->text, ";\n");
    }
    sp_printer line = *p;
    line.text = (sp_text){p->text.arena};
    sp_print_node(&line, node);
    write_box(&p->text, kind_of(node), id_of(node, i), line.text.bytes,
              node->results.count ? "" : ", shape=note");
  }
  if (open) sp_write(&p->text, "  }\n");
}

void sp_print_dot(sp_printer *p) {
  const sp_function *f = p->function;
  sp_nodes nodes = sp_live_nodes(f);
  sp_write(&p->text,
           "digraph {\n  graph [fontname=Helvetica];\n  edge [fontname=Helvetica, fontsize=10];\n"
           "  node [fontname=Helvetica, fontsize=11, shape=box, style=filled, fillcolor=white];\n");
  for (int i = 0; i < f->parameters.count; i++) {
    int id = f->parameters.items[i]->id;
    write_box(&p->text, 'v', id, sp_format(p->text.arena, "%%%s", p->names[id]), ", shape=ellipse");
  }
  write_nodes(p, nodes);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    for (int j = 0; j < node->operands.count; j++)
      write_edge(p, node->operands.items[j], kind_of(node), id_of(node, i), "");
    for (int j = 0; j < node->carriers.count; j++)
      write_edge(p, node->carriers.items[j].value, 'v', id_of(node, i), ", style=dashed");
  }
  for (int i = 0; i < f->results.count; i++) {
    write_box(&p->text, 'r', i, sp_format(p->text.arena, "result %d", i), ", shape=ellipse");
    write_edge(p, f->results.items[i], 'r', i, "");
  }
  sp_write(&p->text, "}\n");
}
