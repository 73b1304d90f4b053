// Runs a target's final LLVM IR on the host, lane by lane, and checks what a GPU would not.
#pragma once

#include "runtime/KernelImage.h"
#include "runtime/Target.h"

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace nereid::simulator {

/// What a simulated device reports. It is small so that persistent kernels loop.
inline constexpr uint32_t kMultiprocessors = 3;
/// How many programs can wait for each other.
inline constexpr uint32_t kMaxResidentPrograms = 512;

/// Host memory that a kernel may touch. Allocations may overlap.
struct Allocation {
  void *base = nullptr;
  size_t size = 0;
  std::string name; ///< For messages, such as the parameter that points into it. May be empty.
  bool isReadOnly = false;
};

/// The simulator's counterpart of `CUtensorMap`.
struct alignas(64) TensorMap {
  std::array<std::byte, 128> bytes{};
};

/// A tiled tensor map with zero fill, checked by the rules of `cuTensorMapEncodeTiled`. Dimensions
/// go innermost first, and `strides` has the bytes of each dimension but the innermost.
Result<TensorMap> encodeTensorMap(const void *base, uint32_t elementBytes,
                                  std::span<const uint64_t> extents,
                                  std::span<const uint64_t> strides, std::span<const uint32_t> box,
                                  uint32_t swizzleBytes,
                                  TensorMapPlan::Format format = TensorMapPlan::Format::Integer);

struct Launch {
  std::array<uint32_t, 3> grid{1, 1, 1}; ///< After the launch plan has replaced it.
  /// As for `cuLaunchKernel`: the address of each parameter's value, in the order that
  /// `KernelImage` gives. A tensor map's value is a `TensorMap`.
  std::span<const void *const> parameters;
  std::span<const Allocation> allocations; ///< The device log's memory included.
  bool cooperative = false;                ///< Starts as many programs at once as it can.
};

/// Why a kernel was stopped.
struct Fault {
  enum class Kind : uint8_t {
    OutOfBounds,
    OffsetOverflow, ///< Out of bounds because a 32-bit offset wrapped.
    Misaligned,
    Race,
    Deadlock,
    Trap,        ///< The kernel stopped itself, as after a failed assertion.
    Illegal,     ///< An instruction was used against its manual.
    Unsupported, ///< An instruction that the simulator does not model.
    Interrupted, ///< By this thread's `Interruption`.
  };

  Kind kind = Kind::Illegal;
  std::string file; ///< Empty if the module has no line table.
  unsigned line = 0;
  unsigned column = 0;
  std::string message;

  /// `file:line:col: error: message`.
  std::string text() const;
};

struct Code;

/// A kernel that is ready to run. It is cheap to copy, and many threads may launch it at once.
class Program {
public:
  /// `module` is `Compilation::bitcode`, or LLVM IR as text. Of `image`, only the names, the
  /// threads and the shared bytes are read. An instruction that the simulator does not model is an
  /// error here, worded as `Fault::text`.
  static Result<Program> create(std::string_view module, const KernelImage &image,
                                const Target &target);

  /// Runs the whole grid on the calling thread. What was stored before a fault stays stored.
  [[nodiscard]] std::optional<Fault> launch(const Launch &launch) const;

private:
  explicit Program(std::shared_ptr<const Code> code) : code(std::move(code)) {}

  std::shared_ptr<const Code> code;
};

} // namespace nereid::simulator
