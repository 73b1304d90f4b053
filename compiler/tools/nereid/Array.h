// A dense array on the host, in row-major order.
#pragma once

#include <nereid/scalar_type.h>

#include <span>
#include <vector>

namespace nereid::cli {

struct Array {
  static constexpr size_t kMaxRank = 64;

  ScalarType type = ScalarType::F32;
  std::vector<int64_t> shape;
  std::string bytes;

  /// Fails if a side is negative, or if the array would not fit this machine's memory.
  static Result<size_t> byteCount(ScalarType type, std::span<const int64_t> shape);
  static Result<Array> zeros(ScalarType type, std::vector<int64_t> shape);

  size_t size() const { return bytes.size() / sizeOf(type); }
  std::vector<int64_t> strides() const;

  uint64_t bits(size_t index) const;
  double get(size_t index) const;
  /// Rounds to the nearest value that the type has.
  void set(size_t index, double value);
  Result<Array> convert(ScalarType other) const;

  /// Integers are exact.
  std::string format(size_t index) const;
  /// `[3, 17]`.
  std::string formatPosition(size_t index) const;
  /// `fp32[64, 64]`.
  std::string formatType() const;
};

} // namespace nereid::cli
