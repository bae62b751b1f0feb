// Between arrays and tensors.
#include "core.h"

static const struct {
  sp_dtype crosses_as;
  int numpy;
  const char *own_name;  // Of the ml_dtypes package's type for it, if NumPy has none.
} types[] = {
    [SP_BOOL] = {SP_BOOL, NPY_BOOL},
    [SP_I4] = {SP_I8, NPY_INT8, "int4"},
    [SP_U4] = {SP_U8, NPY_UINT8, "uint4"},
    [SP_I8] = {SP_I8, NPY_INT8},
    [SP_U8] = {SP_U8, NPY_UINT8},
    [SP_I16] = {SP_I16, NPY_INT16},
    [SP_U16] = {SP_U16, NPY_UINT16},
    [SP_I32] = {SP_I32, NPY_INT32},
    [SP_U32] = {SP_U32, NPY_UINT32},
    [SP_I64] = {SP_I64, NPY_INT64},
    [SP_U64] = {SP_U64, NPY_UINT64},
    [SP_F16] = {SP_F16, NPY_FLOAT16},
    [SP_BF16] = {SP_F32, NPY_FLOAT32, "bfloat16"},
    [SP_F32] = {SP_F32, NPY_FLOAT32},
    [SP_F64] = {SP_F64, NPY_FLOAT64},
};

bool numpy_has(sp_dtype dtype) { return types[dtype].crosses_as == dtype; }

size_t bytes_of(const sp_tensor *tensor) {
  size_t bits = (size_t)sp_dtype_bits(tensor->dtype);
  for (int axis = 0; axis < tensor->rank; axis++) bits *= (size_t)tensor->shape[axis];
  return (bits + 7) / 8;
}

// ---- Results

PyObject *view_as_array(const sp_tensor *tensor, PyObject *owner) {
  const bool is_view = numpy_has(tensor->dtype);
  PyObject *array = is_view ? PyArray_SimpleNewFromData(tensor->rank, tensor->shape,
                                                        types[tensor->dtype].numpy, tensor->data)
                            : copy_to_array(tensor);
  if (!array || !is_view) Py_DECREF(owner);
  if (array && is_view && PyArray_SetBaseObject((PyArrayObject *)array, owner) != 0)
    Py_CLEAR(array);
  return array;
}

PyObject *copy_to_array(const sp_tensor *tensor) {
  sp_tensor wide = *tensor;
  bool widens = !numpy_has(tensor->dtype);
  if (widens &&
      sp_tensor_convert(module_context, tensor, types[tensor->dtype].crosses_as, &wide) != SP_OK)
    return raise_context_error(module_context);
  PyObject *array = PyArray_SimpleNew(wide.rank, wide.shape, types[wide.dtype].numpy);
  if (array && bytes_of(&wide))
    memcpy(PyArray_DATA((PyArrayObject *)array), wide.data, bytes_of(&wide));
  if (widens) sp_tensor_free(module_context, &wide);
  return array;
}

// ---- Inputs

enum { NO_INPUT = -1 };

const char *input_label(int index) {
  static char label[32];
  snprintf(label, sizeof label, "input %d", index);
  return index == NO_INPUT ? "the data" : label;
}

static PyObject *from_dlpack(PyObject *object) {
  PyObject *numpy = PyImport_ImportModule("numpy"),
           *array = numpy ? PyObject_CallMethod(numpy, "from_dlpack", "O", object) : NULL;
  Py_XDECREF(numpy);
  return array;
}

static bool is_value_of(PyObject *integer, sp_dtype dtype) {
  int bits = sp_dtype_bits(dtype);
  if (PyTypeNum_ISUNSIGNED(types[dtype].numpy)) {
    uint64_t value = PyLong_AsUnsignedLongLong(integer);
    return !PyErr_Occurred() && value <= UINT64_MAX >> (64 - bits);
  }
  int64_t value = PyLong_AsLongLong(integer), greatest = INT64_MAX >> (64 - bits);
  return !PyErr_Occurred() && value >= -greatest - 1 && value <= greatest;
}

// NumPy's own conversion wraps, unless the integers are Python's.
static bool require_range(PyArrayObject *integers, sp_dtype dtype) {
  for (int end = 0; end < 2 && PyArray_SIZE(integers) && !PyErr_Occurred(); end++) {
    PyObject *extreme = end ? PyArray_Max(integers, NPY_RAVEL_AXIS, NULL)
                            : PyArray_Min(integers, NPY_RAVEL_AXIS, NULL);
    PyObject *integer = extreme ? PyNumber_Index(extreme) : NULL;
    if (integer && !is_value_of(integer, dtype)) {
      PyErr_Clear();
      PyErr_Format(PyExc_OverflowError, "%S is not a value of %s", integer, sp_dtype_name(dtype));
    }
    Py_XDECREF(integer);
    Py_XDECREF(extreme);
  }
  return !PyErr_Occurred();
}

// Integers that no one of NumPy's types can hold, such as in [1, 2**63], come as floats or objects.
// Returns them as objects, or else `found`, whose reference it takes.
static PyArrayObject *recover_integers(PyObject *object, PyArrayObject *found) {
  PyArrayObject *items = (PyArrayObject *)PyArray_FROM_OTF(object, NPY_OBJECT, NPY_ARRAY_IN_ARRAY);
  bool are_integers = items != NULL;
  for (npy_intp i = 0; are_integers && i < PyArray_SIZE(items); i++)
    are_integers = PyIndex_Check(((PyObject **)PyArray_DATA(items))[i]);
  if (items && !are_integers) {
    Py_DECREF(items);
    return found;
  }
  Py_DECREF(found);
  return items;
}

// Takes the reference to `found`, and gives it back as it is if its numbers cannot take the type.
static PyObject *adapt(PyObject *object, PyArrayObject *found, sp_dtype dtype) {
  int type = types[dtype].numpy;
  bool wants_integers = PyTypeNum_ISINTEGER(type), are_integers = PyArray_ISINTEGER(found);
  if (wants_integers && (PyArray_ISFLOAT(found) || PyArray_ISOBJECT(found))) {
    PyArrayObject *first = found;
    if (!(found = recover_integers(object, first))) return NULL;
    are_integers = found != first;
  }
  bool adapts = !PyArray_SIZE(found) || (are_integers && type != NPY_BOOL) ||
                (PyArray_ISFLOAT(found) && PyTypeNum_ISFLOAT(type));
  if (!adapts) return (PyObject *)found;
  PyObject *adapted =
      !wants_integers || require_range(found, dtype) ? PyArray_Cast(found, type) : NULL;
  Py_DECREF(found);
  return adapted;
}

// Arrays keep their type, which must be the parameter's. Lists and numbers take it, if they can.
static PyObject *any_array(PyObject *object, sp_dtype dtype) {
  if (PyArray_Check(object)) return Py_NewRef(object);
  if (PyObject_HasAttrString(object, "__dlpack__")) return from_dlpack(object);
  PyArrayObject *found = (PyArrayObject *)PyArray_FROM_O(object);
  if (!found || PyArray_IsScalar(object, Generic)) return (PyObject *)found;
  bool is_plain = PyList_Check(object) || PyTuple_Check(object) || PyArray_NDIM(found) == 0;
  return is_plain ? adapt(object, found, dtype) : (PyObject *)found;
}

static PyObject *reraise_for_input(int index) {
  PyObject *type, *value, *traceback;
  if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError))
    return NULL;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_Format(error_type, "%s cannot be read as an array: %S", input_label(index), value);
  Py_XDECREF(type);
  Py_XDECREF(value);
  Py_XDECREF(traceback);
  return NULL;
}

static bool holds(PyArrayObject *array, sp_dtype dtype) {
  if (PyArray_EquivTypenums(PyArray_TYPE(array), types[dtype].numpy)) return true;
  const char *name = strrchr(PyArray_DESCR(array)->typeobj->tp_name, '.');
  return name && types[dtype].own_name && strcmp(name + 1, types[dtype].own_name) == 0;
}

static PyObject *refuse_type(PyArrayObject *array, sp_dtype dtype, int index) {
  PyArray_Descr *wanted = PyArray_DescrFromType(types[dtype].numpy);
  PyErr_Format(error_type, "%s must be %s, but is %S; convert it with astype to %S",
               input_label(index), sp_dtype_name(dtype), PyArray_DESCR(array), wanted);
  Py_XDECREF(wanted);
  return NULL;
}

static PyObject *contiguous_array(PyObject *object, sp_dtype dtype, int index) {
  int type = types[dtype].numpy;
  PyArrayObject *array = (PyArrayObject *)object;
  if (PyArray_CheckExact(object) && PyArray_TYPE(array) == type && PyArray_ISCARRAY_RO(array))
    return Py_NewRef(object);
  if (!(array = (PyArrayObject *)any_array(object, dtype))) return reraise_for_input(index);
  int flags = NPY_ARRAY_IN_ARRAY | NPY_ARRAY_FORCECAST | NPY_ARRAY_ENSUREARRAY;
  PyObject *result = holds(array, dtype) ? PyArray_FROM_OTF((PyObject *)array, type, flags)
                                         : refuse_type(array, dtype, index);
  Py_DECREF(array);
  return result;
}

// Replaces the tensor's data with a copy in `dtype`, and returns the copy's owner.
static PyObject *narrow(PyArrayObject *array, sp_dtype dtype, int index, sp_tensor *tensor) {
  if (PyArray_ISINTEGER(array) && !require_range(array, dtype)) return reraise_for_input(index);
  sp_tensor copy;
  if (sp_tensor_convert(module_context, tensor, dtype, &copy) != SP_OK)
    return raise_context_error(module_context);
  PyObject *bytes = PyBytes_FromStringAndSize(copy.data, (Py_ssize_t)bytes_of(&copy));
  sp_tensor_free(module_context, &copy);
  tensor->dtype = dtype;
  tensor->data = bytes ? PyBytes_AS_STRING(bytes) : NULL;
  return bytes;
}

PyObject *read_input(PyObject *object, sp_dtype dtype, int index, sp_tensor *tensor) {
  if (!numpy_has(dtype) && !PyArray_Check(object)) {
    PyObject *owner = read_narrow_dlpack(object, dtype, index, tensor);
    if (owner || PyErr_Occurred()) return owner;
  }
  PyArrayObject *array = (PyArrayObject *)contiguous_array(object, dtype, index);
  if (!array) return NULL;
  if (PyArray_NDIM(array) > SP_MAX_RANK) {
    Py_DECREF(array);
    return PyErr_Format(error_type, "%s is past the limit of rank %d", input_label(index),
                        SP_MAX_RANK);
  }
  tensor->dtype = types[dtype].crosses_as;
  tensor->rank = PyArray_NDIM(array);
  tensor->data = PyArray_DATA(array);
  for (int axis = 0; axis < tensor->rank; axis++) tensor->shape[axis] = PyArray_DIM(array, axis);
  if (numpy_has(dtype)) return (PyObject *)array;
  PyObject *owner = narrow(array, dtype, index, tensor);
  Py_DECREF(array);
  return owner;
}

static PyObject *writable_array(PyObject *object, sp_dtype dtype, sp_tensor *tensor) {
  PyArrayObject *array =
      (PyArrayObject *)(PyArray_Check(object) ? Py_NewRef(object) : from_dlpack(object));
  const bool fits = array && holds(array, dtype) && PyArray_ISCARRAY(array) &&
                    8 * PyArray_ITEMSIZE(array) == sp_dtype_bits(dtype) &&
                    PyArray_NDIM(array) <= SP_MAX_RANK;
  if (!fits) {
    Py_XDECREF(array);
    return NULL;
  }
  *tensor = (sp_tensor){dtype, PyArray_NDIM(array), .data = PyArray_DATA(array)};
  for (int axis = 0; axis < tensor->rank; axis++) tensor->shape[axis] = PyArray_DIM(array, axis);
  return (PyObject *)array;
}

PyObject *read_buffer(PyObject *object, sp_dtype dtype, const char *kind, int index,
                      sp_tensor *tensor) {
  PyObject *owner = numpy_has(dtype) || PyArray_Check(object)
                        ? writable_array(object, dtype, tensor)
                        : read_narrow_dlpack(object, dtype, index, tensor);
  if (owner && !numpy_has(dtype) && !PyArray_Check(object) && !PyCapsule_CheckExact(owner))
    Py_CLEAR(owner);  // It is a copy.
  if (owner || (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))) return owner;
  PyErr_Clear();
  return PyErr_Format(error_type, "%s %d must be a writable, contiguous array of %s", kind, index,
                      sp_dtype_name(dtype));
}

PyObject *read_data(PyObject *object, sp_dtype dtype, const char *name, sp_tensor *tensor) {
  PyObject *owner = read_input(object, dtype, NO_INPUT, tensor), *type, *value, *traceback;
  if (owner || !PyErr_ExceptionMatches(error_type)) return owner;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_Format(error_type, "'%s': %S", name, value);
  Py_XDECREF(type);
  Py_XDECREF(value);
  Py_XDECREF(traceback);
  return NULL;
}
