#include "tests/unit/jit/JitTest.h"

#include <nereid/interruption.h>

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

namespace nereid {
namespace {

using Failures = JitTest;

TEST_F(Failures, TheUseOfAFailedResultGivesItsReason) {
  Result<Module> module = Module::load("no-such-file.py");
  try {
    (void)module->kernel("add");
    ADD_FAILURE();
  } catch (const std::logic_error &misuse) {
    EXPECT_NE(std::string(misuse.what()).find("no-such-file.py"), std::string::npos);
  }
}

TEST_F(Failures, ARefusedTensorMapTakesThePlainVariant) {
  Module module = load();
  Kernel product = *module.kernel("product");
  Buffer<float> memory = zeros<float>(gpus[0], 4096);
  Argument halves = Argument::pointer(memory.data(), ScalarType::F16);
  ASSERT_TRUE(succeeds(product.launch(gpus[0], 1, halves, halves, memory, 256, 256)));
  ASSERT_TRUE(succeeds(module.freeze()));
  auto takesMaps = [&] { return control->last.kernel->parameters.back().bytes == 128; };
  ASSERT_TRUE(takesMaps());
  control->failing = "cuTensorMapEncodeTiled";
  control->failureCode = 1;
  EXPECT_TRUE(succeeds(product.launch(gpus[0], 1, halves, halves, memory, 256, 256)));
  EXPECT_FALSE(takesMaps());
}

TEST_F(Failures, AnInterruptedTuningRestoresMemoryAndChoosesNothing) {
  std::vector<TuningEvent::Kind> events;
  options.onTuning = [&](const TuningEvent &event) { events.push_back(event.kind); };
  Kernel bump = load("bump");
  Buffer<int32_t> total = zeros<int32_t>(gpus[0], 256), other = zeros<int32_t>(gpus[0], 1);
  {
    Interruption interruption([] { return false; });
    control->onLaunch = [&](const standin::Launch &launch) {
      ++*received<int32_t *>(launch, 0);
      interruption.request();
    };
    EXPECT_TRUE(failsWith(bump.launch(gpus[0], 1, total, other, 256), "interrupted"));
  }
  control->onLaunch = nullptr;
  EXPECT_EQ(total.read()->front(), 0);
  EXPECT_EQ(std::ranges::count(events, TuningEvent::Kind::Chosen), 0);
  EXPECT_TRUE(succeeds(bump.launch(gpus[0], 1, total, other, 256)));
  EXPECT_EQ(events.back(), TuningEvent::Kind::Chosen);
}

TEST_F(Failures, AForkedChildFindsBackgroundWorkDone) {
  std::future<Status> pending = load("fill").prepareInBackground(simulator, "*fp32, i32, fp32");
  pid_t child = fork();
  // At `_exit`, ThreadSanitizer would report the parent's thread as leaked.
  if (child == 0)
    syscall(SYS_exit_group,
            pending.wait_for(std::chrono::seconds(0)) == std::future_status::ready ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(succeeds(pending.get()));
}

} // namespace
} // namespace nereid
