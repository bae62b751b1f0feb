// Resizing in every mode that a format asks for, of which the op `resize` has the commonest.
#pragma once

#include "prim/rules/build.h"

typedef enum { SP_FILTER_NEAREST, SP_FILTER_LINEAR, SP_FILTER_CUBIC } sp_filter;

// Which pixel the nearest filter reads.
typedef enum {
  SP_ROUND_HALF_DOWN,
  SP_ROUND_HALF_UP,
  SP_ROUND_DOWN,
  SP_ROUND_UP,
  SP_ROUND_BY_DIRECTION,  // Down along an axis that grows, and up along one that shrinks.
} sp_rounding;

// Where new pixel i lies in the old axis. At a scale of 1 it lies at i, except in a region.
typedef enum {
  SP_MAP_CENTRES,            // (i + 1/2) / scale - 1/2
  SP_MAP_FROM_MIDDLE,        // The same spacing, with the middles of both axes lined up.
  SP_MAP_CENTRES_OR_FIRST,   // As SP_MAP_CENTRES, but a single pixel lies at 0.
  SP_MAP_CORNERS,            // i * (size - 1) / (wanted - 1)
  SP_MAP_STARTS,             // i / scale
  SP_MAP_CENTRES_ON_STARTS,  // (i + 1/2) / scale
  SP_MAP_REGION,             // Evenly from the region's start to its end.
} sp_mapping;

// How one axis changes.
typedef struct {
  int axis;
  sp_dim size, wanted;
  sp_dim up, down;      // The scale is up / down,
  sp_value scale;       // or else this 0-D float.
  sp_value start, end;  // For SP_MAP_REGION: 0-D floats, as shares of the axis.
} sp_stretch;

sp_stretch sp_stretch_to(sp_value x, int axis, sp_dim wanted);
// The new size is floor(size * scale), with the product rounded to the type of `scale`, which is a
// 0-D f32 or f64. That is an expression for most constants, and otherwise bound at run time.
sp_stretch sp_stretch_by(sp_value x, int axis, sp_value scale);

typedef struct {
  sp_filter filter;
  sp_rounding rounding;
  sp_mapping mapping;
  bool antialias;         // The filter widens along an axis that shrinks.
  bool excludes_outside;  // Pixels past an edge get no weight, where they would repeat the edge.
  double cubic_slope;
  double outside_value;  // For the part of a region that lies outside the image.
  int count;
  sp_stretch axes[SP_MAX_RANK];
} sp_resampling;

// x must have a rank below the limit, and be of floats unless the filter is the nearest.
sp_value sp_resample(sp_value x, const sp_resampling *how);

// Keys' cubic convolution kernel at a distance of 0 or more. `slope` is its slope at 1.
sp_value sp_cubic_weight(sp_value distance, double slope);
