#include "compiler/merge/Varying.h"

#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Flow.h"
#include "compiler/analysis/Memory.h"

using namespace mlir;

namespace nereid::merging {
namespace {

bool onlyFeedsProducts(Operation *op) {
  return llvm::all_of(op->getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    return user->getBlock() == op->getBlock() &&
           (isa<tile::DotOp>(user) ? use.getOperandNumber() < 2
                                   : passedThrough(user) && onlyFeedsProducts(user));
  });
}

} // namespace

Value passedThrough(Operation *op) {
  // A scale that is not finite spoils every element, which makes the group repeat its loop.
  bool isScaled = isa_and_nonnull<arith::MulFOp>(op) && splatSource(op->getOperand(1));
  bool keepsZeros = isScaled || isa_and_nonnull<tile::FpCastOp, arith::SIToFPOp>(op) ||
                    (op && sourceDimensions(op) && !isa<tile::BroadcastOp>(op));
  return keepsZeros ? op->getOperand(0) : Value();
}

Varying::Varying(tile::KernelOp kernel, ArrayRef<Value> seeds,
                 function_ref<bool(Operation *, const Varying &)> stops)
    : values(seeds.begin(), seeds.end()) {
  auto visit = [&](Operation *op) {
    if (op == kernel || !reaches(op))
      return WalkResult::advance();
    if (op->hasAttr(kAcrossAttr) || (stops && stops(op, *this)))
      return WalkResult::skip();
    if (!isa<scf::SCFDialect>(op->getDialect())) {
      values.insert_range(op->getResults());
      return WalkResult::advance();
    }
    for (OpOperand &operand : op->getOpOperands())
      if (contains(operand.get()))
        values.insert_range(flowsFrom(operand));
    auto loop = dyn_cast<scf::ForOp>(op);
    if (loop && contains(loop.getLowerBound()))
      values.insert_range(loop.getRegionIterArgs());
    if (loop && (contains(loop.getLowerBound()) || contains(loop.getUpperBound())))
      values.insert_range(loop.getResults());
    return WalkResult::advance();
  };
  for (size_t known = 0; std::exchange(known, values.size()) != values.size();)
    kernel->walk<WalkOrder::PreOrder>(visit);
}

bool Varying::reaches(Operation *op) const {
  auto visit = [&](Operation *inner) {
    return llvm::any_of(inner->getOperands(), [&](Value value) { return contains(value); })
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return op->walk(visit).wasInterrupted();
}

bool Varying::isDisputed(Operation *op) const {
  auto load = dyn_cast<tile::LoadOp>(op);
  return load && isa<scf::ForOp>(op->getParentOp()) && !contains(load.getPointer()) &&
         contains(load.getMask()) && isZeroFill(load.getOther()) && onlyFeedsProducts(op);
}

} // namespace nereid::merging
