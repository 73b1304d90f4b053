#pragma once

#include "compiler/frontend/SourceModule.h"

#include <gtest/gtest.h>

namespace nereid::frontend {

inline constexpr const char *kImports = "import triton\nimport triton.language as tl\n";

struct Settings {
  std::string signature = "*fp32, i32";
  std::string target = "sm_90a";
  SourceOptions options;
};

/// The verified IR of the kernel `k` with its remarks after it, or else the error.
std::string lowerModule(const SourceModule &module, const Settings &settings = {},
                        bool withLocations = false);
std::string lowerSignature(const SourceModule &module, const Signature &signature);
/// `source` goes after `kImports`, in a file named `t.py`.
std::string lowerSource(const std::string &source, const Settings &settings = {});
/// `body` is unindented, and becomes that of `k(p, n)` from line 5 on.
std::string lowerBody(const std::string &body, const Settings &settings = {});
/// What `static_print` shows for `expression` once `globals` have run, or else the error.
std::string valueOf(const std::string &expression, const std::string &globals = "",
                    const Settings &settings = {});

size_t countOf(const std::string &text, const std::string &part);
std::string repeat(const std::string &text, size_t count);
testing::AssertionResult has(const std::string &text, const std::string &part);
inline testing::AssertionResult lowers(const std::string &text) { return has(text, "tile.kernel"); }

} // namespace nereid::frontend
