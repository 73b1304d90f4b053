#include "compiler/simulator/nvidia/TensorAccess.h"

#include "compiler/simulator/nvidia/TransactionBarrier.h"

namespace nereid::simulator::ptx {
namespace {

using Visit = TensorMemory::Visit;
using enum TensorMemory::Operation;

Queue &queueOf(Wave &wave, TensorMemory::Operation operation) {
  return operation == Load    ? wave.tensorLoads
         : operation == Store ? wave.tensorStores
                              : wave.tensorProducts;
}

/// "Pipelined tcgen05 Instructions" orders a product after a copy, and after a product of the same
/// accumulator and shape. It is silent on a copy after either, but NVIDIA's own block-scaled
/// kernels copy the next scales over those of a product in flight.
bool isPipelined(const Visit &earlier, const Visit &later) {
  if (earlier.stamp.agent != later.stamp.agent || earlier.stamp.lane != later.stamp.lane)
    return false;
  if (later.operation == Product)
    return earlier.operation == Copy || earlier.form == later.form;
  return later.operation == Copy;
}

} // namespace

TensorAccess::TensorAccess(Instance &x, TensorMemory::Operation operation, unsigned lane, Word form)
    : x(x), accessor(operation == Release
                         ? x.accessor(lane)
                         : x.enqueue(queueOf(x.wave, operation), AgentKind::TensorUnit, lane)),
      self{accessor.stamp, operation, form} {}

bool TensorAccess::read(unsigned lane, unsigned lanes, unsigned column, unsigned columns) {
  return claim(lane, lanes, column, columns, false);
}

bool TensorAccess::write(unsigned lane, unsigned lanes, unsigned column, unsigned columns) {
  return claim(lane, lanes, column, columns, true);
}

/// `dealloc` is not asynchronous, so it needs no fences.
bool TensorAccess::follows(const Visit &earlier) const {
  return (self.operation == Release ? x.wave.knowledge.ordered : x.wave.tensorsAcquired)
      .covers(earlier.stamp);
}

const char *TensorAccess::findMissingStep(const Visit &earlier) const {
  const Knowledge &known = x.wave.knowledge;
  if (known.ordered.covers(earlier.stamp))
    return known.tensorsReleased.covers(earlier.stamp) ? "tcgen05.fence::after_thread_sync"
                                                       : "tcgen05.fence::before_thread_sync";
  Wave &issuer = x.block.waves[x.block.agents[earlier.stamp.agent].second];
  bool isOpen = earlier.stamp.time > queueOf(issuer, earlier.operation).done;
  if (earlier.operation == Product || earlier.operation == Copy)
    return isOpen ? "tcgen05.commit" : "wait on the mbarrier of its commit";
  return !isOpen ? "barrier" : earlier.operation == Load ? "tcgen05.wait::ld" : "tcgen05.wait::st";
}

std::string TensorAccess::describe(const Visit &visit) const {
  constexpr const char *kNames[] = {"ld", "st", "mma", "cp", "dealloc"};
  Agent wave = x.block.agents[visit.stamp.agent].second;
  return std::string("a tcgen05.") + kNames[static_cast<unsigned>(visit.operation)] + " of " +
         x.block.describe(Stamp::of(wave, 0, visit.stamp.lane, 0));
}

bool TensorAccess::claim(unsigned lane, unsigned lanes, unsigned column, unsigned columns,
                         bool writes) {
  TensorMemory &memory = x.block.tensors;
  auto say = [&](unsigned at) {
    return describe(self) +
           (self.operation == Release ? " frees"
            : writes                  ? " writes"
                                      : " reads") +
           " column " + std::to_string(at);
  };
  for (unsigned at = column; at < column + columns; ++at) {
    auto holds = [at](const TensorMemory::Reservation &it) { return at - it.first < it.count; };
    if (std::ranges::none_of(memory.reservations, holds)) {
      x.fail(Fault::Kind::OutOfBounds,
             "out of bounds: " + say(at) + " of tensor memory, which is not allocated");
      return false;
    }
    auto isOrdered = [&](const Visit &earlier, const char *verb) {
      // A copy may follow a product's reads, but not its sums.
      bool overwritesSums = self.operation == Copy && earlier.form != 0;
      if (follows(earlier) || (isPipelined(earlier, self) && !overwritesSums))
        return true;
      x.fail(Fault::Kind::Race,
             "race on tensor memory: " + say(at) + ", which is " + verb + " by " +
                 describe(earlier) + " with no " + findMissingStep(earlier) + " in between" +
                 x.block.code.note(earlier.stamp.site, verb + std::string(" here")));
      return false;
    };
    for (unsigned first = lane; first < lane + lanes; first += TensorMemory::kRunLanes) {
      auto &[writer, readers] = memory.historyOf(first / TensorMemory::kRunLanes, at);
      if (!isOrdered(writer, "written"))
        return false;
      if (!writes) {
        std::erase_if(readers, [&](const Visit &it) { return it.stamp.agent == self.stamp.agent; });
        readers.push_back({self.stamp, self.operation});
        continue;
      }
      if (!std::ranges::all_of(readers, [&](const Visit &it) { return isOrdered(it, "read"); }))
        return false;
      writer = self;
      readers.clear();
    }
  }
  return true;
}

Step awaitTensorAccesses(Instance &x, Queue &queue) {
  if (!x.requireWholeWave("tcgen05.wait"))
    return Step::Faulted;
  queue.done = queue.time++;
  if (queue.agent != kNoAgent)
    for (Clock *clock : {&x.wave.knowledge.ordered, &x.wave.tensorsAcquired})
      clock->advance(queue.agent, {queue.done});
  x.wave.converge();
  return Step::Next;
}

/// It covers only what the committing thread has issued, and implies `fence::before_thread_sync`.
Step commitTensorProducts(Instance &x) {
  Queue &queue = x.wave.tensorProducts;
  Knowledge known;
  x.wave.release(x.lanes, known);
  if (queue.agent != kNoAgent && (queue.issuers & ~x.lanes) == 0) {
    queue.issuers = 0;
    queue.done = queue.time++;
  }
  if (queue.agent != kNoAgent)
    known.ordered.advance(queue.agent, {queue.done});
  known.tensorsReleased.join(known.ordered);
  for (unsigned lane : Lanes{x.lanes})
    if (!arriveAt(x, lane, x.in(0)[lane], known, 1, 0))
      return Step::Faulted;
  return Step::Next;
}

} // namespace nereid::simulator::ptx
