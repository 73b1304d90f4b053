// Loads, stores and atomics.
#pragma once

#include "compiler/simulator/lower/Builder.h"

namespace nereid::simulator {

/// A private address is always in its generic form.
enum class Space : uint8_t { Generic, Global, Shared, Private };

struct Address {
  Row row = Builder::kZero;
  Space space = Space::Global;
  /// What the address would be had no 32-bit arithmetic wrapped, where that can differ.
  Row exact = kNoRow;
};

/// `count` neighbouring elements, each a whole number of bytes.
struct Access {
  Address address;
  unsigned elementBytes = 0;
  unsigned count = 1;
  unsigned alignment = 1;
  bool polls = false; ///< Volatile or atomic: it may be waiting for another program.

  unsigned bytes() const { return elementBytes * count; }
};

enum class AtomicOp : uint8_t {
  Exchange,
  CompareSwap,
  Add,
  Sub,
  And,
  Nand,
  Or,
  Xor,
  Min,
  Max,
  Minimum, ///< Of floats, giving a NaN.
  Maximum,
  Increment,
  Decrement,
};

Rows load(Builder &b, const Access &access);
void store(Builder &b, const Access &access, const Rows &values);
/// Updates each element, and gives the old ones. For `CompareSwap`, `values` are the expected
/// elements and then the new ones.
Rows atomic(Builder &b, const Access &access, AtomicOp op, Type type, const Rows &values);
Word applyAtomic(AtomicOp op, Type type, Word old, Word value, Word replacement);

Address offsetBy(Builder &b, Address address, Word bytes);
/// Converts between the shared window's addresses and generic ones.
Row castAddress(Builder &b, Row address, Space from, Space to);

/// Faults if an address differs from its exact value.
void checkOffset(Builder &b, const Address &address);
/// Remembers this site in the lanes where the exact result has left 32 bits and its operands have
/// not.
void noteOverflow(Builder &b, Row result, Row lhs, Row rhs);

} // namespace nereid::simulator
