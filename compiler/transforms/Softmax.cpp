// Rewrites of the vector code between two products, which is what bounds attention.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <numbers>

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

bool isMath(Operation *op, std::initializer_list<StringRef> names) {
  auto math = dyn_cast_or_null<tile::MathOp>(op);
  return math && llvm::is_contained(names, math.getFunction());
}

/// A tile under a mask: `where(mask, shown, fill)`, its opposite, or `shown + where(mask, 0,
/// fill)`.
struct Masking {
  OpOperand *shown;
  arith::SelectOp select;
  bool showsWhere = true;

  static Masking ofSelect(arith::SelectOp select) {
    bool showsWhere = !splatSource(select.getTrueValue()) || splatSource(select.getFalseValue());
    return {&select->getOpOperand(showsWhere ? 1 : 2), select, showsWhere};
  }

  static std::optional<Masking> of(Operation *op) {
    if (auto select = dyn_cast_or_null<arith::SelectOp>(op))
      return ofSelect(select);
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

  Operation *op() const { return shown->getOwner(); }
  bool hidesWithInfinity() const {
    return constantFloat(select->getOperand(showsWhere ? 2 : 1)) ==
           -std::numeric_limits<double>::infinity();
  }
  /// An `i1` that implies that nothing is hidden, or null.
  Value showsAll(AffineAnalysis &affine, OpBuilder &builder) const {
    return affine.allEqual(select->getOperand(0), showsWhere, builder);
  }
};

/// Repeats a chain of ops, and the biases that its masks add, at the builder's place.
Value repeatChain(OpBuilder &builder, ArrayRef<Operation *> chain) {
  IRMapping mapping;
  for (Operation *op : chain) {
    std::optional<Masking> masking = Masking::of(op);
    if (masking && masking->select != op && llvm::is_contained(masking->select->getUsers(), op))
      builder.clone(*masking->select, mapping);
    builder.clone(*op, mapping);
  }
  return mapping.lookup(chain.back()->getResult(0));
}

/// `scf.if condition { fast } else { slow }`. The ops of `slow` that nothing else uses move in.
Value branchRound(OpBuilder &builder, Value condition, Value fast, ArrayRef<Operation *> slow) {
  if (constantValue(condition) == -1)
    return fast;
  Location where = slow.back()->getLoc();
  auto branch = scf::IfOp::create(builder, where, fast.getType(), condition, true);
  OpBuilder inside = branch.getThenBodyBuilder();
  scf::YieldOp::create(inside, where, fast);
  inside.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(inside, where, repeatChain(inside, slow));
  return branch.getResult(0);
}

/// For the product of a tile and a scalar, the operand that is the tile.
std::optional<unsigned> scaledSide(Operation *op) {
  if (isa_and_nonnull<arith::MulFOp>(op))
    for (unsigned side : {0, 1})
      if (splatSource(op->getOperand(1 - side)))
        return side;
  return std::nullopt;
}

/// A tile `x`, made of scores by scales and masks in any order, whose only uses are `max(x)` and
/// `x - something`. The scores must be nothing but a product or a `tanh`. Any other tile may hold
/// a huge stand-in for minus infinity, and the rounding error of its scaled maximum would overflow
/// the exponential.
struct ScaledScores {
  tile::ReduceOp maximum;
  Value scores;
  SmallVector<Operation *> chain; ///< From the scores to `x`.
  SmallVector<Value> scales;
  SmallVector<Masking> masks;
  SmallVector<arith::SubFOp> differences;

  static std::optional<ScaledScores> match(tile::ReduceOp reduce) {
    ScaledScores found{reduce, reduce.getInputs()[0]};
    if (!isa_and_nonnull<arith::MaxNumFOp, arith::MaximumFOp>(simpleCombiner(reduce)) ||
        !getElementTypeOrSelf(found.scores).isF32())
      return std::nullopt;
    for (OpOperand &use : found.scores.getUses()) {
      if (isa<arith::SubFOp>(use.getOwner()) && use.getOperandNumber() == 0)
        found.differences.push_back(cast<arith::SubFOp>(use.getOwner()));
      else if (use.getOwner() != reduce)
        return std::nullopt;
    }
    while (found.stepBack()) {
    }
    Operation *origin = found.scores.getDefiningOp();
    auto dot = dyn_cast_or_null<tile::DotOp>(origin);
    if (!(dot && isZeroFill(dot.getAccumulator())) && !isMath(origin, {"tanh"}))
      return std::nullopt;
    std::reverse(found.chain.begin(), found.chain.end());
    return found;
  }

  bool stepBack() {
    Operation *op = scores.getDefiningOp();
    if (!chain.empty() && !scores.hasOneUse())
      return false;
    if (std::optional<unsigned> side = scaledSide(op)) {
      scales.push_back(splatSource(op->getOperand(1 - *side)));
      scores = op->getOperand(*side);
    } else if (std::optional<Masking> masking = Masking::of(op)) {
      masks.push_back(*masking);
      scores = masking->shown->get();
    } else {
      return false;
    }
    chain.push_back(op);
    return true;
  }

  bool onlyFeeds(std::initializer_list<StringRef> functions) const {
    return !differences.empty() && llvm::all_of(differences, [&](Operation *difference) {
      return llvm::all_of(difference->getUsers(),
                          [&](Operation *user) { return isMath(user, functions); });
    });
  }

  /// A `tanh` that only ends up in exponents needs no relative accuracy near zero.
  void relaxTanh(Value scale) const {
    auto tanh = scores.getDefiningOp<tile::MathOp>();
    if (tanh && !chain.empty() && tanh->hasOneUse() && onlyFeeds({"exp", "exp2"}) &&
        std::abs(constantFloat(scale).value_or(1e9)) <= kMaxTanhScale)
      tanh.setFunction("tanh_abs");
  }
};

Value floatConstant(OpBuilder &builder, Location where, float value) {
  return arith::ConstantOp::create(builder, where, builder.getF32FloatAttr(value));
}

Value times(OpBuilder &builder, Value tile, Value scalar) {
  if (constantFloat(scalar) == 1)
    return tile;
  return arith::MulFOp::create(builder, tile.getLoc(), tile,
                               splatAs(builder, scalar, tile.getType()));
}

/// `exp(s * c - m)` is `exp2(s * (c * log2(e)) - m * log2(e))`, which is again one FMA. The two
/// products round apart, which a huge finite fill in `s` would not survive. So unless `isPlain`
/// says that there is none, the source's own difference is taken first.
void changeBase(arith::SubFOp difference, Value scores, Value scale, Value isPlain) {
  OpBuilder builder(difference);
  Location where = difference.getLoc();
  Value log2e = floatConstant(builder, where, std::numbers::log2e_v<float>);
  Value subtrahend = times(builder, difference.getRhs(), log2e);
  Type type = subtrahend.getType();
  // A maximum that starts at the lowest float must stay finite, for rows that see nothing yet.
  Value lowest = floatConstant(builder, where, std::numeric_limits<float>::lowest());
  subtrahend = arith::MaxNumFOp::create(builder, where, subtrahend, splatAs(builder, lowest, type));
  if (isPlain) {
    auto exact = arith::SubFOp::create(builder, where, scores, difference.getRhs());
    scores = branchRound(builder, isPlain, scores, {exact});
    subtrahend = arith::SelectOp::create(
        builder, where, splatAs(builder, isPlain, tile::withElement(type, builder.getI1Type())),
        subtrahend, splatAs(builder, floatConstant(builder, where, 0), type));
  }
  Value factor = builder.createOrFold<arith::MulFOp>(where, scale, log2e);
  difference->setOperands({times(builder, scores, factor), subtrahend});
  for (Operation *user : difference->getUsers())
    cast<tile::MathOp>(user).setFunction("exp2");
}

/// For a positive scale, `max(s * c)` is exactly `max(s) * c`, and `s * c - m` is then one FMA.
/// Where a scale is not positive or a mask hides something, a uniform branch takes the source's
/// own `x` for `s`, with a scale of 1. A mask whose corners tell nothing must hide with minus
/// infinity, which no positive scale changes, and is applied to `s`.
bool foldScale(ScaledScores found, AffineAnalysis &affine) {
  bool isNatural = found.onlyFeeds({"exp"});
  if (found.scales.empty() && !isNatural)
    return false;
  Value x = found.maximum.getInputs()[0];
  Location where = x.getLoc();
  OpBuilder builder(x.getContext());
  builder.setInsertionPointAfterValue(x);
  Value isFast = constantInt(builder, where, builder.getI1Type(), 1);
  Value one = floatConstant(builder, where, 1), scale = one, fast = found.scores;
  for (Value factor : found.scales) {
    scale = builder.createOrFold<arith::MulFOp>(where, factor, scale);
    Value isPositive = builder.createOrFold<arith::CmpFOp>(where, arith::CmpFPredicate::OGT, scale,
                                                           floatConstant(builder, where, 0));
    isFast = builder.createOrFold<arith::AndIOp>(where, isPositive, isFast);
  }
  auto applied = [&](const Masking &mask, Value shown) {
    Operation *copy = builder.clone(*mask.op());
    copy->setOperand(mask.shown->getOperandNumber(), shown);
    return copy->getResult(0);
  };
  bool hasFiniteFill = false;
  // A mask that comes last serves both sides of the branch, so its bools need not outlive one.
  const Masking *last = nullptr;
  for (const Masking &mask : llvm::reverse(found.masks)) {
    hasFiniteFill |= !mask.hidesWithInfinity();
    if (Value whole = mask.showsAll(affine, builder)) {
      isFast = builder.createOrFold<arith::AndIOp>(where, whole, isFast);
    } else if (!mask.hidesWithInfinity()) {
      return false;
    } else if (mask.op() == found.chain.back() && found.chain.size() > 1) {
      last = &mask;
    } else {
      fast = applied(mask, fast);
    }
  }
  found.relaxTanh(scale);
  Value scores = branchRound(builder, isFast, fast, ArrayRef(found.chain).drop_back(last ? 1 : 0));
  if (last)
    scores = applied(*last, scores);
  scale = builder.createOrFold<arith::SelectOp>(where, isFast, scale, one);
  found.maximum->setOperand(0, scores);
  builder.setInsertionPointAfter(found.maximum);
  Value top = found.maximum.getResult(0), peak = times(builder, top, scale);
  if (peak != top)
    top.replaceAllUsesExcept(peak, peak.getDefiningOp());
  for (arith::SubFOp difference : found.differences) {
    builder.setInsertionPoint(difference);
    if (isNatural)
      changeBase(difference, scores, scale, hasFiniteFill ? isFast : Value());
    else
      difference->setOperand(0, times(builder, scores, scale));
  }
  return true;
}

} // namespace

void foldSoftmaxScale(tile::KernelOp kernel, KernelContext &context) {
  if (!context.options.reassociate)
    return;
  AffineAnalysis affine;
  bool changed = false;
  for (tile::ReduceOp reduce : collectOps<tile::ReduceOp>(kernel)) {
    if (auto found = ScaledScores::match(reduce); found && foldScale(*found, affine)) {
      context.applied(found->chain.empty() ? reduce : found->chain.front(),
                      "the scale is folded into the exponent's multiply-add");
      changed = true;
    }
  }
  removeDeadOps(kernel);
  // What `changeBase` does to a broadcast maximum must be done once a row.
  if (changed)
    simplify(kernel, context);
}

/// A mask that compares positions is true throughout most blocks of a loop, which its corners show.
/// The select, or the addition of `where(mask, 0, fill)`, then goes behind a uniform branch. That
/// gives what splitting the loop would, with no second copy of its body.
void skipWholeMasks(tile::KernelOp kernel, KernelContext &context) {
  AffineAnalysis affine;
  SmallVector<Operation *> candidates;
  for (scf::ForOp loop : loopsOf(kernel))
    if (!loop.getOps<tile::DotOp>().empty())
      llvm::append_range(candidates, llvm::make_pointer_range(*loop.getBody()));
  for (Operation *op : candidates) {
    std::optional<Masking> mask = Masking::of(op);
    auto type = mask ? dyn_cast<RankedTensorType>(op->getResult(0).getType()) : nullptr;
    if (!type || !isa<FloatType>(type.getElementType()) ||
        type.getNumElements() < kMinMaskedElements || !tile::isTile(mask->select.getCondition()) ||
        affine.free.contains(mask->shown->get()))
      continue;
    // Adding +0 turns -0 into +0, so skipping it is a float rewrite.
    if (mask->select != op && !context.options.reassociate)
      continue;
    OpBuilder builder(op);
    Value whole = mask->showsAll(affine, builder);
    if (!whole)
      continue;
    op->getResult(0).replaceAllUsesWith(branchRound(builder, whole, mask->shown->get(), {op}));
    context.applied(mask->select, "blocks that the mask shows wholly skip it");
  }
  removeDeadOps(kernel);
}

} // namespace nereid
