// What is particular to the CUDA Driver API: contexts, PTX and tensor maps.
#include "runtime/Compatibility.h"
#include "runtime/driver/GpuDriver.h"

#include <atomic>
#include <map>

namespace nereid {
namespace {

using namespace vendor::cuda;

class CudaDriver;

class CudaPlatform final : public GpuPlatform {
public:
  CudaPlatform() : GpuPlatform(Platform::Cuda) { start("NEREID_CUDA_LIBRARY", {"libcuda.so.1"}); }

  std::optional<Device> current() override;
  int driverVersion() const { return versionNumber; }

  NEREID_CUDA_FUNCTIONS(NEREID_DECLARE_FUNCTION)

private:
  void bindOwnFunctions() override{NEREID_CUDA_FUNCTIONS(NEREID_BIND_FUNCTION)} std::string
      describeError(int code) const override;
  Result<Device> makeDevice(int device, DeviceProperties properties) override;
  std::optional<Device> adopt(const CudaDriver &primary, void *context);

  Mutex mutex;
  /// The host application's own contexts. An address may be reused; an id never is.
  std::map<uint64_t, CudaDriver *> adopted;
};

class CudaDriver final : public GpuDriver {
public:
  /// With no `context`, the device's primary one is retained on first use.
  CudaDriver(CudaPlatform &platform, DeviceProperties properties, int device, void *context)
      : GpuDriver(platform, std::move(properties)), handle(device), cuda(platform),
        isPrimary(!context), retained(context) {}

  /// Never creates the primary context just to compare with it.
  bool uses(void *context) {
    unsigned flags = 0;
    int active = 0;
    if (!retained && cuda.call(cuda.primaryState, handle, &flags, &active) && active != 0)
      (void)retain();
    return retained == context;
  }

  Result<void *> loadModule(const KernelImage &image) override;
  void unloadModule(void *module) override { (void)call(api.unloadModule, module); }
  Result<uint32_t> reserveShared(void *function, const KernelImage &image) override;
  std::optional<Status> launchDependent(void *function, LaunchConfiguration configuration,
                                        void **parameters, bool isCaptured) override;
  Status encode(const TensorMapDescription &description, TensorMap &map) const override;
  std::optional<uint64_t> identify(void *stream) override;

  const int handle;

private:
  Status retain();
  uint64_t contextNumber() override;
  Status enter(std::optional<int> &previous) override;
  void leave(int previous) override {
    void *popped = nullptr;
    cuda.popContext.call(&popped);
  }

  CudaPlatform &cuda;
  const bool isPrimary;
  Mutex mutex;
  std::atomic<void *> retained;
  std::atomic<uint64_t> retainedNumber = 0;
};

std::string CudaPlatform::describeError(int code) const {
  const char *name = nullptr;
  const char *text = nullptr;
  if (errorName.call(code, &name) != 0 || errorText.call(code, &text) != 0)
    return "error " + std::to_string(code);
  return std::string(text) + " (" + name + ")";
}

Result<Device> CudaPlatform::makeDevice(int device, DeviceProperties properties) {
  properties.architecture =
      "sm_" + std::to_string(attribute(device, kMajor) * 10 + attribute(device, kMinor));
  properties.target = nearestTarget(properties.architecture);
  properties.waveSize = attribute(device, kWarpSize);
  properties.computeUnits = attribute(device, kMultiprocessors);
  properties.sharedBytes = attribute(device, kSharedBytesOptIn);
  properties.cacheBytes = attribute(device, kCacheBytes);
  properties.driverVersion = "CUDA " + std::to_string(versionNumber / 1000) + "." +
                             std::to_string(versionNumber % 1000 / 10);
  return Device(*new CudaDriver(*this, std::move(properties), device, nullptr));
}

std::optional<Device> CudaPlatform::current() {
  void *context = nullptr;
  int handle = 0;
  if (devices().empty() || isInherited() || currentContext.call(&context) != 0 || !context ||
      contextDevice.call(&handle) != 0)
    return std::nullopt;
  for (Device device : devices()) {
    auto &primary = static_cast<CudaDriver &>(device.driver());
    if (primary.handle == handle)
      return primary.uses(context) ? device : adopt(primary, context);
  }
  return std::nullopt;
}

std::optional<Device> CudaPlatform::adopt(const CudaDriver &primary, void *context) {
  uint64_t id = 0;
  if (contextId.call(context, &id) != 0)
    return std::nullopt;
  std::lock_guard lock(mutex);
  CudaDriver *&driver = adopted[id];
  if (!driver)
    driver = new CudaDriver(*this, primary.properties, primary.handle, context);
  return Device(*driver);
}

Status CudaDriver::retain() {
  std::lock_guard lock(mutex);
  void *context = nullptr;
  Status status = cuda.call(cuda.retainPrimary, &context, handle);
  if (status) {
    retained = context;
    retainedNumber = contextNumber();
  }
  return status;
}

/// A reset leaves the primary context's handle as it is. It has no id until it is retained again,
/// and then a new one. After a trap any call may fail, but the context and its logs are still
/// there.
uint64_t CudaDriver::contextNumber() {
  constexpr int kIllegalInstruction = 715, kLaunchFailed = 719;
  uint64_t id = 0;
  void *context = retained;
  if (isPrimary && !context)
    return 0;
  int failure = isPrimary ? cuda.contextId.call(context, &id) : 0;
  if (failure == kIllegalInstruction || failure == kLaunchFailed)
    return retainedNumber;
  return failure == 0 ? id + 1 : 0;
}

Status CudaDriver::enter(std::optional<int> &previous) {
  if (uint64_t number = contextNumber(); isPrimary && (number == 0 || number != retainedNumber))
    if (Status status = retain(); !status)
      return status;
  void *current = nullptr;
  if (cuda.currentContext.call(&current) == 0 && current == retained)
    return {};
  Status status = cuda.call(cuda.pushContext, retained.load());
  if (status)
    previous = 0;
  return status;
}

Result<void *> CudaDriver::loadModule(const KernelImage &image) {
  // A driver refuses a cubin from a newer major toolkit, and may still compile the PTX.
  if (!image.cubin.empty() && runsCubin(image.target, properties.architecture))
    if (Result<void *> module = create(api.loadModule, image.cubin.data()))
      return module;

  Scope scope(*this);
  if (!scope.status())
    return scope.status().error();
  std::vector<char> log(8192);
  int options[] = {kJitErrorLog, kJitErrorLogBytes};
  void *values[] = {log.data(), std::bit_cast<void *>(log.size() - 1)};
  void *module = nullptr;
  int code = cuda.compileModule.call(&module, image.code.c_str(), 2, options, values);
  if (code == 0)
    return module;
  std::string message = cuda.failure(cuda.compileModule.name, code).message();
  if (code == kErrorUnsupportedPtx)
    message += "; the driver, " + properties.driverVersion + ", is too old for this PTX";
  if (log[0] != '\0')
    message += "\n" + std::string(log.data());
  return Error(message, lacksRegisters(message) ? Error::Kind::Resources : Error::Kind::Device);
}

Result<uint32_t> CudaDriver::reserveShared(void *function, const KernelImage &image) {
  constexpr uint32_t kWithoutOptIn = 48 * 1024;
  if (image.sharedBytes > kWithoutOptIn)
    if (Status status = call(cuda.setFunctionAttribute, function, kFunctionMaxDynamicShared,
                             static_cast<int>(image.sharedBytes));
        !status)
      return status.error();
  return image.sharedBytes;
}

std::optional<uint64_t> CudaDriver::identify(void *stream) {
  uint64_t id = 0;
  return cuda.streamId.call(stream, &id) == 0 ? std::optional(id) : std::nullopt;
}

std::optional<Status> CudaDriver::launchDependent(void *function, LaunchConfiguration configuration,
                                                  void **parameters, bool isCaptured) {
  constexpr int kFirstWithOverlapInGraphs = 12030;
  if (isCaptured && cuda.driverVersion() < kFirstWithOverlapInGraphs)
    return std::nullopt;
  LaunchAttribute overlap{kLaunchMayOverlap, {1}};
  configuration.attributes = &overlap;
  configuration.attributeCount = 1;
  return cuda.call(cuda.launchWith, &configuration, function, parameters, nullptr);
}

Status CudaDriver::encode(const TensorMapDescription &description, TensorMap &map) const {
  static constexpr int kTypes[][4] = {{kMapUint8, kMapUint16, kMapUint32, kMapUint64},
                                      {0, kMapFloat16, kMapFloat32, kMapFloat64},
                                      {0, kMapBfloat16}};
  static constexpr int kSwizzles[] = {kMapNoSwizzle, kMapSwizzle32, kMapSwizzle64, kMapSwizzle128};
  static constexpr uint32_t kEveryElement[kMaxTensorRank] = {1, 1, 1, 1, 1};
  // The next tile of a long row will be wanted soon, and memory gives both sooner together.
  constexpr uint64_t kLongRowBytes = 1024;
  bool isLong = description.extents[0] * description.elementBytes >= kLongRowBytes;
  Status status = cuda.call(
      cuda.encodeTensorMap, &map,
      kTypes[static_cast<size_t>(description.format)][std::countr_zero(description.elementBytes)],
      description.rank, std::bit_cast<const void *>(description.base), description.extents.data(),
      description.strides.data(), description.box.data(), kEveryElement, kMapNoInterleave,
      kSwizzles[std::bit_width(description.swizzleBytes / 32)],
      isLong ? kMapPromote256 : kMapPromote128, kMapZeroFill);

  // Drivers up to 13.1 set bit 85 for a tensor that spans 128 KiB or more, and then the chip may
  // touch memory past a smaller allocation. Our extents say nothing about the allocation.
  constexpr int kLastAffectedDriver = 13010;
  if (status && cuda.driverVersion() <= kLastAffectedDriver)
    map.words[1] &= ~(uint64_t{1} << 21);
  return status;
}

} // namespace

GpuPlatform &cudaPlatform() {
  static auto *platform = new CudaPlatform;
  return *platform;
}

} // namespace nereid
