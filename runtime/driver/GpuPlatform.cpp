#include "runtime/driver/GpuPlatform.h"

#include "runtime/Text.h"

#include <cstdlib>
#include <dlfcn.h>

namespace nereid {

GpuPlatform &GpuPlatform::get(Platform platform) {
  return platform == Platform::Cuda ? cudaPlatform() : hipPlatform();
}

void GpuPlatform::start(const char *variable, std::initializer_list<const char *> names) {
  Status status = open(variable, names);
  if (status)
    status = findDevices();
  if (!status) {
    primaries.clear();
    absence = status.error().message();
  }
}

Status GpuPlatform::open(const char *variable, std::initializer_list<const char *> names) {
  constexpr int kFlags = RTLD_NOW | RTLD_LOCAL;
  if (const char *path = secure_getenv(variable)) {
    if (*path == '\0')
      return Error(std::string(variable) + " is set and empty");
    library = dlopen(path, kFlags);
    if (!library)
      return Error(std::string(variable) + ": " + dlerror());
  }
  for (int flags : {kFlags | RTLD_NOLOAD, kFlags})
    for (const char *name : names)
      if (!library)
        library = dlopen(name, flags);
  if (!library)
    return Error("no driver library could be loaded (tried " +
                 commaSeparated(names, [](const char *name) { return name; }) + ")");

#define NEREID_BIND_COMMON(member, cuda, hip, ...)                                                 \
  bind(member, platform == Platform::Cuda ? #cuda : #hip);
  NEREID_COMMON_FUNCTIONS(NEREID_BIND_COMMON)
#undef NEREID_BIND_COMMON
#define NEREID_BIND_OPTIONAL(member, cuda, hip, ...)                                               \
  if (const char *name = platform == Platform::Cuda ? #cuda : #hip; findSymbol(name))              \
    bind(member, name);
  NEREID_OPTIONAL_FUNCTIONS(NEREID_BIND_OPTIONAL)
#undef NEREID_BIND_OPTIONAL
  bindOwnFunctions();
  if (missingSymbol)
    return Error("the driver is too old: it has no " + std::string(missingSymbol) +
                 "; Nereid needs " + (platform == Platform::Cuda ? "CUDA 12.0" : "HIP 5.2"));
  return {};
}

Status GpuPlatform::findDevices() {
  // With no device, what `hipInit` returns depends on the version, so the count decides.
  int started = init.call(0);
  int count = 0;
  int counted = deviceCount.call(&count);
  if (started == vendor::kErrorNoDevice || counted == vendor::kErrorNoDevice ||
      (started == 0 && counted == 0 && count == 0))
    return Error("the driver is installed, and finds no device");
  if (started != 0 || counted != 0)
    return started != 0 ? failure(init.name, started) : failure(deviceCount.name, counted);
  if (Status status = call(version, &versionNumber); !status)
    return status;

  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int handle = 0;
    char name[256] = {};
    size_t bytes = 0;
    Status status = call(device, &handle, ordinal);
    if (status)
      status = call(deviceName, name, static_cast<int>(sizeof name - 1), handle);
    if (status)
      status = call(deviceMemory, &bytes, handle);
    if (!status)
      return status;
    Result<Device> made = makeDevice(
        handle, {.platform = platform, .ordinal = ordinal, .name = name, .memoryBytes = bytes});
    if (!made)
      return made.error();
    primaries.push_back(*made);
  }
  return {};
}

void *GpuPlatform::findSymbol(const char *name) const { return dlsym(library, name); }

unsigned GpuPlatform::attribute(int device, int number) const {
  int value = 0;
  return call(deviceAttribute, &value, number, device) ? static_cast<unsigned>(value) : 0;
}

std::optional<int> GpuPlatform::ordinalOwning(const void *address) const {
  int ordinal = 0;
  if (primaries.empty() || isInherited() ||
      !call(pointerAttribute, &ordinal, vendor::kPointerDeviceOrdinal, address))
    return std::nullopt;
  return ordinal;
}

Error GpuPlatform::failure(const char *function, int code) const {
  std::string message = std::string(function) + " failed: " + describeError(code);
  switch (code) {
  case vendor::kErrorCooperativeLaunchTooLarge:
    message += "; all programs of a cooperative grid must fit the device at once";
    [[fallthrough]];
  case vendor::kErrorLaunchOutOfResources:
    return Error(message, Error::Kind::Resources);
  case vendor::kErrorCaptureImplicit:
    message += "; the default stream cannot be used while a stream that is ordered with it is "
               "being captured";
    [[fallthrough]];
  default:
    return Error(message, Error::Kind::Device);
  }
}

} // namespace nereid
