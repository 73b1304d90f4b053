// Buffer accesses, loads straight to LDS, and transposing reads, after AMD's Instruction Set
// Architecture guides.
#include "compiler/simulator/amd/Amd.h"
#include "compiler/simulator/machine/Machine.h"

#include <cstring>

namespace nereid::simulator::amd {
namespace {

constexpr unsigned kDwordBytes = 4;
constexpr unsigned kBaseBits = 48;

using Dwords = std::array<uint32_t, 4>;

/// "Buffer Resource", RDNA3 ISA 9.6 and CDNA4 ISA 9.1.8: the base and the stride, then the size and
/// the flags. A data format of zero marks a resource as unbound. Of the flags, gfx1250 keeps
/// only four bits.
Rows makeResource(Builder &b, const Call &call) {
  Word flags = b.immediate(call[3]);
  bool isRaw = isRdna(b.target()) ? (flags >> 28 & 3) == 3 && (flags >> 12 & 0x3F) != 0
                                  : (flags >> 15 & 0xF) != 0;
  isRaw = b.target().matrix == MatrixFamily::Cdna5 ? (flags & 0xF) == 0
                                                   : isRaw && (flags >> 23 & 1) == 0;
  if (b.immediate(call[1]) != 0 || !isRaw)
    b.unsupported("a buffer resource other than a raw one with a range check on its offset");
  return {extractBits(b, call[0], 0, kBaseBits),
          regroup(b, {extractBits(b, call[2], 0, 32), call[3]}, 32, 64)[0]};
}

/// The inputs are the two halves of the resource, the lane's offset and the scalar offset.
Rows bufferInputs(Builder &b, const Call &call, size_t resource, size_t offset) {
  const Value &buffer = call.arguments[resource];
  if (buffer.exact != kNoRow) {
    Row inRange = compare(b, Less, kU32, call[offset], extractBits(b, buffer.rows[1], 0, 32));
    Row exact = b.select(inRange, extractBits(b, buffer.exact, 0, kBaseBits), buffer.rows[0]);
    checkOffset(b, {buffer.rows[0], Space::Global, exact});
  }
  return {buffer.rows[0], buffer.rows[1], call[offset], call[offset + 1]};
}

/// "Range Checking", RDNA3 ISA 9.4.1 and CDNA4 ISA 9.1.5.1: each dword is checked on its own, and
/// one that is out of range reads as zero and is not written. RDNA checks its last byte and counts
/// the scalar offset. CDNA checks its first byte and does not.
bool moveBuffer(Instance &x, unsigned lane, unsigned bytes, bool rdna, Dwords &data, bool writes) {
  Word size = x.in(1)[lane] & UINT32_MAX, offset = x.in(2)[lane], scalar = x.in(3)[lane];
  Word unit = std::min(bytes, kDwordBytes);
  Word checked = rdna ? offset + scalar + unit - 1 : offset;
  Word valid =
      checked < size ? std::min<Word>((size - checked + unit - 1) / unit * unit, bytes) : 0;
  Word address = (x.in(0)[lane] & lowBits(kBaseBits)) + offset + scalar;
  return valid == 0 || (x.checkAlignment(lane, address, unit, writes) &&
                        (writes ? x.writeGlobal(lane, address, valid, &data)
                                : x.readGlobal(lane, address, valid, &data)));
}

/// The back end would serialise the lanes over scalar operands that differ.
bool checkScalarOperands(Instance &x) {
  return x.requireUniform(0, "a buffer's base") && x.requireUniform(3, "a buffer's scalar offset");
}

unsigned sizeOf(Builder &b, const Value &value) {
  if (value.bits() % 8 != 0 || value.bits() > sizeof(Dwords) * 8)
    b.unsupported("a buffer access of " + std::to_string(value.bits()) + " bits");
  return value.bits() / 8;
}

Rows loadBuffer(Builder &b, const Call &call) {
  const Value &result = call.results[0];
  unsigned bytes = sizeOf(b, result), unit = std::min(bytes, kDwordBytes);
  bool rdna = isRdna(b.target());
  Rows words =
      b.effect(bufferInputs(b, call, 0, 1), bytes / std::max(unit, 1U), [bytes, rdna](Instance &x) {
        if (!checkScalarOperands(x))
          return Step::Faulted;
        for (unsigned lane : Lanes{x.lanes}) {
          Dwords data{};
          if (!moveBuffer(x, lane, bytes, rdna, data, false))
            return Step::Faulted;
          for (unsigned index = 0; index < x.op.results; ++index)
            x.out(index)[lane] = data[index];
        }
        return Step::Next;
      });
  return regroup(b, words, unit * 8, result.element.bits);
}

void storeBuffer(Builder &b, const Call &call) {
  const Value &value = call.arguments[0];
  unsigned bytes = sizeOf(b, value);
  Rows inputs = bufferInputs(b, call, 1, 2);
  unsigned first = inputs.size();
  for (Row row : regroup(b, value.rows, value.element.bits, 32))
    inputs.push_back(row);
  b.effect(inputs, 0, [bytes, first, rdna = isRdna(b.target())](Instance &x) {
    if (!checkScalarOperands(x))
      return Step::Faulted;
    for (unsigned lane : Lanes{x.lanes}) {
      Dwords data{};
      for (unsigned index = first; index < x.op.inputs; ++index)
        data[index - first] = x.in(index)[lane];
      if (!moveBuffer(x, lane, bytes, rdna, data, true))
        return Step::Faulted;
    }
    return Step::Next;
  });
}

/// CDNA4 ISA 9.1.9 "Memory Buffer Load to LDS" and 10.3 "Addressing": the lanes land one after
/// another from a common address, which is the last input. The instruction's offset moves both
/// addresses. Each instruction counts once in `vmcnt`.
void loadToShared(Builder &b, Rows inputs, const Call &call, Row instructionOffset, bool isBuffer) {
  Word bytes = b.immediate(call[2]);
  if (bytes != kDwordBytes && !(bytes == sizeof(Dwords) && b.target().has(DirectToShared)))
    return b.unsupported("a load to LDS of " + std::to_string(bytes) + " bytes a lane");
  b.touchesShared(kDwordBytes);
  Row &offset = inputs[isBuffer ? 2 : 0];
  Type offsetType{isBuffer ? 32U : 64U};
  offset = integerOp(b, IntegerOp::Add, offsetType, offset,
                     convert(b, kI32, offsetType, instructionOffset));
  inputs.push_back(integerOp(b, IntegerOp::Add, kU32, call[1], instructionOffset));
  b.effect(inputs, 0, [bytes, isBuffer](Instance &x) {
    unsigned last = x.op.inputs - 1;
    if (!x.requireUniform(last, "the LDS address of a direct load") ||
        (isBuffer && !checkScalarOperands(x)))
      return Step::Faulted;
    Accessor copy = x.enqueue(x.wave.copies, AgentKind::Copies, kManyLanes);
    copy.overtakes = x.block.waves.size();
    for (unsigned lane : Lanes{x.lanes}) {
      Dwords data{};
      Word to = x.first(last) + lane * bytes;
      if (!(isBuffer ? moveBuffer(x, lane, bytes, /*rdna=*/false, data, false)
                     : x.readGlobal(lane, x.in(0)[lane], bytes, &data)) ||
          !x.checkAlignment(lane, to, kDwordBytes, true) || !x.writeShared(copy, to, bytes, &data))
        return Step::Faulted;
    }
    x.wave.copies.commit(x.wave.live);
    return Step::Next;
  });
}

/// CDNA3 ISA 12.5 "SOPP Instructions", S_WAITCNT. Other loads count in `vmcnt` too, but no code may
/// rely on how many there are.
void waitForLoads(Builder &b, Word counts) {
  if (!isRdna(b.target()) && (counts >> 8 & 0xF) == 0)
    waitForShared(b, /*unlessAlone=*/false);
  constexpr Word kNoWait = 63;
  Word pending = (counts & 0xF) | (counts >> 14 & 3) << 4;
  if (!isRdna(b.target()) && pending != kNoWait)
    waitForCopies(b, &Wave::copies, pending);
}

/// Which lane read an element of a transposing read's result, and its place in what that lane read.
struct Source {
  unsigned lane, element;
};

/// CDNA4 ISA 11.4 "MFMA Transpose Load from LDS" asks for a whole wave and aligned addresses. It
/// gives no routing. These are those of AMD's rocjitsu emulator.
struct Transposition {
  MatrixFamily family;
  unsigned elementBits, words;
  Source (*route)(unsigned lane, unsigned element);
};

/// On CDNA4, the runs that 16 lanes address form a matrix with rows of 16 elements, and each lane
/// receives one column.
template <unsigned kRun>
Source routeColumns(unsigned lane, unsigned element) {
  return {lane / 16 * 16 + (element * 16 + lane % 16) / kRun, lane % kRun};
}

constexpr std::pair<std::string_view, Transposition> kTranspositions[] = {
    {"ds.read.tr16.b64", {MatrixFamily::Cdna4, 16, 1, routeColumns<4>}},
    {"ds.read.tr8.b64", {MatrixFamily::Cdna4, 8, 1, routeColumns<8>}},
    {"ds.load.tr16.b128",
     {MatrixFamily::Cdna5, 16, 2,
      [](unsigned lane, unsigned element) { return Source{lane / 8 * 8 + element, lane % 8}; }}},
    {"ds.load.tr8.b64",
     {MatrixFamily::Cdna5, 8, 1,
      [](unsigned lane, unsigned element) {
        return Source{lane / 16 * 16 + element / 4 * 8 + lane / 8 % 2 * 4 + element % 4, lane % 8};
      }}},
};

Rows readTransposed(Builder &b, const Call &call, const Transposition &how) {
  unsigned bytes = how.words * sizeof(Word);
  b.touchesShared(bytes);
  Rows run = b.effect({call[0]}, how.words, [how, bytes](Instance &x) {
    if (!x.requireWholeWave("a transposing read"))
      return Step::Faulted;
    std::array<std::array<Word, 2>, kMaxLanes> runs{};
    for (unsigned lane : Lanes{x.lanes})
      if (!x.checkAlignment(lane, x.in(0)[lane], bytes, false) ||
          !x.readShared(x.accessor(lane), x.in(0)[lane], bytes, &runs[lane]))
        return Step::Faulted;
    unsigned bits = how.elementBits, count = 64 / bits;
    for (unsigned lane : Lanes{x.lanes}) {
      for (unsigned word = 0; word < how.words; ++word) {
        Word column = 0;
        for (unsigned index = 0; index < count; ++index) {
          auto [from, element] = how.route(lane, word * count + index);
          column |= (runs[from][element / count] >> element % count * bits & lowBits(bits))
                    << index * bits;
        }
        x.out(word)[lane] = column;
      }
    }
    return Step::Next;
  });
  return regroup(b, run, 64, call.results[0].element.bits);
}

} // namespace

void waitForShared(Builder &b, bool unlessAlone) {
  b.effect({}, 0, [unlessAlone](Instance &x) {
    if (!unlessAlone || x.block.waves.size() > 1)
      x.wave.fenceAsyncProxy(x.wave.live);
    return Step::Next;
  });
}

std::optional<Rows> lowerMemory(Builder &b, const Call &call) {
  std::string_view name = call.name;
  if (name == "make.buffer.rsrc" && call.results[0].rows.size() == 2)
    return makeResource(b, call);
  if (name == "raw.ptr.buffer.load")
    return loadBuffer(b, call);
  if (const Transposition *how = lookUp(kTranspositions, name);
      how && how->family == b.target().matrix)
    return readTransposed(b, call, *how);

  if (name == "raw.ptr.buffer.store")
    storeBuffer(b, call);
  else if (name == "raw.ptr.buffer.load.lds" && !isRdna(b.target()))
    loadToShared(b, bufferInputs(b, call, 0, 3), call, call[5], true);
  else if ((name == "global.load.lds" || name == "load.to.lds") && !isRdna(b.target()))
    loadToShared(b, {call[0]}, call, call[3], false);
  else if (name == "s.waitcnt")
    waitForLoads(b, b.immediate(call[0]));
  else if (name == "s.wait.dscnt" && b.immediate(call[0]) == 0)
    waitForShared(b, /*unlessAlone=*/false);
  else
    return std::nullopt;
  return Rows{};
}

} // namespace nereid::simulator::amd
