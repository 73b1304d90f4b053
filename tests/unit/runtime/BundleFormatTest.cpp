#include "runtime/LaunchPlan.h"
#include "runtime/bundle/Encoding.h"
#include "runtime/bundle/Launchers.h"
#include "runtime/bundle/Selection.h"
#include "tests/unit/runtime/Expect.h"

#include <zlib.h>
#include <zstd.h>

#include <cstdlib>
#include <fstream>
#include <random>

namespace nereid {
namespace {

using Op = PlanStep::Op;
using enum BundleRequirement::Kind;

constexpr encoding::FileType kBundle{"NEREIDKB", "bundle", kBundleVersion};
constexpr size_t kHeaderBytes = 24;

/// Uses every field of the format.
BundleContents sample() {
  KernelImage plain{.name = "k",
                    .target = "sm_90a",
                    .code = "ptx",
                    .cubin = {"\0\1", 2},
                    .threads = 128,
                    .sharedBytes = 70000,
                    .arguments = {{"x", ScalarType::BF16, true, 16}, {"n", ScalarType::I32}},
                    .messages = {{true, true, "text", "k.py:1:1", {2, 4}, ScalarType::F16, true}}};
  KernelImage image = plain;
  image.plan = {.steps = {{Op::Argument, 1}, {Op::Constant, INT64_MIN}, {Op::LessEqual, 1, 0}},
                .guards = {{2, "n is not tiny"}},
                .tensorMaps = {{0, 2, 128, {uint64_t{1} << 32, 9}, {64, 8}, {0}}},
                .extraArguments = {0},
                .grid = {0, 0, 2}};
  BundleVariant variant{.signature = "*bf16:16, (i32, i32:1), 'relu'",
                        .numWarps = 4,
                        .numStages = 3,
                        .requirements = {{Passed, 0},
                                         {.kind = Tuple, .elements = {{Passed, 1}, {One}}},
                                         {.kind = Constant,
                                          .constant = BundleConstant::of("relu"),
                                          .isTuned = true,
                                          .isRequired = true}},
                        .tunedFor = {{1, -5}},
                        .image = std::make_shared<KernelImage>(image),
                        .plain = std::make_shared<KernelImage>(plain),
                        .condition = {{Op::Argument, 0}, {Op::Constant, 0}, {Op::LessEqual, 0, 1}},
                        .imageIr = "ir",
                        .plainIr = "plain ir"};
  return {"nereid", {{"k", {"x", "extra", "ACT"}, {variant}}}};
}

TEST(BundleFormat, KeepsEveryField) {
  BundleContents written = sample();
  std::string bytes = *writeBundle(written);
  Result<BundleContents> read = readBundle(bytes);
  ASSERT_TRUE(succeeds(read));
  const BundleVariant &variant = read->kernels[0].variants[0];
  const KernelImage &original = *written.kernels[0].variants[0].image;
  EXPECT_EQ(variant.image->plan.steps, original.plan.steps);
  EXPECT_EQ(variant.image->plan.tensorMaps, original.plan.tensorMaps);
  EXPECT_EQ(variant.plain->cubin, original.cubin);
  EXPECT_EQ(variant.image->messages[0].shape, original.messages[0].shape);
  EXPECT_EQ(variant.requirements[2].constant.text, "relu");
  EXPECT_TRUE(variant.requirements[2].isTuned);
  EXPECT_TRUE(variant.requirements[2].isRequired);
  EXPECT_EQ(variant.plainIr, "plain ir");
  EXPECT_EQ(variant.tunedFor[0].value, -5);
  EXPECT_EQ(variant.condition, written.kernels[0].variants[0].condition);
  EXPECT_EQ(*writeBundle(*read), bytes);
  EXPECT_EQ(readImage(writeImage(original))->sharedBytes, 70000U);
}

TEST(BundleFormat, TheChecksumIsZlibs) {
  std::string bytes = *writeBundle(sample());
  for (size_t size : {0, 1, 7, 8, 9, 100})
    EXPECT_EQ(encoding::checksum(bytes.substr(0, size)),
              crc32(0, reinterpret_cast<const Bytef *>(bytes.data()), size));
}

TEST(BundleFormat, EveryFlippedBitAndEveryCutIsRefused) {
  std::string bytes = *writeBundle(sample());
  for (size_t i = 0; i < bytes.size(); ++i) {
    ASSERT_FALSE(readBundle(bytes.substr(0, i))) << i;
    for (int bit = 0; bit < 8; ++bit) {
      std::string flipped = bytes;
      flipped[i] = static_cast<char>(flipped[i] ^ 1 << bit);
      ASSERT_FALSE(readBundle(flipped)) << i;
    }
  }
}

TEST(BundleFormat, SaysWhyItRefuses) {
  std::string bytes = *writeBundle(sample());
  EXPECT_TRUE(failsWith(readBundle("import triton"), "not a Nereid bundle"));
  EXPECT_TRUE(failsWith(readBundle(bytes + "x"), "damaged"));
  bytes[8] = 3;
  EXPECT_TRUE(failsWith(readBundle(bytes), "format version 3, and this runtime reads up to"));
}

Result<std::string> compress(std::string_view bytes) {
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), 1));
  return frame;
}

TEST(BundleFormat, ReadsWhatShrinksByAnyRatio) {
  for (size_t size : {100'000, 8'000'000}) {
    BundleContents contents = sample();
    contents.producer.assign(size, 'x');
    std::string bytes = *writeBundle(contents, compress);
    EXPECT_LT(bytes.size(), size / 100);
    Result<BundleContents> read = readBundle(bytes);
    ASSERT_TRUE(succeeds(read));
    EXPECT_TRUE(*writeBundle(*read) == *writeBundle(contents));
  }
}

TEST(BundleFormat, RefusesToUnpackMoreThanItsSizeAllows) {
  auto claiming = [](uint64_t size, const std::string &frame) {
    return readBundle(
        encoding::seal(kBundle, std::string(reinterpret_cast<char *>(&size), sizeof size) + frame));
  };
  std::string bomb = *compress(std::string(8'000'000, '\0'));
  EXPECT_TRUE(failsWith(claiming(8'000'000, bomb), "bytes unpack to 8000000"));
  EXPECT_TRUE(failsWith(claiming(UINT64_MAX, bomb), "bytes unpack to"));
  EXPECT_TRUE(failsWith(claiming(1000, bomb), "do not unpack to 1000 bytes"));
  EXPECT_TRUE(failsWith(claiming(1000, *compress("short")), "do not unpack to 1000 bytes"));
  EXPECT_TRUE(failsWith(claiming(1000, "no frame"), "do not unpack to 1000 bytes"));
}

TEST(BundleFormat, ReadsVersionOneWhole) {
  std::ifstream file(NEREID_SOURCE_DIR "/tests/delivery/data/version1.bundle");
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  ASSERT_EQ(bytes.at(8), 1);
  Result<BundleContents> contents = readBundle(bytes);
  ASSERT_TRUE(succeeds(contents));
  ASSERT_EQ(contents->kernels.size(), 2U);
  for (const BundleKernel &kernel : contents->kernels) {
    for (const BundleVariant &variant : kernel.variants) {
      EXPECT_TRUE(variant.condition.empty());
      EXPECT_NE(bytes.find(variant.image->code), std::string::npos);
    }
  }
  EXPECT_EQ(writeBundle(*contents)->at(8), 2);
}

TEST(BundleFormat, APlanMayReadAPointersAddress) {
  BundleContents contents = sample();
  auto image = std::make_shared<KernelImage>(*contents.kernels[0].variants[0].image);
  image->plan.steps[0] = {Op::Argument, 0};
  contents.kernels[0].variants[0].image = image;
  Result<BundleContents> read = readBundle(*writeBundle(contents));
  ASSERT_TRUE(succeeds(read));
  const uint64_t words[] = {0x7F0000001000, 5};
  EXPECT_EQ(EvaluatedPlan(*read->kernels[0].variants[0].image, words, {}, {}).grid().x, words[0]);
}

TEST(BundleFormat, SkipsAFieldThatALaterWriterAppended) {
  std::string payload = writeBundle(sample())->substr(kHeaderBytes);
  EXPECT_TRUE(succeeds(readBundle(encoding::seal(kBundle, payload + "\3new"))));
}

TEST(BundleFormat, RefusesContentsThatCouldNotLaunch) {
  auto changed = [](auto change) {
    BundleContents contents = sample();
    change(contents.kernels[0].variants[0]);
    return writeBundle(contents);
  };
  EXPECT_TRUE(failsWith(changed([](BundleVariant &v) { v.plain = nullptr; }), "fallback"));
  EXPECT_TRUE(failsWith(changed([](BundleVariant &v) { v.plain = v.image; }), "fallback"));
  EXPECT_TRUE(failsWith(changed([](BundleVariant &v) { v.requirements[0] = {One}; }), "agree"));
  EXPECT_TRUE(failsWith(changed([](BundleVariant &v) { v.tunedFor = {{3, 0}}; }), "tuned"));
  for (PlanStep step : {PlanStep{Op::Argument, 3}, {Op::Grid, 0}, {Op::Add, 0, 0}})
    EXPECT_TRUE(failsWith(changed([&](BundleVariant &v) { v.condition = {step}; }), "condition"));
}

TEST(BundleFormat, MergesOnlyKernelsThatAgree) {
  BundleContents contents = sample();
  EXPECT_TRUE(succeeds(mergeBundle(contents, sample())));
  BundleContents other = sample();
  other.kernels[0].parameters[0] = "y";
  EXPECT_TRUE(failsWith(mergeBundle(contents, other), "different parameters"));
  EXPECT_EQ(contents.kernels[0].variants.size(), 2U);
}

/// Does all that the runtime does with a bundle short of calling a driver.
void exercise(const std::string &bytes, const BundleContents &contents) {
  ASSERT_TRUE(succeeds(generateLaunchers("fuzzed", bytes)));
  DeviceProperties device{.architecture = "sm_90", .sharedBytes = 1 << 17};
  Argument extra[] = {7, 1};
  Argument arguments[] = {static_cast<void *>(nullptr), Argument::tuple(extra), "relu"};
  for (const BundleKernel &kernel : contents.kernels) {
    std::vector<Candidate> candidates = findCandidates(kernel, device);
    uint64_t words[kMaxKernelArguments];
    std::optional<size_t> chosen = select(candidates, arguments, words);
    if (!chosen) {
      ASSERT_FALSE(explainMiss(kernel, device, arguments).message().empty());
      continue;
    }
    const KernelImage &image = *candidates[*chosen].variant->image;
    EvaluatedPlan plan(image, {words, image.arguments.size()}, {}, {});
    (void)plan.failedGuard();
    (void)plan.grid();
    for (size_t i = 0; i < image.plan.tensorMaps.size(); ++i)
      ASSERT_LE(plan.tensorMap(i).rank, kMaxTensorRank);
  }
}

/// The checksum is made right again, so that the reader itself meets the damage.
/// NEREID_FUZZ_ROUNDS lengthens the run.
TEST(BundleFormat, SurvivesMutationsBehindTheChecksum) {
  const char *setting = std::getenv("NEREID_FUZZ_ROUNDS");
  long rounds = setting ? std::atol(setting) : 20000;
  const std::string original = writeBundle(sample())->substr(kHeaderBytes);
  std::mt19937 random(1);
  long accepted = 0;
  for (long round = 0; round < rounds; ++round) {
    std::string payload = original;
    for (unsigned edits = 1 + random() % 4; edits > 0; --edits) {
      size_t at = random() % payload.size();
      if (unsigned kind = random() % 8; kind == 0)
        payload.replace(at, random() % 8, original, random() % original.size(), 1 + random() % 8);
      else
        payload[at] = static_cast<char>(kind < 4 ? random() : payload[at] + random() % 5 - 2);
    }
    std::string bytes = encoding::seal(kBundle, payload);
    if (Result<BundleContents> contents = readBundle(bytes)) {
      ++accepted;
      ASSERT_NO_FATAL_FAILURE(exercise(bytes, *contents)) << round;
    }
  }
  EXPECT_GT(accepted, rounds / 50);
  EXPECT_LT(accepted, rounds);
}

TEST(Launchers, NeedAnIdentifierForAName) {
  for (const char *name : {"", "my-kernels", "1st", "int", "x;y"})
    EXPECT_TRUE(failsWith(generateLaunchers(name, *writeBundle(sample())), "identifier")) << name;
}

} // namespace
} // namespace nereid
