// Intrinsics and inline assembly, described without LLVM.
#pragma once

#include "compiler/simulator/lower/Arithmetic.h"
#include "compiler/simulator/lower/Memory.h"

namespace nereid::simulator {

/// A scalar or a vector. An integer's type is unsigned.
struct Value {
  Type element;
  Rows rows;
  Space space = Space::Generic; ///< Of a pointer.
  Row exact = kNoRow;

  unsigned bits() const { return element.bits * rows.size(); }
  Address address() const { return {rows[0], space, exact}; }
};

struct Call {
  std::string_view name; ///< Without its prefix and its type suffixes: `ds.bpermute`.
  std::vector<Value> arguments;
  std::vector<Value> results; ///< One for each field, with rows that are only counted.

  Row operator[](size_t index) const { return arguments[index].rows[0]; }
};

/// Each gives the rows of the result, or nothing for a name that it does not know.
std::optional<Rows> lowerGenericIntrinsic(Builder &b, const Call &call);
std::optional<Rows> lowerNvvmIntrinsic(Builder &b, const Call &call);
std::optional<Rows> lowerAmdIntrinsic(Builder &b, const Call &call);

/// A register of inline assembly. `$0` is the first, and the outputs come before the inputs.
struct Register {
  Row row = Builder::kZero;
  unsigned bits = 0;
  Row exact = kNoRow;
};

/// A scalar, or a vector of at most 64 bits.
Register toRegister(Builder &b, const Value &value);
/// The call's result, from the registers of its fields.
Rows fromRegisters(Builder &b, const Call &call, std::span<const Register> registers);

/// Each leaves the outputs' final values in `operands`.
void lowerPtx(Builder &b, std::string_view text, std::vector<Register> &operands, unsigned outputs);
void lowerAmdAssembly(Builder &b, std::string_view text, std::vector<Register> &operands);

template <class T, size_t kSize>
const T *lookUp(const std::pair<std::string_view, T> (&table)[kSize], std::string_view name) {
  for (const auto &entry : table)
    if (entry.first == name)
      return &entry.second;
  return nullptr;
}

/// The parts that are not empty.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
bool consumePrefix(std::string_view &text, std::string_view prefix);
/// Takes the decimal number at the front, or gives 0.
unsigned consumeNumber(std::string_view &text);

} // namespace nereid::simulator
