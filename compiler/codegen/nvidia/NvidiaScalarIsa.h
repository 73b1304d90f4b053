// Math, conversions and atomics in PTX.
#pragma once

#include "compiler/codegen/ScalarIsa.h"

namespace nereid::codegen {

class NvidiaScalarIsa final : public ScalarIsa {
public:
  using ScalarIsa::ScalarIsa;

  llvm::Intrinsic::ID intrinsicFor(Approximation function) const override;
  llvm::Value *fastSine(llvm::Value *x, bool cosine) override;
  llvm::Value *divide(llvm::Value *dividend, llvm::Value *divisor) override;
  llvm::Value *narrowPair(llvm::ArrayRef<llvm::Value *> pair, llvm::Type *to) override;
  llvm::Value *maskAndFlip(llvm::Value *word, uint32_t mask, uint32_t flips) override;
  Scalars decodeFp8(llvm::ArrayRef<llvm::Value *> bytes, const Fp8Format &format) override;
  Scalars encodeFp8(llvm::ArrayRef<llvm::Value *> values, const Fp8Format &format) override;
  Scalars decodeScaled(llvm::ArrayRef<llvm::Value *> bytes, MatrixFormat format,
                       llvm::Value *power) override;
  bool encodesHalves() const override { return true; }
  llvm::SyncScope::ID syncScope(tile::Scope scope) override;
  std::optional<Scalars> predicatedAtomic(tile::AtomicOp op, tile::AtomicKind kind,
                                          llvm::Value *pointer,
                                          llvm::ArrayRef<llvm::Value *> values,
                                          llvm::Value *predicate) override;
  llvm::Value *readModifyWrite(llvm::AtomicRMWInst::BinOp operation, llvm::Value *pointer,
                               llvm::Value *value, llvm::AtomicOrdering ordering,
                               tile::Scope scope) override;
  llvm::Value *readClock() override;
  std::optional<unsigned> registerBits(llvm::StringRef constraint,
                                       unsigned operandBits) const override;
};

} // namespace nereid::codegen
