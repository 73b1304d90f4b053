#include "compiler/tools/nereid/Array.h"

#include "compiler/tools/nereid/Text.h"
#include "runtime/FloatFormat.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unistd.h>

namespace nereid::cli {
namespace {

bool isSigned(ScalarType type) { return type >= ScalarType::I8 && type <= ScalarType::I64; }

int64_t signExtended(uint64_t bits, ScalarType type) {
  unsigned unused = 64 - 8 * sizeOf(type);
  return static_cast<int64_t>(bits << unused) >> unused;
}

/// Searches the codes of an 8-bit float, whose magnitudes rise with the code. It saturates.
uint64_t encodeFloat8(ScalarType type, double value) {
  constexpr uint64_t kSign = 0x80;
  if (std::isnan(value))
    return std::isnan(decodeFloat(type, kSign)) ? kSign : kSign - 1;
  double magnitude = std::abs(value);
  uint64_t code = 0;
  for (uint64_t step = kSign / 2; step != 0; step /= 2)
    if (double next = decodeFloat(type, code + step); std::isfinite(next) && next <= magnitude)
      code += step;
  if (double above = decodeFloat(type, code + 1); code + 1 < kSign && std::isfinite(above)) {
    double middle = (decodeFloat(type, code) + above) / 2;
    code += magnitude > middle || (magnitude == middle && code % 2 == 1);
  }
  return value < 0 && code != 0 ? code | kSign : code;
}

uint64_t encodeInteger(ScalarType type, double value) {
  if (type == ScalarType::Bool)
    return value != 0;
  double limit = std::ldexp(1, static_cast<int>(8 * sizeOf(type)) - isSigned(type));
  double rounded = std::clamp(std::isnan(value) ? 0 : std::nearbyint(value),
                              isSigned(type) ? -limit : 0, std::floor(std::nextafter(limit, 0)));
  return isSigned(type) ? static_cast<int64_t>(rounded) : static_cast<uint64_t>(rounded);
}

std::string formatList(std::span<const int64_t> numbers) {
  std::vector<std::string> parts;
  for (int64_t number : numbers)
    parts.push_back(std::to_string(number));
  return "[" + join(parts) + "]";
}

} // namespace

Result<size_t> Array::byteCount(ScalarType type, std::span<const int64_t> shape) {
  if (shape.size() > kMaxRank)
    return Error(concat("an array has at most ", kMaxRank, " dimensions"));
  auto memory = static_cast<size_t>(::sysconf(_SC_PHYS_PAGES)) * ::sysconf(_SC_PAGESIZE);
  size_t bytes = sizeOf(type);
  // Sides of zero count as one here, so that no stride can overflow either.
  for (int64_t side : shape)
    if (side < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(side, 1), &bytes) ||
        bytes > memory)
      return Error("an array of shape " + formatList(shape) + " cannot be held in memory");
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

Result<Array> Array::zeros(ScalarType type, std::vector<int64_t> shape) {
  Result<size_t> count = byteCount(type, shape);
  if (!count)
    return count.error();
  return Array{type, std::move(shape), std::string(*count, '\0')};
}

std::vector<int64_t> Array::strides() const {
  std::vector<int64_t> result(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    result[axis - 2] = result[axis - 1] * shape[axis - 1];
  return result;
}

uint64_t Array::bits(size_t index) const {
  uint64_t word = 0;
  std::memcpy(&word, &bytes[index * sizeOf(type)], sizeOf(type));
  return word;
}

double Array::get(size_t index) const {
  if (isFloat(type))
    return decodeFloat(type, bits(index));
  return isSigned(type) ? static_cast<double>(signExtended(bits(index), type))
                        : static_cast<double>(bits(index));
}

void Array::set(size_t index, double value) {
  uint64_t word = !isFloat(type)      ? encodeInteger(type, value)
                  : sizeOf(type) == 1 ? encodeFloat8(type, value)
                                      : encodeFloat(type, value);
  std::memcpy(&bytes[index * sizeOf(type)], &word, sizeOf(type));
}

Result<Array> Array::convert(ScalarType other) const {
  if (other == type)
    return *this;
  Result<Array> result = zeros(other, shape);
  for (size_t i = 0; result && i < size(); ++i)
    result->set(i, get(i));
  return result;
}

std::string Array::format(size_t index) const {
  if (isFloat(type))
    return formatReal(get(index), type == ScalarType::F64 ? 15 : sizeOf(type) > 2 ? 7 : 4);
  return isSigned(type) ? std::to_string(signExtended(bits(index), type))
                        : std::to_string(bits(index));
}

std::string Array::formatPosition(size_t index) const {
  std::vector<int64_t> position = strides();
  for (size_t axis = 0; axis < shape.size(); ++axis)
    position[axis] = static_cast<int64_t>(index) / position[axis] % shape[axis];
  return formatList(position);
}

std::string Array::formatType() const { return concat(nameOf(type), formatList(shape)); }

} // namespace nereid::cli
