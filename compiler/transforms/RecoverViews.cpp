// Sees that pointer arithmetic and a mask describe a strided box, and says so with `tile.view`.
//
// 1. The pointers must be affine in the position, with strides that are scalars. One dimension may
//    add offsets that come from a load, and is then indexed.
// 2. Each part of the mask that compares `start + position` with a bound, or is the same for the
//    whole tile, becomes a count or a start. Other parts stay as the access's mask, and so does one
//    whose sum may wrap within the tile. It cannot if it is aligned or small, or a launch guard
//    says so; and it does not matter if the sum is part of the address, which would then be
//    unspecified.
// 3. An index that wraps, as in `rows % M`, is affine only up to its bound. That is enough if
//    a. what is loaded from beyond the bound provably reaches nothing but masked-off stores, so
//       that the bound can be a count. A value may reach them through later iterations only if
//       the index stays the same there; or
//    b. a launch guard makes the bound a multiple of the aligned tile, so that none straddles it.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Gathers.h"
#include "compiler/analysis/Memory.h"
#include "compiler/analysis/Positions.h"
#include "compiler/analysis/Ranges.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace nereid {
namespace {

constexpr unsigned kManyWaves = 8;

/// Whether two integer scalars are the same number, whatever their width.
bool areEqual(Value lhs, Value rhs, unsigned depth = 0) {
  for (Value *side : {&lhs, &rhs})
    while (isa_and_nonnull<arith::ExtSIOp, tile::HintOp>(side->getDefiningOp()))
      *side = side->getDefiningOp()->getOperand(0);
  if (lhs == rhs || (constantValue(lhs) && constantValue(lhs) == constantValue(rhs)))
    return true;
  Operation *left = lhs.getDefiningOp(), *right = rhs.getDefiningOp();
  if (depth > 4 || !isa_and_nonnull<arith::AddIOp, arith::MulIOp>(left) || !right ||
      left->getName() != right->getName())
    return false;
  auto match = [&](unsigned a, unsigned b) {
    return areEqual(left->getOperand(a), right->getOperand(b), depth + 1);
  };
  return (match(0, 0) && match(1, 1)) || (match(0, 1) && match(1, 0));
}

/// An access as a box, before anything is rewritten.
struct Box {
  Operation *access;
  Value base;
  SmallVector<Value> strides;
  SmallVector<Limit> limits;
  SmallVector<Value> conditions; ///< Scalars that mask the whole tile.
  SmallVector<Value> otherMasks;
  std::optional<Gather> gather;
};

class ViewRecovery {
public:
  ViewRecovery(tile::KernelOp kernel, KernelContext &context)
      : context(context),
        hasBulkStores(context.target().has(BulkCopy) && containsOp<tile::DotOp>(kernel)) {}

  std::optional<Box> describe(Operation *access) {
    Value pointer = pointerOf(access);
    if (indexBits(pointer.getType()) == 0 || pointer.getDefiningOp<tile::ViewOp>())
      return std::nullopt;
    // Every thread works out a view's base and counts, which a pair of elements does not repay. But
    // only a view can show that it need not wait for an earlier bulk store.
    bool mayFollowBulkStore = hasBulkStores && !access->getParentOfType<scf::ForOp>();
    if (!context.target().has(BufferAccess) && !feedsProduct(access) && !mayFollowBulkStore &&
        context.options.numWarps >= kManyWaves &&
        (1U << indexBits(pointer.getType())) <= 2 * context.computeThreads())
      return std::nullopt;
    std::optional<Gather> gather = Gather::split(pointer, affine);
    pointer = gather ? gather->affine : pointer;
    std::optional<Affine> form = affine.of(pointer);
    if (!form) {
      context.missed(access, "not a view: the pointers are not a base plus strides");
      return std::nullopt;
    }
    Box box{.access = access,
            .base = affine.first(pointer),
            .strides = form->strides,
            .gather = gather};
    for (const Wrap &wrap : form->wraps) {
      // The remainder is unsigned and the masks are signed: they agree only from zero upwards.
      if (isa<tile::LoadOp>(access) && isDead(access->getResult(0), wrap) &&
          (!wrap.isRemainder || ranges.requireNonNegative({wrap.first}, access->getLoc()))) {
        box.limits.push_back({wrap.dimension, wrap.first, wrap.bound});
      } else if (!neverStraddles(wrap, access)) {
        context.missed(access, "not a view: an index wraps round, and the wrapped part is used");
        return std::nullopt;
      }
    }
    for (Value part : maskOf(access) ? affine.conjuncts(maskOf(access)) : SmallVector<Value>()) {
      bool isUniform = affine.free.contains(part) && affine.strides.of(part).isUniform();
      std::optional<Limit> limit = affine.limitOf(part);
      if (limit && !(limit->isLower && isUniform) && isExact(*limit, access))
        box.limits.push_back(*limit);
      else if (isUniform)
        box.conditions.push_back(affine.first(part));
      else
        box.otherMasks.push_back(part);
    }
    return box;
  }

  void rewrite(const Box &box) {
    Operation *access = box.access;
    Location where = access->getLoc();
    OpBuilder builder(access);
    auto type = cast<RankedTensorType>(pointerOf(access).getType());
    // Sides of length one have no stride or limit, and are left out.
    SmallVector<int64_t> shape;
    SmallVector<Value> strides, counts, starts;
    IntegerAttr indexed;
    for (auto [dimension, side] : llvm::enumerate(type.getShape())) {
      if (side == 1)
        continue;
      Value stride = box.strides[dimension];
      strides.push_back(stride ? stride : constantInt(builder, where, builder.getI64Type(), 0));
      counts.push_back(edge(builder, box, dimension, side, /*isLower=*/false));
      if (llvm::any_of(box.limits, [](const Limit &limit) { return limit.isLower; }))
        starts.push_back(edge(builder, box, dimension, side, /*isLower=*/true));
      if (box.gather && box.gather->dimension == dimension)
        indexed = builder.getI32IntegerAttr(static_cast<int32_t>(shape.size()));
      shape.push_back(side);
    }
    for (Value condition : box.conditions)
      counts[0] = arith::SelectOp::create(builder, where, condition, counts[0],
                                          constantInt(builder, where, builder.getI32Type(), 0));
    auto view = tile::ViewOp::create(builder, where, type.clone(shape), box.base, strides, counts,
                                     starts, box.gather ? box.gather->offsets : Value(), indexed);
    if (!box.gather && !isa<tile::AtomicOp>(access) && isCompact(view))
      view->setAttr(wave::kCompactAttr, builder.getUnitAttr());
    if (!starts.empty() && isOneSided(box))
      view->setAttr(wave::kOneSidedAttr, builder.getUnitAttr());

    Value mask;
    for (Value part : box.otherMasks)
      mask = mask ? arith::AndIOp::create(builder, where, mask, part) : part;
    llvm::TypeSwitch<Operation *>(access).Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(
        [&](auto op) { op.getMaskMutable().assign(mask ? ValueRange(mask) : ValueRange()); });
    access->setOperand(0, view);
    for (OpOperand &operand : access->getOpOperands())
      operand.set(reshapeTo(builder, operand.get(), shape));
    for (Value result : access->getResults()) {
      result.setType(tile::withElement(view.getType(), getElementTypeOrSelf(result)));
      builder.setInsertionPointAfter(access);
      if (Value whole = reshapeTo(builder, result, type.getShape()); whole != result)
        result.replaceAllUsesExcept(whole, whole.getDefiningOp());
    }
  }

private:
  using Op = PlanBuilder::Op;

  bool isDead(Value loaded, const Wrap &wrap) {
    auto hides = [&](Operation *store, unsigned dimension) {
      return maskOf(store) && llvm::any_of(affine.conjuncts(maskOf(store)), [&](Value part) {
               std::optional<Limit> limit = affine.limitOf(part);
               return limit && limit->dimension == dimension && !limit->inclusive &&
                      !limit->isLower && areEqual(limit->first, wrap.first) &&
                      areEqual(limit->bound, wrap.bound);
             });
    };
    auto survive = [&](LoopLikeOpInterface loop) {
      return loop.isDefinedOutsideOfLoop(wrap.first) && loop.isDefinedOutsideOfLoop(wrap.bound);
    };
    return DeadPositions{hides, survive}.holdFor(loaded, wrap.dimension);
  }

  /// The copy engine can hide either end of a tile, but not both. They cannot both be cut if the
  /// bounds are a tile apart, which is worth a guard.
  bool isOneSided(const Box &box) {
    if (!context.target().has(BulkCopy) || box.gather || !feedsProduct(box.access))
      return false;
    PlanBuilder &plan = context.plan;
    SmallVector<PlanBuilder::Step> conditions;
    for (const Limit &lower : box.limits) {
      for (const Limit &upper : box.limits) {
        if (!lower.isLower || upper.isLower || lower.dimension != upper.dimension)
          continue;
        std::optional<PlanBuilder::Step> low = plan.hostValue(lower.bound),
                                         high = plan.hostValue(upper.bound);
        if (!low || !high || !areEqual(lower.first, upper.first))
          return false;
        int64_t side = tile::shapeOf(pointerOf(box.access).getType())[lower.dimension];
        conditions.push_back(plan.apply(Op::LessEqual,
                                        plan.constant(side + (lower.inclusive ? 1 : 0)),
                                        plan.apply(Op::Sub, *high, *low)));
      }
    }
    return plan.require(conditions, box.access->getLoc(), "a tensor is no smaller than its tile");
  }

  bool isExact(const Limit &limit, Operation *access) {
    SmallVector<Value> risks = affine.mayWrap(limit.index);
    llvm::SmallSetVector<Value, 16> address;
    address.insert(pointerOf(access));
    for (size_t next = 0; next < address.size() && !risks.empty(); ++next) {
      llvm::erase(risks, address[next]);
      Operation *op = address[next].getDefiningOp();
      if (op && !isa<arith::RemUIOp, arith::SelectOp, tile::LoadOp>(op) && op->getNumRegions() == 0)
        address.insert_range(llvm::make_filter_range(op->getOperands(), tile::isTile));
    }
    if (risks.empty() || ranges.requireExact(risks, access->getLoc()))
      return true;
    context.missed(access, "the mask stays a mask: its index may wrap round within the tile");
    return false;
  }

  bool neverStraddles(const Wrap &wrap, Operation *access) {
    PlanBuilder &plan = context.plan;
    int64_t side = tile::shapeOf(pointerOf(access).getType())[wrap.dimension];
    std::optional<PlanBuilder::Step> bound = plan.hostValue(wrap.bound);
    // A failed guard costs a second compile, which only a bulk copy is worth.
    if (!wrap.isRemainder || !bound || affine.strides.of(wrap.first).divisor < side ||
        !context.target().has(BulkCopy) || !feedsProduct(access))
      return false;
    PlanBuilder::Step rest = plan.apply(Op::Rem, *bound, plan.constant(side));
    return plan.require(plan.apply(Op::LessEqual, rest, plan.constant(0)), access->getLoc(),
                        "the bound of a remainder is a multiple of the tile");
  }

  static bool feedsProduct(Operation *op) {
    return llvm::any_of(op->getUsers(), [](Operation *user) {
      return isa<tile::DotOp>(user) ||
             (isa<tile::PermuteOp, arith::BitcastOp>(user) && feedsProduct(user));
    });
  }

  /// A dimension's count, or its start.
  static Value edge(OpBuilder &builder, const Box &box, unsigned dimension, int64_t side,
                    bool isLower) {
    ImplicitLocOpBuilder at(box.access->getLoc(), builder);
    Value whole = constantInt(at, at.getLoc(), at.getI32Type(), side);
    Value result = isLower ? constantInt(at, at.getLoc(), at.getI32Type(), 0) : whole;
    for (const Limit &limit : box.limits) {
      if (limit.dimension != dimension || limit.isLower != isLower)
        continue;
      Type type = limit.first.getType();
      auto number = [&](int64_t value) { return constantInt(at, at.getLoc(), type, value); };
      // The distance to a bound that is not behind always fits the type, as an unsigned number.
      Value left = at.createOrFold<arith::SubIOp>(
          at.createOrFold<arith::MaxSIOp>(limit.bound, limit.first), limit.first);
      if (limit.inclusive) {
        Value reaches =
            at.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sle, limit.first, limit.bound);
        left =
            at.createOrFold<arith::AddIOp>(at.createOrFold<arith::MinUIOp>(left, number(side - 1)),
                                           at.createOrFold<arith::ExtUIOp>(type, reaches));
      }
      if (!type.isInteger(32))
        left = at.createOrFold<arith::TruncIOp>(
            at.getI32Type(), at.createOrFold<arith::MinUIOp>(left, number(side)));
      result = isLower ? at.createOrFold<arith::MaxUIOp>(
                             at.createOrFold<arith::MinUIOp>(left, whole), result)
                       : at.createOrFold<arith::MinUIOp>(left, result);
    }
    return result;
  }

  /// Buffer instructions take 32-bit offsets from the base, which is worth a guard.
  bool isCompact(tile::ViewOp view) {
    PlanBuilder &plan = context.plan;
    int64_t unit = tile::elementBytes(view.getBase().getType().getPointee());
    SmallVector<PlanBuilder::Step> conditions;
    for (auto [stride, side] : llvm::zip(view.getStrides(), view.getType().getShape())) {
      std::optional<PlanBuilder::Step> step = plan.hostValue(stride);
      if (!step || (!plan.constantOf(*step) && !context.target().has(BufferAccess)))
        return false;
      int64_t most = INT32_MAX / unit / side / view.getType().getRank();
      conditions.push_back(plan.apply(Op::LessEqual, plan.constant(0), *step));
      conditions.push_back(plan.apply(Op::LessEqual, *step, plan.constant(most)));
    }
    return plan.require(conditions, view.getLoc(), "a tile spans less than 2 GiB, forwards");
  }

  KernelContext &context;
  bool hasBulkStores;
  AffineAnalysis affine;
  RangeAnalysis ranges{context.plan, affine.strides};
};

/// Without this a descriptor's rows could end anywhere, and would move one element at a time.
void guardLikelyDivisors(tile::KernelOp kernel, PlanBuilder &plan) {
  using Op = PlanBuilder::Op;
  auto likely = kernel->getAttrOfType<DenseI32ArrayAttr>(tile::kLikelyDivisorsAttr);
  if (!likely)
    return;
  SmallVector<int32_t> divisors(kernel.getDivisors());
  for (auto [number, known, hoped] : llvm::enumerate(divisors, likely.asArrayRef())) {
    if (hoped <= known)
      continue;
    PlanBuilder::Step rest = plan.apply(
        Op::Rem, plan.leaf(Op::Argument, static_cast<int64_t>(number)), plan.constant(hoped));
    if (plan.require(plan.apply(Op::LessEqual, plan.apply(Op::Mul, rest, rest), plan.constant(0)),
                     kernel.getLoc(), "a descriptor's rows are a multiple of 16 bytes long"))
      known = hoped;
  }
  kernel.setDivisors(divisors);
}

} // namespace

bool recoverViews(tile::KernelOp kernel, KernelContext &context) {
  guardLikelyDivisors(kernel, context.plan);
  SmallVector<Operation *> accesses;
  kernel.walk([&](Operation *op) {
    if (isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(op))
      accesses.push_back(op);
  });
  // Rule 3a reads the masks of stores, so all are described before any is rewritten.
  ViewRecovery recovery(kernel, context);
  std::vector<Box> boxes;
  for (Operation *access : accesses)
    if (std::optional<Box> box = recovery.describe(access))
      boxes.push_back(std::move(*box));
  for (const Box &box : boxes)
    recovery.rewrite(box);
  removeDeadOps(kernel);
  return !boxes.empty();
}

} // namespace nereid
