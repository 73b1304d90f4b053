#include "compiler/simulator/nvidia/MatrixDescriptor.h"

#include "compiler/simulator/nvidia/Swizzle.h"

#include <cstring>

namespace nereid::simulator::ptx {

std::optional<MatrixDescriptor> MatrixDescriptor::open(Instance &x, Word bits, unsigned span) {
  // The base offset moves the swizzle's pattern, if there is one.
  if ((bits >> 49 & 7) != 0 && span != kChunkBytes) {
    x.fail(Fault::Kind::Unsupported, "the simulator does not model a descriptor's base offset");
    return std::nullopt;
  }
  auto field = [bits](unsigned first) { return (bits >> first & 0x3FFF) << 4; };
  MatrixDescriptor result;
  result.start = field(0);
  result.leading = field(16);
  result.stride = field(32);
  result.span = span;
  return result;
}

std::optional<MatrixDescriptor> MatrixDescriptor::ofWarpGroup(Instance &x, Word bits) {
  return open(x, bits, bits >> 62 == 0 ? kChunkBytes : 256U >> (bits >> 62));
}

std::optional<MatrixDescriptor> MatrixDescriptor::ofTensorUnit(Instance &x, Word bits) {
  constexpr unsigned kSpans[] = {kChunkBytes, 128, 128, 0, 64, 0, 32, 0};
  Word mode = bits >> 61;
  if ((bits >> 46 & 7) != 1 || (bits >> 53 & 0xFF) != 0 || kSpans[mode] == 0)
    x.fail(Fault::Kind::Illegal, "a tcgen05 matrix descriptor needs 1 in bits 46 to 48, 0 in bits "
                                 "53 to 60, and a swizzling mode of 0, 1, 2, 4 or 6");
  else if ((bits >> 52 & 1) != 0)
    x.fail(Fault::Kind::Unsupported, "the simulator does not model an absolute leading dimension");
  if (x.block.grid.fault)
    return std::nullopt;
  std::optional<MatrixDescriptor> result = open(x, bits, kSpans[mode]);
  if (result)
    result->hasWideAtoms = mode == 1;
  return result;
}

Word MatrixDescriptor::locate(unsigned row, unsigned byte, bool kMajor) const {
  bool swapped = !kMajor && span == kChunkBytes;
  Word nextRows = swapped ? leading : stride, nextSpan = swapped ? stride : leading;
  unsigned rows = hasWideAtoms ? 4 : 8;
  Word address = start + row / rows * nextRows + Word{row % rows} * span + byte / span * nextSpan +
                 byte % span;
  return hasWideAtoms ? address ^ (address >> 2 & 0x60) : swizzle(address, span);
}

bool SharedOperand::read(Instance &x, const Accessor &unit, const MatrixDescriptor &descriptor,
                         std::span<double> matrix) const {
  size_t nextOuter = isA ? depth : 1, nextDepth = isA ? 1 : size;
  for (unsigned outer = 0; outer < size; outer += transposed ? run : 1) {
    for (unsigned step = 0; step < depth; step += transposed ? 1 : run) {
      Word address = transposed
                         ? descriptor.locate(step, (first + outer) / run * kChunkBytes, false)
                         : descriptor.locate(first + outer, step / run * kChunkBytes, true);
      std::array<std::byte, kChunkBytes + sizeof(Word)> chunk{};
      if (!x.readShared(unit, address, kChunkBytes, &chunk))
        return false;
      double *to = &matrix[outer * nextOuter + step * nextDepth];
      for (size_t index = 0; index < run; ++index) {
        Word bits = 0;
        std::memcpy(&bits, &chunk[index * type.bits / 8], sizeof bits);
        to[index * (transposed ? nextOuter : nextDepth)] =
            decode(type, bits >> index * type.bits % 8);
      }
    }
  }
  return true;
}

} // namespace nereid::simulator::ptx
