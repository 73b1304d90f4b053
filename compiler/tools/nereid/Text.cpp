#include "compiler/tools/nereid/Text.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace nereid::cli {
namespace {

/// The length of the well-formed UTF-8 character that begins `text`, or 0.
size_t characterLength(std::string_view text) {
  auto lead = static_cast<uint8_t>(text[0]);
  size_t length = std::countl_one(lead);
  if (length == 0)
    return 1;
  if (length == 1 || length > 4 || length > text.size())
    return 0;
  uint32_t code = lead & (0x7F >> length);
  for (char c : text.substr(1, length - 1)) {
    if ((c & 0xC0) != 0x80)
      return 0;
    code = code << 6 | (c & 0x3F);
  }
  constexpr uint32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  bool isSurrogate = code >= 0xD800 && code < 0xE000;
  return code >= kSmallest[length] && code <= 0x10FFFF && !isSurrogate ? length : 0;
}

/// Passes each ASCII character through `escape`.
template <class F>
std::string escapeText(std::string_view text, const F &escape) {
  std::string result;
  while (!text.empty()) {
    size_t length = characterLength(text);
    result += length == 0   ? "\xEF\xBF\xBD"
              : length == 1 ? escape(text[0])
                            : std::string(text.substr(0, length));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string indented(std::span<const std::string> items, char open, char close) {
  if (items.empty())
    return {open, close};
  std::string text(1, open);
  for (char c : "\n" + join(items, ",\n"))
    text += c == '\n' ? "\n  " : std::string(1, c);
  return text + "\n" + close;
}

} // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (const std::string &part : parts)
    text.append(&part == parts.data() ? "" : separator).append(part);
  return text;
}

std::string formatReal(double value, int digits) {
  char text[40];
  return {text, std::to_chars(text, std::end(text), value, std::chars_format::general, digits).ptr};
}

std::string formatBytes(uint64_t bytes) {
  auto size = static_cast<double>(bytes);
  for (const char *unit : {" bytes", " KiB", " MiB"}) {
    if (size < 1024)
      return formatReal(size, 4) + unit;
    size /= 1024;
  }
  return formatReal(size, 4) + " GiB";
}

std::string formatTable(std::span<const std::vector<std::string>> rows) {
  std::vector<size_t> widths;
  for (const std::vector<std::string> &row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const std::vector<std::string> &row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      text.append(row[i]).append(widths[i] + 2 - row[i].size(), ' ');
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

std::string quoteJson(std::string_view text) {
  auto escape = [](char c) -> std::string {
    constexpr const char *kDigits = "0123456789abcdef";
    if (c == '"' || c == '\\')
      return {'\\', c};
    if (c < ' ')
      return {'\\', 'u', '0', '0', kDigits[c >> 4], kDigits[c & 15]};
    return {c};
  };
  return '"' + escapeText(text, escape) + '"';
}

std::string jsonObject(std::initializer_list<std::pair<std::string_view, std::string>> fields) {
  std::vector<std::string> items;
  for (const auto &[name, value] : fields)
    items.push_back(concat(quoteJson(name), ": ", value));
  return indented(items, '{', '}');
}

std::string jsonArray(std::span<const std::string> values) { return indented(values, '[', ']'); }

std::string escapeXml(std::string_view text) {
  return escapeText(text, [](char c) -> std::string {
    if (c == '<' || c == '>' || c == '&' || c == '"')
      return concat("&#", static_cast<int>(c), ";");
    return {c < ' ' ? ' ' : c};
  });
}

} // namespace nereid::cli
