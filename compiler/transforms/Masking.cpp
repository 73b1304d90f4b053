#include "compiler/transforms/Masking.h"

#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

/// Below this, a branch costs as much as the selects that it skips.
constexpr int64_t kMinMaskedElements = 1024;

/// A choice by the values of floats is arithmetic, and nobody would expect it to be skipped.
bool dependsOnFloats(Value condition) {
  Operation *op = condition.getDefiningOp();
  return isa_and_nonnull<arith::CmpFOp>(op) ||
         (isa_and_nonnull<tile::BroadcastOp, tile::ReshapeOp, arith::OrIOp>(op) &&
          dependsOnFloats(op->getOperand(0))) ||
         (isa_and_nonnull<arith::AndIOp>(op) && op->getOperand(0).getDefiningOp<arith::CmpFOp>());
}

/// Repeats the select of a mask, and the ops that lead from it to `bias`.
Value repeatBias(OpBuilder &builder, const Masking &mask, Value bias, Value fill) {
  Operation *op = bias.getDefiningOp();
  IRMapping mapping;
  if (op != mask.select)
    mapping.map(op->getOperand(0), repeatBias(builder, mask, op->getOperand(0), fill));
  else if (fill)
    mapping.map(mask.fill(), splatAs(builder, fill, bias.getType()));
  return builder.clone(*op, mapping)->getResult(0);
}

} // namespace

std::optional<Masking> Masking::of(Operation *op) {
  if (auto select = dyn_cast_or_null<arith::SelectOp>(op)) {
    bool showsWhere = !splatSource(select.getTrueValue()) || splatSource(select.getFalseValue());
    return Masking{&select->getOpOperand(showsWhere ? 1 : 2), select, showsWhere};
  }
  if (!isa_and_nonnull<arith::AddFOp>(op))
    return std::nullopt;
  for (unsigned side : {1, 0}) {
    Operation *bias = op->getOperand(side).getDefiningOp();
    while (isa_and_nonnull<tile::BroadcastOp, tile::ReshapeOp>(bias))
      bias = bias->getOperand(0).getDefiningOp();
    auto select = dyn_cast_or_null<arith::SelectOp>(bias);
    if (select && isZeroFill(select.getTrueValue()) != isZeroFill(select.getFalseValue()))
      return Masking{&op->getOpOperand(1 - side), select, isZeroFill(select.getTrueValue())};
  }
  return std::nullopt;
}

Value Masking::apply(OpBuilder &builder, Value tile, Value newFill) const {
  unsigned other = adds() ? 1 - shown->getOperandNumber() : showsWhere ? 2 : 1;
  Value hidden = op()->getOperand(other);
  if (adds())
    hidden = repeatBias(builder, *this, hidden, newFill);
  else if (newFill)
    hidden = splatAs(builder, newFill, tile.getType());
  Operation *copy = builder.clone(*op());
  copy->setOperand(shown->getOperandNumber(), tile);
  copy->setOperand(other, hidden);
  return copy->getResult(0);
}

Value branchRound(OpBuilder &builder, Value condition, Value usual,
                  function_ref<Value()> otherwise) {
  if (constantValue(condition) == -1)
    return usual;
  auto branch = scf::IfOp::create(builder, usual.getLoc(), usual.getType(), condition, true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(builder, usual.getLoc(), usual);
  builder.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(builder, usual.getLoc(), otherwise());
  return branch.getResult(0);
}

/// A mask that compares positions is true throughout most blocks of a loop, which its corners show.
/// The select, or the addition of `where(mask, 0, fill)`, then goes behind a uniform branch. That
/// gives what splitting the loop would, with no second copy of its body.
bool skipWholeMasks(tile::KernelOp kernel, KernelContext &context) {
  AffineAnalysis affine;
  bool changed = false;
  SmallVector<Operation *> candidates;
  for (scf::ForOp loop : loopsOf(kernel))
    if (!loop.getOps<tile::DotOp>().empty())
      llvm::append_range(candidates, llvm::make_pointer_range(*loop.getBody()));
  for (Operation *op : candidates) {
    std::optional<Masking> mask = Masking::of(op);
    auto type = mask ? dyn_cast<RankedTensorType>(op->getResult(0).getType()) : nullptr;
    if (!type || !isa<FloatType>(type.getElementType()) ||
        type.getNumElements() < kMinMaskedElements || !tile::isTile(mask->select.getCondition()) ||
        affine.free.contains(mask->shown->get()) || op->hasAttr(tile::kRareAttr))
      continue;
    // Adding +0 turns -0 into +0, so skipping it is a float rewrite.
    if (mask->adds() && !context.options.reassociate)
      continue;
    OpBuilder builder(op);
    Value whole = affine.allEqual(mask->select.getCondition(), mask->showsWhere, builder);
    if (!whole) {
      if (!dependsOnFloats(mask->select.getCondition()))
        context.missed(mask->select,
                       "every block applies the mask: it is not a comparison of positions");
      continue;
    }
    Value shown = mask->shown->get();
    op->getResult(0).replaceAllUsesWith(
        branchRound(builder, whole, shown, [&] { return mask->apply(builder, shown); }));
    context.applied(mask->select, "blocks that the mask shows wholly skip it");
    changed = true;
  }
  removeDeadOps(kernel);
  return changed;
}

} // namespace nereid
