// Functions, decorators and classes.
#include "compiler/frontend/builtins/Native.h"

#include <llvm/Support/SaveAndRestore.h>

using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

/// The last name in `a.b.name` or `a.b.name(...)`.
StringRef lastNameOf(const Expr &expr) {
  return (expr.kind == Expr::Kind::Call ? expr[0] : expr).text;
}

bool mentions(Exprs exprs, std::initializer_list<StringRef> names) {
  return llvm::any_of(
      exprs, [&](const Expr *expr) { return llvm::is_contained(names, lastNameOf(*expr)); });
}

bool isBuiltIn(const Object &value) {
  return value.is(Kind::Function) && value.function().module->isPrelude();
}

} // namespace

Object Evaluator::makeFunction(const FunctionDef &definition) {
  Function function{&definition, frame->module};
  function.mode = frame->module->isPrelude() ? Mode::Library : frame->mode;
  for (const Parameter &parameter : definition.parameters) {
    Object value = parameter.defaultValue ? eval(*parameter.defaultValue) : Object();
    if (failure && failure->kind != Failure::Kind::Limit && frame->mode == Mode::Host)
      value = Object::unknown(takeFailure());
    function.defaults.push_back(value);
    // Triton hands its builder only to builtins, which a library may define for itself.
    if (parameter.name == "_builder" || parameter.name == "_semantic")
      function.mode = Mode::Library;
  }
  if (frame->function) {
    auto captured = std::make_shared<Variables>(frame->locals);
    if (frame->function->captured)
      captured->insert_range(*frame->function->captured);
    charge(captured->size());
    function.captured = std::move(captured);
  } else if (definition.name == "<lambda>" && !frame->locals.empty()) {
    function.captured = std::make_shared<Variables>(frame->locals);
    charge(frame->locals.size());
  }
  return failure ? Object() : Object::ofFunction(std::move(function));
}

/// A project's own wrapper around a jit function is launch machinery, and is passed over unless it
/// takes `configs` as `triton.autotune` does. So is any decorator that only Python could run.
Object Evaluator::decorate(const Object &function, const Expr &decorator) {
  bool isCall = decorator.kind == Expr::Kind::Call;
  bool isJit = function.function().mode == Mode::Kernel;
  Exprs given = isCall ? decorator.operands.drop_front() : Exprs();
  Object wrapper = eval(isCall ? decorator[0] : decorator);
  if (isJit && !isBuiltIn(wrapper)) {
    if (failure && failure->kind != Failure::Kind::Limit)
      takeFailure();
    auto isConfigs = [](const Expr *e) {
      return e->kind == Expr::Kind::Keyword && e->text == "configs";
    };
    StringRef name = lastNameOf(decorator);
    if (llvm::none_of(given, isConfigs) && name != "autotune" && name != "heuristics")
      return function;
    wrapper = prelude("triton", name == "heuristics" ? name : "autotune");
  }
  bool isTuning = isJit && isBuiltIn(wrapper) && isCall;
  StringRef name = isTuning ? wrapper.function().definition->name : "";

  if (Arguments arguments; isCall && wrapper && evalArguments(given, arguments, isJit))
    wrapper = call(wrapper, std::move(arguments));
  Object result = call(wrapper, {{function}});
  if (!failure && result.is(Kind::Function))
    return result;
  if (failure && failure->kind == Failure::Kind::Limit)
    return {};
  // A kernel can still be compiled with explicit values when its tuning cannot be evaluated.
  Function kept = function.function();
  if (Failure cause = takeFailure(); isTuning)
    kept.decorations.emplace_back(name, Object::unknown(std::move(cause)));
  else if (lastNameOf(decorator) == "jit")
    return Object::unknown(std::move(cause));
  return Object::ofFunction(std::move(kept));
}

Evaluator::Flow Evaluator::execDef(const Stmt &stmt) {
  if (inKernel())
    return reject("a kernel cannot define a function; move it out and mark it '@triton.jit'");
  Object function = makeFunction(*stmt.function);
  for (const Expr *decorator : llvm::reverse(stmt.decorators)) {
    if (!function.is(Kind::Function) ||
        mentions(decorator, {"property", "staticmethod", "classmethod"}))
      continue;
    if (!frame->module->isPrelude() || lastNameOf(*decorator) != "native") {
      function = decorate(function, *decorator);
      continue;
    }
    Function native = function.function();
    native.native = findNative(stmt.name);
    function = native.native ? Object::ofFunction(std::move(native))
                             : fail("the builtin '" + stmt.name + "' has no implementation");
  }
  setVariable(stmt.name, function);
  return flowOf();
}

/// A class is a namespace. Only a record, whose instances are tuples, can be called.
Evaluator::Flow Evaluator::execClass(const Stmt &stmt) {
  if (inKernel())
    return reject("a kernel cannot define a class");
  Frame body{.module = frame->module, .function = frame->function, .caller = frame->caller};
  if (frame->function)
    body.locals = frame->locals;
  {
    llvm::SaveAndRestore inFrame(frame, &body);
    if (execSuite(stmt.body) == Flow::Failed)
      return Flow::Failed;
  }
  Class type{stmt.name, frame->module};
  forEachWrittenName(
      stmt.body, [&](StringRef name, bool) { type.attributes[name] = body.locals.lookup(name); });
  type.isRecord = (mentions(stmt.extras, {"NamedTuple"}) ||
                   (stmt.extras.empty() && mentions(stmt.decorators, {"dataclass"}))) &&
                  !type.attributes.contains("__post_init__") &&
                  !type.attributes.contains("__init__");
  type.isEnum = mentions(stmt.extras, {"Enum", "IntEnum", "StrEnum"});
  for (const Stmt *member : stmt.body) {
    if (type.isRecord && member->kind == Stmt::Kind::Declare)
      type.fields.push_back(member->targets[0]->text);
    if (mentions(member->decorators, {"property"}))
      type.properties.push_back(member->name);
    if (mentions(member->decorators, {"classmethod"}))
      type.classMethods.push_back(member->name);
  }
  setVariable(stmt.name, Object::ofClass(std::move(type)));
  return Flow::Next;
}

} // namespace nereid::frontend
