// How the length of a program depends on its place in the grid. Only the order of programs may rest
// on it.
#pragma once

#include "dialects/wave/Wave.h"

namespace nereid {

/// For each axis: whether programs differ in length along it, and whether later ones are longer.
struct Lengths {
  std::array<bool, 3> differ{}, rise{};
};

Lengths lengthsOf(tile::KernelOp kernel);

} // namespace nereid
