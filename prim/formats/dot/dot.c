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

// One function's part of the picture. The names of its boxes start with `prefix`.
typedef struct {
  sp_printer printer;
  sp_text *text;
  const char *prefix;
  const sp_table *prefixes;  // Of all bodies.
} drawing;

static void write_box(const drawing *d, char kind, int id, const char *label, const char *style) {
  sp_writef(d->text, "  %s%c%d [", d->prefix, kind, id);
  write_label(d->text, label);
  sp_writef(d->text, "%s];\n", style);
}

static void write_edge(const drawing *d, sp_value from, char kind, int id, const char *style) {
  const char *name = d->printer.names[from->id];
  if (!name) return;  // It is written in place, as a number.
  sp_type type = sp_type_of(from);
  sp_writef(d->text, "  %sv%d -> %s%c%d [", d->prefix,
            from->node ? from->node->results.items[0]->id : from->id, d->prefix, kind, id);
  write_label(d->text,
              sp_format(d->text->arena, " %%%s: %s", name, sp_type_string(d->text->arena, &type)));
  sp_writef(d->text, "%s];\n", style);
}

static char kind_of(const sp_node *node) { return node->results.count ? 'v' : 's'; }
static int id_of(const sp_node *node, int position) {
  return node->results.count ? node->results.items[0]->id : position;
}

static bool is_drawn(const sp_printer *p, const sp_node *node) {
  return !sp_is_op(node, "constant") || p->names[node->results.items[0]->id];
}

static void write_nodes(const drawing *d, sp_nodes nodes) {
  const sp_origin *open = NULL;
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    if (!is_drawn(&d->printer, node)) continue;
    if (open && (open->line != node->origin.line || !sp_same_text(open->op, node->origin.op))) {
      sp_write(d->text, "  }\n");
      open = NULL;
    }
    if (!open && sp_came_from_composite(node)) {
      open = &node->origin;
      sp_writef(d->text, "  subgraph cluster_%s%d { style=filled; color=\"#eef2f8\"; labeljust=l; ",
                d->prefix, i);
      write_label(d->text, sp_format(d->text->arena, "%s, line %d", open->op, open->line));
      sp_write(d->text, ";\n");
    }
    sp_printer line = d->printer;
    line.text = (sp_text){d->text->arena};
    sp_print_node(&line, node);
    write_box(d, kind_of(node), id_of(node, i), line.text.bytes,
              node->results.count ? "" : ", shape=note");
  }
  if (open) sp_write(d->text, "  }\n");
}

static void write_function(const drawing *d) {
  const sp_function *f = d->printer.function;
  sp_arena *arena = d->text->arena;
  sp_nodes nodes = sp_live_nodes(f);
  for (int i = 0; i < f->parameters.count; i++) {
    int id = f->parameters.items[i]->id;
    write_box(d, 'v', id, sp_format(arena, "%%%s", d->printer.names[id]), ", shape=ellipse");
  }
  write_nodes(d, nodes);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    for (int j = 0; j < node->operands.count; j++)
      write_edge(d, node->operands.items[j], kind_of(node), id_of(node, i), "");
    for (int j = 0; j < node->carriers.count; j++)
      write_edge(d, node->carriers.items[j].value, 'v', id_of(node, i), ", style=dashed");
  }
  for (int i = 0; i < f->results.count; i++) {
    write_box(d, 'r', i, sp_format(arena, "result %d", i), ", shape=ellipse");
    write_edge(d, f->results.items[i], 'r', i, "");
  }
}

// These stand outside every frame, since an edge would pull both of its ends into one.
static void write_edges_from_bodies(const drawing *d) {
  sp_nodes nodes = sp_live_nodes(d->printer.function);
  for (int i = 0; i < nodes.count; i++) {
    sp_bodies bodies = sp_bodies_of(nodes.items[i]);
    for (int j = 0; j < bodies.count; j++) {
      const char *body = sp_map_get_for(d->prefixes, bodies.items[j]);
      sp_writef(d->text, "  %sr0 -> %sv%d [style=dotted, ltail=cluster_%s];\n", body, d->prefix,
                id_of(nodes.items[i], i), body);
    }
  }
}

void sp_print_dot(sp_printer *p) {
  sp_arena *arena = p->text.arena;
  sp_write(&p->text,
           "digraph {\n  graph [fontname=Helvetica];\n  edge [fontname=Helvetica, fontsize=10];\n"
           "  node [fontname=Helvetica, fontsize=11, shape=box, style=filled, fillcolor=white];\n");
  if (p->bodies.count) sp_write(&p->text, "  compound=true;\n");
  sp_table prefixes = {0};
  for (int i = 0; i < p->bodies.count; i++) {
    const sp_function *body = p->bodies.items[i];
    const drawing d = {sp_start_body_printer(p, body), &p->text, sp_format(arena, "b%d_", i),
                       &prefixes};
    sp_map_set_for(arena, &prefixes, body, d.prefix);
    sp_writef(&p->text, "  subgraph cluster_%s { style=rounded; labeljust=l; ", d.prefix);
    write_label(&p->text, sp_format(arena, "@%s", (char *)sp_map_get_for(&p->body_names, body)));
    sp_write(&p->text, ";\n");
    write_function(&d);
    sp_write(&p->text, "  }\n");
    write_edges_from_bodies(&d);
  }
  const drawing entry = {*p, &p->text, "", &prefixes};
  write_function(&entry);
  write_edges_from_bodies(&entry);
  sp_write(&p->text, "}\n");
}
