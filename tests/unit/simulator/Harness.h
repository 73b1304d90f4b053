// Runs hand-written LLVM IR in the simulator.
#pragma once

#include "compiler/simulator/Simulator.h"

#include <gtest/gtest.h>

namespace nereid::simulator::test {

using Words = std::vector<uint32_t>;

/// A kernel `(ptr %in, ptr %out, ptr %map)` whose body can use `%t`, its thread; `%p`, its program;
/// `%x`, the word `in[t]`; `%to`, the address of `out[t]`; `@s`, shared memory; and `%mine`, the
/// address of word `t` of it. A line that ends in `; N` is line N of `kernel.py`.
struct Kernel {
  std::string target = "sm_90a";
  unsigned threads = 32;
  uint32_t programs = 1;
  uint32_t sharedBytes = 4096;
  std::string attributes;
  std::string globals;
  Words in = Words(1024);
  Words out = Words(1024);
  TensorMap map;

  /// A kernel that cannot be decoded gives an `Unsupported` fault.
  std::optional<Fault> run(std::string_view body);

  testing::AssertionResult runs(std::string_view body);
  testing::AssertionResult faults(std::string_view body, Fault::Kind kind, unsigned line,
                                  std::string_view words = "");
};

/// `text` with every `from` replaced.
std::string replaced(std::string text, std::string_view from, std::string_view to);

/// A statement of inline PTX without results, on `line`. The arguments are typed IR values.
std::string ptx(std::string_view text, const std::vector<std::string> &arguments = {},
                unsigned line = 1);

/// The bits of a small integer as a half.
uint32_t halfOf(int value);

} // namespace nereid::simulator::test
