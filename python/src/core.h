// symprim._core: the C API, thinly wrapped.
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

extern PyObject *error_type;
// For tensors and the list of ops. It is used only with the GIL held.
extern sp_context *module_context;

// signals.c: work that runs without the GIL, and that a signal handler can stop by raising.
typedef struct {
  PyThreadState *state;  // NULL while the GIL is held.
  int64_t next_check;
  bool is_main_thread, has_raised;
} signal_watch;

bool find_main_thread(void);
void release_gil(signal_watch *watch);
void take_gil(signal_watch *watch);
// The library's `cancelled` callback. If it returns true, an exception is set.
bool handler_has_raised(void *watch);

// family.c: a function and all that is made from it share a context, which one thread uses at a
// time. Other families go on meanwhile. Each of these needs the GIL, and raises if it fails.
typedef struct family {
  sp_context *context;
  signal_watch watch;
  int references;
  PyObject *definitions;  // Of the ops that were registered when it started, or NULL.
  struct callback *ops;   // One for each.
  int holds, loans;       // How often its thread has locked it, and lent it to Python code.
  pid_t process;          // Of the thread that holds the lock, or 0.
  unsigned long thread;
} family;

family *new_family(void);
family *retain_family(family *kin);
void release_family(family *kin);
bool lock_family(family *kin);
void unlock_family(family *kin);
// Unlocks it, and gives None or raises.
PyObject *unlock_with_status(family *kin, sp_status status);
// These lock and unlock too, and the GIL is released in between.
bool start_work(family *kin);
void finish_work(family *kin);

// While the library calls Python code, with the GIL or without, that code may use the family.
typedef struct {
  PyGILState_STATE gil;
  signal_watch watch;
} loan;

// Takes the GIL. Returns false if an exception is set already; the family is lent either way.
bool lend_family(family *kin, loan *terms);
// If an exception is set, the work that is under way is cancelled.
void take_back_family(family *kin, const loan *terms);

// A function, set of shapes, node, value or dim, which Python holds as a capsule.
typedef struct {
  void *pointer;
  family *kin;
} handle;

// Neither keeps the family alive. For a part, such as a value, the Python side keeps its owner.
PyObject *wrap_handle(handle h, const char *kind, PyCapsule_Destructor destructor);
PyObject *wrap_part(family *kin, const void *pointer, const char *kind);
bool unwrap_handle(PyObject *capsule, const char *kind, handle *h);

// module.c. Those that raise return NULL.
PyObject *decode(const char *text);  // None for NULL.
// Takes both references, and gives back the list's. A NULL item fails.
PyObject *append(PyObject *list, PyObject *item);
PyObject *raise_error(const sp_error *error);
PyObject *raise_context_error(sp_context *context);
PyObject *wrap_function(family *kin, sp_function *function);
// The same for the first function of a family, whose reference it takes over.
PyObject *wrap_first_function(family *kin, sp_function *function);
PyObject *take_text(sp_context *context, char *text);
PyObject *none_or_raise(sp_context *context, sp_status status);
int as_function(PyObject *capsule, void *h);  // A converter for PyArg_ParseTuple, to a handle.

// building.c
extern PyMethodDef building_methods[];
bool find_dtype(const char *name, sp_dtype *dtype);

// callbacks.c
typedef struct callback {
  family *kin;
  PyObject *object;
} callback;

extern PyMethodDef callback_methods[];
bool give_registered_ops(family *kin);
bool python_keeps(void *callback, const sp_node *node);

// dims.c
extern PyMethodDef dim_methods[];
int as_dim(PyObject *capsule, void *h);
PyObject *wrap_size(family *kin, sp_dim dim);  // An int, if it is a constant.

// passes.c
extern PyMethodDef pass_methods[];

// walking.c
extern PyMethodDef walking_methods[];
int as_value(PyObject *capsule, void *h);

// names.c. Each takes the reference to `placed` or `results`, which may be NULL after a failure.
// A tuple of the `first` items, and those of the dict `named`, which may be NULL, each in its
// place. The other places are left NULL.
// Those by position pass over the place `skipped`, unless that is -1.
PyObject *place_by_name(PyObject *names, const char *kind, PyObject *const *first, Py_ssize_t count,
                        Py_ssize_t skipped, PyObject *named);
PyObject *require_all_inputs(PyObject *names, PyObject *placed);
// A dict. A result with no name of its own has its position for a key.
PyObject *results_by_name(PyObject *names, PyObject *results);
PyObject *order_inputs(PyObject *module, PyObject *arguments);

// program.c
extern PyTypeObject program_type;
PyObject *compile_program(PyObject *module, PyObject *arguments);

// results.c
typedef struct result_block result_block;
extern PyTypeObject result_block_type;

// A program's blocks whose arrays have died. It is used only with the GIL held.
typedef struct {
  Py_ssize_t references;
  result_block *spare;
  size_t room;  // It keeps no more than the latest run gave out.
} result_pool;

// These two need no GIL. The first returns the block's data, or NULL if there is no memory.
void *take_block(result_block **spare, size_t bytes, const sp_tensor *inputs, int input_count,
                 result_block **taken);
void free_blocks(result_block *list);
PyObject *adopt_block(result_pool *pool, result_block *block);  // Makes it an object.
void release_pool(result_pool *pool);

// torch.c
extern PyMethodDef torch_methods[];

// arrays.c
// NumPy has no bf16, i4 or u4, so those cross as f32, i8 and u8.
bool numpy_has(sp_dtype dtype);
size_t bytes_of(const sp_tensor *tensor);
// An array over the tensor's own data, whose owner's reference it takes. It is a copy if NumPy
// lacks the type.
PyObject *view_as_array(const sp_tensor *tensor, PyObject *owner);
PyObject *copy_to_array(const sp_tensor *tensor);
// Returns the object that owns the tensor's data.
PyObject *read_input(PyObject *object, sp_dtype dtype, int index, sp_tensor *tensor);
// The same for an array that a run writes to, which therefore cannot be converted or copied.
PyObject *read_buffer(PyObject *object, sp_dtype dtype, const char *kind, int index,
                      sp_tensor *tensor);
// The same as an input, for data that messages call by a name.
PyObject *read_data(PyObject *object, sp_dtype dtype, const char *name, sp_tensor *tensor);
// What messages call an input. It lasts until the next call.
const char *input_label(int index);

// dlpack.c: the same for a tensor of a type that NumPy lacks. If the object offers no such tensor,
// it returns NULL and raises nothing.
PyObject *read_narrow_dlpack(PyObject *object, sp_dtype dtype, int index, sp_tensor *tensor);
