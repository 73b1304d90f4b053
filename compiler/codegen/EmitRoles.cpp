// The producer and the consumers, their channels, and bulk copies.
#include "compiler/codegen/SharedTile.h"
#include "compiler/codegen/nvidia/NvidiaIsa.h"
#include "compiler/transforms/BulkCopies.h"
#include "compiler/transforms/Rewriting.h"

namespace nereid::codegen {
namespace {

constexpr unsigned kBarrierBytes = sizeof(uint64_t);

/// One channel's barriers: first those that say a slot is full, then those that say it is free.
class Channel {
public:
  Channel(Emitter &emitter, mlir::Value channel)
      : emitter(emitter), builder(emitter.builder), op(channel.getDefiningOp<wave::ChannelOp>()) {}

  llvm::Value *full(llvm::Value *slot) {
    return emitter.offsetBy(emitter.memoryOf(op),
                            builder.CreateMul(slot, builder.getInt32(kBarrierBytes)));
  }
  llvm::Value *free(llvm::Value *slot) {
    return emitter.offsetBy(full(slot), op.getSlots() * kBarrierBytes);
  }

  /// Gives the cursor's slot and phase, and moves it on where the condition holds.
  Emitter::Cursor advance(Emitter::Cursor Emitter::Ring::*which, llvm::Value *condition = nullptr) {
    const Emitter::Cursor &cursor = emitter.rings[op].*which;
    llvm::Type *i32 = builder.getInt32Ty();
    Emitter::Cursor now{builder.CreateLoad(i32, cursor.slot),
                        builder.CreateLoad(i32, cursor.phase)};
    llvm::Value *next = builder.CreateAdd(now.slot, condition ? builder.CreateZExt(condition, i32)
                                                              : builder.getInt32(1));
    llvm::Value *wraps = builder.CreateICmpEQ(next, builder.getInt32(op.getSlots()));
    builder.CreateStore(builder.CreateSelect(wraps, builder.getInt32(0), next), cursor.slot);
    builder.CreateStore(builder.CreateXor(now.phase, builder.CreateZExt(wraps, i32)), cursor.phase);
    if (op.getSlots() == 1)
      now.slot = builder.getInt32(0);
    return now;
  }

private:
  Emitter &emitter;
  Builder &builder;
  wave::ChannelOp op;
};

/// The coordinates of boxes within a view; BulkCopies.h explains them.
class Coordinates {
public:
  Coordinates(Emitter &emitter, tile::ViewOp view, const BulkBox &box, unsigned map)
      : builder(emitter.builder), box(box) {
    const TensorMapPlan &plan = emitter.context.plan.current().tensorMaps[map];
    auto address = [&](mlir::Value pointer) {
      return builder.CreatePtrToInt(emitter.scalar(pointer), builder.getInt64Ty());
    };
    unit = plan.elementBytes;
    start = builder.CreateSub(address(view.getBase()),
                              address(emitter.kernel.getBody()->getArgument(plan.baseArgument)));
    stride = builder.CreateMul(
        builder.CreateTrunc(emitter.scalar(view.getStrides()[1 - box.inner]), builder.getInt32Ty()),
        builder.getInt32(unit));
    columns = emitter.scalar(view.getCounts()[box.inner]);
    rows = emitter.scalar(view.getCounts()[1 - box.inner]);
  }

  Scalars at(llvm::Value *row, llvm::Value *column) {
    llvm::Value *hiddenColumns = hidden(column, box.columns, columns);
    llvm::Value *hiddenRows = hidden(row, box.rows, rows);
    auto bytes = [&](llvm::Value *position, llvm::Value *shift, llvm::Value *step) {
      return builder.CreateMul(
          builder.CreateSExt(builder.CreateSub(position, shift), builder.getInt64Ty()),
          builder.CreateSExt(step, builder.getInt64Ty()));
    };
    llvm::Value *offset =
        builder.CreateAdd(builder.CreateAdd(start, bytes(row, hiddenRows, stride)),
                          bytes(column, hiddenColumns, builder.getInt32(unit)));
    auto field = [&](unsigned shift) {
      return builder.CreateAnd(
          builder.CreateTrunc(builder.CreateLShr(offset, shift), builder.getInt32Ty()),
          (1U << (BulkBox::kHighBits - BulkBox::kLowBits)) - 1);
    };
    return {hiddenColumns, hiddenRows, field(BulkBox::kLowBits), field(BulkBox::kHighBits)};
  }

private:
  llvm::Value *hidden(llvm::Value *first, unsigned side, llvm::Value *count) {
    llvm::Value *excess =
        builder.CreateSub(builder.CreateAdd(first, builder.getInt32(side)), count);
    excess = builder.CreateBinaryIntrinsic(llvm::Intrinsic::smax, excess, builder.getInt32(0));
    return builder.CreateBinaryIntrinsic(llvm::Intrinsic::smin, excess, builder.getInt32(side));
  }

  Builder &builder;
  BulkBox box;
  unsigned unit;
  llvm::Value *start, *stride, *rows, *columns;
};

BulkBox boxOf(const Emitter &emitter, tile::ViewOp view, unsigned map) {
  const TensorMapPlan &plan = emitter.context.plan.current().tensorMaps[map];
  return {BulkBox::innerDimension(view).value_or(1), plan.box[0], plan.box[1]};
}

} // namespace

void emitOp(Emitter &emitter, wave::ChannelOp op) {
  Builder &builder = emitter.builder;
  auto variable = [&](unsigned initial) {
    llvm::BasicBlock &entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
    llvm::Value *address =
        llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(builder.getInt32Ty());
    builder.CreateStore(builder.getInt32(initial), address);
    return address;
  };
  // A new barrier counts as having completed the phase of parity 1, so every slot starts free.
  emitter.rings[op] = {
      {variable(0), variable(1)}, {variable(0), variable(0)}, {variable(0), variable(0)}};
  Channel channel(emitter, op);
  llvm::Value *isFirst = builder.CreateIsNull(emitter.threadId());
  for (unsigned slot = 0; slot < op.getSlots(); ++slot) {
    emitter.nvidia().initBarrier(channel.full(builder.getInt32(slot)), 1, isFirst);
    emitter.nvidia().initBarrier(channel.free(builder.getInt32(slot)),
                                 emitter.context.options.numWarps, isFirst);
  }
}

void emitOp(Emitter &emitter, wave::RolesOp op) {
  Builder &builder = emitter.builder;
  NvidiaIsa &isa = emitter.nvidia();
  const Resources &resources = emitter.context.resources;
  isa.publishBarriers();
  isa.barrier(0, false);

  llvm::Value *wave = emitter.firstThreadOfWave();
  llvm::Value *consumers = builder.getInt32(emitter.context.computeThreads());
  llvm::BasicBlock *producer = emitter.newBlock(), *consumer = emitter.newBlock();
  builder.CreateCondBr(builder.CreateICmpUGE(wave, consumers), producer, consumer);

  builder.SetInsertPoint(producer);
  if (resources.producerRegisters != 0)
    isa.setRegisterLimit(resources.producerRegisters, /*grows=*/false);
  emitter.when(builder.CreateICmpEQ(wave, consumers), [&] {
    emitter.when(isa.elect(), [&] {
      for (llvm::Value *map : emitter.tensorMaps)
        isa.prefetchTensorMap(map);
      emitter.emitBlock(op.getProducer().front());
    });
  });
  builder.CreateRetVoid();

  consumer->moveAfter(builder.GetInsertBlock());
  builder.SetInsertPoint(consumer);
  if (resources.consumerRegisters != 0)
    isa.setRegisterLimit(resources.consumerRegisters, /*grows=*/true);
  emitter.emitBlock(op.getConsumer().front());
  // Shared memory must outlive the stores that read it.
  if (containsOp<wave::StoreBulkOp>(op))
    isa.waitBulkReads(0);
}

void emitOp(Emitter &emitter, wave::PutOp op) {
  Builder &builder = emitter.builder;
  NvidiaIsa &isa = emitter.nvidia();
  Channel channel(emitter, op.getChannel());
  auto [slot, phase] = channel.advance(&Emitter::Ring::put);

  // Coordinates are worked out before the wait, which is time that the producer has to spare.
  llvm::SmallVector<std::tuple<llvm::Value *, llvm::Value *, Scalars>> copies;
  unsigned bytes = 0;
  for (auto [pointers, buffer, map] : llvm::zip(op.getViews(), op.getBuffers(), op.getMaps())) {
    auto view = pointers.getDefiningOp<tile::ViewOp>();
    auto type = llvm::cast<wave::SharedType>(buffer.getType());
    llvm::ArrayRef<int64_t> shape = view.getType().getShape();
    BulkBox box = boxOf(emitter, view, map);
    Coordinates coordinates(emitter, view, box, map);
    llvm::Value *base = emitter.offsetBy(emitter.scalar(buffer),
                                         builder.CreateMul(slot, builder.getInt32(type.bytes())));
    unsigned start = 0;
    for (unsigned column = 0; column < shape[box.inner]; column += box.columns) {
      for (unsigned row = 0; row < shape[1 - box.inner]; row += box.rows) {
        copies.emplace_back(emitter.offsetBy(base, start), emitter.tensorMaps[map],
                            coordinates.at(builder.getInt32(row), builder.getInt32(column)));
        start += box.rows * box.columns * tile::elementBytes(type.getTile());
      }
    }
    bytes += type.bytes();
  }
  isa.waitBarrier(channel.free(slot), phase);
  isa.arriveExpecting(channel.full(slot), bytes);
  for (auto &[to, map, coordinates] : copies)
    isa.loadBulk(to, channel.full(slot), map, coordinates);
}

void emitOp(Emitter &emitter, wave::GetOp op) {
  Channel channel(emitter, op.getChannel());
  auto [slot, phase] = channel.advance(&Emitter::Ring::get);
  emitter.nvidia().waitBarrier(channel.full(slot), phase);
  emitter.set(op, {slot});
}

void emitOp(Emitter &emitter, wave::ReleaseOp op) {
  Channel channel(emitter, op.getChannel());
  llvm::Value *condition = op.getCondition() ? emitter.scalar(op.getCondition()) : nullptr;
  llvm::Value *slot = channel.advance(&Emitter::Ring::release, condition).slot;
  emitter.nvidia().arrive(channel.free(slot), emitter.both(emitter.nvidia().elect(), condition));
}

void emitOp(Emitter &emitter, wave::SendOp op) {
  Builder &builder = emitter.builder;
  Channel channel(emitter, op.getChannel());
  auto [slot, phase] = channel.advance(&Emitter::Ring::put);
  emitter.nvidia().waitBarrier(channel.free(slot), phase);
  builder.CreateStore(
      emitter.scalar(op.getValue()),
      builder.CreateGEP(builder.getInt32Ty(), emitter.scalar(op.getBuffer()), slot));
  emitter.nvidia().arrive(channel.full(slot), nullptr);
}

void emitOp(Emitter &emitter, wave::ReceiveOp op) {
  Builder &builder = emitter.builder;
  NvidiaIsa &isa = emitter.nvidia();
  Channel channel(emitter, op.getChannel());
  auto [slot, phase] = channel.advance(&Emitter::Ring::get);
  isa.waitBarrier(channel.full(slot), phase);
  llvm::Type *i32 = builder.getInt32Ty();
  llvm::Value *word =
      builder.CreateLoad(i32, builder.CreateGEP(i32, emitter.scalar(op.getBuffer()), slot));
  emitter.set(op, {isa.uniform(word)});
  isa.arrive(channel.free(slot), isa.elect());
}

void emitOp(Emitter &emitter, wave::DrawOp op) {
  Builder &builder = emitter.builder;
  llvm::Module &module = *builder.GetInsertBlock()->getModule();
  auto *type = llvm::ArrayType::get(builder.getInt32Ty(), PlanStep::kQueues);
  // No identifier of the source has a dollar sign.
  auto *queues = new llvm::GlobalVariable(module, type, /*isConstant=*/false,
                                          llvm::GlobalValue::InternalLinkage,
                                          llvm::Constant::getNullValue(type), "$queues", nullptr,
                                          llvm::GlobalValue::NotThreadLocal, kGlobalSpace);
  emitter.set(
      op,
      {builder.CreateAtomicRMW(
          llvm::AtomicRMWInst::UIncWrap,
          builder.CreateGEP(builder.getInt32Ty(), queues, emitter.scalar(op.getQueue())),
          builder.CreateSub(emitter.scalar(op.getCount()), builder.getInt32(1)), llvm::MaybeAlign(),
          llvm::AtomicOrdering::Monotonic, builder.getContext().getOrInsertSyncScopeID("device"))});
}

void emitOp(Emitter &emitter, wave::StoreBulkOp op) {
  Builder &builder = emitter.builder;
  NvidiaIsa &isa = emitter.nvidia();
  auto view = op.getView().getDefiningOp<tile::ViewOp>();
  wave::SharedType pieceType = op.getStaging().getType();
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
  unsigned slots =
      wave::allocationOf(op.getStaging()).getSlots() / emitter.context.options.numWarps;
  llvm::Value *own =
      emitter.offsetBy(emitter.scalar(op.getStaging()),
                       builder.CreateMul(wave, builder.getInt32(slots * pieceType.bytes() /
                                                                emitter.target.waveSize)));

  Scalars value = emitter.get(op.getValue());
  for (unsigned number = 0; number < 1U << llvm::popcount(pieces); ++number) {
    uint32_t index = depositBits(number, pieces);
    llvm::Value *buffer = emitter.offsetBy(own, number % slots * pieceType.bytes());
    isa.waitBulkReads(slots - 1);
    isa.syncWave();
    SharedTile(emitter, buffer, pieceType.getOffsets(), pieceType.getTile(), piece)
        .allowMatrices(MatrixStore)
        .write(pickRegisters(value, layout, piece, invert(toPiece, piece.bits), index));
    isa.fenceAsyncProxy();
    isa.syncWave();
    llvm::Value *first = builder.CreateOr(origin, index);
    isa.storeBulk(buffer, emitter.tensorMaps[op.getMap()],
                  coordinates.at(builder.CreateLShr(first, llvm::Log2_32(width)),
                                 builder.CreateAnd(first, width - 1)),
                  isa.elect());
  }
}

} // namespace nereid::codegen
