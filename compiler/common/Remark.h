// What was or was not optimised at a place in the source.
#pragma once

#include <cstdint>
#include <string>

namespace nereid {

struct Remark {
  enum class Kind : uint8_t { Applied, Missed, Warning };
  Kind kind;
  std::string file;
  unsigned line = 0;
  unsigned column = 0;
  std::string message;
};

} // namespace nereid
