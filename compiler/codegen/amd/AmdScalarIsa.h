// Math, conversions and atomics in AMDGCN.
#pragma once

#include "compiler/codegen/ScalarIsa.h"

namespace nereid::codegen {

class AmdScalarIsa final : public ScalarIsa {
public:
  using ScalarIsa::ScalarIsa;

  llvm::Intrinsic::ID intrinsicFor(Approximation function) const override;
  llvm::Value *fastSine(llvm::Value *x, bool cosine) override;
  llvm::Value *preciseLog(llvm::Value *x, bool binary) override;
  llvm::Value *narrowPair(llvm::ArrayRef<llvm::Value *> pair, llvm::Type *to) override;
  Scalars decodeFp8(llvm::ArrayRef<llvm::Value *> bytes, const Fp8Format &format) override;
  Scalars encodeFp8(llvm::ArrayRef<llvm::Value *> values, const Fp8Format &format) override;
  Scalars decodeScaled(llvm::ArrayRef<llvm::Value *> bytes, MatrixFormat format,
                       llvm::Value *power) override;
  bool encodesHalves() const override { return false; }
  llvm::SyncScope::ID syncScope(tile::Scope scope) override;
  llvm::Value *readModifyWrite(llvm::AtomicRMWInst::BinOp operation, llvm::Value *pointer,
                               llvm::Value *value, llvm::AtomicOrdering ordering,
                               tile::Scope scope) override;
  llvm::Value *readClock() override;
  std::optional<unsigned> registerBits(llvm::StringRef constraint,
                                       unsigned operandBits) const override;
};

} // namespace nereid::codegen
