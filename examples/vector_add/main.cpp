// Compiles a kernel and launches it on the first GPU, or in the simulator if there is none.
#include <nereid/nereid.h>

#include <iostream>

constexpr const char *kSource = R"(
import triton, triton.language as tl
@triton.jit
def add(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)
)";

template <class Outcome>
Outcome orExit(Outcome outcome) {
  if (outcome)
    return outcome;
  std::cerr << outcome.error().message() << '\n';
  std::exit(1);
}

int main() {
  nereid::Device device = nereid::defaultDevice();
  nereid::Kernel add = *orExit(orExit(nereid::Module::parse(kSource))->kernel("add"));
  auto x = *orExit(nereid::Buffer<float>::copyOf(device, std::vector(1000, 1.5F)));
  auto y = *orExit(nereid::Buffer<float>::copyOf(device, std::vector(1000, 2.0F)));
  (void)orExit(add.launch(device, nereid::cdiv(1000, 256), x, y, 1000, 256));
  std::vector<float> sum = *orExit(y.read());
  std::cout << "1.5 + 2 = " << sum.back() << " on " << device.properties().name << '\n';
  return sum == std::vector(1000, 3.5F) ? 0 : 1;
}
