// Compiles one flash attention kernel for both vendors, simulates each, and checks the results
// against a reference. With a GPU it also runs there, at full size. Arguments name other targets.
#include "../Support.h"

using nereid::Half;

namespace {

constexpr const char *kSource =
#include "attention.py.inc"
    ;
constexpr double kTolerance = 2e-3;

struct Problem {
  size_t heads, length, depth;
  int blockM, blockN;
  nereid::Options options;
  std::vector<Half> q = randomHalves(heads * length * depth, 1);
  std::vector<Half> k = randomHalves(q.size(), 2);
  std::vector<Half> v = randomHalves(q.size(), 3);

  double scale() const { return 1 / std::sqrt(static_cast<double>(depth)); }

  /// One row of the output, from the definition, in double precision.
  std::vector<double> reference(size_t row) const {
    std::vector<double> out(depth);
    double total = 0;
    for (size_t key = row / length * length, end = key + length; key < end; ++key) {
      double score = 0;
      for (size_t d = 0; d < depth; ++d)
        score += static_cast<double>(q[row * depth + d]) * k[key * depth + d];
      double weight = std::exp(score * scale());
      total += weight;
      for (size_t d = 0; d < depth; ++d)
        out[d] += weight * v[key * depth + d];
    }
    for (double &value : out)
      value /= total;
    return out;
  }
};

/// Runs the kernel on `device`, times it if that is a GPU, and checks every `stride`th row.
bool run(const nereid::Kernel &kernel, nereid::Device device, const Problem &problem,
         size_t stride) {
  using Halves = nereid::Buffer<Half>;
  Halves q = orExit(Halves::copyOf(device, problem.q)),
         k = orExit(Halves::copyOf(device, problem.k));
  Halves v = orExit(Halves::copyOf(device, problem.v)),
         out = orExit(Halves::allocate(device, q.size()));
  auto launch = [&] {
    return kernel.launch(device, {problem.length / problem.blockM, problem.heads}, q, k, v, out,
                         problem.length, problem.scale(), problem.depth, problem.blockM,
                         problem.blockN, problem.options);
  };
  orExit(launch());

  std::vector<Half> result = orExit(out.read());
  double worst = 0;
  for (size_t row = 0; row < problem.heads * problem.length; row += stride) {
    double error =
        relativeError(std::span(result).subspan(row * problem.depth), problem.reference(row));
    worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
  }
  std::printf("  %s %zu heads x %zu positions x %zu: worst relative error %.1e, %s\n",
              device.isSimulated() ? "simulated" : "ran", problem.heads, problem.length,
              problem.depth, worst, worst < kTolerance ? "right" : "WRONG");
  if (!device.isSimulated() && worst < kTolerance) {
    double milliseconds = orExit(nereid::measure(device, launch));
    auto flops = static_cast<double>(4 * problem.q.size() * problem.length);
    std::printf("  %.3f ms, %.0f TFLOP/s\n", milliseconds, flops / milliseconds / 1e9);
  }
  return worst < kTolerance;
}

void describeCode(const nereid::Kernel &kernel, nereid::Device device) {
  const nereid::DeviceProperties &chip = device.properties();
  nereid::CompiledKernel compiled = orExit(kernel.inspect(
      "*fp16:16, *fp16:16, *fp16:16, *fp16:16, i32:16, fp32, 64, 64, 64", chip.target));
  std::printf("%s, waves of %u lanes\n", chip.target.c_str(), chip.waveSize);
  for (const std::string &instruction : orExit(compiled.resources()).matrixInstructions)
    std::printf("  uses %s\n", instruction.c_str());
}

} // namespace

int main(int argc, char **argv) {
  nereid::ModuleOptions options;
  options.cacheDir = "";
  options.onCompile = [](const nereid::CompileEvent &event) {
    std::printf("  compiled in %.0f ms\n", event.milliseconds);
  };
  nereid::Module module = orExit(nereid::Module::parse(kSource, "attention.py", options));
  nereid::Kernel kernel = orExit(module.kernel("attention"));

  std::vector<std::string> targets(argv + 1, argv + argc);
  if (targets.empty())
    targets = {"sm_90a", "gfx942", "gfx1201"};
  bool isRight = true;
  Problem small{2, 192, 64, 64, 64, {}};
  for (const std::string &target : targets) {
    nereid::Device device = orExit(nereid::simulatedDevice(target));
    describeCode(kernel, device);
    isRight &= run(kernel, device, small, 1);
  }

  if (nereid::Device gpu = nereid::defaultDevice(); gpu.isSimulated()) {
    std::printf("There is no GPU here, so nothing was timed.\n");
  } else {
    std::printf("%s (%s)\n", gpu.properties().name.c_str(), gpu.properties().target.c_str());
    int blockN = gpu.properties().sharedBytes >= 160 * 1024 ? 128 : 64;
    isRight &= run(kernel, gpu, Problem{32, 8192, 128, 128, blockN, {.numWarps = 8}}, 4099);
  }
  return isRight ? 0 : 1;
}
