#include "runtime/Arguments.h"

#include "runtime/FloatFormat.h"
#include "runtime/Text.h"

namespace nereid {
namespace {

using Kind = Argument::Kind;

/// Avoids a division for the usual divisors.
bool isMultiple(uint64_t value, uint32_t divisor) {
  return std::has_single_bit(divisor) ? (value & (divisor - 1)) == 0 : value % divisor == 0;
}

std::optional<uint64_t> encodePointer(const KernelArgument &parameter, const Argument &value) {
  bool suits = value.kind() == Kind::UntypedPointer ||
               (value.kind() == Kind::Pointer && value.type() == parameter.type);
  if (!suits || !isMultiple(value.bits(), parameter.divisor))
    return std::nullopt;
  return value.bits();
}

std::optional<uint64_t> encodeReal(ScalarType type, const Argument &value) {
  if (sizeOf(type) == 1)
    return std::nullopt;
  switch (value.kind()) {
  case Kind::Float:
    return encodeFloat(type, value.real());
  case Kind::Integer:
    return encodeFloat(type, static_cast<double>(value.integer()));
  case Kind::LargeInteger:
    return encodeFloat(type, static_cast<double>(value.bits()));
  default:
    return std::nullopt;
  }
}

std::optional<uint64_t> encodeInteger(const KernelArgument &parameter, const Argument &value) {
  Kind kind = value.kind();
  if (kind != Kind::Integer && kind != Kind::LargeInteger && kind != Kind::Bool)
    return std::nullopt;
  unsigned width = parameter.type == ScalarType::Bool ? 1 : 8 * sizeOf(parameter.type);
  uint64_t word = value.bits() & (UINT64_MAX >> (64 - width));
  bool negative = kind == Kind::Integer && value.integer() < 0;
  bool fits =
      isSignedInteger(parameter.type)
          ? kind != Kind::LargeInteger && signExtend(word, parameter.type) == value.integer()
          : !negative && word == value.bits();
  if (!fits || !isMultiple(negative ? -value.bits() : value.bits(), parameter.divisor))
    return std::nullopt;
  return word;
}

} // namespace

std::optional<uint64_t> encodeArgument(const KernelArgument &parameter, const Argument &value) {
  if (parameter.isPointer)
    return encodePointer(parameter, value);
  return isFloat(parameter.type) ? encodeReal(parameter.type, value)
                                 : encodeInteger(parameter, value);
}

std::string describe(const KernelArgument &parameter) {
  std::string type(nameOf(parameter.type));
  std::string divisor = std::to_string(parameter.divisor);
  if (parameter.isPointer)
    return "a pointer to " + type +
           (parameter.divisor > 1 ? " aligned to " + divisor + " bytes" : "");
  return (type[0] == 'i' || type[0] == 'f' ? "an " : "a ") + type +
         (parameter.divisor > 1 ? " that is a multiple of " + divisor : "");
}

std::string Argument::describe() const {
  switch (category) {
  case Kind::None:
    return "None";
  case Kind::Bool:
    return payload != 0 ? "True" : "False";
  case Kind::Integer:
    return std::to_string(integer());
  case Kind::LargeInteger:
    return std::to_string(payload);
  case Kind::Float:
    return floatText(real());
  case Kind::Pointer:
    return "a pointer to " + std::string(nameOf(element)) + " at " + hexText(payload);
  case Kind::UntypedPointer:
    return "a pointer at " + hexText(payload);
  case Kind::Text:
    return "'" + std::string(text()) + "'";
  case Kind::Type:
    return "the type " + std::string(nameOf(element));
  case Kind::Function:
    return "the function " + std::string(text());
  case Kind::Tuple:
    return "(" + commaSeparated(elements(), [](const Argument &a) { return a.describe(); }) + ")";
  case Kind::Unspecified:
    break;
  }
  return "nothing";
}

} // namespace nereid
