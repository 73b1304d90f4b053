// A row that does not start on a 16-byte boundary is loaded an element at a time. But a reduction
// does not care where in the tile each element sits. So the tile can be rotated by the row's
// misalignment, and then be loaded as aligned vectors: those that the row touches, and one more
// whose elements wrap round to the front.
//
// 1. The load reads a one-dimensional view of stride 1, with no other mask.
// 2. What it loads goes, through elementwise ops, only into commutative reductions. The other
//    operands of those ops are free, so they can be rotated too.
//
// The first and last vector may overhang the row, but never the 16 bytes that hold part of it, and
// the elements outside are discarded.
#include "compiler/analysis/Affine.h"
#include "compiler/layout/SharedLayout.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace nereid {
namespace {

/// Whether a free tile is a function of its own position alone.
bool isPointwise(Value value, FreeTiles &free, unsigned depth = 0) {
  if (!tile::isTile(value) || splatSource(value) || value.getDefiningOp<tile::IotaOp>())
    return true;
  Operation *op = value.getDefiningOp();
  return depth < 8 && free.contains(value) && op->hasTrait<OpTrait::Elementwise>() &&
         llvm::all_of(op->getOperands(), [&](Value v) { return isPointwise(v, free, depth + 1); });
}

/// The operands that must be rotated with the load, if rule 2 holds.
std::optional<SmallVector<OpOperand *>> findCompanions(tile::LoadOp load) {
  llvm::SetVector<Value> reached;
  reached.insert(load);
  for (size_t next = 0; next < reached.size(); ++next) {
    for (Operation *user : reached[next].getUsers()) {
      Operation *combiner = isa<tile::ReduceOp>(user) ? simpleCombiner(user) : nullptr;
      if (user->hasTrait<OpTrait::Elementwise>() && !isa<tile::HintOp>(user))
        reached.insert_range(user->getResults());
      else if (!combiner || !combiner->hasTrait<OpTrait::IsCommutative>())
        return std::nullopt;
    }
  }
  FreeTiles free;
  SmallVector<OpOperand *> companions;
  for (Value value : llvm::drop_begin(reached)) {
    for (OpOperand &operand : value.getDefiningOp()->getOpOperands()) {
      if (reached.contains(operand.get()))
        continue;
      if (!isPointwise(operand.get(), free))
        return std::nullopt;
      companions.push_back(&operand);
    }
  }
  return companions;
}

Value rotate(OpBuilder &builder, Value value, Value positions) {
  if (!tile::isTile(value) || splatSource(value))
    return value;
  Operation *op = value.getDefiningOp();
  if (isa<tile::IotaOp>(op))
    return positions;
  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value v) { return rotate(builder, v, positions); });
  if (isa<tile::HintOp>(op))
    return operands[0];
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  return copy->getResult(0);
}

class Widener {
public:
  Widener(tile::LoadOp load, tile::ViewOp view)
      : load(load), view(view), builder(load.getLoc(), load.getOperation()),
        type(cast<RankedTensorType>(load.getType())), unit(tile::elementBytes(type)),
        width(kVectorBytes / unit), side(type.getNumElements()) {}

  void run(ArrayRef<OpOperand *> companions) {
    Value address = tile::PtrCastOp::create(builder, builder.getI64Type(), view.getBase());
    Value shift = arith::TruncIOp::create(builder, builder.getI32Type(), address);
    shift = make<arith::AndIOp>(make<arith::ShRUIOp>(shift, number(llvm::Log2_32(unit))),
                                number(width - 1));
    Value count = view.getCounts()[0];
    Value end = make<arith::AndIOp>(
        make<arith::AddIOp>(make<arith::AddIOp>(shift, count), number(width - 1)), number(-width));
    end = arith::SelectOp::create(builder, less(number(0), count), end, number(0));

    Value body = loadVectors(make<arith::SubIOp>(number(0), shift), side,
                             make<arith::MinSIOp>(end, number(side)));
    Value last =
        loadVectors(make<arith::SubIOp>(number(side), shift), width,
                    make<arith::MaxSIOp>(make<arith::SubIOp>(end, number(side)), number(0)));
    last = tile::BroadcastOp::create(builder, type.clone({side / width, width}),
                                     reshapeTo(builder, last, {1, width}));
    Value slots = tile::IotaOp::create(builder, type.clone(builder.getI32Type()));
    // The first comparison is implied, but is the one that folds away in all other vectors.
    Value wraps = make<arith::AndIOp>(less(slots, splat(number(width))), less(slots, splat(shift)));
    Value all = arith::SelectOp::create(builder, wraps, reshapeTo(builder, last, side), body);
    Value positions =
        make<arith::AndIOp>(make<arith::SubIOp>(slots, splat(shift)), splat(number(side - 1)));
    load.replaceAllUsesWith(fillPastTheEnd(all, positions, count));
    for (OpOperand *operand : companions) {
      OpBuilder at(operand->getOwner());
      operand->set(rotate(at, operand->get(), positions));
    }
  }

private:
  template <class Op>
  Value make(Value lhs, Value rhs) {
    return Op::create(builder, lhs, rhs);
  }
  Value number(int64_t value) {
    return constantInt(builder, load.getLoc(), builder.getI32Type(), value);
  }
  Value splat(Value scalar) { return splatAs(builder, scalar, type.clone(scalar.getType())); }
  Value less(Value lhs, Value rhs) {
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, lhs, rhs);
  }

  Value loadVectors(Value offset, int64_t length, Value count) {
    Value base = tile::AddPtrOp::create(builder, view.getBase(), offset);
    base = tile::HintOp::create(builder, base.getType(), base, tile::HintKind::MultipleOf,
                                ArrayRef<int32_t>{kVectorBytes});
    auto aligned = tile::ViewOp::create(builder, view.getType().clone({length}), base,
                                        view.getStrides(), count);
    aligned->setAttr(wave::kCompactAttr, builder.getUnitAttr());
    auto vectors = tile::LoadOp::create(builder, type.clone({length}), aligned, Value(), Value(),
                                        load.getCache());
    vectors->setAttr(kOverhangAttr, builder.getUnitAttr());
    return vectors;
  }

  /// Only the last tile of a row pays for its mask.
  Value fillPastTheEnd(Value all, Value positions, Value count) {
    auto branch = scf::IfOp::create(builder, type, less(count, number(side)), true);
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(branch.thenBlock());
    Value fill =
        load.getOther()
            ? load.getOther()
            : splat(arith::ConstantOp::create(builder, builder.getZeroAttr(type.getElementType())));
    Value filled = arith::SelectOp::create(builder, less(positions, splat(count)), all, fill);
    scf::YieldOp::create(builder, filled);
    builder.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(builder, all);
    return branch.getResult(0);
  }

  tile::LoadOp load;
  tile::ViewOp view;
  ImplicitLocOpBuilder builder;
  RankedTensorType type;
  unsigned unit;
  int64_t width, side;
};

} // namespace

void widenRows(tile::KernelOp kernel, KernelContext &context) {
  // A buffer instruction cannot overhang: its bounds are checked against the base.
  if (context.target().has(BufferAccess))
    return;
  for (tile::LoadOp load : collectOps<tile::LoadOp>(kernel)) {
    auto view = load.getPointer().getDefiningOp<tile::ViewOp>();
    if (!view || view.getType().getRank() != 1 || constantValue(view.getStrides()[0]) != 1 ||
        load.getMask() || load.getIsVolatile() ||
        (load.getOther() && !splatSource(load.getOther())))
      continue;
    unsigned unit = tile::elementBytes(load.getType());
    if (unit > sizeof(uint32_t) || StrideAnalysis().contiguityOf(load).vectorBits > 0 ||
        view.getType().getNumElements() * unit < int64_t{context.computeThreads()} * kVectorBytes)
      continue;
    if (auto companions = findCompanions(load)) {
      Widener(load, view).run(*companions);
      context.applied(load, "an unaligned row is loaded as aligned vectors, rotated");
    }
  }
  removeDeadOps(kernel);
}

} // namespace nereid
