// A compiled program, called with arrays.
#include "core.h"

enum { ON_STACK = 24 };

// An input or a result.
typedef struct {
  sp_dtype dtype;
  int partner;  // In a donation; or -1.
} port;

typedef struct {
  PyVarObject head;
  vectorcallfunc call;
  sp_program *program;
  family *kin;
  result_pool *pool;
  PyObject *input_names, *result_names;  // Tuples.
  int input_count, result_count;
  int seed;      // The input that a call may leave to chance, or -1.
  port ports[];  // The inputs, and then the results.
} program_object;

// What holds one tensor's data during a call.
typedef struct {
  PyObject *owner;
  PyObject *given;  // The caller's own object, if the run writes to it.
  result_block *block;
} holder;

// One call. The results follow the inputs in both arrays.
typedef struct {
  signal_watch watch;  // First, for the `cancelled` callback.
  const program_object *self;
  sp_tensor *tensors;
  holder *holders;
  result_block *spare;
} call_state;

static void *allocate_result(void *user, int index, const sp_tensor *result, size_t bytes) {
  call_state *c = user;
  return take_block(&c->spare, bytes, c->tensors, c->self->input_count,
                    &c->holders[c->self->input_count + index].block);
}

static PyObject *wrap_result(const call_state *c, int index) {
  const int at = c->self->input_count + index, donor = c->self->ports[at].partner;
  holder *h = &c->holders[at];
  if (h->given || donor >= 0) return Py_NewRef(h->given ? h->given : c->holders[donor].given);
  PyObject *owner = adopt_block(c->self->pool, h->block);
  h->block = NULL;
  return view_as_array(&c->tensors[at], owner);
}

static bool read_buffers(call_state *c, PyObject *const *buffers) {
  for (int i = 0, at = c->self->input_count; buffers && i < c->self->result_count; i++, at++) {
    if (!buffers[i] || buffers[i] == Py_None) continue;
    c->holders[at].given = buffers[i];
    c->holders[at].owner = read_buffer(buffers[i], c->self->ports[at].dtype, "the buffer of result",
                                       i, &c->tensors[at]);
    if (!c->holders[at].owner) return false;
  }
  return true;
}

static PyObject *run(call_state *c, void *buffers) {
  const program_object *self = c->self;
  if (!read_buffers(c, buffers)) return NULL;
  sp_error error;
  const sp_run_options options = {
      .allocate_result = allocate_result, .user = c, .cancelled = handler_has_raised};
  c->spare = self->pool->spare;
  self->pool->spare = NULL;
  self->pool->room = 0;
  release_gil(&c->watch);
  const sp_status status =
      sp_program_run(self->program, self->input_count, c->tensors, self->result_count,
                     c->tensors + self->input_count, &options, &error);
  free_blocks(c->spare);
  take_gil(&c->watch);
  if (status != SP_OK) return raise_error(&error);
  PyObject *arrays = PyErr_Occurred() ? NULL : PyTuple_New(self->result_count);
  for (int i = 0; arrays && i < self->result_count; i++) {
    PyObject *array = wrap_result(c, i);
    PyTuple_SET_ITEM(arrays, i, array);
    if (!array) Py_CLEAR(arrays);
  }
  return arrays;
}

static bool read_inputs(call_state *c, PyObject *const *arguments) {
  for (int i = 0; i < c->self->input_count; i++) {
    const port *p = &c->self->ports[i];
    if (i == c->self->seed && arguments[i] == Py_None && p->partner < 0)
      continue;  // The run draws it.
    c->holders[i].given = arguments[i];
    c->holders[i].owner = p->partner < 0 ? read_input(arguments[i], p->dtype, i, &c->tensors[i])
                                         : read_buffer(arguments[i], p->dtype, "the donated input",
                                                       i, &c->tensors[i]);
    if (!c->holders[i].owner) return false;
  }
  return true;
}

// Reads an argument for each input, and then calls `use`.
static inline PyObject *with_inputs(const program_object *self, PyObject *const *arguments,
                                    PyObject *(*use)(call_state *c, void *data), void *data) {
  sp_tensor few_tensors[ON_STACK];
  holder few_holders[ON_STACK];
  const size_t total = (size_t)Py_SIZE(self);
  call_state c = {.self = self, .tensors = few_tensors, .holders = few_holders};
  if (total > ON_STACK) {
    if (!(c.tensors = PyMem_Malloc(total * (sizeof(sp_tensor) + sizeof(holder)))))
      return PyErr_NoMemory();
    c.holders = (holder *)(c.tensors + total);
  }
  for (size_t i = 0; i < total; i++) {
    c.tensors[i].data = NULL;
    c.holders[i] = (holder){0};
  }
  PyObject *outcome = read_inputs(&c, arguments) ? use(&c, data) : NULL;
  for (size_t i = 0; i < total; i++) {
    Py_XDECREF(c.holders[i].owner);
    free_blocks(c.holders[i].block);
  }
  if (c.tensors != few_tensors) PyMem_Free(c.tensors);
  return outcome;
}

// Inputs by position pass over the seed if it is named, or if there are too few to include it.
static Py_ssize_t skipped_input(const program_object *self, Py_ssize_t count, PyObject *named) {
  if (self->seed < 0 || count >= self->input_count) return -1;
  const bool is_named = named && PyDict_GetItemString(named, "random_seed");
  return is_named || count + (named ? PyDict_GET_SIZE(named) : 0) < self->input_count ? self->seed
                                                                                      : -1;
}

// The same for inputs by position and in the dict `named`, which may be NULL. The tuple of them all
// keeps the arrays alive, whatever another thread does to the caller's own lists.
static PyObject *with_any_inputs(const program_object *self, PyObject *const *first,
                                 Py_ssize_t count, PyObject *named,
                                 PyObject *(*use)(call_state *c, void *data), void *data) {
  PyObject *inputs = place_by_name(self->input_names, "input", first, count,
                                   skipped_input(self, count, named), named);
  if (inputs && self->seed >= 0 && !PyTuple_GET_ITEM(inputs, self->seed))
    PyTuple_SET_ITEM(inputs, self->seed, Py_NewRef(Py_None));
  if (!(inputs = require_all_inputs(self->input_names, inputs))) return NULL;
  PyObject *outcome = with_inputs(self, PySequence_Fast_ITEMS(inputs), use, data);
  Py_DECREF(inputs);
  return outcome;
}

static PyObject *call_with_keywords(PyObject *self, PyObject *inputs, PyObject *named) {
  return with_any_inputs((program_object *)self, PySequence_Fast_ITEMS(inputs),
                         PyTuple_GET_SIZE(inputs), named, run, NULL);
}

static PyObject *call(PyObject *object, PyObject *const *arguments, size_t flagged_count,
                      PyObject *keywords) {
  const program_object *self = (program_object *)object;
  const Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
  if (count == self->input_count && !keywords) return with_inputs(self, arguments, run, NULL);
  PyObject *named = PyDict_New();
  for (Py_ssize_t i = 0; named && keywords && i < PyTuple_GET_SIZE(keywords); i++) {
    if (PyDict_SetItem(named, PyTuple_GET_ITEM(keywords, i), arguments[count + i]) != 0)
      Py_CLEAR(named);
  }
  PyObject *results = named ? with_any_inputs(self, arguments, count, named, run, NULL) : NULL;
  Py_XDECREF(named);
  return results;
}

static PyObject *call_for_dict(PyObject *self, PyObject *inputs, PyObject *named) {
  return results_by_name(((program_object *)self)->result_names,
                         call_with_keywords(self, inputs, named));
}

// A copy as a dict, if it is a mapping, and otherwise as a tuple.
static PyObject *dict_or_tuple(PyObject *given) {
  if (PyList_Check(given) || PyTuple_Check(given) || !PyObject_HasAttrString(given, "keys"))
    return PySequence_Tuple(given);
  return PyObject_CallOneArg((PyObject *)&PyDict_Type, given);
}

// A tuple with an entry for each result, which is None or NULL if it has no buffer.
static PyObject *buffers_in(const program_object *self, PyObject *out) {
  PyObject *given = dict_or_tuple(out), *buffers = NULL;
  if (given && PyDict_Check(given)) {
    buffers = place_by_name(self->result_names, "result", NULL, 0, -1, given);
  } else if (given && PyTuple_GET_SIZE(given) == self->result_count) {
    buffers = Py_NewRef(given);
  } else if (given) {
    PyErr_Format(error_type, "the function gives %d results, but `out` has %zd", self->result_count,
                 PyTuple_GET_SIZE(given));
  }
  Py_XDECREF(given);
  return buffers;
}

static PyObject *run_into(PyObject *object, PyObject *arguments, PyObject *keywords) {
  static char *names[] = {"inputs", "out", NULL};
  const program_object *self = (program_object *)object;
  PyObject *inputs, *out = Py_None, *results = NULL;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|O:run", names, &inputs, &out) ||
      !(inputs = dict_or_tuple(inputs)))
    return NULL;
  PyObject *buffers = out == Py_None ? NULL : buffers_in(self, out);
  void *items = buffers ? (void *)PySequence_Fast_ITEMS(buffers) : NULL;
  if (!PyErr_Occurred()) {
    results = PyDict_Check(inputs) ? with_any_inputs(self, NULL, 0, inputs, run, items)
                                   : with_any_inputs(self, PySequence_Fast_ITEMS(inputs),
                                                     PyTuple_GET_SIZE(inputs), NULL, run, items);
  }
  Py_DECREF(inputs);
  Py_XDECREF(buffers);
  return results;
}

static PyObject *shape_of(const sp_tensor *tensor) {
  PyObject *dims = PyList_New(0);
  for (int axis = 0; dims && axis < tensor->rank; axis++) {
    const int64_t size = tensor->shape[axis];
    dims = append(dims, size == SP_SIZE_FROM_DATA ? Py_NewRef(Py_None) : PyLong_FromLongLong(size));
  }
  PyObject *shape = dims ? PyList_AsTuple(dims) : NULL;
  Py_XDECREF(dims);
  return shape;
}

static PyObject *find_shapes(call_state *c, void *unused) {
  const program_object *self = c->self;
  sp_tensor *results = c->tensors + self->input_count;
  sp_error error;
  if (sp_program_shapes(self->program, self->input_count, c->tensors, self->result_count, results,
                        NULL, &error) != SP_OK)
    return raise_error(&error);
  PyObject *shapes = PyList_New(0);
  for (int i = 0; shapes && i < self->result_count; i++)
    shapes = append(shapes, shape_of(&results[i]));
  return shapes;
}

static PyObject *result_shapes(PyObject *self, PyObject *inputs, PyObject *named) {
  return with_any_inputs((program_object *)self, PySequence_Fast_ITEMS(inputs),
                         PyTuple_GET_SIZE(inputs), named, find_shapes, NULL);
}

typedef struct {
  int runs;
  PyObject *trace;  // Bytes, or NULL.
} profile_options;

static PyObject *run_profiled(call_state *c, void *data) {
  const program_object *self = c->self;
  const profile_options *options = data;
  const char *trace = options->trace ? PyBytes_AS_STRING(options->trace) : NULL;
  if (!start_work(self->kin)) return NULL;
  char *table =
      sp_program_profile(self->program, self->input_count, c->tensors, options->runs, trace);
  finish_work(self->kin);
  return take_text(self->kin->context, table);
}

static int as_optional_path(PyObject *path, void *bytes) {
  return path == Py_None || PyUnicode_FSConverter(path, bytes);
}

static PyObject *profile(PyObject *self, PyObject *inputs, PyObject *keywords) {
  static char *names[] = {"runs", "trace", NULL};
  profile_options options = {.runs = 10};
  PyObject *none = PyTuple_New(0), *table = NULL;
  if (none && PyArg_ParseTupleAndKeywords(none, keywords, "|$iO&:profile", names, &options.runs,
                                          as_optional_path, &options.trace))
    table = with_any_inputs((program_object *)self, PySequence_Fast_ITEMS(inputs),
                            PyTuple_GET_SIZE(inputs), NULL, run_profiled, &options);
  Py_XDECREF(options.trace);
  Py_XDECREF(none);
  return table;
}

static void free_program(PyObject *self) {
  result_pool *pool = ((program_object *)self)->pool;
  if (pool) {
    free_blocks(pool->spare);
    *pool = (result_pool){pool->references};
  }
  release_pool(pool);
  Py_XDECREF(((program_object *)self)->input_names);
  Py_XDECREF(((program_object *)self)->result_names);
  sp_program_free(((program_object *)self)->program);
  release_family(((program_object *)self)->kin);
  Py_TYPE(self)->tp_free(self);
}

static PyObject *get_backend(PyObject *self, void *unused) {
  static const char *const names[] = {[SP_BACKEND_NATIVE] = "native",
                                      [SP_BACKEND_REFERENCE] = "reference",
                                      [SP_BACKEND_INTERPRETER] = "interpreter"};
  return PyUnicode_FromString(names[sp_program_backend(((program_object *)self)->program)]);
}

static PyObject *get_input_names(PyObject *self, void *unused) {
  return Py_NewRef(((program_object *)self)->input_names);
}

static PyObject *get_result_names(PyObject *self, void *unused) {
  return Py_NewRef(((program_object *)self)->result_names);
}

static PyGetSetDef properties[] = {
    {"input_names", get_input_names, NULL, "In order."},
    {"result_names", get_result_names, NULL, "In order, with None for a result that has none."},
    {"backend", get_backend, NULL, "'native', 'interpreter' or 'reference'."},
    {NULL}};

static PyMethodDef methods[] = {
    {"run", (PyCFunction)(void (*)(void))run_into, METH_VARARGS | METH_KEYWORDS,
     "run(inputs, out=None)\n--\n\n"
     "As a call, but writes each result into its array in `out`, unless that is None.\n"
     "Each of the two is a sequence, or a mapping from names."},
    {"named", (PyCFunction)(void (*)(void))call_for_dict, METH_VARARGS | METH_KEYWORDS,
     "named(*inputs, **named_inputs)\n--\n\n"
     "As a call, but gives a dict of the results by name."},
    {"shapes", (PyCFunction)(void (*)(void))result_shapes, METH_VARARGS | METH_KEYWORDS,
     "shapes(*inputs, **named_inputs)\n--\n\n"
     "The shapes that a call's results would have, with None for a dim that comes from data."},
    {"profile", (PyCFunction)(void (*)(void))profile, METH_VARARGS | METH_KEYWORDS,
     "profile(*inputs, runs=10, trace=None)\n--\n\n"
     "A table of the kernels by time. `trace` is a path, for a file that Perfetto opens."},
    {NULL}};

PyTypeObject program_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "symprim.Program",
    .tp_doc =
        "A compiled function. Call it with arrays, by position or name, for a tuple of new ones.",
    .tp_basicsize = offsetof(program_object, ports),
    .tp_itemsize = sizeof(port),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(program_object, call),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = free_program,
    .tp_methods = methods,
    .tp_getset = properties,
};

static PyObject *names_of(const sp_function *f, int count, bool of_results) {
  PyObject *names = PyList_New(0);
  for (int i = 0; names && i < count; i++) {
    names = append(names, decode(of_results ? sp_function_result_name(f, i)
                                            : sp_value_name(sp_function_parameter(f, i))));
  }
  PyObject *tuple = names ? PyList_AsTuple(names) : NULL;
  Py_XDECREF(names);
  return tuple;
}

static int find_seed(const sp_function *f) {
  for (int i = 0; i < sp_function_parameter_count(f); i++) {
    sp_value input = sp_function_parameter(f, i);
    if (sp_value_name(input) && strcmp(sp_value_name(input), "random_seed") == 0 &&
        sp_value_dtype(input) == SP_I64 && !sp_value_rank(input))
      return i;
  }
  return -1;
}

// The family is locked.
static program_object *new_program(handle f) {
  const int inputs = sp_function_parameter_count(f.pointer),
            results = sp_function_result_count(f.pointer);
  program_object *self = PyObject_NewVar(program_object, &program_type, inputs + results);
  if (!self) return NULL;
  self->call = call;
  self->program = NULL;
  self->kin = retain_family(f.kin);
  self->input_count = inputs;
  self->result_count = results;
  for (int i = 0; i < inputs + results; i++) {
    sp_value value = i < inputs ? sp_function_parameter(f.pointer, i)
                                : sp_function_result(f.pointer, i - inputs);
    self->ports[i] = (port){sp_value_dtype(value), -1};
  }
  self->seed = find_seed(f.pointer);
  self->input_names = names_of(f.pointer, inputs, false);
  self->result_names = self->input_names ? names_of(f.pointer, results, true) : NULL;
  if (!(self->pool = self->result_names ? PyMem_RawMalloc(sizeof *self->pool) : NULL)) {
    Py_DECREF(self);
    return (program_object *)PyErr_NoMemory();
  }
  *self->pool = (result_pool){.references = 1};
  return self;
}

// The donations come as the bytes of an array of sp_donation.
PyObject *compile_program(PyObject *module, PyObject *arguments) {
  handle f;
  sp_compile_options options = {0};
  Py_ssize_t donation_bytes;
  int allows_winograd;
  if (!PyArg_ParseTuple(arguments, "O&iiy#p", as_function, &f, &options.backend, &options.threads,
                        &options.donations, &donation_bytes, &allows_winograd) ||
      !lock_family(f.kin))
    return NULL;
  options.no_winograd = !allows_winograd;
  options.donation_count = (int)((size_t)donation_bytes / sizeof(sp_donation));
  program_object *self = new_program(f);
  release_gil(&f.kin->watch);
  if (self) self->program = sp_compile(f.pointer, &options);
  finish_work(f.kin);
  if (!self || !self->program) {
    raise_context_error(f.kin->context);
    Py_XDECREF(self);
    return NULL;
  }
  for (const sp_donation *d = options.donations; d < options.donations + options.donation_count;
       d++) {
    self->ports[d->input].partner = d->result;
    self->ports[self->input_count + d->result].partner = d->input;
  }
  return (PyObject *)self;
}
