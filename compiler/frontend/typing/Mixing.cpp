// Follows each bit of the sources' positions through the ops that use them. An op mixes positions
// if it consumes such a bit, as a reduction does, or makes two different ones meet.
#include "compiler/frontend/typing/Transforms.h"

using namespace mlir;

namespace nereid::frontend {
namespace {

/// For each bit of a tile's row-major index, the highest first: which bit of a position it is, or
/// 0.
using Labels = SmallVector<unsigned>;

unsigned bitsOf(int64_t side) { return llvm::Log2_64(side); }

Labels positionsOf(Value value, unsigned axes) {
  Labels labels;
  for (auto [axis, side] : llvm::enumerate(tile::shapeOf(value.getType())))
    for (unsigned bit = bitsOf(side); bit > 0; --bit)
      labels.push_back(axis < axes ? axis * 32 + bit : 0);
  return labels;
}

class Tracer {
public:
  /// False if the labels contradict those that the value has.
  bool merge(Value value, ArrayRef<unsigned> labels) {
    Labels own = of(value);
    for (auto [mine, theirs] : llvm::zip(own, labels)) {
      if (mine != 0 && theirs != 0 && mine != theirs)
        return false;
      mine |= theirs;
    }
    known[value] = std::move(own);
    return true;
  }

  Operation *trace(Operation *op) {
    if (!isa<scf::SCFDialect>(op->getDialect()) || op->getNumRegions() == 0)
      return follow(op) ? nullptr : op;
    // The second round sees what one iteration hands to the next.
    for (unsigned round = 0; round < 2; ++round) {
      if (!flowThrough(op))
        return op;
      for (Region &region : op->getRegions())
        for (Operation &inner : region.getOps())
          if (Operation *found = trace(&inner))
            return found;
    }
    return flowThrough(op) ? nullptr : op;
  }

private:
  Labels of(Value value) const {
    auto found = known.find(value);
    return found == known.end() ? positionsOf(value, 0) : found->second;
  }

  SmallVector<Labels> byDimension(Value value) const {
    Labels all = of(value);
    ArrayRef<unsigned> rest = all;
    return llvm::map_to_vector(tile::shapeOf(value.getType()), [&](int64_t side) {
      return Labels(std::exchange(rest, rest.drop_front(bitsOf(side))).take_front(bitsOf(side)));
    });
  }

  bool mergeDimensions(Value value, ArrayRef<Labels> dimensions) {
    Labels all;
    for (auto [labels, side] : llvm::zip(dimensions, tile::shapeOf(value.getType())))
      llvm::append_range(all, labels.size() == bitsOf(side) ? labels : Labels(bitsOf(side)));
    return merge(value, all);
  }

  bool flow(ValueRange from, ValueRange to) {
    return llvm::all_of(llvm::zip(from, to),
                        [&](auto pair) { return merge(std::get<1>(pair), of(std::get<0>(pair))); });
  }

  bool flowThrough(Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return flow(loop.getInitArgs(), loop.getRegionIterArgs()) &&
             flow(loop.getYieldedValues(), loop.getRegionIterArgs()) &&
             flow(loop.getRegionIterArgs(), loop.getResults());
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      return flow(loop.getInits(), loop.getBeforeArguments()) &&
             flow(loop.getYieldOp().getOperands(), loop.getBeforeArguments()) &&
             flow(loop.getConditionOp().getArgs(), loop.getAfterArguments()) &&
             flow(loop.getAfterArguments(), loop.getResults());
    return llvm::all_of(op->getRegions(), [&](Region &arm) {
      return arm.empty() || flow(arm.front().getTerminator()->getOperands(), op->getResults());
    });
  }

  bool follow(Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      SmallVector<Labels> dimensions = byDimension(operand.get());
      if (std::optional<size_t> axis = consumedAxis(operand)) {
        if (llvm::any_of(dimensions[*axis], [](unsigned label) { return label != 0; }))
          return false;
        if (isa<tile::ReduceOp>(op))
          dimensions.erase(dimensions.begin() + *axis);
      }
      if (auto permute = dyn_cast<tile::PermuteOp>(op))
        dimensions = llvm::map_to_vector(permute.getOrder(), [&](int d) { return dimensions[d]; });
      for (Value result : op->getResults())
        if (!(isa<tile::ReshapeOp>(op) ? merge(result, of(operand.get()))
                                       : mergeDimensions(result, dimensions)))
          return false;
    }
    return true;
  }

  static std::optional<size_t> consumedAxis(OpOperand &operand) {
    Operation *op = operand.getOwner();
    size_t rank = tile::shapeOf(operand.get().getType()).size(),
           number = operand.getOperandNumber();
    if (isa<tile::ReduceOp, tile::ScanOp>(op) || (isa<tile::GatherOp>(op) && number == 0))
      return op->getAttrOfType<IntegerAttr>("axis").getInt();
    if (isa<tile::SplitOp>(op) || (isa<tile::DotOp>(op) && number != 2))
      return rank - 1 - number % 3;
    return std::nullopt;
  }

  DenseMap<Value, Labels> known;
};

} // namespace

Operation *findMixing(Value result, ArrayRef<Value> sources, unsigned axes) {
  Tracer tracer;
  for (Value source : sources)
    tracer.merge(source, positionsOf(source, axes));
  for (Operation *op : opsBetween(sources, result))
    if (Operation *found = tracer.trace(op))
      return found;
  // Each position must end where it began.
  return tracer.merge(result, positionsOf(result, 2)) ? nullptr : result.getDefiningOp();
}

} // namespace nereid::frontend
