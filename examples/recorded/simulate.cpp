// Runs the same host code and the same bundle as serve.cpp, on simulated chips.
#include "FeedForward.h"

#include <nereid/nereid.h>

#include <cstdio>

int main(int argc, char **argv) {
  if (argc != 2) {
    std::fputs("usage: simulate MODEL.bin\n", stderr);
    return 2;
  }
  bool isRight = true;
  for (const char *target : {"sm_90a", "gfx942"})
    isRight &= runModel(*nereid::simulatedDevice(target), argv[1], /*compare=*/true);
  return isRight ? 0 : 1;
}
