// What the vendors' ways round the faults of their tools have in common.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace nereid::backend {

/// An `i32` zero that no tool knows to be one, made at the function's start when it is first asked
/// for.
class OpaqueZero {
public:
  using Maker = llvm::Value *(*)(llvm::IRBuilder<> &);

  OpaqueZero(llvm::Function &function, Maker make) : function(function), make(make) {}

  operator llvm::Value *();

private:
  llvm::Function &function;
  Maker make;
  llvm::Value *zero = nullptr;
};

/// Driver 580 crashes, and ptxas 13.1 gives up, on arithmetic with a pair of 16-bit floats of which
/// one is a variable and the other the constant -0. A half-precision `cumsum` starts from that.
/// LLVM 22's AMD back end builds such a pair with +0.
void hideNegativeZeros(llvm::Function &function, OpaqueZero &zero);

} // namespace nereid::backend
