#include "compiler/codegen/scalar/Effects.h"

#include "compiler/codegen/nvidia/Ptx.h"
#include "compiler/codegen/scalar/Packing.h"
#include "compiler/codegen/scalar/Predication.h"
#include "runtime/KernelImage.h"

namespace nereid::codegen {
namespace {

using llvm::ArrayRef;
using llvm::AtomicOrdering;
using llvm::Type;
using llvm::Value;
using tile::AtomicKind;
using tile::Ordering;
using tile::Scope;

struct Spelling {
  llvm::AtomicRMWInst::BinOp llvm;
  llvm::StringLiteral ptx; ///< Up to the width.
};

Spelling spell(AtomicKind kind) {
  using Op = llvm::AtomicRMWInst;
  // In the order of `AtomicKind`.
  constexpr Spelling kSpellings[] = {{Op::Add, "add.u"}, {Op::FAdd, "add.f"}, {Op::And, "and.b"},
                                     {Op::Or, "or.b"},   {Op::Xor, "xor.b"},  {Op::Max, "max.s"},
                                     {Op::Min, "min.s"}, {Op::UMax, "max.u"}, {Op::UMin, "min.u"},
                                     {Op::FMax, ""},     {Op::FMin, ""},      {Op::Xchg, "exch.b"}};
  return kSpellings[static_cast<unsigned>(kind)];
}

AtomicOrdering toLlvm(Ordering ordering) {
  constexpr AtomicOrdering kOrderings[] = {AtomicOrdering::Monotonic, AtomicOrdering::Acquire,
                                           AtomicOrdering::Release, AtomicOrdering::AcquireRelease};
  return kOrderings[static_cast<unsigned>(ordering)];
}

llvm::SyncScope::ID toLlvm(Builder &builder, const Target &target, Scope scope) {
  if (scope == Scope::System)
    return llvm::SyncScope::System;
  if (scope == Scope::Device)
    return builder.getContext().getOrInsertSyncScopeID(target.isNvidia() ? "device" : "agent");
  return builder.getContext().getOrInsertSyncScopeID(target.isNvidia() ? "block" : "workgroup");
}

unsigned bitsOf(Type *type) { return std::max<unsigned>(8, type->getPrimitiveSizeInBits()); }

Value *both(Builder &builder, Value *predicate, Value *condition) {
  return predicate ? builder.CreateAnd(predicate, condition) : condition;
}

class Atomic {
public:
  Atomic(Builder &builder, const Target &target, tile::AtomicOp op, Value *pointer)
      : builder(builder), target(target), op(op), pointer(pointer) {}

  Scalars emit(AtomicKind kind, ArrayRef<Value *> values, Value *predicate);

private:
  Value *floatExtremum(bool isMax, Value *value, Value *predicate);
  Scalars inPtx(AtomicKind kind, ArrayRef<Value *> values, Value *predicate);
  Scalars inLlvm(AtomicKind kind, ArrayRef<Value *> values, Value *predicate);
  Value *readModifyWrite(AtomicKind kind, Value *value);

  Builder &builder;
  const Target &target;
  tile::AtomicOp op;
  Value *pointer;
};

/// Floats with a clear sign bit order as signed integers do, and the others in the reverse of the
/// unsigned order. So integer atomics serve, with no compare-and-swap loop.
Value *Atomic::floatExtremum(bool isMax, Value *value, Value *predicate) {
  Value *bits = builder.CreateBitCast(value, builder.getIntNTy(bitsOf(value->getType())));
  Value *isNegative = builder.CreateIsNeg(bits);
  Value *ifPositive = emit(isMax ? AtomicKind::Max : AtomicKind::Min, bits,
                           both(builder, predicate, builder.CreateNot(isNegative)))[0];
  Value *ifNegative = emit(isMax ? AtomicKind::UMin : AtomicKind::UMax, bits,
                           both(builder, predicate, isNegative))[0];
  return builder.CreateBitCast(builder.CreateOr(ifPositive, ifNegative), value->getType());
}

Scalars Atomic::inPtx(AtomicKind kind, ArrayRef<Value *> values, Value *predicate) {
  Type *element = values[0]->getType();
  unsigned bits = bitsOf(element);
  bool isPacked = bits == 16 && values.size() > 1;
  Scalars registers = isPacked ? packWords(builder, values) : Scalars(values);
  if (!isPacked)
    for (Value *&value : registers)
      value = builder.CreateBitCast(value, builder.getIntNTy(bits));

  std::string vector = registers.size() > 1 ? "v" + std::to_string(registers.size()) + "." : "";
  std::string operation = spell(kind).ptx.str() + std::to_string(bits);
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

Value *Atomic::readModifyWrite(AtomicKind kind, Value *value) {
  llvm::SyncScope::ID scope = toLlvm(builder, target, op.getScope());
  AtomicOrdering ordering = toLlvm(op.getOrdering());
  // NVPTX does not carry an `atomicrmw`'s ordering into every expansion.
  bool fences = target.isNvidia();
  if (fences && llvm::isReleaseOrStronger(ordering))
    builder.CreateFence(AtomicOrdering::AcquireRelease, scope);
  llvm::AtomicRMWInst *atomic =
      builder.CreateAtomicRMW(spell(kind).llvm, pointer, value, llvm::MaybeAlign(),
                              fences ? AtomicOrdering::Monotonic : ordering, scope);
  if (fences && llvm::isAcquireOrStronger(ordering))
    builder.CreateFence(AtomicOrdering::AcquireRelease, scope);
  // A pointer may be into pinned host memory, where some chips' atomics are lost. With no promise
  // about the memory, LLVM emits a loop on just those.
  if (!target.isNvidia() && op.getScope() != Scope::System)
    atomic->setMetadata("amdgpu.ignore.denormal.mode", llvm::MDNode::get(builder.getContext(), {}));
  return atomic;
}

Scalars Atomic::inLlvm(AtomicKind kind, ArrayRef<Value *> values, Value *predicate) {
  Type *element = values[0]->getType();
  Type *type = kind == AtomicKind::FAdd ? element : builder.getIntNTy(bitsOf(element));
  if (values.size() > 1)
    type = llvm::FixedVectorType::get(element, values.size());
  Value *value = pack(builder, values, type);
  Value *old = emitWhere(builder, predicate, llvm::Constant::getNullValue(type),
                         [&] { return readModifyWrite(kind, value); });
  return unpack(builder, old, element);
}

Scalars Atomic::emit(AtomicKind kind, ArrayRef<Value *> values, Value *predicate) {
  if (kind == AtomicKind::FMax || kind == AtomicKind::FMin)
    return {floatExtremum(kind == AtomicKind::FMax, values[0], predicate)};
  Type *element = values[0]->getType();
  bool hasInstruction =
      bitsOf(element) >= 32 ||
      (kind == AtomicKind::FAdd && (element->isHalfTy() || target.has(Bf16Arithmetic)));
  return target.isNvidia() && hasInstruction ? inPtx(kind, values, predicate)
                                             : inLlvm(kind, values, predicate);
}

} // namespace

unsigned atomicWidth(const Target &target, tile::AtomicOp op) {
  unsigned bytes = tile::elementBytes(op.getType());
  if (op.getKind() != AtomicKind::FAdd || bytes > 4)
    return 1;
  return (target.has(VectorAtomics) ? 16 : 4) / bytes;
}

Scalars emitAtomic(Builder &builder, const Target &target, tile::AtomicOp op, Value *pointer,
                   ArrayRef<Value *> values, Value *predicate) {
  return Atomic(builder, target, op, pointer).emit(op.getKind(), values, predicate);
}

Value *emitCompareSwap(Builder &builder, const Target &target, tile::CompareSwapOp op,
                       Value *pointer, Value *expected, Value *value, Value *predicate) {
  Type *bits = builder.getIntNTy(bitsOf(value->getType()));
  Value *oldBits = pack(builder, expected, bits);
  Value *newBits = pack(builder, value, bits);
  AtomicOrdering ordering = toLlvm(op.getOrdering());
  Value *found = emitWhere(builder, predicate, llvm::Constant::getNullValue(bits), [&] {
    Value *pair =
        builder.CreateAtomicCmpXchg(pointer, oldBits, newBits, llvm::MaybeAlign(), ordering,
                                    llvm::AtomicCmpXchgInst::getStrongestFailureOrdering(ordering),
                                    toLlvm(builder, target, op.getScope()));
    return builder.CreateExtractValue(pair, 0);
  });
  return unpack(builder, found, value->getType())[0];
}

void emitLog(Builder &builder, const Target &target, Value *log, const LogEntry &entry,
             Value *predicate) {
  auto field = [&](Value *base, size_t offset) {
    return builder.CreatePtrAdd(base, builder.getInt64(offset));
  };
  auto writeRecord = [&](Value *place) {
    Value *start = builder.CreateMul(builder.CreateZExt(place, builder.getInt64Ty()),
                                     builder.getInt64(sizeof(DeviceLogRecord)));
    Value *record = builder.CreatePtrAdd(field(log, sizeof(DeviceLogHeader)), start);
    builder.CreateStore(builder.getInt32(entry.message),
                        field(record, offsetof(DeviceLogRecord, message)));
    for (auto [axis, id] : llvm::enumerate(entry.program))
      builder.CreateStore(
          id, field(record, offsetof(DeviceLogRecord, program) + axis * sizeof(uint32_t)));
    builder.CreateStore(entry.element ? entry.element : builder.getInt32(0),
                        field(record, offsetof(DeviceLogRecord, element)));
    Value *bits = builder.getInt64(0);
    if (Value *value = entry.value) {
      unsigned width = value->getType()->isPointerTy() ? 64 : bitsOf(value->getType());
      bits = builder.CreateZExt(pack(builder, value, builder.getIntNTy(width)), bits->getType());
    }
    builder.CreateStore(bits, field(record, offsetof(DeviceLogRecord, bits)));
    return nullptr;
  };

  emitWhere(builder, predicate, nullptr, [&] {
    // Every failing lane writes it, so it is atomic, if only to be no race.
    if (entry.isAssertion)
      builder
          .CreateStore(builder.getInt32(entry.message + 1),
                       field(log, offsetof(DeviceLogHeader, failedAssertion)))
          ->setAtomic(AtomicOrdering::Monotonic);
    Value *place = builder.CreateAtomicRMW(
        llvm::AtomicRMWInst::Add, field(log, offsetof(DeviceLogHeader, count)), builder.getInt32(1),
        llvm::MaybeAlign(), AtomicOrdering::Monotonic);
    Value *capacity =
        builder.CreateLoad(builder.getInt32Ty(), field(log, offsetof(DeviceLogHeader, capacity)));
    return emitWhere(builder, builder.CreateICmpULT(place, capacity), nullptr,
                     [&] { return writeRecord(place); });
  });
}

} // namespace nereid::codegen
