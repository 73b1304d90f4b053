#include "compiler/frontend/syntax/Literals.h"

#include <llvm/ADT/APFloat.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/Error.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace nereid::frontend {
namespace {

/// Moves digits of `radix` from `text` to `digits`. An underscore may only stand before a digit.
bool takeDigits(llvm::StringRef &text, unsigned radix, std::string &digits) {
  size_t before = digits.size();
  while (!text.empty()) {
    size_t at = text.size() > 1 && text[0] == '_' && digits.size() > before ? 1 : 0;
    if (llvm::hexDigitValue(text[at]) >= radix)
      break;
    digits += text[at];
    text = text.drop_front(at + 1);
  }
  return digits.size() > before;
}

Number integerOf(const std::string &digits, unsigned radix) {
  WideInt value = 0;
  for (char digit : digits)
    if (__builtin_mul_overflow(value, radix, &value) ||
        __builtin_add_overflow(value, llvm::hexDigitValue(digit), &value))
      return {Number::Kind::TooLarge};
  return {Number::Kind::Int, value};
}

Number floatOf(const std::string &digits) {
  llvm::APFloat value(0.0);
  auto status = value.convertFromString(digits, llvm::APFloat::rmNearestTiesToEven);
  if (llvm::errorToBool(status.takeError()))
    return {};
  return {Number::Kind::Float, 0, value.convertToDouble()};
}

void appendCodePoint(uint32_t code, std::string &out) {
  constexpr uint32_t kReplacement = 0xFFFD;
  char bytes[UNI_MAX_UTF8_BYTES_PER_CODE_POINT];
  char *end = bytes;
  if (!llvm::ConvertCodePointToUTF8(code, end))
    llvm::ConvertCodePointToUTF8(kReplacement, end);
  out.append(bytes, end);
}

} // namespace

Number parseNumber(std::string_view spelling) {
  llvm::StringRef text = spelling;
  std::string digits;
  for (auto [prefix, radix] : {std::pair{"0x", 16U}, {"0o", 8U}, {"0b", 2U}}) {
    if (!text.consume_front_insensitive(prefix))
      continue;
    text.consume_front("_");
    return takeDigits(text, radix, digits) && text.empty() ? integerOf(digits, radix) : Number{};
  }
  bool hasDigits = takeDigits(text, 10, digits);
  bool isFloat = text.consume_front(".");
  if (isFloat) {
    digits += '.';
    hasDigits |= takeDigits(text, 10, digits);
  }
  if (text.consume_front_insensitive("e")) {
    isFloat = true;
    digits += 'e';
    if (text.consume_front("-"))
      digits += '-';
    else
      text.consume_front("+");
    hasDigits &= takeDigits(text, 10, digits);
  }
  if (hasDigits && text.equals_insensitive("j"))
    return {Number::Kind::Imaginary};
  if (!hasDigits || !text.empty())
    return {};
  if (isFloat)
    return floatOf(digits);
  if (digits[0] == '0' && digits.find_first_not_of('0') != std::string::npos)
    return {};
  return integerOf(digits, 10);
}

std::optional<std::string> unescape(std::string_view text) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  constexpr uint32_t kLastCodePoint = 0x10FFFF;
  std::string out;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '\\' || at + 1 == text.size()) {
      out += text[at];
      continue;
    }
    char letter = text[++at];
    uint32_t code = 0;
    if (size_t index = kLetters.find(letter); index != std::string_view::npos) {
      out += kMeanings[index];
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
      size_t count = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
      llvm::StringRef digits = text.substr(at + 1, count);
      if (digits.size() != count || digits.getAsInteger(16, code) || code > kLastCodePoint)
        return std::nullopt;
      appendCodePoint(code, out);
      at += count;
    } else if (llvm::hexDigitValue(letter) < 8) {
      size_t end = std::min(at + 3, text.size());
      for (; at < end && llvm::hexDigitValue(text[at]) < 8; ++at)
        code = code * 8 + llvm::hexDigitValue(text[at]);
      --at;
      appendCodePoint(code, out);
    } else if (letter != '\n') {
      out += {'\\', letter};
    }
  }
  return out;
}

std::string formatInt(WideInt value) {
  std::string text;
  for (WideInt rest = value; rest != 0 || text.empty(); rest /= 10)
    text += static_cast<char>('0' + std::abs(static_cast<int>(rest % 10)));
  if (value < 0)
    text += '-';
  std::reverse(text.begin(), text.end());
  return text;
}

std::string formatFloat(double value) {
  if (std::isnan(value))
    return "nan";
  if (std::isinf(value))
    return value < 0 ? "-inf" : "inf";
  bool isFixed = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
  char buffer[48];
  std::string text(buffer,
                   std::to_chars(buffer, std::end(buffer), value,
                                 isFixed ? std::chars_format::fixed : std::chars_format::scientific)
                       .ptr);
  return isFixed && text.find('.') == std::string::npos ? text + ".0" : text;
}

std::string quote(std::string_view text) {
  std::string out = "'";
  for (char c : text) {
    auto byte = static_cast<unsigned char>(c);
    if (c == '\'' || c == '\\')
      out += {'\\', c};
    else if (c == '\n')
      out += "\\n";
    else if (byte < ' ' || byte == 0x7F)
      out += "\\x" + llvm::utohexstr(byte, /*LowerCase=*/true, 2);
    else
      out += c;
  }
  return out + "'";
}

} // namespace nereid::frontend
