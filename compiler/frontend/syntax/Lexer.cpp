#include "compiler/frontend/syntax/Lexer.h"

#include "compiler/frontend/Limits.h"
#include "compiler/frontend/syntax/Literals.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>

#include <algorithm>

namespace nereid::frontend {
namespace {

using Kind = Token::Kind;
using llvm::StringRef;

bool isKeyword(std::string_view word) {
  static constexpr std::string_view kSorted[] = {
      "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
      "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
      "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
      "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};
  return std::binary_search(std::begin(kSorted), std::end(kSorted), word);
}

bool isStringPrefix(StringRef word) {
  return word.size() <= 2 &&
         llvm::is_contained({"r", "u", "b", "f", "rb", "br", "rf", "fr"}, word.lower());
}

/// Spaces, quotes and signs that arrive with pasted text. Other non-ASCII characters make names.
bool isStrayPunctuation(uint32_t code) {
  constexpr std::pair<uint32_t, uint32_t> kRanges[] = {
      {0x80, 0xA9},     {0xAB, 0xB4},     {0xD7, 0xD7},     {0xF7, 0xF7},    {0x2000, 0x203E},
      {0x2190, 0x2BFF}, {0x3000, 0x3004}, {0xFEFF, 0xFF0F}, {0xFF1A, 0xFF20}};
  return llvm::any_of(kRanges,
                      [&](auto range) { return code >= range.first && code <= range.second; });
}

struct Quotes {
  StringRef delimiter;
  bool isRaw;
  Position start;
};

class Lexer {
public:
  Lexer(const SourceFile &file, llvm::BumpPtrAllocator &strings)
      : file(file), strings(strings), text(file.text()) {}

  Result<std::vector<Token>> run() {
    while (!error && at < text.size()) {
      if (lexIndentation())
        lexLogicalLine();
    }
    if (error)
      return *error;
    // What is missing at the end of the file is reported on its last line.
    Position last = tokens.empty() ? Position{1, 1} : tokens.back().position;
    tokens.insert(tokens.end(), indents.size() - 1, {Kind::Dedent, last, ""});
    tokens.push_back({Kind::End, last, ""});
    return std::move(tokens);
  }

private:
  char peek(size_t ahead = 0) const { return at + ahead < text.size() ? text[at + ahead] : '\0'; }
  bool startsWith(StringRef prefix) const { return text.substr(at).starts_with(prefix); }

  StringRef advance(size_t count = 1) {
    StringRef taken = text.substr(at, count);
    for (char c : taken) {
      if (c == '\n')
        position = {position.line + 1, 1};
      else if (startsCharacter(c))
        ++position.column;
    }
    at += taken.size();
    return taken;
  }

  void take(Kind kind, size_t length) {
    Position start = position;
    tokens.push_back({kind, start, advance(length)});
  }

  void fail(Position where, const std::string &message) {
    if (!error)
      error = Error(file.render(where, Severity::Error, message));
  }

  void skipComment() { advance(text.find('\n', at) - at); }

  /// Returns false, having consumed it, for a line with no code.
  bool lexIndentation() {
    // As in CPython, the order of two indents must not depend on the width of a tab.
    constexpr unsigned kTabStop = 8;
    std::pair<unsigned, unsigned> width;
    for (; peek() == ' ' || peek() == '\t' || peek() == '\f'; advance()) {
      width.first += peek() == '\t' ? kTabStop - width.first % kTabStop : 1;
      ++width.second;
      if (peek() == '\f')
        width = {};
    }
    if (peek() == '#' || peek() == '\n') {
      skipComment();
      advance();
      return false;
    }
    if (width.first > indents.back().first && width.second > indents.back().second) {
      indents.push_back(width);
      take(Kind::Indent, 0);
    }
    for (; width.first < indents.back().first; indents.pop_back())
      take(Kind::Dedent, 0);
    if (width.first != indents.back().first && width.second > indents.back().second)
      fail(position, "this line's indentation matches no enclosing block");
    else if (width != indents.back())
      fail(position, "the indentation mixes tabs and spaces inconsistently");
    return true;
  }

  void lexLogicalLine() {
    size_t first = tokens.size();
    while (skipSpace(), !error && peek() != '\n')
      lexToken();
    if (tokens.size() > first)
      take(Kind::Newline, 1);
    else
      advance();
  }

  void skipSpace() {
    while (!error) {
      char c = peek();
      if (c == ' ' || c == '\t' || c == '\f' || (c == '\n' && !brackets.empty()))
        advance();
      else if (c == '#')
        skipComment();
      else if (c == '\\' && peek(1) == '\n' && peek(2) != '\0')
        advance(2);
      else if (c == '\\')
        fail(position, peek(1) == '\n' ? "the file ends after a line continuation"
                                       : "nothing may follow a line continuation on its line");
      else if (c == '\0' && !brackets.empty())
        fail(brackets.back().position, "this '" + brackets.back().text.str() + "' is never closed");
      else
        return;
    }
  }

  void lexToken() {
    char c = peek();
    if (llvm::isAlpha(c) || c == '_' || !llvm::isASCII(c))
      lexWord();
    else if (llvm::isDigit(c) || (c == '.' && llvm::isDigit(peek(1))))
      lexNumber();
    else if (c == '\'' || c == '"')
      lexString(0);
    else
      lexSymbol();
  }

  void lexWord() {
    size_t length = 0;
    while (true) {
      char c = peek(length);
      if (llvm::isASCII(c) && !llvm::isAlnum(c) && c != '_')
        break;
      if (!llvm::isASCII(c) && startsCharacter(c)) {
        const llvm::UTF8 *bytes = text.bytes_begin() + at + length;
        llvm::UTF32 code = 0;
        llvm::convertUTF8Sequence(&bytes, text.bytes_end(), &code, llvm::strictConversion);
        if (isStrayPunctuation(code)) {
          advance(length);
          return fail(position, "unexpected character U+" + llvm::utohexstr(code, false, 4));
        }
      }
      ++length;
    }
    StringRef word = text.substr(at, length);
    if ((peek(length) == '\'' || peek(length) == '"') && isStringPrefix(word))
      return lexString(length);
    take(isKeyword(word) ? Kind::Symbol : Kind::Name, length);
  }

  void lexNumber() {
    bool isHex = peek() == '0' && llvm::toLower(peek(1)) == 'x';
    bool hasPoint = isHex;
    size_t length = 0;
    for (;; ++length) {
      char c = peek(length);
      bool isSign = (c == '-' || c == '+') && !isHex && llvm::toLower(peek(length - 1)) == 'e';
      bool isPoint = c == '.' && !std::exchange(hasPoint, true);
      if (!llvm::isAlnum(c) && c != '_' && !isSign && !isPoint)
        break;
      // Python allows a keyword straight after a number, as in `1if x else 2`.
      constexpr size_t kLongestKeyword = 8;
      if (llvm::isAlpha(c) &&
          isKeyword(text.substr(at + length, kLongestKeyword).take_while(llvm::isAlpha)) && !isHex)
        break;
    }
    if (parseNumber(text.substr(at, length)).kind == Number::Kind::Malformed)
      return fail(position, "this is not a valid number");
    take(Kind::Number, length);
  }

  void lexSymbol() {
    char c = peek();
    if (c == '(' || c == '[' || c == '{')
      return openBracket();
    if (c == ')' || c == ']' || c == '}')
      return closeBracket();
    if (!StringRef("+-*/%@&|^~<>=!.,:;").contains(c))
      return fail(position, "unexpected character " + quote({&c, 1}));
    bool isDoubled = peek(1) == c && StringRef("*/<>").contains(c);
    size_t length = isDoubled ? 2 : 1;
    if (startsWith("..."))
      length = 3;
    else if (startsWith("->") || (peek(length) == '=' && !StringRef(".,;~").contains(c)))
      ++length;
    take(Kind::Symbol, length);
  }

  void openBracket() {
    if (brackets.size() >= kMaxNesting || isStackLow())
      return fail(position, "brackets are nested more deeply than the limit of " +
                                std::to_string(kMaxNesting));
    take(Kind::Symbol, 1);
    brackets.push_back(tokens.back());
  }

  void closeBracket() {
    std::string close(1, peek());
    if (brackets.empty())
      return fail(position, "this '" + close + "' closes nothing");
    Token open = brackets.back();
    if (StringRef("([{").find(open.text) != StringRef(")]}").find(close))
      return fail(position, "this '" + close + "' does not match the '" + open.text.str() +
                                "' on line " + std::to_string(open.position.line));
    brackets.pop_back();
    take(Kind::Symbol, 1);
  }

  void lexString(size_t prefixLength) {
    Position start = position;
    StringRef prefix = advance(prefixLength);
    bool isTriple = peek(1) == peek() && peek(2) == peek();
    Quotes quotes{advance(isTriple ? 3 : 1), prefix.contains_insensitive('r'), start};
    if (prefix.contains_insensitive('f')) {
      tokens.push_back({Kind::FormatStart, start, ""});
      lexFormatted(quotes, /*inSpecifier=*/false);
      return take(Kind::FormatEnd, quotes.delimiter.size());
    }
    size_t first = at;
    while (continuesString(quotes))
      advance(peek() == '\\' ? 2 : 1);
    if (prefix.contains_insensitive('b'))
      tokens.push_back({Kind::Bytes, start, ""});
    else
      addPiece(text.slice(first, at), quotes);
    advance(quotes.delimiter.size());
  }

  bool continuesString(const Quotes &quotes) {
    if (peek() == '\0' || (peek() == '\n' && quotes.delimiter.size() == 1))
      fail(quotes.start, "this string is never closed");
    return !error && !(peek() == quotes.delimiter[0] && startsWith(quotes.delimiter));
  }

  void addPiece(StringRef piece, const Quotes &quotes) {
    if (!quotes.isRaw && piece.contains('\\')) {
      std::optional<std::string> resolved = unescape(piece);
      if (!resolved)
        return fail(quotes.start, "this string has a malformed escape");
      piece = StringRef(*resolved).copy(strings);
    }
    tokens.push_back({Kind::String, quotes.start, piece});
  }

  /// Stops before the closing quotes, or before the `}` that ends a format specifier.
  void lexFormatted(const Quotes &quotes, bool inSpecifier) {
    size_t first = at;
    while (continuesString(quotes) && !(inSpecifier && peek() == '}')) {
      char c = peek();
      if (!quotes.isRaw && startsWith("\\N{")) {
        advance(text.find_first_of("}\n", at) - at + 1);
      } else if (c != '{' && c != '}') {
        advance(c == '\\' && peek(1) != '{' && peek(1) != '}' ? 2 : 1);
      } else if (!inSpecifier && peek(1) == c) {
        addPiece(text.slice(first, at + 1), quotes);
        advance(2);
        first = at;
      } else if (c == '}') {
        fail(position, "a single '}' in an f-string must be doubled");
      } else {
        addPiece(text.slice(first, at), quotes);
        lexField(quotes);
        first = at;
      }
    }
    addPiece(text.slice(first, at), quotes);
  }

  void lexField(const Quotes &quotes) {
    openBracket();
    size_t depth = brackets.size();
    while (skipSpace(), !error && (brackets.size() > depth || (peek() != '}' && peek() != ':')))
      lexToken();
    if (!error && peek() == ':') {
      take(Kind::Symbol, 1);
      lexFormatted(quotes, /*inSpecifier=*/true);
    }
    if (peek() != '}')
      fail(position, "expected '}' in this f-string");
    if (!error)
      closeBracket();
  }

  const SourceFile &file;
  llvm::BumpPtrAllocator &strings;
  StringRef text;
  size_t at = 0;
  Position position{1, 1};
  std::vector<Token> tokens;
  std::vector<Token> brackets;
  /// The width of each open block, with tabs to the next stop and with tabs as one column.
  std::vector<std::pair<unsigned, unsigned>> indents{{0, 0}};
  std::optional<Error> error;
};

} // namespace

Result<std::vector<Token>> tokenize(const SourceFile &file, llvm::BumpPtrAllocator &strings) {
  return Lexer(file, strings).run();
}

} // namespace nereid::frontend
