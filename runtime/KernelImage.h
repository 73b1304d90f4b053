// A compiled kernel: all that the runtime needs to load and launch it.
#pragma once

#include <nereid/scalar_type.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace nereid {

/// A parameter that is passed at run time. Constants of the signature have none.
struct KernelArgument {
  std::string name;
  ScalarType type; ///< The pointee, for a pointer.
  bool isPointer = false;
  uint32_t divisor = 1; ///< The code assumes that the value or address is a multiple of this.
};

/// One step of a straight-line program over int64. Arithmetic saturates, division truncates, and
/// division by zero gives zero. Operands are the indices of earlier steps.
struct PlanStep {
  enum class Op : uint8_t {
    Constant,        ///< `lhs` itself.
    Argument,        ///< Integer argument number `lhs`, sign-extended from its width.
    Grid,            ///< The caller's grid size along axis `lhs`.
    Multiprocessors, ///< Of the device.
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Min,
    Max,
    LessEqual, ///< 1 or 0.
    /// A counter that no launch which may overlap this one has, or -1. The code has `kQueues`
    /// counters for streams, and then `lhs` for launches that graphs have captured.
    Queue,
    /// 1 if the image's merged kernel runs in this launch too, and else 0.
    Merged,
  };
  static constexpr int kQueues = 64;
  static constexpr int kCapturedQueues = 16384; ///< What the compiler gives as `lhs`.

  Op op;
  int64_t lhs = 0;
  int64_t rhs = 0;

  /// Whether it has no earlier steps as operands.
  bool isLeaf() const { return op < Op::Add || op >= Op::Queue; }
  bool operator==(const PlanStep &) const = default;
};

/// The code is right only if `step` is non-zero. Otherwise the launch takes the plain variant,
/// which is compiled without speculation and has no guards and no tensor maps.
struct PlanGuard {
  uint32_t step;
  std::string requirement; ///< For people: "the row stride at gemm.py:31 is positive".

  bool operator==(const PlanGuard &) const = default;
};

/// A tiled tensor map with zero fill and no interleave. Dimensions go innermost first.
struct TensorMapPlan {
  /// How a bulk reduction adds elements. Copies only move bits.
  enum class Format : uint8_t { Integer, Float, Bfloat };

  uint32_t baseArgument; ///< A pointer argument.
  uint32_t elementBytes;
  uint32_t swizzleBytes; ///< 0, 32, 64 or 128.
  std::vector<uint64_t> extents;
  std::vector<uint32_t> box;
  std::vector<uint32_t> strideSteps; ///< In bytes, for each dimension but the innermost.
  Format format = Format::Integer;

  bool operator==(const TensorMapPlan &) const = default;
};

/// What the host works out from the arguments at each launch.
struct LaunchPlan {
  std::vector<PlanStep> steps;
  std::vector<PlanGuard> guards;
  std::vector<TensorMapPlan> tensorMaps;
  std::vector<uint32_t> extraArguments; ///< Steps that the kernel receives as int32.
  std::vector<uint32_t> grid;           ///< Three steps that replace the caller's grid, or none.

  /// Whether a launch may fail a guard, or have a tensor map that the driver refuses.
  bool needsFallback() const { return !guards.empty() || !tensorMaps.empty(); }
  /// Whether some programs are left to this code when the merged kernel runs.
  bool takesLeftovers() const {
    return std::ranges::count(steps, PlanStep::Op::Merged, &PlanStep::op) != 0;
  }
  bool operator==(const LaunchPlan &) const = default;
};

/// One `device_print` or `device_assert` of the source.
struct DeviceMessage {
  bool isAssertion = false;
  bool hexadecimal = false;
  std::string text;
  std::string location;        ///< `file:line:col`.
  std::vector<uint32_t> shape; ///< Of the tile that is printed or checked.
  ScalarType type = ScalarType::I32;
  bool hasValue = false;
};

/// A kernel with messages appends records to a log in memory that the host can read. It takes a
/// place by adding one to `count` atomically, and writes only if the place is below `capacity`.
struct DeviceLogHeader {
  uint32_t count;
  uint32_t capacity;
  uint32_t failedAssertion; ///< One more than a failed assertion's message number, or 0.
  uint32_t traps;           ///< Not zero if a failed assertion is to end the GPU's context.
};

struct DeviceLogRecord {
  uint32_t message;
  uint32_t program[3];
  uint32_t element; ///< The row-major index in the tile.
  uint32_t reserved;
  uint64_t bits; ///< The value, zero-extended.
};

/// The entry point takes, each at its natural alignment: the arguments (a bool as one byte); the
/// plan's extra arguments; a pointer to the log, if there are messages; then the tensor maps, 128
/// bytes each and aligned to 64.
struct KernelImage {
  std::string name; ///< The entry point's symbol.
  std::string target;
  std::string code;  ///< PTX text, or a linked AMD code object.
  std::string cubin; ///< The PTX assembled ahead of time; may be empty.
  uint32_t threads = 0;
  /// Passed at launch on NVIDIA. An AMD code object declares it, and the launch passes none.
  uint32_t sharedBytes = 0;
  std::vector<KernelArgument> arguments;
  LaunchPlan plan;
  std::vector<DeviceMessage> messages;
  bool cooperative = false; ///< All programs of a launch must run at once.
  /// A launch may start before the one in front of it has ended. For code that takes leftovers,
  /// that holds only behind its merged kernel.
  bool dependent = false;
  /// The same kernel with several programs in a block, or null. It has the same arguments and no
  /// messages. A launch for which its guards hold runs it in place of this code, or before this
  /// code if that takes leftovers. It may have a merged kernel of its own.
  std::shared_ptr<const KernelImage> merged;
};

} // namespace nereid
