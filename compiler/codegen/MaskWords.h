// Computes a mask on positions a word at a time, in place of an element at a time.
#pragma once

#include "compiler/codegen/Emitter.h"

namespace nereid::codegen {

/// The elements of a free tile of bools, as tests of the bits of a few words. Nothing if it is no
/// such mask, or if that would not pay on this target.
std::optional<Scalars> emitMaskByWords(Emitter &emitter, mlir::Value mask, const Layout &layout);

} // namespace nereid::codegen
