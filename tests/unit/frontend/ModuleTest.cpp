#include "Harness.h"

#include "runtime/Target.h"

#include <filesystem>
#include <fstream>
#include <thread>
#include <unistd.h>

namespace nereid::frontend {
namespace {

std::shared_ptr<SourceModule> load(const std::string &source) {
  return *SourceModule::loadString(kImports + source, "t.py");
}

Settings defining(const std::string &name, const std::string &value) {
  return {.options = {.defines = {{name, value}}}};
}

TEST(Constants, FollowPython) {
  // The right column is what CPython prints.
  for (auto [expression, value] :
       {std::pair{"(-7 // 2, -7 % 2, 7 % -2, -7.5 // 2, -7.5 % 2, 7 / 2)",
                  "(-4, 1, -1, -4.0, 0.5, 3.5)"},
        {"(2**64 - 1, 2**-2, -2**2, -1 >> 200, ~5, True & True, True + True)",
         "(18446744073709551615, 0.25, -4, -1, -6, True, 2)"},
        {"(1 < 2 <= 2, 0 or 'a', 1 and [], 1 == 1.0, (1, 2) < (1, 3), 'b' in 'abc')",
         "(True, 'a', [], True, True, True)"},
        {"(list(range(9))[7:2:-2], 'hello'[-3:], (1, 2, 3)[::-1], [0] * 2 + [1])",
         "([7, 5, 3], 'llo', (3, 2, 1), [0, 0, 1])"},
        {"{k: v for k, v in zip('ab', [1, 2]) if v > 1} | dict(c=3)", "{'b': 2, 'c': 3}"},
        {"(sorted([3, 1, 2], reverse=True), max([1, -5], key=abs), round(2.5), int('-012'))",
         "([3, 2, 1], -5, 2, -12)"},
        {"(f'{1 + 1}-{\"a\"!r}', '1.2'.split('.'), 1e22, 1e-5, float('-inf'))",
         "(\"2-'a'\", ['1', '2'], 1e+22, 1e-05, -inf)"},
        {"[triton.next_power_of_2(n) for n in (0, 1, 5, 64)] + [triton.cdiv(9, 4)]",
         "[0, 1, 8, 64, 3]"}})
    EXPECT_EQ(valueOf(expression), value);
}

TEST(Constants, KnowTheLimitsOfTorchTypes) {
  EXPECT_EQ(
      valueOf("[torch.finfo(t).max for t in (torch.half, torch.float8_e4m3fn, torch.float8_e5m2, "
              "torch.float32)] + [torch.iinfo(torch.int8).min]",
              "import torch"),
      "[65504.0, 448.0, 57344.0, 3.4028234663852886e+38, -128]");
}

TEST(Globals, AreWhatTheyWereWhenEachStatementRan) {
  EXPECT_EQ(valueOf("(a, b, c)", "a = 1\ndef f(): return a\nb = f()\na = 2\nc = f()"), "(2, 1, 2)");
  EXPECT_EQ(valueOf("(xs, n)", "xs = []\nxs.append(1)\nn = len(xs)\nfor i in (2, 3): xs += [i]"),
            "([1, 2, 3], 1)");
}

TEST(Globals, IgnoreHostCodeThatNoKernelNeeds) {
  EXPECT_EQ(
      valueOf(
          "b",
          "import missing\nif True:\n  a = missing.f()\n  c = 1 // 0\n  b = 2\nwhile True: pass"),
      "2");
}

TEST(Globals, FollowTheBranchThatPythonTakes) {
  EXPECT_EQ(valueOf("x", "try:\n  import missing\n  x = 1\nexcept ImportError:\n  x = 2"), "2");
  EXPECT_EQ(
      valueOf("x",
              "try:\n  from triton.language import gather\n  import numpy\n  x = 1\nexcept: x = 2"),
      "1");
  EXPECT_EQ(
      valueOf("x", "try:\n  from triton.language import nope\n  x = 1\nexcept ImportError: x = 2"),
      "2");
  EXPECT_EQ(valueOf("x", "try:\n  import missing\n  x = 1\nexcept ImportError: raise"), "1");
  EXPECT_EQ(
      valueOf(
          "x",
          "from packaging import version as v\nx = v.parse(triton.__version__) > v.parse('3.10')"),
      "False");
}

TEST(Globals, AskTheTargetAboutTheGpu) {
  auto module =
      load("import torch\nMAJOR = tl.constexpr(torch.cuda.get_device_capability()[0])\n"
           "WAVE = tl.constexpr(triton.runtime.driver.active.get_current_target().warp_size)\n"
           "@triton.jit\ndef k(p, n): tl.static_print(MAJOR, WAVE)");
  for (auto [target, answer] :
       {std::pair{"sm_86", "8 32"}, {"gfx90a", "9 64"}, {"sm_120", "12 32"}, {"sm_86", "8 32"}})
    EXPECT_TRUE(has(lowerModule(*module, {.target = target}), std::string("remark ") + answer));
}

TEST(Globals, ThatDependOnTheGpuAreLeftToLowering) {
  auto module = load("import torch\nTOP = 240 if torch.version.hip else 448\n"
                     "if torch.version.hip:\n @triton.jit\n def amd(p, A=TOP, B=2): pass\n"
                     "@triton.jit\ndef k(p, n, MAX: tl.constexpr = TOP): tl.static_print(MAX)");
  std::vector<FunctionInfo> functions = module->functions();
  ASSERT_EQ(functions.size(), 2U);
  EXPECT_FALSE(functions[0].parameters[1].defaultValue);
  EXPECT_EQ(functions[0].parameters[2].defaultValue, SignatureEntry::ofInt(2));
  EXPECT_FALSE(functions[1].parameters[2].defaultValue);
  EXPECT_TRUE(has(lowerModule(*module, {.target = "gfx942"}), "remark 240"));
}

TEST(Defines, AreAskedForByNameAlongTheChain) {
  const char *globals = "import host\nFAST = host.probe()\nif FAST: SIZE = 1\nelse: SIZE = 2";
  std::string error = valueOf("SIZE", globals);
  for (const char *part : {"-D SIZE=VALUE", "-D FAST=VALUE", "cannot find the module 'host'"})
    EXPECT_TRUE(has(error, part));
  EXPECT_EQ(valueOf("SIZE", globals, defining("FAST", "False")), "2");
  EXPECT_EQ(valueOf("SIZE", globals, defining("SIZE", "(tl.float16, -inf)")), "(float16, -inf)");
  EXPECT_EQ(valueOf("SIZE", globals, defining("SIZE", "some text")), "'some text'");
}

TEST(Defines, AreNeverGuessed) {
  for (const char *globals :
       {"import host\ntry: x = host.f()\nexcept ValueError: x = 0",
        "x = 1\ndef f():\n global x\n x = 2", "import sys\nx = [1]\nif sys.argv: x.append(2)",
        "x = 1\nmatch 1:\n case 1: x = 2"})
    EXPECT_TRUE(has(valueOf("x", globals), "-D x=VALUE"));
}

TEST(Defines, OverrideTheEnvironment) {
  EXPECT_EQ(valueOf("os.environ.get('PATH', 'unset') == 'unset'", "import os"), "False");
  EXPECT_EQ(valueOf("os.getenv('PATH')", "import os", defining("PATH", "1")), "'1'");
}

TEST(Functions, AreListedWithTheirParameters) {
  auto module =
      load("def plain(x): pass\nlate = triton.jit(plain)\n@triton.jit\ndef helper(x): return x\n"
           "@(lambda f: f)\n@triton.jit(do_not_specialize=['n'])\n"
           "def k(p, n: tl.int64, B: 'tl.constexpr' = 2 * 8): pass");
  std::vector<FunctionInfo> functions = module->functions();
  ASSERT_EQ(functions.size(), 3U);
  EXPECT_EQ(functions[0].name, "late");
  EXPECT_FALSE(functions[1].isKernel);
  const std::vector<ParameterInfo> &parameters = functions[2].parameters;
  EXPECT_FALSE(parameters[0].doNotSpecialize);
  EXPECT_TRUE(parameters[1].doNotSpecialize);
  EXPECT_EQ(parameters[1].annotatedType, ScalarType::I64);
  EXPECT_TRUE(parameters[2].isConstexpr);
  EXPECT_EQ(parameters[2].defaultValue, SignatureEntry::ofInt(16));
  EXPECT_TRUE(has(module->function("helpr").error().message(), "did you mean 'helper'?"));
  EXPECT_TRUE(
      has(module->function("plain").error().message(), "t.py:3:5: error: 'plain' is not a jit"));
}

TEST(Tuning, ReadsComprehensionsAndLambdas) {
  auto module = load(R"(
import host
def configs(): return [triton.Config({'B': b}, num_warps=w) for b in (32, 64) for w in (2, 8) if b * w != 64]
@triton.autotune(configs(), key=['n'], reset_to_zero=['p'], prune_configs_by=host.prune)
@triton.heuristics({'EVEN': lambda a: a['n'] % a['B'] == 0, 'ROWS': lambda a: a['p'].shape[0] + a['EVEN']})
@triton.jit
def k(p, n, B: tl.constexpr, EVEN: tl.constexpr, ROWS: tl.constexpr): pass)");
  Result<Tuning> tuning = module->tuning("k");
  ASSERT_TRUE(tuning) << tuning.error().message();
  ASSERT_EQ(tuning->configs.size(), 3U);
  EXPECT_EQ(tuning->configs[0].numWarps, 8U);
  EXPECT_EQ(tuning->configs[1].values[0].value, SignatureEntry::ofInt(64));
  EXPECT_EQ(tuning->key, std::vector<std::string>{"n"});
  EXPECT_EQ(tuning->resetToZero, std::vector<std::string>{"p"});

  std::vector<LaunchValue> arguments{{"p", SignatureEntry::pointer(ScalarType::F32), {5, 7}},
                                     {"n", SignatureEntry::ofInt(96)},
                                     {"B", SignatureEntry::ofInt(32)}};
  EXPECT_EQ(module->evaluateHeuristics("k", arguments)->back().value, SignatureEntry::ofInt(6));
  arguments.push_back({"EVEN", SignatureEntry::ofBool(false)});
  EXPECT_EQ(module->evaluateHeuristics("k", arguments)->front().value, SignatureEntry::ofInt(5));
}

TEST(Tuning, ThatCannotBeReadLeavesTheKernelUsable) {
  auto module = load("import host\nC = host.configs()\n@own_tuner(configs=C, "
                     "key=[])\n@triton.jit\ndef k(p, n): pass");
  EXPECT_TRUE(has(module->tuning("k").error().message(), "-D C=VALUE"));
  EXPECT_TRUE(lowers(lowerModule(*module)));
}

TEST(Hooks, ComeFromAnotherModuleWithTheirOwnGlobals) {
  auto user = load("C = tl.constexpr(41)\n@triton.jit\ndef hook(extra): return tl.load(extra[0]) + "
                   "extra[1] + C");
  auto library = load(
      "C = tl.constexpr(7)\n@triton.jit\ndef k(p, extra, F: tl.constexpr): tl.store(p, F(extra))");
  Signature signature = *Signature::parse("*i32, (*i32, i32)");
  signature.entries.push_back(SignatureEntry::ofFunction("hook", user));
  std::string text = lowerSignature(*library, signature);
  EXPECT_TRUE(has(text, "arith.constant 41"));
  EXPECT_TRUE(has(text, "argument p\nargument extra.0\nargument extra.1"));
}

TEST(Threads, ShareOneModule) {
  auto module = load("S = tl.constexpr([2**i for i in range(6)])\n@triton.jit\n"
                     "def k(p, n): tl.store(p, tl.sum(tl.sort(tl.rand(n, tl.arange(0, S[3])))))");
  std::vector<std::string> texts(4);
  std::vector<std::thread> threads;
  threads.reserve(texts.size());
  for (std::string &text : texts)
    threads.emplace_back([&] { text = lowerModule(*module); });
  for (std::thread &thread : threads)
    thread.join();
  EXPECT_TRUE(lowers(texts[0]));
  EXPECT_EQ(texts, std::vector<std::string>(4, texts[0]));
}

class Package : public testing::Test {
protected:
  void SetUp() override {
    write("app/pkg/__init__.py", "from . import util\nfrom .ops.main import k\n");
    write("app/pkg/util.py", "from lib import *\nfrom pkg.ops import main\n");
    write("app/pkg/unused.py", "this is not Python");
    write("app/pkg/ops/__init__.py", "");
    write("app/pkg/ops/main.py", std::string(kImports) +
                                     "from .. import util, unused\n@triton.jit\n"
                                     "def k(p, n):\n  if n is None: tl.store(p, util.SIZE)\n");
    write("site/lib.py", "import triton.language as tl\nSIZE = tl.constexpr(123)\n");
  }
  void TearDown() override { std::filesystem::remove_all(root); }

  void write(const std::string &name, const std::string &text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  std::shared_ptr<SourceModule>
  open(std::vector<std::pair<std::string, std::string>> defines = {}) {
    return *SourceModule::loadFile(root / "app/pkg/ops/main.py",
                                   {{root / "site"}, std::move(defines)});
  }

  std::filesystem::path root = testing::TempDir() + "nereid_package_" + std::to_string(getpid());
  Settings taken{.signature = "*i32, None"};
};

TEST_F(Package, ReadsALibraryOnlyIfTheKernelUsesIt) {
  write("site/spare.py", "");
  write("app/pkg/util.py", "import spare\nfrom lib import *\ndef f(): return spare\n");
  auto module = open();
  EXPECT_TRUE(has(lowerModule(*module, taken), "arith.constant 123"));
  for (const std::string &file : module->files())
    EXPECT_FALSE(has(file, "spare"));
  EXPECT_TRUE(has(module->files().back(), "site/lib.py"));
}

TEST_F(Package, TakesADefineForOneModule) {
  EXPECT_TRUE(has(lowerModule(*open({{"pkg.util.SIZE", "5"}}), taken), "arith.constant 5"));
  EXPECT_TRUE(has(lowerModule(*open({{"other.SIZE", "5"}}), taken), "arith.constant 123"));
}

TEST_F(Package, HasAFingerprintOfAllThatItCanReach) {
  const std::string first = *open()->fingerprint("k");
  auto used = open();
  EXPECT_TRUE(lowers(lowerModule(*used, taken)));
  EXPECT_EQ(*used->fingerprint("k"), first);
  write("app/pkg/spare.py", "changed = 1");
  EXPECT_EQ(*open()->fingerprint("k"), first);
  EXPECT_NE(*open({{"X", "1"}})->fingerprint("k"), first);
  write("site/lib.py", "import triton.language as tl\nSIZE = tl.constexpr(124)\n");
  EXPECT_NE(*open()->fingerprint("k"), first);
}

TEST_F(Package, ShowsASyntaxErrorInAnImportedFile) {
  write("site/lib.py", "SIZE = (\n");
  EXPECT_TRUE(has(lowerModule(*open(), taken), "lib.py:1:8: error: this '(' is never closed"));
}

} // namespace
} // namespace nereid::frontend
