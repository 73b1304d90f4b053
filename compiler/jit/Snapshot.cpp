#include "compiler/jit/Snapshot.h"

namespace nereid::jit {

Status Snapshot::add(std::span<std::byte> memory, bool isDeclared) {
  if (memory.empty())
    return {};
  Result<Memory> copy = Memory::allocate(stream.device(), memory.size());
  if (!copy)
    return copy.error();
  copies.push_back({memory.data(), std::move(*copy), isDeclared});
  return stream.copy(copies.back().saved.data(), memory.data(), memory.size());
}

Status Snapshot::restore(bool onlyDeclared) const {
  for (const auto &[origin, saved, isDeclared] : copies)
    if (isDeclared || !onlyDeclared)
      if (Status status = stream.copy(origin, saved.data(), saved.size()); !status)
        return status;
  return {};
}

} // namespace nereid::jit
