// Python runs signal handlers only on its main thread, and with the GIL. So long work there takes
// the GIL back now and then to run them, which is how Ctrl-C stops it.
#include "core.h"

enum { NANOSECONDS_BETWEEN_CHECKS = 20000000, WORK_PER_WAIT = 20 };

static unsigned long main_thread;

static void become_main_thread(void) { main_thread = PyThread_get_thread_ident(); }

bool find_main_thread(void) {
  PyObject *threading = PyImport_ImportModule("threading"),
           *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL,
           *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
  if (ident) main_thread = PyLong_AsUnsignedLong(ident);
  Py_XDECREF(ident);
  Py_XDECREF(thread);
  Py_XDECREF(threading);
  pthread_atfork(NULL, NULL, become_main_thread);
  return !PyErr_Occurred();
}

void release_gil(signal_watch *watch) {
  *watch = (signal_watch){.is_main_thread = PyThread_get_thread_ident() == main_thread};
  watch->state = PyEval_SaveThread();
}

void take_gil(signal_watch *watch) {
  PyEval_RestoreThread(watch->state);
  watch->state = NULL;
}

static int64_t coarse_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

// A busy Python thread gives up the GIL only after some milliseconds, and then checks grow rarer.
bool handler_has_raised(void *data) {
  signal_watch *watch = data;
  if (!watch->state) return false;
  if (watch->has_raised || !watch->is_main_thread) return watch->has_raised;
  int64_t now = coarse_nanoseconds();
  if (!watch->next_check) watch->next_check = now + NANOSECONDS_BETWEEN_CHECKS;
  if (now < watch->next_check) return false;
  PyEval_RestoreThread(watch->state);
  int64_t waited = coarse_nanoseconds() - now;
  watch->has_raised = PyErr_CheckSignals() != 0;
  watch->state = PyEval_SaveThread();
  watch->next_check = coarse_nanoseconds() + NANOSECONDS_BETWEEN_CHECKS + WORK_PER_WAIT * waited;
  return watch->has_raised;
}
