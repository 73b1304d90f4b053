#include "compiler/codegen/amd/AmdScalarIsa.h"

#include "compiler/codegen/scalar/Microscaling.h"
#include "compiler/codegen/scalar/Packing.h"

#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/PatternMatch.h>

#include <cmath>
#include <numbers>

namespace nereid::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;
using llvm::ArrayRef;
using llvm::Value;

/// Whether a float comes from arithmetic, which never gives a signalling NaN.
bool isQuiet(Value *x) {
  using namespace llvm::PatternMatch;
  while (auto *element = llvm::dyn_cast<llvm::ExtractElementInst>(x))
    x = element->getVectorOperand();
  return llvm::isa<llvm::BinaryOperator, llvm::SIToFPInst, llvm::UIToFPInst>(x) ||
         match(x, m_Intrinsic<intrinsic::amdgcn_exp2>());
}

/// Rounds two floats to bfloat16 with packed integer instructions; LLVM's own sequence is half as
/// long again. The upper halves go up by one if the lower, with the parity ORed in, is past half.
Value *roundPairToBfloat(Builder &builder, ArrayRef<Value *> pair) {
  Scalars words;
  for (Value *x : pair) {
    // The upper half of a signalling NaN may be that of an infinity.
    if (!isQuiet(x))
      x = builder.CreateSelect(builder.CreateFCmpUNO(x, x),
                               llvm::ConstantFP::get(x->getType(), NAN), x);
    words.push_back(builder.CreateBitCast(x, builder.getInt32Ty()));
  }
  auto *halves = llvm::FixedVectorType::get(builder.getInt16Ty(), 2);
  auto pick = [&](uint32_t bytes) {
    return builder.CreateIntrinsic(intrinsic::amdgcn_perm,
                                   {words[1], words[0], builder.getInt32(bytes)});
  };
  auto apply = [&](intrinsic::ID id, Value *lhs, Value *rhs) {
    return builder.CreateBinaryIntrinsic(id, builder.CreateBitCast(lhs, halves),
                                         builder.CreateBitCast(rhs, halves));
  };
  Value *upper = pick(0x07060302);
  Value *parity = builder.CreateAnd(upper, 0x00010001);
  Value *lower = builder.CreateOr(parity, pick(0x05040100));
  Value *carry =
      builder.CreateLShr(apply(intrinsic::usub_sat, lower, builder.getInt32(0x00010001)), 15);
  // Only the NaNs 0xffff and 0x7fff could overflow; the saturation and the maximum keep them.
  return apply(intrinsic::smax, apply(intrinsic::uadd_sat, upper, carry), upper);
}

/// Keeps a NaN.
Value *clampMagnitude(Builder &builder, Value *x, float largest) {
  Value *raised = builder.CreateMaxNum(x, llvm::ConstantFP::get(x->getType(), -largest));
  Value *inRange = builder.CreateMinNum(raised, llvm::ConstantFP::get(x->getType(), largest));
  return builder.CreateSelect(builder.CreateFCmpUNO(x, x), x, inRange);
}

} // namespace

intrinsic::ID AmdScalarIsa::intrinsicFor(Approximation function) const {
  switch (function) {
  case Approximation::Exp2:
    return intrinsic::amdgcn_exp2;
  case Approximation::Log2:
    return intrinsic::amdgcn_log;
  case Approximation::Reciprocal:
    return intrinsic::amdgcn_rcp;
  case Approximation::Sqrt:
    return intrinsic::amdgcn_sqrt;
  case Approximation::Rsqrt:
    return intrinsic::amdgcn_rsq;
  }
  llvm_unreachable("no such approximation");
}

/// The instructions count in turns, and take at most 256 of them.
Value *AmdScalarIsa::fastSine(Value *x, bool cosine) {
  Value *turns =
      builder.CreateFMul(x, llvm::ConstantFP::get(x->getType(), std::numbers::inv_pi / 2));
  turns = builder.CreateFSub(turns, builder.CreateUnaryIntrinsic(intrinsic::rint, turns));
  return builder.CreateIntrinsic(x->getType(),
                                 cosine ? intrinsic::amdgcn_cos : intrinsic::amdgcn_sin, {turns});
}

Value *AmdScalarIsa::preciseLog(Value *x, bool binary) {
  return builder.CreateUnaryIntrinsic(binary ? intrinsic::log2 : intrinsic::log, x);
}

Value *AmdScalarIsa::narrowPair(ArrayRef<Value *> pair, llvm::Type *to) {
  return to->isBFloatTy() && !target.has(PackedBf16Cast) ? roundPairToBfloat(builder, pair)
                                                         : nullptr;
}

Scalars AmdScalarIsa::decodeFp8(ArrayRef<Value *> bytes, const Fp8Format &format) {
  auto id = format.isE4M3() ? intrinsic::amdgcn_cvt_pk_f32_fp8 : intrinsic::amdgcn_cvt_pk_f32_bf8;
  return inGroups(bytes, 4, [&](ArrayRef<Value *> group) {
    Value *word = pack(builder, group, builder.getInt32Ty());
    Scalars singles;
    for (bool upper : {false, true})
      singles.append(unpack(builder, builder.CreateIntrinsic(id, {word, builder.getInt1(upper)}),
                            builder.getFloatTy()));
    return singles;
  });
}

/// CDNA4 converts pairs, and takes the exponent of a float as their scale. Its successor converts
/// eight, and takes its scales from other lanes, so it gets ones.
Scalars AmdScalarIsa::decodeScaled(ArrayRef<Value *> bytes, MatrixFormat format, Value *power) {
  constexpr uint32_t kOnes = 0x7f7f7f7f;
  bool isFp4 = format == MatrixFormat::E2M1, takesEight = target.matrix == MatrixFamily::Cdna5;
  intrinsic::ID id = intrinsic::lookupIntrinsicID(
      (llvm::Twine("llvm.amdgcn.cvt.") + (takesEight ? "scale.pk8" : "scalef32.pk") + ".bf16." +
       (isFp4                          ? "fp4"
        : format == MatrixFormat::E4M3 ? "fp8"
                                       : "bf8"))
          .str());
  Scalars words = packWords(builder, bytes), values;
  auto convert = [&](Value *codes, Value *scale, Value *selector) {
    values.append(unpack(builder, builder.CreateIntrinsic(id, {codes, scale, selector}),
                         builder.getBFloatTy()));
  };
  if (!takesEight) {
    for (Value *word : words)
      for (unsigned pair = 0; pair < (isFp4 ? 4 : 2); ++pair)
        convert(word, power, builder.getIntN(isFp4 ? 32 : 1, pair));
    return values;
  }
  unsigned count = isFp4 ? 1 : 2;
  words.resize(llvm::alignTo(words.size(), count), builder.getInt32(0));
  for (size_t i = 0; i < words.size(); i += count)
    convert(pack(builder, ArrayRef(words).slice(i, count),
                 carrierType(4 * count, builder.getContext())),
            builder.getInt32(kOnes), builder.getInt32(0));
  return scalePairs(builder, values, power);
}

/// V_CVT_PK_FP8_F32 does not saturate, so the values are clamped first.
Scalars AmdScalarIsa::encodeFp8(ArrayRef<Value *> values, const Fp8Format &format) {
  auto id = format.isE4M3() ? intrinsic::amdgcn_cvt_pk_fp8_f32 : intrinsic::amdgcn_cvt_pk_bf8_f32;
  return inGroups(values, 4, [&](ArrayRef<Value *> group) {
    Scalars clamped;
    for (Value *x : group)
      clamped.push_back(clampMagnitude(builder, x, format.largest));
    Value *word = builder.getInt32(0);
    for (unsigned i : {0, 2})
      word =
          builder.CreateIntrinsic(id, {clamped[i], clamped[i + 1], word, builder.getInt1(i != 0)});
    return unpack(builder, word, builder.getInt8Ty());
  });
}

llvm::SyncScope::ID AmdScalarIsa::syncScope(tile::Scope scope) {
  if (scope == tile::Scope::System)
    return llvm::SyncScope::System;
  return builder.getContext().getOrInsertSyncScopeID(scope == tile::Scope::Device ? "agent"
                                                                                  : "workgroup");
}

Value *AmdScalarIsa::readModifyWrite(llvm::AtomicRMWInst::BinOp operation, Value *pointer,
                                     Value *value, llvm::AtomicOrdering ordering,
                                     tile::Scope scope) {
  llvm::AtomicRMWInst *atomic = builder.CreateAtomicRMW(
      operation, pointer, value, llvm::MaybeAlign(), ordering, syncScope(scope));
  // A pointer may be into pinned host memory, where some chips' atomics are lost. With no promise
  // about the memory, LLVM emits a loop on just those.
  if (scope != tile::Scope::System)
    atomic->setMetadata("amdgpu.ignore.denormal.mode", llvm::MDNode::get(builder.getContext(), {}));
  return atomic;
}

/// A counter that ticks more slowly than the table says makes a wait longer, and never shorter.
Value *AmdScalarIsa::readClock() {
  return builder.CreateMul(builder.CreateIntrinsic(llvm::Intrinsic::readsteadycounter, {}),
                           builder.getInt64(target.tickNanoseconds));
}

std::optional<unsigned> AmdScalarIsa::registerBits(llvm::StringRef constraint,
                                                   unsigned operandBits) const {
  if (constraint == "v" || constraint == "s" || constraint == "r" ||
      (constraint == "a" && target.has(MatrixRegisters)))
    return std::max(32U, operandBits);
  return std::nullopt;
}

} // namespace nereid::codegen
