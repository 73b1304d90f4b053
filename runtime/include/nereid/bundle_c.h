// Bundles from C. <nereid/bundle.h> describes the behaviour; generated launchers call these.
//
// A function that returns `int` gives 0 on success. Otherwise `nereid_bundle_error` says why.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define NEREID_BUNDLE_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/// Make one with `nereid_bundle_open`, or as `{bytes, size, NULL}`: then it is parsed on first use.
typedef struct nereid_bundle {
  const void *bytes;
  size_t size;
  void *state;
} nereid_bundle;

enum { NEREID_BUNDLE_CURRENT_DEVICE, NEREID_BUNDLE_CUDA, NEREID_BUNDLE_HIP };

/// Where a kernel runs. All zeros mean the default stream of the thread's current device.
typedef struct nereid_bundle_stream {
  void *native; ///< A `cudaStream_t` or a `hipStream_t`.
  int platform;
  int ordinal; ///< Ignored with `NEREID_BUNDLE_CURRENT_DEVICE`.
} nereid_bundle_stream;

typedef struct nereid_bundle_variant nereid_bundle_variant;

typedef struct nereid_bundle_grid {
  int64_t sides[3];
  /// If this is set, it is called to change `sides` once the variant has been picked.
  void (*adjust)(int64_t sides[3], const nereid_bundle_variant *variant, void *context);
  void *context;
} nereid_bundle_grid;

enum {
  NEREID_BUNDLE_UNSPECIFIED,
  NEREID_BUNDLE_NONE,
  NEREID_BUNDLE_INT,
  NEREID_BUNDLE_UINT,
  NEREID_BUNDLE_FLOAT,
  NEREID_BUNDLE_POINTER,
  NEREID_BUNDLE_TEXT,
  NEREID_BUNDLE_TYPE,
  NEREID_BUNDLE_FUNCTION,
  NEREID_BUNDLE_TUPLE
};

/// One argument. Make it with the functions below.
typedef struct nereid_bundle_value {
  int kind;
  uint64_t bits;    ///< A number, or the length of a tuple.
  const void *data; ///< A device address, or the elements of a tuple.
  const char *text; ///< A text, a function's name, or a type as a signature spells it: "fp16".
} nereid_bundle_value;

static inline nereid_bundle_value nereid_bundle_make(int kind, uint64_t bits, const void *data,
                                                     const char *text) {
  nereid_bundle_value value = {kind, bits, data, text};
  return value;
}
static inline nereid_bundle_value nereid_bundle_unspecified(void) {
  return nereid_bundle_make(NEREID_BUNDLE_UNSPECIFIED, 0, NULL, NULL);
}
static inline nereid_bundle_value nereid_bundle_none(void) {
  return nereid_bundle_make(NEREID_BUNDLE_NONE, 0, NULL, NULL);
}
/// Also for a bool.
static inline nereid_bundle_value nereid_bundle_int(int64_t value) {
  return nereid_bundle_make(NEREID_BUNDLE_INT, (uint64_t)value, NULL, NULL);
}
static inline nereid_bundle_value nereid_bundle_uint(uint64_t value) {
  return nereid_bundle_make(NEREID_BUNDLE_UINT, value, NULL, NULL);
}
static inline nereid_bundle_value nereid_bundle_float(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return nereid_bundle_make(NEREID_BUNDLE_FLOAT, bits, NULL, NULL);
}
/// `pointee` may be null if the kernel's variants agree on it.
static inline nereid_bundle_value nereid_bundle_pointer(const void *address, const char *pointee) {
  return nereid_bundle_make(NEREID_BUNDLE_POINTER, 0, address, pointee);
}
static inline nereid_bundle_value nereid_bundle_text(const char *text) {
  return nereid_bundle_make(NEREID_BUNDLE_TEXT, 0, NULL, text);
}
static inline nereid_bundle_value nereid_bundle_type(const char *name) {
  return nereid_bundle_make(NEREID_BUNDLE_TYPE, 0, NULL, name);
}
static inline nereid_bundle_value nereid_bundle_function(const char *name) {
  return nereid_bundle_make(NEREID_BUNDLE_FUNCTION, 0, NULL, name);
}
static inline nereid_bundle_value nereid_bundle_tuple(const nereid_bundle_value *elements,
                                                      size_t count) {
  return nereid_bundle_make(NEREID_BUNDLE_TUPLE, count, elements, NULL);
}

NEREID_BUNDLE_API int nereid_bundle_open(nereid_bundle *bundle, const char *path);
/// Unloads the code. No other thread may be using the bundle.
NEREID_BUNDLE_API void nereid_bundle_close(nereid_bundle *bundle);

NEREID_BUNDLE_API int nereid_bundle_preload(nereid_bundle *bundle, nereid_bundle_stream stream);
NEREID_BUNDLE_API int nereid_bundle_on_print(nereid_bundle *bundle,
                                             void (*handler)(const char *text, void *context),
                                             void *context);
NEREID_BUNDLE_API int nereid_bundle_launch(nereid_bundle *bundle, const char *kernel,
                                           nereid_bundle_stream stream, nereid_bundle_grid grid,
                                           const nereid_bundle_value *arguments, size_t count);

/// The value of an integer or bool parameter that is a constant of the variant; 0 if there is none.
NEREID_BUNDLE_API int64_t nereid_bundle_constant(const nereid_bundle_variant *variant,
                                                 const char *parameter);

/// This thread's last failure. The text lasts until its next one.
NEREID_BUNDLE_API const char *nereid_bundle_error(void);

#ifdef __cplusplus
}
#endif
