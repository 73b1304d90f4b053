// Gives each buffer its bytes. A warp group's product reads its buffers until it is awaited, so
// whatever takes them next must wait for it. Where room allows, they are kept until the next
// product has started or the result is needed anyway. Likewise two small exchanges in a row get
// different bytes, which saves the barrier between them, and so do all buffers of a loop that
// multiplies.
#include "compiler/analysis/Occupancy.h"
#include "compiler/analysis/SharedUse.h"
#include "compiler/layout/Exchange.h"
#include "compiler/schedule/Passes.h"

using namespace mlir;

namespace nereid {
namespace {

void keepWhileInFlight(wave::MmaOp op, SharedUse &use) {
  Operation *end = op;
  while (Operation *next = end->getNextNode()) {
    if (llvm::any_of(op->getUsers(), [&](Operation *user) { return next->isAncestor(user); }) &&
        !isa<wave::MmaOp>(next))
      break;
    end = next;
    if (containsOp<wave::MmaOp>(end))
      break;
  }
  unsigned last = use.spanOf(end).begin;
  for (Value operand : op->getOperands())
    if (isa<wave::BufferType>(operand.getType()))
      use.extend(wave::allocationOf(operand), {last, last});
}

void alternateScratch(tile::KernelOp kernel, SharedUse &use) {
  constexpr unsigned kSmallScratchBytes = 4096;
  Operation *previous = nullptr;
  kernel.walk([&](Operation *op) {
    unsigned bytes = scratchBytes(op);
    if (bytes == 0)
      return;
    if (previous && bytes <= kSmallScratchBytes)
      use.extend(previous, use.spanOf(op));
    previous = bytes <= kSmallScratchBytes ? op : nullptr;
  });
}

void keepThroughLoops(tile::KernelOp kernel, SharedUse &use) {
  for (wave::MmaOp op : collectOps<wave::MmaOp>(kernel))
    if (auto loop = op->getParentOfType<LoopLikeOpInterface>();
        loop && !loop->hasAttr(wave::kProgramsAttr))
      loop->walk([&](Operation *owner) { use.extend(owner, use.spanOf(loop)); });
}

} // namespace

void allocateShared(tile::KernelOp kernel, KernelContext &context) {
  wave::ResourcesAttr resources = wave::resourcesOf(kernel);
  SharedUse tight(kernel), relaxed = tight;
  kernel.walk([&](wave::MmaOp op) {
    if (op.getWarpGroup())
      keepWhileInFlight(op, relaxed);
  });
  SharedUse roomy = relaxed;
  alternateScratch(kernel, roomy);
  SharedUse apart = roomy;
  keepThroughLoops(kernel, apart);
  unsigned room = sharedFor(context.target(), std::max(resources.getBlocks(), 1U));
  SharedUse *fitting = &tight;
  for (SharedUse *wider : {&relaxed, &roomy, &apart})
    fitting = wider->pack() <= room ? wider : fitting;
  SharedUse &use = *fitting;
  setResources(kernel, resources.getWaves(), use.pack(), resources.getRegisters(),
               resources.getBlocks());
  for (const SharedUse::Buffer &buffer : use.buffers) {
    buffer.owner->setAttr(wave::kOffsetAttr,
                          Builder(kernel).getI32IntegerAttr(static_cast<int32_t>(buffer.offset)));
    if (isa<wave::ConvertOp>(buffer.owner))
      context.missed(buffer.owner, "the layout is converted through shared memory");
  }
}

} // namespace nereid
