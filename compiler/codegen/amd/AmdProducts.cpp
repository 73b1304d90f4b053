// The operands of MFMA and WMMA, as LLVM's intrinsics take them.
#include "compiler/codegen/amd/AmdIsa.h"
#include "compiler/codegen/scalar/Packing.h"

#include <llvm/IR/IntrinsicsAMDGPU.h>

namespace nereid::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;
using llvm::Value;

/// The instruction's A or B.
struct Side {
  llvm::ArrayRef<Value *> elements;
  MatrixFormat format;
  llvm::ArrayRef<Value *> scales;

  /// Bytes go as words, and anything else as a vector of `element`, or of its own type.
  Value *packed(Builder &builder, llvm::Type *element = nullptr) const {
    llvm::Type *own = elements[0]->getType();
    return pack(builder, elements,
                own->isIntegerTy(8)
                    ? carrierType(elements.size(), builder.getContext())
                    : llvm::FixedVectorType::get(element ? element : own, elements.size()));
  }
  Value *code(Builder &builder) const { return builder.getInt32(amdFormatCode(format)); }
};

/// The byte's number and its word. LLVM takes words that it finds to be zero to mean that there are
/// no scales, so one that is not from memory gets a one in another byte.
Scalars scaleOperands(Builder &builder, llvm::ArrayRef<Value *> scale) {
  auto [word, position] = wordHolding(builder, scale);
  if (!llvm::isa<llvm::ExtractElementInst, llvm::LoadInst, llvm::CallInst, llvm::PHINode>(scale[0]))
    word = builder.CreateOr(word, 1U << 8);
  return {builder.getInt32(position), word};
}

Scalars mfmaOperands(Builder &builder, intrinsic::ID id, const Side &a, const Side &b, Value *sum) {
  Value *zero = builder.getInt32(0);
  if (!intrinsic::isOverloaded(id)) {
    llvm::Type *type = intrinsic::getType(builder.getContext(), id)->getParamType(0);
    return {
        pack(builder, a.elements, type), pack(builder, b.elements, type), sum, zero, zero, zero};
  }
  // The f8f6f4 forms take the formats in CBSZ and BLGP, and then each scale's byte and its word.
  Scalars operands{a.packed(builder), b.packed(builder), sum, a.code(builder), b.code(builder)};
  for (const Side &side : {a, b})
    operands.append(side.scales.empty() ? Scalars(2, zero) : scaleOperands(builder, side.scales));
  return operands;
}

/// RDNA's, which take bfloat16 as integers.
Scalars shortWmmaOperands(Builder &builder, const Side &a, const Side &b, Value *sum) {
  llvm::Type *element = a.format == MatrixFormat::Bf16 ? builder.getInt16Ty() : nullptr;
  Value *first = a.packed(builder, element), *second = b.packed(builder, element);
  if (a.format != MatrixFormat::I8)
    return {first, second, sum};
  Value *isSigned = builder.getTrue();
  return {isSigned, first, isSigned, second, sum, /*clamp=*/builder.getFalse()};
}

/// None negates an operand or asks for its reuse.
Scalars wmmaOperands(Builder &builder, const MatrixInstruction &instruction, const Side &a,
                     const Side &b, Value *sum) {
  Value *first = a.packed(builder), *second = b.packed(builder);
  Value *no = builder.getFalse(), *plainSum = builder.getInt16(0);
  if (instruction.block != 0) {
    constexpr unsigned kE4M3Scales = 2;
    Scalars operands{a.code(builder), first, b.code(builder), second, plainSum, sum};
    for (const Side &side : {a, b}) {
      Value *scales = pack(builder, side.scales, builder.getIntNTy(8 * side.scales.size()));
      operands.append(
          {/*lanes=*/builder.getInt32(0),
           builder.getInt32(instruction.scaleFormat == MatrixFormat::E4M3 ? kE4M3Scales : 0),
           scales});
    }
    operands.append(2, no);
    return operands;
  }
  if (a.format == MatrixFormat::I8)
    return {builder.getTrue(), first, builder.getTrue(), second, sum, no, no, /*clamp=*/no};
  if (a.elements[0]->getType()->isIntegerTy(8))
    return {first, second, plainSum, sum, no, no};
  return {no, first, no, second, plainSum, sum, no, no};
}

} // namespace

Scalars AmdIsa::multiply(const MatrixInstruction &instruction, llvm::ArrayRef<Value *> lhs,
                         llvm::ArrayRef<Value *> rhs, llvm::ArrayRef<Value *> accumulator,
                         llvm::ArrayRef<Scalars> scales) {
  intrinsic::ID id = intrinsic::lookupIntrinsicID(instruction.intrinsic);
  llvm::Type *element = accumulator[0]->getType();
  Value *sum = pack(builder, accumulator, llvm::FixedVectorType::get(element, accumulator.size()));
  // The rows of the table describe B^T A^T.
  Side a{rhs, instruction.rhsFormat}, b{lhs, instruction.lhsFormat};
  if (!scales.empty()) {
    a.scales = scales[1];
    b.scales = scales[0];
  }
  Scalars operands = !isRdna() ? mfmaOperands(builder, id, a, b, sum)
                     : target.matrix == MatrixFamily::Cdna5
                         ? wmmaOperands(builder, instruction, a, b, sum)
                         : shortWmmaOperands(builder, a, b, sum);
  return unpack(builder, builder.CreateIntrinsic(sum->getType(), id, operands), element);
}

} // namespace nereid::codegen
