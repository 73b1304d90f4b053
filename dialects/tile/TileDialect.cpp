#include "dialects/tile/Tile.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include <dialects/tile/Dialect.cpp.inc>
#include <dialects/tile/Enums.cpp.inc>
#define GET_TYPEDEF_CLASSES
#include <dialects/tile/Types.cpp.inc>
#define GET_OP_CLASSES
#include <dialects/tile/Ops.cpp.inc>

using namespace mlir;

namespace nereid::tile {

void TileDialect::initialize() {
  addTypes<PointerType>();
  addOperations<
#define GET_OP_LIST
#include <dialects/tile/Ops.cpp.inc>
      >();
}

LogicalResult TileDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  StringRef name = attribute.getName();
  bool isUnit = isa<UnitAttr>(attribute.getValue());
  auto numbers = dyn_cast<DenseI32ArrayAttr>(attribute.getValue());
  if ((name == kLikelyDivisorsAttr && isa<KernelOp>(op) && numbers &&
       numbers.size() == cast<KernelOp>(op).getDivisors().size()) ||
      (name == kExclusiveAttr && isa<KernelOp>(op) && numbers) ||
      (name == kStagesAttr && isa<scf::ForOp>(op) && isa<IntegerAttr>(attribute.getValue())) ||
      (name == kOrderedAttr && isa<scf::ForOp>(op) && isUnit) ||
      (name == kApartAttr && isa<scf::IfOp>(op) && isa<IntegerAttr>(attribute.getValue())) ||
      (name == kRareAttr && isa<arith::SelectOp, arith::MulFOp, scf::ForOp>(op) && isUnit) ||
      (name == kRoundedAttr && isa<arith::MulFOp, ReduceOp>(op) && isUnit) ||
      (name == kReferenceAttr && isa<arith::MaxNumFOp, arith::MaximumFOp>(op) && isUnit) ||
      (name == kLagAttr && isa<arith::CmpFOp>(op) && isUnit) ||
      (name == kLargestAttr && isa<MathOp>(op) && isa<FloatAttr>(attribute.getValue())) ||
      (name == kInstructionAttr && isa<DotOp>(op) && isa<StringAttr>(attribute.getValue())) ||
      (name == kDepthBitsAttr && isa<DotOp>(op) && isa<DenseI32ArrayAttr>(attribute.getValue())))
    return success();
  return op->emitOpError("cannot take ") << name << " = " << attribute.getValue();
}

Value splatSource(Value value) {
  auto splat = value.getDefiningOp<SplatOp>();
  return splat ? splat.getSource() : Value();
}

Operation *simpleCombiner(Operation *op) {
  Block &body = op->getRegion(0).front();
  Operation &first = body.front();
  bool isSimple = op->getNumOperands() == 1 && llvm::hasNItems(body, 2) &&
                  first.getNumOperands() == 2 && first.getOperand(0) != first.getOperand(1) &&
                  body.back().getOperand(0).getDefiningOp() == &first &&
                  llvm::all_of(first.getOperands(),
                               [&](Value operand) { return operand.getParentBlock() == &body; });
  return isSimple ? &first : nullptr;
}

ArrayRef<int64_t> shapeOf(Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile ? tile.getShape() : ArrayRef<int64_t>();
}

unsigned elementBytes(Type type) {
  Type element = getElementTypeOrSelf(type);
  return isa<PointerType>(element) ? sizeof(uint64_t) : (element.getIntOrFloatBitWidth() + 7) / 8;
}

Type withElement(Type type, Type element) {
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile ? tile.clone(element) : element;
}

} // namespace nereid::tile
