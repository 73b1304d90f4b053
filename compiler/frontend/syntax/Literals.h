// Python's spelling of numbers and strings, in both directions.
#pragma once

#include "compiler/frontend/Signature.h"

#include <optional>

namespace nereid::frontend {

struct Number {
  enum class Kind : uint8_t { Malformed, Int, Float, Imaginary, TooLarge };
  Kind kind = Kind::Malformed;
  WideInt integer = 0;
  double real = 0;
};

/// Reads an unsigned literal such as `0x_ff`, `1_000` or `1.e-6`.
Number parseNumber(std::string_view text);

/// Resolves backslash escapes; fails on a malformed `\x`, `\u` or `\U`. A `\N{...}` is kept as is.
std::optional<std::string> unescape(std::string_view text);

/// These three give what `repr` gives.
std::string formatInt(WideInt value);
std::string formatFloat(double value);
std::string quote(std::string_view text);

} // namespace nereid::frontend
