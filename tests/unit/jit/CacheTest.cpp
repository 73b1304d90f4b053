#include "compiler/jit/DiskCache.h"
#include "tests/unit/jit/JitTest.h"

#include <sys/stat.h>
#include <thread>

namespace nereid {
namespace {

namespace fs = std::filesystem;
using jit::DiskCache;

class Cache : public JitTest {
protected:
  std::vector<fs::path> entries() const {
    std::vector<fs::path> paths;
    for (const fs::directory_entry &entry : fs::recursive_directory_iterator(folder / "cache"))
      if (entry.is_regular_file())
        paths.push_back(entry.path());
    return paths;
  }

  /// Loads the file afresh, and gives what its kernel stores.
  int32_t run(const Options &launchOptions = {}) {
    options.cacheDir = folder / "cache";
    Buffer<int32_t> out = zeros<int32_t>(simulator, 1);
    Result<Module> module = Module::load(folder / "main.py", options);
    EXPECT_TRUE(succeeds(module->kernel("put")->launch(simulator, 1, out, launchOptions)));
    return out.read()->front();
  }

  void writeSources(const std::string &helperValue) const {
    std::string head = "import triton, triton.language as tl\n";
    write("helper.py", head + "@triton.jit\ndef value():\n    return " + helperValue + "\n");
    write("main.py", head + "from helper import value\nSHIFT = tl.constexpr(0)\n"
                            "@triton.jit\ndef put(out):\n    tl.store(out, value() + SHIFT)\n");
  }
};

TEST_F(Cache, HitsOnlyIfNothingThatAffectsTheCodeHasChanged) {
  writeSources("5");
  EXPECT_EQ(run(), 5);
  EXPECT_EQ(run(), 5);
  writeSources("6");
  EXPECT_EQ(run(), 6);
  EXPECT_EQ(run({.numWarps = 2}), 6);
  options.defines = {{"SHIFT", "10"}};
  EXPECT_EQ(run(), 16);
  std::vector<bool> hits;
  for (const CompileEvent &event : compiles)
    hits.push_back(event.fromCache);
  EXPECT_EQ(hits, std::vector<bool>({false, true, false, false, false}));
}

TEST_F(Cache, ADamagedEntryIsCompiledAgainAndReplaced) {
  writeSources("5");
  run();
  fs::path entry = entries().at(0);
  std::string good = read(entry), flipped = good;
  flipped[good.size() / 2] ^= 1;
  for (const std::string &bad : {flipped, good.substr(0, good.size() - 1), std::string()}) {
    std::ofstream(entry) << bad;
    EXPECT_EQ(run(), 5);
    EXPECT_FALSE(compiles.back().fromCache);
    EXPECT_EQ(read(entry), good);
  }
}

TEST_F(Cache, AModuleThatAppearsIsAChange) {
  write("main.py", "import importlib.util, triton, triton.language as tl\n"
                   "FOUND = tl.constexpr(importlib.util.find_spec('extra') is not None)\n"
                   "@triton.jit\ndef put(out):\n    tl.store(out, 2 if FOUND else 1)\n");
  EXPECT_EQ(run(), 1);
  write("extra.py", "");
  EXPECT_EQ(run(), 2);
}

TEST_F(Cache, APipeInAnEntrysPlaceIsAMiss) {
  writeSources("5");
  run();
  fs::path entry = entries().at(0);
  fs::remove(entry);
  ASSERT_EQ(mkfifo(entry.c_str(), 0600), 0);
  EXPECT_EQ(run(), 5);
}

TEST_F(Cache, AFolderThatCannotBeWrittenChangesNoResult) {
  writeSources("5");
  write("cache", "a file where the folder should be");
  EXPECT_EQ(run(), 5);
}

TEST_F(Cache, AnEntryUnderAnotherKeysNameIsAMiss) {
  DiskCache cache(folder / "cache");
  cache.write("a", "first");
  fs::path first = entries().at(0);
  std::string bytes = read(first);
  fs::remove(first);
  cache.write("b", "second");
  std::ofstream(entries().at(0)) << bytes;
  EXPECT_EQ(cache.read("b"), std::nullopt);
}

TEST_F(Cache, KeepsToItsSizeAndRemovesOnlyItsOwnFiles) {
  constexpr uint64_t kLimit = 64 << 10;
  fs::create_directories(folder / "cache/0");
  std::string notes = write("cache/0/notes.txt", "");
  DiskCache cache(folder / "cache", kLimit);
  for (int i = 0; i < 400; ++i)
    cache.write(std::to_string(i), std::string(1000, 'x'));
  uint64_t total = 0;
  for (const fs::path &entry : entries())
    total += fs::file_size(entry);
  EXPECT_LE(total, kLimit);
  EXPECT_GT(total, kLimit / 2);
  EXPECT_TRUE(fs::exists(notes));
}

TEST_F(Cache, ReadersNeverSeeAHalfWrittenEntry) {
  DiskCache cache(folder / "cache");
  auto valueOf = [](int thread) { return std::string(20000 + thread, static_cast<char>(thread)); };
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread)
    threads.emplace_back([&, thread] {
      for (int round = 0; round < 25; ++round) {
        cache.write("shared", valueOf(thread));
        std::string value = cache.read("shared").value_or("?");
        EXPECT_TRUE(value == valueOf(value[0]));
      }
    });
}

} // namespace
} // namespace nereid
