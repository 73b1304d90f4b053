#include "compiler/analysis/Memory.h"
#include "compiler/analysis/Registers.h"
#include "compiler/analysis/Strides.h"
#include "compiler/layout/Product.h"
#include "compiler/schedule/Schedule.h"

using namespace mlir;

namespace nereid::scheduling {
namespace {

constexpr unsigned kMinCopyBytes = 4;
/// From this size on, scattered elements come faster by loads, which serve a line's worth at once.
constexpr unsigned kScatteredBytes = 1024;
/// A tile this small is read from its slot at once, which hides the wait for it.
constexpr unsigned kEagerWords = 4;

/// The layout in which these threads would copy a load.
Layout copyingLayout(tile::LoadOp load, ThreadShape threads) {
  auto view = load.getPointer().getDefiningOp<tile::ViewOp>();
  auto isPlaced = [](Value value) { return value && wave::layoutAttrOf(value.getType()); };
  if (llvm::any_of(load->getOperands(), isPlaced) || (view && isPlaced(view.getOffsets()))) {
    Layout layout = Layout::of(load.getType());
    layout.waves.truncate(threads.waveBits);
    return layout;
  }
  // Idle threads cost less than narrow copies.
  Contiguity contiguity = Contiguity::of(load);
  unsigned bits = indexBits(load.getType());
  Layout wide = coalescedLayout(bits + threads.laneBits + threads.waveBits, contiguity.bits,
                                contiguity.vectorBits, threads);
  return wide.map(dropping(wide.bits, ~0U << bits), bits);
}

/// The earliest of some ops, or the innermost op that holds it, in a block.
Operation *firstIn(Block *block, ArrayRef<Operation *> ops) {
  Operation *first = nullptr;
  for (Operation *op : ops)
    if (Operation *local = block->findAncestorOpInBlock(*op);
        !first || local->isBeforeInBlock(first))
      first = local;
  return first;
}

/// Where a tile is read back: as late as can be, and inside a branch if only that needs it.
Operation *readingPlace(Value read) {
  if (!tile::isTile(read) || wordsPerThread(read.getType()) <= kEagerWords)
    return read.getDefiningOp();
  SmallVector<Operation *> users(read.getUsers());
  Operation *first = firstIn(read.getParentBlock(), users);
  if (isa<scf::IfOp>(first))
    for (Region &arm : first->getRegions())
      if (llvm::all_of(users, [&](Operation *user) { return arm.findAncestorOpInRegion(*user); }))
        return firstIn(&arm.front(), users);
  return first;
}

} // namespace

unsigned bytesOf(tile::LoadOp load) {
  return tile::elementBytes(load.getType()) << indexBits(load.getType());
}

Value readBack(tile::LoadOp load) {
  bool isConverted = load->hasOneUse() && isa<wave::ConvertOp>(*load->user_begin()) &&
                     load->user_begin()->getBlock() == load->getBlock();
  return (isConverted ? *load->user_begin() : load)->getResult(0);
}

wave::BufferType reinterpreted(wave::ReinterpretOp view, wave::BufferType source) {
  ArrayRef<uint32_t> before = view.getSource().getType().getOffsets();
  auto offsets = llvm::map_to_vector(view.getType().getOffsets(), [&](uint32_t offset) {
    return source.getOffsets()[llvm::find(before, offset) - before.begin()];
  });
  return wave::BufferType::inShared(view.getType().getTile(), offsets, source.getPitch());
}

std::optional<Stream> Stream::byThreads(tile::LoadOp load, ThreadShape threads,
                                        const Target &target) {
  if (!isZeroFill(load.getOther()) || load->use_empty())
    return std::nullopt;
  Contiguity contiguity = Contiguity::of(load);
  unsigned unit = tile::elementBytes(load.getType());
  if (load->hasAttr(kRaggedAttr))
    return std::nullopt;
  Stream stream{.load = load, .layout = copyingLayout(load, threads)};
  BitList vector = contiguity.vectorIn(stream.layout);
  // Only whole vectors can be copied past L1.
  bool bypasses = load.getCache() == tile::CacheHint::BypassL1;
  if ((unit << vector.size()) < (bypasses ? kVectorBytes : kMinCopyBytes))
    return std::nullopt;

  if (wave::WriteOp write = stagingWrite(load)) {
    stream.type = write.getBuffer().getType();
    BitList staged = planSharedAccess(stream.layout, stream.type.getOffsets(), unit, 0).bits;
    if (ArrayRef(staged).take_front(vector.size()) == ArrayRef(vector))
      return stream;
  }
  if (contiguity.bits.empty() && bytesOf(load) >= kScatteredBytes)
    return std::nullopt;
  stream.read = readBack(load);
  stream.type = wave::BufferType::inShared(
      load.getType(), tile::isTile(load) ? swizzledOffsets(target, unit, vector, stream.layout,
                                                           Layout::of(stream.read.getType()))
                                         : SharedOffsets());
  return stream;
}

bool Stream::isSharedOut() const {
  auto view = tile::LoadOp(load).getPointer().getDefiningOp<tile::ViewOp>();
  return box && view.getOffsets() &&
         view.getType().getDimSize(1 - box->inner) >= int64_t{WarpGroup::kWaves} * box->rows;
}

Operation *Stream::firstReader() const {
  Block *block = load->getBlock();
  if (read)
    return block->findAncestorOpInBlock(*readingPlace(read));
  wave::WriteOp write = stagingWrite(load);
  SmallVector<Operation *> readers = wave::accessorsOf(write.getBuffer());
  llvm::erase(readers, write);
  return readers.empty() ? write : firstIn(block, readers);
}

Operation *Stream::replacedBuffer() const {
  return read ? read.getDefiningOp() : stagingWrite(load).getBuffer().getDefiningOp();
}

void Stream::copy(OpBuilder &builder, tile::LoadOp source, Value slot) const {
  auto op = wave::CopyOp::create(
      builder, source.getLoc(), source.getPointer(), slot, source.getMask(), Value(), Value(),
      type.getPitch() == 0 ? layout.attribute(builder.getContext()) : nullptr, nullptr,
      source.getCache());
  Contiguity::of(source).record(op);
}

void Stream::redirect(Value slot) const {
  if (Value value = read) {
    OpBuilder builder(readingPlace(value));
    value.replaceAllUsesWith(wave::ReadOp::create(builder, load->getLoc(), value.getType(), slot));
    return;
  }
  wave::WriteOp write = stagingWrite(load);
  Value staged = write.getBuffer();
  for (Operation *user : staged.getUsers()) {
    if (auto view = dyn_cast<wave::ReinterpretOp>(user)) {
      view.getResult().setType(reinterpreted(view, type));
      view->moveAfter(slot.getDefiningOp());
    }
  }
  write.erase();
  staged.replaceAllUsesWith(slot);
}

} // namespace nereid::scheduling
