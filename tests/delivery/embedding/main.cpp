#include <nereid/nereid.h>

#include <cstdio>

int main() {
  auto module = nereid::Module::parse(R"(
import triton
import triton.language as tl

@triton.jit
def count(out, step):
    tl.store(out + tl.arange(0, 4), tl.arange(0, 4) * step)
)");
  auto kernel = module ? module->kernel("count") : module.error();
  nereid::Device device = nereid::defaultDevice();
  auto out = nereid::Buffer<int>::allocate(device, 4);
  nereid::Status status = kernel ? kernel->launch(device, 1, *out, 3) : kernel.error();
  if (!status) {
    std::puts(status.error().message().c_str());
    return 1;
  }
  std::vector<int> values = *out->read();
  std::printf("%d %d %d %d\n", values[0], values[1], values[2], values[3]);
}
