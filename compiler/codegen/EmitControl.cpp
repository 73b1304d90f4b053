// Structured control flow. Conditions and bounds are scalars, so all threads go the same way.
#include "compiler/codegen/Emitter.h"
#include "compiler/codegen/scalar/Packing.h"

namespace nereid::codegen {
namespace {

/// The phis of a block. Narrow elements travel packed into words, as loads and products have them.
class Merge {
public:
  Merge(Emitter &emitter, llvm::BasicBlock *block, mlir::TypeRange types)
      : emitter(emitter), block(block), types(types.begin(), types.end()) {}

  /// Makes the current block a predecessor. The caller then adds the branch.
  void receive(llvm::ArrayRef<Scalars> values) {
    Builder &builder = emitter.builder;
    phis.resize(types.size());
    for (auto [type, elements, merged] : llvm::zip(types, values, phis)) {
      Scalars words = isPacked(type) ? packWords(builder, elements) : elements;
      for (auto [index, word] : llvm::enumerate(words)) {
        if (index == merged.size())
          merged.push_back(
              llvm::PHINode::Create(word->getType(), 2, "", block->getFirstNonPHIIt()));
        llvm::cast<llvm::PHINode>(merged[index])->addIncoming(word, builder.GetInsertBlock());
      }
    }
  }

  /// Continues in the block, with the phis standing for `values`.
  void enter(mlir::ValueRange values) {
    Builder &builder = emitter.builder;
    block->moveAfter(builder.GetInsertBlock());
    builder.SetInsertPoint(block);
    for (auto [value, type, merged] : llvm::zip(values, types, phis))
      emitter.set(value, isPacked(type) ? unpackWords(builder, merged,
                                                      registerType(type, builder.getContext()),
                                                      emitter.layoutOf(type).registers())
                                        : merged);
  }

private:
  bool isPacked(mlir::Type type) const {
    return !mlir::getElementTypeOrSelf(type).isInteger(1) &&
           tile::elementBytes(type) < sizeof(uint32_t) && emitter.layoutOf(type).registers() > 1;
  }

  Emitter &emitter;
  llvm::BasicBlock *block;
  llvm::SmallVector<mlir::Type> types;
  Bundle phis;
};

Bundle getAll(const Emitter &emitter, mlir::ValueRange values) {
  return llvm::map_to_vector<2>(values, [&](mlir::Value value) { return emitter.get(value); });
}

} // namespace

void emitOp(Emitter &emitter, mlir::scf::ForOp op) {
  Builder &builder = emitter.builder;
  llvm::Value *start = emitter.scalar(op.getLowerBound());
  llvm::Value *end = emitter.scalar(op.getUpperBound());
  llvm::Value *step = emitter.scalar(op.getStep());
  llvm::BasicBlock *bodyBlock = emitter.newBlock(), *exitBlock = emitter.newBlock();
  Merge body(emitter, bodyBlock, op.getBody()->getArgumentTypes());
  Merge exit(emitter, exitBlock, op.getResultTypes());
  auto branch = [&](llvm::Value *counter, llvm::Value *continues, Bundle carried) {
    exit.receive(carried);
    carried.insert(carried.begin(), Scalars{counter});
    body.receive(carried);
    return builder.CreateCondBr(continues, bodyBlock, exitBlock);
  };

  branch(start, builder.CreateICmpSLT(start, end), getAll(emitter, op.getInitArgs()));
  body.enter(op.getBody()->getArguments());
  Bundle carried = emitter.emitBlock(*op.getBody());
  // The distance to the end is compared, since the counter may overflow on its last step.
  llvm::Value *counter = emitter.scalar(op.getInductionVar());
  branch(builder.CreateAdd(counter, step),
         builder.CreateICmpUGT(builder.CreateSub(end, counter), step), carried);
  exit.enter(op.getResults());
}

void emitOp(Emitter &emitter, mlir::scf::IfOp op) {
  Builder &builder = emitter.builder;
  std::array<llvm::BasicBlock *, 2> arms = {emitter.newBlock(), emitter.newBlock()};
  llvm::BasicBlock *exitBlock = emitter.newBlock();
  Merge exit(emitter, exitBlock, op.getResultTypes());
  builder.CreateCondBr(emitter.scalar(op.getCondition()), arms[0], arms[1]);
  for (auto [arm, region] : llvm::zip(arms, op->getRegions())) {
    arm->moveAfter(builder.GetInsertBlock());
    builder.SetInsertPoint(arm);
    exit.receive(region.empty() ? Bundle() : emitter.emitBlock(region.front()));
    builder.CreateBr(exitBlock);
  }
  exit.enter(op.getResults());
}

void emitOp(Emitter &emitter, mlir::scf::WhileOp op) {
  Builder &builder = emitter.builder;
  llvm::BasicBlock *headBlock = emitter.newBlock(), *bodyBlock = emitter.newBlock();
  llvm::BasicBlock *exitBlock = emitter.newBlock();
  Merge head(emitter, headBlock, op.getBeforeBody()->getArgumentTypes());
  head.receive(getAll(emitter, op.getInits()));
  builder.CreateBr(headBlock);

  head.enter(op.getBeforeArguments());
  Bundle passed = emitter.emitBlock(*op.getBeforeBody());
  builder.CreateCondBr(passed[0][0], bodyBlock, exitBlock);
  for (auto [argument, result, elements] :
       llvm::zip(op.getAfterArguments(), op.getResults(), llvm::drop_begin(passed))) {
    emitter.set(argument, elements);
    emitter.set(result, elements);
  }

  builder.SetInsertPoint(bodyBlock);
  head.receive(emitter.emitBlock(*op.getAfterBody()));
  builder.CreateBr(headBlock);
  exitBlock->moveAfter(builder.GetInsertBlock());
  builder.SetInsertPoint(exitBlock);
}

} // namespace nereid::codegen
