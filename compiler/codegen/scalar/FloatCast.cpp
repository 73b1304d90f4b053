#include "compiler/codegen/scalar/FloatCast.h"

#include "compiler/codegen/scalar/Packing.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/PatternMatch.h>

#include <cmath>

namespace nereid::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;
using llvm::ArrayRef;
using llvm::Type;
using llvm::Value;

constexpr unsigned kSingleMantissa = 23;
constexpr int kSingleBias = 127;

std::optional<Fp8Format> fp8Format(mlir::Type type) {
  if (mlir::isa<mlir::Float8E4M3FNType>(type))
    return Fp8Format{Fp8Encoding::Ocp, 3, 7, 448};
  if (mlir::isa<mlir::Float8E5M2Type>(type))
    return Fp8Format{Fp8Encoding::Ocp, 2, 15, 57344};
  if (mlir::isa<mlir::Float8E4M3FNUZType>(type))
    return Fp8Format{Fp8Encoding::Fnuz, 3, 8, 240};
  if (mlir::isa<mlir::Float8E5M2FNUZType>(type))
    return Fp8Format{Fp8Encoding::Fnuz, 2, 16, 57344};
  return std::nullopt;
}

/// An integer that is known to be `field + addend`, where `field` has only `bits` bits.
struct SmallInteger {
  Value *field;
  unsigned bits = 0;
  bool isSigned = false;
  int64_t addend = 0;
};

SmallInteger describe(Value *x, bool isSigned, const llvm::DataLayout &layout) {
  using namespace llvm::PatternMatch;
  SmallInteger small{x};
  const llvm::APInt *constant = nullptr;
  if (Value *rest = nullptr; isSigned && match(x, m_Add(m_Value(rest), m_APInt(constant))))
    small = {rest, 0, false, constant->getSExtValue()};
  else if (isSigned && match(x, m_Sub(m_Value(rest), m_APInt(constant))))
    small = {rest, 0, false, (-*constant).getSExtValue()};
  llvm::KnownBits known = llvm::computeKnownBits(small.field, layout);
  small.isSigned = isSigned && !known.isNonNegative();
  small.bits = small.isSigned ? llvm::ComputeMaxSignificantBits(small.field, layout)
                              : known.countMaxActiveBits();
  // Keep the addition where it might wrap.
  unsigned width = known.getBitWidth();
  if (small.addend != 0 && (small.bits + 2 > width || !llvm::isIntN(width - 1, small.addend)))
    return {x, width, true};
  return small;
}

/// Where a field that was cut out of a 32-bit word still lies in it.
struct PackedField {
  Value *word;
  int byte;
  unsigned position; ///< Within the byte.

  /// The word is shifted, once for all its bytes, if the field would reach past bit `room`.
  static std::optional<PackedField> find(Builder &builder, Value *field, unsigned bits,
                                         unsigned room) {
    using namespace llvm::PatternMatch;
    Value *word = nullptr;
    uint64_t shift = 0;
    if (!field->getType()->isIntegerTy(32) || bits > room ||
        !match(field, m_And(m_Value(word), m_SpecificInt((1U << bits) - 1))))
      return std::nullopt;
    if (Value *whole = nullptr; match(word, m_Shr(m_Value(whole), m_ConstantInt(shift))))
      word = whole;
    if (shift + bits > 32)
      return std::nullopt;
    PackedField found{word, static_cast<int>(shift / 8), static_cast<unsigned>(shift % 8)};
    if (found.position + bits > room)
      found.word = builder.CreateLShr(word, std::exchange(found.position, 0));
    return found;
  }
};

class Caster {
public:
  explicit Caster(ScalarIsa &isa) : isa(isa), builder(isa.builder), target(isa.target) {}

  Scalars cast(ArrayRef<Value *> values, Type *to, bool towardZero);
  Scalars narrow(ArrayRef<Value *> values, Type *to);
  Scalars fromIntegers(ArrayRef<Value *> values, bool isSigned, Type *to);
  Scalars fromFp8(ArrayRef<Value *> bytes, const Fp8Format &format);
  Scalars toFp8(ArrayRef<Value *> values, const Fp8Format &format, bool towardZero);

private:
  Value *magnitude(Value *x) { return builder.CreateUnaryIntrinsic(intrinsic::fabs, x); }
  Value *bitsOf(Value *x) {
    return builder.CreateBitCast(x, builder.getIntNTy(x->getType()->getPrimitiveSizeInBits()));
  }
  Value *single(float value) { return llvm::ConstantFP::get(builder.getFloatTy(), value); }

  Value *undoRoundingUp(Value *rounded, Value *exact);
  Scalars toSingles(ArrayRef<Value *> values);
  std::optional<Scalars> fromSmallPair(ArrayRef<Value *> pair, bool isSigned, Type *to);
  Scalars decodePair(ArrayRef<Value *> bytes, const Fp8Format &format);
  Value *encode(Value *x, const Fp8Format &format, bool towardZero);

  ScalarIsa &isa;
  Builder &builder;
  const Target &target;
};

/// Turns a value that was rounded to nearest into the one rounded toward zero.
Value *Caster::undoRoundingUp(Value *rounded, Value *exact) {
  Value *grew = builder.CreateFCmpOGT(magnitude(builder.CreateFPExt(rounded, exact->getType())),
                                      magnitude(exact));
  Value *bits = bitsOf(rounded);
  return builder.CreateBitCast(builder.CreateSub(bits, builder.CreateZExt(grew, bits->getType())),
                               rounded->getType());
}

/// A double is rounded to odd, so that a second rounding gives what a single one would.
Scalars Caster::toSingles(ArrayRef<Value *> values) {
  Scalars singles;
  for (Value *x : values) {
    Value *y = builder.CreateFPCast(x, builder.getFloatTy());
    if (x->getType()->isDoubleTy()) {
      y = undoRoundingUp(y, x);
      Value *inexact = builder.CreateFCmpONE(builder.CreateFPExt(y, x->getType()), x);
      y = builder.CreateBitCast(
          builder.CreateOr(bitsOf(y), builder.CreateZExt(inexact, builder.getInt32Ty())),
          y->getType());
    }
    singles.push_back(y);
  }
  return singles;
}

Scalars Caster::narrow(ArrayRef<Value *> values, Type *to) {
  if (llvm::all_equal(values))
    return Scalars(values.size(), builder.CreateFPTrunc(values[0], to));
  return inGroups(values, 2, [&](ArrayRef<Value *> pair) {
    if (Value *native = isa.narrowPair(pair, to))
      return unpack(builder, native, to);
    Value *wide = pack(builder, pair, llvm::FixedVectorType::get(builder.getFloatTy(), 2));
    return unpack(builder, builder.CreateFPTrunc(wide, llvm::FixedVectorType::get(to, 2)), to);
  });
}

Scalars Caster::cast(ArrayRef<Value *> values, Type *to, bool towardZero) {
  Type *from = values[0]->getType();
  if (from == to)
    return Scalars(values);
  Scalars results;
  if (to->is16bitFPTy())
    results = narrow(toSingles(values), to);
  else
    for (Value *x : values)
      results.push_back(builder.CreateFPCast(x, to));

  if (towardZero && to->getPrimitiveSizeInBits() <= from->getPrimitiveSizeInBits())
    for (auto [result, x] : llvm::zip(results, values))
      result = undoRoundingUp(
          result, from->isDoubleTy() ? x : builder.CreateFPExt(x, builder.getFloatTy()));
  return results;
}

/// Writes both integers into the mantissas of a power of two whose last place is 1, and subtracts
/// that power: two fast instructions in place of three slow conversions.
std::optional<Scalars> Caster::fromSmallPair(ArrayRef<Value *> pair, bool isSigned, Type *to) {
  const llvm::DataLayout &layout = builder.GetInsertBlock()->getDataLayout();
  SmallInteger low = describe(pair[0], isSigned, layout);
  SmallInteger high = describe(pair[1], isSigned, layout);
  unsigned bits = std::max({low.bits, high.bits, 1U});
  unsigned mantissa = llvm::APFloat::semanticsPrecision(to->getFltSemantics()) - 1;
  if (bits > mantissa || low.isSigned != high.isSigned || low.addend != high.addend)
    return std::nullopt;
  int64_t power = int64_t{1} << mantissa;
  int64_t bias = low.isSigned ? int64_t{1} << (bits - 1) : 0;
  if (low.addend < bias - power || low.addend > bias + power)
    return std::nullopt;

  // Fields of packed words need no shifts: one byte permutation fetches both, and a smaller power
  // gives a field that lies higher in the mantissa the weight of one.
  unsigned room = std::min(mantissa, 8U);
  std::optional<PackedField> first = PackedField::find(builder, low.field, bits, room);
  std::optional<PackedField> second = PackedField::find(builder, high.field, bits, room);
  std::array<unsigned, 2> positions{};
  Value *word = nullptr;
  if (first && second && !low.isSigned) {
    auto *bytes = llvm::FixedVectorType::get(builder.getInt8Ty(), 4);
    positions = {first->position, second->position};
    word = builder.CreateBitCast(
        builder.CreateShuffleVector(builder.CreateBitCast(first->word, bytes),
                                    builder.CreateBitCast(second->word, bytes),
                                    {first->byte, first->byte, 4 + second->byte, 4 + second->byte}),
        builder.getInt32Ty());
  } else {
    word = pack(builder,
                {builder.CreateZExtOrTrunc(low.field, builder.getInt16Ty()),
                 builder.CreateZExtOrTrunc(high.field, builder.getInt16Ty())},
                builder.getInt32Ty());
  }
  uint64_t mask = 0, anchors = 0;
  llvm::SmallVector<llvm::Constant *, 2> excess;
  for (auto [half, position] : llvm::enumerate(positions)) {
    int64_t anchor = (power >> position) + bias;
    auto *number =
        llvm::cast<llvm::ConstantFP>(llvm::ConstantFP::get(to, static_cast<double>(anchor)));
    mask |= uint64_t{(1U << bits) - 1} << (position + 16 * half);
    anchors |= number->getValue().bitcastToAPInt().getZExtValue() << (16 * half);
    excess.push_back(llvm::ConstantFP::get(to, static_cast<double>(anchor - low.addend)));
  }
  Value *native = isa.maskAndFlip(word, mask, anchors);
  word = native ? native : builder.CreateXor(builder.CreateAnd(word, mask), anchors);
  Value *floats = builder.CreateBitCast(word, llvm::FixedVectorType::get(to, 2));
  return unpack(builder, builder.CreateFSub(floats, llvm::ConstantVector::get(excess)), to);
}

Scalars Caster::fromIntegers(ArrayRef<Value *> values, bool isSigned, Type *to) {
  auto convert = [&](ArrayRef<Value *> integers, Type *type) {
    return llvm::map_to_vector<8>(integers, [&](Value *x) {
      return isSigned ? builder.CreateSIToFP(x, type) : builder.CreateUIToFP(x, type);
    });
  };
  if (!to->is16bitFPTy())
    return convert(values, to);
  if (values.size() == 1 || !hasPackedArithmetic(target, to))
    return narrow(convert(values, builder.getFloatTy()), to);
  return inGroups(values, 2, [&](ArrayRef<Value *> pair) {
    std::optional<Scalars> small = fromSmallPair(pair, isSigned, to);
    return small ? *small : narrow(convert(pair, builder.getFloatTy()), to);
  });
}

/// Puts the exponent and mantissa where a wider type has them and multiplies by the ratio of the
/// biases, which also normalises subnormals.
Scalars Caster::decodePair(ArrayRef<Value *> bytes, const Fp8Format &format) {
  // Only E5M2 FNUZ has finite values where a half has infinities.
  bool fitsHalf = format.isE4M3() || format.encoding == Fp8Encoding::Ocp;
  Type *element = fitsHalf ? builder.getHalfTy() : builder.getFloatTy();
  const llvm::fltSemantics &semantics = element->getFltSemantics();
  unsigned width = element->getPrimitiveSizeInBits();
  auto *floats = llvm::FixedVectorType::get(element, 2);
  Type *integers = llvm::VectorType::getInteger(floats);

  Value *codes = builder.CreateZExt(
      pack(builder, bytes, llvm::FixedVectorType::get(builder.getInt8Ty(), 2)), integers);
  Value *high = builder.CreateShl(codes, width - 8);
  if (fitsHalf && !format.isE4M3())
    return unpack(builder, high, element);

  Value *body = builder.CreateAnd(codes, 0x7f);
  unsigned mantissa = llvm::APFloat::semanticsPrecision(semantics) - 1;
  Value *bits = builder.CreateOr(builder.CreateShl(body, mantissa - format.mantissa),
                                 builder.CreateAnd(high, 1ULL << (width - 1)));
  double ratio = std::ldexp(1.0, llvm::APFloat::semanticsMaxExponent(semantics) - format.bias);
  Value *value =
      builder.CreateFMul(builder.CreateBitCast(bits, floats), llvm::ConstantFP::get(floats, ratio));
  Value *isNan = format.encoding == Fp8Encoding::Fnuz
                     ? builder.CreateICmpEQ(codes, llvm::ConstantInt::get(integers, 0x80))
                     : builder.CreateICmpEQ(body, llvm::ConstantInt::get(integers, 0x7f));
  return unpack(builder, builder.CreateSelect(isNan, llvm::ConstantFP::getNaN(floats), value),
                element);
}

/// Gives halves or singles, whichever is cheaper; both are exact.
Scalars Caster::fromFp8(ArrayRef<Value *> bytes, const Fp8Format &format) {
  if (target.fp8 != format.encoding)
    return inGroups(bytes, 2, [&](ArrayRef<Value *> pair) { return decodePair(pair, format); });
  return isa.decodeFp8(bytes, format);
}

/// Adds a power of two so large that the sum's last place is the fp8's. The adder then rounds, and
/// the sum's low bits are the significand.
Value *Caster::encode(Value *x, const Fp8Format &format, bool towardZero) {
  unsigned dropped = kSingleMantissa - format.mantissa;
  Value *smallestNormal = builder.getInt32((kSingleBias + 1 - format.bias) << kSingleMantissa);
  Value *size = builder.CreateMinNum(magnitude(x), single(format.largest));
  Value *exponent = builder.CreateBinaryIntrinsic(
      intrinsic::umax, builder.CreateAnd(bitsOf(size), 0xffU << kSingleMantissa), smallestNormal);
  Value *anchorBits = builder.CreateAdd(exponent, builder.getInt32(dropped << kSingleMantissa));
  Value *anchor = builder.CreateBitCast(anchorBits, x->getType());
  Value *sum = builder.CreateFAdd(size, anchor);
  Value *binades = builder.CreateLShr(builder.CreateSub(exponent, smallestNormal), dropped);
  Value *code = builder.CreateAdd(builder.CreateSub(bitsOf(sum), anchorBits), binades);
  if (towardZero) {
    Value *grew = builder.CreateFCmpOGT(builder.CreateFSub(sum, anchor), size);
    code = builder.CreateSub(code, builder.CreateZExt(grew, code->getType()));
  }

  bool isFnuz = format.encoding == Fp8Encoding::Fnuz;
  Value *byte = builder.CreateOr(code, builder.CreateAnd(builder.CreateLShr(bitsOf(x), 24), 0x80));
  if (isFnuz)
    byte = builder.CreateSelect(builder.CreateIsNull(code), code, byte);
  byte = builder.CreateSelect(builder.CreateFCmpUNO(x, x), builder.getInt32(isFnuz ? 0x80 : 0x7f),
                              byte);
  return builder.CreateTrunc(byte, builder.getInt8Ty());
}

Scalars Caster::toFp8(ArrayRef<Value *> values, const Fp8Format &format, bool towardZero) {
  if (towardZero || target.fp8 != format.encoding)
    return llvm::map_to_vector<8>(toSingles(values),
                                  [&](Value *x) { return encode(x, format, towardZero); });
  if (values[0]->getType()->isHalfTy() && isa.encodesHalves())
    return isa.encodeFp8(values, format);
  return isa.encodeFp8(toSingles(values), format);
}

} // namespace

Scalars emitFloatCast(ScalarIsa &isa, ArrayRef<Value *> values, mlir::Type from, mlir::Type to,
                      bool towardZero) {
  Scalars source(values);
  if (from == to || values.empty())
    return source;
  Caster caster(isa);
  if (std::optional<Fp8Format> format = fp8Format(from))
    source = caster.fromFp8(source, *format);
  if (std::optional<Fp8Format> format = fp8Format(to))
    return caster.toFp8(source, *format, towardZero);
  return caster.cast(source, registerType(to, isa.builder.getContext()), towardZero);
}

Scalars emitNarrowing(ScalarIsa &isa, ArrayRef<Value *> values, Type *to) {
  return Caster(isa).narrow(values, to);
}

Scalars emitIntegerToFloat(ScalarIsa &isa, ArrayRef<Value *> values, bool isSigned, Type *to) {
  return Caster(isa).fromIntegers(values, isSigned, to);
}

bool hasPackedArithmetic(const Target &target, Type *type) {
  if (type->isFloatTy())
    return target.has(PackedFloat);
  return type->isHalfTy() || (type->isBFloatTy() && target.has(PackedBf16Fma));
}

} // namespace nereid::codegen
