#include "runtime/driver/ResidentCode.h"

#include <algorithm>

namespace nereid {
namespace {

/// The host memory of a kernel with messages: a log with no room, for the launches that nothing
/// waits for, and then the real one.
constexpr size_t kLogOffset = deviceLogBytes(0);
constexpr size_t kLogMemoryBytes = kLogOffset + deviceLogBytes(kDeviceLogCapacity);

} // namespace

Error failedTo(const char *verb, const KernelImage &image, const Error &cause) {
  return Error(std::string("cannot ") + verb + " kernel '" + image.name + "': " + cause.message(),
               cause.kind());
}

Result<std::shared_ptr<ResidentCode>> ResidentCode::load(GpuDriver &driver,
                                                         std::shared_ptr<const KernelImage> image,
                                                         FailedAssertion onFailure) {
  std::shared_ptr<ResidentCode> code(new ResidentCode(driver, std::move(image), onFailure));
  if (Status status = code->loadModule(); !status)
    return failedTo("load", *code->image, status.error());
  return code;
}

ResidentCode::ResidentCode(GpuDriver &device, std::shared_ptr<const KernelImage> code,
                           FailedAssertion onFailure)
    : driver(device), image(std::move(code)), onFailure(onFailure),
      isAwaited(std::ranges::any_of(image->messages, [&](const DeviceMessage &message) {
        return !message.isAssertion || onFailure == FailedAssertion::Stops;
      })) {}

ResidentCode::~ResidentCode() {
  if (!module || !isAlive())
    return;
  GpuDriver::RelaxedCapture relaxed(driver);
  driver.unloadModule(module);
  if (hostLog)
    (void)driver.call(driver.api.freeHost, hostLog);
}

Status ResidentCode::loadModule() {
  GpuDriver::RelaxedCapture relaxed(driver);
  Result<void *> loaded = driver.loadModule(*image);
  if (!loaded)
    return loaded.error();
  module = *loaded;
  epoch = driver.epoch();
  if (Status status = driver.call(driver.api.findFunction, &function, module, image->name.c_str());
      !status)
    return status;
  Result<uint32_t> shared = driver.reserveShared(function, *image);
  if (!shared)
    return shared.error();
  dynamicSharedBytes = *shared;
  return image->messages.empty() ? Status() : allocateLog();
}

Status ResidentCode::allocateLog() {
  Result<void *> host = driver.create(
      driver.api.allocateHost, isAwaited ? kLogMemoryBytes : kLogOffset, vendor::kHostMapped);
  if (!host)
    return host.error();
  hostLog = static_cast<char *>(*host);
  resetDeviceLog(hostLog, 0, onFailure);
  Result<void *> mapped = driver.create(driver.api.mapHost, hostLog, 0U);
  if (!mapped)
    return mapped.error();
  deviceLog = static_cast<char *>(*mapped);
  return {};
}

Status ResidentCode::takeFailure() {
  if (!hostLog || !isAlive())
    return {};
  std::atomic_ref failed(reinterpret_cast<DeviceLogHeader *>(hostLog)->failedAssertion);
  if (failed.load() == 0)
    return {};
  DeviceLogHeader log{.failedAssertion = failed.exchange(0)};
  Status status = reportDeviceLog(image->messages, &log, 0, {});
  if (status || onFailure == FailedAssertion::Traps)
    return status;
  return Error(status.error().message() + "\nnote: in an earlier replay of a graph that holds '" +
                   image->name + "'",
               Error::Kind::Device);
}

Status ResidentCode::enqueue(const Launch &launch) const {
  const GpuPlatform &api = driver.api;
  auto side = [&](size_t axis) { return static_cast<unsigned>(launch.grid[axis]); };
  auto start = [&](const auto &entry, auto... rest) {
    return api.call(entry, function, side(0), side(1), side(2), image->threads, 1U, 1U,
                    dynamicSharedBytes, launch.stream, launch.parameters, rest...);
  };
  std::optional<Status> overlapped;
  if (launch.overlaps && !image->cooperative)
    overlapped = driver.launchDependent(
        function,
        {{side(0), side(1), side(2)}, {image->threads, 1, 1}, dynamicSharedBytes, launch.stream},
        launch.parameters, launch.isCaptured);
  Status status;
  if (overlapped)
    status = *overlapped;
  else if (!image->cooperative)
    status = start(api.launch, nullptr);
  else if (api.launchTogether.call && (!launch.isCaptured || driver.capturesCooperativeLaunches()))
    status = start(api.launchTogether);
  else
    status = Error(driver.properties.driverVersion + " cannot " +
                       (launch.isCaptured ? "capture" : "launch") + " a cooperative grid",
                   Error::Kind::Device);
  return status ? status : failedTo("launch", *image, status.error());
}

Status ResidentCode::run(const Launch &launch, const PrintHandler &onPrint) {
  if (launch.isCaptured) {
    driver.captures.keep(launch.stream, shared_from_this());
    if (onFailure == FailedAssertion::Stops &&
        std::ranges::any_of(image->messages, &DeviceMessage::isAssertion))
      driver.captures.watch(shared_from_this());
  } else if (isAwaited) {
    return runWithLog(launch, onPrint);
  }
  launch.log = deviceLog;
  return enqueue(launch);
}

Status ResidentCode::runWithLog(const Launch &launch, const PrintHandler &onPrint) {
  std::string printed;
  Status status;
  {
    Turn::Taken turn(logTurn);
    if (!turn.status())
      return turn.status();
    resetDeviceLog(hostLog + kLogOffset, kDeviceLogCapacity);
    launch.log = deviceLog + kLogOffset;
    if (status = enqueue(launch); !status)
      return status;
    GpuDriver::RelaxedCapture relaxed(driver);
    Status waited = driver.api.call(driver.api.synchronizeStream, launch.stream);
    // A failed assertion may trap, and then the log says more than the driver does.
    status = reportDeviceLog(image->messages, hostLog + kLogOffset, kDeviceLogCapacity,
                             [&](std::string_view text) { printed = text; });
    if (status && !waited)
      status = failedTo("run", *image, waited.error());
  }
  if (onPrint && !printed.empty())
    onPrint(printed);
  return status;
}

} // namespace nereid
