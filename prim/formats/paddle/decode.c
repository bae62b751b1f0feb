// From JSON to ops and values. The keys are those of Paddle's serialize_deserialize/schema.h: "#"
// is a name, "%" a value's number, "D" data, and "A", "I" and "O" attributes, inputs and outputs.
#include <json-c/json.h>
#include <math.h>
#include <string.h>

#include "base/cancel.h"
#include "prim/formats/paddle/program.h"

enum { MAX_JSON_NESTING = 200 };

typedef struct {
  sp_arena *arena;
  sp_paddle_program program;
  sp_table values;  // By number.
  int ops;
} decoder;

static const struct {
  const char *attribute, *type;
  sp_dtype dtype;
} dtypes[] = {
    {"float16", "0.t_f16", SP_F16}, {"bfloat16", "0.t_bf16", SP_BF16},
    {"float32", "0.t_f32", SP_F32}, {"float64", "0.t_f64", SP_F64},
    {"int8", "0.t_i8", SP_I8},      {"uint8", "0.t_ui8", SP_U8},
    {"int16", "0.t_i16", SP_I16},   {"int32", "0.t_i32", SP_I32},
    {"int64", "0.t_i64", SP_I64},   {"bool", "0.t_bool", SP_BOOL},
};

static bool find_dtype(const char *name, sp_dtype *dtype) {
  for (int i = 0; i < SP_COUNT(dtypes); i++) {
    *dtype = dtypes[i].dtype;
    if (sp_same_text(name, dtypes[i].attribute) || sp_same_text(name, dtypes[i].type)) return true;
  }
  return false;
}

static _Noreturn void reject(const decoder *d, const char *wanted) {
  sp_fail(d->arena->context, SP_ERROR_INVALID, "not a valid Paddle program: expected %s%s", wanted,
          d->ops ? sp_format(d->arena, " at op %d", d->ops) : "");
}

static void require(const decoder *d, bool holds, const char *wanted) {
  if (!holds) reject(d, wanted);
}

// Each of these takes any JSON, or NULL, and gives NULL or 0 if it has no such part.
static json_object *member(const json_object *json, const char *key) {
  json_object *found = NULL;
  json_object_object_get_ex(json, key, &found);
  return found;
}

static int count_of(const json_object *json) {
  return json_object_is_type(json, json_type_array) ? (int)json_object_array_length(json) : 0;
}

static json_object *at(const json_object *json, int index) {
  return index < count_of(json) ? json_object_array_get_idx(json, (size_t)index) : NULL;
}

static const char *string_in(const json_object *json) {
  return json_object_is_type(json, json_type_string) ? json_object_get_string((json_object *)json)
                                                     : NULL;
}

static const char *text_of(const decoder *d, const json_object *json, const char *wanted) {
  const char *text = string_in(json);
  require(d, text && strlen(text) == (size_t)json_object_get_string_len(json), wanted);
  return sp_arena_string(d->arena, text);
}

static int64_t integer_of(const decoder *d, const json_object *json, const char *wanted) {
  require(d, json_object_is_type(json, json_type_int) && json_object_get_uint64(json) <= INT64_MAX,
          wanted);
  return json_object_get_int64(json);
}

static int length_of(const decoder *d, const json_object *json, const char *wanted) {
  require(d, json_object_is_type(json, json_type_array), wanted);
  return count_of(json);
}

// ---- Types and attributes

static sp_paddle_type decode_type(const decoder *d, const json_object *json) {
  const char *name = text_of(d, member(json, "#"), "a type");
  const json_object *data = member(json, "D");
  if (sp_same_text(name, "NULL")) return (sp_paddle_type){SP_PADDLE_NOTHING};
  if (sp_same_text(name, "1.t_dense_tensor_array")) return (sp_paddle_type){SP_PADDLE_ARRAY};
  if (sp_same_text(name, "0.t_vec"))
    return (sp_paddle_type){SP_PADDLE_LIST, .count = length_of(d, data, "a list of types")};
  sp_paddle_type type = {SP_PADDLE_TENSOR};
  bool is_dense = sp_same_text(name, "0.t_dtensor");
  if (is_dense) name = text_of(d, member(at(data, 0), "#"), "an element type");
  if (!is_dense || !find_dtype(name, &type.tensor.dtype)) {
    const char *bare = strstr(name, ".t_");
    type.lacks = sp_format(d->arena, "the type %s", bare ? bare + strlen(".t_") : name);
    return type;
  }
  type.tensor.rank = length_of(d, at(data, 1), "a shape");
  if (type.tensor.rank > SP_MAX_RANK)
    sp_fail(d->arena->context, SP_ERROR_LIMIT, "a tensor is past the limit of rank %d",
            SP_MAX_RANK);
  for (int i = 0; i < type.tensor.rank; i++)
    type.tensor.shape[i] = sp_greatest(integer_of(d, at(at(data, 1), i), "a dim"), -1);
  return type;
}

// JSON has no infinity, so a float that is not finite is a word under "VD".
static sp_arg decode_real(const decoder *d, const json_object *json) {
  const char *word = string_in(member(json, "VD"));
  if (sp_same_text(word, "INF")) return sp_real_arg(INFINITY);
  if (sp_same_text(word, "-INF")) return sp_real_arg(-INFINITY);
  if (sp_same_text(word, "NaN")) return sp_real_arg(NAN);
  const json_object *number = member(json, "D");
  require(
      d,
      json_object_is_type(number, json_type_double) || json_object_is_type(number, json_type_int),
      "a number");
  return sp_real_arg(json_object_get_double(number));
}

static sp_arg decode_scalar(const decoder *d, const json_object *json) {
  if (json_object_is_type(json, json_type_boolean))
    return sp_bool_arg(json_object_get_boolean(json));
  if (json_object_is_type(json, json_type_double)) return sp_real_arg(json_object_get_double(json));
  return sp_int_arg(integer_of(d, json, "a number"));
}

static sp_arg decode_attribute(const decoder *d, sp_paddle_op *op, const json_object *json,
                               bool nested) {
  const char *name = string_in(member(json, "#"));
  require(d, name, "an attribute's type");
  const json_object *data = member(json, "D");
  if (sp_same_text(name, "0.a_f32") || sp_same_text(name, "0.a_f64")) return decode_real(d, json);
  if (sp_same_text(name, "0.a_i32") || sp_same_text(name, "0.a_i64") ||
      sp_same_text(name, "0.a_index") || sp_same_text(name, "0.a_bool"))
    return decode_scalar(d, data);
  if (sp_same_text(name, "1.a_scalar") && count_of(data) == 2) return decode_scalar(d, at(data, 1));
  if (sp_same_text(name, "0.a_str") || sp_same_text(name, "1.a_layout"))
    return sp_text_arg(text_of(d, data, "text"));
  if (sp_same_text(name, "1.a_dtype")) {
    sp_dtype dtype;
    name = text_of(d, data, "an element type");
    if (find_dtype(name, &dtype)) return sp_dtype_arg(dtype);
    if (!strstr(name, "Undefined")) op->lacks = sp_format(d->arena, "the type %s", name);
    return (sp_arg){0};
  }
  bool is_plain = sp_same_text(name, "1.a_intarray");
  if (nested || (!is_plain && !sp_same_text(name, "0.a_array"))) {
    op->lacks = sp_format(d->arena, "an attribute of the type %s", name);
    return (sp_arg){0};
  }
  int count = length_of(d, data, "a list");
  sp_arg *items = SP_NEW(d->arena, sp_arg, count);
  for (int i = 0; i < count; i++) {
    items[i] =
        is_plain ? decode_scalar(d, at(data, i)) : decode_attribute(d, op, at(data, i), true);
  }
  return sp_list_arg(items, count);
}

// These say where and when an op runs, and not what it computes.
static bool is_note(const char *name) {
  return sp_same_text(name, "place") || sp_same_text(name, "op_role") ||
         sp_same_text(name, "chunk_id");
}

static void decode_attributes(const decoder *d, sp_paddle_op *op, const json_object *list) {
  for (int i = 0; i < length_of(d, list, "a list of attributes"); i++) {
    const char *name = text_of(d, member(at(list, i), "N"), "an attribute's name");
    if (is_note(name)) continue;
    sp_arg value = decode_attribute(d, op, member(at(list, i), "AT"), false);
    if (sp_same_text(name, "struct_name") && value.kind == SP_ARG_TEXT) {
      op->layer = value.as.text;
    } else {
      SP_PUSH(d->arena, &op->attributes, sp_named(name, value));
    }
  }
}

// "OA" has attributes that hold a flag for each result. Gives the list of that name, or NULL.
static const json_object *result_flags(const json_object *op, const char *name) {
  const json_object *list = member(op, "OA");
  for (int i = 0; i < count_of(list); i++) {
    if (sp_same_text(string_in(member(at(list, i), "N")), name))
      return member(member(at(list, i), "AT"), "D");
  }
  return NULL;
}

static bool flag_at(const json_object *flags, int index) {
  return json_object_get_boolean(member(at(flags, index), "D"));
}

// ---- Values

static sp_paddle_value *define(decoder *d, const sp_paddle_block *home, const json_object *json,
                               const char *key) {
  int64_t number = integer_of(d, member(json, key), "a value's number");
  require(d, !sp_map_get(&d->values, &number, sizeof number), "a number that no other value has");
  sp_paddle_value *value = SP_NEW(d->arena, sp_paddle_value, 1);
  *value = (sp_paddle_value){decode_type(d, member(json, "TT")), home, value};
  if (number) sp_map_set(d->arena, &d->values, &number, sizeof number, value);
  return value;
}

static sp_paddle_value *use(const decoder *d, const json_object *json) {
  int64_t number = integer_of(d, member(json, "%"), "a value's number");
  if (!number) return NULL;
  sp_paddle_value *value = sp_map_get(&d->values, &number, sizeof number);
  if (!value || !value->home->is_open) reject(d, "an input that is defined before it");
  value->is_used = true;
  return value->type.kind == SP_PADDLE_NOTHING ? NULL : value;
}

static void add_weight(decoder *d, const char *name, sp_paddle_value *value, bool is_trainable) {
  value->is_weight = true;
  value->home = d->program.block;
  SP_PUSH(d->arena, &d->program.weights, (sp_paddle_weight){name, value, is_trainable});
}

// A parameter has a short form: its name is the fourth attribute, and "OA" says whether it is
// persistable, stops gradients and is trainable. One that is not persistable is not saved.
static void decode_parameter(decoder *d, const json_object *json) {
  const char *name = text_of(d, at(member(json, "A"), 3), "a parameter's name");
  sp_paddle_value *value = define(d, d->program.block, member(json, "O"), "%");
  const json_object *flags = member(json, "OA");
  value->stops_gradient = flags && integer_of(d, at(flags, 1), "a parameter's flags");
  if (!flags || integer_of(d, at(flags, 0), "a parameter's flags")) {
    add_weight(d, name, value, !value->stops_gradient);
  } else {
    value->is_ready = true;
  }
}

// ---- Ops and blocks

static const char *plain_name(const decoder *d, const char *name) {
  static const char *const dialects[] = {"builtin.", "", "cf.", "custom_op."};
  int dialect = name[0] - '0';
  if (dialect < 0 || dialect >= SP_COUNT(dialects) || name[1] != '.') return name;
  return sp_format(d->arena, "%s%.*s", dialects[dialect],
                   (int)strlen(name + 2) - sp_ends_with(name, "_"), name + 2);
}

// Of an op that works in place: the input whose storage its first result takes, or NULL.
static sp_paddle_value *changed_input(const sp_paddle_op *op) {
  if (sp_ends_with(op->name, "batch_norm") || sp_same_text(op->name, "share_data") ||
      sp_same_text(op->name, "rnn"))
    return NULL;
  int index = sp_same_text(op->name, "assign_out") || sp_same_text(op->name, "where");
  return index < op->inputs.count && op->results.count ? op->inputs.items[index] : NULL;
}

// A loop has an argument and a result for each input after its condition. An array that it carries
// stays one array throughout.
static void link_carries(const decoder *d, const sp_paddle_op *op, sp_paddle_values carries) {
  if (!op || !sp_same_text(op->name, "while")) return;
  if (carries.count != op->inputs.count - 1) reject(d, "a carry for each input of a loop");
  for (int i = 0; i < carries.count; i++) {
    const sp_paddle_value *first = op->inputs.items[i + 1];
    if (!first || first->type.kind != carries.items[i]->type.kind)
      reject(d, "a carry like its input");
    if (first->type.kind == SP_PADDLE_ARRAY) carries.items[i]->storage = first->storage;
  }
}

static void decode_block(decoder *d, sp_paddle_block *block, const sp_paddle_op *owner,
                         const json_object *region, int depth);

static void decode_results(decoder *d, sp_paddle_block *block, sp_paddle_op *op,
                           const json_object *json) {
  const json_object *results = member(json, "O"), *stops = result_flags(json, "stop_gradient");
  bool computes = op->inputs.count && !sp_same_text(op->name, "fetch");
  for (int i = 0; i < length_of(d, results, "a list of results"); i++) {
    sp_paddle_value *value = define(d, block, at(results, i), "%");
    value->stops_gradient = flag_at(stops, i);
    d->program.has_gradients |= computes && stops && !value->stops_gradient;
    SP_PUSH(d->arena, &op->results, value);
  }
}

static void decode_op(decoder *d, sp_paddle_block *block, const json_object *json, int depth) {
  sp_stop_if_cancelled(d->arena->context);
  d->ops++;
  const char *name = text_of(d, member(json, "#"), "an op's name");
  if (sp_same_text(name, "p")) {
    decode_parameter(d, json);
    return;
  }
  sp_paddle_op *op = SP_NEW(d->arena, sp_paddle_op, 1);
  *op = (sp_paddle_op){plain_name(d, name), .number = d->ops};
  decode_attributes(d, op, member(json, "A"));
  const json_object *inputs = member(json, "I"), *regions = member(json, "regions");
  for (int i = 0; i < length_of(d, inputs, "a list of inputs"); i++)
    SP_PUSH(d->arena, &op->inputs, use(d, at(inputs, i)));
  for (int i = 0; i < count_of(regions); i++) {
    SP_PUSH(d->arena, &op->blocks, SP_NEW(d->arena, sp_paddle_block, 1));
    decode_block(d, op->blocks.items[i], op, at(regions, i), depth + 1);
  }
  decode_results(d, block, op, json);
  link_carries(d, op, op->results);
  sp_paddle_value *changed = sp_ends_with(name, "_") ? changed_input(op) : NULL;
  if (changed) {
    require(d, changed->type.kind == op->results.items[0]->type.kind, "a result like its input");
    op->results.items[0]->storage = changed->storage;
    op->results.items[0]->is_used = true;
  }
  SP_PUSH(d->arena, &block->ops, op);
}

static void decode_block(decoder *d, sp_paddle_block *block, const sp_paddle_op *owner,
                         const json_object *region, int depth) {
  if (depth > SP_PADDLE_MAX_NESTING) {
    sp_fail(d->arena->context, SP_ERROR_LIMIT,
            "branches and loops nest past the limit of %d levels", SP_PADDLE_MAX_NESTING);
  }
  const json_object *blocks = member(region, "blocks");
  require(d, count_of(blocks) == 1, "a region of one block");
  const json_object *arguments = member(at(blocks, 0), "args");
  const json_object *ops = member(at(blocks, 0), "ops");
  block->is_open = true;
  for (int i = 0; i < length_of(d, arguments, "a block's arguments"); i++)
    SP_PUSH(d->arena, &block->arguments, define(d, block, at(arguments, i), "#"));
  link_carries(d, owner, block->arguments);
  for (int i = 0; i < length_of(d, ops, "a block's ops"); i++)
    decode_op(d, block, at(ops, i), depth);
  block->is_open = false;
}

static void decode_program(decoder *d, const json_object *root) {
  sp_context *context = d->arena->context;
  const json_object *header = member(root, "base_code");
  if (!sp_same_text(string_in(member(header, "magic")), "pir")) {
    sp_fail(context, SP_ERROR_INVALID,
            "this JSON is not a Paddle program: it has no \"base_code\" with the magic \"pir\"");
  }
  int64_t version = integer_of(d, member(header, "version"), "a version");
  if (version < SP_PADDLE_FIRST_VERSION || version > SP_PADDLE_LAST_VERSION) {
    sp_fail(context, SP_ERROR_UNSUPPORTED, "version %lld of Paddle's format is outside %d to %d",
            (long long)version, SP_PADDLE_FIRST_VERSION, SP_PADDLE_LAST_VERSION);
  }
  const json_object *regions = member(member(root, "program"), "regions");
  require(d, count_of(regions) == 1, "a program of one region");
  d->program.block = SP_NEW(d->arena, sp_paddle_block, 1);
  decode_block(d, d->program.block, NULL, at(regions, 0), 0);
}

static json_object *parse(sp_context *context, sp_bytes json) {
  static const char mark[] = "\xEF\xBB\xBF";
  if (json.size > SP_PADDLE_MAX_BYTES) {
    sp_fail(context, SP_ERROR_LIMIT, "the program is past the limit of %d MiB",
            SP_PADDLE_MAX_BYTES >> 20);
  }
  size_t skipped = strncmp(json.data, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
  json_tokener *tokener = json_tokener_new_ex(MAX_JSON_NESTING);
  if (!tokener) sp_fail(context, SP_ERROR_MEMORY, "out of memory");
  json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
  // The NUL after the bytes tells the parser that no more will come.
  json_object *root = json_tokener_parse_ex(tokener, (const char *)json.data + skipped,
                                            (int)(json.size - skipped + 1));
  enum json_tokener_error error = json_tokener_get_error(tokener);
  size_t end = skipped + json_tokener_get_parse_end(tokener);
  json_tokener_free(tokener);
  if (error == json_tokener_success && end >= json.size) return root;
  json_object_put(root);
  if (error == json_tokener_error_depth)
    sp_fail(context, SP_ERROR_LIMIT, "the JSON nests past the limit of %d levels",
            MAX_JSON_NESTING);
  sp_fail(context, SP_ERROR_INVALID, "not valid JSON in UTF-8: %s at byte %zu",
          error ? json_tokener_error_desc(error) : "a NUL", end);
}

sp_paddle_program sp_paddle_decode(sp_arena *arena, sp_bytes json) {
  json_object *root = parse(arena->context, json);
  sp_guard guard;
  if (SP_FAILED(arena->context, &guard)) {
    json_object_put(root);
    sp_fail_again(arena->context);
  }
  decoder d = {arena};
  decode_program(&d, root);
  sp_leave(arena->context);
  json_object_put(root);
  return d.program;
}
