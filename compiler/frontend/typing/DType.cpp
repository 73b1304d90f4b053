#include "compiler/frontend/typing/DType.h"

#include "compiler/frontend/syntax/Literals.h"

#include <cfloat>
#include <cmath>

namespace nereid::frontend {
namespace {

using enum ScalarType;

constexpr std::string_view kNames[] = {
    "int1",    "int8",       "int16",    "int32",      "int64",      "uint8",
    "uint16",  "uint32",     "uint64",   "float16",    "bfloat16",   "float32",
    "float64", "float8e4nv", "float8e5", "float8e4b8", "float8e5b16"};

int kindRank(DType type) { return type.isFloat() ? 2 : type.isBool() ? 0 : 1; }

DType promoteIntegers(DType lhs, DType rhs) {
  if (lhs.bits() != rhs.bits())
    return lhs.bits() > rhs.bits() ? lhs : rhs;
  return lhs.isSigned() ? rhs : lhs;
}

} // namespace

std::string_view languageName(ScalarType type) { return kNames[static_cast<size_t>(type)]; }

std::optional<ScalarType> parseLanguageName(std::string_view name) {
  for (size_t index = 0; index < std::size(kNames); ++index)
    if (kNames[index] == name)
      return static_cast<ScalarType>(index);
  return std::nullopt;
}

std::string DType::str() const {
  return isPointer() ? "pointer<" + pointee().str() + ">" : std::string(languageName(scalar));
}

ScalarType intOfWidth(unsigned bits, bool isSigned) {
  switch (bits) {
  case 1:
    return Bool;
  case 8:
    return isSigned ? I8 : U8;
  case 16:
    return isSigned ? I16 : U16;
  case 32:
    return isSigned ? I32 : U32;
  default:
    return isSigned ? I64 : U64;
  }
}

bool fits(WideInt value, DType type) {
  WideInt bound = WideInt{1} << (type.bits() - (type.isSigned() ? 1 : 0));
  return value < bound && value >= (type.isSigned() ? -bound : 0);
}

std::string formatShape(llvm::ArrayRef<int64_t> shape) {
  std::string text;
  for (int64_t side : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(side);
  return "[" + text + "]";
}

std::string Literal::str() const {
  if (kind == Kind::Bool)
    return integer != 0 ? "True" : "False";
  return kind == Kind::Int ? formatInt(integer) : formatFloat(real);
}

std::optional<DType> typeOfLiteral(const Literal &literal) {
  if (literal.kind == Literal::Kind::Bool)
    return Bool;
  if (literal.kind == Literal::Kind::Float) {
    double size = std::abs(literal.real);
    return size == 0 || !std::isfinite(size) || (size >= FLT_MIN && size <= FLT_MAX) ? F32 : F64;
  }
  for (ScalarType type : {I32, U32, I64, U64})
    if (fits(literal.integer, type))
      return type;
  return std::nullopt;
}

Result<DType> promote(OperandType left, OperandType right, bool isDivision) {
  DType lhs = left.type;
  DType rhs = right.type;
  if (left.isLiteral && !right.isLiteral && kindRank(lhs) <= kindRank(rhs))
    lhs = rhs;
  if (right.isLiteral && !left.isLiteral && kindRank(rhs) <= kindRank(lhs))
    rhs = lhs;

  auto either = [&](ScalarType type) { return lhs == type || rhs == type; };
  if (either(F64))
    return DType(F64);
  if (either(F32))
    return DType(F32);
  if (either(F16))
    return DType(isDivision ? F32 : F16);
  if (either(BF16))
    return DType(isDivision || lhs != rhs ? F32 : BF16);
  if (lhs.isFp8() && rhs.isFp8())
    return lhs == rhs ? lhs : DType(F16);
  if (!lhs.isInt() || !rhs.isInt())
    return Error(lhs.str() + " and " + rhs.str() + " have no common type; convert one with '.to'");
  if (isDivision && lhs.isSigned() != rhs.isSigned())
    return Error("cannot divide " + lhs.str() + " by " + rhs.str() +
                 ", since only one is signed; convert one with '.to'");
  return promoteIntegers(lhs, rhs);
}

} // namespace nereid::frontend
