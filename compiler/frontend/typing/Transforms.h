// Programs derived from the ops that a kernel has already built: a gradient, and bounds over a box.
#pragma once

#include "compiler/frontend/typing/TensorBuilder.h"

namespace nereid::frontend {

/// Whether `result` is computed from `source`, by data or by control flow.
bool dependsOn(mlir::Value result, mlir::Value source);
/// Whether `source` has a say in an access to memory that `result` is computed from.
bool dependsThroughMemory(mlir::Value result, mlir::Value source);

/// The partial derivatives of a `tile.math` function, as float32; none if it has no rule.
using SlopeRule = llvm::function_ref<TensorBuilder::Tensors(llvm::StringRef function, Tensor result,
                                                            llvm::ArrayRef<Tensor> inputs)>;

struct Gradient {
  Tensor value;
  mlir::Operation *obstacle = nullptr; ///< Set in place of `value`: an op that has no derivative.
};

/// Reverse-mode differentiation: the float32 gradient of `sum(result * weights)` by `source`.
Gradient differentiate(TensorBuilder &builder, Tensor result, Tensor source, Tensor weights,
                       SlopeRule slopes);

/// Takes the pointers of one load, and the float32 gradient of what it read.
using LoadVisitor = llvm::function_ref<void(Tensor pointers, Tensor gradient)>;

/// Takes `weights` back from `result` to each load through the pointer `table`, and calls `visit`
/// there, under the branches that the load is under. A weight of zero adds nothing, even where a
/// slope is not finite. Gives an op that has no derivative, or null.
mlir::Operation *differentiateLoads(TensorBuilder &builder, Tensor result, Tensor table,
                                    Tensor weights, SlopeRule slopes, LoadVisitor visit);

/// An integer that stands for any value from itself to `last`.
struct Extent {
  Tensor first;
  Tensor last;
};

/// Interval arithmetic: two `int64` values between which the integer or bool `result` stays while
/// the extents vary. They meet where nothing varies, and hold even if the arithmetic wraps.
std::pair<Tensor, Tensor> bound(TensorBuilder &builder, Tensor result,
                                llvm::ArrayRef<Extent> extents);

/// Whether each op between the sources and `result` has a rule that keeps narrow bounds narrow.
bool isBoundable(mlir::Value result, llvm::ArrayRef<mlir::Value> sources);

/// An op on the way from `sources` to `result` that combines or moves their elements along one of
/// their first `axes` dimensions, or null. The sources broadcast against each other.
mlir::Operation *findMixing(mlir::Value result, llvm::ArrayRef<mlir::Value> sources, unsigned axes);

/// Calls `visit` on what an op reads: its operands, and those of the ops in its regions.
void forEachInput(mlir::Operation *op, llvm::function_ref<void(mlir::Value)> visit);

/// The ops that compute `result` from any of `sources`, each after those that it reads from. An op
/// with regions stands for all that is in them. Dependence ends at the ops that `isCut` names.
llvm::SmallVector<mlir::Operation *>
opsBetween(llvm::ArrayRef<mlir::Value> sources, mlir::Value result,
           llvm::function_ref<bool(mlir::Operation *)> isCut = nullptr);

} // namespace nereid::frontend
