// Default tile sizes, from a target's registers and shared memory.
#include "runtime/attention/Engine.h"

#include <algorithm>
#include <ranges>

namespace nereid::attention {
namespace {

constexpr unsigned kElementBytes = 2;
/// Of every matrix instruction, and so the least that a wave can own.
constexpr unsigned kRowsPerWave = 16;
constexpr unsigned kRowsPerGroup = 64;
constexpr unsigned kLeastColumns = 16;
/// From this many rows for an average sequence on, a step is mostly prompts.
constexpr unsigned kPromptRows = 512;
/// What each wave needs of shared memory to store its results by bulk copy.
constexpr unsigned kStagingBytes = 2560;

/// What one program holds, by the channels of a row or of a column of scores.
struct Footprint {
  unsigned accumulated; ///< Floats that a row carries through the loop.
  unsigned scores;      ///< Float tiles of scores that are live at once.
  unsigned resident;    ///< Elements of a row's operands.
  unsigned streamed;    ///< Elements of a column's operands.
  unsigned elementBytes = kElementBytes;
};

bool hasAsyncProducts(const Target &target) {
  return target.has(WarpGroups) || target.has(TensorMemory);
}

/// What one wave can hold in tiles. The other quarter of its registers goes to operands and
/// addresses.
unsigned floatsPerWave(const Target &target) {
  unsigned addressable = target.registersPerThread / (target.has(MatrixRegisters) ? 2 : 1);
  return (addressable + 1) * 3 / 4 * target.waveSize;
}

Footprint footprintOf(Tiled kernel, const Target &target, HeadSizes sizes) {
  auto key = static_cast<unsigned>(padded(sizes.key));
  auto value = static_cast<unsigned>(padded(sizes.value));
  if (kernel == Tiled::BackwardQueries)
    return {key, 2, key + value, key + value};
  if (ownsKeys(kernel))
    return {takesKeysAndValuesApart(target, sizes) ? std::max(key, value) : key + value, 2,
            key + value, key + value};
  return {value, 1, key, key + value};
}

/// Starts from the largest block that pays, and halves it until it fits. `queries` are its rows.
Tiling fit(const Target &target, const Footprint &needs, Tiling block) {
  unsigned floats = floatsPerWave(target);
  auto held = [&] {
    unsigned rows = std::max(block.queries / block.waves, kRowsPerWave);
    return rows * (needs.accumulated + needs.scores * block.keys);
  };
  auto shared = [&] {
    unsigned buffers = target.has(AsyncCopy) ? block.stages : 1;
    return (block.queries * needs.resident + buffers * block.keys * needs.streamed) *
               needs.elementBytes +
           (hasAsyncProducts(target) ? block.waves * kStagingBytes : 0);
  };
  auto halveRows = [&] {
    block.queries /= 2;
    block.waves = std::min(block.waves, block.queries / kRowsPerWave);
  };
  if (held() > floats && block.queries > block.waves * kRowsPerWave)
    halveRows();
  while (held() > floats && block.keys > 2 * kLeastColumns)
    block.keys /= 2;
  if (shared() > target.sharedBytes && needs.scores > 1)
    block.stages = 2;
  while (shared() > target.sharedBytes && block.keys > kLeastColumns)
    if (block.queries > 2 * block.keys)
      halveRows();
    else
      block.keys /= 2;
  while (shared() > target.sharedBytes && block.queries > kRowsPerWave)
    halveRows();
  return block;
}

/// The waves share one block of rows, and split its channels.
Tiling wideDecoding(const Engine &engine, const Target &target, const Work &work) {
  const HeadSizes &sizes = work.sizes;
  int64_t key =
      padded(sizes.front()) + (sizes.key > sizes.front() ? padded(sizes.key - sizes.front()) : 0);
  Tiling block{kRowsPerWave, 64, 4, 2};
  if (engine.has(Key) || engine.has(Value))
    block.keys = kLeastColumns;
  // This many rows are bound by their products. Two warp groups each sum half of the channels.
  else if (target.has(WarpGroups) && work.rows >= kRowsPerGroup && sizes.canShare())
    return {kRowsPerGroup, 64, 8, 2};
  // One program has the multiprocessor, and needs this many waves to keep its memory busy.
  else if (target.has(WarpGroups) && work.sharesCache)
    return {kRowsPerWave, 64, 8, 2};
  auto shared = [&] {
    return (block.queries * key + (key + padded(sizes.value)) * block.stages * block.keys) *
           kElementBytes;
  };
  while (shared() > target.sharedBytes && block.keys > kLeastColumns)
    block.keys /= 2;
  if (shared() > target.sharedBytes)
    block.stages = 1;
  return block;
}

/// What one program holds of each head, outside decoding.
HeadSizes heldOf(HeadSizes sizes) { return sizes.isWide() ? HeadSizes{kPiece, kPiece} : sizes; }

/// RDNA spreads a tile's columns over few lanes, so what a lane holds for each column adds up.
bool hasLongColumns(const Target &target) {
  return target.matrix == MatrixFamily::Rdna3 || target.matrix == MatrixFamily::Rdna4;
}

/// Whether all that the hooks do to scores is to mask them by position, which takes few registers.
bool hasOnlyPositions(const Engine &engine, const Work &work) {
  return !work.maskReadsTensors() &&
         std::ranges::none_of(std::array{Score, Activation, Weight, KeyBlocks},
                              [&](Hook hook) { return engine.has(hook); });
}

size_t partsWith(const Engine &engine, Hook hook) {
  return std::ranges::count_if(std::views::iota(size_t{0}, engine.parts),
                               [&](size_t part) { return engine.has(hook, part); });
}

/// The block that `fit` starts from, with the side that a program owns as `queries`.
Tiling largestBlock(const Engine &engine, Tiled kernel, const Target &target, const Work &work,
                    const Footprint &needs) {
  constexpr unsigned kThreads = 256;
  if (kernel == Tiled::Decode)
    return {kRowsPerWave, 64, 4, 3};
  // Single tokens waste most rows, and two small programs hide each other's loads. On warp groups
  // they would lack the registers for a hook of keys.
  unsigned fewRows = !target.has(WarpGroups) ? kRowsPerGroup : engine.has(Key) ? 0 : kPromptRows;
  if (kernel == Tiled::Serve && work.rows < fewRows)
    return {64, 64, 4, 2};
  unsigned waves = kThreads / target.waveSize;
  if (!hasAsyncProducts(target))
    return {128, needs.scores > 1 && hasLongColumns(target) ? kLeastColumns : 64, waves, 2};
  // Products that read shared memory by themselves leave room for wider blocks. Two tiles of scores
  // take that room, and hold each slot of a ring for longer. One pass needs the memory of a third
  // stage for the sums on their way out.
  if (kernel == Tiled::BackwardQueries && target.has(WarpGroups) && hasOnlyPositions(engine, work))
    return {128, 128, waves, 3};
  if (needs.scores > 1)
    return {128, 64, waves, kernel == Tiled::BackwardAtOnce && needs.streamed > 128 ? 2U : 3U};
  // Short heads and fp8 are bound by the softmax, which two small programs hide better than one
  // large one does. A product of 64 rows would leave half of tensor memory's lanes idle.
  if (kernel == Tiled::Forward && target.has(WarpGroups) &&
      (work.isFp8 ? needs.streamed <= 256
                  : hasOnlyPositions(engine, work) && needs.streamed <= 128))
    return {64, 128, waves / 2, 2};
  return {128, 128, waves, 2};
}

/// Whether the hooks take about as many registers as another tile of scores.
bool hasCostlyHooks(const Engine &engine, Tiled kernel, const Target &target, const Work &work) {
  bool isPaged = kernel == Tiled::Decode || kernel == Tiled::Serve;
  if (isPaged && (engine.has(Key) || engine.has(Value)))
    return true;
  if (kernel == Tiled::Serve && hasLongColumns(target))
    return true;
  if (kernel == Tiled::Decode)
    return hasLongColumns(target) && (engine.has(Score) || engine.has(Sink));
  if ((ownsKeys(kernel) || (kernel == Tiled::Forward && target.has(WarpGroups))) &&
      work.maskBytes > sizeof(uint32_t))
    return true;
  if (target.has(MatrixRegisters))
    return target.has(DirectToShared) && ownsKeys(kernel) &&
           (engine.has(Weight) || work.maskReadsTensors());
  // A producer that gathers pages leaves fewer registers.
  bool isTight = kernel == Tiled::Serve || hasLongColumns(target);
  return engine.has(Weight) || engine.has(Activation) ||
         (kernel == Tiled::Serve && target.has(WarpGroups) && engine.has(Sink)) ||
         (isTight && (engine.has(Score) || work.maskReadsTensors())) ||
         (hasLongColumns(target) && engine.has(KeyBlocks));
}

/// Where even the fewest columns are too many, two waves share each run of rows, or four.
void shareRows(const Engine &engine, Tiled kernel, const Target &target, const Work &work,
               Tiling &block) {
  // RDNA 3 holds each operand twice, once in each half of a wave, and widens fp8 in software.
  bool isDoubled = target.matrix == MatrixFamily::Rdna3;
  bool selects = isDoubled && engine.has(KeyBlocks);
  if (kernel == Tiled::Forward ? !selects && !(isDoubled && work.isFp8)
                               : !isDoubled && !ownsKeys(kernel))
    return;
  unsigned sharers =
      ownsKeys(kernel) && (isDoubled ? selects : work.maskBytes > sizeof(uint32_t)) ? 4 : 2;
  unsigned runs = kernel == Tiled::Forward ? 4 : isDoubled || sharers > 2 ? 2 : 8;
  block.queries = std::min(block.queries, runs * kRowsPerWave);
  block.waves = sharers * block.queries / kRowsPerWave;
}

Tiling defaultTiling(const Engine &engine, Tiled kernel, const Target &target, const Work &work) {
  const HeadSizes &sizes = work.sizes;
  if ((kernel == Tiled::Decode || kernel == Tiled::Serve) && sizes.isWide())
    return wideDecoding(engine, target, work);
  Footprint needs = footprintOf(kernel, target, heldOf(sizes));
  // Longer steps of fp8 fit shared memory, but leave registers for little more than its scales.
  if (work.isFp8 && target.has(WarpGroups) && !sizes.isWide() && !work.maskReadsTensors() &&
      partsWith(engine, Score) <= 1)
    needs.elementBytes = 1;
  Tiling block = fit(target, needs, largestBlock(engine, kernel, target, work, needs));
  // Some hooks are too much for a warp group's widest blocks even on short heads.
  bool isCrowded = target.has(WarpGroups) && block.keys > 64 &&
                   (engine.has(Weight) || (kernel == Tiled::Serve && engine.has(Key)));
  bool isHalved =
      (needs.streamed > 128 || isCrowded) && hasCostlyHooks(engine, kernel, target, work);
  if (isHalved)
    block.keys = std::max(block.keys / 2, kLeastColumns);
  // A hook of keys holds several tiles of floats.
  if (isHalved && engine.has(Key) &&
      (kernel == Tiled::Serve || (kernel == Tiled::Decode && hasLongColumns(target))) &&
      !target.has(MatrixRegisters))
    block.keys = std::max(block.keys / 2, kLeastColumns);
  // Tiles of half the size make for short steps, so loads must start earlier.
  bool hasSmallSteps = work.isFp8 && block.keys * needs.streamed <= 128 * 256;
  if ((isHalved || hasSmallSteps) && hasAsyncProducts(target) && !sizes.isWide())
    block.stages = 3;
  if (needs.streamed > 128 && hasLongColumns(target) && kernel != Tiled::Decode &&
      kernel != Tiled::Serve)
    shareRows(engine, kernel, target, work, block);
  if (ownsKeys(kernel))
    std::swap(block.queries, block.keys);
  return block;
}

size_t widestElement(const Argument &value) {
  size_t bytes = value.isPointer() ? sizeOf(value.type()) : 0;
  if (value.kind() == Argument::Kind::Tuple)
    for (const Argument &element : value.elements())
      bytes = std::max(bytes, widestElement(element));
  return bytes;
}

size_t maskBytesOf(const Engine &engine, std::span<const Argument> extras) {
  size_t bytes = 0;
  for (size_t part = 0; part < extras.size(); ++part)
    if (engine.has(Mask, part))
      bytes = std::max(bytes, widestElement(extras[part]));
  return bytes;
}

} // namespace

Work Work::of(const Engine &engine, const Task &task) {
  auto describe = [&](const auto &each) {
    Work work;
    if constexpr (requires { each.operands; }) {
      const auto &[q, k, v] = std::tie(each.operands.q, each.operands.k, each.operands.v);
      work = {{q.shape[3], v.shape[3]}, attention::isFp8(q.type)};
      work.maskBytes = maskBytesOf(engine, each.operands.extras);
      if constexpr (requires { each.pageTable; }) {
        work.sharesCache = work.sizes.canShare() && v.data == k.data && v.type == k.type &&
                           v.strides == k.strides && !engine.has(Key) && !engine.has(Value);
        int64_t sequences = q.shape[0] == 0 ? 0 : each.pageTable.shape[0] / q.shape[0];
        work.rows = q.shape[1] * q.shape[2] / std::max<int64_t>(k.shape[1] * sequences, 1);
      }
    } else {
      work.maskBytes = maskBytesOf(engine, each.extras);
    }
    return work;
  };
  return std::visit(describe, task);
}

std::string_view nameOf(Tiled kernel) {
  constexpr std::string_view kNames[] = {"forward", "backward_queries", "backward_keys", "decode",
                                         "serve",   "backward_at_once"};
  return kNames[static_cast<size_t>(kernel)];
}

bool takesKeysAndValuesApart(const Target &target, HeadSizes sizes) {
  sizes = heldOf(sizes);
  return kRowsPerWave * (padded(sizes.key) + padded(sizes.value)) >= floatsPerWave(target);
}

int64_t defaultSplits(const Chip &chip, HeadSizes sizes, int64_t programs, int64_t batch) {
  int64_t units = chip.computeUnits;
  // Two programs on each unit saturate the memory. One sequence alone must be able to, since its
  // shares, and so its bits, may not depend on the batch.
  if (!sizes.isWide())
    return std::max<int64_t>(2 * units / programs, 1);
  // A wide head's program has a unit to itself, and leaves a state as large as hundreds of keys. So
  // there are only enough of them for one round that is three quarters full, or else for two.
  int64_t all = programs * batch, once = units / all;
  return 4 * once * all >= 3 * units ? once : std::max<int64_t>(2 * units / all, 1);
}

bool takesOnePass(const Engine &engine, const Target &target, const Backward &task) {
  HeadSizes sizes{task.operands.q.shape[3], task.operands.v.shape[3]};
  // Long heads have the registers only for the simplest hooks.
  bool isShort = padded(sizes.key) + padded(sizes.value) <= 128;
  bool pays = isShort || hasOnlyPositions(engine, Work::of(engine, task));
  // On warp groups, short heads lose more to the exchange and the atomics than two products take.
  // Long ones repay their float32 sums only if each query is sure to see many keys.
  int64_t keys = task.packing ? task.packing->longestKey : task.operands.k.shape[2];
  if (target.has(WarpGroups))
    pays &= !isShort && !engine.hidesScores() && keys >= kOnePassKeys;
  return !task.deterministic && pays && !hasLongColumns(target) && !sizes.isWide() &&
         !takesKeysAndValuesApart(target, sizes) && engine.holds(nameOf(Tiled::BackwardAtOnce));
}

Tiling chooseTiling(const Engine &engine, Tiled kernel, const Target &target, const Work &work,
                    Tiling given) {
  Tiling wanted = defaultTiling(engine, kernel, target, work);
  for (const Tiling &fallback : {engine.builtTiling(kernel, target, work.sizes, wanted), wanted})
    for (auto field : {&Tiling::queries, &Tiling::keys, &Tiling::waves, &Tiling::stages})
      given.*field = given.*field != 0 ? given.*field : fallback.*field;
  return given;
}

} // namespace nereid::attention
