// What the tests share. Each test is a process of its own, with a context and a scratch folder that
// are made on first use.
#pragma once

#include <criterion/criterion.h>
#include <criterion/parameterized.h>
#include <stdio.h>

#include "symprim/lower.h"

sp_context *context(void);
// These strings last until the test ends.
const char *text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *scratch_path(const char *name);
const char *write_scratch_file(const char *name, const void *bytes, size_t size);
const char *read_whole_file(const char *path);
const char *take_error(void);  // "line:column: message", or "" if there is none.
const char *dump(const sp_function *function);

// Fails the test if `function` is NULL. It is freed when the test ends.
sp_function *keep(sp_function *function);
// Statements are separated by `;`, and the last is a return.
const char *program_text(const char *parameters, const char *body);
sp_function *try_parse(const char *text);
sp_function *parse(const char *parameters, const char *body);
sp_program *keep_program(sp_program *program);  // As `keep`.
sp_program *compile(const sp_function *function, sp_backend backend);

// From nested lists, or "zeros(0, 3)". It is freed when the test ends.
sp_tensor tensor_of(const char *text, sp_dtype dtype);
// Inputs and results are tensors separated by `;`. "error: WORDS" expects a failure that holds each
// word.
void expect_run(const sp_function *function, sp_backend backend, const char *inputs,
                const char *results, const char *label);
void expect_words(const char *text, const char *words, const char *label);
void expect_sweep_passes(const sp_function *function, uint64_t seed, const char *label);
// Returns the count of trials in which results were compared.
int expect_no_trial_fails(const sp_function *function, uint64_t seed, bool only_dynamic,
                          const char *label);
int count_of(const char *text, const char *part);
// `count` copies of the pattern, in which `#` is the copy's index and `@` the next.
const char *repeated(const char *pattern, int count);
// Leaves the test 2 GiB and two minutes. A command with a sanitizer cannot start under this cap.
void cap_resources(void);
// Makes writes past that size fail, as on a full disk. 0 lifts the limit.
void limit_file_size(size_t bytes);
// Makes a shell script of that name the C compiler.
void use_compiler(const char *name, const char *commands);
