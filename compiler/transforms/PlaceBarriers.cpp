// Walks the kernel with the set of accesses since the last barrier, and adds a barrier before any
// access that another thread's may conflict with.
//
// In shared memory, accesses conflict if their bytes overlap and one writes. Channels and the
// buffers of bulk copies order themselves. In global memory, a load and a store conflict if they
// may come from the same argument, unless each element provably stays with one thread.
#include "compiler/analysis/Memory.h"
#include "compiler/layout/Exchange.h"
#include "compiler/transforms/Passes.h"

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

struct Pending {
  std::set<Span> shared;
  /// Global accesses, each with whether it ran in an earlier iteration.
  llvm::SetVector<std::pair<Operation *, unsigned>> global;

  void merge(const Pending &other) {
    shared.insert(other.shared.begin(), other.shared.end());
    global.insert_range(other.global);
  }
};

unsigned offsetOf(Operation *op) {
  return op->getAttrOfType<IntegerAttr>(wave::kOffsetAttr).getInt();
}

SmallVector<Span> spansOf(Operation *op) {
  SmallVector<Span> spans;
  if (isa<wave::AllocOp, wave::ChannelOp, wave::SlotOp, wave::ReinterpretOp>(op))
    return spans;
  if (op->hasAttr(wave::kOffsetAttr))
    spans.push_back({offsetOf(op), offsetOf(op) + scratchBytes(op), true});
  for (Value operand : op->getOperands()) {
    if (!isa<wave::SharedType>(operand.getType()))
      continue;
    wave::AllocOp alloc = wave::allocationOf(operand);
    if (op->getParentOfType<wave::RolesOp>() && !alloc->getParentOfType<wave::RolesOp>())
      continue;
    spans.push_back({offsetOf(alloc), offsetOf(alloc) + alloc.getSlots() * alloc.getType().bytes(),
                     isa<wave::WriteOp, wave::CopyAsyncOp, wave::WaitCopiesOp>(op)});
  }
  return spans;
}

bool writesGlobal(Operation *op) { return !isa<tile::LoadOp, wave::CopyAsyncOp>(op); }

/// The layout in which an access runs, if no two threads hold one element.
Attribute exclusiveLayout(Operation *op) {
  if (isa<wave::CopyAsyncOp>(op))
    return {};
  Type type = (isa<tile::StoreOp>(op) ? op->getOperand(1) : op->getResult(0)).getType();
  bool isExclusive = wave::layoutAttrOf(type) && Layout::of(type).copyMask() == 0;
  return isExclusive ? wave::layoutAttrOf(type) : Attribute();
}

class BarrierPlacer {
public:
  void visit(Block &block, Pending &pending) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if (isa<scf::ForOp, scf::WhileOp>(op))
        visitLoop(&op, pending);
      else if (isa<scf::IfOp, wave::RolesOp>(op))
        visitBranches(&op, pending);
      else
        visitAccess(&op, pending);
    }
  }

private:
  /// The second walk sees what the end of one iteration leaves for the next.
  void visitLoop(Operation *loop, Pending &pending) {
    Pending exits = pending;
    for (unsigned walk = 0; walk < 2; ++walk) {
      for (Region &region : loop->getRegions()) {
        visit(region.front(), pending);
        exits.merge(pending);
      }
      auto accesses = pending.global.takeVector();
      for (auto [access, isOld] : accesses)
        pending.global.insert({access, isOld != 0 || loop->isAncestor(access) ? 1 : 0});
    }
    pending = exits;
  }

  void visitBranches(Operation *op, Pending &pending) {
    Pending before = std::exchange(pending, {});
    for (Region &region : op->getRegions()) {
      Pending own = before;
      if (!region.empty() && !(isa<wave::RolesOp>(op) && region.getRegionNumber() == 0))
        visit(region.front(), own);
      pending.merge(own);
    }
  }

  bool conflictsInGlobal(Operation *op, const Pending &pending) {
    return llvm::any_of(pending.global, [&](std::pair<Operation *, unsigned> entry) {
      Operation *earlier = entry.first;
      bool isReadAndWrite = writesGlobal(op) != writesGlobal(earlier) ||
                            isa<tile::StoreOp>(op) != isa<tile::StoreOp>(earlier);
      if (!isReadAndWrite || (roots[op] & roots[earlier]) == 0)
        return false;
      Value pointer = pointerOf(op);
      bool mayHaveMoved = entry.second != 0 && pointer.getParentBlock()->getParentOp() !=
                                                   op->getParentOfType<tile::KernelOp>();
      return mayHaveMoved || pointer != pointerOf(earlier) || !exclusiveLayout(op) ||
             exclusiveLayout(op) != exclusiveLayout(earlier);
    });
  }

  void visitAccess(Operation *op, Pending &pending) {
    if (isa<tile::BarrierOp>(op))
      pending.global.clear();
    if (isa<tile::BarrierOp, wave::BarrierOp>(op)) {
      pending.shared.clear();
      return;
    }
    SmallVector<Span> spans = spansOf(op);
    // A wait only marks the moment at which earlier accesses are complete.
    bool needsShared =
        !isa<wave::AwaitOp, wave::WaitCopiesOp>(op) && llvm::any_of(spans, [&](Span span) {
          return llvm::any_of(pending.shared, [&](Span other) {
            return (span.writes || other.writes) && span.begin < other.end &&
                   other.begin < span.end;
          });
        });
    if (pointerOf(op) && !roots.contains(op))
      roots[op] = rootsOf(pointerOf(op));

    OpBuilder builder(op);
    if (pointerOf(op) && conflictsInGlobal(op, pending))
      visitAccess(tile::BarrierOp::create(builder, op->getLoc()), pending);
    else if (needsShared)
      visitAccess(wave::BarrierOp::create(builder, op->getLoc()), pending);

    if (!isa<wave::CopyAsyncOp>(op))
      pending.shared.insert(spans.begin(), spans.end());
    if (pointerOf(op))
      pending.global.insert({op, 0});
  }

  DenseMap<Operation *, Roots> roots;
};

} // namespace

void placeBarriers(tile::KernelOp kernel, KernelContext &context) {
  Pending pending;
  BarrierPlacer().visit(*kernel.getBody(), pending);
}

} // namespace nereid
