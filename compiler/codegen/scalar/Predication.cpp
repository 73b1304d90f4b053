#include "compiler/codegen/scalar/Predication.h"

namespace nereid::codegen {
namespace {

using llvm::Value;

Value *wholeAddress(Builder &builder, const GlobalAddress &address) {
  return builder.CreatePtrAdd(variablePart(builder, address), builder.getInt64(address.constant));
}

llvm::Align naturalAlignment(llvm::Type *type) {
  return llvm::Align(type->getPrimitiveSizeInBits() / 8);
}

void applyCacheHint(Builder &builder, llvm::Instruction *access, tile::CacheHint cache) {
  using enum tile::CacheHint;
  if (cache == EvictFirst || cache == Streaming ||
      (cache == BypassL1 && llvm::isa<llvm::LoadInst>(access)))
    access->setMetadata(llvm::LLVMContext::MD_nontemporal,
                        llvm::MDNode::get(builder.getContext(),
                                          llvm::ConstantAsMetadata::get(builder.getInt32(1))));
}

} // namespace

bool isAlways(Value *predicate) {
  auto *constant = llvm::dyn_cast_if_present<llvm::ConstantInt>(predicate);
  return !predicate || (constant && constant->isOne());
}

Value *emitWhere(Builder &builder, Value *predicate, Value *otherwise,
                 llvm::function_ref<Value *()> body) {
  if (isAlways(predicate))
    return body();
  if (llvm::isa<llvm::ConstantInt>(predicate))
    return otherwise;

  llvm::BasicBlock *before = builder.GetInsertBlock();
  llvm::Function *function = before->getParent();
  auto *after = llvm::BasicBlock::Create(builder.getContext(), "", function, before->getNextNode());
  auto *taken = llvm::BasicBlock::Create(builder.getContext(), "", function, after);
  after->splice(after->end(), before, builder.GetInsertPoint(), before->end());
  after->replaceSuccessorsPhiUsesWith(before, after);

  builder.SetInsertPoint(before);
  builder.CreateCondBr(predicate, taken, after);
  builder.SetInsertPoint(taken);
  Value *value = body();
  llvm::BasicBlock *last = builder.GetInsertBlock();
  builder.CreateBr(after);
  builder.SetInsertPoint(after, after->begin());
  if (!otherwise)
    return nullptr;
  llvm::PHINode *merged = builder.CreatePHI(otherwise->getType(), 2);
  merged->addIncoming(value, last);
  merged->addIncoming(otherwise, before);
  return merged;
}

Scalars emitCountdown(Builder &builder, const Scalars &values,
                      llvm::function_ref<void(Scalars &)> body) {
  // The builder would fold through a phi that lacks an edge, so the back end makes them of these.
  llvm::Function *function = builder.GetInsertBlock()->getParent();
  llvm::IRBuilder<> entry(&function->getEntryBlock(), function->getEntryBlock().begin());
  auto cells =
      llvm::map_to_vector(values, [&](Value *it) { return entry.CreateAlloca(it->getType()); });
  auto write = [&](const Scalars &all) {
    for (auto [value, cell] : llvm::zip(all, cells))
      builder.CreateStore(value, cell);
  };
  auto read = [&] {
    return llvm::map_to_vector<8>(cells, [&](llvm::AllocaInst *cell) -> Value * {
      return builder.CreateLoad(cell->getAllocatedType(), cell);
    });
  };
  write(values);
  emitWhere(builder, builder.CreateIsNotNull(read().back()), nullptr, [&]() -> Value * {
    llvm::BasicBlock *top = builder.GetInsertBlock();
    auto *done = llvm::BasicBlock::Create(builder.getContext(), "", function, top->getNextNode());
    Scalars next = read();
    body(next);
    next.back() = builder.CreateSub(next.back(), builder.getInt32(1));
    write(next);
    builder.CreateCondBr(builder.CreateIsNull(next.back()), done, top);
    builder.SetInsertPoint(done);
    return nullptr;
  });
  return read();
}

Value *variablePart(Builder &builder, const GlobalAddress &address) {
  if (!address.offset)
    return address.base;
  return builder.CreatePtrAdd(address.base,
                              builder.CreateZExt(address.offset, builder.getInt64Ty()));
}

Value *emitPlainLoad(Builder &builder, llvm::Type *type, const GlobalAddress &address,
                     Value *fill) {
  Value *pointer = wholeAddress(builder, address);
  return emitWhere(
      builder, address.predicate, fill ? fill : llvm::Constant::getNullValue(type), [&] {
        llvm::LoadInst *load =
            builder.CreateAlignedLoad(type, pointer, naturalAlignment(type), address.isVolatile);
        applyCacheHint(builder, load, address.cache);
        return load;
      });
}

void emitPlainStore(Builder &builder, Value *value, const GlobalAddress &address) {
  Value *pointer = wholeAddress(builder, address);
  emitWhere(builder, address.predicate, nullptr, [&] {
    llvm::StoreInst *store = builder.CreateAlignedStore(
        value, pointer, naturalAlignment(value->getType()), address.isVolatile);
    applyCacheHint(builder, store, address.cache);
    return nullptr;
  });
}

} // namespace nereid::codegen
