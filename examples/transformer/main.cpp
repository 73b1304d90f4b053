// Serves a transformer block as an application would: warm up, freeze, capture a graph, replay it.
// It takes the first GPU, or the simulator. An argument names a target to simulate.
#include "Model.h"

using Halves = nereid::Buffer<nereid::Half>;

namespace {

constexpr const char *kSource =
#include "kernels.py.inc"
    ;

class Block {
public:
  Block(const nereid::Module &module, nereid::Device device, const Weights &weights)
      : module(module), device(device), weights(weights) {}

  /// Queues the eight launches. The first failure stops it.
  nereid::Status forward(const nereid::Stream &stream, const Halves &x, const Halves &out) const {
    constexpr int kBlock = 64;
    auto project = [&](const Halves &in, const Halves &w, nereid::Argument residual,
                       const Halves &to) {
      size_t n = to.size() / kTokens, k = in.size() / kTokens;
      auto grid = [n](const nereid::Bindings &tuned) {
        return nereid::Grid(nereid::cdiv(kTokens, tuned["BM"].integer()),
                            n / tuned["BN"].integer());
      };
      return linear.launch(stream, grid, in, w, residual, to, kTokens, n, k);
    };
    nereid::Status status = norm.launch(stream, kTokens, x, attentionGain, normed, kWidth);
    if (status)
      status = project(normed, qkvWeight, nullptr, qkv);
    if (status)
      status = attention.launch(stream, {nereid::cdiv(kTokens, kBlock), kWidth / kHeadDepth}, qkv,
                                mixed, kTokens, kWidth, kHeadDepth, kBlock);
    if (status)
      status = project(mixed, projection, x, middle);
    if (status)
      status = norm.launch(stream, kTokens, middle, mlpGain, normed, kWidth);
    if (status)
      status = project(normed, gateUpWeight, nullptr, gateUp);
    if (status)
      status = swiglu.launch(stream, kTokens, gateUp, hidden, nereid::Named{"HIDDEN", kHidden});
    return status ? project(hidden, down, middle, out) : status;
  }

  Halves rows(size_t width) const { return orExit(Halves::allocate(device, kTokens * width)); }

private:
  Halves upload(std::span<const nereid::Half> values) const {
    return orExit(Halves::copyOf(device, values));
  }

  const nereid::Module &module;
  nereid::Device device;
  const Weights &weights;
  nereid::Kernel norm = orExit(module.kernel("rms_norm")), linear = orExit(module.kernel("linear"));
  nereid::Kernel attention = orExit(module.kernel("attention"));
  nereid::Kernel swiglu = orExit(module.kernel("swiglu"));
  Halves attentionGain = upload(weights.attentionGain), mlpGain = upload(weights.mlpGain);
  Halves qkvWeight = upload(weights.qkv), projection = upload(weights.projection);
  Halves gateUpWeight = upload(weights.gateUp), down = upload(weights.down);
  Halves normed = rows(kWidth), qkv = rows(3 * kWidth), mixed = rows(kWidth), middle = rows(kWidth);
  Halves gateUp = rows(2 * kHidden), hidden = rows(kHidden);
};

} // namespace

int main(int argc, char **argv) {
  nereid::Device device =
      argc > 1 ? orExit(nereid::simulatedDevice(argv[1])) : nereid::defaultDevice();
  nereid::ModuleOptions options;
  options.onCompile = [](const nereid::CompileEvent &event) {
    std::printf("%s %s: %s\n", event.fromCache ? "loaded" : "compiled", event.kernel.c_str(),
                event.reason.c_str());
  };
  nereid::Module module = orExit(nereid::Module::parse(kSource, "kernels.py", options));
  Weights weights;
  Block block(module, device, weights);
  Halves x = block.rows(kWidth), out = block.rows(kWidth);
  nereid::Stream stream = orExit(nereid::Stream::create(device));

  // The first pass compiles and tunes. After `freeze`, nothing does.
  orExit(x.write(randomHalves(x.size(), 7)));
  orExit(block.forward(stream, x, out));
  orExit(module.freeze());
  nereid::Graph graph =
      orExit(nereid::Graph::capture(stream, [&] { return block.forward(stream, x, out); }));

  bool isRight = true;
  for (unsigned request = 1; request <= 2; ++request) {
    std::vector<nereid::Half> input = randomHalves(x.size(), 7 + request);
    orExit(x.write(input));
    orExit(graph.launch(stream));
    orExit(stream.synchronize());
    double error = relativeError(orExit(out.read()), reference::block(weights, input));
    std::printf("request %u on %s: relative error %.1e\n", request,
                device.properties().name.c_str(), error);
    isRight &= error < 3e-3;
  }
  if (!device.isSimulated())
    std::printf("a replay takes %.1f us\n",
                1e3 * orExit(nereid::measure(stream, [&] { return graph.launch(stream); })));
  return isRight ? 0 : 1;
}
