// Tuples of values, which control flow carries leaf by leaf.
#include "compiler/frontend/eval/Evaluator.h"

namespace nereid::frontend {

using Kind = Object::Kind;

Object Evaluator::mapLeaves(const Object &object, LeafMap map) {
  if (object.isSequence() && object.doubt())
    return object.doubt();
  if (!object.isSequence())
    return failure ? Object() : map(object);
  Deeper deeper(*this);
  if (!deeper || !charge(object.items().size()))
    return {};
  Objects items;
  for (const Object &item : object.items())
    items.push_back(mapLeaves(item, map));
  if (!object.is(Kind::List))
    return object.withItems(std::move(items));
  Object tuple = Object::ofTuple(std::move(items));
  if (tuple)
    tuple.setOrder(std::min(object.order(), Object::Order::Open));
  return tuple;
}

Object Evaluator::zipLeaves(const Object &lhs, const Object &rhs, LeafMerge merge) {
  if (!lhs.isSequence() || !rhs.isSequence())
    return failure ? Object() : merge(lhs, rhs);
  Deeper deeper(*this);
  const Class *type = lhs.instanceOf(), *other = rhs.instanceOf();
  if (!deeper || !charge(lhs.items().size()) || lhs.items().size() != rhs.items().size() ||
      !(type && other ? type->isSameAs(*other) : type == other))
    return {};
  Objects items;
  for (auto [left, right] : llvm::zip(lhs.items(), rhs.items()))
    items.push_back(zipLeaves(left, right, merge));
  return lhs.withItems(std::move(items));
}

Object Evaluator::materialize(const Object &object) {
  // These instances have already chosen which of their fields are constants.
  if (const Class *type = object.instanceOf();
      failure || (type && (type->module->isPrelude() || type->isAggregate)))
    return object;
  if (object.isNumber())
    return builder->materialize(object.literal());
  Deeper deeper(*this);
  if (!deeper || !object.is(Kind::Tuple) || !charge(object.items().size()))
    return object;
  Objects items;
  for (const Object &item : object.items())
    items.push_back(materialize(item));
  return object.withItems(std::move(items));
}

Object Evaluator::freeze(const Object &object) {
  if (!object.isSequence() && !object.is(Kind::Dict))
    return object;
  HostLock lock = lockHost();
  return mapLeaves(object, [&](const Object &leaf) {
    if (leaf.doubt())
      return leaf.doubt();
    return leaf.is(Kind::Dict) ? leaf.withItems(freeze(Object::ofTuple(leaf.items())).items())
                               : leaf;
  });
}

bool Evaluator::holdsTensor(const Object &object) {
  Deeper deeper(*this);
  auto holds = [&](const Object &part) { return holdsTensor(part); };
  if (deeper && object.is(Kind::Function)) {
    const Function &function = object.function();
    return function.mode != Mode::Host &&
           (llvm::any_of(function.defaults, holds) ||
            (function.captured &&
             llvm::any_of(llvm::make_second_range(*function.captured), holds)));
  }
  return deeper && (object.isTensor() || llvm::any_of(object.items(), holds));
}

} // namespace nereid::frontend
