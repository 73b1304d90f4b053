// `map_elementwise`. The function is evaluated once, on scalars, and each op that depends on an
// element is then repeated on whole tiles. Both sides of a branch run, and a loop runs until its
// last element is done, under a mask of the elements that would really be there. So that the others
// do no harm, they load nothing and divide by one.
#include "compiler/frontend/typing/TensorBuilder.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace nereid::frontend {
namespace {

using Values = SmallVector<Value>;

class Widener {
public:
  Widener(TensorBuilder &builder, Reporter &reporter, ShapeRef shape)
      : builder(builder), ir(builder.ir()), reporter(reporter), shape(shape) {}

  /// Gives what the block's last op is given, as tiles. A null `active` stands for all elements.
  Values run(Block &block, ValueRange arguments, Value active) {
    mapping.map(block.getArguments(), arguments);
    for (Operation &op : block.without_terminator())
      mapping.map(op.getResults(), visit(op, active));
    return tilesOf(block.back().getOperands(), block.back().getLoc());
  }

private:
  Type widen(Type type) const { return RankedTensorType::get(shape, type); }

  Value spread(Value value, Location where) {
    return tile::isTile(value) ? value
                               : tile::SplatOp::create(ir, where, widen(value.getType()), value);
  }

  Values tilesOf(ValueRange values, Location where) {
    return llvm::map_to_vector(
        values, [&](Value value) { return spread(mapping.lookupOrDefault(value), where); });
  }

  bool varies(ValueRange values) const {
    return llvm::any_of(values,
                        [&](Value value) { return tile::isTile(mapping.lookupOrDefault(value)); });
  }

  Value both(Value active, Value condition, Location where) {
    return active ? arith::AndIOp::create(ir, where, active, condition) : condition;
  }

  Value number(Type element, int64_t value, Location where) {
    return spread(arith::ConstantOp::create(ir, where, ir.getIntegerAttr(element, value)), where);
  }

  Values choose(Value condition, ValueRange taken, ValueRange others, Location where) {
    Values chosen;
    for (auto [lhs, rhs] : llvm::zip(taken, others))
      chosen.push_back(arith::SelectOp::create(ir, where, condition, lhs, rhs));
    return chosen;
  }

  Values visit(Operation &op, Value active) {
    if (auto branch = dyn_cast<scf::IfOp>(op))
      return visitIf(branch, active);
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return visitFor(loop, active);
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      return visitWhile(loop, active);
    bool divides = isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op);
    auto load = dyn_cast<tile::LoadOp>(op);
    if (!varies(op.getOperands()) && !(active && (divides || load)))
      return ir.clone(op, mapping)->getResults();
    Values operands = tilesOf(op.getOperands(), op.getLoc());
    // A promise about one element need not hold for those that are not there.
    if (isa<tile::HintOp>(op))
      return {operands[0]};
    if (active && divides)
      operands[1] = choose(active, operands[1], number(op.getResult(0).getType(), 1, op.getLoc()),
                           op.getLoc())[0];
    Operation *wide = ir.clone(op);
    wide->setOperands(operands);
    for (Value result : wide->getResults())
      result.setType(widen(result.getType()));
    if (auto masked = dyn_cast<tile::LoadOp>(wide); masked && active) {
      OpBuilder::InsertionGuard guard(ir);
      ir.setInsertionPoint(wide);
      masked.getMaskMutable().assign(both(masked.getMask(), active, op.getLoc()));
    }
    return wide->getResults();
  }

  Values visitIf(scf::IfOp op, Value active) {
    Location where = op.getLoc();
    Value condition = tilesOf(op.getCondition(), where)[0];
    Values taken = run(*op.thenBlock(), {}, both(active, condition, where));
    if (!op.elseBlock())
      return {};
    Value fails = arith::XOrIOp::create(ir, where, condition, number(ir.getI1Type(), 1, where));
    return choose(condition, taken, run(*op.elseBlock(), {}, both(active, fails, where)), where);
  }

  using Part = function_ref<Values(ValueRange state, Value active)>;

  /// The first value of `test` marks the elements that go on, and `step` gives their next state.
  Values repeat(Values state, Value active, Part test, Part step, Location where) {
    state.push_back(active ? active : number(ir.getI1Type(), 1, where));
    auto before = [&](OpBuilder &, Location, ValueRange carried) {
      Values passed = carried;
      passed.back() = both(carried.back(), test(carried.drop_back(), carried.back())[0], where);
      scf::ConditionOp::create(ir, where, isAny(passed.back()), passed);
    };
    auto after = [&](OpBuilder &, Location, ValueRange carried) {
      ValueRange old = carried.drop_back();
      Values next = choose(carried.back(), step(old, carried.back()), old, where);
      next.push_back(carried.back());
      scf::YieldOp::create(ir, where, next);
    };
    return scf::WhileOp::create(ir, where, ValueRange(state).getTypes(), state, before, after)
        .getResults()
        .drop_back();
  }

  Value isAny(Value mask) {
    auto either = [&](ArrayRef<Tensor> pair) {
      return TensorBuilder::Tensors{builder.binary(Operator::Or, pair[0], pair[1])};
    };
    Tensor flat = builder.reshape({mask, ScalarType::Bool}, ShapedType::getNumElements(shape));
    TensorBuilder::Tensors any = builder.reduce(flat, 0, either);
    if (!reporter.hasFailed())
      return any[0].value;
    return arith::ConstantOp::create(ir, mask.getLoc(), ir.getBoolAttr(false));
  }

  /// The front end's loops hand their carried values from the test to the body unchanged.
  Values visitWhile(scf::WhileOp op, Value active) {
    return repeat(
        tilesOf(op.getInits(), op.getLoc()), active,
        [&](ValueRange state, Value inside) { return run(*op.getBeforeBody(), state, inside); },
        [&](ValueRange state, Value inside) { return run(*op.getAfterBody(), state, inside); },
        op.getLoc());
  }

  Values visitFor(scf::ForOp op, Value active) {
    Location where = op.getLoc();
    Values state = tilesOf(op.getInitArgs(), where);
    OperandRange range = op.getOperands().take_front(3);
    if (!varies(range) && !active) {
      auto body = [&](OpBuilder &, Location, Value index, ValueRange carried) {
        Values arguments{index};
        llvm::append_range(arguments, carried);
        scf::YieldOp::create(ir, where, run(*op.getBody(), arguments, active));
      };
      auto now = [&](size_t index) { return mapping.lookupOrDefault(range[index]); };
      return scf::ForOp::create(ir, where, now(0), now(1), now(2), state, body).getResults();
    }
    Values bounds = tilesOf(range, where);
    state.insert(state.begin(), bounds[0]);
    auto test = [&](ValueRange carried, Value) {
      return Values{
          arith::CmpIOp::create(ir, where, arith::CmpIPredicate::slt, carried[0], bounds[1])};
    };
    auto step = [&](ValueRange carried, Value inside) {
      Values next = run(*op.getBody(), carried, inside);
      // The last step stops at the bound, so that the index cannot wrap round.
      Value left = arith::SubIOp::create(ir, where, bounds[1], carried[0]);
      Value stride = arith::MinUIOp::create(ir, where, left, bounds[2]);
      next.insert(next.begin(), arith::AddIOp::create(ir, where, carried[0], stride));
      return next;
    };
    return llvm::to_vector(llvm::drop_begin(repeat(state, active, test, step, where)));
  }

  TensorBuilder &builder;
  OpBuilder &ir;
  Reporter &reporter;
  ShapeRef shape;
  IRMapping mapping;
};

/// Empty if the block can be widened.
StringRef findObstacle(Block &block) {
  StringRef obstacle;
  block.walk([&](Operation *op) {
    if (llvm::any_of(op->getResults(), tile::isTile) ||
        llvm::any_of(op->getOperands(), tile::isTile))
      obstacle = "can only compute with scalars";
    else if (op->getNumRegions() == 0 && !isa<tile::LoadOp>(op) && !isMemoryEffectFree(op))
      obstacle = "cannot store, print, assert or have any other effect";
  });
  return obstacle;
}

} // namespace

TensorBuilder::Tensors TensorBuilder::map(ArrayRef<Tensor> inputs, Combiner function) {
  Tensors tiles(inputs);
  broadcast(llvm::to_vector(llvm::make_pointer_range(tiles)));
  if (reporter.hasFailed() || tiles[0].rank() == 0)
    return reporter.hasFailed() ? Tensors() : function(tiles);

  Block body;
  Tensors results;
  {
    OpBuilder::InsertionGuard guard(ops);
    ops.setInsertionPointToEnd(&body);
    results = function(llvm::map_to_vector(tiles, [&](Tensor input) {
      return Tensor{body.addArgument(typeOf(input.type), reporter.currentLocation()), input.type};
    }));
    if (!create<tile::YieldOp>(llvm::map_to_vector(results, std::mem_fn(&Tensor::value))))
      return {};
  }
  eraseUnusedOps(body);
  if (StringRef obstacle = findObstacle(body); !obstacle.empty()) {
    fail("the function of 'map_elementwise' " + obstacle);
    return {};
  }
  Values wide = Widener(*this, reporter, tiles[0].shape())
                    .run(body, llvm::map_to_vector(tiles, std::mem_fn(&Tensor::value)), {});
  for (auto [result, value] : llvm::zip(results, wide))
    result.value = value;
  return results;
}

} // namespace nereid::frontend
