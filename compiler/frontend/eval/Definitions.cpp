// Functions and decorators.
#include "compiler/frontend/builtins/Native.h"

using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

bool isBuiltIn(const Object &value) {
  return value.is(Kind::Function) && value.function().module->isPrelude();
}

bool isJit(const Object &value) {
  return value.is(Kind::Function) && value.function().mode == Mode::Kernel;
}

/// The built-in decorator that a project's own stands for, by its name and arguments; or empty.
StringRef modelOf(const Expr &decorator) {
  StringRef name = lastNameOf(decorator);
  if (decorator.kind != Expr::Kind::Call)
    return "";
  bool takesConfigs = llvm::any_of(decorator.operands, [](const Expr *argument) {
    return argument->kind == Expr::Kind::Keyword && argument->text == "configs";
  });
  if (name == "autotune" || (takesConfigs && name.contains_insensitive("tune")))
    return "autotune";
  return name == "heuristics" ? name : "";
}

} // namespace

/// Host code shares its variables with the functions that it defines. Other code gives them copies.
std::shared_ptr<const Variables> Evaluator::capture(Suite body) {
  if (!frame->function && frame->comprehended.empty())
    return nullptr;
  auto captured = std::make_shared<Variables>();
  auto share = [&](StringRef name) {
    Object &slot = frame->locals[name];
    if (frame->mode == Mode::Host && !slot.is(Kind::Cell))
      slot = Object::ofCell(slot);
    if (slot)
      (*captured)[name] = slot;
  };
  llvm::for_each(frame->comprehended, share);
  if (frame->function && !frame->isClassBody && frame->mode != Mode::Host) {
    captured->insert_range(frame->locals);
  } else if (frame->function && !frame->isClassBody) {
    llvm::DenseSet<StringRef> own;
    for (const Parameter &parameter : frame->function->definition->parameters)
      own.insert(parameter.name);
    forEachWrittenName(frame->function->definition->body,
                       [&](StringRef name) { own.insert(name); });
    charge(own.size());
    forEachExpression(body, [&](const Expr &expr) {
      if (expr.kind == Expr::Kind::Name && own.contains(expr.text) &&
          !llvm::is_contained(frame->declaredGlobal, expr.text))
        share(expr.text);
    });
  }
  if (frame->function && frame->function->captured)
    captured->insert_range(*frame->function->captured);
  charge(captured->size());
  return captured;
}

Object Evaluator::makeFunction(const FunctionDef &definition) {
  Function function{&definition, frame->module};
  function.mode = frame->module->isPrelude() ? Mode::Library : frame->mode;
  for (const Parameter &parameter : definition.parameters) {
    Object value = parameter.defaultValue ? eval(*parameter.defaultValue) : Object();
    if (failure && failure->kind != Failure::Kind::Limit && frame->mode == Mode::Host &&
        parameter.defaultValue)
      value = skip(*parameter.defaultValue);
    function.defaults.push_back(value);
    // Triton hands its builder only to builtins, which a library may define for itself.
    if (parameter.name == "_builder" || parameter.name == "_semantic")
      function.mode = Mode::Library;
  }
  function.captured = capture(definition.body);
  return failure ? Object() : Object::ofFunction(std::move(function));
}

/// A decorator is run like any other function. If it cannot be, or if it hides a jit function
/// behind host code, the result is unknown.
Object Evaluator::decorate(const Object &function, const Expr &decorator) {
  // Inductor's decorators only choose what its caller passes: the block sizes and the grid.
  if (Object root =
          frame->globals ? frame->globals->globals.lookup(rootOf(decorator).text) : Object();
      isJit(function) && root.is(Kind::Import) && root.import().path.starts_with("torch._inductor"))
    return function;

  bool isCall = decorator.kind == Expr::Kind::Call;
  StringRef applied;
  auto apply = [&](Object wrapper) {
    applied = isBuiltIn(wrapper) ? wrapper.function().definition->name : "";
    if (Arguments arguments;
        isCall && wrapper && evalArguments(decorator.operands.drop_front(), arguments))
      wrapper = call(wrapper, std::move(arguments));
    frame->position = decorator.position;
    return call(wrapper, {{function}});
  };
  auto isFatal = [&] { return failure && failure->kind == Failure::Kind::Limit; };
  auto works = [&](const Object &result) { return result && (!isJit(function) || isJit(result)); };

  Object result = apply(eval(isCall ? decorator[0] : decorator));
  if (StringRef model = modelOf(decorator);
      !works(result) && !isFatal() && isJit(function) && applied.empty() && !model.empty()) {
    takeFailure();
    result = apply(prelude("triton", model));
  }
  if (works(result) || isFatal())
    return result;
  // A kernel can still be compiled with explicit values when its tuning cannot be evaluated.
  if (isJit(function) && (applied == "autotune" || applied == "heuristics")) {
    Function kept = function.function();
    kept.decorations.emplace_back(applied, skip(decorator));
    return Object::ofFunction(std::move(kept));
  }
  std::vector<Diagnostic> reasons = takeFailure().diagnostics;
  std::string name = lastNameOf(decorator).str();
  std::string advice = rootOf(decorator).text != name || !isJit(function)
                           ? ""
                           : "; if the kernel can do without it, pass -D '" + name + "=" +
                                 (isCall ? "lambda *_, **__: " : "") + "lambda f: f'";
  // A define can stand in for a host function, but not for a kernel.
  raise(isJit(function) ? Failure::Kind::Error : Failure::Kind::HostOnly,
        "only running Python could tell what the decorator '" + name + "' does to '" +
            format(function) + "'" + advice);
  llvm::append_range(failure->diagnostics, reasons);
  Failure cause = skip(decorator).failure();
  cause.candidates.push_back(function);
  return Object::unknown(std::move(cause));
}

Evaluator::Flow Evaluator::execDef(const Stmt &stmt) {
  if (inKernel())
    return reject("a kernel cannot define a function; move it out and mark it '@triton.jit'");
  Object function = makeFunction(*stmt.function);
  for (const Expr *decorator : llvm::reverse(stmt.decorators)) {
    StringRef name = lastNameOf(*decorator);
    if (!function || function.is(Kind::Unknown) ||
        llvm::is_contained({"property", "staticmethod", "classmethod"}, name))
      continue;
    if (!frame->module->isPrelude() || name != "native") {
      function = decorate(function, *decorator);
      continue;
    }
    Function native = function.function();
    native.native = findNative(stmt.name);
    function = native.native ? Object::ofFunction(std::move(native))
                             : fail("the builtin '" + stmt.name + "' has no implementation");
  }
  if (!failure)
    setVariable(stmt.name, function);
  return flowOf();
}

} // namespace nereid::frontend
