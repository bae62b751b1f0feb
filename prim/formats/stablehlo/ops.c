// The syntax of MLIR: names, types, strings, locations, ops and regions.
#include <string.h>

#include "prim/formats/stablehlo/writer.h"

static const char *element_text(sp_arena *arena, sp_dtype dtype) {
  if (dtype == SP_BOOL) return "i1";
  if (sp_is_unsigned(dtype)) return sp_format(arena, "ui%d", sp_dtypes[dtype].bits);
  return sp_dtypes[dtype].name;
}

const char *sp_hlo_type_text(sp_arena *arena, sp_type type) {
  sp_text text = {arena};
  sp_write(&text, "tensor<");
  for (int axis = 0; axis < type.shape.rank; axis++) {
    sp_dim dim = type.shape.dims[axis];
    if (sp_is_constant(dim)) {
      sp_writef(&text, "%lldx", (long long)dim->constant);
    } else {
      sp_write(&text, "?x");
    }
  }
  sp_writef(&text, "%s>", element_text(arena, type.dtype));
  return text.bytes;
}

// An escape in MLIR is a backslash and two hex digits.
const char *sp_hlo_string(sp_arena *arena, const char *text) {
  sp_text quoted = {arena};
  sp_write(&quoted, "\"");
  for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
    bool is_plain = *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\';
    sp_writef(&quoted, is_plain ? "%c" : "\\%02X", *at);
  }
  sp_write(&quoted, "\"");
  return quoted.bytes;
}

const char *sp_hlo_axes_text(sp_arena *arena, sp_axes axes) {
  sp_text text = {arena};
  for (; axes; axes &= axes - 1)
    sp_writef(&text, "%s%d", text.length ? ", " : "", __builtin_ctz(axes));
  return sp_text_string(&text);
}

// The op that the user wrote, at its line in the file or place that the line counts in.
static const char *location_text(const sp_hlo_writer *w, const sp_origin *origin) {
  if (!origin->op) return "unknown";
  const char *place = strstr(origin->op, " '");
  if (place && !sp_ends_with(place + 2, "'")) place = NULL;
  const char *op = sp_hlo_string(
      w->arena,
      place ? sp_arena_text(w->arena, origin->op, (size_t)(place - origin->op)) : origin->op);
  if (!origin->line && !place) return op;
  bool is_in_file =
      w->path && !place && !origin->is_from_comment && origin->line == origin->text_line;
  const char *file = is_in_file ? w->path : "<source>";
  if (place) file = sp_arena_text(w->arena, place + 2, strlen(place + 3));
  return sp_format(w->arena, "%s(%s:%d:%d)", op, sp_hlo_string(w->arena, file), origin->line,
                   is_in_file ? origin->text_column : 0);
}

void sp_hlo_locate(sp_hlo_writer *w, const sp_origin *origin) {
  const char *text = location_text(w, origin);
  const int *known = sp_map_get_name(&w->location_indices, text);
  w->location = known ? *known : (int)w->location_indices.count;
  if (known) return;
  sp_map_set_name(w->arena, &w->location_indices, text, SP_COPY(w->arena, &w->location, 1));
  sp_writef(&w->locations, "#loc%d = loc(%s)\n", w->location, text);
}

// ---- Values

static sp_hlo make_value(sp_hlo_writer *w, const char *name, sp_type type, bool from_data) {
  struct sp_hlo_value value = {.writer = w,
                               .name = name ? name : sp_format(w->arena, "%%%d", w->name_count++),
                               .type = sp_hlo_type_text(w->arena, type),
                               .dtype = type.dtype,
                               .shape = type.shape,
                               .region = w->region,
                               .from_data = from_data};
  return SP_COPY(w->arena, &value, 1);
}

sp_hlo sp_hlo_new(sp_hlo_writer *w, const char *name, sp_type type) {
  return make_value(w, name, type, true);
}

sp_hlo sp_hlo_with_source(sp_hlo x, bool from_data) {
  struct sp_hlo_value *copy = SP_COPY(x->writer->arena, x, 1);
  copy->from_data = from_data;
  return copy;
}

sp_hlo_types sp_hlo_types_of(sp_arena *arena, sp_hlos values) {
  sp_hlo_types types = {0};
  for (int i = 0; i < values.count; i++) SP_PUSH(arena, &types, sp_hlo_type(values.items[i]));
  return types;
}

// ---- Ops

static void write_names(sp_text *text, sp_hlos values) {
  for (int i = 0; i < values.count; i++)
    sp_writef(text, "%s%s", i ? ", " : "", values.items[i]->name);
}

static void write_types(sp_text *text, sp_hlos values) {
  for (int i = 0; i < values.count; i++)
    sp_writef(text, "%s%s", i ? ", " : "", values.items[i]->type);
}

// The last `$` is the last before any quoted text, which is the user's and may hold more.
static void write_with_operands(sp_text *text, const char *pattern, sp_hlos operands) {
  while (operands.count) {
    size_t length = strcspn(pattern, "$");
    sp_write_bytes(text, pattern, length);
    pattern += length + 1;
    int count = pattern[strcspn(pattern, "$\"")] == '$' ? 1 : operands.count;
    write_names(text, (sp_hlos){operands.items, count});
    operands = (sp_hlos){operands.items + count, operands.count - count};
  }
  sp_write(text, pattern);
}

// A constant states only its type, and so does a unary or binary op whose types are all the same.
static bool states_one_type(const char *pattern, sp_hlos operands, const char *result) {
  bool is_plain =
      !operands.count || (operands.count <= 2 && sp_same_text(strchr(pattern, ' '), " $"));
  for (int i = 0; i < operands.count; i++)
    is_plain &= sp_same_text(operands.items[i]->type, result);
  return is_plain;
}

static const char *op_text(sp_arena *arena, const char *pattern, sp_hlos operands,
                           const char *result) {
  sp_text text = {arena};
  write_with_operands(&text, pattern, operands);
  sp_write(&text, " : ");
  if (!states_one_type(pattern, operands, result)) {
    sp_write(&text, "(");
    write_types(&text, operands);
    sp_write(&text, ") -> ");
  }
  sp_write(&text, result);
  return text.bytes;
}

static void indent(sp_hlo_writer *w) { sp_writef(&w->text, "%*s", 2 * w->depth, ""); }
static void end_line(sp_hlo_writer *w) { sp_writef(&w->text, " loc(#loc%d)\n", w->location); }

sp_hlo sp_hlo_apply(sp_hlo_writer *w, sp_type type, const char *text, sp_hlos operands) {
  if (!w) w = operands.items[0]->writer;
  const char *op = op_text(w->arena, text, operands, sp_hlo_type_text(w->arena, type));
  sp_hlo known = sp_map_get_name(&w->shared, op);
  bool is_known = known && !known->region->is_closed, from_data = false;
  for (int i = 0; i < operands.count; i++) from_data |= operands.items[i]->from_data;
  sp_hlo result = make_value(w, is_known ? known->name : NULL, type, from_data);
  if (is_known) return result;
  sp_map_set_name(w->arena, &w->shared, op, result);
  indent(w);
  sp_writef(&w->text, "%s = %s", result->name, op);
  end_line(w);
  return result;
}

void sp_hlo_effect(const char *text, sp_hlos operands) {
  sp_hlo_writer *w = operands.items[0]->writer;
  indent(w);
  sp_write(&w->text, op_text(w->arena, text, operands, "()"));
  end_line(w);
}

void sp_hlo_return(sp_hlo_writer *w, const char *op, sp_hlos results) {
  indent(w);
  sp_writef(&w->text, "%s%s", op, results.count ? " " : "");
  write_names(&w->text, results);
  if (results.count) sp_write(&w->text, " : ");
  write_types(&w->text, results);
  sp_write(&w->text, "\n");
}

void sp_hlo_end_part(sp_hlo_writer *w) {
  SP_PUSH(w->arena, &w->parts, (sp_bytes){w->text.bytes, w->text.length});
  w->text = (sp_text){w->arena};
}

// ---- Ops with regions, in MLIR's generic form

static sp_hlos new_values(sp_hlo_writer *w, sp_hlo_types types) {
  sp_hlos values = {0};
  for (int i = 0; i < types.count; i++)
    SP_PUSH(w->arena, &values, sp_hlo_new(w, NULL, types.items[i]));
  return values;
}

sp_hlo_compound sp_hlo_open(const char *name, sp_hlos operands, sp_hlo_types results) {
  sp_hlo_writer *w = operands.items[0]->writer;
  sp_hlo_compound op = {
      .writer = w,
      .operands = {SP_COPY(w->arena, operands.items, operands.count), operands.count},
      .results = new_values(w, results),
      .location = w->location};
  indent(w);
  write_names(&w->text, op.results);
  sp_writef(&w->text, " = \"stablehlo.%s\"(", name);
  write_names(&w->text, operands);
  sp_write(&w->text, ") (");
  return op;
}

sp_hlos sp_hlo_begin_region(sp_hlo_compound *op, sp_hlo_types arguments) {
  sp_hlo_writer *w = op->writer;
  sp_write(&w->text, op->regions++ ? ", {\n" : "{\n");
  w->region = SP_COPY(w->arena, &(sp_hlo_region){w->region}, 1);
  sp_hlos values = new_values(w, arguments);
  if (values.count) indent(w);
  for (int i = 0; i < values.count; i++)
    sp_writef(&w->text, "%s%s: %s", i ? ", " : "^bb0(", values.items[i]->name,
              values.items[i]->type);
  if (values.count) sp_write(&w->text, "):\n");
  w->depth++;
  return values;
}

void sp_hlo_end_region(sp_hlo_compound *op, sp_hlos results) {
  sp_hlo_writer *w = op->writer;
  sp_hlo_return(w, "stablehlo.return", results);
  w->region->is_closed = true;
  w->region = w->region->outer;
  w->location = op->location;
  w->depth--;
  indent(w);
  sp_write(&w->text, "}");
}

sp_hlos sp_hlo_close(sp_hlo_compound *op, const char *attributes) {
  sp_hlo_writer *w = op->writer;
  sp_write(&w->text, ")");
  if (attributes) sp_writef(&w->text, " {%s}", attributes);
  sp_write(&w->text, " : (");
  write_types(&w->text, op->operands);
  sp_write(&w->text, ") -> (");
  write_types(&w->text, op->results);
  sp_write(&w->text, ")");
  end_line(w);
  return op->results;
}
