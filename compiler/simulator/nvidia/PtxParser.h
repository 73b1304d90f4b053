// The syntax of PTX inline assembly (PTX ISA, "Syntax").
#pragma once

#include "compiler/simulator/machine/Code.h"

namespace nereid::simulator::ptx {

struct Operand {
  enum class Kind : uint8_t {
    Register, ///< `value` is its number; the declared ones follow those of the call.
    Integer,
    Real,    ///< `value` holds a double.
    Single,  ///< `value` holds a float, written `0f3F800000`.
    Name,    ///< A label, a special register or the sink `_`.
    List,    ///< `{a, b}` or `a|b`.
    Address, ///< `[a + value]` or `[map, {x, y}]`.
  };

  Kind kind = Kind::Integer;
  bool negated = false;
  Word value = 0;
  std::string_view name;
  std::vector<Operand> items;
};

/// An instruction, or with no opcode a label.
struct Statement {
  std::string_view label;
  std::string_view opcode;
  std::optional<Operand> guard;
  std::vector<Operand> operands;
};

struct Template {
  std::vector<Statement> statements;
  std::vector<std::string_view> declaredTypes; ///< Such as `b32`, for each declared register.
};

/// The result points into `text`. An error says what was not understood.
Result<Template> parse(std::string_view text, unsigned operandCount);

} // namespace nereid::simulator::ptx
