// A kernel as the interpreter takes it: scalar operations, each done for a whole wave at once.
#pragma once

#include "compiler/simulator/Simulator.h"
#include "runtime/Locks.h"

#include <bit>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

namespace nereid::simulator {

/// One lane's value of any scalar type, zero-extended.
using Word = uint64_t;
/// A set of lanes.
using Mask = uint64_t;
/// A register: one `Word` for each lane.
using Row = uint32_t;
using Rows = std::vector<Row>;

inline constexpr Row kNoRow = ~Row{0};
inline constexpr unsigned kMaxLanes = std::numeric_limits<Mask>::digits;

/// Shared addresses start above zero, so that an access below them is caught.
inline constexpr Word kSharedBase = 1024;
/// Generic addresses of shared and private memory. No host address looks like these.
inline constexpr Word kSharedWindow = Word{0x5A5A} << 48;
inline constexpr Word kPrivateWindow = Word{0x5B5B} << 48;
inline constexpr Word kWindowOffset = 0xFFFFFFFF;
/// What undefined bytes hold: a NaN in nearly every float format.
inline constexpr Word kPoison = ~Word{0};

constexpr Word lowBits(unsigned count) { return count >= 64 ? ~Word{0} : (Word{1} << count) - 1; }
constexpr int64_t signExtend(Word value, unsigned bits) {
  return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}
constexpr bool hasLane(Mask mask, unsigned lane) { return (mask >> lane & 1) != 0; }

/// `for (unsigned lane : Lanes{mask})` visits the lanes of a mask, lowest first.
struct Lanes {
  Mask rest;

  Lanes begin() const { return *this; }
  static Lanes end() { return {0}; }
  unsigned operator*() const { return std::countr_zero(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const Lanes &) const = default;
};

struct Site {
  uint32_t file = 0;
  uint32_t line = 0;
  uint32_t column = 0;
  std::optional<uint32_t> origin; ///< The parameter that an access's address is an offset from.
};

enum class Step : uint8_t {
  Next,
  Blocked, ///< The operation is tried again later.
  Faulted,
};

class Instance;

/// Computes each lane of `out` from the same lane of the inputs. It is safe on any bits, since it
/// also runs for inactive lanes.
using LaneFunction = void (*)(Word *out, const Word *a, const Word *b, const Word *c,
                              Word immediate, unsigned lanes);
/// Anything else. It writes the active lanes of its results, and no others.
using Effect = std::function<Step(Instance &)>;

struct Op {
  enum class Kind : uint8_t {
    Map,    ///< One result and three inputs.
    Effect, ///< `immediate` is the index of the effect.
    Branch, ///< To the low half of `immediate` where the input is set, else to the high half.
    Exit,
  };

  LaneFunction function = nullptr;
  Word immediate = 0;
  uint32_t operands = 0; ///< Where its results, and then its inputs, are in `Code::operands`.
  Row predicate = kNoRow;
  uint32_t site = 0;
  /// The inputs that may come from a `wgmma`, and must have been awaited by now.
  uint32_t awaitedInputs = 0;
  uint16_t results = 0;
  uint16_t inputs = 0;
  Kind kind = Kind::Map;
};

struct Parameter {
  Row row;
  uint32_t bytes;
  bool byAddress; ///< The kernel receives the value's address, as for a tensor map.
  std::string name;
};

/// Blocks are in topological order, and each loop is contiguous and ends in its only back edge. So
/// a wave that always runs its earliest lanes first reconverges wherever the hardware does.
struct Code {
  const Target *target = nullptr;
  uint32_t threads = 0;
  uint32_t sharedBytes = 0;
  uint32_t privateBytes = 0;
  uint32_t registerLimit = 0; ///< The kernel's `maxnreg`, or 0.
  /// Divides the address and size of every access to shared memory.
  uint32_t sharedGranule = 16;
  uint32_t rowCount = 0;

  std::vector<Op> ops;
  Rows operands;
  std::vector<Effect> effects;
  std::vector<std::pair<Row, Word>> constants;
  std::vector<Parameter> parameters;
  std::vector<std::vector<std::byte>> tables; ///< The module's constant data.
  /// Its variables, which start as zeros and outlive a launch. One launch at a time may use them.
  mutable std::vector<std::vector<std::byte>> variables;
  mutable nereid::Turn variablesTurn;
  mutable bool areVariablesStale = false; ///< The latest launch did not reach its end.
  std::vector<std::string> files{""};
  std::vector<Site> sites{Site{}};

  Fault fault(Fault::Kind kind, uint32_t site, std::string message) const;
  /// A line to append to a fault's message.
  std::string note(uint32_t site, const std::string &message) const;
};

} // namespace nereid::simulator
