#include "compiler/analysis/InPlace.h"

#include "compiler/analysis/Affine.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace nereid {
namespace {

/// Adds the loop's ops that make a scalar, operands first. It fails unless the scalar is linear in
/// the counter, as long as nothing wraps.
bool collectLinear(Value value, scf::ForOp loop, llvm::SetVector<Operation *> &ops,
                   unsigned depth = 0) {
  constexpr unsigned kMostDepth = 16;
  auto isFixed = [&](Value it) { return loop.isDefinedOutsideOfLoop(it); };
  Operation *op = value.getDefiningOp();
  if (isFixed(value) || value == loop.getInductionVar() || ops.contains(op))
    return true;
  bool isLinear =
      isa_and_nonnull<tile::AddPtrOp, arith::AddIOp, arith::SubIOp, arith::ExtSIOp>(op) ||
      (isa_and_nonnull<arith::MulIOp>(op) && llvm::any_of(op->getOperands(), isFixed));
  return isLinear && depth < kMostDepth &&
         llvm::all_of(
             op->getOperands(),
             [&](Value it) { return collectLinear(it, loop, ops, depth + 1); }) &&
         ops.insert(op);
}

tile::ViewOp rowOf(Value pointer) {
  auto view = pointer.getDefiningOp<tile::ViewOp>();
  bool isRow = view && view.getType().getRank() == 1 && !view.getOffsets() &&
               constantValue(view.getStrides()[0]) == 1;
  return isRow ? view : nullptr;
}

} // namespace

Value updatesInPlace(scf::ForOp loop, tile::LoadOp load, tile::StoreOp store,
                     ImplicitLocOpBuilder &builder) {
  using enum arith::CmpIPredicate;
  tile::ViewOp from = rowOf(load.getPointer()), to = rowOf(store.getPointer());
  Type type = load.getType();
  Block *body = loop.getBody();
  auto isBeforeStore = [&](Operation *op) {
    return op->getBlock() == body && (op == store || op->isBeforeInBlock(store));
  };
  llvm::SetVector<Operation *> ops;
  if (!from || !to || type != store.getValue().getType() || Layout::of(type).copyMask() != 0 ||
      load->getBlock() != body || store->getBlock() != body ||
      llvm::none_of(load->getUsers(), isBeforeStore) || !collectLinear(from.getBase(), loop, ops) ||
      !collectLinear(to.getBase(), loop, ops))
    return {};

  Type wide = builder.getI64Type();
  auto number = [&](int64_t value) { return constantInt(builder, builder.getLoc(), wide, value); };
  Value holds = constantInt(builder, builder.getLoc(), builder.getI1Type(), 1);
  auto require = [&](arith::CmpIPredicate predicate, Value lhs, Value rhs) {
    holds = builder.createOrFold<arith::AndIOp>(
        holds, builder.createOrFold<arith::CmpIOp>(predicate, lhs, rhs));
  };
  auto commonStart = [&](Value counter) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), counter);
    for (Operation *op : ops)
      builder.clone(*op, mapping);
    Value read = tile::PtrCastOp::create(builder, wide, mapping.lookupOrDefault(from.getBase()));
    require(eq, read,
            tile::PtrCastOp::create(builder, wide, mapping.lookupOrDefault(to.getBase())));
    return read;
  };
  Value first = commonStart(loop.getLowerBound());
  Value second =
      commonStart(builder.createOrFold<arith::AddIOp>(loop.getLowerBound(), loop.getStep()));
  Value step = arith::MaxSIOp::create(builder, arith::SubIOp::create(builder, second, first),
                                      arith::SubIOp::create(builder, first, second));
  for (tile::ViewOp row : {from, to}) {
    Value count = row.getCounts()[0];
    count = loop.isDefinedOutsideOfLoop(count) ? toI64(builder, count)
                                               : number(row.getType().getNumElements());
    require(sge, step,
            builder.createOrFold<arith::MulIOp>(count, number(tile::elementBytes(type))));
  }
  return holds;
}

} // namespace nereid
