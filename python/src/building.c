// Building a function op by op. Values and dims are capsules, whose function the Python side keeps
// alive.
#include "core.h"

enum { DEEPEST_LIST = SP_MAX_RANK + 1, MOST_RESULTS = 1 << 16 };

static PyObject *wrap(const void *handle, const char *kind) {
  return handle ? PyCapsule_New((void *)handle, kind, NULL) : raise_context_error();
}
static int as_value(PyObject *capsule, void *value) {
  return (*(void **)value = PyCapsule_GetPointer(capsule, "value")) != NULL;
}
static int as_dim(PyObject *capsule, void *dim) {
  return (*(void **)dim = PyCapsule_GetPointer(capsule, "dim")) != NULL;
}

static bool find_dtype(const char *name, sp_dtype *dtype) {
  for (*dtype = SP_BOOL; sp_dtype_name(*dtype); ++*dtype) {
    if (strcmp(sp_dtype_name(*dtype), name) == 0) return true;
  }
  PyErr_Format(error_type,
               "'%s' is not a type: those are f16, bf16, f32, f64, i8, u8, i32, i64 and bool",
               name);
  return false;
}

static void free_arg(const sp_arg *arg) {
  for (int i = 0; arg->kind == SP_ARG_LIST && i < arg->count; i++) free_arg(&arg->as.items[i]);
  if (arg->kind == SP_ARG_LIST) PyMem_Free((void *)arg->as.items);
}

// A type's name comes as bytes, to tell it from text.
static bool convert(PyObject *object, sp_arg *arg, int depth) {
  if (PyList_Check(object) && depth <= DEEPEST_LIST) {
    sp_arg *items = PyMem_Calloc((size_t)PyList_GET_SIZE(object) + 1, sizeof *items);
    if (!items) return PyErr_NoMemory();
    *arg = (sp_arg){NULL, SP_ARG_LIST, (int)PyList_GET_SIZE(object), {.items = items}};
    for (int i = 0; i < arg->count; i++) {
      if (!convert(PyList_GET_ITEM(object, i), &items[i], depth + 1)) return false;
    }
  } else if (PyLong_Check(object)) {
    int overflows;
    *arg = (sp_arg){NULL,
                    PyBool_Check(object) ? SP_ARG_BOOL : SP_ARG_INT,
                    0,
                    {.integer = PyLong_AsLongLongAndOverflow(object, &overflows)}};
    if (overflows) PyErr_SetString(error_type, "an integer overflows 64 bits");
  } else if (PyFloat_Check(object)) {
    *arg = (sp_arg){NULL, SP_ARG_REAL, 0, {.real = PyFloat_AS_DOUBLE(object)}};
  } else if (PyUnicode_Check(object)) {
    *arg = (sp_arg){NULL, SP_ARG_TEXT, 0, {.text = PyUnicode_AsUTF8(object)}};
  } else if (PyBytes_Check(object)) {
    arg->kind = SP_ARG_DTYPE;
    find_dtype(PyBytes_AS_STRING(object), &arg->as.dtype);
  } else if (PyCapsule_CheckExact(object)) {
    arg->kind = PyCapsule_IsValid(object, "dim") ? SP_ARG_DIM : SP_ARG_VALUE;
    (arg->kind == SP_ARG_DIM ? as_dim : as_value)(object, &arg->as);
  } else if (object != Py_None) {
    PyErr_Format(error_type, "an op cannot take this %s", Py_TYPE(object)->tp_name);
  }
  return !PyErr_Occurred();
}

static PyObject *apply_converted(sp_function *function, const char *op, const sp_arg *args) {
  sp_value *results = PyMem_Malloc(MOST_RESULTS * sizeof(sp_value));
  if (!results) return PyErr_NoMemory();
  int count = sp_apply(function, op, args->count, args->as.items, 1, results);
  // Equal calls are shared, so asking again adds nothing.
  if (count > 1) count = sp_apply(function, op, args->count, args->as.items, MOST_RESULTS, results);
  PyObject *list = count < 0 ? raise_context_error() : PyList_New(count);
  for (int i = 0; list && i < count; i++) PyList_SET_ITEM(list, i, wrap(results[i], "value"));
  PyMem_Free(results);
  return list;
}

// The last len(names) arguments are attributes.
static PyObject *apply(PyObject *module, PyObject *arguments) {
  sp_function *function;
  const char *op;
  PyObject *given, *names, *results = NULL;
  if (!PyArg_ParseTuple(arguments, "O&sO!O!", as_function, &function, &op, &PyList_Type, &given,
                        &PyList_Type, &names))
    return NULL;
  sp_arg args = {0};
  bool is_valid = convert(given, &args, 0);
  for (int i = args.count - 1, name = (int)PyList_GET_SIZE(names) - 1;
       is_valid && i >= 0 && name >= 0; i--, name--) {
    is_valid = (((sp_arg *)args.as.items)[i].name =
                    PyUnicode_AsUTF8(PyList_GET_ITEM(names, name))) != NULL;
  }
  if (is_valid) results = apply_converted(function, op, &args);
  free_arg(&args);
  return results;
}

static PyObject *new_function(PyObject *module, PyObject *unused) {
  return wrap_function(sp_function_new(context));
}

static PyObject *add_parameter(PyObject *module, PyObject *arguments) {
  sp_function *function;
  const char *name, *type;
  PyObject *shape;
  sp_dtype dtype;
  sp_dim dims[SP_MAX_RANK];
  if (!PyArg_ParseTuple(arguments, "O&ssO!", as_function, &function, &name, &type, &PyList_Type,
                        &shape) ||
      !find_dtype(type, &dtype))
    return NULL;
  if (PyList_GET_SIZE(shape) > SP_MAX_RANK)
    return PyErr_Format(error_type, "a tensor is past the limit of rank %d", SP_MAX_RANK);
  for (int axis = 0; axis < PyList_GET_SIZE(shape); axis++) {
    if (!as_dim(PyList_GET_ITEM(shape, axis), &dims[axis])) return NULL;
  }
  return wrap(sp_function_add_parameter(function, name, dtype, (int)PyList_GET_SIZE(shape), dims),
              "value");
}

static PyObject *add_result(PyObject *module, PyObject *arguments) {
  sp_function *function;
  sp_value value;
  if (!PyArg_ParseTuple(arguments, "O&O&", as_function, &function, as_value, &value)) return NULL;
  return sp_function_add_result(function, value) == SP_OK ? Py_NewRef(Py_None)
                                                          : raise_context_error();
}

static PyObject *assume(PyObject *module, PyObject *arguments) {
  sp_function *function;
  const char *fact;
  if (!PyArg_ParseTuple(arguments, "O&s", as_function, &function, &fact)) return NULL;
  return sp_function_assume(function, sp_dim_parse(sp_function_shapes(function), fact)) == SP_OK
             ? Py_NewRef(Py_None)
             : raise_context_error();
}

static PyObject *value_type(PyObject *module, PyObject *capsule) {
  sp_value value;
  PyObject *dims = as_value(capsule, &value) ? PyList_New(sp_value_rank(value)) : NULL;
  if (!dims) return NULL;
  for (int axis = 0; axis < sp_value_rank(value); axis++)
    PyList_SET_ITEM(dims, axis, wrap(sp_value_dim(value, axis), "dim"));
  return Py_BuildValue("sN", sp_dtype_name(sp_value_dtype(value)), dims);
}

static PyObject *parse_dim(PyObject *module, PyObject *arguments) {
  sp_function *function;
  const char *text;
  return PyArg_ParseTuple(arguments, "O&s", as_function, &function, &text)
             ? wrap(sp_dim_parse(sp_function_shapes(function), text), "dim")
             : NULL;
}

static PyObject *combine_dims(PyObject *module, PyObject *arguments) {
  static const char operators[] = "+-*/%";
  int symbol;
  sp_dim a, b;
  if (!PyArg_ParseTuple(arguments, "CO&O&", &symbol, as_dim, &a, as_dim, &b)) return NULL;
  const char *found = strchr(operators, symbol);
  return wrap(sp_dim_combine(found ? SP_DIM_ADD + (int)(found - operators) : SP_DIM_INVALID, a, b),
              "dim");
}

static PyObject *dim_text(PyObject *module, PyObject *capsule) {
  sp_dim dim;
  return as_dim(capsule, &dim) ? take_text(sp_dim_text(dim)) : NULL;
}

PyMethodDef building_methods[] = {{"new_function", new_function, METH_NOARGS},
                                  {"add_parameter", add_parameter, METH_VARARGS},
                                  {"add_result", add_result, METH_VARARGS},
                                  {"assume", assume, METH_VARARGS},
                                  {"apply", apply, METH_VARARGS},
                                  {"value_type", value_type, METH_O},
                                  {"parse_dim", parse_dim, METH_VARARGS},
                                  {"combine_dims", combine_dims, METH_VARARGS},
                                  {"dim_text", dim_text, METH_O},
                                  {NULL}};
