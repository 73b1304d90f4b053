// The copies of gfx1250 that run beside a wave: asynchronous loads to LDS, and those of the tensor
// data mover. The descriptor's fields are those of HIP's `amd_gfx1250_TDM.h`, and their meaning is
// that of AMD's rocjitsu emulator.
#include "compiler/simulator/amd/Amd.h"
#include "compiler/simulator/machine/Machine.h"

namespace nereid::simulator::amd {
namespace {

constexpr unsigned kDwordBytes = 4;
constexpr unsigned kMaxRank = 5;
constexpr unsigned kDescriptorWords = 20;
constexpr Word kPieceBytes = sizeof(Wave::LateStore::bytes);

/// Each lane has its own two addresses, and the instruction's offset moves both.
void loadAsync(Builder &b, const Call &call, unsigned bytes) {
  auto offset = static_cast<Word>(signExtend(b.immediate(call[2]), 32));
  Address from = offsetBy(b, call.arguments[0].address(), offset);
  checkOffset(b, from);
  unsigned alignment = std::min(bytes, kDwordBytes);
  b.touchesShared(alignment);
  b.effect({from.row, offsetBy(b, call.arguments[1].address(), offset).row}, 0, [=](Instance &x) {
    Accessor copy = x.enqueue(x.wave.copies, AgentKind::Copies, kManyLanes);
    copy.overtakes = x.block.waves.size();
    for (unsigned lane : Lanes{x.lanes}) {
      std::array<std::byte, kPieceBytes> data{};
      if (!x.readGlobal(lane, x.in(0)[lane], bytes, &data) ||
          !x.checkAlignment(lane, x.in(1)[lane], alignment, true) ||
          !x.writeShared(copy, x.in(1)[lane], bytes, &data))
        return Step::Faulted;
    }
    x.wave.copies.commit(x.wave.live);
    return Step::Next;
  });
}

/// One copy of a tile, whose corner is the descriptor's global address. The extents count from that
/// corner; a load fills what lies beyond them with zeros, and a store drops it.
class TileCopy {
public:
  TileCopy(Instance &x, bool stores);

  Step run();

private:
  /// The four groups are read as one string of bits.
  Word field(unsigned first, unsigned bits) const;
  bool moveRow(const Accessor &engine, Word offset, Word global, Word valid);

  Instance &x;
  bool stores;
  Word elementBytes;
  std::array<Word, kMaxRank> extents, sides, strides;
  Word padInterval, padBytes;
};

constexpr unsigned kGroup1 = 128, kGroup2 = 384, kGroup3 = 512;

TileCopy::TileCopy(Instance &x, bool stores)
    : x(x), stores(stores), elementBytes(Word{1} << field(kGroup1 + 16, 2)),
      extents{field(kGroup1 + 48, 32), field(kGroup1 + 80, 32), field(kGroup2, 32),
              field(kGroup2 + 32, 32), field(kGroup3 + 48, 32)},
      sides{field(kGroup1 + 112, 16), field(kGroup1 + 128, 16), field(kGroup1 + 144, 16),
            field(kGroup2 + 112, 16), field(kGroup3 + 80, 16)},
      strides{1, field(kGroup1 + 160, 48), field(kGroup1 + 208, 48), field(kGroup2 + 64, 48),
              field(kGroup3, 48)},
      padInterval(Word{2} * kDwordBytes << field(kGroup1 + 22, 3)),
      padBytes(field(kGroup1 + 20, 1) != 0 && !stores ? (field(kGroup1 + 25, 7) + 1) * kDwordBytes
                                                      : 0) {}

Word TileCopy::field(unsigned first, unsigned bits) const {
  Word value = 0;
  for (unsigned done = 0; done < bits; done += 32 - (first + done) % 32)
    value |= x.first((first + done) / 32) >> (first + done) % 32 << done;
  return value & lowBits(bits);
}

/// `offset` counts the tile's bytes before this row, without padding.
bool TileCopy::moveRow(const Accessor &engine, Word offset, Word global, Word valid) {
  for (Word done = 0, end = sides[0] * elementBytes, bytes = 0; done < end; done += bytes) {
    Word at = offset + done;
    bytes = std::min({kPieceBytes, end - done, padInterval - at % padInterval});
    Word shared = field(32, 32) + at + at / padInterval * padBytes;
    Word inside = done < valid ? std::min(bytes, valid - done) : 0;
    std::array<std::byte, kPieceBytes> data{};
    if (!stores && !((inside == 0 || x.readGlobal(kManyLanes, global + done, inside, &data)) &&
                     x.writeShared(engine, shared, bytes, &data)))
      return false;
    if (!stores || inside == 0)
      continue;
    std::byte *host = x.findGlobal(kManyLanes, global + done, inside, true);
    if (!host || !x.readShared(engine, shared, bytes, &data))
      return false;
    x.wave.lateStores.push_back(
        {host, data, x.wave.bulkStores.time, nullptr, static_cast<uint32_t>(inside)});
  }
  return true;
}

Step TileCopy::run() {
  if (field(0, 2) > 1 || (field(0, 2) != 0 && field(126, 2) != 2))
    return x.fail(Fault::Kind::Illegal,
                  "a tensor descriptor needs a count of 0 or 1, and a type of 2");
  if (field(30, 2) != 0 || field(kGroup1, 16) != 0 || field(kGroup1 + 18, 2) != 0)
    return x.fail(Fault::Kind::Unsupported, "the simulator does not model a tensor copy that "
                                            "gathers, iterates, multicasts or signals a barrier");
  if ((field(32, 32) | sides[0] * elementBytes) % kDwordBytes != 0)
    return x.fail(Fault::Kind::Unsupported,
                  "the simulator does not model a tensor copy whose rows are not whole dwords");
  unsigned rank = kMaxRank;
  while (rank > 1 && sides[rank - 1] == 0)
    --rank;
  Word rows = field(0, 2);
  for (unsigned axis = 1; axis < rank; ++axis)
    rows *= sides[axis];

  Accessor engine = x.enqueue(x.wave.bulkStores, AgentKind::TileCopies, kManyLanes);
  engine.usesAsyncProxy = stores;
  engine.overtakes = x.block.waves.size();
  for (Word row = 0; row < rows && sides[0] != 0; ++row) {
    Word global = field(64, 57), rest = row;
    bool inside = true;
    for (unsigned axis = 1; axis < rank; rest /= sides[axis++]) {
      inside &= rest % sides[axis] < extents[axis];
      global += rest % sides[axis] * strides[axis] * elementBytes;
    }
    if (!moveRow(engine, row * sides[0] * elementBytes, global,
                 inside ? extents[0] * elementBytes : 0))
      return Step::Faulted;
  }
  x.wave.bulkStores.commit(x.wave.live);
  return Step::Next;
}

void copyTile(Builder &b, const Call &call, bool stores) {
  Rows words;
  for (const Value &group : std::span(call.arguments).first(call.arguments.size() - 1))
    words.insert(words.end(), group.rows.begin(), group.rows.end());
  words.resize(kDescriptorWords, Builder::kZero);
  b.touchesShared(kDwordBytes);
  b.effect(words, 0, [stores](Instance &x) {
    // The instruction takes no notice of which lanes are active.
    if (!x.requireWholeWave("a tensor copy"))
      return Step::Faulted;
    for (unsigned word = 0; word < kDescriptorWords; ++word)
      if (!x.requireUniform(word, "a tensor descriptor"))
        return Step::Faulted;
    return TileCopy(x, stores).run();
  });
}

} // namespace

void waitForCopies(Builder &b, Queue Wave::*counter, Word pending) {
  b.effect({}, 0, [=](Instance &x) {
    Queue &queue = x.wave.*counter;
    queue.wait(x.wave.live, pending);
    if (queue.agent != kNoAgent)
      x.wave.knowledge.ordered.advance(queue.agent, {queue.done});
    x.block.landStores(x.wave, x.wave.bulkStores.done);
    return Step::Next;
  });
}

std::optional<Rows> lowerAsync(Builder &b, const Call &call) {
  std::string_view name = call.name;
  if (b.target().matrix != MatrixFamily::Cdna5)
    return std::nullopt;
  if (consumePrefix(name, "global.load.async.to.lds.b"))
    loadAsync(b, call, consumeNumber(name) / 8);
  else if (name.starts_with("tensor.load.to.lds") || name.starts_with("tensor.store.from.lds"))
    copyTile(b, call, name.starts_with("tensor.store"));
  else if (name == "s.wait.asynccnt")
    waitForCopies(b, &Wave::copies, b.immediate(call[0]));
  else if (name == "s.wait.tensorcnt")
    waitForCopies(b, &Wave::bulkStores, b.immediate(call[0]));
  else
    return std::nullopt;
  return Rows{};
}

} // namespace nereid::simulator::amd
