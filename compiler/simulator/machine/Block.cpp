// Takes the waves of one program in turn, and tells when they can go no further.
#include "compiler/simulator/machine/Machine.h"

namespace nereid::simulator {
namespace {

constexpr unsigned kRoundsPerSlice = 256;
/// A program that keeps reading one value gives up the rest of its slice.
constexpr unsigned kPollsPerSlice = 8;

bool isLive(const Wave &wave) { return wave.live != 0; }

template <class Range>
size_t hashBytes(size_t seed, const Range &range) {
  std::span<const std::byte> bytes = std::as_bytes(std::span(range));
  std::string_view text(reinterpret_cast<const char *>(bytes.data()), bytes.size());
  return seed * 31 + std::hash<std::string_view>()(text);
}

} // namespace

Block::Block(Grid &grid)
    : grid(grid), code(grid.code),
      waves((code.threads + code.target->waveSize - 1) / code.target->waveSize),
      shared(code.sharedBytes, code.sharedGranule),
      privateMemory(size_t{code.privateBytes} * code.threads),
      registers(waves.size() * code.rowCount * code.target->waveSize) {
  size_t width = code.target->waveSize;
  for (size_t wave = 0; wave < waves.size(); ++wave) {
    auto fill = [&](Row row, Word value) {
      std::fill_n(&registers[(wave * code.rowCount + row) * width], width, value);
    };
    for (auto [row, value] : code.constants)
      fill(row, value);
    for (size_t index = 0; index < code.parameters.size(); ++index)
      fill(code.parameters[index].row, grid.arguments[index]);
  }
}

void Block::start(std::array<uint32_t, 3> position) {
  id = position;
  shared.reset();
  tensors.largestRequest = UINT32_MAX;
  std::ranges::fill(privateMemory, static_cast<std::byte>(kPoison));
  barriers = {};
  transactionBarriers.clear();
  agents.clear();
  freeRegisters = 0;
  nanoseconds = 0;
  seenVersion = 0;
  uint32_t width = code.target->waveSize;
  for (Wave &wave : waves) {
    wave = {};
    wave.index = addAgent(AgentKind::Wave, agents.size());
    wave.registers = &registers[size_t{wave.index} * code.rowCount * width];
    wave.live = lowBits(std::min(width, code.threads - wave.index * width));
    wave.current = {0, wave.live};
    wave.registerLimit = code.registerLimit;
  }
}

Block::State Block::runSlice() {
  polled = false;
  repeatedPolls = 0;
  for (unsigned round = 0; round < kRoundsPerSlice && repeatedPolls < kPollsPerSlice; ++round) {
    bool progressed = false;
    for (Wave &wave : waves) {
      Turn turn = isLive(wave) ? runWave(wave) : Turn::Blocked;
      if (turn == Turn::Faulted)
        return State::Faulted;
      progressed |= turn == Turn::Progressed;
    }
    if (std::ranges::none_of(waves, isLive))
      return finish();
    if (!progressed) {
      reportDeadlock();
      return State::Faulted;
    }
  }
  return State::Running;
}

void Block::landStores(Wave &wave, uint32_t time) {
  auto isDue = [&](const Wave::LateStore &store) { return store.time <= time; };
  for (auto store = wave.lateStores.rbegin(); store != wave.lateStores.rend(); ++store)
    if (isDue(*store) && store->combine)
      store->combine(store->to, store->bytes.data());
    else if (isDue(*store))
      std::copy_n(store->bytes.begin(), store->size, store->to);
  grid.version += std::erase_if(wave.lateStores, isDue);
}

/// The next program takes over the shared memory, so the copy engine must be done with it. An AMD
/// wave waits for that as it ends.
Block::State Block::finish() {
  for (Wave &wave : waves)
    landStores(wave, UINT32_MAX);
  for (const Wave &wave : waves)
    if (code.target->isNvidia() && wave.bulkStores.lastIssue > wave.bulkStores.done)
      fail(Fault::Kind::Race, wave.bulkStores.lastSite,
           "the program ends while this bulk store still reads its shared memory");
  for (const auto &[address, barrier] : transactionBarriers)
    if (barrier.lastCopy > barrier.lastAwaited)
      fail(Fault::Kind::Race, barrier.copySite,
           "the program ends while this bulk load still writes its shared memory");
  for (const auto &reservation : tensors.reservations)
    fail(Fault::Kind::Illegal, reservation.site,
         "the program ends with no tcgen05.dealloc of this tensor memory");
  return grid.fault ? State::Faulted : State::Ended;
}

void Block::reportDeadlock() {
  auto siteOf = [&](const Wave &wave) { return code.ops[wave.current.pc].site; };
  auto describeWait = [](const Wave &wave) {
    return "wave " + std::to_string(wave.index) + " waits for " + wave.waitsFor;
  };
  const Wave &first = *std::ranges::find_if(waves, isLive);
  std::string message = "deadlock: " + describeWait(first) + ", and no wave can run";
  uint32_t last = first.current.pc;
  for (const Wave &wave : waves)
    if (isLive(wave) && std::exchange(last, wave.current.pc) != wave.current.pc)
      message += code.note(siteOf(wave), describeWait(wave));
  fail(Fault::Kind::Deadlock, siteOf(first), message);
}

void Block::notePoll(Word address, Word value) {
  polled = true;
  repeatedPolls = lastPoll == std::pair(address, value) ? repeatedPolls + 1 : 0;
  lastPoll = {address, value};
}

bool Block::isStuck() {
  if (std::exchange(seenVersion, grid.version) != grid.version) {
    seenStates.clear();
    return false;
  }
  size_t state = hashBytes(hashBytes(hashBytes(0, registers), shared.bytes()), privateMemory);
  for (const Wave &wave : waves)
    state = hashBytes(state, std::array<Word, 2>{wave.current.pc, wave.current.lanes});
  return !seenStates.insert(state).second;
}

void Block::reportStuck() {
  auto spinning =
      std::ranges::find_if(waves, [](const Wave &it) { return isLive(it) && !it.barrierRound; });
  const Wave &wave = spinning != waves.end() ? *spinning : *std::ranges::find_if(waves, isLive);
  fail(Fault::Kind::Deadlock, code.ops[wave.current.pc].site,
       "deadlock: this loop repeats for ever, and no other program changes what it reads");
}

void Block::releaseIfComplete(NamedBarrier &barrier) {
  uint32_t expected =
      barrier.expectedWaves != 0 ? barrier.expectedWaves : std::ranges::count_if(waves, isLive);
  if (barrier.arrivals == 0 || barrier.arrivals < expected)
    return;
  for (unsigned wave : Lanes{barrier.waiting})
    waves[wave].knowledge.join(barrier.knowledge);
  barrier = {barrier.round + 1};
}

Agent Block::addAgent(AgentKind kind, uint32_t owner) {
  agents.emplace_back(kind, owner);
  return agents.size() - 1;
}

std::string Block::describe(Stamp stamp) const {
  auto [kind, owner] = agents[stamp.agent];
  std::string issuer = stamp.lane == kManyLanes
                           ? "wave " + std::to_string(owner)
                           : "thread " + std::to_string(owner * code.target->waveSize + stamp.lane);
  switch (kind) {
  case AgentKind::Wave:
    return issuer;
  case AgentKind::Copies:
    return "an asynchronous copy of " + issuer;
  case AgentKind::BulkStores:
    return "a bulk store of " + issuer;
  case AgentKind::GroupMultiplies:
    return "a wgmma of the warp group of " + issuer;
  case AgentKind::BulkLoads:
    return "a bulk load";
  case AgentKind::TensorUnit:
    return "a tcgen05 instruction of " + issuer;
  case AgentKind::TileCopies:
    return "a tensor copy of " + issuer;
  }
  return issuer;
}

Step Block::fail(Fault::Kind kind, uint32_t site, const std::string &message) {
  std::string text = message;
  text.insert(std::min(text.find('\n'), text.size()), " (program " + std::to_string(id[0]) + ", " +
                                                          std::to_string(id[1]) + ", " +
                                                          std::to_string(id[2]) + ")");
  if (!grid.fault)
    grid.fault = code.fault(kind, site, text);
  return Step::Faulted;
}

} // namespace nereid::simulator
