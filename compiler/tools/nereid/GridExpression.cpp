#include "compiler/tools/nereid/GridExpression.h"

#include "compiler/tools/nereid/CommandLine.h"
#include "compiler/tools/nereid/Text.h"

namespace nereid::cli {
namespace {

constexpr int kMaxNesting = 64;

/// After its first failure it goes on with any values, and the result means nothing.
class Evaluator {
public:
  Evaluator(std::string_view text, const Bindings &bindings) : rest(text), bindings(bindings) {}

  Result<int64_t> evaluate() {
    int64_t value = sum(0);
    require(trim(rest).empty(), concat("unexpected '", trim(rest), "'"));
    if (!failure.empty())
      return Error(failure);
    return value;
  }

private:
  bool require(bool condition, const std::string &complaint) {
    if (!condition && failure.empty())
      failure = complaint;
    return condition;
  }

  bool take(std::string_view token) {
    rest = trim(rest);
    bool found = rest.starts_with(token);
    rest.remove_prefix(found ? token.size() : 0);
    return found;
  }

  void expect(std::string_view token) { require(take(token), concat("expected '", token, "'")); }

  int64_t divide(int64_t dividend, int64_t divisor, bool roundUp) {
    if (!require(dividend >= 0 && divisor > 0, "it divides a negative number, or by one below 1"))
      return 0;
    return dividend / divisor + (roundUp && dividend % divisor != 0);
  }

  int64_t sum(int depth) {
    int64_t value = product(depth);
    for (bool isSum = false; (isSum = take("+")) || take("-");)
      require(isSum ? !__builtin_add_overflow(value, product(depth), &value)
                    : !__builtin_sub_overflow(value, product(depth), &value),
              "it overflows");
    return value;
  }

  int64_t product(int depth) {
    int64_t value = atom(depth);
    for (bool isProduct = false; (isProduct = take("*")) || take("//");)
      if (isProduct)
        require(!__builtin_mul_overflow(value, atom(depth), &value), "it overflows");
      else
        value = divide(value, atom(depth), false);
    return value;
  }

  int64_t atom(int depth) {
    if (!require(depth < kMaxNesting, "it is nested too deeply"))
      return 0;
    if (take("(")) {
      int64_t value = sum(depth + 1);
      expect(")");
      return value;
    }
    std::string_view word = rest.substr(0, rest.find_first_of("+-*/(), "));
    rest.remove_prefix(word.size());
    if (std::optional<int64_t> number = parseNumber<int64_t>(word))
      return *number;
    if ((word == "cdiv" || word == "min" || word == "max") && take("(")) {
      int64_t first = sum(depth + 1);
      expect(",");
      int64_t second = sum(depth + 1);
      expect(")");
      return word == "cdiv"  ? divide(first, second, true)
             : word == "min" ? std::min(first, second)
                             : std::max(first, second);
    }
    Argument value = bindings[word];
    require(!word.empty(), "expected a size");
    require(value.kind() == Argument::Kind::Integer,
            concat("'", word, "' is neither a size nor an integer parameter"));
    return value.integer();
  }

  std::string_view rest;
  const Bindings &bindings;
  std::string failure;
};

} // namespace

Result<Grid> evaluateGrid(std::string_view text, const Bindings &bindings) {
  std::vector<std::string> parts = splitList(text);
  if (parts.empty() || parts.size() > 3)
    return Error(concat("the grid '", text, "' must have one to three sides"));
  int64_t sides[] = {1, 1, 1};
  for (size_t axis = 0; axis < parts.size(); ++axis) {
    Result<int64_t> side = Evaluator(parts[axis], bindings).evaluate();
    if (!side)
      return Error(concat("in the grid '", text, "': ", side.error().message()));
    sides[axis] = *side;
  }
  return Grid(sides[0], sides[1], sides[2]);
}

} // namespace nereid::cli
