// Splits a kernel into a producer, which only drives the copy engine, and consumers, which compute.
// They meet in channels. The producer runs as far ahead as slots allow, across loops and programs.
//
// A load moves to the producer if
// 1. it reads a view that a tensor map can describe, straight into a buffer with the hardware's
//    swizzle (see BulkCopies.h);
// 2. it may pass every store that can come before it (`MemorySummary::allowsEarly`), and the kernel
//    never waits for another program;
// 3. its address and the control flow around it depend only on scalar arithmetic and on scalar
//    loads that meet rule 2, so that the producer can repeat them.
//
// A store goes by the copy engine if it meets rule 1, nothing else in the kernel reads or writes
// through its argument, no loop repeats it in one place, and the kernel signals to no other
// program. `placeBarriers` makes later accesses wait for it.
#include "compiler/analysis/Memory.h"
#include "compiler/analysis/Slice.h"
#include "compiler/layout/Product.h"
#include "compiler/transforms/BulkCopies.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Persistence.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

/// One wave's rows of a `wgmma` result.
constexpr unsigned kPieceRows = GroupShape::kRows / GroupShape::kWaves;
/// The registers that each thread of four groups of consumers loses to a producer.
constexpr unsigned kProducerShare = 16;

struct Copy {
  tile::LoadOp load;
  wave::AllocOp buffer;
  unsigned map = 0;
  Operation *firstReader = nullptr; ///< In the load's block.
};

/// Loads that are first read together travel in one slot.
using Group = SmallVector<Copy, 2>;

struct Channel {
  Value barriers;
  SmallVector<Value> buffers;
  SmallVector<Block *> blocks;
  unsigned slots;
};

class Specializer {
public:
  Specializer(tile::KernelOp kernel, KernelContext &context)
      : kernel(kernel), context(context), memory(MemorySummary::of(kernel)) {}

  void run() {
    KernelContext before = context;
    findGroups();
    if (llvm::none_of(groups, [](const Group &group) { return enclosingLoop(group); })) {
      context.plan = before.plan;
      return;
    }
    // The loop over programs does not make a load a loop's.
    SmallVector<unsigned> slots = llvm::map_to_vector(groups, [&](const Group &group) {
      scf::ForOp loop = enclosingLoop(group);
      return loop ? context.stagesOf(loop) : 1;
    });
    makePersistent(kernel, context);
    split(slots);
    context.resources.extraWaves = GroupShape::kWaves;
    removeDeadOps(kernel);
  }

private:
  static scf::ForOp enclosingLoop(const Group &group) {
    return group[0].load->getParentOfType<scf::ForOp>();
  }

  Slice makeSlice() const {
    return Slice(kernel, [this](Operation *op) {
      if (isa<tile::ViewOp>(op))
        return true;
      auto load = dyn_cast<tile::LoadOp>(op);
      return llvm::none_of(op->getResults(), tile::isTile) &&
             (load ? memory.allowsEarly(load, /*isStreamed=*/true) : isMemoryEffectFree(op));
    });
  }

  std::optional<Copy> match(wave::WriteOp write, Slice &slice) {
    Copy copy{write.getValue().getDefiningOp<tile::LoadOp>(),
              write.getBuffer().getDefiningOp<wave::AllocOp>()};
    auto view = copy.load ? copy.load.getPointer().getDefiningOp<tile::ViewOp>() : nullptr;
    std::optional<unsigned> inner = view ? BulkBox::innerDimension(view) : std::nullopt;
    if (!inner || !copy.load->hasOneUse())
      return std::nullopt;
    std::optional<BulkBox> box = BulkBox::of(copy.buffer.getType(), *inner);
    if (!box)
      return std::nullopt;
    if (!memory.allowsEarly(copy.load, /*isStreamed=*/true) || !slice.addInputsOf(view) ||
        !makeSlice().addInputsOf(copy.buffer)) {
      context.missed(copy.load, "not a bulk copy: it cannot run ahead of the computation");
      return std::nullopt;
    }
    std::optional<unsigned> map = planTensorMap(copy.load, *box, context);
    if (!map)
      return std::nullopt;
    copy.map = *map;

    Block *block = write->getBlock();
    auto note = [&](Operation *&first, Operation *user) {
      Operation *local = block->findAncestorOpInBlock(*user);
      if (user != write && (!first || local->isBeforeInBlock(first)))
        first = local;
    };
    for (Operation *user : copy.buffer->getUsers()) {
      if (!isa<wave::ReinterpretOp>(user))
        note(copy.firstReader, user);
      else
        for (Operation *reader : user->getUsers())
          note(copy.firstReader, reader);
    }
    if (!copy.firstReader)
      return std::nullopt;
    // The tile must have arrived before anything can overwrite its source.
    for (Operation *writer : memory.writers)
      if (Operation *local = block->findAncestorOpInBlock(*writer);
          local && write->isBeforeInBlock(local))
        note(copy.firstReader, writer);
    return copy;
  }

  void findGroups() {
    Slice slice = makeSlice();
    for (wave::WriteOp write : collectOps<wave::WriteOp>(kernel)) {
      std::optional<Copy> copy = match(write, slice);
      if (!copy)
        continue;
      auto joins = [&](const Group &group) {
        return group[0].firstReader == copy->firstReader &&
               group[0].load->getBlock() == copy->load->getBlock();
      };
      Group *found = llvm::find_if(groups, joins);
      (found == groups.end() ? groups.emplace_back() : *found).push_back(*copy);
    }
  }

  /// Loops that run one after another can use the same ring, since both roles meet them in order.
  Channel &channelFor(const Group &group, unsigned slots, OpBuilder &builder) {
    Block *block = group[0].load->getBlock();
    auto types =
        llvm::map_to_vector(group, [](Copy copy) -> Type { return copy.buffer.getType(); });
    auto overlaps = [&](Block *other) {
      return other->findAncestorOpInBlock(block->front()) ||
             block->findAncestorOpInBlock(other->front());
    };
    for (Channel &channel : channels)
      if (channel.slots == slots && llvm::equal(ValueRange(channel.buffers).getTypes(), types) &&
          llvm::none_of(channel.blocks, overlaps))
        return channel;
    Channel &channel = channels.emplace_back(Channel{.slots = slots});
    channel.barriers = wave::ChannelOp::create(builder, group[0].load->getLoc(),
                                               builder.getType<wave::ChannelType>(), slots);
    for (Copy copy : group)
      channel.buffers.push_back(
          wave::AllocOp::create(builder, copy.load.getLoc(), copy.buffer.getType(), slots));
    return channel;
  }

  /// Leaves a `wave.put` in place of the last load, for the producer to take.
  wave::PutOp connect(Group &group, const Channel &channel) {
    OpBuilder builder(group.back().load);
    auto put = wave::PutOp::create(
        builder, group[0].load.getLoc(), channel.barriers,
        llvm::map_to_vector(group, [](Copy copy) -> Value { return copy.load.getPointer(); }),
        channel.buffers, llvm::map_to_vector(group, [](const Copy &copy) {
          return static_cast<int32_t>(copy.map);
        }));
    builder.setInsertionPoint(group[0].firstReader);
    Value index =
        wave::GetOp::create(builder, put.getLoc(), builder.getI32Type(), channel.barriers);
    for (auto [copy, buffer] : llvm::zip(group, channel.buffers)) {
      context.applied(copy.load, "a producer loads this by bulk copy, through a ring of " +
                                     Twine(channel.slots));
      copy.load->user_begin()->erase();
      Value slot = wave::SlotOp::create(builder, put.getLoc(), buffer.getType(), buffer, index);
      for (Operation *user : copy.buffer->getUsers())
        if (isa<wave::ReinterpretOp>(user))
          user->moveBefore(group[0].firstReader);
      copy.buffer.replaceAllUsesWith(slot);
      copy.load.erase();
    }
    return put;
  }

  void split(ArrayRef<unsigned> slots) {
    Block *body = kernel.getBody();
    OpBuilder builder = OpBuilder::atBlockEnd(body);
    auto roles = wave::RolesOp::create(builder, kernel.getLoc());
    Block &consumer = roles.getConsumer().emplaceBlock();
    consumer.getOperations().splice(consumer.end(), body->getOperations(), body->begin(),
                                    roles->getIterator());
    builder.setInsertionPoint(roles);
    SmallVector<wave::PutOp> puts;
    for (auto [group, count] : llvm::zip(groups, slots)) {
      Channel &channel = channelFor(group, count, builder);
      channel.blocks.push_back(group[0].load->getBlock());
      puts.push_back(connect(group, channel));
    }
    convertStores(builder);

    // The loads have been vetted, and the stores have changed since.
    Slice slice(roles, [](Operation *) { return true; });
    for (wave::PutOp put : puts)
      slice.addInputsOf(put);
    IRMapping mapping;
    builder.setInsertionPointToEnd(&roles.getProducer().emplaceBlock());
    slice.clone(consumer, builder, mapping, [&](Operation *op) {
      if (isa<wave::PutOp>(op))
        builder.clone(*op, mapping);
    });
    for (wave::PutOp put : puts)
      put.erase();
    drawPrograms(roles, context);
  }

  bool mayFinishLate(tile::StoreOp store, ArrayRef<tile::StoreOp> stores) const {
    Roots roots = rootsOf(store.getPointer());
    auto loop = store->getParentOfType<scf::ForOp>();
    bool overwritesItself = loop && loop.isDefinedOutsideOfLoop(store.getPointer());
    return !memory.signals && (roots & memory.reads) == 0 && !overwritesItself &&
           llvm::none_of(stores, [&](tile::StoreOp other) {
             return other != store && (rootsOf(other.getPointer()) & roots) != 0;
           });
  }

  /// In a recurrence, each step would wait for the copy engine to read the staging buffer.
  static bool isBetweenProducts(tile::StoreOp store) {
    auto loop = store->getParentOfType<scf::ForOp>();
    return loop && loopsOf(loop).size() == 1 && !loop.getOps<wave::MmaOp>().empty();
  }

  /// Each wave stages and sends its own rows, so the store needs no barrier.
  void convertStores(OpBuilder &builder) {
    SmallVector<tile::StoreOp> stores = collectOps<tile::StoreOp>(kernel);
    for (tile::StoreOp store : stores) {
      auto view = store.getPointer().getDefiningOp<tile::ViewOp>();
      if (!view || BulkBox::innerDimension(view) != 1 || !mayFinishLate(store, stores) ||
          isBetweenProducts(store))
        continue;
      Value value = store.getValue();
      if (auto convert = value.getDefiningOp<wave::ConvertOp>())
        value = convert.getSource();
      if (!wave::layoutAttrOf(value.getType()))
        continue;
      ArrayRef<int64_t> shape = view.getType().getShape();
      unsigned unit = tile::elementBytes(value.getType());
      int64_t columns = std::min<int64_t>(shape[1], kPanelBytes / unit);
      uint32_t piece = (kPieceRows - 1) * shape[1] | (columns - 1);
      Layout layout = Layout::of(value.getType());
      if (shape[0] < kPieceRows || layout.copyMask() != 0 || (layout.waveMask() & piece) != 0 ||
          (layout.laneMask() & ~piece) != 0)
        continue;
      auto pieceType = RankedTensorType::get({kPieceRows, columns}, getElementTypeOrSelf(value));
      auto type = builder.getType<wave::SharedType>(
          pieceType, panelOffsets(columns - 1, (kPieceRows - 1) * columns, unit));
      std::optional<BulkBox> box = BulkBox::of(type, 1);
      std::optional<unsigned> map = box ? planTensorMap(store, *box, context) : std::nullopt;
      if (!map)
        continue;
      unsigned pieces = 1U << llvm::popcount(layout.registerMask() & ~piece);
      OpBuilder at(store);
      wave::StoreBulkOp::create(at, store.getLoc(), view, value,
                                stagingFor(type, pieces, builder, store.getLoc()), *map);
      context.applied(store, "stored by bulk copy");
      converted.push_back(store);
    }
    for (tile::StoreOp store : converted)
      store.erase();
  }

  /// Takes up to four slots for each wave, as far as no fewer programs fit a multiprocessor.
  Value stagingFor(wave::SharedType type, unsigned pieces, OpBuilder &builder, Location where) {
    Value &buffer = staging[{type, pieces}];
    if (buffer)
      return buffer;
    constexpr unsigned kReserved = 2048;
    unsigned used = kReserved;
    for (wave::AllocOp other : kernel.getOps<wave::AllocOp>())
      used += other.getSlots() * other.getType().bytes();
    unsigned waves = context.options.numWarps;
    auto programs = [&](unsigned slots) {
      return context.target().sharedBytesPerUnit / (used + slots * waves * type.bytes());
    };
    unsigned slots = std::min(pieces, 4U);
    while (slots > 1 && programs(slots) < programs(1))
      slots /= 2;
    return buffer = wave::AllocOp::create(builder, where, type, slots * waves);
  }

  tile::KernelOp kernel;
  KernelContext &context;
  MemorySummary memory;
  SmallVector<Group> groups;
  SmallVector<Channel> channels;
  SmallVector<tile::StoreOp> converted;
  DenseMap<std::pair<Type, unsigned>, Value> staging;
};

/// Whether the consumers need the registers that a producer would take. Two lone groups that use
/// all they can address fit a multiprocessor and hide each other's waits, but not with a producer
/// each. Four groups have few to begin with.
bool needsAllRegisters(tile::KernelOp kernel, const KernelContext &context) {
  const Target &target = context.target();
  unsigned groups = context.options.numWarps / GroupShape::kWaves;
  unsigned limit =
      std::min(target.registersPerThread, target.registersPerUnit / context.computeThreads());
  return groups != 2 &&
         productWords(kernel) + GroupShape::kSpareRegisters + (groups > 2 ? kProducerShare : 0) >
             limit;
}

} // namespace

void specializeWaves(tile::KernelOp kernel, KernelContext &context) {
  bool hasAsyncLoop = llvm::any_of(collectOps<wave::MmaOp>(kernel), [](wave::MmaOp op) {
    return op.isAsync() && op->getParentOfType<scf::ForOp>();
  });
  unsigned threads = context.computeThreads() + GroupShape::kWaves * context.target().waveSize;
  if (context.target().has(BulkCopy) && hasAsyncLoop && context.stageLimit > 1 &&
      threads <= Target::kMaxThreads && !containsOp<tile::PrintOp>(kernel) &&
      !containsOp<tile::AssertOp>(kernel) && !needsAllRegisters(kernel, context))
    Specializer(kernel, context).run();
}

} // namespace nereid
