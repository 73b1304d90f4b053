// Rewrites of the vector code between two products, which is what bounds attention.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

/// Below this, a branch costs as much as the selects that it skips.
constexpr int64_t kMinMaskedElements = 1024;
/// `tanh_abs` is off by about 2e-7, and the scale multiplies that.
constexpr double kMaxTanhScale = 128;

std::optional<double> constantFloat(Value value) {
  APFloat number(0.0);
  Value scalar = tile::isTile(value) ? splatSource(value) : value;
  if (!scalar || !matchPattern(scalar, m_ConstantFloat(&number)))
    return std::nullopt;
  return number.convertToDouble();
}

bool hidesWithInfinity(arith::SelectOp select) {
  return constantFloat(select.getFalseValue()) == -std::numeric_limits<double>::infinity();
}

bool isMath(Operation *op, std::initializer_list<StringRef> names) {
  auto math = dyn_cast_or_null<tile::MathOp>(op);
  return math && llvm::is_contained(names, math.getFunction());
}

/// Whether a tile holds scores and nothing else. One that may hold a huge stand-in for minus
/// infinity does not: the rounding error of its scaled maximum would overflow the exponential.
bool holdsOnlyScores(Value value) {
  if (auto select = value.getDefiningOp<arith::SelectOp>(); select && hidesWithInfinity(select))
    value = select.getTrueValue();
  auto dot = value.getDefiningOp<tile::DotOp>();
  return (dot && isZeroFill(dot.getAccumulator())) || isMath(value.getDefiningOp(), {"tanh"});
}

/// `scf.if condition { fast } else { slow }`. The ops of `slow` that nothing else uses move in.
Value branchRound(OpBuilder &builder, Value condition, Value fast, ArrayRef<Operation *> slow) {
  Location where = slow.back()->getLoc();
  auto branch = scf::IfOp::create(builder, where, fast.getType(), condition, true);
  OpBuilder inside = branch.getThenBodyBuilder();
  scf::YieldOp::create(inside, where, fast);
  inside.setInsertionPointToEnd(branch.elseBlock());
  IRMapping mapping;
  Operation *last = nullptr;
  for (Operation *op : slow)
    last = inside.clone(*op, mapping);
  scf::YieldOp::create(inside, where, last->getResult(0));
  return branch.getResult(0);
}

/// `x = scores * scale`, perhaps under a mask, whose only uses are `max(x)` and `x - something`.
struct ScaledScores {
  tile::ReduceOp maximum;
  arith::SelectOp select;
  arith::MulFOp product;
  Value scores, scale;

  static std::optional<ScaledScores> match(tile::ReduceOp reduce) {
    Value x = reduce.getInputs()[0];
    auto isAllowed = [&](OpOperand &use) {
      return use.getOwner() == reduce ||
             (isa<arith::SubFOp>(use.getOwner()) && use.getOperandNumber() == 0);
    };
    if (!isa_and_nonnull<arith::MaxNumFOp, arith::MaximumFOp>(simpleCombiner(reduce)) ||
        !getElementTypeOrSelf(x).isF32() || !llvm::all_of(x.getUses(), isAllowed))
      return std::nullopt;
    ScaledScores found{reduce, x.getDefiningOp<arith::SelectOp>()};
    found.product = (found.select ? found.select.getTrueValue() : x).getDefiningOp<arith::MulFOp>();
    if (!found.product || (found.select && !found.product->hasOneUse()))
      return std::nullopt;
    unsigned side = splatSource(found.product.getRhs()) ? 1 : 0;
    found.scale = splatSource(found.product->getOperand(side));
    found.scores = found.product->getOperand(1 - side);
    if (!found.scale || !holdsOnlyScores(found.scores))
      return std::nullopt;
    return found;
  }

  /// A `tanh` that only ends up in exponents needs no relative accuracy near zero.
  void relaxTanh() const {
    auto tanh = scores.getDefiningOp<tile::MathOp>();
    auto feedsExponentials = [](Operation *user) {
      return isa<tile::ReduceOp>(user) || llvm::all_of(user->getUsers(), [](Operation *next) {
               return isMath(next, {"exp", "exp2"});
             });
    };
    tile::ReduceOp reduce = maximum;
    if (tanh && tanh->hasOneUse() &&
        std::abs(constantFloat(scale).value_or(1e9)) <= kMaxTanhScale &&
        llvm::all_of(reduce.getInputs()[0].getUsers(), feedsExponentials))
      tanh.setFunction("tanh_abs");
  }
};

/// For a positive scale, `max(s * c)` is exactly `max(s) * c`, and `s * c - m` is then one FMA.
/// Where the scale is not positive or the mask hides something, a uniform branch takes the
/// source's own `x` for `s`, with a scale of 1.
bool foldScale(ScaledScores found, AffineAnalysis &affine) {
  Value x = found.maximum.getInputs()[0];
  Location where = x.getLoc();
  OpBuilder builder(x.getContext());
  builder.setInsertionPointAfterValue(x);
  auto number = [&](float value) -> Value {
    return arith::ConstantOp::create(builder, where, builder.getF32FloatAttr(value));
  };
  Value isFast =
      builder.createOrFold<arith::CmpFOp>(where, arith::CmpFPredicate::OGT, found.scale, number(0));
  Value fast = found.scores;
  SmallVector<Operation *> slow{found.product};
  if (found.select) {
    slow.push_back(found.select);
    if (Value whole = affine.allTrue(found.select.getCondition(), builder))
      isFast = builder.createOrFold<arith::AndIOp>(where, whole, isFast);
    else if (hidesWithInfinity(found.select))
      fast = arith::SelectOp::create(builder, where, found.select.getCondition(), fast,
                                     found.select.getFalseValue());
    else
      return false;
  }
  found.relaxTanh();
  Value scores = constantValue(isFast) == -1 ? fast : branchRound(builder, isFast, fast, slow);
  Value scale = builder.createOrFold<arith::SelectOp>(where, isFast, found.scale, number(1));
  auto scaled = [&](Value value) {
    return arith::MulFOp::create(builder, where, value, splatAs(builder, scale, value.getType()));
  };
  for (OpOperand &use : llvm::make_early_inc_range(x.getUses())) {
    builder.setInsertionPoint(use.getOwner());
    use.set(use.getOwner() == found.maximum ? scores : scaled(scores));
  }
  builder.setInsertionPointAfter(found.maximum);
  arith::MulFOp peak = scaled(found.maximum.getResult(0));
  found.maximum.getResult(0).replaceAllUsesExcept(peak, peak);
  return true;
}

} // namespace

void foldSoftmaxScale(tile::KernelOp kernel, KernelContext &context) {
  if (!context.options.reassociate)
    return;
  AffineAnalysis affine;
  for (tile::ReduceOp reduce : collectOps<tile::ReduceOp>(kernel))
    if (auto found = ScaledScores::match(reduce); found && foldScale(*found, affine))
      context.applied(found->product, "the scale is folded into the exponent's multiply-add");
  removeDeadOps(kernel);
}

/// A mask that compares positions is true throughout most blocks of a loop, which its corners show.
/// The select, or the addition of `where(mask, 0, fill)`, then goes behind a uniform branch. That
/// gives what splitting the loop would, with no second copy of its body.
void skipWholeMasks(tile::KernelOp kernel, KernelContext &context) {
  AffineAnalysis affine;
  for (arith::SelectOp select : collectOps<arith::SelectOp>(kernel)) {
    auto type = dyn_cast<RankedTensorType>(select.getType());
    auto loop = dyn_cast<scf::ForOp>(select->getParentOp());
    if (!type || !loop || !isa<FloatType>(type.getElementType()) ||
        type.getNumElements() < kMinMaskedElements || !tile::isTile(select.getCondition()) ||
        loop.getOps<tile::DotOp>().empty())
      continue;
    SmallVector<Operation *> slow{select};
    Value fast = select.getTrueValue();
    if (affine.free.contains(fast)) {
      auto add = select->hasOneUse() ? dyn_cast<arith::AddFOp>(*select->user_begin()) : nullptr;
      // Adding +0 turns -0 into +0, so skipping it is a float rewrite.
      if (!add || !isZeroFill(fast) || !context.options.reassociate)
        continue;
      slow.push_back(add);
      fast = add.getLhs() == select ? add.getRhs() : add.getLhs();
    }
    OpBuilder builder(slow.back());
    Value whole = affine.allTrue(select.getCondition(), builder);
    if (!whole)
      continue;
    slow.back()->getResult(0).replaceAllUsesWith(branchRound(builder, whole, fast, slow));
    context.applied(select, "blocks that the mask shows wholly skip it");
  }
  removeDeadOps(kernel);
}

} // namespace nereid
