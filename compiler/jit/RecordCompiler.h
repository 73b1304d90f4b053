// Compiles a record's kernels for a bundle.
#pragma once

#include "runtime/bundle/BundleFormat.h"

#include <nereid/bundle_builder.h>

namespace nereid::jit {

struct CompiledRecord {
  std::vector<BundleKernel> kernels;
  std::vector<std::string> notes;
  std::vector<std::string> files; ///< All that were read.
};

/// Each recorded variant gives itself and, unless only its recorded sizes may run, more general
/// ones.
Result<CompiledRecord> compileRecord(const BundleBuilder::RecordEntry &entry, bool withIr);

} // namespace nereid::jit
