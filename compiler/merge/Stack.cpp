// A tile that varies becomes one with a longer side, in which the members lie one after another. A
// scalar counts as a tile of one element. So with 4 members, `(position * 16 + arange(16))[:,
// None]` becomes a column of 64, as if the author had written a larger tile.
//
// Any side can be the long one. Each use asks for the side that it needs: a product for its rows or
// its columns, whichever vary, and all else follows from there. Only what loops and branches carry
// has a side of its own, which is that of the product that it comes from.
//
// Members beyond the group's count are masked off in every access that varies.
#include "compiler/merge/Stack.h"

#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/merge/Varying.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid::merging {
namespace {

using Shape = SmallVector<int64_t>;

/// The dimension of another shape that starts at the same place in row-major order.
std::optional<unsigned> sameStart(ArrayRef<int64_t> from, unsigned dimension,
                                  ArrayRef<int64_t> to) {
  std::optional<unsigned> found;
  for (unsigned other = 0; other < to.size(); ++other)
    if (ShapedType::getNumElements(to.take_front(other)) ==
            ShapedType::getNumElements(from.take_front(dimension)) &&
        (!found || from[dimension] > 1))
      found = other;
  return found;
}

Shape inserting(ArrayRef<int64_t> shape, unsigned dimension, int64_t side) {
  Shape result(shape);
  result.insert(result.begin() + dimension, side);
  return result;
}

class Stacker {
public:
  Stacker(tile::KernelOp kernel, const Group &group)
      : kernel(kernel), group(group), varying(kernel, group.member) {}

  Operation *run() {
    SmallVector<Operation *> ops = collectOps<Operation *>(kernel);
    SmallVector<std::pair<Value, unsigned>> carried;
    for (Operation *op : ops)
      if (isa<scf::ForOp, scf::IfOp>(op))
        for (Value result : op->getResults())
          if (varying.contains(result) && tile::isTile(result))
            carried.emplace_back(result, naturalSide(result).value_or(0));
    for (auto [result, dimension] : carried) {
      widen(result, dimension);
      if (auto loop = result.getDefiningOp<scf::ForOp>())
        widen(loop.getRegionIterArg(cast<OpResult>(result).getResultNumber()), dimension);
    }
    for (auto [result, dimension] : carried)
      for (OpOperand *source : sourcesOf(cast<OpResult>(result)))
        source->set(stacked(source->get(), dimension));
    for (Operation *op : ops) {
      // Each member's atomic counts, even if all are alike.
      if (isa<tile::AtomicOp>(op) || (isa<tile::StoreOp>(op) && varying.reaches(op))) {
        OpBuilder builder(op);
        stackAccess(builder, op, naturalSide(op->getOperand(1)).value_or(0));
        writers.push_back(op);
      } else if (op->hasAttr(kAcrossAttr) && varying.reaches(op)) {
        op->setOperand(0, stacked(op->getOperand(0), 0));
      }
      op->removeAttr(kAcrossAttr);
    }
    if (obstacle)
      return obstacle;
    for (Operation *op : writers)
      op->erase();
    removeDeadOps(kernel);
    // What is still in use as one member has it steers control, or is a carried scalar.
    for (Operation *op : collectOps<Operation *>(kernel))
      for (Value operand : op->getOperands())
        if (varying.contains(operand) && !homes.contains(operand))
          return lastUser(op);
    return nullptr;
  }

  Value runOn(Value value, unsigned dimension) {
    Value all = stacked(value, dimension);
    return obstacle ? Value() : all;
  }

private:
  struct Home {
    Shape shape;
    unsigned dimension;
  };

  /// The op that keeps a chain of pure ones alive.
  static Operation *lastUser(Operation *op) {
    while (op->getNumRegions() == 0 && !op->use_empty())
      op = *op->user_begin();
    return op;
  }

  static SmallVector<OpOperand *, 2> sourcesOf(OpResult result) {
    unsigned number = result.getResultNumber();
    if (auto branch = dyn_cast<scf::IfOp>(result.getOwner()))
      return {&branch.thenYield()->getOpOperand(number), &branch.elseYield()->getOpOperand(number)};
    auto loop = cast<scf::ForOp>(result.getOwner());
    return {&loop.getBody()->getTerminator()->getOpOperand(number),
            &loop.getInitArgsMutable()[number]};
  }

  /// As one member has it.
  Shape shapeOf(Value value) const {
    if (auto found = homes.find(value); found != homes.end())
      return found->second.shape;
    return tile::isTile(value) ? Shape(tile::shapeOf(value.getType())) : Shape{1};
  }

  Shape longer(Shape shape, unsigned dimension) const {
    shape[dimension] *= group.size;
    return shape;
  }

  Type stackedType(Value value, unsigned dimension) const {
    return RankedTensorType::get(longer(shapeOf(value), dimension), getElementTypeOrSelf(value));
  }

  void widen(Value value, unsigned dimension) {
    homes.insert({value, {shapeOf(value), dimension}});
    value.setType(stackedType(value, dimension));
  }

  unsigned sideOf(tile::DotOp dot) const { return varying.contains(dot->getOperand(1)) ? 1 : 0; }

  /// The side along which a value comes from some product.
  std::optional<unsigned> naturalSide(Value value) {
    if (auto found = homes.find(value); found != homes.end())
      return found->second.dimension;
    if (!varying.contains(value) || !tile::isTile(value))
      return std::nullopt;
    if (auto [known, isNew] = natural.try_emplace(value); !isNew)
      return known->second;
    std::optional<unsigned> side = findNaturalSide(value);
    return natural[value] = side;
  }

  std::optional<unsigned> findNaturalSide(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op) {
      auto loop = dyn_cast<scf::ForOp>(value.getParentBlock()->getParentOp());
      return loop ? naturalSide(loop.getTiedLoopResult(cast<BlockArgument>(value))) : std::nullopt;
    }
    if (auto dot = dyn_cast<tile::DotOp>(op))
      return sideOf(dot);
    SmallVector<Value> sources(op->getOperands());
    if (isa<scf::ForOp, scf::IfOp>(op))
      sources = llvm::map_to_vector(sourcesOf(cast<OpResult>(value)),
                                    [](OpOperand *source) { return source->get(); });
    for (Value source : sources) {
      std::optional<unsigned> side = naturalSide(source);
      if (!side)
        continue;
      if (auto permute = dyn_cast<tile::PermuteOp>(op))
        return llvm::find(permute.getOrder(), *side) - permute.getOrder().begin();
      if (isa<tile::ReshapeOp>(op))
        return sameStart(shapeOf(source), *side, shapeOf(value));
      if (auto reduce = dyn_cast<tile::ReduceOp>(op); reduce && reduce.getAxis() <= *side)
        return reduce.getAxis() == *side ? std::nullopt : std::optional(*side - 1);
      if (*side < shapeOf(value).size())
        return side;
    }
    return std::nullopt;
  }

  Value stacked(Value value, unsigned dimension) {
    if (Value found = done.lookup({value, dimension}))
      return found;
    OpBuilder builder(value.getContext());
    Value result = compute(builder, value, dimension);
    return done[{value, dimension}] = result;
  }

  /// What it builds follows the value's definition, and so follows what its operands needed.
  Value compute(OpBuilder &builder, Value value, unsigned dimension) {
    builder.setInsertionPointAfterValue(value);
    Shape shape = shapeOf(value);
    Operation *op = value.getDefiningOp();
    if (value == group.member)
      return tile::IotaOp::create(builder, value.getLoc(), stackedType(value, 0));
    if (auto found = homes.find(value); found != homes.end())
      return move(builder, value, shape, found->second.dimension, dimension);
    if (!varying.contains(value)) {
      if (Value scalar = tile::isTile(value) ? splatSource(value) : value)
        return splatAs(builder, scalar, stackedType(value, dimension));
      Value source = isa_and_nonnull<tile::BroadcastOp>(op) ? op->getOperand(0) : value;
      return repeat(builder, source, shapeOf(source), 1, shape, dimension);
    }
    if (isa_and_nonnull<tile::SplatOp, tile::BroadcastOp>(op)) {
      Value source = op->getOperand(0);
      bool isSplat = isa<tile::SplatOp>(op);
      return repeat(builder, stacked(source, isSplat ? 0 : dimension),
                    isSplat ? Shape(shape.size(), 1) : shapeOf(source), group.size, shape,
                    dimension);
    }
    if (isa_and_nonnull<tile::ReshapeOp>(op)) {
      Value source = op->getOperand(0);
      std::optional<unsigned> inner = sameStart(shape, dimension, shapeOf(source));
      Value whole = reshapeTo(builder, stacked(source, inner.value_or(0)),
                              longer(shape, inner ? dimension : 0));
      return inner ? whole : move(builder, whole, shape, 0, dimension);
    }
    if (auto dot = dyn_cast_or_null<tile::DotOp>(op))
      return stackProduct(builder, dot, dimension);
    if (isa_and_nonnull<tile::LoadOp>(op))
      return stackAccess(builder, op, dimension)->getResult(0);

    std::optional<unsigned> inner = operandSide(op, value, dimension);
    if (!inner)
      return giveUp(builder, value, dimension);
    SmallVector<Value> operands;
    for (Value operand : op->getOperands()) {
      if (tile::isTile(operand))
        operands.push_back(stacked(operand, *inner));
      else if (isa<arith::SelectOp>(op) && operand == op->getOperand(0) &&
               !varying.contains(operand) && tile::isTile(value))
        operands.push_back(operand);
      else
        operands.push_back(repeat(builder, stacked(operand, 0), Shape(shape.size(), 1), group.size,
                                  shape, dimension));
    }
    Operation *copy = copyOf(builder, op, operands, dimension);
    if (auto hint = dyn_cast<tile::HintOp>(copy);
        hint && hint.getKind() != tile::HintKind::MultipleOf) {
      SmallVector<int32_t> runs(hint.getValues());
      runs[dimension] = std::min(runs[dimension], static_cast<int32_t>(shape[dimension]));
      hint.setValues(runs);
    }
    return copy->getResult(cast<OpResult>(value).getResultNumber());
  }

  /// For an op that keeps the members apart: the side of its operands that becomes this one.
  static std::optional<unsigned> operandSide(Operation *op, Value result, unsigned dimension) {
    if (!op)
      return std::nullopt;
    if (auto permute = dyn_cast<tile::PermuteOp>(op))
      return permute.getOrder()[dimension];
    if (auto reduce = dyn_cast<tile::ReduceOp>(op); reduce && tile::isTile(result))
      return dimension + (reduce.getAxis() <= dimension ? 1 : 0);
    auto scan = dyn_cast<tile::ScanOp>(op);
    bool isAlike =
        op->hasTrait<OpTrait::Elementwise>() || isa<tile::SplitOp>(op) ||
        (scan && scan.getAxis() != dimension) ||
        (isa<tile::JoinOp>(op) && dimension + 1 < tile::shapeOf(result.getType()).size());
    return isAlike ? std::optional(dimension) : std::nullopt;
  }

  Value giveUp(OpBuilder &builder, Value value, unsigned dimension) {
    obstacle =
        value.getDefiningOp() ? value.getDefiningOp() : value.getParentBlock()->getParentOp();
    return UnrealizedConversionCastOp::create(builder, value.getLoc(),
                                              stackedType(value, dimension), ValueRange())
        .getResult(0);
  }

  Operation *copyOf(OpBuilder &builder, Operation *op, ValueRange operands, unsigned dimension) {
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    for (auto [result, original] : llvm::zip(copy->getResults(), op->getResults())) {
      result.setType(stackedType(original, dimension));
      done[{original, dimension}] = result;
    }
    return copy;
  }

  Value stackProduct(OpBuilder &builder, tile::DotOp dot, unsigned dimension) {
    unsigned side = sideOf(dot);
    if (side == 1 && varying.contains(dot->getOperand(0)))
      return giveUp(builder, dot, dimension);
    if (side != dimension) {
      Value own = stacked(dot, side);
      builder.setInsertionPointAfterValue(own);
      return move(builder, own, shapeOf(dot), side, dimension);
    }
    SmallVector<Value> operands(dot->getOperands());
    for (unsigned number : {side, 2U})
      operands[number] = stacked(operands[number], side);
    return copyOf(builder, dot, operands, side)->getResult(0);
  }

  /// The mask has the form of a bound, so that it can become the count of a view.
  Operation *stackAccess(OpBuilder &builder, Operation *op, unsigned dimension) {
    auto operands = llvm::map_to_vector(op->getOperands(),
                                        [&](Value operand) { return stacked(operand, dimension); });
    Operation *copy = copyOf(builder, op, operands, dimension);
    if (!group.count)
      return copy;
    ImplicitLocOpBuilder at(op->getLoc(), copy);
    Shape shape = shapeOf(op->getOperand(0)), column(shape.size(), 1);
    column[dimension] = shape[dimension] * group.size;
    Value place =
        tile::IotaOp::create(at, RankedTensorType::get(column[dimension], at.getI32Type()));
    Value end = arith::MulIOp::create(
        at, group.count, constantInt(at, at.getLoc(), at.getI32Type(), shape[dimension]));
    Value mask = arith::CmpIOp::create(at, arith::CmpIPredicate::slt, place,
                                       splatAs(at, end, place.getType()));
    mask = tile::BroadcastOp::create(at, tile::withElement(operands[0].getType(), at.getI1Type()),
                                     reshapeTo(at, mask, column));
    if (Value own = maskOf(copy))
      mask = arith::AndIOp::create(at, own, mask);
    llvm::TypeSwitch<Operation *>(copy).Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(
        [&](auto access) { access.getMaskMutable().assign(mask); });
    return copy;
  }

  /// Broadcasts a tile that has `copies` members of shape `from`, to all members of shape `to`.
  Value repeat(OpBuilder &builder, Value value, const Shape &from, int64_t copies, const Shape &to,
               unsigned dimension) const {
    auto broadcast = [&](const Shape &source, const Shape &shape) -> Value {
      Value small = reshapeTo(builder, value, source);
      return source == shape
                 ? small
                 : tile::BroadcastOp::create(
                       builder, value.getLoc(),
                       RankedTensorType::get(shape, getElementTypeOrSelf(value)), small);
    };
    Shape whole = longer(to, dimension), given = from;
    given[dimension] *= copies;
    if (given[dimension] == 1 || given[dimension] == whole[dimension])
      return broadcast(given, whole);
    // The other sides grow last, so that the analyses see what is constant along them.
    value = broadcast(inserting(from, dimension, copies), [&] {
      Shape grown = inserting(from, dimension, group.size);
      grown[dimension + 1] = to[dimension];
      return grown;
    }());
    given[dimension] = whole[dimension];
    return broadcast(given, whole);
  }

  /// Moves the members from one side of a tile to another.
  Value move(OpBuilder &builder, Value value, const Shape &shape, unsigned from,
             unsigned to) const {
    if (from == to)
      return value;
    SmallVector<int32_t> order;
    for (unsigned dimension = 0; dimension <= shape.size(); ++dimension)
      if (dimension != from)
        order.push_back(static_cast<int32_t>(dimension));
    order.insert(order.begin() + to, static_cast<int32_t>(from));
    Value moved = tile::PermuteOp::create(
        builder, value.getLoc(),
        RankedTensorType::get(inserting(shape, to, group.size), getElementTypeOrSelf(value)),
        reshapeTo(builder, value, inserting(shape, from, group.size)), order);
    return reshapeTo(builder, moved, longer(shape, to));
  }

  tile::KernelOp kernel;
  const Group &group;
  Varying varying;
  DenseMap<Value, Home> homes;
  DenseMap<Value, std::optional<unsigned>> natural;
  DenseMap<std::pair<Value, unsigned>, Value> done;
  SmallVector<Operation *> writers;
  Operation *obstacle = nullptr;
};

} // namespace

Operation *stackMembers(tile::KernelOp kernel, const Group &group) {
  return Stacker(kernel, group).run();
}

Value stackValue(tile::KernelOp kernel, const Group &group, Value value, unsigned dimension) {
  return Stacker(kernel, group).runOn(value, dimension);
}

} // namespace nereid::merging
