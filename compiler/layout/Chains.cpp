#include "compiler/layout/Chains.h"

namespace nereid {
namespace {

/// A shorter chain of steps does not repay the additions that join it to the others.
constexpr unsigned kShortestChain = 8;

/// How many instructions, with different accumulators, a wave needs in order to issue without
/// waits.
unsigned chainsToOverlap(MatrixFamily family) {
  using enum MatrixFamily;
  return llvm::is_contained({Ampere, Ada, Hopper, Blackwell, BlackwellRtx}, family) ? 4 : 1;
}

} // namespace

unsigned chainsOf(wave::MmaOp op, const Target &target) {
  if (auto given = op->getAttrOfType<mlir::IntegerAttr>(kChainsAttr))
    return given.getInt();
  if (op.getWarpGroup() || !op.getInstruction())
    return 1;
  Product product = Product::of(op, target);
  uint32_t others =
      Layout::of(op.getType()).registerMask() & ~maskOf(product.slotBits(Role::Result));
  size_t parts = llvm::count_if(llvm::seq(1U << llvm::popcount(others)), [&](unsigned number) {
    return depositBits(number, others) % (1U << product.n) < op.getColumns().value_or(~0U);
  });
  std::optional<llvm::ArrayRef<int32_t>> range = op.getSteps();
  unsigned steps = range ? range->back() - range->front() : product.stepCount();
  unsigned chains = 1;
  while (parts * chains * 2 <= chainsToOverlap(target.matrix) &&
         2 * chains * kShortestChain <= steps)
    chains *= 2;
  return chains;
}

} // namespace nereid
