// A program that runs on PyTorch's tensors and on its threads, for symprim.torch. It uses only the
// tensors' Python methods, so it needs none of PyTorch's headers and suits every version.
#include "core.h"

// Python.h, which that includes, must come first.
#include <stdatomic.h>

// ---- Threads

// GOMP_parallel, which GNU's, LLVM's and Intel's OpenMP all have. 0 threads are the usual team.
typedef void start_team(void (*work)(void *), void *data, unsigned threads, unsigned flags);

typedef struct {
  void (*work)(void *job, int i);
  void *job;
  int count;
  atomic_int next;
} team_work;

static void work_in_team(void *data) {
  team_work *w = data;
  for (int i; (i = atomic_fetch_add(&w->next, 1)) < w->count;) w->work(w->job, i);
}

// Always the whole team: GNU's OpenMP ends the threads that a smaller one leaves out.
static void run_on_team(void *user, int count, void (*work)(void *job, int i), void *job) {
  start_team *start;
  memcpy(&start, &user, sizeof start);
  start(work_in_team, &(team_work){work, job, count}, 0, 0);
}

// ---- Tensors

static struct { PyObject *clone, *contiguous, *data_ptr, *dtype, *resolve_neg, *shape; } names;

static bool intern_names(void) {
#define INTERN(name) (names.name || (names.name = PyUnicode_InternFromString(#name)))
  return INTERN(clone) && INTERN(contiguous) && INTERN(data_ptr) && INTERN(dtype) &&
         INTERN(resolve_neg) && INTERN(shape);
}

// Takes the reference to `object`, which may be NULL.
static PyObject *then_call(PyObject *object, PyObject *method) {
  PyObject *result = object ? PyObject_CallMethodNoArgs(object, method) : NULL;
  Py_XDECREF(object);
  return result;
}

static void *address_of(PyObject *tensor) {
  PyObject *number = PyObject_CallMethodNoArgs(tensor, names.data_ptr);
  void *address = number ? PyLong_AsVoidPtr(number) : NULL;
  Py_XDECREF(number);
  return address;
}

static size_t bytes_in(const sp_tensor *tensor) {
  size_t bytes = sp_dtype_size(tensor->dtype);
  for (int axis = 0; axis < tensor->rank; axis++) bytes *= (size_t)tensor->shape[axis];
  return bytes;
}

static bool read_shape(PyObject *object, sp_tensor *tensor) {
  PyObject *shape = PyObject_GetAttr(object, names.shape);
  if (!shape) return false;
  if (!PyTuple_Check(shape) || PyTuple_GET_SIZE(shape) > SP_MAX_RANK)
    PyErr_Format(error_type, "a tensor is past the limit of rank %d", SP_MAX_RANK);
  for (tensor->rank = 0; !PyErr_Occurred() && tensor->rank < PyTuple_GET_SIZE(shape);
       tensor->rank++)
    tensor->shape[tensor->rank] = PyLong_AsLongLong(PyTuple_GET_ITEM(shape, tensor->rank));
  Py_DECREF(shape);
  return !PyErr_Occurred();
}

static bool has_dtype(PyObject *object, PyObject *wanted) {
  PyObject *found = PyObject_GetAttr(object, names.dtype);
  if (found && found != wanted)
    PyErr_Format(error_type, "the graph was traced with a tensor of %R, not %R", wanted, found);
  Py_XDECREF(found);
  return found == wanted;
}

// Returns the owner of the data. A size n, whose `dtype` is None, is an empty tensor [n, 0].
static PyObject *read_tensor(PyObject *object, PyObject *dtype, sp_tensor *tensor) {
  if (dtype == Py_None) {
    *tensor = (sp_tensor){tensor->dtype, 2, {PyLong_AsLongLong(object), 0}};
    return PyErr_Occurred() ? NULL : Py_NewRef(object);
  }
  if (!has_dtype(object, dtype) || !read_shape(object, tensor)) return NULL;
  PyObject *owner = then_call(then_call(Py_NewRef(object), names.resolve_neg), names.contiguous);
  tensor->data = owner ? address_of(owner) : NULL;
  if (!tensor->data && !PyErr_Occurred() && bytes_in(tensor)) {
    owner = then_call(owner, names.clone);  // Some gradients of zero have no memory until then.
    tensor->data = owner ? address_of(owner) : NULL;
    if (!tensor->data && !PyErr_Occurred()) PyErr_SetString(error_type, "a tensor has no data");
  }
  if (PyErr_Occurred()) Py_CLEAR(owner);
  return owner;
}

// Returns `make(shape)`, and its memory in `data`.
static PyObject *new_tensor(PyObject *make, const sp_tensor *like, void **data) {
  PyObject *shape = PyTuple_New(like->rank);
  for (int axis = 0; shape && axis < like->rank; axis++)
    PyTuple_SET_ITEM(shape, axis, PyLong_FromLongLong(like->shape[axis]));
  PyObject *tensor = PyErr_Occurred() ? NULL : PyObject_CallOneArg(make, shape);
  Py_XDECREF(shape);
  *data = tensor ? address_of(tensor) : NULL;
  if (!*data && !PyErr_Occurred() && bytes_in(like))
    PyErr_SetString(error_type, "a new tensor has no data");
  if (PyErr_Occurred()) Py_CLEAR(tensor);
  return tensor;
}

// ---- Programs

typedef struct {
  sp_program *program;
  family *kin;
  int input_count, result_count;
  sp_dtype input_types[];
} torch_program;

// One call. `inputs` and `makers` are the caller's tuples, and `owners` holds each input's data. A
// result's maker is a function of its shape, or else the number of the input that it updates.
typedef struct {
  const torch_program *p;
  PyObject *inputs, *makers, *owners;
  sp_tensor *tensors, *results;
} torch_call;

static Py_ssize_t updated_input(const torch_call *c, int result) {
  PyObject *maker = PyTuple_GET_ITEM(c->makers, result);
  Py_ssize_t input = PyLong_Check(maker) ? PyLong_AsSsize_t(maker) : -1;
  return input < c->p->input_count ? input : -1;
}

static bool overlap(const sp_tensor *a, const sp_tensor *b) {
  uintptr_t first = (uintptr_t)a->data, second = (uintptr_t)b->data;
  return first < second + bytes_in(b) && second < first + bytes_in(a);
}

// An input that shares memory with an updated one is read from a copy.
static bool separate_from(torch_call *c, Py_ssize_t updated) {
  for (int i = 0; i < c->p->input_count; i++) {
    if (i == updated || !overlap(&c->tensors[i], &c->tensors[updated])) continue;
    PyObject *copy = PyObject_CallMethodNoArgs(PyTuple_GET_ITEM(c->owners, i), names.clone);
    if (!copy || PyTuple_SetItem(c->owners, i, copy) != 0) return false;
    if (!(c->tensors[i].data = address_of(copy)) && PyErr_Occurred()) return false;
  }
  return true;
}

static bool has_known_shape(const sp_tensor *result) {
  for (int axis = 0; axis < result->rank; axis++) {
    if (result->shape[axis] == SP_SIZE_FROM_DATA) return false;
  }
  return true;
}

// A result is left NULL if it updates an input, or if the library allocates it.
static PyObject *make_results(torch_call *c) {
  PyObject *made = PyTuple_New(c->p->result_count);
  for (int i = 0; made && i < c->p->result_count; i++) {
    if (updated_input(c, i) >= 0) {
      separate_from(c, updated_input(c, i));
    } else if (has_known_shape(&c->results[i])) {
      PyObject *maker = PyTuple_GET_ITEM(c->makers, i);
      PyTuple_SET_ITEM(made, i, new_tensor(maker, &c->results[i], &c->results[i].data));
    }
    if (PyErr_Occurred()) Py_CLEAR(made);
  }
  return made;
}

// After the run, for a result that make_results left out.
static PyObject *late_result(torch_call *c, int index) {
  Py_ssize_t updated = updated_input(c, index);
  if (updated >= 0) {
    PyObject *input = PyTuple_GET_ITEM(c->inputs, updated);
    PyObject *written = PyTuple_GET_ITEM(c->owners, updated);
    if (PyErr_Occurred()) return NULL;
    return written == input ? Py_NewRef(input) : PyObject_CallMethod(input, "copy_", "O", written);
  }
  sp_tensor *result = &c->results[index];
  void *data = NULL;
  PyObject *maker = PyTuple_GET_ITEM(c->makers, index);
  PyObject *tensor = PyErr_Occurred() ? NULL : new_tensor(maker, result, &data);
  if (data) memcpy(data, result->data, bytes_in(result));
  sp_tensor_free(module_context, result);
  return tensor;
}

static PyObject *run(torch_call *c) {
  const torch_program *p = c->p;
  sp_error error;
  if (sp_program_shapes(p->program, p->input_count, c->tensors, p->result_count, c->results, NULL,
                        &error) != SP_OK)
    return raise_error(&error);
  PyObject *made = make_results(c);
  if (!made) return NULL;
  signal_watch watch;
  sp_run_options options = {.cancelled = handler_has_raised, .user = &watch};
  release_gil(&watch);
  sp_status status = sp_program_run(p->program, p->input_count, c->tensors, p->result_count,
                                    c->results, &options, &error);
  take_gil(&watch);
  for (int i = 0; status == SP_OK && i < p->result_count; i++) {
    if (!PyTuple_GET_ITEM(made, i)) PyTuple_SET_ITEM(made, i, late_result(c, i));
  }
  if (status != SP_OK) raise_error(&error);
  if (PyErr_Occurred()) Py_CLEAR(made);
  return made;
}

// run_on_torch(program, inputs, each input's torch.dtype, each result's maker)
static PyObject *run_on_torch(PyObject *module, PyObject *arguments) {
  PyObject *capsule, *dtypes;
  torch_call c = {0};
  if (!PyArg_ParseTuple(arguments, "OO!O!O!", &capsule, &PyTuple_Type, &c.inputs, &PyTuple_Type,
                        &dtypes, &PyTuple_Type, &c.makers) ||
      !(c.p = PyCapsule_GetPointer(capsule, "torch program")))
    return NULL;
  const int count = c.p->input_count;
  if (PyTuple_GET_SIZE(c.inputs) != count || PyTuple_GET_SIZE(dtypes) != count ||
      PyTuple_GET_SIZE(c.makers) != c.p->result_count)
    return PyErr_Format(error_type, "the counts of inputs and results are not the program's");
  if (!(c.tensors = PyMem_Calloc((size_t)count + (size_t)c.p->result_count, sizeof *c.tensors)))
    return PyErr_NoMemory();
  c.results = c.tensors + count;
  c.owners = PyTuple_New(count);
  for (int i = 0; c.owners && i < count; i++) {
    c.tensors[i].dtype = c.p->input_types[i];
    PyObject *owner =
        read_tensor(PyTuple_GET_ITEM(c.inputs, i), PyTuple_GET_ITEM(dtypes, i), &c.tensors[i]);
    PyTuple_SET_ITEM(c.owners, i, owner);
    if (!owner) Py_CLEAR(c.owners);
  }
  PyObject *results = c.owners ? run(&c) : NULL;
  Py_XDECREF(c.owners);
  PyMem_Free(c.tensors);
  return results;
}

static void free_program(PyObject *capsule) {
  torch_program *p = PyCapsule_GetPointer(capsule, "torch program");
  sp_program_free(p->program);
  release_family(p->kin);
  PyMem_Free(p);
}

// The family is locked. The capsule has no program yet.
static PyObject *new_capsule(handle f, torch_program **p) {
  int count = sp_function_parameter_count(f.pointer);
  if (!(*p = PyMem_Malloc(sizeof **p + (size_t)count * sizeof(sp_dtype)))) return PyErr_NoMemory();
  **p = (torch_program){NULL, f.kin, count, sp_function_result_count(f.pointer)};
  for (int i = 0; i < count; i++)
    (*p)->input_types[i] = sp_value_dtype(sp_function_parameter(f.pointer, i));
  PyObject *capsule = PyCapsule_New(*p, "torch program", free_program);
  if (capsule) retain_family(f.kin);
  if (!capsule) PyMem_Free(*p);
  return capsule;
}

// compile_for_torch(function, threads, the address of GOMP_parallel or 0, the bytes of an array of
// sp_donation)
static PyObject *compile_for_torch(PyObject *module, PyObject *arguments) {
  handle f;
  PyObject *address;
  sp_compile_options options = {0};
  Py_ssize_t donation_bytes;
  if (!PyArg_ParseTuple(arguments, "O&iOy#", as_function, &f, &options.threads, &address,
                        &options.donations, &donation_bytes))
    return NULL;
  options.donation_count = (int)((size_t)donation_bytes / sizeof(sp_donation));
  if ((options.user = PyLong_AsVoidPtr(address))) options.parallel_for = run_on_team;
  if (PyErr_Occurred() || !intern_names() || !lock_family(f.kin)) return NULL;
  torch_program *p = NULL;
  PyObject *capsule = new_capsule(f, &p);
  release_gil(&f.kin->watch);
  if (capsule) p->program = sp_compile(f.pointer, &options);
  finish_work(f.kin);
  if (!capsule || p->program) return capsule;
  raise_context_error(f.kin->context);
  Py_DECREF(capsule);
  return NULL;
}

PyMethodDef torch_methods[] = {{"compile_for_torch", compile_for_torch, METH_VARARGS},
                               {"run_on_torch", run_on_torch, METH_VARARGS},
                               {NULL}};
