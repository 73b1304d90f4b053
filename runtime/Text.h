// Numbers as text, whatever the host application's locale.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>

namespace nereid {

/// The shortest text that reads back as `value`, spelled as Python would: `1.0`, `1e-06`, `inf`.
template <class Float>
std::string floatText(Float value) {
  char buffer[32];
  std::string text(buffer, std::to_chars(buffer, buffer + sizeof buffer, value).ptr);
  if (text == "-nan")
    return "nan";
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

/// `0x` and at least `digits` digits.
inline std::string hexText(uint64_t value, size_t digits = 1) {
  char buffer[16];
  std::string text(buffer, std::to_chars(buffer, buffer + sizeof buffer, value, 16).ptr);
  return "0x" + std::string(digits > text.size() ? digits - text.size() : 0, '0') + text;
}

/// The items of `range`, each through `toText`, with commas between.
template <class Range, class ToText>
std::string commaSeparated(const Range &range, ToText toText) {
  std::string text;
  const char *separator = "";
  for (const auto &item : range) {
    text += separator;
    text += toText(item);
    separator = ", ";
  }
  return text;
}

} // namespace nereid
