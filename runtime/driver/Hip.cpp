// What is particular to the HIP runtime, in versions 5, 6 and 7.
#include "runtime/Compatibility.h"
#include "runtime/driver/GpuDriver.h"

namespace nereid {
namespace {

using namespace vendor::hip;

class HipPlatform final : public GpuPlatform {
public:
  HipPlatform() : GpuPlatform(Platform::Hip) {
    start("NEREID_HIP_LIBRARY",
          {"libamdhip64.so.7", "libamdhip64.so.6", "/opt/rocm/lib/libamdhip64.so",
           "libamdhip64.so.5", "libamdhip64.so"});
  }

  std::optional<Device> current() override {
    int ordinal = 0;
    if (devices().empty() || isInherited() || !call(currentDevice, &ordinal) ||
        static_cast<size_t>(ordinal) >= devices().size())
      return std::nullopt;
    return devices()[ordinal];
  }

  int majorVersion() const { return versionNumber / 10'000'000; }

  NEREID_HIP_FUNCTIONS(NEREID_DECLARE_FUNCTION)

private:
  void bindOwnFunctions() override;
  std::string describeError(int code) const override;
  Result<Device> makeDevice(int device, DeviceProperties properties) override;

  VendorFunction<const char *(int)> errorName;
  VendorFunction<const char *(int)> errorText;
  VendorFunction<int(void *, int)> deviceProperties;
  const PropertiesLayout *layout = &kPropertiesLayouts[0];
};

class HipDriver final : public GpuDriver {
public:
  HipDriver(HipPlatform &platform, DeviceProperties properties)
      : GpuDriver(platform, std::move(properties)), hip(platform) {}

  Result<void *> loadModule(const KernelImage &image) override {
    return create(api.loadModule, image.code.data());
  }
  void unloadModule(void *module) override {
    // HIP does not promise to wait for a kernel that is still running this code. `hipFree` waits
    // for the whole device, and unlike `hipDeviceSynchronize` it spoils no capture.
    if (Result<void *> byte = allocate(1); byte && call(api.free, *byte))
      (void)call(api.unloadModule, module);
  }
  Result<uint32_t> reserveShared(void *function, const KernelImage &image) override { return 0; }
  /// Earlier versions may run such a launch at once, and leave it out of the graph.
  bool capturesCooperativeLaunches() const override { return hip.majorVersion() >= 7; }
  Status encode(const TensorMapDescription &, vendor::cuda::TensorMap &) const override {
    return Error("an AMD device has no tensor maps", Error::Kind::Internal);
  }

private:
  Status enter(std::optional<int> &previous) override {
    int current = 0;
    Status status = hip.call(hip.currentDevice, &current);
    if (!status || current == properties.ordinal)
      return status;
    status = hip.call(hip.setDevice, properties.ordinal);
    if (status)
      previous = current;
    return status;
  }
  void leave(int previous) override { hip.setDevice.call(previous); }

  HipPlatform &hip;
};

void HipPlatform::bindOwnFunctions() {
  NEREID_HIP_FUNCTIONS(NEREID_BIND_FUNCTION)
  bind(errorName, "hipGetErrorName");
  bind(errorText, "hipGetErrorString");
  if (!findSymbol(layout->symbol))
    layout = &kPropertiesLayouts[1];
  bind(deviceProperties, layout->symbol);
}

std::string HipPlatform::describeError(int code) const {
  // HIP also keeps the code for `hipGetLastError`, where the host would take it for its own.
  takeLastError.call();
  std::string name = errorName.call(code);
  std::string text = errorText.call(code);
  return text == name ? name : text + " (" + name + ")";
}

Result<Device> HipPlatform::makeDevice(int device, DeviceProperties properties) {
  // Twice the size, in case a later version has grown the structure.
  std::vector<char> structure(2 * layout->bytes);
  if (Status status = call(deviceProperties, structure.data(), properties.ordinal); !status)
    return status.error();
  std::string_view name(&structure[layout->architectureOffset], kArchitectureBytes);
  properties.architecture = name.substr(0, std::min(name.find(':'), name.find('\0')));
  properties.target = nearestTarget(properties.architecture);
  properties.waveSize = attribute(device, kWarpSize);
  properties.computeUnits = attribute(device, kMultiprocessors);
  properties.sharedBytes = attribute(device, kSharedBytes);
  properties.cacheBytes = attribute(device, kCacheBytes);
  properties.driverVersion =
      "HIP " + std::to_string(majorVersion()) + "." + std::to_string(versionNumber / 100'000 % 100);
  return Device(*new HipDriver(*this, std::move(properties)));
}

} // namespace

GpuPlatform &hipPlatform() {
  static auto *platform = new HipPlatform;
  return *platform;
}

} // namespace nereid
