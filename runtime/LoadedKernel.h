// A kernel on one GPU.
#pragma once

#include "runtime/DeviceLog.h"

#include <nereid/device.h>

#include <memory>
#include <span>

namespace nereid {

struct LaunchOutcome {
  /// If this is set, nothing ran: the caller launches the plain variant instead.
  const PlanGuard *failedGuard = nullptr;
};

/// What a launch fails if one of its tensor maps cannot be encoded.
const PlanGuard &refusedTensorMap();

/// Its code is unloaded once it and the graphs that captured it are gone, and is loaded again after
/// a reset of the device.
class LoadedKernel {
public:
  /// Takes the cubin if there is one that the driver accepts, and otherwise the PTX. The image's
  /// target must be one that the device runs.
  static Result<std::unique_ptr<LoadedKernel>>
  load(Device device, std::shared_ptr<const KernelImage> image,
       FailedAssertion onFailure = FailedAssertion::Stops);
  LoadedKernel(const LoadedKernel &) = delete;
  LoadedKernel &operator=(const LoadedKernel &) = delete;
  ~LoadedKernel();

  /// Queues the kernel, from any thread, and allocates nothing unless it fails. `arguments` has
  /// one word from `encodeArgument` for each of the image's arguments. An empty grid does nothing.
  ///
  /// A kernel with messages is waited for instead: what it printed goes to `onPrint`, if that is
  /// set, and a failed assertion is an error. Under graph capture nothing can be waited for: prints
  /// are dropped, and assertions are reported as `Graph::launch` says. Assertions that trap need no
  /// wait.
  Result<LaunchOutcome> launch(const Stream &stream, Grid grid, std::span<const uint64_t> arguments,
                               const PrintHandler &onPrint = {}) const;

  /// An assertion that has failed since the last call, in a launch that was not waited for.
  Status takeFailure() const;

  const KernelImage &image() const;
  Device device() const;
  /// The `CUfunction` or `hipFunction_t`.
  void *native() const;

  /// What the driver says of the loaded code.
  struct Resources {
    unsigned registers = 0;
    unsigned spillBytes = 0; ///< Local or scratch memory of one thread.
  };
  Resources resources() const;

private:
  struct State;
  explicit LoadedKernel(std::unique_ptr<State> state);
  std::unique_ptr<State> state;
};

} // namespace nereid
