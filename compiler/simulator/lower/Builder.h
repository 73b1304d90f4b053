// Appends operations to `Code`, over unlimited rows.
#pragma once

#include "compiler/simulator/machine/Numbers.h"

#include <unordered_map>

namespace nereid::simulator {

/// The `LaneFunction` of a lambda `(Word a, Word b, Word c, Word immediate) -> Word` that captures
/// nothing.
template <class F>
LaneFunction lanewise(F) {
  return [](Word *__restrict out, const Word *a, const Word *b, const Word *c, Word immediate,
            unsigned lanes) {
    for (unsigned lane = 0; lane < lanes; ++lane)
      out[lane] = F{}(a[lane], b[lane], c[lane], immediate);
  };
}

class Builder {
public:
  using Label = uint32_t;

  explicit Builder(Code &code);

  const Target &target() const { return *code.target; }
  Row newRow();
  Row constant(Word value);
  Row poison(unsigned bits) { return constant(kPoison & lowBits(bits)); }
  std::optional<Word> constantOf(Row row) const;
  /// The value of an operand that the instruction needs to be constant. Fails otherwise.
  Word immediate(Row row);

  /// Folds when the inputs are constant.
  Row map(LaneFunction function, Row a, Row b = kZero, Row c = kZero, Word immediate = 0);
  Row select(Row condition, Row ifSet, Row ifClear);
  /// Gives a row of `newRow` its value on one path.
  void move(Row to, Row from);
  /// Runs in the lanes where `predicate` is set.
  Rows effect(const Rows &inputs, unsigned results, Effect effect);
  /// Says that the latest effect accepts results of `wgmma` that are in flight from this input on,
  /// and that its own results may be in flight.
  void carriesUnawaited(unsigned firstInput);

  Label newLabel();
  void bind(Label label);
  void jump(Label target);
  void branch(Row condition, Label ifSet, Label ifClear);
  void exit();

  /// Declares accesses to shared memory whose addresses and sizes are multiples of `bytes`.
  void touchesShared(unsigned bytes);

  /// Records the first thing that cannot be modelled. The rows that are built later mean nothing.
  void unsupported(const std::string &what);
  const std::optional<Fault> &failure() const { return fault; }

  /// Drops unused results, and folds the rows into as few as their lifetimes allow.
  void finish();

  static constexpr Row kZero = 0;

  Code &code;
  uint32_t site = 0;
  Row predicate = kNoRow;

private:
  struct Carrier {
    uint32_t op;
    unsigned firstInput;
  };

  Op &append(Op::Kind kind, std::span<const Row> results, std::span<const Row> inputs);
  void markAwaitedInputs();
  void dropUnused();
  void assignRows();

  std::vector<std::optional<Word>> rowValues;
  std::unordered_map<Word, Row> constantRows;
  std::vector<uint32_t> labels;
  std::vector<Carrier> carriers;
  std::optional<Fault> fault;
};

} // namespace nereid::simulator
