// The passes, each of which runs without the GIL.
#include "core.h"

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
  handle f;
  PyObject *wrt, *result = NULL;
  int wrt_parameters;
  const char **names;
  if (!PyArg_ParseTuple(arguments, "O&O!p", as_function, &f, &PyList_Type, &wrt, &wrt_parameters) ||
      !(names = strings_of(wrt)))
    return NULL;
  int count = (int)PyList_GET_SIZE(wrt);
  if (start_work(f.kin)) {
    sp_function *gradient = sp_grad(f.pointer, count, wrt_parameters ? NULL : names);
    finish_work(f.kin);
    result = wrap_function(f.kin, gradient);
  }
  PyMem_Free(names);
  return result;
}

static PyObject *decompose(PyObject *module, PyObject *arguments) {
  handle f;
  PyObject *ops, *chooser, *result = NULL;
  int only, symbolic;
  const char **names;
  if (!PyArg_ParseTuple(arguments, "O&O!Opp", as_function, &f, &PyList_Type, &ops, &chooser, &only,
                        &symbolic) ||
      !(names = strings_of(ops)))
    return NULL;
  sp_decompose_options options = {(int)PyList_GET_SIZE(ops), names, .only = only,
                                  .symbolic = symbolic, .user = &(callback){f.kin, chooser}};
  if (chooser != Py_None) options.keeps_node = python_keeps;
  if (start_work(f.kin)) {
    sp_function *decomposed = sp_decompose(f.pointer, &options);
    finish_work(f.kin);
    result = wrap_function(f.kin, decomposed);
  }
  PyMem_Free(names);
  return result;
}

static PyObject *split_grad(PyObject *module, PyObject *capsule) {
  handle f;
  sp_function *forward, *backward;
  if (!as_function(capsule, &f) || !start_work(f.kin)) return NULL;
  sp_status status = sp_split_grad(f.pointer, &forward, &backward);
  finish_work(f.kin);
  if (status != SP_OK) return raise_context_error(f.kin->context);
  return Py_BuildValue("NN", wrap_function(f.kin, forward), wrap_function(f.kin, backward));
}

static PyObject *run_pass(PyObject *capsule, sp_function *(*pass)(const sp_function *)) {
  handle f;
  if (!as_function(capsule, &f) || !start_work(f.kin)) return NULL;
  sp_function *result = pass(f.pointer);
  finish_work(f.kin);
  return wrap_function(f.kin, result);
}

static PyObject *jvp(PyObject *module, PyObject *capsule) { return run_pass(capsule, sp_jvp); }

static PyObject *lift_weights(PyObject *module, PyObject *capsule) {
  return run_pass(capsule, sp_lift_weights);
}

// `given` has a pair for each name: the weight's type, and its data. Gives the data's owners.
static PyObject *read_weights(PyObject *given, const char **names, sp_tensor *tensors) {
  PyObject *owners = PyList_New(0), *data;
  for (Py_ssize_t i = 0; owners && i < PyList_GET_SIZE(given); i++) {
    const char *type;
    sp_dtype dtype;
    bool is_pair =
        PyArg_ParseTuple(PyList_GET_ITEM(given, i), "sO", &type, &data) && find_dtype(type, &dtype);
    owners = append(owners, is_pair ? read_data(data, dtype, names[i], &tensors[i]) : NULL);
  }
  return owners;
}

static PyObject *with_weights(PyObject *module, PyObject *arguments) {
  handle f;
  PyObject *listed, *given, *result = NULL;
  const char **names;
  if (!PyArg_ParseTuple(arguments, "O&O!O!", as_function, &f, &PyList_Type, &listed, &PyList_Type,
                        &given) ||
      !(names = strings_of(listed)))
    return NULL;
  int count = (int)PyList_GET_SIZE(given);
  sp_tensor *tensors = PyMem_Calloc((size_t)count + 1, sizeof *tensors);
  PyObject *owners = tensors ? read_weights(given, names, tensors) : PyErr_NoMemory();
  if (owners && start_work(f.kin)) {
    sp_function *tuned = sp_with_weights(f.pointer, count, names, tensors);
    finish_work(f.kin);
    result = wrap_function(f.kin, tuned);
  }
  Py_XDECREF(owners);
  PyMem_Free(tensors);
  PyMem_Free(names);
  return result;
}

PyMethodDef pass_methods[] = {{"grad", grad, METH_VARARGS},
                              {"jvp", jvp, METH_O},
                              {"decompose", decompose, METH_VARARGS},
                              {"split_grad", split_grad, METH_O},
                              {"lift_weights", lift_weights, METH_O},
                              {"with_weights", with_weights, METH_VARARGS},
                              {NULL}};
