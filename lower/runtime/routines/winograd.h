// A 3 by 3 convolution by Winograd's F(4x4, 3x3). A *patch* of 4 by 4 results comes from 6 by 6
// inputs with 36 products for each pair of channels, in place of 144:
//
//   results = A' (sum over channels of (G filter G') .* (B' inputs B)) A
//
// The sum is 36 matmuls. The matrices interpolate at 0, +-NEAR, +-FAR and infinity. These points
// give half the error of the usual 1 and 2.
#pragma once

#include "lower/runtime/routines/contraction.h"

#define NEAR 0.625f
#define FAR 1.5f

INLINE vf32 plus_times(vf32 x, float factor, vf32 y) { return FMA_F32(splat_f32(factor), y, x); }

// Each of the three transforms is along one axis, of vectors `apart` from each other.

INLINE void transform_inputs(vf32 *d, i64 apart) {
  const float both = NEAR * NEAR * FAR * FAR, either = NEAR * NEAR + FAR * FAR;
  const vf32 d0 = d[0], d1 = d[apart], d2 = d[2 * apart], d3 = d[3 * apart], d4 = d[4 * apart];
  const vf32 near_even = plus_times(d4, -FAR * FAR, d2), near_odd = plus_times(d3, -FAR * FAR, d1);
  const vf32 far_even = plus_times(d4, -NEAR * NEAR, d2),
             far_odd = plus_times(d3, -NEAR * NEAR, d1);
  d[0] = plus_times(plus_times(d4, -either, d2), both, d0);
  d[apart] = plus_times(near_even, NEAR, near_odd);
  d[2 * apart] = plus_times(near_even, -NEAR, near_odd);
  d[3 * apart] = plus_times(far_even, FAR, far_odd);
  d[4 * apart] = plus_times(far_even, -FAR, far_odd);
  d[5 * apart] = plus_times(plus_times(d[5 * apart], -either, d3), both, d1);
}

// From the first three vectors to all six.
INLINE void transform_taps(vf32 *g, i64 apart) {
  const float gap = FAR * FAR - NEAR * NEAR;
  const vf32 g0 = g[0], g1 = g[apart], g2 = g[2 * apart];
  const vf32 near = plus_times(g0, NEAR * NEAR, g2), far = plus_times(g0, FAR * FAR, g2);
  g[0] = g0 * (1 / (NEAR * NEAR * FAR * FAR));
  g[apart] = plus_times(near, NEAR, g1) * (-1 / (2 * NEAR * NEAR * gap));
  g[2 * apart] = plus_times(near, -NEAR, g1) * (-1 / (2 * NEAR * NEAR * gap));
  g[3 * apart] = plus_times(far, FAR, g1) * (1 / (2 * FAR * FAR * gap));
  g[4 * apart] = plus_times(far, -FAR, g1) * (1 / (2 * FAR * FAR * gap));
  g[5 * apart] = g2;
}

// From six vectors to the first four.
INLINE void transform_sums(vf32 *m, i64 apart) {
  const vf32 near_even = m[apart] + m[2 * apart], near_odd = m[apart] - m[2 * apart];
  const vf32 far_even = m[3 * apart] + m[4 * apart], far_odd = m[3 * apart] - m[4 * apart];
  m[0] += near_even + far_even;
  m[apart] = plus_times(near_odd * NEAR, FAR, far_odd);
  m[2 * apart] = plus_times(near_even * (NEAR * NEAR), FAR * FAR, far_even);
  m[3 * apart] =
      plus_times(plus_times(m[5 * apart], NEAR * NEAR * NEAR, near_odd), FAR * FAR * FAR, far_odd);
}

#define EACH(i, count) UNROLLED_FOR (i64 i = 0; (i) < (count); (i)++)

// ---- Filters

enum { CHANNELS_AT_ONCE = 16 };

static void transform_packed_taps(char *to, i64 matrix_bytes, const char *taps, i64 channels,
                                  const int flips[2]) {
  for (i64 c = 0; c < channels; c++) {
    for (i64 j = 0; j < PANEL_WORDS; j += LANES) {
      vf32 g[WINOGRAD_TERMS];
      EACH (y, 3) {
        EACH (x, 3)
          g[6 * y + x] = load_f32(
              taps, (9 * c + 3 * (flips[0] ? 2 - y : y) + (flips[1] ? 2 - x : x)) * PANEL_WORDS + j,
              1, LANES);
        transform_taps(g + 6 * y, 1);
      }
      EACH (x, 6) {
        transform_taps(g + x, 6);
        EACH (y, 6)
          store_f32(to + (6 * y + x) * matrix_bytes, c * PANEL_WORDS + j, 1, LANES, g[6 * y + x]);
      }
    }
  }
}

// Writes some panels of each of the 36 matrices. Taps are read in the order of their addresses.
static void transform_filters(char *to, const sp_filters *f, i64 first_panel, i64 end_panel) {
  _Alignas(64) char taps[9 * CHANNELS_AT_ONCE * PANEL_BYTES];
  i64 depth_offsets[9 * CHANNELS_AT_ONCE], column_offsets[PANEL_WORDS];
  const int flips[] = {f->tap_strides[0] < 0, f->tap_strides[1] < 0};
  for (i64 k = 0; k < 9L * CHANNELS_AT_ONCE; k++) {
    depth_offsets[k] = k / 9 * f->channel_stride +
                       (flips[0] ? 2 - k / 3 % 3 : k / 3 % 3) * f->tap_strides[0] +
                       (flips[1] ? 2 - k % 3 : k % 3) * f->tap_strides[1];
  }
  for (i64 j = 0; j < PANEL_WORDS; j++) column_offsets[j] = j * f->filter_stride;
  for (i64 panel = first_panel; panel < end_panel; panel++) {
    for (i64 c = 0; c < f->channels; c += CHANNELS_AT_ONCE) {
      const i64 channels = least(CHANNELS_AT_ONCE, f->channels - c);
      pack_panels(taps, panel_stride(9 * channels),
                  &(sp_scattered_block){
                      .at = f->at + panel * PANEL_WORDS * f->filter_stride + c * f->channel_stride,
                      .depth_offsets = depth_offsets,
                      .column_offsets = column_offsets,
                      .depth = 9 * channels,
                      .columns = least(PANEL_WORDS, f->filters - panel * PANEL_WORDS),
                      .element_bytes = 4});
      transform_packed_taps(to + panel * panel_stride(f->channels) + c * PANEL_BYTES,
                            winograd_matrix_bytes(f->channels, f->filters), taps, channels, flips);
    }
  }
}

// ---- Images

enum { SUM_COLUMNS = 64, STAGED_CHANNELS = 32, SUM_STRIDE = (MOST_PATCHES * SUM_COLUMNS + 16) * 4 };

typedef struct {
  const sp_winograd_launch *record;
  contraction direct;
  sp_filters filters;
  flat_axes images;
  char *pointers[3];  // B is the transformed filters.
  i64 extents[2], patches[2], strides[2], channel_stride,
      result_strides[2];  // By y and x, in bytes.
  i64 all_patches;
  int column_parts;
} convolution;

typedef struct {
  i64 input_rows[MOST_PATCHES], sum_rows[MOST_PATCHES], channels[WINOGRAD_MOST_CHANNELS];
  _Alignas(64) char zeros[WINOGRAD_MOST_CHANNELS * 4];
  _Alignas(64) char sums[WINOGRAD_TERMS * SUM_STRIDE];
  _Alignas(64) char block[16 * MOST_PATCHES * EPILOGUE_STRIDE * 4];  // Or staged inputs.
  _Alignas(64) char inputs[];
} winograd_scratch;

_Static_assert(sizeof(winograd_scratch) <= CONTRACTION_SCRATCH, "the planner reserves this");

// Patches side by side in one row of one image.
typedef struct {
  i64 image, y, x, count;  // y and x are of the first result.
  i64 done;                // Patches of the block that come before.
} patch_run;

static int take_run(const convolution *job, interval patches, patch_run *run) {
  if ((run->done += run->count) >= patches.count) return 0;
  const i64 patch = patches.first + run->done, row = patch / job->patches[1];
  run->image = row / job->patches[0];
  run->y = 4 * (row - run->image * job->patches[0]);
  run->x = 4 * (patch - row * job->patches[1]);
  run->count = least(patches.count - run->done, job->patches[1] - run->x / 4);
  return 1;
}

// Pixels whose channels are contiguous. Those past `height` or `width` count as zeros.
typedef struct {
  const char *at, *zeros;
  i64 row, pixel, height, width, channels;
} pixels;

INLINE void transform_patch(char *to, i64 term_stride, const char *const *from, i64 c, i64 n) {
  vf32 d[WINOGRAD_TERMS];
  EACH (y, 6) {
    EACH (x, 6) d[6 * y + x] = load_f32(from[6 * y + x], c, 1, n);
    transform_inputs(d + 6 * y, 1);
  }
  EACH (x, 6) {
    transform_inputs(d + x, 6);
    EACH (y, 6) store_f32(to + (6 * y + x) * term_stride, c, 1, LANES, d[6 * y + x]);
  }
}

static void transform_patches(char *to, i64 patch_stride, i64 term_stride, const pixels *p,
                              i64 count) {
  for (i64 left = 0; left < 4 * count; left += 4, to += patch_stride) {
    const char *from[WINOGRAD_TERMS];
    EACH (y, 6)
      EACH (x, 6)
        from[6 * y + x] = y < p->height && left + x < p->width
                              ? p->at + y * p->row + (left + x) * p->pixel
                              : p->zeros;
    for (i64 c = 0; c < p->channels; c += LANES)
      transform_patch(to, term_stride, from, c, least(LANES, p->channels - c));
  }
}

static void transform_run(const convolution *job, winograd_scratch *s, const patch_run *run,
                          i64 term_stride) {
  const i64 channels = job->filters.channels, patch_stride = s->input_rows[1];
  char *const to = s->inputs + run->done * patch_stride;
  const char *const corner = job->pointers[OF_A] + offset_of(&job->images, OF_A, run->image) +
                             run->y * job->strides[0] + run->x * job->strides[1];
  pixels p = {corner,
              s->zeros,
              job->strides[0],
              job->strides[1],
              least(6, job->extents[0] + 2 - run->y),
              least(4 * run->count + 2, job->extents[1] + 2 - run->x),
              channels};
  if (job->channel_stride == 4) {
    transform_patches(to, patch_stride, term_stride, &p, run->count);
    return;
  }
  p.at = s->block;
  p.pixel = 4L * STAGED_CHANNELS;
  p.row = p.width * p.pixel;
  for (i64 c = 0; c < channels; c += STAGED_CHANNELS) {
    p.channels = least(STAGED_CHANNELS, channels - c);
    for (i64 y = 0; y < p.height; y++) {
      const word_matrix from = {(word *)(corner + y * job->strides[0] + c * job->channel_stride),
                                job->strides[1] / 4, job->channel_stride / 4};
      copy_words((word_matrix){(word *)(s->block + y * p.row), STAGED_CHANNELS, 1}, from, p.width,
                 p.channels, SOURCE_IS_FAR);
    }
    transform_patches(to + 4 * c, patch_stride, term_stride, &p, run->count);
  }
}

// Results past `height` or `width` are dropped.
static void finish_patch(char *to, i64 row, i64 pixel, i64 height, i64 width, const char *sums,
                         i64 columns) {
  for (i64 j = 0; j < columns; j += LANES) {
    const i64 n = least(LANES, columns - j);
    vf32 m[WINOGRAD_TERMS];
    EACH (x, 6) {
      EACH (y, 6) m[6 * y + x] = load_f32(sums + (6 * y + x) * SUM_STRIDE, j, 1, LANES);
      transform_sums(m + x, 6);
    }
    EACH (y, 4) {
      transform_sums(m + 6 * y, 1);
      EACH (x, 4)
        if (y < height && x < width) store_f32(to + y * row + x * pixel, j, 1, n, m[6 * y + x]);
    }
  }
}

static void finish_run(const convolution *job, const multiplier *m, winograd_scratch *s,
                       const patch_run *run, interval columns) {
  const i64 height = least(4, job->extents[0] - run->y),
            width = least(4 * run->count, job->extents[1] - run->x);
  const i64 pixel = m->epilogue ? 4L * EPILOGUE_STRIDE : job->result_strides[1],
            row = m->epilogue ? width * pixel : job->result_strides[0];
  char *const to = m->epilogue ? s->block
                               : job->pointers[OF_C] + offset_of(&job->images, OF_C, run->image) +
                                     run->y * row + run->x * pixel + 4 * columns.first;
  for (i64 i = 0; i < run->count; i++)
    finish_patch(to + 4 * i * pixel, row, pixel, height, width - 4 * i,
                 s->sums + s->sum_rows[run->done + i], columns.count);
  const i64 top = (run->image * job->extents[0] + run->y) * job->extents[1] + run->x;
  const i64 together = width == job->extents[1] ? height : 1;
  for (i64 y = 0; m->epilogue && y < height; y += together)
    run_epilogue(m, to + y * row, (interval){top + y * job->extents[1], together * width}, columns);
}

static void convolve_block(const convolution *job, const multiplier *m, winograd_scratch *s,
                           interval patches, interval all_columns) {
  const i64 channels = job->filters.channels,
            term_stride = (patches.count * s->input_rows[1]) | PANEL_BYTES;
  for (patch_run run = {0}; take_run(job, patches, &run);) transform_run(job, s, &run, term_stride);
  for (i64 j = 0; j < all_columns.count; j += SUM_COLUMNS) {
    const interval columns = next_block(all_columns, j, SUM_COLUMNS);
    tile t = {.a_rows = s->input_rows,
              .a_depth = s->channels,
              .depth = channels,
              .b_step = PANEL_BYTES,
              .b_panel = panel_stride(channels),
              .c_rows = s->sum_rows,
              .a_layout = A_IN_ROWS};
    t.b_next = winograd_matrix_bytes(channels, job->filters.filters);
    for (i64 term = 0; term < WINOGRAD_TERMS; term++) {
      t.a = s->inputs + term * term_stride;
      t.b = job->pointers[OF_B] + term * t.b_next + columns.first / PANEL_WORDS * t.b_panel;
      t.c = s->sums + term * SUM_STRIDE;
      multiply_band(TILE_F32, t, patches.count, 4 * columns.count);
    }
    for (patch_run run = {0}; take_run(job, patches, &run);) finish_run(job, m, s, &run, columns);
  }
}

static void convolve_share(const sp_worker *w, const void *data, int share, int shares) {
  const convolution *job = data;
  const i64 channels = job->filters.channels;
  winograd_scratch *s = (winograd_scratch *)pointer_at(w, job->record->direct.scratch);
  open_kernel epilogue;
  const multiplier m = {.job = &job->direct,
                        .epilogue = open_epilogue(&epilogue, w, &job->record->direct)};
  for (i64 i = 0; i < MOST_PATCHES; i++) {
    s->input_rows[i] = i * 4 * round_up(channels, MOST_LANES);
    s->sum_rows[i] = i * 4 * SUM_COLUMNS;
  }
  for (i64 c = 0; c < channels; c++) s->channels[c] = 4 * c;
  __builtin_memset(s->zeros, 0, 4 * (u64)channels);
  const interval patches =
      part_of(job->all_patches, 1, share / job->column_parts, shares / job->column_parts);
  const interval columns =
      part_of(job->filters.filters, MOST_LANES, share % job->column_parts, job->column_parts);
  if (!patches.count || !columns.count) return;
  // Fewer patches keep a block in the cache, and more use the filters longer.
  const i64 most = channels <= 64 ? MOST_PATCHES / 2 : MOST_PATCHES;
  const i64 each =
      round_up(divide_up(patches.count, divide_up(patches.count, most + TILE_ROWS)), TILE_ROWS);
  for (i64 done = 0; done < patches.count; done += least(each, MOST_PATCHES))
    convolve_block(job, &m, s, next_block(patches, done, least(each, MOST_PATCHES)), columns);
}

static void transform_share(const sp_worker *w, const void *data, int share, int shares) {
  (void)w;
  const convolution *job = data;
  const interval panels = part_of(divide_up(job->filters.filters, PANEL_WORDS), 1, share, shares);
  transform_filters(job->pointers[OF_B], &job->filters, panels.first, panels.first + panels.count);
}

// Taps that move against the image are taken in the other order.
static void read_convolution(const sp_worker *w, const sp_winograd_launch *record,
                             convolution *job) {
  const i64 *const slots = w->slots, bytes[] = {4, 4, 4};
  job->record = record;
  job->direct.record = &record->direct;
  job->direct.bytes = 4;
  for (int x = 0; x < 3; x++) job->pointers[x] = pointer_at(w, record->direct.pointers[x]);
  read_axes(w, record->images, bytes, &job->images, job->pointers);
  job->filters = (sp_filters){.at = job->pointers[OF_B],
                              .channels = slots[record->channels.loop.extent],
                              .filters = slots[record->filters.loop.extent],
                              .channel_stride = 4 * slots[record->channels.strides[OF_B]],
                              .filter_stride = 4 * slots[record->filters.strides[OF_B]]};
  job->channel_stride = 4 * slots[record->channels.strides[OF_A]];
  job->all_patches = job->images.count;
  for (int axis = 0; axis < 2; axis++) {
    const i64 direction = record->directions[axis],
              tap_stride = 4 * slots[record->tap_strides[axis]];
    job->extents[axis] = slots[record->pixels[axis].loop.extent];
    job->all_patches *= job->patches[axis] = divide_up(job->extents[axis], 4);
    job->strides[axis] = 4 * slots[record->pixels[axis].strides[OF_A]];
    job->result_strides[axis] = 4 * slots[record->pixels[axis].strides[OF_C]];
    job->filters.tap_strides[axis] = direction * tap_stride;
    job->filters.at = moved(job->filters.at, (1 - direction) * tap_stride);
    job->pointers[OF_A] = moved(job->pointers[OF_A], (direction - 1) * job->strides[axis]);
  }
  job->pointers[OF_B] = pointer_at(w, record->transformed);
}

static void run_winograd(const sp_worker *w, const void *data) {
  enum { WORTH_TRANSFORMING = 16, PATCHES_TO_SHARE = 20 };
  const sp_winograd_launch *record = data;
  convolution job;
  read_convolution(w, record, &job);
  const i64 channels = job.filters.channels, filters = job.filters.filters;
  const int is_transformed = record->direct.form == B_TRANSFORMED;
  if (!is_transformed &&
      (!winograd_pays(channels, filters) || job.all_patches < WORTH_TRANSFORMING)) {
    run_contraction(w, &record->direct);
    return;
  }
  const double vectors = (double)(WINOGRAD_TERMS * channels * divide_up(filters, LANES));
  if (!is_transformed)
    share_out(w, count_shares(w, 4 * vectors, divide_up(filters, PANEL_WORDS)), transform_share,
              &job);
  const double operations = vectors * (double)job.all_patches / 2;
  const int shares = count_parts(w, operations, job.all_patches * divide_up(filters, SUM_COLUMNS));
  job.column_parts = 1;
  for (int parts = 2; parts <= shares && (i64)parts * SUM_COLUMNS <= filters; parts++) {
    if (shares % parts == 0 &&
        job.all_patches < (i64)PATCHES_TO_SHARE * (shares / job.column_parts))
      job.column_parts = parts;
  }
  const i64 blocks = job.column_parts > 1 ? 1 : job.all_patches / shares / MOST_PATCHES;
  share_out(w, shares * (int)greatest(least(count_pieces(operations, shares), blocks), 1),
            convolve_share, &job);
}
