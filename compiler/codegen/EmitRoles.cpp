// Roles, and the channels between them.
#include "compiler/codegen/Emitter.h"

#include <llvm/Support/SaveAndRestore.h>

namespace nereid::codegen {
namespace {

constexpr unsigned kBarrierBytes = sizeof(uint64_t);

/// A channel's barriers are first those that say a slot is full, then those that say it is free.
llvm::Value *freeBarrier(Emitter &emitter, mlir::Value channel, llvm::Value *slot) {
  return emitter.offsetBy(fullBarrier(emitter, channel, slot),
                          channel.getDefiningOp<wave::ChannelOp>().getSlots() * kBarrierBytes);
}

/// Gives the cursor's slot and phase, and moves it on.
Emitter::Cursor advance(Emitter &emitter, mlir::Value channel,
                        Emitter::Cursor Emitter::Ring::*which) {
  Builder &builder = emitter.builder;
  const Emitter::Cursor &cursor = emitter.rings[channel].*which;
  unsigned slots = channel.getDefiningOp<wave::ChannelOp>().getSlots();
  llvm::Type *i32 = builder.getInt32Ty();
  Emitter::Cursor now{builder.CreateLoad(i32, cursor.slot), builder.CreateLoad(i32, cursor.phase)};
  if (slots == 1)
    now.slot = builder.getInt32(0);
  llvm::Value *next = builder.CreateAdd(now.slot, builder.getInt32(1));
  llvm::Value *wraps = builder.CreateICmpEQ(next, builder.getInt32(slots));
  builder.CreateStore(builder.CreateSelect(wraps, builder.getInt32(0), next), cursor.slot);
  builder.CreateStore(builder.CreateXor(now.phase, builder.CreateZExt(wraps, i32)), cursor.phase);
  return now;
}

llvm::Value *groupNumber(Emitter &emitter) {
  return emitter.builder.CreateLShr(emitter.firstThreadOfWave(),
                                    llvm::Log2_32(WarpGroup::kWaves * emitter.target.waveSize));
}

void emitRole(Emitter &emitter, mlir::Block &block) {
  CopyEngine &engine = emitter.isa->copyEngine();
  bool copiesInBulk = false, gathers = false, storesInBulk = false, issues = false;
  block.walk([&](mlir::Operation *op) {
    if (auto copy = llvm::dyn_cast<wave::CopyOp>(op))
      (copy.getMap() ? copiesInBulk : gathers) = true;
    storesInBulk |= llvm::isa<wave::StoreBulkOp>(op);
    issues |= llvm::isa<wave::IssueOp>(op);
  });
  auto prefetch = [&] {
    for (llvm::Value *map : emitter.tensorMaps)
      engine.prefetchTensorMap(map);
  };
  if (copiesInBulk && emitter.role.threads == 1)
    prefetch();
  else if (copiesInBulk)
    onOneThread(emitter, prefetch);
  emitter.emitBlock(block);
  // A thread outlives its copies, and shared memory the stores that read it.
  if (gathers) {
    emitter.isa->commitCopies();
    emitter.isa->waitCopies(0);
  }
  if (storesInBulk)
    engine.waitBulkReads(0);
  if (issues)
    emitter.tensor->drain();
  else if (emitter.tensor && emitter.role.number == 0)
    emitter.tensor->close();
}

/// Emits `body`, and a return, for the waves from a thread on. The others go past.
void branchOff(Emitter &emitter, unsigned firstThread, llvm::function_ref<void()> body) {
  Builder &builder = emitter.builder;
  if (firstThread == 0)
    return body();
  llvm::BasicBlock *own = emitter.newBlock(), *others = emitter.newBlock();
  builder.CreateCondBr(
      builder.CreateICmpUGE(emitter.firstThreadOfWave(), builder.getInt32(firstThread)), own,
      others);
  builder.SetInsertPoint(own);
  body();
  builder.CreateRetVoid();
  others->moveAfter(builder.GetInsertBlock());
  builder.SetInsertPoint(others);
}

} // namespace

void onOneThread(Emitter &emitter, llvm::function_ref<void()> body) {
  Builder &builder = emitter.builder;
  emitter.when(
      builder.CreateICmpEQ(emitter.firstThreadOfWave(),
                           builder.getInt32(emitter.role.firstThread +
                                            (emitter.waves() - 1) * emitter.target.waveSize)),
      [&] {
        emitter.when(emitter.isa->copyEngine().elect(), body);
        // Lanes that went ahead would sleep at the next mbarrier, and hold up the one that works.
        if (emitter.role.threads > 1)
          emitter.isa->syncWave();
      });
}

llvm::Value *fullBarrier(Emitter &emitter, mlir::Value channel, llvm::Value *slot) {
  return emitter.offsetBy(emitter.memoryOf(channel.getDefiningOp()),
                          emitter.builder.CreateMul(slot, emitter.builder.getInt32(kBarrierBytes)));
}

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
  emitter.rings[op] = {{variable(0), variable(1)}, {variable(0), variable(0)}};
  CopyEngine &engine = emitter.isa->copyEngine();
  llvm::Value *isFirst = builder.CreateIsNull(emitter.threadId());
  for (unsigned slot = 0; slot < op.getSlots(); ++slot) {
    engine.initBarrier(fullBarrier(emitter, op, builder.getInt32(slot)), op.getFills(), isFirst);
    engine.initBarrier(freeBarrier(emitter, op, builder.getInt32(slot)), op.getDrains(), isFirst);
  }
}

void emitOp(Emitter &emitter, wave::RolesOp op) {
  Builder &builder = emitter.builder;
  CopyEngine &engine = emitter.isa->copyEngine();
  engine.publishBarriers();
  emitter.barrier();

  llvm::Value *wave = emitter.firstThreadOfWave();
  unsigned waveSize = emitter.target.waveSize;
  auto firstOf = [&](size_t number) -> unsigned {
    return llvm::sum_of(op.getWaves().take_front(number)) * waveSize;
  };
  auto emitOne = [&](unsigned number) {
    unsigned first = firstOf(number), threads = op.getThreads()[number];
    llvm::SaveAndRestore role(emitter.role, {number, first, threads});
    auto body = [&] { emitRole(emitter, op.getRoles()[number].front()); };
    if (threads == 1)
      return onOneThread(emitter, body);
    bool hasIdle = first + threads < firstOf(number + 1);
    emitter.when(hasIdle ? builder.CreateICmpULT(wave, builder.getInt32(first + threads)) : nullptr,
                 body);
  };
  // All waves of a warp group must change their registers by one instruction.
  for (unsigned end = op.getRoles().size(), begin = end; end > 0; end = begin) {
    while (firstOf(--begin) % (WarpGroup::kWaves * waveSize) != 0)
      continue;
    branchOff(emitter, firstOf(begin), [&] {
      if (unsigned registers = op.getRegisters()[begin])
        engine.setRegisterLimit(registers,
                                registers > wave::resourcesOf(emitter.kernel).getRegisters());
      for (unsigned number = end - 1; number > begin; --number)
        branchOff(emitter, firstOf(number), [&] { emitOne(number); });
      emitOne(begin);
    });
  }
}

void emitOp(Emitter &emitter, wave::OnceOp op) {
  onOneThread(emitter, [&] { emitter.emitBlock(*op.getBody()); });
}

void emitOp(Emitter &emitter, wave::TakeTurnOp) {
  emitter.isa->warpGroups().takeTurn(groupNumber(emitter));
}

void emitOp(Emitter &emitter, wave::GiveTurnOp op) {
  Builder &builder = emitter.builder;
  llvm::Value *group = groupNumber(emitter);
  emitter.isa->warpGroups().giveTurn(group, builder.CreateSelect(builder.CreateIsNull(group),
                                                                 emitter.scalar(op.getByFirst()),
                                                                 emitter.scalar(op.getBySecond())));
}

void emitOp(Emitter &emitter, wave::AcquireOp op) {
  auto [slot, phase] = advance(emitter, op.getChannel(), &Emitter::Ring::acquire);
  emitter.isa->copyEngine().waitBarrier(freeBarrier(emitter, op.getChannel(), slot), phase);
  emitter.set(op, {slot});
}

void emitOp(Emitter &emitter, wave::PublishOp op) {
  CopyEngine &engine = emitter.isa->copyEngine();
  llvm::Value *full = fullBarrier(emitter, op.getChannel(), emitter.scalar(op.getSlot()));
  if (std::optional<uint32_t> bytes = op.getBytes())
    engine.arriveExpecting(full, *bytes);
  else if (op.getCopies())
    engine.arriveAfterCopies(full);
  else if (op.getProducts())
    emitter.isa->tensorUnit().arriveAfterProducts(full);
  else
    engine.arrive(full, nullptr);
}

void emitOp(Emitter &emitter, wave::GetOp op) {
  auto [slot, phase] = advance(emitter, op.getChannel(), &Emitter::Ring::get);
  emitter.isa->copyEngine().waitBarrier(fullBarrier(emitter, op.getChannel(), slot), phase);
  emitter.set(op, {slot});
}

void emitOp(Emitter &emitter, wave::ReleaseOp op) {
  CopyEngine &engine = emitter.isa->copyEngine();
  llvm::Value *condition = op.getCondition() ? emitter.scalar(op.getCondition()) : nullptr;
  llvm::Value *free = freeBarrier(emitter, op.getChannel(), emitter.scalar(op.getSlot()));
  if (op.getProducts())
    emitter.when(condition, [&] { emitter.isa->tensorUnit().arriveAfterProducts(free); });
  else
    engine.arrive(free,
                  emitter.both(emitter.role.threads > 1 ? engine.elect() : nullptr, condition));
}

void emitOp(Emitter &emitter, wave::DrawOp op) {
  Builder &builder = emitter.builder;
  llvm::Module &module = *builder.GetInsertBlock()->getModule();
  auto *type =
      llvm::ArrayType::get(builder.getInt32Ty(), PlanStep::kQueues + PlanStep::kCapturedQueues);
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

} // namespace nereid::codegen
