#include <nereid/scalar_type.h>

#include <iterator>

namespace nereid {
namespace {

struct Row {
  std::string_view name;
  unsigned bytes;
};

constexpr Row kRows[] = {{"u1", 1},      {"i8", 1},      {"i16", 2},  {"i32", 4},     {"i64", 8},
                         {"u8", 1},      {"u16", 2},     {"u32", 4},  {"u64", 8},     {"fp16", 2},
                         {"bf16", 2},    {"fp32", 4},    {"fp64", 8}, {"fp8e4nv", 1}, {"fp8e5", 1},
                         {"fp8e4b8", 1}, {"fp8e5b16", 1}};

} // namespace

unsigned sizeOf(ScalarType type) { return kRows[static_cast<size_t>(type)].bytes; }

std::string_view nameOf(ScalarType type) { return kRows[static_cast<size_t>(type)].name; }

std::optional<ScalarType> parseScalarType(std::string_view name) {
  if (name == "i1")
    return ScalarType::Bool;
  for (size_t i = 0; i < std::size(kRows); ++i)
    if (kRows[i].name == name)
      return static_cast<ScalarType>(i);
  return std::nullopt;
}

} // namespace nereid
