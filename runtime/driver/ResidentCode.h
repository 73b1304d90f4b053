// A kernel's module and log in one context of one GPU.
#pragma once

#include "runtime/DeviceLog.h"
#include "runtime/WorkQueues.h"
#include "runtime/driver/GpuDriver.h"

namespace nereid {

/// Its kernel shares it with the graphs that have recorded it.
class ResidentCode final : public Replayable, public std::enable_shared_from_this<ResidentCode> {
public:
  static Result<std::shared_ptr<ResidentCode>>
  load(GpuDriver &driver, std::shared_ptr<const KernelImage> image, FailedAssertion onFailure);
  ResidentCode(const ResidentCode &) = delete;
  ResidentCode &operator=(const ResidentCode &) = delete;
  ~ResidentCode() override;

  /// False once the context has been reset.
  bool isAlive() const { return epoch == driver.epoch(); }
  Status takeFailure() override;

  /// One launch whose guards hold.
  struct Launch {
    void *stream;
    bool isCaptured;
    Grid grid;
    /// As for `cuLaunchKernel`. `log` is the value of the one that is the log, if there is one.
    void **parameters;
    void *&log;
    bool overlaps; ///< It may start before the launch in front of it has ended.
  };
  /// As `LoadedKernel::launch`. Needs a `GpuDriver::Scope`.
  Status run(const Launch &launch, const PrintHandler &onPrint);

  void *function = nullptr;
  WorkQueues queues;

private:
  ResidentCode(GpuDriver &device, std::shared_ptr<const KernelImage> code,
               FailedAssertion onFailure);

  Status loadModule();
  Status allocateLog();
  Status enqueue(const Launch &launch) const;
  Status runWithLog(const Launch &launch, const PrintHandler &onPrint);

  GpuDriver &driver;
  std::shared_ptr<const KernelImage> image;
  FailedAssertion onFailure;
  bool isAwaited; ///< Whether a launch outside a graph is waited for, to read its log.
  uint64_t epoch = 0;
  void *module = nullptr;
  uint32_t dynamicSharedBytes = 0;

  Turn logTurn;
  char *hostLog = nullptr;
  char *deviceLog = nullptr;
};

/// "cannot `verb` kernel 'name': `cause`".
Error failedTo(const char *verb, const KernelImage &image, const Error &cause);

} // namespace nereid
