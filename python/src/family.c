// A family's lock is two plain fields that the GIL protects, so that Ctrl-C can end a wait for it.
#include "core.h"

family *new_family(void) {
  family *kin = PyMem_Calloc(1, sizeof *kin);
  if (kin && (kin->context = sp_context_new(NULL))) {
    sp_context_set_cancel(kin->context, handler_has_raised, &kin->watch);
    return retain_family(kin);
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
  PyMem_Free(kin);
}

bool lock_family(family *kin) {
  pid_t process = getpid();
  unsigned long thread = PyThread_get_thread_ident();
  while (kin->process) {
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
  return true;
}

void unlock_family(family *kin) { kin->process = 0; }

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
