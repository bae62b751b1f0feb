// A model gives the same results and gradients whether its dims are fixed or symbolic, and whether
// its settings are constants or come at run time. The models are drawn from paths.cases.
// SEED=n and DRAWS=n draw others, and more of them.
#include <math.h>
#include <string.h>

#include "tests/prim/formats/onnx/models.h"

enum { DEFAULT_DRAWS = 16, PARTS = 4, MAX_TENSORS = 8 };
enum { SYMBOLIC_DIMS = 1, RUN_TIME_SETTINGS = 2, FORMS = 4 };

static unsigned short random_state[3];

static int draw(int count) { return (int)(nrand48(random_state) % count); }

static int number_from(const char *variable, int fallback) {
  const char *text = getenv(variable);
  return text ? (int)strtol(text, NULL, 10) : fallback;
}

// ---- Drawing a model

static const char *draw_choice(char *choices) {
  const char *dots = strstr(choices, "..");
  if (dots) {
    int least = (int)strtol(choices, NULL, 10), most = (int)strtol(dots + 2, NULL, 10);
    return text_of("%d", least + draw(most - least + 1));
  }
  for (int skipped = draw(count_of(choices, "/") + 1); skipped > 0; skipped--)
    strsep(&choices, "/");
  return strsep(&choices, "/");
}

static char *draw_from(const char *pattern) {
  const char *text = "", *by_letter['z' + 1] = {0};
  for (char *rest = (char *)text_of("%s", pattern); rest;) {
    text = text_of("%s%s", text, strsep(&rest, "<"));
    if (!rest) break;
    char *field = strsep(&rest, ">");
    if (field[0] && field[1] == ':') by_letter[(int)field[0]] = draw_choice(field + 2);
    bool is_named = field[0] && (!field[1] || field[1] == ':');
    text = text_of("%s%s", text, is_named ? by_letter[(int)field[0]] : draw_choice(field));
  }
  return (char *)text;
}

// Few enough numbers that they tie, and sit on bounds.
static sp_tensor draw_tensor(sp_tensor tensor, bool has_specials) {
  static const double specials[] = {NAN, INFINITY};
  tensor.data = SP_NEW(context()->arena, sp_number, sp_element_count(&tensor));
  for (int64_t i = 0; i < sp_element_count(&tensor); i++) {
    double number = sp_is_float(tensor.dtype) ? (draw(13) - 6) / 2.0 : draw(2);
    if (has_specials && sp_is_float(tensor.dtype) && !draw(8)) number = specials[draw(2)];
    sp_store(&tensor, i, sp_convert((sp_number){number}, SP_F64, tensor.dtype));
  }
  return tensor;
}

typedef struct {
  const char *name, *type;
  const char *setting;  // Its numbers, or NULL for data.
  sp_tensor tensor;
} input;

typedef struct {
  int opset, count;
  input inputs[MAX_TENSORS];
  const char *body;
} drawn_model;

static input draw_input(char *text, bool has_specials) {
  input in = {strsep(&text, ":")};
  in.name += strspn(in.name, " ");
  in.type = strsep(&text, "=");
  in.setting = text;
  sp_dtype dtype = 0;
  while (!strstr(in.type, text_of(" %s[", sp_dtype_name(dtype)))) dtype++;
  if (in.setting) {
    in.tensor = tensor_of(in.setting, dtype);
    return in;
  }
  in.tensor.dtype = dtype;
  for (char *at = strchr(in.type, '['); *at != ']';)
    in.tensor.shape[in.tensor.rank++] = strtoll(at + 1, &at, 10);
  in.tensor = draw_tensor(in.tensor, has_specials);
  return in;
}

static drawn_model draw_model(char *text) {
  drawn_model model = {(int)strtol(strsep(&text, "|"), NULL, 10)};
  bool has_specials = !draw(3);
  for (char *inputs = strsep(&text, "|"); inputs;)
    model.inputs[model.count++] = draw_input(strsep(&inputs, ";"), has_specials);
  model.body = text;
  return model;
}

// ---- Running it in one form

typedef struct {
  int count;
  sp_tensor items[2 * MAX_TENSORS];
} tensors;

static const char *declaration(const input *in, int form) {
  if (in->setting && !(form & RUN_TIME_SETTINGS))
    return text_of("%s: %s = %s", in->name, in->type, in->setting);
  if (in->setting || !(form & SYMBOLIC_DIMS)) return text_of("%s: %s", in->name, in->type);
  return text_of("%s: %s[?%s]", in->name, sp_dtype_name(in->tensor.dtype),
                 repeated(", ?", in->tensor.rank - 1));
}

// Adds the results, unless it fails.
static const char *run(sp_function *function, const tensors *inputs, tensors *results) {
  if (!function) return take_error();
  sp_program *program = sp_compile(function, &(sp_compile_options){SP_BACKEND_REFERENCE});
  cr_assert_not_null(program, "%s", take_error());
  int count = sp_function_result_count(function);
  sp_error error = {0};
  if (sp_program_run(program, inputs->count, inputs->items, count, results->items + results->count,
                     NULL, &error) == SP_OK)
    results->count += count;
  sp_program_free(program);
  return error.status ? text_of("%s", error.message) : NULL;
}

typedef struct {
  const char *error;
  tensors results;  // The model's, and then those of its gradient in the data.
} outcome;

static outcome run_form(const drawn_model *model, int form) {
  const char *parameters = "", *data[MAX_TENSORS];
  tensors inputs = {0};
  int data_count = 0;
  for (const input *in = model->inputs; in < model->inputs + model->count; in++) {
    parameters = text_of("%s%s, ", parameters, declaration(in, form));
    if (!in->setting || form & RUN_TIME_SETTINGS) inputs.items[inputs.count++] = in->tensor;
    if (!in->setting && sp_is_float(in->tensor.dtype)) data[data_count++] = in->name;
  }
  parameters = text_of("%.*s", (int)strlen(parameters) - 2, parameters);
  sp_function *function =
      sp_function_load(context(), save_onnx(onnx_model(model->opset, parameters, model->body)));
  outcome out = {0};
  out.error = run(function, &inputs, &out.results);
  if (!out.error && data_count) {
    memset(random_state, 1, sizeof random_state);  // Every form gets the same gradients.
    for (const sp_tensor *y = out.results.items; y < out.results.items + out.results.count; y++) {
      if (sp_is_float(y->dtype)) inputs.items[inputs.count++] = draw_tensor(*y, false);
    }
    sp_function *gradient = sp_grad(function, data_count, data);
    const char *error = run(gradient, &inputs, &out.results);
    cr_expect_null(error, "the gradient of %s | %s: %s", parameters, model->body, error);
    sp_function_free(gradient);
  }
  sp_function_free(function);
  return out;
}

// ---- Comparing the forms

static bool agree(const sp_tensor *a, const sp_tensor *b) {
  double tolerance = a->dtype == SP_F16 ? 2e-3 : 2e-5;
  bool same = a->dtype == b->dtype && a->rank == b->rank &&
              memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
  for (int64_t i = 0; same && i < sp_element_count(a); i++) {
    sp_number x = sp_load(a, i), y = sp_load(b, i);
    same = x.integer == y.integer;
    if (same || !sp_is_float(a->dtype)) continue;
    same = isnan(x.real) ? isnan(y.real) : fabs(x.real - y.real) < tolerance * (1 + fabs(x.real));
  }
  return same;
}

static const char *shown(const sp_tensor *tensor) {
  char *text = sp_tensor_text(context(), tensor);
  const char *copy = text_of("%s", text);
  sp_text_free(context(), text);
  return copy;
}

static void expect_agreement(const outcome *a, const outcome *b, const char *label) {
  cr_expect_eq(!a->error, !b->error, "%s: only one form fails: %s", label,
               a->error ? a->error : b->error);
  for (int i = 0; i < a->results.count && i < b->results.count; i++) {
    const sp_tensor *x = &a->results.items[i], *y = &b->results.items[i];
    if (!agree(x, y)) cr_expect_fail("%s: result %d is %s, not %s", label, i, shown(y), shown(x));
  }
}

// Returns whether the model is valid.
static bool expect_forms_agree(const char *pattern, int line, int seed) {
  memcpy(random_state, (unsigned short[]){(unsigned short)line, (unsigned short)seed, 1},
         sizeof random_state);
  char *text = draw_from(pattern);
  const char *label = text_of("paths.cases:%d, SEED=%d: %s", line, seed, text);
  drawn_model model = draw_model(text);
  outcome outcomes[FORMS];
  for (int form = 0; form < FORMS; form++) {
    outcomes[form] = run_form(&model, form);
    expect_agreement(&outcomes[0], &outcomes[form],
                     text_of("%s, with %s dims and %s settings", label,
                             form & SYMBOLIC_DIMS ? "symbolic" : "fixed",
                             form & RUN_TIME_SETTINGS ? "run-time" : "constant"));
  }
  for (outcome *out = outcomes; out < outcomes + FORMS; out++) {
    for (int i = 0; i < out->results.count; i++) sp_tensor_free(context(), &out->results.items[i]);
  }
  return !outcomes[0].error;
}

ParameterizedTestParameters(onnx_paths, agree) {
  static int parts[PARTS] = {0, 1, 2, 3};
  return cr_make_param_array(int, parts, PARTS);
}

ParameterizedTest(const int *part, onnx_paths, agree) {
  char *rest = (char *)read_whole_file(SOURCE_DIR "/tests/prim/formats/onnx/paths.cases");
  int first = number_from("SEED", 0), draws = number_from("DRAWS", DEFAULT_DRAWS), line = 1;
  for (const char *pattern; (pattern = strsep(&rest, "\n")); line++) {
    if (!*pattern || *pattern == '#' || line % PARTS != *part) continue;
    int valid = 0;
    for (int i = 0; i < draws; i++) valid += expect_forms_agree(pattern, line, first + i);
    cr_expect_geq(valid, draws / 4, "paths.cases:%d: few of its models are valid", line);
  }
}
