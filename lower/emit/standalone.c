// Standalone C: the same kernels, cores and plan as a run uses, in one file with a header.
#include <string.h>

#include "base/file.h"
#include "lower/emit/sources.h"
#include "lower/lower.h"
#include "symprim/lower.h"

typedef struct {
  const sp_function *source;
  const char *path, *prefix;
  sp_function *f;
  sp_planner p;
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
  write_template(&text, sp_source_entry_h_in, j->prefix);
  list_values(&text, "inputs", &j->source->parameters);
  list_values(&text, "results", &j->source->results);
  sp_writef(&text, "enum { %s_input_count = %d, %s_result_count = %d };\n\n#endif\n", j->prefix,
            j->f->parameters.count, j->prefix, j->f->results.count);
  return text;
}

// A table of records whose fields are all i32. A record of zeros ends it, since C has no empty
// array.
static void write_records(sp_text *text, const char *declaration, const void *records, int count,
                          size_t size) {
  int fields = (int)(size / sizeof(i32));
  sp_writef(text, "static const %s[] = {", declaration);
  for (int i = 0; i <= count; i++) {
    sp_write(text, fields > 1 ? "\n  {" : i % 16 ? " " : "\n  ");
    for (int k = 0; k < fields; k++)
      sp_writef(text, "%s%d", k ? ", " : "",
                i < count ? ((const i32 *)records)[i * fields + k] : 0);
    sp_write(text, fields > 1 ? "}," : ",");
  }
  sp_write(text, "\n};\n");
}

#define WRITE_RECORDS(text, declaration, array) \
  write_records(text, declaration, (array).items, (array).count, sizeof *(array).items)

static void write_constants(sp_text *text, job *j) {
  static const char padding[PLAN_ALIGNMENT] = {0};
  sp_text data = {text->arena}, offsets = {text->arena};
  size_t offset = 0;
  for (int i = 0; i < j->p.constants.count; i++) {
    sp_tensor constant;
    sp_value_data(j->p.constants.items[i], &constant);
    size_t size = sp_tensor_bytes(j->f->context, &constant);
    sp_writef(&offsets, "%zu, ", offset);
    if (j->p.constants.items[i]->node->blob) {
      SP_PUSH(text->arena, &j->weights, (sp_bytes){constant.data, size});
      SP_PUSH(text->arena, &j->weights, (sp_bytes){padding, -size % PLAN_ALIGNMENT});
      offset += size + -size % PLAN_ALIGNMENT;
      sp_write(&data, "0, ");
      continue;
    }
    sp_writef(
        text,
        "static const union {\n  unsigned char bytes[%zu];\n  i64 aligned;\n} constant_%d = {{",
        size + 1, i);
    for (size_t k = 0; k < size; k++)
      sp_writef(text, "%d,%s", ((const unsigned char *)constant.data)[k], k % 32 == 31 ? "\n" : "");
    sp_write(text, "0}};\n");
    sp_writef(&data, "(const char *)&constant_%d, ", i);
  }
  sp_writef(text,
            "static const char *const constant_data[] = {%s0};\nstatic const i64 weight_offsets[] "
            "= {%s0};\n",
            sp_text_string(&data), sp_text_string(&offsets));
}

static void write_plan(sp_text *text, const sp_planner *p) {
  WRITE_RECORDS(text, "sp_instruction plan_instructions", p->instructions);
  WRITE_RECORDS(text, "i32 plan_lists", p->lists);
  WRITE_RECORDS(text, "sp_plan_pointer plan_pointers", p->pointers);
  WRITE_RECORDS(text, "sp_plan_step plan_steps", p->steps);
  WRITE_RECORDS(text, "sp_plan_result plan_results", p->results);
  sp_write(text, "static const i64 plan_slots[] = {");
  for (int i = 0; i < p->slots.count; i++) {
    sp_writef(text, p->slots.items[i] == PLAN_NO_VALUE ? "%sPLAN_NO_VALUE," : "%s%lld,",
              i % 16 ? " " : "\n  ", (long long)p->slots.items[i]);
  }
  sp_write(text, "\n};\nstatic const sp_plan_message plan_messages[] = {\n");
  for (int i = 0; i < p->messages.count; i++) {
    sp_write(text, "  {\"");
    write_escaped(text, p->messages.items[i].text);
    sp_writef(text, "\", 0, 0, %d},\n", p->messages.items[i].first_slot);
  }
  sp_write(text, "  {0, 0, 0, 0},\n};\nstatic sp_kernel_function *const plan_functions[] = {");
  for (int i = 0; i < p->functions.count; i++) sp_writef(text, "%s, ", p->functions.items[i].name);
  sp_writef(text,
            "0};\nstatic const sp_plan the_plan = {plan_instructions, plan_slots, plan_lists, "
            "plan_pointers, plan_steps,\n"
            "  plan_messages, plan_results, plan_functions, %d, %d, %d, %d, %d};\n",
            p->instructions.count, p->slots.count, p->results.count, p->lowering.stage_count,
            p->most_arguments);
  sp_writef(text, "enum { SLOT_COUNT = %d, BASE_COUNT = %d, CONSTANT_COUNT = %d };\n",
            p->slots.count + p->most_arguments,
            p->results.count + p->lowering.stage_count + p->most_arguments, p->constants.count);
  sp_write(text, "static const int input_ranks[] = {");
  for (int i = 0; i < p->f->parameters.count; i++)
    sp_writef(text, "%d, ", p->f->parameters.items[i]->rank);
  sp_write(text, "-1};\nstatic const int result_element_sizes[] = {");
  for (int i = 0; i < p->f->results.count; i++)
    sp_writef(text, "%zu, ", sp_dtypes[p->f->results.items[i]->dtype].size);
  sp_write(text, "0};\n\n");
}

static void write_matmuls(sp_text *text, const sp_planner *p) {
  static const char *const types[][4] = {{"f32", "float", "vf32", "FMA_F32"},
                                         {"f64", "double", "half_f64", "FMA_F64"}};
  for (int i = 0; i < SP_COUNT(types); i++) {
    if (!sp_map_get_name(&p->known_functions,
                         sp_format(text->arena, "sp_core_matmul_%s", types[i][0])))
      continue;
    sp_writef(
        text,
        "#define NAMED(name) name##_%s\n#define ELEMENT %s\n#define VECTOR %s\n#define FMA %s\n%s",
        types[i][0], types[i][1], types[i][2], types[i][3], sp_source_matmul_h);
  }
}

// The header is repeated, so that the source does not depend on what its file is called.
static sp_text make_source(sp_arena *arena, job *j, const sp_text *header) {
  sp_text text = {arena};
  sp_writef(&text, "%s\n#define RUNTIME_API static __attribute__((unused))\n", header->bytes);
  const char *const files[] = {sp_source_target_h, sp_source_cores_h, sp_source_elements_h,
                               sp_source_cores_c,  sp_source_lines_c, sp_source_plan_h,
                               sp_source_plan_c};
  for (int i = 0; i < SP_COUNT(files); i++) sp_write(&text, files[i]);
  write_matmuls(&text, &j->p);
  sp_write_kernels(&text, &j->p, "static ");
  write_constants(&text, j);
  write_plan(&text, &j->p);
  write_template(&text, sp_source_entry_c_in, j->prefix);
  return text;
}

static const char *default_prefix(sp_arena *arena, const char *stem) {
  char *name = sp_arena_string(arena, sp_file_name_of(stem));
  for (char *at = name; *at; at++) {
    if (!sp_is_word((char[]){'_', *at, '\0'})) *at = '_';
  }
  return sp_is_word(name) ? name : sp_format(arena, "f%s", name);
}

static void save(sp_arena *arena, void *data) {
  job *j = data;
  sp_context *context = arena->context;
  sp_require(context, j->path, "the path");
  if (!sp_ends_with(j->path, ".c"))
    sp_fail(context, SP_ERROR_INVALID, "the name of standalone C must end in .c, unlike '%s'",
            j->path);
  const char *stem = sp_stem_of(arena, j->path);
  if (!j->prefix) j->prefix = default_prefix(arena, stem);
  if (!sp_is_word(j->prefix))
    sp_fail(context, SP_ERROR_INVALID, "the prefix '%s' is not a C identifier", j->prefix);
  j->f = sp_widen_narrow_ops(sp_decompose_to_run(j->source));
  sp_plan_function_into(&j->p, arena, j->f);
  if (j->p.opaque_calls.count)
    sp_fail(context, SP_ERROR_UNSUPPORTED, "standalone C cannot call the opaque op %s",
            j->p.opaque_calls.items[0]->op->spec.name);
  sp_text header = make_header(arena, j), source = make_source(arena, j, &header);
  const char *weights_path = j->weights.count ? sp_format(arena, "%s.c.weights", stem) : NULL;
  sp_file files[] = {{weights_path, j->weights.items, j->weights.count},
                     {sp_format(arena, "%s.h", stem), &(sp_bytes){header.bytes, header.length}, 1},
                     {j->path, &(sp_bytes){source.bytes, source.length}, 1}};
  sp_write_files(arena, files, SP_COUNT(files));
}

sp_status sp_lower_save(const sp_function *function, const char *c_path, const char *prefix) {
  if (!function) return SP_ERROR_INVALID;
  job j = {function, c_path, prefix};
  sp_status status = sp_public_work(function->context, save, &j);
  sp_function_free(j.f);
  return status;
}
