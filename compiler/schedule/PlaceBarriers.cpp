// Walks the kernel with the set of accesses since the last barrier, and adds a barrier before any
// access that another thread's may conflict with.
//
// In shared memory, accesses conflict if their bytes overlap and one writes. Channels and the
// buffers of bulk copies order themselves.
//
// In global memory any two pointers may overlap, so two accesses conflict if one writes, unless
// 1. each element provably stays with one thread;
// 2. both are atomics that commute, and whose results are unused; or
// 3. `check-overlaps` has found them apart.
//
// No barrier waits for a bulk store. An access after one compares the two ranges of addresses as it
// runs, and waits if they meet. Where it cannot know the ranges, it always waits.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/analysis/SharedUse.h"
#include "compiler/schedule/Passes.h"

#include <llvm/ADT/SetVector.h>

#include <set>

using namespace mlir;

namespace nereid {
namespace {

struct Span {
  unsigned begin, end;
  bool writes;

  auto operator<=>(const Span &) const = default;
};

/// An access ran in an earlier iteration; a branch that checks overlaps has ended since.
constexpr unsigned kOld = 1, kUnchecked = 2;

/// Global accesses, each with those flags.
using Accesses = llvm::SetVector<std::pair<Operation *, unsigned>>;

struct Pending {
  std::set<Span> shared;
  Accesses global;
  Accesses bulkStores;
  /// A thread has stored something that the copy engine does not yet order its own stores after.
  bool needsProxyFence = false;

  void merge(const Pending &other) {
    shared.insert(other.shared.begin(), other.shared.end());
    global.insert_range(other.global);
    bulkStores.insert_range(other.bulkStores);
    needsProxyFence |= other.needsProxyFence;
  }

  bool hasWrites() const {
    return !llvm::all_of(llvm::make_first_range(global), llvm::IsaPred<tile::LoadOp>);
  }

  void repeat(Operation *loop) {
    if (loop->hasAttr(wave::kProgramsAttr))
      *this = {std::move(shared)};
    mark(loop, kOld);
  }

  void mark(Operation *scope, unsigned flag) {
    for (Accesses *accesses : {&global, &bulkStores})
      for (auto [access, flags] : accesses->takeVector())
        accesses->insert({access, scope->isAncestor(access) ? flags | flag : flags});
  }
};

bool awaitsCopies(Operation *op) {
  auto await = dyn_cast<wave::AwaitOp>(op);
  return await && await.isForCopies();
}

bool addsInBulk(Operation *op) {
  auto store = dyn_cast<wave::StoreBulkOp>(op);
  return store && store.getAdds();
}

SmallVector<Span> spansOf(Operation *op) {
  SmallVector<Span> spans;
  if (isa<wave::AllocOp, wave::ChannelOp, wave::SlotOp, wave::ReinterpretOp>(op))
    return spans;
  auto add = [&](Operation *owner, bool writes) {
    auto [begin, end] = bytesGivenTo(owner);
    spans.push_back({begin, end, writes});
  };
  if (op->hasAttr(wave::kOffsetAttr))
    add(op, true);
  for (Value operand : op->getOperands()) {
    if (!isa<wave::BufferType>(operand.getType()))
      continue;
    wave::AllocOp alloc = wave::allocationOf(operand);
    if (op->getParentOfType<wave::RolesOp>() && !alloc->getParentOfType<wave::RolesOp>())
      continue;
    add(alloc, isa<wave::WriteOp, wave::CopyOp>(op) || awaitsCopies(op));
  }
  return spans;
}

bool conflictsInShared(Operation *op, const Pending &pending) {
  return llvm::any_of(spansOf(op), [&](Span span) {
    return llvm::any_of(pending.shared, [&](Span other) {
      return (span.writes || other.writes) && span.begin < other.end && other.begin < span.end;
    });
  });
}

/// An op that exchanges values through shared memory has a barrier of its own.
bool exchanges(Operation *op) {
  return isa<wave::ConvertOp, tile::ReduceOp, tile::ScanOp, tile::GatherOp>(op) &&
         op->hasAttr(wave::kOffsetAttr);
}

bool isGlobal(Operation *op) { return pointerOf(op) || isa<wave::StoreBulkOp>(op); }

bool writesGlobal(Operation *op) { return !isa<tile::LoadOp, wave::CopyOp>(op); }

tile::ViewOp viewOf(Operation *access) {
  return access->getOperand(0).getDefiningOp<tile::ViewOp>();
}

bool commute(Operation *lhs, Operation *rhs) {
  auto left = dyn_cast<tile::AtomicOp>(lhs), right = dyn_cast<tile::AtomicOp>(rhs);
  return left && right && left->use_empty() && right->use_empty() &&
         left.getKind() == right.getKind() && left.getKind() != tile::AtomicKind::Exchange &&
         left.getKind() != tile::AtomicKind::Store &&
         getElementTypeOrSelf(left.getType()) == getElementTypeOrSelf(right.getType());
}

/// The first thread makes such an access for the whole program.
bool isScalarWrite(Operation *op) { return writesGlobal(op) && !tile::isTile(op->getOperand(0)); }

/// The layout in which an access runs, if no two threads hold one element.
Attribute exclusiveLayout(Operation *op) {
  if (isa<wave::CopyOp, wave::StoreBulkOp>(op))
    return {};
  Type type = (isa<tile::StoreOp>(op) ? op->getOperand(1) : op->getResult(0)).getType();
  bool isExclusive = wave::layoutAttrOf(type) && Layout::of(type).copyMask() == 0;
  return isExclusive ? wave::layoutAttrOf(type) : Attribute();
}

bool areSamePointers(Operation *lhs, Operation *rhs) {
  tile::ViewOp left = viewOf(lhs), right = viewOf(rhs);
  return lhs->getOperand(0) == rhs->getOperand(0) ||
         (left && right && left.getType() == right.getType() && left.getBase() == right.getBase() &&
          left.getOffsets() == right.getOffsets() &&
          llvm::equal(left.getStrides(), right.getStrides()));
}

/// Each step must pass all smaller ones together.
bool areDistinct(const Strides &pointers) {
  auto steps = llvm::map_to_vector(
      pointers.steps, [](std::optional<int64_t> step) { return std::abs(step.value_or(0)); });
  llvm::sort(steps);
  int64_t reach = 0;
  for (int64_t step : steps) {
    if (step <= reach)
      return false;
    reach += step;
  }
  return true;
}

/// Whether a row moves with the counter of the one loop around it, and by no less than its length.
bool neverReturns(tile::ViewOp view) {
  auto loop = view ? view->getParentOfType<scf::ForOp>() : nullptr;
  auto moved = loop ? view.getBase().getDefiningOp<tile::AddPtrOp>() : nullptr;
  if (!moved || loop->getParentOfType<LoopLikeOpInterface>() || view.getOffsets() ||
      view->getParentOfType<LoopLikeOpInterface>() != loop || view.getType().getRank() != 1 ||
      constantValue(view.getStrides()[0]) != 1 ||
      constantValue(loop.getStep()) < view.getType().getNumElements() ||
      !loop.isDefinedOutsideOfLoop(moved.getPointer()))
    return false;
  Value offset = moved.getOffset();
  while (offset != loop.getInductionVar()) {
    Operation *op = offset.getDefiningOp();
    if (!isa_and_nonnull<arith::AddIOp, arith::ExtSIOp>(op))
      return false;
    auto moving = llvm::filter_to_vector(
        op->getOperands(), [&](Value operand) { return !loop.isDefinedOutsideOfLoop(operand); });
    if (moving.size() != 1)
      return false;
    offset = moving[0];
  }
  return true;
}

/// The address of a view's lowest byte, and the one past its highest, were no position masked.
std::pair<Value, Value> rangeOf(ImplicitLocOpBuilder &builder, tile::ViewOp view) {
  auto number = [&](int64_t value) {
    return constantInt(builder, builder.getLoc(), builder.getI64Type(), value);
  };
  int64_t unit = tile::elementBytes(view.getBase().getType().getPointee());
  Value low = tile::PtrCastOp::create(builder, builder.getI64Type(), view.getBase());
  Value high = arith::AddIOp::create(builder, low, number(unit));
  for (auto [stride, side] : llvm::zip(view.getStrides(), view.getType().getShape())) {
    Value reach = arith::MulIOp::create(builder, stride, number((side - 1) * unit));
    low = arith::AddIOp::create(builder, low, arith::MinSIOp::create(builder, reach, number(0)));
    high = arith::AddIOp::create(builder, high, arith::MaxSIOp::create(builder, reach, number(0)));
  }
  return {low, high};
}

void waitForStores(ImplicitLocOpBuilder &builder) {
  wave::WaitStoresOp::create(builder);
  tile::BarrierOp::create(builder);
}

class BarrierPlacer {
public:
  explicit BarrierPlacer(const Target &target) : target(target) {}

  void visit(Block &block, Pending &pending) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if (isa<scf::ForOp, scf::WhileOp>(op))
        visitLoop(&op, pending);
      else if (isa<scf::IfOp, wave::RolesOp, wave::OnceOp>(op))
        visitBranches(&op, pending);
      else
        visitAccess(&op, pending);
    }
  }

private:
  /// A role's loop may need no barrier of its own, so one for an operand that was written before it
  /// goes before it too.
  void orderInvariantOperands(Operation *loop, Pending &pending) {
    if (!isa<scf::ForOp>(loop) || !loop->getParentOfType<wave::RolesOp>())
      return;
    for (wave::MmaOp product : loop->getRegion(0).getOps<wave::MmaOp>())
      if (OpBuilder builder(loop); conflictsInShared(product, pending) &&
                                   llvm::none_of(collectOps<Operation *>(loop),
                                                 llvm::IsaPred<wave::AllocOp, wave::BarrierOp>))
        visitAccess(wave::BarrierOp::create(builder, loop->getLoc()), pending);
  }

  /// The second walk sees what the end of one iteration leaves for the next.
  void visitLoop(Operation *loop, Pending &pending) {
    orderInvariantOperands(loop, pending);
    Pending exits = pending;
    for (unsigned walk = 0; walk < 2; ++walk) {
      for (Region &region : loop->getRegions()) {
        visit(region.front(), pending);
        exits.merge(pending);
      }
      pending.repeat(loop);
    }
    pending = exits;
  }

  void visitBranches(Operation *op, Pending &pending) {
    Pending before = std::exchange(pending, {});
    for (Region &region : op->getRegions()) {
      Pending own = before;
      if (!region.empty())
        visit(region.front(), own);
      pending.merge(own);
    }
    if (op->hasAttr(tile::kApartAttr))
      pending.mark(op, kUnchecked);
  }

  bool staysWithThread(Operation *earlier, bool isOld, Operation *op) {
    if (isScalarWrite(earlier) && isScalarWrite(op))
      return true;
    Value pointer = op->getOperand(0);
    bool mayHaveMoved = isOld && !isa<tile::KernelOp>(pointer.getParentBlock()->getParentOp());
    if (!areSamePointers(earlier, op))
      return false;
    if (mayHaveMoved && !neverReturns(viewOf(op)))
      return false;
    return exclusiveLayout(op) && exclusiveLayout(op) == exclusiveLayout(earlier) &&
           areDistinct(strides.of(pointer));
  }

  bool conflictsInGlobal(Operation *op, const Pending &pending) {
    return llvm::any_of(pending.global, [&](std::pair<Operation *, unsigned> entry) {
      auto [earlier, flags] = entry;
      return (writesGlobal(op) || writesGlobal(earlier)) && !commute(earlier, op) &&
             !arePromisedApart(earlier, op) && !staysWithThread(earlier, (flags & kOld) != 0, op) &&
             ((flags & kUnchecked) != 0 || !areCheckedApart(earlier, op));
    });
  }

  /// A barrier goes before a run of loads, since one within it would split their trip to memory.
  bool runConflicts(Operation *op, const Pending &pending) {
    for (Operation *next = op;
         next && (isa<tile::LoadOp>(next) || isMemoryEffectFree(next)) && !exchanges(next);
         next = next->getNextNode())
      if (isa<tile::LoadOp>(next) && conflictsInGlobal(next, pending))
        return true;
    return false;
  }

  void followBulkStores(Operation *op, Pending &pending) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    auto isHarmless = [&](Operation *store) {
      return (addsInBulk(op) && addsInBulk(store)) || arePromisedApart(store, op);
    };
    auto isInReach = [&](std::pair<Operation *, unsigned> entry) {
      auto [store, flags] = entry;
      return isHarmless(store) || ((flags & kOld) == 0 && viewOf(op) && !viewOf(op).getOffsets() &&
                                   store->getBlock()->findAncestorOpInBlock(*op));
    };
    if (!llvm::all_of(pending.bulkStores, isInReach)) {
      waitForStores(builder);
      pending = {.needsProxyFence = pending.needsProxyFence};
    }
    for (Operation *store : llvm::make_first_range(pending.bulkStores)) {
      if (isHarmless(store) || !compared.insert({store, op}).second)
        continue;
      builder.setInsertionPoint(op);
      auto [low, high] = rangeOf(builder, viewOf(store));
      auto [ownLow, ownHigh] = rangeOf(builder, viewOf(op));
      Value meet = arith::AndIOp::create(
          builder, arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, low, ownHigh),
          arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, ownLow, high));
      builder.setInsertionPointToStart(
          scf::IfOp::create(builder, meet, /*withElseRegion=*/false).thenBlock());
      waitForStores(builder);
    }
  }

  /// Adds what must come between the pending accesses and this global one.
  void orderInGlobal(Operation *op, Pending &pending) {
    followBulkStores(op, pending);
    OpBuilder builder(op);
    bool fences = isa<wave::StoreBulkOp>(op) && pending.needsProxyFence;
    if (fences)
      visitAccess(wave::FenceProxyOp::create(builder, op->getLoc(), /*global=*/true), pending);
    if (fences || (isa<tile::LoadOp>(op) && pending.hasWrites() ? runConflicts(op, pending)
                                                                : conflictsInGlobal(op, pending)))
      visitAccess(tile::BarrierOp::create(builder, op->getLoc()), pending);
  }

  void orderInShared(Operation *op, Pending &pending) {
    SmallVector<Span> spans = spansOf(op);
    // A wait only marks the moment at which earlier accesses are complete.
    if (OpBuilder builder(op); !isa<wave::AwaitOp>(op) && conflictsInShared(op, pending))
      visitAccess(wave::BarrierOp::create(builder, op->getLoc()), pending);
    if (exchanges(op))
      pending.shared.clear();
    if (!isa<wave::CopyOp>(op))
      pending.shared.insert(spans.begin(), spans.end());
  }

  void visitAccess(Operation *op, Pending &pending) {
    if (auto fence = dyn_cast<wave::FenceProxyOp>(op); fence && fence.getGlobal())
      pending.needsProxyFence = false;
    if (isa<wave::WaitStoresOp>(op))
      pending.bulkStores.clear();
    bool hasBarrier = isa<wave::BarrierOp>(op) || exchanges(op);
    if (isa<tile::BarrierOp>(op) || (hasBarrier && target.has(FullBarrier)))
      pending.global.clear();
    if (isa<tile::BarrierOp, wave::BarrierOp>(op)) {
      pending.shared.clear();
      return;
    }
    // The waves meet before one of their threads issues a product for all.
    if (isa<wave::MmaOp>(op) && op->hasAttr(wave::kColumnsAttr))
      pending.shared.clear();
    if (isGlobal(op))
      orderInGlobal(op, pending);
    orderInShared(op, pending);
    // A copy has ended, behind a barrier, before the iteration that it belongs to begins.
    if (isa<wave::StoreBulkOp>(op)) {
      pending.bulkStores.insert({op, 0});
    } else if (pointerOf(op) && !isa<wave::CopyOp>(op)) {
      pending.global.insert({op, 0});
      pending.needsProxyFence |= writesGlobal(op);
    }
  }

  const Target &target;
  StrideAnalysis strides{/*trustsRunHints=*/false};
  DenseSet<std::pair<Operation *, Operation *>> compared;
};

} // namespace

void placeBarriers(tile::KernelOp kernel, KernelContext &context) {
  Pending pending;
  BarrierPlacer(context.target()).visit(*kernel.getBody(), pending);
}

} // namespace nereid
