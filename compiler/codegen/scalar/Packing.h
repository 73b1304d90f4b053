// Moves elements in and out of the words that memory, shuffles and matrix instructions take.
#pragma once

#include "compiler/codegen/Isa.h"

namespace nereid::codegen {

/// The type of one element in a register; see `Scalars`. Takes a tile's type too.
llvm::Type *registerType(mlir::Type type, llvm::LLVMContext &context);

/// The carrier of 1 to 16 bytes: `i8`, `i16`, `i32`, `<2 x i32>` or `<4 x i32>`.
llvm::Type *carrierType(unsigned bytes, llvm::LLVMContext &context);

/// Joins elements, the first lowest, into one value of `type`, which has their total size. A bool
/// takes a byte and a pointer eight. Packing what `unpack` gave costs no instruction.
llvm::Value *pack(Builder &builder, llvm::ArrayRef<llvm::Value *> elements, llvm::Type *type);
Scalars unpack(Builder &builder, llvm::Value *packed, llvm::Type *element);

/// The same with `i32` words; the last word is padded.
Scalars packWords(Builder &builder, llvm::ArrayRef<llvm::Value *> elements);
Scalars unpackWords(Builder &builder, llvm::ArrayRef<llvm::Value *> words, llvm::Type *element,
                    unsigned count);

/// A word that holds these one to four bytes side by side, and the position of the first, which is
/// a multiple of their number. It is the word that they were unpacked from, if there is one.
std::pair<llvm::Value *, unsigned> wordHolding(Builder &builder,
                                               llvm::ArrayRef<llvm::Value *> bytes);

/// Applies `convert` to groups of `size` values. The last group is padded with zeros.
Scalars inGroups(llvm::ArrayRef<llvm::Value *> values, unsigned size,
                 llvm::function_ref<Scalars(llvm::ArrayRef<llvm::Value *>)> convert);

} // namespace nereid::codegen
