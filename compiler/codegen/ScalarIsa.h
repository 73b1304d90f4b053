// What the code of `scalar/` needs from a vendor's instruction set.
#pragma once

#include "compiler/codegen/Isa.h"

namespace nereid::codegen {

/// The functions of a `float` that every chip approximates in one instruction.
enum class Approximation : uint8_t { Exp2, Log2, Reciprocal, Sqrt, Rsqrt };

struct Fp8Format {
  Fp8Encoding encoding;
  unsigned mantissa;
  int bias;
  float largest;

  bool isE4M3() const { return mantissa == 3; }
};

/// A method with a body here is optional. Where it gives null or nothing it has emitted nothing,
/// and the caller uses portable code. No method makes a basic block.
class ScalarIsa {
public:
  ScalarIsa(Builder &builder, const Target &target) : builder(builder), target(target) {}

  virtual llvm::Intrinsic::ID intrinsicFor(Approximation function) const = 0;
  /// The approximate sine or cosine of a `float` in radians.
  virtual llvm::Value *fastSine(llvm::Value *x, bool cosine) = 0;
  /// The natural or binary logarithm of a `float`, with a small relative error even near 1.
  virtual llvm::Value *preciseLog(llvm::Value *x, bool binary) { return nullptr; }
  /// As `emitDivision`.
  virtual llvm::Value *divide(llvm::Value *dividend, llvm::Value *divisor) { return nullptr; }

  /// Rounds two `float` values to nearest even as `half` or `bfloat`, packed into 32 bits.
  virtual llvm::Value *narrowPair(llvm::ArrayRef<llvm::Value *> pair, llvm::Type *to) {
    return nullptr;
  }
  /// `(word & mask) ^ flips` of an `i32`.
  virtual llvm::Value *maskAndFlip(llvm::Value *word, uint32_t mask, uint32_t flips) {
    return nullptr;
  }

  /// For the encoding `target.fp8`: gives `half` or `float` values, whichever is cheaper.
  virtual Scalars decodeFp8(llvm::ArrayRef<llvm::Value *> bytes, const Fp8Format &format) = 0;
  /// For the encoding `target.fp8`: rounds `float` values to nearest even, and saturates.
  virtual Scalars encodeFp8(llvm::ArrayRef<llvm::Value *> values, const Fp8Format &format) = 0;
  /// `Fp4Casts`: all elements of these bytes, of fp4 or OCP's fp8, as `bfloat`. Each is multiplied
  /// by `power`, a `float` that is a power of two or NaN.
  virtual Scalars decodeScaled(llvm::ArrayRef<llvm::Value *> bytes, MatrixFormat format,
                               llvm::Value *power) = 0;
  /// Whether `encodeFp8` takes `half` values too.
  virtual bool encodesHalves() const = 0;

  virtual llvm::SyncScope::ID syncScope(tile::Scope scope) = 0;
  /// As `emitAtomic`, in one predicated instruction. `kind` replaces the op's own, and is not
  /// `FMax`, `FMin`, `Load` or `Store`.
  virtual std::optional<Scalars> predicatedAtomic(tile::AtomicOp op, tile::AtomicKind kind,
                                                  llvm::Value *pointer,
                                                  llvm::ArrayRef<llvm::Value *> values,
                                                  llvm::Value *predicate) {
    return std::nullopt;
  }
  /// LLVM's `atomicrmw`, with whatever the back end needs around it. Gives the old value.
  virtual llvm::Value *readModifyWrite(llvm::AtomicRMWInst::BinOp operation, llvm::Value *pointer,
                                       llvm::Value *value, llvm::AtomicOrdering ordering,
                                       tile::Scope scope) = 0;

  /// This thread's reading for `tile.clock`.
  virtual llvm::Value *readClock() = 0;

  /// The width of the register that a constraint of inline assembly, such as `r`, gives to an
  /// operand of `operandBits`. Nothing if the chip has no such registers.
  virtual std::optional<unsigned> registerBits(llvm::StringRef constraint,
                                               unsigned operandBits) const = 0;

  Builder &builder;
  const Target &target;

protected:
  ~ScalarIsa() = default;
};

} // namespace nereid::codegen
