// What the sources of one stand-in library share.
#pragma once

#include "tests/standin/StandIn.h"

#include <map>
#include <memory>
#include <mutex>
#include <string_view>

#define STANDIN_EXPORT extern "C" __attribute__((visibility("default")))

/// Begins a function: takes the lock, and fails if a test has asked for that.
#define STANDIN_ENTER                                                                              \
  std::lock_guard lock(standin::state().mutex);                                                    \
  if (int code = standin::admit(__func__))                                                         \
  return standin::fail(code)

namespace standin {

/// Both vendors use these numbers.
enum Code : int {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  InvalidConfiguration = 9,
  NoDevice = 100,
  InvalidDevice = 101,
  InvalidImage = 200,
  InvalidContext = 201,
  NoBinaryForGpu = 209,
  InvalidPtx = 218,
  UnsupportedPtxVersion = 222,
  InvalidHandle = 400,
  IllegalState = 401,
  NotFound = 500,
  IllegalAddress = 700,
  LaunchOutOfResources = 701,
  ContextIsDestroyed = 709,
  LaunchFailed = 719,
  CooperativeLaunchTooLarge = 720,
  CaptureUnsupported = 900,
  CaptureInvalidated = 901,
  CaptureImplicit = 906,
};

struct Chip {
  std::string architecture;
  uint32_t waveSize = 32;
  uint32_t sharedBytes = 0;
  uint32_t computeUnits = 0;
};

struct Context {
  int device = 0;
  uint64_t id = 0; ///< 0 from a reset until the context is retained again.
};

/// Anything that a handle names.
struct Object {
  virtual ~Object() = default;
  const Context *context = nullptr;
  uint64_t serial = 0; ///< Unlike its address, never reused.
};

struct Function : Object {
  Kernel kernel;
  uint32_t maxDynamicShared = 0;
  bool mayBeRunning = false; ///< Nothing has waited for the whole device since its last launch.
};

struct Allocation {
  size_t bytes = 0;
  int device = 0;
  bool isHost = false;
};

struct State {
  std::recursive_mutex mutex;
  Control control;
  std::vector<Chip> chips;
  bool isInitialised = false;
  std::map<const void *, std::unique_ptr<Object>> objects;
  std::map<const char *, Allocation, std::greater<>> allocations;
};

State &state();
int admit(std::string_view function);
/// Notes `code` as this thread's last error, and returns it.
int fail(int code);
int takeLastError();

template <class T>
T *find(const void *handle) {
  auto found = state().objects.find(handle);
  return found == state().objects.end() ? nullptr : dynamic_cast<T *>(found->second.get());
}

bool isDevice(int ordinal);
/// The allocation that holds all of these bytes, or null.
const Allocation *findAllocation(const void *address, size_t bytes);
/// Destroys all that the context holds.
void clearContext(const Context &context);
int addModule(void **handle, std::vector<Kernel> kernels, uint32_t maxDynamicShared);

// Each vendor's source defines the rest.

extern const char *const kDefaultDevices;
extern const int kVersion;
Chip describeChip(std::string architecture);
/// Null if the thread has none.
const Context *currentContext();
/// The vendor's limits on a launch.
int checkLaunch(const Function &function, const Launch &launch);

} // namespace standin
