// Runs the model on every GPU, with the runtime alone. With --no-check it does not compare the
// outputs, for the stand-in drivers, which run no kernel.
#include "FeedForward.h"

#include <cstdio>

int main(int argc, char **argv) {
  bool compare = argc == 2;
  if (!compare && (argc != 3 || std::string_view(argv[2]) != "--no-check")) {
    std::fputs("usage: serve MODEL.bin [--no-check]\n", stderr);
    return 2;
  }
  if (nereid::Result<nereid::Device> any = nereid::Device::current(); !any) {
    std::fprintf(stderr, "%s\n", any.error().message().c_str());
    return 1;
  }
  bool isRight = true;
  for (nereid::Device device : nereid::Device::all())
    isRight &= runModel(device, argv[1], compare);
  return isRight ? 0 : 1;
}
