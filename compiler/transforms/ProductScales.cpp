// A block-scaled product adds `dot * a[:, None] * b` to its sum in every step: two operations for
// each element. If `b` is one number, `dot * (a * b)[:, None]` needs only the multiply-add.
//
// 1. The tile is a float32 product in a loop, and has exactly these two factors, in any order.
// 2. `b` is a scalar, or is loaded for each column at an index `column // group`. The quotients of
//    the tile's first and last columns then say on the device whether it is one number.
// 3. Where it is not, and in a row where `a * b` alone would overflow or lose bits, a vote leads to
//    the source's own arithmetic.
#include "compiler/analysis/Affine.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/ADT/SetVector.h>

#include <cfloat>

using namespace mlir;

namespace nereid {
namespace {

/// The tile that a factor repeats, if that varies only along one dimension of a matrix.
Value repeatedAlong(Value factor, unsigned dimension) {
  auto broadcast = factor.getDefiningOp<tile::BroadcastOp>();
  return broadcast && broadcast.getSource().getType().getDimSize(1 - dimension) == 1
             ? broadcast.getSource()
             : Value();
}

struct Scaled {
  arith::MulFOp op, inner;
  Value product, rows, other;

  static std::optional<Scaled> match(arith::MulFOp op) {
    if (tile::shapeOf(op.getType()).size() != 2 || !getElementTypeOrSelf(op.getType()).isF32() ||
        !op->getParentOfType<LoopLikeOpInterface>() || !op->hasOneUse() ||
        !isa<arith::AddFOp>(*op->user_begin()))
      return std::nullopt;
    for (unsigned side : {0, 1}) {
      auto inner = op->getOperand(side).getDefiningOp<arith::MulFOp>();
      if (!inner || !inner->hasOneUse())
        continue;
      Scaled found{op, inner};
      for (Value factor : {inner.getLhs(), inner.getRhs(), op->getOperand(1 - side)}) {
        auto integers = factor.getDefiningOp<arith::SIToFPOp>();
        bool isProduct = (integers ? integers.getIn() : factor).getDefiningOp<tile::DotOp>();
        (isProduct ? found.product : repeatedAlong(factor, 0) ? found.rows : found.other) = factor;
      }
      if (found.product && found.rows && found.other &&
          (splatSource(found.other) || repeatedAlong(found.other, 1)))
        return found;
    }
    return std::nullopt;
  }
};

/// The one division through which a free tile of pointers varies, if there is no other way.
Operation *onlyDivision(Value pointers) {
  Operation *division = nullptr;
  llvm::SetVector<Value> reached;
  reached.insert(pointers);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (isa<tile::IotaOp>(op) || (division && isa<arith::DivSIOp, arith::DivUIOp>(op)))
      return nullptr;
    if (isa<arith::DivSIOp, arith::DivUIOp>(op))
      division = op;
    else
      reached.insert_range(llvm::make_filter_range(op->getOperands(), tile::isTile));
  }
  return division && splatSource(division->getOperand(1)) ? division : nullptr;
}

/// The first of the columns' scales, and an `i1` that says that all are that one.
std::optional<std::pair<Value, Value>> leadingScale(Value columns, AffineAnalysis &affine) {
  while (auto reshape = columns.getDefiningOp<tile::ReshapeOp>())
    columns = reshape.getSource();
  auto load = columns.getDefiningOp<tile::LoadOp>();
  if (!load || load.getMask() || load.getIsVolatile() || !affine.free.contains(load.getPointer()))
    return std::nullopt;
  Operation *division = onlyDivision(load.getPointer());
  std::optional<Affine> form = division ? affine.of(division->getOperand(0)) : std::nullopt;
  auto isUnit = [](Value stride) { return !stride || constantValue(stride) == 1; };
  if (!form || !llvm::all_of(form->strides, isUnit))
    return std::nullopt;

  // Up to its wraps the index counts up, and its quotient never turns back.
  Value quotient = affine.first(division->getResult(0));
  ImplicitLocOpBuilder builder(load.getLoc(), division->getNextNode());
  if (Operation *scalar = quotient.getDefiningOp(); scalar == division->getNextNode())
    builder.setInsertionPointAfter(scalar);
  using enum arith::CmpIPredicate;
  auto span = [&](Value like) {
    return constantInt(builder, load.getLoc(), like.getType(),
                       (int64_t{1} << indexBits(columns.getType())) - 1);
  };
  Value first = affine.first(division->getOperand(0));
  Value last = arith::AddIOp::create(builder, first, span(first));
  Operation *lastQuotient = builder.clone(*division);
  lastQuotient->setOperands({last, splatSource(division->getOperand(1))});
  lastQuotient->getResult(0).setType(last.getType());
  Value isOne = arith::CmpIOp::create(builder, eq, quotient, lastQuotient->getResult(0));
  auto requireRising = [&](Value from, Value to) {
    isOne = arith::AndIOp::create(builder, isOne, arith::CmpIOp::create(builder, sle, from, to));
    isOne = arith::AndIOp::create(builder, isOne, arith::CmpIOp::create(builder, ule, from, to));
  };
  requireRising(first, last);
  for (Value risk : affine.mayWrap(division->getOperand(0))) {
    Value start = affine.first(risk);
    requireRising(start, arith::AddIOp::create(builder, start, span(start)));
  }
  for (const Wrap &wrap : form->wraps) {
    Value end = arith::AddIOp::create(builder, wrap.first, span(wrap.first));
    requireRising(wrap.first, end);
    isOne = arith::AndIOp::create(
        builder, isOne,
        arith::CmpIOp::create(builder, wrap.isRemainder ? ult : slt, end, wrap.bound));
  }
  builder.setInsertionPoint(load);
  Operation *scale = builder.clone(*load);
  scale->setOperand(0, affine.first(load.getPointer()));
  scale->getResult(0).setType(getElementTypeOrSelf(load.getType()));
  return std::pair(scale->getResult(0), isOne);
}

void fold(Scaled found, Value scale, Value isOne) {
  ImplicitLocOpBuilder builder(found.op.getLoc(), found.op->getNextNode());
  Value rows = repeatedAlong(found.rows, 0);
  auto number = [&](float value) {
    return splatAs(builder, arith::ConstantOp::create(builder, builder.getF32FloatAttr(value)),
                   rows.getType());
  };
  auto whole = [&](Value column) -> Value {
    return tile::BroadcastOp::create(
        builder, tile::withElement(found.op.getType(), getElementTypeOrSelf(column)), column);
  };
  using enum arith::CmpFPredicate;
  Value both = arith::MulFOp::create(builder, rows, splatAs(builder, scale, rows.getType()));
  Value size = tile::MathOp::create(builder, both.getType(), "abs", both);
  Value isTiny =
      arith::AndIOp::create(builder, arith::CmpFOp::create(builder, OLT, size, number(FLT_MIN)),
                            arith::CmpFOp::create(builder, ONE, rows, number(0)));
  Value isRare = arith::OrIOp::create(builder, isTiny,
                                      arith::CmpFOp::create(builder, UGT, size, number(FLT_MAX)));
  if (isOne) {
    Value always = constantInt(builder, builder.getLoc(), builder.getI1Type(), 1);
    isRare = arith::OrIOp::create(
        builder, isRare,
        splatAs(builder, arith::XOrIOp::create(builder, isOne, always), isRare.getType()));
  }
  // In the other rows of a wave that votes, the source's factors are 1.
  Value where = whole(isRare);
  IRMapping mapping;
  for (Value factor : {found.rows, found.other})
    mapping.map(factor, arith::SelectOp::create(builder, where, factor, whole(number(1))));
  builder.clone(*found.inner, mapping);
  Value exact = builder.clone(*found.op, mapping)->getResult(0);
  OpOperand &use = *found.op->use_begin();
  auto operand = arith::SelectOp::create(builder, where, exact, found.product);
  operand->setAttr(tile::kRareAttr, builder.getUnitAttr());
  use.set(arith::MulFOp::create(builder, operand,
                                whole(arith::SelectOp::create(builder, isRare, number(1), both))));
}

} // namespace

bool foldProductScales(tile::KernelOp kernel, KernelContext &context) {
  if (!context.options.reassociate)
    return false;
  AffineAnalysis affine;
  bool changed = false;
  for (arith::MulFOp op : collectOps<arith::MulFOp>(kernel)) {
    std::optional<Scaled> found = Scaled::match(op);
    if (!found)
      continue;
    std::optional<std::pair<Value, Value>> scale = std::pair(splatSource(found->other), Value());
    if (!scale->first)
      scale = leadingScale(repeatedAlong(found->other, 1), affine);
    if (!scale) {
      context.missed(
          op, "the scales are applied one by one: the columns' is not loaded at `column // group`");
      continue;
    }
    fold(*found, scale->first, scale->second);
    context.applied(op, "the two scales are multiplied together first");
    changed = true;
  }
  removeDeadOps(kernel);
  return changed;
}

} // namespace nereid
