// Small ONNX models for tests, from text:
//
//   onnx_model(17, "x: f32[n, 6], s: i64[2] = [-1, 3]", "y = Reshape(x, s, allowzero=1); return y")
//
// An input with `=` is an initializer. A dim is an integer, a word, a quoted dim_param or `?`. A
// name may be quoted, and `_` leaves an input or output out. An op of another domain is written
// "domain::Op". An attribute is a number, a string or a list of them, a tensor such as
// `f32[1] [2.0]`, a graph such as `{(i, go) y = Neg(x); return go, y}`, or `ref(name)` in a
// function. An output may have a type. Node i is named "n<i>".
#pragma once

#include "prim/formats/onnx/messages.h"
#include "tests/support/support.h"

// The model may be changed before it is saved. It lasts until the test ends.
SpOnnx__Model *onnx_model(int opset, const char *inputs, const char *body);
// Adds a model-local function of the domain "local". `inputs` are only names.
SpOnnx__Function *add_onnx_function(SpOnnx__Model *model, const char *name, const char *inputs,
                                    const char *body);
const char *save_onnx(const SpOnnx__Model *model);  // Gives the path, in the scratch folder.
sp_function *try_import(const SpOnnx__Model *model);
sp_function *import(const SpOnnx__Model *model);        // Fails the test if it is refused.
const char *result_types(const sp_function *function);  // Separated by "; ".

// A row of a table. `inputs` and `results` are as for expect_run. Without `inputs`, the model is
// not run, and "error: WORDS" expects import to fail. `types` may be NULL.
typedef struct {
  int opset;
  const char *parameters, *body, *types, *inputs, *results;
} onnx_case;

void expect_onnx_cases(const onnx_case *cases, int count);
