// Instances that a kernel makes of the user's classes: aggregates, and the managers of `with`. Each
// is a tuple of its fields, so control flow carries its tensors like those of any other.
#include "compiler/frontend/eval/Evaluator.h"

#include <llvm/Support/SaveAndRestore.h>

using llvm::StringRef;
using llvm::Twine;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

Class::Holds holdsOf(const Expr &annotation) {
  StringRef name = annotation.text;
  if (annotation.kind == Expr::Kind::String && name.find_first_of("|[") == StringRef::npos)
    name = name.substr(name.rfind('.') + 1);
  return name == "constexpr" ? Class::Holds::Constant
         : name == "tensor"  ? Class::Holds::Tensor
                             : Class::Holds::Anything;
}

void addField(Class &type, StringRef name, Class::Holds holds) {
  size_t index = llvm::find(type.fields, name) - type.fields.begin();
  if (index == type.fields.size())
    type.fields.push_back(name);
  type.holds.resize(type.fields.size());
  type.holds[index] = holds;
}

/// Copies what `from` has or inherits, over what `type` has so far.
void absorb(Class &type, const Class &from) {
  for (const Object &base : llvm::reverse(from.bases))
    if (base.is(Kind::Class))
      absorb(type, *base.asClass());
  for (auto [name, holds] : llvm::zip(from.fields, from.holds))
    addField(type, name, holds);
  for (const auto &[name, value] : from.attributes) {
    // An aggregate's constructor knows nothing of the fields that are added to it.
    if (name != "__init__" || !from.isAggregate)
      type.attributes[name] = value;
    for (auto list : {&Class::properties, &Class::classMethods, &Class::staticMethods}) {
      llvm::erase(type.*list, name);
      if (llvm::is_contained(from.*list, name))
        (type.*list).push_back(name);
    }
  }
}

Class flatten(const Class &plain) {
  Class type{.name = plain.name, .module = plain.module, .isAggregate = true};
  absorb(type, plain);
  return type;
}

/// The part of the method's name between the underscores.
StringRef methodOf(Operator op) {
  constexpr StringRef kNames[] = {"add",    "sub",    "mul",    "truediv", "floordiv", "mod", "pow",
                                  "matmul", "lshift", "rshift", "and",     "or",       "xor", "eq",
                                  "ne",     "lt",     "le",     "gt",      "ge",       "",    "",
                                  "",       "",       "neg",    "pos",     "invert",   "not"};
  return kNames[static_cast<size_t>(op)];
}

std::string reflectedMethodOf(Operator op) {
  using enum Operator;
  if (!isComparison(op))
    return "r" + methodOf(op).str();
  return methodOf(op == Lt ? Gt : op == Gt ? Lt : op == Le ? Ge : op == Ge ? Le : op).str();
}

bool isNotImplemented(const Object &value) {
  return value.is(Kind::Class) && value.asClass()->derivesFrom("_NotImplemented");
}

bool comesBefore(Position a, Position b) {
  return std::pair(a.line, a.column) < std::pair(b.line, b.column);
}

} // namespace

Object Evaluator::makeAggregate(const Class &plain) {
  if (!llvm::all_of(plain.bases, [&](const Object &base) { return checkKnown(base); }))
    return {};
  Class type = flatten(plain);
  for (const Stmt *member : plain.definition->body)
    if (member->kind == Stmt::Kind::Declare)
      addField(type, member->targets[0]->text, holdsOf(*member->extras[0]));
  return Object::ofClass(std::move(type));
}

Object Evaluator::constructManager(const Class &plain, Arguments arguments) {
  Class type = flatten(plain);
  for (StringRef name : {"__init__", "__enter__", "__exit__"}) {
    Object method = force(type.attributes.lookup(name), name);
    if (!method.is(Kind::Function))
      continue;
    forEachStatement(method.function().definition->body, [&](const Stmt &stmt) {
      for (const Expr *target : stmt.targets)
        for (const Expr *part :
             target->kind == Expr::Kind::Tuple ? target->operands : Exprs(target))
          if (part->kind == Expr::Kind::Attribute)
            addField(type, part->text, Class::Holds::Anything);
    });
  }
  Objects fields;
  for (StringRef name : type.fields) {
    Object shared = type.attributes.lookup(name);
    fields.push_back(shared ? shared : undefined(frame->position, "nothing has assigned it"));
  }
  Object instance =
      Object::ofItems(Kind::Tuple, std::move(fields), Object::ofClass(std::move(type)).asClass());
  if (instance.instanceOf()->attributes.contains("__init__"))
    callOpened(instance, "__init__", std::move(arguments));
  else if (!arguments.positional.empty() || !arguments.keywords.empty())
    fail("'" + plain.name + "' takes no arguments", "TypeError");
  return failure ? Object() : instance;
}

Object Evaluator::construct(const std::shared_ptr<const Class> &type, Arguments arguments) {
  Object unset = undefined(frame->position, "the constructor has not yet assigned it");
  Object instance = Object::ofItems(Kind::Tuple, Objects(type->fields.size(), unset), type);
  if (type->attributes.contains("__init__")) {
    callOpened(instance, "__init__", std::move(arguments));
    for (auto [name, value] : llvm::zip(type->fields, instance.items()))
      if (value.isIdentical(unset))
        fail("the constructor of '" + type->name + "' does not assign '" + name + "'",
             "AttributeError");
    return failure ? Object() : instance;
  }
  std::vector<Parameter> parameters;
  Function constructor;
  for (StringRef name : type->fields) {
    parameters.push_back({.name = name});
    constructor.defaults.push_back(handOver(type->attributes.lookup(name)));
  }
  FunctionDef definition{.name = type->name, .parameters = parameters};
  constructor.definition = &definition;
  Objects values = bind(constructor, std::move(arguments)).value_or(Objects());
  for (auto [name, value] : llvm::zip(type->fields, values))
    setField(instance, name, value);
  return failure ? Object() : instance;
}

bool Evaluator::setField(const Object &instance, StringRef name, Object value) {
  const Class &type = *instance.instanceOf();
  size_t index = llvm::find(type.fields, name) - type.fields.begin();
  std::string field = "'" + type.name.str() + "." + name.str() + "'";
  if (index == type.fields.size())
    fail("'" + type.name + "' has no field '" + name + "'" + suggest(name, type.fields),
         "AttributeError");
  else if (type.holds[index] == Class::Holds::Constant && holdsTensor(value))
    fail(field + " is a constexpr, but is given " + describe(value), "TypeError");
  else if (type.holds[index] == Class::Holds::Tensor && value.isNumber() && builder)
    value = materialize(value);
  else if (type.holds[index] == Class::Holds::Tensor && !value.isTensor())
    fail(field + " is a tensor, but is given " + describe(value), "TypeError");
  if (failure)
    return false;
  value.isConstexpr |= type.holds[index] == Class::Holds::Constant;
  instance.mutableItems()[index] = handOver(value);
  return !failure;
}

Object Evaluator::callOpened(const Object &instance, StringRef method, Arguments arguments) {
  llvm::SaveAndRestore open(opened, instance.identity());
  return call(getAttribute(instance, method), std::move(arguments));
}

Object Evaluator::applyOverload(Operator op, const Object &lhs, const Object &rhs) {
  auto attempt = [&](const Object &self, const std::string &stem, const Object &other) {
    std::string name = "__" + stem + "__";
    if (failure || !isAggregate(self) || !self.instanceOf()->attributes.contains(name))
      return Object();
    Arguments arguments;
    if (other)
      arguments.positional.push_back(other);
    Object result = call(getAttribute(self, name), std::move(arguments));
    return isNotImplemented(result) ? Object() : result;
  };
  Object result = attempt(lhs, methodOf(op).str(), rhs);
  if (!result && rhs)
    result = attempt(rhs, reflectedMethodOf(op), lhs);
  if (Object same = !result && op == Operator::Ne ? attempt(lhs, "eq", rhs) : Object())
    result = unary(Operator::Not, same);
  if (result)
    return result;
  return fail("'" + Twine(spellingOf(op)) + "' does not apply to " + describe(lhs) +
                  (rhs ? " and " + describe(rhs) : "") + "; it needs the method '__" +
                  (isAggregate(lhs) ? methodOf(op).str() : reflectedMethodOf(op)) + "__'",
              "TypeError");
}

/// As in Triton, all the managers are made before the first is entered.
Evaluator::Flow Evaluator::execKernelWith(const Stmt &stmt) {
  forEachStatement(stmt.body, [&](const Stmt &inner) {
    if (inner.kind == Stmt::Kind::Return) {
      frame->position = inner.position;
      fail("cannot return from inside 'with'");
    }
  });
  Objects managers;
  for (const Expr *expr : stmt.extras) {
    Object manager = eval(*expr);
    if (!isAggregate(manager))
      return reject("'with' needs an instance of a class with '__enter__' and '__exit__', but "
                    "this is " +
                    describe(manager));
    // Other variables may hold the instance, and must not see what entering does to it.
    managers.push_back(manager.withItems(manager.items()));
  }
  Exprs targets = stmt.targets;
  for (auto [index, manager] : llvm::enumerate(managers)) {
    frame->position = stmt.extras[index]->position;
    Object entered = callOpened(manager, "__enter__", {});
    if (!targets.empty() && (index + 1 == managers.size() ||
                             comesBefore(targets[0]->position, stmt.extras[index + 1]->position)))
      assign(*targets.consume_front(), entered);
  }
  Flow flow = failure ? Flow::Failed : execSuite(stmt.body);
  frame->position = stmt.position;
  for (const Object &manager : llvm::reverse(managers))
    callOpened(manager, "__exit__", {{Object::none(), Object::none(), Object::none()}});
  return failure ? Flow::Failed : flow;
}

} // namespace nereid::frontend
