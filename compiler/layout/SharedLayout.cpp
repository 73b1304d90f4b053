#include "compiler/layout/SharedLayout.h"

using namespace mlir;

namespace nereid {
namespace {

constexpr unsigned kWordBytes = 4;

/// The index bits that make up the lowest address bits, as far as nothing is XORed into those.
BitList chunkBits(ArrayRef<uint32_t> offsets, unsigned elementBytes) {
  BitList chunk;
  for (uint32_t step = 1; step * elementBytes < kVectorBytes; step *= 2) {
    const uint32_t *found = llvm::find(offsets, step);
    auto touches = [&](uint32_t offset) { return (offset & step) != 0; };
    if (found == offsets.end() || llvm::count_if(offsets, touches) != 1)
      break;
    chunk.push_back(static_cast<int32_t>(found - offsets.begin()));
  }
  return chunk;
}

/// The first `count` bits outside the chunk in which lanes that are served together differ.
BitList phaseBits(const Layout &layout, uint32_t chunk, unsigned count, int32_t extra) {
  BitList bits;
  for (uint32_t entry : layout.lanes)
    if ((entry & ~chunk) != 0)
      bits.push_back(llvm::countr_zero(entry));
  if (extra >= 0 && (chunk >> extra & 1) == 0)
    bits.push_back(extra);
  bits.truncate(std::min<size_t>(bits.size(), count));
  return bits;
}

void appendNew(BitList &list, ArrayRef<int32_t> more, size_t limit) {
  for (int32_t bit : more)
    if (list.size() < limit && bit >= 0 && !llvm::is_contained(list, bit))
      list.push_back(bit);
}

BitList laneBits(const Layout &layout) {
  BitList bits;
  for (uint32_t entry : layout.lanes)
    if (entry != 0)
      bits.push_back(llvm::countr_zero(entry));
  return bits;
}

/// `ldmatrix` and `stmatrix` move up to four matrices of eight 16-byte rows. Lane `l` holds word
/// `l % 4` of row `l / 4`; transposed, it holds half-word `l / 4` of rows `2 (l % 4)` and the next.
std::optional<SharedAccess> planMatrixAccess(const Layout &layout, ArrayRef<int32_t> chunk,
                                             unsigned elementBytes, ArrayRef<int32_t> preferred) {
  if (elementBytes > kWordBytes || (elementBytes << chunk.size()) != kVectorBytes)
    return std::nullopt;
  ArrayRef<uint32_t> lanes = layout.lanes;
  auto lanesAre = [&](size_t first, ArrayRef<int32_t> bits) {
    return llvm::all_of(llvm::enumerate(bits),
                        [&](auto bit) { return lanes[first + bit.index()] == 1U << bit.value(); });
  };
  BitList registers;
  for (int32_t bit : preferred)
    if (bit >= 0 && layout.isRegister(bit))
      registers.push_back(bit);
  appendNew(registers, bitsOf(layout.registerMask()), layout.bits);

  SharedAccess access;
  ArrayRef<int32_t> word = chunk.drop_back(2);
  if (lanesAre(0, chunk.take_back(2)) && (maskOf(word) & ~layout.registerMask()) == 0) {
    access = {SharedAccess::Kind::Matrix, BitList(word), {lanes[2], lanes[3], lanes[4]}};
  } else if (elementBytes == 2 && lanesAre(2, chunk) && !registers.empty()) {
    access = {SharedAccess::Kind::TransposedMatrix,
              {registers[0]},
              {1U << registers[0], lanes[0], lanes[1]}};
  } else {
    return std::nullopt;
  }
  size_t wordBits = access.bits.size();
  appendNew(access.bits, registers, wordBits + 2);
  for (size_t i = wordBits; i < wordBits + 2; ++i)
    access.addressing.push_back(i < access.bits.size() ? 1U << access.bits[i] : 0);
  llvm::append_range(access.addressing, layout.waves);
  return access;
}

} // namespace

uint32_t offsetOf(ArrayRef<uint32_t> offsets, uint32_t index) {
  uint32_t offset = 0;
  for (; index != 0; index &= index - 1)
    offset ^= offsets[llvm::countr_zero(index)];
  return offset;
}

SharedOffsets panelOffsets(uint32_t innerMask, uint32_t outerMask, unsigned elementBytes) {
  BitList inner = bitsOf(innerMask);
  size_t width = std::min<size_t>(inner.size(), llvm::Log2_32(kPanelBytes / elementBytes));
  BitList order(ArrayRef(inner).take_front(width));
  llvm::append_range(order, bitsOf(outerMask));
  llvm::append_range(order, ArrayRef(inner).drop_front(width));

  uint32_t chunks = std::max(1U, (elementBytes << width) / kVectorBytes);
  SharedOffsets offsets(order.size());
  for (auto [position, bit] : llvm::enumerate(order)) {
    uint32_t bytes = elementBytes << position;
    offsets[bit] = (bytes ^ (bytes / kPanelBytes % chunks * kVectorBytes)) / elementBytes;
  }
  return offsets;
}

SharedOffsets swizzledOffsets(const Target &target, unsigned elementBytes, ArrayRef<int32_t> chunk,
                              const Layout &writer, const Layout &reader, int32_t readerPairs) {
  unsigned bankBits = llvm::Log2_32(target.sharedBanks * kWordBytes / elementBytes) - chunk.size();
  BitList writes = phaseBits(writer, maskOf(chunk), bankBits, -1);
  BitList reads = phaseBits(reader, maskOf(chunk), bankBits, readerPairs);

  // The writer's phase takes the bank bits. Each bit that only the reader's phase has is XORed
  // onto a bank bit that the reader does not use.
  BitList order(chunk);
  appendNew(order, writes, writer.bits);
  appendNew(order, reads, chunk.size() + bankBits);
  BitList spare;
  for (int32_t bit : ArrayRef(order).drop_front(chunk.size()))
    if (!llvm::is_contained(reads, bit))
      spare.push_back(bit);
  uint32_t banked = maskOf(order);
  appendNew(order, bitsOf((1U << writer.bits) - 1), writer.bits);

  SharedOffsets offsets(writer.bits);
  for (auto [position, bit] : llvm::enumerate(order))
    offsets[bit] = 1U << position;
  for (auto [bit, partner] : llvm::zip(bitsOf(maskOf(reads) & ~banked), spare))
    offsets[bit] ^= offsets[partner];
  return offsets;
}

SharedOffsets exchangeOffsets(const Target &target, unsigned elementBytes, const Layout &writer,
                              const Layout &reader) {
  size_t width = llvm::Log2_32(kVectorBytes / elementBytes);
  BitList common = bitsOf(writer.registerMask() & reader.registerMask());
  BitList written = bitsOf(writer.registerMask());
  BitList read = bitsOf(reader.registerMask());
  // Bits that are neighbours in a word already come first: moving those apart costs permutes.
  const std::pair<BitList, BitList> candidates[] = {
      {written, laneBits(writer)}, {read, laneBits(reader)}, {common, written}, {common, read}};
  SharedOffsets best;
  unsigned fewest = ~0U;
  for (const auto &[first, second] : candidates) {
    BitList chunk;
    appendNew(chunk, first, width);
    appendNew(chunk, second, width);
    SharedOffsets offsets = swizzledOffsets(target, elementBytes, chunk, writer, reader,
                                            read.empty() ? -1 : read.front());
    auto count = [&](const Layout &layout, Feature matrixForm) {
      return layout.registers() >>
             planSharedAccess(layout, offsets, elementBytes, target.has(matrixForm)).bits.size();
    };
    unsigned instructions = count(writer, MatrixStore) + count(reader, MatrixLoad);
    if (instructions < fewest) {
      fewest = instructions;
      best = offsets;
    }
  }
  return best;
}

SharedAccess planSharedAccess(const Layout &layout, ArrayRef<uint32_t> offsets,
                              unsigned elementBytes, bool hasMatrixForm,
                              ArrayRef<int32_t> preferred) {
  BitList chunk = chunkBits(offsets, elementBytes);
  SharedAccess vector{
      SharedAccess::Kind::Vector,
      BitList(ArrayRef(chunk).take_while([&](int32_t bit) { return layout.isRegister(bit); })),
      layout.threads()};
  if (hasMatrixForm)
    if (auto matrix = planMatrixAccess(layout, chunk, elementBytes, preferred))
      if (matrix->bits.size() > vector.bits.size())
        return *matrix;
  return vector;
}

} // namespace nereid
