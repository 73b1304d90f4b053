#include "compiler/simulator/nvidia/PtxParser.h"

#include "compiler/simulator/lower/Call.h"

#include <cctype>
#include <charconv>
#include <map>

namespace nereid::simulator::ptx {
namespace {

constexpr unsigned kMaxNesting = 64;
constexpr unsigned kMaxRegisters = 1U << 16;

bool isWordCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '.' || c == '%' ||
         c == '$';
}

template <class T, class... Base>
bool parseWhole(std::string_view text, T &value, Base... base) {
  const char *begin = std::to_address(text.begin()), *end = begin + text.size();
  std::from_chars_result result = std::from_chars(begin, end, value, base...);
  return result.ec == std::errc() && result.ptr == end;
}

class Parser {
public:
  Parser(std::string_view text, unsigned operandCount) : rest(text), operandCount(operandCount) {}

  Result<Template> run() {
    for (skipSpace(); !rest.empty() && !failed; skipSpace())
      parseItem();
    if (failed)
      return Error("the PTX at '" + std::string(rest.substr(0, rest.find_first_of(";\n"))) + "'");
    return std::move(result);
  }

private:
  void skipSpace() {
    auto skipPast = [&](std::string_view end) {
      size_t found = rest.find(end);
      rest.remove_prefix(found == std::string_view::npos ? rest.size() : found + end.size());
    };
    while (!rest.empty()) {
      if (consumePrefix(rest, "/*"))
        skipPast("*/");
      else if (rest.starts_with("//"))
        skipPast("\n");
      else if (std::isspace(static_cast<unsigned char>(rest[0])))
        rest.remove_prefix(1);
      else
        return;
    }
  }

  bool accept(std::string_view token) {
    skipSpace();
    return !failed && consumePrefix(rest, token);
  }

  void expect(std::string_view token) { failed |= !accept(token); }

  /// Takes in the `::` of a qualifier, an exponent's sign, and LLVM's `${...}`.
  std::string_view word() {
    skipSpace();
    size_t size = 0;
    while (size < rest.size()) {
      std::string_view ahead = rest.substr(size);
      bool inExponent = size > 1 && (ahead[0] == '-' || ahead[0] == '+') &&
                        rest.find_first_not_of("0123456789.") == size - 1 &&
                        (rest[size - 1] | 0x20) == 'e';
      if (ahead.starts_with("${") && ahead.find('}') != std::string_view::npos)
        size += ahead.find('}') + 1;
      else if (ahead.starts_with("::"))
        size += 2;
      else if (isWordCharacter(ahead[0]) || inExponent)
        ++size;
      else
        break;
    }
    failed |= size == 0;
    std::string_view text = rest.substr(0, size);
    rest.remove_prefix(size);
    return text;
  }

  // item: '{' | '}' | ';' | declaration | label ':' | ['@' operand] opcode operands ';'
  void parseItem() {
    if (accept("{")) {
      scopes.emplace_back();
    } else if (scopes.size() > 1 && accept("}")) {
      scopes.pop_back();
    } else if (accept(".reg")) {
      parseDeclaration();
    } else if (!accept(";")) {
      Statement statement;
      if (accept("@"))
        statement.guard = parseTerm(0);
      std::string_view first = word();
      (accept(":") ? statement.label : statement.opcode) = first;
      if (!statement.opcode.empty() && !accept(";")) {
        statement.operands = parseList(0);
        expect(";");
      }
      if (rest.starts_with(" /*") || rest.starts_with("/*"))
        skipSpace();
      result.statements.push_back(std::move(statement));
    }
  }

  // declaration: '.reg' type name ['<' count '>'] {',' ...} ';'
  void parseDeclaration() {
    std::string_view type = word();
    failed |= !consumePrefix(type, ".");
    auto declare = [&](const std::string &name) {
      scopes.back()[name] = operandCount + result.declaredTypes.size();
      result.declaredTypes.push_back(type);
      failed |= result.declaredTypes.size() > kMaxRegisters;
    };
    do {
      std::string name(word());
      if (!accept("<")) {
        declare(name);
        continue;
      }
      for (unsigned index = 0, count = consumeNumber(rest); index < count && !failed; ++index)
        declare(name + std::to_string(index));
      expect(">");
    } while (accept(","));
    expect(";");
  }

  std::vector<Operand> parseList(unsigned depth) {
    std::vector<Operand> items;
    failed |= depth > kMaxNesting;
    while (!failed && (items.empty() || accept(","))) {
      items.push_back(parseTerm(depth));
      if (accept("|"))
        items.back() = {.kind = Operand::Kind::List, .items = {items.back(), parseTerm(depth)}};
    }
    return items;
  }

  // term: '{' list '}' | '[' list ['+' number] ']' | ['!'] name | ['-'] number
  Operand parseTerm(unsigned depth) {
    Operand operand;
    if (accept("{")) {
      operand = {.kind = Operand::Kind::List, .items = parseList(depth + 1)};
      expect("}");
    } else if (accept("[")) {
      operand = {.kind = Operand::Kind::Address, .items = parseList(depth + 1)};
      if (accept("+") || rest.starts_with('-'))
        operand.value = parseNumber().value;
      expect("]");
    } else if (rest.starts_with('-') ||
               (!rest.empty() && std::isdigit(static_cast<unsigned char>(rest[0])))) {
      operand = parseNumber();
    } else {
      bool negated = accept("!");
      operand = resolve(word());
      operand.negated = negated;
    }
    return operand;
  }

  Operand parseNumber() {
    bool negative = accept("-");
    std::string_view text = word();
    Operand number;
    char radix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
    if (radix == 'f' || radix == 'd') {
      number.kind = radix == 'f' ? Operand::Kind::Single : Operand::Kind::Real;
      failed |= !parseWhole(text.substr(2), number.value, 16);
      number.value ^= Word{negative} << (radix == 'f' ? 31 : 63);
    } else if (radix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
      double real = 0;
      failed |= !parseWhole(text, real);
      number = {Operand::Kind::Real, false, std::bit_cast<Word>(negative ? -real : real)};
    } else {
      text.remove_suffix(text.ends_with('U') ? 1 : 0);
      int base = radix == 'x' ? 16 : radix == 'b' ? 2 : text.starts_with('0') ? 8 : 10;
      failed |= !parseWhole(text.substr(base == 16 || base == 2 ? 2 : 0), number.value, base);
      number.value = negative ? -number.value : number.value;
    }
    return number;
  }

  Operand resolve(std::string_view name) {
    std::string_view digits = name;
    if ((consumePrefix(digits, "${") || consumePrefix(digits, "$")) && !digits.empty() &&
        std::isdigit(static_cast<unsigned char>(digits[0]))) {
      unsigned number = consumeNumber(digits);
      failed |= number >= operandCount;
      return {Operand::Kind::Register, false, number};
    }
    for (size_t scope = scopes.size(); scope-- > 0;)
      if (auto found = scopes[scope].find(name); found != scopes[scope].end())
        return {Operand::Kind::Register, false, found->second};
    return {Operand::Kind::Name, false, 0, name};
  }

  std::string_view rest;
  unsigned operandCount;
  std::vector<std::map<std::string, unsigned, std::less<>>> scopes{1};
  Template result;
  bool failed = false;
};

} // namespace

Result<Template> parse(std::string_view text, unsigned operandCount) {
  return Parser(text, operandCount).run();
}

} // namespace nereid::simulator::ptx
