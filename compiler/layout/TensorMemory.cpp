#include "compiler/layout/TensorMemory.h"

using namespace mlir;

namespace nereid {
namespace {

/// Of a tile with fewer rows than there are lanes, and of any wave's share of a sum.
constexpr unsigned kWaveRows = WarpGroup::kRows / WarpGroup::kWaves;

unsigned wordsPerRow(RankedTensorType tile) {
  return tile.getDimSize(1) * tile::elementBytes(tile) / sizeof(uint32_t);
}

} // namespace

unsigned columnsOf(Type tile) {
  RankedTensorType type = wave::tileOf(tile);
  return wordsPerRow(type) * llvm::divideCeil(type.getDimSize(0), TensorCells::kLanes);
}

uint32_t cellOf(Type tile, uint32_t index) {
  RankedTensorType type = wave::tileOf(tile);
  uint32_t width = type.getDimSize(1), row = index / width;
  uint32_t lane = type.getDimSize(0) < TensorCells::kLanes
                      ? row % kWaveRows + row / kWaveRows * 2 * kWaveRows
                      : row % TensorCells::kLanes;
  uint32_t column = index % width * tile::elementBytes(type) / sizeof(uint32_t);
  return lane << TensorCells::kLaneShift | (row / TensorCells::kLanes * wordsPerRow(type) + column);
}

Layout sumLayout(const Product &product, ThreadShape threads) {
  Layout layout = product.resultLayout(threads, /*byRows=*/true);
  // The first two bits of a wave's number choose its quarter of the lanes.
  if (1U << product.m >= TensorCells::kLanes) {
    uint32_t half = kWaveRows << product.n;
    layout.waves[0] = 2 * half;
    layout.waves[1] = 4 * half;
    if (layout.waves.size() > 2)
      layout.waves[2] = half;
  }
  return layout;
}

ScaleCells::ScaleCells(const Product &product, Role role)
    : rows(1U << (role == Role::LhsScale ? product.m : product.n)),
      blocks(1U << (product.k - product.coarse(role))), isLeft(role == Role::LhsScale) {
  if (!isLeft)
    first = ScaleCells(product, Role::LhsScale).columns();
}

unsigned ScaleCells::column(unsigned row, unsigned block) const {
  return block / kBlocks * std::max(rows / kRows, kColumnStep) + row / kRows;
}

uint32_t ScaleCells::index(unsigned row, unsigned block) const {
  row %= rows;
  block %= blocks;
  return isLeft ? row * blocks + block : block * rows + row;
}

SharedOffsets ScaleCells::offsets() const {
  SharedOffsets offsets(llvm::Log2_32(rows * blocks));
  auto place = [&](unsigned row, unsigned block) {
    unsigned own = column(row, block);
    offsets[llvm::countr_zero(index(row, block))] =
        (own / kColumnStep * kRows + row % kRows) * kVectorBytes + own % kColumnStep * kBlocks +
        block % kBlocks;
  };
  for (unsigned row = 1; row < rows; row *= 2)
    place(row, 0);
  for (unsigned block = 1; block < blocks; block *= 2)
    place(0, block);
  return offsets;
}

Layout ScaleCells::layout(ThreadShape threads) const {
  Layout layout{llvm::Log2_32(rows * blocks)};
  for (unsigned bit = 0; bit < threads.laneBits; ++bit)
    layout.lanes.push_back(index(1U << bit, 0));
  layout.waves.resize(threads.waveBits);
  return layout;
}

unsigned scaleColumnsOf(const Product &product) {
  if (product.coarse(Role::LhsScale) == 0)
    return 0;
  ScaleCells last(product, Role::RhsScale);
  return last.first + last.columns();
}

TensorPlaces TensorPlaces::of(Operation *op) {
  ArrayRef<int32_t> given = op->getAttrOfType<DenseI32ArrayAttr>(wave::kColumnsAttr);
  return {static_cast<unsigned>(given[0]), static_cast<unsigned>(given[1]),
          static_cast<unsigned>(given[2])};
}

void TensorPlaces::record(Operation *op) const {
  op->setAttr(wave::kColumnsAttr, Builder(op).getDenseI32ArrayAttr({static_cast<int32_t>(sum),
                                                                    static_cast<int32_t>(operand),
                                                                    static_cast<int32_t>(scales)}));
}

} // namespace nereid
