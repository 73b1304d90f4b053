#include "compiler/schedule/TensorColumns.h"

#include "compiler/analysis/TensorSums.h"
#include "compiler/schedule/Passes.h"

#include <llvm/ADT/MapVector.h>

using namespace mlir;

namespace nereid::scheduling {
namespace {

struct Span {
  unsigned begin = 0, size = 0;

  bool meets(Span other) const {
    return std::max(begin, other.begin) < std::min(begin + size, other.begin + other.size);
  }
};

unsigned operandColumns(wave::MmaOp op) {
  return tile::isTile(op.getLhs()) ? columnsOf(op.getLhs().getType()) : 0;
}

unsigned extraColumns(wave::MmaOp op) {
  return operandColumns(op) + scaleColumnsOf(Product::withoutInstruction(op));
}

/// Of a `wave.mma` or a `wave.ready`.
Span sumOf(Operation *op) {
  return {TensorPlaces::of(op).sum, columnsOf(op->getResult(0).getType())};
}

Span extrasOf(Operation *op) {
  auto product = dyn_cast<wave::MmaOp>(op);
  return product ? Span{TensorPlaces::of(op).operand, extraColumns(product)} : Span();
}

bool hasColumns(Operation *op) {
  return isa<wave::MmaOp, wave::ReadyOp>(op) && op->hasAttr(wave::kColumnsAttr);
}

bool takes(Operation *op, Span span) {
  return hasColumns(op) && (sumOf(op).meets(span) || extrasOf(op).meets(span));
}

/// The product of the same block whose result is only this one's accumulator, or null.
wave::MmaOp predecessorOf(wave::MmaOp op, ArrayRef<wave::MmaOp> products) {
  auto earlier = op.getAccumulator().getDefiningOp<wave::MmaOp>();
  return llvm::is_contained(products, earlier) && earlier->hasOneUse() ? earlier : nullptr;
}

void packBlock(ArrayRef<wave::MmaOp> products, unsigned first, unsigned limit,
               TensorColumns &columns) {
  DenseMap<Operation *, unsigned> lasting;
  unsigned floor = first, widest = 0;
  for (wave::MmaOp op : products) {
    if (!op->hasOneUse() || !op->user_begin()->hasTrait<OpTrait::IsTerminator>())
      continue;
    for (wave::MmaOp link = op; link; link = predecessorOf(link, products))
      lasting[link] = floor;
    floor += columnsOf(op.getType());
  }
  auto needOf = [&](wave::MmaOp op) {
    return extraColumns(op) + (lasting.contains(op) ? 0 : columnsOf(op.getType()));
  };
  if (llvm::any_of(products, [&](wave::MmaOp op) { return floor + needOf(op) > limit; })) {
    lasting.clear();
    floor = first;
  }
  for (wave::MmaOp op : products)
    widest = std::max(widest, needOf(op));

  // More than two products are never in flight.
  limit = std::min(limit, floor + TensorCells::kInFlight * widest);
  unsigned next = floor;
  for (wave::MmaOp op : products) {
    unsigned size = columnsOf(op.getType()), extras = extraColumns(op);
    std::optional<unsigned> sum;
    if (lasting.contains(op))
      sum = lasting[op];
    else if (wave::MmaOp earlier = predecessorOf(op, products);
             earlier && next + extras <= limit &&
             !Span{next, extras}.meets({columns.places[earlier].sum, size}))
      sum = columns.places[earlier].sum;
    if (next + extras + (sum ? 0 : size) > limit)
      next = floor;
    if (!sum)
      sum = std::exchange(next, next + size);
    columns.places[op] = {*sum, next, next + operandColumns(op)};
    next += extras;
    columns.end = std::max(columns.end, next);
  }
}

/// Whether an op of a range, or one inside it, takes any of these columns.
bool takesAny(llvm::iterator_range<Block::iterator> ops, Span span) {
  return llvm::any_of(ops, [&](Operation &outer) {
    return llvm::any_of(collectOps<Operation *>(&outer),
                        [&](Operation *op) { return takes(op, span); });
  });
}

/// The product or `wave.ready` that is a tile's only use, and puts it back as a sum; or null.
Operation *returnerOf(Value tile) {
  if (!tile.hasOneUse())
    return nullptr;
  Operation *user = *tile.user_begin();
  bool isSum = isa<wave::ReadyOp>(user) || tile.use_begin()->getOperandNumber() == 2;
  return isSum && hasColumns(user) && user->getBlock() == tile.getParentBlock() ? user : nullptr;
}

/// The token that a tile was taken from, if its sum is still in these columns before `point`.
Value tokenBehind(Value tile, Span span, Operation *point) {
  auto await = tile.getDefiningOp<wave::AwaitOp>();
  if (!await || await->getBlock() != point->getBlock())
    return {};
  Value token = await.getValues()[cast<OpResult>(tile).getResultNumber()];
  if (TensorPlaces::of(sourceOfSum(token)).sum != span.begin ||
      takesAny({await->getIterator(), point->getIterator()}, span))
    return {};
  return token;
}

void passOn(Operation *returner, Value token) {
  if (auto product = dyn_cast<wave::MmaOp>(returner))
    return product.getAccumulatorMutable().set(token);
  returner->replaceAllUsesWith(ValueRange(token));
  returner->erase();
}

void keepAcrossIterations(scf::ForOp loop, unsigned index) {
  BlockArgument argument = loop.getRegionIterArg(index);
  Operation *returner = tile::isTile(argument) ? returnerOf(argument) : nullptr;
  if (!returner)
    return;
  Span span = sumOf(returner);
  Operation *yield = loop.getBody()->getTerminator();
  Value token = tokenBehind(yield->getOperand(index), span, yield);
  if (!token || takesAny({loop.getBody()->begin(), returner->getIterator()}, span))
    return;

  ImplicitLocOpBuilder builder(returner->getLoc(), loop.getOperation());
  Type tile = argument.getType();
  OpOperand &init = loop.getInitArgsMutable()[index];
  init.set(wave::ReadyOp::create(builder, token.getType(), init.get()));
  TensorPlaces{span.begin}.record(init.get().getDefiningOp());
  yield->setOperand(index, token);
  Value result = loop.getResult(index);
  argument.setType(token.getType());
  result.setType(token.getType());
  passOn(returner, argument);
  builder.setInsertionPointAfter(loop);
  auto await = wave::AwaitOp::create(builder, tile, result, ValueRange(), ValueRange());
  result.replaceAllUsesExcept(await.getResult(0), await);
}

/// Whether each cell belongs to the same wave in every product.
bool areCellsPrivate(tile::KernelOp kernel) {
  unsigned waves = wave::resourcesOf(kernel).getWaves();
  return waves == WarpGroup::kWaves ||
         (waves == 2 * WarpGroup::kWaves &&
          llvm::all_of(collectOps<wave::MmaOp>(kernel), [](wave::MmaOp op) {
            return !hasColumns(op) ||
                   (wave::tileOf(op.getType()).getDimSize(0) >= TensorCells::kLanes &&
                    llvm::none_of(op.getScales(), tile::isTile));
          }));
}

} // namespace

TensorColumns TensorColumns::pack(tile::KernelOp kernel, const Target &target, unsigned first,
                                  const DenseSet<Operation *> &issued) {
  llvm::MapVector<Block *, SmallVector<wave::MmaOp>> blocks;
  for (wave::MmaOp op : collectOps<wave::MmaOp>(kernel))
    if (isTensorProduct(op, target) && !issued.contains(op))
      blocks[op->getBlock()].push_back(op);
  TensorColumns columns;
  columns.end = first;
  for (const auto &[block, products] : blocks)
    packBlock(products, first, target.tensorColumns, columns);
  return columns;
}

bool isTensorProduct(Operation *op, const Target &target) {
  auto product = dyn_cast<wave::MmaOp>(op);
  return product && product.getWarpGroup() && target.has(TensorMemory);
}

unsigned reservedColumns(unsigned used) {
  return std::max(llvm::bit_ceil(used), TensorCells::kFewestColumns);
}

void reserveColumns(tile::KernelOp kernel, unsigned used) {
  kernel->setAttr(wave::kColumnsAttr,
                  Builder(kernel).getI32IntegerAttr(static_cast<int32_t>(reservedColumns(used))));
}

bool runInOrder(wave::MmaOp earlier, wave::MmaOp later) {
  return earlier.getColumns() == later.getColumns() &&
         earlier.getDepthBits().size() == later.getDepthBits().size();
}

bool overwritesSum(Operation *op, wave::MmaOp product) {
  return hasColumns(product) && takes(op, sumOf(product));
}

bool overwritesOperands(Operation *op, wave::MmaOp product) {
  return hasColumns(product) && takes(op, extrasOf(product));
}

bool continuesInPlace(wave::MmaOp earlier, wave::MmaOp later) {
  return runInOrder(earlier, later) && sumOf(earlier).begin == sumOf(later).begin &&
         !extrasOf(earlier).meets(extrasOf(later));
}

void keepSumsInPlace(tile::KernelOp kernel) {
  for (scf::ForOp loop : collectOps<scf::ForOp>(kernel))
    for (unsigned index = 0; index < loop.getNumResults(); ++index)
      keepAcrossIterations(loop, index);
  for (wave::AwaitOp await : collectOps<wave::AwaitOp>(kernel))
    for (Value tile : await.getOutputs())
      if (Operation *returner = returnerOf(tile))
        if (Value token = tokenBehind(tile, sumOf(returner), returner))
          passOn(returner, token);
  if (areCellsPrivate(kernel))
    return;
  for (Operation *op : collectOps<Operation *>(kernel))
    if (OpBuilder builder(op); hasColumns(op) && writesCells(op))
      wave::BarrierOp::create(builder, op->getLoc());
}

} // namespace nereid::scheduling

namespace nereid {

/// The issuer's sums come first, and then two sets of its scales, which it uses in turn.
void allocateTensorMemory(tile::KernelOp kernel, KernelContext &context) {
  using namespace scheduling;
  if (!kernel->hasAttr(wave::kColumnsAttr))
    return;
  unsigned next = 0, scales = 0;
  for (wave::AllocOp sums : kernel.getOps<wave::AllocOp>()) {
    if (sums.getType().getSpace() != wave::MemorySpace::Tensor)
      continue;
    TensorPlaces{next}.record(sums);
    next += sums.getSlots() * columnsOf(sums.getType());
  }
  SmallVector<wave::IssueOp> issued = collectOps<wave::IssueOp>(kernel);
  for (wave::IssueOp op : issued)
    scales = std::max(scales, scaleColumnsOf(Product::withoutInstruction(op)));
  for (wave::IssueOp op : issued)
    TensorPlaces{.operand = next, .scales = next + scales}.record(op);
  TensorColumns columns =
      TensorColumns::pack(kernel, context.target(), next + TensorCells::kInFlight * scales);
  for (auto [op, places] : columns.places)
    places.record(op);
  reserveColumns(kernel, columns.end);
  context.applied(kernel, "a block takes " + Twine(reservedColumns(columns.end)) +
                              " columns of tensor memory");
}

} // namespace nereid
