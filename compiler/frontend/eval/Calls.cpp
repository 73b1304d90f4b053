// Calls. Every call is inlined.
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/builtins/Native.h"

#include <llvm/Support/SaveAndRestore.h>

using llvm::StringRef;
using llvm::Twine;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

/// Triton passes these to a builtin by itself. Nothing here needs them.
bool isImplicit(StringRef parameter) {
  return parameter == "_semantic" || parameter == "_generator" || parameter == "_builder";
}

bool isConstexprFunction(const Function &function) {
  return llvm::is_contained(llvm::make_first_range(function.decorations), "constexpr_function");
}

} // namespace

Object Evaluator::evalCall(const Expr &expr) {
  Object callee = eval(expr[0]);
  Arguments arguments;
  if (!callee || !evalArguments(expr.operands.drop_front(), arguments))
    return {};
  frame->position = expr.position;
  Object result = call(callee, std::move(arguments));
  return inKernel() && result.is(Kind::List) ? freeze(result) : result;
}

/// Host code may pass a value that is unknown: only a callee that reads it fails.
bool Evaluator::evalArguments(Exprs exprs, Arguments &arguments) {
  for (const Expr *expr : exprs) {
    if (expr->kind == Expr::Kind::Keyword) {
      arguments.keywords.emplace_back(expr->text, evalOrSkip((*expr)[0]));
    } else if (expr->kind == Expr::Kind::Starred) {
      llvm::append_range(arguments.positional, iterate(eval((*expr)[0])).value_or(Objects()));
    } else if (expr->kind != Expr::Kind::DoubleStarred) {
      arguments.positional.push_back(evalOrSkip(*expr));
    } else if (Object dict = eval((*expr)[0]); dict.is(Kind::Dict)) {
      for (size_t index = 0; index < dict.items().size(); index += 2)
        arguments.keywords.emplace_back(format(dict[index], false), dict[index + 1]);
    } else {
      fail("'**' needs a dict, but this is " + describe(dict), "TypeError");
    }
    if (failure)
      return false;
  }
  return true;
}

Object Evaluator::call(const Object &callee, Arguments arguments) {
  Deeper deeper(*this);
  if (!deeper)
    return {};
  if (callee.is(Kind::Method)) {
    arguments.positional.insert(arguments.positional.begin(), callee[1]);
    return call(callee[0], std::move(arguments));
  }
  if (callee.is(Kind::Class))
    return instantiate(callee, std::move(arguments));
  if (isAggregate(callee) && callee.instanceOf()->attributes.contains("__call__"))
    return call(getAttribute(callee, "__call__"), std::move(arguments));
  if (callee.is(Kind::Unknown))
    return failUnknown(callee);
  if (!callee.is(Kind::Function))
    return fail(describe(callee) + " cannot be called", "TypeError");
  std::optional<Objects> bound = bind(callee.function(), std::move(arguments));
  return bound ? invoke(callee.function(), *bound) : Object();
}

std::optional<Objects> Evaluator::bind(const Function &function, Arguments arguments) {
  llvm::ArrayRef<Parameter> parameters = function.definition->parameters;
  auto refuse = [&](const Twine &problem) {
    // The prelude's models of Python's functions lack some of their parameters.
    bool isModel = function.module && function.module->isPrelude() && !builder;
    raise(isModel ? Failure::Kind::HostOnly : Failure::Kind::Error,
          "'" + function.definition->name + "' " + problem, isModel ? "" : "TypeError");
    return std::nullopt;
  };
  Objects bound(parameters.size());
  llvm::ArrayRef<Object> rest = arguments.positional;
  Object extraKeywords;
  for (auto [parameter, value] : llvm::zip(parameters, bound)) {
    if (parameter.kind == Parameter::Kind::Positional && !rest.empty())
      value = rest.consume_front();
    else if (parameter.kind == Parameter::Kind::Rest)
      value = Object::ofTuple(std::exchange(rest, {}));
    else if (parameter.kind == Parameter::Kind::KeywordRest)
      value = extraKeywords = Object::ofItems(Kind::Dict, {});
  }
  if (!rest.empty())
    return refuse("takes at most " + Twine(arguments.positional.size() - rest.size()) +
                  " positional arguments, but got " + Twine(arguments.positional.size()));
  if (!charge(parameters.size() * arguments.keywords.size() / sizeof(Object)))
    return std::nullopt;

  for (auto &[name, value] : arguments.keywords) {
    const Parameter *match = llvm::find_if(parameters, [&](const Parameter &parameter) {
      return parameter.name == name && parameter.kind <= Parameter::Kind::KeywordOnly;
    });
    if (match == parameters.end() && builder && isImplicit(name))
      continue;
    if (match == parameters.end() && extraKeywords)
      setItem(extraKeywords, Object::ofString(name), value);
    else if (match == parameters.end())
      return refuse("has no parameter '" + name + "'" +
                    suggest(name, llvm::map_to_vector(parameters, std::mem_fn(&Parameter::name))));
    else if (std::exchange(bound[match - parameters.begin()], value))
      return refuse("gets two values for '" + name + "'");
  }
  for (auto [parameter, value, fallback] : llvm::zip(parameters, bound, function.defaults)) {
    if (!value && !fallback && builder && isImplicit(parameter.name))
      value = Object::none();
    if (!value && !fallback)
      return refuse("needs an argument for '" + parameter.name + "'");
    if (!value)
      value = function.mode == Mode::Host ? fallback : handOver(fallback);
  }
  return failure ? std::nullopt : std::optional(std::move(bound));
}

Object Evaluator::invoke(const Function &function, const Objects &arguments) {
  const FunctionDef &definition = *function.definition;
  if (function.native)
    return Call(*this, function, arguments).run();
  if (definition.isCoroutine)
    return failHostOnly("cannot evaluate '" + definition.name + "', which is a generator or async");
  if (function.mode == Mode::Kernel && !builder)
    return fail("'" + definition.name + "' is a jit function, which only a kernel can call");
  HostLock lock;
  Mode mode = function.mode;
  if (mode == Mode::Host) {
    lock = lockHost();
    bool isGivenTensor =
        builder && llvm::any_of(arguments, [&](const Object &value) { return holdsTensor(value); });
    // Triton calls an aggregate's methods and a constexpr function on whatever a kernel has.
    if (builder && !function.memo &&
        ((!arguments.empty() && isAggregate(arguments[0])) ||
         (isGivenTensor && isConstexprFunction(function))))
      mode = Mode::Library;
    else if (isGivenTensor)
      return fail("'" + definition.name + "' is given a run-time value, so it needs '@triton.jit'");
  }
  llvm::SaveAndRestore deeper(callDepth, callDepth + 1);
  if (callDepth > kMaxCallDepth)
    return failLimit("calls are nested more deeply than the limit of " + Twine(kMaxCallDepth));

  Frame callee{.mode = mode,
               .module = function.module,
               .function = &function,
               .caller = frame,
               .position = definition.position,
               .arguments = arguments,
               .tryDepth = builder ? 0 : frame->tryDepth};
  callee.locals.reserve(arguments.size());
  for (auto [parameter, value] : llvm::zip(definition.parameters, arguments)) {
    Object &local = callee.locals[parameter.name] = value;
    // Triton wraps a kernel's constants in `tl.constexpr`, and unwraps them for host code.
    if (builder && value.memberOf())
      local.isConstexpr = mode == Mode::Kernel;
    else if (mode == Mode::Host && !inHostCode())
      local.isConstexpr = false;
  }
  Object key = function.memo ? Object::ofTuple(arguments) : Object();
  if (std::optional<size_t> known = key ? find(function.memo, key) : std::nullopt) {
    callee.result = function.memo[*known + 1];
  } else {
    llvm::SaveAndRestore inFrame(frame, &callee);
    llvm::SaveAndRestore tensors(builder, mode == Mode::Host ? nullptr : builder);
    execSuite(definition.body, /*endsFunction=*/true);
    if (key)
      setItem(function.memo, key, callee.result);
  }
  if (failure)
    return {};
  return function.mode == Mode::Host && builder ? freeze(callee.result) : callee.result;
}

Mode Evaluator::userMode() const {
  const Frame *own = frame;
  while (own && own->module && own->module->isPrelude())
    own = own->caller;
  return own ? own->mode : Mode::Library;
}

} // namespace nereid::frontend
