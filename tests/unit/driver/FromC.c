// Calls the generated launchers as a C program would.
#include "picks.h"

static void coverElements(int64_t sides[3], const nereid_bundle_variant *variant, void *context) {
  int64_t block = nereid_bundle_constant(variant, "BLOCK");
  sides[0] = (sides[0] + block - 1) / block;
}

int pickFromC(void *x, const char *pointee, int64_t n) {
  nereid_bundle_stream stream = {0};
  nereid_bundle_grid grid = {{n, 1, 1}, coverElements};
  return picks_pick(stream, grid, nereid_bundle_pointer(x, pointee), n, "sum");
}

int deleteFromC(const float *x, int64_t one) {
  return picks_delete_((nereid_bundle_stream){0}, (nereid_bundle_grid){{2, 1, 1}}, x, 9, one);
}
