// Structured control flow. Conditions and bounds are scalars, so all threads go the same way,
// except within a survey.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Survey.h"
#include "compiler/codegen/Emitter.h"
#include "compiler/codegen/scalar/Packing.h"

namespace nereid::codegen {
namespace {

/// The numbers of a tile's registers, so ordered that elements which came from one word are
/// neighbours. That is the natural order unless the tile was loaded along another dimension.
llvm::SmallVector<unsigned> wordOrder(const Scalars &elements) {
  BitList bits;
  auto *first = llvm::dyn_cast<llvm::ExtractElementInst>(elements[0]);
  for (unsigned place : {1, 2}) {
    for (int32_t bit = 0; first && 1U << bit < elements.size(); ++bit) {
      auto *other = llvm::dyn_cast<llvm::ExtractElementInst>(elements[1U << bit]);
      if (other && other->getVectorOperand() == first->getVectorOperand() &&
          llvm::cast<llvm::ConstantInt>(other->getIndexOperand())->equalsInt(place))
        bits.push_back(bit);
    }
  }
  llvm::append_range(bits, bitsOf((elements.size() - 1) & ~maskOf(bits)));
  return llvm::map_to_vector(llvm::seq<unsigned>(elements.size()),
                             [&](unsigned number) { return spreadBits(number, bits); });
}

/// The phis of a block. Narrow elements travel packed into words, as loads and products have them.
class Merge {
public:
  Merge(Emitter &emitter, llvm::BasicBlock *block, mlir::TypeRange types)
      : emitter(emitter), block(block), types(types.begin(), types.end()), phis(types.size()),
        orders(types.size()) {}

  /// Packing a value that is still on its way from memory would wait for it, so one that is loaded
  /// an element at a time stays as it is. `values` are the last of the block's.
  void keepNarrowLoads(mlir::ValueRange values) {
    for (auto [index, value] : llvm::enumerate(values))
      if (auto load = value.getDefiningOp<tile::LoadOp>(); load && tile::isTile(value))
        if ((tile::elementBytes(value.getType())
             << Contiguity::of(load).vectorIn(Layout::of(value.getType())).size()) <
            sizeof(uint32_t))
          types[types.size() - values.size() + index] = mlir::getElementTypeOrSelf(value);
  }

  /// Makes the current block a predecessor. The caller then adds the branch.
  void receive(llvm::ArrayRef<Scalars> values) {
    Builder &builder = emitter.builder;
    for (auto [type, elements, merged, order] : llvm::zip(types, values, phis, orders)) {
      Scalars words = elements;
      if (isPacked(type)) {
        if (order.empty())
          order = wordOrder(elements);
        words =
            packWords(builder, llvm::map_to_vector(order, [&](unsigned i) { return words[i]; }));
      }
      for (auto [index, word] : llvm::enumerate(words)) {
        if (index == merged.size())
          merged.push_back(
              llvm::PHINode::Create(word->getType(), 2, "", block->getFirstNonPHIIt()));
        auto *phi = llvm::cast<llvm::PHINode>(merged[index]);
        if (isOpen)
          phi->removeIncomingValue(1, /*DeletePHIIfEmpty=*/false);
        phi->addIncoming(word, builder.GetInsertBlock());
      }
    }
  }

  /// Continues in the block, with the phis standing for `values`.
  void enter(mlir::ValueRange values) {
    Builder &builder = emitter.builder;
    block->moveAfter(builder.GetInsertBlock());
    builder.SetInsertPoint(block);
    for (auto [value, type, merged, order] : llvm::zip(values, types, phis, orders)) {
      Scalars elements = merged;
      if (isPacked(type)) {
        elements.resize(order.size());
        for (auto [i, element] :
             llvm::zip(order, unpackWords(builder, merged, registerType(type, builder.getContext()),
                                          order.size())))
          elements[i] = element;
      }
      emitter.set(value, elements);
    }
  }

  /// The same for the head of a loop. Until the back edge is received, each phi has an unknown
  /// value in its place; otherwise the builder would fold the phi as if it kept its first value.
  void enterLoop(mlir::ValueRange values) {
    isOpen = true;
    llvm::SmallDenseMap<llvm::Type *, llvm::Value *> unknowns;
    for (const Scalars &merged : phis) {
      for (llvm::Value *phi : merged) {
        llvm::Value *&unknown = unknowns[phi->getType()];
        if (!unknown)
          unknown = new llvm::FreezeInst(llvm::PoisonValue::get(phi->getType()), "", block);
        llvm::cast<llvm::PHINode>(phi)->addIncoming(unknown, &block->getParent()->getEntryBlock());
      }
    }
    enter(values);
  }

private:
  bool isPacked(mlir::Type type) const {
    return !llvm::isa<wave::TokenType>(type) && !mlir::getElementTypeOrSelf(type).isInteger(1) &&
           tile::elementBytes(type) < sizeof(uint32_t) && emitter.layoutOf(type).registers() > 1;
  }

  Emitter &emitter;
  llvm::BasicBlock *block;
  llvm::SmallVector<mlir::Type> types;
  Bundle phis;
  llvm::SmallVector<llvm::SmallVector<unsigned>> orders;
  bool isOpen = false;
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
  unsigned lanes = emitter.target.waveSize;
  bool byLanes = emitter.role.threads >= lanes && isSurvey(op);
  if (byLanes) {
    llvm::Value *lane = builder.CreateAnd(emitter.threadId(), lanes - 1);
    start = builder.CreateAdd(start, builder.CreateZExt(lane, start->getType()));
    step = llvm::ConstantInt::get(start->getType(), lanes);
  }
  llvm::BasicBlock *bodyBlock = emitter.newBlock(), *exitBlock = emitter.newBlock();
  Merge body(emitter, bodyBlock, op.getBody()->getArgumentTypes());
  Merge exit(emitter, exitBlock, op.getResultTypes());
  body.keepNarrowLoads(op.getYieldedValues());
  exit.keepNarrowLoads(op.getYieldedValues());
  auto branch = [&](llvm::Value *counter, llvm::Value *continues, Bundle carried) {
    exit.receive(carried);
    carried.insert(carried.begin(), Scalars{counter});
    body.receive(carried);
    return builder.CreateCondBr(continues, bodyBlock, exitBlock);
  };

  branch(start, builder.CreateICmpSLT(start, end), getAll(emitter, op.getInitArgs()));
  body.enterLoop(op.getBody()->getArguments());
  Bundle carried = emitter.emitBlock(*op.getBody());
  // The distance to the end is compared, since the counter may overflow on its last step.
  llvm::Value *counter = emitter.scalar(op.getInductionVar());
  branch(builder.CreateAdd(counter, step),
         builder.CreateICmpUGT(builder.CreateSub(end, counter), step), carried);
  exit.enter(op.getResults());
  if (!byLanes)
    return;
  llvm::Value *answers = emitter.scalar(op.getResult(0));
  for (unsigned mask = 1; mask < lanes; mask *= 2)
    answers = builder.CreateOr(answers, emitter.isa->shuffleXor(answers, mask));
  emitter.set(op.getResult(0), {emitter.isa->uniform(answers)});
}

/// An attempt is a pure branch whose first result says whether it succeeded, and is false on its
/// first side. A second branch tests that, and on success only passes the other results on. This
/// gives that second branch.
static mlir::scf::IfOp testOfAttempt(mlir::scf::IfOp op) {
  if (op.getNumResults() == 0 || !op.getResult(0).hasOneUse() ||
      constantValue(op.thenYield().getOperand(0)) != 0)
    return nullptr;
  auto test = mlir::dyn_cast<mlir::scf::IfOp>(*op.getResult(0).user_begin());
  auto isOnSuccess = [&](mlir::Operation *user) {
    return user == test || user == test.thenYield();
  };
  return test && test->getBlock() == op->getBlock() && test.elseBlock() &&
                 llvm::hasSingleElement(*test.thenBlock()) &&
                 llvm::all_of(op->getUsers(), isOnSuccess) && mlir::isMemoryEffectFree(op)
             ? test
             : nullptr;
}

/// LLVM threads no jumps on a GPU, and would merge the attempt's results twice.
static void emitAttempt(Emitter &emitter, mlir::scf::IfOp attempt, mlir::scf::IfOp test) {
  Builder &builder = emitter.builder;
  llvm::BasicBlock *trial = emitter.newBlock(), *failure = emitter.newBlock();
  llvm::BasicBlock *exitBlock = emitter.newBlock();
  Merge exit(emitter, exitBlock, test.getResultTypes());
  builder.CreateCondBr(emitter.scalar(attempt.getCondition()), failure, trial);

  trial->moveAfter(builder.GetInsertBlock());
  builder.SetInsertPoint(trial);
  for (auto [result, elements] :
       llvm::zip(attempt.getResults(), emitter.emitBlock(*attempt.elseBlock())))
    emitter.set(result, elements);
  exit.receive(emitter.emitBlock(*test.thenBlock()));
  builder.CreateCondBr(emitter.scalar(test.getCondition()), exitBlock, failure);

  failure->moveAfter(builder.GetInsertBlock());
  builder.SetInsertPoint(failure);
  exit.receive(emitter.emitBlock(*test.elseBlock()));
  builder.CreateBr(exitBlock);
  exit.enter(test.getResults());
}

void emitOp(Emitter &emitter, mlir::scf::IfOp op) {
  if (testOfAttempt(op))
    return;
  if (auto attempt = op.getCondition().getDefiningOp<mlir::scf::IfOp>();
      attempt && testOfAttempt(attempt) == op)
    return emitAttempt(emitter, attempt, op);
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

  head.enterLoop(op.getBeforeArguments());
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
