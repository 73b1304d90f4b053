// A signature as a person writes it, before its names have met the kernel's parameters.
#pragma once

#include "compiler/frontend/Signature.h"

namespace nereid::frontend {

/// `*fp16:16, i32, CAUSAL=True`: entries in order, and then entries by name.
struct WrittenSignature {
  std::vector<SignatureEntry> positional;
  std::vector<std::pair<std::string, SignatureEntry>> named;

  static Result<WrittenSignature> parse(std::string_view text);
};

} // namespace nereid::frontend
