#include "compiler/simulator/lower/Memory.h"

#include "compiler/simulator/lower/Arithmetic.h"
#include "compiler/simulator/machine/Machine.h"

#include <cmath>
#include <cstring>

namespace nereid::simulator {
namespace {

static_assert(std::endian::native == std::endian::little, "GPUs are little-endian");

constexpr unsigned kMaxAccessBytes = 256;

/// Elements are moved as whole words, so there is room for one past the end.
struct Buffer {
  std::array<std::byte, kMaxAccessBytes + sizeof(Word)> bytes{};

  Word get(unsigned index, unsigned size) const {
    Word value = 0;
    std::memcpy(&value, &bytes[size_t{index} * size], sizeof value);
    return value & lowBits(size * 8);
  }
  /// Overwrites what follows, so elements are put in order.
  void put(unsigned index, unsigned size, Word value) {
    std::memcpy(&bytes[size_t{index} * size], &value, sizeof value);
  }
};

Space spaceOf(Space declared, Word address) {
  if (declared != Space::Generic)
    return declared;
  Word window = address & ~kWindowOffset;
  return window == kSharedWindow    ? Space::Shared
         : window == kPrivateWindow ? Space::Private
                                    : Space::Global;
}

bool movePrivate(Instance &x, unsigned lane, Word address, unsigned bytes, std::byte *data,
                 bool writes) {
  Word size = x.block.code.privateBytes, offset = address & kWindowOffset;
  if (offset + bytes > size) {
    x.fail(Fault::Kind::OutOfBounds, "out of bounds: an access outside a thread's own memory");
    return false;
  }
  std::byte *place = &x.block.privateMemory[x.thread(lane) * size + offset];
  std::memcpy(writes ? place : data, writes ? data : place, bytes);
  return true;
}

bool move(Instance &x, const Access &access, unsigned lane, Buffer &buffer, bool writes) {
  Word address = x.in(0)[lane];
  unsigned bytes = access.bytes();
  std::byte *data = buffer.bytes.data();
  Space space = spaceOf(access.address.space, address);
  if (space == Space::Private)
    return movePrivate(x, lane, address, bytes, data, writes);
  if (!x.checkAlignment(lane, address, access.alignment, writes))
    return false;
  if (space == Space::Shared)
    return writes ? x.writeShared(x.accessor(lane), address & kWindowOffset, bytes, data)
                  : x.readShared(x.accessor(lane), address & kWindowOffset, bytes, data);
  if (writes)
    return x.writeGlobal(lane, address, bytes, data);
  return x.readGlobal(lane, address, bytes, data);
}

/// Atomics on shared memory count as reads: they race with stores, but not with each other.
bool writeBack(Instance &x, const Access &access, unsigned lane, Buffer &buffer) {
  Word address = x.in(0)[lane];
  if (spaceOf(access.address.space, address) != Space::Shared)
    return move(x, access, lane, buffer, true);
  std::memcpy(&x.block.shared.bytes()[(address & kWindowOffset) - kSharedBase], buffer.bytes.data(),
              access.bytes());
  return true;
}

Rows begin(Builder &b, const Access &access, const Rows &values) {
  if (access.bytes() > kMaxAccessBytes || access.bytes() == 0)
    b.unsupported("an access of " + std::to_string(access.bytes()) + " bytes");
  if (access.address.space == Space::Shared || access.address.space == Space::Generic)
    b.touchesShared(access.bytes() | access.alignment);
  checkOffset(b, access.address);
  Rows inputs{access.address.row};
  inputs.insert(inputs.end(), values.begin(), values.end());
  return inputs;
}

Word applyFloatAtomic(AtomicOp op, Type type, double old, double value) {
  bool minimum = op == AtomicOp::Min || op == AtomicOp::Minimum;
  if (op == AtomicOp::Add || op == AtomicOp::Sub)
    return encode(type.format, op == AtomicOp::Add ? old + value : old - value);
  if (op >= AtomicOp::Minimum && std::isunordered(old, value))
    return encode(type.format, NAN);
  return encode(type.format, minimum ? minimumNumber(old, value) : maximumNumber(old, value));
}

} // namespace

Word applyAtomic(AtomicOp op, Type type, Word old, Word value, Word replacement) {
  if (op == AtomicOp::Exchange)
    return value;
  if (op == AtomicOp::CompareSwap)
    return old == value ? replacement : old;
  if (type.isFloat())
    return applyFloatAtomic(op, type, decode(type, old), decode(type, value));
  bool less = type.format == Format::Signed
                  ? signExtend(old, type.bits) < signExtend(value, type.bits)
                  : old < value;
  switch (op) {
  case AtomicOp::Add:
    return old + value;
  case AtomicOp::Sub:
    return old - value;
  case AtomicOp::And:
    return old & value;
  case AtomicOp::Nand:
    return ~(old & value);
  case AtomicOp::Or:
    return old | value;
  case AtomicOp::Xor:
    return old ^ value;
  case AtomicOp::Min:
    return less ? old : value;
  case AtomicOp::Increment:
    return old >= value ? 0 : old + 1;
  case AtomicOp::Decrement:
    return old == 0 || old > value ? value : old - 1;
  default:
    return less ? value : old;
  }
}

Rows load(Builder &b, const Access &access) {
  return b.effect(begin(b, access, {}), access.count, [access](Instance &x) {
    Buffer buffer;
    for (unsigned lane : Lanes{x.lanes}) {
      if (!move(x, access, lane, buffer, false))
        return Step::Faulted;
      for (unsigned index = 0; index < access.count; ++index)
        x.out(index)[lane] = buffer.get(index, access.elementBytes);
    }
    if (access.polls)
      x.block.notePoll(x.first(0), x.out(0)[*Lanes{x.lanes}]);
    return Step::Next;
  });
}

void store(Builder &b, const Access &access, const Rows &values) {
  b.effect(begin(b, access, values), 0, [access](Instance &x) {
    Buffer buffer;
    for (unsigned lane : Lanes{x.lanes}) {
      for (unsigned index = 0; index < access.count; ++index)
        buffer.put(index, access.elementBytes, x.in(1 + index)[lane]);
      if (!move(x, access, lane, buffer, true))
        return Step::Faulted;
    }
    return Step::Next;
  });
}

Rows atomic(Builder &b, const Access &access, AtomicOp op, Type type, const Rows &values) {
  return b.effect(begin(b, access, values), access.count, [access, op, type](Instance &x) {
    unsigned replacements = op == AtomicOp::CompareSwap ? 1 + access.count : 1;
    Buffer before, after;
    for (unsigned lane : Lanes{x.lanes}) {
      if (!move(x, access, lane, before, false))
        return Step::Faulted;
      for (unsigned index = 0; index < access.count; ++index) {
        Word old = x.out(index)[lane] = before.get(index, access.elementBytes);
        after.put(
            index, access.elementBytes,
            applyAtomic(op, type, old, x.in(1 + index)[lane], x.in(replacements + index)[lane]));
      }
      if (!writeBack(x, access, lane, after))
        return Step::Faulted;
    }
    x.block.notePoll(x.first(0), x.out(0)[*Lanes{x.lanes}]);
    return Step::Next;
  });
}

Address offsetBy(Builder &b, Address address, Word bytes) {
  for (Row *row : {&address.row, &address.exact})
    if (bytes != 0 && *row != kNoRow)
      *row = integerOp(b, IntegerOp::Add, {address.space == Space::Shared ? 32U : 64U}, *row,
                       b.constant(bytes));
  return address;
}

Row castAddress(Builder &b, Row address, Space from, Space to) {
  if ((from == Space::Shared) == (to == Space::Shared))
    return address;
  Row offset = extractBits(b, address, 0, 32);
  return to == Space::Shared ? offset
                             : integerOp(b, IntegerOp::Or, {64}, offset, b.constant(kSharedWindow));
}

void checkOffset(Builder &b, const Address &address) {
  if (address.exact == kNoRow)
    return;
  b.effect({address.row, address.exact}, 0, [](Instance &x) {
    for (unsigned lane : Lanes{x.lanes}) {
      if (x.in(0)[lane] == x.in(1)[lane])
        continue;
      uint32_t site = x.wave.overflowSites[lane];
      return x.block.fail(
          Fault::Kind::OffsetOverflow, site != 0 ? site : x.op.site,
          "a 32-bit offset overflowed in thread " + std::to_string(x.thread(lane)) +
              " before it reached a pointer; widen an operand with .to(tl.int64)" +
              x.block.code.note(x.op.site, "without the overflow, this would access " +
                                               x.block.grid.locate(x.in(1)[lane], x.op.site)));
    }
    return Step::Next;
  });
}

void noteOverflow(Builder &b, Row result, Row lhs, Row rhs) {
  b.effect({result, lhs, rhs}, 0, [](Instance &x) {
    auto excess = [](Word value) { return (value + (Word{1} << 31)) >> 32; };
    const Word *exact = x.in(0);
    Word any = 0;
    for (unsigned lane = 0; lane < x.width; ++lane)
      any |= excess(exact[lane]);
    for (unsigned lane : Lanes{any != 0 ? x.lanes : 0})
      if (excess(exact[lane]) != 0 && (excess(x.in(1)[lane]) | excess(x.in(2)[lane])) == 0)
        x.wave.overflowSites[lane] = x.op.site;
    return Step::Next;
  });
}

} // namespace nereid::simulator
