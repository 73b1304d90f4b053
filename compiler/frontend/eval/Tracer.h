// Runs host code on integers whose values only a launch will know.
//
// Such an integer is a symbol, and arithmetic on it builds a term. A comparison that the path so
// far does not settle is a fork: the code is run once for each way through its forks. Under
// `[c for c in (8, 16) if c >= n]` there are three paths: n <= 8, 8 < n <= 16, and 16 < n.
#pragma once

#include "compiler/frontend/eval/Object.h"
#include "runtime/KernelImage.h"

#include <map>

namespace nereid::frontend {

class Evaluator;
class Tracer;

struct Symbol {
  std::shared_ptr<Tracer> tracer;
  uint32_t term;
  /// Its text, which no program can have computed with: the path counts as not followed.
  std::string spell() const;
};

class Tracer : public std::enable_shared_from_this<Tracer> {
public:
  /// The symbol for `PlanStep::Op::Argument` of `number`. `type` is an integer that fits an int64.
  Object argument(size_t number, ScalarType type);

  /// Arithmetic or a comparison with a symbol on either side. It fails on what no term can say.
  static Object binary(Evaluator &evaluator, Operator op, const Object &lhs, const Object &rhs);

  /// Whether the run so far has done just what the code would do with real values.
  bool isFaithful() const { return !isSpoilt && depth == path.size(); }
  /// Ends a run. If it gives true, the code is to be run again.
  bool nextPath();
  /// Steps whose last is non-zero for just the arguments that take one of these paths. There are
  /// none if all arguments do.
  std::vector<PlanStep> conditionFor(const std::vector<bool> &isTaken) const;

private:
  friend struct Symbol;
  class Lowering;

  struct Range {
    WideInt low, high;
  };
  /// `Div` and `Rem` round down, as in Python, and their divisor is positive.
  struct Term {
    PlanStep step;
    Range range;
    bool mayOverflow;
  };
  /// Whether `term <= bound`.
  struct Fork {
    uint32_t term;
    int64_t bound;
    bool holds;
  };

  uint32_t intern(PlanStep step, Range range);
  uint32_t constant(int64_t value) {
    return intern({PlanStep::Op::Constant, value}, {value, value});
  }
  uint32_t apply(PlanStep::Op op, uint32_t lhs, uint32_t rhs);
  std::optional<uint32_t> termOf(const Object &value);
  std::optional<int64_t> constantOf(int64_t term) const;
  Object symbolOf(uint32_t term);

  bool isAtMost(uint32_t term, WideInt bound);
  bool compare(Operator op, uint32_t lhs, uint32_t rhs);
  Object compute(Evaluator &evaluator, Operator op, uint32_t lhs, uint32_t rhs);

  std::vector<Term> terms;
  std::map<std::tuple<PlanStep::Op, int64_t, int64_t>, uint32_t> numbers;
  std::vector<std::vector<Fork>> finished;

  std::vector<Fork> path; ///< A run first repeats the forks that are already here.
  size_t depth = 0;
  std::map<uint32_t, Range> learnt;
  bool isSpoilt = false;
};

} // namespace nereid::frontend
