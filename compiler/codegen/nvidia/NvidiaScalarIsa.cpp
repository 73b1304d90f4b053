#include "compiler/codegen/nvidia/NvidiaScalarIsa.h"

#include "compiler/codegen/nvidia/Ptx.h"
#include "compiler/codegen/scalar/Microscaling.h"
#include "compiler/codegen/scalar/Packing.h"

#include <llvm/ADT/StringSwitch.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

namespace nereid::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;
using llvm::ArrayRef;
using llvm::AtomicOrdering;
using llvm::Type;
using llvm::Value;
using tile::AtomicKind;
using tile::Ordering;

/// The operation of `atom` or `red`, up to its width.
llvm::StringRef operationOf(AtomicKind kind) {
  // In the order of `AtomicKind`.
  constexpr llvm::StringLiteral kOperations[] = {"add.u", "add.f", "and.b", "or.b",
                                                 "xor.b", "max.s", "min.s", "max.u",
                                                 "min.u", "",      "",      "exch.b"};
  return kOperations[static_cast<unsigned>(kind)];
}

} // namespace

intrinsic::ID NvidiaScalarIsa::intrinsicFor(Approximation function) const {
  switch (function) {
  case Approximation::Exp2:
    return intrinsic::nvvm_ex2_approx_ftz;
  case Approximation::Log2:
    return intrinsic::nvvm_lg2_approx_ftz_f;
  case Approximation::Reciprocal:
    return intrinsic::nvvm_rcp_approx_ftz_f;
  case Approximation::Sqrt:
    return intrinsic::nvvm_sqrt_approx_ftz_f;
  case Approximation::Rsqrt:
    return intrinsic::nvvm_rsqrt_approx_ftz_f;
  }
  llvm_unreachable("no such approximation");
}

Value *NvidiaScalarIsa::fastSine(Value *x, bool cosine) {
  auto id = cosine ? intrinsic::nvvm_cos_approx_ftz_f : intrinsic::nvvm_sin_approx_ftz_f;
  return builder.CreateIntrinsic(x->getType(), id, {x});
}

Value *NvidiaScalarIsa::divide(Value *dividend, Value *divisor) {
  return builder.CreateIntrinsic(intrinsic::nvvm_div_full, {dividend, divisor});
}

Value *NvidiaScalarIsa::narrowPair(ArrayRef<Value *> pair, Type *to) {
  auto id = to->isHalfTy() ? intrinsic::nvvm_ff2f16x2_rn : intrinsic::nvvm_ff2bf16x2_rn;
  return builder.CreateIntrinsic(id, {pair[1], pair[0]});
}

/// Given two constants, ptxas makes two instructions unless it is asked for one.
Value *NvidiaScalarIsa::maskAndFlip(Value *word, uint32_t mask, uint32_t flips) {
  Type *i32 = builder.getInt32Ty();
  llvm::CallInst *call =
      builder.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(i32, {i32, i32, i32}, false),
                                              "lop3.b32 $0, $1, $2, $3, 0x6a;", "=r,r,n,n",
                                              /*hasSideEffects=*/false),
                         {word, builder.getInt32(mask), builder.getInt32(flips)});
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  call->addFnAttr(llvm::Attribute::WillReturn);
  return call;
}

Scalars NvidiaScalarIsa::decodeFp8(ArrayRef<Value *> bytes, const Fp8Format &format) {
  auto id =
      format.isE4M3() ? intrinsic::nvvm_e4m3x2_to_f16x2_rn : intrinsic::nvvm_e5m2x2_to_f16x2_rn;
  return inGroups(bytes, 2, [&](ArrayRef<Value *> pair) {
    Value *halves = builder.CreateIntrinsic(id, {pack(builder, pair, builder.getInt16Ty())});
    return unpack(builder, halves, builder.getHalfTy());
  });
}

/// The conversions give fp16, whose range is too short for the scale.
Scalars NvidiaScalarIsa::decodeScaled(ArrayRef<Value *> bytes, MatrixFormat format, Value *power) {
  bool isFp4 = format == MatrixFormat::E2M1;
  auto id = isFp4                          ? intrinsic::nvvm_e2m1x2_to_f16x2_rn
            : format == MatrixFormat::E4M3 ? intrinsic::nvvm_e4m3x2_to_f16x2_rn
                                           : intrinsic::nvvm_e5m2x2_to_f16x2_rn;
  Scalars values;
  for (size_t i = 0; i < bytes.size(); i += isFp4 ? 1 : 2) {
    Value *codes = isFp4 || i + 1 == bytes.size()
                       ? builder.CreateZExt(bytes[i], builder.getInt16Ty())
                       : pack(builder, bytes.slice(i, 2), builder.getInt16Ty());
    Scalars pair = unpack(builder, builder.CreateIntrinsic(id, {codes}), builder.getHalfTy());
    for (Value *&x : pair)
      x = builder.CreateFPExt(x, builder.getFloatTy());
    values.append(unpack(builder, narrowPair(pair, builder.getBFloatTy()), builder.getBFloatTy()));
  }
  return scalePairs(builder, values, power);
}

Scalars NvidiaScalarIsa::encodeFp8(ArrayRef<Value *> values, const Fp8Format &format) {
  return inGroups(values, 2, [&](ArrayRef<Value *> pair) {
    Value *bytes = nullptr;
    if (Type *type = pair[0]->getType(); type->isHalfTy())
      bytes = builder.CreateIntrinsic(format.isE4M3() ? intrinsic::nvvm_f16x2_to_e4m3x2_rn
                                                      : intrinsic::nvvm_f16x2_to_e5m2x2_rn,
                                      {pack(builder, pair, llvm::FixedVectorType::get(type, 2))});
    else
      bytes = builder.CreateIntrinsic(format.isE4M3() ? intrinsic::nvvm_ff_to_e4m3x2_rn
                                                      : intrinsic::nvvm_ff_to_e5m2x2_rn,
                                      {pair[1], pair[0]});
    return unpack(builder, bytes, builder.getInt8Ty());
  });
}

llvm::SyncScope::ID NvidiaScalarIsa::syncScope(tile::Scope scope) {
  if (scope == tile::Scope::System)
    return llvm::SyncScope::System;
  return builder.getContext().getOrInsertSyncScopeID(scope == tile::Scope::Device ? "device"
                                                                                  : "block");
}

std::optional<Scalars> NvidiaScalarIsa::predicatedAtomic(tile::AtomicOp op, AtomicKind kind,
                                                         Value *pointer, ArrayRef<Value *> values,
                                                         Value *predicate) {
  Type *element = values[0]->getType();
  unsigned bits = element->getPrimitiveSizeInBits();
  bool hasInstruction = bits >= 32 || (kind == AtomicKind::FAdd &&
                                       (element->isHalfTy() || target.has(Bf16Arithmetic)));
  if (!hasInstruction)
    return std::nullopt;

  bool isPacked = bits == 16 && values.size() > 1;
  Scalars registers = isPacked ? packWords(builder, values) : Scalars(values);
  if (!isPacked)
    for (Value *&value : registers)
      value = builder.CreateBitCast(value, builder.getIntNTy(bits));

  std::string vector = registers.size() > 1 ? "v" + std::to_string(registers.size()) + "." : "";
  std::string operation = operationOf(kind).str() + std::to_string(bits);
  if (bits == 16)
    operation =
        "add.noftz." + vector + (element->isHalfTy() ? "f16" : "bf16") + (isPacked ? "x2" : "");
  else if (!vector.empty())
    operation = "add." + vector + "f32";

  constexpr llvm::StringLiteral kOrderings[] = {".relaxed", ".acquire", ".release", ".acq_rel"};
  constexpr llvm::StringLiteral kScopes[] = {".cta", ".gpu", ".sys"};
  Ordering ordering = op.getOrdering();
  // `red` returns nothing, and so cannot acquire.
  bool reads = !op->use_empty() || kind == AtomicKind::Exchange || ordering == Ordering::Acquire ||
               ordering == Ordering::AcqRel;
  Ptx ptx(builder, (reads ? "atom" : "red") + kOrderings[static_cast<unsigned>(ordering)] +
                       kScopes[static_cast<unsigned>(op.getScope())] + ".global." + operation);
  if (reads)
    ptx.results(Scalars(registers.size(), llvm::Constant::getNullValue(registers[0]->getType())));
  Scalars old;
  for (Value *word : ptx.address(pointer).inputs(registers).emit(predicate))
    old.append(unpack(builder, word, element));
  old.resize(values.size(), llvm::Constant::getNullValue(element));
  return old;
}

/// NVPTX does not carry an `atomicrmw`'s ordering into every expansion, so fences give it.
Value *NvidiaScalarIsa::readModifyWrite(llvm::AtomicRMWInst::BinOp operation, Value *pointer,
                                        Value *value, AtomicOrdering ordering, tile::Scope scope) {
  llvm::SyncScope::ID id = syncScope(scope);
  if (llvm::isReleaseOrStronger(ordering))
    builder.CreateFence(AtomicOrdering::AcquireRelease, id);
  Value *old = builder.CreateAtomicRMW(operation, pointer, value, llvm::MaybeAlign(),
                                       AtomicOrdering::Monotonic, id);
  if (llvm::isAcquireOrStronger(ordering))
    builder.CreateFence(AtomicOrdering::AcquireRelease, id);
  return old;
}

/// This is `%globaltimer`.
Value *NvidiaScalarIsa::readClock() {
  return builder.CreateIntrinsic(intrinsic::readsteadycounter, {});
}

std::optional<unsigned> NvidiaScalarIsa::registerBits(llvm::StringRef constraint, unsigned) const {
  return llvm::StringSwitch<std::optional<unsigned>>(constraint)
      .Case("b", 1)
      .Cases({"c", "h"}, 16)
      .Cases({"r", "f"}, 32)
      .Cases({"l", "d"}, 64)
      .Default(std::nullopt);
}

} // namespace nereid::codegen
