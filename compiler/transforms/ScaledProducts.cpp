// A dot keeps its scales only if an instruction takes it, which needs
// 1. a row of the table for both formats, with the type and the block of both scales; and
// 2. a depth that fills the instruction's lanes, since only slots can be padded with zeros.
//
// Any other is decoded before the passes that follow see it. Its operands become fp16 if one of
// them is fp16, and otherwise bfloat16.
#include "compiler/transforms/ScaledProducts.h"

#include "compiler/analysis/Affine.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Products.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/ADT/Sequence.h>
#include <mlir/IR/Matchers.h>

#include <numeric>

using namespace mlir;

namespace nereid {
namespace {

/// The bits of an instruction's K that the lanes of some operand decide.
uint32_t laneDepthMask(const MatrixInstruction &instruction, ArrayRef<Role> roles) {
  uint32_t mask = 0;
  for (Role role : roles)
    for (MatrixBit bit : fragmentOf(instruction, role).lanes)
      mask |= bit.axis == MatrixBit::K ? 1U << bit.index : 0;
  return mask;
}

bool isOne(Value scale) {
  constexpr int64_t kBias = 127;
  Value scalar = splatSource(scale);
  return scalar && (constantValue(scalar) == kBias || matchPattern(scalar, m_OneFloat()));
}

/// Works on tiles whose last dimension is K.
class Decoder {
public:
  explicit Decoder(tile::DotOp dot) : at(dot.getLoc(), dot.getOperation()) {}

  Value decode(Value operand, Value scale, Type type) {
    if (isBytes(operand))
      operand = unpack(operand);
    if (isOne(scale))
      return convert(operand, type);
    SmallVector<int64_t> whole(tile::shapeOf(operand.getType()));
    SmallVector<int64_t> blocks(tile::shapeOf(scale.getType()));
    blocks.push_back(1);
    Value factors = reshapeTo(at, isBytes(scale) ? power(scale) : widen(scale), blocks);
    blocks.back() = whole.back() / blocks[blocks.size() - 2];
    Value values = reshapeTo(at, widen(operand), blocks);
    values =
        arith::MulFOp::create(at, values, tile::BroadcastOp::create(at, values.getType(), factors));
    return convert(reshapeTo(at, values, whole), type);
  }

  Value transpose(Value value) {
    auto type = llvm::cast<RankedTensorType>(value.getType());
    SmallVector<int64_t> shape(type.getShape());
    auto order = llvm::to_vector(llvm::seq(static_cast<int32_t>(type.getRank())));
    std::swap(shape.back(), shape[shape.size() - 2]);
    std::swap(order.back(), order[order.size() - 2]);
    if (Value scalar = splatSource(value))
      return splatAs(at, scalar, type.clone(shape));
    return tile::PermuteOp::create(at, type.clone(shape), value, order);
  }

private:
  static bool isBytes(Value value) { return getElementTypeOrSelf(value).isInteger(8); }

  template <class Op>
  Value cast(Value value, Type element) {
    return Op::create(at, tile::withElement(value.getType(), element), value);
  }
  Value convert(Value value, Type element) {
    return getElementTypeOrSelf(value) == element ? value : cast<tile::FpCastOp>(value, element);
  }
  Value widen(Value value) { return convert(value, at.getF32Type()); }
  Value numberLike(Value value, int64_t number) {
    return splatAs(at, constantInt(at, at.getLoc(), getElementTypeOrSelf(value), number),
                   value.getType());
  }
  template <class Op>
  Value apply(Value value, int64_t number) {
    return Op::create(at, value, numberLike(value, number));
  }

  /// In the place of an fp16's bits, those of an E2M1 mean 2^-14 of their value.
  Value unpack(Value bytes) {
    auto type = llvm::cast<RankedTensorType>(bytes.getType());
    SmallVector<int64_t> shape(type.getShape());
    shape.push_back(2);
    Value low = apply<arith::AndIOp>(bytes, 15), high = apply<arith::ShRUIOp>(bytes, 4);
    Value codes = tile::JoinOp::create(at, type.clone(shape), low, high);
    shape.pop_back();
    shape.back() *= 2;
    codes = cast<arith::ExtUIOp>(reshapeTo(at, codes, shape), at.getI16Type());
    Value size = apply<arith::ShLIOp>(apply<arith::AndIOp>(codes, 7), 9);
    Value sign = apply<arith::ShLIOp>(apply<arith::AndIOp>(codes, 8), 12);
    Value small =
        widen(cast<arith::BitcastOp>(arith::OrIOp::create(at, size, sign), at.getF16Type()));
    Value factor = arith::ConstantOp::create(at, at.getF32FloatAttr(1 << 14));
    return arith::MulFOp::create(at, small, splatAs(at, factor, small.getType()));
  }

  /// Of an E8M0. The smallest is subnormal in float32.
  Value power(Value bytes) {
    constexpr int64_t kNan = 0x7FC00000;
    Value exponent = cast<arith::ExtUIOp>(bytes, at.getI32Type());
    Value isNan =
        arith::CmpIOp::create(at, arith::CmpIPredicate::eq, exponent, numberLike(exponent, 255));
    Value bits = apply<arith::MaxSIOp>(apply<arith::ShLIOp>(exponent, 23), 1 << 22);
    return cast<arith::BitcastOp>(arith::SelectOp::create(at, isNan, numberLike(bits, kNan), bits),
                                  at.getF32Type());
  }

  ImplicitLocOpBuilder at;
};

} // namespace

SmallVector<const MatrixInstruction *> scaledInstructionsFor(tile::DotOp dot,
                                                             const Target &target) {
  Product product = Product::of(dot);
  Type scale = getElementTypeOrSelf(dot.getScales()[0]);
  if (scale != getElementTypeOrSelf(dot.getScales()[1]) ||
      product.coarse(Role::LhsScale) != product.coarse(Role::RhsScale))
    return {};
  auto rows = findScaledInstructions(target, dot.getLhs().getType(), dot.getRhs().getType(), scale,
                                     1U << product.coarse(Role::LhsScale));
  llvm::erase_if(rows, [&](const MatrixInstruction *row) {
    return laneDepthMask(*row, {Role::Lhs, Role::Rhs, Role::LhsScale}) >> product.k != 0;
  });
  return rows;
}

bool hasScaledInstruction(tile::DotOp dot, const KernelContext &context) {
  return fitsWarpGroup(dot, context.options) ||
         !scaledInstructionsFor(dot, context.target()).empty();
}

BitList scaledDepthBits(const Product &product) {
  BitList bits(llvm::Log2_32(product.instruction->k), -1);
  std::iota(bits.begin(), bits.begin() + std::min<size_t>(bits.size(), product.k), 0);
  auto top = static_cast<int32_t>(product.k);
  for (int32_t bit : llvm::reverse(bitsOf(laneDepthMask(*product.instruction, Role::LhsScale))))
    bits[bit] = --top;
  return bits;
}

void decodeScales(tile::DotOp dot) {
  Builder builder(dot);
  bool hasHalves =
      getElementTypeOrSelf(dot.getLhs()).isF16() || getElementTypeOrSelf(dot.getRhs()).isF16();
  Type type = hasHalves ? builder.getF16Type() : builder.getBF16Type();
  Decoder decoder(dot);
  Value lhs = decoder.decode(dot.getLhs(), dot.getScales()[0], type);
  Value rhs = decoder.transpose(dot.getRhs());
  rhs = decoder.transpose(decoder.decode(rhs, decoder.transpose(dot.getScales()[1]), type));
  dot->setOperands({lhs, rhs, dot.getAccumulator()});
}

bool decodeScaledProducts(tile::KernelOp kernel, KernelContext &context) {
  bool changed = false;
  for (tile::DotOp dot : collectOps<tile::DotOp>(kernel)) {
    if (!dot.isScaled() || hasScaledInstruction(dot, context))
      continue;
    context.missed(dot, "no scaled instruction for these formats, blocks and sides; the operands "
                        "are decoded to 16 bits");
    decodeScales(dot);
    changed = true;
  }
  return changed;
}

} // namespace nereid
