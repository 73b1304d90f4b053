// How `wgmma` and `tcgen05` find a matrix in shared memory (PTX ISA, "Matrix Descriptor Format",
// "Shared memory descriptor" and "Canonical Layouts").
#pragma once

#include "compiler/simulator/machine/Machine.h"
#include "compiler/simulator/machine/Numbers.h"

namespace nereid::simulator::ptx {

class MatrixDescriptor {
public:
  /// Each gives nothing after a fault.
  static std::optional<MatrixDescriptor> ofWarpGroup(Instance &x, Word bits);
  static std::optional<MatrixDescriptor> ofTensorUnit(Instance &x, Word bits);

  /// The chunk at `byte` of a row. A K-major operand has a row for each M or N, and the other kind
  /// one for each K.
  Word locate(unsigned row, unsigned byte, bool kMajor) const;

  /// The swizzle moves pieces of 32 bytes, and repeats after four rows.
  bool hasWideAtoms = false;

private:
  static std::optional<MatrixDescriptor> open(Instance &x, Word bits, unsigned span);

  Word start = 0, leading = 0, stride = 0;
  unsigned span = 0;
};

/// What a product takes of A or of B.
struct SharedOperand {
  Type type;
  unsigned run = 0; ///< The elements at the front of each chunk. Any other bits are padding.
  bool transposed = false;
  bool isA = false;
  unsigned first = 0, size = 0; ///< Along M or N.
  unsigned depth = 0;

  /// Fills a row-major matrix, or gives false after a fault.
  bool read(Instance &x, const Accessor &unit, const MatrixDescriptor &descriptor,
            std::span<double> matrix) const;
};

} // namespace nereid::simulator::ptx
