#pragma once

#include <nereid/error.h>

#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>

namespace nereid {

inline Result<std::string> readFile(const std::string &path) {
  std::ifstream file(path, std::ios::binary);
  std::ostringstream bytes;
  // Copying nothing counts as a failure, so an empty file is not copied.
  if (file.peek() == EOF ? !file.is_open() || file.bad() : !(bytes << file.rdbuf()))
    return Error("cannot read '" + path + "': " + std::generic_category().message(errno));
  return std::move(bytes).str();
}

} // namespace nereid
