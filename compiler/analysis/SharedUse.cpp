#include "compiler/analysis/SharedUse.h"

#include "compiler/layout/Exchange.h"
#include "compiler/layout/TensorMemory.h"

using namespace mlir;

namespace nereid {
namespace {

/// The hardware's swizzles repeat every 1024 bytes of address.
constexpr unsigned kSwizzlePeriod = 1024;

} // namespace

SharedUse::SharedUse(tile::KernelOp kernel) {
  unsigned position = 0;
  kernel->walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      spans[op].begin = ++position;
    spans[op].end = position;
  });
  kernel.walk([&](Operation *op) {
    Span life = spanOf(op);
    if (isa<wave::AllocOp, wave::ChannelOp>(op))
      for (Operation *user : wave::accessorsOf(op->getResult(0)))
        life.end = std::max(life.end, spanOf(op->getBlock()->findAncestorOpInBlock(*user)).end);
    if (auto alloc = dyn_cast<wave::AllocOp>(op);
        alloc && alloc.getType().getSpace() == wave::MemorySpace::Shared)
      addTiles(op, alloc.getType(), alloc.getSlots(), life);
    else if (auto channel = dyn_cast<wave::ChannelOp>(op))
      addChannel(op, channel.getSlots(), life);
    else if (op == kernel && op->hasAttr(wave::kColumnsAttr))
      buffers.push_back({op, TensorCells::kControlBytes, kVectorBytes, life});
    else if (unsigned bytes = scratchBytes(op))
      buffers.push_back({op, bytes, kVectorBytes, life});
  });
}

void SharedUse::addTiles(Operation *owner, wave::BufferType type, unsigned slots, Span life) {
  buffers.push_back(
      {owner, type.bytes() * slots, std::clamp(type.bytes(), kVectorBytes, kSwizzlePeriod), life});
}

// Each slot has one barrier that says it is full and one that says it is free.
void SharedUse::addChannel(Operation *owner, unsigned slots, Span life) {
  buffers.push_back({owner, slots * 2 * unsigned{sizeof(uint64_t)}, kVectorBytes, life});
}

void SharedUse::remove(Operation *owner) {
  llvm::erase_if(buffers, [&](const Buffer &buffer) { return buffer.owner == owner; });
}

void SharedUse::extend(Operation *owner, Span span) {
  for (Buffer &buffer : buffers)
    if (buffer.owner == owner)
      buffer.life = {std::min(buffer.life.begin, span.begin), std::max(buffer.life.end, span.end)};
}

unsigned SharedUse::pack() {
  // The order depends only on what the buffers are, so that a prediction and the real thing agree.
  auto rank = [](const Buffer &it) { return std::tuple(~it.bytes, ~it.alignment, it.life.begin); };
  llvm::stable_sort(buffers, [&](const Buffer &a, const Buffer &b) { return rank(a) < rank(b); });
  unsigned total = 0;
  for (auto [count, buffer] : llvm::enumerate(buffers)) {
    SmallVector<const Buffer *> rivals;
    for (const Buffer &other : ArrayRef(buffers).take_front(count))
      if (other.life.meets(buffer.life))
        rivals.push_back(&other);
    llvm::sort(rivals, [](const Buffer *a, const Buffer *b) { return a->offset < b->offset; });
    buffer.offset = 0;
    for (const Buffer *other : rivals)
      if (buffer.offset + buffer.bytes > other->offset)
        buffer.offset = std::max<unsigned>(
            buffer.offset, llvm::alignTo(other->offset + other->bytes, buffer.alignment));
    total = std::max(total, buffer.offset + buffer.bytes);
  }
  return total;
}

std::pair<unsigned, unsigned> bytesGivenTo(Operation *op) {
  unsigned begin = op->getAttrOfType<IntegerAttr>(wave::kOffsetAttr).getInt();
  auto alloc = dyn_cast<wave::AllocOp>(op);
  return {begin, begin + (alloc ? alloc.getSlots() * alloc.getType().bytes() : scratchBytes(op))};
}

} // namespace nereid
