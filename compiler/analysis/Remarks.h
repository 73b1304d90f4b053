// Collects what `nereid report` says about a kernel.
#pragma once

#include "compiler/common/Remark.h"

#include <mlir/IR/Operation.h>

namespace nereid {

/// The innermost place in the user's source that a location names.
mlir::FileLineColLoc sourceLocation(mlir::Location location);

struct Remarks {
  void applied(mlir::Operation *op, const llvm::Twine &text) {
    add(Remark::Kind::Applied, op, text);
  }
  void missed(mlir::Operation *op, const llvm::Twine &text) { add(Remark::Kind::Missed, op, text); }
  void warn(mlir::Operation *op, const llvm::Twine &text) { add(Remark::Kind::Warning, op, text); }
  void append(const Remarks &other);

  std::vector<Remark> all;

private:
  void add(Remark::Kind kind, mlir::Operation *op, const llvm::Twine &text);
  void add(Remark remark);
};

} // namespace nereid
