// One binary, with no compiler in it, that runs a small layer on every NVIDIA and AMD GPU it finds.
// With --no-check it leaves the results unread, for the stand-in drivers, which run no kernel.
#include "layer.h"

#include <algorithm>
#include <cstdio>

using namespace nereid;

namespace {

constexpr int kM = 100;
constexpr int kN = 128;
constexpr int kK = 96;
constexpr float kFactor = 0.5F;

/// Small integers, so that every sum is exact.
std::vector<Half> pattern(int count, int period) {
  std::vector<Half> values(count);
  for (int i = 0; i < count; ++i)
    values[i] = static_cast<float>(i % period - 3);
  return values;
}

Status compare(const std::vector<Half> &x, const std::vector<Half> &w, const Buffer<float> &y) {
  Result<std::vector<float>> results = y.read();
  if (!results)
    return results.error();
  for (int i = 0; i < kM * kN; ++i) {
    float sum = 0;
    for (int k = 0; k < kK; ++k)
      sum += x[i / kN * kK + k] * w[k * kN + i % kN];
    if ((*results)[i] != std::max(sum, 0.0F) * kFactor)
      return Error("element " + std::to_string(i) + " is wrong");
  }
  return {};
}

Status run(Device device, bool check) {
  std::vector<Half> hostX = pattern(kM * kK, 7);
  std::vector<Half> hostW = pattern(kK * kN, 5);
  auto x = Buffer<Half>::copyOf(device, hostX);
  auto w = Buffer<Half>::copyOf(device, hostW);
  auto y = Buffer<float>::allocate(device, size_t{kM} * kN);
  if (!x || !w || !y)
    return !x ? x.error() : !w ? w.error() : y.error();

  auto tiles = [](const Bundle::Variant &variant) {
    return Grid(cdiv(kM, variant.constant("BM")), cdiv(kN, variant.constant("BN")));
  };
  Status status = layer::linear(device, tiles, *x, *w, *y, kM, kN, kK);
  if (status)
    status = layer::scale(device, cdiv(int64_t{kM} * kN, 1024), *y, int64_t{kM} * kN, kFactor);
  if (!status)
    return status;
  return check ? compare(hostX, hostW, *y) : device.synchronize();
}

} // namespace

int main(int argc, char **argv) {
  bool check = argc < 2 || std::string_view(argv[1]) != "--no-check";
  if (Result<Device> any = Device::current(); !any) {
    std::fprintf(stderr, "%s\n", any.error().message().c_str());
    return 1;
  }
  int exitCode = 0;
  for (Device device : Device::all()) {
    Status status = run(device, check);
    const char *success = check ? "right" : "launched";
    std::printf("%s: %s\n", device.properties().architecture.c_str(),
                status ? success : status.error().message().c_str());
    exitCode |= status ? 0 : 1;
  }
  return exitCode;
}
