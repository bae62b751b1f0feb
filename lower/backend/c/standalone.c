// Standalone C: the same kernels, routines and plan as a run uses, in one file with a header.
#include <string.h>

#include "lower/backend/c/source.h"

typedef struct {
  const sp_planner *p;
  const sp_function *original;
  const sp_bytes *constants;
  const char *prefix;
  SP_ARRAY(sp_bytes) weights;
} job;

static void write_template(sp_text *text, const char *source, const char *prefix) {
  for (const char *at; (at = strstr(source, "PREFIX")); source = at + strlen("PREFIX")) {
    sp_write_bytes(text, source, (size_t)(at - source));
    sp_write(text, prefix);
  }
  sp_write(text, source);
}

// Anything that could end a string or a comment, splice a line or form a trigraph becomes an
// escape.
static void write_escaped(sp_text *text, const char *string) {
  for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
    sp_writef(text, *at < ' ' || *at > '~' || strchr("\"\\?", *at) ? "\\%03o" : "%c", *at);
  }
}

static void list_values(sp_text *text, const char *kind, const sp_values *values) {
  for (int i = 0; i < values->count; i++) {
    sp_value value = values->items[i];
    sp_type type = sp_type_of(value);
    sp_writef(text, "// %s[%d]: ", kind, i);
    write_escaped(text, sp_format(text->arena, "%s %s", sp_type_string(text->arena, &type),
                                  value->name ? value->name : ""));
    sp_write(text, "\n");
  }
}

static sp_text make_header(sp_arena *arena, const job *j) {
  sp_text text = {arena};
  write_template(&text, sp_runtime_text("entry.h.in"), j->prefix);
  list_values(&text, "inputs", &j->original->parameters);
  list_values(&text, "results", &j->original->results);
  sp_writef(&text, "enum { %s_input_count = %d, %s_result_count = %d };\n\n#endif\n", j->prefix,
            j->original->parameters.count, j->prefix, j->original->results.count);
  return text;
}

// A table of records whose fields are all i32. A zero ends it, since C has no empty array.
static void write_records(sp_text *text, const char *declaration, const void *records, int count,
                          size_t size) {
  sp_writef(text, "static const %s[] = {", declaration);
  for (size_t i = 0; i < (size_t)count * size / sizeof(i32); i++)
    sp_writef(text, "%s%d,", i % 16 ? " " : "\n  ", ((const i32 *)records)[i]);
  sp_write(text, "\n  0};\n");
}

#define WRITE_RECORDS(text, declaration, array) \
  write_records(text, declaration, (array).items, (array).count, sizeof *(array).items)

// What comes from weights goes in the weights file, and the rest in the source.
static bool is_weight(const job *j, const sp_def *constant) {
  const sp_graph *g = j->p->g;
  const sp_nodes nodes = sp_live_nodes(g->f);
  for (int i = 0; !constant->constant.data && i < nodes.count; i++) {
    if (nodes.items[i]->blob) return true;
  }
  return constant->constant.blob != NULL;
}

static void write_constants(sp_text *text, job *j) {
  static const char padding[PLAN_ALIGNMENT] = {0};
  sp_text data = {text->arena}, offsets = {text->arena};
  size_t offset = 0;
  for (int i = 0; i < j->p->constants.count; i++) {
    const sp_bytes constant = j->constants[i];
    sp_writef(&offsets, "%zu, ", offset);
    if (is_weight(j, j->p->constants.items[i].def)) {
      SP_PUSH(text->arena, &j->weights, constant);
      SP_PUSH(text->arena, &j->weights, (sp_bytes){padding, -constant.size % PLAN_ALIGNMENT});
      offset += constant.size + -constant.size % PLAN_ALIGNMENT;
      sp_write(&data, "0, ");
      continue;
    }
    sp_writef(text, "static _Alignas(64) const unsigned char constant_%d[] = {", i);
    for (size_t k = 0; k < constant.size; k++)
      sp_writef(text, "%d,%s", ((const unsigned char *)constant.data)[k], k % 32 == 31 ? "\n" : "");
    sp_write(text, "0};\n");
    sp_writef(&data, "(const char *)constant_%d, ", i);
  }
  sp_writef(text, "static const char *const constant_data[] = {%s0};\n", sp_text_string(&data));
  sp_writef(text, "static const i64 weight_offsets[] = {%s0};\n", sp_text_string(&offsets));
}

static const char *const routine_names[] = {
#define X(constant, name) #name,
    SP_ROUTINES(X)
#undef X
};

static bool uses_routine(const sp_planner *p, int routine) {
  for (int i = 0; i < p->launches.count; i++) {
    if (p->launches.items[i].routine == routine) return true;
  }
  return false;
}

static void write_functions(sp_text *text, const sp_planner *p) {
  sp_write(text, "static const sp_plan_kernel plan_kernels[] = {");
  for (int i = 0; i < p->kernels.count; i++) sp_writef(text, "{kernel_%d, 0}, ", i);
  sp_write(text, "{0, 0}};\nstatic sp_routine *const plan_routines[] = {");
  for (int routine = 0; routine < ROUTINE_COUNT; routine++)
    sp_writef(text, uses_routine(p, routine) ? "run_%s, " : "0, ", routine_names[routine]);
  sp_write(text, "};\n");
}

static void write_plan(sp_text *text, const sp_planner *p) {
  write_records(text, "i32 plan_instructions", p->instructions.items, p->instruction_count,
                sizeof(sp_plan_instruction));
  WRITE_RECORDS(text, "i32 plan_words", p->words);
  WRITE_RECORDS(text, "i32 plan_pointers", p->pointers);
  WRITE_RECORDS(text, "i32 plan_launches", p->launches);
  WRITE_RECORDS(text, "i32 plan_stages", p->stages);
  WRITE_RECORDS(text, "i32 plan_results", p->results);
  WRITE_RECORDS(text, "i32 plan_constant_slots", p->constant_slots);
  sp_write(text, "static const i64 plan_slots[] = {");
  for (int i = 0; i < p->slot_count; i++) {
    sp_writef(text, p->slots.items[i] == PLAN_NO_VALUE ? "%sPLAN_NO_VALUE," : "%s%lld,",
              i % 16 ? " " : "\n  ", (long long)p->slots.items[i]);
  }
  sp_write(text, "\n};\nstatic const sp_plan_message plan_messages[] = {\n");
  for (int i = 0; i < p->messages.count; i++) {
    const sp_plan_message *message = &p->messages.items[i];
    sp_write(text, "  {\"");
    write_escaped(text, message->text);
    sp_writef(text, "\", 0, 0, {%d, %d}},\n", message->values.first, message->values.count);
  }
  sp_write(text, "  {0, 0, 0, {0, 0}},\n};\n");
  write_functions(text, p);
  sp_writef(
      text,
      "enum { INSTRUCTION_COUNT = %d, SLOT_COUNT = %d, RESULT_COUNT = %d, CONSTANT_COUNT = %d };\n",
      p->instruction_count, p->slot_count, p->results.count, p->constants.count);
}

static void write_signature(sp_text *text, const sp_function *f) {
  if (sp_seed_index(f) >= 0) sp_writef(text, "#define SEED_INPUT %d\n", sp_seed_index(f));
  sp_write(text, "static const int input_ranks[] = {");
  for (int i = 0; i < f->parameters.count; i++)
    sp_writef(text, "%d, ", f->parameters.items[i]->rank);
  sp_write(text, "-1};\nstatic const int result_bits[] = {");
  for (int i = 0; i < f->results.count; i++)
    sp_writef(text, "%d, ", sp_dtypes[f->results.items[i]->dtype].bits);
  sp_write(text, "0};\n\n");
}

// The header is repeated, so that the source does not depend on what its file is called.
static sp_text make_source(sp_arena *arena, job *j, const sp_text *header) {
  const sp_planner *p = j->p;
  sp_c_source source = {{arena}};
  sp_writef(&source.text, "%s\n#define USED_TILE_KINDS %d\n", header->bytes, p->tile_kinds);
  sp_include(&source, "execute.h");
  for (int routine = 0; routine < ROUTINE_COUNT; routine++) {
    if (uses_routine(p, routine))
      sp_include(&source, sp_format(arena, "routines/%s.h", routine_names[routine]));
  }
  sp_include_for_kernels(&source, p->kernels.items, p->kernels.count);
  for (int i = 0; i < p->kernels.count; i++)
    sp_write_kernel(&source.text, p->kernels.items[i], i, "static ");
  write_constants(&source.text, j);
  write_plan(&source.text, p);
  write_signature(&source.text, j->original);
  write_template(&source.text, sp_runtime_text("entry.c.in"), j->prefix);
  return source.text;
}

static const char *default_prefix(sp_arena *arena, const char *stem) {
  char *name = sp_arena_string(arena, sp_file_name_of(stem));
  for (char *at = name; *at; at++) {
    if (!sp_is_word((char[]){'_', *at, '\0'})) *at = '_';
  }
  return sp_is_word(name) ? name : sp_format(arena, "f%s", name);
}

void sp_save_standalone(const sp_planner *p, const sp_function *original, const sp_bytes *constants,
                        const char *path, const char *prefix) {
  sp_arena *arena = p->arena;
  sp_context *context = arena->context;
  if (!sp_ends_with(path, ".c"))
    sp_fail(context, SP_ERROR_INVALID, "the name of standalone C must end in .c, unlike '%s'",
            path);
  const char *stem = sp_stem_of(arena, path);
  job j = {p, original, constants, prefix ? prefix : default_prefix(arena, stem)};
  if (!sp_is_word(j.prefix))
    sp_fail(context, SP_ERROR_INVALID, "the prefix '%s' is not a C identifier", j.prefix);
  if (p->opaque_calls.count)
    sp_fail(context, SP_ERROR_UNSUPPORTED, "standalone C cannot call the opaque op %s",
            p->opaque_calls.items[0]->op->spec.name);
  sp_text header = make_header(arena, &j), source = make_source(arena, &j, &header);
  const char *weights_path = j.weights.count ? sp_format(arena, "%s.c.weights", stem) : NULL;
  sp_file files[] = {{weights_path, j.weights.items, j.weights.count},
                     {sp_format(arena, "%s.h", stem), &(sp_bytes){header.bytes, header.length}, 1},
                     {path, &(sp_bytes){source.bytes, source.length}, 1}};
  sp_write_files(arena, files, SP_COUNT(files));
}
