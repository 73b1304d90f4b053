// Run-time loops. The tensors of every variable that the body may assign become block arguments,
// and those that turn out not to change are replaced by their initial values. So a body is
// evaluated once, however deeply loops nest.
#include "compiler/frontend/eval/Evaluator.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

bool isKnownPositive(Value value, unsigned depth = 0) {
  constexpr unsigned kDeepest = 6;
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return constant.isStrictlyPositive();
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<tile::NumProgramsOp>(op))
    return true;
  return depth < kDeepest && isa_and_nonnull<arith::MulIOp, arith::AddIOp, arith::ExtSIOp>(op) &&
         llvm::all_of(
             op->getOperands(), [&](Value input) { return isKnownPositive(input, depth + 1); });
}

/// How many values `range(start, stop, step)` has; none if the step is zero.
Tensor countTrips(TensorBuilder &builder, Tensor start, Tensor stop, Tensor step,
                  std::optional<bool> isUp) {
  DType type = start.type;
  auto number = [&](int value) { return builder.constant(Literal::ofInt(value), type); };
  auto magnitude = [&](Tensor value) {
    return builder.cast(value, intOfWidth(type.bits(), false));
  };
  Tensor up = isUp ? Tensor() : builder.binary(Operator::Gt, step, number(0));
  auto pick = [&](Tensor a, Tensor b) { return isUp ? (*isUp ? a : b) : builder.select(up, a, b); };
  Tensor low = pick(start, stop);
  Tensor high = pick(stop, start);
  Tensor stride = magnitude(pick(step, builder.unary(Operator::Negate, step)));
  Tensor runs = builder.binary(Operator::Lt, low, high);
  Literal one = Literal::ofInt(1);
  if (!isUp) {
    runs = builder.binary(Operator::And, runs, builder.binary(Operator::Ne, step, number(0)));
    stride = builder.extremum(/*isMax=*/true, stride, magnitude(number(1)), false);
  }
  Tensor last =
      builder.binary(Operator::Sub, magnitude(builder.binary(Operator::Sub, high, low)), one);
  Tensor trips =
      builder.binary(Operator::Add, builder.binary(Operator::FloorDiv, last, stride), one);
  return builder.select(runs, builder.cast(trips, type), Literal::ofInt(0));
}

} // namespace

/// The variables that one loop carries.
class Evaluator::Loop {
public:
  Loop(Evaluator &evaluator, const Stmt &stmt)
      : evaluator(evaluator), frame(*evaluator.frame), stmt(stmt) {
    forEachWrittenName(
        &stmt,
        [&](StringRef name) {
          evaluator.charge(1);
          if (Object value = frame.locals.lookup(name); value && !value.is(Kind::Unknown))
            variables.try_emplace(name, value);
        },
        /*withItems=*/true);
    if (stmt.kind == Stmt::Kind::For)
      variables.erase(stmt.targets[0]->text);
    if (!stmt.orElse.empty())
      evaluator.fail("a run-time loop cannot have an 'else'");
  }

  /// Gives `block` one argument for each carried tensor, and runs `body` in it.
  Changes enter(Block &block, function_ref<void()> body) {
    llvm::SaveAndRestore inLoop(frame.inRuntimeLoop, true);
    llvm::SaveAndRestore<std::optional<unsigned>> noJumps(frame.loopDepth, std::nullopt);
    frame.position = stmt.position;
    initial.clear();
    return evaluator.runRegion(block, [&] {
      for (const auto &[name, value] : variables) {
        inside[name] = evaluator.mapLeaves(value, [&](const Object &leaf) -> Object {
          if (!leaf.isTensor())
            return leaf;
          initial.push_back(leaf.tensor().value);
          return Tensor{block.addArgument(initial.back().getType(), evaluator.currentLocation()),
                        leaf.dtype()};
        });
        evaluator.setVariable(name, inside[name]);
      }
      body();
    });
  }

  /// Checks what the body assigned. False if it changed a constant, which is now a tensor: the body
  /// must be evaluated again.
  bool settle(Block &body, Changes changes) {
    frame.position = stmt.position;
    assigned = std::move(changes);
    next.clear();
    bool isStable = true;
    for (auto &[name, value] : variables) {
      Object after = assigned.lookup(name).is(Kind::Unknown) ? inside[name] : assigned.lookup(name);
      Object widened = evaluator.zipLeaves(value, after, [&](const Object &from, const Object &to) {
        return settleLeaf(body, from, to, isStable);
      });
      if (!widened) {
        evaluator.fail("'" + name + "' changes type in this loop, from " + format(value) + " to " +
                       format(after));
        evaluator.addNote(frame.firstAssigned.lookup(name), "first assigned here");
        return true;
      }
      value = widened;
    }
    return isStable;
  }

  /// Drops the tensors that the body leaves as they are. They are the last arguments of `blocks`,
  /// the first of which is the body.
  void prune(ArrayRef<Block *> blocks) {
    ArrayRef<BlockArgument> carried = blocks[0]->getArguments().take_back(initial.size());
    for (auto [argument, value] : llvm::zip(carried, next))
      isCarried.push_back(argument != value);
    for (Block *block : blocks) {
      unsigned first = block->getNumArguments() - initial.size();
      BitVector dropped(block->getNumArguments());
      for (size_t index : llvm::seq(initial.size())) {
        if (isCarried[index])
          continue;
        dropped.set(first + index);
        block->getArgument(first + index).replaceAllUsesWith(initial[index]);
      }
      if (block == blocks[0])
        dropTerminatorOperands(*block);
      block->eraseArguments(dropped);
    }
  }

  SmallVector<Value> carriedInitially() const {
    SmallVector<Value> values;
    for (unsigned index : isCarried.set_bits())
      values.push_back(initial[index]);
    return values;
  }

  Flow leave(ValueRange results) {
    size_t leaf = 0;
    size_t result = 0;
    for (const auto &[name, value] : variables)
      evaluator.setVariable(name, evaluator.mapLeaves(value, [&](const Object &before) -> Object {
        return before.isTensor() && isCarried[leaf++] ? Tensor{results[result++], before.dtype()}
                                                      : before;
      }));
    Object lost = evaluator.undefined(stmt.position, "it lives only inside this run-time loop");
    for (const auto &[name, value] : assigned)
      if (value.is(Kind::Unknown) || (value && !variables.contains(name)))
        evaluator.setVariable(name, lost);
    return evaluator.flowOf();
  }

  /// Ends the body by yielding the next values.
  bool close(Block &body) {
    OpBuilder::InsertionGuard guard(evaluator.builder->ir());
    evaluator.builder->ir().setInsertionPointToEnd(&body);
    return evaluator.builder->create<scf::YieldOp>(next);
  }

private:
  Object settleLeaf(Block &body, const Object &from, const Object &to, bool &isStable) {
    TensorBuilder &builder = *evaluator.builder;
    if (!from.isTensor() && from.isIdentical(to))
      return from;
    if (!(from.isTensor() || from.isNumber()) || !(to.isTensor() || to.isNumber()))
      return {};
    if (from.isNumber()) {
      isStable = false;
      return builder.materialize(from.literal());
    }
    OpBuilder::InsertionGuard guard(builder.ir());
    builder.ir().setInsertionPointToEnd(&body);
    Tensor value = builder.materialize(to.operand());
    next.push_back(value.value);
    return value.hasTypeOf(from.tensor()) ? from : Object();
  }

  void dropTerminatorOperands(Block &body) {
    BitVector dropped = isCarried;
    body.back().eraseOperands(dropped.flip());
  }

  Evaluator &evaluator;
  Frame &frame;
  const Stmt &stmt;
  Changes variables;
  Changes inside;
  Changes assigned;
  SmallVector<Value> initial;
  SmallVector<Value> next;
  BitVector isCarried;
};

Evaluator::Flow Evaluator::lowerFor(const Stmt &stmt, const Object &range) {
  if (stmt.targets[0]->kind != Expr::Kind::Name)
    return reject("the variable of a loop over a range must be one name");
  std::array<Tensor, 3> bounds;
  DType type = ScalarType::Bool;
  for (auto [bound, value] : llvm::zip(bounds, range.items())) {
    bound = builder->reshape(builder->materialize(value.operand()), {});
    type = *promote({type}, {bound.type});
  }
  DType wide = type.bits() < 32 ? ScalarType::I32 : type;
  for (Tensor &bound : bounds)
    bound = builder->cast(bound, wide);
  if (failure)
    return Flow::Failed;

  // An `scf.for` compares as signed and counts up. Any other loop counts its trips from zero.
  auto [start, stop, step] = bounds;
  std::optional<bool> isUp;
  if (range[2].isInteger() || isKnownPositive(step.value))
    isUp = range[2].isTensor() || range[2].integer() > 0;
  bool isDirect = isUp == true && wide.isSigned();
  if (!isDirect)
    bounds = {builder->constant(Literal::ofInt(0), wide),
              countTrips(*builder, start, stop, step, isUp),
              builder->constant(Literal::ofInt(1), wide)};

  Loop loop(*this, stmt);
  std::unique_ptr<Block> body;
  Changes changes;
  do {
    body = std::make_unique<Block>();
    Tensor index{body->addArgument(builder->typeOf(wide), currentLocation()), wide};
    changes = loop.enter(*body, [&] {
      if (!isDirect)
        index = builder->binary(Operator::Add, start, builder->binary(Operator::Mul, index, step));
      if (assign(*stmt.targets[0], builder->cast(index, type)))
        execSuite(stmt.body);
    });
  } while (!failure && !loop.settle(*body, std::move(changes)));
  if (failure || !loop.close(*body))
    return Flow::Failed;

  loop.prune(body.get());
  auto op = builder->create<scf::ForOp>(bounds[0].value, bounds[1].value, bounds[2].value,
                                        loop.carriedInitially());
  if (!op)
    return Flow::Failed;
  op.getBody()->erase();
  op.getRegion().push_back(body.release());
  if (range[3].isInteger())
    op->setAttr(tile::kStagesAttr,
                builder->ir().getI32IntegerAttr(static_cast<int32_t>(range[3].integer())));
  return loop.leave(op.getResults());
}

Evaluator::Flow Evaluator::lowerWhile(const Stmt &stmt) {
  Loop loop(*this, stmt);
  std::unique_ptr<Block> before;
  std::unique_ptr<Block> body;
  Changes changes;
  bool isEndless = false;
  if (!stmt.walruses.empty())
    fail("the condition of a run-time loop cannot assign");
  do {
    before = std::make_unique<Block>();
    body = std::make_unique<Block>();
    Object condition;
    loop.enter(*before, [&] {
      condition = eval(*stmt.value);
      Object test = condition.isTensor() ? condition : Object::ofBool(truth(condition));
      Tensor flag = builder->condition(builder->materialize(test.operand()));
      builder->create<scf::ConditionOp>(flag.value, ValueRange());
    });
    isEndless = !condition.isTensor();
    if (isEndless && !truth(condition))
      return flowOf();
    changes = loop.enter(*body, [&] { execSuite(stmt.body); });
  } while (!failure && !loop.settle(*body, std::move(changes)));
  if (isEndless)
    fail("this loop never ends: its condition is always true");
  if (failure || !loop.close(*body))
    return Flow::Failed;

  loop.prune({body.get(), before.get()});
  cast<scf::ConditionOp>(before->back()).getArgsMutable().assign(before->getArguments());
  auto op =
      builder->create<scf::WhileOp>(TypeRange(before->getArgumentTypes()), loop.carriedInitially());
  if (!op)
    return Flow::Failed;
  op.getBefore().push_back(before.release());
  op.getAfter().push_back(body.release());
  return loop.leave(op.getResults());
}

} // namespace nereid::frontend
