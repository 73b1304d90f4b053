// Runs code in only some lanes, for instructions that take no predicate.
#pragma once

#include "compiler/codegen/Isa.h"

namespace nereid::codegen {

/// Emits `body` so that it runs only where `predicate` holds (null for always). Gives the body's
/// value there and `otherwise` elsewhere; both are null if there is no value.
llvm::Value *emitWhere(Builder &builder, llvm::Value *predicate, llvm::Value *otherwise,
                       llvm::function_ref<llvm::Value *()> body);

/// Lets `body` update some values as often as the last of them says, which may differ between
/// lanes. Gives them all.
Scalars emitCountdown(Builder &builder, const Scalars &values,
                      llvm::function_ref<void(Scalars &)> body);

bool isAlways(llvm::Value *predicate);

/// The address as one pointer, less its `constant`.
llvm::Value *variablePart(Builder &builder, const GlobalAddress &address);

/// An ordinary LLVM load or store, under a branch if there is a predicate.
llvm::Value *emitPlainLoad(Builder &builder, llvm::Type *type, const GlobalAddress &address,
                           llvm::Value *fill);
void emitPlainStore(Builder &builder, llvm::Value *value, const GlobalAddress &address);

} // namespace nereid::codegen
