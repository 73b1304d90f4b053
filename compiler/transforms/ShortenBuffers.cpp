// The operands of products normally wait in shared memory from their definition to their last use.
// Where that does not fit, they spend more of that time in registers instead:
//
// 1. Each tile is written only just before it is first read.
// 2. While that is not enough, one more of the crowded tiles is read back as soon as it is written,
//    the cheapest first. An asynchronous product must read shared memory, so its operands stay.
#include "compiler/layout/Product.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

/// A buffer that is written once, and the uses that read it or a view of it.
struct Staging {
  wave::AllocOp buffer;
  wave::WriteOp write;
  SmallVector<Operation *> views;
  SmallVector<OpOperand *> reads;

  explicit Staging(wave::AllocOp buffer) : buffer(buffer) { addUses(buffer); }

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
      if (product ? product.isAsync() : !isa<wave::ReadOp>(read->getOwner()))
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

} // namespace

void shortenBuffers(tile::KernelOp kernel, KernelContext &context) {
  const Target &target = context.target();
  for (wave::AllocOp buffer : collectOps<wave::AllocOp>(kernel))
    if (Staging staging(buffer); staging.write && !staging.reads.empty())
      staging.delayWrite();
  for (allocateShared(kernel, context); context.resources.sharedBytes > target.sharedBytes;
       allocateShared(kernel, context)) {
    std::optional<Staging> cheapest;
    for (wave::AllocOp buffer : crowdedBuffers(kernel, target)) {
      Staging staging(buffer);
      unsigned words = staging.write ? staging.heldWords(target) : 0;
      if (words > 0 && (!cheapest || words < cheapest->heldWords(target)))
        cheapest = staging;
    }
    if (!cheapest)
      return;
    context.missed(cheapest->write, "shared memory is full, so this operand waits in registers");
    cheapest->readAtOnce(target);
  }
}

} // namespace nereid
