// The checked accesses that effects are made of.
#include "compiler/simulator/machine/Machine.h"

#include <cstring>

namespace nereid::simulator {

bool Instance::requireWholeWave(const char *instruction) {
  if (lanes == wave.live)
    return true;
  fail(Fault::Kind::Illegal, std::string(instruction) + " needs the whole wave, but thread " +
                                 std::to_string(thread(std::countr_zero(wave.live & ~lanes))) +
                                 " does not run it");
  return false;
}

bool Instance::requireUniform(unsigned index, const char *what) {
  Word expected = first(index);
  for (unsigned lane : Lanes{lanes}) {
    if (in(index)[lane] == expected)
      continue;
    fail(Fault::Kind::Illegal, std::string(what) + " must be the same in all lanes, but thread " +
                                   std::to_string(thread(lane)) + " has another");
    return false;
  }
  return true;
}

std::string Instance::describeAccess(unsigned lane, Word bytes, bool writes) const {
  return block.describe(Stamp::of(wave.index, 0, lane, 0)) + (writes ? " writes " : " reads ") +
         std::to_string(bytes) + (bytes == 1 ? " byte" : " bytes");
}

bool Instance::checkAlignment(unsigned lane, Word address, Word alignment, bool writes) {
  if ((address & (alignment - 1)) == 0)
    return true;
  fail(Fault::Kind::Misaligned,
       "misaligned access: " + block.describe(Stamp::of(wave.index, 0, lane, 0)) +
           (writes ? " writes" : " reads") + " at an address that is " +
           std::to_string(address % alignment) + " past a multiple of " +
           std::to_string(alignment));
  return false;
}

std::byte *Instance::findGlobal(unsigned lane, Word address, Word bytes, bool writes) {
  std::byte *host = block.grid.find(address, bytes, writes);
  if (host)
    return host;
  std::string message =
      (block.grid.find(address, bytes, false) ? "read-only memory: " : "out of bounds: ") +
      describeAccess(lane, bytes, writes) + " at " + block.grid.locate(address, op.site);
  for (Word wrap = Word{1} << 32; wrap <= Word{8} << 32; wrap *= 2)
    if (block.grid.find(address + wrap, bytes, writes))
      fail(Fault::Kind::OffsetOverflow, message + "; a 32-bit offset overflowed");
  fail(Fault::Kind::OutOfBounds, message);
  return nullptr;
}

bool Instance::readGlobal(unsigned lane, Word address, uint32_t bytes, void *to) {
  const std::byte *host = findGlobal(lane, address, bytes, false);
  if (host)
    std::memcpy(to, host, bytes);
  return host != nullptr;
}

bool Instance::writeGlobal(unsigned lane, Word address, uint32_t bytes, const void *from) {
  std::byte *host = findGlobal(lane, address, bytes, true);
  if (host && std::memcmp(host, from, bytes) != 0) {
    std::memcpy(host, from, bytes);
    ++block.grid.version;
  }
  return host != nullptr;
}

bool Instance::checkSharedBounds(const Accessor &accessor, Word address, uint32_t bytes,
                                 bool writes) {
  if (Grid::Range{kSharedBase, block.code.sharedBytes}.holds(address, bytes))
    return true;
  fail(Fault::Kind::OutOfBounds,
       "out of bounds: " + describeAccess(accessor.lane, bytes, writes) + " at byte " +
           std::to_string(static_cast<int32_t>(address - kSharedBase)) +
           " of shared memory, which has " + std::to_string(block.code.sharedBytes) + " bytes");
  return false;
}

bool Instance::reportConflict(const Accessor &accessor, const Conflict &conflict, Word address,
                              bool writes) {
  bool wasAsynchronous = block.agents[conflict.earlier.agent].first != AgentKind::Wave;
  bool isOvertaken = conflict.kind == Conflict::Kind::Overtaken;
  std::string verb = conflict.kind == Conflict::Kind::Access || isOvertaken ? "read" : "written";
  std::string missing = wasAsynchronous ? "wait that covers it" : "barrier";
  if (conflict.kind == Conflict::Kind::MissingProxyFence || isOvertaken)
    missing = block.code.target->isNvidia()           ? "fence.proxy.async"
              : block.code.target->has(SplitCounters) ? "s_wait_dscnt"
                                                      : "s_waitcnt on lgkmcnt";
  fail(Fault::Kind::Race,
       "race on shared memory: " + block.describe(accessor.stamp) +
           (writes ? " writes" : " reads") + " at byte " + std::to_string(address - kSharedBase) +
           ", which is " + verb + " by " + block.describe(conflict.earlier) + " with no " +
           missing + " in between" + block.code.note(conflict.earlier.site, verb + " here"));
  return false;
}

bool Instance::readShared(const Accessor &accessor, Word address, uint32_t bytes, void *to) {
  if (!checkSharedBounds(accessor, address, bytes, false))
    return false;
  std::optional<Conflict> conflict = block.shared.read(accessor, address - kSharedBase, bytes, to);
  return !conflict || reportConflict(accessor, *conflict, address, false);
}

bool Instance::writeShared(const Accessor &accessor, Word address, uint32_t bytes,
                           const void *from) {
  if (!checkSharedBounds(accessor, address, bytes, true))
    return false;
  std::optional<Conflict> conflict =
      block.shared.write(accessor, address - kSharedBase, bytes, from);
  return !conflict || reportConflict(accessor, *conflict, address, true);
}

Accessor Instance::accessor(unsigned lane) const {
  return {&wave.knowledge,   Stamp::of(wave.index, wave.time, lane, op.site),
          wave.index,        lane,
          wave.copies.agent, wave.copies.done};
}

Accessor Instance::enqueue(Queue &queue, AgentKind kind, unsigned lane) {
  if (queue.agent == kNoAgent)
    queue.agent = block.addAgent(kind, wave.index);
  queue.issuers |= lane == kManyLanes ? lanes : Mask{1} << lane;
  queue.lastIssue = queue.time;
  queue.lastSite = op.site;
  Accessor result = accessor(lane);
  result.stamp = Stamp::of(queue.agent, queue.time, lane, op.site);
  result.usesAsyncProxy = kind != AgentKind::Copies;
  return result;
}

} // namespace nereid::simulator
