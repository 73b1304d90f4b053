#include "compiler/merge/Parts.h"

#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid::merging {

Value isolate(OpBuilder &builder, Value tile, unsigned axis, int32_t bit) {
  SmallVector<int64_t> shape(tile::shapeOf(tile.getType()));
  shape[axis] >>= bit + 1;
  shape.insert(shape.begin() + axis + 1, {2, int64_t{1} << bit});
  return reshapeTo(builder, tile, shape);
}

void splitInto(SmallVectorImpl<Value> &parts, ImplicitLocOpBuilder &at, Value tile, unsigned axis,
               uint32_t mask) {
  if (mask == 0)
    return parts.push_back(tile);
  SmallVector<int64_t> half(tile::shapeOf(tile.getType()));
  half[axis] /= 2;
  Value apart = isolate(at, tile, axis, bitsOf(mask).back());
  auto type = cast<RankedTensorType>(apart.getType());
  auto order = llvm::to_vector(llvm::seq(static_cast<int32_t>(type.getRank())));
  std::rotate(order.begin() + axis + 1, order.begin() + axis + 2, order.end());
  auto shape = llvm::map_to_vector(order, [&](int32_t from) { return type.getDimSize(from); });
  Type piece = type.clone(ArrayRef(shape).drop_back());
  auto split = tile::SplitOp::create(at, piece, piece,
                                     tile::PermuteOp::create(at, type.clone(shape), apart, order));
  for (Value side : split.getResults())
    splitInto(parts, at, reshapeTo(at, side, half), axis, mask & ~llvm::bit_floor(mask));
}

} // namespace nereid::merging
