// Moves the elements of a tile between threads.
#pragma once

#include "compiler/codegen/Emitter.h"

namespace nereid::codegen {

/// The elements that the lane differing in one bit of its number holds.
Scalars fromPartner(Emitter &emitter, llvm::ArrayRef<llvm::Value *> elements, unsigned laneBit);

Scalars choose(Emitter &emitter, llvm::Value *condition, llvm::ArrayRef<llvm::Value *> ifTrue,
               llvm::ArrayRef<llvm::Value *> ifFalse);

/// The elements whose index has a register bit clear, and those that have it set.
std::array<Scalars, 2> splitRegisters(llvm::ArrayRef<llvm::Value *> elements, const Layout &layout,
                                      unsigned bit);
/// The reverse; `layout` is the whole's.
Scalars joinRegisters(llvm::ArrayRef<llvm::Value *> clear, llvm::ArrayRef<llvm::Value *> set,
                      const Layout &layout, unsigned bit);

/// A change of layout by shuffles and selects. Each wave must already hold what it needs.
Scalars convertInWave(Emitter &emitter, Scalars elements, Layout from, const Layout &to);

/// A change of layout through the scratch memory of `op`, with one barrier for all the tiles.
Bundle convertThroughShared(Emitter &emitter, mlir::Operation *op, const Bundle &tiles,
                            mlir::TypeRange types, const Layout &from, const Layout &to);

} // namespace nereid::codegen
