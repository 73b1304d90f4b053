#include "compiler/frontend/Signature.h"

#include "compiler/frontend/Limits.h"
#include "compiler/frontend/WrittenSignature.h"
#include "compiler/frontend/syntax/Literals.h"
#include "compiler/frontend/typing/DType.h"

#include <llvm/ADT/StringExtras.h>

#include <bit>
#include <cmath>

namespace nereid::frontend {
namespace {

using Kind = SignatureEntry::Kind;

class SignatureReader {
public:
  explicit SignatureReader(std::string_view text) : whole(text), rest(text) {}

  Result<WrittenSignature> read() {
    WrittenSignature signature;
    forEachItem("", [&] {
      if (llvm::StringRef name = readName(); !name.empty())
        signature.named.emplace_back(name, readEntry(0));
      else if (signature.named.empty())
        signature.positional.push_back(readEntry(0));
      else
        fail("expected NAME=ENTRY, since an earlier entry has a name,");
    });
    if (problem.empty())
      return signature;
    constexpr size_t kShown = 24;
    llvm::StringRef found =
        whole.substr(problemAt, kShown).take_until([](char c) { return c == ','; });
    return Error("invalid signature: " + problem + " at character " +
                 std::to_string(problemAt + 1) + (found.empty() ? "" : ", near " + quote(found)));
  }

private:
  bool accept(llvm::StringRef text) {
    rest = rest.ltrim();
    return rest.consume_front(text);
  }

  SignatureEntry fail(std::string message) {
    if (problem.empty()) {
      problem = std::move(message);
      problemAt = tokenAt;
    }
    return {};
  }

  void startToken() {
    rest = rest.ltrim();
    tokenAt = whole.size() - rest.size();
  }

  llvm::StringRef readWord() {
    startToken();
    size_t length = 0;
    for (; length < rest.size(); ++length) {
      char c = rest[length];
      bool isExponentSign = (c == '-' || c == '+') && length > 0 &&
                            llvm::toLower(rest[length - 1]) == 'e' && !llvm::isAlpha(rest[0]);
      if (!llvm::isAlnum(c) && llvm::isASCII(c) && c != '_' && c != '.' && !isExponentSign)
        break;
    }
    llvm::StringRef word = rest.take_front(length);
    rest = rest.drop_front(length);
    return word;
  }

  /// Takes `NAME=`, or else nothing.
  llvm::StringRef readName() {
    llvm::StringRef start = rest, word = readWord();
    if (!word.empty() && accept("="))
      return word;
    rest = start;
    return "";
  }

  /// Items up to `close`, or to the end of the text if that is empty.
  void forEachItem(llvm::StringRef close, llvm::function_ref<void()> readItem) {
    auto atEnd = [&] { return close.empty() ? rest.ltrim().empty() : accept(close); };
    while (problem.empty() && !atEnd()) {
      readItem();
      if (accept(","))
        continue;
      startToken();
      if (!atEnd())
        fail(close.empty() ? "expected ','" : "expected ',' or '" + close.str() + "'");
      break;
    }
  }

  std::vector<SignatureEntry> readList(llvm::StringRef close, unsigned depth) {
    std::vector<SignatureEntry> entries;
    forEachItem(close, [&] { entries.push_back(readEntry(depth)); });
    return entries;
  }

  SignatureEntry readEntry(unsigned depth) {
    startToken();
    if (depth > kMaxNesting || isStackLow())
      return fail("tuples are nested too deeply");
    if (accept("("))
      return SignatureEntry::ofTuple(readList(")", depth + 1));
    if (accept("["))
      return SignatureEntry::ofTuple(readList("]", depth + 1));
    if (rest.starts_with("'") || rest.starts_with("\""))
      return readString();
    if (accept("*"))
      return readPointer();
    bool isNegative = accept("-");
    bool hasSign = isNegative || accept("+");
    llvm::StringRef word = readWord();
    if (word.empty())
      return fail("expected a type or a constant");
    if (hasSign || llvm::isDigit(word[0]) || word[0] == '.' || word == "inf" || word == "nan")
      return numberOf(word, isNegative);
    if (word == "tensordesc")
      return readDescriptor(depth);
    if (std::optional<ScalarType> type = parseScalarType(word))
      return readSuffix(SignatureEntry::scalar(*type));
    return constantOf(word);
  }

  SignatureEntry constantOf(llvm::StringRef word) {
    if (word == "None")
      return {};
    if (word == "True" || word == "False")
      return SignatureEntry::ofBool(word == "True");
    if (word.consume_front("tl.") || word.consume_front("triton.language.")) {
      std::optional<ScalarType> type = parseLanguageName(word);
      return type ? SignatureEntry::ofDType(*type) : fail("expected a dtype such as tl.float16");
    }
    if (accept(":"))
      return fail("expected a type such as i32 before ':'");
    return SignatureEntry::ofFunction(word.str());
  }

  SignatureEntry numberOf(llvm::StringRef word, bool isNegative) {
    if (word == "nan")
      return SignatureEntry::ofFloat(NAN);
    Number number = word == "inf" ? Number{Number::Kind::Float, 0, INFINITY} : parseNumber(word);
    if (number.kind == Number::Kind::Int)
      return SignatureEntry::ofInt(isNegative ? -number.integer : number.integer);
    if (number.kind == Number::Kind::Float)
      return SignatureEntry::ofFloat(isNegative ? -number.real : number.real);
    return fail(number.kind == Number::Kind::TooLarge ? "the integer does not fit in 128 bits"
                                                      : "expected a number");
  }

  SignatureEntry readString() {
    size_t end = 1;
    while (end < rest.size() && rest[end] != rest[0])
      end += rest[end] == '\\' ? 2 : 1;
    if (end >= rest.size())
      return fail("the string is not closed");
    std::optional<std::string> text = unescape(rest.slice(1, end));
    rest = rest.drop_front(end + 1);
    return text ? SignatureEntry::ofString(*text) : fail("the string has a malformed escape");
  }

  SignatureEntry readPointer() {
    llvm::StringRef word = readWord();
    word.consume_front("k"); // Triton's mark of a pointer to const.
    std::optional<ScalarType> type = parseScalarType(word);
    if (!type)
      return fail("expected an element type such as fp16, bf16, fp32, i32 or u8 after '*'");
    return readSuffix(SignatureEntry::pointer(*type));
  }

  SignatureEntry readSuffix(SignatureEntry entry) {
    if (!accept(":"))
      return entry;
    constexpr uint32_t kLargest = 1U << 30;
    if (readWord().getAsInteger(10, entry.divisor) || !std::has_single_bit(entry.divisor) ||
        entry.divisor > kLargest)
      return fail("expected a power of two after ':'");
    if (entry.kind == Kind::Pointer)
      return entry;
    if (isFloat(entry.type))
      return fail("only an integer or a pointer takes ':'");
    return entry.divisor == 1 ? SignatureEntry::one(entry.type) : entry;
  }

  SignatureEntry readDescriptor(unsigned depth) {
    const char *expected = "expected a descriptor such as tensordesc<fp16[64, 32]>";
    std::optional<ScalarType> type = accept("<") ? parseScalarType(readWord()) : std::nullopt;
    if (!type || !accept("["))
      return fail(expected);
    SignatureEntry entry{.kind = Kind::Descriptor, .type = *type};
    for (const SignatureEntry &side : readList("]", depth + 1)) {
      if (side.kind != Kind::Int || side.integer < 1 || side.integer > kMaxTileElements)
        return fail(expected);
      entry.shape.push_back(static_cast<int64_t>(side.integer));
    }
    return !entry.shape.empty() && accept(">") ? entry : fail(expected);
  }

  llvm::StringRef whole;
  llvm::StringRef rest;
  size_t tokenAt = 0;
  std::string problem;
  size_t problemAt = 0;
};

std::string joinEntries(const std::vector<SignatureEntry> &entries) {
  return llvm::join(llvm::map_range(entries, [](const auto &entry) { return entry.str(); }), ", ");
}

} // namespace

SignatureEntry SignatureEntry::ofBool(bool value) { return {.kind = Kind::Bool, .integer = value}; }
SignatureEntry SignatureEntry::ofInt(WideInt value) {
  return {.kind = Kind::Int, .integer = value};
}
SignatureEntry SignatureEntry::ofFloat(double value) {
  return {.kind = Kind::Float, .real = value};
}
SignatureEntry SignatureEntry::ofDType(ScalarType type) { return {Kind::DType, type}; }
SignatureEntry SignatureEntry::one(ScalarType type) { return {Kind::One, type}; }

SignatureEntry SignatureEntry::ofString(std::string value) {
  return {.kind = Kind::String, .text = std::move(value)};
}

SignatureEntry SignatureEntry::ofFunction(std::string name,
                                          std::shared_ptr<const SourceModule> module) {
  return {.kind = Kind::Function, .text = std::move(name), .module = std::move(module)};
}

SignatureEntry SignatureEntry::ofTuple(std::vector<SignatureEntry> elements) {
  return {.kind = Kind::Tuple, .elements = std::move(elements)};
}

SignatureEntry SignatureEntry::scalar(ScalarType type, uint32_t divisor) {
  return {Kind::Scalar, type, divisor};
}

SignatureEntry SignatureEntry::pointer(ScalarType type, uint32_t divisor) {
  return {Kind::Pointer, type, divisor};
}

Result<SignatureEntry> SignatureEntry::parse(std::string_view text) {
  Result<Signature> signature = Signature::parse(text);
  if (!signature)
    return signature.error();
  if (signature->entries.size() != 1)
    return Error("expected one type or constant, got " + quote(text));
  return std::move(signature->entries.front());
}

std::string SignatureEntry::str() const {
  std::string name(nameOf(type));
  std::string suffix = divisor > 1 ? ":" + std::to_string(divisor) : "";
  switch (kind) {
  case Kind::None:
    return "None";
  case Kind::Bool:
    return integer != 0 ? "True" : "False";
  case Kind::Int:
    return formatInt(integer);
  case Kind::Float:
    return formatFloat(real);
  case Kind::String:
    return quote(text);
  case Kind::DType:
    return "tl." + std::string(languageName(type));
  case Kind::Function:
    return text;
  case Kind::Tuple:
    return "(" + joinEntries(elements) + (elements.size() == 1 ? ",)" : ")");
  case Kind::Scalar:
    return name + suffix;
  case Kind::Pointer:
    return "*" + name + suffix;
  case Kind::One:
    return name + ":1";
  case Kind::Descriptor:
    break;
  }
  return "tensordesc<" + name + formatShape(shape) + ">";
}

bool SignatureEntry::isConstant() const {
  if (kind == Kind::Tuple)
    return llvm::all_of(elements, [](const auto &element) { return element.isConstant(); });
  return kind < Kind::Tuple;
}

bool SignatureEntry::operator==(const SignatureEntry &other) const {
  bool sameReal = std::bit_cast<uint64_t>(real) == std::bit_cast<uint64_t>(other.real) ||
                  (std::isnan(real) && std::isnan(other.real));
  return kind == other.kind && type == other.type && divisor == other.divisor &&
         integer == other.integer && sameReal && text == other.text && module == other.module &&
         elements == other.elements && shape == other.shape;
}

Result<WrittenSignature> WrittenSignature::parse(std::string_view text) {
  return SignatureReader(text).read();
}

Result<Signature> Signature::parse(std::string_view text) {
  Result<WrittenSignature> written = WrittenSignature::parse(text);
  if (!written)
    return written.error();
  if (!written->named.empty())
    return Error("expected no names here, got " + quote(written->named.front().first));
  return Signature{std::move(written->positional)};
}

std::string Signature::str() const { return joinEntries(entries); }

} // namespace nereid::frontend
