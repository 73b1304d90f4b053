// Register layouts. All sides are powers of two, so an element's row-major index is a set of bits,
// and a layout says for each bit whether the lane, the wave or the register decides it.
#pragma once

#include "dialects/wave/Wave.h"

namespace nereid {

/// Index bits by position.
using BitList = llvm::SmallVector<int32_t, 8>;

/// For each index bit of one tile, its position in another, or -1 if it has none there.
using BitMap = llvm::SmallVector<int32_t, 16>;

/// Packs the bits of `value` that `mask` selects into the low bits, and the reverse.
uint32_t extractBits(uint32_t value, uint32_t mask);
uint32_t depositBits(uint32_t value, uint32_t mask);

/// The index in which bit `bits[i]` is bit `i` of `value`.
uint32_t spreadBits(uint32_t value, llvm::ArrayRef<int32_t> bits);
inline uint32_t maskOf(llvm::ArrayRef<int32_t> bits) { return spreadBits(~0U, bits); }
BitList bitsOf(uint32_t mask);

/// A scalar has no index bits.
unsigned indexBits(mlir::Type type);
/// The index bits of one dimension. In a 4x8 tile, dimension 0 has the mask 0b11000.
uint32_t dimensionMask(llvm::ArrayRef<int64_t> shape, unsigned dimension);

/// The map that drops the bits of `mask` and closes the gaps.
BitMap dropping(unsigned bits, uint32_t mask);
BitMap invert(const BitMap &map, unsigned otherBits);
uint32_t mapIndex(const BitMap &map, uint32_t index);

/// From the result's bits to the source's, for `tile.reshape`, `permute`, `broadcast` and `join`.
BitMap sourceBits(mlir::Operation *op);

/// Registers are numbered by the index bits that no thread bit decides, the lowest first. So the
/// order of registers never needs converting, and a reshape leaves a layout as it is.
struct Layout {
  unsigned bits = 0;
  /// What each bit of the lane's and of the wave's number adds to the index; 0 makes copies.
  llvm::SmallVector<uint32_t, 6> lanes;
  llvm::SmallVector<uint32_t, 5> waves;

  static Layout of(mlir::Type placed);
  static Layout of(wave::LayoutAttr attribute, unsigned bits);
  wave::LayoutAttr attribute(mlir::MLIRContext *context) const;
  mlir::RankedTensorType apply(mlir::Type tile) const;

  uint32_t laneMask() const;
  uint32_t waveMask() const;
  uint32_t registerMask() const { return ((1U << bits) - 1) & ~laneMask() & ~waveMask(); }
  unsigned registers() const { return 1U << llvm::popcount(registerMask()); }
  bool isRegister(int32_t bit) const { return (registerMask() >> bit & 1) != 0; }
  /// The lanes and then the waves: one entry for each bit of the thread's number.
  llvm::SmallVector<uint32_t> threads() const;
  /// The bits of the thread's number that only make copies.
  uint32_t copyMask() const;

  /// The layout of a related tile. A thread bit whose index bit is dropped makes copies, and a
  /// new index bit is a register bit.
  Layout map(const BitMap &map, unsigned newBits) const;

  bool operator==(const Layout &) const = default;
};

/// How many threads there are to spread a tile over.
struct ThreadShape {
  unsigned laneBits = 0;
  unsigned waveBits = 0;
};

/// Deals out the bits of `order`, then the others from the lowest: the first `vectorBits` stay in
/// registers as far as that leaves no thread idle, the next go to lanes and then to waves.
Layout coalescedLayout(unsigned bits, llvm::ArrayRef<int32_t> order, unsigned vectorBits,
                       ThreadShape threads);

/// How a global access may be widened, as the attributes of the wave dialect record it.
struct Contiguity {
  BitList bits;
  unsigned vectorBits = 0;

  static Contiguity of(mlir::Operation *access);
  void record(mlir::Operation *access) const;
  /// The bits that one instruction spans in this layout.
  BitList vectorIn(const Layout &layout) const;
};

} // namespace nereid
