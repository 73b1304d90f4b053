// The descriptors of a product's operand in swizzled panels. PTX ISA, "Matrix Descriptor Format" of
// `wgmma`, and "Shared memory descriptor" of `tcgen05`.
#pragma once

#include "compiler/codegen/Emitter.h"
#include "compiler/layout/Product.h"

namespace nereid::codegen {

/// Marks a descriptor as one for `tcgen05`.
inline constexpr uint64_t kTensorDescriptor = uint64_t{1} << 46;

class Descriptors {
public:
  /// `groups` is what each bit of a warp group's number adds to the result's index.
  Descriptors(Emitter &emitter, const Product &product, Role role, mlir::Value buffer,
              llvm::ArrayRef<uint32_t> groups = {});

  /// For the instruction that starts at an index of the result, and at a place along K.
  llvm::Value *at(uint32_t resultIndex, uint32_t depth);

  bool isTransposed = false;

private:
  Builder &builder;
  const Product &product;
  Role role;
  SharedOffsets offsets;
  llvm::Value *low = nullptr;
  uint64_t high = 0;
};

} // namespace nereid::codegen
