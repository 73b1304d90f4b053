// Brings index arithmetic into the form that the analyses read: as much as possible is scalar,
// and the rest is computed before it is broadcast.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Floats.h"
#include "compiler/analysis/Memory.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <mlir/Transforms/GreedyPatternRewriteDriver.h>
#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>

using namespace mlir;

namespace nereid {
namespace {

/// Folding can make constant tiles, which the dialect spells as splats.
LogicalResult splatConstant(arith::ConstantOp op, PatternRewriter &rewriter) {
  auto dense = dyn_cast<SplatElementsAttr>(op.getValue());
  if (!dense)
    return failure();
  Value scalar = arith::ConstantOp::create(rewriter, op.getLoc(), dense.getSplatValue<TypedAttr>());
  rewriter.replaceOpWithNewOp<tile::SplatOp>(op, op.getType(), scalar);
  return success();
}

template <class Op>
LogicalResult foldRelabelling(Op op, PatternRewriter &rewriter) {
  Value source = op.getSource();
  if (Value scalar = splatSource(source)) {
    rewriter.replaceOpWithNewOp<tile::SplatOp>(op, op.getType(), scalar);
    return success();
  }
  auto inner = source.getDefiningOp<Op>();
  if constexpr (std::is_same_v<Op, tile::PermuteOp>) {
    if (llvm::is_sorted(op.getOrder())) {
      rewriter.replaceOp(op, source);
      return success();
    }
    if (!inner)
      return failure();
    auto order = llvm::map_to_vector(op.getOrder(), [&](int32_t d) { return inner.getOrder()[d]; });
    rewriter.replaceOpWithNewOp<Op>(op, op.getType(), inner.getSource(), order);
  } else if (source.getType() == op.getType()) {
    rewriter.replaceOp(op, source);
  } else if (inner) {
    rewriter.replaceOpWithNewOp<Op>(op, op.getType(), inner.getSource());
  } else {
    return failure();
  }
  return success();
}

/// The identities that `arith` knows only for constant operands, which splats hide from it.
Value neutralOperandResult(Operation *op) {
  if (auto select = dyn_cast<arith::SelectOp>(op))
    if (std::optional<int64_t> condition = constantValue(select.getCondition()))
      return *condition != 0 ? select.getTrueValue() : select.getFalseValue();
  if (isa<arith::MulFOp, arith::DivFOp>(op) && constantFloat(op->getOperand(1)) == 1)
    return op->getOperand(0);
  if (isa<arith::MulFOp>(op) && constantFloat(op->getOperand(0)) == 1)
    return op->getOperand(1);
  std::optional<int64_t> neutral;
  if (isa<arith::AddIOp, arith::SubIOp, arith::OrIOp, arith::XOrIOp, tile::AddPtrOp>(op))
    neutral = 0;
  else if (isa<arith::MulIOp, arith::DivSIOp, arith::DivUIOp>(op))
    neutral = 1;
  else if (isa<arith::AndIOp>(op))
    neutral = -1;
  if (neutral && constantValue(op->getOperand(1)) == neutral)
    return op->getOperand(0);
  if (neutral && op->hasTrait<OpTrait::IsCommutative>() &&
      constantValue(op->getOperand(0)) == neutral)
    return op->getOperand(1);
  return {};
}

/// `op(broadcast(a), splat(b))` is `broadcast(op(a, splat(b)))`, and an op of splats is a splat.
struct SinkRepetition : OpTraitRewritePattern<OpTrait::Elementwise> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    if (Value same = neutralOperandResult(op)) {
      rewriter.replaceOp(op, same);
      return success();
    }
    auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
    if (!type || op->getNumResults() != 1 || isa<tile::HintOp>(op))
      return failure();
    SmallVector<int64_t> shape;
    for (Value operand : op->getOperands()) {
      if (!tile::isTile(operand) || splatSource(operand))
        continue;
      auto broadcast = operand.getDefiningOp<tile::BroadcastOp>();
      if (!broadcast)
        return failure();
      shape.resize(type.getRank(), 1);
      for (auto [side, own] : llvm::zip(shape, broadcast.getSource().getType().getShape()))
        side = std::max(side, own);
    }
    if (type.getShape() == ArrayRef(shape))
      return failure();

    auto narrow = [&](Type wide) {
      Type element = getElementTypeOrSelf(wide);
      return shape.empty() ? element : RankedTensorType::get(shape, element);
    };
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      operands.push_back(
          tile::isTile(operand)
              ? repeat(rewriter, operand.getDefiningOp()->getOperand(0), narrow(operand.getType()))
              : operand);
    Operation *small = rewriter.clone(*op);
    rewriter.modifyOpInPlace(small, [&] {
      small->setOperands(operands);
      small->getResult(0).setType(narrow(type));
    });
    rewriter.replaceOp(op, repeat(rewriter, small->getResult(0), type));
    return success();
  }

  static Value repeat(OpBuilder &builder, Value value, Type type) {
    if (!tile::isTile(value))
      return splatAs(builder, value, type);
    return tile::BroadcastOp::create(builder, value.getLoc(), type, value);
  }
};

/// `c + dot(a, b, 0)` is `dot(a, b, c)`. This changes the order of a float sum. It is left alone
/// where the instruction's accumulator is less precise than the addition.
template <class Add>
LogicalResult fuseAccumulation(Add add, PatternRewriter &rewriter, const Target &target) {
  for (unsigned side : {1, 0}) {
    auto dot = add->getOperand(side).template getDefiningOp<tile::DotOp>();
    Value addend = add->getOperand(1 - side);
    if (!dot || !dot->hasOneUse() || dot->getBlock() != add->getBlock() ||
        !isZeroFill(dot.getAccumulator()))
      continue;
    if (target.has(ShortFp8Sums) && isa<arith::AddFOp>(*add) &&
        tile::elementBytes(dot.getLhs().getType()) == 1)
      continue;
    // A bias is cheaper to add afterwards, since the instruction can start from nothing.
    bool isCarried = add->hasOneUse() && isa<scf::YieldOp>(*add->user_begin());
    if (!isCarried && !isa<BlockArgument>(addend) && !isa<tile::DotOp>(addend.getDefiningOp()) &&
        !isZeroFill(addend))
      continue;
    rewriter.replaceOp(add, tile::DotOp::create(rewriter, dot.getLoc(), dot.getType(), dot.getLhs(),
                                                dot.getRhs(), addend, dot.getPrecision(),
                                                dot.getScales()));
    return success();
  }
  return failure();
}

template <class Add>
struct FuseAccumulation : OpRewritePattern<Add> {
  FuseAccumulation(MLIRContext *ir, const Target &target)
      : OpRewritePattern<Add>(ir), target(target) {}

  LogicalResult matchAndRewrite(Add add, PatternRewriter &rewriter) const override {
    return fuseAccumulation(add, rewriter, target);
  }

  const Target &target;
};

/// `0 + x` is `x`, except that it turns -0 into +0.
LogicalResult dropAddedZero(arith::AddFOp add, PatternRewriter &rewriter) {
  for (unsigned side : {0, 1}) {
    // Only where a product is the other term, whose zeros have no sign to speak of.
    Value other = add->getOperand(1 - side);
    auto scaled = other.getDefiningOp<arith::MulFOp>();
    if (!isZeroFill(add->getOperand(side)) || !scaled ||
        llvm::none_of(scaled->getOperands(),
                      [](Value factor) { return factor.getDefiningOp<tile::DotOp>(); }))
      continue;
    rewriter.replaceOp(add, other);
    return success();
  }
  return failure();
}

/// `where(c, 1, 0) != 0` is `c`, and `arange(n) < n` is true.
LogicalResult foldComparison(arith::CmpIOp op, PatternRewriter &rewriter) {
  std::optional<int64_t> bound = constantValue(op.getRhs());
  Value index = op.getLhs();
  auto select = index.getDefiningOp<arith::SelectOp>();
  if (op.getPredicate() == arith::CmpIPredicate::ne && bound == 0 && select &&
      select.getCondition().getType() == op.getType() &&
      constantValue(select.getFalseValue()) == 0 &&
      constantValue(select.getTrueValue()).value_or(0) != 0) {
    rewriter.replaceOp(op, select.getCondition());
    return success();
  }
  int64_t first = 0;
  while (isa_and_nonnull<tile::ReshapeOp, arith::ExtSIOp>(index.getDefiningOp()))
    index = index.getDefiningOp()->getOperand(0);
  if (auto sum = index.getDefiningOp<arith::AddIOp>()) {
    unsigned side = constantValue(sum.getLhs()) ? 0 : 1;
    first = constantValue(sum->getOperand(side)).value_or(INT32_MAX);
    index = sum->getOperand(1 - side);
  }
  auto iota = index.getDefiningOp<tile::IotaOp>();
  if (op.getPredicate() != arith::CmpIPredicate::slt || !iota || !bound ||
      first + iota.getType().getNumElements() > std::min<int64_t>(*bound, INT32_MAX))
    return failure();
  rewriter.replaceOp(
      op,
      splatAs(rewriter, constantInt(rewriter, op.getLoc(), rewriter.getI1Type(), 1), op.getType()));
  return success();
}

/// `interleave(x, x)` only repeats each element, as unpacking of weights does.
LogicalResult repeatInPlaceOfJoin(tile::JoinOp op, PatternRewriter &rewriter) {
  if (op.getLhs() != op.getRhs())
    return failure();
  SmallVector<int64_t> shape(op.getType().getShape());
  shape.back() = 1;
  rewriter.replaceOpWithNewOp<tile::BroadcastOp>(op, op.getType(),
                                                 reshapeTo(rewriter, op.getLhs(), shape));
  return success();
}

/// An early `return` leaves `if c`, `not c`, `if not c`. Side by side, the branches become one, and
/// neither arm then seems to follow the other.
LogicalResult hoistNegation(arith::XOrIOp op, PatternRewriter &rewriter) {
  auto branch = dyn_cast_or_null<scf::IfOp>(op->getPrevNode());
  if (!branch || branch.getCondition() != op.getLhs() || constantValue(op.getRhs()) != -1)
    return failure();
  rewriter.moveOpBefore(op, branch);
  for (Operation *user : op->getUsers())
    rewriter.modifyOpInPlace(user, [] {});
  return success();
}

LogicalResult dropAwaitLaunch(tile::AwaitLaunchOp op, PatternRewriter &rewriter) {
  rewriter.eraseOp(op);
  return success();
}

template <class Access>
LogicalResult dropTrueMask(Access op, PatternRewriter &rewriter) {
  if (!op.getMask() || constantValue(op.getMask()).value_or(0) == 0)
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op.getMaskMutable().clear(); });
  return success();
}

LogicalResult dropZeroFill(tile::LoadOp op, PatternRewriter &rewriter) {
  if (!op.getOther() || !isZeroFill(op.getOther()))
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op.getOtherMutable().clear(); });
  return success();
}

/// Constants are folded here so that the softmax algebra can see them.
LogicalResult foldFloatCast(tile::FpCastOp op, PatternRewriter &rewriter) {
  if (op.getSource().getType() == op.getType()) {
    rewriter.replaceOp(op, op.getSource());
    return success();
  }
  APFloat value(0.0);
  auto type = dyn_cast<FloatType>(op.getType());
  if (!type || type.getWidth() <= 8 || op.getTowardZero() ||
      !matchPattern(op.getSource(), m_ConstantFloat(&value)))
    return failure();
  bool losesInfo = false;
  value.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven, &losesInfo);
  rewriter.replaceOpWithNewOp<arith::ConstantOp>(op, rewriter.getFloatAttr(type, value));
  return success();
}

} // namespace

void simplify(tile::KernelOp kernel, KernelContext &context) {
  MLIRContext *ir = kernel.getContext();
  RewritePatternSet patterns(ir);
  patterns.add(splatConstant).add(dropZeroFill).add(foldFloatCast).add<SinkRepetition>(ir);
  patterns.add(foldRelabelling<tile::ReshapeOp>).add(foldRelabelling<tile::PermuteOp>);
  patterns.add(foldRelabelling<tile::BroadcastOp>);
  patterns.add(dropTrueMask<tile::LoadOp>).add(dropTrueMask<tile::StoreOp>);
  patterns.add<FuseAccumulation<arith::AddIOp>>(ir, context.target());
  patterns.add(foldComparison).add(repeatInPlaceOfJoin).add(hoistNegation);
  if (context.options.reassociate)
    patterns.add<FuseAccumulation<arith::AddFOp>>(ir, context.target()).add(dropAddedZero);
  if (!context.options.overlapsLaunches())
    patterns.add(dropAwaitLaunch);
  scf::ForOp::getCanonicalizationPatterns(patterns, ir);
  scf::IfOp::getCanonicalizationPatterns(patterns, ir);

  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  // Not reaching a fixed point leaves valid IR.
  (void)applyPatternsGreedily(kernel.getBodyRegion(), std::move(patterns), config);
  for (scf::ForOp loop : loopsOf(kernel))
    moveLoopInvariantCode(loop);
  shareAndClean(kernel);
}

} // namespace nereid
