// A family's lock is a few plain fields that the GIL protects, so that Ctrl-C can end a wait for
// it.
#include "core.h"

family *new_family(void) {
  family *kin = PyMem_Calloc(1, sizeof *kin);
  if (kin && (kin->context = sp_context_new(NULL))) {
    sp_context_set_cancel(kin->context, handler_has_raised, &kin->watch);
    if (give_registered_ops(retain_family(kin))) return kin;
    release_family(kin);
    return NULL;
  }
  PyMem_Free(kin);
  PyErr_NoMemory();
  return NULL;
}

family *retain_family(family *kin) {
  kin->references++;
  return kin;
}

void release_family(family *kin) {
  if (--kin->references) return;
  sp_context_free(kin->context);
  Py_XDECREF(kin->definitions);
  PyMem_Free(kin->ops);
  PyMem_Free(kin);
}

bool lock_family(family *kin) {
  pid_t process = getpid();
  unsigned long thread = PyThread_get_thread_ident();
  bool is_borrowed = kin->process == process && kin->thread == thread && kin->loans == kin->holds;
  while (kin->process && !is_borrowed) {
    if (kin->process != process || kin->thread == thread) {
      PyErr_SetString(error_type,
                      kin->process != process
                          ? "another thread was working on this function when the process forked"
                          : "a signal handler cannot use the function whose call it interrupted");
      return false;
    }
    PyThreadState *state = PyEval_SaveThread();
    nanosleep(&(struct timespec){0, 1000000}, NULL);
    PyEval_RestoreThread(state);
    if (PyErr_CheckSignals() != 0) return false;
  }
  kin->process = process;
  kin->thread = thread;
  kin->holds++;
  return true;
}

void unlock_family(family *kin) {
  if (!--kin->holds) kin->process = 0;
}

PyObject *unlock_with_status(family *kin, sp_status status) {
  unlock_family(kin);
  return none_or_raise(kin->context, status);
}

bool start_work(family *kin) {
  if (!lock_family(kin)) return false;
  release_gil(&kin->watch);
  return true;
}

void finish_work(family *kin) {
  take_gil(&kin->watch);
  unlock_family(kin);
}

bool lend_family(family *kin, loan *terms) {
  *terms = (loan){PyGILState_Ensure(), kin->watch};
  kin->watch.state = NULL;
  kin->loans++;
  return !PyErr_Occurred();
}

void take_back_family(family *kin, const loan *terms) {
  kin->loans--;
  kin->watch = terms->watch;
  if (PyErr_Occurred()) kin->watch.has_raised = true;
  PyGILState_Release(terms->gil);
}

PyObject *wrap_handle(handle h, const char *kind, PyCapsule_Destructor destructor) {
  if (!h.pointer) return raise_context_error(h.kin->context);
  PyObject *capsule = PyCapsule_New(h.pointer, kind, destructor);
  if (capsule) PyCapsule_SetContext(capsule, h.kin);
  return capsule;
}

PyObject *wrap_part(family *kin, const void *pointer, const char *kind) {
  return wrap_handle((handle){(void *)pointer, kin}, kind, NULL);
}

bool unwrap_handle(PyObject *capsule, const char *kind, handle *h) {
  if (!(h->pointer = PyCapsule_GetPointer(capsule, kind))) return false;
  h->kin = PyCapsule_GetContext(capsule);
  return true;
}
