// Conversions between double and the narrower floats, on the host.
#pragma once

#include <nereid/scalar_type.h>

namespace nereid {

/// The value of a float of any `type` with these bits.
double decodeFloat(ScalarType type, uint64_t bits);

/// Rounds once, to nearest and ties to even. `type` is a float of 16 bits or more.
uint64_t encodeFloat(ScalarType type, double value);

} // namespace nereid
