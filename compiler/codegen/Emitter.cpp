#include "compiler/codegen/Emitter.h"

#include "compiler/codegen/Emit.h"
#include "compiler/codegen/scalar/Elementwise.h"
#include "compiler/codegen/scalar/Packing.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Support/SaveAndRestore.h>

namespace nereid::codegen {
namespace {

bool isFree(mlir::Value value) {
  return tile::isTile(value) && !wave::layoutAttrOf(value.getType());
}

} // namespace

std::string symbolFor(llvm::StringRef name) {
  std::string symbol;
  for (char c : name)
    symbol += llvm::isAlnum(c) || c == '_' ? std::string(1, c) : "_" + llvm::toHex({&c, 1});
  // The assemblers, the math library and the emitter have names of their own.
  bool isTaken =
      name.starts_with("__") || name.starts_with("_Z") ||
      llvm::is_contained<llvm::StringRef>({"_", "WARP_SZ", "inlined_at", "function_name"}, name);
  return isTaken ? "kernel_" + symbol : symbol;
}

mlir::LogicalResult emitKernel(tile::KernelOp kernel, const Target &target, llvm::Module &module,
                               std::vector<DeviceMessage> &messages, Remarks &remarks) {
  return Emitter(kernel, target, module, messages, remarks).run();
}

Scalars pickRegisters(llvm::ArrayRef<llvm::Value *> source, const Layout &from, const Layout &to,
                      const BitMap &map, uint32_t extraIndex) {
  uint32_t fromMask = from.registerMask(), toMask = to.registerMask();
  Scalars result(to.registers());
  for (auto [number, element] : llvm::enumerate(result))
    element =
        source[extractBits(mapIndex(map, depositBits(number, toMask)) | extraIndex, fromMask)];
  return result;
}

Emitter::Emitter(tile::KernelOp kernel, const Target &target, llvm::Module &module,
                 std::vector<DeviceMessage> &messages, Remarks &remarks)
    : remarks(remarks), target(target),
      builder(module.getContext(), llvm::InstSimplifyFolder(module.getDataLayout())),
      isa(makeIsa(builder, target)), kernel(kernel),
      role{.threads = wave::wavesOf(kernel) * target.waveSize}, messages(messages), module(module) {
}

/// The parameters are those that runtime/KernelImage.h lists.
void Emitter::declare() {
  llvm::LLVMContext &llvm = module.getContext();
  const LaunchPlan &plan = wave::planOf(kernel);
  llvm::SmallVector<llvm::Type *> types;
  for (mlir::Type type : kernel.getBody()->getArgumentTypes())
    types.push_back(type.isInteger(1) ? builder.getInt8Ty() : registerType(type, llvm));
  types.append(plan.extraArguments.size(), builder.getInt32Ty());
  bool logs = containsOp<tile::PrintOp, tile::AssertOp>(kernel);
  types.append(logs ? 1 : 0, builder.getPtrTy(kGlobalSpace));
  size_t firstMap = types.size();
  types.append(plan.tensorMaps.size(), builder.getPtrTy());

  function = llvm::Function::Create(llvm::FunctionType::get(builder.getVoidTy(), types, false),
                                    llvm::Function::ExternalLinkage, symbolFor(kernel.getSymbol()),
                                    module);
  isa->markKernel(*function, role.threads, wave::resourcesOf(kernel).getRegisters());
  lines.emplace(*function, kernel.getLoc(),
                isa->linesAreDirectives() ? llvm::DICompileUnit::DebugDirectivesOnly
                                          : llvm::DICompileUnit::LineTablesOnly);
  builder.SetInsertPoint(newBlock());
  builder.SetCurrentDebugLocation(lines->translate(kernel.getLoc()));
  for (auto [argument, parameter] : llvm::zip(kernel.getBody()->getArguments(), function->args()))
    set(argument,
        {argument.getType().isInteger(1) ? builder.CreateIsNotNull(&parameter) : &parameter});
  log = logs ? function->getArg(firstMap - 1) : nullptr;
  for (llvm::Argument &parameter : llvm::drop_begin(function->args(), firstMap))
    tensorMaps.push_back(isa->copyEngine().declareTensorMap(parameter));
}

mlir::LogicalResult Emitter::run() {
  declare();
  thread = entryThread = isa->threadId();
  if (unsigned bytes = wave::resourcesOf(kernel).getShared())
    shared = isa->sharedMemory(bytes);
  if (shared && !kernel.getOps<wave::RolesOp>().empty())
    shared = isa->holdAddress(shared);
  if (kernel->hasAttr(wave::kColumnsAttr))
    tensor.emplace(*this);
  emitBlock(*kernel.getBody());
  if (tensor && kernel.getOps<wave::RolesOp>().empty())
    tensor->close();
  builder.CreateRetVoid();
  isa->finishKernel(*function);
  if (lines)
    lines->finish();
  return mlir::failure(hasFailed);
}

Bundle Emitter::emitBlock(mlir::Block &block) {
  computed.emplace_back();
  Bundle results;
  llvm::DebugLoc outer = builder.getCurrentDebugLocation();
  llvm::SaveAndRestore keepThread(thread);
  for (mlir::Operation &op : block) {
    if (op.hasTrait<mlir::OpTrait::IsTerminator>())
      results = llvm::map_to_vector<2>(op.getOperands(), [&](mlir::Value v) { return get(v); });
    else
      emit(&op);
    // LLVM would hold the indices of the code before a loop in registers for the code after it.
    bool isMainLoop = llvm::isa<mlir::scf::ForOp>(op) && containsOp<wave::MmaOp>(&op);
    if (llvm::Value *fresh = isMainLoop ? isa->threadIdAnew() : nullptr) {
      thread = fresh;
      computed.back().clear();
    }
  }
  builder.SetCurrentDebugLocation(outer);
  computed.pop_back();
  return results;
}

void Emitter::emit(mlir::Operation *op) {
  if (op->getNumResults() > 0 && isFree(op->getResult(0)))
    return;
  if (lines)
    builder.SetCurrentDebugLocation(lines->translate(op->getLoc()));
  llvm::SaveAndRestore emitting(current, op);
  if (tensor && tensor->emit(op))
    return;
  auto define = [&](llvm::Value *value) { set(op->getResult(0), {value}); };
  llvm::TypeSwitch<mlir::Operation *>(op)
      .Case<mlir::scf::ForOp, mlir::scf::IfOp, mlir::scf::WhileOp, tile::LoadOp, tile::StoreOp,
            tile::AtomicOp, tile::CompareSwapOp, tile::ClockOp, tile::PrintOp, tile::AssertOp,
            tile::GatherOp, tile::ReduceOp, tile::ScanOp, wave::ConvertOp, wave::WriteOp,
            wave::ReadOp, wave::PartialSumOp, wave::MmaOp, wave::AwaitOp, wave::KeepOp,
            wave::RolesOp, wave::OnceOp, wave::TakeTurnOp, wave::GiveTurnOp, wave::ChannelOp,
            wave::AcquireOp, wave::PublishOp, wave::GetOp, wave::ReleaseOp, wave::DrawOp,
            wave::StoreBulkOp, wave::VoteOp, wave::StopOp, wave::FailureFlagOp>(
          [&](auto known) { emitOp(*this, known); })
      .Case<tile::ReshapeOp, tile::PermuteOp, tile::BroadcastOp, tile::JoinOp, tile::SplitOp>(
          [&](auto) { emitRelabelling(op); })
      .Case([&](tile::ProgramIdOp id) { define(isa->blockId(id.getAxis())); })
      .Case([&](tile::BarrierOp) { barrier(/*global=*/true); })
      .Case([&](tile::AwaitLaunchOp) { isa->awaitLaunch(); })
      .Case([&](tile::AdmitLaunchOp) { isa->admitLaunch(); })
      .Case([&](wave::BarrierOp) { barrier(); })
      .Case([&](wave::BlockIdOp) { define(isa->blockId(0)); })
      .Case([&](wave::PlanArgumentOp argument) {
        define(function->getArg(kernel.getBody()->getNumArguments() + argument.getIndex()));
      })
      .Case([&](wave::AllocOp) { define(memoryOf(op)); })
      .Case([&](wave::ReinterpretOp view) { define(scalar(view.getSource())); })
      .Case([&](wave::SlotOp slot) {
        define(offsetBy(
            scalar(slot.getBuffer()),
            builder.CreateMul(scalar(slot.getIndex()), builder.getInt32(slot.getType().bytes()))));
      })
      .Case([&](wave::FenceProxyOp fence) { isa->copyEngine().fenceAsyncProxy(fence.getGlobal()); })
      .Case([&](wave::WaitStoresOp) { isa->copyEngine().waitBulkStores(); })
      .Case([&](wave::CopyOp copy) {
        (copy.getMap()      ? emitBulkCopy
         : copy.getLayout() ? emitThreadCopy
                            : emitRowCopy)(*this, copy);
      })
      .Case([&](wave::CommitOp) { isa->commitCopies(); })
      .Case([&](wave::ReadyOp ready) { set(ready, get(ready.getValue())); })
      .Default([&](mlir::Operation *) { emitInlineTiles(op); });
}

void Emitter::emitInlineTiles(mlir::Operation *op) {
  size_t count = op->getNumResults() > 0 ? layoutOf(op->getResult(0).getType()).registers() : 1;
  Bundle operands =
      llvm::map_to_vector<2>(op->getOperands(), [&](mlir::Value v) { return get(v); });
  for (auto [result, elements] : llvm::zip(op->getResults(), emitElements(op, operands, count)))
    set(result, elements);
}

Bundle Emitter::emitElements(mlir::Operation *op, llvm::ArrayRef<Scalars> operands, size_t count) {
  Bundle widened(operands);
  for (Scalars &operand : widened)
    if (operand.size() < count)
      operand.assign(count, operand.front());
  mlir::FailureOr<llvm::SmallVector<Scalars, 1>> emitted = mlir::failure();
  if (!hasFailed)
    emitted = emitElementwise(isa->scalar(), op, widened);
  Bundle results;
  if (mlir::succeeded(emitted)) {
    llvm::append_range(results, *emitted);
    return results;
  }
  hasFailed = true;
  for (mlir::Type type : op->getResultTypes())
    results.emplace_back(count, llvm::PoisonValue::get(registerType(type, builder.getContext())));
  return results;
}

void Emitter::emitRelabelling(mlir::Operation *op) {
  Layout from = layoutOf(op->getOperand(0).getType());
  Layout to = layoutOf(op->getResult(0).getType());
  Scalars source = get(op->getOperand(0));
  if (llvm::isa<tile::SplitOp>(op)) {
    for (unsigned half : {0, 1})
      set(op->getResult(half),
          pickRegisters(source, from, to, invert(dropping(from.bits, 1), to.bits), half));
  } else if (auto join = llvm::dyn_cast<tile::JoinOp>(op)) {
    Scalars joined;
    for (auto [lhs, rhs] : llvm::zip(source, get(join.getRhs())))
      joined.append({lhs, rhs});
    set(join, joined);
  } else {
    set(op->getResult(0), pickRegisters(source, from, to, sourceBits(op)));
  }
}

Scalars Emitter::get(mlir::Value value, const Layout &layout) {
  if (!isFree(value))
    return get(value);
  std::pair<mlir::Value, mlir::Attribute> key{value, layout.attribute(value.getContext())};
  for (const auto &scope : computed)
    if (auto found = scope.find(key); found != scope.end())
      return found->second;
  Scalars elements = materialize(value, layout);
  return computed.back()[key] = elements;
}

Scalars Emitter::materialize(mlir::Value value, const Layout &layout) {
  mlir::Operation *op = value.getDefiningOp();
  if (llvm::isa<tile::SplatOp>(op))
    return Scalars(layout.registers(), scalar(op->getOperand(0)));
  if (llvm::isa<tile::IotaOp>(op)) {
    llvm::Value *own = combineThreadBits(layout.threads());
    Scalars elements;
    for (unsigned number = 0; number < layout.registers(); ++number)
      elements.push_back(builder.CreateAdd(
          own, builder.getInt32(depositBits(number, layout.registerMask())), "", true, true));
    return elements;
  }
  if (llvm::isa<tile::ReshapeOp, tile::PermuteOp, tile::BroadcastOp>(op)) {
    BitMap map = sourceBits(op);
    Layout from = layout.map(map, indexBits(op->getOperand(0).getType()));
    return pickRegisters(get(op->getOperand(0), from), from, layout, map);
  }
  Bundle operands =
      llvm::map_to_vector<2>(op->getOperands(), [&](mlir::Value v) { return get(v, layout); });
  if (llvm::isa<mlir::arith::SubIOp>(op) && mlir::getElementTypeOrSelf(value).isInteger(32))
    if (Scalars elements = distances(value, layout, operands); !elements.empty())
      return elements;
  llvm::DebugLoc user = builder.getCurrentDebugLocation();
  if (lines)
    builder.SetCurrentDebugLocation(lines->translate(op->getLoc()));
  Bundle results = emitElements(op, operands, layout.registers());
  builder.SetCurrentDebugLocation(user);
  // Against an aligned bound, a vector's comparisons share one predicate.
  if (llvm::isa<mlir::arith::CmpIOp>(op)) {
    unsigned alike = extractBits(strides.of(value).constantMask(), layout.registerMask());
    for (auto [number, element] : llvm::enumerate(results[0]))
      element = results[0][number & ~alike];
  }
  return results[llvm::cast<mlir::OpResult>(value).getResultNumber()];
}

/// The differences of rows and columns repeat along diagonals. Written as the first plus constants,
/// those that are equal, and whatever is made of them, are computed once.
Scalars Emitter::distances(mlir::Value value, const Layout &layout, const Bundle &operands) {
  Strides known = strides.of(value);
  llvm::SmallVector<int64_t> offsets{0};
  for (int32_t bit : bitsOf(layout.registerMask())) {
    std::optional<int64_t> step = known.steps[bit];
    if (!step)
      return {};
    for (size_t number = 0, count = offsets.size(); number < count; ++number)
      offsets.push_back(offsets[number] + *step);
  }
  llvm::Value *first = builder.CreateSub(operands[0][0], operands[1][0]);
  Scalars elements;
  for (int64_t offset : offsets)
    elements.push_back(builder.CreateAdd(first, builder.getInt32(static_cast<uint32_t>(offset))));
  return elements;
}

Layout Emitter::layoutOf(mlir::Type type) const {
  return wave::layoutAttrOf(type)
             ? Layout::of(type)
             : coalescedLayout(0, {}, 0, {llvm::Log2_32(target.waveSize), llvm::Log2_32(waves())});
}

llvm::Value *Emitter::firstThreadOfWave() {
  if (!waveStart) {
    Builder::InsertPointGuard guard(builder);
    auto *definition = llvm::cast<llvm::Instruction>(entryThread);
    builder.SetInsertPoint(definition->getParent(), std::next(definition->getIterator()));
    builder.SetCurrentDebugLocation(definition->getDebugLoc());
    waveStart = isa->uniform(builder.CreateAnd(entryThread, ~(target.waveSize - 1)));
  }
  return waveStart;
}

llvm::Value *Emitter::combineThreadBits(llvm::ArrayRef<uint32_t> entries, llvm::Value *number) {
  // Bits that move by the same distance share one mask and one shift.
  std::map<int, uint32_t> moves;
  for (auto [bit, entry] : llvm::enumerate(entries))
    for (int32_t place : bitsOf(entry))
      moves[place - static_cast<int>(bit)] |= 1U << bit;
  llvm::Value *result = builder.getInt32(0);
  for (auto [distance, mask] : moves) {
    llvm::Value *part = builder.CreateAnd(number ? number : thread, mask);
    result = builder.CreateXor(result, distance >= 0 ? builder.CreateShl(part, distance)
                                                     : builder.CreateLShr(part, -distance));
  }
  return result;
}

llvm::Value *Emitter::threadBit(unsigned bit) {
  return builder.CreateIsNotNull(builder.CreateAnd(thread, 1U << bit));
}

llvm::Value *Emitter::isOwner(const Layout &layout) {
  uint32_t copies = layout.copyMask();
  return copies == 0 ? nullptr : builder.CreateIsNull(builder.CreateAnd(thread, copies));
}

llvm::Value *Emitter::both(llvm::Value *lhs, llvm::Value *rhs) {
  llvm::Value *result = lhs && rhs ? builder.CreateAnd(lhs, rhs) : lhs ? lhs : rhs;
  return result == builder.getTrue() ? nullptr : result;
}

llvm::BasicBlock *Emitter::newBlock() {
  return llvm::BasicBlock::Create(module.getContext(), "", function);
}

void Emitter::when(llvm::Value *condition, llvm::function_ref<void()> body) {
  if (!condition) {
    body();
    return;
  }
  llvm::BasicBlock *inside = newBlock(), *after = newBlock();
  builder.CreateCondBr(condition, inside, after);
  builder.SetInsertPoint(inside);
  computed.emplace_back();
  body();
  computed.pop_back();
  builder.CreateBr(after);
  after->moveAfter(builder.GetInsertBlock());
  builder.SetInsertPoint(after);
}

void Emitter::barrier(bool global) {
  if (waves() == 1 && !global)
    isa->syncWave();
  else
    isa->barrier(role.number, waves() < wave::wavesOf(kernel) ? role.threads : 0, global);
}

llvm::Value *Emitter::memoryOf(mlir::Operation *op) {
  return offsetBy(shared, op->getAttrOfType<mlir::IntegerAttr>(wave::kOffsetAttr).getInt());
}

llvm::Value *Emitter::offsetBy(llvm::Value *pointer, llvm::Value *bytes) {
  return builder.CreateInBoundsPtrAdd(pointer, bytes);
}

llvm::Value *Emitter::offsetBy(llvm::Value *pointer, uint32_t bytes) {
  return offsetBy(pointer, builder.getInt32(bytes));
}

} // namespace nereid::codegen
