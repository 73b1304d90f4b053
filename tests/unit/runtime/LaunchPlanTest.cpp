#include "runtime/LaunchPlan.h"
#include "runtime/DeviceLog.h"
#include "tests/unit/runtime/Expect.h"

namespace nereid {
namespace {

using Op = PlanStep::Op;

int64_t evaluate(Op op, int64_t lhs, int64_t rhs) {
  KernelImage image{.threads = 1};
  image.plan = {.steps = {{Op::Constant, lhs}, {Op::Constant, rhs}, {op, 0, 1}}, .grid = {2, 2, 2}};
  return EvaluatedPlan(image, {}, {}, {}).grid().x;
}

TEST(LaunchPlan, ArithmeticSaturatesAndNeverTraps) {
  EXPECT_EQ(evaluate(Op::Add, INT64_MAX, 1), INT64_MAX);
  EXPECT_EQ(evaluate(Op::Add, INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(evaluate(Op::Sub, 0, INT64_MIN), INT64_MAX);
  EXPECT_EQ(evaluate(Op::Sub, -2, INT64_MAX), INT64_MIN);
  EXPECT_EQ(evaluate(Op::Mul, -(1LL << 40), 1LL << 40), INT64_MIN);
  EXPECT_EQ(evaluate(Op::Mul, -(1LL << 40), -(1LL << 40)), INT64_MAX);
  EXPECT_EQ(evaluate(Op::Div, -7, 2), -3);
  EXPECT_EQ(evaluate(Op::Div, 7, 0), 0);
  EXPECT_EQ(evaluate(Op::Div, INT64_MIN, -1), INT64_MAX);
  EXPECT_EQ(evaluate(Op::Rem, -7, 2), -1);
  EXPECT_EQ(evaluate(Op::Rem, INT64_MIN, -1), 0);
  EXPECT_EQ(evaluate(Op::Min, -1, 1), -1);
  EXPECT_EQ(evaluate(Op::Max, -1, 1), 1);
  EXPECT_EQ(evaluate(Op::LessEqual, 1, 1), 1);
  EXPECT_EQ(evaluate(Op::LessEqual, 2, 1), 0);
}

TEST(LaunchPlan, AGuardSeesANegativeArgument) {
  KernelImage image{.threads = 1, .arguments = {{"stride", ScalarType::I32}}};
  image.plan = {.steps = {{Op::Constant, 1}, {Op::Argument, 0}, {Op::LessEqual, 0, 1}},
                .guards = {{2, "the stride is positive"}}};
  const uint64_t positive[] = {64};
  const uint64_t negative[] = {0xFFFFFFC0};
  EXPECT_EQ(EvaluatedPlan(image, positive, {}, {}).failedGuard(), nullptr);
  EXPECT_EQ(EvaluatedPlan(image, negative, {}, {}).failedGuard(), image.plan.guards.data());
}

TEST(LaunchPlan, AnIndexOutOfRangeIsRefused) {
  auto verified = [](LaunchPlan plan) { return verify({.threads = 1, .plan = std::move(plan)}); };
  EXPECT_TRUE(succeeds(verified({.steps = {{Op::Grid, 2}, {Op::Add, 0, 0}}})));
  EXPECT_TRUE(failsWith(verified({.steps = {{Op::Add, 0, 0}}}), "step"));
  EXPECT_TRUE(failsWith(verified({.steps = {{Op::Grid, -1}}}), "step"));
  EXPECT_TRUE(failsWith(verified({.steps = {{Op::Argument, 0}}}), "step"));
  EXPECT_TRUE(failsWith(verified({.guards = {{0, ""}}}), "guard"));
  EXPECT_TRUE(failsWith(verified({.tensorMaps = {{}}}), "tensor map"));
  EXPECT_TRUE(failsWith(verified({.extraArguments = {0}}), "extra"));
  EXPECT_TRUE(failsWith(verified({.steps = {{Op::Grid, 0}}, .grid = {0}}), "grid"));
  EXPECT_TRUE(failsWith(verify(Grid(1, -1)), "axis 1"));
}

struct Log {
  DeviceLogHeader header;
  DeviceLogRecord records[8];

  Status report(const std::vector<DeviceMessage> &messages, std::string &text,
                uint32_t capacity = 8) const {
    return reportDeviceLog(messages, this, capacity, [&](std::string_view lines) { text = lines; });
  }
};

TEST(DeviceLog, LinesFollowTheSourceWhateverOrderThreadsWroteIn) {
  std::vector<DeviceMessage> messages = {
      {.text = "x", .shape = {1, 2}, .type = ScalarType::F16, .hasValue = true},
      {.text = "i: ", .type = ScalarType::I8, .hasValue = true},
      {.text = "hello"}};
  Log log{{7},
          {{2, {1, 0, 0}},
           {0, {}, 1, 0, 0x4000},
           {0, {}, 1, 0, 0x4400},
           {0, {}, 0, 0, 0x3C00},
           {1, {}, 0, 0, 0xFF},
           {0, {}, 0, 0, 0x4200},
           {99}}};
  std::string text;
  EXPECT_TRUE(succeeds(log.report(messages, text)));
  EXPECT_EQ(text, "pid (0, 0, 0) idx (0, 0) x: 1.0\n"
                  "pid (0, 0, 0) idx (0, 1) x: 2.0\n"
                  "pid (0, 0, 0) idx () i: -1\n"
                  "pid (0, 0, 0) idx (0, 0) x: 3.0\n"
                  "pid (0, 0, 0) idx (0, 1) x: 4.0\n"
                  "pid (1, 0, 0) hello\n");
}

TEST(DeviceLog, AnAssertionIsReportedEvenWhenTheLogIsFull) {
  std::vector<DeviceMessage> messages = {
      {.hexadecimal = true, .type = ScalarType::U16, .hasValue = true},
      {.isAssertion = true, .text = "in range", .location = "k.py:3:5", .shape = {4}}};
  Log log{{3, 8, 2}, {{0, {}, 0, 0, 0xAB}, {1, {2, 0, 0}, 3}, {1, {1, 0, 0}, 2}}};
  std::string text;
  EXPECT_TRUE(
      failsWith(log.report(messages, text),
                "k.py:3:5: error: assertion failed in program (1, 0, 0) at element (2): in range"));
  EXPECT_TRUE(failsWith(log.report(messages, text, 1), "k.py:3:5: error: assertion failed: in"));
  EXPECT_EQ(text, "pid (0, 0, 0) idx () 0x00ab\n... and 2 more lines\n");
}

} // namespace
} // namespace nereid
