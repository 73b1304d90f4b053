// The layouts that a matrix instruction imposes on a product and its operands.
#pragma once

#include "compiler/layout/Layout.h"
#include "compiler/layout/MatrixInstruction.h"

namespace nereid {

/// In the order of a product's operands.
enum class Role : uint8_t { Lhs, Rhs, Result, LhsScale, RhsScale };
inline constexpr std::array kScaleRoles{Role::LhsScale, Role::RhsScale};

/// `wgmma` multiplies 64 rows by up to 256 columns over 32 bytes of depth, on four waves. With
/// `TensorMemory` the product is of 64 or 128 rows, and four waves can read its sum.
struct WarpGroup {
  static constexpr unsigned kWaves = 4;
  static constexpr unsigned kRows = 64;
  static constexpr unsigned kMaxColumns = 256;
  static constexpr unsigned kColumnStep = 16; ///< Every type takes multiples of this.
  static constexpr unsigned kDepthBytes = 32;
  /// What ptxas wants beside the accumulator of one instruction.
  static constexpr unsigned kSpareRegisters = 32;
};

/// A batch of products `[M, K] @ [K, N]` on one instruction. Sizes are counts of index bits.
struct Product {
  unsigned batch = 0, m = 0, n = 0, k = 0;
  const MatrixInstruction *instruction = nullptr; ///< Null for scalar multiply-adds.
  BitList depthBits;                              ///< As in `wave.mma`.
  std::array<unsigned, 5> coarseBits{};           ///< By role.

  /// Of operands that have no scales.
  static Product of(mlir::Type lhs, mlir::Type rhs);
  static Product of(tile::DotOp dot);
  static Product of(wave::MmaOp op, const Target &target);
  /// Just the sizes, of a `wave.mma` or a `wave.issue`.
  static Product withoutInstruction(mlir::Operation *op);

  /// How many low bits of K a tile lacks: 1 for bytes of E2M1, 5 for a scale of 32 elements.
  unsigned coarse(Role role) const { return coarseBits[static_cast<size_t>(role)]; }

  /// The bits of K that no instruction spans. Their values number the steps.
  uint32_t stepMask() const { return ((1U << k) - 1) & ~maskOf(depthBits); }
  unsigned stepCount() const { return 1U << llvm::popcount(stepMask()); }

  /// The part of an operand's or the result's index that stands for these positions.
  uint32_t index(Role role, uint32_t batchIndex, uint32_t row, uint32_t column,
                 uint32_t depth) const;
  /// The same for an index of the result and a depth.
  uint32_t operandIndex(Role role, uint32_t resultIndex, uint32_t depth) const;
  /// The index bit that a bit of the instruction falls on, or 0 if the tile is too small.
  uint32_t index(Role role, MatrixBit bit) const;
  /// Those of the instruction's slot bits, as positions or -1.
  BitList slotBits(Role role) const;

  /// With `byRows`, waves take rows as far as there are any, so that each wave owns whole rows.
  /// Otherwise each wave's part is as square as can be.
  Layout resultLayout(ThreadShape threads, bool byRows) const;
  Layout operandLayout(Role role, const Layout &result) const;
};

const Fragment &fragmentOf(const MatrixInstruction &instruction, Role role);

/// One wave's share of the narrowest `wgmma`, for elements of this size.
const MatrixInstruction &warpGroupInstruction(unsigned elementBytes);

} // namespace nereid
