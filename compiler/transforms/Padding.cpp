// Tiles have sides that are powers of two, so a head of 80 channels sits in 128, masked off beyond.
// The instructions that only meet the padding can be left out:
//
// 1. those from some depth along K on, where both operands are provably zero; and
// 2. those from some column on, where the result reaches nothing but masked-off stores.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/analysis/Positions.h"
#include "compiler/transforms/Passes.h"

using namespace mlir;

namespace nereid {
namespace {

/// A position from which an access is masked off along a dimension; at worst the side.
int64_t extentOf(Operation *access, unsigned dimension) {
  int64_t side = tile::shapeOf(pointerOf(access).getType())[dimension];
  auto view = pointerOf(access).getDefiningOp<tile::ViewOp>();
  if (view) {
    Value count = view.getCounts()[dimension];
    if (auto select = count.getDefiningOp<arith::SelectOp>();
        select && constantValue(select.getFalseValue()) == 0)
      count = select.getTrueValue();
    return constantValue(count).value_or(side);
  }
  AffineAnalysis affine;
  for (Value part : maskOf(access) ? affine.conjuncts(maskOf(access)) : SmallVector<Value>())
    if (std::optional<Limit> limit = affine.limitOf(part);
        limit && limit->dimension == dimension && !limit->isLower && !limit->inclusive &&
        constantValue(limit->first) == 0 && affine.mayWrap(limit->index).empty())
      side = std::min(side, constantValue(limit->bound).value_or(side));
  return side;
}

/// A position along a dimension from which a tile is zero; at worst the side.
int64_t zerosFrom(Value tile, unsigned dimension) {
  Operation *op = tile.getDefiningOp();
  if (auto load = dyn_cast_or_null<tile::LoadOp>(op); load && isZeroFill(load.getOther()))
    return extentOf(load, dimension);
  if (isa_and_nonnull<tile::FpCastOp>(op))
    return zerosFrom(op->getOperand(0), dimension);
  if (std::optional<SmallVector<int>> sources = op ? sourceDimensions(op) : std::nullopt;
      sources && (*sources)[dimension] >= 0)
    return zerosFrom(op->getOperand(0), (*sources)[dimension]);
  return tile::shapeOf(tile.getType())[dimension];
}

} // namespace

void trimPadding(tile::KernelOp kernel, KernelContext &context) {
  for (tile::DotOp dot : collectOps<tile::DotOp>(kernel)) {
    unsigned last = dot.getType().getRank() - 1;
    int64_t depth = std::max(zerosFrom(dot.getLhs(), last), zerosFrom(dot.getRhs(), last - 1));
    // A scale of NaN would make even the padding count.
    if (!dot.isScaled() && depth > 0 && depth < dot.getLhs().getType().getDimSize(last)) {
      dot.setDepth(depth);
      context.applied(dot, "K is only padding from " + Twine(depth) + " on");
    }

    int64_t width = dot.getType().getDimSize(last), columns = 1;
    auto hides = [&](Operation *store, unsigned dimension) {
      columns = std::max(columns, extentOf(store, dimension));
      return columns < width;
    };
    if (DeadPositions{hides, [](LoopLikeOpInterface) { return true; }}.holdFor(dot, last) &&
        columns < width) {
      dot.setColumns(columns);
      context.applied(dot, "the columns are only padding from " + Twine(columns) + " on");
    }
  }
}

} // namespace nereid
