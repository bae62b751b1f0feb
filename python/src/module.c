// The module, and the functions on whole programs.
#define IMPORTS_NUMPY
#include "core.h"

sp_context *module_context;
PyObject *error_type;

PyObject *decode(const char *text) {
  if (!text) return Py_NewRef(Py_None);
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

PyObject *append(PyObject *list, PyObject *item) {
  if (!item || PyList_Append(list, item) != 0) Py_CLEAR(list);
  Py_XDECREF(item);
  return list;
}

static PyObject *take_exception(void) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  if (traceback) PyException_SetTraceback(value, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return value;
}

// A rule has raised a symprim.Error, whose message the library has since put in its place.
static PyObject *raise_from_rule(const sp_error *error) {
  PyObject *cause = take_exception();
  raise_error(error);
  PyObject *exception = take_exception();
  PyException_SetCause(exception, cause);
  PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
  Py_DECREF(exception);
  return NULL;
}

PyObject *raise_error(const sp_error *error) {
  if (PyErr_Occurred()) return NULL;  // From a callback, or a signal handler.
  PyObject *message = decode(error->message);
  if (message && error->line)
    PyErr_Format(error_type, "line %d, column %d: %U", error->line, error->column, message);
  if (message && !error->line) PyErr_SetObject(error_type, message);
  Py_XDECREF(message);
  return NULL;
}

PyObject *raise_context_error(sp_context *context) {
  sp_error error;
  sp_status status = sp_context_take_error(context, &error);
  if (status == SP_ERROR_INVALID && PyErr_ExceptionMatches(error_type))
    return raise_from_rule(&error);
  return raise_error(&error);
}

int as_function(PyObject *capsule, void *h) { return unwrap_handle(capsule, "function", h); }

// This needs no lock: freeing uses nothing of the context but its allocator.
static void free_function(PyObject *capsule) {
  handle f;
  if (!as_function(capsule, &f)) return;
  sp_function_free(f.pointer);
  release_family(f.kin);
}

PyObject *wrap_function(family *kin, sp_function *function) {
  PyObject *capsule = PyErr_Occurred()
                          ? raise_context_error(kin->context)
                          : wrap_handle((handle){function, kin}, "function", free_function);
  if (capsule) retain_family(kin);
  if (!capsule) sp_function_free(function);
  return capsule;
}

PyObject *wrap_first_function(family *kin, sp_function *function) {
  PyObject *capsule = wrap_function(kin, function);
  release_family(kin);
  return capsule;
}

PyObject *take_text(sp_context *context, char *text) {
  if (!text) return raise_context_error(context);
  PyObject *string = decode(text);
  sp_text_free(context, text);
  return string;
}

PyObject *none_or_raise(sp_context *context, sp_status status) {
  return status == SP_OK && !PyErr_Occurred() ? Py_NewRef(Py_None) : raise_context_error(context);
}

typedef sp_function *function_reader(sp_context *context, const char *source, size_t size);

static PyObject *read_function(function_reader *read, const char *source, size_t size) {
  family *kin = new_family();
  if (!kin || !start_work(kin)) return NULL;
  sp_function *function = read(kin->context, source, size);
  finish_work(kin);
  return wrap_first_function(kin, function);
}

static sp_function *read_path(sp_context *context, const char *path, size_t unused) {
  return sp_function_load(context, path);
}

static sp_function *read_bytes(sp_context *context, const char *bytes, size_t size) {
  return sp_function_from_bytes(context, bytes, size);
}

static PyObject *parse(PyObject *module, PyObject *arguments) {
  const char *text;
  Py_ssize_t length;
  if (!PyArg_ParseTuple(arguments, "s#", &text, &length)) return NULL;
  return read_function(sp_function_parse, text, (size_t)length);
}

static PyObject *load(PyObject *module, PyObject *arguments) {
  const char *path;
  return PyArg_ParseTuple(arguments, "y", &path) ? read_function(read_path, path, 0) : NULL;
}

static PyObject *from_bytes(PyObject *module, PyObject *arguments) {
  const char *bytes;
  Py_ssize_t size;
  if (!PyArg_ParseTuple(arguments, "y#", &bytes, &size)) return NULL;
  return read_function(read_bytes, bytes, (size_t)size);
}

static void *allocate_bytes(void *result, size_t size) {
  PyObject *bytes = *(PyObject **)result = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
  return bytes ? PyBytes_AS_STRING(bytes) : NULL;
}

static PyObject *to_bytes(PyObject *module, PyObject *capsule) {
  handle f;
  PyObject *bytes = NULL;
  if (!as_function(capsule, &f) || !lock_family(f.kin)) return NULL;
  sp_function_to_bytes(f.pointer, allocate_bytes, &bytes);
  unlock_family(f.kin);
  return bytes ? bytes : raise_context_error(f.kin->context);
}

// A copy of the second function in the family of the first.
static PyObject *copy_beside(PyObject *module, PyObject *arguments) {
  handle host;
  PyObject *capsule, *bytes, *result = NULL;
  if (!PyArg_ParseTuple(arguments, "O&O", as_function, &host, &capsule) ||
      !(bytes = to_bytes(module, capsule)))
    return NULL;
  if (start_work(host.kin)) {
    sp_function *copy = sp_function_from_bytes(host.kin->context, PyBytes_AS_STRING(bytes),
                                               (size_t)PyBytes_GET_SIZE(bytes));
    finish_work(host.kin);
    result = wrap_function(host.kin, copy);
  }
  Py_DECREF(bytes);
  return result;
}

static PyObject *save(PyObject *module, PyObject *arguments) {
  handle f;
  const char *path;
  if (!PyArg_ParseTuple(arguments, "O&y", as_function, &f, &path) || !start_work(f.kin))
    return NULL;
  sp_status status = sp_function_save(f.pointer, path);
  finish_work(f.kin);
  return none_or_raise(f.kin->context, status);
}

static PyObject *save_c(PyObject *module, PyObject *arguments) {
  handle f;
  const char *path, *prefix;
  if (!PyArg_ParseTuple(arguments, "O&yz", as_function, &f, &path, &prefix) || !start_work(f.kin))
    return NULL;
  sp_status status = sp_lower_save(f.pointer, path, prefix);
  finish_work(f.kin);
  return none_or_raise(f.kin->context, status);
}

static PyObject *text(PyObject *module, PyObject *arguments) {
  handle f;
  if (!PyArg_ParseTuple(arguments, "O&", as_function, &f) || !start_work(f.kin)) return NULL;
  char *printed = sp_function_text(f.pointer);
  finish_work(f.kin);
  return take_text(f.kin->context, printed);
}

static PyObject *lowered_text(PyObject *module, PyObject *arguments) {
  handle f;
  const char *pass;
  if (!PyArg_ParseTuple(arguments, "O&z", as_function, &f, &pass) || !start_work(f.kin))
    return NULL;
  char *printed = pass ? sp_lower_text_after(f.pointer, pass) : sp_lower_text(f.pointer);
  finish_work(f.kin);
  return take_text(f.kin->context, printed);
}

static PyObject *weights(PyObject *module, PyObject *capsule) {
  handle f;
  if (!as_function(capsule, &f) || !lock_family(f.kin)) return NULL;
  PyObject *list = PyList_New(0);
  for (int i = 0; list && i < sp_function_node_count(f.pointer); i++) {
    const sp_node *node = sp_function_node(f.pointer, i);
    sp_tensor tensor;
    if (strcmp(sp_node_op(node), "weight") != 0 || !sp_node_arg(node, 0)->as.integer) continue;
    sp_value_data(sp_node_result(node, 0), &tensor);
    list = append(list, Py_BuildValue("NN", decode(sp_value_name(sp_node_result(node, 0))),
                                      copy_to_array(&tensor)));
  }
  unlock_family(f.kin);
  return list;
}

static PyObject *op_names(PyObject *module, PyObject *unused) {
  PyObject *names = PyList_New(sp_op_count(module_context));
  for (int i = 0; names && i < sp_op_count(module_context); i++)
    PyList_SET_ITEM(names, i, decode(sp_op_name(module_context, i)));
  return names;
}

static PyObject *describe(PyObject *module, PyObject *name) {
  const char *op = PyUnicode_AsUTF8(name);
  return op ? take_text(module_context, sp_op_describe(module_context, op)) : NULL;
}

static PyObject *is_primitive(PyObject *module, PyObject *name) {
  const char *op = PyUnicode_AsUTF8(name);
  if (!op) return NULL;
  bool answer = sp_op_is_primitive(module_context, op);
  sp_error error;
  return sp_context_take_error(module_context, &error) == SP_OK ? PyBool_FromLong(answer)
                                                                : raise_error(&error);
}

static PyMethodDef methods[] = {{"parse", parse, METH_VARARGS},
                                {"load", load, METH_VARARGS},
                                {"from_bytes", from_bytes, METH_VARARGS},
                                {"to_bytes", to_bytes, METH_O},
                                {"copy_beside", copy_beside, METH_VARARGS},
                                {"save", save, METH_VARARGS},
                                {"save_c", save_c, METH_VARARGS},
                                {"text", text, METH_VARARGS},
                                {"lowered_text", lowered_text, METH_VARARGS},
                                {"weights", weights, METH_O},
                                {"compile", compile_program, METH_VARARGS},
                                {"order_inputs", order_inputs, METH_VARARGS},
                                {"op_names", op_names, METH_NOARGS},
                                {"describe", describe, METH_O},
                                {"is_primitive", is_primitive, METH_O},
                                {NULL}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "symprim._core", NULL, -1, methods};

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void) {
  if (_import_array() < 0 || !find_main_thread()) return NULL;
  if (!(module_context = sp_context_new(NULL))) return PyErr_NoMemory();
  error_type =
      PyErr_NewExceptionWithDoc("symprim.Error", "A bad program, argument or input.", NULL, NULL);
  PyObject *module = error_type ? PyModule_Create(&definition) : NULL;
  if (module &&
      (PyModule_AddFunctions(module, building_methods) ||
       PyModule_AddFunctions(module, callback_methods) ||
       PyModule_AddFunctions(module, torch_methods) ||
       PyModule_AddFunctions(module, pass_methods) || PyModule_AddFunctions(module, dim_methods) ||
       PyModule_AddFunctions(module, walking_methods) || PyModule_AddType(module, &program_type) ||
       PyType_Ready(&result_block_type) || PyModule_AddObjectRef(module, "Error", error_type) ||
       PyModule_AddStringConstant(module, "version", sp_version()))) {
    Py_CLEAR(module);
  }
  return module;
}
