// A real device: all that CUDA and HIP do alike, with hooks for the rest.
#pragma once

#include "runtime/LaunchPlan.h"
#include "runtime/driver/Captures.h"
#include "runtime/driver/Driver.h"
#include "runtime/driver/GpuPlatform.h"

namespace nereid {

class GpuDriver : public Driver {
public:
  GpuDriver(GpuPlatform &platform, DeviceProperties device)
      : Driver(std::move(device)), api(platform) {}

  /// Makes the device current on this thread for as long as it lives.
  class Scope {
  public:
    explicit Scope(GpuDriver &device)
        : driver(device),
          entered(device.api.isInherited() ? refuseChild() : device.enter(previous)) {}
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope() {
      if (previous)
        driver.leave(*previous);
    }
    const Status &status() const { return entered; }

  private:
    static Status refuseChild();

    GpuDriver &driver;
    std::optional<int> previous;
    Status entered;
  };

  template <class Signature, class... Arguments>
  Status call(const VendorFunction<Signature> &function, Arguments... arguments) {
    Scope scope(*this);
    return scope.status() ? api.call(function, arguments...) : scope.status();
  }

  /// For a function that gives a handle through its first parameter.
  template <class Signature, class... Arguments>
  Result<void *> create(const VendorFunction<Signature> &function, Arguments... arguments) {
    void *handle = nullptr;
    if (Status status = call(function, &handle, arguments...); !status)
      return status.error();
    return handle;
  }

  /// Lets this thread allocate, free and wait while it lives, without spoiling a capture that the
  /// host application has begun in the strict mode.
  class RelaxedCapture {
  public:
    explicit RelaxedCapture(GpuDriver &device) : driver(device) { exchange(); }
    RelaxedCapture(const RelaxedCapture &) = delete;
    RelaxedCapture &operator=(const RelaxedCapture &) = delete;
    ~RelaxedCapture() { exchange(); }

  private:
    void exchange() { (void)driver.call(driver.api.exchangeCaptureMode, &mode); }
    GpuDriver &driver;
    int mode = vendor::kCaptureRelaxed;
  };

  uint64_t epoch() final { return api.isInherited() ? 0 : contextNumber(); }
  Status synchronize() override;
  Result<void *> allocate(size_t bytes) override;
  void free(void *memory) override;
  Status write(void *to, const void *host, size_t bytes) override;
  Status read(void *host, const void *from, size_t bytes) override;
  Status copy(void *stream, void *to, const void *from, size_t bytes) override;
  Status fill(void *stream, void *to, uint8_t value, size_t bytes) override;
  Result<void *> createStream(bool isIndependent) override;
  void destroyStream(void *stream) override;
  Status synchronizeStream(void *stream) override;
  Result<void *> createEvent() override;
  void destroyEvent(void *event) override;
  Status recordEvent(void *event, void *stream) override;
  Status awaitEvent(void *event, void *stream) override;
  Status synchronizeEvent(void *event) override;
  Result<float> millisecondsBetween(void *start, void *end) override;
  bool isCapturing(void *stream) override;
  Status beginCapture(void *stream) override;
  Result<void *> endCapture(void *stream) override;
  Status launchGraph(void *graph, void *stream) override;
  void destroyGraph(void *graph) override;

  virtual Result<void *> loadModule(const KernelImage &image) = 0;
  /// Work that uses the module may still be queued.
  virtual void unloadModule(void *module) = 0;
  /// Readies `function` for the image's shared memory, and gives the size to pass at each launch.
  virtual Result<uint32_t> reserveShared(void *function, const KernelImage &image) = 0;
  virtual bool capturesCooperativeLaunches() const { return true; }
  /// Launches so that the kernel may start before the one in front of it has ended. Gives nothing,
  /// and launches nothing, if the driver cannot. Needs a `Scope`.
  virtual std::optional<Status> launchDependent(void *function,
                                                vendor::cuda::LaunchConfiguration configuration,
                                                void **parameters, bool isCaptured) {
    return std::nullopt;
  }
  /// Needs a `Scope`.
  virtual Status encode(const TensorMapDescription &description,
                        vendor::cuda::TensorMap &map) const = 0;
  /// A number that only this stream ever has. Needs a `Scope`.
  virtual std::optional<uint64_t> identify(void *stream) { return std::nullopt; }

  GpuPlatform &api;
  Captures captures;

private:
  /// Runs a function that waits, and then reports what the replays that it waited for have left.
  template <class... Arguments>
  Status await(const Arguments &...arguments);
  Status checkDefaultStream();

  /// Not 0 while the context lives, and another after each reset. It creates no context.
  virtual uint64_t contextNumber() { return 1; }
  /// Sets `previous` only if it had to switch; that value then goes to `leave`.
  virtual Status enter(std::optional<int> &previous) = 0;
  virtual void leave(int previous) = 0;
};

} // namespace nereid
