// Statements, with the control flow that is decided at compile time.
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/eval/Evaluator.h"

#include <llvm/Support/SaveAndRestore.h>

using llvm::StringRef;
using llvm::Twine;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

bool mayLeave(const Stmt &stmt) {
  bool returns = false;
  unsigned jumps = 0;
  auto isJump = [](const Stmt &inner) {
    return inner.kind == Stmt::Kind::Break || inner.kind == Stmt::Kind::Continue;
  };
  llvm::SmallPtrSet<const Stmt *, 4> kept;
  forEachStatement(&stmt, [&](const Stmt &inner) {
    returns |= inner.kind == Stmt::Kind::Return;
    jumps += isJump(inner) && !kept.contains(&inner) ? 1 : 0;
    if (inner.kind == Stmt::Kind::For || inner.kind == Stmt::Kind::While)
      forEachStatement(inner.body, [&](const Stmt &inLoop) { kept.insert(&inLoop); });
  });
  return returns || jumps > 0;
}

} // namespace

Evaluator::Flow Evaluator::execSuite(Suite suite, bool endsFunction) {
  for (; !suite.empty(); suite = suite.drop_front()) {
    if (frame->returnedIf)
      return execUnlessReturned(suite, endsFunction);
    if (Flow flow = exec(*suite.front()); flow != Flow::Next)
      return flow;
  }
  if (!endsFunction)
    return Flow::Next;
  return frame->returnedIf ? execUnlessReturned({}, true) : execReturn(Object::none());
}

Evaluator::Flow Evaluator::exec(const Stmt &stmt) {
  frame->position = stmt.position;
  Deeper deeper(*this);
  Flow flow = deeper ? dispatch(stmt) : Flow::Failed;
  return failure ? recover(stmt) : flow;
}

/// Host code goes on past a statement that only Python could run, unless it might have left the
/// block, by a jump or by an exception that is caught. At the top of a module any error is put off
/// in this way, until a kernel needs the value.
Evaluator::Flow Evaluator::recover(const Stmt &stmt) {
  if (frame->mode != Mode::Host || failure->kind == Failure::Kind::Limit || frame->tryDepth > 0 ||
      mayLeave(stmt) || (frame->function && failure->kind != Failure::Kind::HostOnly))
    return Flow::Failed;
  if (frame->globals && stmt.kind == Stmt::Kind::Raise && !frame->globals->raised)
    frame->globals->raised = failure;
  skip(stmt);
  return flowOf();
}

Evaluator::Flow Evaluator::dispatch(const Stmt &stmt) {
  switch (stmt.kind) {
  case Stmt::Kind::Expression:
    return execExpression(*stmt.value);
  case Stmt::Kind::Assign:
  case Stmt::Kind::Declare:
    return execAssign(stmt);
  case Stmt::Kind::Update:
    return execUpdate(stmt);
  case Stmt::Kind::Return:
    return execReturn(stmt.value ? eval(*stmt.value) : Object::none());
  case Stmt::Kind::Raise:
  case Stmt::Kind::Assert:
    return execRaise(stmt);
  case Stmt::Kind::Pass:
    return Flow::Next;
  case Stmt::Kind::Break:
  case Stmt::Kind::Continue:
    return execJump(stmt);
  case Stmt::Kind::Import:
  case Stmt::Kind::ImportFrom:
    return execImport(stmt);
  case Stmt::Kind::If:
    return execIf(stmt);
  case Stmt::Kind::While:
    return inKernel() ? lowerWhile(stmt) : execWhile(stmt);
  case Stmt::Kind::For:
    return execFor(stmt);
  case Stmt::Kind::Def:
    return execDef(stmt);
  case Stmt::Kind::Class:
    return execClass(stmt);
  case Stmt::Kind::With:
    return inKernel() ? execKernelWith(stmt) : execWith(stmt);
  case Stmt::Kind::Try:
    return inKernel() ? reject("a kernel cannot contain 'try'") : execTry(stmt);
  case Stmt::Kind::Global:
  case Stmt::Kind::Nonlocal:
  case Stmt::Kind::Delete:
    return inKernel() ? rejectAsHostOnly("a kernel cannot contain this statement")
                      : execScope(stmt);
  default:
    return rejectAsHostOnly(inKernel() ? "a kernel cannot contain this statement"
                                       : "cannot evaluate this statement");
  }
}

void Evaluator::setVariable(StringRef name, Object value) {
  noteAssignment(name, value);
  if (frame->globals && !llvm::is_contained(frame->comprehended, name)) {
    frame->globals->globals[name] = std::move(value);
    return;
  }
  if (llvm::is_contained(frame->declaredGlobal, name))
    return release(value, {Failure::Kind::HostOnly, "", {here("a function makes it a global")}});
  Object &slot = frame->locals[name];
  if (slot.is(Kind::Cell)) {
    if (value.is(Kind::Function))
      worldOf(*frame->module).cycles.push_back(slot);
    slot.cell() = std::move(value);
    return;
  }
  if (frame->regionDepth > 0)
    frame->journal.emplace_back(name, slot);
  if (inKernel() && (!slot || slot.is(Kind::Unknown)))
    frame->firstAssigned[name] = frame->position;
  slot = std::move(value);
}

bool Evaluator::assign(const Expr &target, const Object &value) {
  if (failure)
    return false;
  frame->position = target.position;
  if (target.kind == Expr::Kind::Name) {
    setVariable(target.text, value);
    return true;
  }
  if (target.kind == Expr::Kind::Tuple || target.kind == Expr::Kind::List)
    return unpack(target, value);
  Object container = eval(target[0]);
  noteChange(container);
  if (target.kind != Expr::Kind::Subscript)
    return setAttribute(container, target.text, value);
  Object index = eval(target[1]);
  frame->position = target.position;
  if (!inKernel() || container.isTensor() || !container.hasItems())
    return setItem(container, index, value);
  // A kernel's values never change in place, so the variable gets a changed copy.
  Object copy =
      Object::ofItems(container.is(Kind::Dict) ? Kind::Dict : Kind::List, container.items());
  return charge(copy.items().size()) && setItem(copy, index, value) &&
         assign(target[0], container.withItems(copy.items()));
}

bool Evaluator::unpack(const Expr &target, const Object &value) {
  Deeper deeper(*this);
  std::optional<Objects> items = iterate(value);
  if (!items)
    return false;
  auto isStarred = [](const Expr *part) { return part->kind == Expr::Kind::Starred; };
  auto starred = static_cast<size_t>(llvm::count_if(target.operands, isStarred));
  size_t fixed = target.operands.size() - starred;
  if (starred > 1 || (starred == 1 ? items->size() < fixed : items->size() != fixed)) {
    fail("cannot unpack " + Twine(items->size()) + " values into " + Twine(target.operands.size()) +
             " targets",
         "ValueError");
    return false;
  }
  llvm::ArrayRef<Object> rest = *items;
  for (const Expr *part : target.operands) {
    size_t count = isStarred(part) ? items->size() - fixed : 1;
    if (isStarred(part))
      assign((*part)[0],
             Object::ofItems(inKernel() ? Kind::Tuple : Kind::List, rest.take_front(count)));
    else
      assign(*part, rest.front());
    rest = rest.drop_front(count);
  }
  return !failure;
}

Evaluator::Flow Evaluator::execExpression(const Expr &expr) {
  Tensor result = expr.kind == Expr::Kind::String ? Tensor() : eval(expr).tensor();
  // `tl.multiple_of(x, 16)` on a line of its own is a promise about `x` from there on.
  auto hint = result ? result.value.getDefiningOp<tile::HintOp>() : nullptr;
  if (hint && expr.kind == Expr::Kind::Call && expr.operands.size() > 1 &&
      expr[1].kind == Expr::Kind::Name &&
      frame->locals.lookup(expr[1].text).tensor().value == hint.getSource() &&
      frame->regionDepth == 0)
    setVariable(expr[1].text, result);
  return flowOf();
}

Evaluator::Flow Evaluator::execAssign(const Stmt &stmt) {
  if (!stmt.value) {
    if (inKernel() && stmt.isConstexpr && follows(8))
      frame->declaredConstant.push_back(stmt.targets[0]->text);
    return Flow::Next;
  }
  Object value = eval(*stmt.value);
  if (inKernel() && !stmt.isConstexpr)
    value = materializeFor(*stmt.targets[0], value);
  else if (inKernel() && value.memberOf())
    value.isConstexpr = true;
  for (const Expr *target : stmt.targets)
    assign(*target, value);
  return flowOf();
}

Object Evaluator::materializeFor(const Expr &target, const Object &value) {
  auto &declared = frame->declaredConstant;
  if (target.kind == Expr::Kind::Name && llvm::is_contained(declared, target.text)) {
    llvm::erase(declared, target.text);
    Object kept = value;
    kept.isConstexpr |= value.memberOf() != nullptr;
    return kept;
  }
  Deeper deeper(*this);
  if (!deeper || declared.empty() || target.kind != Expr::Kind::Tuple || !value.is(Kind::Tuple) ||
      target.operands.size() != value.items().size())
    return materialize(value);
  Objects items;
  for (auto [part, item] : llvm::zip(target.operands, value.items()))
    items.push_back(materializeFor(*part, item));
  return value.withItems(std::move(items));
}

Evaluator::Flow Evaluator::execUpdate(const Stmt &stmt) {
  const Expr &target = *stmt.targets[0];
  // Host code evaluates the parts of the target once.
  bool isItem = !inKernel() && target.kind == Expr::Kind::Subscript;
  bool isField = !inKernel() && target.kind == Expr::Kind::Attribute;
  Object owner = isItem || isField ? eval(target[0]) : Object();
  Object index = isItem ? eval(target[1]) : Object();
  Object before = failure   ? Object()
                  : isItem  ? getItem(owner, index)
                  : isField ? getAttribute(owner, target.text)
                            : eval(target);
  Object operand = checkKnown(before) ? eval(*stmt.value) : Object();
  frame->position = stmt.position;
  Object after = binary(stmt.op, before, operand);
  if (after && !inKernel() && (before.is(Kind::List) || before.is(Kind::Dict))) {
    noteChange(before);
    before.mutableItems() = after.items();
    before.setOrder(after.order());
    after = before;
  }
  if (isItem || isField)
    return flowOf(isItem ? setItem(owner, index, after) : setAttribute(owner, target.text, after));
  return flowOf(assign(target, inKernel() ? materialize(after) : after));
}

Evaluator::Flow Evaluator::execScope(const Stmt &stmt) {
  for (const Expr *target : stmt.targets) {
    if (stmt.kind == Stmt::Kind::Delete)
      erase(*target);
    else if (stmt.kind == Stmt::Kind::Global && frame->function)
      frame->declaredGlobal.push_back(target->text);
    else if (frame->function && frame->function->captured)
      frame->locals[target->text] = frame->function->captured->lookup(target->text);
    else if (!frame->globals)
      failHostOnly("cannot evaluate this statement");
  }
  return flowOf();
}

void Evaluator::erase(const Expr &target) {
  if (target.kind == Expr::Kind::Name) {
    setVariable(target.text, {});
  } else if (target.kind == Expr::Kind::Attribute) {
    setAttribute(eval(target[0]), target.text, {});
  } else if (target.kind == Expr::Kind::Subscript) {
    Object container = eval(target[0]);
    call(getAttribute(container, "__delitem__"), {{eval(target[1])}});
  } else {
    for (const Expr *part : target.operands)
      erase(*part);
  }
}

Evaluator::Flow Evaluator::execReturn(Object value) {
  if (frame->inRuntimeLoop)
    fail("cannot return from inside a run-time loop; guard the rest of the loop with an 'if'");
  frame->result = inKernel() && !follows(7) ? materialize(value) : std::move(value);
  return failure ? Flow::Failed : Flow::Return;
}

Evaluator::Flow Evaluator::execJump(const Stmt &stmt) {
  bool isBreak = stmt.kind == Stmt::Kind::Break;
  if (frame->loopDepth == frame->regionDepth)
    return isBreak ? Flow::Break : Flow::Continue;
  return reject(Twine(isBreak ? "'break'" : "'continue'") +
                " needs an unrolled loop and a compile-time condition; use a 'while' loop "
                "or an 'if'");
}

Evaluator::Flow Evaluator::execIf(const Stmt &stmt) {
  Object condition = evalTest(*stmt.value);
  if (!condition.isTensor()) {
    bool isTrue = truth(condition);
    return failure ? Flow::Failed : execSuite(isTrue ? stmt.body : stmt.orElse);
  }
  Tensor test = builder->condition(condition.tensor());
  frame->position = stmt.position;
  if (!test)
    return Flow::Failed;
  return branch(test, [&] { return execSuite(stmt.body); }, [&] { return execSuite(stmt.orElse); });
}

Evaluator::Flow Evaluator::execFor(const Stmt &stmt) {
  Object iterable = eval(*stmt.value);
  if (inKernel() && iterable.is(Kind::Range) && !truth(iterable[4]))
    return lowerFor(stmt, iterable);
  std::optional<Objects> items = iterate(iterable);
  if (items && inKernel() && items->size() > kMaxUnrolling)
    failLimit("this loop unrolls " + Twine(items->size()) + " times, more than the limit of " +
              Twine(kMaxUnrolling));
  if (!items || failure)
    return Flow::Failed;
  {
    llvm::SaveAndRestore inLoop(frame->loopDepth, std::optional(frame->regionDepth));
    // The body may change a list, and the loop sees that.
    auto current = [&] {
      return iterable.is(Kind::List) ? iterable.items() : llvm::ArrayRef(*items);
    };
    for (size_t index = 0; checkKnown(iterable) && index < current().size(); ++index) {
      Object item = current()[index];
      Flow flow = assign(*stmt.targets[0], item) ? execSuite(stmt.body) : Flow::Failed;
      if (flow != Flow::Next && flow != Flow::Continue)
        return flow == Flow::Break ? Flow::Next : flow;
    }
  }
  return failure ? Flow::Failed : execSuite(stmt.orElse);
}

Evaluator::Flow Evaluator::execWhile(const Stmt &stmt) {
  {
    llvm::SaveAndRestore inLoop(frame->loopDepth, std::optional(frame->regionDepth));
    while (truth(eval(*stmt.value)))
      if (Flow flow = execSuite(stmt.body); flow != Flow::Next && flow != Flow::Continue)
        return flow == Flow::Break ? Flow::Next : flow;
  }
  return failure ? Flow::Failed : execSuite(stmt.orElse);
}

} // namespace nereid::frontend
