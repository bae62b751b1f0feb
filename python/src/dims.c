// Dims, conditions and the prover.
#include "core.h"

static const char *const kind_names[] = {[SP_DIM_CONSTANT] = "constant",
                                         [SP_DIM_SYMBOL] = "symbol",
                                         [SP_DIM_ADD] = "add",
                                         [SP_DIM_SUB] = "sub",
                                         [SP_DIM_MUL] = "mul",
                                         [SP_DIM_FLOOR_DIV] = "floor_div",
                                         [SP_DIM_MOD] = "mod",
                                         [SP_DIM_MIN] = "min",
                                         [SP_DIM_MAX] = "max",
                                         [SP_DIM_BROADCAST] = "broadcast",
                                         [SP_DIM_SELECT] = "select",
                                         [SP_DIM_EQUAL] = "equal",
                                         [SP_DIM_NOT_EQUAL] = "not_equal",
                                         [SP_DIM_LESS] = "less",
                                         [SP_DIM_GREATER_EQUAL] = "greater_equal",
                                         [SP_DIM_GREATER] = "greater",
                                         [SP_DIM_LESS_EQUAL] = "less_equal",
                                         [SP_DIM_AND] = "and",
                                         [SP_DIM_OR] = "or"};

static int as_shapes(PyObject *capsule, void *h) { return unwrap_handle(capsule, "shapes", h); }
int as_dim(PyObject *capsule, void *h) { return unwrap_handle(capsule, "dim", h); }

PyObject *wrap_size(family *kin, sp_dim dim) {
  return sp_dim_kind_of(dim) == SP_DIM_CONSTANT ? PyLong_FromLongLong(sp_dim_value(dim))
                                                : wrap_part(kin, dim, "dim");
}

static void free_shapes(PyObject *capsule) {
  handle shapes;
  if (!as_shapes(capsule, &shapes)) return;
  sp_shapes_free(shapes.pointer);
  release_family(shapes.kin);
}

static PyObject *new_shapes(PyObject *module, PyObject *unused) {
  family *kin = new_family();
  if (!kin) return NULL;
  sp_shapes *shapes = sp_shapes_new(kin->context);
  PyObject *capsule = wrap_handle((handle){shapes, kin}, "shapes", free_shapes);
  if (capsule) return capsule;
  sp_shapes_free(shapes);
  release_family(kin);
  return NULL;
}

static PyObject *shapes_of(PyObject *module, PyObject *capsule) {
  handle f;
  return as_function(capsule, &f) ? wrap_part(f.kin, sp_function_shapes(f.pointer), "shapes")
                                  : NULL;
}

static PyObject *assume_of_shapes(PyObject *module, PyObject *arguments) {
  handle shapes, fact;
  if (!PyArg_ParseTuple(arguments, "O&O&", as_shapes, &shapes, as_dim, &fact) ||
      !lock_family(shapes.kin))
    return NULL;
  return unlock_with_status(shapes.kin, sp_shapes_assume(shapes.pointer, fact.pointer));
}

// From a list of pairs: a dim and its size.
static PyObject *solve(PyObject *module, PyObject *arguments) {
  handle shapes, dim;
  PyObject *pairs, *result = NULL;
  if (!PyArg_ParseTuple(arguments, "O&O!", as_shapes, &shapes, &PyList_Type, &pairs)) return NULL;
  int count = (int)PyList_GET_SIZE(pairs), read = 0;
  int64_t *sizes = PyMem_Calloc((size_t)count + 1, sizeof(int64_t) + sizeof(sp_dim));
  if (!sizes) return PyErr_NoMemory();
  sp_dim *dims = (sp_dim *)(sizes + count);
  for (long long size;
       read < count && PyArg_ParseTuple(PyList_GET_ITEM(pairs, read), "O&L", as_dim, &dim, &size);
       read++) {
    dims[read] = dim.pointer;
    sizes[read] = size;
  }
  if (read == count && lock_family(shapes.kin))
    result = unlock_with_status(shapes.kin, sp_shapes_solve(shapes.pointer, count, dims, sizes));
  PyMem_Free(sizes);
  return result;
}

static PyObject *unlock_with_dim(family *kin, sp_dim dim) {
  unlock_family(kin);
  return wrap_part(kin, dim, "dim");
}

static PyObject *parse_dim(PyObject *module, PyObject *arguments) {
  handle shapes;
  const char *text;
  if (!PyArg_ParseTuple(arguments, "O&s", as_shapes, &shapes, &text) || !lock_family(shapes.kin))
    return NULL;
  return unlock_with_dim(shapes.kin, sp_dim_parse(shapes.pointer, text));
}

// A `select` has three operands, and every other kind two.
static PyObject *combine_dims(PyObject *module, PyObject *arguments) {
  const char *name;
  handle a, b, c = {0};
  if (!PyArg_ParseTuple(arguments, "sO&O&|O&", &name, as_dim, &a, as_dim, &b, as_dim, &c) ||
      !lock_family(a.kin))
    return NULL;
  sp_dim_kind kind = SP_DIM_OR;
  while (kind != SP_DIM_INVALID && strcmp(kind_names[kind], name) != 0) kind--;
  return unlock_with_dim(a.kin, kind == SP_DIM_SELECT
                                    ? sp_dim_choose(a.pointer, b.pointer, c.pointer)
                                    : sp_dim_combine(kind, a.pointer, b.pointer));
}

static PyObject *simplify_dim(PyObject *module, PyObject *capsule) {
  handle dim;
  if (!as_dim(capsule, &dim) || !lock_family(dim.kin)) return NULL;
  return unlock_with_dim(dim.kin, sp_dim_simplify(dim.pointer));
}

static PyObject *prove(PyObject *module, PyObject *capsule) {
  handle condition;
  if (!as_dim(capsule, &condition) || !lock_family(condition.kin)) return NULL;
  sp_truth truth = sp_dim_prove(condition.pointer);
  unlock_family(condition.kin);
  sp_error error;
  if (sp_context_take_error(condition.kin->context, &error) != SP_OK) return raise_error(&error);
  return truth == SP_UNKNOWN ? Py_NewRef(Py_None) : PyBool_FromLong(truth == SP_PROVED);
}

static PyObject *bound_or_none(int64_t bound) {
  return bound == INT64_MIN || bound == INT64_MAX ? Py_NewRef(Py_None) : PyLong_FromLongLong(bound);
}

static PyObject *dim_bounds(PyObject *module, PyObject *capsule) {
  handle dim;
  int64_t least, greatest;
  if (!as_dim(capsule, &dim) || !lock_family(dim.kin)) return NULL;
  sp_status status = sp_dim_bounds(dim.pointer, &least, &greatest);
  unlock_family(dim.kin);
  return status == SP_OK ? Py_BuildValue("NN", bound_or_none(least), bound_or_none(greatest))
                         : raise_context_error(dim.kin->context);
}

static PyObject *evaluate_dim(PyObject *module, PyObject *capsule) {
  handle dim;
  int64_t value;
  if (!as_dim(capsule, &dim) || !lock_family(dim.kin)) return NULL;
  sp_status status = sp_dim_evaluate(dim.pointer, &value);
  unlock_family(dim.kin);
  return status == SP_OK ? PyLong_FromLongLong(value) : raise_context_error(dim.kin->context);
}

static PyObject *dim_text(PyObject *module, PyObject *capsule) {
  handle dim;
  if (!as_dim(capsule, &dim) || !lock_family(dim.kin)) return NULL;
  char *text = sp_dim_text(dim.pointer);
  unlock_family(dim.kin);
  return take_text(dim.kin->context, text);
}

// Its kind, whether it is a condition, a constant's value, and a symbol's name.
static PyObject *dim_parts(PyObject *module, PyObject *capsule) {
  handle dim;
  if (!as_dim(capsule, &dim)) return NULL;
  sp_dim_kind kind = sp_dim_kind_of(dim.pointer);
  return Py_BuildValue("sNLN", kind_names[kind], PyBool_FromLong(kind >= SP_DIM_EQUAL),
                       (long long)sp_dim_value(dim.pointer), decode(sp_dim_name(dim.pointer)));
}

static PyObject *dim_operands(PyObject *module, PyObject *capsule) {
  handle dim;
  if (!as_dim(capsule, &dim) || !lock_family(dim.kin)) return NULL;
  PyObject *list = PyList_New(0);
  for (int i = 0; list && i < sp_dim_operand_count(dim.pointer); i++)
    list = append(list, wrap_size(dim.kin, sp_dim_operand(dim.pointer, i)));
  unlock_family(dim.kin);
  return list;
}

PyMethodDef dim_methods[] = {{"new_shapes", new_shapes, METH_NOARGS},
                             {"shapes_of", shapes_of, METH_O},
                             {"assume_of_shapes", assume_of_shapes, METH_VARARGS},
                             {"solve", solve, METH_VARARGS},
                             {"parse_dim", parse_dim, METH_VARARGS},
                             {"combine_dims", combine_dims, METH_VARARGS},
                             {"simplify_dim", simplify_dim, METH_O},
                             {"prove", prove, METH_O},
                             {"dim_bounds", dim_bounds, METH_O},
                             {"evaluate_dim", evaluate_dim, METH_O},
                             {"dim_text", dim_text, METH_O},
                             {"dim_parts", dim_parts, METH_O},
                             {"dim_operands", dim_operands, METH_O},
                             {NULL}};
