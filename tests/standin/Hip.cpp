// The stand-in's devices and code objects, as in HIP version STANDIN_HIP.
#include "tests/standin/CodeObject.h"
#include "tests/standin/Elf.h"
#include "tests/standin/State.h"

#include <algorithm>

namespace standin {

const char *const kDefaultDevices = "gfx942:sramecc+:xnack-";
const int kVersion = STANDIN_HIP == 5 ? 50'221'153 : STANDIN_HIP == 6 ? 60'241'134 : 70'125'424;

namespace {

constexpr int kNewestCodeObject = STANDIN_HIP < 7 ? 5 : 6;

thread_local int currentDevice = 0;

/// Fills `hipDeviceProp_t` with a pattern, but for `gcnArchName`.
int fillProperties(void *structure, int device, size_t bytes, size_t architectureOffset) {
  if (!isDevice(device))
    return fail(InvalidDevice);
  const std::string &architecture = state().chips[device].architecture;
  std::memset(structure, '#', bytes);
  std::memcpy(static_cast<char *>(structure) + architectureOffset, architecture.c_str(),
              architecture.size() + 1);
  return Success;
}

struct ErrorText {
  int code;
  const char *name;
  const char *text;
};

constexpr ErrorText kErrors[] = {
    {InvalidValue, "hipErrorInvalidValue", "invalid argument"},
    {OutOfMemory, "hipErrorOutOfMemory", "out of memory"},
    {InvalidConfiguration, "hipErrorInvalidConfiguration", "invalid configuration argument"},
    {NoDevice, "hipErrorNoDevice", "no ROCm-capable device is detected"},
    {InvalidDevice, "hipErrorInvalidDevice", "invalid device ordinal"},
    {InvalidImage, "hipErrorInvalidImage", "device kernel image is invalid"},
    {NoBinaryForGpu, "hipErrorNoBinaryForGpu", "no kernel image is available"},
    {InvalidHandle, "hipErrorInvalidHandle", "invalid resource handle"},
    {IllegalState, "hipErrorIllegalState", "not possible in the present state"},
    {NotFound, "hipErrorNotFound", "named symbol not found"},
    {IllegalAddress, "hipErrorIllegalAddress", "an illegal memory access was encountered"},
    {LaunchOutOfResources, "hipErrorLaunchOutOfResources", "too many resources requested"},
    {LaunchFailed, "hipErrorLaunchFailure", "unspecified launch failure"},
    {CooperativeLaunchTooLarge, "hipErrorCooperativeLaunchTooLarge", "too many blocks"},
    {CaptureImplicit, "hipErrorStreamCaptureImplicit", "would depend on a capturing stream"},
    {CaptureUnsupported, "hipErrorStreamCaptureUnsupported", "not permitted when capturing"},
    {CaptureInvalidated, "hipErrorStreamCaptureInvalidated", "an error during capture"},
    {999, "hipErrorUnknown", "unknown error"},
};

const ErrorText &findError(int code) {
  return *std::ranges::find(kErrors, std::end(kErrors) - 1, code, &ErrorText::code);
}

} // namespace

Chip describeChip(std::string architecture) {
  uint32_t waveSize = architecture.starts_with("gfx9") ? 64 : 32;
  uint32_t kibibytes = architecture.starts_with("gfx1250")  ? 320
                       : architecture.starts_with("gfx950") ? 160
                                                            : 64;
  return {std::move(architecture), waveSize, kibibytes * 1024, 304};
}

const Context *currentContext() {
  static constexpr Context kContexts[] = {{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}, {8}, {9}};
  return isDevice(currentDevice) ? &kContexts[currentDevice] : nullptr;
}

int checkLaunch(const Function &function, const Launch &launch) {
  const Kernel &kernel = function.kernel;
  if (uint64_t{launch.grid[0]} * launch.threads > UINT32_MAX)
    return InvalidConfiguration;
  if (kernel.fixedSharedBytes + launch.dynamicSharedBytes >
      state().chips[launch.device].sharedBytes)
    return InvalidValue;
  // A card would find these only as wrong results or a fault.
  if (launch.threads % kernel.waveSize != 0)
    return InvalidConfiguration;
  // From gfx12 on, one register holds the ids along both of these axes.
  if (state().chips[launch.device].architecture.starts_with("gfx12") &&
      std::max(launch.grid[1], launch.grid[2]) > UINT16_MAX)
    ++state().control.accidents;
  for (const Parameter &parameter : kernel.parameters) {
    const void *address =
        parameter.isPointer ? readAt<void *>(launch.parameters.data(), parameter.offset) : nullptr;
    if (address && !findAllocation(address, 0))
      return IllegalAddress;
  }
  return Success;
}

} // namespace standin

using namespace standin;

STANDIN_EXPORT int hipInit(unsigned flags) {
  STANDIN_ENTER;
  return !state().chips.empty() ? Success : fail(STANDIN_HIP == 5 ? InvalidDevice : NoDevice);
}

STANDIN_EXPORT const char *hipGetErrorName(int code) { return findError(code).name; }

STANDIN_EXPORT const char *hipGetErrorString(int code) {
  return STANDIN_HIP == 5 ? findError(code).name : findError(code).text;
}

STANDIN_EXPORT int hipGetLastError() { return takeLastError(); }

STANDIN_EXPORT int hipGetDevice(int *device) {
  STANDIN_ENTER;
  *device = currentDevice;
  return Success;
}

STANDIN_EXPORT int hipSetDevice(int device) {
  STANDIN_ENTER;
  if (!isDevice(device))
    return fail(InvalidDevice);
  currentDevice = device;
  return Success;
}

STANDIN_EXPORT int hipGetDeviceProperties(void *structure, int device) {
  STANDIN_ENTER;
  return fillProperties(structure, device, 792, 396);
}

#if STANDIN_HIP >= 6
STANDIN_EXPORT int hipGetDevicePropertiesR0600(void *structure, int device) {
  STANDIN_ENTER;
  return fillProperties(structure, device, 1472, 1160);
}
#endif

STANDIN_EXPORT int hipDeviceGetAttribute(int *value, int attribute, int device) {
  STANDIN_ENTER;
  if (!isDevice(device))
    return fail(InvalidDevice);
  const Chip &chip = state().chips[device];
  const std::map<int, uint32_t> values = {
      {19, 1U << 20}, {63, chip.computeUnits}, {74, chip.sharedBytes}, {87, chip.waveSize}};
  if (!values.contains(attribute))
    return fail(InvalidValue);
  *value = static_cast<int>(values.at(attribute));
  return Success;
}

STANDIN_EXPORT int hipModuleLoadData(void **module, const void *image) {
  STANDIN_ENTER;
  std::optional<CodeObject> object = readCodeObject(image);
  if (!object || object->version > kNewestCodeObject)
    return fail(InvalidImage);
  // A feature that the code object leaves out matches either setting of the device.
  const Chip &chip = state().chips[currentDevice];
  if (object->target != chip.architecture &&
      object->target != chip.architecture.substr(0, chip.architecture.find(':')))
    return fail(NoBinaryForGpu);
  for (const Kernel &kernel : object->kernels)
    if (kernel.waveSize != chip.waveSize || kernel.fixedSharedBytes > chip.sharedBytes)
      return fail(InvalidImage);
  return addModule(module, std::move(object->kernels), chip.sharedBytes);
}
