// Copies in which each wave describes whole rows of a view to the chip's copy engine.
#include "compiler/codegen/Emitter.h"
#include "compiler/layout/BulkBox.h"

namespace nereid::codegen {

void emitRowCopy(Emitter &emitter, wave::CopyOp op) {
  Builder &builder = emitter.builder;
  auto view = op.getPointer().getDefiningOp<tile::ViewOp>();
  wave::BufferType type = op.getBuffer().getType();
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the scheduler has found it.
  unsigned inner = *BulkBox::innerDimension(view), outer = 1 - inner;
  GlobalRows source{.stride = emitter.scalar(view.getStrides()[outer]),
                    .validColumns = emitter.scalar(view.getCounts()[inner]),
                    .rows =
                        static_cast<unsigned>(view.getType().getDimSize(outer)) / emitter.waves(),
                    .columns = static_cast<unsigned>(view.getType().getDimSize(inner)),
                    .elementBytes = tile::elementBytes(type.getTile()),
                    .pitch = type.getPitch(),
                    .cache = op.getCache()};

  llvm::Value *wave =
      builder.CreateLShr(emitter.firstThreadOfWave(), llvm::Log2_32(emitter.target.waveSize));
  llvm::Value *first = builder.CreateMul(wave, builder.getInt32(source.rows));
  // A compact view's offsets fit 32 bits.
  llvm::Value *skipped =
      builder.CreateMul(builder.CreateMul(first, builder.getInt32(source.elementBytes)),
                        builder.CreateTrunc(source.stride, builder.getInt32Ty()));
  source.base = builder.CreatePtrAdd(emitter.scalar(view.getBase()),
                                     builder.CreateZExt(skipped, builder.getInt64Ty()));
  source.validRows = builder.CreateBinaryIntrinsic(
      llvm::Intrinsic::smax, builder.CreateNSWSub(emitter.scalar(view.getCounts()[outer]), first),
      builder.getInt32(0));
  if (mlir::Value mask = op.getMask()) {
    ThreadShape threads{llvm::Log2_32(emitter.target.waveSize), llvm::Log2_32(emitter.waves())};
    Layout any = coalescedLayout(indexBits(mask.getType()), {}, 0, threads);
    source.validRows =
        builder.CreateSelect(emitter.get(mask, any)[0], source.validRows, builder.getInt32(0));
  }

  // Between several waves a barrier has waited already.
  if (emitter.waves() == 1)
    emitter.isa->waitShared();
  llvm::Value *place = builder.CreateMul(wave, builder.getInt32(type.bytes() / emitter.waves()));
  emitter.isa->copyRows(emitter.offsetBy(emitter.scalar(op.getBuffer()), place), source);
}

} // namespace nereid::codegen
