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

struct Product {
  Shape shape;
  Fragment a, b, c, d;
  bool saturates = false;
  unsigned shortRun = 0;   ///< For `accumulateShort`; 0 sums exactly.
  double leastOperand = 0; ///< Smaller magnitudes count as zero.
};

/// `inputs` are the rows of A, of B and of C.
Rows multiply(Builder &b, Product product, const Rows &inputs);

} // namespace nereid::simulator
