#include "compiler/frontend/Entry.h"

#include "compiler/frontend/Limits.h"

using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

std::vector<StringRef> decoratedNames(const Module &module) {
  std::vector<StringRef> names;
  forEachStatement(module.tree->body, [&](const Stmt &stmt) {
    if (stmt.kind == Stmt::Kind::Def && !stmt.decorators.empty())
      names.push_back(stmt.name);
  });
  return names;
}

std::optional<SignatureEntry> entryAtDepth(Evaluator &evaluator, Module &module,
                                           const Object &value, unsigned depth) {
  if (depth > kMaxNesting || isStackLow() || !evaluator.charge(1))
    return std::nullopt;
  switch (value.kind()) {
  case Kind::None:
    return SignatureEntry::none();
  case Kind::Bool:
    return SignatureEntry::ofBool(value.integer() != 0);
  case Kind::Int:
    return SignatureEntry::ofInt(value.integer());
  case Kind::Float:
    return SignatureEntry::ofFloat(value.real());
  case Kind::String:
    return SignatureEntry::ofString(value.string());
  case Kind::DType:
    if (value.dtype().isPointer() || !value.items().empty())
      return std::nullopt;
    return SignatureEntry::ofDType(value.dtype().scalar);
  case Kind::Function: {
    StringRef name = value.function().definition->name;
    bool isVisible = evaluator.findGlobal(module, name).isIdentical(value);
    evaluator.takeFailure();
    return isVisible ? std::optional(SignatureEntry::ofFunction(name.str())) : std::nullopt;
  }
  default:
    break;
  }
  if (!value.isSequence() || value.instanceOf())
    return std::nullopt;
  std::vector<SignatureEntry> elements;
  for (const Object &item : value.items()) {
    std::optional<SignatureEntry> element = entryAtDepth(evaluator, module, item, depth + 1);
    if (!element)
      return std::nullopt;
    elements.push_back(std::move(*element));
  }
  return SignatureEntry::ofTuple(std::move(elements));
}

} // namespace

Object findJitFunction(Evaluator &evaluator, Module &module, StringRef name) {
  auto [first, rest] = name.split('.');
  Object value = evaluator.findGlobal(module, first);
  if (!value) {
    std::vector<StringRef> known = decoratedNames(module);
    return evaluator.fail("there is no jit function named '" + name + "'" + suggest(name, known));
  }
  for (; !rest.empty(); rest = rest.split('.').second)
    value = evaluator.getAttribute(value, rest.split('.').first);
  if (!value.is(Kind::Function))
    return evaluator.fail("'" + name + "' is not a jit function, but " + describe(value));
  const Function &function = value.function();
  if (function.mode != Mode::Host)
    return value;
  evaluator.setSite(*function.module, function.definition->position);
  return evaluator.fail("'" + name + "' is not a jit function; mark it '@triton.jit'");
}

Object
valueOfEntry(Evaluator &evaluator, Module &module, const SignatureEntry &entry,
             const std::string &path,
             llvm::function_ref<Object(const SignatureEntry &, const std::string &)> runtime) {
  using enum SignatureEntry::Kind;
  switch (entry.kind) {
  case None:
    return Object::none();
  case Bool:
    return Object::ofBool(entry.integer != 0);
  case Int:
    return Object::ofInt(entry.integer);
  case Float:
    return Object::ofFloat(entry.real);
  case String:
    return Object::ofString(entry.text);
  case DType:
    return Object::ofDType(entry.type);
  case Function:
    return findJitFunction(evaluator, entry.module ? entry.module->program().main() : module,
                           entry.text);
  case Tuple:
    break;
  default:
    return runtime(entry, path);
  }
  if (isStackLow())
    return evaluator.failLimit("the signature's tuples are nested too deeply");
  Objects items;
  for (const SignatureEntry &element : entry.elements)
    items.push_back(valueOfEntry(evaluator, module, element,
                                 path + "." + std::to_string(items.size()), runtime));
  return Object::ofTuple(std::move(items));
}

std::optional<SignatureEntry> entryOfValue(Evaluator &evaluator, Module &module,
                                           const Object &value) {
  return entryAtDepth(evaluator, module, value, 0);
}

} // namespace nereid::frontend
