// Widens a block of narrow weights into panels of f32.
#pragma once

#include "lower/runtime/launches.h"
#include "lower/runtime/vector/narrow.h"

// Nibble `which` of each lane, as a signed number.
INLINE vf32 nibbles(vi32 words, int which) {
#ifdef HAS_AVX512
  const vf32 values = {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
  vf32 x;
  __asm__("vpermps %2, %1, %0" : "=v"(x) : "v"(words >> 4 * which), "v"(values));
  return x;
#else
  return to_f32_i32((vi32)((vu32)words << (28 - 4 * which)) >> 28);
#endif
}

// Term k of a block, from its lane j on. `which` is k % 8.
INLINE vf32 narrow_terms(i32 type, const char *terms, i64 k, int which, i64 j) {
  const i64 at = k * PANEL_WORDS + j;
  if (type == NARROW_F16) return load_f16(terms, at, 1, LANES);
  if (type == NARROW_BF16) return load_bf16(terms, at, 1, LANES);
  if (type == NARROW_I8) return to_f32_i32(load_i8(terms, at, 1, LANES));
  return nibbles(load_i32(terms, (k - which) * (PANEL_WORDS / 8) + j, 1, LANES), which);
}

// Terms `first` to `end` of one block, rounded up to eight.
INLINE void widen_terms(i32 type, int has_zero, const sp_narrow_format *format, char *to,
                        const char *block, i64 first, i64 end, i64 ahead) {
  const char *const terms = block + narrow_header_bytes(format);
  for (i64 j = 0; j < PANEL_WORDS; j += LANES) {
    const vf32 scale = format->has_scale ? load_f32(block, j, 1, LANES) : splat_f32(1);
    const vf32 zero = has_zero ? load_f32(terms - PANEL_BYTES, j, 1, LANES) : (vf32){0};
    if (!j) prefetch(block, ahead);
    for (i64 k = first; k < end; k += 8) {
      for (i64 line = 0; !j && line < narrow_term_bytes(type) / 8; line++)
        prefetch(terms, ahead + k * narrow_term_bytes(type) + line * PANEL_BYTES);
      UNROLLED_FOR (int i = 0; i < 8; i++) {
        const vf32 x = narrow_terms(type, terms, k + i, i, j);
        store_f32(to, (k + i - first) * PANEL_WORDS + j, 1, LANES,
                  (has_zero ? x - zero : x) * scale);
      }
    }
  }
}

INLINE void widen_as(int has_zero, const sp_narrow_format *format, char *to, const char *block,
                     i64 first, i64 end, i64 ahead) {
  switch (format->type) {
    case NARROW_F16: widen_terms(NARROW_F16, has_zero, format, to, block, first, end, ahead); break;
    case NARROW_BF16:
      widen_terms(NARROW_BF16, has_zero, format, to, block, first, end, ahead);
      break;
    case NARROW_I8: widen_terms(NARROW_I8, has_zero, format, to, block, first, end, ahead); break;
    default: widen_terms(NARROW_I4, has_zero, format, to, block, first, end, ahead);
  }
}

static void round_panel(i32 rounding, char *panel, i64 depth) {
  for (i64 at = 0; at < depth * PANEL_WORDS; at += LANES) {
    const vf32 x = load_f32(panel, at, 1, LANES);
    store_f32(panel, at, 1, LANES, rounding == NARROW_F16 ? round_f16_f32(x) : round_bf16_f32(x));
  }
}

// Terms `first` to `first + depth` of some panels, where `first` is a multiple of 8. Up to seven
// more may be written. The panels that come next are fetched meanwhile.
static void widen_panels(const sp_narrow_format *format, char *to, const char *from,
                         i64 from_stride, i64 panels, i64 first, i64 depth) {
  const i64 block_bytes = narrow_block_bytes(format), block = format->block,
            skipped = (i32)first / format->block;
  for (i64 panel = 0; panel < panels; panel++, to += panel_stride(depth)) {
    const char *at = from + panel * from_stride + skipped * block_bytes;
    for (i64 done = 0, k = first - skipped * block; done < depth;
         done += block - k, k = 0, at += block_bytes) {
      const i64 end = least(block, k + depth - done);
      if (format->has_zero) {
        widen_as(1, format, to + done * PANEL_BYTES, at, k, end, panels * from_stride);
      } else {
        widen_as(0, format, to + done * PANEL_BYTES, at, k, end, panels * from_stride);
      }
    }
    if (format->rounding != NOT_PRESENT) round_panel(format->rounding, to, depth);
  }
}
