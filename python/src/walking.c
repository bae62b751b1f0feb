// Reading a function: its nodes and values. Those never change once made, so only the lists that a
// function holds need its lock.
#include "core.h"

static int as_node(PyObject *capsule, void *h) { return unwrap_handle(capsule, "node", h); }
int as_value(PyObject *capsule, void *h) { return unwrap_handle(capsule, "value", h); }

static PyObject *parameters(PyObject *module, PyObject *capsule) {
  handle f;
  if (!as_function(capsule, &f) || !lock_family(f.kin)) return NULL;
  PyObject *list = PyList_New(0);
  for (int i = 0; list && i < sp_function_parameter_count(f.pointer); i++)
    list = append(list, wrap_part(f.kin, sp_function_parameter(f.pointer, i), "value"));
  unlock_family(f.kin);
  return list;
}

// Each with its name.
static PyObject *results(PyObject *module, PyObject *capsule) {
  handle f;
  if (!as_function(capsule, &f) || !lock_family(f.kin)) return NULL;
  PyObject *list = PyList_New(0);
  for (int i = 0; list && i < sp_function_result_count(f.pointer); i++) {
    list = append(list,
                  Py_BuildValue("NN", wrap_part(f.kin, sp_function_result(f.pointer, i), "value"),
                                decode(sp_function_result_name(f.pointer, i))));
  }
  unlock_family(f.kin);
  return list;
}

static PyObject *nodes(PyObject *module, PyObject *capsule) {
  handle f;
  if (!as_function(capsule, &f) || !lock_family(f.kin)) return NULL;
  int count = sp_function_node_count(f.pointer);
  PyObject *list = count < 0 ? raise_context_error(f.kin->context) : PyList_New(0);
  for (int i = 0; list && i < count; i++)
    list = append(list, wrap_part(f.kin, sp_function_node(f.pointer, i), "node"));
  unlock_family(f.kin);
  return list;
}

// A value, dim or function is a pair of that word and its capsule, or its number.
static PyObject *from_arg(family *kin, const sp_arg *arg) {
  switch (arg->kind) {
    case SP_ARG_NONE: return Py_NewRef(Py_None);
    case SP_ARG_BOOL: return PyBool_FromLong(arg->as.integer);
    case SP_ARG_INT: return PyLong_FromLongLong(arg->as.integer);
    case SP_ARG_UINT: return PyLong_FromUnsignedLongLong(arg->as.unsigned_integer);
    case SP_ARG_REAL: return PyFloat_FromDouble(arg->as.real);
    case SP_ARG_TEXT: return decode(arg->as.text);
    case SP_ARG_DTYPE: return decode(sp_dtype_name(arg->as.dtype));
    case SP_ARG_VALUE: return Py_BuildValue("sN", "value", wrap_part(kin, arg->as.value, "value"));
    case SP_ARG_DIM: return Py_BuildValue("sN", "dim", wrap_size(kin, arg->as.dim));
    case SP_ARG_FUNCTION:
      return Py_BuildValue("sN", "function", wrap_part(kin, arg->as.function, "function"));
    case SP_ARG_LIST: break;
  }
  PyObject *list = PyList_New(0);
  for (int i = 0; list && i < arg->count; i++)
    list = append(list, from_arg(kin, &arg->as.items[i]));
  return list;
}

// Its op, its arguments with their names, its results, and its source's label and line.
static PyObject *node_parts(PyObject *module, PyObject *capsule) {
  handle h;
  if (!as_node(capsule, &h)) return NULL;
  const sp_node *node = h.pointer;
  PyObject *arguments = PyList_New(0);
  for (int i = 0; arguments && i < sp_node_arg_count(node); i++) {
    const sp_arg *arg = sp_node_arg(node, i);
    arguments = append(arguments, Py_BuildValue("sN", arg->name, from_arg(h.kin, arg)));
  }
  PyObject *values = arguments ? PyList_New(0) : NULL;
  for (int i = 0; values && i < sp_node_result_count(node); i++)
    values = append(values, wrap_part(h.kin, sp_node_result(node, i), "value"));
  int line;
  PyObject *source = decode(sp_node_source(node, &line));
  return Py_BuildValue("sNNNi", sp_node_op(node), arguments, values, source, line);
}

static PyObject *size_value(PyObject *module, PyObject *arguments) {
  handle node, size;
  if (!PyArg_ParseTuple(arguments, "O&O&", as_node, &node, as_dim, &size)) return NULL;
  sp_value value = sp_node_size_value(node.pointer, size.pointer);
  return value ? wrap_part(node.kin, value, "value") : Py_NewRef(Py_None);
}

static PyObject *value_type(PyObject *module, PyObject *capsule) {
  handle value;
  if (!as_value(capsule, &value)) return NULL;
  PyObject *dims = PyList_New(0);
  for (int axis = 0; dims && axis < sp_value_rank(value.pointer); axis++)
    dims = append(dims, wrap_size(value.kin, sp_value_dim(value.pointer, axis)));
  return Py_BuildValue("sN", sp_dtype_name(sp_value_dtype(value.pointer)), dims);
}

static PyObject *value_name(PyObject *module, PyObject *capsule) {
  handle value;
  return as_value(capsule, &value) ? decode(sp_value_name(value.pointer)) : NULL;
}

static PyObject *value_data(PyObject *module, PyObject *capsule) {
  handle value;
  sp_tensor tensor;
  if (!as_value(capsule, &value)) return NULL;
  return sp_value_data(value.pointer, &tensor) ? copy_to_array(&tensor) : Py_NewRef(Py_None);
}

// Equal handles have one address.
static PyObject *address(PyObject *module, PyObject *capsule) {
  void *pointer = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
  return pointer ? PyLong_FromVoidPtr(pointer) : NULL;
}

PyMethodDef walking_methods[] = {{"parameters", parameters, METH_O},
                                 {"results", results, METH_O},
                                 {"nodes", nodes, METH_O},
                                 {"node_parts", node_parts, METH_O},
                                 {"size_value", size_value, METH_VARARGS},
                                 {"value_type", value_type, METH_O},
                                 {"value_name", value_name, METH_O},
                                 {"value_data", value_data, METH_O},
                                 {"address", address, METH_O},
                                 {NULL}};
