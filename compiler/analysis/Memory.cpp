#include "compiler/analysis/Memory.h"

#include "compiler/analysis/Flow.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace nereid {
namespace {

bool isPointer(Value value) { return isa<tile::PointerType>(getElementTypeOrSelf(value)); }

/// The values that an address may have been made from.
SmallVector<Value, 2> incoming(Value value) {
  Operation *op =
      value.getDefiningOp() ? value.getDefiningOp() : value.getParentBlock()->getParentOp();
  if (auto loop = dyn_cast<scf::ForOp>(op); loop && value == loop.getInductionVar())
    return {loop.getLowerBound(), loop.getStep()};
  if (isa<RegionBranchOpInterface>(op))
    return llvm::map_to_vector<2>(flowsInto(value), [](OpOperand *from) { return from->get(); });
  if (pointerOf(op))
    return {};
  if (isa<tile::PtrCastOp>(op) || !isPointer(value))
    return op->getOperands();
  return llvm::to_vector<2>(llvm::make_filter_range(op->getOperands(), isPointer));
}

/// The ancestors of two ops that are siblings or lie in different regions of one op.
std::pair<Operation *, Operation *> branchesOf(Operation *lhs, Operation *rhs) {
  while (!lhs->getParentOp()->isProperAncestor(rhs))
    lhs = lhs->getParentOp();
  while (rhs->getParentOp() != lhs->getParentOp())
    rhs = rhs->getParentOp();
  return {lhs, rhs};
}

/// Whether one op can run before another without a loop that holds both having to repeat.
bool comesBefore(Operation *lhs, Operation *rhs) {
  auto [left, right] = branchesOf(lhs, rhs);
  if (left->getBlock() == right->getBlock())
    return left->isBeforeInBlock(right);
  return isa<scf::WhileOp>(left->getParentOp()) && left->getParentRegion()->getRegionNumber() == 0;
}

bool shareLoop(Operation *lhs, Operation *rhs) {
  return branchesOf(lhs, rhs).first->getParentOfType<LoopLikeOpInterface>() != nullptr;
}

} // namespace

Value pointerOf(Operation *access) {
  bool isAccess =
      isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, tile::CompareSwapOp, wave::CopyOp>(access);
  return isAccess ? access->getOperand(0) : Value();
}

Value maskOf(Operation *access) {
  return llvm::TypeSwitch<Operation *, Value>(access)
      .Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp, wave::CopyOp>(
          [](auto op) { return op.getMask(); })
      .Default(Value());
}

Roots rootsOf(Value pointer) {
  Roots roots = 0;
  llvm::SmallSetVector<Value, 16> seen;
  seen.insert(pointer);
  for (size_t next = 0; next < seen.size(); ++next) {
    auto argument = dyn_cast<BlockArgument>(seen[next]);
    if (argument && isa<tile::KernelOp>(argument.getOwner()->getParentOp())) {
      roots |= isPointer(argument) ? rootOfArgument(argument.getArgNumber()) : 0;
      continue;
    }
    SmallVector<Value, 2> sources = incoming(seen[next]);
    if (isPointer(seen[next]) && llvm::none_of(sources, isPointer))
      roots |= Roots{1} << kComputedRoot;
    seen.insert_range(sources);
  }
  return roots;
}

Roots exclusiveRoots(Operation *op) {
  auto kernel = op->getParentOfType<tile::KernelOp>();
  auto named = kernel->getAttrOfType<DenseI32ArrayAttr>(tile::kExclusiveAttr);
  if (!named)
    return 0;
  Roots roots = 0, others = 0;
  for (BlockArgument argument : kernel.getBody()->getArguments())
    if (isPointer(argument))
      (llvm::is_contained(named.asArrayRef(), static_cast<int32_t>(argument.getArgNumber()))
           ? roots
           : others) |= rootOfArgument(argument.getArgNumber());
  return roots & ~others;
}

bool arePromisedApart(Operation *lhs, Operation *rhs) {
  Roots exclusive = exclusiveRoots(lhs);
  if (exclusive == 0)
    return false;
  Roots left = rootsOf(lhs->getOperand(0)), right = rootsOf(rhs->getOperand(0));
  // A pointer that was loaded may be the argument itself, stored earlier.
  return (left & right) == 0 && ((left | right) >> kComputedRoot) == 0 &&
         ((left & ~exclusive) == 0 || (right & ~exclusive) == 0);
}

bool areCheckedApart(Operation *lhs, Operation *rhs) {
  Operation *choice = lhs->getParentOp();
  while (choice && !choice->hasAttr(tile::kApartAttr))
    choice = choice->getParentOp();
  if (!choice || !choice->getRegion(0).isAncestor(lhs->getParentRegion()) ||
      !choice->getRegion(0).isAncestor(rhs->getParentRegion()))
    return false;
  Roots left = rootsOf(lhs->getOperand(0)), right = rootsOf(rhs->getOperand(0));
  auto checked = static_cast<Roots>(choice->getAttrOfType<IntegerAttr>(tile::kApartAttr).getInt());
  return (left & right) == 0 && ((left | right) & ~checked) == 0;
}

MemorySummary MemorySummary::of(Operation *scope) {
  MemorySummary summary;
  scope->walk([&](Operation *op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    auto atomic = dyn_cast<tile::AtomicOp>(op);
    bool isAtomicLoad = atomic && atomic.getKind() == tile::AtomicKind::Load;
    if (Value pointer = pointerOf(op)) {
      Roots roots = rootsOf(pointer);
      summary.reads |= isa<tile::StoreOp>(op) ? 0 : roots;
      if (!isa<tile::LoadOp, wave::CopyOp>(op) && !isAtomicLoad) {
        summary.writes |= roots;
        summary.writers.push_back(op);
      }
    }
    summary.stops |= isa<tile::AssertOp>(op);
    bool isOpaque = isa<tile::BarrierOp, tile::CompareSwapOp, tile::ClockOp>(op) || isAtomicLoad ||
                    (isa<tile::InlineAsmOp>(op) && !isMemoryEffectFree(op));
    summary.waits |= isOpaque || (load && load.getIsVolatile()) || (atomic && !op->use_empty());
    summary.waits |= isa<tile::AwaitLaunchOp>(op) && op->getParentOfType<LoopLikeOpInterface>();
    summary.signals |= isOpaque || (atomic && atomic.getOrdering() != tile::Ordering::Relaxed);
  });
  return summary;
}

bool MemorySummary::allowsEarly(tile::LoadOp load, bool isStreamed) const {
  if (waits || stops || (rootsOf(load.getPointer()) & writes) != 0)
    return false;
  Operation *loop = load->getParentOfType<LoopLikeOpInterface>();
  return llvm::all_of(writers, [&](Operation *writer) {
    if (arePromisedApart(load, writer))
      return true;
    if (loop && loop->isAncestor(writer))
      return isStreamed || areCheckedApart(load, writer);
    return !comesBefore(writer, load) && (isStreamed || !shareLoop(writer, load));
  });
}

bool isStreamed(tile::LoadOp load, unsigned stages) {
  auto loop = dyn_cast<scf::ForOp>(load->getParentOp());
  if (!loop || loop->hasAttr(tile::kOrderedAttr))
    return false;
  if (auto own = loop->getAttrOfType<IntegerAttr>(tile::kStagesAttr))
    return own.getInt() > 1;
  if (stages == 1)
    return false;
  llvm::SmallSetVector<Value, 16> reached;
  reached.insert(load);
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand &use : reached[next].getUses()) {
      Operation *user = use.getOwner();
      if (isa<wave::MmaOp>(user) && use.getOperandNumber() != 2)
        return true;
      if (auto write = dyn_cast<wave::WriteOp>(user))
        reached.insert(write.getBuffer());
      else if (isa<scf::YieldOp>(user) && isa<scf::IfOp>(user->getParentOp()))
        reached.insert(user->getParentOp()->getResult(use.getOperandNumber()));
      else if (isa<RegionBranchOpInterface>(user)) // What only steers control feeds nothing.
        reached.insert_range(flowsFrom(use));
      else if (!isa<wave::MmaOp>(user))
        reached.insert_range(user->getResults());
    }
  }
  return false;
}

bool isZeroFill(Value value) {
  if (!value)
    return true;
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::FpCastOp,
                      arith::SIToFPOp, wave::ConvertOp>(op))
    return isZeroFill(op->getOperand(0));
  return matchPattern(value, m_Zero()) || matchPattern(value, m_PosZeroFloat());
}

} // namespace nereid
