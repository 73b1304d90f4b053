// The part of NvidiaIsa that came with Hopper: mbarriers, bulk copies and wgmma.
#include "compiler/codegen/nvidia/NvidiaIsa.h"
#include "compiler/codegen/nvidia/Ptx.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

namespace nereid::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;
using llvm::Value;

constexpr unsigned kTensorMapBytes = 128;
constexpr unsigned kTensorMapAlignment = 64;
constexpr unsigned kGroupDepthBits = 256;
/// The first of two named barriers, past those of the roles, at which two warp groups meet.
constexpr unsigned kTurnBarriers = 4, kTurnThreads = 256;

llvm::StringRef operandSuffix(mlir::Type type) {
  if (type.isF16())
    return ".f16";
  if (type.isBF16())
    return ".bf16";
  if (type.isF32())
    return ".tf32";
  if (type.isInteger())
    return ".s8";
  return mlir::isa<mlir::Float8E5M2Type>(type) ? ".e5m2" : ".e4m3";
}

} // namespace

Value *NvidiaIsa::declareTensorMap(llvm::Argument &parameter) {
  llvm::LLVMContext &context = parameter.getContext();
  llvm::AttrBuilder attributes(context);
  attributes.addByValAttr(llvm::ArrayType::get(llvm::Type::getInt8Ty(context), kTensorMapBytes))
      .addAlignmentAttr(kTensorMapAlignment)
      .addAttribute("nvvm.grid_constant");
  parameter.addAttrs(attributes);
  // The back end turns each use of a grid constant into `cvta.param`.
  return &parameter;
}

void NvidiaIsa::prefetchTensorMap(Value *map) {
  Ptx(builder, "prefetch.tensormap").address(map).emit();
}

Value *NvidiaIsa::elect() {
  return builder.CreateExtractValue(
      builder.CreateIntrinsic(intrinsic::nvvm_elect_sync, {builder.getInt32(~0U)}), 1);
}

void NvidiaIsa::setRegisterLimit(unsigned count, bool grows) {
  builder.CreateIntrinsic(grows ? intrinsic::nvvm_setmaxnreg_inc_sync_aligned_u32
                                : intrinsic::nvvm_setmaxnreg_dec_sync_aligned_u32,
                          {builder.getInt32(count)});
}

void NvidiaIsa::initBarrier(Value *barrier, unsigned arrivals, Value *predicate) {
  Ptx(builder, "mbarrier.init.shared::cta.b64")
      .address(barrier)
      .literal(llvm::Twine(arrivals))
      .emit(predicate);
}

void NvidiaIsa::publishBarriers() { Ptx(builder, "fence.mbarrier_init.release.cluster").emit(); }

void NvidiaIsa::arrive(Value *barrier, Value *predicate) {
  Ptx(builder, "mbarrier.arrive.shared::cta.b64").literal("_").address(barrier).emit(predicate);
}

void NvidiaIsa::arriveExpecting(Value *barrier, unsigned bytes) {
  Ptx(builder, "mbarrier.arrive.expect_tx.shared::cta.b64")
      .literal("_")
      .address(barrier)
      .literal(llvm::Twine(bytes))
      .emit();
}

void NvidiaIsa::arriveAfterCopies(Value *barrier) {
  Ptx(builder, "cp.async.mbarrier.arrive.noinc.shared::cta.b64").address(barrier).emit();
}

void NvidiaIsa::waitBarrier(Value *barrier, Value *parity) {
  Ptx(builder, "mbarrier.try_wait.parity.shared::cta.b64")
      .literal("p")
      .address(barrier)
      .inputs(parity)
      .enclose(".reg .pred p; again:", "@!p bra again;")
      .emit();
}

void NvidiaIsa::loadBulk(Value *shared, Value *barrier, Value *map,
                         llvm::ArrayRef<Value *> coordinates) {
  // Only from PTX 8.6 on can a copy say that it stays in its block, which sm_120 does natively.
  constexpr unsigned kOwnBlockVersion = 86;
  Ptx(builder, "cp.async.bulk.tensor." + llvm::Twine(coordinates.size()) +
                   "d.shared::" + (target.ptxVersion >= kOwnBlockVersion ? "cta" : "cluster") +
                   ".global.mbarrier::complete_tx::bytes")
      .address(shared)
      .tensor(map, coordinates)
      .address(barrier)
      .emit();
}

void NvidiaIsa::storeBulk(Value *shared, Value *map, llvm::ArrayRef<Value *> coordinates, bool adds,
                          Value *predicate) {
  Ptx(builder, (adds ? "cp.reduce.async.bulk.tensor." : "cp.async.bulk.tensor.") +
                   llvm::Twine(coordinates.size()) + "d.global.shared::cta" + (adds ? ".add" : "") +
                   ".bulk_group")
      .tensor(map, coordinates)
      .address(shared)
      .emit(predicate);
  Ptx(builder, "cp.async.bulk.commit_group").emit(predicate);
}

void NvidiaIsa::waitBulkReads(unsigned pending) {
  Ptx(builder, "cp.async.bulk.wait_group.read").literal(llvm::Twine(pending)).emit();
}

void NvidiaIsa::waitBulkStores() { Ptx(builder, "cp.async.bulk.wait_group").literal("0").emit(); }

void NvidiaIsa::fenceAsyncProxy(bool global) {
  Ptx(builder, global ? "fence.proxy.async" : "fence.proxy.async.shared::cta").emit();
}

void NvidiaIsa::awaitLaunch() {
  if (target.has(DependentLaunch))
    Ptx(builder, "griddepcontrol.wait").emit();
}

void NvidiaIsa::admitLaunch() {
  if (target.has(DependentLaunch))
    Ptx(builder, "griddepcontrol.launch_dependents").emit();
}

void NvidiaIsa::fenceGroup() { Ptx(builder, "wgmma.fence.sync.aligned").convergent().emit(); }

// PTX ISA, "Asynchronous Multiply-and-Accumulate Instruction: wgmma.mma_async".
Scalars NvidiaIsa::multiplyGroup(llvm::ArrayRef<GroupMultiply> chain,
                                 llvm::ArrayRef<Value *> accumulator) {
  const GroupMultiply &first = chain.front();
  unsigned bits = first.lhsType.getIntOrFloatBitWidth();
  bool isInteger = first.lhsType.isInteger();
  Ptx ptx(builder, "wgmma.mma_async.sync.aligned.m64n" + llvm::Twine(first.columns) + "k" +
                       llvm::Twine(kGroupDepthBits / bits) + (isInteger ? ".s32" : ".f32") +
                       operandSuffix(first.lhsType) + operandSuffix(first.rhsType));
  if (first.accumulates == builder.getFalse())
    ptx.results(isInteger ? builder.getInt32Ty() : builder.getFloatTy(), first.columns / 2);
  else
    ptx.results(accumulator);

  for (const GroupMultiply &multiply : chain) {
    if (&multiply != &first)
      ptx.again();
    if (multiply.lhsDescriptor)
      ptx.inputs(multiply.lhsDescriptor);
    else
      ptx.inputs(multiply.lhsWords);
    ptx.inputs(multiply.rhsDescriptor)
        .input(multiply.accumulates ? multiply.accumulates : builder.getTrue());
    if (!isInteger)
      ptx.literal("1, 1"); // Neither operand is negated.
    if (bits == 16) {
      if (multiply.lhsDescriptor)
        ptx.literal(multiply.lhsTransposed ? "1" : "0");
      ptx.literal(multiply.rhsTransposed ? "1" : "0");
    }
  }
  return ptx.convergent().emit();
}

void NvidiaIsa::commitGroup() {
  Ptx(builder, "wgmma.commit_group.sync.aligned").convergent().emit();
}

// With an empty mask it signals no event, and takes one cycle.
void NvidiaIsa::pinOrder() { Ptx(builder, "pmevent.mask").literal("0").emit(); }

Scalars NvidiaIsa::waitGroup(unsigned pending, llvm::ArrayRef<Value *> values) {
  return Ptx(builder, "wgmma.wait_group.sync.aligned")
      .tie(values)
      .literal(llvm::Twine(pending))
      .convergent()
      .emit();
}

void NvidiaIsa::takeTurn(Value *group) {
  Ptx(builder, "bar.sync")
      .input(builder.CreateXor(group, kTurnBarriers))
      .literal(llvm::Twine(kTurnThreads))
      .convergent()
      .emit();
}

void NvidiaIsa::giveTurn(Value *group, Value *predicate) {
  Ptx(builder, "bar.arrive")
      .input(builder.CreateXor(group, kTurnBarriers + 1))
      .literal(llvm::Twine(kTurnThreads))
      .convergent()
      .emit(predicate);
}

} // namespace nereid::codegen
