// Building a function op by op. Values and dims are capsules, whose function the Python side keeps
// alive.
#include "core.h"

enum { DEEPEST_LIST = SP_MAX_RANK + 1, FEW_RESULTS = 8 };

bool find_dtype(const char *name, sp_dtype *dtype) {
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
  } else if (PyCapsule_IsValid(object, "function")) {
    *arg =
        (sp_arg){NULL, SP_ARG_FUNCTION, 0, {.function = PyCapsule_GetPointer(object, "function")}};
  } else if (PyCapsule_CheckExact(object)) {
    *arg = (sp_arg){NULL, SP_ARG_VALUE, 0, {.value = PyCapsule_GetPointer(object, "value")}};
  } else if (object != Py_None) {
    PyErr_Format(error_type, "an op cannot take this %s", Py_TYPE(object)->tp_name);
  }
  return !PyErr_Occurred();
}

static PyObject *wrap_values(family *kin, const sp_value *values, int count) {
  PyObject *list = count < 0 ? raise_context_error(kin->context) : PyList_New(0);
  for (int i = 0; list && i < count; i++) list = append(list, wrap_part(kin, values[i], "value"));
  return list;
}

static PyObject *apply_converted(handle f, const char *op, const sp_arg *args) {
  sp_value few[FEW_RESULTS];
  int count = sp_apply(f.pointer, op, args->count, args->as.items, FEW_RESULTS, few);
  if (count <= FEW_RESULTS) return wrap_values(f.kin, few, count);
  sp_value *results = PyMem_Malloc((size_t)count * sizeof(sp_value));
  if (!results) return PyErr_NoMemory();
  // Equal calls are shared, so asking again adds nothing.
  count = sp_apply(f.pointer, op, args->count, args->as.items, count, results);
  PyObject *list = wrap_values(f.kin, results, count);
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
  return wrap_part(f.kin, value, "value");
}

static PyObject *add_weight(PyObject *module, PyObject *arguments) {
  handle f;
  const char *name, *type;
  PyObject *array, *owner, *weight = NULL;
  int trainable;
  sp_dtype dtype;
  sp_tensor tensor;
  if (!PyArg_ParseTuple(arguments, "O&ssOp", as_function, &f, &name, &type, &array, &trainable) ||
      !find_dtype(type, &dtype) || !(owner = read_data(array, dtype, name, &tensor)))
    return NULL;
  if (lock_family(f.kin)) {
    weight = wrap_part(f.kin, sp_function_add_weight(f.pointer, name, &tensor, trainable), "value");
    unlock_family(f.kin);
  }
  Py_DECREF(owner);
  return weight;
}

static PyObject *add_result(PyObject *module, PyObject *arguments) {
  handle f, value;
  const char *name;
  if (!PyArg_ParseTuple(arguments, "O&O&z", as_function, &f, as_value, &value, &name) ||
      !lock_family(f.kin))
    return NULL;
  return unlock_with_status(f.kin, sp_function_add_named_result(f.pointer, value.pointer, name));
}

static PyObject *set_name(PyObject *module, PyObject *arguments) {
  handle value;
  const char *name;
  if (!PyArg_ParseTuple(arguments, "O&s", as_value, &value, &name) || !lock_family(value.kin))
    return NULL;
  return unlock_with_status(value.kin, sp_value_set_name(value.pointer, name));
}

static PyObject *set_source(PyObject *module, PyObject *arguments) {
  handle f;
  const char *place;
  int line;
  if (!PyArg_ParseTuple(arguments, "O&zi", as_function, &f, &place, &line) || !lock_family(f.kin))
    return NULL;
  return unlock_with_status(f.kin, sp_function_set_source(f.pointer, place, line));
}

static PyObject *assume(PyObject *module, PyObject *arguments) {
  handle f, fact;
  if (!PyArg_ParseTuple(arguments, "O&O&", as_function, &f, as_dim, &fact) || !lock_family(f.kin))
    return NULL;
  return unlock_with_status(f.kin, sp_function_assume(f.pointer, fact.pointer));
}

static PyObject *check(PyObject *module, PyObject *arguments) {
  handle f, condition;
  const char *note;
  if (!PyArg_ParseTuple(arguments, "O&O&z", as_function, &f, as_dim, &condition, &note) ||
      !lock_family(f.kin))
    return NULL;
  return unlock_with_status(f.kin, sp_function_check(f.pointer, condition.pointer, note));
}

static PyObject *check_range(PyObject *module, PyObject *arguments) {
  handle f, value, start, end;
  if (!PyArg_ParseTuple(arguments, "O&O&O&O&", as_function, &f, as_value, &value, as_dim, &start,
                        as_dim, &end) ||
      !lock_family(f.kin))
    return NULL;
  return unlock_with_status(
      f.kin, sp_function_check_range(f.pointer, value.pointer, start.pointer, end.pointer));
}

static PyObject *bind_size(PyObject *module, PyObject *arguments) {
  handle f, value;
  const char *name;
  if (!PyArg_ParseTuple(arguments, "O&O&z", as_function, &f, as_value, &value, &name) ||
      !lock_family(f.kin))
    return NULL;
  sp_dim size = sp_function_bind(f.pointer, value.pointer, name);
  unlock_family(f.kin);
  return wrap_size(f.kin, size);
}

PyMethodDef building_methods[] = {{"new_function", new_function, METH_NOARGS},
                                  {"add_parameter", add_parameter, METH_VARARGS},
                                  {"add_weight", add_weight, METH_VARARGS},
                                  {"add_result", add_result, METH_VARARGS},
                                  {"set_name", set_name, METH_VARARGS},
                                  {"set_source", set_source, METH_VARARGS},
                                  {"assume", assume, METH_VARARGS},
                                  {"check", check, METH_VARARGS},
                                  {"check_range", check_range, METH_VARARGS},
                                  {"bind", bind_size, METH_VARARGS},
                                  {"apply", apply, METH_VARARGS},
                                  {NULL}};
