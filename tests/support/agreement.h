// Compares the back ends at chosen sizes, which can be larger than the sweep's.
#pragma once

#include "tests/support/support.h"

typedef struct {
  sp_function *function;
  sp_program *reference, *native, *interpreter;
} contenders;

// Native code gets three threads and the interpreter one, so equal bits show that neither matters.
contenders compile_contenders(sp_function *function);
// `sizes` are of the symbols, such as "n=3 d=4". Inputs are random, with floats in [-2, 2].
void expect_agreement(const contenders *c, const char *sizes, const char *label);
// A weight statement, with floats in [-1, 1] or any integers. `dims` is such as "3, 4". It makes
// the scratch folder the current one.
const char *random_weight(const char *name, sp_dtype dtype, const char *dims);
// What `symprim lower --after PASS` prints. NULL names the usual pass.
const char *lowered(const sp_function *function, const char *pass);
