// Recognises an online softmax whose weights could be measured against any reference.
//
// 1. The loop has `p = exp(x - m)` and `decay = exp(old m - m)`, where `m` is known to be no less
//    than the old one, or than `x`.
// 2. Each result of those is a carried float32 sum of the form `sum * decay + f(p)`, where `f` only
//    rounds to 16 bits, sums rows and multiplies by a matrix. Nothing else sees them.
#pragma once

#include "dialects/wave/Wave.h"

#include <llvm/ADT/MapVector.h>

namespace nereid {

/// Whether an op only relabels or repeats a tile, and leaves each element in its row.
bool keepsRows(mlir::Operation *op);

/// `exp(lhs - rhs)`, in either base.
struct Power {
  tile::MathOp op;
  mlir::arith::SubFOp difference;

  static llvm::SmallVector<Power, 2> allIn(mlir::scf::ForOp loop);
  /// The exponent that doubles it.
  double doubling();
};

class OnlineSoftmax {
public:
  /// Rule 1's two powers. The other members are known only once `obstacle` has found none.
  static std::optional<OnlineSoftmax> find(mlir::scf::ForOp loop, Power weights);
  /// Which rule fails, or nothing.
  llvm::StringRef obstacle();
  /// Whether, within the loop, the maximum does nothing but measure the weights.
  bool onlyMeasures();
  /// What raises the maximum besides the step's scores.
  llvm::SmallVector<mlir::Value, 2> floors();

  mlir::scf::ForOp loop;
  unsigned number; ///< Of the carried maximum.
  Power decay, weights;
  mlir::Value maximum, stepPeak;
  mlir::arith::SelectOp guard; ///< The loop may subtract `where(m == -inf, constant, m)`.
  mlir::Value scale;           ///< `stepPeak` bounds `x` only if this is positive.
  llvm::MapVector<unsigned, mlir::arith::MulFOp> rescalings; ///< By the number of the carried sum.
  mlir::FloatType castType;                                  ///< What the weights are rounded to.

private:
  OnlineSoftmax(mlir::scf::ForOp loop, unsigned number, Power decay, Power weights)
      : loop(loop), number(number), decay(decay), weights(weights),
        maximum(loop.getYieldedValues()[number]) {}

  bool findGuard();
  bool findRescaling();
  bool followWeights();
  bool passesOn(mlir::Operation *op);
  bool sumsRows(mlir::Operation *op, llvm::function_ref<bool(mlir::Value)> isSum,
                llvm::function_ref<bool(mlir::Value)> isWeight);
  bool findBound();

  bool isWhole = false; ///< A product takes the weights in float32.
};

} // namespace nereid
