// Sees that pointer arithmetic and a mask describe a strided box, and says so with `tile.view`.
//
// 1. The pointers must be affine in the position, with strides that are scalars.
// 2. Each part of the mask that is `start + position < bound`, or the same for the whole tile,
//    becomes a count. Other parts stay as the access's mask, and so does one whose sum may wrap
//    within the tile. It cannot if it is aligned or small, or a launch guard says so; and it does
//    not matter if the sum is part of the address, which would then be unspecified.
// 3. An index that wraps, as in `rows % M`, is affine only up to its bound. That is enough if
//    a. what is loaded from beyond the bound provably reaches nothing but masked-off stores, so
//       that the bound can be a count. A value may reach them through later iterations only if
//       the index stays the same there; or
//    b. a launch guard makes the bound a multiple of the aligned tile, so that none straddles it.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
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

/// Follows the wrapped positions of a loaded tile forwards.
class DeadPositions {
public:
  DeadPositions(AffineAnalysis &affine, const Wrap &wrap) : affine(affine), wrap(wrap) {}

  bool holdFor(Value loaded) {
    reached.insert({loaded, wrap.dimension});
    for (size_t next = 0; next < reached.size(); ++next) {
      auto [value, dimension] = reached[next];
      for (OpOperand &use : value.getUses())
        if (!follow(use, dimension))
          return false;
    }
    return true;
  }

private:
  bool follow(OpOperand &use, unsigned dimension) {
    Operation *user = use.getOwner();
    unsigned number = use.getOperandNumber();
    auto reach = [&](ValueRange values, unsigned along) {
      for (Value value : values)
        reached.insert({value, along});
      return true;
    };
    if (auto store = dyn_cast<tile::StoreOp>(user))
      return &use == &store.getValueMutable() && hides(store.getMask(), dimension);
    if (auto atomic = dyn_cast<tile::AtomicOp>(user))
      return &use == &atomic.getValueMutable() && hides(atomic.getMask(), dimension);
    if (user->hasTrait<OpTrait::Elementwise>())
      return reach(user->getResults(), dimension);
    if (std::optional<SmallVector<int>> sources = sourceDimensions(user))
      return reach(user->getResults(), llvm::find(*sources, dimension) - sources->begin());
    if (auto dot = dyn_cast<tile::DotOp>(user)) {
      unsigned last = dot.getType().getRank() - 1;
      bool isContracted =
          (number == 0 && dimension == last) || (number == 1 && dimension == last - 1);
      return !isContracted && reach(dot.getResult(), dimension);
    }
    if (auto reduce = dyn_cast<tile::ReduceOp>(user))
      return reduce.getAxis() != dimension &&
             reach(reduce.getResults(), dimension - (reduce.getAxis() < dimension ? 1 : 0));
    Operation *parent = isa<scf::YieldOp>(user) ? user->getParentOp() : user;
    if (auto loop = dyn_cast<scf::ForOp>(parent)) {
      if (!loop.isDefinedOutsideOfLoop(wrap.first) || !loop.isDefinedOutsideOfLoop(wrap.bound))
        return false;
      number -= parent == user ? loop.getNumControlOperands() : 0;
      return reach(ValueRange{loop.getRegionIterArg(number), loop.getResult(number)}, dimension);
    }
    return isa<scf::IfOp>(parent) && reach(parent->getResult(number), dimension);
  }

  bool hides(Value mask, unsigned dimension) {
    return mask && llvm::any_of(affine.conjuncts(mask), [&](Value part) {
             std::optional<Limit> limit = affine.limitOf(part);
             return limit && limit->dimension == dimension && !limit->inclusive &&
                    areEqual(limit->first, wrap.first) && areEqual(limit->bound, wrap.bound);
           });
  }

  AffineAnalysis &affine;
  const Wrap &wrap;
  llvm::SetVector<std::pair<Value, unsigned>> reached;
};

/// An access as a box, before anything is rewritten.
struct Box {
  Operation *access;
  Value base;
  SmallVector<Value> strides;
  SmallVector<Limit> limits;
  SmallVector<Value> conditions; ///< Scalars that mask the whole tile.
  SmallVector<Value> otherMasks;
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
    std::optional<Affine> form = affine.of(pointer);
    if (!form) {
      context.missed(access, "not a view: the pointers are not a base plus strides");
      return std::nullopt;
    }
    Box box{access, affine.first(pointer), form->strides};
    for (const Wrap &wrap : form->wraps) {
      // The remainder is unsigned and the masks are signed: they agree only from zero upwards.
      if (isa<tile::LoadOp>(access) && DeadPositions(affine, wrap).holdFor(access->getResult(0)) &&
          (!wrap.isRemainder || ranges.requireNonNegative({wrap.first}, access->getLoc()))) {
        box.limits.push_back({wrap.dimension, wrap.first, wrap.bound});
      } else if (!neverStraddles(wrap, access)) {
        context.missed(access, "not a view: an index wraps round, and the wrapped part is used");
        return std::nullopt;
      }
    }
    for (Value part : maskOf(access) ? affine.conjuncts(maskOf(access)) : SmallVector<Value>()) {
      if (std::optional<Limit> limit = affine.limitOf(part); limit && isExact(*limit, access))
        box.limits.push_back(*limit);
      else if (affine.free.contains(part) && affine.strides.of(part).isUniform())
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
    SmallVector<Value> strides, counts;
    for (auto [dimension, side] : llvm::enumerate(type.getShape())) {
      if (side == 1)
        continue;
      Value stride = box.strides[dimension];
      strides.push_back(stride ? stride : constantInt(builder, where, builder.getI64Type(), 0));
      counts.push_back(count(builder, box, dimension, side));
      shape.push_back(side);
    }
    for (Value condition : box.conditions)
      counts[0] = arith::SelectOp::create(builder, where, condition, counts[0],
                                          constantInt(builder, where, builder.getI32Type(), 0));
    auto view = tile::ViewOp::create(builder, where, type.clone(shape), box.base, strides, counts);
    if (isCompact(view))
      view->setAttr(wave::kCompactAttr, builder.getUnitAttr());

    Value mask;
    for (Value part : box.otherMasks)
      mask = mask ? arith::AndIOp::create(builder, where, mask, part) : part;
    auto load = dyn_cast<tile::LoadOp>(access);
    MutableOperandRange maskOperand =
        load ? load.getMaskMutable() : cast<tile::StoreOp>(access).getMaskMutable();
    maskOperand.assign(mask ? ValueRange(mask) : ValueRange());
    access->setOperand(0, view);
    for (OpOperand &operand : access->getOpOperands())
      operand.set(reshapeTo(builder, operand.get(), shape));
    if (load && shape.size() != type.getRank()) {
      load.getResult().setType(tile::withElement(view.getType(), getElementTypeOrSelf(load)));
      builder.setInsertionPointAfter(load);
      Value whole = reshapeTo(builder, load, type.getShape());
      load.getResult().replaceAllUsesExcept(whole, whole.getDefiningOp());
    }
  }

private:
  using Op = PlanBuilder::Op;

  bool isExact(const Limit &limit, Operation *access) {
    SmallVector<Value> risks = affine.mayWrap(limit.index);
    llvm::SmallSetVector<Value, 16> address;
    address.insert(pointerOf(access));
    for (size_t next = 0; next < address.size() && !risks.empty(); ++next) {
      llvm::erase(risks, address[next]);
      Operation *op = address[next].getDefiningOp();
      if (!isa<arith::RemUIOp, arith::SelectOp>(op))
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
      return isa<tile::DotOp>(user) || (isa<tile::PermuteOp>(user) && feedsProduct(user));
    });
  }

  static Value count(OpBuilder &builder, const Box &box, unsigned dimension, int64_t side) {
    ImplicitLocOpBuilder at(box.access->getLoc(), builder);
    Value count = constantInt(at, at.getLoc(), at.getI32Type(), side);
    for (const Limit &limit : box.limits) {
      if (limit.dimension != dimension)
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
      count = at.createOrFold<arith::MinUIOp>(left, count);
    }
    return count;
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

} // namespace

void recoverViews(tile::KernelOp kernel, KernelContext &context) {
  SmallVector<Operation *> accesses;
  kernel.walk([&](Operation *op) {
    if (isa<tile::LoadOp, tile::StoreOp>(op))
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
  simplify(kernel, context);
}

} // namespace nereid
