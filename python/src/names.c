// Inputs and results by name. `names` is a tuple with an entry for each, which may be None.
#include "core.h"

static PyObject *refuse_name(PyObject *names, const char *kind, PyObject *name) {
  return PyErr_Format(error_type, "no %s is named %R; the names are %R", kind, name, names);
}

// A search from where the last one ended, since names usually come in order.
static Py_ssize_t find_name(PyObject *names, PyObject *name, Py_ssize_t start) {
  const Py_ssize_t count = PyTuple_GET_SIZE(names);
  for (Py_ssize_t i = 0; i < count && PyUnicode_Check(name); i++) {
    PyObject *candidate = PyTuple_GET_ITEM(names, (start + i) % count);
    if (candidate != Py_None && PyUnicode_Compare(candidate, name) == 0) return (start + i) % count;
  }
  return -1;
}

PyObject *place_by_name(PyObject *names, const char *kind, PyObject *const *first, Py_ssize_t count,
                        Py_ssize_t skipped, PyObject *named) {
  if (count > PyTuple_GET_SIZE(names)) {
    return PyErr_Format(error_type, "the function takes %zd inputs, but %zd were given",
                        PyTuple_GET_SIZE(names), count);
  }
  PyObject *placed = PyTuple_New(PyTuple_GET_SIZE(names)), *name, *item;
  for (Py_ssize_t i = 0; placed && i < count; i++)
    PyTuple_SET_ITEM(placed, i + (skipped >= 0 && i >= skipped), Py_NewRef(first[i]));
  for (Py_ssize_t next = 0, at = count;
       placed && named && PyDict_Next(named, &next, &name, &item);) {
    at = find_name(names, name, at);
    if (at >= 0 && !PyTuple_GET_ITEM(placed, at)) {
      PyTuple_SET_ITEM(placed, at, Py_NewRef(item));
      continue;
    }
    Py_DECREF(placed);
    return at < 0 ? refuse_name(names, kind, name)
                  : PyErr_Format(error_type, "the %s %R is given twice", kind, name);
  }
  return placed;
}

PyObject *require_all_inputs(PyObject *names, PyObject *placed) {
  PyObject *missing = placed ? PyList_New(0) : NULL;
  for (Py_ssize_t i = 0; missing && i < PyTuple_GET_SIZE(names); i++) {
    if (!PyTuple_GET_ITEM(placed, i))
      missing = append(missing, Py_NewRef(PyTuple_GET_ITEM(names, i)));
  }
  if (missing && PyList_GET_SIZE(missing)) {
    PyErr_Format(error_type, "the function takes %zd inputs, and these are missing: %R",
                 PyTuple_GET_SIZE(names), missing);
  }
  Py_XDECREF(missing);
  if (PyErr_Occurred()) Py_CLEAR(placed);
  return placed;
}

PyObject *results_by_name(PyObject *names, PyObject *results) {
  PyObject *named = results ? PyDict_New() : NULL;
  for (Py_ssize_t i = 0; named && i < PyTuple_GET_SIZE(names); i++) {
    PyObject *name = PyTuple_GET_ITEM(names, i);
    bool is_own = find_name(names, name, 0) == i;
    PyObject *key = is_own ? Py_NewRef(name) : PyLong_FromSsize_t(i);
    if (!key || PyDict_SetItem(named, key, PyTuple_GET_ITEM(results, i)) != 0) Py_CLEAR(named);
    Py_XDECREF(key);
  }
  Py_XDECREF(results);
  return named;
}

PyObject *order_inputs(PyObject *module, PyObject *arguments) {
  PyObject *names, *first, *named;
  if (!PyArg_ParseTuple(arguments, "O!O!O!", &PyTuple_Type, &names, &PyTuple_Type, &first,
                        &PyDict_Type, &named))
    return NULL;
  return require_all_inputs(names, place_by_name(names, "input", PySequence_Fast_ITEMS(first),
                                                 PyTuple_GET_SIZE(first), -1, named));
}
