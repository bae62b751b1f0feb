// The module, and the functions on whole programs.
#define IMPORTS_NUMPY
#include "core.h"

sp_context *context;
PyObject *error_type;

static PyObject *decode(const char *text) {
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

PyObject *raise_error(const sp_error *error) {
  PyObject *message = decode(error->message);
  if (message && error->line)
    PyErr_Format(error_type, "line %d, column %d: %U", error->line, error->column, message);
  if (message && !error->line) PyErr_SetObject(error_type, message);
  Py_XDECREF(message);
  return NULL;
}

PyObject *raise_context_error(void) {
  sp_error error;
  sp_context_take_error(context, &error);
  return raise_error(&error);
}

static void free_function(PyObject *capsule) {
  sp_function_free(PyCapsule_GetPointer(capsule, "function"));
}

PyObject *wrap_function(sp_function *function) {
  if (!function) return raise_context_error();
  PyObject *capsule = PyCapsule_New(function, "function", free_function);
  if (!capsule) sp_function_free(function);
  return capsule;
}

int as_function(PyObject *capsule, void *function) {
  return (*(void **)function = PyCapsule_GetPointer(capsule, "function")) != NULL;
}

PyObject *take_text(char *text) {
  if (!text) return raise_context_error();
  PyObject *string = decode(text);
  sp_text_free(context, text);
  return string;
}

static PyObject *done(sp_status status) {
  return status == SP_OK ? Py_NewRef(Py_None) : raise_context_error();
}

static PyObject *parse(PyObject *module, PyObject *arguments) {
  const char *text;
  Py_ssize_t length;
  return PyArg_ParseTuple(arguments, "s#", &text, &length)
             ? wrap_function(sp_function_parse(context, text, (size_t)length))
             : NULL;
}

static PyObject *load(PyObject *module, PyObject *arguments) {
  const char *path;
  return PyArg_ParseTuple(arguments, "y", &path) ? wrap_function(sp_function_load(context, path))
                                                 : NULL;
}

static PyObject *save(PyObject *module, PyObject *arguments) {
  sp_function *function;
  const char *path;
  return PyArg_ParseTuple(arguments, "O&y", as_function, &function, &path)
             ? done(sp_function_save(function, path))
             : NULL;
}

static PyObject *save_c(PyObject *module, PyObject *arguments) {
  sp_function *function;
  const char *path, *prefix;
  return PyArg_ParseTuple(arguments, "O&yz", as_function, &function, &path, &prefix)
             ? done(sp_lower_save(function, path, prefix))
             : NULL;
}

static PyObject *text(PyObject *module, PyObject *arguments) {
  sp_function *function;
  int lowered;
  if (!PyArg_ParseTuple(arguments, "O&p", as_function, &function, &lowered)) return NULL;
  return take_text(lowered ? sp_lower_text(function) : sp_function_text(function));
}

// The strings belong to the list. Free the array with PyMem_Free.
static const char **strings_of(PyObject *list) {
  const char **strings = PyMem_Calloc((size_t)PyList_GET_SIZE(list) + 1, sizeof *strings);
  if (!strings) PyErr_NoMemory();
  for (Py_ssize_t i = 0; strings && i < PyList_GET_SIZE(list); i++) {
    if ((strings[i] = PyUnicode_AsUTF8(PyList_GET_ITEM(list, i)))) continue;
    PyMem_Free(strings);
    return NULL;
  }
  return strings;
}

static PyObject *grad(PyObject *module, PyObject *arguments) {
  sp_function *function;
  PyObject *wrt;
  int wrt_parameters;
  const char **names;
  if (!PyArg_ParseTuple(arguments, "O&O!p", as_function, &function, &PyList_Type, &wrt,
                        &wrt_parameters) ||
      !(names = strings_of(wrt)))
    return NULL;
  function = sp_grad(function, (int)PyList_GET_SIZE(wrt), wrt_parameters ? NULL : names);
  PyMem_Free(names);
  return wrap_function(function);
}

static PyObject *decompose(PyObject *module, PyObject *arguments) {
  sp_function *function;
  PyObject *ops;
  int only, symbolic;
  const char **names;
  if (!PyArg_ParseTuple(arguments, "O&O!pp", as_function, &function, &PyList_Type, &ops, &only,
                        &symbolic) ||
      !(names = strings_of(ops)))
    return NULL;
  function = sp_decompose(function, &(sp_decompose_options){(int)PyList_GET_SIZE(ops), names,
                                                            .only = only, .symbolic = symbolic});
  PyMem_Free(names);
  return wrap_function(function);
}

static PyObject *split_grad(PyObject *module, PyObject *capsule) {
  sp_function *function, *forward, *backward;
  if (!as_function(capsule, &function)) return NULL;
  if (sp_split_grad(function, &forward, &backward) != SP_OK) return raise_context_error();
  return Py_BuildValue("NN", wrap_function(forward), wrap_function(backward));
}

static PyObject *lift_weights(PyObject *module, PyObject *capsule) {
  sp_function *function;
  return as_function(capsule, &function) ? wrap_function(sp_lift_weights(function)) : NULL;
}

static PyObject *weights(PyObject *module, PyObject *capsule) {
  sp_function *function;
  PyObject *list = as_function(capsule, &function) ? PyList_New(0) : NULL;
  for (int i = 0; list && i < sp_function_node_count(function); i++) {
    const sp_node *node = sp_function_node(function, i);
    sp_tensor tensor;
    if (strcmp(sp_node_op(node), "weight") != 0 || !sp_node_arg(node, 0)->as.integer) continue;
    sp_value_data(sp_node_result(node, 0), &tensor);
    PyObject *pair =
        Py_BuildValue("NN", decode(sp_value_name(sp_node_result(node, 0))), copy_to_array(&tensor));
    if (!pair || PyList_Append(list, pair) != 0) Py_CLEAR(list);
    Py_XDECREF(pair);
  }
  return list;
}

static PyObject *op_names(PyObject *module, PyObject *unused) {
  PyObject *names = PyList_New(sp_op_count(context));
  for (int i = 0; names && i < sp_op_count(context); i++)
    PyList_SET_ITEM(names, i, decode(sp_op_name(context, i)));
  return names;
}

static PyObject *describe(PyObject *module, PyObject *name) {
  const char *op = PyUnicode_AsUTF8(name);
  return op ? take_text(sp_op_describe(context, op)) : NULL;
}

static PyMethodDef methods[] = {{"parse", parse, METH_VARARGS},
                                {"load", load, METH_VARARGS},
                                {"save", save, METH_VARARGS},
                                {"save_c", save_c, METH_VARARGS},
                                {"text", text, METH_VARARGS},
                                {"grad", grad, METH_VARARGS},
                                {"decompose", decompose, METH_VARARGS},
                                {"split_grad", split_grad, METH_O},
                                {"lift_weights", lift_weights, METH_O},
                                {"weights", weights, METH_O},
                                {"compile", compile_program, METH_VARARGS},
                                {"op_names", op_names, METH_NOARGS},
                                {"describe", describe, METH_O},
                                {NULL}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "symprim._core", NULL, -1, methods};

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void) {
  if (_import_array() < 0) return NULL;
  if (!(context = sp_context_new(NULL))) return PyErr_NoMemory();
  error_type =
      PyErr_NewExceptionWithDoc("symprim.Error", "A bad program, argument or input.", NULL, NULL);
  PyObject *module = error_type ? PyModule_Create(&definition) : NULL;
  if (module &&
      (PyModule_AddFunctions(module, building_methods) || PyModule_AddType(module, &program_type) ||
       PyModule_AddObjectRef(module, "Error", error_type) ||
       PyModule_AddStringConstant(module, "version", sp_version()))) {
    Py_CLEAR(module);
  }
  return module;
}
