// `device_print` and `device_assert`. Their texts stay on the host, and the code holds only
// numbers.
#include "compiler/codegen/Emitter.h"
#include "compiler/codegen/scalar/Effects.h"
#include "compiler/codegen/scalar/Predication.h"

#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Support/FormatVariadic.h>

namespace nereid::codegen {
namespace {

ScalarType scalarTypeOf(mlir::Type type, bool isUnsigned) {
  using enum ScalarType;
  return llvm::TypeSwitch<mlir::Type, ScalarType>(mlir::getElementTypeOrSelf(type))
      .Case([&](mlir::IntegerType integer) {
        constexpr ScalarType kIntegers[2][4] = {{I8, I16, I32, I64}, {U8, U16, U32, U64}};
        return integer.getWidth() == 1
                   ? Bool
                   : kIntegers[isUnsigned ? 1 : 0][llvm::Log2_32(integer.getWidth() / 8)];
      })
      .Case([](mlir::Float16Type) { return F16; })
      .Case([](mlir::BFloat16Type) { return BF16; })
      .Case([](mlir::Float32Type) { return F32; })
      .Case([](mlir::Float64Type) { return F64; })
      .Case([](mlir::Float8E4M3FNType) { return F8E4M3; })
      .Case([](mlir::Float8E5M2Type) { return F8E5M2; })
      .Case([](mlir::Float8E4M3FNUZType) { return F8E4M3FNUZ; })
      .Case([](mlir::Float8E5M2FNUZType) { return F8E5M2FNUZ; })
      .Default(U64);
}

void emitMessage(Emitter &emitter, mlir::Operation *op, DeviceMessage message, mlir::Value value) {
  Builder &builder = emitter.builder;
  if (mlir::FileLineColLoc place = sourceLocation(op->getLoc()))
    message.location = llvm::formatv("{0}:{1}:{2}", place.getFilename().strref(), place.getLine(),
                                     place.getColumn());
  mlir::Type type = value ? value.getType() : mlir::NoneType::get(op->getContext());
  llvm::append_range(message.shape, tile::shapeOf(type));
  LogEntry entry{static_cast<unsigned>(emitter.messages.size()), message.isAssertion};
  emitter.messages.push_back(std::move(message));
  for (unsigned axis = 0; axis < entry.program.size(); ++axis)
    entry.program[axis] = emitter.isa->blockId(axis);

  Layout layout = emitter.layoutOf(type);
  llvm::Value *own = emitter.combineThreadBits(layout.threads());
  llvm::Value *isOwner = emitter.isOwner(layout);
  for (auto [number, element] : llvm::enumerate(value ? emitter.get(value) : Scalars{nullptr})) {
    entry.element = builder.CreateOr(own, depositBits(number, layout.registerMask()));
    entry.value = entry.isAssertion ? nullptr : element;
    emitLog(builder, emitter.log, entry,
            emitter.both(isOwner, entry.isAssertion ? builder.CreateNot(element) : nullptr));
  }
}

} // namespace

void emitOp(Emitter &emitter, tile::PrintOp op) {
  DeviceMessage message{.hexadecimal = op.getHexadecimal(), .text = op.getText().str()};
  if (op.getValue()) {
    message.hasValue = true;
    message.type = scalarTypeOf(op.getValue().getType(), op.getIsUnsigned());
  }
  emitMessage(emitter, op, std::move(message), op.getValue());
}

void emitOp(Emitter &emitter, tile::AssertOp op) {
  emitMessage(emitter, op, {.isAssertion = true, .text = op.getText().str()}, op.getCondition());
}

/// The log says whether to trap, so the same code serves a host that waits and one that does not.
void emitOp(Emitter &emitter, wave::StopOp) {
  Builder &builder = emitter.builder;
  llvm::Value *traps = builder.CreateLoad(
      builder.getInt32Ty(), emitter.offsetBy(emitter.log, offsetof(DeviceLogHeader, traps)));
  emitWhere(builder, builder.CreateIsNotNull(traps), nullptr, [&] {
    // The host is to find the failure in the log afterwards.
    builder.CreateFence(llvm::AtomicOrdering::AcquireRelease);
    builder.CreateIntrinsic(llvm::Intrinsic::trap, {});
    return nullptr;
  });
  builder.CreateRetVoid();
  builder.SetInsertPoint(emitter.newBlock());
}

void emitOp(Emitter &emitter, wave::FailureFlagOp op) {
  emitter.set(op, {emitter.offsetBy(emitter.log, offsetof(DeviceLogHeader, failedAssertion))});
}

} // namespace nereid::codegen
