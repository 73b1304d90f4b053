#include "tests/unit/driver/DriverTest.h"

#include <thread>

namespace nereid {
namespace {

constexpr uint64_t kZeros[6] = {};

class Graphs : public DriverTest {
protected:
  static Status launch(const LoadedKernel &kernel, const Stream &stream) {
    return statusOf(kernel.launch(stream, 3, {kZeros, kernel.image().arguments.size()}));
  }

  /// Captures `body` as the host application would, in the strict mode. Gives what launches it.
  std::function<void()> captureAsHost(bool isBlocking,
                                      const std::function<void(const Stream &)> &body) {
    constexpr int kGlobalMode = 0;
    void *stream = nullptr, *graph = nullptr, *executable = nullptr;
    asHost([&] {
      function<int(void **, unsigned)>(either("cuStreamCreate", "hipStreamCreateWithFlags"))(
          &stream, isBlocking ? 0 : 1);
      function<int(void *, int)>(either("cuStreamBeginCapture_v2", "hipStreamBeginCapture"))(
          stream, kGlobalMode);
      body(Stream::borrow(devices[0], stream));
      auto *end =
          function<int(void *, void **)>(either("cuStreamEndCapture", "hipStreamEndCapture"));
      EXPECT_EQ(end(stream, &graph), 0) << "the capture was spoilt";
      function<int(void **, void *, uint64_t)>(either(
          "cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags"))(&executable, graph, 0);
    });
    kept += 3;
    return [=, this] {
      asHost([&] {
        function<int(void *, void *)>(either("cuGraphLaunch", "hipGraphLaunch"))(executable,
                                                                                 stream);
      });
    };
  }

  /// From now on the kernel `talk` fails its assertion.
  void failAssertions() {
    control->onLaunch = [this](auto &) { received<DeviceLogHeader *>(1)->failedAssertion = 2; };
  }

  /// All that a thread may do beside a capture.
  void doOtherWork() {
    Buffer<float> buffer = floats();
    const std::vector<float> values(buffer.size(), 2.5F);
    EXPECT_TRUE(succeeds(buffer.write(values)));
    for (const char *name : {"probe", "talk"}) {
      auto kernel = load(imageOf(name));
      EXPECT_TRUE(succeeds(launch(**kernel, devices[0])));
    }
    EXPECT_EQ(*buffer.read(), values);
    EXPECT_TRUE(load(imageOf("probe", 1), 1));
  }
};

TEST_F(Graphs, KeepTheirKernelsLoaded) {
  Result<Stream> stream = Stream::create(devices[0]);
  uint64_t before = control->launches;
  Result<Graph> graph =
      Graph::capture(*stream, [&] { return launch(**load(imageOf("talk")), *stream); });
  ASSERT_TRUE(succeeds(graph));
  EXPECT_EQ(control->launches, before);
  EXPECT_TRUE(succeeds(graph->launch(*stream)));
  EXPECT_EQ(control->launches, before + 1);
}

TEST_F(Graphs, OfTheHostKeepTheirKernelsLoaded) {
  auto replay = captureAsHost(false, [&](const Stream &stream) {
    auto kernel = load(imageOf("probe"));
    EXPECT_TRUE(succeeds(launch(**kernel, stream)));
  });
  kept += isCuda ? 5 : 4; // The module and its functions.
  uint64_t before = control->launches;
  replay();
  EXPECT_EQ(control->launches, before + 1);
}

TEST_F(Graphs, ReportAFailedAssertionOnceAtTheNextCall) {
  auto kernel = load(imageOf("talk")), other = load(imageOf("probe"));
  Result<Stream> stream = Stream::create(devices[0]);
  Result<Event> event = Event::create(devices[0]);
  Buffer<float> buffer = floats();
  std::vector<float> values(1);
  Result<Graph> graph = Graph::capture(*stream, [&] { return launch(**kernel, *stream); });
  const std::function<Status()> calls[] = {
      [&] { return stream->synchronize(); },    [&] { return devices[0].synchronize(); },
      [&] { return event->synchronize(); },     [&] { return graph->launch(*stream); },
      [&] { return launch(**other, *stream); }, [&] { return buffer.read(values); }};
  failAssertions();
  for (const std::function<Status()> &call : calls) {
    EXPECT_TRUE(succeeds(graph->launch(*stream)));
    EXPECT_TRUE(failsWith(call(), "k.py:9:5: error: assertion failed: too big"));
    EXPECT_TRUE(succeeds(stream->synchronize()));
  }
}

TEST_F(Graphs, LeaveOtherThreadsFreeToWork) {
  auto kernel = load(imageOf("probe"));
  Result<Stream> stream = Stream::create(devices[0]);
  Result<Graph> graph = Graph::capture(*stream, [&] {
    std::thread([&] { doOtherWork(); }).join();
    return launch(**kernel, *stream);
  });
  ASSERT_TRUE(succeeds(graph));
  uint64_t before = control->launches;
  EXPECT_TRUE(succeeds(graph->launch(*stream)));
  EXPECT_EQ(control->launches, before + 1);
}

TEST_F(Graphs, OfTheHostAreNotSpoiltByOtherWork) {
  captureAsHost(false, [&](const Stream &) {
    doOtherWork();
    std::thread([&] { doOtherWork(); }).join();
  });
  Buffer<float> buffer = floats();
  captureAsHost(true, [&](const Stream &) {
    EXPECT_TRUE(failsWith(buffer.read(), "the default stream cannot be used"));
  });
}

TEST_F(Graphs, HoldWhatTheHostQueuesOnTheNativeStream) {
  for (bool isTakenEarly : {false, true}) {
    Result<Stream> stream = Stream::create(devices[0]);
    auto buffer = *Buffer<uint8_t>::copyOf(devices[0], std::vector<uint8_t>{0});
    void *early = isTakenEarly ? stream->native() : nullptr;
    Result<Graph> graph = Graph::capture(*stream, [&] {
      return Stream::borrow(devices[0], early ? early : stream->native()).fill(buffer.data(), 7, 1);
    });
    EXPECT_EQ(buffer.read()->front(), 0);
    EXPECT_TRUE(succeeds(graph->launch(*stream)));
    EXPECT_EQ(buffer.read()->front(), 7);
  }
}

} // namespace
} // namespace nereid
