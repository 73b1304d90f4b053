#include "compiler/tools/nereid/Depfile.h"

namespace nereid::cli {
namespace {

/// What Make takes for syntax on one side of a rule, and which of it no backslash can disarm.
struct Side {
  std::string_view escaped, impossible;
};
constexpr Side kTarget{" #:;%*?", "\n\r\t="};
constexpr Side kInput{" #:;|\t", "\n\r"};

Result<std::string> spell(const std::string &path, const Side &side) {
  // Make reads `a(b)` as a member of an archive.
  if (path.find_first_of(side.impossible) != std::string::npos || path.ends_with('\\') ||
      path.ends_with(')'))
    return Error("a depfile cannot name '" + path + "'");
  std::string text;
  size_t backslashes = 0;
  for (char c : path) {
    if (side.escaped.find(c) != std::string_view::npos) {
      // Make looks for a semicolon twice, and halves the backslashes each time.
      size_t needed = c == ';' ? 4 * backslashes + 3 : 2 * backslashes + 1;
      text.append(needed - backslashes, '\\');
    }
    text.append(c == '$' ? 2 : 1, c);
    backslashes = c == '\\' ? backslashes + 1 : 0;
  }
  return text;
}

} // namespace

Result<std::string> formatDepfile(const std::string &target, std::span<const std::string> inputs) {
  Result<std::string> text = spell(target, kTarget);
  if (!text)
    return text;
  *text += ":";
  // An equals sign in the first word would make the rule an assignment.
  if (!inputs.empty() && inputs.front().find('=') != std::string::npos)
    *text += " /dev/null";
  for (const std::string &input : inputs) {
    Result<std::string> word = spell(input, kInput);
    if (!word)
      return word;
    *text += " \\\n  " + *word;
  }
  return *text + "\n";
}

} // namespace nereid::cli
