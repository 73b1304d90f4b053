// Element types and Triton's rules for mixing them.
#pragma once

#include "compiler/frontend/Operator.h"
#include "compiler/frontend/Signature.h"

#include <llvm/ADT/ArrayRef.h>

namespace nereid::frontend {

/// A number type, or a pointer to a `DType`.
struct DType {
  ScalarType scalar = ScalarType::I32;
  uint8_t indirection = 0;

  constexpr DType() = default;
  constexpr DType(ScalarType scalar, uint8_t indirection = 0)
      : scalar(scalar), indirection(indirection) {}

  bool isPointer() const { return indirection > 0; }
  bool isFloat() const { return !isPointer() && nereid::isFloat(scalar); }
  bool isFp8() const { return isFloat() && bits() == 8; }
  /// A bool is an unsigned integer of one bit.
  bool isInt() const { return !isPointer() && !nereid::isFloat(scalar); }
  bool isBool() const { return *this == ScalarType::Bool; }
  bool isSigned() const { return isInt() && scalar >= ScalarType::I8 && scalar <= ScalarType::I64; }
  unsigned bits() const { return isPointer() ? 64 : isBool() ? 1 : 8 * sizeOf(scalar); }

  DType pointee() const { return {scalar, static_cast<uint8_t>(indirection - 1)}; }
  DType pointer() const { return {scalar, static_cast<uint8_t>(indirection + 1)}; }

  /// `float16` or `pointer<int32>`.
  std::string str() const;
  bool operator==(const DType &) const = default;
};

/// The name in `triton.language`, such as `float16`.
std::string_view languageName(ScalarType type);
std::optional<ScalarType> parseLanguageName(std::string_view name);

ScalarType intOfWidth(unsigned bits, bool isSigned);
bool fits(WideInt value, DType type);

/// `[128, 64]`
std::string formatShape(llvm::ArrayRef<int64_t> shape);

/// A Python number, which has no type until it meets a tensor.
struct Literal {
  enum class Kind : uint8_t { Bool, Int, Float };
  Kind kind;
  WideInt integer = 0;
  double real = 0;

  static Literal ofInt(WideInt value) { return {Kind::Int, value}; }
  static Literal ofFloat(double value) { return {Kind::Float, 0, value}; }
  double asDouble() const { return kind == Kind::Float ? real : static_cast<double>(integer); }
  std::string str() const;
};

/// The type that a literal has on its own; none for an integer beyond 64 bits.
std::optional<DType> typeOfLiteral(const Literal &literal);

/// An operand as promotion sees it.
struct OperandType {
  DType type;
  bool isLiteral = false;
};

/// The type in which two numbers are combined. fp16 with bf16 gives fp16, and int8 with the literal
/// 1 gives int8. Division and remainder are stricter, and never run in 16-bit floats.
Result<DType> promote(OperandType lhs, OperandType rhs, bool isDivision = false);

} // namespace nereid::frontend
