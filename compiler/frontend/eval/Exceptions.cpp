// `raise`, `assert`, `try` and `with`. An exception is a failure that has the name of its class.
#include "compiler/frontend/eval/Evaluator.h"

#include <llvm/Support/SaveAndRestore.h>

using llvm::StringRef;

namespace nereid::frontend {
namespace {

/// The base of one of Python's exceptions; empty for any other name.
StringRef baseOf(StringRef exception) {
  constexpr std::pair<StringRef, StringRef> kBases[] = {
      {"ArithmeticError", "Exception"}, {"AssertionError", "Exception"},
      {"AttributeError", "Exception"},  {"Exception", "BaseException"},
      {"FileNotFoundError", "OSError"}, {"ImportError", "Exception"},
      {"IndexError", "LookupError"},    {"KeyError", "LookupError"},
      {"LookupError", "Exception"},     {"ModuleNotFoundError", "ImportError"},
      {"NameError", "Exception"},       {"NotImplementedError", "RuntimeError"},
      {"OSError", "Exception"},         {"OverflowError", "ArithmeticError"},
      {"RuntimeError", "Exception"},    {"TypeError", "Exception"},
      {"ValueError", "Exception"},      {"ZeroDivisionError", "ArithmeticError"}};
  for (auto [name, base] : kBases)
    if (name == exception)
      return base;
  return "";
}

/// A handler that only raises again chooses nothing, so its `try` is taken to succeed.
bool goesOn(const Stmt *handler) { return handler->body.back()->kind != Stmt::Kind::Raise; }

bool catchesAll(const Expr *types) {
  return !types || types->text == "Exception" || types->text == "BaseException";
}

/// Whether any exception makes a `try` return `result`, and do nothing else.
bool fallsBackOn(const Stmt &stmt, const Object &result) {
  if (stmt.handlers.empty() || !catchesAll(stmt.handlers[0]->value) ||
      !result.is(Object::Kind::Bool))
    return false;
  const Stmt &first = *stmt.handlers[0]->body.front();
  return first.kind == Stmt::Kind::Return && first.value && first.value->kind == Expr::Kind::Bool &&
         (first.value->integer != 0) == (result.real() != 0);
}

} // namespace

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
    exception = lastNameOf(*stmt.value);
    details = stmt.value->operands.drop_front();
  } else {
    exception = stmt.value ? stmt.value->text : "an exception";
  }
  Object message = details.empty() ? Object::ofString("") : eval(*details[0]);
  if (failure && failure->kind == Failure::Kind::HostOnly)
    takeFailure();
  std::string detail = message ? format(message, false) : "";
  frame->position = stmt.position;
  if (frame->module->isPrelude() && !detail.empty())
    return reject(detail, exception);
  return reject(exception + (detail.empty() ? " is raised" : ": " + detail), exception);
}

bool Evaluator::catches(const Expr *types) {
  if (!failure || failure->exception.empty())
    return false;
  if (types && types->kind == Expr::Kind::Tuple)
    return llvm::any_of(types->operands, [&](const Expr *type) { return catches(type); });
  if (catchesAll(types))
    return true;
  for (StringRef name = failure->exception; !name.empty(); name = baseOf(name))
    if (name == types->text)
      return true;
  if (baseOf(failure->exception).empty() || baseOf(types->text).empty())
    *failure = {Failure::Kind::HostOnly, "", std::move(failure->diagnostics)};
  return false;
}

Evaluator::Flow Evaluator::execGuarded(const Stmt &stmt, bool mayCatch) {
  if (!mayCatch)
    return execSuite(stmt.body);
  llvm::SaveAndRestore inTry(frame->tryDepth, frame->tryDepth + 1);
  llvm::SaveAndRestore outer(mayHaveRaised, Object());
  Flow flow = execSuite(stmt.body);
  if (!mayHaveRaised || (failure && failure->kind == Failure::Kind::Limit))
    return flow;
  if (failure)
    takeFailure();
  checkKnown(mayHaveRaised);
  if (flow == Flow::Return && fallsBackOn(stmt, frame->result))
    skip(stmt);
  return failure ? Flow::Failed : flow;
}

Evaluator::Flow Evaluator::execTry(const Stmt &stmt) {
  Flow flow = execGuarded(stmt, llvm::any_of(stmt.handlers, goesOn));
  const auto *handler = llvm::find_if(
      stmt.handlers, [&](const Stmt *candidate) { return catches(candidate->value); });
  if (flow == Flow::Next) {
    flow = execSuite(stmt.orElse);
  } else if (handler != stmt.handlers.end()) {
    Failure cause = takeFailure();
    cause.kind = Failure::Kind::HostOnly;
    for (const Expr *target : (*handler)->targets)
      assign(*target, Object::unknown(cause));
    flow = execSuite((*handler)->body);
  }
  if (failure && failure->exception.empty())
    return Flow::Failed;
  std::optional<Failure> pending = std::exchange(failure, std::nullopt);
  if (Flow last = execSuite(stmt.finally); last != Flow::Next)
    return last;
  failure = std::move(pending);
  return flow;
}

/// Of the managers only `contextlib.suppress` is run. What any other could change is unknown.
Evaluator::Flow Evaluator::execWith(const Stmt &stmt) {
  if (!stmt.targets.empty())
    return rejectAsHostOnly("cannot evaluate a context manager");
  llvm::SmallVector<const Expr *> suppressed;
  for (const Expr *manager : stmt.extras) {
    if (manager->kind == Expr::Kind::Call && lastNameOf(*manager) == "suppress") {
      llvm::append_range(suppressed, manager->operands.drop_front());
      continue;
    }
    failHostOnly("cannot evaluate a context manager");
    skip(*manager);
  }
  Flow flow = execGuarded(stmt, !suppressed.empty());
  if (llvm::none_of(suppressed, [&](const Expr *type) { return catches(type); }))
    return flow;
  takeFailure();
  return Flow::Next;
}

} // namespace nereid::frontend
