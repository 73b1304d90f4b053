#include "compiler/codegen/nvidia/Descriptors.h"

namespace nereid::codegen {

Descriptors::Descriptors(Emitter &emitter, const Product &product, Role role, mlir::Value buffer,
                         llvm::ArrayRef<uint32_t> groups)
    : builder(emitter.builder), product(product), role(role) {
  auto type = llvm::cast<wave::BufferType>(buffer.getType());
  // The hardware swizzles the address itself.
  for (uint32_t offset : type.getOffsets())
    offsets.push_back(llvm::bit_floor(offset) * tile::elementBytes(type.getTile()));
  uint32_t nextDepth = offsetOf(offsets, product.index(role, 0, 0, 0, 1U << product.coarse(role)));
  uint32_t nextAcross = offsetOf(offsets, product.index(role, 0, 1, 1, 0));
  isTransposed = nextAcross < nextDepth;
  uint64_t rowBytes = std::max(nextDepth, nextAcross);
  uint32_t perRow = rowBytes / nextAcross;
  uint64_t panelBytes =
      isTransposed ? offsetOf(offsets, product.index(role, 0, perRow, perRow, 0)) : 0;
  uint64_t swizzle = llvm::Log2_32(2 * kPanelBytes / rowBytes);

  llvm::SmallVector<uint32_t> threads(llvm::Log2_32(WarpGroup::kWaves * emitter.target.waveSize));
  for (uint32_t entry : groups)
    threads.push_back(offsetOf(offsets, product.operandIndex(role, entry, 0)));
  llvm::Value *start = builder.CreatePtrToInt(emitter.scalar(buffer), builder.getInt32Ty());
  llvm::Value *address =
      builder.CreateAdd(start, emitter.combineThreadBits(threads, emitter.firstThreadOfWave()));
  low = builder.CreateAdd(builder.CreateLShr(address, 4), builder.getInt32(panelBytes >> 4 << 16));
  high = swizzle << 62 | (8 * rowBytes) >> 4 << 32 |
         (emitter.target.has(TensorMemory) ? kTensorDescriptor : 0);
}

llvm::Value *Descriptors::at(uint32_t resultIndex, uint32_t depth) {
  uint32_t bytes = offsetOf(offsets, product.operandIndex(role, resultIndex, depth));
  return builder.CreateOr(builder.CreateZExt(builder.CreateAdd(low, builder.getInt32(bytes >> 4)),
                                             builder.getInt64Ty()),
                          high);
}

} // namespace nereid::codegen
