// AMDGCN, through LLVM's intrinsics. Section titles are those of the CDNA3 and RDNA3 ISA manuals.
#include "compiler/codegen/amd/AmdIsa.h"

#include "compiler/codegen/scalar/Packing.h"
#include "compiler/codegen/scalar/Predication.h"

#include <llvm/IR/ConstantRange.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/MemoryModelRelaxationAnnotations.h>
#include <llvm/IR/PatternMatch.h>

namespace nereid::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;
using llvm::Value;

constexpr unsigned kResourceSpace = 8;
/// The size of every buffer, and so the first offset that is out of range.
constexpr uint32_t kBufferBytes = 1U << 31;
constexpr uint32_t kMaxImmediateOffset = 4095;
constexpr unsigned kWidestBytes = 16;

/// The controls of "Data Parallel Processing (DPP)". A row is 16 lanes.
enum Dpp : uint16_t {
  RowRotate8 = 0x128,
  RowMirror = 0x140,
  RowHalfMirror = 0x141,
  RowXor = 0x160,
};
constexpr unsigned kRowLanes = 16;

/// Inputs that a kernel never reads, so that the dispatcher need not set them up.
constexpr llvm::StringLiteral kUnusedInputs[] = {
    "amdgpu-no-completion-action",  "amdgpu-no-default-queue", "amdgpu-no-dispatch-id",
    "amdgpu-no-dispatch-ptr",       "amdgpu-no-heap-ptr",      "amdgpu-no-flat-scratch-init",
    "amdgpu-no-hostcall-ptr",       "amdgpu-no-lds-kernel-id", "amdgpu-no-implicitarg-ptr",
    "amdgpu-no-multigrid-sync-arg", "amdgpu-no-queue-ptr",     "amdgpu-no-workitem-id-y",
    "amdgpu-no-workitem-id-z"};

} // namespace

void AmdIsa::markKernel(llvm::Function &kernel, unsigned threads, unsigned maxRegisters) {
  threadCount = threads;
  kernel.setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
  kernel.setConvergent();
  kernel.setDoesNotThrow();
  std::string size = std::to_string(threads);
  kernel.addFnAttr("amdgpu-flat-work-group-size", size + "," + size);
  kernel.addFnAttr("uniform-work-group-size", "true");
  // In IEEE mode every operand of a maximum would first have to be made a quiet NaN.
  kernel.addFnAttr("amdgpu-ieee", "false");
  // Accumulators stay where vector code can reach them, and move to the matrix registers only
  // when the others run out.
  kernel.addFnAttr("amdgpu-agpr-alloc", "0");
  for (llvm::StringRef input : kUnusedInputs)
    kernel.addFnAttr(input);
  // Otherwise each block would work out its number from that of its cluster.
  if (target.matrix == MatrixFamily::Cdna5)
    kernel.addFnAttr("amdgpu-cluster-dims", "1,1,1");
  if (maxRegisters)
    kernel.addFnAttr("amdgpu-num-vgpr", std::to_string(maxRegisters));
}

/// LLVM waits for every copy in flight before an LDS read that might alias one. The kernel has its
/// own waits, and reads one slot while the next is filled.
void AmdIsa::finishKernel(llvm::Function &kernel) {
  if (!copyScope)
    return;
  auto isShared = [](Value *operand) {
    return operand->getType()->isPointerTy() &&
           operand->getType()->getPointerAddressSpace() == kSharedSpace;
  };
  for (llvm::Instruction &access : llvm::instructions(kernel))
    if (access.mayReadOrWriteMemory() && llvm::any_of(access.operands(), isShared) &&
        !access.hasMetadata(llvm::LLVMContext::MD_alias_scope))
      access.setMetadata(llvm::LLVMContext::MD_noalias, copyScope);
}

Value *AmdIsa::sharedMemory(unsigned bytes) {
  constexpr llvm::StringLiteral kName = "__nereid_shared";
  llvm::Module &module = *builder.GetInsertBlock()->getModule();
  if (llvm::GlobalVariable *known = module.getNamedGlobal(kName))
    return known;
  auto *type = llvm::ArrayType::get(builder.getInt8Ty(), bytes);
  auto *memory =
      new llvm::GlobalVariable(module, type, /*isConstant=*/false,
                               llvm::GlobalValue::InternalLinkage, llvm::PoisonValue::get(type),
                               kName, nullptr, llvm::GlobalValue::NotThreadLocal, kSharedSpace);
  memory->setAlignment(llvm::Align(1024));
  return memory;
}

Value *AmdIsa::threadId() {
  llvm::CallInst *id = builder.CreateIntrinsic(intrinsic::amdgcn_workitem_id_x, {});
  id->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, threadCount)});
  return id;
}

// The wave's part waits in a scalar register, and the lane's is counted again.
Value *AmdIsa::threadIdAnew() {
  Value *waveStart = nullptr;
  {
    Builder::InsertPointGuard guard(builder);
    llvm::BasicBlock &entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
    builder.SetInsertPoint(&entry, entry.getFirstInsertionPt());
    waveStart = uniform(builder.CreateAnd(threadId(), ~(target.waveSize - 1)));
  }
  auto *type =
      llvm::FunctionType::get(builder.getInt32Ty(), builder.getInt32Ty(), /*isVarArg=*/false);
  Value *number = builder.CreateCall(
      llvm::InlineAsm::get(type, "", "=v,0", /*hasSideEffects=*/true), waveStart);
  Value *everyLane = builder.getInt32(~0U);
  number = builder.CreateIntrinsic(intrinsic::amdgcn_mbcnt_lo, {everyLane, number});
  if (!isRdna())
    number = builder.CreateIntrinsic(intrinsic::amdgcn_mbcnt_hi, {everyLane, number});
  return builder.CreateAnd(number, threadCount - 1);
}

Value *AmdIsa::blockId(unsigned axis) {
  constexpr intrinsic::ID kIds[] = {intrinsic::amdgcn_workgroup_id_x,
                                    intrinsic::amdgcn_workgroup_id_y,
                                    intrinsic::amdgcn_workgroup_id_z};
  return builder.CreateIntrinsic(kIds[axis], {});
}

Value *AmdIsa::uniform(Value *word) {
  if (llvm::isa<llvm::Constant>(word))
    return word;
  return builder.CreateIntrinsic(word->getType(), intrinsic::amdgcn_readfirstlane, {word});
}

Value *AmdIsa::dpp(Value *word, unsigned control) {
  Value *all = builder.getInt32(0xf);
  return builder.CreateIntrinsic(word->getType(), intrinsic::amdgcn_update_dpp,
                                 {llvm::PoisonValue::get(word->getType()), word,
                                  builder.getInt32(control), all, all, builder.getTrue()});
}

Value *AmdIsa::xorInRow(Value *word, unsigned mask) {
  if (mask >= 4 && target.has(RowXorMask))
    return dpp(word, RowXor | mask);
  if (mask >= 12)
    return xorInRow(dpp(word, RowMirror), mask ^ 15);
  if (mask >= 8)
    return xorInRow(dpp(word, RowRotate8), mask ^ 8);
  if (mask >= 4)
    return xorInRow(dpp(word, RowHalfMirror), mask ^ 7);
  unsigned quadPermutation = 0;
  for (unsigned lane = 0; lane < 4; ++lane)
    quadPermutation |= (lane ^ mask) << (2 * lane);
  return mask ? dpp(word, quadPermutation) : word;
}

/// V_PERMLANE16_SWAP and V_PERMLANE32_SWAP exchange the upper lanes of their first operand with
/// the lower lanes of their second.
std::array<Value *, 2> AmdIsa::swapLanes(Value *word, unsigned mask) {
  Value *pair = builder.CreateIntrinsic(mask == kRowLanes ? intrinsic::amdgcn_permlane16_swap
                                                          : intrinsic::amdgcn_permlane32_swap,
                                        {word, word, builder.getFalse(), builder.getFalse()});
  return {builder.CreateExtractValue(pair, 0), builder.CreateExtractValue(pair, 1)};
}

bool AmdIsa::swapsLanes(unsigned mask) const {
  return target.has(PermlaneSwap) && mask >= kRowLanes;
}

Value *AmdIsa::shuffleXor(Value *word, unsigned mask) {
  if (llvm::isa<llvm::Constant>(word))
    return word;
  if (mask < kRowLanes)
    return xorInRow(word, mask);
  if (target.has(RowXorMask)) {
    // V_PERMLANEX16 reads the other row, by one four-bit selector for each lane.
    uint64_t selectors = 0;
    for (uint64_t lane = 0; lane < kRowLanes; ++lane)
      selectors |= ((lane ^ mask) % kRowLanes) << (4 * lane);
    return builder.CreateIntrinsic(
        word->getType(), intrinsic::amdgcn_permlanex16,
        {llvm::PoisonValue::get(word->getType()), word, builder.getInt32(llvm::Lo_32(selectors)),
         builder.getInt32(llvm::Hi_32(selectors)), builder.getFalse(), builder.getTrue()});
  }
  if (swapsLanes(mask)) {
    unsigned bit = llvm::bit_floor(mask);
    auto [lower, upper] = swapLanes(word, bit);
    Value *isUpper = builder.CreateIsNotNull(builder.CreateAnd(threadId(), bit));
    return shuffleXor(builder.CreateSelect(isUpper, lower, upper), mask ^ bit);
  }
  // DS_SWIZZLE_B32 in its bit-mask mode: XOR, OR and AND masks of five bits each.
  if (mask < 2 * kRowLanes)
    return builder.CreateIntrinsic(intrinsic::amdgcn_ds_swizzle,
                                   {word, builder.getInt32(mask << 10 | 0x1f)});
  return shuffleFrom(word,
                     builder.CreateXor(builder.CreateAnd(threadId(), target.waveSize - 1), mask));
}

Value *AmdIsa::shuffleFrom(Value *word, Value *lane) {
  if (llvm::isa<llvm::Constant>(word))
    return word;
  if (llvm::isa<llvm::Constant>(lane))
    return builder.CreateIntrinsic(word->getType(), intrinsic::amdgcn_readlane, {word, lane});
  return builder.CreateIntrinsic(intrinsic::amdgcn_ds_bpermute, {builder.CreateShl(lane, 2), word});
}

Value *AmdIsa::anyLane(Value *condition) {
  return builder.CreateIsNotNull(builder.CreateIntrinsic(builder.getIntNTy(target.waveSize),
                                                         intrinsic::amdgcn_ballot, {condition}));
}

void AmdIsa::fence(llvm::AtomicOrdering ordering, llvm::StringRef scope, bool global) {
  llvm::LLVMContext &context = builder.getContext();
  llvm::FenceInst *fence = builder.CreateFence(ordering, context.getOrInsertSyncScopeID(scope));
  // Without this the fence would also wait for the global loads that are in flight.
  if (!global)
    fence->setMetadata(llvm::LLVMContext::MD_mmra,
                       llvm::MMRAMetadata::getTagMD(context, "amdgpu-synchronize-as", "local"));
}

// No AMD program has waves that sit a barrier out, so `threads` is all of them.
void AmdIsa::barrier(unsigned role, unsigned threads, bool global) {
  // A work group's fence would wait for every copy to LDS, and those have their own waits. The only
  // other thing that it does for LDS is to wait for the wave's accesses.
  bool sparesCopies = copyScope && !global;
  llvm::StringRef scope = sparesCopies ? "wavefront" : "workgroup";
  fence(llvm::AtomicOrdering::Release, scope, global);
  if (sparesCopies)
    waitShared();
  builder.CreateIntrinsic(intrinsic::amdgcn_s_barrier, {});
  fence(llvm::AtomicOrdering::Acquire, scope, global);
}

void AmdIsa::syncWave() {
  fence(llvm::AtomicOrdering::Release, "wavefront", /*global=*/false);
  builder.CreateIntrinsic(intrinsic::amdgcn_wave_barrier, {});
  fence(llvm::AtomicOrdering::Acquire, "wavefront", /*global=*/false);
}

/// From RDNA4 on there is a temporal hint and a scope. The others have GLC and SLC, which CDNA3
/// calls SC0 and NT.
uint32_t AmdIsa::cacheBits(tile::CacheHint cache) const {
  bool hasScopes = target.matrix >= MatrixFamily::Rdna4;
  uint32_t nonTemporal = hasScopes ? 1 : 2, missesL1 = hasScopes ? 2U << 3 : 1;
  switch (cache) {
  case tile::CacheHint::BypassL1:
    return missesL1 | nonTemporal;
  case tile::CacheHint::Streaming:
    return hasScopes ? nonTemporal : missesL1 | nonTemporal;
  case tile::CacheHint::EvictFirst:
    return nonTemporal;
  default:
    return 0;
  }
}

/// One select for each term of a conjunction, so that the first terms can leave a loop.
Value *AmdIsa::maskOffset(Value *offset, Value *predicate) {
  using namespace llvm::PatternMatch;
  if (!predicate)
    return offset;
  if (Value *first = nullptr, *last = nullptr;
      match(predicate, m_And(m_Value(first), m_Value(last))))
    return builder.CreateSelect(last, maskOffset(offset, first), builder.getInt32(kBufferBytes));
  return builder.CreateSelect(predicate, offset, builder.getInt32(kBufferBytes));
}

/// The resource, the lane's offset, the scalar offset and the cache bits ("Buffer Resource" and
/// "Range Checking"). A lane that is out of range reads zero and writes nothing.
Scalars AmdIsa::bufferOperands(const GlobalAddress &address) {
  constexpr uint32_t kCdnaFormat = 7U << 12 | 4U << 15;
  constexpr uint32_t kRdnaRawCheck = 1U << 24 | 3U << 28;
  // A resource that LLVM finds in vector registers costs a loop over the lanes.
  Value *size =
      builder.CreateZExt(address.limit ? uniform(address.limit) : builder.getInt32(kBufferBytes),
                         builder.getInt64Ty());
  Value *resource =
      builder.CreateIntrinsic(builder.getPtrTy(kResourceSpace), intrinsic::amdgcn_make_buffer_rsrc,
                              {uniform(address.base), builder.getInt16(0), size,
                               builder.getInt32(kCdnaFormat | (isRdna() ? kRdnaRawCheck : 0))});
  // Whether the scalar offset counts in the range check differs between chips.
  uint32_t scalar = address.limit ? 0 : address.constant & ~kMaxImmediateOffset;
  return {resource,
          builder.CreateNUWAdd(maskOffset(address.offset, address.predicate),
                               builder.getInt32(address.constant - scalar)),
          builder.getInt32(scalar), builder.getInt32(cacheBits(address.cache))};
}

/// As many zeros as the widest access reads, in the code object.
Value *AmdIsa::zeros() {
  constexpr llvm::StringLiteral kName = "__nereid_zeros";
  llvm::Module &module = *builder.GetInsertBlock()->getModule();
  if (llvm::GlobalVariable *known = module.getNamedGlobal(kName))
    return known;
  llvm::Type *type = carrierType(kWidestBytes, module.getContext());
  auto *constant = new llvm::GlobalVariable(module, type, /*isConstant=*/true,
                                            llvm::GlobalValue::InternalLinkage,
                                            llvm::Constant::getNullValue(type), kName, nullptr,
                                            llvm::GlobalValue::NotThreadLocal, kGlobalSpace);
  constant->setAlignment(llvm::Align(kWidestBytes));
  return constant;
}

Value *AmdIsa::load(llvm::Type *type, const GlobalAddress &address, Value *fill) {
  if (address.isVolatile || (!address.offset && isAlways(address.predicate)))
    return emitPlainLoad(builder, type, address, fill);
  Value *value = nullptr;
  if (address.offset) {
    value = builder.CreateIntrinsic(type, intrinsic::amdgcn_raw_ptr_buffer_load,
                                    bufferOperands(address));
  } else {
    // Masked lanes read zeros from elsewhere. A branch would keep the loads from being batched.
    Value *wanted = builder.CreatePtrAdd(address.base, builder.getInt64(address.constant));
    value = emitPlainLoad(
        builder, type,
        {.base = builder.CreateSelect(address.predicate, wanted, zeros()), .cache = address.cache},
        nullptr);
  }
  if (!address.predicate || !fill || fill == llvm::Constant::getNullValue(type))
    return value;
  return builder.CreateSelect(address.predicate, value, fill);
}

void AmdIsa::holdOrder(bool everything) {
  constexpr uint32_t kVector = 0x2, kScalar = 0x4, kTranscendental = 0x400;
  // Only CDNA has a matrix unit that vector code can overlap with.
  builder.CreateIntrinsic(
      intrinsic::amdgcn_sched_barrier,
      {builder.getInt32(isRdna() || everything ? 0 : kVector | kScalar | kTranscendental)});
}

/// Of elements of one or two bytes: four of the latter on 64 lanes, and otherwise eight.
Scalars AmdIsa::loadMatrices(Value *address, unsigned words, bool transposed,
                             unsigned elementBytes) {
  llvm::Type *carrier = carrierType(words * sizeof(uint32_t), builder.getContext());
  Value *run =
      elementBytes == 1
          ? builder.CreateIntrinsic(carrier,
                                    isRdna() ? intrinsic::amdgcn_ds_load_tr8_b64
                                             : intrinsic::amdgcn_ds_read_tr8_b64,
                                    {address})
          : builder.CreateIntrinsic(llvm::FixedVectorType::get(builder.getInt16Ty(), 2 * words),
                                    isRdna() ? intrinsic::amdgcn_ds_load_tr16_b128
                                             : intrinsic::amdgcn_ds_read_tr16_b64,
                                    {address});
  return unpack(builder, builder.CreateBitCast(run, carrier), builder.getInt32Ty());
}

void AmdIsa::store(Value *value, const GlobalAddress &given) {
  GlobalAddress address = given;
  // LLVM gives a volatile store each chip's bits for writing through. L1 keeps no store anyway.
  address.isVolatile |= address.cache == tile::CacheHint::WriteThrough;
  if (address.cache == tile::CacheHint::BypassL1)
    address.cache = tile::CacheHint::Normal;
  if (!address.offset || address.isVolatile) {
    emitPlainStore(builder, value, address);
    return;
  }
  Scalars operands = bufferOperands(address);
  operands.insert(operands.begin(), value);
  builder.CreateIntrinsic(builder.getVoidTy(), intrinsic::amdgcn_raw_ptr_buffer_store, operands);
}

} // namespace nereid::codegen
