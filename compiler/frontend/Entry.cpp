#include "compiler/frontend/Entry.h"

#include "compiler/frontend/Limits.h"
#include "compiler/frontend/syntax/Literals.h"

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

/// An expression for a class that is the same as this record or enum.
std::string describeClass(const Class &type) {
  std::string fields;
  for (auto [index, field] : llvm::enumerate(type.fields))
    fields += quote(field) + (type.isEnum ? ": " + format(type.values[index]) : "") + ", ";
  std::string head = "(" + quote(type.name) + ", ";
  std::string tail = type.origin.empty() ? ")" : ", module=" + quote(type.origin) + ")";
  if (!type.isEnum)
    return (type.isTuple ? "collections.namedtuple" : "dataclasses.make_dataclass") + head + "[" +
           fields + "]" + tail;
  for (StringRef mixed : {"int", "str", "float"})
    if (type.derivesFrom(mixed) && !type.derivesFrom("ReprEnum"))
      tail = ", type=" + mixed.str() + tail;
  StringRef base = "Enum";
  for (StringRef other : {"Flag", "IntEnum", "StrEnum", "IntFlag"})
    base = type.derivesFrom(other) ? other : base;
  return "enum." + base.str() + head + "{" + fields + "}" + tail;
}

std::optional<SignatureEntry> entryAtDepth(Evaluator &evaluator, Module &module,
                                           const Object &value, unsigned depth) {
  if (depth > kMaxNesting || isStackLow() || !evaluator.charge(1))
    return std::nullopt;
  if (value.doubt() || value.order() != Object::Order::Known)
    return std::nullopt;
  const Class *type = value.memberOf() ? value.memberOf() : value.instanceOf();
  if (type && (type->module->isPrelude() || type->isAggregate))
    return std::nullopt;
  if (type) {
    std::optional<SignatureEntry> entry = entryAtDepth(
        evaluator, module,
        Object::ofTuple(value.memberOf() ? Objects{value.memberValue()} : value.items().vec()),
        depth + 1);
    if (entry)
      entry->elements.insert(entry->elements.begin(),
                             {SignatureEntry::ofFunction(kInstanceMark),
                              SignatureEntry::ofString(describeClass(*type))});
    return entry;
  }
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
  if (!value.isSequence())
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

Object findDotted(Evaluator &evaluator, Module &module, StringRef name) {
  auto [first, rest] = name.split('.');
  Object value = evaluator.findGlobal(module, first);
  if (!value) {
    std::vector<StringRef> known = decoratedNames(module);
    return evaluator.fail("there is no jit function named '" + name + "'" + suggest(name, known));
  }
  for (; !rest.empty(); rest = rest.split('.').second)
    value = evaluator.getAttribute(value, rest.split('.').first);
  return value;
}

/// A jit function, a member of an enum, or an instance of an aggregate.
Object findConstant(Evaluator &evaluator, Module &module, StringRef name) {
  Object value = findDotted(evaluator, module, name);
  if (value.instanceOf() && value.instanceOf()->isAggregate)
    return value;
  value.isConstexpr = evaluator.tensors() != nullptr;
  return !value || value.memberOf() ? value : findJitFunction(evaluator, module, name);
}

} // namespace

Object findJitFunction(Evaluator &evaluator, Module &module, StringRef name) {
  Object value = findDotted(evaluator, module, name);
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
    return findConstant(evaluator, entry.module ? entry.module->program().main() : module,
                        entry.text);
  case Tuple:
    break;
  default:
    return runtime(entry, path);
  }
  if (isStackLow())
    return evaluator.failLimit("the signature's tuples are nested too deeply");
  llvm::ArrayRef<SignatureEntry> elements = entry.elements;
  Object type;
  if (elements.size() >= 2 && elements[0].kind == Function && elements[0].text == kInstanceMark) {
    type = evaluator.evaluateText(elements[1].text);
    elements = elements.drop_front(2);
  }
  Objects items;
  for (const SignatureEntry &element : elements)
    items.push_back(valueOfEntry(evaluator, module, element,
                                 path + "." + std::to_string(items.size()), runtime));
  if (!type)
    return Object::ofTuple(std::move(items));
  Object instance = evaluator.call(type, {llvm::to_vector<4>(items)});
  instance.isConstexpr = instance.memberOf() && evaluator.tensors();
  return instance;
}

std::optional<SignatureEntry> entryOfValue(Evaluator &evaluator, Module &module,
                                           const Object &value) {
  return entryAtDepth(evaluator, module, value, 0);
}

} // namespace nereid::frontend
