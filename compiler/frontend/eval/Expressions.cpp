#include "compiler/frontend/eval/Evaluator.h"

#include <llvm/Support/SaveAndRestore.h>

namespace nereid::frontend {

using Kind = Object::Kind;

Object Evaluator::eval(const Expr &expr) {
  frame->position = expr.position;
  Deeper deeper(*this);
  Object value = deeper ? dispatch(expr) : Object();
  frame->position = expr.position;
  return checkKnown(value) ? value : Object();
}

Object Evaluator::dispatch(const Expr &expr) {
  switch (expr.kind) {
  case Expr::Kind::Name:
    return readName(expr.text);
  case Expr::Kind::None:
    return Object::none();
  case Expr::Kind::Ellipsis:
    return Object::ellipsis();
  case Expr::Kind::Bool:
    return Object::ofBool(expr.integer != 0);
  case Expr::Kind::Int:
    return Object::ofInt(expr.integer);
  case Expr::Kind::Float:
    return Object::ofFloat(expr.real);
  case Expr::Kind::String:
    return charge(expr.text.size() / sizeof(Object)) ? Object::ofString(expr.text.str()) : Object();
  case Expr::Kind::Joined:
  case Expr::Kind::Field:
    return evalJoined(expr);
  case Expr::Kind::Tuple:
  case Expr::Kind::List:
  case Expr::Kind::Set:
  case Expr::Kind::Dict:
  case Expr::Kind::ListComprehension:
  case Expr::Kind::SetComprehension:
  case Expr::Kind::DictComprehension:
    return evalDisplay(expr);
  case Expr::Kind::Unary:
  case Expr::Kind::Walrus:
  case Expr::Kind::Attribute:
  case Expr::Kind::Subscript:
  case Expr::Kind::Slice:
    return evalAccess(expr);
  case Expr::Kind::Binary:
    return evalBinary(expr);
  case Expr::Kind::Chain:
    return evalChain(expr);
  case Expr::Kind::And:
  case Expr::Kind::Or:
    return evalLogical(expr);
  case Expr::Kind::Conditional:
    return evalConditional(expr);
  case Expr::Kind::Lambda:
    return makeFunction(*expr.function);
  case Expr::Kind::Call:
    return evalCall(expr);
  case Expr::Kind::Unsupported:
    return failHostOnly("cannot evaluate " + expr.text);
  default:
    return fail("cannot unpack a value here");
  }
}

Object Evaluator::evalAccess(const Expr &expr) {
  llvm::SmallVector<Object, 3> values;
  for (const Expr *operand : expr.operands.drop_front(expr.kind == Expr::Kind::Walrus ? 1 : 0))
    values.push_back(operand ? eval(*operand) : Object::none());
  frame->position = expr.position;
  if (failure)
    return {};
  switch (expr.kind) {
  case Expr::Kind::Unary:
    return unary(expr.op, values[0]);
  case Expr::Kind::Walrus:
    values[0] = inKernel() ? materializeFor(expr[0], values[0]) : values[0];
    return assign(expr[0], values[0]) ? values[0] : Object();
  case Expr::Kind::Attribute:
    return getAttribute(values[0], expr.text);
  case Expr::Kind::Subscript:
    return getItem(values[0], values[1]);
  default:
    return Object::ofItems(Kind::Slice, {values[0], values[1], values[2]});
  }
}

Object Evaluator::evalBinary(const Expr &expr) {
  // A long sum leans left, and is walked without recursion.
  llvm::SmallVector<const Expr *, 4> spine{&expr};
  while ((*spine.back())[0].kind == Expr::Kind::Binary)
    spine.push_back(spine.back()->operands[0]);
  Object value = eval((*spine.back())[0]);
  for (const Expr *step : llvm::reverse(spine)) {
    Object rhs = eval((*step)[1]);
    frame->position = step->position;
    value = binary(step->op, value, rhs);
  }
  return value;
}

Object Evaluator::evalChain(const Expr &expr) {
  Object lhs = eval(expr[0][0]);
  Object combined;
  for (const Expr *link : expr.operands) {
    Object rhs = eval((*link)[1]);
    frame->position = link->position;
    Object holds = binary(link->op, lhs, rhs);
    if (holds.isTensor() || isAggregate(holds))
      combined = combined ? combineLogically(/*isOr=*/false, combined, holds) : holds;
    else if (!truth(holds))
      return Object::ofBool(false);
    lhs = rhs;
  }
  return combined ? combined : Object::ofBool(true);
}

Object Evaluator::evalLogical(const Expr &expr) {
  bool decisive = expr.kind == Expr::Kind::Or;
  llvm::StringRef method = decisive ? "logical_or" : "logical_and";
  Object constant;
  Object combined;
  for (const Expr *operand : expr.operands) {
    Object value = eval(*operand);
    if (!value.isTensor() &&
        !(builder && isAggregate(value) && value.instanceOf()->attributes.contains(method))) {
      constant = value;
      if (!value || truth(value) == decisive)
        return value;
      continue;
    }
    frame->position = expr.position;
    combined = combined ? combineLogically(decisive, combined, value) : value;
  }
  return combined ? combined : constant;
}

Object Evaluator::combineLogically(bool isOr, const Object &lhs, const Object &rhs) {
  for (auto [self, other] : {std::pair(&lhs, &rhs), {&rhs, &lhs}})
    if (isAggregate(*self))
      return call(getAttribute(*self, isOr ? "logical_or" : "logical_and"), {{*other}});
  if (!lhs.isTensor() || !lhs.dtype().isBool() || !rhs.dtype().isBool())
    return fail(llvm::Twine("'") + (isOr ? "or" : "and") + "' needs bools, but its operands are " +
                format(lhs) + " and " + format(rhs));
  return builder->binary(isOr ? Operator::Or : Operator::And, lhs.tensor(), rhs.tensor());
}

Object Evaluator::evalTest(const Expr &expr) {
  bool decisive = expr.kind == Expr::Kind::Or;
  if (failure || frame->mode != Mode::Host || (!decisive && expr.kind != Expr::Kind::And))
    return eval(expr);
  Object unknown;
  for (const Expr *operand : expr.operands) {
    Object value = eval(*operand);
    if (failure && failure->kind == Failure::Kind::HostOnly) {
      value = skip(*operand);
      mayHaveRaised = frame->tryDepth > 0 ? value : mayHaveRaised;
    }
    bool isUnknown = value.is(Kind::Unknown);
    bool decides = !isUnknown && truth(value) == decisive && !failure;
    if (unknown && (!failure || failure->kind != Failure::Kind::Limit)) {
      // Python may not have come this far, so neither an error nor an effect is certain.
      if (failure)
        takeFailure();
      checkKnown(unknown);
      skip(*operand);
    } else if (isUnknown) {
      unknown = value;
    }
    if (failure || decides)
      return failure ? Object() : Object::ofBool(decisive);
  }
  return !unknown || checkKnown(unknown) ? Object::ofBool(!decisive) : Object();
}

Object Evaluator::evalConditional(const Expr &expr) {
  Object condition = eval(expr[0]);
  if (!condition.isTensor())
    return eval(expr[truth(condition) ? 1 : 2]);
  Tensor test = builder->condition(condition.tensor());
  frame->position = expr.position;
  return test ? choose(test, expr[1], expr[2]) : Object();
}

Object Evaluator::evalJoined(const Expr &expr) {
  if (expr.kind == Expr::Kind::Field) {
    Object value = eval(expr[0]);
    if (expr.operands[1] && frame->mode == Mode::Host)
      return failHostOnly("cannot evaluate a format specifier");
    bool isQuoted = expr.text == "r" || expr.text == "a";
    // How a member of `class E(str, Enum)` is formatted depends on the version of Python.
    bool isExact = value.memberOf()
                       ? isFormatExact(value) && (isQuoted || value.is(Kind::Member) ||
                                                  value.memberOf()->derivesFrom("ReprEnum"))
                       : (value.is(Kind::String) && !isQuoted) || isFormatExact(value);
    if (frame->mode == Mode::Host && (!isExact || value.is(Kind::DType)))
      return failHostOnly("cannot format " + describe(value) + " as Python would");
    return Object::ofString(format(value, isQuoted));
  }
  std::string text;
  for (const Expr *operand : expr.operands) {
    Object piece = eval(*operand);
    if (!piece || !checkLength(text.size() + piece.string().size()))
      return {};
    text += piece.string();
  }
  return Object::ofString(std::move(text));
}

Object Evaluator::evalDisplay(const Expr &expr) {
  using enum Expr::Kind;
  bool isDict = expr.kind == Dict || expr.kind == DictComprehension;
  bool isGenerator = expr.kind == ListComprehension && !expr.text.empty();
  Object container = Object::ofItems(isDict ? Kind::Dict : Kind::List, {});
  if (expr.kind >= ListComprehension) {
    // The comprehension's variables do not outlive it.
    llvm::SmallVector<Object> outer;
    size_t first = frame->comprehended.size();
    Object iterable = eval(expr[1][1]);
    for (const Expr *clause : expr.operands) {
      Stmt binder{.kind = Stmt::Kind::Assign, .targets = clause->operands.take_front()};
      if (clause->kind == ForClause)
        forEachWrittenName(&binder, [&](llvm::StringRef name) {
          frame->comprehended.push_back(name);
          Object &slot = frame->locals[name];
          outer.push_back(slot.is(Kind::Cell) ? std::exchange(slot, {}) : slot);
        });
    }
    llvm::SaveAndRestore started(generatorStart);
    if (isGenerator && !inKernel())
      generatorStart = Object::now();
    comprehend(container, expr[0], expr.operands.drop_front(), iterable);
    while (frame->comprehended.size() > first)
      frame->locals[frame->comprehended.pop_back_val()] = outer.pop_back_val();
  } else {
    for (const Expr *element : expr.operands)
      addElement(container, *element);
  }
  if (failure || isDict)
    return container;
  if (expr.kind == Set || expr.kind == SetComprehension)
    container = call(prelude("builtins", "set"), {{container}});
  if (container && (expr.kind == Tuple || inKernel())) {
    Object tuple = Object::ofTuple(std::move(container.mutableItems()));
    tuple.setOrder(std::min(container.order(), Object::Order::Open));
    return tuple;
  }
  return isGenerator ? makeLazy(container, Object::Lazy::Iterator) : container;
}

bool Evaluator::addElement(const Object &container, const Expr &element) {
  if (element.kind == Expr::Kind::Pair) {
    Object key = eval(element[0]);
    return setItem(container, key, eval(element[1]));
  }
  if (element.kind == Expr::Kind::DoubleStarred) {
    Object merged = binary(Operator::Or, container, eval(element[0]));
    container.mutableItems() = merged.items();
    container.setOrder(merged.order());
  } else if (element.kind == Expr::Kind::Starred) {
    llvm::append_range(container.mutableItems(), iterate(eval(element[0])).value_or(Objects()));
  } else {
    Object value = eval(element);
    container.mutableItems().push_back(std::move(value));
  }
  return !failure;
}

bool Evaluator::comprehend(const Object &container, const Expr &element, Exprs clauses,
                           Object iterable) {
  Deeper deeper(*this);
  if (!deeper)
    return false;
  if (clauses.empty())
    return addElement(container, element);
  const Expr &clause = *clauses.front();
  if (clause.kind != Expr::Kind::ForClause)
    return truth(eval(clause)) ? comprehend(container, element, clauses.drop_front()) : !failure;
  if (!iterable)
    iterable = eval(clause[1]);
  if (iterable.order() != Object::Order::Known)
    container.setOrder(Object::Order::Open);
  std::optional<Objects> items = iterate(iterable, /*inAnyOrder=*/true);
  return items && llvm::all_of(*items, [&](const Object &item) {
           return assign(clause[0], item) && comprehend(container, element, clauses.drop_front());
         });
}

} // namespace nereid::frontend
