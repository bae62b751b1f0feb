// symprim._core: the C API, thinly wrapped. One context serves the module, under the GIL.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL symprim_numpy
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "symprim/lower.h"

extern sp_context *context;
extern PyObject *error_type;

// module.c. Those that raise return NULL.
PyObject *raise_error(const sp_error *error);
PyObject *raise_context_error(void);
PyObject *wrap_function(sp_function *function);
PyObject *take_text(char *text);
int as_function(PyObject *capsule, void *function);  // A converter for PyArg_ParseTuple.

// building.c
extern PyMethodDef building_methods[];

// program.c
extern PyTypeObject program_type;
PyObject *compile_program(PyObject *module, PyObject *arguments);
PyObject *copy_to_array(const sp_tensor *tensor);
