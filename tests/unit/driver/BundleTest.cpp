#include "picks.h"
#include "tests/unit/driver/DriverTest.h"

#include <fstream>
#include <thread>

extern "C" int pickFromC(void *x, const char *pointee, int64_t n);
extern "C" int deleteFromC(const float *x, int64_t one);

namespace nereid {
namespace {

class Bundles : public DriverTest {
protected:
  void TearDown() override {
    nereid_bundle_close(&picks_bundle);
    DriverTest::TearDown();
  }

  static Bundle::Kernel kernel(const char *name) { return *picks::bundle()->kernel(name); }

  /// The tag of the variant that ran, or 0.
  template <class... Values>
  int pick(size_t device, const Values &...values) const {
    return kernel("pick").launch(devices[device], 1, values...) ? received<int32_t>(2) : 0;
  }

  float *x = nullptr;
};

TEST_F(Bundles, PickTheMostSpecialisedVariantTunedForTheNearestSize) {
  EXPECT_EQ(pick(0, x, 1001, "sum"), 1);
  EXPECT_EQ(pick(0, x, 1024, "sum"), 2);
  EXPECT_EQ(pick(0, x, size_t{1} << 18, "sum"), 3);
  EXPECT_EQ(received<int32_t>(1), 1 << 18);
  EXPECT_EQ(pick(0, x, 1 << 18, "sum", 128), 2);
  EXPECT_EQ(pick(0, x, 1024, "max"), 4);
  EXPECT_EQ(pick(0, static_cast<Half *>(nullptr), 1024, "sum"), 5);
}

TEST_F(Bundles, AFailedGuardTakesTheFallback) { EXPECT_EQ(pick(0, x, -32, "sum"), -2); }

TEST_F(Bundles, ANewerNvidiaChipTakesPtxAndAnotherAmdChipNothing) {
  EXPECT_EQ(pick(1, x, 7, "sum"), isCuda ? 101 : 0);
  Status status = kernel("pick").launch(devices[2], 1, x, 7, "sum");
  EXPECT_TRUE(failsWith(status, "kernel 'pick' has no code for Stand-in 2"));
  EXPECT_TRUE(failsWith(status, "\"variant 4\" with 4 warps, for sm_80 sm_90a gfx942"));
  EXPECT_TRUE(failsWith(picks::bundle()->preload(devices[2]), "pick(x, n, MODE, BLOCK)"));
}

TEST_F(Bundles, AMissNamesTheParameter) {
  auto launch = [&](const auto &...values) {
    return kernel("pick").launch(devices[0], 1, values...);
  };
  EXPECT_TRUE(failsWith(launch(x, 7, "min"), "'MODE' must be 'sum', and is 'min'"));
  EXPECT_TRUE(failsWith(launch(x, 7, "min"), "'n' must be an i32 that is a multiple of 16"));
  EXPECT_TRUE(failsWith(launch(x, 1LL << 31, "sum"), "'n' must be an i32, and is 2147483648"));
  EXPECT_TRUE(failsWith(launch(x, 7), "needs a value for 'MODE'"));
  EXPECT_TRUE(failsWith(launch(x, 7, "sum", 64, 0), "takes 4 arguments, and was given 5"));
  EXPECT_TRUE(failsWith(launch(static_cast<void *>(x), 7, "sum"), "typed pointer for 'x'"));
  EXPECT_TRUE(failsWith(picks::bundle()->kernel("add"), "no kernel 'add'; it has pick, delete"));
}

TEST_F(Bundles, AFloatConstantMayBeWrittenAsAFloat) {
  EXPECT_TRUE(succeeds(kernel("delete").launch(devices[0], 1, x, 7, 1, 1e-6F)));
  EXPECT_TRUE(failsWith(kernel("delete").launch(devices[0], 1, x, 7, 1, 1e-5), "'EPS' must be"));
}

TEST_F(Bundles, AfterPreloadALaunchLoadsAndAllocatesNothing) {
  uint64_t loads = control->moduleLoads;
  ASSERT_TRUE(succeeds(picks::bundle()->preload(devices[0])));
  EXPECT_EQ(control->moduleLoads, loads + 12) << "six variants and their fallbacks";
  uint64_t allocations = allocationCount();
  Status status = picks::pick(devices[0], 1, x, -16, "sum");
  int code = pickFromC(x, "fp32", 4096);
  EXPECT_EQ(allocationCount(), allocations);
  EXPECT_EQ(control->moduleLoads, loads + 12);
  EXPECT_TRUE(succeeds(status));
  EXPECT_EQ(code, 0);
}

TEST_F(Bundles, AFailedLoadIsTriedAgain) {
  failNext("cuModuleLoadDataEx", "hipModuleLoadData", 2);
  EXPECT_EQ(pick(0, x, 7, "sum"), 0);
  EXPECT_EQ(pick(0, x, 7, "sum"), 1);
}

TEST_F(Bundles, GeneratedLaunchersSizeTheGridByTheVariant) {
  Buffer<float> buffer = floats();
  auto grid = [](const Bundle::Variant &variant) {
    return Grid(cdiv(1 << 20, variant.constant("BLOCK")));
  };
  ASSERT_TRUE(succeeds(picks::pick(devices[0], grid, buffer, 1 << 20, "sum")));
  EXPECT_EQ(control->last.grid[0], 1024U);
  EXPECT_EQ(received<float *>(0), buffer.data());
  ASSERT_TRUE(succeeds(picks::delete_(devices[0], {4, 5}, buffer, 9, 1)));
  EXPECT_EQ(control->last.grid[1], 5U);

  ASSERT_EQ(pickFromC(buffer.data(), "fp16", 1000), 0) << nereid_bundle_error();
  EXPECT_EQ(control->last.grid[0], 16U);
  EXPECT_EQ(received<int32_t>(2), 5);
  EXPECT_EQ(deleteFromC(buffer.data(), 1), 0);
  EXPECT_EQ(deleteFromC(buffer.data(), 2), 1);
  EXPECT_NE(std::strstr(nereid_bundle_error(), "must be 1, and is 2"), nullptr);
  EXPECT_EQ(pickFromC(buffer.data(), "half", 1), 1);
  EXPECT_STREQ(nereid_bundle_error(), "'half' is not a type");
}

TEST_F(Bundles, AreReadFromFiles) {
  std::string path = testing::TempDir() + "nereid-" + std::to_string(getpid()) + ".bundle";
  EXPECT_TRUE(failsWith(Bundle::load(path), "No such file or directory"));
  EXPECT_TRUE(failsWith(Bundle::load(testing::TempDir()), "Is a directory"));
  std::ofstream(path) << *writeBundle(fixture::bundle());
  nereid_bundle opened;
  ASSERT_EQ(nereid_bundle_open(&opened, path.c_str()), 0);
  std::remove(path.c_str());
  EXPECT_EQ(nereid_bundle_preload(&opened, {}), 0);
  nereid_bundle_close(&opened);
  EXPECT_EQ(nereid_bundle_preload(&opened, {}), 1);
}

TEST_F(Bundles, ThreadsShareOneLoadOfEachVariant) {
  uint64_t loads = control->moduleLoads;
  uint64_t launches = control->launches;
  std::vector<std::thread> threads(8);
  for (std::thread &thread : threads)
    thread = std::thread([&] {
      for (int n = 0; n < 100; ++n)
        EXPECT_TRUE(succeeds(picks::pick(devices[0], 1, x, n, "sum")));
    });
  for (std::thread &thread : threads)
    thread.join();
  EXPECT_EQ(control->moduleLoads, loads + 2);
  EXPECT_EQ(control->launches, launches + 800);
}

} // namespace
} // namespace nereid
