// One candidate schedule, and what it would take: registers by liveness, shared memory by the
// allocator's own packing, and from both the blocks on a multiprocessor.
#include "compiler/analysis/Occupancy.h"
#include "compiler/analysis/Registers.h"
#include "compiler/analysis/SharedUse.h"
#include "compiler/layout/Product.h"
#include "compiler/schedule/BulkCopies.h"
#include "compiler/schedule/Persistence.h"
#include "compiler/schedule/Producer.h"
#include "compiler/schedule/Stages.h"
#include "compiler/schedule/TensorColumns.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid::scheduling {
namespace {

/// A role cannot ask for more.
constexpr unsigned kMostRoleRegisters = 240;
/// What a producer gains if the consumers can spare it, and what they save by holding no addresses.
constexpr unsigned kRoomForProducer = 16, kSavedByConsumers = 8;
/// Past this, spare registers are more likely to be of use to the consumers.
constexpr unsigned kRoomyProducer = 72;
/// Where `ptxas` runs short beside a product in flight, it waits for every product of the kernel.
constexpr unsigned kCarryMargin = 4;
/// An index or a scale is always worth loading early.
constexpr unsigned kLeastRoom = 2;
constexpr unsigned kMostStagingSlots = 4;

bool isWarpGroupProduct(Operation &op) {
  auto product = dyn_cast<wave::MmaOp>(op);
  return product && product.getWarpGroup();
}

class Planner {
public:
  Planner(tile::KernelOp kernel, const KernelContext &context, const Choice &choice,
          Schedule &schedule)
      : kernel(kernel), context(context), target(context.target()), choice(choice),
        schedule(schedule), waves(context.options.numWarps) {}

  void run() {
    forEachChannelStream([&](const Stream &stream, unsigned) { copied.insert(stream.load); });
    const DenseSet<Operation *> produced = copied;
    for (scf::ForOp loop : loopsOf(kernel))
      if (choice.stagesOf(loop, context) > 1 && isInnermost(loop))
        planRing(schedule.loops.emplace_back(Stages{loop, onlyFeeding(produced, loop)}), context,
                 choice, copied, schedule.remarks);

    RegisterPressure pressure(kernel, target, copied);
    unsigned saved = schedule.producer ? kSavedByConsumers : 0;
    unsigned limit = context.registerLimit();
    if (schedule.producer)
      limit = std::min(consumerShare(1, schedule.producer->need), kMostRoleRegisters);
    schedule.need = pressure.within(kernel) - saved;
    DenseMap<Operation *, unsigned> early;
    for (Stages &stages : schedule.loops) {
      unsigned need = pressure.within(stages.loop) - saved;
      unsigned taken = need + (schedule.producer ? wordsMadeEarly(stages.loop) : 0);
      unsigned room = std::max(limit, taken + kLeastRoom) - taken;
      early[stages.loop] = planEarlyLoads(stages, context, room, copied, schedule.remarks);
      schedule.need = std::max(schedule.need, need + early[stages.loop]);
    }
    schedule.spilled = std::max(schedule.need, limit) - limit;
    measureShared();

    // A product stays in flight only where that costs neither a block nor a spill.
    if (schedule.producer)
      limit =
          std::min(limit, consumerShare(std::max(schedule.blocks, 1U), schedule.producer->need));
    for (scf::ForOp loop : loopsOf(kernel)) {
      wave::MmaOp op = lastProduct(loop);
      unsigned words = op && !isTensorProduct(op, target) ? operandWords(op, loop) : 0;
      unsigned need = pressure.within(loop) - saved + early.lookup(loop) + words;
      unsigned margin = std::max(kCarryMargin, schedule.producer ? wordsMadeEarly(loop) : 0);
      if (op && (words == 0 || need + margin <= limit) && carry(op))
        schedule.need = std::max(schedule.need, need);
    }
    if (schedule.producer)
      divideRegisters(*schedule.producer);
  }

private:
  /// A loop that only searches or counts does not make the one around it an outer one.
  static bool isInnermost(scf::ForOp loop) {
    return llvm::none_of(collectOps<Operation *>(loop), [&](Operation *op) {
      return op != loop && op->getParentOfType<LoopLikeOpInterface>() != loop &&
             llvm::any_of(op->getResults(), tile::isTile);
    });
  }

  /// The ops of a loop, at any depth, that are dead once `loads` are gone.
  static DenseSet<Operation *> onlyFeeding(const DenseSet<Operation *> &loads, scf::ForOp loop) {
    DenseSet<Operation *> feeding;
    auto isGone = [&](Operation *user) { return loads.contains(user) || feeding.contains(user); };
    SmallVector<Operation *> ops = collectOps<Operation *>(loop);
    for (Operation *op : llvm::reverse(ops))
      if (op != loop && llvm::all_of(op->getUsers(), isGone) && wouldOpBeTriviallyDead(op))
        op->walk([&](Operation *inner) { feeding.insert(inner); });
    return feeding;
  }

  void forEachChannelStream(function_ref<void(const Stream &, unsigned slots)> visit) const {
    if (schedule.producer)
      for (const Channel &channel : schedule.producer->channels)
        for (const Group &group : channel.groups)
          for (const Stream &stream : group.streams)
            visit(stream, channel.slots);
  }

  // Products that stay in flight

  /// A loop's last product, if its result is only carried and nothing forces a wait for it.
  wave::MmaOp lastProduct(scf::ForOp loop) const {
    Block &body = *loop.getBody();
    auto last = llvm::find_if(llvm::reverse(body), [&](Operation &op) {
      return isWarpGroupProduct(op) && !(schedule.producer && schedule.producer->issues(&op));
    });
    auto holdsProducts = [](Operation &op) {
      return op.getNumRegions() > 0 && containsOp<wave::MmaOp>(&op);
    };
    if (last == body.rend() || !last->hasOneUse() || *last->user_begin() != body.getTerminator() ||
        llvm::any_of(body, holdsProducts) || containsOp<wave::StopOp>(loop))
      return nullptr;
    return cast<wave::MmaOp>(*last);
  }

  /// Its registers are read until the product completes.
  static unsigned operandWords(wave::MmaOp op, scf::ForOp loop) {
    Value lhs = op.getLhs();
    return tile::isTile(lhs) && !loop.isDefinedOutsideOfLoop(lhs) ? wordsPerThread(lhs.getType())
                                                                  : 0;
  }

  /// Whether a step's operands take longer to come from L2 than to be multiplied.
  bool isBoundByLoads(wave::MmaOp op) const {
    constexpr uint64_t kBytesPerCycle = 48;
    ArrayRef<int64_t> shape = wave::tileOf(op.getType()).getShape();
    // Both figures are for each byte of K.
    return (shape[0] + shape[1]) * uint64_t{target.matrixRate} >
           kBytesPerCycle * shape[0] * shape[1];
  }

  /// The product holds its slots one iteration longer, so one load fewer is in flight. That is not
  /// worth it if just one is left and another warp group could fill the gap, or if loads are what
  /// the loop waits for.
  bool carry(wave::MmaOp op) {
    auto loop = cast<scf::ForOp>(op->getParentOp());
    bool canWait = schedule.blocks * waves > WarpGroup::kWaves;
    bool isLone = llvm::hasSingleElement(loop.getOps<wave::MmaOp>());
    unsigned wanted = !isLone ? 1 : isBoundByLoads(op) ? 3 : canWait ? 2 : 1;
    Stages *ring = nullptr;
    for (Value buffer : op->getOperands()) {
      if (tile::isTile(buffer) || loop.isDefinedOutsideOfLoop(buffer))
        continue;
      auto fills = [&](const Stream &stream) {
        return stream.replacedBuffer() == wave::allocationOf(buffer);
      };
      unsigned inFlight = 0;
      forEachChannelStream([&](const Stream &stream, unsigned slots) {
        inFlight = fills(stream) ? slots - 1 : inFlight;
      });
      for (Stages &stages : schedule.loops) {
        if (llvm::any_of(stages.ring, fills)) {
          ring = &stages;
          inFlight = stages.slots - 2;
        }
      }
      if (inFlight < wanted)
        return false;
    }
    if (ring)
      --ring->ahead;
    schedule.carried.push_back(op);
    return true;
  }

  // Shared memory

  void measureShared() {
    SharedUse use(kernel);
    for (Stages &stages : schedule.loops) {
      SharedUse::Span span = use.spanOf(stages.loop);
      for (const Stream &stream : stages.ring) {
        use.remove(stream.replacedBuffer());
        use.addTiles(stream.load, stream.type, stages.slots, span);
      }
      for (tile::LoadOp load : llvm::concat<tile::LoadOp>(stages.early[0], stages.early[1]))
        if (wave::WriteOp write = stagingWrite(load); write && stages.writesAtTop)
          use.extend(write.getBuffer().getDefiningOp(), {span.begin, span.begin});
      for (Operation *op : stages.moved)
        use.extend(op, span);
    }
    if (schedule.producer)
      addProducer(use, *schedule.producer);
    schedule.shared = use.pack();
    // The estimate of registers errs on the high side, which must not make shared memory look free.
    unsigned registers =
        std::min(schedule.need - RegisterPressure::kSpare / 2, context.registerLimit());
    schedule.blocks =
        schedule.producer
            ? producerBlocks(schedule.shared)
            : std::min(Occupancy::of(target, waves, registers, schedule.shared).blocks,
                       tensorBlocks());
  }

  /// The most blocks that tensor memory has room for.
  unsigned tensorBlocks() const {
    if (!kernel->hasAttr(wave::kColumnsAttr))
      return ~0U;
    const Issuer none;
    const Issuer &issuer =
        schedule.producer && schedule.producer->issuer ? *schedule.producer->issuer : none;
    return target.tensorColumns /
           reservedColumns(
               TensorColumns::pack(kernel, target, issuer.columns, issuer.products).end);
  }

  void addProducer(SharedUse &use, Producer &producer) {
    SharedUse::Span always = use.spanOf(kernel);
    forEachChannelStream(
        [&](const Stream &stream, unsigned) { use.remove(stream.replacedBuffer()); });
    for (const Channel &channel : producer.channels) {
      use.addChannel(kernel, channel.slots, always);
      for (const Stream &stream : channel.groups[0].streams)
        use.addTiles(stream.load, stream.type, channel.slots, always);
    }
    for (size_t left = producer.meetings.size(); left > 0; --left)
      use.addChannel(kernel, kMeetingSlots, always);
    if (producer.issuer)
      for (const SumRing &ring : producer.issuer->rings)
        use.addChannel(kernel, ring.slots, always);
    use.addChannel(kernel, kProgramSlots, always);
    use.addTiles(kernel, programBuffer(kernel.getContext()), kProgramSlots, always);
    for (const Staging &staging : producer.stagings) {
      for (Operation *store : staging.stores)
        if (Value value = store->getOperand(1); value != sentValue(store) && value.hasOneUse())
          use.remove(value.getDefiningOp());
      use.addTiles(staging.stores[0], staging.type, waves, always);
    }
    // Stores take more slots, as far as no fewer blocks fit.
    unsigned room = sharedFor(target, std::max(producerBlocks(use.pack()), 1U));
    for (Staging &staging : producer.stagings) {
      for (staging.slots = std::min(staging.pieces, kMostStagingSlots);; staging.slots /= 2) {
        use.remove(staging.stores[0]);
        use.addTiles(staging.stores[0], staging.type, staging.slots * waves, always);
        if (staging.slots == 1 || use.pack() <= room)
          break;
      }
    }
  }

  // Every thread starts with the same registers. The producer then gives some to the consumers.

  unsigned issuerWaves() const {
    return schedule.producer->hasSecondGroup() ? WarpGroup::kWaves : 0;
  }
  unsigned allWaves() const { return waves + WarpGroup::kWaves + issuerWaves(); }

  unsigned launchShare(unsigned blocks) const { return registersFor(target, blocks * allWaves()); }

  unsigned consumerShare(unsigned blocks, unsigned producer) const {
    unsigned pool = launchShare(blocks) * allWaves();
    unsigned left = pool - std::min(producer, launchShare(blocks)) * WarpGroup::kWaves -
                    std::min(Issuer::kRegisters, launchShare(blocks)) * issuerWaves();
    return llvm::alignDown(left / waves, kRegisterGranule);
  }

  unsigned producerBlocks(unsigned shared) const {
    unsigned widest = 0;
    kernel->walk([&](wave::MmaOp op) {
      // One instruction has two rows for each thread.
      uint32_t columns = Layout::of(op.getType()).registerMask() &
                         (wave::tileOf(op.getType()).getShape().back() - 1);
      widest = std::max(widest, target.has(WarpGroups) ? 2U << llvm::popcount(columns)
                                                       : WarpGroup::kSpareRegisters);
    });
    unsigned blocks = std::min(Occupancy::of(target, allWaves(), 0, shared).blocks, tensorBlocks());
    // ptxas refuses an instruction whose operands do not fit the registers of the launch.
    while (blocks > 1 && (launchShare(blocks) < std::max(widest + WarpGroup::kSpareRegisters,
                                                         schedule.producer->need) ||
                          consumerShare(blocks, schedule.producer->need) <= schedule.need))
      --blocks;
    return blocks;
  }

  void divideRegisters(Producer &producer) {
    unsigned blocks = std::max(schedule.blocks, 1U);
    schedule.launchRegisters = launchShare(blocks);
    if (schedule.launchRegisters >= kMostRoleRegisters)
      return;
    unsigned roomy =
        std::max(std::min(producer.need + kRoomForProducer, kRoomyProducer), producer.need);
    // The consumers may hold tiles of addresses too, where there are no views to copy in bulk, the
    // integers behind a mask, or the descriptors of several products of a warp group.
    bool holdsIntegers = producer.threads > 1 || llvm::any_of(loopsOf(kernel), [](scf::ForOp loop) {
                           return wordsMadeEarly(loop) > kRoomForProducer ||
                                  llvm::count_if(collectOps<wave::MmaOp>(loop), [](wave::MmaOp op) {
                                    return op.getWarpGroup();
                                  }) > 1;
                         });
    unsigned wanted = schedule.need + (holdsIntegers ? kSavedByConsumers : 0);
    producer.registers = std::min(consumerShare(blocks, roomy) > wanted ? roomy : producer.need,
                                  schedule.launchRegisters);
    producer.consumerRegisters =
        std::min(consumerShare(blocks, producer.registers), kMostRoleRegisters);
  }

  tile::KernelOp kernel;
  const KernelContext &context;
  const Target &target;
  const Choice &choice;
  Schedule &schedule;
  unsigned waves;
  DenseSet<Operation *> copied;
};

} // namespace

unsigned Choice::stagesOf(Operation *loop, const KernelContext &context) const {
  constexpr int64_t kMostStages = 16;
  if (loop->hasAttr(tile::kRareAttr))
    return 1;
  int64_t stages = context.options.numStages;
  if (stages == 0)
    stages = context.target().has(AsyncCopy) ? 3 : 2;
  if (auto own = loop->getAttrOfType<IntegerAttr>(tile::kStagesAttr))
    stages = own.getInt();
  if (stages > 1 && rowStages > 0 && walksRows(loop))
    stages = rowStages;
  if (stages < fewestStages && containsOp<wave::MmaOp>(loop))
    stages = fewestStages;
  return std::min<unsigned>(std::clamp<int64_t>(stages, 1, kMostStages), mostStages);
}

std::optional<Schedule> plan(tile::KernelOp kernel, const KernelContext &context,
                             const Choice &choice, Remarks &remarks) {
  Schedule schedule{choice};
  if (choice.hasProducer) {
    schedule.producer = planProducer(kernel, context, choice, schedule.remarks);
    if (!schedule.producer) {
      remarks = schedule.remarks;
      return std::nullopt;
    }
  }
  Planner(kernel, context, choice, schedule).run();
  return schedule;
}

} // namespace nereid::scheduling
