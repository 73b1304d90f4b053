#include "compiler/schedule/Operands.h"

#include "compiler/analysis/Registers.h"
#include "compiler/analysis/SharedUse.h"
#include "compiler/layout/Product.h"
#include "compiler/schedule/TensorColumns.h"

using namespace mlir;

namespace nereid::scheduling {
namespace {

/// What each consumer may lose to a producer.
constexpr unsigned kProducerShare = 24;
/// A second operand gains little, and a speculated softmax cannot compute in place, while running
/// short makes `ptxas` wait for every product.
constexpr unsigned kMargin = 16;
/// Where tiles pass through registers, the back end also takes this many to read operands ahead.
constexpr unsigned kReadAhead = 32;

/// A buffer that is written once, and the uses that read it or a view of it.
struct Written {
  wave::AllocOp buffer;
  wave::WriteOp write;
  SmallVector<Operation *> views;
  SmallVector<OpOperand *> reads;

  explicit Written(wave::AllocOp buffer) : buffer(buffer) { addUses(buffer); }

  void addUses(Value value) {
    for (OpOperand &use : value.getUses()) {
      if (auto found = dyn_cast<wave::WriteOp>(use.getOwner())) {
        write = found;
      } else if (auto view = dyn_cast<wave::ReinterpretOp>(use.getOwner())) {
        views.push_back(view);
        addUses(view);
      } else {
        reads.push_back(&use);
      }
    }
  }

  void delayWrite() {
    Operation *first = nullptr;
    for (OpOperand *read : reads) {
      Operation *local = write->getBlock()->findAncestorOpInBlock(*read->getOwner());
      first = !first || local->isBeforeInBlock(first) ? local : first;
    }
    buffer->moveBefore(first);
    for (Operation *view : views)
      view->moveBefore(first);
    write->moveBefore(first);
  }

  static Type heldType(OpOperand &read, const Target &target) {
    auto product = cast<wave::MmaOp>(read.getOwner());
    return Product::of(product, target)
        .operandLayout(read.getOperandNumber() == 0 ? Role::Lhs : Role::Rhs,
                       Layout::of(product.getType()))
        .apply(wave::tileOf(read.get().getType()));
  }

  /// The registers that its products' operands would take; 0 if there are none that could.
  unsigned heldWords(const Target &target) const {
    unsigned words = 0;
    for (OpOperand *read : reads) {
      auto product = dyn_cast<wave::MmaOp>(read->getOwner());
      if (product ? product.getWarpGroup() : !isa<wave::ReadOp>(read->getOwner()))
        return 0;
      words += product ? wordsPerThread(heldType(*read, target)) : 0;
    }
    return words;
  }

  void readAtOnce(const Target &target) {
    OpBuilder builder(write->getNextNode());
    for (OpOperand *read : reads) {
      if (isa<wave::ReadOp>(read->getOwner()))
        read->getOwner()->moveAfter(write);
      else
        read->set(
            wave::ReadOp::create(builder, write.getLoc(), heldType(*read, target), read->get()));
    }
  }
};

/// The registers to leave free beside an operand of a warp group.
unsigned marginOf(scf::ForOp loop) {
  bool holdsOne = llvm::any_of(loop.getOps<wave::MmaOp>(), [&](wave::MmaOp op) {
    return tile::isTile(op.getLhs()) && loop.isDefinedOutsideOfLoop(op.getLhs());
  });
  bool speculates = llvm::any_of(collectOps<tile::MathOp>(loop), [&](tile::MathOp op) {
    return op->hasAttr(tile::kLargestAttr) && op->getParentOp() != loop;
  });
  return std::max(holdsOne || speculates ? kMargin : 0, wordsMadeEarly(loop));
}

/// Reading an operand beside its write lets consecutive loops share the registers, and frees the
/// buffer.
void hold(OpOperand &operand, Type type) {
  Value buffer = operand.get();
  wave::AllocOp allocation = wave::allocationOf(buffer);
  for (Operation *user : wave::accessorsOf(allocation))
    if (auto read = dyn_cast<wave::ReadOp>(user);
        read && read.getType() == type && read.getBuffer().getType() == buffer.getType())
      return operand.set(read);
  OpBuilder builder(allocation->getBlock()->findAncestorOpInBlock(*operand.getOwner()));
  operand.set(wave::ReadOp::create(builder, allocation.getLoc(), type, buffer));
}

} // namespace

void holdInvariantOperands(tile::KernelOp kernel, KernelContext &context) {
  const Target &target = context.target();
  std::optional<RegisterPressure> pressure;
  for (wave::MmaOp op : collectOps<wave::MmaOp>(kernel)) {
    auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
    if (!loop || !(op.getInstruction() || op.getWarpGroup()) || isTensorProduct(op, target))
      continue;
    for (OpOperand &operand : op->getOpOperands().take_front(op.getWarpGroup() ? 1 : 2)) {
      auto buffer = dyn_cast<wave::BufferType>(operand.get().getType());
      if (!buffer || !loop.isDefinedOutsideOfLoop(operand.get()))
        continue;
      if (!pressure)
        pressure.emplace(kernel, target);
      Type type = Written::heldType(operand, target);
      unsigned need = pressure->within(loop) + wordsPerThread(type) +
                      (op.getWarpGroup() ? kProducerShare + marginOf(loop) : 0);
      // Falling back on shared memory must leave room there for the loop's own tiles.
      if (unsigned transit = wordsInTransit(loop, target);
          transit > 0 && buffer.bytes() <= target.sharedBytes / 2)
        need += transit + kReadAhead;
      if (need > context.registerLimit())
        continue;
      hold(operand, type);
      pressure.reset();
    }
  }
}

bool shortenBuffers(tile::KernelOp kernel, KernelContext &context) {
  const Target &target = context.target();
  for (wave::AllocOp buffer : collectOps<wave::AllocOp>(kernel))
    if (Written written(buffer); written.write && !written.reads.empty())
      written.delayWrite();
  for (SharedUse use(kernel); use.pack() > target.sharedBytes; use = SharedUse(kernel)) {
    std::optional<Written> cheapest;
    for (const SharedUse::Buffer &buffer : use.buffers) {
      auto crowds = [&](const SharedUse::Buffer &other) {
        return other.offset + other.bytes > target.sharedBytes && other.life.meets(buffer.life);
      };
      if (!isa<wave::AllocOp>(buffer.owner) || llvm::none_of(use.buffers, crowds))
        continue;
      Written written(cast<wave::AllocOp>(buffer.owner));
      unsigned words = written.write ? written.heldWords(target) : 0;
      if (words > 0 && (!cheapest || words < cheapest->heldWords(target)))
        cheapest = written;
    }
    if (!cheapest)
      return false;
    context.missed(cheapest->write, "shared memory is full, so this operand waits in registers");
    cheapest->readAtOnce(target);
  }
  return true;
}

} // namespace nereid::scheduling
