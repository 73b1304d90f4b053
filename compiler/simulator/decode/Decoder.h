// Translates a kernel's LLVM IR to `Code`. Every vector and aggregate becomes its scalars.
#pragma once

#include "compiler/simulator/decode/ExactOffsets.h"
#include "compiler/simulator/lower/Call.h"

#include <llvm/IR/Instructions.h>
#include <llvm/IR/Operator.h>

#include <deque>

namespace llvm {
class Loop;
class LoopInfo;
} // namespace llvm

namespace nereid::simulator {

class Decoder {
public:
  Decoder(llvm::Function &kernel, Code &code);

  /// Gives the first thing that the simulator does not model.
  std::optional<Fault> run();

private:
  // Decoder.cpp: control flow, constants and source positions.
  void decodeParameters();
  void decodeLoop(const llvm::LoopInfo &loops, const llvm::Loop *loop);
  void decodeBlock(llvm::BasicBlock &block);
  void decodeTerminator(llvm::Instruction &terminator);
  void takeEdge(llvm::BasicBlock *from, llvm::BasicBlock *to);
  void locate(const llvm::Instruction &instruction);
  Rows decodeConstant(const llvm::Constant &constant);
  Word addressOf(const llvm::GlobalVariable &variable);
  const Rows &rowsOf(const llvm::Value *value);

  // Instructions.cpp: everything that computes or touches memory.
  /// An integer of more than 64 bits is a vector of words, which can only be moved.
  Value shapeOf(llvm::Type *type);
  size_t countRows(llvm::Type *type);
  Value valueOf(const llvm::Value *value);
  Rows poisonOf(llvm::Type *type);
  Rows decodeOperator(const llvm::Operator &op);
  Rows decodeElementwise(const llvm::Operator &op);
  Rows decodeElementAccess(const llvm::Operator &op);
  Rows decodeAddress(const llvm::GEPOperator &op);
  Rows decodeMemory(const llvm::Instruction &instruction);
  Access accessOf(const llvm::Value *pointer, const Value &shape, llvm::Align alignment);
  Rows decodeCall(const llvm::CallInst &instruction);
  Rows decodeAssembly(const llvm::InlineAsm &assembly, const Call &call);
  Rows unsupported(const llvm::Operator &op);

  llvm::Function &kernel;
  const llvm::DataLayout &layout;
  Code &code;
  Builder b;
  ExactOffsets exact;

  std::deque<Rows> storage;
  llvm::DenseMap<const llvm::Value *, const Rows *> rows;
  llvm::DenseMap<const llvm::Loop *, std::vector<llvm::BasicBlock *>> members;
  /// While a loop is being decoded, its header's label is that of its single back edge.
  llvm::DenseMap<const llvm::BasicBlock *, Builder::Label> labels;
  llvm::DenseSet<const llvm::BasicBlock *> passed;
  llvm::DenseMap<std::pair<const llvm::DILocation *, const llvm::Argument *>, uint32_t> sites;
  uint32_t staticSharedBytes = 0;
};

} // namespace nereid::simulator
