#include <nereid/nereid_c.h>

#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                                                         \
  if (!(condition))                                                                                \
  return __LINE__

static void countCompile(void *count, const char *kernel, const char *signature, const char *target,
                         const char *reason) {
  ++*(int *)count;
}

static void coverElements(void *context, const nereid_bindings *values, int64_t grid[3]) {
  int64_t block = nereid_bindings_integer(values, "BLOCK");
  grid[0] = (nereid_bindings_integer(values, "n") + block - 1) / block;
}

/// Gives 0, or the line at which it failed.
int fillFromC(const char *source, int *compiles, float result[4]) {
  nereid_module_options options = {sizeof options, .on_compile = countCompile, .context = compiles};
  nereid_module *module;
  nereid_kernel *kernel;
  nereid_device *device;
  nereid_memory *memory;
  REQUIRE(nereid_module_parse("def (", "bad.py", NULL, &module) == NEREID_ERROR_INPUT);
  REQUIRE(strstr(nereid_last_error(), "bad.py:1:"));
  REQUIRE(nereid_module_load(NULL, NULL, &module) == NEREID_ERROR_INPUT);
  REQUIRE(!nereid_module_parse(source, NULL, &options, &module));
  REQUIRE(!nereid_module_kernel(module, "fill", &kernel));
  nereid_module_release(module);
  REQUIRE(!nereid_device_simulated("gfx1201", &device));
  REQUIRE(!nereid_memory_allocate(device, 4 * sizeof(float), &memory));
  REQUIRE(!nereid_memory_write(memory, result, 4 * sizeof(float)));

  nereid_value values[] = {
      {NEREID_POINTER, .address = nereid_memory_address(memory), .text = "fp32"},
      {NEREID_INT, .integer = 3},
      {NEREID_INT, "BLOCK", .integer = 2},
      {NEREID_FLOAT, "value", .real = 1.5}};
  nereid_launch launch = {sizeof launch,       device,
                          .grid = {0, 1, 1},   .adjust_grid = coverElements,
                          .arguments = values, .count = 4};
  REQUIRE(!nereid_kernel_launch(kernel, &launch));
  REQUIRE(!nereid_memory_read(memory, result, 4 * sizeof(float)));
  values[0].text = "fp33";
  REQUIRE(nereid_kernel_launch(kernel, &launch) == NEREID_ERROR_INPUT);

  char *ptx;
  size_t size;
  REQUIRE(!nereid_kernel_emit(kernel, "*fp32, i32, fp32", "sm_80", NULL, NEREID_STAGE_ASSEMBLY,
                              &ptx, &size));
  int isPtx = strlen(ptx) == size && strstr(ptx, ".entry fill");
  free(ptx);
  REQUIRE(isPtx);
  nereid_memory_release(memory);
  nereid_kernel_release(kernel);
  return 0;
}
