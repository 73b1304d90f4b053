#include "tests/unit/driver/DriverTest.h"

#include <map>

namespace nereid {
namespace {

using Devices = DriverTest;

TEST_F(Devices, AreListedWithTheirProperties) {
  ASSERT_EQ(devices.size(), 3U);
  const DeviceProperties &first = devices[0].properties();
  EXPECT_EQ(first.name, "Stand-in 0");
  EXPECT_EQ(first.architecture, either("sm_90", "gfx942"));
  EXPECT_EQ(first.target, either("sm_90a", "gfx942"));
  EXPECT_EQ(first.waveSize, isCuda ? 32U : 64U);
  EXPECT_EQ(first.computeUnits, isCuda ? 132U : 304U);
  EXPECT_EQ(first.sharedBytes, isCuda ? 232448U : 65536U);
  EXPECT_EQ(first.memoryBytes, 1U << 30);
  std::map<int, std::string> versions = {
      {13000, "CUDA 13.0"}, {50221153, "HIP 5.2"}, {60241134, "HIP 6.2"}, {70125424, "HIP 7.1"}};
  EXPECT_EQ(first.driverVersion, versions[control->version]);
  EXPECT_EQ(devices[1].properties().target, either("sm_120a", "gfx1201"));
  EXPECT_EQ(devices[1].properties().waveSize, 32U);
  EXPECT_EQ(devices[2].properties().target, "");
  EXPECT_TRUE(failsWith(Device::get(first.platform, 3), "the last is 2"));
  EXPECT_TRUE(failsWith(Device::get(isCuda ? Platform::Hip : Platform::Cuda, 0), "set and empty"));
}

TEST_F(Devices, CopyThereAndBack) {
  const std::vector<int32_t> values = {1, 2, 3, 4};
  Result<Buffer<int32_t>> buffer = Buffer<int32_t>::copyOf(devices[1], values);
  ASSERT_TRUE(succeeds(buffer));
  Stream stream(devices[1]);
  EXPECT_TRUE(succeeds(stream.copy(buffer->data(), buffer->data() + 3, 4)));
  EXPECT_TRUE(succeeds(stream.fill(buffer->data() + 2, 0xFF, 4)));
  EXPECT_EQ(*buffer->read(), (std::vector<int32_t>{4, 2, -1, 4}));
  EXPECT_EQ(*Device::owning(buffer->data() + 1), devices[1]);
  EXPECT_TRUE(failsWith(Device::owning(&values), "not in the memory of any device"));
  EXPECT_TRUE(succeeds(Buffer<float>::copyOf(devices[0], {})));
}

TEST_F(Devices, LeaveTheThreadsCurrentDeviceAlone) {
  Buffer<float> buffer = floats(1);
  EXPECT_EQ(*Device::current(), devices[0]);
  uint64_t current = 0;
  function<int(void *)>(either("cuCtxGetCurrent", "hipGetDevice"))(&current);
  EXPECT_EQ(current, 0U);
}

TEST_F(Devices, RunningOutOfMemoryGivesTheDriversWords) {
  Result<Memory> memory = Memory::allocate(devices[0], size_t{1} << 40);
  EXPECT_TRUE(failsWith(memory, "1099511627776 bytes on Stand-in 0"));
  EXPECT_TRUE(failsWith(memory, either("out of memory (CUDA_ERROR_OUT", "hipErrorOutOfMemory")));
  EXPECT_EQ(memory.error().kind(), Error::Kind::Device);
  if (!isCuda) {
    EXPECT_EQ(function<int()>("hipGetLastError")(), 0) << "the host must not see our error";
  }
}

TEST_F(Devices, EventsTimeAStream) {
  Result<Stream> stream = Stream::create(devices[0]);
  Result<Event> start = Event::create(devices[0]);
  Result<Event> end = Event::create(devices[0]);
  EXPECT_FALSE(end->millisecondsSince(*start));
  EXPECT_TRUE(succeeds(start->record(*stream)));
  EXPECT_TRUE(succeeds(end->record(*stream)));
  EXPECT_TRUE(succeeds(end->block(devices[1])));
  EXPECT_GE(*end->millisecondsSince(*start), 0);
  EXPECT_TRUE(failsWith(start->record(devices[1]), "different devices"));
}

TEST_F(Devices, ABorrowedStreamIsNotDestroyed) {
  Result<Stream> owner = Stream::create(devices[0]);
  EXPECT_TRUE(succeeds(Stream::borrow(devices[0], owner->native()).synchronize()));
  EXPECT_TRUE(succeeds(owner->synchronize()));
}

TEST_F(Devices, AFailedCaptureLeavesTheStreamUsable) {
  Result<Stream> stream = Stream::create(devices[0]);
  EXPECT_TRUE(failsWith(Graph::capture(*stream, [] { return Error("mine"); }), "mine"));
  EXPECT_TRUE(failsWith(Graph::capture(*stream, [&] { return stream->synchronize(); }),
                        "StreamSynchronize failed"));
  failNext("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", 2);
  EXPECT_TRUE(failsWith(Graph::capture(*stream, [] { return Status(); }), "GraphInstantiate"));
  EXPECT_TRUE(failsWith(Graph::capture(devices[0], [] { return Status(); }), "default stream"));
  EXPECT_TRUE(succeeds(stream->synchronize()));
}

} // namespace
} // namespace nereid
