#include "tests/unit/driver/DriverTest.h"

#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace nereid {
namespace {

using Launches = DriverTest;
using Cuda = DriverTest;
using Op = PlanStep::Op;

constexpr uint64_t kNoArguments[6] = {};

TEST_F(Launches, PassEachArgumentWhereTheCodeExpectsIt) {
  for (size_t device : {0, 1}) {
    auto kernel = load(imageOf("probe", device), device);
    ASSERT_TRUE(succeeds(kernel));
    Buffer<float> x = floats(device);
    Result<Stream> stream = Stream::create(devices[device]);
    const uint64_t words[] = {word(x), 1, 0xFFFE, 1000, 0x3FC00000, uint64_t{1} << 40};
    ASSERT_TRUE(succeeds((*kernel)->launch(*stream, {7, 3, 2}, words)));

    const standin::Launch &launch = control->last;
    EXPECT_EQ(launch.device, static_cast<int>(device));
    EXPECT_EQ(launch.stream, stream->native());
    EXPECT_EQ(launch.grid, (std::array<uint32_t, 3>{7, 3, 2}));
    EXPECT_EQ(launch.threads, 128U);
    EXPECT_EQ(launch.dynamicSharedBytes + launch.kernel->fixedSharedBytes, 1024U);
    EXPECT_EQ(received<float *>(0), x.data());
    EXPECT_EQ(received<int8_t>(1), 1);
    EXPECT_EQ(received<int16_t>(2), -2);
    EXPECT_EQ(received<int32_t>(3), 1000);
    EXPECT_EQ(received<float>(4), 1.5F);
    EXPECT_EQ(received<int64_t>(5), int64_t{1} << 40);
    EXPECT_EQ(received<int32_t>(6), 7);
  }
}

TEST_F(Launches, TakeTheirGridFromThePlan) {
  KernelImage image = imageOf("probe");
  image.plan.steps = {{Op::Grid, 0}, {Op::Multiprocessors}, {Op::Min, 0, 1}, {Op::Constant, 1}};
  image.plan.grid = {2, 3, 3};
  auto kernel = load(image);
  ASSERT_TRUE(succeeds((*kernel)->launch(devices[0], 5000, kNoArguments)));
  EXPECT_EQ(control->last.grid[0], devices[0].properties().computeUnits);
  EXPECT_EQ(received<int32_t>(6), 5000);
}

TEST_F(Launches, TakeTheMergedKernelWhereItsGuardsHold) {
  KernelImage merged = imageOf("probe");
  merged.plan = {.steps = {{Op::Grid, 0}, {Op::Constant, 8}, {Op::Div, 0, 1}, {Op::Constant, 1}},
                 .guards = {{2, "there is a group"}},
                 .extraArguments = {1},
                 .grid = {2, 3, 3}};
  for (bool takesLeftovers : {false, true}) {
    KernelImage image = imageOf("probe");
    image.plan = {.steps = {{takesLeftovers ? Op::Merged : Op::Constant}}, .extraArguments = {0}};
    image.merged = std::make_shared<KernelImage>(merged);
    auto kernel = load(image);
    uint64_t before = control->launches;
    ASSERT_TRUE(succeeds((*kernel)->launch(devices[0], 7, kNoArguments)));
    EXPECT_EQ(control->launches, before + 1);
    EXPECT_EQ(control->last.grid[0], 7U);
    EXPECT_EQ(received<int32_t>(6), 0);
    ASSERT_TRUE(succeeds((*kernel)->launch(devices[0], 80, kNoArguments)));
    EXPECT_EQ(control->launches, before + (takesLeftovers ? 3 : 2));
    EXPECT_EQ(control->last.grid[0], takesLeftovers ? 80U : 10U);
    EXPECT_EQ(received<int32_t>(6), takesLeftovers ? 1 : 8);
  }
}

TEST_F(Launches, RunNeitherKernelIfTheLeftoversFailAGuard) {
  KernelImage image = imageOf("probe");
  image.merged = std::make_shared<KernelImage>(image);
  image.plan = {
      .steps = {{Op::Merged}, {Op::Constant, 0}}, .guards = {{1, "never"}}, .extraArguments = {0}};
  auto kernel = load(image);
  uint64_t before = control->launches;
  EXPECT_EQ((*kernel)->launch(devices[0], 80, kNoArguments)->failedGuard->requirement, "never");
  EXPECT_EQ(control->launches, before);
}

TEST_F(Launches, ShareAWorkQueueOnlyWithinOneStream) {
  KernelImage image = imageOf("probe");
  image.plan = {.steps = {{Op::Queue}}, .extraArguments = {0}};
  auto kernel = load(image);
  auto queueOn = [&](const Stream &stream) {
    EXPECT_TRUE(succeeds((*kernel)->launch(stream, 1, kNoArguments)));
    return received<int32_t>(6);
  };
  Result<Stream> first = Stream::create(devices[0]);
  EXPECT_EQ(queueOn(*first), isCuda ? 0 : -1);
  // A new stream may have the address of one whose work is still running.
  for (int queue = 1; queue <= PlanStep::kQueues; ++queue)
    EXPECT_EQ(queueOn(*Stream::create(devices[0])),
              isCuda && queue < PlanStep::kQueues ? queue : -1);
  EXPECT_EQ(queueOn(*first), isCuda ? 0 : -1);
  Result<Graph> graph = Graph::capture(*first, [&] {
    queueOn(*first);
    return Status();
  });
  ASSERT_TRUE(succeeds(graph->launch(*first)));
  EXPECT_EQ(received<int32_t>(6), -1);
}

TEST_F(Launches, ThatAreCapturedEachTakeAWorkQueueWhileTheCodeHasAny) {
  KernelImage image = imageOf("probe");
  image.plan = {.steps = {{Op::Queue, 2}}, .extraArguments = {0}};
  auto kernel = load(image);
  Result<Stream> stream = Stream::create(devices[0]);
  for (int expected : {PlanStep::kQueues, PlanStep::kQueues + 1, -1}) {
    Result<Graph> graph = Graph::capture(*stream, [&] {
      EXPECT_TRUE(succeeds((*kernel)->launch(*stream, 1, kNoArguments)));
      return Status();
    });
    for (int replay = 0; replay < 2; ++replay) {
      ASSERT_TRUE(succeeds(graph->launch(*stream)));
      EXPECT_EQ(received<int32_t>(6), expected);
    }
  }
}

TEST_F(Launches, OverlapTheOneInFrontOnlyIfCompiledToWaitForIt) {
  for (bool dependent : {true, false}) {
    KernelImage image = imageOf("probe");
    image.dependent = dependent;
    ASSERT_TRUE(succeeds((*load(image))->launch(devices[0], {5, 3}, kNoArguments)));
    EXPECT_EQ(control->last.mayOverlap, dependent && isCuda);
    EXPECT_EQ(control->last.grid, (std::array<uint32_t, 3>{5, 3, 1}));
    EXPECT_EQ(control->last.threads, image.threads);
  }
}

TEST_F(Launches, QueueNothingForAnEmptyGridABadGridOrAFailedGuard) {
  KernelImage image = imageOf("probe");
  image.plan.steps.push_back({Op::Argument, 3});
  image.plan.guards = {{1, "n is not zero"}};
  auto kernel = load(image);
  uint64_t before = control->launches;
  EXPECT_EQ((*kernel)->launch(devices[0], {4, 0}, kNoArguments)->failedGuard, nullptr);
  EXPECT_EQ((*kernel)->launch(devices[0], 4, kNoArguments)->failedGuard->requirement,
            "n is not zero");
  const uint64_t words[] = {0, 0, 0, 1, 0, 0};
  EXPECT_TRUE(failsWith((*kernel)->launch(devices[0], -1, words), "axis 0 is -1"));
  EXPECT_TRUE(failsWith((*kernel)->launch(devices[0], {1 << 25, 1 << 16}, words),
                        either("axis 1 is 65536", "axis 0 is 33554432")));
  EXPECT_TRUE(failsWith((*kernel)->launch(devices[1], 1, words), "another device"));
  EXPECT_EQ(control->launches, before);
}

TEST_F(Launches, AllocateNothing) {
  auto kernel = load(imageOf(either("tiles", "probe")));
  std::span<const uint64_t> words(kNoArguments, (*kernel)->image().arguments.size());
  uint64_t before = allocationCount();
  Result<LaunchOutcome> outcome = (*kernel)->launch(devices[0], 8, words);
  EXPECT_EQ(allocationCount(), before);
  EXPECT_TRUE(succeeds(outcome));
}

TEST_F(Launches, EachFailingStepOfALoadIsReportedAndUndone) {
  const std::pair<const char *, const char *> steps[] = {
      {"cuModuleLoadDataEx", "hipModuleLoadData"},
      {"cuModuleGetFunction", "hipModuleGetFunction"},
      {"cuMemHostAlloc", "hipHostMalloc"},
      {"cuMemHostGetDevicePointer_v2", "hipHostGetDevicePointer"}};
  for (auto [cuda, hip] : steps) {
    failNext(cuda, hip, 2);
    EXPECT_TRUE(failsWith(load(imageOf("talk")),
                          "cannot load kernel 'talk': " + std::string(either(cuda, hip))));
    EXPECT_EQ(control->liveObjects, kept) << cuda;
  }
}

TEST_F(Launches, CodeThatDoesNotFitTheDeviceIsRefused) {
  EXPECT_TRUE(failsWith(load(imageOf("probe"), 1), "it was compiled for"));
  KernelImage image = imageOf("probe");
  image.sharedBytes = 1 << 20;
  EXPECT_EQ(load(image).error().kind(), Error::Kind::Resources);
  image = imageOf("probe");
  image.code = "not a kernel at all";
  EXPECT_TRUE(failsWith(load(image), either("Missing .version", "hipErrorInvalidImage")));
  image.code = imageOf("probe", 1).code;
  EXPECT_TRUE(failsWith(load(image), either("NO_BINARY_FOR_GPU", "hipErrorNoBinaryForGpu")));
}

TEST_F(Launches, AFailedLaunchNamesTheKernelAndCanBeRepeated) {
  auto kernel = load(imageOf("probe"));
  failNext("cuLaunchKernel", "hipModuleLaunchKernel", 701);
  Result<LaunchOutcome> outcome = (*kernel)->launch(devices[0], 1, kNoArguments);
  EXPECT_TRUE(failsWith(outcome, "cannot launch kernel 'probe'"));
  EXPECT_TRUE(failsWith(outcome, either("LAUNCH_OUT_OF_RESOURCES", "LaunchOutOfResources")));
  EXPECT_EQ(outcome.error().kind(), Error::Kind::Resources);
  EXPECT_TRUE(succeeds((*kernel)->launch(devices[0], 1, kNoArguments)));
}

/// Does what a kernel does for `message`.
void append(DeviceLogHeader *log, uint32_t message, uint64_t bits) {
  if (uint32_t place = log->count++; place < log->capacity)
    reinterpret_cast<DeviceLogRecord *>(log + 1)[place] = {.message = message, .bits = bits};
}

TEST_F(Launches, MessagesReachTheCaller) {
  auto kernel = load(imageOf("talk"));
  const uint64_t words[] = {0};
  std::string printed;
  auto collect = [&](std::string_view text) { printed += text; };
  control->onLaunch = [&](auto &) { append(received<DeviceLogHeader *>(1), 0, 42); };
  for (int i = 0; i < 2; ++i)
    EXPECT_TRUE(succeeds((*kernel)->launch(devices[0], 1, words, collect)));
  EXPECT_EQ(printed, "pid (0, 0, 0) idx () value: 42\npid (0, 0, 0) idx () value: 42\n");

  failNext("cuStreamSynchronize", "hipStreamSynchronize", 700);
  EXPECT_TRUE(failsWith((*kernel)->launch(devices[0], 1, words), "cannot run kernel 'talk'"));
  control->onLaunch = [&](auto &) { append(received<DeviceLogHeader *>(1), 1, 0); };
  failNext("cuStreamSynchronize", "hipStreamSynchronize", 719);
  EXPECT_TRUE(failsWith((*kernel)->launch(devices[0], 1, words), "k.py:9:5: error: assertion"));
}

TEST_F(Launches, ATallGridIsRefusedWhereItsIdsWouldWrap) {
  auto kernel = load(imageOf("probe", 1), 1);
  EXPECT_TRUE(succeeds((*kernel)->launch(devices[1], {1, 65535, 65535}, kNoArguments)));
  EXPECT_TRUE(failsWith((*kernel)->launch(devices[1], {1, 65537}, kNoArguments), "axis 1"));
  EXPECT_TRUE(failsWith((*kernel)->launch(devices[1], {1, 1, 65537}, kNoArguments), "axis 2"));
  auto onCdna = load(imageOf("probe"));
  EXPECT_EQ(static_cast<bool>((*onCdna)->launch(devices[0], {1, 65537}, kNoArguments)), !isCuda);
}

TEST_F(Launches, ACooperativeGridRunsAtOnceOrIsRefused) {
  KernelImage image = imageOf("probe");
  image.cooperative = true;
  auto kernel = load(*readImage(writeImage(image)));
  ASSERT_TRUE(succeeds((*kernel)->launch(devices[0], 100, kNoArguments)));
  EXPECT_TRUE(control->last.isCooperative);
  Result<LaunchOutcome> outcome = (*kernel)->launch(devices[0], {1000, 1000}, kNoArguments);
  EXPECT_TRUE(failsWith(outcome, "must fit the device at once"));
  EXPECT_EQ(outcome.error().kind(), Error::Kind::Resources);

  Result<Stream> stream = Stream::create(devices[0]);
  Result<Graph> graph = Graph::capture(
      *stream, [&] { return statusOf((*kernel)->launch(*stream, 1, kNoArguments)); });
  EXPECT_EQ(static_cast<bool>(graph), isCuda || control->version >= 70'000'000);
}

TEST_F(Launches, FailInTheChildOfAFork) {
  auto kernel = load(imageOf("probe"));
  pid_t child = fork();
  if (child == 0)
    _exit(failsWith((*kernel)->launch(devices[0], 1, kNoArguments), "was forked") ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(Cuda, KernelsOutliveAResetAndOtherObjectsKnowOfIt) {
  auto kernel = load(imageOf("talk"));
  std::optional<Buffer<float>> old = floats();
  Result<Stream> stream = Stream::create(devices[0]);
  const uint64_t words[] = {0};
  for (int round = 0; round < 2; ++round) {
    function<int(int)>("cuDevicePrimaryCtxReset_v2")(0);
    if (round == 1)
      asHost([] {});
    uint64_t before = control->launches;
    EXPECT_TRUE(succeeds((*kernel)->launch(devices[0], 1, words)));
    EXPECT_EQ(control->launches, before + 1);
  }
  kept = 0;
  Buffer<float> fresh = floats();
  EXPECT_TRUE(failsWith(old->read(), "was reset"));
  EXPECT_TRUE(failsWith((*kernel)->launch(*stream, 1, words), "was reset"));
  // The new buffer may have the old one's address.
  failNext("cuMemFree_v2", "", 1);
  old.reset();
  EXPECT_EQ(std::exchange(control->failing, ""), "cuMemFree_v2");
  EXPECT_TRUE(succeeds(fresh.read()));
}

TEST_F(Cuda, ATrapIsNotTakenForAReset) {
  Buffer<float> buffer = floats();
  int contexts = control->activeContexts;
  failNext("cuCtxGetId", "", 719);
  EXPECT_TRUE(succeeds(buffer.read()));
  EXPECT_EQ(control->activeContexts, contexts);
}

TEST_F(Cuda, AHostsOwnContextIsUsed) {
  void *context = nullptr;
  function<int(void **, unsigned, int)>("cuCtxCreate_v2")(&context, 0, 1);
  int contexts = control->activeContexts;
  Device hosts = *Device::current();
  EXPECT_NE(hosts, devices[1]);
  EXPECT_EQ(*Device::get(Platform::Cuda, 1), hosts);
  EXPECT_EQ(*Device::get(Platform::Cuda, 0), devices[0]);
  function<int(void **)>("cuCtxPopCurrent_v2")(&context);

  std::thread([&] {
    auto kernel = LoadedKernel::load(hosts, std::make_shared<KernelImage>(imageOf("probe", 1)));
    EXPECT_TRUE(succeeds((*kernel)->launch(hosts, 1, kNoArguments)));
  }).join();
  EXPECT_EQ(control->last.device, 1);
  EXPECT_EQ(control->activeContexts, contexts);
}

TEST_F(Cuda, LargeSharedMemoryIsAskedFor) {
  KernelImage image = imageOf("probe");
  image.sharedBytes = 227 * 1024;
  auto kernel = load(image);
  ASSERT_TRUE(succeeds((*kernel)->launch(devices[0], 1, kNoArguments)));
  EXPECT_EQ(control->last.dynamicSharedBytes, image.sharedBytes);
}

TEST_F(Cuda, ADriverTooOldForThePtxSaysSo) {
  control->version = 12020;
  auto kernel = load(imageOf("probe"));
  EXPECT_TRUE(failsWith(kernel, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"));
  EXPECT_TRUE(failsWith(kernel, "is too old for this PTX\nptxas"));
}

TEST_F(Cuda, ARefusedCubinLeavesThePtx) {
  KernelImage image = imageOf("probe");
  image.cubin = "from a newer toolkit";
  failNext("cuModuleLoadData", "", 200);
  EXPECT_TRUE(succeeds(load(image)));
}

TEST_F(Cuda, TensorMapsDescribeTheArguments) {
  auto kernel = load(imageOf("tiles"));
  Buffer<float> x = floats();
  uint64_t words[] = {word(x), 4096};
  ASSERT_TRUE(succeeds((*kernel)->launch(devices[0], 1, words)));
  standin::TensorMap map;
  std::memcpy(&map, &control->last.parameters[64], sizeof map);
  EXPECT_EQ(map.base, word(x));
  EXPECT_EQ(map.rank, 3);
  EXPECT_EQ(map.elementBytes, 2);
  EXPECT_EQ(map.swizzleBytes, 128);
  EXPECT_EQ(map.promotionBytes, 128);
  EXPECT_EQ(std::vector(map.extents, map.extents + 3), (std::vector<uint64_t>{64, 1000, 1U << 31}));
  EXPECT_EQ(std::vector(map.strides, map.strides + 2), (std::vector<uint64_t>{4096, 16}));
  EXPECT_EQ(std::vector(map.box, map.box + 3), (std::vector<uint16_t>{64, 32, 1}));
  EXPECT_EQ(map.flags, 1U) << "bit 21 is cleared, and no other";

  words[1] = 4100;
  uint64_t before = control->launches;
  EXPECT_EQ((*kernel)->launch(devices[0], 1, words)->failedGuard, &refusedTensorMap());
  EXPECT_EQ(control->launches, before);
}

} // namespace
} // namespace nereid
