// PTX ISA, "Parallel Synchronization and Communication Instructions", and the shuffles.
#include "compiler/simulator/lower/Waves.h"
#include "compiler/simulator/nvidia/Ptx.h"
#include "compiler/simulator/nvidia/TransactionBarrier.h"

namespace nereid::simulator::ptx {
namespace {

/// What a barrier's bytes hold, so that a store over it is noticed.
constexpr Word kBarrierMark = 0xFFF1FFF2FFF3FFF4;
constexpr int64_t kMaxCount = (1 << 20) - 1;

Step initializeBarrier(Instance &x) {
  for (unsigned lane : Lanes{x.lanes}) {
    Word address = x.in(0)[lane];
    auto count = static_cast<int64_t>(x.in(1)[lane]);
    if (!x.checkAlignment(lane, address, kBarrierBytes, true) ||
        !x.writeShared(x.accessor(lane), address, kBarrierBytes, &kBarrierMark))
      return Step::Faulted;
    if (count == 0 || count > kMaxCount)
      return x.fail(Fault::Kind::Illegal,
                    "an mbarrier cannot await " + std::to_string(count) + " arrivals");
    TransactionBarrier &barrier = x.block.transactionBarriers[address];
    // Each wave may yet need an agent for five of its queues.
    if (barrier.agent == kNoAgent && x.block.agents.size() + 5 * x.block.waves.size() >= kMaxAgents)
      return x.fail(Fault::Kind::Unsupported, "the simulator does not model this many mbarriers");
    if (barrier.agent == kNoAgent)
      barrier.agent = x.block.addAgent(AgentKind::BulkLoads, x.wave.index);
    barrier = {barrier.agent, barrier.time + 1, 0, count, count};
  }
  return Step::Next;
}

/// The inputs are the address, the number of arrivals and the bytes to expect.
Step arrive(Instance &x, bool afterCopies) {
  Knowledge known;
  x.wave.release(x.lanes, known);
  if (Queue &copies = x.wave.copies; afterCopies && copies.agent != kNoAgent)
    known.ordered.advance(copies.agent, {copies.time++});
  for (unsigned lane : Lanes{x.lanes})
    if (!arriveAt(x, lane, x.in(0)[lane], known, x.in(1)[lane], x.in(2)[lane]))
      return Step::Faulted;
  return Step::Next;
}

Step waitForPhase(Instance &x) {
  for (unsigned lane : Lanes{x.lanes}) {
    unsigned first = *Lanes{x.lanes};
    if (lane != first && x.in(0)[lane] == x.first(0) && x.in(1)[lane] == x.first(1))
      continue;
    TransactionBarrier *barrier = findBarrier(x, lane, x.in(0)[lane]);
    if (!barrier)
      return Step::Faulted;
    if (barrier->phase % 2 == x.in(1)[lane] % 2)
      return x.waitFor(barrier->pending != 0 ? "arrivals at an mbarrier"
                                             : "the bytes that an mbarrier expects");
    x.wave.knowledge.join(barrier->completed);
    barrier->lastAwaited = barrier->time - 1;
  }
  return Step::Next;
}

void lowerTransactionBarrier(Instruction &it) {
  Builder &b = it.b;
  it.ignore({"b64", "release", "acquire", "cta"});
  Space space = it.takeSpace();
  auto address = [&](size_t index) {
    return castAddress(b, it.address(index, space).row, space, Space::Shared);
  };
  auto arriveWith = [&](Row barrier, Row count, Row bytes, bool afterCopies = false) {
    b.effect({barrier, count, bytes}, 0, [=](Instance &x) { return arrive(x, afterCopies); });
  };
  b.touchesShared(kBarrierBytes);
  if (it.name == "cp") {
    it.ignore({"async", "mbarrier", "arrive"});
    arriveWith(address(0), b.constant(it.take("noinc") ? 1 : 0), Builder::kZero, true);
  } else if (it.take("init")) {
    b.effect({address(0), it.read(1, kU32)}, 0, initializeBarrier);
  } else if (it.take("arrive") && it.operand(0).name == "_") {
    if (it.take("expect_tx"))
      arriveWith(address(1), b.constant(1), it.read(2, kU32));
    else
      arriveWith(address(1), it.operandCount() > 2 ? it.read(2, kU32) : b.constant(1),
                 Builder::kZero);
  } else if (it.take("expect_tx")) {
    arriveWith(address(0), Builder::kZero, it.read(1, kU32));
  } else if (it.take("try_wait") && it.take("parity")) {
    b.effect({address(1), it.read(2, kU32)}, 0, waitForPhase);
    it.write({1}, {b.constant(1)});
  } else if (!it.take("inval")) {
    it.reject();
  }
}

/// Checks that exactly the lanes of the member mask, the input at `index`, are here.
bool gatherMembers(Instance &x, unsigned index) {
  for (unsigned lane : Lanes{x.lanes}) {
    Mask members = x.in(index)[lane];
    if (hasLane(members, lane) && (members & x.wave.live & ~x.lanes) == 0)
      continue;
    x.fail(Fault::Kind::Illegal, "the threads that run this instruction are not those of its mask");
    return false;
  }
  if (x.lanes == x.wave.live)
    x.wave.converge();
  return true;
}

enum class ShuffleMode : uint8_t { Up, Down, Butterfly, Index };

/// PTX ISA, "shfl.sync".
Step shuffle(Instance &x, ShuffleMode mode) {
  if (!gatherMembers(x, 3))
    return Step::Faulted;
  Word laneBits = x.width - 1;
  for (unsigned lane : Lanes{x.lanes}) {
    Word by = x.in(1)[lane] & laneBits, control = x.in(2)[lane];
    Word segment = control >> 8 & laneBits;
    auto limit = static_cast<int>((lane & segment) | (control & laneBits & ~segment));
    auto source =
        static_cast<int>(mode == ShuffleMode::Up          ? lane - by
                         : mode == ShuffleMode::Down      ? lane + by
                         : mode == ShuffleMode::Butterfly ? lane ^ by
                                                          : (lane & segment) | (by & ~segment));
    bool inRange = mode == ShuffleMode::Up ? source >= limit : source <= limit;
    unsigned from = inRange ? source : lane;
    x.out(0)[lane] = hasLane(x.lanes, from) ? x.in(0)[from] : kPoison & UINT32_MAX;
    x.out(1)[lane] = inRange ? 1 : 0;
  }
  return Step::Next;
}

void lowerShuffle(Instruction &it) {
  it.ignore({"sync", "b32", "idx"});
  ShuffleMode mode = it.take("up")     ? ShuffleMode::Up
                     : it.take("down") ? ShuffleMode::Down
                     : it.take("bfly") ? ShuffleMode::Butterfly
                                       : ShuffleMode::Index;
  Rows results =
      it.b.effect({it.read(1, kU32), it.read(2, kU32), it.read(3, kU32), it.read(4, kU32)}, 2,
                  [mode](Instance &x) { return shuffle(x, mode); });
  results.resize(it.operand(0).items.empty() ? 1 : 2);
  it.write(kU32, results);
}

Row reduceMembers(Builder &b, AtomicOp op, Type type, Row value, Row members) {
  return b.effect({value, members}, 1, [op, type](Instance &x) {
    if (!gatherMembers(x, 1))
      return Step::Faulted;
    Mask summed = 0;
    Word total = 0;
    for (unsigned lane : Lanes{x.lanes}) {
      if (Mask group = x.in(1)[lane] & x.lanes; std::exchange(summed, group) != group) {
        total = x.in(0)[*Lanes{group}];
        for (unsigned other : Lanes{group & (group - 1)})
          total = applyAtomic(op, type, total, x.in(0)[other], 0);
      }
      x.out(0)[lane] = total & lowBits(type.bits);
    }
    return Step::Next;
  })[0];
}

void lowerReduction(Instruction &it) {
  constexpr std::pair<std::string_view, AtomicOp> kOps[] = {
      {"add", AtomicOp::Add}, {"min", AtomicOp::Min}, {"max", AtomicOp::Max},
      {"and", AtomicOp::And}, {"or", AtomicOp::Or},   {"xor", AtomicOp::Xor},
      {"all", AtomicOp::And}, {"any", AtomicOp::Or},  {"ballot", AtomicOp::Or}};
  Builder &b = it.b;
  it.ignore({"sync"});
  Type type = it.takeType().element;
  const auto *found = std::ranges::find_if(kOps, [&](auto row) { return it.take(row.first); });
  if (found == std::end(kOps))
    return it.reject();
  Row value = it.read(1, type);
  if (found->first == "ballot")
    value = integerOp(b, IntegerOp::ShiftLeft, type, value, readPosition(b, Position::Lane));
  it.write(type, {reduceMembers(b, found->second, type, value, it.read(2, kU32))});
}

void lowerElection(Instruction &it) {
  it.ignore({"sync"});
  Row lane = readPosition(it.b, Position::Lane);
  Row leader = reduceMembers(it.b, AtomicOp::Min, kU32, lane, it.read(1, kU32));
  it.write(kU32, {leader, compare(it.b, Equal, kU32, lane, leader)});
}

/// PTX ISA, "setmaxnreg": a warp can only take the registers that others have given up.
Step setRegisterLimit(Instance &x, uint32_t count, bool grows) {
  const Code &code = x.block.code;
  uint32_t now = x.wave.registerLimit;
  if (!x.requireWholeWave("setmaxnreg"))
    return Step::Faulted;
  if (code.registerLimit == 0)
    return x.fail(Fault::Kind::Illegal, "setmaxnreg is ignored in a kernel without maxnreg");
  if (code.registerLimit * code.threads > code.target->registersPerUnit)
    return x.fail(Fault::Kind::Illegal, "the kernel's maxnreg asks for more registers than exist");
  if (count < 24 || count > 256 || count % 8 != 0 || (grows ? count < now : count > now))
    return x.fail(Fault::Kind::Illegal, std::string("setmaxnreg cannot ") +
                                            (grows ? "raise" : "lower") + " the limit from " +
                                            std::to_string(now) + " to " + std::to_string(count));
  if (count > now + x.block.freeRegisters)
    return x.waitFor("registers that no other wave gives up");
  x.block.freeRegisters += now - count;
  x.wave.registerLimit = count;
  return Step::Next;
}

void lowerBarrier(Instruction &it) {
  it.ignore({"cta", "aligned"});
  bool waits = it.take("sync");
  if (it.take("warp"))
    return synchronizeWave(it.b);
  if (!waits && !it.take("arrive"))
    return it.reject();
  arriveAtBarrier(it.b, it.read(0, kU32), it.operandCount() > 1 ? it.read(1, kU32) : Builder::kZero,
                  waits);
}

/// Global memory is sequentially consistent here, so only the proxy fence does anything.
void lowerFence(Instruction &it) {
  bool ordersShared = it.take("proxy") && it.take("async") && it.takeSpace() != Space::Global;
  it.ignore({"sc", "acq_rel", "acquire", "release", "mbarrier_init", "cta", "cluster", "gpu", "gl",
             "sys"});
  if (ordersShared)
    it.b.effect({}, 0, [](Instance &x) {
      x.wave.fenceAsyncProxy(x.lanes);
      return Step::Next;
    });
}

} // namespace

TransactionBarrier *findBarrier(Instance &x, unsigned lane, Word address) {
  Word mark = 0;
  if (!x.checkAlignment(lane, address, kBarrierBytes, false) ||
      !x.readShared(x.accessor(lane), address, kBarrierBytes, &mark))
    return nullptr;
  auto found = x.block.transactionBarriers.find(address);
  if (mark == kBarrierMark && found != x.block.transactionBarriers.end())
    return &found->second;
  x.fail(Fault::Kind::Illegal, "no mbarrier has been initialised at byte " +
                                   std::to_string(address - kSharedBase) + " of shared memory");
  return nullptr;
}

bool arriveAt(Instance &x, unsigned lane, Word address, const Knowledge &known, Word count,
              Word bytes) {
  TransactionBarrier *barrier = findBarrier(x, lane, address);
  if (!barrier)
    return false;
  barrier->arriving.join(known);
  barrier->pending -= static_cast<int64_t>(count);
  barrier->bytes += static_cast<int64_t>(bytes);
  if (barrier->pending < 0 || barrier->bytes > kMaxCount) {
    x.fail(Fault::Kind::Illegal, barrier->pending < 0
                                     ? "an mbarrier gets more arrivals than its phase awaits"
                                     : "an mbarrier expects more bytes than it can count");
    return false;
  }
  completeIfDone(*barrier);
  return true;
}

void completeIfDone(TransactionBarrier &barrier) {
  if (barrier.pending != 0 || barrier.bytes != 0)
    return;
  barrier.arriving.ordered.advance(barrier.agent, {barrier.time});
  barrier.arriving.fenced.advance(barrier.agent, {barrier.time});
  barrier.completed = barrier.arriving;
  barrier.pending = barrier.expected;
  ++barrier.time;
  ++barrier.phase;
}

bool lowerSynchronization(Instruction &it) {
  if (it.name == "mbarrier" || it.statement.opcode.starts_with("cp.async.mbarrier")) {
    lowerTransactionBarrier(it);
  } else if (it.name == "bar" || it.name == "barrier") {
    lowerBarrier(it);
  } else if (it.name == "fence" || it.name == "membar") {
    lowerFence(it);
  } else if (it.name == "shfl") {
    lowerShuffle(it);
  } else if (it.name == "redux" || it.name == "vote") {
    lowerReduction(it);
  } else if (it.name == "elect") {
    lowerElection(it);
  } else if (it.name == "activemask") {
    it.write(it.takeType().element, {ballot(it.b, it.b.constant(1))});
  } else if (it.name == "setmaxnreg") {
    it.ignore({"sync", "aligned", "u32", "dec"});
    it.b.effect({}, 0,
                [grows = it.take("inc"), count = it.b.immediate(it.read(0, kU32))](Instance &x) {
                  return setRegisterLimit(x, count, grows);
                });
  } else if (it.name == "trap") {
    stop(it.b, Fault::Kind::Trap, "the kernel stopped itself");
  } else if (it.name == "griddepcontrol" || it.name == "nanosleep") {
    it.ignore({"wait", "launch_dependents", "u32"});
  } else {
    return false;
  }
  return true;
}

} // namespace nereid::simulator::ptx
