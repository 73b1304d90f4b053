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
