// Verifiers and effects of the tile ops.
#include "dialects/tile/Tile.h"

using namespace mlir;

namespace nereid::tile {
namespace {

using Effects = SmallVectorImpl<SideEffects::EffectInstance<MemoryEffects::Effect>>;

LogicalResult verifyShape(Operation *op, StringRef what, Type type, ArrayRef<int64_t> expected) {
  if (shapeOf(type) == expected)
    return success();
  return op->emitOpError("expected ") << what << " of shape [" << expected << "], got " << type;
}

LogicalResult verifyAccess(Operation *op, Value pointer, Type data, Value mask) {
  Type pointee = cast<PointerType>(getElementTypeOrSelf(pointer)).getPointee();
  if (getElementTypeOrSelf(data) != pointee)
    return op->emitOpError("expected elements of type ") << pointee << ", got " << data;
  ArrayRef<int64_t> shape = shapeOf(pointer.getType());
  if (mask && failed(verifyShape(op, "a mask", mask.getType(), shape)))
    return failure();
  return verifyShape(op, "data", data, shape);
}

LogicalResult verifyAxis(Operation *op, unsigned axis, Type type) {
  if (axis < shapeOf(type).size())
    return success();
  return op->emitOpError("expected an axis of ") << type << ", got " << axis;
}

LogicalResult verifyCombiner(Operation *op, unsigned axis, bool dropsAxis) {
  if (op->getNumOperands() == 0 || op->getNumOperands() != op->getNumResults())
    return op->emitOpError("expected one result for each of one or more inputs");
  Type first = op->getOperand(0).getType();
  if (failed(verifyAxis(op, axis, first)))
    return failure();
  SmallVector<int64_t> shape(shapeOf(first));
  if (dropsAxis)
    shape.erase(shape.begin() + axis);
  SmallVector<Type> elements;
  for (auto [input, output] : llvm::zip(op->getOperandTypes(), op->getResultTypes())) {
    if (failed(verifyShape(op, "an input", input, shapeOf(first))) ||
        failed(verifyShape(op, "a result", output, shape)))
      return failure();
    elements.push_back(getElementTypeOrSelf(input));
  }
  Block &body = op->getRegion(0).front();
  if (body.empty() || !llvm::equal(body.back().getOperandTypes(), elements) ||
      !llvm::equal(body.getArgumentTypes(), llvm::concat<Type>(elements, elements)))
    return op->emitOpError("expected a combiner from two sets of (") << elements << ") to one";
  return success();
}

LogicalResult verifyPair(Operation *op, Type half, Type whole) {
  SmallVector<int64_t> shape(shapeOf(half));
  shape.push_back(2);
  return verifyShape(op, "the joined tile", whole, shape);
}

} // namespace

LogicalResult KernelOp::verify() {
  if (getDivisors().size() != getBody()->getNumArguments())
    return emitOpError("expected ")
           << getBody()->getNumArguments() << " divisors, got " << getDivisors().size();
  return success();
}

LogicalResult BroadcastOp::verify() {
  ArrayRef<int64_t> from = getSource().getType().getShape();
  ArrayRef<int64_t> to = getType().getShape();
  auto stretches = [](auto pair) {
    return std::get<0>(pair) == 1 || std::get<0>(pair) == std::get<1>(pair);
  };
  if (from.size() != to.size() || !llvm::all_of(llvm::zip(from, to), stretches))
    return emitOpError("cannot stretch [") << from << "] to [" << to << "]";
  return success();
}

LogicalResult ReshapeOp::verify() {
  int64_t count = getSource().getType().getNumElements();
  if (count != getType().getNumElements())
    return emitOpError("expected ") << count << " elements, got " << getType().getNumElements();
  return success();
}

LogicalResult PermuteOp::verify() {
  ArrayRef<int64_t> from = getSource().getType().getShape();
  auto dimensions = llvm::seq<int32_t>(0, static_cast<int32_t>(from.size()));
  if (!std::is_permutation(getOrder().begin(), getOrder().end(), dimensions.begin(),
                           dimensions.end()))
    return emitOpError("expected a permutation of ") << from.size() << " dimensions";
  SmallVector<int64_t> shape;
  for (int32_t dimension : getOrder())
    shape.push_back(from[dimension]);
  return verifyShape(*this, "a result", getType(), shape);
}

LogicalResult JoinOp::verify() { return verifyPair(*this, getLhs().getType(), getType()); }

LogicalResult SplitOp::verify() {
  return verifyPair(*this, getLhs().getType(), getSource().getType());
}

LogicalResult GatherOp::verify() {
  if (failed(verifyAxis(*this, getAxis(), getSource().getType())) ||
      failed(verifyAxis(*this, getAxis(), getType())))
    return failure();
  SmallVector<int64_t> shape(getSource().getType().getShape());
  shape[getAxis()] = getType().getDimSize(getAxis());
  return success(succeeded(verifyShape(*this, "indices", getIndices().getType(), shape)) &&
                 succeeded(verifyShape(*this, "a result", getType(), shape)));
}

LogicalResult DotOp::verify() {
  ArrayRef<int64_t> lhs = getLhs().getType().getShape();
  ArrayRef<int64_t> rhs = getRhs().getType().getShape();
  size_t rank = lhs.size();
  if (rank != rhs.size() || (rank != 2 && rank != 3) || lhs.drop_back(2) != rhs.drop_back(2))
    return emitOpError("expected two matrices or two equal batches of them");
  int64_t depth = lhs.back() << (isPacked(0) ? 1 : 0);
  if (int64_t other = rhs[rank - 2] << (isPacked(1) ? 1 : 0); depth != other)
    return emitOpError("expected equal contraction sizes, got ") << depth << " and " << other;
  if (isScaled() && getScales().size() != 2)
    return emitOpError("expected no scales or two, got ") << getScales().size();
  for (auto [side, scale] : llvm::enumerate(getScales())) {
    ArrayRef<int64_t> given = shapeOf(scale.getType());
    SmallVector<int64_t> wanted(side == 0 ? lhs : rhs);
    if (size_t axis = rank - 1 - side; given.size() == rank)
      wanted[axis] = std::min(given[axis], depth);
    if (failed(verifyShape(*this, "a scale", cast<RankedTensorType>(scale.getType()), wanted)))
      return failure();
  }
  SmallVector<int64_t> shape(lhs);
  shape.back() = rhs.back();
  if (getDepth().value_or(1) - 1 >= depth || getColumns().value_or(1) - 1 >= rhs.back())
    return emitOpError("expected a depth and columns from 1 to the operands' sides");
  return verifyShape(*this, "a result", getType(), shape);
}

LogicalResult ReduceOp::verify() { return verifyCombiner(*this, getAxis(), /*dropsAxis=*/true); }

LogicalResult ScanOp::verify() { return verifyCombiner(*this, getAxis(), /*dropsAxis=*/false); }

LogicalResult LoadOp::verify() {
  if (getOther() && getOther().getType() != getType())
    return emitOpError("expected a fill of type ") << getType() << ", got " << getOther().getType();
  return verifyAccess(*this, getPointer(), getType(), getMask());
}

LogicalResult StoreOp::verify() {
  return verifyAccess(*this, getPointer(), getValue().getType(), getMask());
}

LogicalResult AtomicOp::verify() {
  bool isLoad = getKind() == AtomicKind::Load;
  if ((isLoad || getKind() == AtomicKind::Store) && getOrdering() != Ordering::Relaxed &&
      getOrdering() != (isLoad ? Ordering::Acquire : Ordering::Release))
    return emitOpError("expected an ordering that a ")
           << stringifyAtomicKind(getKind()) << " can have, got "
           << stringifyOrdering(getOrdering());
  return verifyAccess(*this, getPointer(), getType(), getMask());
}

LogicalResult ViewOp::verify() {
  size_t rank = getType().getRank();
  if (getStrides().size() != rank || getCounts().size() != rank)
    return emitOpError("expected ") << rank << " strides and counts, got " << getStrides().size()
                                    << " and " << getCounts().size();
  if (!getStarts().empty() && getStarts().size() != rank)
    return emitOpError("expected ") << rank << " starts or none, got " << getStarts().size();
  std::optional<uint32_t> indexed = getIndexed();
  if (indexed.has_value() != static_cast<bool>(getOffsets()))
    return emitOpError("expected offsets and an indexed dimension together");
  if (!indexed)
    return success();
  if (failed(verifyAxis(*this, *indexed, getType())))
    return failure();
  return verifyShape(*this, "offsets", getOffsets().getType(), getType().getDimSize(*indexed));
}

void LoadOp::getEffects(Effects &effects) {
  effects.emplace_back(MemoryEffects::Read::get());
  if (getIsVolatile())
    effects.emplace_back(MemoryEffects::Write::get());
}

void InlineAsmOp::getEffects(Effects &effects) {
  if (getPure())
    return;
  effects.emplace_back(MemoryEffects::Read::get());
  effects.emplace_back(MemoryEffects::Write::get());
}

} // namespace nereid::tile
