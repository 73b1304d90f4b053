// Copies, stores and reductions by the copy engine.
#include "compiler/codegen/SharedTile.h"
#include "compiler/layout/BulkBox.h"

namespace nereid::codegen {
namespace {

/// The coordinates of boxes within a view; BulkBox.h explains them.
class Coordinates {
public:
  Coordinates(Emitter &emitter, tile::ViewOp view, const BulkBox &box, unsigned map)
      : builder(emitter.builder), box(box) {
    const TensorMapPlan &plan = wave::planOf(emitter.kernel).tensorMaps[map];
    auto address = [&](mlir::Value pointer) {
      return builder.CreatePtrToInt(emitter.scalar(pointer), builder.getInt64Ty());
    };
    unit = plan.elementBytes;
    start = builder.CreateSub(address(view.getBase()),
                              address(emitter.kernel.getBody()->getArgument(plan.baseArgument)));
    rowStride = stride = emitter.scalar(view.getStrides()[1 - box.inner]);
    if (mlir::Value indexed = view.getOffsets()) {
      offsets = emitter.get(indexed);
      stride = builder.CreateAdd(stride, builder.CreateSub(offsets[1], offsets[0]));
    }
    stride = builder.CreateMul(builder.CreateTrunc(stride, builder.getInt32Ty()),
                               builder.getInt32(unit));
    auto rangeOf = [&](unsigned dimension) -> Range {
      return {view.getStarts().empty() ? nullptr : emitter.scalar(view.getStarts()[dimension]),
              emitter.scalar(view.getCounts()[dimension])};
    };
    columns = rangeOf(box.inner);
    rows = rangeOf(1 - box.inner);
  }

  /// In an indexed view, `held` is the row's number among those whose offsets the thread has.
  Scalars at(llvm::Value *row, llvm::Value *column, unsigned held = 0) {
    llvm::Value *hiddenColumns = hidden(column, box.columns, columns);
    llvm::Value *hiddenRows = hidden(row, box.rows, rows);
    auto wide = [&](llvm::Value *word) { return builder.CreateSExt(word, builder.getInt64Ty()); };
    auto bytes = [&](llvm::Value *position, llvm::Value *shift, llvm::Value *step) {
      return builder.CreateMul(wide(builder.CreateSub(position, shift)), wide(step));
    };
    llvm::Value *origin = start;
    if (!offsets.empty()) {
      llvm::Value *first =
          builder.CreateAdd(offsets[held], builder.CreateMul(wide(row), rowStride));
      origin = builder.CreateAdd(start, builder.CreateMul(first, builder.getInt64(unit)));
      row = builder.getInt32(0);
    }
    llvm::Value *offset =
        builder.CreateAdd(builder.CreateAdd(origin, bytes(row, hiddenRows, stride)),
                          bytes(column, hiddenColumns, builder.getInt32(unit)));
    auto field = [&](unsigned shift) {
      return builder.CreateAnd(
          builder.CreateTrunc(builder.CreateLShr(offset, shift), builder.getInt32Ty()),
          (1U << (BulkBox::kHighBits - BulkBox::kLowBits)) - 1);
    };
    return {hiddenColumns, hiddenRows, field(BulkBox::kLowBits), field(BulkBox::kHighBits)};
  }

private:
  struct Range {
    llvm::Value *start, *count;
  };

  /// How many of a box's last positions are outside the view, or minus how many of its first.
  llvm::Value *hidden(llvm::Value *first, unsigned side, Range range) {
    auto clamp = [&](llvm::Value *excess) {
      excess = builder.CreateBinaryIntrinsic(llvm::Intrinsic::smax, excess, builder.getInt32(0));
      return builder.CreateBinaryIntrinsic(llvm::Intrinsic::smin, excess, builder.getInt32(side));
    };
    llvm::Value *last =
        clamp(builder.CreateSub(builder.CreateAdd(first, builder.getInt32(side)), range.count));
    if (!range.start)
      return last;
    llvm::Value *front = clamp(builder.CreateSub(range.start, first));
    // A page lies wholly before its view's start, or not at all.
    return builder.CreateSelect(offsets.empty() ? builder.CreateIsNull(last)
                                                : builder.CreateIsNotNull(front),
                                builder.CreateNeg(front), last);
  }

  Builder &builder;
  BulkBox box;
  unsigned unit;
  llvm::Value *start, *stride; ///< In bytes.
  llvm::Value *rowStride;      ///< The view's own, in elements.
  Scalars offsets; ///< Of each row, if the view is indexed. A box then lies in one page.
  Range rows{}, columns{};
};

BulkBox boxOf(const Emitter &emitter, tile::ViewOp view, unsigned map) {
  const TensorMapPlan &plan = wave::planOf(emitter.kernel).tensorMaps[map];
  return {BulkBox::innerDimension(view).value_or(1), plan.box[0], plan.box[1]};
}

} // namespace

void emitBulkCopy(Emitter &emitter, wave::CopyOp op) {
  Builder &builder = emitter.builder;
  auto view = op.getPointer().getDefiningOp<tile::ViewOp>();
  llvm::ArrayRef<int64_t> shape = view.getType().getShape();
  unsigned map = op.getMap().value_or(0);
  BulkBox box = boxOf(emitter, view, map);
  Coordinates coordinates(emitter, view, box, map);
  llvm::Value *full = fullBarrier(emitter, op.getChannel(), emitter.scalar(op.getSlot()));
  unsigned rows = shape[1 - box.inner], own = rows;
  llvm::Value *first = builder.getInt32(0);
  if (view.getOffsets()) {
    Layout layout = Layout::of(view.getOffsets().getType());
    own = layout.registers();
    first = emitter.combineThreadBits(layout.threads(), emitter.firstThreadOfWave());
  }
  unsigned rowBytes = box.columns * tile::elementBytes(op.getBuffer().getType().getTile());
  llvm::Value *buffer = emitter.offsetBy(emitter.scalar(op.getBuffer()),
                                         builder.CreateMul(first, builder.getInt32(rowBytes)));
  CopyEngine &engine = emitter.isa->copyEngine();
  emitter.when(own < rows ? engine.elect() : nullptr, [&] {
    for (unsigned column = 0; column < shape[box.inner]; column += box.columns)
      for (unsigned row = 0; row < own; row += box.rows)
        engine.loadBulk(emitter.offsetBy(buffer, (column / box.columns * rows + row) * rowBytes),
                        full, emitter.tensorMaps[map],
                        coordinates.at(builder.CreateAdd(first, builder.getInt32(row)),
                                       builder.getInt32(column), row));
  });
  if (own < rows)
    emitter.isa->syncWave();
}

void emitOp(Emitter &emitter, wave::StoreBulkOp op) {
  Builder &builder = emitter.builder;
  CopyEngine &engine = emitter.isa->copyEngine();
  auto view = op.getView().getDefiningOp<tile::ViewOp>();
  wave::BufferType pieceType = op.getStaging().getType();
  BulkBox box = boxOf(emitter, view, op.getMap());
  Coordinates coordinates(emitter, view, box, op.getMap());

  Layout layout = Layout::of(op.getValue().getType());
  uint32_t width = view.getType().getDimSize(1);
  uint32_t inPiece = (box.rows - 1) * width | (box.columns - 1);
  BitMap toPiece = dropping(layout.bits, ~inPiece);
  Layout piece = layout.map(toPiece, llvm::popcount(inPiece));
  uint32_t pieces = layout.registerMask() & ~inPiece;

  llvm::Value *wave = emitter.firstThreadOfWave();
  llvm::SmallVector<uint32_t> waveBits(layout.lanes.size());
  llvm::append_range(waveBits, layout.waves);
  llvm::Value *origin = emitter.combineThreadBits(waveBits, wave);
  unsigned slots = wave::allocationOf(op.getStaging()).getSlots() / emitter.waves();
  llvm::Value *own = emitter.offsetBy(
      emitter.scalar(op.getStaging()),
      builder.CreateMul(builder.CreateSub(wave, builder.getInt32(emitter.role.firstThread)),
                        builder.getInt32(slots * pieceType.bytes() / emitter.target.waveSize)));

  Scalars value = emitter.get(op.getValue());
  for (unsigned number = 0; number < 1U << llvm::popcount(pieces); ++number) {
    llvm::Value *buffer = emitter.offsetBy(own, number % slots * pieceType.bytes());
    uint32_t index = depositBits(number, pieces);
    engine.waitBulkReads(slots - 1);
    emitter.isa->syncWave();
    SharedTile(emitter, buffer, pieceType.getOffsets(), pieceType.getTile(), piece)
        .allowMatrices(MatrixStore)
        .write(pickRegisters(value, layout, piece, invert(toPiece, piece.bits), index));
    engine.fenceAsyncProxy(/*global=*/false);
    emitter.isa->syncWave();
    llvm::Value *first = builder.CreateOr(origin, index);
    engine.storeBulk(buffer, emitter.tensorMaps[op.getMap()],
                     coordinates.at(builder.CreateLShr(first, llvm::Log2_32(width)),
                                    builder.CreateAnd(first, width - 1)),
                     op.getAdds(), engine.elect());
  }
}

} // namespace nereid::codegen
