#include "compiler/analysis/Gathers.h"

using namespace mlir;

namespace nereid {
namespace {

constexpr unsigned kMaxDepth = 24;

/// Each tile that is not free falls into two: one that is free and has its type, and one of `i64`
/// and rank one. Either is null where it would be zero.
class Splitter {
public:
  struct Parts {
    Value affine, offsets;
    int dimension = -1;
  };

  explicit Splitter(AffineAnalysis &analysis) : analysis(analysis) {}

  std::optional<Parts> split(Value tile, unsigned depth = 0) {
    if (analysis.free.contains(tile) && analysis.of(tile))
      return Parts{tile};
    if (auto found = known.find(tile); found != known.end())
      return found->second;
    Operation *op = tile.getDefiningOp();
    std::optional<Parts> parts = op && depth < kMaxDepth ? descend(op, depth) : std::nullopt;
    return known[tile] = parts ? parts : whole(tile);
  }

private:
  static OpBuilder after(Value value) {
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    return builder;
  }

  std::optional<Parts> descend(Operation *op, unsigned depth) {
    std::optional<SmallVector<int>> sources = sourceDimensions(op);
    bool isSum = isa<arith::AddIOp, tile::AddPtrOp>(op);
    if ((!sources && !isSum && !isa<arith::ExtSIOp>(op)) ||
        tile::elementBytes(op->getOperand(0).getType()) < sizeof(int32_t))
      return std::nullopt;
    std::optional<Parts> parts = split(op->getOperand(0), depth + 1);
    std::optional<Parts> more = isSum ? split(op->getOperand(1), depth + 1) : Parts();
    if (!parts || !more || (parts->offsets && more->offsets && parts->dimension != more->dimension))
      return std::nullopt;
    if (sources && parts->offsets)
      parts->dimension =
          static_cast<int>(llvm::find(*sources, parts->dimension) - sources->begin());

    OpBuilder builder = after(op->getResult(0));
    if (parts->affine && (!isSum || more->affine)) {
      Operation *copy = builder.clone(*op);
      copy->setOperands(isSum ? ValueRange{parts->affine, more->affine}
                              : ValueRange(parts->affine));
      parts->affine = copy->getResult(0);
    } else if (!parts->affine) {
      parts->affine = more->affine;
    }
    if (!parts->offsets)
      return Parts{parts->affine, more->offsets, more->dimension};
    if (more->offsets)
      parts->offsets = arith::AddIOp::create(builder, op->getLoc(), parts->offsets, more->offsets);
    return parts;
  }

  /// An integer tile with only one side longer than one is all offsets.
  static std::optional<Parts> whole(Value tile) {
    auto type = cast<RankedTensorType>(tile.getType());
    const int64_t *side = llvm::find(type.getShape(), type.getNumElements());
    if (!isa<IntegerType>(type.getElementType()) || side == type.getShape().end() || *side == 1)
      return std::nullopt;
    OpBuilder builder = after(tile);
    Value offsets =
        tile::ReshapeOp::create(builder, tile.getLoc(), type.clone(ArrayRef(*side)), tile);
    if (!type.getElementType().isInteger(64))
      offsets = arith::ExtSIOp::create(builder, tile.getLoc(),
                                       RankedTensorType::get(*side, builder.getI64Type()), offsets);
    return Parts{{}, offsets, static_cast<int>(side - type.getShape().begin())};
  }

  AffineAnalysis &analysis;
  DenseMap<Value, std::optional<Parts>> known;
};

} // namespace

std::optional<Gather> Gather::split(Value pointers, AffineAnalysis &analysis) {
  // With one dimension there is nothing left for a view to describe.
  if (analysis.free.contains(pointers) ||
      llvm::count_if(tile::shapeOf(pointers.getType()), [](int64_t side) { return side > 1; }) < 2)
    return std::nullopt;
  std::optional<Splitter::Parts> parts = Splitter(analysis).split(pointers);
  if (!parts || !parts->affine || !parts->offsets)
    return std::nullopt;
  return Gather{parts->affine, parts->offsets, static_cast<unsigned>(parts->dimension)};
}

} // namespace nereid
