// How a product falls into single instructions, and what each takes from an operand.
#pragma once

#include "compiler/codegen/SharedTile.h"
#include "compiler/layout/Product.h"

namespace nereid::codegen {

/// An operand, whether it is in registers or is read from shared memory as it is needed.
class Operand {
public:
  Operand(Emitter &emitter, const Product &product, Role role, mlir::Value value,
          const Layout &result);

  /// What one instruction takes, for the part of the result at an index and a place along K.
  Scalars fragment(uint32_t resultIndex, uint32_t depth);
  /// The first index of each instruction that reads a part of that fragment.
  llvm::SmallVector<uint32_t, 4> readsOf(uint32_t resultIndex, uint32_t depth) const;
  SharedTile &memory() { return *shared; }

private:
  const Product &product;
  Role role;
  BitList slots;
  llvm::Value *zero;
  uint32_t registers = 0;
  uint32_t padding = 0;
  Scalars held;
  std::optional<SharedTile> shared;
};

/// The part of a result that one instruction covers.
struct Part {
  uint32_t index;
  BitList slots; ///< The result's bits within it.

  Scalars gather(const Scalars &result, const Layout &layout) const;
  /// Slots that a small tile lacks repeat others, so it does not matter which is kept.
  void scatter(const Scalars &elements, Scalars &result, const Layout &layout) const;
};

/// The parts of this shape, without those that lie wholly from `columns` on.
llvm::SmallVector<Part> partsOf(const Product &product, const Layout &layout, const BitList &slots,
                                uint32_t columns);

/// The place along K of each step that the op takes.
llvm::SmallVector<uint32_t> depthsOf(wave::MmaOp op, const Product &product);

} // namespace nereid::codegen
