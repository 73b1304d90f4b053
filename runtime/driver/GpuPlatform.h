// One vendor's library, opened at run time.
#pragma once

#include "runtime/Locks.h"
#include "runtime/driver/VendorApi.h"

#include <nereid/device.h>

#include <initializer_list>
#include <optional>

namespace nereid {

template <class Signature>
struct VendorFunction {
  Signature *call = nullptr;
  const char *name = nullptr;
};

#define NEREID_DECLARE_FUNCTION(member, symbol, ...) VendorFunction<int(__VA_ARGS__)> member;
#define NEREID_BIND_FUNCTION(member, symbol, ...) bind(member, #symbol);

/// Made on first use and never destroyed: a vendor's library cannot be closed safely.
class GpuPlatform {
public:
  /// `platform` is `Cuda` or `Hip`.
  static GpuPlatform &get(Platform platform);
  virtual ~GpuPlatform() = default;

  /// In their primary contexts, by ordinal.
  const std::vector<Device> &devices() const { return primaries; }
  const std::string &whyUnavailable() const { return absence; }
  /// The device and context that the host application has made current on this thread.
  virtual std::optional<Device> current() = 0;
  std::optional<int> ordinalOwning(const void *address) const;

  /// Neither vendor's library works in the child of a process that had started it.
  bool isInherited() const { return generation != forkGeneration(); }

  /// The error for a call to `function` that returned `code`, in the driver's words.
  Error failure(const char *function, int code) const;

  template <class Signature, class... Arguments>
  Status call(const VendorFunction<Signature> &function, Arguments... arguments) const {
    if (int code = function.call(arguments...))
      return failure(function.name, code);
    return {};
  }

#define NEREID_DECLARE_COMMON(member, cuda, hip, ...)                                              \
  NEREID_DECLARE_FUNCTION(member, cuda, __VA_ARGS__)
  NEREID_COMMON_FUNCTIONS(NEREID_DECLARE_COMMON)
  NEREID_OPTIONAL_FUNCTIONS(NEREID_DECLARE_COMMON)
#undef NEREID_DECLARE_COMMON

protected:
  explicit GpuPlatform(Platform vendor) : platform(vendor) {}

  /// Opens the file that the environment `variable` names, or else the first of `names`, preferring
  /// one that the process has loaded already. Then finds the devices.
  void start(const char *variable, std::initializer_list<const char *> names);

  void *findSymbol(const char *name) const;
  /// A function that is missing makes the platform unavailable.
  template <class Signature>
  void bind(VendorFunction<Signature> &function, const char *name) {
    function = {reinterpret_cast<Signature *>(findSymbol(name)), name};
    if (!function.call && !missingSymbol)
      missingSymbol = name;
  }

  /// Gives 0 for an attribute that the driver does not know.
  unsigned attribute(int device, int number) const;

  virtual void bindOwnFunctions() = 0;
  virtual std::string describeError(int code) const = 0;
  /// Completes `properties`, which has what both vendors report in the same way.
  virtual Result<Device> makeDevice(int device, DeviceProperties properties) = 0;

  int versionNumber = 0;

private:
  Status open(const char *variable, std::initializer_list<const char *> names);
  Status findDevices();

  Platform platform;
  uint32_t generation = forkGeneration();
  void *library = nullptr;
  const char *missingSymbol = nullptr;
  std::vector<Device> primaries;
  std::string absence;
};

GpuPlatform &cudaPlatform();
GpuPlatform &hipPlatform();

} // namespace nereid
