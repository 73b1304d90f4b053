#include "compiler/frontend/eval/Object.h"

#include "compiler/frontend/Limits.h"
#include "compiler/frontend/eval/Program.h"
#include "compiler/frontend/eval/Tracer.h"
#include "compiler/frontend/syntax/Literals.h"

#include <atomic>

namespace nereid::frontend {

namespace {
std::atomic<uint64_t> sequencesMade;
} // namespace

struct Sequence {
  Objects items;
  std::shared_ptr<const Class> type;
  Object::Order order = Object::Order::Known;
  Object doubt;
  Object::Lazy lazy = Object::Lazy::No;
  uint64_t birth = sequencesMade++;
};

namespace {

using Kind = Object::Kind;

using Grave = std::pair<void *, void (*)(void *)>;
thread_local std::vector<Grave> *waiting = nullptr;

/// A loop can chain values to any depth, so one that dies inside another waits its turn instead of
/// deepening the stack.
template <class T>
void destroyInTurn(T *payload) {
  if (waiting) {
    waiting->emplace_back(payload, [](void *dead) { delete static_cast<T *>(dead); });
    return;
  }
  std::vector<Grave> graves;
  waiting = &graves;
  delete payload;
  while (!graves.empty()) {
    auto [dead, destroy] = graves.back();
    graves.pop_back();
    destroy(dead);
  }
  waiting = nullptr;
}

template <class T>
std::shared_ptr<void> share(T value) {
  return std::shared_ptr<T>(new T(std::move(value)), destroyInTurn<T>);
}

bool inherits(const Class &type, const Class &ancestor) {
  return llvm::any_of(type.bases, [&](const Object &base) {
    return base.is(Kind::Class) &&
           (base.asClass().get() == &ancestor || inherits(*base.asClass(), ancestor));
  });
}

constexpr size_t kLongestText = 400;

/// Python takes double quotes where they save an escape.
std::string quoteAsPython(std::string text) {
  if (!llvm::is_contained(text, '\'') || llvm::is_contained(text, '"'))
    return quote(text);
  std::ranges::replace(text, '\'', '"');
  text = quote(text);
  std::ranges::replace(text, '"', '\'');
  text.front() = text.back() = '"';
  return text;
}

void append(const Object &object, std::string &out);

void appendItems(const Object &object, llvm::StringRef brackets, std::string &out) {
  out += brackets[0];
  for (auto [index, item] : llvm::enumerate(object.items())) {
    if (index > 0)
      out += object.is(Kind::Dict) && index % 2 == 1 ? ": " : ", ";
    if (out.size() > kLongestText || isStackLow()) {
      out += "...";
      break;
    }
    if (const Class *type = object.instanceOf())
      out += type->fields[index].str() + "=";
    append(item, out);
  }
  bool isSingle = object.is(Kind::Tuple) && !object.instanceOf() && object.items().size() == 1;
  out += isSingle ? ",)" : brackets.drop_front();
}

void append(const Object &object, std::string &out) {
  if (const Class *type = object.memberOf()) {
    out += "<" + type->name.str() + "." + object.memberName().string() + ": ";
    append(object.memberValue(), out);
    out += ">";
    return;
  }
  switch (object.kind()) {
  case Kind::None:
    out += "None";
    return;
  case Kind::Bool:
  case Kind::Int:
  case Kind::Float:
    out += object.literal().str();
    return;
  case Kind::String:
    out += quoteAsPython(object.string().substr(0, kLongestText));
    return;
  case Kind::DType:
    out += object.dtype().str();
    if (!object.items().empty())
      appendItems(object, "[]", out);
    return;
  case Kind::Tensor:
    out += object.tensor().str();
    return;
  case Kind::Tuple:
    out += object.instanceOf() ? object.instanceOf()->name : "";
    return appendItems(object, "()", out);
  case Kind::List:
    return appendItems(object, object.order() == Object::Order::Set ? "{}" : "[]", out);
  case Kind::Dict:
    return appendItems(object, "{}", out);
  case Kind::Function:
    out += object.function().definition->name;
    return;
  case Kind::Class:
    out += object.asClass()->name;
    return;
  case Kind::Symbol:
    out += object.symbol().spell();
    return;
  case Kind::Module:
    out += object.module().name;
    return;
  default:
    out += "<" + typeNameOf(object).str() + ">";
  }
}

} // namespace

Object Object::ofBool(bool value) {
  Object object(Kind::Bool);
  object.whole = value;
  return object;
}

Object Object::ofInt(WideInt value) {
  Object object(Kind::Int);
  object.whole = value;
  return object;
}

Object Object::ofFloat(double value) {
  Object object(Kind::Float);
  object.fraction = value;
  return object;
}

Object Object::ofString(std::string value) {
  return Object(Kind::String, std::make_shared<std::string>(std::move(value)));
}

Object Object::ofDType(DType type, ShapeRef shape) {
  Object object(Kind::DType, shape.empty() ? nullptr : ofShape(shape).payload);
  object.type = type;
  return object;
}

Object Object::ofItems(Kind kind, Objects items, std::shared_ptr<const Class> type) {
  if (!llvm::all_of(items, [](const Object &item) { return static_cast<bool>(item); }))
    return {};
  return Object(kind, share(Sequence{std::move(items), std::move(type)}));
}

Object Object::ofShape(ShapeRef shape) {
  Objects sides;
  for (int64_t side : shape)
    sides.push_back(ofInt(side));
  return ofTuple(std::move(sides));
}

Object Object::ofFunction(Function function) {
  return Object(Kind::Function, share(std::move(function)));
}

Object Object::ofClass(Class type) { return Object(Kind::Class, share(std::move(type))); }

Object Object::ofClass(std::shared_ptr<const Class> type) {
  return Object(Kind::Class, std::const_pointer_cast<Class>(std::move(type)));
}

Object Object::ofModule(Module &module) {
  Object object(Kind::Module);
  object.address = &module;
  return object;
}

Object Object::ofMember(std::shared_ptr<const Class> type, std::optional<size_t> index,
                        const Object &value) {
  bool isMixed = type->derivesFrom("int") || type->derivesFrom("str") || type->derivesFrom("float");
  Object object = isMixed ? value : Object(Kind::Member);
  object.member = true;
  object.isConstexpr = false;
  object.payload =
      share(Sequence{{ofString(index ? type->fields[*index].str() : ""), value}, std::move(type)});
  return object;
}

Object Object::ofCell(Object value) { return Object(Kind::Cell, share(std::move(value))); }

Object Object::ofImport(Import import) {
  return Object(Kind::Import, std::make_shared<Import>(import));
}

Object Object::ofSymbol(Symbol symbol) { return Object(Kind::Symbol, share(std::move(symbol))); }

Object Object::unknown(Failure failure) { return Object(Kind::Unknown, share(std::move(failure))); }

Literal Object::literal() const {
  if (is(Kind::Float))
    return Literal::ofFloat(fraction);
  return {is(Kind::Bool) ? Literal::Kind::Bool : Literal::Kind::Int, whole};
}

Tensor Object::tensor() const {
  return isTensor() ? Tensor{mlir::Value::getFromOpaquePointer(address), type} : Tensor{};
}

llvm::ArrayRef<Object> Object::items() const {
  if (hasItems() || (is(Kind::DType) && payload))
    return as<Sequence>().items;
  return {};
}

Objects &Object::mutableItems() const { return as<Sequence>().items; }

const Class *Object::instanceOf() const {
  return is(Kind::Tuple) ? as<Sequence>().type.get() : nullptr;
}

const Class *Object::memberOf() const { return member ? as<Sequence>().type.get() : nullptr; }
std::shared_ptr<const Class> Object::classOf() const { return as<Sequence>().type; }
const Object &Object::memberName() const { return as<Sequence>().items[0]; }
const Object &Object::memberValue() const { return as<Sequence>().items[1]; }

Object::Order Object::order() const { return hasItems() ? as<Sequence>().order : Order::Known; }
void Object::setOrder(Order order) const { as<Sequence>().order = order; }

Object::Lazy Object::lazy() const { return is(Kind::List) ? as<Sequence>().lazy : Lazy::No; }
void Object::setLazy(Lazy lazy) const { as<Sequence>().lazy = lazy; }

uint64_t Object::now() { return sequencesMade; }
bool Object::isMadeSince(uint64_t time) const {
  return isMutable() && as<Sequence>().birth >= time;
}

bool Object::isMutable() const {
  return is(Kind::List) || is(Kind::Dict) || (instanceOf() && !instanceOf()->isTuple);
}

Object Object::doubt() const {
  return is(Kind::Unknown) ? *this : hasItems() ? as<Sequence>().doubt : Object();
}

void Object::forget(const Object &unknown) const {
  // What it held can still be reached through it, and changed.
  Failure cause = unknown.failure();
  cause.candidates = items();
  auto &sequence = as<Sequence>();
  sequence.doubt = Object::unknown(std::move(cause));
  sequence.items.assign(instanceOf() ? sequence.items.size() : 2, sequence.doubt);
}

Object Object::withItems(Objects items) const {
  Object object = ofItems(tag, std::move(items), as<Sequence>().type);
  if (object)
    object.setOrder(order());
  object.isConstexpr = isConstexpr;
  return object;
}

std::shared_ptr<const Class> Object::asClass() const {
  return std::static_pointer_cast<const Class>(payload);
}

bool Object::isIdentical(const Object &other) const {
  if (tag != other.tag || type != other.type || member != other.member)
    return false;
  if (member)
    return memberOf()->isSameAs(*other.memberOf()) &&
           memberName().isIdentical(other.memberName()) &&
           (!memberName().string().empty() || memberValue().isIdentical(other.memberValue()));
  switch (tag) {
  case Kind::Bool:
  case Kind::Int:
    return whole == other.whole;
  case Kind::Float:
    return std::bit_cast<uint64_t>(fraction) == std::bit_cast<uint64_t>(other.fraction);
  case Kind::String:
    return string() == other.string();
  case Kind::DType:
    return llvm::equal(items(), other.items(),
                       [](const Object &a, const Object &b) { return a.isIdentical(b); });
  case Kind::Tensor:
  case Kind::Module:
    return address == other.address;
  case Kind::Class:
    return asClass()->isSameAs(*other.asClass());
  default:
    return payload == other.payload;
  }
}

Object Object::lookup(llvm::StringRef key) const {
  if (is(Kind::Dict) && doubt())
    return doubt();
  for (size_t index = 0; is(Kind::Dict) && index < items().size(); index += 2)
    if (items()[index].is(Kind::String) && items()[index].string() == key)
      return items()[index + 1];
  return {};
}

bool Class::derivesFrom(llvm::StringRef builtIn) const {
  return (module->isPrelude() && name == builtIn) || llvm::any_of(bases, [&](const Object &base) {
           return base.is(Kind::Class) && base.asClass()->derivesFrom(builtIn);
         });
}

bool Class::isSameAs(const Class &other) const {
  if (this == &other)
    return true;
  auto isSame = [](const Object &a, const Object &b) { return format(a) == format(b); };
  return (isDescribed || other.isDescribed) && name == other.name && fields == other.fields &&
         isEnum == other.isEnum && isTuple == other.isTuple &&
         llvm::equal(values, other.values, isSame) &&
         (origin.empty() || other.origin.empty() || origin == other.origin);
}

std::pair<Object, const Class *> Class::find(llvm::StringRef attribute) const {
  if (Object own = attributes.lookup(attribute))
    return {own, this};
  std::pair<Object, const Class *> best{{}, this};
  for (const Object &base : bases) {
    if (!base.is(Kind::Class))
      return best.first ? best : std::pair(base, this);
    // A class comes before its own bases, whichever branch reaches them first.
    auto found = base.asClass()->find(attribute);
    if (found.first && (!best.first || inherits(*found.second, *best.second)))
      best = found;
  }
  return best;
}

Error Failure::render() const {
  std::string text;
  for (const Diagnostic &diagnostic : diagnostics) {
    Severity severity = text.empty() ? Severity::Error : Severity::Note;
    text += text.empty() ? "" : "\n";
    text += diagnostic.file
                ? diagnostic.file->render(diagnostic.position, severity, diagnostic.message)
                : renderHeading("nereid", {}, severity, diagnostic.message);
  }
  return Error(text);
}

std::string format(const Object &object, bool quoted) {
  if (const Class *type = object.memberOf(); type && !quoted)
    return type->derivesFrom("ReprEnum") ? format(object.memberValue(), false)
                                         : type->name.str() + "." + object.memberName().string();
  if (!quoted && object.is(Kind::String))
    return object.string();
  std::string text;
  append(object, text);
  return text;
}

bool isFormatExact(const Object &object) {
  if (format(object).size() > kLongestText || object.order() != Object::Order::Known)
    return false;
  const Class *type = object.memberOf() ? object.memberOf() : object.instanceOf();
  if (type && (type->module->isPrelude() || type->find("__str__").first ||
               type->find("__repr__").first || type->find("__format__").first))
    return false;
  if (object.memberOf())
    return !object.memberName().string().empty();
  // Python has other escapes for these.
  if (object.is(Kind::String))
    return llvm::isASCII(object.string()) &&
           object.string().find_first_of("\t\r") == std::string::npos;
  return object.kind() <= Kind::Dict && llvm::all_of(object.items(), isFormatExact);
}

std::string describe(const Object &object) {
  if (object.isTensor())
    return "a run-time " + format(object);
  if (object.isNone())
    return "None";
  if (object.memberOf())
    return "the enum member " + format(object);
  if (object.instanceOf())
    return "a " + typeNameOf(object).str();
  return "the " + (object.isNumber() ? "constant" : typeNameOf(object).str()) + " " +
         format(object);
}

llvm::StringRef typeNameOf(const Object &object) {
  constexpr llvm::StringLiteral kNames[] = {
      "null",   "NoneType", "ellipsis", "bool", "int",    "float",   "str",    "dtype",
      "tensor", "tuple",    "list",     "dict", "slice",  "range",   "method", "function",
      "type",   "module",   "Enum",     "cell", "import", "unknown", "int"};
  if (const Class *type = object.instanceOf())
    return type->name;
  if (object.order() == Object::Order::Set)
    return "set";
  return kNames[static_cast<size_t>(object.kind())];
}

} // namespace nereid::frontend
