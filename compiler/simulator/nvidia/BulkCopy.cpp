// Tensor maps and the copies through them (PTX ISA, "Tensors" and "cp.async.bulk.tensor").
#include "compiler/simulator/nvidia/Ptx.h"
#include "compiler/simulator/nvidia/Swizzle.h"
#include "compiler/simulator/nvidia/TransactionBarrier.h"

#include <cstring>

namespace nereid::simulator {
namespace {

using ptx::kChunkBytes;

constexpr unsigned kMaxRank = 5;
constexpr uint32_t kMaxBoxSide = 256;
constexpr uint32_t kMapMark = 0x544D4150;
constexpr unsigned kSharedAlignment = 128;

struct Tensor {
  uint32_t mark = kMapMark;
  uint32_t rank = 0;
  uint32_t swizzleBytes = 0;
  std::array<uint32_t, kMaxRank> box{};
  TensorMapPlan::Format format{};
  Word base = 0;
  std::array<Word, kMaxRank> extents{};
  std::array<Word, kMaxRank> strides{}; ///< The innermost is the element's size.

  Word rowBytes() const { return box[0] * strides[0]; }
  Word rowCount() const {
    Word count = 1;
    for (unsigned axis = 1; axis < rank; ++axis)
      count *= box[axis];
    return count;
  }
};
static_assert(sizeof(Tensor) <= sizeof(TensorMap));

/// What `cp.reduce.async.bulk.tensor` does to a chunk; nothing for a type that it cannot add.
std::function<void(std::byte *, const std::byte *)> additionFor(const Tensor &tensor) {
  using enum TensorMapPlan::Format;
  Word bytes = tensor.strides[0];
  if (tensor.format == Integer ? bytes < 4 : bytes > 4)
    return nullptr;
  Type type = tensor.format == Integer  ? Type{static_cast<uint8_t>(8 * bytes)}
              : tensor.format == Bfloat ? kBF16
              : bytes == 2              ? kF16
                                        : kF32;
  return [=](std::byte *to, const std::byte *from) {
    for (Word at = 0; at < kChunkBytes; at += bytes) {
      Word old = 0, added = 0;
      std::memcpy(&old, to + at, bytes);
      std::memcpy(&added, from + at, bytes);
      Word sum = applyAtomic(AtomicOp::Add, type, old, added, 0);
      std::memcpy(to + at, &sum, bytes);
    }
  };
}

const char *findBrokenRule(const Tensor &tensor) {
  if (tensor.base % 16 != 0)
    return "a base address that is a multiple of 16";
  if (!std::has_single_bit(tensor.strides[0]) || tensor.strides[0] > 8)
    return "elements of 1, 2, 4 or 8 bytes";
  for (unsigned axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.extents[axis] == 0 || tensor.extents[axis] > Word{1} << 32)
      return "extents from 1 to 2^32";
    if (tensor.box[axis] == 0 || tensor.box[axis] > kMaxBoxSide)
      return "box sides from 1 to 256";
    if (axis > 0 && (tensor.strides[axis] % 16 != 0 || tensor.strides[axis] >= Word{1} << 40))
      return "strides that are multiples of 16 below 2^40";
  }
  if (tensor.rowBytes() % 16 != 0)
    return "a box whose rows are a multiple of 16 bytes";
  uint32_t span = tensor.swizzleBytes;
  if (span != 0 && span != 32 && span != 64 && span != 128)
    return "a swizzle of 0, 32, 64 or 128 bytes";
  if (span != 0 && tensor.rowBytes() > span)
    return "a box no wider than its swizzle";
  return nullptr;
}

/// One lane's copy. The inputs are the shared address, the map, the barrier and the coordinates.
class Copy {
public:
  Copy(Instance &x, unsigned lane) : x(x), lane(lane) {}

  bool open(unsigned rank) {
    Word map = x.in(1)[lane];
    if (!x.checkAlignment(lane, x.in(0)[lane], kSharedAlignment, false) ||
        !x.readGlobal(lane, map, sizeof tensor, &tensor))
      return false;
    if (tensor.mark != kMapMark || tensor.rank != rank)
      x.fail(Fault::Kind::Illegal, "this is not a tensor map of rank " + std::to_string(rank));
    else if (tensor.swizzleBytes != 0 && tensor.rowBytes() != tensor.swizzleBytes)
      x.fail(Fault::Kind::Unsupported,
             "the simulator does not model a box narrower than its swizzle");
    else if (coordinate(0) * tensor.strides[0] % kChunkBytes != 0)
      x.fail(Fault::Kind::Misaligned, "misaligned access: a bulk copy starts at element " +
                                          std::to_string(coordinate(0)) +
                                          " of a row, which is not a multiple of 16 bytes");
    return !x.block.grid.fault;
  }

  /// Calls `move(shared, global, valid)` for each chunk, with its bytes that are in the extents.
  template <class Move>
  bool forEachChunk(Move move) const {
    Word shared = x.in(0)[lane];
    for (Word row = 0, rows = tensor.rowCount(); row < rows; ++row) {
      Word start = tensor.base, rest = row;
      bool inside = true;
      for (unsigned axis = 1; axis < tensor.rank; rest /= tensor.box[axis++]) {
        Word index = coordinate(axis) + rest % tensor.box[axis];
        inside &= index < tensor.extents[axis];
        start += index * tensor.strides[axis];
      }
      Word length = inside ? tensor.extents[0] * tensor.strides[0] : 0;
      for (Word done = 0; done < tensor.rowBytes(); done += kChunkBytes, shared += kChunkBytes) {
        Word offset = coordinate(0) * tensor.strides[0] + done;
        Word valid = offset < length ? std::min<Word>(length - offset, kChunkBytes) : 0;
        if (!move(ptx::swizzle(shared, tensor.swizzleBytes), start + offset, valid))
          return false;
      }
    }
    return true;
  }

  /// The bytes land at once, but belong to the barrier's phase until a wait has seen it complete.
  bool load() {
    TransactionBarrier *barrier = ptx::findBarrier(x, lane, x.in(2)[lane]);
    if (!barrier)
      return false;
    Accessor engine = x.accessor(lane);
    engine.stamp = Stamp::of(barrier->agent, barrier->time, kManyLanes, x.op.site);
    engine.usesAsyncProxy = true;
    engine.overtakes = x.block.waves.size();
    bool copied = forEachChunk([&](Word shared, Word global, Word valid) {
      std::array<std::byte, kChunkBytes> data{};
      return (valid == 0 || x.readGlobal(lane, global, valid, &data)) &&
             x.writeShared(engine, shared, kChunkBytes, &data);
    });
    barrier->lastCopy = barrier->time;
    barrier->copySite = x.op.site;
    barrier->bytes -= static_cast<int64_t>(tensor.rowCount() * tensor.rowBytes());
    ptx::completeIfDone(*barrier);
    return copied;
  }

  /// An H100 writes the whole of a chunk that is partly inside the extents.
  bool store(bool adds) {
    auto combine = adds ? additionFor(tensor) : nullptr;
    if (adds && !combine)
      x.fail(Fault::Kind::Illegal, "a bulk reduction cannot add the elements of this tensor map");
    for (unsigned axis = 0; axis < tensor.rank; ++axis)
      if (coordinate(axis) < 0)
        x.fail(Fault::Kind::Illegal, "a bulk store starts at a negative coordinate");
    if (x.block.grid.fault)
      return false;
    Accessor engine = x.enqueue(x.wave.bulkStores, AgentKind::BulkStores, lane);
    return forEachChunk([&](Word shared, Word global, Word valid) {
      std::array<std::byte, kChunkBytes> data{};
      if (!x.readShared(engine, shared, kChunkBytes, &data))
        return false;
      std::byte *host = valid == 0 ? nullptr : x.findGlobal(lane, global, kChunkBytes, true);
      if (host)
        x.wave.lateStores.push_back({host, data, x.wave.bulkStores.time, combine});
      return valid == 0 || host != nullptr;
    });
  }

private:
  int64_t coordinate(unsigned axis) const { return signExtend(x.in(3 + axis)[lane], 32); }

  Instance &x;
  unsigned lane;
  Tensor tensor;
};

void lowerTensorCopy(ptx::Instruction &it) {
  bool stores = it.take("bulk_group");
  bool adds = it.take("reduce");
  if (adds && !(stores && it.take("add")))
    return it.reject();
  it.ignore({"global", "tile", "mbarrier::complete_tx::bytes", "L2::cache_hint"});
  it.takeSpace();
  const ptx::Operand &tensor = it.operand(stores ? 0 : 1);
  if (tensor.items.size() != 2)
    return it.reject();
  Rows inputs{it.address(stores ? 1 : 0, Space::Shared).row, it.read(tensor.items[0], {64}),
              stores ? Builder::kZero : it.address(2, Space::Shared).row};
  for (Row coordinate : it.readList(tensor.items[1], kI32))
    inputs.push_back(coordinate);
  unsigned rank = inputs.size() - 3;
  if (rank > kMaxRank || !it.take(std::to_string(rank) + "d"))
    return it.reject();
  if (!stores)
    it.b.touchesShared(ptx::kBarrierBytes);
  it.b.effect(inputs, 0, [stores, adds, rank](Instance &x) {
    for (unsigned lane : Lanes{x.lanes})
      if (Copy copy(x, lane); !copy.open(rank) || !(stores ? copy.store(adds) : copy.load()))
        return Step::Faulted;
    return Step::Next;
  });
}

} // namespace

Result<TensorMap> encodeTensorMap(const void *base, uint32_t elementBytes,
                                  std::span<const uint64_t> extents,
                                  std::span<const uint64_t> strides, std::span<const uint32_t> box,
                                  uint32_t swizzleBytes, TensorMapPlan::Format format) {
  auto refuse = [](const char *rule) {
    return Error(std::string("a tensor map needs ") + rule, Error::Kind::Device);
  };
  if (extents.size() > kMaxRank || strides.size() + 1 != extents.size() ||
      box.size() != extents.size())
    return refuse("1 to 5 extents, as many box sides, and one stride fewer");
  Tensor tensor;
  tensor.rank = extents.size();
  tensor.swizzleBytes = swizzleBytes;
  tensor.format = format;
  tensor.base = reinterpret_cast<uintptr_t>(base);
  tensor.strides[0] = elementBytes;
  std::ranges::copy(extents, tensor.extents.begin());
  std::ranges::copy(strides, tensor.strides.begin() + 1);
  std::ranges::copy(box, tensor.box.begin());
  if (const char *rule = findBrokenRule(tensor))
    return refuse(rule);
  TensorMap map;
  std::memcpy(map.bytes.data(), &tensor, sizeof tensor);
  return map;
}

void ptx::lowerBulkCopy(Instruction &it) {
  if (it.take("tensor")) {
    lowerTensorCopy(it);
  } else if (it.take("commit_group")) {
    it.b.effect({}, 0, [](Instance &x) {
      x.wave.bulkStores.commit(x.lanes);
      return Step::Next;
    });
  } else if (it.take("wait_group")) {
    bool lands = !it.take("read");
    it.b.effect({}, 0, [lands, pending = it.b.immediate(it.read(0, kU32))](Instance &x) {
      Queue &stores = x.wave.bulkStores;
      stores.wait(x.lanes, pending);
      if (lands)
        x.block.landStores(x.wave, stores.done);
      if (stores.agent != kNoAgent)
        x.wave.knowledge.ordered.advance(stores.agent, {stores.done});
      return Step::Next;
    });
  } else {
    it.reject();
  }
}

} // namespace nereid::simulator
