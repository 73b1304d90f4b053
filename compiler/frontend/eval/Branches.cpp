// Run-time conditions. Both sides are evaluated, and the values in which they differ become the
// results of an `scf.if`.
//
// A `return` under such a condition leaves a flag, `Frame::returnedIf`. What follows it runs in
// another `scf.if` on that flag, so control flow stays structured and no code is copied.
#include "compiler/frontend/eval/Evaluator.h"

#include <llvm/Support/SaveAndRestore.h>

using namespace mlir;

namespace nereid::frontend {

using Kind = Object::Kind;

struct Evaluator::Arm {
  Block block;
  Changes changes;
  bool returns = false;
  Tensor returnedIf;
  Object result;
};

/// Builds one `scf.if` from two evaluated arms.
class Evaluator::Merger {
public:
  Merger(Evaluator &evaluator, Arm &then, Arm &otherwise)
      : evaluator(evaluator), builder(*evaluator.builder), arms{&then, &otherwise} {}

  /// The value after the branch, or null if the types differ. A null side does not matter.
  Object merge(const Object &lhs, const Object &rhs) {
    if (lhs && rhs)
      return evaluator.zipLeaves(
          lhs, rhs, [&](const Object &a, const Object &b) { return mergeLeaves(a, b); });
    return evaluator.mapLeaves(lhs ? lhs : rhs, [&](const Object &leaf) -> Object {
      if (!leaf.isTensor() || isFromOutside(leaf.tensor().value))
        return leaf;
      OpBuilder::InsertionGuard guard(builder.ir());
      builder.ir().setInsertionPointToEnd(&arms[lhs ? 1 : 0]->block);
      Tensor filler = builder.zero(leaf.dtype(), leaf.tensor().shape());
      return lhs ? yield(leaf.tensor(), filler) : yield(filler, leaf.tensor());
    });
  }

  /// Values from `merge` stand for results of the op, and are usable only through `resolve`.
  void finish(Tensor condition) {
    if (yielded[0].empty() && arms[0]->block.empty() && arms[1]->block.empty())
      return;
    bool hasElse = !yielded[1].empty() || !arms[1]->block.empty();
    op = builder.create<scf::IfOp>(results.getArgumentTypes(), condition.value, true, hasElse);
    for (unsigned side = 0; op && side < (hasElse ? 2 : 1); ++side) {
      Block &body = op->getRegion(side).front();
      body.getOperations().splice(body.end(), arms[side]->block.getOperations());
      OpBuilder atEnd = OpBuilder::atBlockEnd(&body);
      scf::YieldOp::create(atEnd, op.getLoc(), yielded[side]);
    }
  }

  Object resolve(const Object &merged) {
    return evaluator.mapLeaves(merged, [&](const Object &leaf) -> Object {
      auto stand = dyn_cast_if_present<BlockArgument>(leaf.tensor().value);
      if (!stand || stand.getOwner() != &results)
        return leaf;
      return Tensor{op.getResult(stand.getArgNumber()), leaf.dtype()};
    });
  }

private:
  bool isFromOutside(Value value) const {
    return value.getParentBlock() != &arms[0]->block && value.getParentBlock() != &arms[1]->block;
  }

  Tensor yield(Tensor lhs, Tensor rhs) {
    if (!lhs || !rhs)
      return {};
    yielded[0].push_back(lhs.value);
    yielded[1].push_back(rhs.value);
    return {results.addArgument(lhs.value.getType(), lhs.value.getLoc()), lhs.type};
  }

  Object mergeLeaves(const Object &lhs, const Object &rhs) {
    if (lhs.isIdentical(rhs))
      return lhs;
    if (!(lhs.isTensor() || lhs.isNumber()) || !(rhs.isTensor() || rhs.isNumber()))
      return {};
    Tensor a = builder.materialize(lhs.operand());
    Tensor b = builder.materialize(rhs.operand());
    return a.hasTypeOf(b) ? yield(a, b) : Object();
  }

  Evaluator &evaluator;
  TensorBuilder &builder;
  std::array<Arm *, 2> arms;
  std::array<SmallVector<Value>, 2> yielded;
  Block results;
  scf::IfOp op;
};

Evaluator::Changes Evaluator::runRegion(Block &block, function_ref<void()> body) {
  size_t mark = frame->journal.size();
  {
    OpBuilder::InsertionGuard guard(builder->ir());
    builder->ir().setInsertionPointToEnd(&block);
    llvm::SaveAndRestore inRegion(frame->regionDepth, frame->regionDepth + 1);
    llvm::SaveAndRestore keepPosition(frame->position);
    llvm::SaveAndRestore keepDeclared(frame->declaredConstant);
    body();
  }
  Changes changes;
  for (auto &[name, before] : llvm::drop_begin(frame->journal, mark))
    if (auto [entry, isFirst] = changes.try_emplace(name); isFirst)
      entry->second = std::exchange(frame->locals[name], before);
  frame->journal.resize(mark);
  charge(changes.size());
  return changes;
}

Evaluator::Flow Evaluator::branch(Tensor condition, function_ref<Flow()> runThen,
                                  function_ref<Flow()> runOtherwise) {
  Arm then;
  Arm otherwise;
  for (auto [arm, run] : {std::pair{&then, runThen}, {&otherwise, runOtherwise}}) {
    arm->changes = runRegion(arm->block, [&] { arm->returns = run() == Flow::Return; });
    arm->returnedIf = std::exchange(frame->returnedIf, {});
    arm->result = std::exchange(frame->result, {});
    if (failure)
      return Flow::Failed;
  }

  Merger merger(*this, then, otherwise);
  Changes merged = then.changes;
  for (const auto &[name, value] : otherwise.changes)
    merged.try_emplace(name);
  if (then.returns && otherwise.returns)
    merged.clear();
  for (auto &[name, value] : merged) {
    auto valueIn = [&, name = name](const Arm &arm) {
      return arm.returns                  ? Object()
             : arm.changes.contains(name) ? arm.changes.lookup(name)
                                          : frame->locals.lookup(name);
    };
    Object lhs = valueIn(then);
    Object rhs = valueIn(otherwise);
    if (lhs.is(Kind::Unknown) || rhs.is(Kind::Unknown))
      value = lhs.is(Kind::Unknown) ? lhs : rhs;
    else if ((!lhs && !then.returns) || (!rhs && !otherwise.returns))
      value = undefined(frame->position, "only one side of this run-time 'if' assigns it");
    else if (value = merger.merge(lhs, rhs); !value)
      return reject("'" + name + "' is " + format(lhs) + " on one side of this 'if', and " +
                    format(rhs) + " on the other");
  }

  Object result;
  if (then.result || otherwise.result)
    if (result = merger.merge(then.result, otherwise.result); !result)
      return reject("the function returns " + format(then.result) + " on one path, and " +
                    format(otherwise.result) + " on another");
  auto flagOf = [](const Arm &arm) {
    return arm.returnedIf ? arm.returnedIf : Object::ofBool(arm.returns);
  };
  Object returned;
  if (then.returnedIf || otherwise.returnedIf)
    returned = merger.merge(flagOf(then), flagOf(otherwise));
  else if (then.returns != otherwise.returns)
    returned = then.returns ? condition : builder->unary(Operator::Not, condition);

  merger.finish(condition);
  for (const auto &[name, value] : merged) {
    Position first = frame->firstAssigned.lookup(name);
    setVariable(name, merger.resolve(value));
    frame->firstAssigned[name] = first;
  }
  frame->result = merger.resolve(result);
  frame->returnedIf = merger.resolve(returned).tensor();
  return !failure && then.returns && otherwise.returns ? Flow::Return : flowOf();
}

Evaluator::Flow Evaluator::execUnlessReturned(Suite rest, bool endsFunction) {
  Tensor goesOn = builder->unary(Operator::Not, std::exchange(frame->returnedIf, {}));
  Object result = std::exchange(frame->result, {});
  if (!goesOn)
    return Flow::Failed;
  return branch(
      goesOn, [&] { return execSuite(rest, endsFunction); },
      [&] {
        frame->result = result;
        return Flow::Return;
      });
}

Object Evaluator::choose(Tensor condition, const Expr &first, const Expr &second) {
  Arm then;
  Arm otherwise;
  for (auto [arm, expr] : {std::pair{&then, &first}, {&otherwise, &second}})
    runRegion(arm->block, [&] { arm->result = materialize(eval(*expr)); });
  if (failure)
    return {};
  Merger merger(*this, then, otherwise);
  Object merged = merger.merge(then.result, otherwise.result);
  if (!merged)
    return fail("the two sides of this run-time conditional are " + format(then.result) + " and " +
                format(otherwise.result) + ", but must have one type");
  merger.finish(condition);
  return merger.resolve(merged);
}

} // namespace nereid::frontend
