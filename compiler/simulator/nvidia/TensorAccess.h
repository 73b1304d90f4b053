// The order of accesses to tensor memory (PTX ISA, "Memory Consistency Model for 5th generation of
// TensorCore operations").
//
// An access must come after each earlier one to the same cells, unless both read. It does if:
// 1. both are its wave's, and `wait::ld` or `wait::st` lies between them; or
// 2. the earlier one was completed (by that wait and `fence::before_thread_sync`, or by a
//    `commit`), a barrier passed that on, and this wave has since run `fence::after_thread_sync`;
//    or
// 3. one thread issued both, and they are pipelined: see `isPipelined`.
#pragma once

#include "compiler/simulator/machine/Machine.h"

namespace nereid::simulator::ptx {

/// `lane << 16 | column`.
struct TensorAddress {
  explicit TensorAddress(Word bits) : lane(bits >> 16 & 0xFFFF), column(bits & 0xFFFF) {}

  unsigned lane, column;
};

/// One instruction's use of tensor memory. Its data moves at once.
class TensorAccess {
public:
  /// `lane` is the issuing one, or `kManyLanes`.
  TensorAccess(Instance &x, TensorMemory::Operation operation, unsigned lane, Word form = 0);

  /// Claims `columns` columns of `lanes` lanes. Each gives false after a fault.
  bool read(unsigned lane, unsigned lanes, unsigned column, unsigned columns);
  bool write(unsigned lane, unsigned lanes, unsigned column, unsigned columns);

  /// For what a product or a copy reads of shared memory.
  const Accessor &unit() const { return accessor; }

private:
  bool claim(unsigned lane, unsigned lanes, unsigned column, unsigned columns, bool writes);
  bool follows(const TensorMemory::Visit &earlier) const;
  const char *findMissingStep(const TensorMemory::Visit &earlier) const;
  std::string describe(const TensorMemory::Visit &visit) const;

  Instance &x;
  Accessor accessor;
  TensorMemory::Visit self;
};

/// `tcgen05.wait::ld` and `wait::st`.
Step awaitTensorAccesses(Instance &x, Queue &queue);
/// `tcgen05.commit`. The input is the `mbarrier`.
Step commitTensorProducts(Instance &x);

} // namespace nereid::simulator::ptx
