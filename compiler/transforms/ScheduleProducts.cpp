// An asynchronous product is awaited only where its result is needed. The last one of a loop's body
// stays in flight into the next iteration if
//
// 1. its result is only carried;
// 2. each buffer that it reads is unchanged by the loop, or is a slot of a ring with another slot
//    for the next iteration. That slot is released after the wait, one iteration late; and
// 3. an operand that it reads from registers fits there beside the results of all the products.
//
// A product holds its buffers until it is awaited. So before a block fills another buffer, all but
// the latest product are awaited; where shared memory is short, that one too.
#include "compiler/layout/Product.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace nereid {
namespace {

SmallVector<Value> buffersOf(wave::MmaOp op) {
  return llvm::filter_to_vector(SmallVector<Value>{op.getLhs(), op.getRhs()},
                                [](Value value) { return isa<wave::SharedType>(value.getType()); });
}

/// The `wave.get` that gave a buffer's slot, or null.
wave::GetOp sourceOf(Value buffer) {
  if (auto view = buffer.getDefiningOp<wave::ReinterpretOp>())
    buffer = view.getSource();
  auto slot = buffer.getDefiningOp<wave::SlotOp>();
  return slot ? slot.getIndex().getDefiningOp<wave::GetOp>() : nullptr;
}

bool isAsyncProduct(Operation *op) {
  auto product = dyn_cast<wave::MmaOp>(op);
  return product && product.isAsync();
}

/// The ops that use the slot of a `wave.get`, or a view of it.
SmallVector<Operation *> usersOfSlot(wave::GetOp get) {
  SmallVector<Operation *> users(get->getUsers());
  for (size_t next = 0; next < users.size(); ++next)
    if (isa<wave::SlotOp, wave::ReinterpretOp>(users[next]))
      llvm::append_range(users, users[next]->getUsers());
  return users;
}

/// The copy engine may refill the slot at once, and only a fence puts that after the reads that the
/// threads made themselves.
void release(OpBuilder &builder, wave::GetOp get, Value condition = {}) {
  if (llvm::any_of(usersOfSlot(get), [](Operation *user) {
        return isa<wave::ReadOp, wave::MmaOp>(user) && !isAsyncProduct(user);
      }))
    wave::FenceProxyOp::create(builder, get.getLoc());
  wave::ReleaseOp::create(builder, get.getLoc(), get.getChannel(), condition);
}

class BlockScheduler {
public:
  BlockScheduler(Block &block, DenseSet<Operation *> &releasedLate, const KernelContext &context)
      : block(block), loop(dyn_cast<scf::ForOp>(block.getParentOp())), releasedLate(releasedLate),
        registers(std::min(context.target().registersPerThread,
                           context.target().registersPerUnit / context.computeThreads())),
        overlapsBuffers(!context.savesShared) {}

  void run() {
    findCarried();
    for (Operation &op : llvm::make_early_inc_range(block)) {
      retire(&op, neededBefore(&op));
      if (isAsyncProduct(&op))
        inFlight.push_back({op.getResult(0), cast<wave::MmaOp>(op), false});
      if (&op == carried)
        retire(op.getNextNode(), inFlight.size() - 1);
    }
    if (!block.mightHaveTerminator())
      retire(nullptr, inFlight.size());
    if (carried)
      drainAfterLoop();
  }

private:
  struct Entry {
    Value result; ///< Null once another product has taken it as its accumulator.
    wave::MmaOp op;
    bool isPrevious; ///< Issued by the iteration before.
  };

  void findCarried() {
    auto last =
        llvm::find_if(llvm::reverse(block), [](Operation &op) { return isAsyncProduct(&op); });
    if (!loop || last == block.rend() || !last->hasOneUse() ||
        *last->user_begin() != block.getTerminator())
      return;
    auto op = cast<wave::MmaOp>(*last);
    SmallVector<wave::GetOp> gets;
    for (Value buffer : buffersOf(op)) {
      wave::GetOp get = sourceOf(buffer);
      if (loop.isDefinedOutsideOfLoop(buffer))
        continue;
      if (!get || get->getBlock() != &block ||
          get.getChannel().getDefiningOp<wave::ChannelOp>().getSlots() < 2)
        return;
      if (!llvm::is_contained(gets, get))
        gets.push_back(get);
    }
    auto startsProducts = [](Operation &other) {
      return other.getNumRegions() > 0 && containsOp<wave::MmaOp>(&other);
    };
    if (llvm::any_of(block, startsProducts) || containsOp<wave::StopOp>(loop) ||
        !hasRoomFor(op.getLhs()))
      return;
    carried = op;
    carriedGets = gets;
    releasedLate.insert_range(gets);
    inFlight.push_back({loop.getRegionIterArg(op->use_begin()->getOperandNumber()), op, true});
  }

  bool hasRoomFor(Value operand) {
    if (!tile::isTile(operand) || loop.isDefinedOutsideOfLoop(operand))
      return true;
    unsigned words = GroupShape::kSpareRegisters + wordsPerThread(operand.getType());
    for (wave::MmaOp op : block.getOps<wave::MmaOp>())
      words += op.getAccumulator().getDefiningOp<wave::MmaOp>() ? 0 : wordsPerThread(op.getType());
    return words <= registers;
  }

  /// How many of the oldest products must be complete before `op` runs.
  size_t neededBefore(Operation *op) {
    if (op->hasTrait<OpTrait::IsTerminator>())
      return carried ? 0 : inFlight.size();
    if (op->getNumRegions() > 0 && (containsOp<wave::MmaOp>(op) || containsOp<wave::StopOp>(op)))
      return inFlight.size();
    size_t needed = 0;
    if (isa<wave::AllocOp>(op) && !inFlight.empty())
      needed = inFlight.size() - (overlapsBuffers ? 1 : 0);
    for (auto [position, entry] : llvm::enumerate(inFlight)) {
      // The registers of an operand are read until the product completes.
      if (entry.isPrevious && entry.op.getLhs().getDefiningOp() == op &&
          tile::isTile(entry.op.getLhs()))
        needed = std::max(needed, position + 1);
      if (!entry.result)
        continue;
      if (isAsyncProduct(op) && entry.result.hasOneUse() && op->getOperand(2) == entry.result)
        entry.result = {};
      else if (llvm::any_of(entry.result.getUsers(),
                            [&](Operation *user) { return op->isAncestor(user); }))
        needed = std::max(needed, position + 1);
    }
    return needed;
  }

  void retire(Operation *before, size_t count) {
    if (count == 0)
      return;
    OpBuilder builder = before ? OpBuilder(before) : OpBuilder::atBlockEnd(&block);
    SmallVector<Value> values, buffers;
    bool retiresPrevious = inFlight.front().isPrevious;
    for (const Entry &entry : ArrayRef(inFlight).take_front(count)) {
      if (entry.result)
        values.push_back(entry.result);
      if (!entry.isPrevious)
        llvm::append_range(buffers, buffersOf(entry.op));
    }
    Location where = inFlight[count - 1].op.getLoc();
    inFlight.erase(inFlight.begin(), inFlight.begin() + count);
    await(builder, where, inFlight.size(), values, buffers);
    if (retiresPrevious)
      releaseCarried(builder, loop.getLowerBound(), loop.getInductionVar());
  }

  static void await(OpBuilder &builder, Location where, unsigned pending, ArrayRef<Value> values,
                    ValueRange buffers) {
    auto op = wave::AwaitOp::create(builder, where, ValueRange(values).getTypes(), pending, values,
                                    buffers);
    for (auto [value, result] : llvm::zip(values, op.getOutputs()))
      Value(value).replaceAllUsesExcept(result, op);
  }

  /// There is a slot to release only if an iteration ran between the two counter values.
  void releaseCarried(OpBuilder &builder, Value start, Value end) {
    Location where = carried.getLoc();
    Value ran = arith::CmpIOp::create(builder, where, arith::CmpIPredicate::slt, start, end);
    for (wave::GetOp get : carriedGets)
      release(builder, get, ran);
  }

  void drainAfterLoop() {
    OpBuilder builder(loop.getContext());
    builder.setInsertionPointAfter(loop);
    auto isInvariant = [&](Value buffer) { return loop.isDefinedOutsideOfLoop(buffer); };
    await(builder, carried.getLoc(), 0, {loop.getResult(carried->use_begin()->getOperandNumber())},
          llvm::filter_to_vector(buffersOf(carried), isInvariant));
    releaseCarried(builder, loop.getLowerBound(), loop.getUpperBound());
  }

  Block &block;
  scf::ForOp loop;
  DenseSet<Operation *> &releasedLate;
  unsigned registers;
  bool overlapsBuffers;
  SmallVector<Entry> inFlight;
  wave::MmaOp carried;
  SmallVector<wave::GetOp> carriedGets;
};

void releaseAfterLastUse(wave::GetOp get) {
  Operation *last = get;
  for (Operation *user : usersOfSlot(get)) {
    Operation *local = get->getBlock()->findAncestorOpInBlock(*user);
    if (last->isBeforeInBlock(local))
      last = local;
  }
  OpBuilder builder(get.getContext());
  builder.setInsertionPointAfter(last);
  release(builder, get);
}

/// Moves an op, with the pure ops that it needs, up to just after `product`, unless it needs that.
void hoistBehind(Operation *op, Operation *product) {
  llvm::SetVector<Operation *> needed;
  needed.insert(op);
  for (size_t next = 0; next < needed.size(); ++next) {
    for (Value operand : needed[next]->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (!source || source->getBlock() != op->getBlock() || source->isBeforeInBlock(product))
        continue;
      if (source->getNumRegions() > 0 || !isMemoryEffectFree(source))
        return;
      needed.insert(source);
    }
  }
  auto ordered = needed.takeVector();
  llvm::sort(ordered, [](Operation *a, Operation *b) { return b->isBeforeInBlock(a); });
  for (Operation *moved : ordered)
    moved->moveAfter(product);
}

/// A load that follows a product starts before the wait for it, if nothing between them writes.
void overlapLoads(Block &block) {
  Operation *product = nullptr;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    auto load = dyn_cast<tile::LoadOp>(op);
    if (isAsyncProduct(op))
      product = op;
    else if (load && product && !load.getIsVolatile())
      hoistBehind(load, product);
    else if (!isMemoryEffectFree(op))
      product = nullptr;
  }
}

void keepInvariantOperand(wave::MmaOp op) {
  Value lhs = op.getLhs();
  if (!op.isAsync() || !tile::isTile(lhs))
    return;
  auto convert = lhs.getDefiningOp<wave::ConvertOp>();
  Operation *outermost = nullptr;
  for (auto loop = op->getParentOfType<LoopLikeOpInterface>(); loop;
       loop = loop->getParentOfType<LoopLikeOpInterface>()) {
    // LLVM would hoist it anyway.
    if (convert && loop->isAncestor(convert) && loop.isDefinedOutsideOfLoop(convert.getSource()))
      convert->moveBefore(loop);
    if (loop.isDefinedOutsideOfLoop(lhs))
      outermost = loop;
  }
  if (!outermost)
    return;
  OpBuilder builder(op.getContext());
  builder.setInsertionPointAfter(outermost);
  wave::KeepOp::create(builder, op.getLoc(), lhs);
}

/// `wgmma` reads shared memory through another proxy than the one that threads write through.
void fenceWrites(tile::KernelOp kernel) {
  DenseSet<Operation *> readAsync;
  kernel.walk([&](wave::MmaOp op) {
    if (op.isAsync())
      for (Value buffer : buffersOf(op))
        readAsync.insert(wave::allocationOf(buffer));
  });
  kernel.walk([&](Operation *op) {
    auto isReadAsync = [&](Value operand) {
      return isa<wave::SharedType>(operand.getType()) &&
             readAsync.contains(wave::allocationOf(operand));
    };
    if (!isa<wave::WriteOp, wave::WaitCopiesOp>(op) ||
        llvm::none_of(op->getOperands(), isReadAsync))
      return;
    OpBuilder builder(op->getContext());
    builder.setInsertionPointAfter(op);
    wave::FenceProxyOp::create(builder, op->getLoc());
  });
}

} // namespace

void scheduleProducts(tile::KernelOp kernel, KernelContext &context) {
  for (wave::MmaOp op : collectOps<wave::MmaOp>(kernel))
    keepInvariantOperand(op);
  SmallVector<Block *> blocks;
  kernel->walk([&](Block *block) {
    if (llvm::any_of(*block, [](Operation &op) { return isAsyncProduct(&op); }))
      blocks.push_back(block);
  });
  DenseSet<Operation *> releasedLate;
  for (Block *block : blocks) {
    overlapLoads(*block);
    BlockScheduler(*block, releasedLate, context).run();
  }
  for (wave::GetOp get : collectOps<wave::GetOp>(kernel))
    if (!releasedLate.contains(get))
      releaseAfterLastUse(get);
  fenceWrites(kernel);
}

} // namespace nereid
