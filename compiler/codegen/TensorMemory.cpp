#include "compiler/codegen/TensorMemory.h"

#include "compiler/analysis/Memory.h"
#include "compiler/analysis/TensorSums.h"
#include "compiler/codegen/Emitter.h"

#include <llvm/ADT/TypeSwitch.h>

namespace nereid::codegen {
namespace {

constexpr unsigned kBarrierBytes = sizeof(uint64_t);
/// The computing waves' barriers come first, then the issuer's, and then the address of the cells.
constexpr unsigned kBarriers = 2 * TensorCells::kInFlight;
static_assert(kBarriers * kBarrierBytes + sizeof(uint32_t) <= TensorCells::kControlBytes);

bool isInTensorMemory(mlir::Value buffer) {
  return llvm::cast<wave::BufferType>(buffer.getType()).getSpace() == wave::MemorySpace::Tensor;
}

unsigned usedColumns(mlir::Type result, std::optional<uint32_t> columns) {
  return llvm::alignTo(columns.value_or(wave::tileOf(result).getDimSize(1)),
                       WarpGroup::kColumnStep);
}

/// All sums of one ring have the same padding.
unsigned writtenColumns(wave::ReadOp read) {
  for (mlir::Operation *user : wave::accessorsOf(wave::allocationOf(read.getBuffer())))
    if (auto product = llvm::dyn_cast<wave::IssueOp>(user))
      return product.getColumns().value_or(~0U);
  return ~0U;
}

template <class Op>
TensorProduct describe(Op op, mlir::Type result) {
  TensorProduct work{Product::withoutInstruction(op), op.getLhs(), op.getRhs(), op.getScales(),
                     wave::tileOf(result)};
  work.product.depthBits = BitList(op.getDepthBits());
  work.steps = op.getSteps() ? op.getSteps()->back() : work.product.stepCount();
  work.columns = usedColumns(result, op.getColumns());
  return work;
}

} // namespace

TensorEmitter::TensorEmitter(Emitter &emitter)
    : emitter(emitter), builder(emitter.builder), unit(emitter.isa->tensorUnit()),
      columns(emitter.kernel->getAttrOfType<mlir::IntegerAttr>(wave::kColumnsAttr).getInt()),
      control(emitter.memoryOf(emitter.kernel)) {
  counter = builder.CreateAlloca(builder.getInt32Ty());
  builder.CreateStore(builder.getInt32(0), counter);
  CopyEngine &engine = emitter.isa->copyEngine();
  llvm::Value *address = emitter.offsetBy(control, kBarriers * kBarrierBytes);
  emitter.when(builder.CreateIsNull(emitter.firstThreadOfWave()), [&] {
    unit.allocate(address, columns);
    llvm::Value *isFirst = builder.CreateIsNull(emitter.threadId());
    for (unsigned number = 0; number < kBarriers; ++number)
      engine.initBarrier(emitter.offsetBy(control, number * kBarrierBytes), 1, isFirst);
    engine.publishBarriers();
  });
  unit.fenceBeforeSync();
  emitter.barrier();
  unit.fenceAfterSync();
  base = emitter.isa->uniform(builder.CreateLoad(builder.getInt32Ty(), address));
}

void TensorEmitter::close() {
  unit.fenceBeforeSync();
  emitter.barrier();
  emitter.when(builder.CreateIsNull(emitter.firstThreadOfWave()), [&] {
    unit.fenceAfterSync();
    unit.deallocate(base, columns);
  });
}

void TensorEmitter::drain() {
  llvm::Value *number = count();
  waitFor(number, TensorCells::kInFlight);
  unit.arriveAfterProducts(barrierOf(number));
  waitFor(number, 0);
}

bool TensorEmitter::emit(mlir::Operation *op) {
  if (llvm::isa<wave::StopOp>(op))
    close();
  auto only = [](bool applies, auto action) {
    if (applies)
      action();
    return applies;
  };
  return llvm::TypeSwitch<mlir::Operation *, bool>(op)
      .Case([&](wave::MmaOp it) { return only(it.getWarpGroup(), [&] { emitProduct(it); }); })
      .Case([&](wave::IssueOp it) { return only(true, [&] { emitIssue(it); }); })
      .Case([&](wave::AwaitOp it) { return only(!it.isForCopies(), [&] { emitAwait(it); }); })
      .Case([&](wave::ReadyOp it) { return only(true, [&] { emitReady(it); }); })
      .Case([&](wave::AllocOp it) {
        return only(isInTensorMemory(it), [&] { emitter.set(it, {at(TensorPlaces::of(it).sum)}); });
      })
      .Case([&](wave::SlotOp it) {
        return only(isInTensorMemory(it), [&] {
          llvm::Value *offset = builder.CreateMul(emitter.scalar(it.getIndex()),
                                                  builder.getInt32(columnsOf(it.getType())));
          emitter.set(it, {builder.CreateAdd(emitter.scalar(it.getBuffer()), offset)});
        });
      })
      .Case([&](wave::ReadOp it) {
        return only(isInTensorMemory(it.getBuffer()), [&] {
          emitter.set(it, read(emitter.scalar(it.getBuffer()), it.getType(), writtenColumns(it)));
        });
      })
      .Default(false);
}

void TensorEmitter::emitProduct(wave::MmaOp op) {
  TensorPlaces places = TensorPlaces::of(op);
  TensorProduct work = describe(op, op.getType());
  work.sum = at(places.sum);
  work.operand = at(places.operand);
  work.scaleCells = at(places.scales);
  bool startsFromZero = isZeroFill(op.getAccumulator());
  work.adds = builder.getInt1(!startsFromZero);
  if (writesCells(op)) {
    unit.fenceAfterSync();
    if (tile::isTile(op.getAccumulator()) && !startsFromZero)
      unit.write(emitter, work.sum, op.getAccumulator());
    if (tile::isTile(work.lhs))
      unit.write(emitter, work.operand, work.lhs);
    for (auto [role, scale] : llvm::zip(kScaleRoles, work.scales)) {
      ScaleCells cells(work.product, role);
      if (tile::isTile(scale))
        unit.writeScales(emitter, at(places.scales + cells.first), scale, cells);
    }
    unit.waitWrites();
  }
  // Every thread must have seen the barrier's last phase end, or could take it for this one's.
  llvm::Value *number = count();
  waitFor(number, TensorCells::kInFlight);
  unit.fenceBeforeSync();
  emitter.barrier();
  onOneThread(emitter, [&] {
    unit.fenceAfterSync();
    unit.issue(emitter, work);
    unit.arriveAfterProducts(barrierOf(number));
  });
}

/// Nothing orders a copy of scales after an earlier product that reads the same cells. So there are
/// two sets, and the product that last read a set is awaited.
void TensorEmitter::emitIssue(wave::IssueOp op) {
  TensorProduct work = describe(op, op.getSum().getType());
  work.sum = emitter.scalar(op.getSum());
  work.adds = emitter.scalar(op.getAdds());
  llvm::Value *number = work.scales.empty() ? nullptr : count();
  if (number) {
    TensorPlaces places = TensorPlaces::of(op);
    work.scaleCells = builder.CreateSelect(builder.CreateTrunc(number, builder.getInt1Ty()),
                                           at(places.scales), at(places.operand));
    waitFor(number, TensorCells::kInFlight);
  }
  unit.fenceAfterSync();
  unit.issue(emitter, work);
  if (number)
    unit.arriveAfterProducts(barrierOf(number));
}

void TensorEmitter::emitAwait(wave::AwaitOp op) {
  waitFor(builder.CreateLoad(builder.getInt32Ty(), counter),
          1 + std::min(op.getPending(), TensorCells::kInFlight - 1));
  for (auto [token, output] : llvm::zip(op.getValues(), op.getOutputs())) {
    if (output.use_empty())
      continue;
    mlir::Operation *source = sourceOfSum(token);
    auto product = llvm::dyn_cast<wave::MmaOp>(source);
    emitter.set(output, read(at(TensorPlaces::of(source).sum), output.getType(),
                             product ? product.getColumns().value_or(~0U) : ~0U));
  }
}

void TensorEmitter::emitReady(wave::ReadyOp op) {
  unit.fenceAfterSync();
  unit.write(emitter, at(TensorPlaces::of(op).sum), op.getValue());
  unit.waitWrites();
}

llvm::Value *TensorEmitter::at(unsigned column) {
  return builder.CreateAdd(base, builder.getInt32(column));
}

Scalars TensorEmitter::read(llvm::Value *address, mlir::Type tile, unsigned used) {
  unit.fenceAfterSync();
  used = std::min<unsigned>(used, wave::tileOf(tile).getDimSize(1));
  Scalars elements = unit.read(emitter, address, tile, usedColumns(tile, used));
  unit.fenceBeforeSync();
  return elements;
}

llvm::Value *TensorEmitter::count() {
  llvm::Value *number = builder.CreateLoad(builder.getInt32Ty(), counter);
  builder.CreateStore(builder.CreateAdd(number, builder.getInt32(1)), counter);
  return number;
}

llvm::Value *TensorEmitter::barrierOf(llvm::Value *number) {
  llvm::Value *own = emitter.offsetBy(
      control, emitter.role.number > 0 ? TensorCells::kInFlight * kBarrierBytes : 0);
  return emitter.offsetBy(own,
                          builder.CreateMul(builder.CreateAnd(number, TensorCells::kInFlight - 1),
                                            builder.getInt32(kBarrierBytes)));
}

// A new barrier counts as having completed the phase of parity 1.
void TensorEmitter::waitFor(llvm::Value *number, unsigned earlier) {
  number = builder.CreateSub(number, builder.getInt32(earlier));
  llvm::Value *lap = builder.CreateLShr(number, llvm::Log2_32(TensorCells::kInFlight));
  emitter.isa->copyEngine().waitBarrier(barrierOf(number), builder.CreateAnd(lap, 1));
}

} // namespace nereid::codegen
