// The embedded compiler from C. <nereid/nereid.h> describes the behaviour.
//
// A function that returns `nereid_status` writes its results only on success. Otherwise
// `nereid_last_error` says why. A structure with a `size` may grow at its end: set that field to
// `sizeof` the structure, and leave what you do not need at zero.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NEREID_C_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(performance-enum-size): before C23, an enum cannot name its underlying type.

typedef enum nereid_status {
  NEREID_SUCCESS,
  NEREID_ERROR_INPUT,
  NEREID_ERROR_RESOURCES,
  NEREID_ERROR_DEVICE,
  NEREID_ERROR_INTERNAL
} nereid_status;

typedef enum nereid_platform { NEREID_CUDA, NEREID_HIP } nereid_platform;

typedef enum nereid_stage {
  NEREID_STAGE_TILE,
  NEREID_STAGE_WAVE,
  NEREID_STAGE_LLVM,
  NEREID_STAGE_ASSEMBLY,
  NEREID_STAGE_BINARY
} nereid_stage;

typedef enum nereid_kind {
  NEREID_NONE,
  NEREID_BOOL,     ///< `integer`
  NEREID_INT,      ///< `integer`
  NEREID_UINT,     ///< `integer`, read as unsigned
  NEREID_FLOAT,    ///< `real`
  NEREID_POINTER,  ///< `address`; `text`, the pointee, such as "fp16"; `count` elements, if known
  NEREID_TEXT,     ///< `text`
  NEREID_TYPE,     ///< `text`, such as "fp16"
  NEREID_FUNCTION, ///< `text`, the name of a jit function
  NEREID_TUPLE     ///< `count` values at `address`
} nereid_kind;

// NOLINTEND(performance-enum-size)

typedef struct nereid_device nereid_device; ///< Valid for the life of the process.
typedef struct nereid_memory nereid_memory;
typedef struct nereid_module nereid_module;
typedef struct nereid_kernel nereid_kernel;
typedef struct nereid_bindings nereid_bindings;

/// One argument. Only the fields that `kind` names have meaning.
typedef struct nereid_value {
  nereid_kind kind;
  const char *name; ///< Null for a positional argument.
  int64_t integer;
  double real;
  const void *address;
  const char *text;
  size_t count;
} nereid_value;

typedef struct nereid_options {
  size_t size;
  unsigned num_warps;
  unsigned num_stages;
  unsigned max_registers;
  unsigned no_reassociate;
  unsigned no_fuse;
  unsigned no_optimize;
  unsigned cooperative;
  unsigned dependent;
  unsigned pinned;
  unsigned no_merge;
} nereid_options;

typedef struct nereid_module_options {
  size_t size;
  const char *const *include_dirs; ///< Ends with a null.
  const char *const *defines;      ///< `NAME=VALUE`. Ends with a null.
  const char *cache_dir;           ///< Null for the default, and empty for none.
  const char *tuning_file;
  void (*on_compile)(void *context, const char *kernel, const char *signature, const char *target,
                     const char *reason);
  void (*on_print)(void *context, const char *text);
  void *context;
  const char *triton_version; ///< Such as `3.9`. Null for 3.6.
} nereid_module_options;

typedef struct nereid_launch {
  size_t size;
  nereid_device *device;
  void *stream;    ///< A `cudaStream_t` or a `hipStream_t`; null for the default stream.
  int64_t grid[3]; ///< All three sides count: a side of zero launches nothing.
  /// If this is set, it may change the grid once every parameter has its value.
  void (*adjust_grid)(void *context, const nereid_bindings *bindings, int64_t grid[3]);
  void *context;
  const nereid_value *arguments;
  size_t count;
  const nereid_options *options; ///< May be null.
} nereid_launch;

NEREID_C_API const char *nereid_version(void);
/// This thread's last failure. The text lasts until its next one.
NEREID_C_API const char *nereid_last_error(void);

/// The current GPU, or a simulated one where there is none.
NEREID_C_API nereid_device *nereid_device_default(void);
NEREID_C_API nereid_status nereid_device_get(nereid_platform platform, int ordinal,
                                             nereid_device **device);
NEREID_C_API nereid_status nereid_device_simulated(const char *target, nereid_device **device);
NEREID_C_API const char *nereid_device_target(nereid_device *device);
NEREID_C_API nereid_status nereid_device_synchronize(nereid_device *device);

NEREID_C_API nereid_status nereid_memory_allocate(nereid_device *device, size_t bytes,
                                                  nereid_memory **memory);
NEREID_C_API void *nereid_memory_address(const nereid_memory *memory);
NEREID_C_API nereid_status nereid_memory_write(const nereid_memory *memory, const void *host,
                                               size_t bytes);
NEREID_C_API nereid_status nereid_memory_read(const nereid_memory *memory, void *host,
                                              size_t bytes);
NEREID_C_API void nereid_memory_release(nereid_memory *memory);

/// `options` may be null, here and below.
NEREID_C_API nereid_status nereid_module_load(const char *path,
                                              const nereid_module_options *options,
                                              nereid_module **module);
NEREID_C_API nereid_status nereid_module_parse(const char *source, const char *name,
                                               const nereid_module_options *options,
                                               nereid_module **module);
NEREID_C_API nereid_status nereid_module_freeze(const nereid_module *module);
/// The kernel stays valid after its module has been released.
NEREID_C_API nereid_status nereid_module_kernel(const nereid_module *module, const char *name,
                                                nereid_kernel **kernel);
NEREID_C_API void nereid_module_release(nereid_module *module);

NEREID_C_API nereid_status nereid_kernel_launch(const nereid_kernel *kernel,
                                                const nereid_launch *launch);
NEREID_C_API nereid_status nereid_kernel_prepare(const nereid_kernel *kernel, nereid_device *device,
                                                 const char *signature,
                                                 const nereid_options *options);
/// Compiles, with no GPU. The bytes are followed by a zero, and are the caller's to `free`.
NEREID_C_API nereid_status nereid_kernel_emit(const nereid_kernel *kernel, const char *signature,
                                              const char *target, const nereid_options *options,
                                              nereid_stage stage, char **bytes, size_t *size);
NEREID_C_API void nereid_kernel_release(nereid_kernel *kernel);

/// The value of an integer or bool parameter; 0 if there is none.
NEREID_C_API int64_t nereid_bindings_integer(const nereid_bindings *bindings, const char *name);

#ifdef __cplusplus
}
#endif
