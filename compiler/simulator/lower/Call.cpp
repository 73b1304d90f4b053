#include "compiler/simulator/lower/Call.h"

#include <charconv>

namespace nereid::simulator {

Register toRegister(Builder &b, const Value &value) {
  if (value.bits() == 0 || value.bits() > 64) {
    b.unsupported("an assembly operand of " + std::to_string(value.bits()) + " bits");
    return {Builder::kZero, 64};
  }
  return {regroup(b, value.rows, value.element.bits, value.bits())[0], value.bits(), value.exact};
}

Rows fromRegisters(Builder &b, const Call &call, std::span<const Register> registers) {
  Rows rows;
  for (size_t index = 0; index < call.results.size(); ++index)
    for (Row row : regroup(b, {registers[index].row}, registers[index].bits,
                           call.results[index].element.bits))
      rows.push_back(row);
  return rows;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    size_t end = std::min(text.find_first_of(separators), text.size());
    if (end != 0)
      parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

bool consumePrefix(std::string_view &text, std::string_view prefix) {
  bool found = text.starts_with(prefix);
  text.remove_prefix(found ? prefix.size() : 0);
  return found;
}

unsigned consumeNumber(std::string_view &text) {
  unsigned number = 0;
  const char *begin = std::to_address(text.begin());
  text.remove_prefix(std::from_chars(begin, begin + text.size(), number).ptr - begin);
  return number;
}

} // namespace nereid::simulator
