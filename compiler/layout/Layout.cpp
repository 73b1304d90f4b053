#include "compiler/layout/Layout.h"

#include <numeric>

using namespace mlir;

namespace nereid {

uint32_t extractBits(uint32_t value, uint32_t mask) {
  uint32_t result = 0;
  for (uint32_t place = 1; mask != 0; mask &= mask - 1, place <<= 1)
    if ((value & mask & -mask) != 0)
      result |= place;
  return result;
}

uint32_t depositBits(uint32_t value, uint32_t mask) {
  uint32_t result = 0;
  for (; mask != 0; mask &= mask - 1, value >>= 1)
    if ((value & 1) != 0)
      result |= mask & -mask;
  return result;
}

uint32_t spreadBits(uint32_t value, ArrayRef<int32_t> bits) {
  uint32_t result = 0;
  for (size_t i = 0; i < bits.size(); ++i)
    if (bits[i] >= 0)
      result |= (value >> i & 1) << bits[i];
  return result;
}

BitList bitsOf(uint32_t mask) {
  BitList bits;
  for (; mask != 0; mask &= mask - 1)
    bits.push_back(llvm::countr_zero(mask));
  return bits;
}

unsigned indexBits(Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile ? llvm::Log2_64(tile.getNumElements()) : 0;
}

uint32_t dimensionMask(ArrayRef<int64_t> shape, unsigned dimension) {
  int64_t inner = ShapedType::getNumElements(shape.drop_front(dimension + 1));
  return static_cast<uint32_t>((shape[dimension] - 1) * inner);
}

BitMap dropping(unsigned bits, uint32_t mask) {
  BitMap map;
  int32_t next = 0;
  for (unsigned bit = 0; bit < bits; ++bit)
    map.push_back((mask >> bit & 1) != 0 ? -1 : next++);
  return map;
}

BitMap invert(const BitMap &map, unsigned otherBits) {
  BitMap inverse(otherBits, -1);
  for (auto [from, to] : llvm::enumerate(map))
    if (to >= 0)
      inverse[to] = static_cast<int32_t>(from);
  return inverse;
}

uint32_t mapIndex(const BitMap &map, uint32_t index) { return spreadBits(index, map); }

BitMap sourceBits(Operation *op) {
  ArrayRef<int64_t> from = tile::shapeOf(op->getOperand(0).getType());
  ArrayRef<int64_t> to = tile::shapeOf(op->getResult(0).getType());
  if (auto permute = dyn_cast<tile::PermuteOp>(op)) {
    BitMap map;
    for (int32_t dimension : llvm::reverse(permute.getOrder()))
      llvm::append_range(map, bitsOf(dimensionMask(from, dimension)));
    return map;
  }
  uint32_t added = isa<tile::JoinOp>(op) ? 1 : 0;
  if (isa<tile::BroadcastOp>(op))
    for (unsigned dimension = 0; dimension < to.size(); ++dimension)
      if (from[dimension] == 1)
        added |= dimensionMask(to, dimension);
  return dropping(indexBits(op->getResult(0).getType()), added);
}

Layout Layout::of(Type placed) { return of(wave::layoutAttrOf(placed), indexBits(placed)); }

Layout Layout::of(wave::LayoutAttr attribute, unsigned bits) {
  Layout layout{bits};
  llvm::append_range(layout.lanes, attribute.getLanes());
  llvm::append_range(layout.waves, attribute.getWaves());
  return layout;
}

wave::LayoutAttr Layout::attribute(MLIRContext *context) const {
  return wave::LayoutAttr::get(context, lanes, waves);
}

RankedTensorType Layout::apply(Type tile) const {
  return cast<RankedTensorType>(tile).cloneWithEncoding(attribute(tile.getContext()));
}

uint32_t Layout::laneMask() const { return std::accumulate(lanes.begin(), lanes.end(), 0U); }

uint32_t Layout::waveMask() const { return std::accumulate(waves.begin(), waves.end(), 0U); }

SmallVector<uint32_t> Layout::threads() const {
  SmallVector<uint32_t> all(lanes.begin(), lanes.end());
  llvm::append_range(all, waves);
  return all;
}

uint32_t Layout::copyMask() const {
  uint32_t mask = 0;
  for (auto [bit, entry] : llvm::enumerate(threads()))
    if (entry == 0)
      mask |= 1U << bit;
  return mask;
}

Layout Layout::map(const BitMap &map, unsigned newBits) const {
  Layout result = *this;
  result.bits = newBits;
  for (uint32_t &entry : llvm::concat<uint32_t>(result.lanes, result.waves))
    entry = mapIndex(map, entry);
  return result;
}

Layout coalescedLayout(unsigned bits, ArrayRef<int32_t> order, unsigned vectorBits,
                       ThreadShape threads) {
  BitList all(order);
  llvm::append_range(all, bitsOf(((1U << bits) - 1) & ~maskOf(order)));
  size_t next = std::min(vectorBits, bits - std::min(bits, threads.laneBits + threads.waveBits));
  auto take = [&] { return next < all.size() ? 1U << all[next++] : 0U; };
  Layout layout{bits};
  for (unsigned i = 0; i < threads.laneBits; ++i)
    layout.lanes.push_back(take());
  for (unsigned i = 0; i < threads.waveBits; ++i)
    layout.waves.push_back(take());
  return layout;
}

Contiguity Contiguity::of(Operation *access) {
  auto bits = access->getAttrOfType<DenseI32ArrayAttr>(wave::kContiguousAttr);
  auto vector = access->getAttrOfType<IntegerAttr>(wave::kVectorAttr);
  if (!bits || !vector)
    return {};
  return {BitList(bits.asArrayRef()), static_cast<unsigned>(vector.getInt())};
}

void Contiguity::record(Operation *access) const {
  Builder builder(access->getContext());
  access->setAttr(wave::kContiguousAttr, builder.getDenseI32ArrayAttr(bits));
  access->setAttr(wave::kVectorAttr, builder.getI32IntegerAttr(static_cast<int32_t>(vectorBits)));
}

BitList Contiguity::vectorIn(const Layout &layout) const {
  return BitList(ArrayRef(bits).take_front(vectorBits).take_while([&](int32_t bit) {
    return layout.isRegister(bit);
  }));
}

} // namespace nereid
