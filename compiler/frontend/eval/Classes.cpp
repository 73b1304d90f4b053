// Classes. Each is a namespace. A record also has instances, which are tuples, and an enum has
// members.
#include "compiler/frontend/eval/Evaluator.h"

#include <llvm/Support/SaveAndRestore.h>

using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

bool mentions(Exprs exprs, StringRef name) {
  return llvm::any_of(exprs, [&](const Expr *expr) { return lastNameOf(*expr) == name; });
}

bool isSpecial(StringRef name) { return name.starts_with("_") && name.ends_with("_"); }

/// Whether the class changes how its instances are made or behave, in a way that is not followed.
bool overridesPython(const Class &type) {
  return !type.module->isPrelude() && llvm::any_of(type.attributes, [](const auto &entry) {
    return isSpecial(entry.first) &&
           !llvm::is_contained({"__getitem__", "__contains__", "__iter__", "__eq__", "__hash__",
                                "__str__", "__repr__", "__format__", "__slots__", "__doc__"},
                               entry.first);
  });
}

bool takesOnly(const Expr &call, std::initializer_list<StringRef> keywords) {
  return call.kind != Expr::Kind::Call ||
         llvm::all_of(call.operands.drop_front(), [&](const Expr *argument) {
           return argument->kind == Expr::Kind::Keyword &&
                  llvm::is_contained(keywords, argument->text);
         });
}

/// The annotated names, unless one of them is more than a field with a default.
bool listFields(Class &type, Suite body) {
  for (const Stmt *member : body) {
    if (member->kind != Stmt::Kind::Declare)
      continue;
    const Expr &annotation = *member->extras[0];
    StringRef kind = (annotation.kind == Expr::Kind::Subscript ? annotation[0] : annotation).text;
    if (kind.contains("InitVar") || kind.contains("KW_ONLY") ||
        (member->value && lastNameOf(*member->value) == "field" &&
         !takesOnly(*member->value, {"default", "default_factory"})))
      return false;
    if (!kind.contains("ClassVar"))
      type.fields.push_back(member->targets[0]->text);
  }
  return true;
}

bool isOf(const Object &value, StringRef builtIn) {
  return value.instanceOf() && value.instanceOf()->derivesFrom(builtIn);
}

} // namespace

Object Evaluator::addMember(Class &type, StringRef name, Object value) {
  if (isOf(value, "auto") && type.derivesFrom("StrEnum")) {
    value = Object::ofString(name.lower());
  } else if (isOf(value, "auto")) {
    WideInt last = 0;
    for (const Object &earlier : type.values) {
      if (!earlier.isInteger() || earlier.integer() < last || earlier.integer() > INT64_MAX)
        return failHostOnly("what 'auto()' gives here depends on the version of Python");
      last = earlier.integer();
    }
    WideInt bit = 1;
    while (bit <= last)
      bit <<= 1;
    value = Object::ofInt(type.derivesFrom("Flag") ? bit : last + 1);
  }
  if (value.memberOf())
    value = Object(value.memberValue());
  if (!checkKnown(value))
    return {};
  if (((type.derivesFrom("int") || type.derivesFrom("Flag")) && !value.is(Kind::Int)) ||
      (type.derivesFrom("str") && !value.is(Kind::String)) ||
      (type.derivesFrom("float") && !value.is(Kind::Float)))
    return failHostOnly("cannot convert " + describe(value) + " for '" + type.name + "'");
  type.fields.push_back(name);
  type.values.push_back(value);
  return value;
}

/// Runs one statement of an enum's body.
bool Evaluator::collectMembers(Class &type, const Stmt &stmt) {
  if (exec(stmt) == Flow::Failed)
    return false;
  forEachWrittenName(&stmt, [&](StringRef name) {
    Object value = frame->locals.lookup(name);
    if (value && stmt.kind != Stmt::Kind::Def && !isSpecial(name) && !name.starts_with("__") &&
        !value.is(Kind::Function))
      frame->locals[name] = addMember(type, name, force(value, name));
  });
  return !failure;
}

Evaluator::Flow Evaluator::execClass(const Stmt &stmt) {
  if (inKernel())
    return reject("a kernel cannot define a class");
  Class type{.name = stmt.name, .module = frame->module, .definition = &stmt};
  type.isTuple = mentions(stmt.extras, "NamedTuple");
  for (const Expr *base : type.isTuple ? Exprs() : stmt.extras) {
    if (base->kind == Expr::Kind::Keyword)
      return rejectAsHostOnly("cannot evaluate a class that is given '" + base->text + "'");
    if (base->text == "object")
      continue;
    Object value = eval(*base);
    if (failure && (failure->kind == Failure::Kind::Limit || base->text.ends_with("Enum") ||
                    base->text.ends_with("Flag")))
      return Flow::Failed;
    type.bases.push_back(failure ? Object::unknown(takeFailure()) : value);
    if (value.is(Kind::Class) &&
        value.asClass()->find("__init_subclass__").first.is(Kind::Function))
      return rejectAsHostOnly("cannot evaluate '__init_subclass__'");
  }
  type.isEnum = type.derivesFrom("Enum") && !type.module->isPrelude();

  Function scope = frame->function ? *frame->function : Function();
  scope.captured = capture(stmt.body);
  Frame body{.module = frame->module,
             .function = frame->function ? &scope : nullptr,
             .caller = frame->caller,
             .isClassBody = true,
             .tryDepth = frame->tryDepth};
  {
    llvm::SaveAndRestore inFrame(frame, &body);
    for (const Stmt *member : stmt.body)
      if (type.isEnum ? !collectMembers(type, *member) : exec(*member) == Flow::Failed)
        return Flow::Failed;
  }
  for (const auto &[name, value] : body.locals)
    if (value && !llvm::is_contained(type.fields, name))
      type.attributes[name] = value;
  for (const Stmt *member : stmt.body)
    for (auto [decorator, names] : {std::pair("property", &type.properties),
                                    {"classmethod", &type.classMethods},
                                    {"staticmethod", &type.staticMethods}})
      if (mentions(member->decorators, decorator))
        names->push_back(member->name);
  if (type.isEnum && (overridesPython(type) || type.attributes.contains("__eq__")))
    return rejectAsHostOnly("cannot evaluate the special methods of the enum '" + stmt.name + "'");

  bool isDataclass = llvm::any_of(stmt.decorators, [](const Expr *decorator) {
    return lastNameOf(*decorator) == "dataclass" &&
           takesOnly(*decorator, {"frozen", "slots", "order", "unsafe_hash"});
  });
  type.isRecord = (type.isTuple || (isDataclass && type.bases.empty())) && !overridesPython(type) &&
                  listFields(type, stmt.body);
  Object result = Object::ofClass(std::move(type));
  for (const Expr *decorator : llvm::reverse(stmt.decorators))
    if (!llvm::is_contained({"dataclass", "unique", "final"}, lastNameOf(*decorator)))
      result = call(eval(*decorator), {{result}});
  if (!failure)
    setVariable(stmt.name, result);
  return flowOf();
}

Object Evaluator::findMember(const Object &object, const Object &value) {
  std::shared_ptr<const Class> type = object.asClass();
  const Object &plain =
      value.memberOf() && value.memberOf()->isSameAs(*type) ? value.memberValue() : value;
  for (auto [index, candidate] : llvm::enumerate(type->values))
    if (candidate.isIdentical(plain) || equals(candidate, plain))
      return Object::ofMember(type, index, candidate);
  if (!type->derivesFrom("Flag") || !plain.isInteger())
    return fail(format(value) + " is not a valid " + type->name, "ValueError");
  WideInt named = 0;
  for (const Object &flag : type->values)
    named |= (flag.integer() & ~plain.integer()) == 0 ? flag.integer() : 0;
  if (named != plain.integer())
    return failHostOnly(format(value) + " is not made of the flags of '" + type->name + "'");
  return Object::ofMember(type, std::nullopt, Object::ofInt(named));
}

/// `&`, `|`, `^` or `~`, where an operand is a flag. Null, with no failure, if it does not apply.
Object Evaluator::combineFlags(Operator op, const Object &lhs, const Object &rhs) {
  const Object &flag = lhs.memberOf() && lhs.memberOf()->derivesFrom("Flag") ? lhs : rhs;
  const Class &type = *flag.memberOf();
  auto bitsOf = [&](const Object &side) {
    if (side.memberOf() && side.memberOf()->isSameAs(type))
      return side.memberValue();
    return side.isInteger() && flag.isInteger() ? Object::ofInt(side.integer()) : Object();
  };
  Object a = bitsOf(lhs), b = bitsOf(rhs);
  if (!a || !b)
    return {};
  if (op == Operator::Invert) {
    if (flag.isInteger())
      return failHostOnly("what '~' gives for an IntFlag depends on the version of Python");
    WideInt all = 0;
    for (const Object &value : type.values)
      all |= value.integer();
    return findMember(Object::ofClass(flag.classOf()), Object::ofInt(all & ~a.integer()));
  }
  return findMember(Object::ofClass(flag.classOf()), binary(op, a, b));
}

Object Evaluator::instantiate(const Object &object, Arguments arguments) {
  std::shared_ptr<const Class> type = object.asClass();
  if (type->isEnum && arguments.positional.size() == 1 && arguments.keywords.empty()) {
    // A running program passes a member as its value, which need not be a constant if it is a
    // number.
    const Object &value = arguments.positional[0];
    return value.isTensor() && type->isDescribed && type->derivesFrom("int")
               ? value
               : findMember(object, value);
  }
  if (type->module->isPrelude() && type->derivesFrom("Enum")) {
    arguments.positional.insert(arguments.positional.begin(), object);
    return call(prelude("enum", "_create"), std::move(arguments));
  }
  if (Object make = type->attributes.lookup("__new__"); make && type->module->isPrelude())
    return call(make, std::move(arguments));
  if (type->isAggregate)
    return construct(type, std::move(arguments));
  if (builder && type->find("__enter__").first.is(Kind::Function))
    return constructManager(*type, std::move(arguments));
  if (!type->isRecord)
    return failHostOnly("cannot create an instance of '" + type->name + "'");
  std::vector<Parameter> fields;
  Function constructor;
  for (StringRef name : type->fields) {
    fields.push_back({.name = name});
    Object fallback = type->attributes.lookup(name);
    constructor.defaults.push_back(isOf(fallback, "_Factory") ? call(fallback[0], {}) : fallback);
  }
  FunctionDef definition{.name = type->name, .parameters = fields};
  constructor.definition = &definition;
  std::optional<Objects> values = bind(constructor, std::move(arguments));
  return values ? Object::ofItems(Kind::Tuple, std::move(*values), type) : Object();
}

} // namespace nereid::frontend
