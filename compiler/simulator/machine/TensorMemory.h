// A program's tensor memory, and who last touched each part of it (PTX ISA, "Tensor Memory").
#pragma once

#include "compiler/simulator/machine/Clock.h"

namespace nereid::simulator {

struct TensorMemory {
  static constexpr unsigned kLanes = 128;
  /// The lanes that one wave can reach.
  static constexpr unsigned kQuarterLanes = 32;
  /// Every instruction touches whole runs of so many lanes, so a run has one history.
  static constexpr unsigned kRunLanes = 16;
  static constexpr unsigned kRuns = kLanes / kRunLanes;

  enum class Operation : uint8_t { Load, Store, Product, Copy, Release };

  struct Visit {
    Stamp stamp{};
    Operation operation{};
    Word form = 0; ///< Of a product: its accumulator's address and its shape.
  };

  struct History {
    Visit writer;
    std::vector<Visit> readers; ///< The latest of each agent since.
  };

  struct Reservation {
    uint32_t first;
    uint32_t count;
    uint32_t site;
  };

  uint32_t &at(unsigned lane, unsigned column) { return cells[size_t{lane} * columns + column]; }
  History &historyOf(unsigned run, unsigned column) { return histories[column * kRuns + run]; }

  uint32_t columns = 0; ///< 0 until the first allocation.
  std::vector<uint32_t> cells;
  std::vector<History> histories;
  std::vector<Reservation> reservations;
  uint32_t largestRequest = UINT32_MAX; ///< Requests may not grow. 0 once the permit is given up.
};

} // namespace nereid::simulator
