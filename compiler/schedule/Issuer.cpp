// A sum goes to the issuer if
// 1. it starts from zero, and passes only through products of one shape, some of which may be in
//    loops that carry it;
// 2. the producer loads all their operands, and one of them beside each product, so that the
//    control flow is known to be repeatable; and
// 3. nothing stores between those loads and the end of the sum. The consumers wait there, and so
//    never overwrite what has yet to be loaded.
//
// With two slots for a sum, the issuer fills one while the consumers work on the other. In a GEMM
// that overlaps an epilogue with the next tile, and in attention a softmax with the next scores.
#include "compiler/schedule/Issuer.h"

#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/analysis/Slice.h"
#include "compiler/schedule/Producer.h"
#include "compiler/schedule/TensorColumns.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace nereid::scheduling {
namespace {

constexpr unsigned kSumSlots = 2;

SmallVector<Value> inputsOf(wave::MmaOp op) {
  SmallVector<Value> inputs{op.getLhs(), op.getRhs()};
  llvm::append_range(inputs, op.getScales());
  return inputs;
}

class SumFinder {
public:
  SumFinder(tile::KernelOp kernel, const Target &target, ArrayRef<Group> groups)
      : target(target), writers(MemorySummary::of(kernel).writers) {
    for (const Group &group : groups)
      for (const Stream &stream : group.streams)
        if (!stream.read)
          loads[stream.replacedBuffer()] = stream.load;
  }

  /// The longest sum that starts at a use of zeros; it may have no products.
  IssuedSum follow(OpOperand &start) const {
    IssuedSum sum{.first = start.getOwner()};
    for (OpOperand *use = &start; use; use = onlyUse(sum.result)) {
      IssuedSum longer = sum;
      if (!extend(longer, *use) || passesStore(longer))
        break;
      sum = longer;
    }
    return sum;
  }

private:
  static OpOperand *onlyUse(Value value) {
    return value.hasOneUse() && value.user_begin()->getBlock() == value.getParentBlock()
               ? &*value.use_begin()
               : nullptr;
  }

  Operation *loadOf(Value input) const {
    return tile::isTile(input) ? nullptr : loads.lookup(wave::allocationOf(input));
  }

  bool addProduct(IssuedSum &sum, OpOperand &use) const {
    auto op = dyn_cast<wave::MmaOp>(use.getOwner());
    if (!op || !isTensorProduct(op, target) || &use != &op.getAccumulatorMutable() ||
        (!sum.products.empty() && !runInOrder(sum.products.back(), op)))
      return false;
    auto sources = llvm::map_to_vector(inputsOf(op), [&](Value input) { return loadOf(input); });
    if (llvm::is_contained(sources, nullptr) ||
        llvm::none_of(sources, [&](Operation *load) { return load->getBlock() == op->getBlock(); }))
      return false;
    sum.products.push_back(op);
    sum.result = op;
    return true;
  }

  bool extend(IssuedSum &sum, OpOperand &use) const {
    auto loop = dyn_cast<scf::ForOp>(use.getOwner());
    if (!loop)
      return addProduct(sum, use);
    BlockArgument carried = loop.getTiedLoopRegionIterArg(&use);
    OpOperand *next = onlyUse(carried);
    if (!next || !addProduct(sum, *next))
      return false;
    while ((next = onlyUse(sum.result)) && addProduct(sum, *next))
      continue;
    sum.result = loop.getTiedLoopResult(carried);
    return next == loop.getTiedLoopYieldedValue(carried);
  }

  bool passesStore(const IssuedSum &sum) const {
    auto holdsStore = [&](Operation *from, Operation *to) {
      return llvm::any_of(writers, [&](Operation *writer) {
        Operation *local = from->getBlock()->findAncestorOpInBlock(*writer);
        return local && !local->isBeforeInBlock(from) && !to->isBeforeInBlock(local);
      });
    };
    Operation *last = sum.result.getDefiningOp();
    for (wave::MmaOp op : sum.products)
      for (Value input : inputsOf(op))
        if (Operation *end = loadOf(input)->getBlock()->findAncestorOpInBlock(*last);
            end && holdsStore(loadOf(input), end))
          return true;
    return holdsStore(sum.first, last);
  }

  const Target &target;
  SmallVector<Operation *> writers;
  DenseMap<Operation *, Operation *> loads; ///< By the buffer that each fills.
};

/// Whether `inner` starts while `outer` is being summed.
bool startsWithin(const IssuedSum &inner, const IssuedSum &outer) {
  Operation *local = outer.first->getBlock()->findAncestorOpInBlock(*inner.first);
  return local && !local->isBeforeInBlock(outer.first) &&
         !outer.result.getDefiningOp()->isBeforeInBlock(local);
}

/// Sums of one type share a ring if each ends before the next starts.
void addToRing(Issuer &issuer, const IssuedSum &sum) {
  auto typeOf = [](const IssuedSum &it) {
    return std::pair(it.result.getType(), wave::MmaOp(it.products[0]).getColumns());
  };
  SumRing *ring = llvm::find_if(issuer.rings, [&](const SumRing &other) {
    return llvm::all_of(other.sums, [&](const IssuedSum &it) {
      return typeOf(it) == typeOf(sum) && !startsWithin(it, sum) && !startsWithin(sum, it);
    });
  });
  (ring == issuer.rings.end() ? issuer.rings.emplace_back(SumRing{kSumSlots}) : *ring)
      .sums.push_back(sum);
  for (wave::MmaOp op : sum.products)
    issuer.products.insert(op);
}

unsigned columnsFor(const Issuer &issuer) {
  unsigned sums = 0, scales = 0;
  for (const SumRing &ring : issuer.rings)
    sums += ring.slots * columnsOf(ring.sums[0].result.getType());
  for (Operation *op : issuer.products)
    scales = std::max(scales, scaleColumnsOf(Product::withoutInstruction(op)));
  return sums + TensorCells::kInFlight * scales;
}

/// Writes the issuer's part of each sum among the consumers' ops, and then takes it out.
class IssuerSplitter {
public:
  IssuerSplitter(wave::RolesOp roles, KernelContext &context) : roles(roles), context(context) {}

  void add(const SumRing &ring) {
    OpBuilder top(roles);
    Value sample = ring.sums[0].result;
    Value channel = wave::ChannelOp::create(top, sample.getLoc(), top.getType<wave::ChannelType>(),
                                            ring.slots, 1, context.options.numWarps);
    auto type = wave::BufferType::get(top.getContext(), wave::MemorySpace::Tensor,
                                      wave::tileOf(sample.getType()).dropEncoding(), {}, 0);
    Value buffers = wave::AllocOp::create(top, sample.getLoc(), type, ring.slots);
    for (const IssuedSum &sum : ring.sums)
      add(sum, channel, buffers);
  }

  void finish(ArrayRef<wave::ChannelOp> meetings) {
    // Planning has vetted what this takes in.
    Slice slice(roles, [](Operation *) { return true; });
    Block &consumers = roles.getRoles().front().front();
    DenseSet<Operation *> repeated(own.begin(), own.end());
    auto isMeeting = [&](wave::GetOp get) {
      return llvm::is_contained(meetings, get.getChannel().getDefiningOp<wave::ChannelOp>());
    };
    for (wave::GetOp get : collectOps<wave::GetOp>(roles))
      if (operands.contains(get.getChannel()) || isMeeting(get))
        repeated.insert(get);
    repeated.insert_range(collectOps<tile::AwaitLaunchOp>(roles));
    for (Operation &outer : consumers)
      for (Operation *op : collectOps<Operation *>(&outer))
        if (repeated.contains(op))
          slice.addInputsOf(op);

    OpBuilder builder = OpBuilder::atBlockEnd(&roles.getRoles().back().emplaceBlock());
    IRMapping mapping;
    slice.clone(consumers, builder, mapping, [&](Operation *op) {
      if (auto get = dyn_cast<wave::GetOp>(op); get && isMeeting(get))
        arriveAt(builder, get);
      else if (repeated.contains(op))
        builder.clone(*op, mapping);
    });
    for (Operation *op : llvm::reverse(own))
      op->erase();
    for (Value channel : operands)
      leaveToIssuer(channel.getDefiningOp<wave::ChannelOp>());
  }

private:
  void add(const IssuedSum &sum, Value channel, Value buffers) {
    ImplicitLocOpBuilder builder(sum.products[0]->getLoc(), sum.first);
    Type i32 = builder.getI32Type(), type = sum.result.getType();
    auto keep = [&](auto op) {
      own.push_back(op);
      return op;
    };
    Value index = keep(wave::AcquireOp::create(builder, i32, channel));
    Value slot = keep(wave::SlotOp::create(builder, buffers.getType(), buffers, index));
    Value yes = constantInt(builder, builder.getLoc(), builder.getI1Type(), 1);
    Value started = constantInt(builder, builder.getLoc(), builder.getI1Type(), 0);
    Block *previous = nullptr;
    for (wave::MmaOp op : sum.products) {
      builder.setInsertionPoint(op);
      auto hasRun = [&, before = started](scf::ForOp loop, Value end) {
        return builder.createOrFold<arith::OrIOp>(
            builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, loop.getLowerBound(),
                                                end),
            before);
      };
      bool isInLoop = op->getBlock() != sum.first->getBlock();
      Value adds = isInLoop ? yes : std::exchange(started, yes);
      if (isInLoop && op->getBlock() != previous) {
        auto loop = cast<scf::ForOp>(op->getParentOp());
        adds = hasRun(loop, loop.getInductionVar());
        builder.setInsertionPoint(loop);
        started = hasRun(loop, loop.getUpperBound());
        builder.setInsertionPoint(op);
      }
      previous = op->getBlock();
      keep(wave::IssueOp::create(builder, op.getLoc(), op.getLhs(), op.getRhs(), slot,
                                 op.getScales(), adds, op.getDepthBitsAttr(), op.getStepsAttr(),
                                 op.getColumnsAttr()));
      for (Value input : inputsOf(op))
        operands.insert(getOf(input).getChannel());
      context.applied(op, "a thread of its own issues this, into a ring of " +
                              Twine(channel.getDefiningOp<wave::ChannelOp>().getSlots()));
    }

    builder.setInsertionPointAfterValue(sum.result);
    keep(wave::PublishOp::create(builder, channel, index, nullptr, false, /*products=*/true));
    Value full = wave::GetOp::create(builder, i32, channel);
    auto read = [&](OpBuilder &at) -> Value {
      Location where = builder.getLoc();
      return wave::ReadOp::create(
          at, where, type, wave::SlotOp::create(at, where, buffers.getType(), buffers, full));
    };
    Value(sum.result)
        .replaceAllUsesWith(matchPattern(started, m_One()) ? read(builder)
                                                           : readIf(builder, started, type, read));
    for (wave::MmaOp op : sum.products) {
      op.replaceAllUsesWith(op.getAccumulator());
      op.erase();
    }
  }

  /// After loops of no iterations, nothing has written the slot.
  static Value readIf(ImplicitLocOpBuilder &builder, Value started, Type type,
                      function_ref<Value(OpBuilder &)> read) {
    auto choice = scf::IfOp::create(builder, type, started, /*withElseRegion=*/true);
    builder.setInsertionPointToEnd(choice.thenBlock());
    scf::YieldOp::create(builder, read(builder));
    builder.setInsertionPointToEnd(choice.elseBlock());
    Value zero =
        arith::ConstantOp::create(builder, builder.getZeroAttr(getElementTypeOrSelf(type)));
    scf::YieldOp::create(builder, splatAs(builder, zero, type));
    return choice.getResult(0);
  }

  /// The issuer drains a channel too, and alone if the consumers read nothing from it.
  void leaveToIssuer(wave::ChannelOp channel) const {
    SmallVector<Operation *> gets;
    for (Operation *user : channel->getUsers())
      if (roles->getRegion(0).isAncestor(user->getParentRegion()))
        gets.push_back(user);
    bool isShared = llvm::any_of(
        gets, [](Operation *get) { return !wave::accessorsOf(get->getResult(0)).empty(); });
    channel.setDrains(isShared ? channel.getDrains() + 1 : 1);
    if (!isShared)
      llvm::for_each(gets, eraseWithUsers);
  }

  static void eraseWithUsers(Operation *op) {
    while (!op->use_empty())
      eraseWithUsers(*op->user_begin());
    op->erase();
  }

  wave::RolesOp roles;
  KernelContext &context;
  SmallVector<Operation *> own; ///< In an order that has definitions first.
  llvm::SetVector<Value> operands;
};

} // namespace

std::optional<Issuer> planIssuer(tile::KernelOp kernel, KernelContext &context,
                                 ArrayRef<Group> groups) {
  const Target &target = context.target();
  if (!target.has(TensorMemory))
    return std::nullopt;
  SumFinder finder(kernel, target, groups);
  Issuer issuer;
  kernel.walk([&](Operation *op) {
    if (isa<wave::MmaOp, scf::ForOp>(op))
      for (OpOperand &use : op->getOpOperands())
        if (tile::isTile(use.get()) && isZeroFill(use.get()))
          if (IssuedSum sum = finder.follow(use); !sum.products.empty())
            addToRing(issuer, sum);
  });
  if (issuer.rings.empty())
    return std::nullopt;

  unsigned others = TensorColumns::pack(kernel, target, 0, issuer.products).end;
  auto fits = [&] { return columnsFor(issuer) + others <= target.tensorColumns; };
  for (SumRing &ring : llvm::reverse(issuer.rings))
    ring.slots = fits() ? ring.slots : 1;
  if (!fits()) {
    context.missed(kernel, "no issuer: its sums do not fit tensor memory beside the others");
    return std::nullopt;
  }
  issuer.columns = columnsFor(issuer);
  return issuer;
}

void splitIssuer(wave::RolesOp roles, const Issuer &issuer, ArrayRef<wave::ChannelOp> meetings,
                 KernelContext &context) {
  IssuerSplitter splitter(roles, context);
  for (const SumRing &ring : issuer.rings)
    splitter.add(ring);
  splitter.finish(meetings);
}

} // namespace nereid::scheduling
