// A decoder block's sizes and weights, and what it should compute, on the host.
#pragma once

#include "../Support.h"

#include <numeric>

constexpr size_t kTokens = 100, kWidth = 128, kHeadDepth = 64, kHidden = 256;

struct Weights {
  static std::vector<nereid::Half> matrix(size_t in, size_t out, unsigned seed) {
    return randomHalves(in * out, seed, 1 / std::sqrt(static_cast<float>(in)));
  }

  std::vector<nereid::Half> attentionGain = randomHalves(kWidth, 1);
  std::vector<nereid::Half> qkv = matrix(kWidth, 3 * kWidth, 2);
  std::vector<nereid::Half> projection = matrix(kWidth, kWidth, 3);
  std::vector<nereid::Half> mlpGain = randomHalves(kWidth, 4);
  std::vector<nereid::Half> gateUp = matrix(kWidth, 2 * kHidden, 5);
  std::vector<nereid::Half> down = matrix(kHidden, kWidth, 6);
};

namespace reference {

/// `kTokens` rows.
using Matrix = std::vector<double>;

inline Matrix normalize(Matrix x, std::span<const nereid::Half> gain) {
  for (size_t row = 0; row < x.size(); row += kWidth) {
    double squares = 0;
    for (size_t i = 0; i < kWidth; ++i)
      squares += x[row + i] * x[row + i];
    for (size_t i = 0; i < kWidth; ++i)
      x[row + i] *= gain[i] / std::sqrt(squares / kWidth + 1e-6);
  }
  return x;
}

/// Adds the product to `out`, if that is given.
inline Matrix linear(const Matrix &x, std::span<const nereid::Half> halves, Matrix out = {}) {
  std::vector<double> w(halves.begin(), halves.end());
  size_t depth = x.size() / kTokens, width = w.size() / depth;
  out.resize(kTokens * width);
  for (size_t m = 0; m < kTokens; ++m)
    for (size_t k = 0; k < depth; ++k)
      for (size_t n = 0; n < width; ++n)
        out[m * width + n] += x[m * depth + k] * w[k * width + n];
  return out;
}

inline Matrix attend(const Matrix &qkv) {
  Matrix out(kTokens * kWidth);
  for (size_t first = 0; first < out.size(); first += kHeadDepth) {
    size_t token = first / kWidth, head = first % kWidth;
    double total = 0;
    for (size_t key = 0; key <= token; ++key) {
      const double *q = &qkv[token * 3 * kWidth + head], *k = &qkv[(key * 3 + 1) * kWidth + head];
      double weight =
          std::exp(std::inner_product(q, q + kHeadDepth, k, 0.0) / std::sqrt(kHeadDepth));
      total += weight;
      for (size_t d = 0; d < kHeadDepth; ++d)
        out[first + d] += weight * k[kWidth + d];
    }
    for (size_t d = 0; d < kHeadDepth; ++d)
      out[first + d] /= total;
  }
  return out;
}

inline Matrix block(const Weights &weights, std::span<const nereid::Half> input) {
  Matrix x(input.begin(), input.end());
  x = linear(attend(linear(normalize(x, weights.attentionGain), weights.qkv)), weights.projection,
             x);
  Matrix gateUp = linear(normalize(x, weights.mlpGain), weights.gateUp), hidden(kTokens * kHidden);
  for (size_t i = 0; i < hidden.size(); ++i) {
    const double *gate = &gateUp[i + i / kHidden * kHidden];
    hidden[i] = *gate / (1 + std::exp(-*gate)) * gate[kHidden];
  }
  return linear(hidden, weights.down, x);
}

} // namespace reference
