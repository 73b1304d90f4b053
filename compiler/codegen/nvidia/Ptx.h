// Builds one PTX instruction as inline assembly, for what LLVM has no intrinsic for.
#pragma once

#include "compiler/codegen/Isa.h"

namespace nereid::codegen {

/// Operands are written in the order of the calls, results first:
///
///     Ptx(builder, "ld.global.v2.b32").results(fill).address(pointer, 16).emit(predicate)
///
/// gives `@$3 ld.global.v2.b32 {$0,$1}, [$2+16];`. Every instruction is marked as having side
/// effects, so LLVM keeps their order.
class Ptx {
public:
  Ptx(Builder &builder, const llvm::Twine &opcode)
      : builder(builder), opcode(opcode.str()), text(this->opcode) {}

  /// One operand of `count` registers that are only written.
  Ptx &results(llvm::Type *type, unsigned count);
  /// One operand of registers that hold `initial` before the instruction.
  Ptx &results(llvm::ArrayRef<llvm::Value *> initial);
  /// Passes values through the instruction without naming them in it.
  Ptx &tie(llvm::ArrayRef<llvm::Value *> values);
  /// One operand. A constant integer becomes an immediate.
  Ptx &input(llvm::Value *value);
  /// One operand, in braces if it has several registers.
  Ptx &inputs(llvm::ArrayRef<llvm::Value *> values);
  Ptx &address(llvm::Value *pointer, uint32_t offset = 0);
  /// `[map, {x,y}]`
  Ptx &tensor(llvm::Value *map, llvm::ArrayRef<llvm::Value *> coordinates);
  Ptx &literal(const llvm::Twine &operand);
  /// Starts another instruction with the same opcode and results.
  Ptx &again();

  /// Says that the lanes of a wave run it together, so control flow may not split them.
  Ptx &convergent();
  /// Puts the instruction in a scope of its own, between two texts.
  Ptx &enclose(llvm::StringRef before, llvm::StringRef after);

  Scalars emit(llvm::Value *predicate = nullptr);

private:
  std::string name(llvm::Value *input);
  std::string names(llvm::ArrayRef<llvm::Value *> values);

  Builder &builder;
  std::string opcode;
  std::string text;
  std::string ending = ";";
  llvm::SmallVector<llvm::Type *, 4> resultTypes;
  Scalars arguments;
  Scalars tied;
  bool hasOperand = false;
  bool isConvergent = false;
  bool writesEarly = false; ///< Results are written before all inputs are read.
};

} // namespace nereid::codegen
