#include "compiler/jit/Condition.h"

namespace nereid::jit {

using Op = PlanStep::Op;

Condition both(Condition first, const Condition &second) {
  int64_t offset = std::ssize(first);
  for (const PlanStep &step : second)
    first.push_back(step.isLeaf() ? step : PlanStep{step.op, step.lhs + offset, step.rhs + offset});
  if (offset != 0 && !second.empty())
    first.push_back({Op::Min, offset - 1, std::ssize(first) - 1});
  return first;
}

Condition isWithin(size_t parameter, int64_t least, int64_t most) {
  return {{Op::Argument, static_cast<int64_t>(parameter)},
          {Op::Constant, least},
          {Op::Constant, most},
          {Op::LessEqual, 1, 0},
          {Op::LessEqual, 0, 2},
          {Op::Min, 3, 4}};
}

Condition negated(Condition condition) {
  int64_t last = std::ssize(condition) - 1;
  condition.insert(condition.end(), {{Op::Constant, 1}, {Op::Sub, last + 1, last}});
  return condition;
}

} // namespace nereid::jit
