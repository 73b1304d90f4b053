// The instructions that every supported NVIDIA chip has. Hopper's are in HopperIsa.cpp.
#include "compiler/codegen/nvidia/NvidiaIsa.h"

#include "compiler/codegen/nvidia/Ptx.h"
#include "compiler/codegen/scalar/Packing.h"
#include "compiler/codegen/scalar/Predication.h"

#include <llvm/IR/ConstantRange.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

namespace nereid::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;
using llvm::Value;

/// The widest swizzle repeats after this many bytes.
constexpr uint32_t kSharedAlignment = 1024;

constexpr uint32_t kAllLanes = ~0U;

llvm::StringRef qualifiers(const GlobalAddress &address) {
  if (address.isVolatile)
    return ".volatile.global";
  switch (address.cache) {
  case tile::CacheHint::BypassL1:
    return ".global.cg";
  case tile::CacheHint::Streaming:
    return ".global.cs";
  case tile::CacheHint::WriteThrough:
    return ".global.wt";
  case tile::CacheHint::EvictFirst:
    return ".global.L1::evict_first";
  case tile::CacheHint::EvictLast:
    return ".global.L1::evict_last";
  default:
    return ".global";
  }
}

std::string accessOpcode(llvm::StringRef verb, const GlobalAddress &address, llvm::Type *type) {
  unsigned bits = type->getPrimitiveSizeInBits();
  std::string shape =
      bits > 32 ? ".v" + std::to_string(bits / 32) + ".b32" : ".b" + std::to_string(bits);
  return (verb + qualifiers(address) + shape).str();
}

bool isPlain(const GlobalAddress &address) {
  return isAlways(address.predicate) && address.cache == tile::CacheHint::Normal;
}

/// PTX has no 8-bit registers.
Scalars toRegisters(Builder &builder, Value *carrier) {
  if (carrier->getType()->isVectorTy())
    return unpack(builder, carrier, builder.getInt32Ty());
  if (carrier->getType()->isIntegerTy(8))
    return {builder.CreateZExt(carrier, builder.getInt16Ty())};
  return {carrier};
}

Scalars fieldsOf(Builder &builder, Value *aggregate) {
  if (!aggregate->getType()->isStructTy())
    return {aggregate};
  Scalars fields;
  for (unsigned i = 0; i < aggregate->getType()->getStructNumElements(); ++i)
    fields.push_back(builder.CreateExtractValue(aggregate, i));
  return fields;
}

/// Beside fp8, an E2M1 sits in bits 2 to 5 of a byte. Gives the first four of each word, and then
/// the last four of each.
Scalars spreadNibbles(Builder &builder, llvm::ArrayRef<Value *> words) {
  constexpr uint32_t kPlace = 0x3c3c3c3c, kSelectors[] = {0x5140, 0x7362};
  Scalars spread;
  for (uint32_t selector : kSelectors) {
    for (Value *word : words) {
      Value *even = builder.CreateAnd(builder.CreateShl(word, 2), kPlace);
      Value *odd = builder.CreateAnd(builder.CreateLShr(word, 2), kPlace);
      spread.push_back(
          builder.CreateIntrinsic(intrinsic::nvvm_prmt, {even, odd, builder.getInt32(selector)}));
    }
  }
  return spread;
}

intrinsic::ID matrixMove(llvm::StringRef verb, unsigned count, bool transposed) {
  return intrinsic::lookupIntrinsicID(("llvm.nvvm." + verb + ".sync.aligned.m8n8.x" +
                                       llvm::Twine(count) + (transposed ? ".trans.b16" : ".b16"))
                                          .str());
}

} // namespace

void NvidiaIsa::markKernel(llvm::Function &kernel, unsigned threads, unsigned maxRegisters) {
  kernel.setCallingConv(llvm::CallingConv::PTX_Kernel);
  kernel.setConvergent();
  kernel.setDoesNotThrow();
  kernel.addFnAttr("nvvm.reqntid", std::to_string(threads));
  if (maxRegisters)
    kernel.addFnAttr("nvvm.maxnreg", std::to_string(maxRegisters));
}

Value *NvidiaIsa::sharedMemory(unsigned bytes) {
  constexpr llvm::StringLiteral kName = "__nereid_shared";
  llvm::Module &module = *builder.GetInsertBlock()->getModule();
  if (llvm::GlobalVariable *known = module.getNamedGlobal(kName))
    return known;
  // Static shared memory stops at 48 KiB, so the size is given at launch.
  auto *memory =
      new llvm::GlobalVariable(module, llvm::ArrayType::get(builder.getInt8Ty(), 0),
                               /*isConstant=*/false, llvm::GlobalValue::ExternalLinkage, nullptr,
                               kName, nullptr, llvm::GlobalValue::NotThreadLocal, kSharedSpace);
  memory->setAlignment(llvm::Align(kSharedAlignment));
  return memory;
}

// `ptxas` would read the block's rank in its cluster again in each iteration of a loop, which takes
// 50 cycles. It cannot repeat a reduction, and keeps the result of one in a uniform register.
Value *NvidiaIsa::holdAddress(Value *shared) {
  Value *address = builder.CreateIntrinsic(
      intrinsic::nvvm_redux_sync_umax,
      {builder.CreatePtrToInt(shared, builder.getInt32Ty()), builder.getInt32(~0U)});
  return builder.CreateIntToPtr(builder.CreateAnd(address, -kSharedAlignment), shared->getType());
}

Value *NvidiaIsa::threadId() {
  llvm::CallInst *id = builder.CreateIntrinsic(intrinsic::nvvm_read_ptx_sreg_tid_x, {});
  auto threads =
      id->getFunction()->getFnAttributeAsParsedInteger("nvvm.reqntid", Target::kMaxThreads);
  id->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, threads)});
  return id;
}

Value *NvidiaIsa::blockId(unsigned axis) {
  constexpr intrinsic::ID kIds[] = {intrinsic::nvvm_read_ptx_sreg_ctaid_x,
                                    intrinsic::nvvm_read_ptx_sreg_ctaid_y,
                                    intrinsic::nvvm_read_ptx_sreg_ctaid_z};
  return builder.CreateIntrinsic(kIds[axis], {});
}

Value *NvidiaIsa::uniform(Value *word) { return shuffleFrom(word, builder.getInt32(0)); }

Value *NvidiaIsa::shuffleXor(Value *word, unsigned mask) {
  if (mask == 0 || llvm::isa<llvm::Constant>(word))
    return word;
  return builder.CreateIntrinsic(intrinsic::nvvm_shfl_sync_bfly_i32,
                                 {builder.getInt32(kAllLanes), word, builder.getInt32(mask),
                                  builder.getInt32(target.waveSize - 1)});
}

Value *NvidiaIsa::shuffleFrom(Value *word, Value *lane) {
  if (llvm::isa<llvm::Constant>(word))
    return word;
  return builder.CreateIntrinsic(
      intrinsic::nvvm_shfl_sync_idx_i32,
      {builder.getInt32(kAllLanes), word, lane, builder.getInt32(target.waveSize - 1)});
}

Value *NvidiaIsa::anyLane(Value *condition) {
  return builder.CreateIntrinsic(intrinsic::nvvm_vote_any_sync,
                                 {builder.getInt32(kAllLanes), condition});
}

// `bar.sync` orders the accesses of its threads in every state space.
void NvidiaIsa::barrier(unsigned role, unsigned threads, bool global) {
  if (threads)
    builder.CreateIntrinsic(intrinsic::nvvm_barrier_cta_sync_aligned_count,
                            {builder.getInt32(1 + role), builder.getInt32(threads)});
  else
    builder.CreateIntrinsic(intrinsic::nvvm_barrier_cta_sync_aligned_all, {builder.getInt32(0)});
}

// ptxas merges this form with the tests of its neighbours. LLVM's own shifts the word first.
Value *NvidiaIsa::testBit(Value *word, unsigned bit) {
  std::string text = "{.reg .b32 bit; and.b32 bit, $1, " + std::to_string(1U << bit) +
                     "; setp.ne.b32 $0, bit, 0;}";
  auto *type = llvm::FunctionType::get(builder.getInt1Ty(), word->getType(), /*isVarArg=*/false);
  llvm::CallInst *call =
      builder.CreateCall(llvm::InlineAsm::get(type, text, "=b,r", /*hasSideEffects=*/false), word);
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  call->addFnAttr(llvm::Attribute::WillReturn);
  return call;
}

void NvidiaIsa::syncWave() {
  builder.CreateIntrinsic(intrinsic::nvvm_bar_warp_sync, {builder.getInt32(kAllLanes)});
}

Value *NvidiaIsa::load(llvm::Type *type, const GlobalAddress &address, Value *fill) {
  if (isPlain(address))
    return emitPlainLoad(builder, type, address, fill);
  Scalars initial = toRegisters(builder, fill ? fill : llvm::Constant::getNullValue(type));
  Ptx load(builder, accessOpcode("ld", address, type));
  if (isAlways(address.predicate))
    load.results(initial[0]->getType(), initial.size());
  else
    load.results(initial);
  Scalars words =
      load.address(variablePart(builder, address), address.constant).emit(address.predicate);
  return type->isVectorTy() ? pack(builder, words, type) : builder.CreateTrunc(words[0], type);
}

void NvidiaIsa::store(Value *value, const GlobalAddress &address) {
  if (isPlain(address)) {
    emitPlainStore(builder, value, address);
    return;
  }
  Ptx(builder, accessOpcode("st", address, value->getType()))
      .address(variablePart(builder, address), address.constant)
      .inputs(toRegisters(builder, value))
      .emit(address.predicate);
}

Scalars NvidiaIsa::multiply(const MatrixInstruction &instruction, llvm::ArrayRef<Value *> lhs,
                            llvm::ArrayRef<Value *> rhs, llvm::ArrayRef<Value *> accumulator,
                            llvm::ArrayRef<Scalars> scales) {
  llvm::Function *callee = intrinsic::getOrInsertDeclaration(
      builder.GetInsertBlock()->getModule(), intrinsic::lookupIntrinsicID(instruction.intrinsic));
  llvm::Type *word = callee->getArg(0)->getType();
  unsigned perWord = word->getPrimitiveSizeInBits() / lhs[0]->getType()->getPrimitiveSizeInBits();
  Scalars arguments;
  for (auto [operand, format] :
       {std::pair(lhs, instruction.lhsFormat), std::pair(rhs, instruction.rhsFormat)}) {
    Scalars words;
    for (unsigned i = 0; i < operand.size(); i += perWord)
      words.push_back(pack(builder, operand.slice(i, perWord), word));
    if (format == MatrixFormat::E2M1 && instruction.lhsFormat != instruction.rhsFormat)
      words = spreadNibbles(builder, words);
    arguments.append(words);
  }
  llvm::append_range(arguments, accumulator);
  for (const Scalars &bytes : scales) {
    auto [holder, position] = wordHolding(builder, bytes);
    arguments.append({holder, builder.getInt16(position), /*thread=*/builder.getInt16(0)});
  }
  return fieldsOf(builder, builder.CreateCall(callee, arguments));
}

Scalars NvidiaIsa::loadMatrices(Value *address, unsigned words, bool transposed, unsigned) {
  llvm::CallInst *load = builder.CreateIntrinsic(matrixMove("ldmatrix", words, transposed),
                                                 {address->getType()}, {address});
  load->setConvergent();
  return fieldsOf(builder, load);
}

void NvidiaIsa::storeMatrices(Value *address, llvm::ArrayRef<Value *> words, bool transposed) {
  Scalars arguments{address};
  llvm::append_range(arguments, words);
  builder
      .CreateIntrinsic(matrixMove("stmatrix", words.size(), transposed), {address->getType()},
                       arguments)
      ->setConvergent();
}

void NvidiaIsa::copyAsync(Value *shared, const GlobalAddress &source, unsigned bytes) {
  // Only copies of 16 bytes may bypass L1. An eviction policy is left out, since ptxas 13.1 to 13.3
  // can turn such a copy into an illegal instruction.
  Ptx copy(builder, bytes == 16 ? "cp.async.cg.shared.global" : "cp.async.ca.shared.global");
  copy.address(shared)
      .address(variablePart(builder, source), source.constant)
      .literal(llvm::Twine(bytes));
  // With a source size in place of `ignore-src`, ptxas would prepare for every size in between.
  if (!isAlways(source.predicate))
    copy.inputs(builder.CreateNot(source.predicate));
  copy.emit();
}

// Groups are counted for a whole wave, so LLVM must not copy this into the arms of a branch.
void NvidiaIsa::commitCopies() {
  builder.CreateIntrinsic(intrinsic::nvvm_cp_async_commit_group, {})->setConvergent();
}

void NvidiaIsa::waitCopies(unsigned pending) {
  builder.CreateIntrinsic(intrinsic::nvvm_cp_async_wait_group, {builder.getInt32(pending)})
      ->setConvergent();
}

} // namespace nereid::codegen
