#include "runtime/HostDevice.h"
#include "tests/unit/runtime/Expect.h"

namespace nereid {
namespace {

Device simulated(std::string_view target = "gfx942") { return hostDevice(**findTarget(target)); }

TEST(HostDevice, KnowsTheBoundsOfLiveMemory) {
  Result<Buffer<int32_t>> buffer = Buffer<int32_t>::allocate(simulated(), 64);
  ASSERT_TRUE(succeeds(buffer));
  int32_t *data = buffer->data();
  EXPECT_EQ(findHostAllocation(data + 64).size(), 256U);
  EXPECT_EQ(findHostAllocation(&buffer).data(), nullptr);
  EXPECT_EQ(*Device::owning(data + 3), simulated());
  EXPECT_NE(simulated("sm_80"), simulated());
  buffer = Error("gone");
  EXPECT_EQ(findHostAllocation(data).data(), nullptr);
}

TEST(HostDevice, RefusesCopiesPastTheEndAndImpossibleSizes) {
  Result<Memory> memory = Memory::allocate(simulated(), 8);
  char host[8] = {};
  EXPECT_TRUE(failsWith(memory->write(host, 8, 1), "8 bytes at offset 1"));
  EXPECT_TRUE(failsWith(memory->read(host, 2, SIZE_MAX), "cannot copy"));
  EXPECT_TRUE(failsWith(Memory::allocate(simulated(), SIZE_MAX), "out of memory"));
  EXPECT_TRUE(failsWith(Buffer<double>::allocate(simulated(), SIZE_MAX / 4), "too large"));
}

TEST(HostDevice, AGraphRunsAtEachLaunchAndNotAtCapture) {
  Result<Stream> stream = Stream::create(simulated());
  int runs = 0;
  Result<Graph> graph = Graph::capture(*stream, [&] {
    return runOnHost(*stream, [&] {
      ++runs;
      return Status();
    });
  });
  ASSERT_TRUE(succeeds(graph));
  EXPECT_EQ(runs, 0);
  EXPECT_TRUE(succeeds(graph->launch(*stream)));
  EXPECT_TRUE(succeeds(graph->launch(simulated())));
  EXPECT_EQ(runs, 2);
}

} // namespace
} // namespace nereid
