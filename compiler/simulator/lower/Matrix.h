// Matrix instructions: gather the operands from the lanes, multiply, and hand the result out.
#pragma once

#include "compiler/simulator/lower/Builder.h"

namespace nereid::simulator {

struct Element {
  unsigned row;
  unsigned column;
};

/// How a wave holds a matrix. Each lane has `slots` elements, packed lowest first into rows.
class Fragment {
public:
  using Placement = std::function<Element(unsigned lane, unsigned slot)>;

  Fragment() = default;
  Fragment(Type type, unsigned rowBits, unsigned lanes, unsigned slots, unsigned columns,
           const Placement &place);

  unsigned rowCount() const { return slots * type.bits / rowBits; }
  /// Reads the inputs from `firstInput` on. Gives false if lanes that share an element disagree.
  bool gather(const Instance &x, unsigned firstInput, std::span<double> matrix) const;
  /// Writes the results, with `tag` in each word's upper half.
  void scatter(const Instance &x, std::span<const double> matrix, bool saturates,
               Word tag = 0) const;

private:
  Type type;
  unsigned rowBits = 0;
  unsigned slots = 0;
  bool replicated = false;
  std::vector<uint16_t> positions; ///< Row-major, for each slot of each lane.
};

struct Shape {
  unsigned m, n, k;
};

/// `d += a @ b`, all row-major, in double precision.
void accumulate(Shape shape, std::span<const double> a, std::span<const double> b,
                std::span<double> d);

/// The same as the fp8 instructions of Hopper and Ada do it. Each `run` of products and the sum so
/// far are aligned to their largest exponent and cut to 13 bits below it, and so is their total.
void accumulateShort(Shape shape, unsigned run, std::span<const double> a,
                     std::span<const double> b, std::span<double> d);

/// The bits of a finished sum. An integer wraps unless it saturates.
inline Word encodeSum(Type type, double value, bool saturates) {
  if (type == kF32)
    return bitsOf(static_cast<float>(value));
  return type.isFloat() ? encode(type.format, value)
         : saturates    ? clampToInteger(type, value)
                        : static_cast<int64_t>(value) & lowBits(type.bits);
}

/// Cuts each row of A, or each column of B, into equal blocks, and multiplies each by its scale.
void scaleBlocks(Shape shape, bool isA, unsigned blocks, std::span<double> matrix,
                 const std::function<double(unsigned outer, unsigned block)> &scaleOf);

/// Where a wave holds the scales of A or of B, all in one register.
struct Scales {
  Type type;
  unsigned blocks; ///< Along K.
  unsigned firstByte;
  /// Blocks in the same lane as the first take the bytes after it.
  std::function<unsigned(unsigned outer, unsigned block)> laneOf;
};

struct Product {
  Shape shape;
  Fragment a, b, c, d;
  bool saturates = false;
  unsigned shortRun = 0;      ///< For `accumulateShort`; 0 sums exactly.
  double leastOperand = 0;    ///< Smaller magnitudes count as zero.
  std::vector<Scales> scales; ///< None, or those of A and of B.
};

/// `inputs` are the rows of A, of B, of C and of the scales.
Rows multiply(Builder &b, Product product, const Rows &inputs);

} // namespace nereid::simulator
