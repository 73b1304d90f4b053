#include "compiler/codegen/scalar/Effects.h"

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

llvm::AtomicRMWInst::BinOp toLlvm(AtomicKind kind) {
  using Op = llvm::AtomicRMWInst;
  // In the order of `AtomicKind`.
  constexpr Op::BinOp kOperations[] = {Op::Add, Op::FAdd, Op::And,  Op::Or,   Op::Xor,  Op::Max,
                                       Op::Min, Op::UMax, Op::UMin, Op::FMax, Op::FMin, Op::Xchg};
  return kOperations[static_cast<unsigned>(kind)];
}

AtomicOrdering toLlvm(Ordering ordering) {
  constexpr AtomicOrdering kOrderings[] = {AtomicOrdering::Monotonic, AtomicOrdering::Acquire,
                                           AtomicOrdering::Release, AtomicOrdering::AcquireRelease};
  return kOrderings[static_cast<unsigned>(ordering)];
}

unsigned bitsOf(Type *type) { return std::max<unsigned>(8, type->getPrimitiveSizeInBits()); }

Value *both(Builder &builder, Value *predicate, Value *condition) {
  return predicate ? builder.CreateAnd(predicate, condition) : condition;
}

class Atomic {
public:
  Atomic(ScalarIsa &isa, tile::AtomicOp op, Value *pointer)
      : isa(isa), builder(isa.builder), op(op), pointer(pointer) {}

  Scalars emit(AtomicKind kind, ArrayRef<Value *> values, Value *predicate);

private:
  Value *floatExtremum(bool isMax, Value *value, Value *predicate);
  Value *loadOrStore(bool isLoad, Value *value, Value *predicate);
  Scalars inLlvm(AtomicKind kind, ArrayRef<Value *> values, Value *predicate);

  ScalarIsa &isa;
  Builder &builder;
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

Value *Atomic::loadOrStore(bool isLoad, Value *value, Value *predicate) {
  Type *type = builder.getIntNTy(bitsOf(value->getType()));
  Value *zero = llvm::Constant::getNullValue(type);
  llvm::Align alignment(type->getIntegerBitWidth() / 8);
  Value *found = emitWhere(builder, predicate, zero, [&]() -> Value * {
    if (!isLoad) {
      builder.CreateAlignedStore(pack(builder, value, type), pointer, alignment)
          ->setAtomic(toLlvm(op.getOrdering()), isa.syncScope(op.getScope()));
      return zero;
    }
    llvm::LoadInst *load = builder.CreateAlignedLoad(type, pointer, alignment);
    load->setAtomic(toLlvm(op.getOrdering()), isa.syncScope(op.getScope()));
    return load;
  });
  return unpack(builder, found, value->getType())[0];
}

Scalars Atomic::inLlvm(AtomicKind kind, ArrayRef<Value *> values, Value *predicate) {
  Type *element = values[0]->getType();
  Type *type = kind == AtomicKind::FAdd ? element : builder.getIntNTy(bitsOf(element));
  if (values.size() > 1)
    type = llvm::FixedVectorType::get(element, values.size());
  Value *value = pack(builder, values, type);
  Value *old = emitWhere(builder, predicate, llvm::Constant::getNullValue(type), [&] {
    return isa.readModifyWrite(toLlvm(kind), pointer, value, toLlvm(op.getOrdering()),
                               op.getScope());
  });
  return unpack(builder, old, element);
}

Scalars Atomic::emit(AtomicKind kind, ArrayRef<Value *> values, Value *predicate) {
  if (kind == AtomicKind::Load || kind == AtomicKind::Store)
    return {loadOrStore(kind == AtomicKind::Load, values[0], predicate)};
  if (kind == AtomicKind::FMax || kind == AtomicKind::FMin)
    return {floatExtremum(kind == AtomicKind::FMax, values[0], predicate)};
  if (std::optional<Scalars> old = isa.predicatedAtomic(op, kind, pointer, values, predicate))
    return *old;
  return inLlvm(kind, values, predicate);
}

} // namespace

unsigned atomicWidth(const Target &target, tile::AtomicOp op) {
  unsigned bytes = tile::elementBytes(op.getType());
  if (op.getKind() != AtomicKind::FAdd || bytes > 4)
    return 1;
  return (target.has(VectorAtomics) ? 16 : 4) / bytes;
}

Scalars emitAtomic(ScalarIsa &isa, tile::AtomicOp op, Value *pointer, ArrayRef<Value *> values,
                   Value *predicate) {
  return Atomic(isa, op, pointer).emit(op.getKind(), values, predicate);
}

Value *emitCompareSwap(ScalarIsa &isa, tile::CompareSwapOp op, Value *pointer, Value *expected,
                       Value *value, Value *predicate) {
  Builder &builder = isa.builder;
  Type *bits = builder.getIntNTy(bitsOf(value->getType()));
  Value *oldBits = pack(builder, expected, bits);
  Value *newBits = pack(builder, value, bits);
  AtomicOrdering ordering = toLlvm(op.getOrdering());
  Value *found = emitWhere(builder, predicate, llvm::Constant::getNullValue(bits), [&] {
    Value *pair =
        builder.CreateAtomicCmpXchg(pointer, oldBits, newBits, llvm::MaybeAlign(), ordering,
                                    llvm::AtomicCmpXchgInst::getStrongestFailureOrdering(ordering),
                                    isa.syncScope(op.getScope()));
    return builder.CreateExtractValue(pair, 0);
  });
  return unpack(builder, found, value->getType())[0];
}

void emitLog(Builder &builder, Value *log, const LogEntry &entry, Value *predicate) {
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
