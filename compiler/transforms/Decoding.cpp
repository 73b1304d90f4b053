// The operands of a scaled dot, multiplied by their scales. They become fp16 if one of them is
// fp16, and otherwise bfloat16. Each element is rounded once, whichever way it is computed.
#include "compiler/analysis/Affine.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/ScaledProducts.h"

#include <llvm/ADT/Sequence.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace nereid {
namespace {

bool isOne(Value scale) {
  constexpr int64_t kBias = 127;
  Value scalar = splatSource(scale);
  return scalar && (constantValue(scalar) == kBias || matchPattern(scalar, m_OneFloat()));
}

/// Works on tiles whose last dimension is K.
class Decoder {
public:
  Decoder(tile::DotOp dot, Type type, const Target &target)
      : at(dot.getLoc(), dot.getOperation()), type(type),
        hasCasts(target.has(Fp4Casts) && type.isBF16()) {}

  Value decode(Value operand, Value scale) {
    StringRef function = castFor(operand);
    bool isPacked = isBytes(operand);
    if (isPacked)
      operand = unpack(operand);
    if (!function.empty() && isBytes(scale))
      return byBlocks(operand, power(scale), [&](Value codes, Value powers) {
        return castScaled(function,
                          isPacked ? codes : cast<arith::BitcastOp>(codes, at.getI8Type()), powers);
      });
    if (isPacked)
      operand = hasCasts ? castScaled(function, operand, floatLike(operand, 1)) : valueOf(operand);
    if (isOne(scale))
      return convert(operand, type);
    return convert(byBlocks(operand, isBytes(scale) ? power(scale) : widen(scale),
                            [&](Value values, Value factors) {
                              return arith::MulFOp::create(at, widen(values), factors);
                            }),
                   type);
  }

  Value transpose(Value value) {
    auto given = llvm::cast<RankedTensorType>(value.getType());
    SmallVector<int64_t> shape(given.getShape());
    auto order = llvm::to_vector(llvm::seq(static_cast<int32_t>(given.getRank())));
    std::swap(shape.back(), shape[shape.size() - 2]);
    std::swap(order.back(), order[order.size() - 2]);
    if (Value scalar = splatSource(value))
      return splatAs(at, scalar, given.clone(shape));
    return tile::PermuteOp::create(at, given.clone(shape), value, order);
  }

private:
  static bool isBytes(Value value) { return getElementTypeOrSelf(value).isInteger(8); }

  /// The function of `tile.math` by which the chip converts and scales an operand, or none.
  StringRef castFor(Value operand) const {
    Type element = getElementTypeOrSelf(operand);
    return !hasCasts                        ? ""
           : isBytes(operand)               ? "scaled_e2m1"
           : isa<Float8E4M3FNType>(element) ? "scaled_e4m3"
           : isa<Float8E5M2Type>(element)   ? "scaled_e5m2"
                                            : "";
  }
  Value castScaled(StringRef function, Value codes, Value powers) {
    return tile::MathOp::create(at, tile::withElement(codes.getType(), type), function,
                                ValueRange{codes, powers});
  }

  /// Combines each element with the factor of its block.
  Value byBlocks(Value operand, Value factors, function_ref<Value(Value, Value)> combine) {
    ArrayRef<int64_t> whole = tile::shapeOf(operand.getType());
    SmallVector<int64_t> blocks(tile::shapeOf(factors.getType()));
    blocks.push_back(1);
    factors = reshapeTo(at, factors, blocks);
    blocks.back() = whole.back() / blocks[blocks.size() - 2];
    operand = reshapeTo(at, operand, blocks);
    factors = tile::BroadcastOp::create(at, tile::withElement(operand.getType(), at.getF32Type()),
                                        factors);
    return reshapeTo(at, combine(operand, factors), whole);
  }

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
  Value floatLike(Value value, float number) {
    return splatAs(at, arith::ConstantOp::create(at, at.getF32FloatAttr(number)),
                   tile::withElement(value.getType(), at.getF32Type()));
  }
  template <class Op>
  Value apply(Value value, int64_t number) {
    return Op::create(at, value, numberLike(value, number));
  }

  /// Gives each code of E2M1 a byte of its own.
  Value unpack(Value bytes) {
    auto packed = llvm::cast<RankedTensorType>(bytes.getType());
    SmallVector<int64_t> shape(packed.getShape());
    shape.push_back(2);
    Value low = apply<arith::AndIOp>(bytes, 15), high = apply<arith::ShRUIOp>(bytes, 4);
    Value codes = tile::JoinOp::create(at, packed.clone(shape), low, high);
    shape.pop_back();
    shape.back() *= 2;
    return reshapeTo(at, codes, shape);
  }

  /// In the place of an fp16's bits, those of an E2M1 mean 2^-14 of their value.
  Value valueOf(Value codes) {
    codes = cast<arith::ExtUIOp>(codes, at.getI16Type());
    Value size = apply<arith::ShLIOp>(apply<arith::AndIOp>(codes, 7), 9);
    Value sign = apply<arith::ShLIOp>(apply<arith::AndIOp>(codes, 8), 12);
    Value small =
        widen(cast<arith::BitcastOp>(arith::OrIOp::create(at, size, sign), at.getF16Type()));
    return arith::MulFOp::create(at, small, floatLike(small, 1 << 14));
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
  Type type;
  bool hasCasts;
};

} // namespace

void decodeScales(tile::DotOp dot, const Target &target) {
  Builder builder(dot);
  bool hasHalves =
      getElementTypeOrSelf(dot.getLhs()).isF16() || getElementTypeOrSelf(dot.getRhs()).isF16();
  Type type = hasHalves ? builder.getF16Type() : builder.getBF16Type();
  Decoder decoder(dot, type, target);
  Value lhs = decoder.decode(dot.getLhs(), dot.getScales()[0]);
  Value rhs = decoder.transpose(dot.getRhs());
  rhs = decoder.transpose(decoder.decode(rhs, decoder.transpose(dot.getScales()[1])));
  dot->setOperands({lhs, rhs, dot.getAccumulator()});
}

} // namespace nereid
