// DLPack tensors of bf16, i4 and u4. NumPy reads those of every other type.
#include "core.h"

enum { DL_CPU = 1, DL_INT = 0, DL_UINT = 1, DL_BFLOAT = 4 };

// The layout of DLTensor, with which a capsule named "dltensor" starts. Its 4-bit elements are
// packed as symprim's are.
typedef struct {
  char *data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  const int64_t *shape, *strides;  // In elements. No strides means contiguous.
  uint64_t byte_offset;
} dl_tensor;

static bool has_type(const dl_tensor *dl, sp_dtype dtype) {
  int code = dtype == SP_BF16 ? DL_BFLOAT : dtype == SP_I4 ? DL_INT : DL_UINT;
  return dl->device_type == DL_CPU && dl->code == code && dl->bits == sp_dtype_bits(dtype) &&
         dl->lanes == 1;
}

static bool is_contiguous(const dl_tensor *dl) {
  bool contiguous = true;
  int64_t count = 1;
  for (int axis = dl->rank - 1; dl->strides && axis >= 0; count *= dl->shape[axis--])
    contiguous &= dl->shape[axis] == 1 || dl->strides[axis] == count;
  return contiguous || !count;
}

static PyObject *copy_bf16(const dl_tensor *dl, sp_tensor *tensor) {
  npy_intp strides[SP_MAX_RANK];
  for (int axis = 0; dl->strides && axis < dl->rank; axis++) strides[axis] = 2 * dl->strides[axis];
  PyObject *view = PyArray_New(&PyArray_Type, dl->rank, dl->shape, NPY_UINT16,
                               dl->strides ? strides : NULL, tensor->data, 0, 0, NULL);
  PyObject *copy = view ? PyArray_NewCopy((PyArrayObject *)view, NPY_CORDER) : NULL;
  Py_XDECREF(view);
  if (copy) tensor->data = PyArray_DATA((PyArrayObject *)copy);
  return copy;
}

// The capsule keeps its name, so it frees the tensor when it goes.
static PyObject *read_capsule(PyObject *capsule, sp_dtype dtype, int index, sp_tensor *tensor) {
  const dl_tensor *dl =
      PyCapsule_IsValid(capsule, "dltensor") ? PyCapsule_GetPointer(capsule, "dltensor") : NULL;
  if (!dl || !has_type(dl, dtype)) return NULL;
  if (dl->rank < 0 || dl->rank > SP_MAX_RANK)
    return PyErr_Format(error_type, "%s is past the limit of rank %d", input_label(index),
                        SP_MAX_RANK);
  *tensor = (sp_tensor){dtype, dl->rank, .data = dl->data ? dl->data + dl->byte_offset : NULL};
  for (int axis = 0; axis < dl->rank; axis++) tensor->shape[axis] = dl->shape[axis];
  if (is_contiguous(dl) && (uintptr_t)tensor->data % sp_dtype_size(dtype) == 0)
    return Py_NewRef(capsule);
  if (dtype == SP_BF16) return copy_bf16(dl, tensor);
  return PyErr_Format(error_type, "%s is %s, and so must be contiguous", input_label(index),
                      sp_dtype_name(dtype));
}

PyObject *read_narrow_dlpack(PyObject *object, sp_dtype dtype, int index, sp_tensor *tensor) {
  PyObject *capsule = PyObject_CallMethod(object, "__dlpack__", NULL);
  if (!capsule && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();  // NumPy has its own try.
  PyObject *owner = capsule ? read_capsule(capsule, dtype, index, tensor) : NULL;
  Py_XDECREF(capsule);
  return owner;
}
