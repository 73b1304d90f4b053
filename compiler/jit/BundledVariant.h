// One complete signature, compiled into the variant that a bundle holds.
#pragma once

#include "compiler/jit/Dispatcher.h"

namespace nereid::jit {

/// What a variant holds beside its code.
struct Extras {
  bool cubins = true; ///< If ptxas is installed.
  bool ir = false;
};

/// Its fallback included. No constant of the result is marked as tuned or as required.
Result<BundleVariant> compileVariant(Dispatcher &kernel, Request request, Extras extras);

} // namespace nereid::jit
