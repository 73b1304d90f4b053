#include "compiler/analysis/Memory.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace nereid {
namespace {

bool isPointer(Value value) { return isa<tile::PointerType>(getElementTypeOrSelf(value)); }

/// The values that flow into a loop-carried value or into the result of structured control flow.
SmallVector<Value, 2> incoming(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *op = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  unsigned number = argument ? argument.getArgNumber() : cast<OpResult>(value).getResultNumber();
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    number -= argument ? 1 : 0;
    return {loop.getInitArgs()[number], loop.getYieldedValues()[number]};
  }
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return {branch.thenYield().getOperand(number), branch.elseYield().getOperand(number)};
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    if (argument && argument.getOwner() == loop.getBeforeBody())
      return {loop.getInits()[number], loop.getYieldOp().getOperand(number)};
    return {loop.getConditionOp().getArgs()[number]};
  }
  return llvm::to_vector<2>(llvm::make_filter_range(op->getOperands(), isPointer));
}

} // namespace

Value pointerOf(Operation *access) {
  bool isAccess =
      isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, tile::CompareSwapOp, wave::CopyAsyncOp>(
          access);
  return isAccess ? access->getOperand(0) : Value();
}

Value maskOf(Operation *access) {
  return llvm::TypeSwitch<Operation *, Value>(access)
      .Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp, wave::CopyAsyncOp>(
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
      roots |= rootOfArgument(argument.getArgNumber());
      continue;
    }
    SmallVector<Value, 2> sources = incoming(seen[next]);
    if (sources.empty())
      roots |= Roots{1} << kComputedRoot;
    seen.insert_range(sources);
  }
  return roots;
}

MemorySummary MemorySummary::of(Operation *scope) {
  MemorySummary summary;
  scope->walk([&](Operation *op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    auto atomic = dyn_cast<tile::AtomicOp>(op);
    if (Value pointer = pointerOf(op)) {
      Roots roots = rootsOf(pointer);
      summary.reads |= isa<tile::StoreOp>(op) ? 0 : roots;
      summary.writes |= isa<tile::LoadOp, wave::CopyAsyncOp>(op) ? 0 : roots;
    }
    bool isOpaque = isa<tile::BarrierOp, tile::CompareSwapOp>(op) ||
                    (isa<tile::InlineAsmOp>(op) && !isMemoryEffectFree(op));
    summary.waits |= isOpaque || (load && load.getIsVolatile()) || (atomic && !op->use_empty());
    summary.signals |= isOpaque || (atomic && atomic.getOrdering() != tile::Ordering::Relaxed);
  });
  return summary;
}

bool MemorySummary::allowsEarly(tile::LoadOp load) const {
  return !waits && (rootsOf(load.getPointer()) & writes) == 0;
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
