#include "compiler/jit/TuningFile.h"
#include "tests/unit/jit/JitTest.h"

#include <thread>

namespace nereid {
namespace {

using Kind = TuningEvent::Kind;

class Tuning : public JitTest {
protected:
  void SetUp() override {
    JitTest::SetUp();
    options.onTuning = [this](const TuningEvent &event) { events.push_back(event); };
    // The stand-in's events read the host's clock, so here the kernel of two waves is the fastest.
    control->onLaunch = [](const standin::Launch &launch) {
      for (size_t pointer : {0, 1})
        ++*received<int32_t *>(launch, pointer);
      if (launch.threads != 64)
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
    };
  }

  template <class... More>
  Status launch(const Kernel &bump, const Stream &stream, int n, const More &...more) {
    Buffer<int32_t> total = zeros<int32_t>(gpus[0], n), other = zeros<int32_t>(gpus[0], 1);
    auto grid = [n](const Bindings &values) { return Grid(cdiv(n, values["BLOCK"].integer())); };
    Status status = bump.launch(stream, grid, total, other, n, more...);
    bumps = {total.read()->front(), other.read()->front()};
    return status;
  }

  size_t count(Kind kind) const { return std::ranges::count(events, kind, &TuningEvent::kind); }

  std::vector<TuningEvent> events;
  std::pair<int32_t, int32_t> bumps;
};

TEST_F(Tuning, ChoosesTheFastestDropsWhatFailsAndRestoresEveryBuffer) {
  Kernel bump = load("bump");
  ASSERT_TRUE(succeeds(launch(bump, gpus[0], 1024)));
  EXPECT_EQ(bumps, std::pair(1, 1));
  EXPECT_EQ(std::pair(count(Kind::Timed), count(Kind::Dropped)), std::pair(3UL, 1UL));
  EXPECT_EQ(events.back().configuration, "BLOCK=128, num_warps=2, num_stages=3");
  EXPECT_EQ(std::pair(control->last.grid[0], control->last.threads), std::pair(8U, 64U));

  ASSERT_TRUE(succeeds(launch(bump, gpus[0], 1024)));
  EXPECT_EQ(count(Kind::Chosen), 1);
  ASSERT_TRUE(succeeds(launch(bump, gpus[0], 2048)));
  EXPECT_EQ(count(Kind::Chosen), 2);
}

TEST_F(Tuning, ExplicitValuesWin) {
  Kernel bump = load("bump");
  ASSERT_TRUE(succeeds(launch(bump, gpus[0], 1024, Named{"BLOCK", 256}, Named{"EVEN", false})));
  EXPECT_EQ(compiles.at(0).signature, "*i32:16, *i32:16, i32:16, 256, False");
  EXPECT_EQ(compiles.at(0).options.numWarps, 8);
  EXPECT_TRUE(events.empty());
}

TEST_F(Tuning, ABufferToRestoreNeedsItsSize) {
  Buffer<int32_t> total = zeros<int32_t>(gpus[0], 64);
  EXPECT_TRUE(failsWith(load("bump").launch(gpus[0], 1, total.data(), total.data(), 64),
                        "must restore 'total'"));
  EXPECT_EQ(total.read()->front(), 0);
}

TEST_F(Tuning, NothingIsTimedIfAnUpdatedBufferCannotBeSaved) {
  Buffer<int32_t> total = zeros<int32_t>(gpus[0], 64), other = zeros<int32_t>(gpus[0], 1);
  ASSERT_TRUE(succeeds(load("bump").launch(gpus[0], 1, total, other.data(), 64)));
  EXPECT_EQ(std::pair(total.read()->front(), other.read()->front()), std::pair(1, 1));
  EXPECT_EQ(count(Kind::Timed), 0);
  EXPECT_NE(events.back().reason.find("must restore 'other'"), std::string::npos);
}

TEST_F(Tuning, BarePointersAreTimedUnlessOneIsBothReadAndWritten) {
  Kernel copy = *Module::parse(R"(
import triton, triton.language as tl
@triton.autotune([triton.Config({}), triton.Config({}, num_warps=2)], key=["n"])
@triton.jit
def twice(x, y, n):
    tl.store(y, 2 * tl.load(x))
)",
                               "twice.py", options)
                     ->kernel("twice");
  Buffer<int32_t> x = zeros<int32_t>(gpus[0], 1), y = zeros<int32_t>(gpus[0], 1);
  ASSERT_TRUE(succeeds(copy.launch(gpus[0], 1, x.data(), x.data(), 2)));
  EXPECT_EQ(count(Kind::Timed), 0);
  ASSERT_TRUE(succeeds(copy.launch(gpus[0], 1, x.data(), y.data(), 3)));
  EXPECT_EQ(count(Kind::Timed), 2);
}

TEST_F(Tuning, AChoiceThatCannotBeSavedIsUsedAllTheSame) {
  options.tuningFile = folder / "missing" / "tuning.json";
  Kernel bump = load("bump");
  for (int i = 0; i < 2; ++i)
    ASSERT_TRUE(succeeds(launch(bump, gpus[0], 1024)));
  EXPECT_EQ(std::pair(count(Kind::Chosen), control->last.threads), std::pair(1UL, 64U));
  EXPECT_NE(events.back().reason.find("cannot write"), std::string::npos);
}

TEST_F(Tuning, AListenerThatThrowsGivesAnError) {
  options.onCompile = [](const CompileEvent &) { throw std::runtime_error("too slow"); };
  EXPECT_TRUE(failsWith(launch(load("bump"), gpus[0], 64), "onCompile threw: too slow"));
  EXPECT_EQ(bumps, std::pair(0, 0));
}

TEST_F(Tuning, LaterRunsReuseTheFileOrTheCache) {
  for (bool inFile : {true, false}) {
    options.tuningFile = inFile ? folder / "tuning.json" : "";
    options.cacheDir = inFile ? "" : folder / "cache";
    ASSERT_TRUE(succeeds(launch(load("bump"), gpus[0], 1024)));
    events.clear();
    compiles.clear();
    ASSERT_TRUE(succeeds(launch(load("bump"), gpus[0], 1024)));
    ASSERT_EQ(events.size(), 1);
    EXPECT_EQ(events[0].kind, Kind::Recalled);
    EXPECT_EQ(std::pair(compiles.size(), control->last.threads), std::pair(1UL, 64U));
  }
}

TEST_F(Tuning, NothingIsTimedUnderCaptureOrOnceFrozen) {
  Module module = load();
  Kernel bump = *module.kernel("bump");
  Buffer<int32_t> total = zeros<int32_t>(gpus[0], 64);
  Stream stream = *Stream::create(gpus[0]);
  EXPECT_TRUE(
      succeeds(Graph::capture(stream, [&] { return bump.launch(stream, 1, total, total, 64); })));
  ASSERT_TRUE(succeeds(module.freeze()));
  compiles.clear();
  EXPECT_TRUE(succeeds(launch(bump, stream, 4096)));
  EXPECT_TRUE(events.empty());
  EXPECT_TRUE(compiles.empty());
}

TEST_F(Tuning, AFrozenModuleGivesANewKeyTheLatestChoice) {
  Module module = load();
  Kernel bump = *module.kernel("bump");
  ASSERT_TRUE(succeeds(launch(bump, gpus[0], 1024)));
  ASSERT_TRUE(succeeds(module.freeze()));
  ASSERT_TRUE(succeeds(launch(bump, gpus[0], 4096)));
  EXPECT_EQ(std::pair(count(Kind::Chosen), control->last.threads), std::pair(1UL, 64U));
}

constexpr const char *kPruned = R"(
import triton, triton.language as tl
def covering(configs, named, **_):
    return [c for c in configs if c.kwargs["B"] >= named["n"]]
@triton.autotune([triton.Config({"B": 8}, num_warps=2), triton.Config({"B": 16}), triton.Config({"B": 32})],
                 key=[], prune_configs_by={"early_config_prune": covering})
@triton.jit
def k(x, y, n, B: tl.constexpr):
    tl.store(x + tl.arange(0, B), n)
)";

TEST_F(Tuning, AChoiceServesOnlyTheArgumentsThatItsPrunerKeepsItFor) {
  options.tuningFile = folder / "tuning.json";
  Buffer<int32_t> x = zeros<int32_t>(gpus[0], 32);
  auto blockFor = [&](const Module &module, int n) {
    int64_t block = 0;
    auto grid = [&](const Bindings &values) { return block = values["B"].integer(), Grid(1); };
    return module.kernel("k")->launch(gpus[0], grid, x, x, n) ? block : 0;
  };
  Module first = *Module::parse(kPruned, "k.py", options);
  ASSERT_EQ(blockFor(first, 4), 8);
  Module later = *Module::parse(kPruned, "k.py", options);
  EXPECT_EQ(blockFor(later, 20), 32) << "the saved choice";
  ASSERT_TRUE(succeeds(first.kernel("k")->prepare(gpus[0], "*i32, *i32, i32")));
  ASSERT_TRUE(succeeds(first.freeze()));
  EXPECT_EQ(blockFor(first, 12), 16) << "the latest choice";
  EXPECT_EQ(blockFor(first, 5), 8);
  EXPECT_EQ(blockFor(first, 33), 0);
}

TEST_F(Tuning, AWarmLaunchWithAPrunerAllocatesNothing) {
  Kernel kernel = *Module::parse(kPruned, "k.py", options)->kernel("k");
  Buffer<int32_t> x = zeros<int32_t>(gpus[0], 32);
  ASSERT_TRUE(succeeds(kernel.launch(gpus[0], 1, x, x, 20)));
  control->onLaunch = nullptr;
  uint64_t before = allocationCount();
  Status status = kernel.launch(gpus[0], 1, x, x, 20);
  EXPECT_EQ(allocationCount(), before);
  EXPECT_TRUE(succeeds(status));
}

TEST_F(Tuning, AFileThatCannotBeReadIsAnErrorAndIsLeftAlone) {
  const std::pair<std::string, const char *> cases[] = {
      {R"({"format": "nereid-tuning", "version": 2, "choices": []})", "of version 2"},
      {R"({"format": "nereid-tuning", "version": 1, "choices": [{"kernel": 3}]})", "choices[0]"},
      {R"({"format": "nereid-tun)", "is not a tuning file"},
      {std::string(100000, '['), "nests too deeply"}};
  for (const auto &[text, complaint] : cases) {
    options.tuningFile = write("tuning.json", text);
    EXPECT_TRUE(failsWith(launch(load("bump"), gpus[0], 64), complaint));
    EXPECT_EQ(read(options.tuningFile), text);
  }
}

TEST_F(Tuning, WritersAtOnceLoseNoChoice) {
  std::string path = folder / "tuning.json";
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i)
    threads.emplace_back([&, i] {
      EXPECT_TRUE(succeeds(jit::updateTuningFile(path, {"gpu", "sm_80", std::to_string(i)})));
    });
  threads.clear();
  EXPECT_EQ(jit::readTuningFile(path)->size(), 8);
}

TEST_F(Tuning, AVersionOneFileReadsAndPrintsUnchanged) {
  std::string text = read(NEREID_SOURCE_DIR "/tests/python/data/tuning-v1.json");
  auto choices = jit::parseTuning(text, "v1");
  ASSERT_TRUE(succeeds(choices));
  EXPECT_EQ(choices->at(1).values.at("BLOCK"), "256");
  EXPECT_EQ(jit::printTuning(*choices), text);
}

} // namespace
} // namespace nereid
