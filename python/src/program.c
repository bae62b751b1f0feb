// A compiled program, called with arrays.
#include "core.h"

enum { ON_STACK = 24 };

typedef struct {
  PyVarObject head;
  vectorcallfunc call;
  sp_program *program;
  family *kin;
  int result_count;
  sp_dtype input_types[];
} program_object;

// The library allocates the others, which are copied afterwards.
static bool is_written_in_place(const sp_tensor *result) {
  for (int axis = 0; axis < result->rank; axis++) {
    if (result->shape[axis] == SP_SIZE_FROM_DATA) return false;
  }
  return numpy_has(result->dtype);
}

static PyObject *run(const program_object *self, sp_tensor *inputs, void *unused) {
  int input_count = (int)Py_SIZE(self), count = self->result_count;
  sp_tensor *results = inputs + input_count;
  sp_error error;
  if (sp_program_shapes(self->program, input_count, inputs, count, results, NULL, &error) != SP_OK)
    return raise_error(&error);
  PyObject *arrays = PyTuple_New(count);
  for (int i = 0; arrays && i < count; i++) {
    if (!is_written_in_place(&results[i])) continue;
    PyObject *array = new_array(&results[i]);
    PyTuple_SET_ITEM(arrays, i, array);
    if (array) results[i].data = PyArray_DATA((PyArrayObject *)array);
    if (!array) Py_CLEAR(arrays);
  }
  if (!arrays) return NULL;
  signal_watch watch;
  sp_run_options options = {.cancelled = handler_has_raised, .user = &watch};
  release_gil(&watch);
  sp_status status =
      sp_program_run(self->program, input_count, inputs, count, results, &options, &error);
  take_gil(&watch);
  for (int i = 0; i < count && status == SP_OK; i++) {
    if (PyTuple_GET_ITEM(arrays, i)) continue;
    if (!PyErr_Occurred()) PyTuple_SET_ITEM(arrays, i, copy_to_array(&results[i]));
    sp_tensor_free(module_context, &results[i]);
  }
  if (status != SP_OK) raise_error(&error);
  if (PyErr_Occurred()) Py_CLEAR(arrays);
  return arrays;
}

// What is done with the inputs once they are read. There is room for the results after them.
typedef PyObject *input_user(const program_object *self, sp_tensor *tensors, void *data);

static inline PyObject *with_inputs(const program_object *self, PyObject *const *arguments,
                                    Py_ssize_t given, input_user *use, void *data) {
  int count = (int)Py_SIZE(self), read = 0;
  if (given != count) {
    return PyErr_Format(error_type, "the function takes %d inputs, by position, but %zd were given",
                        count, given);
  }
  sp_tensor few_tensors[ON_STACK];
  PyObject *few_owners[ON_STACK];
  size_t total = (size_t)count + (size_t)self->result_count;
  sp_tensor *tensors = total <= ON_STACK
                           ? few_tensors
                           : PyMem_Malloc(total * (sizeof(sp_tensor) + sizeof(PyObject *)));
  if (!tensors) return PyErr_NoMemory();
  PyObject **owners = total <= ON_STACK ? few_owners : (PyObject **)(tensors + total);
  while (read < count && (owners[read] = read_input(arguments[read], self->input_types[read], read,
                                                    &tensors[read])))
    read++;
  memset(tensors + count, 0, (size_t)self->result_count * sizeof *tensors);
  PyObject *outcome = read == count ? use(self, tensors, data) : NULL;
  for (int i = 0; i < read; i++) Py_DECREF(owners[i]);
  if (tensors != few_tensors) PyMem_Free(tensors);
  return outcome;
}

static PyObject *call(PyObject *self, PyObject *const *arguments, size_t flagged_count,
                      PyObject *keywords) {
  if (keywords && PyTuple_GET_SIZE(keywords))
    return PyErr_Format(error_type, "the function takes its inputs by position");
  return with_inputs((program_object *)self, arguments, PyVectorcall_NARGS(flagged_count), run,
                     NULL);
}

typedef struct {
  int runs;
  PyObject *trace;  // Bytes, or NULL.
} profile_options;

static PyObject *run_profiled(const program_object *self, sp_tensor *inputs, void *data) {
  const profile_options *options = data;
  const char *trace = options->trace ? PyBytes_AS_STRING(options->trace) : NULL;
  if (!start_work(self->kin)) return NULL;
  char *table = sp_program_profile(self->program, (int)Py_SIZE(self), inputs, options->runs, trace);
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
    table = with_inputs((program_object *)self, PySequence_Fast_ITEMS(inputs),
                        PyTuple_GET_SIZE(inputs), run_profiled, &options);
  Py_XDECREF(options.trace);
  Py_XDECREF(none);
  return table;
}

static void free_program(PyObject *self) {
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

static PyGetSetDef properties[] = {
    {"backend", get_backend, NULL, "'native', 'interpreter' or 'reference'."}, {NULL}};

static PyMethodDef methods[] = {
    {"profile", (PyCFunction)(void (*)(void))profile, METH_VARARGS | METH_KEYWORDS,
     "profile(*inputs, runs=10, trace=None)\n--\n\n"
     "A table of the kernels by time. `trace` is a path, for a file that Perfetto opens."},
    {NULL}};

PyTypeObject program_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "symprim.Program",
    .tp_doc = "A compiled function. Call it with arrays, for a tuple of new ones.",
    .tp_basicsize = offsetof(program_object, input_types),
    .tp_itemsize = sizeof(sp_dtype),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(program_object, call),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = free_program,
    .tp_methods = methods,
    .tp_getset = properties,
};

// The family is locked.
static program_object *new_program(handle f) {
  program_object *self =
      PyObject_NewVar(program_object, &program_type, sp_function_parameter_count(f.pointer));
  if (!self) return NULL;
  self->call = call;
  self->program = NULL;
  self->kin = retain_family(f.kin);
  self->result_count = sp_function_result_count(f.pointer);
  for (int i = 0; i < Py_SIZE(self); i++)
    self->input_types[i] = sp_value_dtype(sp_function_parameter(f.pointer, i));
  return self;
}

PyObject *compile_program(PyObject *module, PyObject *arguments) {
  handle f;
  int backend, threads;
  if (!PyArg_ParseTuple(arguments, "O&ii", as_function, &f, &backend, &threads) ||
      !lock_family(f.kin))
    return NULL;
  program_object *self = new_program(f);
  release_gil(&f.kin->watch);
  if (self)
    self->program = sp_compile(f.pointer, &(sp_compile_options){(sp_backend)backend, threads});
  finish_work(f.kin);
  if (self && self->program) return (PyObject *)self;
  raise_context_error(f.kin->context);
  Py_XDECREF(self);
  return NULL;
}
