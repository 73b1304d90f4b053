#include "compiler/analysis/Registers.h"

#include "compiler/layout/Product.h"
#include "compiler/layout/SharedLayout.h"

using namespace mlir;

namespace nereid {
namespace {

/// One step's operands, for a product that reads them from shared memory itself.
unsigned fragmentWords(wave::MmaOp op, const Target &target) {
  if (op.getWarpGroup())
    return 0;
  Product product = Product::of(op, target);
  unsigned words = 0;
  for (auto [role, operand] :
       {std::pair<Role, Value>(Role::Lhs, op.getLhs()), {Role::Rhs, op.getRhs()}})
    if (!tile::isTile(operand))
      words += wordsPerThread(product.operandLayout(role, Layout::of(op.getType()))
                                  .apply(wave::tileOf(operand.getType()))) /
               product.stepCount();
  return words;
}

/// Whether nothing but the buffer's allocation stands between a load and its write to the buffer.
bool isWrittenAtOnce(tile::LoadOp load) {
  Operation *next = load->getNextNode();
  while (isa_and_nonnull<wave::AllocOp, wave::ReinterpretOp>(next))
    next = next->getNextNode();
  return next && next == stagingWrite(load);
}

/// Walks backwards, with the set of tiles that are still to be used.
class Liveness {
public:
  Liveness(const Target &target, const DenseSet<Operation *> &copied,
           DenseMap<Operation *, unsigned> &peaks)
      : target(target), copied(copied), peaks(peaks) {}

  struct Live {
    DenseSet<Value> tiles;
    unsigned words = 0;

    void add(Value tile) {
      words += tiles.insert(tile).second ? wordsPerThread(tile.getType()) : 0;
    }
    void remove(ValueRange values) {
      for (Value value : values)
        words -= tiles.erase(value) ? wordsPerThread(value.getType()) : 0;
    }
  };

  /// Turns what is live after a block into what is live before it, and gives the peak.
  unsigned visit(Block &block, Live &live) {
    unsigned peak = 0;
    for (Operation &op : llvm::reverse(block)) {
      if (isa<RegionBranchOpInterface>(op)) {
        peak = std::max(peak, peaks[&op] = visitControl(&op, live));
        continue;
      }
      if (op.getNumResults() == 1 && tile::isTile(op.getResult(0)) && !isHeld(op.getResult(0)))
        continue;
      unsigned extra = 0;
      if (auto product = dyn_cast<wave::MmaOp>(op)) {
        use({product.getLhs(), product.getRhs()}, live);
        extra = fragmentWords(product, target);
      }
      unsigned after = live.words + extra;
      live.remove(op.getResults());
      use(op.getOperands(), live);
      if (!op.hasTrait<OpTrait::Elementwise>() && !isa<wave::PartialSumOp>(op))
        peak = std::max({peak, after, live.words});
    }
    live.remove(block.getArguments());
    return peak;
  }

private:
  unsigned visitControl(Operation *op, Live &live) {
    live.remove(op->getResults());
    // What a loop takes from outside is needed again in the next iteration.
    if (isa<LoopLikeOpInterface>(op))
      op->walk([&](Operation *inner) {
        for (Value operand : inner == op ? ValueRange() : inner->getOperands())
          for (Value tile : holdersOf(operand))
            if (!op->isAncestor(tile.getParentBlock()->getParentOp()))
              live.add(tile);
      });
    unsigned peak = 0;
    const Live after = live;
    for (Region &region : op->getRegions()) {
      Live own = after;
      for (Block &block : region)
        peak = std::max(peak, visit(block, own));
      for (Value tile : own.tiles)
        live.add(tile);
    }
    use(op->getOperands(), live);
    return peak;
  }

  void use(ValueRange values, Live &live) {
    for (Value value : values)
      for (Value tile : holdersOf(value))
        live.add(tile);
  }

  bool isHeld(Value value) { return llvm::is_contained(holdersOf(value), value); }

  /// The tiles whose registers a use of this value needs.
  SmallVector<Value, 2> holdersOf(Value value) {
    if (!tile::isTile(value))
      return {};
    if (auto found = holders.find(value); found != holders.end())
      return found->second;
    SmallVector<Value, 2> tiles;
    Operation *op = value.getDefiningOp();
    auto load = dyn_cast_or_null<tile::LoadOp>(op);
    if (!wave::layoutAttrOf(value.getType())) {
      if (auto view = dyn_cast_or_null<tile::ViewOp>(op); view && view.getOffsets())
        tiles = holdersOf(view.getOffsets());
    } else if (op && isDerived(op)) {
      for (Value operand : op->getOperands())
        for (Value tile : holdersOf(operand))
          if (!llvm::is_contained(tiles, tile))
            tiles.push_back(tile);
    } else if (!load || !(isWrittenAtOnce(load) || copied.contains(load))) {
      tiles.push_back(value);
    }
    return holders[value] = tiles;
  }

  bool isDerived(Operation *op) {
    if (isa<tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp, tile::JoinOp>(op))
      return true;
    auto isSmaller = [&](Value operand) {
      return llvm::all_of(holdersOf(operand), [&](Value tile) {
        return indexBits(tile.getType()) < indexBits(op->getResult(0).getType());
      });
    };
    bool isCheap =
        isa<wave::ConvertOp>(op) || (op->hasTrait<OpTrait::Elementwise>() &&
                                     !isa<FloatType>(getElementTypeOrSelf(op->getResult(0))));
    return isCheap && llvm::all_of(op->getOperands(), isSmaller);
  }

  const Target &target;
  const DenseSet<Operation *> &copied;
  DenseMap<Operation *, unsigned> &peaks;
  DenseMap<Value, SmallVector<Value, 2>> holders;
};

} // namespace

unsigned wordsPerThread(Type placed) {
  unsigned bits = getElementTypeOrSelf(placed).isInteger(1) ? 1 : 8 * tile::elementBytes(placed);
  return llvm::divideCeil(Layout::of(placed).registers() * bits, 32);
}

wave::WriteOp stagingWrite(tile::LoadOp load) {
  return load->hasOneUse() ? dyn_cast<wave::WriteOp>(*load->user_begin()) : nullptr;
}

RegisterPressure::RegisterPressure(tile::KernelOp kernel, const Target &target,
                                   const DenseSet<Operation *> &copied) {
  Liveness::Live live;
  unsigned peak = Liveness(target, copied, peaks).visit(*kernel.getBody(), live);
  peaks[kernel] = peak;
}

unsigned wordsInFlight(tile::LoadOp load) {
  if (!tile::isTile(load))
    return 1;
  Layout layout = Layout::of(load.getType());
  return std::max(wordsPerThread(load.getType()),
                  layout.registers() >> Contiguity::of(load).vectorIn(layout).size());
}

unsigned wordsMadeEarly(scf::ForOp loop) {
  unsigned words = 0;
  loop.walk([&](arith::CmpIOp comparison) {
    if (Type type = comparison.getLhs().getType(); wave::layoutAttrOf(type))
      words = std::max(words, wordsPerThread(type) / 2);
  });
  return words;
}

unsigned wordsInTransit(scf::ForOp loop, const Target &target) {
  unsigned words = 0;
  if ((target.features & kCopyForms) == 0)
    for (tile::LoadOp load : loop.getOps<tile::LoadOp>())
      // Each vector of four words has an offset too.
      words += stagingWrite(load) ? wordsPerThread(load.getType()) * 5 / 4 : 0;
  return words;
}

} // namespace nereid
