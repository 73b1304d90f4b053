#include "compiler/layout/Reduction.h"

namespace nereid {

/// A few independent chains hide the latency of each step without holding many registers.
uint32_t nextInRegisters(const Layout &layout, uint32_t axis) {
  constexpr unsigned kChains = 4;
  uint32_t mask = axis & layout.registerMask();
  while (llvm::popcount(mask) > 1 && (layout.registers() >> llvm::popcount(mask)) < kChains)
    mask &= mask - 1;
  return mask;
}

Layout gatheredInRegisters(const Layout &layout, uint32_t axis) {
  Layout gathered = layout;
  for (uint32_t &entry : gathered.waves)
    entry &= ~axis;
  return gathered;
}

/// Up to eight waves' results are quickest for each lane to combine alone. Of more, it takes four.
Layout gatheredToReduce(const Layout &layout, uint32_t axis) {
  constexpr int kMostWaveBits = 3;
  Layout gathered = gatheredInRegisters(layout, axis);
  uint32_t spread = llvm::popcount(axis) > kMostWaveBits ? depositBits(~3U, axis) : 0;
  for (uint32_t &entry : gathered.lanes) {
    if (entry == 0) {
      entry = spread & -spread;
      spread &= ~entry;
    }
  }
  return gathered;
}

llvm::SmallVector<uint32_t> reductionSteps(Layout layout, uint32_t axis, bool onlyInThread) {
  llvm::SmallVector<uint32_t> steps;
  auto take = [&](uint32_t mask) {
    steps.push_back(extractBits(mask, axis));
    layout = layout.map(dropping(layout.bits, mask), layout.bits - llvm::popcount(mask));
    axis = extractBits(axis, ~mask);
  };
  do {
    while (uint32_t mask = nextInRegisters(layout, axis))
      take(mask);
    if (onlyInThread)
      break;
    for (size_t lane = 0; lane < layout.lanes.size(); ++lane)
      if (uint32_t mask = layout.lanes[lane] & axis)
        take(mask);
    layout = gatheredToReduce(layout, axis);
  } while (axis != 0);
  return steps;
}

} // namespace nereid
