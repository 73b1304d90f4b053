// A bundle runs a configuration only where the kernel's pruner would keep it.
#include "tests/unit/jit/JitTest.h"

#include <nereid/bundle.h>
#include <nereid/bundle_builder.h>

#include <cmath>

namespace nereid {
namespace {

class PrunedBundle : public JitTest {
protected:
  /// `condition` is Python, of a configuration's `B` and the arguments `m` and `n`.
  Result<Bundle> build(const std::string &condition, const std::string &signature) const {
    Module module = *Module::parse(R"(
import triton, triton.language as tl
def keeps(B, m, n): return )" + condition +
                                       R"(
def prune(configs, named, **_):
    assert named["m"] != 7
    return [c for c in configs if keeps(c.kwargs["B"], named["m"], named["n"])]
@triton.autotune([triton.Config({"B": b}) for b in (8, 16, 32)], key=["n"],
                 prune_configs_by={"early_config_prune": prune})
@triton.jit
def k(x, m, n, B: tl.constexpr):
    tl.store(x + tl.arange(0, B), n)
)",
                                   "k.py", options);
    BundleBuilder builder;
    BundleBuilder::Entry entry{*module.kernel("k"), signature, {"sm_90a"}};
    Status status = builder.add({&entry, 1});
    return status ? Bundle::parse(*builder.bytes()) : status.error();
  }

  /// The block that ran, or 0.
  int64_t blockOf(const Bundle &bundle, int64_t m, int64_t n) const {
    int64_t block = 0;
    auto grid = [&](const Bundle::Variant &variant) {
      return block = variant.constant("B"), Grid(0);
    };
    return bundle.kernel("k")->launch(gpus[0], grid, static_cast<int32_t *>(nullptr), m, n) ? block
                                                                                            : 0;
  }
};

int64_t floorDivide(int64_t a, int64_t b) {
  return static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
}

TEST_F(PrunedBundle, RunsTheFirstConfigurationThatIsKept) {
  using Rule = bool (*)(int64_t b, int64_t m, int64_t n);
  const std::pair<const char *, Rule> cases[] = {
      {"B >= n", [](int64_t b, int64_t, int64_t n) { return b >= n; }},
      {"n % B == B - 3 or m == B",
       [](int64_t b, int64_t m, int64_t n) { return (n & (b - 1)) == b - 3 || m == b; }},
      {"triton.cdiv(n, B) < 2 and not m",
       [](int64_t b, int64_t m, int64_t n) { return n <= b && m == 0; }},
      {"m != 0 and n // m > 32 - B",
       [](int64_t b, int64_t m, int64_t n) { return m != 0 && floorDivide(n, m) > 32 - b; }},
      {"max(m, n) < B < 2 * n - m",
       [](int64_t b, int64_t m, int64_t n) { return std::max(m, n) < b && b < 2 * n - m; }},
      {"n > 0 and B == triton.next_power_of_2(n)",
       [](int64_t b, int64_t, int64_t n) { return n <= b && 2 * n > b; }}};
  for (auto [condition, keeps] : cases) {
    Result<Bundle> bundle = build(condition, "*i32, i32, i32");
    ASSERT_TRUE(succeeds(bundle)) << condition;
    for (int64_t m : {-3, -1, 0, 1, 2, 7, 16}) {
      for (int64_t n = -40; n <= 70; ++n) {
        int64_t first = 0;
        for (int64_t b : {32, 16, 8})
          first = m != 7 && keeps(b, m, n) ? b : first;
        ASSERT_EQ(blockOf(*bundle, m, n), first) << condition << " with " << m << ", " << n;
      }
    }
  }
}

TEST_F(PrunedBundle, ATunedChoiceIsGuardedToo) {
  options.tuningFile =
      write("tuning.json", R"({"format": "nereid-tuning", "version": 1, "choices": [
      {"kernel": "k", "device": "any", "target": "sm_90a", "key": {"n": "12"}, "values": {"B": "16"},
       "num_warps": 4, "num_stages": 3}]})");
  Result<Bundle> bundle = build("B >= n", "*i32, i32, i32");
  ASSERT_TRUE(succeeds(bundle));
  EXPECT_EQ(blockOf(*bundle, 0, 4), 16);
  EXPECT_EQ(blockOf(*bundle, 0, 17), 32);
  EXPECT_TRUE(
      failsWith(bundle->kernel("k")->launch(gpus[0], 1, static_cast<int32_t *>(nullptr), 0, 33),
                "pruner rejects"));
}

TEST_F(PrunedBundle, ArithmeticBeyond64BitsPassesNoCondition) {
  Result<Bundle> bundle = build("m * n // m <= 4 * B", "*i32, i64, i64");
  ASSERT_TRUE(succeeds(bundle));
  EXPECT_EQ(blockOf(*bundle, 1000, 50), 16);
  EXPECT_EQ(blockOf(*bundle, int64_t{1} << 62, 1000), 0);
}

} // namespace
} // namespace nereid
