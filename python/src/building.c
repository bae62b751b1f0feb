// Building a function op by op. Values and dims are capsules, whose function the Python side keeps
// alive.
#include "core.h"

enum { DEEPEST_LIST = SP_MAX_RANK + 1, MOST_RESULTS = 1 << 16 };

static PyObject *wrap(family *kin, const void *pointer, const char *kind) {
  return wrap_handle((handle){(void *)pointer, kin}, kind, NULL);
}
static int as_value(PyObject *capsule, void *h) { return unwrap_handle(capsule, "value", h); }
static int as_dim(PyObject *capsule, void *h) { return unwrap_handle(capsule, "dim", h); }

static bool find_dtype(const char *name, sp_dtype *dtype) {
  for (*dtype = SP_BOOL; sp_dtype_name(*dtype); ++*dtype) {
    if (strcmp(sp_dtype_name(*dtype), name) == 0) return true;
  }
  PyErr_Format(error_type,
               "'%s' is not a type: those are f16, bf16, f32, f64, i4, u4, i8, u8, i16, u16, i32, "
               "u32, i64, u64 and bool",
               name);
  return false;
}

static void free_arg(const sp_arg *arg) {
  for (int i = 0; arg->kind == SP_ARG_LIST && i < arg->count; i++) free_arg(&arg->as.items[i]);
  if (arg->kind == SP_ARG_LIST) PyMem_Free((void *)arg->as.items);
}

static sp_arg integer_arg(PyObject *object) {
  int overflows;
  int64_t integer = PyLong_AsLongLongAndOverflow(object, &overflows);
  if (!overflows)
    return (sp_arg){NULL, PyBool_Check(object) ? SP_ARG_BOOL : SP_ARG_INT, 0, {.integer = integer}};
  sp_arg large = {NULL, SP_ARG_UINT, 0, {.unsigned_integer = PyLong_AsUnsignedLongLong(object)}};
  if (PyErr_Occurred()) PyErr_SetString(error_type, "an integer overflows 64 bits");
  return large;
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
    *arg = integer_arg(object);
  } else if (PyFloat_Check(object)) {
    *arg = (sp_arg){NULL, SP_ARG_REAL, 0, {.real = PyFloat_AS_DOUBLE(object)}};
  } else if (PyUnicode_Check(object)) {
    *arg = (sp_arg){NULL, SP_ARG_TEXT, 0, {.text = PyUnicode_AsUTF8(object)}};
  } else if (PyBytes_Check(object)) {
    arg->kind = SP_ARG_DTYPE;
    find_dtype(PyBytes_AS_STRING(object), &arg->as.dtype);
  } else if (PyCapsule_IsValid(object, "dim")) {
    *arg = (sp_arg){NULL, SP_ARG_DIM, 0, {.dim = PyCapsule_GetPointer(object, "dim")}};
  } else if (PyCapsule_CheckExact(object)) {
    *arg = (sp_arg){NULL, SP_ARG_VALUE, 0, {.value = PyCapsule_GetPointer(object, "value")}};
  } else if (object != Py_None) {
    PyErr_Format(error_type, "an op cannot take this %s", Py_TYPE(object)->tp_name);
  }
  return !PyErr_Occurred();
}

static PyObject *apply_converted(handle f, const char *op, const sp_arg *args) {
  sp_function *function = f.pointer;
  sp_value *results = PyMem_Malloc(MOST_RESULTS * sizeof(sp_value));
  if (!results) return PyErr_NoMemory();
  int count = sp_apply(function, op, args->count, args->as.items, 1, results);
  // Equal calls are shared, so asking again adds nothing.
  if (count > 1) count = sp_apply(function, op, args->count, args->as.items, MOST_RESULTS, results);
  PyObject *list = count < 0 ? raise_context_error(f.kin->context) : PyList_New(count);
  for (int i = 0; list && i < count; i++)
    PyList_SET_ITEM(list, i, wrap(f.kin, results[i], "value"));
  PyMem_Free(results);
  return list;
}

// The last len(names) arguments are attributes.
static PyObject *apply(PyObject *module, PyObject *arguments) {
  handle f;
  const char *op;
  PyObject *given, *names, *results = NULL;
  if (!PyArg_ParseTuple(arguments, "O&sO!O!", as_function, &f, &op, &PyList_Type, &given,
                        &PyList_Type, &names))
    return NULL;
  sp_arg args = {0};
  bool is_valid = convert(given, &args, 0);
  for (int i = args.count - 1, name = (int)PyList_GET_SIZE(names) - 1;
       is_valid && i >= 0 && name >= 0; i--, name--) {
    is_valid = (((sp_arg *)args.as.items)[i].name =
                    PyUnicode_AsUTF8(PyList_GET_ITEM(names, name))) != NULL;
  }
  if (is_valid && lock_family(f.kin)) {
    results = apply_converted(f, op, &args);
    unlock_family(f.kin);
  }
  free_arg(&args);
  return results;
}

static PyObject *new_function(PyObject *module, PyObject *unused) {
  family *kin = new_family();
  return kin ? wrap_first_function(kin, sp_function_new(kin->context)) : NULL;
}

static PyObject *add_parameter(PyObject *module, PyObject *arguments) {
  handle f, dim;
  const char *name, *type;
  PyObject *shape;
  sp_dtype dtype;
  sp_dim dims[SP_MAX_RANK];
  if (!PyArg_ParseTuple(arguments, "O&ssO!", as_function, &f, &name, &type, &PyList_Type, &shape) ||
      !find_dtype(type, &dtype))
    return NULL;
  if (PyList_GET_SIZE(shape) > SP_MAX_RANK)
    return PyErr_Format(error_type, "a tensor is past the limit of rank %d", SP_MAX_RANK);
  int rank = (int)PyList_GET_SIZE(shape);
  for (int axis = 0; axis < rank; axis++) {
    if (!as_dim(PyList_GET_ITEM(shape, axis), &dim)) return NULL;
    dims[axis] = dim.pointer;
  }
  if (!lock_family(f.kin)) return NULL;
  sp_value value = sp_function_add_parameter(f.pointer, name, dtype, rank, dims);
  unlock_family(f.kin);
  return wrap(f.kin, value, "value");
}

static PyObject *add_result(PyObject *module, PyObject *arguments) {
  handle f, value;
  if (!PyArg_ParseTuple(arguments, "O&O&", as_function, &f, as_value, &value) ||
      !lock_family(f.kin))
    return NULL;
  sp_status status = sp_function_add_result(f.pointer, value.pointer);
  unlock_family(f.kin);
  return none_or_raise(f.kin->context, status);
}

static PyObject *assume(PyObject *module, PyObject *arguments) {
  handle f;
  const char *fact;
  if (!PyArg_ParseTuple(arguments, "O&s", as_function, &f, &fact) || !lock_family(f.kin))
    return NULL;
  sp_status status =
      sp_function_assume(f.pointer, sp_dim_parse(sp_function_shapes(f.pointer), fact));
  unlock_family(f.kin);
  return none_or_raise(f.kin->context, status);
}

static PyObject *value_type(PyObject *module, PyObject *capsule) {
  handle h;
  if (!as_value(capsule, &h)) return NULL;
  sp_value value = h.pointer;
  PyObject *dims = PyList_New(sp_value_rank(value));
  if (!dims) return NULL;
  for (int axis = 0; axis < sp_value_rank(value); axis++)
    PyList_SET_ITEM(dims, axis, wrap(h.kin, sp_value_dim(value, axis), "dim"));
  return Py_BuildValue("sN", sp_dtype_name(sp_value_dtype(value)), dims);
}

static PyObject *parse_dim(PyObject *module, PyObject *arguments) {
  handle f;
  const char *text;
  if (!PyArg_ParseTuple(arguments, "O&s", as_function, &f, &text) || !lock_family(f.kin))
    return NULL;
  sp_dim dim = sp_dim_parse(sp_function_shapes(f.pointer), text);
  unlock_family(f.kin);
  return wrap(f.kin, dim, "dim");
}

static PyObject *combine_dims(PyObject *module, PyObject *arguments) {
  static const char operators[] = "+-*/%";
  static const sp_dim_kind kinds[] = {SP_DIM_ADD,       SP_DIM_SUB, SP_DIM_MUL,
                                      SP_DIM_FLOOR_DIV, SP_DIM_MOD, SP_DIM_INVALID};
  int symbol;
  handle a, b;
  if (!PyArg_ParseTuple(arguments, "CO&O&", &symbol, as_dim, &a, as_dim, &b)) return NULL;
  if (a.kin != b.kin) return PyErr_Format(error_type, "a dim belongs to another function");
  if (!lock_family(a.kin)) return NULL;
  sp_dim dim =
      sp_dim_combine(kinds[strchrnul(operators, symbol) - operators], a.pointer, b.pointer);
  unlock_family(a.kin);
  return wrap(a.kin, dim, "dim");
}

static PyObject *dim_text(PyObject *module, PyObject *capsule) {
  handle dim;
  if (!as_dim(capsule, &dim) || !lock_family(dim.kin)) return NULL;
  char *text = sp_dim_text(dim.pointer);
  unlock_family(dim.kin);
  return take_text(dim.kin->context, text);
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
