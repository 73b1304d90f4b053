// The table of synchronous matrix instructions, each with the way it spreads its operands.
#pragma once

#include "dialects/tile/Tile.h"
#include "runtime/Target.h"

namespace nereid {

/// One bit of the row (M), column (N) or depth (K) index of a product `C += A @ B`.
struct MatrixBit {
  enum Axis : uint8_t { None, M, N, K };
  Axis axis = None; ///< `None` on a lane bit means that both halves hold the same elements.
  uint8_t index = 0;
};

/// Which element sits in which slot of which lane: bit `i` of the lane's number is `lanes[i]` of
/// the element's position, and likewise for slots. A slot holds one element.
///
/// The A operand of `mma.sync.m16n8k16` has lanes K1 K2 M0 M1 M2 and slots K0 M3 K3.
struct Fragment {
  llvm::SmallVector<MatrixBit, 6> lanes;
  llvm::SmallVector<MatrixBit, 6> slots;
};

enum class MatrixFormat : uint8_t { Other, F16, Bf16, Tf32, F32, F64, I8, E4M3, E5M2, E2M1, E8M0 };

/// AMD's rows describe the instruction with its operands swapped (it computes B^T A^T), so that
/// the accumulator's lanes run along M as those of A do, and a result can feed the next product.
struct MatrixInstruction {
  std::string name;      ///< As in the vendor's assembly.
  std::string intrinsic; ///< LLVM's name.
  unsigned m, n, k;
  Fragment lhs, rhs, accumulator;
  MatrixFormat lhsFormat = MatrixFormat::Other, rhsFormat = MatrixFormat::Other;

  /// A scaled instruction takes one scale for each `block` along K, so a scale's fragment lacks the
  /// low bits of K. A slot of E2M1 is a byte, so that fragment lacks K0.
  unsigned block = 0;
  MatrixFormat scaleFormat = MatrixFormat::Other;
  Fragment lhsScale, rhsScale;
};

/// The chip's instructions for these element types, the fastest first; none if it lacks them.
/// `f32` operands give the exact instructions, or with `tf32` the rounding ones and then the exact.
/// The rows live as long as the process.
llvm::SmallVector<const MatrixInstruction *>
findMatrixInstructions(const Target &target, mlir::Type lhs, mlir::Type rhs, bool tf32);

/// The same for a `tile.dot` with scales of this element type, one for each `block` along K.
llvm::SmallVector<const MatrixInstruction *> findScaledInstructions(const Target &target,
                                                                    mlir::Type lhs, mlir::Type rhs,
                                                                    mlir::Type scale,
                                                                    unsigned block);

/// How AMD's f8f6f4 instructions name an operand's format.
unsigned amdFormatCode(MatrixFormat format);

/// The row of that name, or null.
const MatrixInstruction *findMatrixInstruction(const Target &target, llvm::StringRef name);

} // namespace nereid
