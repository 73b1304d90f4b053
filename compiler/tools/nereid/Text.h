// Numbers, tables and JSON as text.
#pragma once

#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace nereid::cli {

/// There is none unless all of `text` is one number that `T` can hold.
template <class T>
std::optional<T> parseNumber(std::string_view text) {
  T value{};
  const char *first = std::to_address(text.begin()), *last = std::to_address(text.end());
  auto [end, error] = std::from_chars(first, last, value);
  return error == std::errc() && end == last ? std::optional(value) : std::nullopt;
}

template <class... Parts>
std::string concat(const Parts &...parts) {
  std::string text;
  auto append = [&]<class Part>(const Part &part) {
    if constexpr (std::is_integral_v<Part>)
      text += std::to_string(part);
    else
      text += part;
  };
  (append(parts), ...);
  return text;
}

std::string_view trim(std::string_view text);
std::string join(std::span<const std::string> parts, std::string_view separator = ", ");
/// With this many significant digits.
std::string formatReal(double value, int digits = 6);
std::string formatBytes(uint64_t bytes);
/// Aligns the columns.
std::string formatTable(std::span<const std::vector<std::string>> rows);

/// A JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string quoteJson(std::string_view text);
/// The values are JSON already.
std::string jsonObject(std::initializer_list<std::pair<std::string_view, std::string>> fields);
std::string jsonArray(std::span<const std::string> values);
std::string escapeXml(std::string_view text);

} // namespace nereid::cli
