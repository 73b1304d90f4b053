// Moves one tile between a thread's registers and shared memory.
#pragma once

#include "compiler/codegen/Emitter.h"

namespace nereid::codegen {

class SharedTile {
public:
  /// `type` is the tile's or its element's.
  SharedTile(Emitter &emitter, llvm::Value *base, llvm::ArrayRef<uint32_t> offsets, mlir::Type type,
             Layout layout);
  SharedTile(Emitter &emitter, mlir::Value buffer, Layout layout);

  /// Uses one of these features if the chip has it and it is better. The whole wave must then
  /// take part. `preferred` is as in `planSharedAccess`.
  SharedTile &allowMatrices(uint32_t forms, llvm::ArrayRef<int32_t> preferred = {});

  void write(llvm::ArrayRef<llvm::Value *> elements);
  Scalars read();
  /// The element at an index made of register bits. It is read when first asked for.
  llvm::Value *element(uint32_t index);
  /// Where that element is, for this thread.
  llvm::Value *address(uint32_t index);

  /// The index bits that one instruction spans, and how many bytes that is for each lane.
  uint32_t accessMask() const { return maskOf(access.bits); }
  unsigned accessBytes() const { return unit << access.bits.size(); }

private:
  void remarkOnBanks(bool writes);

  Emitter &emitter;
  llvm::Value *base;
  SharedOffsets offsets;
  unsigned pitch = 0;
  llvm::Type *elementType;
  unsigned unit;
  Layout layout;
  SharedAccess access;
  llvm::Value *threadOffset = nullptr;
  uint32_t threadMask = 0;
  llvm::SmallDenseMap<uint32_t, llvm::Value *, 8> rows;
  llvm::DenseMap<uint32_t, llvm::Value *> loaded;
};

/// The offsets of a tile stored in row-major order.
SharedOffsets rowMajorOffsets(unsigned bits);

} // namespace nereid::codegen
