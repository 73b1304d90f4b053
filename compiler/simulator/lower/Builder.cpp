#include "compiler/simulator/lower/Builder.h"

#include <algorithm>
#include <queue>

namespace nereid::simulator {
namespace {

std::span<Row> resultsOf(Code &code, const Op &op) {
  return {code.operands.data() + op.operands, op.results};
}

std::span<Row> inputsOf(Code &code, const Op &op) {
  return {code.operands.data() + op.operands + op.results, op.inputs};
}

template <class Visitor>
void forEachRow(Code &code, Op &op, Visitor visit) {
  for (uint32_t index = 0; index < op.results + op.inputs; ++index)
    visit(code.operands[op.operands + index]);
  if (op.predicate != kNoRow)
    visit(op.predicate);
}

struct Lifetime {
  uint32_t first = UINT32_MAX;
  uint32_t last = 0;
};

/// A row that is set before a loop and used in it lives to the loop's end.
std::vector<Lifetime> findLifetimes(Code &code, size_t rowCount) {
  std::vector<Lifetime> lifetimes(rowCount), loops;
  for (uint32_t pc = 0; pc < code.ops.size(); ++pc) {
    Op &op = code.ops[pc];
    forEachRow(code, op,
               [&](Row row) { lifetimes[row] = {std::min(lifetimes[row].first, pc), pc}; });
    if (auto target = static_cast<uint32_t>(op.immediate);
        op.kind == Op::Kind::Branch && target <= pc)
      loops.push_back({target, pc});
  }
  for (Lifetime &row : lifetimes)
    for (const Lifetime &loop : loops)
      if (row.first < loop.first && loop.first <= row.last)
        row.last = std::max(row.last, loop.last);
  return lifetimes;
}

} // namespace

Builder::Builder(Code &code) : code(code) { constant(0); }

Row Builder::newRow() {
  rowValues.emplace_back();
  return rowValues.size() - 1;
}

Row Builder::constant(Word value) {
  auto [entry, isNew] = constantRows.try_emplace(value, rowValues.size());
  if (isNew)
    rowValues.emplace_back(value);
  return entry->second;
}

std::optional<Word> Builder::constantOf(Row row) const { return rowValues[row]; }

Word Builder::immediate(Row row) {
  if (!rowValues[row])
    unsupported("a run-time value for an operand that must be constant");
  return rowValues[row].value_or(0);
}

Op &Builder::append(Op::Kind kind, std::span<const Row> results, std::span<const Row> inputs) {
  Op &op = code.ops.emplace_back();
  op.kind = kind;
  op.site = site;
  op.operands = code.operands.size();
  op.results = results.size();
  op.inputs = inputs.size();
  code.operands.insert(code.operands.end(), results.begin(), results.end());
  code.operands.insert(code.operands.end(), inputs.begin(), inputs.end());
  return op;
}

Row Builder::map(LaneFunction function, Row a, Row b, Row c, Word immediate) {
  if (std::optional<Word> x = rowValues[a], y = rowValues[b], z = rowValues[c]; x && y && z) {
    Word value = 0;
    function(&value, &*x, &*y, &*z, immediate, 1);
    return constant(value);
  }
  Row result = newRow();
  Op &op = append(Op::Kind::Map, std::array{result}, std::array{a, b, c});
  op.function = function;
  op.immediate = immediate;
  return result;
}

Row Builder::select(Row condition, Row ifSet, Row ifClear) {
  if (std::optional<Word> known = rowValues[condition])
    return *known != 0 ? ifSet : ifClear;
  if (ifSet == ifClear)
    return ifSet;
  auto choose = [](Word a, Word b, Word c, Word) { return c ^ ((b ^ c) & -(a & 1)); };
  Row result = map(lanewise(choose), condition, ifSet, ifClear);
  carriesUnawaited(1);
  return result;
}

void Builder::move(Row to, Row from) {
  if (to == from)
    return;
  append(Op::Kind::Map, std::array{to}, std::array{from, kZero, kZero}).function =
      lanewise([](Word a, Word, Word, Word) { return a; });
  carriesUnawaited(0);
}

Rows Builder::effect(const Rows &inputs, unsigned results, Effect effect) {
  Rows rows(results);
  for (Row &row : rows)
    row = newRow();
  Op &op = append(Op::Kind::Effect, rows, inputs);
  op.immediate = code.effects.size();
  op.predicate = predicate;
  code.effects.push_back(std::move(effect));
  return rows;
}

void Builder::carriesUnawaited(unsigned firstInput) {
  carriers.push_back({static_cast<uint32_t>(code.ops.size() - 1), firstInput});
}

Builder::Label Builder::newLabel() {
  labels.push_back(0);
  return labels.size() - 1;
}

void Builder::bind(Label label) { labels[label] = code.ops.size(); }

void Builder::jump(Label target) {
  append(Op::Kind::Branch, {}, {}).immediate = target | Word{target} << 32;
}

void Builder::branch(Row condition, Label ifSet, Label ifClear) {
  append(Op::Kind::Branch, {}, std::array{condition}).immediate = ifSet | Word{ifClear} << 32;
}

void Builder::exit() { append(Op::Kind::Exit, {}, {}); }

void Builder::touchesShared(unsigned bytes) {
  code.sharedGranule = std::min(code.sharedGranule, 1U << std::countr_zero(bytes));
}

void Builder::unsupported(const std::string &what) {
  if (!fault)
    fault = code.fault(Fault::Kind::Unsupported, site, "the simulator does not model " + what);
}

void Builder::markAwaitedInputs() {
  std::vector<bool> unawaited(rowValues.size());
  auto isUnawaited = [&](Row row) { return unawaited[row]; };
  for (bool changed = true; std::exchange(changed, false);) {
    for (const Carrier &carrier : carriers) {
      const Op &op = code.ops[carrier.op];
      if (op.kind == Op::Kind::Map && std::ranges::none_of(inputsOf(code, op), isUnawaited))
        continue;
      for (Row row : resultsOf(code, op)) {
        changed |= !unawaited[row];
        unawaited[row] = true;
      }
    }
  }
  for (Op &op : code.ops)
    for (unsigned input = 0; input < std::min<unsigned>(op.inputs, 32); ++input)
      op.awaitedInputs |= unawaited[inputsOf(code, op)[input]] ? 1U << input : 0;
  for (const Carrier &carrier : carriers)
    code.ops[carrier.op].awaitedInputs &= lowBits(carrier.firstInput);
}

void Builder::dropUnused() {
  std::vector<uint32_t> uses(rowValues.size());
  for (Op &op : code.ops) {
    for (Row row : inputsOf(code, op))
      ++uses[row];
    if (op.predicate != kNoRow)
      ++uses[op.predicate];
  }
  std::vector<bool> unused(code.ops.size());
  for (size_t pc = code.ops.size(); pc-- > 0;) {
    const Op &op = code.ops[pc];
    unused[pc] = op.kind == Op::Kind::Map && uses[resultsOf(code, op)[0]] == 0;
    for (Row row : inputsOf(code, op))
      uses[row] -= unused[pc] ? 1 : 0;
  }

  std::vector<Word> moved(code.ops.size());
  size_t kept = 0;
  for (size_t pc = 0; pc < code.ops.size(); ++pc) {
    moved[pc] = kept;
    if (!unused[pc])
      code.ops[kept++] = code.ops[pc];
  }
  code.ops.resize(kept);
  for (Op &op : code.ops)
    if (op.kind == Op::Kind::Branch)
      op.immediate = moved[labels[op.immediate & UINT32_MAX]] | moved[labels[op.immediate >> 32]]
                                                                    << 32;
}

void Builder::assignRows() {
  std::vector<Lifetime> lifetimes = findLifetimes(code, rowValues.size());
  Rows assigned(rowValues.size(), kNoRow), free;
  for (Parameter &parameter : code.parameters)
    parameter.row = assigned[parameter.row] = code.rowCount++;
  for (auto [value, row] : constantRows)
    if (row == kZero || lifetimes[row].first != UINT32_MAX)
      code.constants.emplace_back(assigned[row] = code.rowCount++, value);

  using Ending = std::pair<uint32_t, Row>;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> endings;
  for (uint32_t pc = 0; pc < code.ops.size(); ++pc) {
    for (; !endings.empty() && endings.top().first < pc; endings.pop())
      free.push_back(endings.top().second);
    forEachRow(code, code.ops[pc], [&](Row &row) {
      if (assigned[row] == kNoRow) {
        if (free.empty())
          free.push_back(code.rowCount++);
        assigned[row] = free.back();
        free.pop_back();
        endings.emplace(lifetimes[row].last, assigned[row]);
      }
      row = assigned[row];
    });
  }
}

void Builder::finish() {
  markAwaitedInputs();
  dropUnused();
  assignRows();
}

} // namespace nereid::simulator
