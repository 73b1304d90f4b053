// In `x = s * c; m = max(x); exp(x - m)` the product need never be formed. For a positive scale
// `max(s * c)` is exactly `max(s) * c`, and the exponent is one multiply-add of `s`.
//
// 1. The scores `s` are a product, a product plus a bias, or a `tanh`, whose own error is at least
//    what this adds. From them `x` is made by scales and masks in any order, and it is used only in
//    `max(x)` and `x - m`.
// 2. A mask after a scale is applied to `s` instead, with its fill divided by the scale. Where `x`
//    is needed, such a stand-in turns back into exactly the fill.
// 3. Scales that are not positive, are extreme, or would make a stand-in overflow, are applied as
//    written behind a uniform branch.
// 4. The multiply-add does not round `s * c`, so the largest exponent is off zero by up to 2^-23 of
//    `m`. A row whose `m` is large takes the source's own `x - m`. That is decided row by row, so
//    no row's bits depend on its neighbours.
// 5. Where the weights are only lifted by a small power of two, as they are on their way to fp8,
//    that joins the exponent too.
//
// Plain fusion has the same fault wherever an exponent is a product less something, since that is
// usually the same product, rounded. Such a product takes rule 4 too, or else is not fused.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Floats.h"
#include "compiler/analysis/Memory.h"
#include "compiler/transforms/Masking.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/ADT/SetVector.h>

#include <cmath>
#include <numbers>

using namespace mlir;

namespace nereid {
namespace {

using Predicate = arith::CmpFPredicate;

constexpr float kLargeMaximum = 256;
constexpr float kExtremeScale = 0x1p60F;
/// `tanh_abs` is off by about 2e-7, and the scale multiplies that.
constexpr double kMaxTanhScale = 128;
/// An exponent of this size rounds by 2^-21.
constexpr int kMostLift = 15;

/// For the product of a tile and a scalar, the operand that is the tile.
std::optional<unsigned> scaledSide(Operation *op) {
  if (isa_and_nonnull<arith::MulFOp>(op))
    for (unsigned side : {0, 1})
      if (splatSource(op->getOperand(1 - side)))
        return side;
  return std::nullopt;
}

bool isMaximum(tile::ReduceOp reduce) {
  return isa_and_nonnull<arith::MaxNumFOp, arith::MaximumFOp>(simpleCombiner(reduce)) &&
         getElementTypeOrSelf(reduce.getInputs()[0]).isF32();
}

/// Whether a tile is a product, or a sum that has one among its terms, scaled or not.
bool holdsProduct(Operation *op, unsigned depth = 0) {
  constexpr unsigned kMostDepth = 6;
  if (!op || depth == kMostDepth)
    return false;
  auto holds = [&](Value term) { return holdsProduct(term.getDefiningOp(), depth + 1); };
  if (std::optional<unsigned> side = scaledSide(op))
    return holds(op->getOperand(*side));
  return isa<tile::DotOp>(op) ||
         (isa<arith::AddFOp, arith::SubFOp>(op) && llvm::any_of(op->getOperands(), holds));
}

/// A mask, and how many of the scales come before it.
struct ScaledMask {
  Masking mask;
  size_t scales;

  Value fill() const { return splatSource(mask.fill()); }
  bool isInfinite() const {
    return constantFloat(fill()) == -std::numeric_limits<double>::infinity();
  }
};

struct ScaledScores {
  tile::ReduceOp maximum;
  SmallVector<arith::SubFOp> differences;
  Operation *origin = nullptr;
  Value scores; ///< With the masks that come before any scale.
  SmallVector<Value> scales;
  SmallVector<ScaledMask> masks;

  static std::optional<ScaledScores> match(tile::ReduceOp reduce) {
    ScaledScores found{reduce};
    Value x = reduce.getInputs()[0];
    if (!isMaximum(reduce))
      return std::nullopt;
    for (OpOperand &use : x.getUses()) {
      if (isa<arith::SubFOp>(use.getOwner()) && use.getOperandNumber() == 0)
        found.differences.push_back(cast<arith::SubFOp>(use.getOwner()));
      else if (use.getOwner() != reduce)
        return std::nullopt;
    }
    found.trace(x);
    return found;
  }

  bool hasRoundedOrigin() const { return isMath(origin, {"tanh"}) || holdsProduct(origin); }

  void trace(Value x) {
    SmallVector<Operation *> chain;
    for (Value value = x; (origin = value.getDefiningOp()) && (value == x || value.hasOneUse());) {
      if (std::optional<unsigned> side = scaledSide(origin))
        value = origin->getOperand(*side);
      else if (std::optional<Masking> mask = Masking::of(origin))
        value = mask->shown->get();
      else
        break;
      chain.push_back(origin);
    }
    scores = x;
    for (Operation *op : llvm::reverse(chain)) {
      if (std::optional<unsigned> side = scaledSide(op)) {
        scores = scales.empty() ? op->getOperand(*side) : scores;
        scales.push_back(splatSource(op->getOperand(1 - *side)));
      } else if (std::optional<Masking> mask = Masking::of(op); mask && !scales.empty()) {
        masks.push_back({*mask, scales.size()});
      }
    }
  }

  bool onlyFeeds(std::initializer_list<StringRef> functions) const {
    return !differences.empty() && llvm::all_of(differences, [&](Operation *difference) {
      return llvm::all_of(difference->getUsers(),
                          [&](Operation *user) { return isMath(user, functions); });
    });
  }

  /// Whether every exponential is rounded to 16 bits or fewer for some use.
  bool weightsAreNarrowed() const {
    auto narrows = [](Operation *user) {
      return isa<tile::FpCastOp>(user) && tile::elementBytes(user->getResult(0).getType()) <= 2;
    };
    return onlyFeeds({"exp", "exp2"}) && llvm::all_of(differences, [&](Operation *difference) {
             return llvm::all_of(difference->getUsers(), [&](Operation *weights) {
               return llvm::any_of(weights->getUsers(), narrows);
             });
           });
  }

  /// Why the fold does not apply, or nothing.
  StringRef obstacle() const {
    if (!hasRoundedOrigin())
      return "the scores are not a product with scales, masks and biases";
    if (llvm::any_of(masks, [](const ScaledMask &mask) { return !mask.fill(); }))
      return "a mask's fill is not one number";
    if (llvm::any_of(differences, [&](Operation *difference) {
          Operation *local = maximum->getBlock()->findAncestorOpInBlock(*difference);
          return !local || local->isBeforeInBlock(maximum);
        }))
      return "something is subtracted before the maximum is known";
    return {};
  }
};

class Fold {
public:
  explicit Fold(const ScaledScores &found)
      : found(found), builder(found.differences[0]->getLoc(), found.scores.getContext()) {}

  void run(KernelContext &context) {
    tile::ReduceOp maximum = found.maximum;
    builder.setInsertionPointAfterValue(maximum.getInputs()[0]);
    checkScales();
    relaxTanh();
    Value scores = branchRound(builder, isUsable, found.scores,
                               [&] { return times(found.scores, found.scales); });
    for (const ScaledMask &mask : found.masks)
      scores = mask.mask.apply(builder, scores, standIn(mask));

    maximum->setOperand(0, scores);
    builder.setInsertionPointAfter(maximum);
    auto uses = llvm::to_vector(llvm::make_pointer_range(maximum->getUses()));
    peak = decode(maximum.getResult(0));
    for (OpOperand *use : uses)
      use->set(peak);
    bool isNatural = found.onlyFeeds({"exp"});
    for (arith::SubFOp difference : found.differences) {
      rewrite(difference, scores, isNatural);
      absorbLift(difference, context);
    }
  }

  /// For differences that the source has already put behind its own scale.
  void guard(Value scale) {
    deferred = {scale};
    for (arith::SubFOp difference : found.differences)
      rewrite(difference, found.scores, /*isNatural=*/false);
  }

private:
  Value number(float value) {
    return arith::ConstantOp::create(builder, builder.getF32FloatAttr(value));
  }
  Value like(Value tile, Value scalar) { return splatAs(builder, scalar, tile.getType()); }
  Value compare(Predicate predicate, Value tile, Value scalar) {
    return builder.createOrFold<arith::CmpFOp>(predicate, tile, like(tile, scalar));
  }
  Value both(Value lhs, Value rhs) { return builder.createOrFold<arith::AndIOp>(lhs, rhs); }
  Value choose(Value condition, Value ifTrue, Value ifFalse) {
    return builder.createOrFold<arith::SelectOp>(condition, ifTrue, ifFalse);
  }
  Value times(Value tile, ArrayRef<Value> scalars) {
    for (Value scalar : scalars)
      if (constantFloat(scalar) != 1)
        tile = builder.createOrFold<arith::MulFOp>(tile, like(tile, scalar));
    return tile;
  }

  Value magnitude(Value value) {
    return tile::MathOp::create(builder, value.getType(), "abs", value);
  }
  Value divided(const ScaledMask &mask) {
    return builder.createOrFold<arith::DivFOp>(
        mask.fill(), times(number(1), ArrayRef(found.scales).take_front(mask.scales)));
  }

  void checkScales() {
    isUsable = constantInt(builder, builder.getLoc(), builder.getI1Type(), 1);
    Value product = number(1);
    for (Value scale : found.scales) {
      product = times(scale, product);
      isUsable = both(both(compare(Predicate::OGT, product, number(1 / kExtremeScale)),
                           compare(Predicate::OLT, product, number(kExtremeScale))),
                      isUsable);
    }
    for (const ScaledMask &mask : found.masks) {
      if (mask.isInfinite())
        continue;
      // Below 2^103, adding it to any finite score gives a finite sum.
      Value fits = compare(Predicate::OLT, magnitude(divided(mask)),
                           number(mask.mask.adds() ? 0x1p103F : INFINITY));
      Value isInfinite = compare(Predicate::OEQ, magnitude(mask.fill()), number(INFINITY));
      isUsable = both(arith::OrIOp::create(builder, fits, isInfinite), isUsable);
    }
    for (Value scale : found.scales)
      deferred.push_back(choose(isUsable, scale, number(1)));
  }

  /// A `tanh` that only ends up in weights of 16 bits needs no relative accuracy near zero.
  void relaxTanh() {
    auto tanh = dyn_cast<tile::MathOp>(found.origin);
    if (tanh && !found.scales.empty() && tanh->hasOneUse() && found.weightsAreNarrowed() &&
        std::abs(constantFloat(times(number(1), found.scales)).value_or(1e9)) <= kMaxTanhScale)
      tanh.setFunction("tanh_abs");
  }

  Value standIn(const ScaledMask &mask) {
    ArrayRef<Value> scales = found.scales;
    Value fill = times(mask.fill(), scales.drop_front(mask.scales));
    if (mask.isInfinite())
      return choose(isUsable, mask.fill(), fill);
    Value value = choose(isUsable, divided(mask), fill);
    standIns.emplace_back(value, fill);
    return value;
  }

  /// A tile that is `value` where a condition holds, if there is one, and otherwise a constant.
  Value only(Value where, Value value, float otherwise) {
    return where ? choose(where, value, like(value, number(otherwise))) : value;
  }

  /// The source's `x` for some scores. Outside `where`, each step changes nothing, so that the
  /// scores need no registers of their own meanwhile.
  Value decode(Value x, Value where = {}) {
    for (Value scale : deferred) {
      x = arith::MulFOp::create(builder, x, only(where, like(x, scale), 1));
      x.getDefiningOp()->setAttr(tile::kRoundedAttr, builder.getUnitAttr());
    }
    for (auto [standIn, fill] : standIns) {
      Value scaled = only(where, like(x, times(standIn, deferred)), NAN);
      x = choose(arith::CmpFOp::create(builder, Predicate::OEQ, x, scaled), like(x, fill), x);
    }
    if (standIns.empty() || !where)
      return x;
    // A score next to a stand-in may round to the far side of its fill, but must not pass the peak.
    tile::ReduceOp maximum = found.maximum;
    SmallVector<int64_t> shape(tile::shapeOf(x.getType()));
    shape[maximum.getAxis()] = 1;
    Value peaks = tile::BroadcastOp::create(builder, x.getType(), reshapeTo(builder, peak, shape));
    return arith::MinimumFOp::create(builder, x, only(where, peaks, INFINITY));
  }

  /// With `isNatural` the base changes too: `exp(s * c - m)` is `exp2(s * (c * k) - m * k)`.
  void rewrite(arith::SubFOp difference, Value scores, bool isNatural) {
    builder.setInsertionPoint(difference);
    Value unit = number(isNatural ? std::numbers::log2e_v<float> : 1), m = difference.getRhs();
    Value isLarge = compare(Predicate::UGE, magnitude(m), number(kLargeMaximum));
    auto exact = arith::SubFOp::create(builder, decode(scores, isLarge), only(isLarge, m, 0));
    auto operand = arith::SelectOp::create(builder, isLarge, exact, scores);
    operand->setAttr(tile::kRareAttr, builder.getUnitAttr());
    Value factor = choose(isLarge, like(m, unit), like(m, times(unit, deferred)));
    difference->setOperands({arith::MulFOp::create(builder, operand, factor),
                             choose(isLarge, like(m, number(0)), times(m, unit))});
    if (isNatural)
      for (Operation *user : difference->getUsers())
        cast<tile::MathOp>(user).setFunction("exp2");
  }

  /// `exp2(x - m) * 2^k` is `exp2(x - (m - k))`, where rule 4 has left `m` small.
  void absorbLift(arith::SubFOp difference, KernelContext &context) {
    Operation *weights = *difference->user_begin();
    if (!difference->hasOneUse() || !isMath(weights, {"exp2"}) || !weights->hasOneUse())
      return;
    Operation *lifted = *weights->user_begin();
    std::optional<unsigned> side = scaledSide(lifted);
    double factor = side ? constantFloat(lifted->getOperand(1 - *side)).value_or(0) : 0;
    int lift = std::ilogb(factor);
    if (lift < 1 || lift > kMostLift || factor != std::exp2(lift))
      return;
    context.applied(lifted, "the lift of the weights joins their exponent");
    Value m = difference.getRhs();
    difference->setOperand(
        1, arith::SubFOp::create(builder, m, like(m, number(static_cast<float>(lift)))));
    lifted->replaceAllUsesWith(weights);
  }

  const ScaledScores &found;
  ImplicitLocOpBuilder builder;
  Value isUsable, peak;
  SmallVector<Value> deferred; ///< The scales that the scores still lack.
  SmallVector<std::pair<Value, Value>> standIns;
};

/// The sums that the kernel's exponents are, apart from masks, clamps and scales.
SmallVector<Operation *> exponentsOf(tile::KernelOp kernel) {
  llvm::SetVector<Value> reached;
  kernel.walk([&](tile::MathOp math) {
    if (math.getFunction().starts_with("exp"))
      reached.insert(math.getInputs()[0]);
  });
  SmallVector<Operation *> sums;
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (isa_and_nonnull<arith::AddFOp, arith::SubFOp>(op))
      sums.push_back(op);
    else if (isa_and_nonnull<arith::SelectOp, arith::MulFOp, arith::DivFOp, arith::MinNumFOp,
                             arith::MaxNumFOp, arith::NegFOp, tile::FpCastOp>(op))
      reached.insert_range(op->getOperands());
  }
  return sums;
}

/// Whether a tile has one value for each row, which makes a test of it cheap.
bool isPerRow(Value tile) {
  auto broadcast = tile.getDefiningOp<tile::BroadcastOp>();
  return broadcast && broadcast.getSource().getType().getShape().back() == 1;
}

/// Keeps from fusion each product that is a term of `sum` once shapes are gone and masks decided.
void roundTerms(Operation *sum) {
  llvm::SetVector<Value> terms(sum->operand_begin(), sum->operand_end());
  for (size_t next = 0; next < terms.size(); ++next) {
    Operation *op = terms[next].getDefiningOp();
    if (isa_and_nonnull<arith::MulFOp>(op))
      op->setAttr(tile::kRoundedAttr, UnitAttr::get(op->getContext()));
    else if (isa_and_nonnull<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp,
                             arith::SelectOp, arith::NegFOp>(op))
      terms.insert_range(op->getOperands());
  }
}

bool guardExponents(tile::KernelOp kernel) {
  bool changed = false;
  for (Operation *sum : exponentsOf(kernel)) {
    if (llvm::any_of(sum->getOperands(),
                     [](Value side) { return constantFloat(side).has_value(); }))
      continue;
    Operation *first = sum->getOperand(0).getDefiningOp();
    auto difference = dyn_cast<arith::SubFOp>(sum);
    if (std::optional<unsigned> side = scaledSide(first);
        side && difference && first->hasOneUse() && isPerRow(difference.getRhs()) &&
        getElementTypeOrSelf(difference.getType()).isF32()) {
      ScaledScores found{nullptr, {difference}, nullptr, first->getOperand(*side)};
      Fold(found).guard(splatSource(first->getOperand(1 - *side)));
      changed = true;
      continue;
    }
    roundTerms(sum);
  }
  return changed;
}

} // namespace

bool foldSoftmaxScale(tile::KernelOp kernel, KernelContext &context) {
  bool changed = context.options.fuse && guardExponents(kernel);
  for (tile::ReduceOp reduce : collectOps<tile::ReduceOp>(kernel)) {
    if (!context.options.reassociate)
      break;
    std::optional<ScaledScores> found = ScaledScores::match(reduce);
    if (!found || found->differences.empty() ||
        (found->scales.empty() && !found->onlyFeeds({"exp"})))
      continue;
    if (StringRef obstacle = found->obstacle(); !obstacle.empty()) {
      if (containsOp<tile::DotOp>(reduce->getParentOp()))
        context.missed(reduce, "the softmax's scale is not folded: " + obstacle);
      continue;
    }
    context.applied(reduce.getInputs()[0].getDefiningOp(),
                    "the scale is folded into the exponent's multiply-add");
    Fold(*found).run(context);
    changed = true;
  }
  removeDeadOps(kernel);
  return changed;
}

} // namespace nereid
