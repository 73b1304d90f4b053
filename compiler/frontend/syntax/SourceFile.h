// The text of one file, and messages that point into it.
#pragma once

#include "compiler/frontend/SourceModule.h"

namespace nereid::frontend {

/// Both count from 1, and columns count characters.
struct Position {
  uint32_t line = 0;
  uint32_t column = 0;

  bool operator==(const Position &) const = default;
};

class SourceFile {
public:
  /// Follows a byte order mark or a `coding:` line (PEP 263).
  static Result<SourceFile> decode(std::string name, std::string bytes);
  static Result<SourceFile> read(const std::string &path);

  const std::string &name() const { return path; }
  /// Valid UTF-8 with no NUL, in which every line ends in one `\n`.
  const std::string &text() const { return content; }

  /// The heading, the source line and a caret.
  std::string render(Position position, Severity severity, std::string_view message) const;

private:
  SourceFile(std::string name, std::string text);
  Error errorAt(size_t offset, std::string_view message) const;

  std::string path;
  std::string content;
  std::vector<uint32_t> lineStarts;
};

/// `file:line:col: error: message`
std::string renderHeading(std::string_view file, Position position, Severity severity,
                          std::string_view message);

inline bool startsCharacter(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) != 0x80; }

} // namespace nereid::frontend
