// Copies of the caller's memory, from before the autotuner's trials.
#pragma once

#include <nereid/device.h>

#include <span>
#include <vector>

namespace nereid::jit {

class Snapshot {
public:
  explicit Snapshot(const Stream &stream) : stream(stream) {}

  /// `isDeclared` says that the source names the buffer, in `restore_value` or `reset_to_zero`.
  Status add(std::span<std::byte> memory, bool isDeclared);
  Status restore(bool onlyDeclared) const;

private:
  struct Copy {
    void *origin;
    Memory saved;
    bool isDeclared;
  };
  const Stream &stream;
  std::vector<Copy> copies;
};

} // namespace nereid::jit
