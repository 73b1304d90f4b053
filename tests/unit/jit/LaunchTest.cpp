#include "tests/unit/jit/JitTest.h"

#include <nereid/bundle.h>
#include <nereid/bundle_builder.h>

#include <barrier>
#include <thread>

extern "C" int fillFromC(const char *source, int *compiles, float result[4]);

namespace nereid {
namespace {

using Launch = JitTest;
using Cause = CompileEvent::Cause;

TEST_F(Launch, TakesPositionalNamedAndDefaultValues) {
  Buffer<float> out = zeros<float>(simulator, 100);
  Kernel fill = load("fill");
  ASSERT_TRUE(succeeds(fill.launch(simulator, 2, out, Named{"value", 2.5}, Named{"n", 99})));
  std::vector<float> expected(99, 2.5F);
  expected.push_back(0);
  EXPECT_EQ(*out.read(), expected);
  EXPECT_EQ(compiles.at(0).signature, "*fp32:16, i32, fp32, 64");
}

TEST_F(Launch, ErrorsNameTheParameter) {
  Buffer<float> out = zeros<float>(simulator, 4);
  Kernel fill = load("fill");
  EXPECT_TRUE(failsWith(fill.launch(simulator, 1, out, 4), "'value' of 'fill' is missing"));
  EXPECT_TRUE(failsWith(fill.launch(simulator, 1, out, 4, 0, 64, 1), "takes 4 arguments, but 5"));
  EXPECT_TRUE(
      failsWith(fill.launch(simulator, 1, out, 4, Named{"n", 4}), "'n' of 'fill' was given"));
  EXPECT_TRUE(failsWith(fill.launch(simulator, 1, out, Named{"m", 4}), "has no parameter 'm'"));
  EXPECT_TRUE(failsWith(fill.launch(simulator, 1, out, 4, 0, out), "'BLOCK' of 'fill' is a const"));
  EXPECT_TRUE(failsWith(fill.launch(simulator, 1, static_cast<void *>(out.data()), 4, 0),
                        "'out' of 'fill' is a pointer to void"));
  EXPECT_TRUE(compiles.empty());
}

TEST_F(Launch, TheSimulatorKnowsTheBoundsOfBuffersAndSpans) {
  Kernel fill = load("fill");
  Buffer<float> out = zeros<float>(simulator, 8);
  EXPECT_TRUE(succeeds(fill.launch(simulator, 1, out.data() + 3, 5, 1.0)));
  EXPECT_TRUE(failsWith(fill.launch(simulator, 1, out.data() + 3, 6, 1.0), "kernels.py:7:"));
  std::vector<float> host(8);
  EXPECT_TRUE(succeeds(fill.launch(simulator, 1, Span{host.data(), 5}, 5, 1.0)));
  EXPECT_EQ(host, std::vector<float>({1, 1, 1, 1, 1, 0, 0, 0}));
  EXPECT_TRUE(failsWith(fill.launch(simulator, 1, Span{host.data(), 5}, 6, 1.0), "kernels.py:7:"));
}

TEST_F(Launch, AGpuGetsTheValuesTheGridAndTheStream) {
  Buffer<float> out = zeros<float>(gpus[1], 4);
  Stream stream = *Stream::create(gpus[1]);
  Kernel fill = load("fill");
  ASSERT_TRUE(
      succeeds(fill.launch(stream, {5, 6}, out, int64_t{1} << 40, 0.25, Options{.numWarps = 2})));
  const standin::Launch &last = control->last;
  EXPECT_EQ(compiles.at(0).target, "sm_86");
  EXPECT_EQ(std::tuple(last.device, last.stream, last.threads, last.grid[0], last.grid[1]),
            std::tuple(1, stream.native(), 64U, 5U, 6U));
  EXPECT_EQ(received<float *>(last, 0), out.data());
  EXPECT_EQ(received<int64_t>(last, 1), int64_t{1} << 40);
  EXPECT_EQ(received<float>(last, 2), 0.25F);
}

TEST_F(Launch, AWarmLaunchAllocatesNothing) {
  Buffer<int32_t> out = zeros<int32_t>(gpus[0], 4096);
  Buffer<Half> halves = zeros<Half>(gpus[0], 4096);
  Module module = load();
  Kernel fill = *module.kernel("fill"), bump = *module.kernel("bump");
  Kernel product = *module.kernel("product");
  auto launchAll = [&] {
    return fill.launch(gpus[0], 1, out, 17, 3, Named{"BLOCK", 32}) &&
           bump.launch(gpus[0], 1, out, out, 64) &&
           product.launch(gpus[0], 1, halves, halves, out, 64, 64);
  };
  ASSERT_TRUE(launchAll());
  uint64_t before = allocationCount();
  bool launched = launchAll();
  EXPECT_EQ(allocationCount(), before);
  EXPECT_TRUE(launched);
}

TEST_F(Launch, ADriverFailureComesBackAndTheNextLaunchWorks) {
  Buffer<float> out = zeros<float>(gpus[0], 4);
  Kernel fill = load("fill");
  control->failing = "cuModuleLoadDataEx";
  control->failureCode = 2;
  EXPECT_TRUE(failsWith(fill.launch(gpus[0], 1, out, 4, 0), "OUT_OF_MEMORY"));
  EXPECT_TRUE(succeeds(fill.launch(gpus[0], 1, out, 4, 0)));
}

TEST_F(Launch, AFailedGuardTakesTheFallbackAndGivesTheRightResult) {
  Device hopper = *simulatedDevice("sm_90a");
  std::vector<Half> a(64 * 64), identity(64 * 64);
  for (int i = 0; i < 64; ++i) {
    std::fill_n(a.begin() + 64L * i, 64, Half(static_cast<float>(i)));
    identity[65L * i] = 1;
  }
  std::vector<float> c(64 * 64);
  Kernel product = load("product");
  Buffer<Half> rows = *Buffer<Half>::copyOf(hopper, a);
  auto launch = [&](int firstRow, int stride) {
    return product.launch(hopper, 1, rows.data() + 64L * firstRow, Span{identity.data(), a.size()},
                          Span{c.data(), c.size()}, 64, stride);
  };
  ASSERT_TRUE(succeeds(launch(0, 64)));
  EXPECT_EQ(c[64 * 5 + 7], 5);
  ASSERT_TRUE(succeeds(launch(63, -64)));
  EXPECT_EQ(c[64 * 5 + 7], 58);
  ASSERT_EQ(compiles.size(), 2);
  EXPECT_EQ(compiles[1].cause, Cause::Guard);
}

TEST_F(Launch, AFrozenModuleHasTheFallbacksOfItsVariants) {
  Buffer<Half> halves = zeros<Half>(gpus[0], 4096);
  Module module = load();
  Kernel product = *module.kernel("product");
  ASSERT_TRUE(succeeds(product.launch(gpus[0], 1, halves, halves, halves, 64, 64)));
  ASSERT_TRUE(succeeds(module.freeze()));
  compiles.clear();
  EXPECT_TRUE(succeeds(product.launch(gpus[0], 1, halves, halves, halves, 64, -64)));
  EXPECT_TRUE(compiles.empty());
}

TEST_F(Launch, AFrozenModuleTakesAMoreGeneralVariantOrNamesTheMiss) {
  Buffer<float> out = zeros<float>(simulator, 64);
  Module module = load();
  Kernel fill = *module.kernel("fill");
  ASSERT_TRUE(succeeds(fill.prepareInBackground(simulator, "*fp32:16, i32, fp32").get()));
  ASSERT_TRUE(succeeds(module.freeze()));
  for (int n : {32, 1, 7}) {
    ASSERT_TRUE(succeeds(fill.launch(simulator, 1, out, n, 0.5 * n)));
    EXPECT_EQ(out.read()->at(n - 1), 0.5 * n);
  }
  EXPECT_TRUE(failsWith(fill.launch(simulator, 1, out.data() + 1, 4, 0.0), "'out' is a pointer"));
  EXPECT_TRUE(failsWith(fill.launch(simulator, 1, out, 4, 0.0, 32), "'BLOCK' is 32"));
  EXPECT_TRUE(failsWith(fill.launch(simulator, 1, out, 4, 0.0, Options{8}), "num_warps=8"));
  EXPECT_EQ(compiles.size(), 1);
}

TEST_F(Launch, AFrozenMatchOnOneValueIsNotReusedForAnother) {
  Buffer<float> out = zeros<float>(simulator, 64);
  Module module = load();
  Kernel fill = *module.kernel("fill");
  ASSERT_TRUE(succeeds(fill.prepare(simulator, "*fp32, 5, fp32")));
  ASSERT_TRUE(succeeds(module.freeze()));
  EXPECT_TRUE(succeeds(fill.launch(simulator, 1, out, 5, 1.0)));
  EXPECT_TRUE(failsWith(fill.launch(simulator, 1, out, 7, 1.0), "'n' is 7"));
}

TEST_F(Launch, AFrozenModuleAndABundleChooseTheSameVariant) {
  const char *signatures[] = {"*fp32, i32:8, 2.0", "*fp32, i32:16, fp32", "*fp32, i32:8, fp32",
                              "*fp32, i32:8, 2", "*fp32, i64, i64"};
  Module module = load();
  Kernel fill = *module.kernel("fill");
  std::vector<BundleBuilder::Entry> entries;
  for (const char *signature : signatures) {
    ASSERT_TRUE(succeeds(fill.prepare(gpus[0], signature)));
    entries.push_back({fill, signature, {"sm_90a"}});
  }
  ASSERT_TRUE(succeeds(module.freeze()));
  BundleBuilder builder;
  ASSERT_TRUE(succeeds(builder.add(entries)));
  Bundle::Kernel bundled = *Bundle::parse(*builder.bytes())->kernel("fill");
  Buffer<float> out = zeros<float>(gpus[0], 64);
  auto sizes = [&] {
    std::vector<uint32_t> all;
    for (const standin::Parameter &parameter : control->last.kernel->parameters)
      all.push_back(parameter.bytes);
    return all;
  };
  const std::tuple<int, Argument, size_t> cases[] = {{32, 2.0, 0}, {32, 0.5, 1}, {8, 0.5, 2},
                                                     {32, 2, 3},   {32, 3, 4},   {5, true, 4}};
  for (const auto &[n, value, best] : cases) {
    std::string chosen;
    auto grid = [&](const Bundle::Variant &variant) {
      return chosen = variant.signature(), Grid(1);
    };
    ASSERT_TRUE(succeeds(bundled.launch(gpus[0], grid, out, n, value)));
    EXPECT_EQ(chosen, signatures[best] + std::string(", 64"));
    std::vector<uint32_t> expected = sizes();
    ASSERT_TRUE(succeeds(fill.launch(gpus[0], 1, out, n, value)));
    EXPECT_EQ(sizes(), expected) << chosen;
  }
}

TEST_F(Launch, TheCallbackSaysWhichArgumentCausedACompile) {
  Buffer<float> out = zeros<float>(gpus[0], 64);
  Kernel fill = load("fill");
  for (int n : {32, 48, 33})
    ASSERT_TRUE(succeeds(fill.launch(gpus[0], 1, out, n, 0.0)));
  ASSERT_EQ(compiles.size(), 2);
  EXPECT_EQ(compiles[1].reason, "'n' is 33, but the nearest variant takes i32:16");
}

TEST_F(Launch, ThreadsOnSeveralDevicesShareOneCompileOfEachVariant) {
  constexpr int kThreads = 12;
  const Device devices[] = {gpus[0], gpus[1], simulator};
  Module module = load();
  std::barrier start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread)
    threads.emplace_back([&, device = devices[thread % 3], value = thread + 0.5] {
      Buffer<float> out = zeros<float>(device, 64);
      start.arrive_and_wait();
      for (int round = 0; round < 20; ++round)
        EXPECT_TRUE(succeeds(module.kernel("fill")->launch(device, 1, out, 32 + round % 2, value)));
      EXPECT_EQ(out.read()->at(32), device.isSimulated() ? value : 0);
    });
  threads.clear();
  EXPECT_EQ(compiles.size(), 2 * std::size(devices));
}

TEST_F(Launch, OneCompileHoldsUpNeitherAnotherNorAWarmLaunch) {
  std::promise<void> entered, released;
  options.onCompile = [&](const CompileEvent &event) {
    if (event.cause != Cause::Prepare)
      return;
    entered.set_value();
    released.get_future().wait();
  };
  Buffer<float> out = zeros<float>(gpus[0], 64);
  Kernel fill = load("fill");
  std::future<Status> stuck = fill.prepareInBackground(gpus[0], "*fp32, i32, fp32");
  entered.get_future().wait();
  for (int round = 0; round < 2; ++round)
    EXPECT_TRUE(succeeds(fill.launch(gpus[0], 1, out, 32, 0.0)));
  released.set_value();
  EXPECT_TRUE(succeeds(stuck.get()));
}

TEST_F(Launch, AGraphReplaysWhatWasCaptured) {
  Buffer<int32_t> total = zeros<int32_t>(simulator, 70), other = zeros<int32_t>(simulator, 1);
  Stream stream = *Stream::create(simulator);
  Kernel bump = load("bump");
  Result<Graph> graph =
      Graph::capture(stream, [&] { return bump.launch(stream, 2, total, other, 70); });
  ASSERT_TRUE(succeeds(graph));
  for (int replay = 0; replay < 3; ++replay)
    ASSERT_TRUE(succeeds(graph->launch(stream)));
  EXPECT_EQ(*total.read(), std::vector<int32_t>(70, 3));
}

TEST_F(Launch, AnExceptionEndsTheCapture) {
  Stream stream = *Stream::create(gpus[0]);
  EXPECT_THROW((void)Graph::capture(stream, []() -> Status { throw std::exception(); }),
               std::exception);
  EXPECT_TRUE(succeeds(stream.synchronize()));
}

TEST_F(Launch, AnErrorInTheSourceListsTheTypesOfTheLaunch) {
  EXPECT_TRUE(failsWith(load("fill").launch(simulator, 1, 7, 3, 0.5F), "'out' is i32, 'n' is i32"));
}

TEST_F(Launch, TheProcessMayEndWhileAVariantIsPrepared) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto leave = [&] {
    static std::future<Status> pending;
    static std::atomic<bool> isCompiled;
    options.onCompile = [](const CompileEvent &) { isCompiled = true; };
    pending = load("fill").prepareInBackground(simulator, "*fp32, i32, fp32, 16384");
    // This runs before the future's destructor could wait.
    (void)std::atexit([] { std::_Exit(isCompiled ? 0 : 1); });
    std::exit(2);
  };
  EXPECT_EXIT(leave(), testing::ExitedWithCode(0), "");
}

TEST_F(Launch, WorksFromC) {
  int count = 0;
  std::array<float, 4> result{};
  EXPECT_EQ(fillFromC(kKernels, &count, result.data()), 0) << "at that line of FromC.c";
  EXPECT_EQ(result, (std::array<float, 4>{1.5F, 1.5F, 1.5F, 0}));
  EXPECT_EQ(count, 1);
}

} // namespace
} // namespace nereid
