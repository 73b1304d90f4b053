// The host's time for a warm launch through the JIT API, beside a bare cuLaunchKernel of an empty
// kernel with the same parameters. It needs an NVIDIA GPU.
//
//     build/bin/launch-cost [FOLDER]      the default is tests/benchmarks/kernels
#include <nereid/nereid.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>

using namespace nereid;

namespace {

/// Short enough that the driver's queue never fills, so that no launch waits for the GPU.
constexpr int kLaunchesPerRound = 100;
constexpr int kRounds = 301;

void require(const Status &status) {
  if (!status) {
    std::fprintf(stderr, "launch-cost: %s\n", status.error().message().c_str());
    std::exit(1);
  }
}

template <class T>
T take(Result<T> result) {
  require(result ? Status() : result.error());
  return std::move(*result);
}

template <class... Parameters>
auto driverFunction(const char *name) {
  static void *library = dlopen("libcuda.so.1", RTLD_NOW);
  auto *function = reinterpret_cast<int (*)(Parameters...)>(dlsym(library, name));
  return [=](Parameters... values) {
    if (int code = function(values...))
      require(Error(std::string(name) + " gave error " + std::to_string(code)));
  };
}

template <class... Parameters>
void callDriver(const char *name, Parameters... values) {
  driverFunction<Parameters...>(name)(values...);
}

size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

/// The text between the parentheses of the entry point in `ptx`.
std::string parameterList(const std::string &ptx) {
  size_t start = ptx.find('(', ptx.find(".entry")) + 1;
  return ptx.substr(start, ptx.find(')', start) - start);
}

void *loadEmptyKernel(const std::string &parameters) {
  std::string ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry bare(" +
                    parameters + ") { ret; }\n";
  void *module = nullptr;
  void *function = nullptr;
  callDriver("cuModuleLoadData", &module, ptx.c_str());
  callDriver("cuModuleGetFunction", &function, module, "bare");
  return function;
}

template <class Launch>
double microsecondsEach(const Stream &stream, const Launch &launch) {
  require(stream.synchronize());
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kLaunchesPerRound; ++i)
    launch();
  std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  return time.count() / kLaunchesPerRound;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

template <class... Values>
void compare(const std::string &file, const char *name, const Stream &stream, Options options,
             const Values &...values) {
  std::vector<std::string> signatures;
  Module module = take(Module::load(file, {.onCompile = [&](const CompileEvent &event) {
                                      signatures.push_back(event.signature);
                                    }}));
  Kernel kernel = take(module.kernel(name));
  auto ours = [&] { require(kernel.launch(stream, 1, values..., options)); };
  ours();
  if (signatures.size() != 1)
    require(Error("the first launch should compile one variant, with no guard failing"));
  CompiledKernel compiled = take(
      kernel.compile(std::string(signatures[0]), stream.device().properties().target, options));
  std::string parameters = parameterList(take(compiled.text(Stage::Assembly)));

  void *function = loadEmptyKernel(parameters);
  alignas(128) static char zeros[128];
  std::vector<void *> addresses(occurrences(parameters, ".param"), zeros);
  auto launchKernel =
      driverFunction<void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                     void *, void **, void **>("cuLaunchKernel");
  auto bare = [&] {
    launchKernel(function, 1, 1, 1, 128, 1, 1, 0, stream.native(), addresses.data(), nullptr);
  };

  std::vector<double> bareTimes;
  std::vector<double> ourTimes;
  for (int round = 0; round < kRounds; ++round) {
    bareTimes.push_back(microsecondsEach(stream, bare));
    ourTimes.push_back(microsecondsEach(stream, ours));
  }
  require(stream.synchronize());
  std::printf("%-8s %10zu %11zu %8.2f %10.2f %+11.2f\n", name, addresses.size(),
              occurrences(parameters, "[128]"), median(bareTimes), median(ourTimes),
              median(ourTimes) - median(bareTimes));
}

} // namespace

int main(int argc, char **argv) {
  std::string folder = argc > 1 ? argv[1] : "tests/benchmarks/kernels";
  Device device = take(Device::get(Platform::Cuda, 0));
  void *context = nullptr;
  callDriver("cuDevicePrimaryCtxRetain", &context, 0);
  callDriver("cuCtxPushCurrent_v2", context);
  Stream stream = take(Stream::create(device));

  constexpr int kSide = 128;
  auto floats = take(Buffer<float>::allocate(device, kSide));
  auto input = take(Buffer<BFloat16>::allocate(device, size_t{kSide} * kSide));
  auto output = take(Buffer<BFloat16>::allocate(device, size_t{kSide} * kSide));
  std::printf("%s, %s; median of %d rounds of %d launches\n", device.properties().name.c_str(),
              device.properties().driverVersion.c_str(), kRounds, kLaunchesPerRound);
  std::puts("kernel   parameters tensor maps  bare us  Nereid us  difference");
  compare(folder + "/streaming.py", "add", stream, {}, floats, floats, floats, kSide, 1024);
  compare(folder + "/gemm.py", "matmul", stream, {.numWarps = 8, .numStages = 3}, input, input,
          output, kSide, kSide, kSide, kSide, 1, kSide, 1, kSide, kSide, kSide, 64);
}
