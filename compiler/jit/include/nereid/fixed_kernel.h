// One variant of a kernel, for a host that decides by itself what each launch is specialised on.
#pragma once

#include <nereid/nereid.h>

namespace nereid {

/// It never looks at a launch's values to choose code, and fails if they break its signature.
///
/// As in Triton, a launch on a GPU is not waited for because of its assertions. One that fails
/// traps, which ends the GPU's context, and `takeFailure` then tells which it was.
class NEREID_API FixedKernel {
public:
  /// Memory that a simulated launch may touch.
  struct Memory {
    std::span<std::byte> bytes;
    std::string name;
  };

  /// What a loaded kernel takes for each thread. The simulator knows neither.
  struct Usage {
    unsigned registers = 0;
    unsigned spillBytes = 0;
  };

  enum class Purpose : uint8_t {
    Simulating,
    LoadingNow,   ///< The driver assembles the PTX, which is quicker than starting `ptxas`.
    LoadingLater, ///< If `NEREID_PTXAS` is set, it is assembled now, and the disk cache keeps that.
  };

  /// Needs no GPU. `architecture` is a chip's, such as `sm_87`.
  static Result<FixedKernel> compile(const Kernel &kernel, std::string_view signature,
                                     std::string_view architecture, Purpose purpose,
                                     const Options &options);

  CompiledKernel compiled() const;
  unsigned threads() const;
  unsigned sharedBytes() const;
  /// The types of what a launch passes: nothing for a pointer.
  std::vector<std::optional<ScalarType>> passedTypes() const;
  /// Whether it may access memory through an address that it loads or computes from an integer.
  bool computesAddresses() const;
  /// Whether an environment variable that its module has read has changed since.
  bool isOutdated() const;

  /// Comes before any launch, once.
  Result<Usage> load(Device device);
  /// `passed` has only the run-time values. `stream` is the vendor's handle.
  Status launch(void *stream, Grid grid, std::span<const Argument> passed,
                std::span<const Memory> memory = {}) const;
  /// An assertion that has failed on a GPU since the last call.
  Status takeFailure() const;

private:
  struct State;
  explicit FixedKernel(std::shared_ptr<State> state) : state(std::move(state)) {}
  std::shared_ptr<State> state;
};

} // namespace nereid
