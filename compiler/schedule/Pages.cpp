#include "compiler/schedule/Pages.h"

#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Strides.h"
#include "compiler/layout/BulkBox.h"

using namespace mlir;

namespace nereid::scheduling {
namespace {

constexpr unsigned kMostDepth = 24;

bool isPlaced(Value value) { return static_cast<bool>(wave::layoutAttrOf(value.getType())); }

bool isRepeatable(Value value, unsigned &budget) {
  Operation *op = value.getDefiningOp();
  if (!isPlaced(value))
    return true;
  if (!op || budget == 0 || op->getNumResults() != 1)
    return false;
  --budget;
  if (auto convert = dyn_cast<wave::ConvertOp>(op))
    return !isPlaced(convert.getSource());
  return (op->hasTrait<OpTrait::Elementwise>() ||
          isa<tile::LoadOp, tile::ReshapeOp, tile::BroadcastOp, tile::PermuteOp>(op)) &&
         (!isa<tile::LoadOp>(op) || !op->getOperand(0).getDefiningOp<tile::ViewOp>() ||
          !op->getOperand(0).getDefiningOp<tile::ViewOp>().getOffsets()) &&
         llvm::all_of(op->getOperands(), [&](Value it) { return isRepeatable(it, budget); });
}

/// What each step adds to a tile of integers, within the runs of its lowest bits.
class Slopes {
public:
  explicit Slopes(unsigned bits) : bits(bits) {}

  std::optional<Pages> of(Value value, unsigned depth = 0) {
    if (std::optional<int64_t> step = constantStep(value))
      return Pages{1U << bits, *step};
    Operation *op = value.getDefiningOp();
    if (!op || depth == kMostDepth)
      return std::nullopt;
    auto operand = [&](unsigned side) { return of(op->getOperand(side), depth + 1); };
    if (isa<arith::ExtSIOp, wave::ConvertOp, tile::ReshapeOp>(op))
      return operand(0);
    if (!isa<arith::AddIOp, arith::MulIOp>(op))
      return std::nullopt;
    for (unsigned side : {0, 1}) {
      Value other = op->getOperand(1 - side);
      if (constantStep(other) != 0)
        continue;
      std::optional<Pages> slope = operand(side);
      if (!slope || isa<arith::AddIOp>(op))
        return slope;
      auto convert = other.getDefiningOp<wave::ConvertOp>();
      if (slope->scalar || !(slope->scalar = splatSource(convert ? convert.getSource() : other)))
        return std::nullopt;
      return slope;
    }
    return std::nullopt;
  }

private:
  std::optional<int64_t> constantStep(Value value) {
    Strides known = strides.of(value);
    std::optional<int64_t> first = known.steps[0];
    for (unsigned bit = 1; first && bit < bits; ++bit)
      if (known.steps[bit] != *first << bit)
        return std::nullopt;
    return first;
  }

  unsigned bits;
  StrideAnalysis strides{/*trustsRunHints=*/false};
};

} // namespace

std::optional<Pages> Pages::of(tile::ViewOp view) {
  std::optional<uint32_t> indexed = view.getIndexed();
  unsigned budget = 2 * kMostDepth;
  if (!indexed || !isRepeatable(view.getOffsets(), budget))
    return std::nullopt;
  unsigned most =
      std::min(indexBits(view.getOffsets().getType()), llvm::Log2_32(BulkBox::kMaxRows));
  for (auto [dimension, start] : llvm::enumerate(view.getStarts())) {
    if (dimension != *indexed && constantValue(start) != 0)
      return std::nullopt;
    most = std::min(most, llvm::Log2_64(StrideAnalysis(false).of(start).divisor));
  }
  Value stride = view.getStrides()[*indexed];
  bool hasStride = constantValue(stride) != 0;
  for (unsigned bits = most; 1U << bits >= Pages::kLeastRows; --bits) {
    std::optional<Pages> pages = Slopes(bits).of(view.getOffsets());
    if (pages && (hasStride ? pages->factor == 0 : pages->factor > 0))
      return hasStride ? Pages{pages->rows, 1, stride} : pages;
  }
  return std::nullopt;
}

Value WholeOffsets::viewOf(tile::ViewOp view, ThreadShape threads, unsigned waves) {
  Layout layout{indexBits(view.getOffsets().getType()), {}, {}};
  layout.lanes.resize(threads.laneBits);
  layout.waves.resize(threads.waveBits);
  for (unsigned bit = 0; 1U << bit < waves; ++bit)
    layout.waves[bit] = (1U << layout.bits) / waves << bit;
  Value offsets = repeat(view.getOffsets(), layout);
  OpBuilder builder(view);
  if (!isPlaced(offsets))
    offsets =
        wave::ConvertOp::create(builder, view.getLoc(), layout.apply(offsets.getType()), offsets);
  auto copy = cast<tile::ViewOp>(builder.clone(*view));
  copy.getOffsetsMutable().assign(offsets);
  return copy;
}

Value WholeOffsets::repeat(Value value, const Layout &layout) {
  if (!isPlaced(value))
    return value;
  Type type = layout.apply(value.getType());
  if (Value known = copies.lookup({value, type}))
    return known;
  Operation *op = value.getDefiningOp();
  Layout source = isa<tile::BroadcastOp, tile::PermuteOp>(op)
                      ? layout.map(sourceBits(op), indexBits(op->getOperand(0).getType()))
                      : layout;
  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value it) { return repeat(it, source); });
  Operation *copy = OpBuilder(op).clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(type);
  return copies[{value, type}] = copy->getResult(0);
}

} // namespace nereid::scheduling
