// Python code that the library calls: rules, gradients and kernels of registered ops, the choice of
// what to keep, and a sweep's reports. If it raises, the exception stays set until the library has
// returned, and no more Python code is called meanwhile.
#include "core.h"

// The entries of a definition, which is a tuple.
enum { NAME, SIGNATURE, RULE, GRADIENT, IS_OPAQUE, RUN, ONNX_DOMAIN, ONNX_NAME };

// A tuple of definitions, which each new family takes. NULL means none.
static PyObject *registered_ops;

static PyObject *entry_of(const callback *op, int entry) {
  return PyTuple_GET_ITEM(op->object, entry);
}

// ---- Rules

// A symprim.Error gives its message to the library, which adds the op and its place.
static sp_status report_exception(sp_context *context) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyObject *text = value ? PyObject_Str(value) : NULL;
  const char *message = text ? PyUnicode_AsUTF8(text) : NULL;
  sp_status status = sp_context_report(context, message ? message : "its rule raised");
  Py_XDECREF(text);
  PyErr_Restore(type, value, traceback);
  return status;
}

// Takes the reference to `result`, which is NULL if Python raised.
static sp_status finish_rule(family *kin, loan *terms, PyObject *result) {
  Py_XDECREF(result);
  sp_status status = PyErr_Occurred() ? report_exception(kin->context) : SP_OK;
  take_back_family(kin, terms);
  return status;
}

static sp_status call_rule(void *user, sp_function *function, const sp_node *call) {
  const callback *op = user;
  loan terms;
  PyObject *result = NULL;
  if (lend_family(op->kin, &terms)) {
    result =
        PyObject_CallFunction(entry_of(op, RULE), "NN", wrap_part(op->kin, function, "function"),
                              wrap_part(op->kin, call, "node"));
  }
  return finish_rule(op->kin, &terms, result);
}

static PyObject *wrap_gradients(family *kin, const sp_value *dy, int count) {
  PyObject *list = PyList_New(0);
  for (int i = 0; list && i < count; i++)
    list = append(list, dy[i] ? wrap_part(kin, dy[i], "value") : Py_NewRef(Py_None));
  return list;
}

// The Python side gives a list with one entry for each operand.
static sp_status call_gradient(void *user, sp_function *function, const sp_node *call,
                               const sp_value *dy, sp_value *dx) {
  const callback *op = user;
  loan terms;
  PyObject *list = NULL;
  if (lend_family(op->kin, &terms)) {
    list = PyObject_CallFunction(
        entry_of(op, GRADIENT), "NNN", wrap_part(op->kin, function, "function"),
        wrap_part(op->kin, call, "node"), wrap_gradients(op->kin, dy, sp_node_result_count(call)));
  }
  for (int i = 0; list && i < PyList_GET_SIZE(list); i++) {
    PyObject *item = PyList_GET_ITEM(list, i);
    dx[i] = item == Py_None ? NULL : PyCapsule_GetPointer(item, "value");
  }
  return finish_rule(op->kin, &terms, list);
}

// ---- Kernels

static int count_values(const sp_arg *arg) {
  int count = arg->kind == SP_ARG_VALUE;
  for (int i = 0; arg->kind == SP_ARG_LIST && i < arg->count; i++)
    count += count_values(&arg->as.items[i]);
  return count;
}

static PyObject *copy_operands(const sp_node *call, const sp_tensor *operands) {
  int count = 0;
  for (int i = 0; i < sp_node_arg_count(call); i++) count += count_values(sp_node_arg(call, i));
  PyObject *list = PyList_New(0);
  for (int i = 0; list && i < count; i++) list = append(list, copy_to_array(&operands[i]));
  return list;
}

static bool copy_result(PyObject *array, const char *op, const sp_tensor *result) {
  sp_tensor given;
  PyObject *owner = read_data(array, result->dtype, op, &given);
  if (!owner) return false;
  bool fits = given.rank == result->rank &&
              memcmp(given.shape, result->shape, (size_t)given.rank * sizeof *given.shape) == 0;
  if (!fits) PyErr_Format(error_type, "'%s': a result does not have the shape of its rule's", op);
  if (fits && bytes_of(result)) memcpy(result->data, given.data, bytes_of(result));
  Py_DECREF(owner);
  return fits;
}

// The Python side gives a list with one entry for each result. A run holds no family's lock.
static sp_status call_kernel(void *user, const sp_node *call, const sp_tensor *operands,
                             const sp_tensor *results) {
  const callback *op = user;
  bool is_python_thread = PyGILState_GetThisThreadState() != NULL;
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *list = PyErr_Occurred() ? NULL
                                    : PyObject_CallFunction(entry_of(op, RUN), "NN",
                                                            wrap_part(op->kin, call, "node"),
                                                            copy_operands(call, operands));
  bool is_done = list != NULL;
  for (int i = 0; is_done && i < PyList_GET_SIZE(list); i++)
    is_done = copy_result(PyList_GET_ITEM(list, i), sp_node_op(call), &results[i]);
  Py_XDECREF(list);
  if (!is_done && !is_python_thread) PyErr_WriteUnraisable(entry_of(op, NAME));
  PyGILState_Release(gil);
  return is_done ? SP_OK : SP_ERROR_INVALID;
}

// ---- Registering

static bool register_op(callback *op) {
  sp_op_definition definition = {.user = op};
  PyObject *rule, *gradient, *run;
  int is_opaque;
  if (!PyArg_ParseTuple(op->object, "szOOpOzz", &definition.name, &definition.signature, &rule,
                        &gradient, &is_opaque, &run, &definition.onnx_domain,
                        &definition.onnx_name))
    return false;
  definition.opaque = is_opaque;
  if (rule != Py_None) definition.rule = call_rule;
  if (gradient != Py_None) definition.gradient = call_gradient;
  if (run != Py_None) definition.run = call_kernel;
  if (sp_register_op(op->kin->context, &definition) == SP_OK) return true;
  raise_context_error(op->kin->context);
  return false;
}

bool give_registered_ops(family *kin) {
  if (!registered_ops) return true;
  Py_ssize_t count = PyTuple_GET_SIZE(registered_ops);
  kin->definitions = Py_NewRef(registered_ops);
  if (!(kin->ops = PyMem_Calloc((size_t)count + 1, sizeof *kin->ops))) return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < count; i++) {
    kin->ops[i] = (callback){kin, PyTuple_GET_ITEM(kin->definitions, i)};
    if (!register_op(&kin->ops[i])) return false;
  }
  return true;
}

// The definitions are tried on a family of their own, and a bad one changes nothing.
static PyObject *set_ops(PyObject *module, PyObject *arguments) {
  PyObject *definitions, *earlier = registered_ops;
  if (!PyArg_ParseTuple(arguments, "O!", &PyTuple_Type, &definitions)) return NULL;
  registered_ops = definitions;
  family *kin = new_family();
  registered_ops = kin ? Py_NewRef(definitions) : earlier;
  if (!kin) return NULL;
  release_family(kin);
  Py_XDECREF(earlier);
  Py_RETURN_NONE;
}

static PyObject *ops_of(PyObject *module, PyObject *capsule) {
  handle f;
  if (!as_function(capsule, &f)) return NULL;
  return f.kin->definitions ? Py_NewRef(f.kin->definitions) : PyTuple_New(0);
}

// ---- Passes

bool python_keeps(void *user, const sp_node *node) {
  const callback *chooser = user;
  loan terms;
  PyObject *answer = NULL;
  if (lend_family(chooser->kin, &terms)) {
    answer = PyObject_CallFunction(chooser->object, "NN",
                                   wrap_part(chooser->kin, sp_node_function(node), "function"),
                                   wrap_part(chooser->kin, node, "node"));
  }
  bool keeps = answer == Py_True;
  Py_XDECREF(answer);
  take_back_family(chooser->kin, &terms);
  return keeps;
}

static void note_trial(void *user, const sp_trial *trial) {
  static const char *const outcomes[] = {[SP_OUTCOME_PASSED] = "passed",
                                         [SP_OUTCOME_REFUSED] = "refused",
                                         [SP_OUTCOME_FAILED] = "failed"};
  const callback *trials = user;
  loan terms;
  if (lend_family(trials->kin, &terms)) {
    Py_XDECREF(PyObject_CallFunction(trials->object, "sNsN", trial->form, decode(trial->sizes),
                                     outcomes[trial->outcome], decode(trial->detail)));
  }
  take_back_family(trials->kin, &terms);
}

static PyObject *sweep(PyObject *module, PyObject *arguments) {
  handle f;
  unsigned long long seed;
  PyObject *report;
  if (!PyArg_ParseTuple(arguments, "O&KO", as_function, &f, &seed, &report) || !start_work(f.kin))
    return NULL;
  callback trials = {f.kin, report};
  sp_status status = sp_sweep(f.pointer, seed, note_trial, &trials);
  finish_work(f.kin);
  return none_or_raise(f.kin->context, status);
}

PyMethodDef callback_methods[] = {{"set_ops", set_ops, METH_VARARGS},
                                  {"ops_of", ops_of, METH_O},
                                  {"sweep", sweep, METH_VARARGS},
                                  {NULL}};
