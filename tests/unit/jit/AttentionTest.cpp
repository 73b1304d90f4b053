// What only C++ can ask of the attention library. tests/conformance has the numbers.
#include "tests/unit/jit/JitTest.h"

#include <nereid/attention_variant.h>

#include <cmath>

namespace nereid::attention {
namespace {

/// Every score is 0 and every value is 1, so a row's output is `keys / (keys + exp(sink))`.
class LearntSink : public JitTest {
protected:
  static constexpr int64_t kHeads = 2, kLength = 5, kSize = 16, kRows = kHeads * kLength;

  template <class T>
  Buffer<T> filled(size_t count, float value) const {
    return *Buffer<T>::copyOf(simulator, std::vector<T>(count, T(value)));
  }
  static Tensor view(const Buffer<Half> &buffer) {
    return Tensor::dense(buffer, {1, kHeads, kLength, kSize});
  }

  Attention bundled(const Backward &task) const {
    BundleBuilder builder(BundleBuilder::Ir::Keep);
    const Task examples[] = {Forward{task.operands}, task};
    const std::string targets[] = {"gfx942"};
    EXPECT_TRUE(makeBundle(builder, source, examples, targets));
    return *Attention::parse(*builder.bytes());
  }

  Module module = *Module::parse(R"(
import triton, triton.language as tl
@triton.jit
def sink(batch, head, q_pos, extra): return tl.load(extra[1] + head)
)",
                                 "sink.py");
  Attention source = *compose({&module, 1});
  Buffer<Half> nothing = filled<Half>(kRows * kSize, 0), ones = filled<Half>(kRows * kSize, 1),
               out = filled<Half>(kRows * kSize, 0), unread = filled<Half>(kRows * kSize, 0);
  Buffer<float> sinks = *Buffer<float>::copyOf(simulator, std::vector{0.0F, 2.0F}),
                dSinks = filled<float>(kHeads, 9), logSumExp = filled<float>(kRows, 0);
  Argument values[2] = {7, sinks}, extras[1] = {Argument::tuple(values)};
  Backward task{.operands = {view(nothing), view(nothing), view(ones), view(out),
                             Tensor::dense(logSumExp, {1, kHeads, kLength, 1}), std::nullopt,
                             extras},
                .dOut = view(ones),
                .dQ = view(unread),
                .dK = view(unread),
                .dV = view(unread),
                .dExtras = {{{0, 1}, dSinks.data(), kHeads}}};
};

TEST_F(LearntSink, GetsItsGradientFromSourceAndFromABundle) {
  for (const Attention &variant : {source, bundled(task)}) {
    Buffer<float> result = filled<float>(kHeads, 9);
    task.dExtras[0].data = result.data();
    ASSERT_TRUE(variant.run(simulator, Forward{task.operands}));
    Status status = variant.run(simulator, task);
    ASSERT_TRUE(status) << status.error().message();
    for (int head = 0; head < kHeads; ++head) {
      double share = 1 / (1 + kLength * std::exp(-2.0 * head));
      EXPECT_NEAR((*result.read())[head], -share * (1 - share) * kLength * kSize, 0.02);
    }
  }
}

/// With keys of 1, a query's gradient is that of its scores: `(1 - output) * output * kSize`,
/// scaled.
TEST_F(LearntSink, ABundleWithOrWithoutTheOnePassTakesAnUnorderedTask) {
  Attention ordered = bundled(task);
  task.deterministic = false;
  task.operands.k = view(ones);
  for (const Attention &variant : {ordered, bundled(task)}) {
    Buffer<Half> dQ = filled<Half>(kRows * kSize, 9);
    task.dQ = view(dQ);
    ASSERT_TRUE(variant.run(simulator, Forward{task.operands}));
    Status status = variant.run(simulator, task);
    ASSERT_TRUE(status) << status.error().message();
    double output = kLength / (kLength + 1.0);
    EXPECT_NEAR(float{dQ.read()->front()}, (1 - output) * output * std::sqrt(kSize), 0.01);
  }
}

TEST_F(LearntSink, IsRefusedWhereItCannotBe) {
  auto refusal = [&](const Attention &variant, std::vector<ExtraGradient> wanted) {
    task.dExtras = std::move(wanted);
    Status status = variant.run(simulator, task);
    return status ? "" : status.error().message();
  };
  ExtraGradient good = task.dExtras[0];
  std::string start = "the extra at [0, 1] can have no gradient: ";
  EXPECT_EQ(refusal(source, {{{0, 2}, good.data, 2}}),
            "the extra at [0, 2] can have no gradient: there is no tensor at that place");
  EXPECT_EQ(refusal(source, {{good.path, nullptr, 2}}),
            start + "the place for it is a null pointer");
  EXPECT_EQ(refusal(source, {good, good}), start + "it is asked for twice");
  task.dExtras.clear();
  EXPECT_EQ(refusal(bundled(task), {good}), start + "the bundle was made without '--gradient'");
}

using Fp8 = JitTest;

TEST_F(Fp8, ABundleTransposesItsValues) {
  constexpr uint8_t kTwo = 0x40;
  constexpr Tensor::Sides kShape{1, 1, 40, 32};
  auto bytes = *Buffer<uint8_t>::copyOf(simulator, std::vector(size_t{40} * 32, kTwo));
  Device hopper = *simulatedDevice("sm_90a");
  auto out = zeros<Half>(simulator, bytes.size());
  Tensor x = Tensor::dense(bytes.data(), ScalarType::F8E4M3, kShape);
  const Task examples[] = {Forward{{x, x, x, Tensor::dense(out, kShape)}}};
  const std::string targets[] = {"sm_90a"};
  BundleBuilder builder(BundleBuilder::Ir::Keep);
  ASSERT_TRUE(makeBundle(builder, *compose({}), examples, targets, /*assemble=*/false));
  Result<Attention> variant = Attention::parse(*builder.bytes());
  Status status = variant ? variant->run(hopper, examples[0]) : variant.error();
  ASSERT_TRUE(status) << status.error().message();
  EXPECT_EQ(float{out.read()->back()}, 2);
}

using Latent = JitTest;

/// With one token in the cache, the output is that token's value.
TEST_F(Latent, ABundleTakesValuesInsideAndOutsideTheKeys) {
  constexpr int64_t kKey = 576, kValue = 512;
  auto cache = *Buffer<Half>::copyOf(simulator, std::vector(kKey, Half(2.0F)));
  auto apart = *Buffer<Half>::copyOf(simulator, std::vector(kKey, Half(3.0F)));
  auto out = zeros<Half>(simulator, kValue);
  auto page = zeros<int32_t>(simulator, 1),
       length = *Buffer<int32_t>::copyOf(simulator, std::vector{1});
  Tensor k = Tensor::dense(cache, {1, 1, 1, kKey}), v = k;
  v.shape[3] = kValue;
  Decode task{{k, k, v, Tensor::dense(out, v.shape)},
              Tensor::dense(page, {1, 1, 1, 1}),
              Tensor::dense(length, {1, 1, 1, 1})};
  BundleBuilder builder(BundleBuilder::Ir::Keep);
  auto starts = *Buffer<int32_t>::copyOf(simulator, std::vector{0, 1});
  Serve step{task.operands, task.pageTable, task.lengths, Tensor::dense(starts, {2, 1, 1, 1})};
  const Task examples[] = {task, step};
  const std::string targets[] = {"gfx942"};
  ASSERT_TRUE(makeBundle(builder, *compose({}), examples, targets));
  Attention variant = *Attention::parse(*builder.bytes());
  for (const Buffer<Half> *values : {&cache, &apart}) {
    for (const Task &each : examples) {
      Task call = each;
      auto *decode = std::get_if<Decode>(&call);
      Operands &operands = decode ? decode->operands : std::get<Serve>(call).operands;
      auto result = zeros<Half>(simulator, kValue);
      operands.v.data = values->data();
      operands.out.data = result.data();
      Status status = variant.run(simulator, call);
      ASSERT_TRUE(status) << status.error().message();
      EXPECT_EQ(float{result.read()->back()}, values == &cache ? 2 : 3);
    }
  }
}

} // namespace
} // namespace nereid::attention
