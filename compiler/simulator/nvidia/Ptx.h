// One PTX instruction on its way to operations.
#pragma once

#include "compiler/simulator/lower/Call.h"
#include "compiler/simulator/nvidia/PtxParser.h"

namespace nereid::simulator::ptx {

/// `f16x2` is two of `f16`. `b32` is unsigned.
struct PackedType {
  Type element;
  unsigned count = 1;

  Type whole() const { return count == 1 ? element : Type{element.bits * count}; }
};

std::optional<PackedType> findType(std::string_view name);

/// Each qualifier must be taken by whoever models the instruction, or else it is an error. So is
/// an operand of the wrong form.
class Instruction {
public:
  Instruction(Builder &b, const Statement &statement, std::vector<Register> &registers,
              unsigned outputs);

  bool take(std::string_view qualifier);
  /// Takes all of these, which make no difference to the result.
  void ignore(std::initializer_list<std::string_view> qualifiers);
  /// Takes the first qualifier that begins so, and gives the rest of it.
  std::optional<std::string_view> takePrefixed(std::string_view prefix);
  bool hasType() const;
  PackedType takeType();
  /// `rn`, `rz` and so on, with `suffix` appended.
  std::optional<Rounding> takeRounding(std::string_view suffix = "");
  Space takeSpace();
  void reject();
  /// Rejects the instruction if a qualifier is left.
  void finish();

  size_t operandCount() const { return statement.operands.size(); }
  const Operand &operand(size_t index);
  bool isPredicate(size_t index) {
    return operand(index).kind == Operand::Kind::Register &&
           registers[operand(index).value].bits == 1;
  }
  Row read(size_t index, Type type) { return read(operand(index), type); }
  Row read(const Operand &operand, Type type);
  /// A list, or one operand.
  Rows readList(size_t index, Type type) { return readList(operand(index), type); }
  Rows readList(const Operand &operand, Type type);
  Address address(size_t index, Space space);
  /// Sets the first operand, which may be a list, in the lanes that run the instruction.
  void write(Type type, const Rows &values);
  /// The registers that the call gives back.
  std::span<Register> outputs() { return {registers.data(), outputCount}; }

  Builder &b;
  const Statement &statement;
  std::string_view name; ///< The opcode up to its first dot.

private:
  Row readSpecial(std::string_view special);

  std::vector<std::string_view> qualifiers;
  std::vector<Register> &registers;
  unsigned outputCount;
};

/// Each gives false if the instruction is not one of its own.
bool lowerArithmetic(Instruction &it);
bool lowerMemory(Instruction &it);
bool lowerSynchronization(Instruction &it);
bool lowerMatrix(Instruction &it);
void lowerBulkCopy(Instruction &it);
void lowerTensorMemory(Instruction &it);
void lowerTensorProduct(Instruction &it);

/// Takes the qualifiers of a block-scaled product of this kind, and gives its scales along K.
unsigned takeScaleCount(Instruction &it, std::string_view kind);

} // namespace nereid::simulator::ptx
