// The `tcgen05` instructions that allocate, move and order (PTX ISA, "TensorCore 5th Generation
// Family Instructions"). Blocks do not pair, so each needs `cta_group::1`.
#include "compiler/simulator/nvidia/MatrixDescriptor.h"
#include "compiler/simulator/nvidia/Ptx.h"
#include "compiler/simulator/nvidia/Swizzle.h"
#include "compiler/simulator/nvidia/TensorAccess.h"
#include "compiler/simulator/nvidia/TransactionBarrier.h"

namespace nereid::simulator::ptx {
namespace {

using enum TensorMemory::Operation;
using Reservation = TensorMemory::Reservation;

constexpr unsigned kLanes = TensorMemory::kLanes, kQuarterLanes = TensorMemory::kQuarterLanes;
constexpr unsigned kLeastColumns = 32;
constexpr unsigned kMostRegisters = 128;

/// The inputs are where the address goes and the number of columns. The highest free ones are
/// taken, so that code which assumes column 0 fails.
Step allocate(Instance &x) {
  if (!x.requireWholeWave("tcgen05.alloc") || !x.requireUniform(1, "the number of columns"))
    return Step::Faulted;
  TensorMemory &memory = x.block.tensors;
  uint32_t total = x.block.code.target->tensorColumns;
  auto count = static_cast<uint32_t>(x.first(1));
  if (count < kLeastColumns || count > total || !std::has_single_bit(count))
    return x.fail(Fault::Kind::Illegal, "tcgen05.alloc takes a power of two from 32 to " +
                                            std::to_string(total) + " columns, not " +
                                            std::to_string(count));
  if (count > memory.largestRequest)
    return x.fail(Fault::Kind::Illegal, memory.largestRequest == 0
                                            ? "tcgen05.alloc follows relinquish_alloc_permit"
                                            : "tcgen05.alloc asks for more than the one before");
  uint32_t first = total - count;
  auto overlaps = [&](const Reservation &it) { return first - it.first < it.count; };
  for (; std::ranges::any_of(memory.reservations, overlaps); first -= count)
    if (first == 0)
      return x.waitFor("columns of tensor memory");
  memory.columns = total;
  memory.cells.resize(size_t{kLanes} * total);
  memory.histories.resize(size_t{TensorMemory::kRuns} * total);
  for (unsigned lane = 0; lane < kLanes; ++lane)
    std::fill_n(&memory.at(lane, first), count, static_cast<uint32_t>(kPoison));
  std::fill_n(&memory.historyOf(0, first), count * TensorMemory::kRuns, TensorMemory::History{});
  memory.reservations.push_back({first, count, x.op.site});
  memory.largestRequest = count;
  bool stored = x.checkAlignment(kManyLanes, x.first(0), sizeof first, true) &&
                x.writeShared(x.accessor(kManyLanes), x.first(0), sizeof first, &first);
  x.wave.converge();
  return stored ? Step::Next : Step::Faulted;
}

Step release(Instance &x) {
  if (!x.requireWholeWave("tcgen05.dealloc") || !x.requireUniform(0, "an address in tensor memory"))
    return Step::Faulted;
  std::vector<Reservation> &reservations = x.block.tensors.reservations;
  auto found = std::ranges::find_if(reservations, [&](const Reservation &it) {
    return it.first == x.first(0) && it.count == x.first(1);
  });
  if (found == reservations.end())
    return x.fail(Fault::Kind::Illegal,
                  "tcgen05.dealloc names no allocation: " + std::to_string(x.first(1)) +
                      " columns at address " + std::to_string(x.first(0)));
  if (!TensorAccess(x, Release, kManyLanes).write(0, kLanes, found->first, found->count))
    return Step::Faulted;
  reservations.erase(found);
  return Step::Next;
}

Step relinquish(Instance &x) {
  x.block.tensors.largestRequest = 0;
  return x.requireWholeWave("tcgen05.relinquish_alloc_permit") ? Step::Next : Step::Faulted;
}

struct Cell {
  unsigned lane, column;
};

/// "Matrix Fragments" of the data movement shapes.
struct MoveShape {
  unsigned lanes;
  unsigned registers; ///< Of one repetition, as is `columns`.
  unsigned columns;
  Cell (*place)(unsigned thread, unsigned index);
};

constexpr std::pair<std::string_view, MoveShape> kMoveShapes[] = {
    {"32x32b", {32, 1, 1, [](unsigned t, unsigned) { return Cell{t, 0}; }}},
    {"16x32bx2", {16, 1, 1, [](unsigned t, unsigned) { return Cell{t % 16, 0}; }}},
    {"16x64b", {16, 1, 2, [](unsigned t, unsigned) { return Cell{t / 4 + t % 2 * 8, t / 2 % 2}; }}},
    {"16x128b", {16, 2, 4, [](unsigned t, unsigned r) { return Cell{t / 4 + r * 8, t % 4}; }}},
    {"16x256b",
     {16, 4, 8, [](unsigned t, unsigned r) { return Cell{t / 4 + r / 2 * 8, t % 4 * 2 + r % 2}; }}},
};

/// `ld` or `st`. The inputs are the address, and what is stored.
struct Move {
  MoveShape shape;
  unsigned repetitions;
  unsigned secondHalf; ///< How many columns further on threads 16 to 31 are.
  bool stores;
  bool packs; ///< A register is the low halves of two neighbouring cells.

  bool claim(Instance &x, TensorAddress base) const;
  Step operator()(Instance &x) const;
};

bool Move::claim(Instance &x, TensorAddress base) const {
  unsigned own = x.wave.index % (kLanes / kQuarterLanes) * kQuarterLanes;
  if (base.lane < own || base.lane + shape.lanes > own + kQuarterLanes ||
      base.lane % shape.lanes != 0) {
    x.fail(Fault::Kind::Illegal,
           "wave " + std::to_string(x.wave.index) + " can reach only lanes " + std::to_string(own) +
               " to " + std::to_string(own + kQuarterLanes - 1) +
               " of tensor memory, but it accesses " + std::to_string(shape.lanes) + " from lane " +
               std::to_string(base.lane));
    return false;
  }
  TensorAccess access(x, stores ? Store : Load, kManyLanes);
  unsigned columns = repetitions * shape.columns * (packs ? 2 : 1);
  auto claimFrom = [&](unsigned column) {
    return stores ? access.write(base.lane, shape.lanes, column, columns)
                  : access.read(base.lane, shape.lanes, column, columns);
  };
  return claimFrom(base.column) && (secondHalf == 0 || claimFrom(base.column + secondHalf));
}

Step Move::operator()(Instance &x) const {
  if (!x.requireWholeWave(stores ? "tcgen05.st" : "tcgen05.ld") ||
      !x.requireUniform(0, "an address in tensor memory"))
    return Step::Faulted;
  TensorAddress base(x.first(0));
  if (!claim(x, base))
    return Step::Faulted;
  for (unsigned index = 0; index < repetitions * shape.registers; ++index) {
    for (unsigned thread = 0; thread < x.width; ++thread) {
      auto [lane, column] = shape.place(thread, index % shape.registers);
      column = (column + index / shape.registers * shape.columns) * (packs ? 2 : 1);
      uint32_t *cell =
          &x.block.tensors.at(base.lane + lane, base.column + column + thread / 16 * secondHalf);
      if (!stores) {
        x.out(index)[thread] = packs ? (cell[0] & 0xFFFF) | cell[1] << 16 : cell[0];
        continue;
      }
      Word value = x.in(1 + index)[thread];
      cell[0] = packs ? value & 0xFFFF : value;
      if (packs)
        cell[1] = value >> 16;
    }
  }
  x.wave.converge();
  return Step::Next;
}

void lowerMove(Instruction &it, bool stores) {
  it.ignore({"b32"});
  const auto *found =
      std::ranges::find_if(kMoveShapes, [&](auto row) { return it.take(row.first); });
  std::string_view number = it.takePrefixed("x").value_or("");
  unsigned repetitions = consumeNumber(number);
  if (found == std::end(kMoveShapes) || !std::has_single_bit(repetitions) ||
      repetitions * found->second.registers > kMostRegisters)
    return it.reject();
  bool isSplit = found->first == "16x32bx2";
  Move move{found->second, repetitions,
            isSplit ? static_cast<unsigned>(it.b.immediate(it.read(stores ? 1 : 2, kU32))) : 0,
            stores, it.take(stores ? "unpack::16b" : "pack::16b")};
  unsigned registers = repetitions * move.shape.registers;
  Rows inputs{it.address(stores ? 0 : 1, Space::Shared).row};
  if (!stores)
    return it.write(kU32, it.b.effect(inputs, registers, move));
  for (Row row : it.readList(isSplit ? 2 : 1, kU32))
    inputs.push_back(row);
  if (inputs.size() != registers + 1)
    return it.reject();
  it.b.effect(inputs, 0, move);
}

/// `cp`, from the rows of a K-major matrix. The inputs are the address and the descriptor.
struct CopyShape {
  std::string_view shape, multicast;
  unsigned chunks;
  /// Which 32 rows each quarter of the lanes receives.
  std::array<unsigned, 4> sources;

  Step operator()(Instance &x) const;
};

constexpr CopyShape kCopyShapes[] = {
    {"128x256b", "", 2, {0, 1, 2, 3}},
    {"128x128b", "", 1, {0, 1, 2, 3}},
    {"64x128b", "warpx2::02_13", 1, {0, 1, 0, 1}},
    {"64x128b", "warpx2::01_23", 1, {0, 0, 1, 1}},
    {"32x128b", "warpx4", 1, {0, 0, 0, 0}},
};

Step CopyShape::operator()(Instance &x) const {
  constexpr unsigned kChunkColumns = kChunkBytes / sizeof(uint32_t);
  for (unsigned issuer : Lanes{x.lanes}) {
    TensorAddress base(x.in(0)[issuer]);
    if (base.lane != 0)
      return x.fail(Fault::Kind::Illegal, "tcgen05.cp must start at lane 0 of tensor memory");
    std::optional<MatrixDescriptor> from = MatrixDescriptor::ofTensorUnit(x, x.in(1)[issuer]);
    TensorAccess access(x, Copy, issuer);
    if (!from || !access.write(0, kLanes, base.column, chunks * kChunkColumns))
      return Step::Faulted;
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      unsigned row = sources[lane / kQuarterLanes] * kQuarterLanes + lane % kQuarterLanes;
      for (unsigned chunk = 0; chunk < chunks; ++chunk)
        if (!x.readShared(access.unit(), from->locate(row, chunk * kChunkBytes, true), kChunkBytes,
                          &x.block.tensors.at(lane, base.column + chunk * kChunkColumns)))
          return Step::Faulted;
    }
  }
  return Step::Next;
}

void lowerCopy(Instruction &it) {
  for (const CopyShape &copy : kCopyShapes) {
    if (it.statement.opcode.find(copy.multicast) == std::string_view::npos || !it.take(copy.shape))
      continue;
    it.take(copy.multicast);
    it.b.effect({it.address(0, Space::Shared).row, it.read(1, {64})}, 0, copy);
    return;
  }
  it.reject();
}

/// The instructions that name no `cta_group`. Gives false for any other.
bool lowerOwnLanes(Instruction &it) {
  auto simply = [&](Effect effect) { it.b.effect({}, 0, std::move(effect)); };
  if (bool stores = it.take("st"); stores || it.take("ld"))
    lowerMove(it, stores);
  else if (it.take("wait::ld"))
    simply([](Instance &x) { return awaitTensorAccesses(x, x.wave.tensorLoads); });
  else if (it.take("wait::st"))
    simply([](Instance &x) { return awaitTensorAccesses(x, x.wave.tensorStores); });
  else if (it.take("fence::before_thread_sync"))
    simply([](Instance &x) {
      x.wave.knowledge.tensorsReleased.join(x.wave.knowledge.ordered);
      return Step::Next;
    });
  else if (it.take("fence::after_thread_sync"))
    simply([](Instance &x) {
      x.wave.tensorsAcquired.join(x.wave.knowledge.tensorsReleased);
      return Step::Next;
    });
  else
    return false;
  return true;
}

} // namespace

void lowerTensorMemory(Instruction &it) {
  Builder &b = it.b;
  if (!b.target().has(Feature::TensorMemory))
    return b.unsupported("tcgen05 on " + std::string(b.target().name));
  it.ignore({"sync", "aligned"});
  if (lowerOwnLanes(it))
    return;
  if (!it.take("cta_group::1"))
    return it.reject();
  auto sharedAddress = [&] {
    Space space = it.takeSpace();
    return castAddress(b, it.address(0, space).row, space, Space::Shared);
  };
  if (it.take("mma")) {
    lowerTensorProduct(it);
  } else if (it.take("cp")) {
    lowerCopy(it);
  } else if (it.take("commit") && it.take("mbarrier::arrive::one") && it.take("b64")) {
    b.touchesShared(kBarrierBytes);
    b.effect({sharedAddress()}, 0, commitTensorProducts);
  } else if (it.take("alloc") && it.take("b32")) {
    b.touchesShared(sizeof(uint32_t));
    b.effect({sharedAddress(), it.read(1, kU32)}, 0, allocate);
  } else if (it.take("dealloc") && it.take("b32")) {
    b.effect({it.read(0, kU32), it.read(1, kU32)}, 0, release);
  } else if (it.take("relinquish_alloc_permit")) {
    b.effect({}, 0, relinquish);
  } else {
    it.reject();
  }
}

} // namespace nereid::simulator::ptx
