#include "compiler/simulator/lower/Matrix.h"

#include "compiler/simulator/machine/Machine.h"

#include <cmath>

namespace nereid::simulator {

Fragment::Fragment(Type type, unsigned rowBits, unsigned lanes, unsigned slots, unsigned columns,
                   const Placement &place)
    : type(type), rowBits(rowBits), slots(slots) {
  positions.reserve(size_t{slots} * lanes);
  for (unsigned slot = 0; slot < slots; ++slot) {
    for (unsigned lane = 0; lane < lanes; ++lane) {
      Element element = place(lane, slot);
      positions.push_back(element.row * columns + element.column);
    }
  }
  replicated = positions.size() > std::ranges::max(positions) + 1U;
}

bool Fragment::gather(const Instance &x, unsigned firstInput, std::span<double> matrix) const {
  auto forEachElement = [&](auto visit) {
    const uint16_t *position = positions.data();
    for (unsigned bit = 0; bit < slots * type.bits; bit += type.bits) {
      const Word *row = x.in(firstInput + bit / rowBits);
      for (unsigned lane = 0, shift = bit % rowBits; lane < x.width; ++lane)
        visit(matrix[*position++], decode(type, row[lane] >> shift));
    }
  };
  forEachElement([](double &place, double value) { place = value; });
  bool agree = true;
  if (replicated)
    forEachElement([&](double place, double value) {
      agree &= std::bit_cast<Word>(place) == std::bit_cast<Word>(value);
    });
  return agree;
}

void Fragment::scatter(const Instance &x, std::span<const double> matrix, bool saturates,
                       Word tag) const {
  const uint16_t *position = positions.data();
  for (unsigned bit = 0; bit < slots * type.bits; bit += type.bits) {
    Word *row = x.out(bit / rowBits);
    for (unsigned lane = 0, shift = bit % rowBits; lane < x.width; ++lane) {
      Word bits = encodeSum(type, matrix[*position++], saturates);
      row[lane] = (shift == 0 ? tag << 32 : row[lane]) | bits << shift;
    }
  }
}

void accumulate(Shape shape, std::span<const double> a, std::span<const double> b,
                std::span<double> d) {
  for (size_t row = 0; row < shape.m; ++row) {
    double *__restrict sums = &d[row * shape.n];
    for (size_t step = 0; step < shape.k; ++step) {
      double factor = a[row * shape.k + step];
      for (size_t column = 0; column < shape.n; ++column)
        sums[column] += factor * b[step * shape.n + column];
    }
  }
}

void accumulateShort(Shape shape, unsigned run, std::span<const double> a,
                     std::span<const double> b, std::span<double> d) {
  constexpr double kResolution = 0x1p-13;
  auto powerOf = [](double value) {
    return std::bit_cast<double>(std::bit_cast<Word>(value) & Word{0x7FF} << 52);
  };
  // In units of the resolution every term is far below 2^31.
  auto units = [](double value) { return static_cast<int32_t>(value); };
  for (size_t index = 0; index < d.size(); ++index) {
    const double *row = &a[index / shape.n * shape.k], *column = &b[index % shape.n];
    for (size_t first = 0; first < shape.k; first += run) {
      double top = powerOf(d[index]), exact = d[index];
      for (size_t step = first; step < first + run; ++step) {
        top = std::max(top, powerOf(row[step]) * powerOf(column[step * shape.n]));
        exact += row[step] * column[step * shape.n];
      }
      if (top == 0 || !std::isfinite(exact)) {
        d[index] = exact;
        continue;
      }
      double perUnit = 1 / (top * kResolution);
      int32_t total = units(d[index] * perUnit);
      for (size_t step = first; step < first + run; ++step)
        total += units(row[step] * column[step * shape.n] * perUnit);
      double step = std::max(powerOf(total) * kResolution, 1.0);
      d[index] = units(total / step) * step / perUnit;
    }
  }
}

void scaleBlocks(Shape shape, bool isA, unsigned blocks, std::span<double> matrix,
                 const std::function<double(unsigned, unsigned)> &scaleOf) {
  unsigned run = shape.k / blocks;
  for (unsigned outer = 0; outer < (isA ? shape.m : shape.n); ++outer) {
    for (unsigned block = 0; block < blocks; ++block) {
      double scale = scaleOf(outer, block);
      for (unsigned step = block * run; step < (block + 1) * run; ++step)
        matrix[isA ? outer * shape.k + step : step * shape.n + outer] *= scale;
    }
  }
}

Rows multiply(Builder &b, Product product, const Rows &inputs) {
  unsigned results = product.d.rowCount();
  if (inputs.size() !=
      product.a.rowCount() + product.b.rowCount() + product.c.rowCount() + product.scales.size())
    b.unsupported("a matrix instruction with these operands");
  return b.effect(inputs, results, [p = std::move(product)](Instance &x) {
    if (!x.requireWholeWave("a matrix instruction"))
      return Step::Faulted;
    auto [m, n, k] = p.shape;
    std::vector<double> lhs(size_t{m} * k), rhs(size_t{k} * n), sums(size_t{m} * n);
    unsigned firstOfB = p.a.rowCount(), firstOfC = firstOfB + p.b.rowCount();
    if (!p.a.gather(x, 0, lhs) || !p.b.gather(x, firstOfB, rhs) || !p.c.gather(x, firstOfC, sums))
      return x.fail(Fault::Kind::Illegal,
                    "both halves of the wave must hold the same matrix operand, but they differ");
    for (unsigned side = 0; side < p.scales.size(); ++side) {
      const Scales &scales = p.scales[side];
      const Word *row = x.in(firstOfC + p.c.rowCount() + side);
      scaleBlocks(p.shape, side == 0, scales.blocks, side == 0 ? lhs : rhs,
                  [&](unsigned outer, unsigned block) {
                    unsigned lane = scales.laneOf(outer, block);
                    unsigned byte =
                        scales.firstByte + (lane == scales.laneOf(outer, 0) ? block : 0);
                    return decode(scales.type, row[lane] >> byte * 8);
                  });
    }
    for (std::vector<double> *operand : {&lhs, &rhs})
      if (p.leastOperand != 0)
        std::ranges::replace_if(
            *operand, [&](double it) { return std::abs(it) < p.leastOperand; }, 0);
    if (p.shortRun != 0)
      accumulateShort(p.shape, p.shortRun, lhs, rhs, sums);
    else
      accumulate(p.shape, lhs, rhs, sums);
    p.d.scatter(x, sums, p.saturates);
    x.wave.converge();
    return Step::Next;
  });
}

} // namespace nereid::simulator
