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
  bool leaves = false;
  forEachStatement(&stmt, [&](const Stmt &inner) {
    leaves |= inner.kind == Stmt::Kind::Return || inner.kind == Stmt::Kind::Break ||
              inner.kind == Stmt::Kind::Continue;
  });
  return leaves;
}

/// A handler that only raises again chooses nothing, so its `try` is taken to succeed.
bool goesOn(const Stmt *handler) { return handler->body.back()->kind != Stmt::Kind::Raise; }

bool catches(const Expr *types, StringRef exception) {
  if (types && types->kind == Expr::Kind::Tuple)
    return llvm::any_of(types->operands,
                        [&](const Expr *type) { return catches(type, exception); });
  return !types || types->text == exception || types->text == "Exception" ||
         types->text == "BaseException" ||
         (types->text == "ModuleNotFoundError" && exception == "ImportError") ||
         (types->text == "LookupError" && (exception == "KeyError" || exception == "IndexError"));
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

/// Host code goes on past a statement that only Python could run, with what it writes unknown. At
/// the top of a module any error is put off in this way, until a kernel needs the value.
Evaluator::Flow Evaluator::recover(const Stmt &stmt) {
  bool isCatchable = frame->tryDepth > 0 && !failure->exception.empty();
  if (frame->mode != Mode::Host || failure->kind == Failure::Kind::Limit || isCatchable)
    return Flow::Failed;
  if (frame->function && (failure->kind != Failure::Kind::HostOnly || mayLeave(stmt)))
    return Flow::Failed;
  Object unknown = Object::unknown(takeFailure());
  forEachWrittenName(&stmt, [&](StringRef name, bool inPlace) {
    // `os.environ[...] = ...` and `logger.level = ...` leave the name itself as it was.
    Object before = inPlace && stmt.kind != Stmt::Kind::Update ? readName(name) : Object();
    takeFailure();
    if (!before.is(Kind::Module) && !before.is(Kind::Function))
      setVariable(name, unknown);
  });
  return Flow::Next;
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
  case Stmt::Kind::Try:
    return execTry(stmt);
  default:
    return rejectAsHostOnly(inKernel() ? "a kernel cannot contain this statement"
                                       : "cannot evaluate this statement");
  }
}

void Evaluator::setVariable(StringRef name, Object value) {
  Object &slot = frame->locals[name];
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
  if (target.kind != Expr::Kind::Subscript) {
    failHostOnly("cannot assign to an attribute");
    return false;
  }
  Object container = eval(target[0]);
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
  if (!stmt.value)
    return Flow::Next;
  Object value = eval(*stmt.value);
  if (inKernel() && !stmt.isConstexpr)
    value = materialize(value);
  for (const Expr *target : stmt.targets)
    assign(*target, value);
  return flowOf();
}

Evaluator::Flow Evaluator::execUpdate(const Stmt &stmt) {
  Object before = eval(*stmt.targets[0]);
  Object operand = eval(*stmt.value);
  frame->position = stmt.position;
  Object after = binary(stmt.op, before, operand);
  if (after && !inKernel() && (before.is(Kind::List) || before.is(Kind::Dict))) {
    before.mutableItems() = after.items();
    after = before;
  }
  return flowOf(assign(*stmt.targets[0], inKernel() ? materialize(after) : after));
}

Evaluator::Flow Evaluator::execReturn(Object value) {
  if (frame->inRuntimeLoop)
    fail("cannot return from inside a run-time loop; guard the rest of the loop with an 'if'");
  frame->result = inKernel() ? materialize(value) : std::move(value);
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

Evaluator::Flow Evaluator::execRaise(const Stmt &stmt) {
  StringRef exception = "AssertionError";
  Exprs details = stmt.extras;
  if (stmt.kind == Stmt::Kind::Assert) {
    Object condition = eval(*stmt.value);
    if (condition.isTensor()) {
      Object message = details.empty() ? Object::ofString("") : eval(*details[0]);
      frame->position = stmt.position;
      call(prelude("triton.language", "device_assert"), {{condition, message}});
      return flowOf();
    }
    if (truth(condition) || failure)
      return flowOf();
  } else if (stmt.value && stmt.value->kind == Expr::Kind::Call) {
    exception = (*stmt.value)[0].text;
    details = stmt.value->operands.drop_front();
  } else {
    exception = stmt.value ? stmt.value->text : "Exception";
  }
  std::string detail = details.empty() ? "" : format(absorb(eval(*details[0])), false);
  frame->position = stmt.position;
  if (frame->module->isPrelude() && !detail.empty())
    return reject(detail, exception);
  return reject(exception + (detail.empty() ? " is raised" : ": " + detail), exception);
}

Evaluator::Flow Evaluator::execIf(const Stmt &stmt) {
  Object condition = eval(*stmt.value);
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
    for (const Object &item : *items) {
      Flow flow = assign(*stmt.targets[0], item) ? execSuite(stmt.body) : Flow::Failed;

      if (flow != Flow::Next && flow != Flow::Continue)
        return flow == Flow::Break ? Flow::Next : flow;
    }
  }
  return execSuite(stmt.orElse);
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

/// Also runs `with`, of whose managers only `contextlib.suppress` has any effect.
Evaluator::Flow Evaluator::execTry(const Stmt &stmt) {
  if (inKernel())
    return reject("a kernel cannot contain 'try' or 'with'");
  Exprs suppressed;
  for (const Expr *manager : stmt.extras)
    if (manager->kind == Expr::Kind::Call && (*manager)[0].text == "suppress")
      suppressed = manager->operands.drop_front();
  if (!stmt.targets.empty())
    return rejectAsHostOnly("cannot evaluate a context manager");

  Flow flow = Flow::Next;
  {
    bool mayCatch = llvm::any_of(stmt.handlers, goesOn) || !suppressed.empty();
    llvm::SaveAndRestore inTry(frame->tryDepth, frame->tryDepth + (mayCatch ? 1 : 0));
    flow = execSuite(stmt.body);
  }
  StringRef exception = failure ? failure->exception : "";
  const auto *handler = llvm::find_if(
      stmt.handlers, [&](const Stmt *candidate) { return catches(candidate->value, exception); });
  if (flow == Flow::Next) {
    flow = execSuite(stmt.orElse);
  } else if (!exception.empty() && handler != stmt.handlers.end()) {
    Failure cause = takeFailure();
    cause.kind = Failure::Kind::HostOnly;
    for (const Expr *target : (*handler)->targets)
      assign(*target, Object::unknown(cause));
    flow = execSuite((*handler)->body);
  } else if (!exception.empty() &&
             llvm::any_of(suppressed, [&](const Expr *type) { return catches(type, exception); })) {
    takeFailure();
    flow = Flow::Next;
  }
  Flow last = failure ? Flow::Failed : execSuite(stmt.finally);
  return last == Flow::Next ? flow : last;
}

} // namespace nereid::frontend
