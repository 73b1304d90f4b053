// The operators of the language, shared by its syntax and its type rules.
#pragma once

#include <cstdint>
#include <string_view>

namespace nereid::frontend {

// clang-format off
enum class Operator : uint8_t {
  Add, Sub, Mul, Div, FloorDiv, Mod, Pow, MatMul, Shl, Shr, And, Or, Xor,
  Eq, Ne, Lt, Le, Gt, Ge, Is, IsNot, In, NotIn,
  Negate, Plus, Invert, Not,
};

constexpr std::string_view spellingOf(Operator op) {
  constexpr std::string_view kSpellings[] = {
    "+", "-", "*", "/", "//", "%", "**", "@", "<<", ">>", "&", "|", "^",
    "==", "!=", "<", "<=", ">", ">=", "is", "is not", "in", "not in",
    "-", "+", "~", "not",
  };
  return kSpellings[static_cast<size_t>(op)];
}
// clang-format on

constexpr bool isComparison(Operator op) { return op >= Operator::Eq && op <= Operator::Ge; }
constexpr bool isBitwise(Operator op) { return op >= Operator::Shl && op <= Operator::Xor; }
constexpr bool isDivision(Operator op) { return op >= Operator::Div && op <= Operator::Mod; }

} // namespace nereid::frontend
