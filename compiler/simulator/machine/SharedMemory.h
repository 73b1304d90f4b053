// A program's shared memory, and who last touched each part of it.
#pragma once

#include "compiler/simulator/machine/Clock.h"

namespace nereid::simulator {

/// One thread's, or one asynchronous operation's, view when it touches shared memory.
struct Accessor {
  const Knowledge *knowledge;
  Stamp stamp; ///< What the access is recorded as.
  /// The issuing thread, which knows its own past and the copies that it has awaited itself.
  Agent wave;
  unsigned lane;
  Agent copies;
  uint32_t copiesDone;
  bool usesAsyncProxy = false;
  /// A write that overtakes what the agents below this number, the waves, have not fenced.
  Agent overtakes = 0;

  bool follows(Stamp earlier) const {
    if (knowledge->ordered.covers(earlier))
      return true;
    return earlier.lane == lane && lane != kManyLanes &&
           (earlier.agent == wave || (earlier.agent == copies && earlier.time <= copiesDone));
  }
};

struct Conflict {
  enum class Kind : uint8_t { Write, Access, MissingProxyFence, Overtaken };
  Kind kind;
  Stamp earlier;
};

/// A write that changes a place must follow every earlier access to it. A read must follow one
/// access that left or found the present value there. So threads may all store the same value.
///
/// Offsets and sizes are in bounds and are multiples of the granule.
class SharedMemory {
public:
  SharedMemory(uint32_t size, uint32_t granule);

  /// Poisons the bytes and forgets their history.
  void reset();

  std::optional<Conflict> read(const Accessor &accessor, uint32_t offset, uint32_t size, void *to);
  std::optional<Conflict> write(const Accessor &accessor, uint32_t offset, uint32_t size,
                                const void *from);

  std::span<std::byte> bytes() { return data; }

private:
  /// Agents that read get a column each: at most four for each wave.
  using Columns = std::array<Mask, 2>;

  struct Cell {
    Stamp writer;
    Columns visitors; ///< Who has read the value, or written it again, since.
  };

  unsigned columnOf(Agent agent);
  void visit(const Accessor &accessor, unsigned column, uint32_t index);
  template <class Predicate>
  const Stamp *findVisitor(uint32_t index, Predicate predicate) const;

  unsigned shift;
  std::vector<std::byte> data;
  std::vector<Cell> cells;
  std::vector<Agent> columnAgents;
  std::vector<std::unique_ptr<Stamp[]>> columns; ///< Valid only where `visitors` says so.
};

} // namespace nereid::simulator
