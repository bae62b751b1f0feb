// A function as a module of StableHLO: its signature, its body, and the locations that those use.
#include <math.h>

#include "prim/formats/stablehlo/stablehlo.h"
#include "prim/formats/stablehlo/writer.h"
#include "prim/passes/passes.h"

// A dim that a fact pins is static.
static sp_type parameter_type(sp_value parameter) {
  sp_type type = {parameter->dtype, sp_hlo_shape_of(parameter)};
  for (int axis = 0; axis < parameter->rank; axis++) {
    if (sp_is_constant(sp_size(parameter, axis))) type.shape.dims[axis] = sp_size(parameter, axis);
  }
  return type;
}

// StableHLO cannot stop a run, so after a failed check on data each result is what JAX fills in
// for an index out of range: NaN, the least signed integer, or all ones.
static sp_hlo spoiled_unless(sp_hlo is_sound, sp_hlo x, sp_dtype dtype) {
  sp_arg mark = sp_is_float(dtype)    ? sp_real_arg(NAN)
                : sp_is_signed(dtype) ? sp_hlo_lowest(dtype)
                                      : sp_all_ones(dtype);
  x = sp_hlo_convert(x, sp_is_packed(dtype) ? sp_dtypes[dtype].compute : dtype);
  return sp_hlo_select(is_sound, x, sp_hlo_like(x, mark));
}

static sp_hlos write_main(sp_hlo_writer *w, const sp_function *f, sp_hlos *parameters) {
  sp_hlo_frame *frame = sp_hlo_push_frame(w, f);
  for (int i = 0; i < f->parameters.count; i++) {
    sp_value parameter = f->parameters.items[i];
    frame->values[parameter->id] =
        sp_hlo_new(w, sp_format(w->arena, "%%arg%d", i), parameter_type(parameter));
    SP_PUSH(w->arena, parameters, frame->values[parameter->id]);
  }
  sp_hlo_locate(w, &(sp_origin){f->name});
  sp_hlo_check_shapes(w);
  sp_hlos results = sp_hlo_write_body(w);
  sp_hlo_locate(w, &(sp_origin){f->name});
  for (int i = 0; i < results.count; i++) {
    sp_dtype dtype = f->results.items[i]->dtype;
    if (w->is_sound) results.items[i] = spoiled_unless(w->is_sound, results.items[i], dtype);
    results.items[i] = sp_hlo_convert(results.items[i], dtype);
  }
  sp_hlo_return(w, "return", results);
  return results;
}

static void write_typed(sp_text *text, sp_hlo value, const char *name) {
  sp_write(text, value->type);
  if (name) sp_writef(text, " {symprim.name = %s}", sp_hlo_string(text->arena, name));
}

static sp_bytes signature(const sp_hlo_writer *w, const sp_function *f, sp_hlos parameters,
                          sp_hlos results) {
  sp_text text = {w->arena};
  sp_writef(&text, "module %s{\n  func.func public @main(",
            w->has_sizes_from_data ? "attributes {symprim.sizes_from_data} " : "");
  for (int i = 0; i < parameters.count; i++) {
    sp_writef(&text, "%s%s: ", i ? ", " : "", parameters.items[i]->name);
    write_typed(&text, parameters.items[i], f->parameters.items[i]->name);
  }
  sp_write(&text, ") -> (");
  for (int i = 0; i < results.count; i++) {
    if (i) sp_write(&text, ", ");
    write_typed(&text, results.items[i], sp_function_result_name(f, i));
  }
  sp_write(&text, ") {\n");
  return (sp_bytes){text.bytes, text.length};
}

static void write_module(sp_arena *arena, const sp_function *f, const char *path) {
  sp_hlo_writer w = {.arena = arena,
                     .text = {arena},
                     .depth = 2,
                     .region = &(sp_hlo_region){0},
                     .locations = {arena},
                     .path = f->path};
  SP_PUSH(arena, &w.parts, (sp_bytes){0});  // The signature, once the results' types are known.
  sp_hlos parameters = {0}, results = write_main(&w, f, &parameters);
  w.parts.items[0] = signature(&w, f, parameters, results);
  sp_writef(&w.text, "  }\n}\n%s", w.locations.bytes);
  sp_hlo_end_part(&w);
  sp_write_file(arena, path, w.parts.items, w.parts.count);
}

void sp_write_stablehlo(sp_arena *scratch, const sp_function *f, const char *path) {
  sp_function *primitives = sp_decompose_to_run(f);
  sp_guard guard;
  if (SP_FAILED(f->context, &guard)) {
    sp_function_free(primitives);
    sp_fail_again(f->context);
  }
  write_module(scratch, primitives, path);
  sp_leave(f->context);
  sp_function_free(primitives);
}
