// Runs a causal sliding window with a soft cap, and checks it against double precision.
//
//     attention-example FOLDER            compiles the hooks in FOLDER, on a GPU or simulated
//     attention-example window.bundle     takes the code from a bundle, as a program that links
//                                         only the runtime would; that needs a GPU
//
//     nereid attention sliding_window.py 'extra=(100,)' soft_cap.py --dtype fp16 --head-size 64 \
//         --target all -o window.bundle
#include "../Support.h"

#include <nereid/attention_variant.h>

#include <filesystem>

using namespace nereid;
using attention::Attention, attention::Tensor;

namespace {

constexpr int kHeads = 2, kLength = 300, kSize = 64, kWindow = 100;
constexpr double kCap = 50;

Attention open(const std::string &path) {
  if (!std::filesystem::is_directory(path))
    return orExit(Attention::load(path));
  const Module parts[] = {orExit(Module::load(path + "/sliding_window.py")),
                          orExit(Module::load(path + "/soft_cap.py"))};
  return orExit(attention::compose(parts));
}

/// One row of the output. `row` counts the positions of all heads.
std::vector<double> reference(std::span<const Half> q, std::span<const Half> k,
                              std::span<const Half> v, size_t row) {
  std::vector<double> out(kSize);
  double total = 0;
  for (size_t key = row - std::min<size_t>(row % kLength, kWindow - 1); key <= row; ++key) {
    double score = 0;
    for (size_t d = 0; d < kSize; ++d)
      score += double{q[row * kSize + d]} * k[key * kSize + d];
    double weight = std::exp(kCap * std::tanh(score / std::sqrt(kSize) / kCap));
    total += weight;
    for (size_t d = 0; d < kSize; ++d)
      out[d] += weight * v[key * kSize + d];
  }
  for (double &element : out)
    element /= total;
  return out;
}

} // namespace

int main(int argc, char **argv) {
  Attention variant = open(argc > 1 ? argv[1] : ".");
  Device device = defaultDevice();

  constexpr size_t kCount = size_t{kHeads} * kLength * kSize;
  std::vector<Half> host[] = {randomHalves(kCount, 1, 4), randomHalves(kCount, 2, 4),
                              randomHalves(kCount, 3)};
  auto q = orExit(Buffer<Half>::copyOf(device, host[0]));
  auto k = orExit(Buffer<Half>::copyOf(device, host[1]));
  auto v = orExit(Buffer<Half>::copyOf(device, host[2]));
  auto out = orExit(Buffer<Half>::allocate(device, kCount));

  auto view = [](const Buffer<Half> &buffer) {
    return Tensor::dense(buffer, {1, kHeads, kLength, kSize});
  };
  const Argument window[] = {kWindow};
  const Argument extras[] = {Argument::tuple(window), Argument::tuple({})};
  attention::Forward task{
      {.q = view(q), .k = view(k), .v = view(v), .out = view(out), .extras = extras}};
  orExit(variant.run(device, task));

  std::vector<Half> result = orExit(out.read());
  size_t wrong = 0;
  for (size_t row = 0; row < kCount / kSize; ++row) {
    std::vector<double> expected = reference(host[0], host[1], host[2], row);
    for (size_t d = 0; d < kSize; ++d)
      wrong += std::abs(result[row * kSize + d] - expected[d]) < 0.01 ? 0 : 1;
  }
  std::printf("%s: %zu of %zu elements are wrong\n", device.properties().name.c_str(), wrong,
              kCount);
  return wrong == 0 ? 0 : 1;
}
