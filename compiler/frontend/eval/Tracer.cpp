#include "compiler/frontend/eval/Tracer.h"

#include "compiler/frontend/eval/Evaluator.h"
#include "runtime/Arguments.h"

namespace nereid::frontend {
namespace {

using Op = PlanStep::Op;

constexpr int64_t kLongestShift = 62;

WideInt floorDivide(WideInt a, WideInt positive) {
  return a / positive - (a % positive < 0 ? 1 : 0);
}

} // namespace

/// Turns terms and forks into steps, sharing equal ones.
class Tracer::Lowering {
public:
  Lowering(const Tracer &tracer, const std::vector<bool> &isTaken)
      : tracer(tracer), isTaken(isTaken) {}

  std::vector<PlanStep> run() {
    int64_t result = decide(0, tracer.finished.size(), 0);
    if (result == yes)
      return {};
    // A step saturates where Python would go on, so such a launch takes no path.
    for (const auto &[number, term] : llvm::enumerate(tracer.terms)) {
      if (!term.mayOverflow)
        continue;
      int64_t value = lower(static_cast<int64_t>(number));
      result = add(Op::Min, result, add(Op::LessEqual, value, add(Op::Constant, INT64_MAX - 1)));
      result = add(Op::Min, result, add(Op::LessEqual, add(Op::Constant, INT64_MIN + 1), value));
    }
    if (result + 1 != std::ssize(steps))
      steps.push_back({Op::Min, result, result});
    return std::move(steps);
  }

private:
  int64_t add(Op op, int64_t lhs, int64_t rhs = 0) {
    auto [place, isNew] = numbers.try_emplace({op, lhs, rhs}, steps.size());
    if (isNew)
      steps.push_back({op, lhs, rhs});
    return place->second;
  }

  /// Operands come before their users, so this needs no recursion.
  int64_t lower(int64_t term) {
    std::vector<bool> isNeeded(term + 1);
    isNeeded[term] = true;
    for (int64_t i = term; i >= 0; --i)
      if (const PlanStep &step = tracer.terms[i].step; isNeeded[i] && !step.isLeaf())
        isNeeded[step.lhs] = isNeeded[step.rhs] = true;
    std::vector<int64_t> values(term + 1);
    for (int64_t i = 0; i <= term; ++i)
      if (const PlanStep &step = tracer.terms[i].step; isNeeded[i])
        values[i] = step.isLeaf() ? add(step.op, step.lhs)
                                  : arithmetic(step.op, values[step.lhs], values[step.rhs]);
    return values.back();
  }

  int64_t arithmetic(Op op, int64_t lhs, int64_t rhs) {
    if (op != Op::Div && op != Op::Rem)
      return add(op, lhs, rhs);
    int64_t remainder = add(Op::Rem, lhs, rhs);
    int64_t wasRoundedUp = add(Op::LessEqual, remainder, add(Op::Constant, -1));
    if (op == Op::Rem)
      return add(Op::Add, remainder, add(Op::Mul, wasRoundedUp, rhs));
    return add(Op::Sub, add(Op::Div, lhs, rhs), wasRoundedUp);
  }

  int64_t both(int64_t a, int64_t b) { return b == yes ? a : add(Op::Min, a, b); }

  /// For the paths from `first` to before `last`, which share their first `level` forks.
  int64_t decide(size_t first, size_t last, size_t level) {
    if (tracer.finished[first].size() == level)
      return isTaken[first] ? yes : no;
    size_t middle = first;
    while (tracer.finished[middle][level].holds)
      ++middle;
    int64_t then = decide(first, middle, level + 1), otherwise = decide(middle, last, level + 1);
    if (then == otherwise)
      return then;
    const Fork &fork = tracer.finished[first][level];
    int64_t value = lower(fork.term);
    int64_t holds = add(Op::LessEqual, value, add(Op::Constant, fork.bound));
    if (otherwise == no)
      return both(holds, then);
    otherwise = both(add(Op::Sub, yes, holds), otherwise);
    return then == no ? otherwise : add(Op::Max, both(holds, then), otherwise);
  }

  const Tracer &tracer;
  const std::vector<bool> &isTaken;
  std::vector<PlanStep> steps;
  std::map<std::tuple<Op, int64_t, int64_t>, int64_t> numbers;
  const int64_t no = add(Op::Constant, 0), yes = add(Op::Constant, 1);
};

std::string Symbol::spell() const {
  tracer->isSpoilt = true;
  return "<a launch's value>";
}

uint32_t Tracer::intern(PlanStep step, Range range) {
  auto [place, isNew] = numbers.try_emplace({step.op, step.lhs, step.rhs}, terms.size());
  auto clamp = [](WideInt value) { return std::clamp<WideInt>(value, INT64_MIN, INT64_MAX); };
  if (isNew)
    terms.push_back({step,
                     {clamp(range.low), clamp(range.high)},
                     range.low < INT64_MIN || range.high > INT64_MAX});
  return place->second;
}

Object Tracer::argument(size_t number, ScalarType type) {
  WideInt count = WideInt{1} << 8 * sizeOf(type), low = isSignedInteger(type) ? -count / 2 : 0;
  return symbolOf(intern({Op::Argument, static_cast<int64_t>(number)}, {low, low + count - 1}));
}

Object Tracer::symbolOf(uint32_t term) { return Object::ofSymbol({shared_from_this(), term}); }

std::optional<int64_t> Tracer::constantOf(int64_t term) const {
  const PlanStep &step = terms[term].step;
  return step.op == Op::Constant ? std::optional(step.lhs) : std::nullopt;
}

std::optional<uint32_t> Tracer::termOf(const Object &value) {
  if (value.is(Object::Kind::Symbol) && value.symbol().tracer.get() == this)
    return value.symbol().term;
  if (value.isInteger() && value.integer() > INT64_MIN && value.integer() <= INT64_MAX)
    return constant(static_cast<int64_t>(value.integer()));
  return std::nullopt;
}

uint32_t Tracer::apply(Op op, uint32_t lhs, uint32_t rhs) {
  if ((op == Op::Add || op == Op::Mul) && constantOf(lhs))
    std::swap(lhs, rhs);
  Range a = terms[lhs].range, b = terms[rhs].range, range{};
  if (op == Op::Add) {
    range = {a.low + b.low, a.high + b.high};
  } else if (op == Op::Sub) {
    range = {a.low - b.high, a.high - b.low};
  } else if (op == Op::Mul) {
    auto corners = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    range = {std::min(corners), std::max(corners)};
  } else if (op == Op::Div) {
    WideInt least = std::max<WideInt>(b.low, 1);
    range = {std::min<WideInt>(floorDivide(a.low, least), 0),
             std::max<WideInt>(floorDivide(a.high, least), 0)};
  } else {
    range = {0, b.high - 1};
  }
  return intern({op, lhs, rhs}, range);
}

bool Tracer::isAtMost(uint32_t term, WideInt bound) {
  bool isNegated = false;
  // Bounds move inwards through constants, so that `n // 16 <= 1` settles `n <= 64`.
  for (;;) {
    const auto &[step, range, mayOverflow] = terms[term];
    if (bound >= range.high || bound < range.low)
      return (bound >= range.high) != isNegated;
    if (std::optional<int64_t> from = step.op == Op::Sub ? constantOf(step.lhs) : std::nullopt) {
      isNegated = !isNegated;
      bound = *from - bound - 1;
      term = step.rhs;
      continue;
    }
    std::optional<int64_t> c = step.isLeaf() ? std::nullopt : constantOf(step.rhs);
    if (!c || step.op == Op::Rem || (step.op == Op::Mul && *c <= 0))
      break;
    bound = step.op == Op::Add   ? bound - *c
            : step.op == Op::Sub ? bound + *c
            : step.op == Op::Mul ? floorDivide(bound, *c)
                                 : bound * *c + *c - 1;
    term = step.lhs;
  }
  Range &known = learnt.try_emplace(term, terms[term].range).first->second;
  if (bound >= known.high || bound < known.low)
    return (bound >= known.high) != isNegated;
  if (depth == path.size())
    path.push_back({term, static_cast<int64_t>(bound), true});
  const Fork &fork = path[depth++];
  isSpoilt |= fork.term != term || fork.bound != bound;
  known = fork.holds ? Range{known.low, bound} : Range{bound + 1, known.high};
  return fork.holds != isNegated;
}

bool Tracer::compare(Operator op, uint32_t lhs, uint32_t rhs) {
  bool isMirrored = constantOf(lhs) || (!constantOf(rhs) && lhs > rhs);
  if (isMirrored)
    std::swap(lhs, rhs);
  WideInt pivot = constantOf(rhs).value_or(0);
  uint32_t term = lhs == rhs ? constant(0) : constantOf(rhs) ? lhs : apply(Op::Sub, lhs, rhs);
  if (op == Operator::Eq || op == Operator::Ne)
    return (isAtMost(term, pivot) && !isAtMost(term, pivot - 1)) == (op == Operator::Eq);
  bool asksIfLess = (op == Operator::Lt || op == Operator::Le) != isMirrored;
  bool isStrict = op == Operator::Lt || op == Operator::Gt;
  return isAtMost(term, asksIfLess == isStrict ? pivot - 1 : pivot) == asksIfLess;
}

Object Tracer::compute(Evaluator &evaluator, Operator op, uint32_t lhs, uint32_t rhs) {
  int64_t count = constantOf(rhs).value_or(-1);
  auto power = [&](int64_t exponent) { return constant(int64_t{1} << exponent); };
  switch (op) {
  case Operator::Add:
    return symbolOf(apply(Op::Add, lhs, rhs));
  case Operator::Sub:
    return symbolOf(apply(Op::Sub, lhs, rhs));
  case Operator::Mul:
    return symbolOf(apply(Op::Mul, lhs, rhs));
  case Operator::FloorDiv:
  case Operator::Mod: {
    Op division = op == Operator::Mod ? Op::Rem : Op::Div;
    if (!isAtMost(rhs, 0))
      return symbolOf(apply(division, lhs, rhs));
    if (!isAtMost(rhs, -1))
      return evaluator.fail("division by zero", "ZeroDivisionError");
    auto negate = [&](uint32_t term) { return apply(Op::Sub, constant(0), term); };
    uint32_t dividend = negate(lhs);
    uint32_t result = apply(division, dividend, negate(rhs));
    return symbolOf(op == Operator::Mod ? negate(result) : result);
  }
  case Operator::Shl:
    return count < 0 || count > kLongestShift ? Object()
                                              : symbolOf(apply(Op::Mul, lhs, power(count)));
  case Operator::Shr:
    if (count > kLongestShift) // Only the sign is left.
      return Object::ofInt(isAtMost(lhs, -1) ? -1 : 0);
    return count < 0 ? Object() : symbolOf(apply(Op::Div, lhs, power(count)));
  case Operator::And:
    if (count < 0 || count == INT64_MAX || (count & (count + 1)) != 0)
      return {};
    return symbolOf(apply(Op::Rem, lhs, constant(count + 1)));
  default:
    return {};
  }
}

Object Tracer::binary(Evaluator &evaluator, Operator op, const Object &lhs, const Object &rhs) {
  bool isLeft = lhs.is(Object::Kind::Symbol);
  Tracer &tracer = *(isLeft ? lhs : rhs).symbol().tracer;
  const Object &other = isLeft ? rhs : lhs;
  if ((op == Operator::Eq || op == Operator::Ne) &&
      (other.isNone() || other.is(Object::Kind::String)))
    return Object::ofBool(op == Operator::Ne);
  std::optional<uint32_t> a = tracer.termOf(lhs), b = tracer.termOf(rhs);
  bool isOver = !tracer.finished.empty() && tracer.path.empty();
  Object result;
  if (a && b && !isOver)
    result = isComparison(op) ? Object::ofBool(tracer.compare(op, *a, *b))
                              : tracer.compute(evaluator, op, *a, *b);
  if (result)
    return result;
  return evaluator.fail("this '" + llvm::Twine(spellingOf(op)) +
                        "' needs a value that only a launch gives");
}

bool Tracer::nextPath() {
  finished.push_back(path);
  while (!path.empty() && !path.back().holds)
    path.pop_back();
  if (!path.empty())
    path.back().holds = false;
  depth = 0;
  learnt.clear();
  isSpoilt = false;
  return !path.empty();
}

std::vector<PlanStep> Tracer::conditionFor(const std::vector<bool> &isTaken) const {
  return Lowering(*this, isTaken).run();
}

} // namespace nereid::frontend
