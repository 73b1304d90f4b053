// Where tiles lie in tensor memory: 128 lanes by some columns, with 32 bits in each cell. Wave `w`
// reaches only the 32 lanes from `32 (w % 4)` on. PTX ISA, "Data Path Layout Organization".
#pragma once

#include "compiler/layout/Product.h"
#include "compiler/layout/SharedLayout.h"

namespace nereid {

struct TensorCells {
  static constexpr unsigned kLanes = 128;
  static constexpr unsigned kLaneShift = 16;     ///< An address is `lane << 16 | column`.
  static constexpr unsigned kFewestColumns = 32; ///< A block takes a power of two, from this on.
  static constexpr unsigned kInFlight = 2;       ///< The most products of one issuing thread.
  /// Shared memory for the barriers of two such threads, and for the address of the block's cells.
  static constexpr unsigned kControlBytes = 48;
};

/// The columns that a sum or a left operand takes.
unsigned columnsOf(mlir::Type tile);

/// The address of the cell that holds an element. Each 128 rows take the lanes in order, and the
/// next columns. A tile of 64 rows takes the lower 16 lanes of each wave: in a 64x32 tile of fp16,
/// element (17, 6) is in lane 33 and column 3.
uint32_t cellOf(mlir::Type tile, uint32_t index);

/// The layout in which waves read and write a product's sum. They take whole rows while there are
/// 16 for each.
Layout sumLayout(const Product &product, ThreadShape threads);

/// The scales of one operand. All four quarters of the lanes hold the same: a cell has four blocks
/// of one row, and neighbouring columns have the next 32 rows.
struct ScaleCells {
  static constexpr unsigned kRows = 32, kBlocks = 4; ///< Of one column.
  static constexpr unsigned kColumnStep = 4;         ///< An instruction or a copy takes so many.

  ScaleCells(const Product &product, Role role);

  unsigned columns() const { return column(0, llvm::alignTo(blocks, kBlocks)); }
  unsigned column(unsigned row, unsigned block) const;
  /// The index in the tile of scales.
  uint32_t index(unsigned row, unsigned block) const;

  /// Whether the scales fill their columns, so that they can be copied from shared memory.
  bool isDense() const { return blocks >= kBlocks && rows >= kRows * kColumnStep; }
  /// The layout for that: each four columns are 32 lines of 16 bytes.
  SharedOffsets offsets() const;
  /// The layout in which threads write them instead.
  Layout layout(ThreadShape threads) const;

  unsigned rows, blocks;
  bool isLeft;
  unsigned first = 0; ///< The right operand's columns follow the left one's.
};

/// The columns that both operands' scales take; 0 if there are none.
unsigned scaleColumnsOf(const Product &product);

/// The value of `wave.columns` on an op.
struct TensorPlaces {
  unsigned sum = 0, operand = 0, scales = 0;

  static TensorPlaces of(mlir::Operation *op);
  void record(mlir::Operation *op) const;
};

} // namespace nereid
