#include "FeedForward.h"

#include "model.h"

#include <bit>
#include <cmath>
#include <cstdio>
#include <fstream>

using namespace nereid;

namespace {

constexpr size_t kWidth = 96, kHidden = 160, kRows = 32;
constexpr float kTolerance = 1e-4F;

using Tensor = Buffer<float>;

struct Weights {
  const Tensor &gain, &up, &down;
};

/// Tuning chose the tiles, so the grid asks for them. `EVEN_K` follows from `k`.
Status project(Device device, const Tensor &x, const Tensor &w, const Tensor &out, int64_t m,
               int64_t n, int64_t k, bool silu) {
  auto tiles = [&](const Bundle::Variant &variant) {
    return Grid(cdiv(m, variant.constant("BM")), cdiv(n, variant.constant("BN")));
  };
  return model::linear(device, tiles, x, w, out, m, n, k, silu);
}

Result<std::vector<float>> forward(Device device, const Weights &weights, const Tensor &x,
                                   int64_t rows) {
  auto y = Tensor::allocate(device, rows * kWidth);
  auto hidden = Tensor::allocate(device, rows * kHidden);
  if (!y || !hidden)
    return y ? hidden.error() : y.error();
  // Python computed `BLOCK` outside the kernel's decorators, so this code must too.
  Status status = model::rms_norm(device, rows, x, weights.gain, *y, kWidth, std::bit_ceil(kWidth));
  if (status)
    status = project(device, *y, weights.up, *hidden, rows, kHidden, kWidth, /*silu=*/true);
  if (status)
    status = project(device, *hidden, weights.down, *y, rows, kWidth, kHidden, /*silu=*/false);
  return status ? y->read() : status.error();
}

Status run(Device device, const char *file, bool compare) {
  std::ifstream in(file, std::ios::binary);
  std::vector<Tensor> tensors;
  std::vector<float> values; // The last are the outputs.
  for (size_t count :
       {kWidth, kWidth * kHidden, kHidden * kWidth, kRows * kWidth, kRows * kWidth}) {
    values.resize(count);
    if (!in.read(reinterpret_cast<char *>(values.data()), std::ssize(values) * 4))
      return Error(std::string("cannot read the model from ") + file);
    Result<Tensor> tensor = Tensor::copyOf(device, values);
    if (!tensor)
      return tensor.error();
    tensors.push_back(std::move(*tensor));
  }
  for (int64_t rows : {int64_t{kRows}, int64_t{7}, int64_t{1}}) {
    auto y = forward(device, {tensors[0], tensors[1], tensors[2]}, tensors[3], rows);
    if (!y)
      return y.error();
    for (size_t i = 0; compare && i < y->size(); ++i)
      if (!(std::fabs((*y)[i] - values[i]) <= kTolerance))
        return Error("output " + std::to_string(i) + " differs from PyTorch's");
  }
  return {};
}

} // namespace

bool runModel(Device device, const char *file, bool compare) {
  Status status = run(device, file, compare);
  const char *success = compare ? "the same outputs" : "launched";
  std::printf("%s: %s\n", device.properties().architecture.c_str(),
              status ? success : status.error().message().c_str());
  return static_cast<bool>(status);
}
