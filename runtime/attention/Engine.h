// Between the host logic of attention and whatever holds its kernels: the JIT or a bundle.
#pragma once

#include "runtime/Target.h"

#include <nereid/attention.h>

#include <forward_list>

namespace nereid::attention {

/// In the order of `Hooks` in compiler/attention/kernels/hooks.py.
enum Hook : uint8_t {
  Score,
  Mask,
  Activation,
  Weight,
  Sink,
  Query,
  Key,
  Value,
  Output,
  KeyBlocks,
  kHooks
};

/// The kernels that have a `Tiling`.
enum class Tiled : uint8_t {
  Forward,
  BackwardQueries,
  BackwardKeys,
  Decode,
  Serve,
  BackwardAtOnce
};
std::string_view nameOf(Tiled kernel);
/// Whether a program owns a block of keys, and loops over the queries.
inline bool ownsKeys(Tiled kernel) {
  return kernel == Tiled::BackwardKeys || kernel == Tiled::BackwardAtOnce;
}

/// Owns the elements of tuple arguments. Moving it leaves them valid.
class Tuples {
public:
  Tuples() = default;
  Tuples(Tuples &&) = default;
  Tuples &operator=(Tuples &&) = default;

  Argument make(std::vector<Argument> elements) {
    return Argument::tuple(all.emplace_front(std::move(elements)));
  }

private:
  std::forward_list<std::vector<Argument>> all;
};

struct Launch {
  std::string_view kernel;
  Grid grid;
  std::vector<Argument> arguments;
  unsigned waves = 0;
  unsigned stages = 0;
};

/// All that a task does, in order.
struct Schedule {
  std::vector<Launch> launches;
  size_t workspaceBytes = 0;
  Tuples tuples;
};

struct Chip {
  const Target *target;
  unsigned computeUnits;
  bool isSimulated = false;
};

/// `PIECE` of the kernels: the most channels that one program sums, outside decoding.
constexpr int64_t kPiece = 256;

struct HeadSizes {
  int64_t key, value;

  bool isWide() const { return std::max(key, value) > kPiece; }
  /// `front_of` of the kernels: the channels in the first of the tiles that hold a key in decoding.
  int64_t front() const {
    return key > kPiece ? static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(key))) : key;
  }
  /// Whether decoding can take the values from that tile, where they are a view of the keys.
  bool canShare() const { return isWide() && value == front(); }
};

/// What the choice of kernels and of their default tilings depends on.
struct Work {
  HeadSizes sizes{};
  bool isFp8 = false;
  /// Against a paged cache, the queries of an average sequence that share a key.
  int64_t rows = 0;
  /// Whether that cache's values are the front of its keys, so that one load serves both.
  bool sharesCache = false;
  /// The widest element of any tensor that a mask is given.
  size_t maskBytes = 0;

  bool maskReadsTensors() const { return maskBytes > 0; }
  static Work of(const Engine &engine, const Task &task);
};

class Engine {
public:
  virtual ~Engine() = default;

  /// Gets the code of all the launches ready. What fails here fails again in `run`.
  virtual void prepare(Device, std::span<const Launch>) const {}
  virtual Status run(const Stream &stream, std::span<const Launch> launches,
                     std::span<const std::span<std::byte>> reachable,
                     std::span<const void *const> readOnly) const = 0;
  /// The tile sides that a kernel was built with, if they can no longer be chosen. Of several,
  /// it is those that are wanted, or else the first.
  virtual Tiling builtTiling(Tiled, const Target &, HeadSizes, const Tiling & /*wanted*/) const {
    return {};
  }

  /// A bundle lacks the kernels that it was not asked for, or that came after its format.
  virtual bool holds(std::string_view kernel) const { return true; }

  /// An older bundle has no entry for the last kinds of hook.
  bool has(Hook hook) const {
    return hook < hooks.elements().size() && !hooks.elements()[hook].elements().empty();
  }
  bool hidesScores() const { return has(Mask) || has(KeyBlocks); }
  bool has(Hook hook, size_t part) const {
    return has(hook) && hooks.elements()[hook].elements()[part].kind() != Argument::Kind::None;
  }

  /// The kernels' `HOOKS`: for each `Hook`, a function or None for each part, or an empty tuple.
  Argument hooks;
  size_t parts = 0;

protected:
  Tuples tuples;
};

/// Names the first thing that is wrong with a task.
Status check(const Engine &engine, const Task &task);

/// The extra that a path leads to, or None.
Argument extraAt(std::span<const Argument> extras, std::span<const unsigned> path);

/// `workspace` is null to learn only its size.
Result<Schedule> makeSchedule(const Engine &engine, const Chip &chip, const Task &task,
                              std::byte *workspace);

/// Fills the fields that `given` leaves open.
Tiling chooseTiling(const Engine &engine, Tiled kernel, const Target &target, const Work &work,
                    Tiling given);

/// Whether the gradients of the keys and of the values would not fit the registers together, and
/// so take a launch each.
bool takesKeysAndValuesApart(const Target &target, HeadSizes sizes);

/// Into how many shares decoding cuts a sequence's keys, where each share takes this many programs.
int64_t defaultSplits(const Chip &chip, HeadSizes sizes, int64_t programs, int64_t batch);

/// Warp groups take one pass only from this many keys on.
constexpr int64_t kOnePassKeys = 4096;
/// Whether one kernel gives all three gradients. A task may allow that and still not get it.
bool takesOnePass(const Engine &engine, const Target &target, const Backward &task);

inline bool isFp8(ScalarType type) { return isFloat(type) && sizeOf(type) == 1; }

/// The side of the tile that holds a head's channels.
inline int64_t padded(int64_t channels) {
  constexpr uint64_t kLeast = 16;
  return static_cast<int64_t>(std::max(std::bit_ceil(static_cast<uint64_t>(channels)), kLeast));
}

} // namespace nereid::attention
