// Attention with a variant's hooks. This part needs no compiler: <nereid/attention_variant.h> makes
// an `Attention` from source, and `Attention::load` from a bundle. docs/attention.md is the guide.
#pragma once

#include <nereid/device.h>

#include <array>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

namespace nereid::attention {

class Engine;

/// Device memory seen as `[batch, head, position, channel]`. Strides count elements.
struct Tensor {
  using Sides = std::array<int64_t, 4>;

  const void *data = nullptr;
  ScalarType type = ScalarType::F16;
  Sides shape{};
  Sides strides{};

  static Tensor dense(const void *data, ScalarType type, const Sides &shape) {
    return {data, type, shape, {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1}};
  }
  template <Element T>
  static Tensor dense(const Buffer<T> &buffer, const Sides &shape) {
    return dense(buffer.data(), ElementType<T>::value, shape);
  }
};

/// Sequences of different lengths that lie end to end in a batch of one. Sequence `i` runs from
/// `starts[i]` to `starts[i + 1]`, and hooks see it as batch entry `i`, starting at position 0.
struct Packing {
  const int32_t *queryStarts = nullptr; ///< On the device.
  const int32_t *keyStarts = nullptr;
  int64_t sequences = 0;
  int64_t longestQuery = 0;
  int64_t longestKey = 0;
};

/// How one kernel cuts up the scores. A field of 0 takes the target's default.
struct Tiling {
  unsigned queries = 0;
  unsigned keys = 0;
  unsigned waves = 0;
  unsigned stages = 0;

  bool operator==(const Tiling &) const = default;
};

/// `q` and `out` are fp16 or bf16; in `Forward`, `q` may also be fp8 if `k` and `v` are. Each head
/// of `k` and `v` serves an equal run of the heads of `q`. What a task writes must overlap nothing
/// else that it reads or writes.
struct Operands {
  Tensor q, k, v, out;
  std::optional<Tensor> logSumExp; ///< fp32, with one channel.
  std::optional<double> scale;     ///< By default, one over the root of the head size.
  /// A tuple for each part of the variant, or nothing if no part takes any.
  std::span<const Argument> extras;
};

/// Writes `out`, and `logSumExp` if it is given.
struct Forward {
  Operands operands;
  std::optional<Packing> packing;
  Tiling tiling;
};

/// Asks for the gradient of a tensor of floats among the extras.
struct ExtraGradient {
  /// The part, and then the place in its tuple, and in any tuple inside that.
  std::vector<unsigned> path;
  /// Has the tensor's type. Element `i` gets the gradient of what the hooks load at offset `i`.
  void *data = nullptr;
  int64_t elements = 0;
};

/// Reads what the forward pass read and wrote, and writes `dQ`, `dK`, `dV` and `dExtras`.
struct Backward {
  Operands operands;
  std::optional<Packing> packing;
  Tensor dOut, dQ, dK, dV;
  std::optional<Tensor> dLogSumExp;
  Tiling queryTiling; ///< Of the kernel that writes `dQ`.
  Tiling keyTiling;
  std::vector<ExtraGradient> dExtras;
  /// False allows one pass, tiled by `keyTiling`, in which the last bits of `dQ` vary between runs.
  bool deterministic = true;
};

/// The last few tokens of each sequence against a cache that already holds them. `k` and `v` are
/// `[page, head, slot, channel]`.
struct Decode {
  Operands operands;
  Tensor pageTable;    ///< i32 `[batch, page, 1, 1]`.
  Tensor lengths;      ///< i32 `[batch, 1, 1, 1]`.
  unsigned splits = 0; ///< The most programs that share a sequence's keys; 0 fills the device.
  Tiling tiling;
};

/// As `Decode`, for sequences with any numbers of new tokens, which lie end to end in a batch of
/// one. The launches depend on the tensors' shapes alone, so a graph can replay them as the lengths
/// change. The rows of `out` that belong to no sequence are left as they are.
struct Serve {
  Operands operands;
  Tensor pageTable;   ///< i32 `[sequence, page, 1, 1]`.
  Tensor lengths;     ///< i32 `[sequence, 1, 1, 1]`, with the new tokens.
  Tensor queryStarts; ///< i32 `[sequence + 1, 1, 1, 1]`, contiguous and ascending.
  Tiling tiling;
};

enum class BlockState : uint8_t { Skipped, Masked, Whole };

/// Writes how `Forward` would treat each block of scores.
struct Survey {
  Tensor blocks; ///< u8 `[batch, head, query block, key block]`, and zero beforehand.
  int64_t queries = 0;
  int64_t keys = 0;
  std::span<const Argument> extras;
  Tiling tiling{128, 128};
};

using Task = std::variant<Forward, Backward, Decode, Survey, Serve>;

/// One timed candidate.
struct Trial {
  std::string kernel;
  Tiling tiling;
  double milliseconds = 0; ///< Of the whole task.
};

/// A variant, ready to run. It is cheap to copy, and safe to use from many threads.
class NEREID_API Attention {
public:
  explicit Attention(std::shared_ptr<const Engine> engine) : state(std::move(engine)) {}

  /// From the bytes that `nereid attention` or `makeBundle` gave.
  static Result<Attention> parse(std::string_view bundle);
  static Result<Attention> load(const std::string &path);

  /// False if an `activation` hook replaces it. There is then no log-sum-exp.
  bool hasSoftmax() const;

  /// Checks the task, and gives the device memory that `run` needs for it.
  Result<size_t> workspaceBytes(Device device, const Task &task) const;

  /// Queues the task. `workspace` is aligned to 16 bytes, and in use until the stream has done the
  /// work. `reachable` lists the host memory, other than `Memory`, that a simulated device may use.
  /// `readOnly` is as in a `Call`.
  Status run(const Stream &stream, const Task &task, std::span<std::byte> workspace,
             std::span<const std::span<std::byte>> reachable = {},
             std::span<const void *const> readOnly = {}) const;
  /// Allocates the workspace itself, and waits for the stream.
  Status run(const Stream &stream, const Task &task) const;

  /// Times the tilings around the task's own on a GPU, and leaves the fastest in the task.
  Result<std::vector<Trial>> tune(const Stream &stream, Task &task) const;

  /// For Nereid itself.
  const Engine &engine() const { return *state; }

private:
  std::shared_ptr<const Engine> state;
};

} // namespace nereid::attention
