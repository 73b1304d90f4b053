#include "compiler/jit/Executable.h"

#include "compiler/jit/Background.h"
#include "compiler/jit/Unit.h"

namespace nereid::jit {
namespace {

class GpuExecutable final : public Executable {
public:
  GpuExecutable(const Unit &unit, std::shared_ptr<const Code> code,
                std::unique_ptr<LoadedKernel> kernel, FailedAssertion onFailure)
      : Executable(std::move(code), onFailure), onPrint(unit.options.onPrint),
        kernel(std::move(kernel)) {}

  Result<LaunchOutcome> launch(const Stream &stream, Grid grid, std::span<const uint64_t> arguments,
                               AllocationSource) const override {
    return kernel->launch(stream, grid, arguments, onPrint);
  }
  LoadedKernel::Resources resources() const override { return kernel->resources(); }
  Status takeFailure() const override { return kernel->takeFailure(); }

private:
  const PrintHandler &onPrint;
  std::unique_ptr<LoadedKernel> kernel;
};

class SimulatedExecutable final : public Executable {
public:
  SimulatedExecutable(const Unit &unit, std::shared_ptr<const Code> code, SimulatedImage image)
      : Executable(std::move(code), image.onFailure), onPrint(unit.options.onPrint),
        image(std::move(image)) {}

  Result<LaunchOutcome> launch(const Stream &stream, Grid grid, std::span<const uint64_t> arguments,
                               AllocationSource allocations) const override {
    return image.launch(stream, grid, arguments, allocations, onPrint);
  }

private:
  const PrintHandler &onPrint;
  SimulatedImage image;
};

} // namespace

Result<std::unique_ptr<Executable>> Executable::load(const Unit &unit, Device device,
                                                     std::shared_ptr<const Code> code,
                                                     FailedAssertion onFailure) {
  std::unique_ptr<Executable> executable;
  if (device.isSimulated()) {
    Result<SimulatedImage> image =
        SimulatedImage::load(code->image, code->bitcode, unit.source, onFailure);
    if (!image)
      return image.error();
    executable = std::make_unique<SimulatedExecutable>(unit, std::move(code), std::move(*image));
  } else {
    // The driver may take long to assemble PTX.
    Result<std::unique_ptr<LoadedKernel>> kernel =
        interruptibly([device, image = code->image, onFailure] {
          return LoadedKernel::load(device, image, onFailure);
        });
    if (!kernel)
      return kernel.error();
    executable =
        std::make_unique<GpuExecutable>(unit, std::move(code), std::move(*kernel), onFailure);
  }
  return executable;
}

} // namespace nereid::jit
