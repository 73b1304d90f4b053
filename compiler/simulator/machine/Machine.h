// The state of a launch: a grid of blocks, each a few waves.
#pragma once

#include "compiler/simulator/machine/SharedMemory.h"
#include "compiler/simulator/machine/TensorMemory.h"

#include <deque>
#include <map>
#include <unordered_set>

namespace nereid::simulator {

enum class AgentKind : uint8_t {
  Wave,
  Copies,
  BulkStores,
  GroupMultiplies,
  BulkLoads,
  TensorUnit,
  TileCopies
};

/// Asynchronous operations that are committed in groups and awaited in order.
struct Queue {
  struct Group {
    uint32_t time;
    Mask committers;
    Mask issuers;
  };

  Agent agent = kNoAgent;
  uint32_t time = 1; ///< Of the operations that are not yet committed.
  uint32_t done = 0;
  Mask issuers = 0;
  uint32_t lastIssue = 0; ///< The time of the latest operation.
  uint32_t lastSite = 0;
  std::deque<Group> groups;

  void commit(Mask lanes);
  /// Completes all but the `pending` latest groups of these lanes.
  void wait(Mask lanes, Word pending);
};

struct Wave {
  struct Path {
    uint32_t pc;
    Mask lanes;
  };

  /// A chunk of a bulk store that is on its way to global memory.
  struct LateStore {
    std::byte *to;
    std::array<std::byte, 16> bytes;
    uint32_t time;
    /// For a reduction: combines the bytes with those in memory.
    std::function<void(std::byte *, const std::byte *)> combine;
    uint32_t size = sizeof bytes;
  };

  Agent index = 0;
  Word *registers = nullptr;
  Mask live = 0;
  Path current{};
  std::vector<Path> parked;
  const char *waitsFor = "";

  Knowledge knowledge;
  uint32_t time = 1;
  uint32_t converged = 0; ///< When its lanes last ran a collective instruction together.
  Queue copies, multiplies;
  Queue bulkStores; ///< On AMD, the tensor copies in both directions.
  Queue tensorLoads, tensorStores, tensorProducts;
  Clock tensorsAcquired; ///< The accesses to tensor memory that its own come after.
  std::vector<LateStore> lateStores;
  bool multipliesFenced = false;
  std::optional<uint32_t> barrierRound; ///< Of the barrier at which it has arrived.
  uint32_t registerLimit = 0;
  std::array<uint32_t, kMaxLanes> overflowSites{};

  /// Orders the accesses of its lanes so far before all their later ones.
  void synchronize();
  void converge() { converged = time++; }
  /// Adds what the arrival of these lanes makes known.
  void release(Mask lanes, Knowledge &to);
  void fenceAsyncProxy(Mask lanes);
};

struct NamedBarrier {
  uint32_t round = 0;
  uint32_t expectedWaves = 0; ///< 0 for all that have not exited.
  uint32_t arrivals = 0;
  Mask waiting = 0;
  Knowledge knowledge;
};

/// PTX ISA, "Contents of the mbarrier object".
struct TransactionBarrier {
  Agent agent = kNoAgent;
  uint32_t time = 1;
  uint32_t phase = 0;
  int64_t expected = 0;
  int64_t pending = 0;
  int64_t bytes = 0;
  uint32_t lastCopy = 0; ///< The time of the latest copy, and the latest that a wave has awaited.
  uint32_t lastAwaited = 0;
  uint32_t copySite = 0;
  Knowledge arriving, completed;
};

class Grid;

/// One program of the grid. Its storage serves the next program when it has ended.
class Block {
public:
  enum class State : uint8_t { Running, Ended, Faulted };

  explicit Block(Grid &grid);

  void start(std::array<uint32_t, 3> position);
  /// Gives each wave a bounded number of turns.
  State runSlice();
  /// Whether it was in this very state after an earlier slice, with global memory as it is now.
  bool isStuck();
  void reportStuck();
  /// Records a read of something that another program may be about to write.
  void notePoll(Word address, Word value);

  /// Completes a wave's bulk stores up to a time. They have no order, so the latest land first.
  void landStores(Wave &wave, uint32_t time);

  Agent addAgent(AgentKind kind, uint32_t owner);
  std::string describe(Stamp stamp) const;
  void releaseIfComplete(NamedBarrier &barrier);
  Step fail(Fault::Kind kind, uint32_t site, const std::string &message);

  Grid &grid;
  const Code &code;
  std::array<uint32_t, 3> id{};
  std::vector<Wave> waves;
  SharedMemory shared;
  TensorMemory tensors;
  std::vector<std::byte> privateMemory;
  std::array<NamedBarrier, 16> barriers;
  std::map<Word, TransactionBarrier> transactionBarriers;
  std::vector<std::pair<AgentKind, uint32_t>> agents;
  uint32_t freeRegisters = 0; ///< For each lane of a wave, after `setmaxnreg.dec`.
  bool polled = false;        ///< In its latest slice.
  Word nanoseconds = 0;       ///< See `readClock`.

private:
  enum class Turn : uint8_t { Progressed, Blocked, Faulted };

  Turn runWave(Wave &wave);
  bool checkAwaited(Wave &wave, const Op &op);
  void branch(Wave &wave, const Op &op);
  State finish();
  void reportDeadlock();

  std::vector<Word> registers;
  std::pair<Word, Word> lastPoll;
  uint32_t repeatedPolls = 0;
  uint64_t seenVersion = 0;
  std::unordered_set<size_t> seenStates;
};

class Grid {
public:
  struct Range {
    Word begin = 0;
    Word size = 0;
    bool writable = false;
    std::string_view name;

    bool holds(Word address, Word bytes) const {
      return address - begin <= size && bytes <= size - (address - begin);
    }
  };

  Grid(const Code &code, const Launch &launch);

  void run();

  /// The host bytes at a global address, or null unless one allocation holds them all.
  std::byte *find(Word address, Word bytes, bool writes) {
    if (recent.holds(address, bytes) && (recent.writable || !writes))
      return reinterpret_cast<std::byte *>(address); // NOLINT(performance-no-int-to-ptr)
    return search(address, bytes, writes);
  }
  /// Says where an address lies, in terms of the allocation that a site's pointer came from.
  std::string locate(Word address, uint32_t site) const;

  const Code &code;
  const Launch &launch;
  std::vector<Word> arguments;
  uint64_t version = 1; ///< Grows whenever global memory changes.
  std::optional<Fault> fault;

private:
  std::byte *search(Word address, Word bytes, bool writes);

  std::vector<Range> ranges;
  Range recent;
};

/// The lanes of `among` in which a row is not zero.
Mask lanesWhere(const Word *row, Mask among);

/// One execution of an effect by one wave.
class Instance {
public:
  Instance(Block &block, Wave &wave, const Op &op, Mask lanes)
      : block(block), wave(wave), op(op), lanes(lanes), width(block.code.target->waveSize),
        rows(block.code.operands.data() + op.operands) {}

  Word *out(unsigned index) const { return wave.registers + size_t{rows[index]} * width; }
  const Word *in(unsigned index) const { return out(op.results + index); }
  /// An input in the first active lane.
  Word first(unsigned index) const { return in(index)[std::countr_zero(lanes)]; }
  unsigned thread(unsigned lane) const { return wave.index * width + lane; }

  Step fail(Fault::Kind kind, const std::string &message) {
    return block.fail(kind, op.site, message);
  }
  Step waitFor(const char *what) {
    wave.waitsFor = what;
    return Step::Blocked;
  }

  /// Each of these reports a fault and gives false or null if the check fails.
  bool requireWholeWave(const char *instruction);
  bool requireUniform(unsigned index, const char *what);
  bool checkAlignment(unsigned lane, Word address, Word alignment, bool writes);
  std::byte *findGlobal(unsigned lane, Word address, Word bytes, bool writes);
  bool readShared(const Accessor &accessor, Word address, uint32_t bytes, void *to);
  bool writeShared(const Accessor &accessor, Word address, uint32_t bytes, const void *from);
  bool readGlobal(unsigned lane, Word address, uint32_t bytes, void *to);
  bool writeGlobal(unsigned lane, Word address, uint32_t bytes, const void *from);

  /// An ordinary access by a lane, or by `kManyLanes`.
  Accessor accessor(unsigned lane) const;
  /// An access that lasts until its group in the queue has been awaited.
  Accessor enqueue(Queue &queue, AgentKind kind, unsigned lane);

  Block &block;
  Wave &wave;
  const Op &op;
  const Mask lanes;
  const unsigned width;

private:
  std::string describeAccess(unsigned lane, Word bytes, bool writes) const;
  bool checkSharedBounds(const Accessor &accessor, Word address, uint32_t bytes, bool writes);
  bool reportConflict(const Accessor &accessor, const Conflict &conflict, Word address,
                      bool writes);

  const Row *rows;
};

} // namespace nereid::simulator
