// Gives a test the stand-in library that this process has opened, and checks that it leaks nothing.
#pragma once

#include "runtime/LoadedKernel.h"
#include "tests/standin/StandIn.h"
#include "tests/unit/driver/fixture/Images.h"
#include "tests/unit/runtime/Expect.h"

#include <cstdlib>
#include <cstring>
#include <dlfcn.h>

namespace nereid {

/// How many times this thread has called `operator new`.
uint64_t allocationCount();

inline Status statusOf(const Result<LaunchOutcome> &outcome) {
  return outcome ? Status() : outcome.error();
}

class DriverTest : public testing::Test {
protected:
  void SetUp() override {
    devices = Device::all();
    if (!devices.empty()) {
      isCuda = devices[0].properties().platform == Platform::Cuda;
      library = dlopen(isCuda ? "libcuda.so.1" : std::getenv("NEREID_HIP_LIBRARY"), RTLD_NOW);
    }
    ASSERT_TRUE(library && dlsym(library, "standinControl")) << "run these tests through ctest";
    control = function<standin::Control *()>("standinControl")();
    version = control->version;
    kept = control->liveObjects;
  }
  void TearDown() override {
    if (!control)
      return;
    EXPECT_EQ(control->liveObjects, kept);
    EXPECT_EQ(std::exchange(control->accidents, 0), 0U);
    EXPECT_EQ(control->failing, "") << "was never called";
    control->failing.clear();
    control->onLaunch = nullptr;
    control->version = version;
  }

  template <class Signature>
  Signature *function(const char *name) const {
    return reinterpret_cast<Signature *>(dlsym(library, name));
  }
  const char *either(const char *cuda, const char *hip) const { return isCuda ? cuda : hip; }
  void failNext(const char *cuda, const char *hip, int code) const {
    control->failing = either(cuda, hip);
    control->failureCode = code;
  }

  /// Does to the first device what the host application would, with its context current.
  void asHost(const std::function<void()> &work) const {
    void *context = nullptr;
    if (isCuda) {
      function<int(void **, int)>("cuDevicePrimaryCtxRetain")(&context, 0);
      function<int(void *)>("cuCtxPushCurrent_v2")(context);
    }
    work();
    if (isCuda)
      function<int(void **)>("cuCtxPopCurrent_v2")(&context);
  }

  KernelImage imageOf(const std::string &name, size_t device = 0) const {
    return fixture::image(name, devices[device].properties().target);
  }
  Result<std::unique_ptr<LoadedKernel>> load(KernelImage image, size_t device = 0) const {
    return LoadedKernel::load(devices[device], std::make_shared<KernelImage>(std::move(image)));
  }
  Buffer<float> floats(size_t device = 0) const {
    return *Buffer<float>::allocate(devices[device], 64);
  }
  static uint64_t word(const Buffer<float> &buffer) { return Argument(buffer).bits(); }

  /// Reads the last launch's parameter where the kernel's own code says that it is.
  template <class T>
  T received(size_t index) const {
    const standin::Parameter &parameter = control->last.kernel->parameters.at(index);
    EXPECT_EQ(parameter.bytes, sizeof(T));
    T value;
    std::memcpy(&value, &control->last.parameters[parameter.offset], sizeof value);
    return value;
  }

  std::vector<Device> devices;
  bool isCuda = false;
  standin::Control *control = nullptr;
  int64_t kept = 0; ///< The objects that this test and earlier ones leave for good.

private:
  void *library = nullptr;
  int version = 0;
};

} // namespace nereid
