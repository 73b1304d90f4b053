// AMDGCN, through LLVM's intrinsics. Section titles are those of the CDNA3 and RDNA3 ISA manuals.
#include "compiler/codegen/Isa.h"
#include "compiler/codegen/scalar/Packing.h"
#include "compiler/codegen/scalar/Predication.h"

#include <llvm/IR/ConstantRange.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/MemoryModelRelaxationAnnotations.h>

namespace nereid::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;
using llvm::Value;

constexpr unsigned kResourceSpace = 8;
/// The size of every buffer, and so the first offset that is out of range.
constexpr uint32_t kBufferBytes = 1U << 31;
constexpr uint32_t kMaxImmediateOffset = 4095;

/// The controls of "Data Parallel Primitives (DPP)". A row is 16 lanes.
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

class AmdIsa final : public Isa {
public:
  using Isa::Isa;

  void markKernel(llvm::Function &kernel, unsigned threads, unsigned maxRegisters) override;
  Value *sharedMemory(unsigned bytes) override;
  Value *threadId() override;
  Value *blockId(unsigned axis) override;
  Value *uniform(Value *word) override;
  Value *shuffleXor(Value *word, unsigned mask) override;
  Value *shuffleFrom(Value *word, Value *lane) override;
  void barrier(unsigned threads, bool global) override;
  void syncWave() override;
  Value *load(llvm::Type *type, const GlobalAddress &address, Value *fill) override;
  void store(Value *value, const GlobalAddress &address) override;
  Scalars multiply(const MatrixInstruction &instruction, llvm::ArrayRef<Value *> lhs,
                   llvm::ArrayRef<Value *> rhs, llvm::ArrayRef<Value *> accumulator) override;

private:
  bool isRdna() const { return target.matrix >= MatrixFamily::Rdna3; }
  Value *dpp(Value *word, unsigned control);
  Value *xorInRow(Value *word, unsigned mask);
  Value *swapRows(Value *word, unsigned bit);
  void fence(llvm::AtomicOrdering ordering, llvm::StringRef scope, bool global);
  uint32_t cacheBits(const GlobalAddress &address) const;
  Scalars bufferOperands(const GlobalAddress &address);
  Value *multiplyWmma(intrinsic::ID id, llvm::ArrayRef<Value *> first,
                      llvm::ArrayRef<Value *> second, Value *sum);
  Value *multiplyMfma(const MatrixInstruction &instruction, intrinsic::ID id,
                      llvm::ArrayRef<Value *> first, llvm::ArrayRef<Value *> second, Value *sum);

  unsigned threadCount = Target::kMaxThreads;
};

void AmdIsa::markKernel(llvm::Function &kernel, unsigned threads, unsigned maxRegisters) {
  threadCount = threads;
  kernel.setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
  kernel.setConvergent();
  kernel.setDoesNotThrow();
  std::string size = std::to_string(threads);
  kernel.addFnAttr("amdgpu-flat-work-group-size", size + "," + size);
  kernel.addFnAttr("uniform-work-group-size", "true");
  for (llvm::StringRef input : kUnusedInputs)
    kernel.addFnAttr(input);
  if (maxRegisters)
    kernel.addFnAttr("amdgpu-num-vgpr", std::to_string(maxRegisters));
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
Value *AmdIsa::swapRows(Value *word, unsigned bit) {
  Value *pair = builder.CreateIntrinsic(bit == kRowLanes ? intrinsic::amdgcn_permlane16_swap
                                                         : intrinsic::amdgcn_permlane32_swap,
                                        {word, word, builder.getFalse(), builder.getFalse()});
  Value *isUpper = builder.CreateIsNotNull(builder.CreateAnd(threadId(), bit));
  Value *first = builder.CreateExtractValue(pair, 0);
  return builder.CreateSelect(isUpper, first, builder.CreateExtractValue(pair, 1));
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
  if (target.has(PermlaneSwap)) {
    unsigned bit = llvm::bit_floor(mask);
    return shuffleXor(swapRows(word, bit), mask ^ bit);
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

void AmdIsa::fence(llvm::AtomicOrdering ordering, llvm::StringRef scope, bool global) {
  llvm::LLVMContext &context = builder.getContext();
  llvm::FenceInst *fence = builder.CreateFence(ordering, context.getOrInsertSyncScopeID(scope));
  // Without this the fence would also wait for the global loads that are in flight.
  if (!global)
    fence->setMetadata(llvm::LLVMContext::MD_mmra,
                       llvm::MMRAMetadata::getTagMD(context, "amdgpu-synchronize-as", "local"));
}

// No AMD program has waves that sit a barrier out, so `threads` is all of them.
void AmdIsa::barrier(unsigned threads, bool global) {
  fence(llvm::AtomicOrdering::Release, "workgroup", global);
  builder.CreateIntrinsic(intrinsic::amdgcn_s_barrier, {});
  fence(llvm::AtomicOrdering::Acquire, "workgroup", global);
}

void AmdIsa::syncWave() {
  fence(llvm::AtomicOrdering::Release, "wavefront", /*global=*/false);
  builder.CreateIntrinsic(intrinsic::amdgcn_wave_barrier, {});
  fence(llvm::AtomicOrdering::Acquire, "wavefront", /*global=*/false);
}

uint32_t AmdIsa::cacheBits(const GlobalAddress &address) const {
  uint32_t nonTemporal = target.matrix == MatrixFamily::Rdna4 ? 1 : 2;
  return address.cache == tile::CacheHint::EvictFirst ? nonTemporal : 0;
}

/// The resource, the lane's offset, the scalar offset and the cache bits ("Buffer Resource" and
/// "Range Checking"). A lane that is out of range reads zero and writes nothing.
Scalars AmdIsa::bufferOperands(const GlobalAddress &address) {
  constexpr uint32_t kCdnaFormat = 7U << 12 | 4U << 15;
  constexpr uint32_t kRdnaRawCheck = 1U << 24 | 3U << 28;
  Value *resource =
      builder.CreateIntrinsic(builder.getPtrTy(kResourceSpace), intrinsic::amdgcn_make_buffer_rsrc,
                              {address.base, builder.getInt16(0), builder.getInt64(kBufferBytes),
                               builder.getInt32(kCdnaFormat | (isRdna() ? kRdnaRawCheck : 0))});
  Value *offset = address.offset;
  if (address.predicate)
    offset = builder.CreateSelect(address.predicate, offset, builder.getInt32(kBufferBytes));
  return {resource,
          builder.CreateNUWAdd(offset, builder.getInt32(address.constant & kMaxImmediateOffset)),
          builder.getInt32(address.constant & ~kMaxImmediateOffset),
          builder.getInt32(cacheBits(address))};
}

Value *AmdIsa::load(llvm::Type *type, const GlobalAddress &address, Value *fill) {
  if (!address.offset || address.isVolatile)
    return emitPlainLoad(builder, type, address, fill);
  Value *value =
      builder.CreateIntrinsic(type, intrinsic::amdgcn_raw_ptr_buffer_load, bufferOperands(address));
  if (!address.predicate || !fill || fill == llvm::Constant::getNullValue(type))
    return value;
  return builder.CreateSelect(address.predicate, value, fill);
}

void AmdIsa::store(Value *value, const GlobalAddress &address) {
  if (!address.offset || address.isVolatile) {
    emitPlainStore(builder, value, address);
    return;
  }
  Scalars operands = bufferOperands(address);
  operands.insert(operands.begin(), value);
  builder.CreateIntrinsic(builder.getVoidTy(), intrinsic::amdgcn_raw_ptr_buffer_store, operands);
}

Value *AmdIsa::multiplyWmma(intrinsic::ID id, llvm::ArrayRef<Value *> first,
                            llvm::ArrayRef<Value *> second, Value *sum) {
  llvm::Type *element = first[0]->getType();
  llvm::Type *type = element->isIntegerTy(8)
                         ? carrierType(first.size(), builder.getContext())
                         : llvm::FixedVectorType::get(
                               element->isHalfTy() ? element : builder.getInt16Ty(), first.size());
  Value *a = pack(builder, first, type);
  Value *b = pack(builder, second, type);
  if (id != intrinsic::amdgcn_wmma_i32_16x16x16_iu8)
    return builder.CreateIntrinsic(sum->getType(), id, {a, b, sum});
  Value *isSigned = builder.getTrue();
  return builder.CreateIntrinsic(sum->getType(), id,
                                 {isSigned, a, isSigned, b, sum, /*clamp=*/builder.getFalse()});
}

Value *AmdIsa::multiplyMfma(const MatrixInstruction &instruction, intrinsic::ID id,
                            llvm::ArrayRef<Value *> first, llvm::ArrayRef<Value *> second,
                            Value *sum) {
  bool takesFormats = intrinsic::isOverloaded(id);
  llvm::Type *type = takesFormats ? carrierType(first.size(), builder.getContext())
                                  : intrinsic::getType(builder.getContext(), id)->getParamType(0);
  Scalars operands{pack(builder, first, type), pack(builder, second, type), sum};
  Value *zero = builder.getInt32(0);
  if (takesFormats) {
    // The f8f6f4 forms take each operand's format in CBSZ and BLGP. With constant zeros for the
    // scales LLVM selects the unscaled instruction.
    for (llvm::StringRef modifier : {"cbsz:1", "blgp:1"})
      operands.push_back(builder.getInt32(llvm::StringRef(instruction.name).contains(modifier)));
    operands.append(4, zero);
  } else {
    operands.append(3, zero);
  }
  return builder.CreateIntrinsic(sum->getType(), id, operands);
}

Scalars AmdIsa::multiply(const MatrixInstruction &instruction, llvm::ArrayRef<Value *> lhs,
                         llvm::ArrayRef<Value *> rhs, llvm::ArrayRef<Value *> accumulator) {
  intrinsic::ID id = intrinsic::lookupIntrinsicID(instruction.intrinsic);
  llvm::Type *element = accumulator[0]->getType();
  Value *sum = pack(builder, accumulator, llvm::FixedVectorType::get(element, accumulator.size()));
  // The rows of the table describe B^T A^T.
  sum = isRdna() ? multiplyWmma(id, rhs, lhs, sum) : multiplyMfma(instruction, id, rhs, lhs, sum);
  return unpack(builder, sum, element);
}

} // namespace

std::unique_ptr<Isa> makeAmdIsa(Builder &builder, const Target &target) {
  return std::make_unique<AmdIsa>(builder, target);
}

} // namespace nereid::codegen
