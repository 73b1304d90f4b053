// The same kernels from C, on a stream and on memory that the caller got from CUDA or HIP.
#include "layer.h"

/// Gives null, or the reason for a failure.
const char *scale_in_place(void *stream, float *values, int count, float factor) {
  nereid_bundle_stream where = {.native = stream};
  nereid_bundle_grid grid = {.sides = {(count + 1023) / 1024, 1, 1}};
  return layer_scale(where, grid, values, count, factor) == 0 ? NULL : nereid_bundle_error();
}
