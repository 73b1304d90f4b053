// Runs one wave, and keeps its view of what has happened.
#include "compiler/simulator/machine/Machine.h"

namespace nereid::simulator {
namespace {

/// Waves run far apart, which exposes missing barriers, but none spins for ever on another.
constexpr unsigned kIterationsPerTurn = 64;

void park(Wave &wave, const Code &code, uint32_t pc, Mask lanes) {
  if (lanes == 0)
    return;
  if (code.ops[pc].kind == Op::Kind::Exit) {
    wave.live &= ~lanes;
    return;
  }
  auto place = std::ranges::lower_bound(wave.parked, pc, std::greater(), &Wave::Path::pc);
  if (place != wave.parked.end() && place->pc == pc)
    place->lanes |= lanes;
  else
    wave.parked.insert(place, {pc, lanes});
}

} // namespace

Mask lanesWhere(const Word *row, Mask among) {
  Mask result = 0;
  for (unsigned lane = std::bit_width(among); lane-- > 0;)
    result = result << 1 | (row[lane] != 0 ? 1 : 0);
  return result & among;
}

void Queue::commit(Mask lanes) {
  bool takesAll = (issuers & ~lanes) == 0;
  groups.push_back({takesAll ? time : time - 1, lanes, takesAll ? issuers : 0});
  if (takesAll) {
    issuers = 0;
    ++time;
  }
}

void Queue::wait(Mask lanes, Word pending) {
  auto isOurs = [&](const Group &group) { return (group.committers & lanes) != 0; };
  Word ours = std::ranges::count_if(groups, isOurs);
  while (ours > pending && (groups.front().issuers & ~lanes) == 0) {
    ours -= isOurs(groups.front()) ? 1 : 0;
    done = groups.front().time;
    groups.pop_front();
  }
}

void Wave::synchronize() {
  converge();
  knowledge.ordered.advance(index, {converged});
  if (copies.agent != kNoAgent)
    knowledge.ordered.advance(copies.agent, {copies.done});
}

void Wave::release(Mask lanes, Knowledge &to) {
  to.join(knowledge);
  to.ordered.advance(index, lanes == live ? Epoch{time} : Epoch{converged, time, lanes});
  if (copies.agent != kNoAgent)
    to.ordered.advance(copies.agent, {copies.done});
  ++time;
}

void Wave::fenceAsyncProxy(Mask lanes) {
  Knowledge known;
  release(lanes, known);
  knowledge.fenced.join(known.ordered);
}

void Block::branch(Wave &wave, const Op &op) {
  Mask lanes = wave.current.lanes, taken = lanes;
  if (op.inputs != 0)
    taken = lanesWhere(wave.registers + size_t{code.operands[op.operands]} * code.target->waveSize,
                       lanes);
  if (op.kind == Op::Kind::Exit) {
    wave.live &= ~lanes;
  } else {
    park(wave, code, static_cast<uint32_t>(op.immediate), taken);
    park(wave, code, op.immediate >> 32, lanes & ~taken);
  }
  if (wave.live == 0)
    return;
  wave.current = wave.parked.back();
  wave.parked.pop_back();
}

/// The upper half of a `wgmma`'s result names its group, until a wait that is tied to it clears it.
bool Block::checkAwaited(Wave &wave, const Op &op) {
  Instance instance(*this, wave, op, wave.current.lanes);
  for (unsigned input : Lanes{op.awaitedInputs}) {
    if (instance.first(input) >> 32 == 0)
      continue;
    instance.fail(Fault::Kind::Race, "the result of a wgmma is used before a wait has covered it");
    return false;
  }
  return true;
}

Block::Turn Block::runWave(Wave &wave) {
  const unsigned width = code.target->waveSize;
  auto row = [&](Row index) { return wave.registers + size_t{index} * width; };
  Turn whenBlocked = Turn::Blocked;
  for (unsigned iterations = 0; wave.live != 0 && iterations < kIterationsPerTurn;
       whenBlocked = Turn::Progressed) {
    auto [pc, lanes] = wave.current;
    const Op &op = code.ops[pc];
    if (op.awaitedInputs != 0 && !checkAwaited(wave, op))
      return Turn::Faulted;

    if (op.kind == Op::Kind::Map) {
      const Row *rows = &code.operands[op.operands];
      Word scratch[kMaxLanes];
      bool diverged = lanes != wave.live;
      op.function(diverged ? scratch : row(rows[0]), row(rows[1]), row(rows[2]), row(rows[3]),
                  op.immediate, width);
      for (unsigned lane : Lanes{diverged ? lanes : 0})
        row(rows[0])[lane] = scratch[lane];
      ++wave.current.pc;
    } else if (op.kind == Op::Kind::Effect) {
      Instance instance(*this, wave, op,
                        op.predicate == kNoRow ? lanes : lanesWhere(row(op.predicate), lanes));
      Step step = instance.lanes != 0 ? code.effects[op.immediate](instance) : Step::Next;
      if (step != Step::Next)
        return step == Step::Blocked ? whenBlocked : Turn::Faulted;
      ++wave.current.pc;
    } else {
      branch(wave, op);
      iterations += wave.current.pc <= pc ? 1 : 0;
    }
  }
  if (wave.live == 0)
    for (NamedBarrier &barrier : barriers)
      releaseIfComplete(barrier);
  return Turn::Progressed;
}

} // namespace nereid::simulator
