#include "compiler/frontend/syntax/SourceFile.h"

#include "compiler/frontend/Limits.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iconv.h>
#include <system_error>

namespace nereid::frontend {
namespace {

/// The encoding that a comment on one of the first two lines names, as iconv spells it.
std::string declaredEncoding(llvm::StringRef text) {
  for (int number = 0; number < 2; ++number) {
    llvm::StringRef line;
    std::tie(line, text) = text.split('\n');
    line = line.ltrim();
    if (!line.empty() && !line.starts_with("#"))
      break;
    size_t at = std::min(line.find("coding:"), line.find("coding="));
    if (at == llvm::StringRef::npos)
      continue;
    std::string name =
        line.drop_front(at + std::size("coding"))
            .ltrim()
            .take_while([](char c) { return llvm::isAlnum(c) || c == '-' || c == '_' || c == '.'; })
            .lower();
    std::replace(name.begin(), name.end(), '_', '-');
    return name.starts_with("latin-") ? name.erase(std::size("latin") - 1, 1) : name;
  }
  return "";
}

std::optional<std::string> convertToUtf8(std::string &bytes, const std::string &encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1)
    return std::nullopt;
  std::string text(bytes.size() * UNI_MAX_UTF8_BYTES_PER_CODE_POINT, '\0');
  char *from = bytes.data();
  char *to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  text.resize(text.size() - room);
  return unread == 0 ? std::optional(text) : std::nullopt;
}

void normaliseLineEnds(std::string &text) {
  size_t length = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '\r')
      text[length++] = text[at];
    else if (text[at + 1] != '\n')
      text[length++] = '\n';
  }
  text.resize(length);
  if (!text.ends_with('\n'))
    text += '\n';
}

/// Splits a line into characters, replacing those that would act on a terminal or are not UTF-8.
std::vector<std::string_view> printableCharacters(std::string_view line) {
  std::vector<std::string_view> characters;
  for (size_t at = 0, end = 0; at < line.size(); at = end) {
    for (end = at + 1; end < line.size() && !startsCharacter(line[end]);)
      ++end;
    const auto *first = reinterpret_cast<const llvm::UTF8 *>(line.data() + at);
    bool isControl = llvm::isASCII(line[at]) && !llvm::isPrint(line[at]) && line[at] != '\t';
    bool isValid = !isControl && llvm::isLegalUTF8String(&first, first + (end - at));
    characters.push_back(isValid ? line.substr(at, end - at) : "?");
  }
  return characters;
}

} // namespace

SourceFile::SourceFile(std::string name, std::string text)
    : path(std::move(name)), content(std::move(text)), lineStarts{0} {
  for (size_t at = content.find('\n'); at != std::string::npos; at = content.find('\n', at + 1))
    lineStarts.push_back(at + 1);
}

Result<SourceFile> SourceFile::decode(std::string name, std::string bytes) {
  auto refuse = [&](const std::string &message) {
    return Error(renderHeading(name, {1, 1}, Severity::Error, message));
  };
  if (bytes.size() > kMaxFileBytes)
    return refuse("the file is larger than the limit of " + std::to_string(kMaxFileBytes >> 20) +
                  " MiB");
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    return refuse("the file is in UTF-16, which Python does not read; save it as UTF-8");
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  bool isMarked = bytes.starts_with(kByteOrderMark);
  if (isMarked)
    bytes.erase(0, kByteOrderMark.size());
  normaliseLineEnds(bytes);
  if (std::string encoding = declaredEncoding(bytes); !encoding.empty() && !isMarked) {
    std::optional<std::string> text = convertToUtf8(bytes, encoding);
    if (!text || !text->ends_with('\n'))
      return refuse("cannot read the file in its declared encoding, '" + encoding + "'");
    bytes = std::move(*text);
  }

  SourceFile file(std::move(name), std::move(bytes));
  if (size_t at = file.content.find('\0'); at != std::string::npos)
    return file.errorAt(at, "the source contains a NUL byte");
  const auto *begin = reinterpret_cast<const llvm::UTF8 *>(file.content.data());
  if (const llvm::UTF8 *at = begin; !llvm::isLegalUTF8String(&at, begin + file.content.size()))
    return file.errorAt(at - begin, "this is not UTF-8; name the encoding on the first line, as in "
                                    "'# coding: latin-1'");
  return file;
}

Result<SourceFile> SourceFile::read(const std::string &path) {
  // The limit holds even for a pipe or a device, which have no size.
  auto bytes = std::make_unique_for_overwrite<char[]>(kMaxFileBytes + 1);
  std::ifstream file(path, std::ios::binary);
  if (!file || file.read(bytes.get(), kMaxFileBytes + 1).bad())
    return Error(path + ": error: cannot read the file: " + std::generic_category().message(errno));
  return decode(path, std::string(bytes.get(), file.gcount()));
}

Error SourceFile::errorAt(size_t offset, std::string_view message) const {
  auto next = std::upper_bound(lineStarts.begin(), lineStarts.end(), offset);
  auto column = std::count_if(content.data() + next[-1], content.data() + offset, startsCharacter);
  Position position{static_cast<uint32_t>(next - lineStarts.begin()),
                    static_cast<uint32_t>(column + 1)};
  return Error(render(position, Severity::Error, message));
}

std::string SourceFile::render(Position position, Severity severity,
                               std::string_view message) const {
  std::string out = renderHeading(path, position, severity, message);
  if (position.line == 0 || position.line >= lineStarts.size())
    return out;
  size_t start = lineStarts[position.line - 1];
  std::vector<std::string_view> characters = printableCharacters(
      std::string_view(content).substr(start, lineStarts[position.line] - 1 - start));

  constexpr size_t kWidth = 160;
  size_t caret = std::min<size_t>(std::max(position.column, 1U) - 1, characters.size());
  size_t first = characters.size() > kWidth && caret > kWidth / 2 ? caret - kWidth / 2 : 0;
  size_t last = std::min(characters.size(), first + kWidth);
  std::string number = std::to_string(position.line);
  std::string gutter(std::max<size_t>(number.size(), 5), ' ');
  std::string marks = first > 0 ? "   " : "";
  out += "\n" + gutter.substr(number.size()) + number + " | " + (first > 0 ? "..." : "");
  for (size_t at = first; at < last; ++at) {
    out += characters[at];
    if (at < caret)
      marks += characters[at] == "\t" ? '\t' : ' ';
  }
  return out + (last < characters.size() ? "..." : "") + "\n" + gutter + " | " + marks + "^";
}

std::string renderHeading(std::string_view file, Position position, Severity severity,
                          std::string_view message) {
  constexpr const char *kNames[] = {"error", "warning", "remark", "note"};
  std::string out(file);
  if (position.line != 0)
    out += ":" + std::to_string(position.line) + ":" + std::to_string(position.column);
  return out + ": " + kNames[static_cast<size_t>(severity)] + ": " + std::string(message);
}

} // namespace nereid::frontend
