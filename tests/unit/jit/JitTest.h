// Loads kernels, records their compiles, and gives a test the stand-in driver and a folder.
#pragma once

#include "tests/standin/StandIn.h"
#include "tests/unit/runtime/Expect.h"

#include <nereid/nereid.h>

#include <cstring>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <mutex>

namespace nereid {

/// How many times this thread has called `operator new`.
uint64_t allocationCount();

constexpr const char *kKernels = R"(
import triton, triton.language as tl

@triton.jit
def fill(out, n, value, BLOCK: tl.constexpr = 64):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, value, mask=i < n)

@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128}, num_warps=2),
                  triton.Config({"BLOCK": 256}, num_warps=8), triton.Config({"BLOCK": 3})],
                 key=["n"], restore_value=["total"])
@triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def bump(total, other, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total + i, 1, mask=None if EVEN else i < n)
    tl.atomic_add(other, 1)

@triton.jit
def product(a, b, c, K, stride):
    i = tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        acc = tl.dot(tl.load(a + i[:, None] * stride + k + i[None, :]),
                     tl.load(b + (k + i[:, None]) * 64 + i[None, :]), acc)
    tl.store(c + i[:, None] * 64 + i[None, :], acc)
)";

class JitTest : public testing::Test {
protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "nereid-XXXXXX";
    ASSERT_TRUE(mkdtemp(name.data()));
    folder = name;
    gpus = Device::all();
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    void *symbol = library ? dlsym(library, "standinControl") : nullptr;
    ASSERT_TRUE(symbol && gpus.size() == 2) << "run these tests through ctest";
    control = reinterpret_cast<standin::Control *(*)()>(symbol)();
    options.onCompile = [this](const CompileEvent &event) {
      std::scoped_lock lock(mutex);
      compiles.push_back(event);
    };
  }
  void TearDown() override {
    std::filesystem::remove_all(folder);
    if (!control)
      return;
    EXPECT_EQ(control->liveObjects, 0);
    control->onLaunch = nullptr;
  }

  Module load() const { return *Module::parse(kKernels, "kernels.py", options); }
  Kernel load(const char *name) const { return *load().kernel(name); }

  template <class T>
  static Buffer<T> zeros(Device device, size_t count) {
    return *Buffer<T>::copyOf(device, std::vector<T>(count));
  }
  template <class T>
  static T received(const standin::Launch &launch, size_t index) {
    T value;
    std::memcpy(static_cast<void *>(&value),
                &launch.parameters[launch.kernel->parameters.at(index).offset], sizeof value);
    return value;
  }
  std::string write(const std::string &name, std::string_view text) const {
    std::ofstream(folder / name) << text;
    return folder / name;
  }
  static std::string read(const std::filesystem::path &path) {
    std::ifstream file(path);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  std::filesystem::path folder;
  Device simulator = *simulatedDevice("gfx942");
  std::vector<Device> gpus;
  standin::Control *control = nullptr;
  ModuleOptions options;
  std::mutex mutex;
  std::vector<CompileEvent> compiles;
};

} // namespace nereid
