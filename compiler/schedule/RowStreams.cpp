// On a chip with `TensorCopy`, each wave copies its share of a tile's rows with one instruction, if
// 1. the pointers are a compact view of rank two, whose rows are whole words and start at zero;
// 2. masked elements are zero, and what mask there is holds for all elements or for none; and
// 3. each wave gets a row, and no row is longer than the engine can pad.
//
// The engine cannot swizzle, so padding spreads the rows over the banks.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/analysis/Registers.h"
#include "compiler/analysis/Strides.h"
#include "compiler/layout/Product.h"
#include "compiler/schedule/Schedule.h"

using namespace mlir;

namespace nereid::scheduling {
namespace {

constexpr unsigned kLongestRowBytes = 1024;

/// How many times over the reads of an operand's buffer meet in a bank, if it takes this type.
unsigned conflictsOf(Value buffer, wave::BufferType type, const Target &target) {
  unsigned unit = tile::elementBytes(type.getTile()), total = 0;
  for (OpOperand &use : buffer.getUses()) {
    if (auto view = dyn_cast<wave::ReinterpretOp>(use.getOwner())) {
      total += conflictsOf(view, reinterpreted(view, type), target);
    } else if (auto op = dyn_cast<wave::MmaOp>(use.getOwner())) {
      Product product = Product::of(op, target);
      auto role = static_cast<Role>(use.getOperandNumber());
      SharedAccess access =
          planSharedAccess(product.operandLayout(role, Layout::of(op.getType())), type.getOffsets(),
                           unit, target.features & kReadForms, product.slotBits(role));
      total +=
          bankConflicts(target, access, type.getOffsets(), unit, /*writes=*/false, type.getPitch());
    }
  }
  return total;
}

unsigned conflictsOf(const Stream &stream, wave::BufferType type, const Target &target) {
  if (!stream.read)
    return conflictsOf(stagingWrite(stream.load).getBuffer(), type, target);
  unsigned unit = tile::elementBytes(type.getTile());
  SharedAccess access = planSharedAccess(Layout::of(stream.read.getType()), type.getOffsets(), unit,
                                         target.features & kReadForms);
  return bankConflicts(target, access, type.getOffsets(), unit, /*writes=*/false, type.getPitch());
}

} // namespace

std::optional<Stream> Stream::byRows(tile::LoadOp load, ThreadShape threads, const Target &target) {
  auto view = load.getPointer().getDefiningOp<tile::ViewOp>();
  std::optional<unsigned> inner =
      view && !view.getOffsets() ? BulkBox::innerDimension(view) : std::nullopt;
  unsigned unit = tile::elementBytes(load.getType());
  if (!target.has(TensorCopy) || !inner || !view->hasAttr(wave::kCompactAttr) ||
      !view.getStarts().empty() || load->hasAttr(kRaggedAttr) ||
      (unit << Contiguity::of(load).vectorBits) < sizeof(uint32_t) || load->use_empty() ||
      !isZeroFill(load.getOther()) || (load.getMask() && !splatSource(load.getMask())))
    return std::nullopt;
  ArrayRef<int64_t> shape = view.getType().getShape();
  unsigned columns = shape[*inner], rows = shape[1 - *inner] >> threads.waveBits;
  if (rows == 0 || rows > UINT16_MAX || columns * unit < sizeof(uint32_t) ||
      columns * unit > kLongestRowBytes)
    return std::nullopt;

  SharedOffsets offsets(indexBits(load.getType()));
  uint32_t step = 1;
  for (unsigned dimension : {*inner, 1 - *inner})
    for (int32_t bit : bitsOf(dimensionMask(shape, dimension)))
      offsets[bit] = std::exchange(step, 2 * step);

  Stream stream{.load = load, .read = stagingWrite(load) ? Value() : readBack(load)};
  // Rows that fill the banks only together need no padding between them.
  unsigned line = target.sharedBanks * sizeof(uint32_t) / unit;
  unsigned run = std::min(std::max(columns, line), rows * columns), fewest = ~0U;
  for (unsigned pad = 0; pad < std::min(run, line / 2); pad += kVectorBytes / unit) {
    auto type = wave::BufferType::inShared(load.getType(), offsets, run + pad);
    if (unsigned conflicts = conflictsOf(stream, type, target); conflicts < fewest) {
      fewest = conflicts;
      stream.type = type;
    }
  }
  return stream;
}

} // namespace nereid::scheduling
