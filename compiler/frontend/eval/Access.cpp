// Attributes, subscripts and iteration. The methods of built-in values are classes in the prelude.
#include "compiler/frontend/eval/Evaluator.h"

using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

StringRef homeOfMethods(const Object &object) {
  return object.isTensor() || object.is(Kind::DType) ? "triton.language" : "builtins";
}

bool hasMethods(const Object &object) {
  return (object.kind() >= Kind::Bool && object.kind() <= Kind::Dict) || object.is(Kind::Symbol);
}

/// What Python's own types have, whether or not the prelude does.
bool isPythonAttribute(StringRef name) {
  constexpr StringRef kNames =
      " add as_integer_ratio bit_count capitalize casefold center clear conjugate count "
      "denominator "
      "difference difference_update discard encode expandtabs find format format_map from_bytes "
      "fromhex fromkeys hex imag index intersection intersection_update is_integer isalnum isalpha "
      "isascii isdecimal isdisjoint isidentifier islower isnumeric isprintable isspace issubset "
      "issuperset istitle isupper ljust lstrip maketrans numerator partition pop popitem real "
      "removeprefix removesuffix replace rfind rindex rjust rpartition rsplit rstrip splitlines "
      "start step stop swapcase symmetric_difference title to_bytes translate union zfill ";
  return name.starts_with("_") || kNames.contains(" " + name.str() + " ");
}

WideInt countSteps(WideInt start, WideInt stop, WideInt step) {
  WideInt distance = step > 0 ? stop - start : start - stop;
  return distance <= 0 ? 0 : (distance - 1) / (step > 0 ? step : -step) + 1;
}

} // namespace

Object Evaluator::findMethod(const Object &object, const Class &type, StringRef name) {
  auto [found, owner] = type.find(name);
  Object member = force(found, name);
  if (!member.is(Kind::Function) || llvm::is_contained(owner->staticMethods, name))
    return handOver(member);
  if (llvm::is_contained(owner->properties, name))
    return call(member, {{object}});
  if (llvm::is_contained(owner->classMethods, name))
    return Object::ofItems(Kind::Method, {member, Object::ofClass(object.classOf())});
  return Object::ofItems(Kind::Method, {member, object});
}

Object Evaluator::findClassAttribute(const Object &object, StringRef name) {
  std::shared_ptr<const Class> type = object.asClass();
  if (auto field = llvm::find(type->fields, name); type->isEnum && field != type->fields.end())
    return findMember(object, type->values[field - type->fields.begin()]);
  if (name == "__instancecheck__")
    return type->module->isPrelude() ? type->attributes.lookup(name) : Object();
  auto [found, owner] = type->find(name);
  Object value = force(found, name);
  if (llvm::is_contained(owner->classMethods, name))
    return Object::ofItems(Kind::Method, {value, object});
  if (!found && (name.starts_with("_") || (type->module->isPrelude() && isPythonAttribute(name))))
    return failHostOnly("cannot evaluate '" + type->name + "." + name + "' without running Python");
  return value;
}

Object Evaluator::findAttribute(const Object &object, StringRef name) {
  if (!checkKnown(object))
    return {};
  if (object.isTensor() && name == "dtype")
    return Object::ofDType(object.dtype());
  if ((object.is(Kind::Function) || object.is(Kind::Class)) && name == "__name__")
    return Object::ofString(format(object));
  if (object.is(Kind::Module) || object.is(Kind::Class)) {
    HostLock lock = lockHost();
    return handOver(object.is(Kind::Module) ? findModuleAttribute(object.module(), name)
                                            : findClassAttribute(object, name));
  }
  if (const Class *type = object.instanceOf()) {
    if (auto field = llvm::find(type->fields, name); field != type->fields.end()) {
      const Object &value = object[field - type->fields.begin()];
      return type->isAggregate ? force(value, name) : value;
    }
    if (Object member = findMethod(object, *type, name); member || failure)
      return member;
    if (type->attributes.contains("__getattr__"))
      return call(getAttribute(object, "__getattr__"), {{Object::ofString(name.str())}});
  }
  // A `tl.constexpr` is the very value that it wraps.
  if (name == "value" && !object.isTensor() && (object.isConstexpr || !object.memberOf())) {
    Object value = object;
    value.isConstexpr = object.isConstexpr && !object.memberOf() && !inHostCode();
    return value;
  }
  if (const Class *type = object.memberOf()) {
    if (name == "name" && object.memberName().string().empty())
      return failHostOnly("the name of a combination of flags depends on the version of Python");
    if (name == "name" || name == "value")
      return handOver(name == "name" ? object.memberName() : object.memberValue());
    if (llvm::is_contained(type->fields, name))
      return findClassAttribute(Object::ofClass(object.classOf()), name);
    if (Object member = findMethod(object, *type, name); member || failure)
      return member;
  }
  if (object.is(Kind::Function) && name == "fn")
    return object;
  if (hasMethods(object) && !object.instanceOf()) {
    Object type =
        prelude(homeOfMethods(object), object.is(Kind::Bool) ? "int" : typeNameOf(object));
    if (Object member = type ? findMethod(object, *type.asClass(), name) : type; member || failure)
      return member;
  }
  // Python's own objects have more attributes than the prelude gives them.
  const Class *type = object.memberOf() ? object.memberOf() : object.instanceOf();
  bool isOpen = object.is(Kind::Function) || (type && type->module->isPrelude()) ||
                (type && type->isDescribed) || isPythonAttribute(name);
  if (isOpen && !builder && homeOfMethods(object) == "builtins" && !object.isNone())
    return failHostOnly("cannot evaluate the attribute '" + name + "' of " + describe(object));
  return {};
}

bool Evaluator::setAttribute(const Object &object, StringRef name, Object value) {
  if (failure)
    return false;
  const Class *type = object.instanceOf();
  // A jit function may assign under a run-time condition, which a change in place would escape.
  if (isAggregate(object) && object.identity() == opened && value && !inKernel()) {
    setField(object, name, std::move(value));
  } else if (isAggregate(object)) {
    fail("cannot assign to '" + type->name + "." + name +
             "', since an aggregate never changes; make a changed copy with 'tl.aggregate_replace'",
         "AttributeError");
  } else if (builder) {
    failHostOnly("cannot assign to an attribute");
  } else if (object.is(Kind::Module)) {
    setGlobal(object.module(), name, std::move(value));
  } else if (object.is(Kind::Class) && !object.asClass()->module->isPrelude() &&
             !object.asClass()->isEnum && !object.asClass()->isRecord &&
             !object.asClass()->isAggregate) {
    object.asClass()->attributes[worldOf(*object.asClass()->module).names.save(name)] = value;
  } else if (type && type->attributes.contains("__setattr__")) {
    call(getAttribute(object, "__setattr__"), {{Object::ofString(name.str()), value}});
  } else if (value && type && object.isMutable() && llvm::is_contained(type->fields, name)) {
    object.mutableItems()[llvm::find(type->fields, name) - type->fields.begin()] = std::move(value);
  } else {
    failHostOnly("cannot assign to the attribute '" + name + "' of " + describe(object));
  }
  return !failure;
}

Object Evaluator::getAttribute(const Object &object, StringRef name) {
  if (Object value = findAttribute(object, name); value || failure)
    return value;
  HostLock lock = lockHost();
  std::vector<StringRef> known;
  std::shared_ptr<const Class> owner = object.is(Kind::Class) ? object.asClass() : nullptr;
  if (hasMethods(object) && !object.instanceOf())
    owner = prelude(homeOfMethods(object), typeNameOf(object)).asClass();
  if (const Class *type = owner ? owner.get() : object.instanceOf()) {
    known = type->fields;
    llvm::append_range(known, llvm::make_first_range(type->attributes));
  }
  if (object.is(Kind::Module))
    known = namesOf(object.module());
  std::string message =
      describe(object) + " has no attribute '" + name.str() + "'" + suggest(name, known);
  return fail(message, "AttributeError");
}

std::optional<size_t> Evaluator::find(const Object &container, const Object &key) {
  size_t stride = container.is(Kind::Dict) ? 2 : 1;
  for (size_t index = 0; index < container.items().size() && !failure; index += stride)
    if (equals(container[index], key))
      return index;
  return std::nullopt;
}

Object Evaluator::indexTensor(Tensor tensor, const Object &index) {
  Shape shape;
  ShapeRef rest = tensor.shape();
  for (const Object &item : index.is(Kind::Tuple) ? index.items() : index) {
    if (item.isNone()) {
      shape.push_back(1);
    } else if (!item.is(Kind::Slice) || !llvm::all_of(item.items(), std::mem_fn(&Object::isNone))) {
      return fail(
          "a tile can only be indexed with ':' and None; to pick elements, use 'tl.gather', "
          "'tl.split' or a masked reduction");
    } else if (!rest.empty()) {
      shape.push_back(rest.consume_front());
    }
  }
  llvm::append_range(shape, rest);
  return builder->reshape(tensor, shape);
}

Object Evaluator::slice(const Object &object, const Object &range) {
  if (!llvm::all_of(range.items(),
                    [](const Object &end) { return end.isNone() || end.isInteger(); }))
    return fail("the bounds of a slice must be compile-time integers", "TypeError");
  std::optional<Objects> items = iterate(object);
  WideInt step =
      range[2].isNone() ? 1 : std::clamp<WideInt>(range[2].integer(), -INT32_MAX, INT32_MAX);
  if (!items || step == 0)
    return fail("the step of a slice cannot be zero", "ValueError");
  auto length = static_cast<WideInt>(items->size());
  WideInt lowest = step > 0 ? 0 : -1;
  auto place = [&](const Object &end, bool isFar) {
    if (end.isNone())
      return isFar == (step > 0) ? length + lowest : lowest;
    return std::clamp(end.integer() + (end.integer() < 0 ? length : 0), lowest, length + lowest);
  };
  WideInt start = place(range[0], false);
  Objects picked;
  std::string text;
  for (WideInt at = 0, count = countSteps(start, place(range[1], true), step); at < count; ++at) {
    picked.push_back((*items)[static_cast<size_t>(start + at * step)]);
    text += object.is(Kind::String) ? picked.back().string() : "";
  }
  if (object.is(Kind::String))
    return Object::ofString(std::move(text));
  return Object::ofItems(object.is(Kind::List) ? Kind::List : Kind::Tuple, std::move(picked));
}

Object Evaluator::getItem(const Object &object, const Object &index) {
  if (object.isTensor())
    return indexTensor(object.tensor(), index);
  if (const Class *type = object.instanceOf(); type && type->attributes.contains("__getitem__"))
    return call(getAttribute(object, "__getitem__"), {{index}});
  if (object.is(Kind::Class) && object.asClass()->isEnum && index.is(Kind::String)) {
    if (llvm::is_contained(object.asClass()->fields, index.string()))
      return findClassAttribute(object, index.string());
    return fail(format(object) + " has no member " + format(index), "KeyError");
  }
  if (object.is(Kind::Class) || object.is(Kind::Function))
    return failHostOnly("cannot evaluate a subscript of " + describe(object));
  if (object.is(Kind::Dict)) {
    std::optional<size_t> at = find(object, index);
    return at ? object[*at + 1] : fail("the dict has no key " + format(index), "KeyError");
  }
  if (isAggregate(object) ||
      (!object.isSequence() && !object.is(Kind::String) && !object.is(Kind::Range)))
    return fail(describe(object) + " cannot be indexed", "TypeError");
  if (!checkOrder(object))
    return {};
  if (index.is(Kind::Slice))
    return slice(object, index);
  if (!index.isInteger())
    return fail("an index must be a compile-time integer, but this is " + describe(index),
                "TypeError");
  Object items =
      object.isSequence() ? object : Object::ofTuple(iterate(object).value_or(Objects()));
  auto length = static_cast<WideInt>(items.items().size());
  if (index.integer() < -length || index.integer() >= length)
    return fail("the index " + format(index) + " is outside " + describe(object), "IndexError");
  return items[static_cast<size_t>((index.integer() + length) % length)];
}

bool Evaluator::setItem(const Object &object, const Object &index, Object value) {
  if (failure)
    return false;
  if (const Class *type = object.instanceOf(); type && type->attributes.contains("__setitem__")) {
    call(getAttribute(object, "__setitem__"), {{index, value}});
  } else if (object.is(Kind::List) && index.isInteger() && getItem(object, index)) {
    auto length = static_cast<WideInt>(object.items().size());
    object.mutableItems()[static_cast<size_t>((index.integer() + length) % length)] =
        std::move(value);
  } else if (object.isTensor()) {
    fail("a tile cannot be changed in place; build a new one with 'tl.where'");
  } else if (!object.is(Kind::Dict)) {
    failHostOnly("cannot assign to an item of " + describe(object));
  } else if (std::optional<size_t> at = find(object, index)) {
    object.mutableItems()[*at + 1] = std::move(value);
  } else {
    llvm::append_values(object.mutableItems(), index, std::move(value));
  }
  return !failure;
}

bool Evaluator::checkOrder(const Object &object) {
  // The order of a kernel's configurations, which are read outside any code, decides nothing.
  if (object.order() != Object::Order::Known && frame != &root &&
      object.items().size() > (object.is(Kind::Dict) ? 2 : 1))
    failHostOnly("this depends on the order of a set; use 'sorted'");
  return !failure;
}

std::optional<Objects> Evaluator::iterate(const Object &object, bool inAnyOrder) {
  Objects items;
  if (!checkKnown(object) || !(inAnyOrder || checkOrder(object)))
    return std::nullopt;
  if (const Class *type = object.instanceOf(); type && type->attributes.contains("__iter__"))
    return iterate(call(getAttribute(object, "__iter__"), {}), inAnyOrder);
  if (object.isSequence() && !isAggregate(object) && checkLength(object.items().size())) {
    items = object.items();
    if (object.lazy() == Object::Lazy::Iterator)
      expire(object, "this uses up an iterator that is read again");
  } else if (object.is(Kind::Class) && object.asClass()->isEnum) {
    std::shared_ptr<const Class> type = object.asClass();
    if (type->derivesFrom("Flag"))
      failHostOnly("which flags an enum lists depends on the version of Python");
    for (auto [name, value] : llvm::zip(type->fields, type->values))
      if (Object member = findMember(object, value); member && member.memberName().string() == name)
        items.push_back(member);
  } else if (object.is(Kind::Dict) && charge(object.items().size())) {
    for (size_t index = 0; index < object.items().size(); index += 2)
      items.push_back(object[index]);
  } else if (object.is(Kind::String) && checkLength(object.string().size())) {
    for (StringRef rest = object.string(); !rest.empty();) {
      size_t length = std::min(rest.find_if(startsCharacter, 1), rest.size());
      items.push_back(Object::ofString(rest.take_front(length).str()));
      rest = rest.drop_front(length);
    }
  } else if (!object.is(Kind::Range)) {
    fail(describe(object) + " cannot be iterated over", "TypeError");
  } else if (holdsTensor(object)) {
    fail("the bounds of this range must be compile-time constants");
  } else {
    WideInt count = countSteps(object[0].integer(), object[1].integer(), object[2].integer());
    for (WideInt at = 0, end = checkLength(count) ? count : 0; at < end; ++at)
      items.push_back(Object::ofInt(object[0].integer() + at * object[2].integer()));
  }
  return failure ? std::nullopt : std::optional(std::move(items));
}

} // namespace nereid::frontend
