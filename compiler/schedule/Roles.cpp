// Materialises a producer. It is the slice of the kernel that its loads' addresses depend on, with
// `acquire`, the copies and `publish` in place of each group. The consumers `get` the slot where
// they first read it; `place-waits` adds the release.
#include "compiler/analysis/Slice.h"
#include "compiler/layout/Product.h"
#include "compiler/schedule/BulkCopies.h"
#include "compiler/schedule/Issuer.h"
#include "compiler/schedule/Pages.h"
#include "compiler/schedule/Persistence.h"
#include "compiler/schedule/Producer.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid::scheduling {
namespace {

bool gathers(const Group &group) {
  return llvm::any_of(group.streams, [](const Stream &stream) { return !stream.box; });
}

unsigned bulkBytes(const Group &group) {
  unsigned bytes = 0;
  for (const Stream &stream : group.streams)
    bytes += stream.box ? stream.type.bytes() : 0;
  return bytes;
}

/// A group, with the barriers and the buffers of its channel.
struct Link {
  const Group *group;
  wave::ChannelOp channel;
  SmallVector<Value, 2> buffers;

  Value slotOf(OpBuilder &builder, size_t stream, Value index) const {
    return wave::SlotOp::create(builder, index.getLoc(), buffers[stream].getType(), buffers[stream],
                                index);
  }
};

class RoleSplitter {
public:
  RoleSplitter(tile::KernelOp kernel, KernelContext &context, const Producer &producer)
      : kernel(kernel), context(context), producer(producer) {}

  wave::RolesOp run() {
    Block *body = kernel.getBody();
    OpBuilder builder = OpBuilder::atBlockEnd(body);
    wave::RolesOp roles = makeRoles(builder);
    Block &consumer = roles.getRoles()[0].emplaceBlock();
    consumer.getOperations().splice(consumer.end(), body->getOperations(), body->begin(),
                                    roles->getIterator());
    builder.setInsertionPoint(roles);
    for (const Channel &channel : producer.channels)
      open(builder, channel);
    auto meetings = llvm::map_to_vector(producer.meetings,
                                        [&](Operation *store) { return meetAt(builder, store); });
    fillProducer(roles);
    for (const Link &link : links)
      consume(link);
    if (producer.issuer)
      splitIssuer(roles, *producer.issuer, meetings, context);
    storeInBulk(builder, producer.stagings, context);
    return roles;
  }

private:
  wave::RolesOp makeRoles(OpBuilder &builder) const {
    SmallVector<int32_t> waves, threads, registers;
    auto add = [&](unsigned ownWaves, unsigned ownThreads, unsigned ownRegisters) {
      waves.push_back(static_cast<int32_t>(ownWaves));
      threads.push_back(static_cast<int32_t>(ownThreads));
      registers.push_back(static_cast<int32_t>(ownRegisters));
    };
    add(context.options.numWarps, context.computeThreads(), producer.consumerRegisters);
    bool sharesGroup = producer.issuer && !producer.hasSecondGroup();
    unsigned size = WarpGroup::kWaves / (sharesGroup ? 2 : 1);
    add(size, producer.threads, producer.registers);
    if (producer.issuer)
      add(size, 1, std::min(producer.registers, sharesGroup ? ~0U : Issuer::kRegisters));
    return wave::RolesOp::create(builder, kernel->getLoc(), waves, threads, registers,
                                 waves.size());
  }

  void open(OpBuilder &builder, const Channel &channel) {
    const Group &first = channel.groups[0];
    unsigned fills = (gathers(first) ? producer.threads : 0) + (bulkBytes(first) > 0 ? 1 : 0);
    Link link{nullptr, wave::ChannelOp::create(builder, first.streams[0].load->getLoc(),
                                               builder.getType<wave::ChannelType>(), channel.slots,
                                               fills, context.options.numWarps)};
    for (const Stream &stream : first.streams)
      link.buffers.push_back(
          wave::AllocOp::create(builder, stream.load->getLoc(), stream.type, channel.slots));
    for (const Group &group : channel.groups) {
      link.group = &group;
      links.push_back(link);
    }
  }

  /// A channel with no buffers. The producer publishes where it finds this `get`.
  wave::ChannelOp meetAt(OpBuilder &top, Operation *store) const {
    auto channel = wave::ChannelOp::create(
        top, store->getLoc(), top.getType<wave::ChannelType>(), kMeetingSlots,
        producer.threads + (producer.issuer ? 1 : 0), context.options.numWarps);
    OpBuilder builder(store);
    wave::GetOp::create(builder, store->getLoc(), builder.getI32Type(), channel);
    return channel;
  }

  void fillProducer(wave::RolesOp roles) {
    // Planning has vetted what this takes in.
    Slice slice(roles, [](Operation *) { return true; });
    DenseMap<Operation *, const Link *> lastLoads;
    for (const Link &link : links) {
      Operation *last = nullptr;
      for (const Stream &stream : link.group->streams) {
        slice.addInputsOf(stream.load);
        last = !last || last->isBeforeInBlock(stream.load) ? stream.load : last;
      }
      lastLoads[last] = &link;
    }
    for (tile::AwaitLaunchOp wait : collectOps<tile::AwaitLaunchOp>(roles))
      slice.addInputsOf(wait);

    Region &region = roles.getRoles()[1];
    OpBuilder builder = OpBuilder::atBlockEnd(&region.emplaceBlock());
    IRMapping mapping;
    slice.clone(roles.getRoles()[0].front(), builder, mapping, [&](Operation *op) {
      if (isa<tile::AwaitLaunchOp>(op))
        builder.clone(*op);
      else if (auto meeting = dyn_cast<wave::GetOp>(op))
        arriveAt(builder, meeting);
      else if (const Link *link = lastLoads.lookup(op))
        produce(builder, *link, mapping);
    });
    region.walk([&](Block *block) {
      spreadOverProducer(block->getArguments());
      for (Operation &op : *block)
        spreadOverProducer(op.getResults());
    });
  }

  ThreadShape producerThreads() const {
    return {context.threadShape().laneBits,
            llvm::Log2_32_Ceil(llvm::divideCeil(producer.threads, context.target().waveSize))};
  }

  /// With fewer waves, each thread holds what the missing ones would have.
  void spreadOverProducer(ValueRange values) const {
    for (Value value : values) {
      if (!wave::layoutAttrOf(value.getType()))
        continue;
      Layout layout = Layout::of(value.getType());
      layout.waves.truncate(producerThreads().waveBits);
      value.setType(layout.apply(value.getType()));
    }
  }

  void produce(OpBuilder &builder, const Link &link, IRMapping &mapping) {
    const Group &group = *link.group;
    wave::ChannelOp channel = link.channel;
    Location where = channel.getLoc();
    auto acquire = [&](OpBuilder &at) -> Value {
      return wave::AcquireOp::create(at, where, at.getI32Type(), channel);
    };
    auto remark = [&](tile::LoadOp load, StringRef how) {
      context.applied(load,
                      "a producer " + how + ", through a ring of " + Twine(channel.getSlots()));
    };
    // Threads that do not fill a channel must not wait on it either: they could miss a whole lap.
    Value index = group.takesAllThreads() ? acquire(builder) : Value();
    if (unsigned bytes = bulkBytes(group)) {
      OpBuilder lone = producer.threads > 1 ? once(builder, where) : builder;
      Value own = index ? index : acquire(lone);
      wave::PublishOp::create(lone, where, channel, own,
                              lone.getI32IntegerAttr(static_cast<int32_t>(bytes)));
      for (auto [number, stream] : llvm::enumerate(group.streams)) {
        tile::LoadOp load = stream.load;
        std::optional<unsigned> map =
            stream.box ? planTensorMap(load, *stream.box, context) : std::nullopt;
        if (!map)
          continue;
        auto view = mapping.lookup(load.getPointer()).getDefiningOp<tile::ViewOp>();
        bool isPaged = static_cast<bool>(view.getOffsets());
        unsigned waves = stream.isSharedOut() ? WarpGroup::kWaves : 1;
        Value source = isPaged ? offsets.viewOf(view, producerThreads(), waves) : view;
        OpBuilder &at = stream.isSharedOut() ? builder : lone;
        wave::CopyOp::create(at, load.getLoc(), source, link.slotOf(at, number, own), Value(),
                             channel, own, nullptr,
                             at.getI32IntegerAttr(static_cast<int32_t>(*map)));
        remark(load,
               isPaged ? "loads this by a bulk copy for each page" : "loads this by bulk copy");
      }
    }
    if (!gathers(group))
      return;
    for (auto [number, stream] : llvm::enumerate(group.streams)) {
      if (stream.box)
        continue;
      auto load =
          cast<tile::LoadOp>(builder.clone(*static_cast<Operation *>(stream.load), mapping));
      stream.copy(builder, load, link.slotOf(builder, number, index));
      load.erase();
      remark(stream.load, "gathers this");
    }
    wave::PublishOp::create(builder, where, channel, index, nullptr, /*copies=*/true);
  }

  static void consume(const Link &link) {
    OpBuilder builder(link.group->firstReader);
    wave::ChannelOp channel = link.channel;
    Value index = wave::GetOp::create(builder, channel.getLoc(), builder.getI32Type(), channel);
    for (auto [number, stream] : llvm::enumerate(link.group->streams)) {
      builder.setInsertionPointAfterValue(index);
      stream.redirect(link.slotOf(builder, number, index));
    }
  }

  tile::KernelOp kernel;
  KernelContext &context;
  const Producer &producer;
  SmallVector<Link> links;
  WholeOffsets offsets;
};

} // namespace

void arriveAt(OpBuilder &builder, wave::GetOp meeting) {
  Value channel = meeting.getChannel();
  Value index = wave::AcquireOp::create(builder, meeting.getLoc(), builder.getI32Type(), channel);
  wave::PublishOp::create(builder, meeting.getLoc(), channel, index, nullptr);
}

wave::GetOp getOf(Value buffer) {
  if (auto view = buffer.getDefiningOp<wave::ReinterpretOp>())
    buffer = view.getSource();
  auto slot = buffer.getDefiningOp<wave::SlotOp>();
  return slot ? slot.getIndex().getDefiningOp<wave::GetOp>() : nullptr;
}

void splitRoles(tile::KernelOp kernel, KernelContext &context, const Producer &producer,
                unsigned blocks) {
  std::optional<unsigned> queue = makePersistent(kernel, context, blocks);
  wave::RolesOp roles = RoleSplitter(kernel, context, producer).run();
  if (queue)
    drawPrograms(roles, *queue, context.target());
}

} // namespace nereid::scheduling
