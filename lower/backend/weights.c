#include "lower/backend/weights.h"

#include <stdlib.h>
#include <string.h>

enum { WEIGHT, SCALE, ZERO };

static int64_t offset_at(const sp_static_axes *axes, int part, int64_t position) {
  int64_t offset = 0;
  for (int64_t axis = axes->rank - 1; axis >= 0; axis--) {
    offset += position % axes->extents[axis] * axes->strides[part][axis];
    position /= axes->extents[axis];
  }
  return offset;
}

static const i64 *list_offsets(sp_arena *arena, const sp_static_axes *axes, int part,
                               int64_t unit) {
  i64 *offsets = SP_NEW(arena, i64, axes->count);
  for (int64_t i = 0; i < axes->count; i++) offsets[i] = offset_at(axes, part, i) * unit;
  return offsets;
}

// One matrix of the batch.
typedef struct {
  const sp_packing_job *job;
  const sp_packing *packing;
  int64_t starts[SP_PACKED_PARTS];
  const i64 *columns[SP_PACKED_PARTS], *depth;  // Offsets. For panels of floats they are in bytes.
} matrix;

static void pack_floats(const matrix *m, char *to) {
  const sp_tensor *weight = &m->job->parts[WEIGHT];
  const int64_t bytes = (int64_t)sp_dtypes[weight->dtype].size;
  m->job->prebuilt->pack_panels(
      to, panel_stride(m->packing->depth.count),
      &(sp_scattered_block){.at = (const char *)weight->data + m->starts[WEIGHT] * bytes,
                            .depth_offsets = m->depth,
                            .column_offsets = m->columns[WEIGHT],
                            .depth = m->packing->depth.count,
                            .columns = m->packing->columns.count,
                            .element_bytes = bytes});
}

// The depth is the channels, and then the taps by y and x.
static void transform_filters(const matrix *m, char *to) {
  const sp_static_axes *depth = &m->packing->depth;
  const sp_filters filters = {
      .at = (const char *)m->job->parts[WEIGHT].data + 4 * m->starts[WEIGHT],
      .channels = depth->extents[0],
      .filters = m->packing->columns.count,
      .channel_stride = 4 * depth->strides[WEIGHT][0],
      .filter_stride = 4 * m->packing->columns.strides[WEIGHT][0],
      .tap_strides = {4 * depth->strides[WEIGHT][1], 4 * depth->strides[WEIGHT][2]}};
  m->job->prebuilt->transform_filters(to, &filters, 0, divide_up(filters.filters, PANEL_WORDS));
}

// ---- Narrow weights. Integers are kept signed, so unsigned ones have their top bit flipped.

static void pack_terms(const matrix *m, char *to, int64_t column, int64_t first) {
  const sp_narrow_format *format = &m->packing->narrow;
  const sp_tensor *weight = &m->job->parts[WEIGHT];
  const uint8_t *bytes = weight->data, flip = (uint8_t)sp_unsigned_shift(weight->dtype);
  const int64_t start = m->starts[WEIGHT] + m->columns[WEIGHT][column], lane = column % PANEL_WORDS;
  const i64 *depth = m->depth + first;
  for (uint64_t k = 0; k < (uint64_t)format->block; k++) {
    const uint64_t at = (uint64_t)(start + depth[k]);
    if (format->type == NARROW_I4) {
      ((uint32_t *)to)[k / 8 * PANEL_WORDS + lane] |=
          (uint32_t)((bytes[at / 2] >> at % 2 * 4 & 15) ^ flip) << k % 8 * 4;
    } else if (format->type == NARROW_I8) {
      to[k * PANEL_WORDS + lane] = (char)(bytes[at] ^ flip);
    } else {
      ((uint16_t *)to)[k * PANEL_WORDS + lane] = ((const uint16_t *)bytes)[at];
    }
  }
}

static void pack_narrow(const matrix *m, char *to) {
  const sp_packing *packing = m->packing;
  const sp_narrow_format *format = &packing->narrow;
  const int64_t panel = narrow_panel_bytes(format, packing->depth.count);
  for (int64_t left = 0; left < packing->columns.count; left += PANEL_WORDS) {
    char *block = to + left / PANEL_WORDS * panel;
    for (int64_t k = 0; k < packing->depth.count;
         k += format->block, block += narrow_block_bytes(format)) {
      const int64_t scales = m->starts[SCALE] + offset_at(&packing->depth, SCALE, k),
                    zeros = m->starts[ZERO] + offset_at(&packing->depth, ZERO, k);
      for (int64_t j = left; j < least(left + PANEL_WORDS, packing->columns.count); j++) {
        float *header = (float *)block + (j - left);
        if (format->has_scale)
          *header = (float)sp_load_real(&m->job->parts[SCALE], scales + m->columns[SCALE][j]);
        if (format->has_zero)
          header[format->has_scale ? PANEL_WORDS : 0] =
              (float)(sp_load_real(&m->job->parts[ZERO], zeros + m->columns[ZERO][j]) -
                      sp_unsigned_shift(m->job->parts[WEIGHT].dtype));
        pack_terms(m, block + narrow_header_bytes(format), j, k);
      }
    }
  }
}

// ---- Bytes

// One row of a panel. Without VNNI a pair of products is summed in 16 bits, so the second weight of
// a pair that could overflow goes into `rest`. Returns whether any did.
static bool read_quads(const matrix *m, int64_t panel, int64_t quad, int8_t *row,
                       sp_residual *rest) {
  const int8_t *weights = (const int8_t *)m->job->parts[WEIGHT].data + m->starts[WEIGHT];
  const int64_t width = least(PANEL_WORDS, m->packing->columns.count - panel * PANEL_WORDS);
  bool has_rest = false;
  *rest = (sp_residual){.quad = quad};
  for (int64_t at = 0; at < 4 * width; at += 2) {
    const int8_t *column = weights + m->columns[WEIGHT][panel * PANEL_WORDS + at / 4];
    const i64 *pair = m->depth + 4 * quad + at % 4;
    const bool overflows =
        m->packing->splits_pairs && abs(column[pair[0]] + column[pair[1]]) * UINT8_MAX > INT16_MAX;
    row[at] = column[pair[0]];
    (overflows ? rest->weights : row)[at + 1] = column[pair[1]];
    has_rest |= overflows;
  }
  return has_rest;
}

// Returns the count of residuals. With no `to` it only counts.
static int64_t pack_quads(const matrix *m, char *to, sp_residual *residuals) {
  const int64_t quads = m->packing->depth.count / 4,
                panels = divide_up(m->packing->columns.count, PANEL_WORDS);
  i64 *starts = to ? (i64 *)(to + panels * panel_stride(quads)) : NULL;
  int64_t count = 0;
  for (int64_t panel = 0; panel <= panels; panel++) {
    if (to) starts[panel] = (char *)(residuals + count) - to;
    for (int64_t quad = 0; panel < panels && quad < quads; quad++) {
      int8_t unused[PANEL_BYTES],
          *row = to ? (int8_t *)to + panel * panel_stride(quads) + quad * PANEL_BYTES : unused;
      sp_residual rest;
      if (!read_quads(m, panel, quad, row, &rest)) continue;
      if (to) residuals[count] = rest;
      count++;
    }
  }
  return count;
}

static const matrix *at_batch(matrix *m, int64_t index) {
  for (int part = 0; part < SP_PACKED_PARTS; part++)
    m->starts[part] = m->packing->offsets[part] + offset_at(&m->packing->batch, part, index);
  return m;
}

sp_bytes sp_pack_weights(const sp_packing_job *job) {
  const sp_packing *packing = job->packing;
  const sp_arena_mark mark = sp_arena_save(job->scratch);
  const int64_t unit =
      packing->form == B_IN_PANELS ? (int64_t)sp_dtypes[job->parts[WEIGHT].dtype].size : 1;
  matrix m = {job, packing, .depth = list_offsets(job->scratch, &packing->depth, WEIGHT, unit)};
  for (int part = 0; part < SP_PACKED_PARTS; part++)
    m.columns[part] = list_offsets(job->scratch, &packing->columns, part, unit);
  const int64_t all_matrices =
      sp_checked_multiply(job->scratch->context, packing->matrix_bytes, packing->batch.count);
  size_t bytes = (size_t)all_matrices;
  for (int64_t i = 0; packing->splits_pairs && i < packing->batch.count; i++)
    bytes += (size_t)pack_quads(at_batch(&m, i), NULL, NULL) * sizeof(sp_residual);
  char *packed = memset(job->allocate(job->user, bytes), 0, bytes);
  sp_residual *residuals = (sp_residual *)(packed + all_matrices);
  for (int64_t i = 0; i < packing->batch.count; i++) {
    char *to = packed + i * packing->matrix_bytes;
    switch (packing->form) {
      case B_AS_IT_LIES:
      case B_IN_PANELS: pack_floats(at_batch(&m, i), to); break;
      case B_NARROW: pack_narrow(at_batch(&m, i), to); break;
      case B_IN_QUADS: residuals += pack_quads(at_batch(&m, i), to, residuals); break;
      case B_TRANSFORMED: transform_filters(at_batch(&m, i), to); break;
    }
  }
  sp_arena_rewind(job->scratch, mark);
  return (sp_bytes){packed, bytes};
}
