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

  /// Writes these orders into a copy that has no layouts yet.
  void impose(tile::KernelOp copy) const;
  /// Whether that copy, once placed, also has the same products and fused multiplications.
  bool agreesWith(const Rounding &copy) const { return forms == copy.forms; }

private:
  using Steps = llvm::SmallVector<uint32_t>;
  struct Sum {
    Steps steps;
    mlir::Type element;
  };

  void imposeOnLoops(tile::KernelOp copy) const;

  std::map<int64_t, Sum> sums;
  std::map<int64_t, Steps> partialSums;
  std::map<int64_t, std::pair<mlir::DenseI32ArrayAttr, mlir::StringAttr>> products;
  std::map<int64_t, std::set<std::string>> forms;
};

} // namespace nereid::merging
