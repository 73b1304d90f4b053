// Asynchronous copies to LDS, and their waits.
#include "compiler/codegen/amd/AmdIsa.h"
#include "compiler/codegen/scalar/Packing.h"
#include "compiler/codegen/scalar/Predication.h"

#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/MDBuilder.h>

namespace nereid::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;
using llvm::Value;

/// The first word of a tensor descriptor's second group: the element's size, and the padding in
/// words, of which the interval is a power of two from 2 and the amount counts from 1.
uint32_t formatWord(const GlobalRows &source) {
  constexpr unsigned kSizeAt = 16, kPadsAt = 20, kIntervalAt = 22, kAmountAt = 25;
  unsigned words = source.pitch * source.elementBytes / sizeof(uint32_t);
  unsigned amount = words - llvm::bit_floor(words);
  uint32_t word = llvm::Log2_32(source.elementBytes) << kSizeAt;
  if (amount != 0)
    word |= 1U << kPadsAt | (llvm::Log2_32(words) - 1) << kIntervalAt | (amount - 1) << kAmountAt;
  return word;
}

} // namespace

void AmdIsa::copyAsync(Value *shared, const GlobalAddress &source, unsigned bytes) {
  if (target.has(AsyncToShared)) {
    Value *from = source.base;
    if (source.offset)
      from = builder.CreatePtrAdd(
          from,
          builder.CreateZExt(builder.CreateAdd(source.offset, builder.getInt32(source.constant)),
                             builder.getInt64Ty()));
    if (!isAlways(source.predicate))
      from = builder.CreateSelect(source.predicate, from, zeros());
    builder.CreateIntrinsic(
        bytes == 16  ? intrinsic::amdgcn_global_load_async_to_lds_b128
        : bytes == 8 ? intrinsic::amdgcn_global_load_async_to_lds_b64
                     : intrinsic::amdgcn_global_load_async_to_lds_b32,
        {from, shared, builder.getInt32(0), builder.getInt32(cacheBits(source.cache))});
    return;
  }
  if (!copyScope) {
    llvm::MDBuilder metadata(builder.getContext());
    copyScope = llvm::MDNode::get(
        builder.getContext(),
        metadata.createAliasScope("copies", metadata.createAliasScopeDomain("LDS")));
  }
  // The instruction's own offset would move the LDS address too.
  Scalars buffer = bufferOperands(source);
  builder
      .CreateIntrinsic(intrinsic::amdgcn_raw_ptr_buffer_load_lds,
                       {buffer[0], shared, builder.getInt32(bytes), buffer[1], buffer[2],
                        builder.getInt32(0), buffer[3]})
      ->setMetadata(llvm::LLVMContext::MD_alias_scope, copyScope);
}

/// `tensor_load_to_lds` of two dimensions. The valid rows and columns are the tensor's extents,
/// whose fields start in the middle of a word, and never reach the next.
void AmdIsa::copyRows(Value *shared, const GlobalRows &source) {
  constexpr uint32_t kEnabled = 1, kHighAddressMask = (1U << 25) - 1, kImageType = 2U << 30;
  llvm::Type *word = builder.getInt32Ty();
  auto group = [&](llvm::ArrayRef<Value *> words) {
    return pack(builder, words, llvm::FixedVectorType::get(word, words.size()));
  };
  Value *address = builder.CreatePtrToInt(source.base, builder.getInt64Ty());
  Value *high = builder.CreateAnd(builder.CreateTrunc(builder.CreateLShr(address, 32), word),
                                  kHighAddressMask);
  // LLVM clamps in vector registers, and would then build the whole group there.
  auto extent = [&](Value *count) { return builder.CreateShl(uniform(count), 16); };
  Value *zero = builder.getInt32(0);
  builder.CreateIntrinsic(
      intrinsic::amdgcn_tensor_load_to_lds_d2,
      {group({builder.getInt32(kEnabled), builder.CreatePtrToInt(shared, word),
              builder.CreateTrunc(address, word), builder.CreateOr(high, kImageType)}),
       group({builder.getInt32(formatWord(source)), extent(source.validColumns),
              extent(source.validRows), builder.getInt32(source.columns << 16),
              builder.getInt32(source.rows), builder.CreateTrunc(source.stride, word), zero, zero}),
       builder.getInt32(cacheBits(source.cache))});
}

void AmdIsa::waitCopies(unsigned pending) {
  if (target.has(SplitCounters)) {
    builder.CreateIntrinsic(intrinsic::amdgcn_s_wait_asynccnt, {builder.getInt16(pending)});
    return;
  }
  // Other loads count too, and complete in order, so they can only make the wait longer.
  constexpr uint32_t kOnlyVectorMemory = 0x0f70; // expcnt(7) lgkmcnt(15); vmcnt has two fields.
  builder.CreateIntrinsic(
      intrinsic::amdgcn_s_waitcnt,
      {builder.getInt32(kOnlyVectorMemory | (pending & 15) | pending >> 4 << 14)});
}

void AmdIsa::waitRows(unsigned pending) {
  builder.CreateIntrinsic(intrinsic::amdgcn_s_wait_tensorcnt, {builder.getInt16(pending)});
}

void AmdIsa::waitShared() {
  constexpr uint32_t kOnlyLds = 0xc07f; // vmcnt(63) expcnt(7) lgkmcnt(0)
  if (target.has(SplitCounters))
    builder.CreateIntrinsic(intrinsic::amdgcn_s_wait_dscnt, {builder.getInt16(0)});
  else
    builder.CreateIntrinsic(intrinsic::amdgcn_s_waitcnt, {builder.getInt32(kOnlyLds)});
}

} // namespace nereid::codegen
