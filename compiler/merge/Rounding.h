// A program's results have the same bits whether or not it is merged.
#pragma once

#include "dialects/wave/Wave.h"
#include "runtime/Target.h"

#include <map>
#include <set>

namespace nereid::merging {

/// All that the layouts of a kernel decide about how its floats round.
class Rounding {
public:
  /// Numbers the ops that matter, before the kernel is copied. Gives one whose order could not be
  /// imposed on a copy, and then numbers none.
  static mlir::Operation *mark(tile::KernelOp kernel);
  /// Reads a kernel whose layouts are assigned, and takes the numbers off.
  static Rounding takeFrom(tile::KernelOp placed, const Target &target);

  /// Writes these orders into a copy that has no layouts yet. Gives a sum that has no one order
  /// to write, or null.
  mlir::Operation *impose(tile::KernelOp copy) const;
  /// Whether that copy, once placed, also has the same products and fused multiplications.
  bool agreesWith(const Rounding &copy) const { return forms == copy.forms; }

private:
  using Steps = llvm::SmallVector<uint32_t>;
  struct Sum {
    Steps steps;
    mlir::Type element;
  };
  struct Order {
    mlir::StringAttr instruction;
    mlir::DenseI32ArrayAttr depthBits;
    unsigned chains;
  };

  /// Gives the numbers of the running sums that it wrote out.
  std::set<int64_t> imposeOnLoops(tile::KernelOp copy) const;

  std::map<int64_t, Sum> sums;
  std::map<int64_t, Steps> partialSums;
  std::set<int64_t> twofold; ///< Sums that are placed more than once, in different orders.
  std::map<int64_t, Order> products;
  std::map<int64_t, bool> divisions; ///< Whether each is exact.
  std::map<int64_t, std::set<std::string>> forms;
};

} // namespace nereid::merging
