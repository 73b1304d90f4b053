// The element types of the Triton language.
#pragma once

#include <nereid/error.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace nereid {

/// Stored in bundles by number: add at the end.
enum class ScalarType : uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  F8E4M3,     ///< OCP; Triton's `fp8e4nv`.
  F8E5M2,     ///< OCP; Triton's `fp8e5`.
  F8E4M3FNUZ, ///< Triton's `fp8e4b8`.
  F8E5M2FNUZ, ///< Triton's `fp8e5b16`.
};

/// The size in memory. A bool takes one byte.
NEREID_API unsigned sizeOf(ScalarType type);
/// The spelling in a signature, such as `fp16` or `u1`.
NEREID_API std::string_view nameOf(ScalarType type);
NEREID_API std::optional<ScalarType> parseScalarType(std::string_view name);

inline bool isFloat(ScalarType type) { return type >= ScalarType::F16; }

} // namespace nereid
