#include "compiler/simulator/lower/Waves.h"

#include "compiler/simulator/machine/Machine.h"

namespace nereid::simulator {
namespace {

Word positionOf(const Instance &x, Position position, unsigned axis, unsigned lane) {
  switch (position) {
  case Position::Thread:
    return axis == 0 ? x.thread(lane) : 0;
  case Position::Lane:
    return lane;
  case Position::Wave:
    return x.wave.index;
  case Position::Block:
    return x.block.id[axis];
  case Position::BlockSize:
    return axis == 0 ? x.block.code.threads : 1;
  case Position::GridSize:
    return x.block.grid.launch.grid[axis];
  }
  return 0;
}

/// PTX ISA, "bar, barrier": a barrier counts whole warps.
Step arrive(Instance &x, bool waits) {
  if (!x.requireWholeWave("a barrier") || !x.requireUniform(0, "a barrier's number"))
    return Step::Faulted;
  Word id = x.first(0), threads = x.first(1);
  if (id >= x.block.barriers.size() || threads % x.width != 0)
    return x.fail(Fault::Kind::Illegal, "there is no barrier " + std::to_string(id) + " for " +
                                            std::to_string(threads) + " threads");
  NamedBarrier &barrier = x.block.barriers[id];
  if (barrier.arrivals != 0 && barrier.expectedWaves != threads / x.width)
    return x.fail(Fault::Kind::Illegal,
                  "waves disagree on how many threads barrier " + std::to_string(id) + " awaits");
  barrier.expectedWaves = threads / x.width;
  ++barrier.arrivals;
  x.wave.synchronize();
  x.wave.release(x.lanes, barrier.knowledge);
  if (waits) {
    barrier.waiting |= Mask{1} << x.wave.index;
    x.wave.barrierRound = barrier.round;
  }
  x.block.releaseIfComplete(barrier);
  return Step::Next;
}

} // namespace

Row readPosition(Builder &b, Position position, unsigned axis) {
  return b.effect({}, 1, [position, axis](Instance &x) {
    for (unsigned lane : Lanes{x.lanes})
      x.out(0)[lane] = positionOf(x, position, axis, lane);
    return Step::Next;
  })[0];
}

Row readClock(Builder &b) {
  constexpr Word kShortestStep = 1000, kLongestStep = 1'000'000'000, kGrowth = 1024;
  Word tick = b.target().tickNanoseconds;
  return b.effect({}, 1, [=](Instance &x) {
    Word &now = x.block.nanoseconds;
    now += std::min(kShortestStep + now / kGrowth, kLongestStep);
    for (unsigned lane : Lanes{x.lanes})
      x.out(0)[lane] = now / tick;
    return Step::Next;
  })[0];
}

Row ballot(Builder &b, Row condition) {
  return b.effect({condition}, 1, [](Instance &x) {
    Mask result = lanesWhere(x.in(0), x.lanes);
    for (unsigned lane : Lanes{x.lanes})
      x.out(0)[lane] = result;
    return Step::Next;
  })[0];
}

void synchronizeWave(Builder &b) {
  b.effect({}, 0, [](Instance &x) {
    if (!x.requireWholeWave("a wave's synchronisation"))
      return Step::Faulted;
    x.wave.synchronize();
    return Step::Next;
  });
}

void arriveAtBarrier(Builder &b, Row id, Row threads, bool waits) {
  b.effect({id, threads}, 0, [waits](Instance &x) { return arrive(x, waits); });
  if (!waits)
    return;
  b.effect({id}, 0, [](Instance &x) {
    if (x.wave.barrierRound == x.block.barriers[x.first(0)].round)
      return x.waitFor("a barrier");
    x.wave.barrierRound.reset();
    return Step::Next;
  });
}

void stop(Builder &b, Fault::Kind kind, std::string message) {
  b.effect({}, 0,
           [kind, message = std::move(message)](Instance &x) { return x.fail(kind, message); });
}

} // namespace nereid::simulator
