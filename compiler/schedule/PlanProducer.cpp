// A load can go to the producer if
// 1. it may pass every store that can come before it (`MemorySummary::allowsEarly`), and the kernel
//    never waits for another program;
// 2. the producer can repeat its address and the control flow around it: they come from arithmetic
//    and from small loads that meet rule 1, with nothing that crosses threads; and
// 3. either a tensor map can describe it, or threads can copy it.
//
// A lone thread drives the copy engine, or for a tile of many pages, one of each wave. For anything
// else, such as gathered rows or scales, the whole warp group copies. Operands of products come
// first. A loop's other loads then ride in their slots.
//
// The producer can also fall behind, as when a loop has no iterations. So the consumers never store
// before it has repeated the small loads that come earlier.
#include "compiler/analysis/Memory.h"
#include "compiler/analysis/Occupancy.h"
#include "compiler/analysis/Registers.h"
#include "compiler/analysis/Slice.h"
#include "compiler/layout/Product.h"
#include "compiler/schedule/BulkCopies.h"
#include "compiler/schedule/Issuer.h"
#include "compiler/schedule/Producer.h"
#include "compiler/transforms/Products.h"

using namespace mlir;

namespace nereid::scheduling {
namespace {

/// A producer can hold an index tile of this size. A copy this small is no real gathering.
constexpr unsigned kSmallBytes = 2048;
/// The registers of a producer that only drives the copy engine, and of one that also gathers.
constexpr unsigned kLoneRegisters = 24, kGatheringRegisters = 32;
/// Those have room for the counters of this many rings.
constexpr unsigned kUsualRings = 4;

Operation *loopOf(Operation *op) { return op->getParentOfType<LoopLikeOpInterface>(); }

bool copiesInBulk(const Group &group) {
  return llvm::any_of(group.streams, [](const Stream &stream) { return stream.box.has_value(); });
}

/// An address takes two words for each row that a thread copies.
unsigned addressWords(const Group &group) {
  unsigned words = 0;
  for (const Stream &stream : group.streams)
    if (!stream.box)
      words += 2U << llvm::popcount(stream.layout.registerMask() &
                                    ~maskOf(Contiguity::of(stream.load).bits));
  return words;
}

/// Loops that follow one another use the same registers for their addresses, but each ring's slot
/// and phase stay live throughout.
unsigned registersToGather(ArrayRef<Group> groups, const Producer &producer) {
  unsigned addresses = 0;
  for (const Group &innermost : groups) {
    unsigned live = 0;
    for (const Group &group : groups)
      if (group.firstReader->getBlock()->findAncestorOpInBlock(*innermost.firstReader))
        live += addressWords(group);
    addresses = std::max(addresses, live);
  }
  unsigned rings = producer.channels.size() + producer.meetings.size();
  unsigned counters = 2 * (std::max(rings, kUsualRings) - kUsualRings);
  return llvm::alignTo(kGatheringRegisters + addresses + counters, kRegisterGranule);
}

class ProducerPlanner {
public:
  ProducerPlanner(tile::KernelOp kernel, const KernelContext &context, const Choice &choice,
                  Remarks &remarks)
      : kernel(kernel), context(context), choice(choice), memory(MemorySummary::of(kernel)),
        slice(kernel, [this](Operation *op) { return canRepeat(op); }) {
    this->context.remarks = &remarks;
    llvm::erase_if(memory.writers, [loads = collectOps<tile::LoadOp>(kernel)](Operation *writer) {
      return llvm::all_of(loads, [&](Operation *load) { return arePromisedApart(load, writer); });
    });
  }

  std::optional<Producer> run() {
    for (tile::AwaitLaunchOp wait : collectOps<tile::AwaitLaunchOp>(kernel))
      if (!slice.addInputsOf(wait))
        return decline("it could not repeat the branch around gdc_wait");
    SmallVector<tile::LoadOp> loads = collectOps<tile::LoadOp>(kernel);
    for (tile::LoadOp load : loads)
      if (loopOf(load) && stagingWrite(load))
        addOperand(load, /*mayGather=*/true);
    if (llvm::none_of(groups, [&](const Group &group) { return slotsFor(group) > 1; }))
      return decline("no operand of a loop's product can be loaded early");
    // Single waves that gather for themselves lose nothing by it, and keep their registers.
    if (feedsSingleWaves(context.target()) && llvm::none_of(groups, copiesInBulk))
      return decline("the copy engine can load no operand");
    for (tile::LoadOp load : loads)
      if (!loopOf(load) && stagingWrite(load) && !choice.isLean)
        addOperand(load, gatheredBytes() > kSmallBytes && bytesOf(load) <= choice.sideBytes);
    addSideLoads(loads);

    Producer producer;
    if (llvm::any_of(groups, std::mem_fn(&Group::takesAllThreads)))
      producer.threads = WarpGroup::kWaves * context.target().waveSize;
    producer.issuer = planIssuer(kernel, context, groups);
    llvm::stable_sort(groups, [&](const Group &a, const Group &b) {
      return llvm::find(loads, a.streams[0].load) < llvm::find(loads, b.streams[0].load);
    });
    for (Group &group : groups)
      channelFor(group, producer).groups.push_back(group);
    if (!choice.isLean)
      producer.stagings = planBulkStores(kernel, context);
    kernel->walk([&](Block *block) { planMeetings(*block, producer); });
    producer.need =
        std::max(producer.threads > 1 ? registersToGather(groups, producer) : kLoneRegisters,
                 producer.issuer ? Issuer::kRegisters : 0);
    return producer;
  }

private:
  std::nullopt_t decline(const Twine &reason) {
    context.missed(kernel, "no producer: " + reason);
    return std::nullopt;
  }

  std::optional<Stream> gathering(tile::LoadOp load) const {
    return Stream::byThreads(
        load, {context.threadShape().laneBits, llvm::Log2_32(WarpGroup::kWaves)}, context.target());
  }

  bool canRepeat(Operation *op) const {
    if (auto load = dyn_cast<tile::LoadOp>(op))
      return bytesOf(load) <= kSmallBytes && mayBeEarly(load);
    if (auto convert = dyn_cast<wave::ConvertOp>(op))
      return !wave::layoutAttrOf(convert.getSource().getType());
    return isMemoryEffectFree(op) && !isa<wave::VoteOp, wave::PartialSumOp, tile::GatherOp>(op);
  }

  bool mayBeEarly(tile::LoadOp load) const {
    return memory.allowsEarly(load, isStreamed(load, context.options.numStages));
  }

  bool admit(tile::LoadOp load) { return mayBeEarly(load) && slice.addInputsOf(load); }

  void addOperand(tile::LoadOp load, bool mayGather) {
    std::optional<Stream> stream = gathering(load);
    wave::BufferType type = stagingWrite(load).getBuffer().getType();
    if (std::optional<BulkBox> box = boxFor(load, type); box && planTensorMap(load, *box, context))
      stream = Stream{.load = load, .type = type, .box = box};
    if (!stream || stream->read || (!stream->box && !mayGather))
      return;
    if (!admit(load)) {
      context.missed(load, "not given to a producer: it cannot run ahead of the computation");
      return;
    }
    Operation *reader = firstReader(*stream);
    Group *found =
        llvm::find_if(groups, [&](const Group &group) { return group.firstReader == reader; });
    (found == groups.end() ? groups.emplace_back(Group{{}, reader}) : *found)
        .streams.push_back(*stream);
  }

  void addSideLoads(ArrayRef<tile::LoadOp> loads) {
    SmallVector<Stream> sides;
    // Later loads come first, so that those which compute their addresses are known as such.
    for (tile::LoadOp load : llvm::reverse(loads)) {
      Group *group = hostFor(load);
      if (!group || slotsFor(*group) < 2 || bytesOf(load) > choice.sideBytes ||
          slice.contains(load.getOperation()) || wouldSetTwinsApart(*group, load))
        continue;
      std::optional<Stream> stream = gathering(load);
      auto isTaken = [&](const Group &other) {
        return llvm::any_of(other.streams, [&](const Stream &it) { return it.load == load; });
      };
      if (stream && stream->read && llvm::none_of(groups, isTaken) && admit(load))
        sides.push_back(*stream);
    }
    for (const Stream &stream : llvm::reverse(sides)) {
      if (slice.contains(static_cast<Operation *>(stream.load)))
        continue;
      Operation *reader = firstReader(stream);
      Group &group = *hostFor(reader);
      if (wouldEncloseGroups(group, stream.load, reader))
        continue;
      group.streams.push_back(stream);
      if (reader->isBeforeInBlock(group.firstReader))
        group.firstReader = reader;
    }
  }

  /// The two copies of a checked loop share a ring only if its slots hold the same.
  bool wouldSetTwinsApart(const Group &group, tile::LoadOp load) const {
    unsigned stages = context.options.numStages;
    return loopOf(load)->getParentOp()->hasAttr(tile::kApartAttr) && !isStreamed(load, stages) &&
           isStreamed(group.streams[0].load, stages);
  }

  /// A slot is filled at its last load. If the consumers wanted it before some branch or inner loop
  /// whose slots the producer fills first, each role would wait for the other.
  bool wouldEncloseGroups(const Group &group, Operation *load, Operation *reader) const {
    auto isBefore = [](Operation *lhs, Operation *rhs) { return lhs->isBeforeInBlock(rhs); };
    Operation *wanted = std::min(reader, group.firstReader, isBefore), *filled = load;
    for (const Stream &stream : group.streams)
      filled = std::max<Operation *>(filled, stream.load, isBefore);
    return llvm::any_of(groups, [&](const Group &other) {
      Operation *outer = load->getBlock()->findAncestorOpInBlock(*other.streams[0].load);
      return outer && outer->getNumRegions() > 0 && !isBefore(outer, wanted) &&
             isBefore(outer, filled);
    });
  }

  /// A store needs no meeting if all of the producer has filled a slot since its last small load.
  /// That says nothing about an issuer, which repeats those loads too.
  void planMeetings(Block &block, Producer &producer) const {
    auto showsProgress = [&](Operation *op) {
      return llvm::any_of(groups, [&](const Group &group) {
        return llvm::any_of(group.streams, [&](const Stream &stream) {
          return stream.load == op && (producer.threads == 1 || !stream.box);
        });
      });
    };
    bool mayLag = false;
    for (Operation &op : block) {
      if (mayLag &&
          llvm::any_of(memory.writers, [&](Operation *it) { return op.isAncestor(it); })) {
        producer.meetings.push_back(&op);
        mayLag = false;
      }
      mayLag &= producer.issuer || !showsProgress(&op);
      op.walk([&](tile::LoadOp load) { mayLag |= slice.contains(load.getOperation()); });
    }
  }

  /// The group of an op's block that is got last before it, or else first after it.
  Group *hostFor(Operation *op) {
    Group *before = nullptr, *after = nullptr;
    for (Group &group : groups) {
      Operation *reader = group.firstReader;
      if (reader->getBlock() != op->getBlock())
        continue;
      if (!op->isBeforeInBlock(reader))
        before = !before || before->firstReader->isBeforeInBlock(reader) ? &group : before;
      else if (!after || reader->isBeforeInBlock(after->firstReader))
        after = &group;
    }
    return before ? before : after;
  }

  /// The tile must also have arrived before anything can overwrite its source.
  Operation *firstReader(const Stream &stream) const {
    Operation *first = stream.firstReader();
    for (Operation *writer : memory.writers)
      if (Operation *local = first->getBlock()->findAncestorOpInBlock(*writer);
          local && stream.load->isBeforeInBlock(local) && local->isBeforeInBlock(first))
        first = local;
    return first;
  }

  unsigned gatheredBytes() const {
    unsigned most = 0;
    for (const Group &group : groups)
      for (const Stream &stream : group.streams)
        most = std::max(most, stream.box ? 0 : bytesOf(stream.load));
    return most;
  }

  /// A loop that holds another has time enough to refill one slot.
  unsigned slotsFor(const Group &group) const {
    Operation *loop = loopOf(group.firstReader);
    auto isInner = [&](const Group &other) {
      Operation *inner = loopOf(other.firstReader);
      return inner && loop->isProperAncestor(inner);
    };
    return !loop || llvm::any_of(groups, isInner) ? 1 : choice.stagesOf(loop, context);
  }

  Channel &channelFor(const Group &group, Producer &producer) const {
    auto isAlike = [](const Stream &a, const Stream &b) {
      // Each thread counts a ring's slots for itself, so the same ones must fill them all.
      return a.type == b.type && a.box.has_value() == b.box.has_value() &&
             a.isSharedOut() == b.isSharedOut();
    };
    auto overlaps = [&](const Group &other) {
      return other.firstReader->getBlock()->findAncestorOpInBlock(*group.firstReader) ||
             group.firstReader->getBlock()->findAncestorOpInBlock(*other.firstReader);
    };
    bool isResident = !loopOf(group.firstReader) && isa<LoopLikeOpInterface>(group.firstReader);
    unsigned slots = isResident ? choice.residentSlots : slotsFor(group);
    for (Channel &channel : producer.channels)
      if (channel.slots == slots &&
          llvm::equal(channel.groups[0].streams, group.streams, isAlike) &&
          llvm::none_of(channel.groups, overlaps))
        return channel;
    return producer.channels.emplace_back(Channel{slots});
  }

  tile::KernelOp kernel;
  KernelContext context; ///< A copy, so that the tensor maps and guards are only tried.
  const Choice &choice;
  MemorySummary memory;
  Slice slice;
  SmallVector<Group, 0> groups;
};

} // namespace

std::optional<Producer> planProducer(tile::KernelOp kernel, const KernelContext &context,
                                     const Choice &choice, Remarks &remarks) {
  return ProducerPlanner(kernel, context, choice, remarks).run();
}

} // namespace nereid::scheduling
