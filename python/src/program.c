// A compiled program, called with arrays.
#include "core.h"

enum { ON_STACK = 24, ALIGNMENT = 64, WORTH_ALIGNING = 1 << 14 };

// NumPy has no bf16, so it crosses as f32.
static const int numpy_types[] = {
    [SP_BOOL] = NPY_BOOL,    [SP_I8] = NPY_INT8,     [SP_U8] = NPY_UINT8,
    [SP_I32] = NPY_INT32,    [SP_I64] = NPY_INT64,   [SP_F16] = NPY_FLOAT16,
    [SP_BF16] = NPY_FLOAT32, [SP_F32] = NPY_FLOAT32, [SP_F64] = NPY_FLOAT64};

typedef struct {
  PyVarObject head;
  vectorcallfunc call;
  sp_program *program;
  int result_count;
  sp_dtype input_types[];
} program_object;

static size_t bytes_of(const sp_tensor *tensor) {
  size_t bytes = sp_dtype_size(tensor->dtype);
  for (int axis = 0; axis < tensor->rank; axis++) bytes *= (size_t)tensor->shape[axis];
  return bytes;
}

// A large array starts on a cache line, where whole lines can be written without being read.
static PyObject *new_array(const sp_tensor *like) {
  size_t bytes = bytes_of(like);
  if (bytes < WORTH_ALIGNING || like->dtype == SP_BF16)
    return PyArray_SimpleNew(like->rank, like->shape, numpy_types[like->dtype]);
  PyObject *base = PyArray_SimpleNew(1, &(npy_intp){(npy_intp)bytes + ALIGNMENT}, NPY_UINT8);
  if (!base) return NULL;
  char *data = PyArray_DATA((PyArrayObject *)base);
  PyObject *array = PyArray_SimpleNewFromData(like->rank, like->shape, numpy_types[like->dtype],
                                              data + -(uintptr_t)data % ALIGNMENT);
  if (!array) Py_DECREF(base);
  if (array && PyArray_SetBaseObject((PyArrayObject *)array, base) != 0) Py_CLEAR(array);
  return array;
}

PyObject *copy_to_array(const sp_tensor *tensor) {
  sp_tensor wide = *tensor;
  if (tensor->dtype == SP_BF16 && sp_tensor_convert(context, tensor, SP_F32, &wide) != SP_OK)
    return raise_context_error();
  PyObject *array = new_array(&wide);
  if (array && bytes_of(&wide))
    memcpy(PyArray_DATA((PyArrayObject *)array), wide.data, bytes_of(&wide));
  if (tensor->dtype == SP_BF16) sp_tensor_free(context, &wide);
  return array;
}

static PyObject *from_dlpack(PyObject *object) {
  PyObject *numpy = PyImport_ImportModule("numpy"),
           *array = numpy ? PyObject_CallMethod(numpy, "from_dlpack", "O", object) : NULL;
  Py_XDECREF(numpy);
  return array;
}

// Arrays keep their type, which must be the parameter's. Lists and numbers take it, if they can.
static PyObject *any_array(PyObject *object, int type) {
  if (PyArray_Check(object)) return Py_NewRef(object);
  if (PyObject_HasAttrString(object, "__dlpack__")) return from_dlpack(object);
  PyArrayObject *found = (PyArrayObject *)PyArray_FROM_O(object);
  if (!found || PyArray_IsScalar(object, Generic)) return (PyObject *)found;
  bool adapts = !PyArray_SIZE(found) || (PyArray_ISINTEGER(found) && type != NPY_BOOL) ||
                (PyArray_ISFLOAT(found) && PyTypeNum_ISFLOAT(type));
  if (!adapts || !(PyList_Check(object) || PyTuple_Check(object) || PyArray_NDIM(found) == 0))
    return (PyObject *)found;
  Py_DECREF(found);
  return PyArray_FROM_OT(object, type);
}

static PyObject *reraise_for_input(int index) {
  PyObject *type, *value, *traceback;
  if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError))
    return NULL;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_Format(error_type, "input %d cannot be read as an array: %S", index, value);
  Py_XDECREF(type);
  Py_XDECREF(value);
  Py_XDECREF(traceback);
  return NULL;
}

static PyObject *contiguous_array(PyObject *object, sp_dtype dtype, int index) {
  int type = numpy_types[dtype];
  PyArrayObject *array = (PyArrayObject *)object;
  if (PyArray_CheckExact(object) && PyArray_TYPE(array) == type && PyArray_ISCARRAY_RO(array))
    return Py_NewRef(object);
  if (!(array = (PyArrayObject *)any_array(object, type))) return reraise_for_input(index);
  PyObject *result =
      PyArray_EquivTypenums(PyArray_TYPE(array), type)
          ? PyArray_FROM_OTF((PyObject *)array, type, NPY_ARRAY_IN_ARRAY)
          : PyErr_Format(error_type, "input %d must be %s, but is %S; convert it with astype",
                         index, sp_dtype_name(dtype), PyArray_DESCR(array));
  Py_DECREF(array);
  return result;
}

// Returns the object that owns the tensor's data.
static PyObject *read_input(PyObject *object, sp_dtype dtype, int index, sp_tensor *tensor) {
  PyObject *owner = contiguous_array(object, dtype, index);
  PyArrayObject *array = (PyArrayObject *)owner;
  if (!owner) return NULL;
  if (PyArray_NDIM(array) > SP_MAX_RANK) {
    Py_DECREF(owner);
    return PyErr_Format(error_type, "input %d is past the limit of rank %d", index, SP_MAX_RANK);
  }
  tensor->dtype = dtype == SP_BF16 ? SP_F32 : dtype;
  tensor->rank = PyArray_NDIM(array);
  tensor->data = PyArray_DATA(array);
  for (int axis = 0; axis < tensor->rank; axis++) tensor->shape[axis] = PyArray_DIM(array, axis);
  if (dtype != SP_BF16) return owner;
  sp_tensor narrow;
  PyObject *bytes = sp_tensor_convert(context, tensor, dtype, &narrow) == SP_OK
                        ? PyBytes_FromStringAndSize(narrow.data, (Py_ssize_t)bytes_of(&narrow))
                        : raise_context_error();
  Py_DECREF(owner);
  if (!bytes) return NULL;
  sp_tensor_free(context, &narrow);
  tensor->dtype = dtype;
  tensor->data = PyBytes_AS_STRING(bytes);
  return bytes;
}

// The library allocates the others, which are copied afterwards.
static bool is_written_in_place(const sp_tensor *result) {
  for (int axis = 0; axis < result->rank; axis++) {
    if (result->shape[axis] == SP_SIZE_FROM_DATA) return false;
  }
  return result->dtype != SP_BF16;
}

static PyObject *run(const program_object *self, const sp_tensor *inputs, sp_tensor *results) {
  int input_count = (int)Py_SIZE(self), count = self->result_count;
  sp_error error;
  if (sp_program_shapes(self->program, input_count, inputs, count, results, NULL, &error) != SP_OK)
    return raise_error(&error);
  PyObject *arrays = PyTuple_New(count);
  for (int i = 0; arrays && i < count; i++) {
    if (!is_written_in_place(&results[i])) continue;
    PyObject *array = new_array(&results[i]);
    PyTuple_SET_ITEM(arrays, i, array);
    if (array) results[i].data = PyArray_DATA((PyArrayObject *)array);
    if (!array) Py_CLEAR(arrays);
  }
  if (!arrays) return NULL;
  PyThreadState *state = PyEval_SaveThread();
  sp_status status =
      sp_program_run(self->program, input_count, inputs, count, results, NULL, &error);
  PyEval_RestoreThread(state);
  for (int i = 0; i < count && status == SP_OK; i++) {
    if (PyTuple_GET_ITEM(arrays, i)) continue;
    if (!PyErr_Occurred()) PyTuple_SET_ITEM(arrays, i, copy_to_array(&results[i]));
    sp_tensor_free(context, &results[i]);
  }
  if (status != SP_OK) raise_error(&error);
  if (PyErr_Occurred()) Py_CLEAR(arrays);
  return arrays;
}

static PyObject *call(PyObject *object, PyObject *const *arguments, size_t flagged_count,
                      PyObject *keywords) {
  const program_object *self = (program_object *)object;
  int count = (int)Py_SIZE(self), read = 0;
  if (PyVectorcall_NARGS(flagged_count) != count || (keywords && PyTuple_GET_SIZE(keywords))) {
    return PyErr_Format(error_type, "the function takes %d inputs, by position, but %zd were given",
                        count, PyVectorcall_NARGS(flagged_count));
  }
  sp_tensor few_tensors[ON_STACK];
  PyObject *few_owners[ON_STACK];
  size_t total = (size_t)count + (size_t)self->result_count;
  sp_tensor *tensors = total <= ON_STACK
                           ? few_tensors
                           : PyMem_Malloc(total * (sizeof(sp_tensor) + sizeof(PyObject *)));
  if (!tensors) return PyErr_NoMemory();
  PyObject **owners = total <= ON_STACK ? few_owners : (PyObject **)(tensors + total);
  while (read < count && (owners[read] = read_input(arguments[read], self->input_types[read], read,
                                                    &tensors[read])))
    read++;
  memset(tensors + count, 0, (size_t)self->result_count * sizeof *tensors);
  PyObject *results = read == count ? run(self, tensors, tensors + count) : NULL;
  for (int i = 0; i < read; i++) Py_DECREF(owners[i]);
  if (tensors != few_tensors) PyMem_Free(tensors);
  return results;
}

static void free_program(PyObject *self) {
  sp_program_free(((program_object *)self)->program);
  Py_TYPE(self)->tp_free(self);
}

static PyObject *get_backend(PyObject *self, void *unused) {
  return PyUnicode_FromString(
      sp_program_backend(((program_object *)self)->program) == SP_BACKEND_NATIVE ? "native"
                                                                                 : "reference");
}

static PyGetSetDef properties[] = {{"backend", get_backend, NULL, "'native' or 'reference'."},
                                   {NULL}};

PyTypeObject program_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "symprim.Program",
    .tp_doc = "A compiled function. Call it with arrays, for a tuple of new ones.",
    .tp_basicsize = offsetof(program_object, input_types),
    .tp_itemsize = sizeof(sp_dtype),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(program_object, call),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = free_program,
    .tp_getset = properties,
};

PyObject *compile_program(PyObject *module, PyObject *arguments) {
  sp_function *function;
  int backend, threads;
  if (!PyArg_ParseTuple(arguments, "O&ii", as_function, &function, &backend, &threads)) return NULL;
  program_object *self =
      PyObject_NewVar(program_object, &program_type, sp_function_parameter_count(function));
  if (!self) return NULL;
  self->call = call;
  self->result_count = sp_function_result_count(function);
  for (int i = 0; i < Py_SIZE(self); i++)
    self->input_types[i] = sp_value_dtype(sp_function_parameter(function, i));
  if ((self->program = sp_compile(function, &(sp_compile_options){(sp_backend)backend, threads})))
    return (PyObject *)self;
  Py_DECREF(self);
  return raise_context_error();
}
