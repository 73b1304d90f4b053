// Packs buffers into shared memory. Two may share bytes if they are never in use together.
#include "compiler/layout/Exchange.h"
#include "compiler/transforms/Passes.h"

using namespace mlir;

namespace nereid {
namespace {

/// The hardware's swizzles repeat every 1024 bytes of address.
constexpr unsigned kSwizzlePeriod = 1024;

struct Buffer {
  Operation *owner;
  unsigned bytes;
  unsigned alignment;
  unsigned begin = 0, end = 0; ///< Positions in the kernel, both inclusive.
  unsigned offset = 0;
};

std::optional<Buffer> bufferOf(Operation *op) {
  if (auto alloc = dyn_cast<wave::AllocOp>(op)) {
    unsigned bytes = alloc.getType().bytes();
    return Buffer{op, bytes * alloc.getSlots(), std::clamp(bytes, kVectorBytes, kSwizzlePeriod)};
  }
  // Each slot has one barrier that says it is full and one that says it is free.
  if (auto channel = dyn_cast<wave::ChannelOp>(op))
    return Buffer{op, channel.getSlots() * 2 * unsigned{sizeof(uint64_t)}, kVectorBytes};
  if (unsigned bytes = scratchBytes(op))
    return Buffer{op, bytes, kVectorBytes};
  return std::nullopt;
}

SmallVector<Buffer> findBuffers(tile::KernelOp kernel) {
  // In post-order an op's position is past all that it contains.
  DenseMap<Operation *, unsigned> positions;
  SmallVector<Buffer> buffers;
  kernel.walk([&](Operation *op) {
    unsigned position = positions.size();
    positions[op] = position;
    if (std::optional<Buffer> buffer = bufferOf(op)) {
      buffer->begin = buffer->end = position;
      buffers.push_back(*buffer);
    }
  });
  for (Buffer &buffer : buffers) {
    if (!isa<wave::AllocOp, wave::ChannelOp>(buffer.owner))
      continue;
    SmallVector<Operation *> users(buffer.owner->getUsers());
    while (!users.empty()) {
      Operation *user = users.pop_back_val();
      if (isa<wave::SlotOp, wave::ReinterpretOp>(user))
        llvm::append_range(users, user->getUsers());
      buffer.end =
          std::max(buffer.end, positions[buffer.owner->getBlock()->findAncestorOpInBlock(*user)]);
    }
  }
  llvm::stable_sort(buffers, [](const Buffer &a, const Buffer &b) { return a.bytes > b.bytes; });
  return buffers;
}

} // namespace

void allocateShared(tile::KernelOp kernel, KernelContext &context) {
  SmallVector<Buffer> buffers = findBuffers(kernel);
  Builder builder(kernel.getContext());
  unsigned total = 0;
  for (auto [count, buffer] : llvm::enumerate(buffers)) {
    SmallVector<const Buffer *> rivals;
    for (const Buffer &other : ArrayRef(buffers).take_front(count))
      if (other.begin <= buffer.end && buffer.begin <= other.end)
        rivals.push_back(&other);
    llvm::sort(rivals, [](const Buffer *a, const Buffer *b) { return a->offset < b->offset; });
    for (const Buffer *other : rivals)
      if (buffer.offset + buffer.bytes > other->offset)
        buffer.offset = std::max<unsigned>(
            buffer.offset, llvm::alignTo(other->offset + other->bytes, buffer.alignment));
    buffer.owner->setAttr(wave::kOffsetAttr,
                          builder.getI32IntegerAttr(static_cast<int32_t>(buffer.offset)));
    total = std::max(total, buffer.offset + buffer.bytes);
    if (isa<wave::ConvertOp>(buffer.owner))
      context.missed(buffer.owner, "the layout is converted through shared memory");
  }
  context.resources.sharedBytes = total;
}

SmallVector<wave::AllocOp> crowdedBuffers(tile::KernelOp kernel, const Target &target) {
  SmallVector<Buffer> buffers = findBuffers(kernel);
  SmallVector<wave::AllocOp> crowded;
  for (const Buffer &buffer : buffers) {
    auto crowds = [&](const Buffer &other) {
      int64_t offset = other.owner->getAttrOfType<IntegerAttr>(wave::kOffsetAttr).getInt();
      return offset + other.bytes > target.sharedBytes && other.begin <= buffer.end &&
             buffer.begin <= other.end;
    };
    if (isa<wave::AllocOp>(buffer.owner) && llvm::any_of(buffers, crowds))
      crowded.push_back(cast<wave::AllocOp>(buffer.owner));
  }
  return crowded;
}

void reportSharedOverflow(tile::KernelOp kernel, const KernelContext &context) {
  constexpr size_t kListed = 4;
  SmallVector<Buffer> buffers = findBuffers(kernel);
  InFlightDiagnostic error = emitError(buffers.front().owner->getLoc())
                             << "the kernel needs " << context.resources.sharedBytes
                             << " bytes of shared memory even with one stage, and "
                             << std::string(context.target().name) << " has "
                             << context.target().sharedBytes << "; use smaller tiles";
  for (const Buffer &buffer : ArrayRef(buffers).take_front(kListed)) {
    Operation *op = buffer.owner;
    if (isa<wave::ChannelOp>(op))
      continue;
    Type type = (isa<wave::AllocOp>(op) ? op->getResult(0) : op->getOperand(0)).getType();
    ArrayRef<int64_t> shape =
        isa<wave::AllocOp>(op) ? wave::tileOf(type).getShape() : tile::shapeOf(type);
    error.attachNote(op->getLoc())
        << "this [" << shape << "] tile takes " << buffer.bytes << " bytes";
  }
}

} // namespace nereid
