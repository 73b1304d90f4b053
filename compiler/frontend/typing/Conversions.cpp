// Types, constants and casts.
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/typing/TensorBuilder.h"

using namespace mlir;

namespace nereid::frontend {
namespace {

using enum ScalarType;

Type numberType(DType type, Builder &builder) {
  switch (type.scalar) {
  case F16:
    return builder.getF16Type();
  case BF16:
    return builder.getBF16Type();
  case F32:
    return builder.getF32Type();
  case F64:
    return builder.getF64Type();
  case F8E4M3:
    return builder.getType<Float8E4M3FNType>();
  case F8E5M2:
    return builder.getType<Float8E5M2Type>();
  case F8E4M3FNUZ:
    return builder.getType<Float8E4M3FNUZType>();
  case F8E5M2FNUZ:
    return builder.getType<Float8E5M2FNUZType>();
  default:
    return builder.getIntegerType(type.bits());
  }
}

/// These convert to and from integers by way of float32.
bool isStorageFloat(DType type) { return type.isFp8() || type == BF16; }

} // namespace

bool TensorBuilder::mayCreate() {
  if (++operationCount > kMaxOperations)
    fail("the kernel unrolls to more than the limit of " + Twine(kMaxOperations) + " operations");
  return !reporter.hasFailed();
}

Type TensorBuilder::typeOf(DType type, ShapeRef shape) {
  Type element = type.isPointer() ? tile::PointerType::get(typeOf(storedTypeOf(type.pointee())))
                                  : numberType(type, ops);
  return shape.empty() ? element : RankedTensorType::get(shape, element);
}

void TensorBuilder::noteUse(DType type) {
  DType number(type.scalar);
  uint32_t bit = 1U << static_cast<unsigned>(type.scalar);
  if (!number.isFp8() || (notedTypes & bit) != 0)
    return;
  notedTypes |= bit;
  bool isOcp = number == F8E4M3 || number == F8E5M2;
  if (chip.fp8 != (isOcp ? Fp8Encoding::Ocp : Fp8Encoding::Fnuz))
    reporter.reportWarning(Twine(chip.name) + " has no instructions for " + number.str() +
                           ", so it is converted in software");
}

Tensor TensorBuilder::constant(const Literal &literal, DType type) {
  if (type.isPointer())
    return cast(constant(literal, I64), type);
  if (type.isFp8())
    return cast(constant(literal, F32), type);
  if (type.isFloat())
    return make<arith::ConstantOp>(type, ops.getFloatAttr(typeOf(type), literal.asDouble()));
  WideInt value = literal.integer;
  if (type.isBool()) {
    value = literal.asDouble() != 0;
  } else if (literal.kind == Literal::Kind::Float) {
    if (!(std::abs(literal.real) < 0x1p64))
      return fail(literal.str() + " does not fit in " + type.str());
    value = static_cast<WideInt>(literal.real);
  }
  APInt bits = APInt(64, static_cast<uint64_t>(value)).trunc(type.bits());
  return make<arith::ConstantOp>(type, ops.getIntegerAttr(typeOf(type), bits));
}

Tensor TensorBuilder::zero(DType type, ShapeRef shape) {
  return broadcastTo(constant(Literal::ofInt(0), type), shape);
}

Tensor TensorBuilder::materialize(const Operand &operand) {
  if (!operand.literal)
    return operand.tensor;
  std::optional<DType> type = typeOfLiteral(*operand.literal);
  return type ? constant(*operand.literal, *type)
              : fail(operand.literal->str() + " does not fit in 64 bits");
}

Tensor TensorBuilder::cast(Tensor source, DType type, bool towardZero) {
  if (!source || source.type == type)
    return source;
  if (auto splat = source.value.getDefiningOp<tile::SplatOp>())
    return broadcastTo(cast({splat.getSource(), source.type}, type, towardZero), source.shape());
  if (!source.type.isPointer() && !type.isPointer())
    return castNumber(source, type, towardZero);
  if (source.type.isFloat() || type.isFloat())
    return fail("cannot convert " + source.type.str() + " to " + type.str());

  if (!source.type.isPointer())
    source = cast(source, I64);
  DType direct = type.isPointer() ? type : DType(I64);
  Type result = typeOf(direct, source.shape());
  if (!source || source.value.getType() == result)
    return {source.value, type};
  return cast(make<tile::PtrCastOp>(direct, result, source.value), type);
}

Tensor TensorBuilder::castNumber(Tensor source, DType type, bool towardZero) {
  DType from = source.type;
  Type result = typeOf(type, source.shape());
  noteUse(type);
  if (from.isFloat() && type.isFloat())
    return make<tile::FpCastOp>(type, result, source.value, towardZero);
  if (isStorageFloat(from) || isStorageFloat(type))
    return cast(cast(source, F32), type);
  if (type.isBool())
    return compare(Operator::Ne, source, zero(from, source.shape()));
  if (from.isFloat())
    return type.isSigned() ? make<arith::FPToSIOp>(type, result, source.value)
                           : make<arith::FPToUIOp>(type, result, source.value);
  if (type.isFloat())
    return from.isSigned() ? make<arith::SIToFPOp>(type, result, source.value)
                           : make<arith::UIToFPOp>(type, result, source.value);
  if (from.bits() == type.bits())
    return {source.value, type};
  if (from.bits() > type.bits())
    return make<arith::TruncIOp>(type, result, source.value);
  return from.isSigned() ? make<arith::ExtSIOp>(type, result, source.value)
                         : make<arith::ExtUIOp>(type, result, source.value);
}

Tensor TensorBuilder::bitcast(Tensor source, DType type) {
  if (!source || source.type.isPointer() || type.isPointer())
    return cast(source, type);
  if (source.type.bits() != type.bits())
    return fail("cannot bitcast " + source.type.str() + " to " + type.str() + ": they have " +
                Twine(source.type.bits()) + " and " + Twine(type.bits()) + " bits");
  Type result = typeOf(type, source.shape());
  if (result == source.value.getType())
    return {source.value, type};
  noteUse(type);
  return make<arith::BitcastOp>(type, result, source.value);
}

Tensor TensorBuilder::condition(Tensor source) {
  if (source.size() != 1)
    return fail("a condition must be a scalar, but this is " + source.str() +
                "; use 'tl.where' to choose element by element");
  return cast(reshape(source, {}), Bool);
}

} // namespace nereid::frontend
