// The releases of Triton whose language the front end knows.
#pragma once

#include "runtime/KernelImage.h"

namespace nereid::frontend {

/// Where releases give one source two meanings, a module follows one of these.
struct TritonVersion {
  static constexpr unsigned kOldest = 6;
  static constexpr unsigned kNewest = 9;

  /// Takes `3.9`, `3.9.1` or `3.9.0+git1a2b`. Empty text stands for the oldest.
  static Result<TritonVersion> parse(std::string_view text);

  bool operator==(const TritonVersion &) const = default;

  unsigned minor = kOldest;
  std::string text = "3.6.0"; ///< As `triton.__version__`.
};

} // namespace nereid::frontend
