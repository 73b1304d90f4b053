// Loads, stores and atomics.
#include "compiler/frontend/typing/TensorBuilder.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace nereid::frontend {
namespace {

bool isZeroBits(Value value) {
  while (isa_and_nonnull<tile::SplatOp, tile::FpCastOp, arith::SIToFPOp, arith::ExtSIOp,
                         arith::TruncIOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return matchPattern(value, m_Zero()) || matchPattern(value, m_PosZeroFloat());
}

std::optional<tile::AtomicKind> specialise(tile::AtomicKind kind, DType type) {
  using enum tile::AtomicKind;
  if (!type.isPointer() && (kind == Load || kind == Store))
    return kind;
  if (type.isPointer() || type.isFp8() || type.bits() < 16)
    return std::nullopt;
  switch (kind) {
  case Exchange:
    return kind;
  case Add:
    return type.isFloat() ? FAdd : Add;
  case Max:
    return type.isFloat() ? FMax : type.isSigned() ? Max : UMax;
  case Min:
    return type.isFloat() ? FMin : type.isSigned() ? Min : UMin;
  default:
    return type.isFloat() ? std::nullopt : std::optional(kind);
  }
}

} // namespace

/// Converts `data` to what memory holds, and gives all three one shape.
bool TensorBuilder::prepareAccess(Tensor &pointer, Tensor &data, Tensor &mask) {
  if (!pointer.type.isPointer())
    fail("expected a pointer, got " + pointer.str());
  else if (mask && !mask.type.isBool())
    fail("a mask must hold bools, but this one is " + mask.str());
  else if (pointer.rank() == 0 && (data.rank() > 0 || mask.rank() > 0))
    fail("the pointer is a scalar, but the " +
         (data.rank() > 0 ? "value is " + data.str() : "mask is " + mask.str()));
  if (reporter.hasFailed())
    return false;
  data = cast(cast(data, pointer.type.pointee()), storedTypeOf(pointer.type.pointee()));
  broadcast({&pointer, &data, &mask});
  return !reporter.hasFailed();
}

Tensor TensorBuilder::load(Tensor pointer, Tensor mask, Tensor other, tile::CacheHint cache,
                           bool isVolatile) {
  if (other && (!mask || isZeroBits(other.value)))
    other = {};
  if (!prepareAccess(pointer, other, mask))
    return {};
  DType stored = storedTypeOf(pointer.type.pointee());
  return cast(make<tile::LoadOp>(stored, typeOf(stored, pointer.shape()), pointer.value, mask.value,
                                 other.value, cache, isVolatile),
              pointer.type.pointee());
}

void TensorBuilder::store(Tensor pointer, Tensor value, Tensor mask, tile::CacheHint cache) {
  if (prepareAccess(pointer, value, mask))
    create<tile::StoreOp>(pointer.value, value.value, mask.value, cache);
}

Tensor TensorBuilder::atomic(tile::AtomicKind kind, Tensor pointer, Tensor value, Tensor mask,
                             AtomicOptions options) {
  if (!prepareAccess(pointer, value, mask))
    return {};
  std::optional<tile::AtomicKind> exact = specialise(kind, pointer.type.pointee());
  if (!exact)
    return fail("this atomic operation does not apply to " + pointer.type.pointee().str());
  return make<tile::AtomicOp>(value.type, value.value.getType(), *exact, pointer.value, value.value,
                              mask.value, options.ordering, options.scope);
}

Tensor TensorBuilder::compareSwap(Tensor pointer, Tensor expected, Tensor value,
                                  AtomicOptions options) {
  Tensor unmasked;
  broadcast({&expected, &value});
  if (!prepareAccess(pointer, expected, unmasked) || !prepareAccess(pointer, value, unmasked))
    return {};
  if (!specialise(tile::AtomicKind::Exchange, pointer.type.pointee()))
    return fail("this atomic operation does not apply to " + pointer.type.pointee().str());
  return make<tile::CompareSwapOp>(value.type, value.value.getType(), pointer.value, expected.value,
                                   value.value, options.ordering, options.scope);
}

} // namespace nereid::frontend
