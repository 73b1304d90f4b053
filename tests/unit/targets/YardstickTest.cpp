// Every yardstick kernel on every target: ptxas accepts the PTX, and what the code declares agrees
// with what the runtime passes, as a stand-in driver reads it from the cubin or the code object.
#include "compiler/jit/Ptxas.h"
#include "runtime/Compatibility.h"
#include "runtime/LoadedKernel.h"
#include "runtime/Target.h"
#include "runtime/bundle/BundleFormat.h"
#include "tests/standin/StandIn.h"
#include "tests/unit/runtime/Expect.h"

#include <nereid/bundle_builder.h>

#include <cstring>
#include <dlfcn.h>
#include <map>

namespace nereid {
namespace {

struct Case {
  const char *name;
  const char *file;
  const char *kernel;
  /// B, H, F and I are aligned pointers to bf16, fp16, fp32 and i32, E is one to the target's fp8,
  /// and N is a multiple of 16.
  const char *signature;
  unsigned numWarps;
};

// clang-format off
constexpr Case kCases[] = {
  {"add", "streaming.py", "add", "F, F, F, N, 1024", 4},
  {"swiglu", "streaming.py", "swiglu", "B, B, B, N, 2048", 4},
  {"softmax", "streaming.py", "softmax", "B, B, N, N, 4096", 4},
  {"softmax_ragged", "streaming.py", "softmax", "B, B, i32, i32, 1024", 1},
  {"rms_norm", "streaming.py", "rms_norm", "B, B, B, N, N, fp32, 8192", 8},
  {"cross_entropy", "streaming.py", "cross_entropy", "B, *i64:16, F, i32, i32, 4096", 4},
  {"transpose", "streaming.py", "transpose", "B, B, N, N, 64", 4},
  {"cumsum", "streaming.py", "row_cumsum", "F, F, N, 4096", 4},
  {"matmul", "gemm.py", "matmul", "B, B, B, N, N, N, N, 1, N, 1, N, 128, 128, 64", 8},
  {"matmul_fp8", "gemm.py", "matmul", "E, E, B, N, N, N, N, 1, 1, N, N, 128, 128, 128", 8},
  {"matmul_int4", "gemm.py", "matmul_int4", "H, I, H, H, N, N, N, 16, 64, 128", 4},
  {"fused_mlp", "gemm.py", "fused_mlp", "H, H, H, H, N, 64, 256, 128, 64", 4},
  {"attention", "attention.py", "forward", "B, B, B, B, F, N, fp32, 128, 128, 64, True", 8},
  {"attention_window", "attention.py", "forward", "B, B, B, B, F, N, fp32, 64, 64, 64, True, 4, 2048, 30.0", 4},
  {"backward_kv", "attention.py", "backward_kv", "B, B, B, B, F, F, B, B, N, fp32, 128, 32, 64", 4},
  {"paged_decode", "attention.py", "paged_decode", "B, B, B, I, I, B, N, fp32, 8, 4, 128, 16, 64", 4},
};
// clang-format on

/// Empty if the target lacks one of the types.
std::string spell(std::string_view signature, const Target &target) {
  const std::map<char, std::string> words = {
      {'B', "*bf16:16"}, {'H', "*fp16:16"},
      {'F', "*fp32:16"}, {'I', "*i32:16"},
      {'N', "i32:16"},   {'E', target.fp8 == Fp8Encoding::Ocp ? "*fp8e4nv:16" : "*fp8e4b8:16"}};
  std::string text;
  for (size_t i = 0; i < signature.size(); ++i) {
    bool isWord = words.contains(signature[i]) && signature.substr(i + 1, 1) == ",";
    if (isWord && signature[i] == 'E' && target.fp8 == Fp8Encoding::None)
      return "";
    text += isWord ? words.at(signature[i]) : std::string(1, signature[i]);
  }
  return text;
}

/// The stand-ins have one device for each row of the target table.
Device deviceFor(const Target &target) {
  static const std::vector<Device> devices = [] {
    std::string names;
    for (const Target &each : allTargets())
      names += std::string(each.name) + ",";
    setenv("NEREID_STANDIN_DEVICES", names.c_str(), 1);
    return Device::all();
  }();
  // A chip that has a row with a suffix also runs the code of its row without.
  return *std::ranges::find(devices, nearestTarget(target.name),
                            [](Device device) { return device.properties().target; });
}

const standin::Launch &lastLaunch(const Target &target) {
  void *library = dlopen(
      std::getenv(target.isNvidia() ? "NEREID_CUDA_LIBRARY" : "NEREID_HIP_LIBRARY"), RTLD_NOW);
  return reinterpret_cast<standin::Control *(*)()>(dlsym(library, "standinControl"))()->last;
}

void checkParameters(const KernelImage &image, const std::vector<uint64_t> &words,
                     const standin::Launch &launch) {
  std::vector<uint32_t> sizes;
  for (const KernelArgument &argument : image.arguments)
    sizes.push_back(argument.isPointer ? 8 : sizeOf(argument.type));
  sizes.insert(sizes.end(), image.plan.extraArguments.size(), 4);
  sizes.insert(sizes.end(), image.plan.tensorMaps.size(), 128);

  ASSERT_EQ(launch.kernel->parameters.size(), sizes.size());
  uint32_t offset = 0;
  for (size_t i = 0; i < sizes.size(); offset += sizes[i++]) {
    const standin::Parameter &declared = launch.kernel->parameters[i];
    ASSERT_EQ(declared.bytes, sizes[i]) << "parameter " << i;
    if (sizes[i] == 128)
      continue; // ptxas aligns a map within the constant bank, not within the parameters.
    offset = (offset + sizes[i] - 1) / sizes[i] * sizes[i];
    EXPECT_EQ(declared.offset, offset) << "parameter " << i;
    if (i < words.size()) {
      EXPECT_EQ(std::memcmp(&launch.parameters[declared.offset], &words[i], sizes[i]), 0);
    }
  }
}

void checkImage(KernelImage image, const Target &target) {
  if (target.isNvidia()) {
    Result<jit::Assembled> assembled = jit::runPtxas(image);
    ASSERT_TRUE(succeeds(assembled));
    EXPECT_EQ(assembled->log.find("(C75"), std::string::npos) << assembled->log;
    image.cubin = std::move(assembled->cubin);
  }
  Device device = deviceFor(target);
  Result<Memory> memory = Memory::allocate(device, 256 * image.arguments.size());
  std::vector<uint64_t> words;
  for (const KernelArgument &argument : image.arguments)
    words.push_back(argument.isPointer ? Argument(memory->data()).bits() + 256 * words.size()
                                       : 256 * (words.size() + 1));

  auto kernel = LoadedKernel::load(device, std::make_shared<KernelImage>(image));
  ASSERT_TRUE(succeeds(kernel));
  Result<LaunchOutcome> outcome = (*kernel)->launch(device, 2, words);
  ASSERT_TRUE(succeeds(outcome));
  ASSERT_EQ(outcome->failedGuard, nullptr) << outcome->failedGuard->requirement;

  const standin::Launch &launch = lastLaunch(target);
  EXPECT_TRUE(launch.kernel->isMachineCode);
  EXPECT_EQ(launch.kernel->waveSize, target.waveSize);
  EXPECT_EQ(launch.kernel->fixedSharedBytes + launch.dynamicSharedBytes, image.sharedBytes);
  checkParameters(image, words, launch);
}

class Yardstick : public testing::TestWithParam<std::tuple<size_t, size_t>> {};

TEST_P(Yardstick, CompilesAndLoads) {
  const Target &target = allTargets()[std::get<0>(GetParam())];
  const Case &test = kCases[std::get<1>(GetParam())];
  std::string signature = spell(test.signature, target);
  if (signature.empty())
    GTEST_SKIP() << "the target has no fp8";
  if (target.isNvidia() && !jit::findPtxas())
    GTEST_SKIP() << "ptxas is not installed";
  ASSERT_TRUE(std::getenv("NEREID_HIP_LIBRARY")) << "run these tests through ctest";

  Result<Module> module =
      Module::load(std::string(NEREID_SOURCE_DIR "/tests/benchmarks/kernels/") + test.file);
  ASSERT_TRUE(succeeds(module));
  Result<Kernel> kernel = module->kernel(test.kernel);
  ASSERT_TRUE(succeeds(kernel));
  BundleBuilder::Entry entry{
      *kernel, signature, {std::string(target.name)}, {.numWarps = test.numWarps}, false};
  BundleBuilder builder;
  ASSERT_TRUE(succeeds(builder.add({&entry, 1})));

  Result<BundleContents> contents = readBundle(*builder.bytes());
  ASSERT_TRUE(succeeds(contents));
  const BundleVariant &variant = contents->kernels[0].variants[0];
  checkImage(*variant.image, target);
  if (variant.plain) {
    SCOPED_TRACE("the fallback");
    checkImage(*variant.plain, target);
  }
}

INSTANTIATE_TEST_SUITE_P(All, Yardstick,
                         testing::Combine(testing::Range<size_t>(0, allTargets().size()),
                                          testing::Range<size_t>(0, std::size(kCases))),
                         [](const auto &info) {
                           return std::string(allTargets()[std::get<0>(info.param)].name) + "_" +
                                  kCases[std::get<1>(info.param)].name;
                         });

} // namespace
} // namespace nereid
