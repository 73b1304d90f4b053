// Reverse-mode differentiation of straight-line tile code and of branches.
#include "compiler/frontend/typing/Transforms.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace nereid::frontend {
namespace {

using enum Operator;
constexpr DType kReal = ScalarType::F32;

/// Its result moves in steps, so its derivative is zero wherever it has one.
bool isStepwise(Operation *op) {
  if (auto math = dyn_cast<tile::MathOp>(op))
    return llvm::is_contained<std::initializer_list<StringRef>>(
        {"floor", "ceil", "trunc", "rint", "round", "llrint", "llround", "float2int_rn", "signbit",
         "isnan", "isinf", "isfinite"},
        math.getFunction());
  return isa<arith::CmpFOp, arith::FPToSIOp, arith::FPToUIOp>(op);
}

/// The memory that is differentiated by, if any.
struct Table {
  Tensor start;
  LoadVisitor visit;
};

class Differentiator {
public:
  Differentiator(TensorBuilder &builder, SlopeRule slopes, ArrayRef<Value> sources,
                 Table table = {})
      : builder(builder), slopes(slopes), sources(sources), table(table) {}

  /// Gives the op that stopped it, or null.
  Operation *run(Value result, Tensor weights) {
    SmallVector<Operation *> ops = opsBetween(sources, result, isStepwise);
    active.insert_range(sources);
    for (Operation *op : ops)
      active.insert_range(op->getResults());
    add(result, weights);
    for (Operation *op : llvm::reverse(ops))
      if (!obstacle &&
          llvm::any_of(op->getResults(), [&](Value v) { return adjoints.contains(v); }) &&
          !pullBack(op))
        obstacle = obstacle ? obstacle : op;
    return obstacle;
  }

  Tensor adjointOf(Value value) {
    auto found = adjoints.find(value);
    return found != adjoints.end() ? found->second
                                   : builder.zero(kReal, tile::shapeOf(value.getType()));
  }

private:
  Tensor real(Value value) {
    if (getElementTypeOrSelf(value).isF32())
      return {value, kReal};
    return builder.make<tile::FpCastOp>(
        kReal, builder.typeOf(kReal, tile::shapeOf(value.getType())), value);
  }

  void add(Value value, Tensor adjoint) {
    if (!active.contains(value))
      return;
    auto [entry, isFirst] = adjoints.try_emplace(value, adjoint);
    if (!isFirst)
      entry->second = builder.binary(Add, entry->second, adjoint);
  }

  /// A table's gradient is summed over many elements, so nobody can mask a NaN afterwards.
  Tensor times(Tensor adjoint, Tensor slope) {
    return keepZeros(adjoint, builder.binary(Mul, adjoint, slope));
  }
  Tensor keepZeros(Tensor adjoint, Tensor product) {
    if (!table.start)
      return product;
    return builder.select(builder.binary(Eq, adjoint, Literal::ofFloat(0)), Literal::ofFloat(0),
                          product);
  }

  void divide(Tensor condition, Tensor adjoint, Value ifTrue, Value ifFalse) {
    add(ifTrue, builder.select(condition, adjoint, Literal::ofFloat(0)));
    add(ifFalse, builder.select(condition, Literal::ofFloat(0), adjoint));
  }

  Tensor sumAlong(Tensor tensor, unsigned axis) {
    auto sums = builder.reduce(tensor, axis, [&](ArrayRef<Tensor> pair) {
      return TensorBuilder::Tensors{builder.binary(Add, pair[0], pair[1])};
    });
    return sums.empty() ? Tensor() : sums[0];
  }

  /// Sums what a broadcast or a splat repeated.
  Tensor sumTo(Tensor tensor, ShapeRef shape) {
    for (size_t axis = tensor.rank(); axis-- > 0 && tensor;)
      if (shape.empty() || shape[axis] != tensor.shape()[axis])
        tensor = sumAlong(tensor, axis);
    return builder.reshape(tensor, shape);
  }

  bool pullBack(Operation *op) {
    if (auto branch = dyn_cast<scf::IfOp>(op))
      return pullBackBranch(branch);
    if (!isa<FloatType>(getElementTypeOrSelf(op->getResult(0))))
      return false;
    Tensor adjoint = adjointOf(op->getResult(0));
    if (auto math = dyn_cast<tile::MathOp>(op))
      return pullBackMath(math, adjoint);
    if (auto reduce = dyn_cast<tile::ReduceOp>(op))
      return pullBackReduction(reduce, adjoint);
    if (auto load = dyn_cast<tile::LoadOp>(op))
      return pullBackLoad(load, adjoint);
    if (auto gather = dyn_cast<tile::GatherOp>(op))
      return pullBackGather(gather, adjoint);
    return pullBackArithmetic(op, adjoint) || pullBackShape(op, adjoint);
  }

  bool pullBackLoad(tile::LoadOp op, Tensor adjoint) {
    if (op.getMask()) {
      Tensor mask{op.getMask(), ScalarType::Bool};
      if (op.getOther())
        add(op.getOther(), builder.select(mask, Literal::ofFloat(0), adjoint));
      adjoint = builder.select(mask, adjoint, Literal::ofFloat(0));
    }
    if (!active.contains(op.getPointer()))
      return true;
    if (!table.start || getElementTypeOrSelf(op.getPointer()) != table.start.value.getType())
      return false;
    table.visit({op.getPointer(), table.start.type}, adjoint);
    return true;
  }

  /// A loop over the source's places sums what each was picked for, and so in a fixed order.
  bool pullBackGather(tile::GatherOp op, Tensor adjoint) {
    if (active.contains(op.getIndices()))
      return false;
    ShapeRef shape = tile::shapeOf(op.getSource().getType());
    unsigned axis = op.getAxis();
    Shape along(shape.size(), 1), across(shape);
    std::swap(along[axis], across[axis]);
    auto number = [&](int64_t n) { return builder.constant(Literal::ofInt(n), ScalarType::I32); };
    Tensor places = builder.reshape(builder.iota(shape[axis]), along);
    Tensor first = number(0), end = number(shape[axis]), step = number(1);
    Tensor zeros = builder.zero(kReal, shape);
    auto loop = builder.create<scf::ForOp>(first.value, end.value, step.value, zeros.value);
    if (!loop)
      return true;
    {
      OpBuilder::InsertionGuard guard(builder.ir());
      builder.ir().setInsertionPointToEnd(loop.getBody());
      Tensor place{loop.getInductionVar(), ScalarType::I32};
      Tensor picks = builder.binary(Eq, Tensor{op.getIndices(), ScalarType::I32}, place);
      Tensor sums = sumAlong(builder.select(picks, adjoint, Literal::ofFloat(0)), axis);
      Tensor next = builder.select(builder.binary(Eq, places, place), builder.reshape(sums, across),
                                   Tensor{loop.getRegionIterArg(0), kReal});
      builder.create<scf::YieldOp>(next.value);
    }
    add(op.getSource(), {loop.getResult(0), kReal});
    return true;
  }

  bool pullBackArithmetic(Operation *op, Tensor adjoint) {
    Value lhs = op->getOperand(0), rhs = op->getOperands().back();
    auto negated = [&](Tensor tensor) { return builder.binary(Mul, tensor, Literal::ofFloat(-1)); };
    if (isa<tile::FpCastOp, tile::HintOp>(op)) {
      add(lhs, adjoint);
    } else if (isa<arith::NegFOp>(op)) {
      add(lhs, negated(adjoint));
    } else if (isa<arith::AddFOp, arith::SubFOp>(op)) {
      add(lhs, adjoint);
      add(rhs, isa<arith::AddFOp>(op) ? adjoint : negated(adjoint));
    } else if (isa<arith::MulFOp>(op)) {
      add(lhs, times(adjoint, real(rhs)));
      add(rhs, times(adjoint, real(lhs)));
    } else if (isa<arith::DivFOp>(op)) {
      Tensor share = times(adjoint, builder.binary(Div, Literal::ofFloat(1), real(rhs)));
      add(lhs, share);
      add(rhs, negated(times(share, real(op->getResult(0)))));
    } else if (isa<arith::MaxNumFOp, arith::MaximumFOp, arith::MinNumFOp, arith::MinimumFOp>(op)) {
      divide(builder.binary(Eq, real(lhs), real(op->getResult(0))), adjoint, lhs, rhs);
    } else if (isa<arith::SelectOp>(op) && !active.contains(lhs)) {
      divide({lhs, ScalarType::Bool}, adjoint, op->getOperand(1), rhs);
    } else {
      return false;
    }
    return true;
  }

  bool pullBackShape(Operation *op, Tensor adjoint) {
    Value source = op->getOperand(0);
    ShapeRef shape = tile::shapeOf(source.getType());
    if (isa<tile::SplatOp, tile::BroadcastOp>(op)) {
      add(source, sumTo(adjoint, shape));
    } else if (isa<tile::ReshapeOp>(op)) {
      add(source, builder.reshape(adjoint, shape));
    } else if (auto permute = dyn_cast<tile::PermuteOp>(op)) {
      SmallVector<int32_t> inverse(shape.size());
      for (auto [to, from] : llvm::enumerate(permute.getOrder()))
        inverse[from] = static_cast<int32_t>(to);
      add(source, builder.permute(adjoint, inverse));
    } else if (isa<tile::JoinOp>(op)) {
      auto [lhs, rhs] = builder.split(adjoint);
      add(source, lhs);
      add(op->getOperand(1), rhs);
    } else if (isa<tile::SplitOp>(op)) {
      add(source, builder.join(adjoint, adjointOf(op->getResult(1))));
    } else {
      return false;
    }
    return true;
  }

  bool pullBackMath(tile::MathOp op, Tensor adjoint) {
    SmallVector<Tensor> inputs;
    for (Value input : op.getInputs()) {
      bool isReal = isa<FloatType>(getElementTypeOrSelf(input));
      if (!isReal && (active.contains(input) || !getElementTypeOrSelf(input).isInteger(32)))
        return false;
      inputs.push_back(isReal ? real(input) : builder.cast({input, ScalarType::I32}, kReal));
    }
    TensorBuilder::Tensors partials = slopes(op.getFunction(), real(op), inputs);
    for (auto [input, partial] : llvm::zip(op.getInputs(), partials))
      add(input, times(adjoint, partial));
    return !partials.empty();
  }

  /// Elements that tie for an extremum share its gradient.
  bool pullBackReduction(tile::ReduceOp op, Tensor adjoint) {
    Block &body = op.getCombiner().front();
    Operation *combiner = body.getTerminator()->getOperand(0).getDefiningOp();
    if (op.getInputs().size() != 1 ||
        !isa_and_nonnull<arith::AddFOp, arith::MaxNumFOp, arith::MaximumFOp, arith::MinNumFOp,
                         arith::MinimumFOp>(combiner) ||
        !llvm::equal(combiner->getOperands(), body.getArguments()))
      return false;
    Tensor input = real(op.getInputs()[0]);
    Shape kept(input.shape());
    kept[op.getAxis()] = 1;
    adjoint = builder.reshape(adjoint, kept);
    if (!isa<arith::AddFOp>(combiner)) {
      Tensor extremum = builder.reshape(real(op.getResult(0)), kept);
      Tensor wins = builder.cast(builder.binary(Eq, input, extremum), kReal);
      Tensor winners = builder.reshape(sumAlong(wins, op.getAxis()), kept);
      adjoint =
          keepZeros(adjoint, builder.binary(Mul, wins, builder.binary(Div, adjoint, winners)));
    }
    add(op.getInputs()[0], builder.broadcastTo(adjoint, input.shape()));
    return true;
  }

  /// A second branch on the same condition repeats each arm, and then goes back through it.
  bool pullBackBranch(scf::IfOp op) {
    llvm::SetVector<Value> inputs, pointers;
    forEachInput(op, [&](Value input) {
      if (active.contains(input))
        (isa<tile::PointerType>(getElementTypeOrSelf(input)) ? pointers : inputs).insert(input);
    });
    auto writes = [](Operation *inner) {
      return hasEffect<MemoryEffects::Write>(inner) ? WalkResult::interrupt()
                                                    : WalkResult::advance();
    };
    if (inputs.contains(op.getCondition()) || op->walk(writes).wasInterrupted())
      return false;
    auto types = llvm::map_to_vector(
        inputs, [&](Value input) { return builder.typeOf(kReal, tile::shapeOf(input.getType())); });
    auto reversed = builder.create<scf::IfOp>(types, op.getCondition(), /*withElseRegion=*/true);
    if (!reversed)
      return true;
    for (auto [from, to] : llvm::zip(op->getRegions(), reversed->getRegions())) {
      OpBuilder::InsertionGuard guard(builder.ir());
      to.front().clear(); // A branch with no results is born with its terminators.
      builder.ir().setInsertionPointToEnd(&to.front());
      if (!pullBackArm(op, from.front(), inputs.getArrayRef(), pointers.getArrayRef()))
        return false;
    }
    for (auto [input, adjoint] : llvm::zip(inputs, reversed.getResults()))
      add(input, {adjoint, kReal});
    return true;
  }

  bool pullBackArm(scf::IfOp op, Block &arm, ArrayRef<Value> inputs, ArrayRef<Value> pointers) {
    SmallVector<Value> all(inputs);
    llvm::append_range(all, pointers);
    IRMapping copies;
    for (Operation &inner : arm.without_terminator())
      builder.ir().clone(inner, copies);
    auto totals = llvm::map_to_vector(
        inputs, [&](Value input) { return builder.zero(kReal, tile::shapeOf(input.getType())); });
    for (auto [result, yielded] : llvm::zip(op.getResults(), arm.getTerminator()->getOperands())) {
      if (!adjoints.contains(result))
        continue;
      Differentiator inner(builder, slopes, all, table);
      obstacle = inner.run(copies.lookupOrDefault(yielded), adjointOf(result));
      if (obstacle)
        return false;
      for (auto [total, input] : llvm::zip(totals, inputs))
        total = builder.binary(Add, total, inner.adjointOf(input));
    }
    builder.create<scf::YieldOp>(llvm::map_to_vector(totals, [](Tensor t) { return t.value; }));
    return true;
  }

  TensorBuilder &builder;
  SlopeRule slopes;
  SmallVector<Value> sources;
  Table table;
  DenseSet<Value> active;
  DenseMap<Value, Tensor> adjoints;
  Operation *obstacle = nullptr;
};

} // namespace

Gradient differentiate(TensorBuilder &builder, Tensor result, Tensor source, Tensor weights,
                       SlopeRule slopes) {
  Differentiator differentiator(builder, slopes, source.value);
  weights = builder.broadcastTo(builder.cast(weights, kReal), result.shape());
  if (Operation *obstacle = differentiator.run(result.value, weights))
    return {{}, obstacle};
  return {differentiator.adjointOf(source.value)};
}

Operation *differentiateLoads(TensorBuilder &builder, Tensor result, Tensor table, Tensor weights,
                              SlopeRule slopes, LoadVisitor visit) {
  weights = builder.broadcastTo(builder.cast(weights, kReal), result.shape());
  return Differentiator(builder, slopes, table.value, {table, visit}).run(result.value, weights);
}

} // namespace nereid::frontend
