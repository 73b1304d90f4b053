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

BitList registersInOrder(const Layout &layout, ArrayRef<int32_t> preferred) {
  BitList registers;
  for (int32_t bit : preferred)
    if (bit >= 0 && layout.isRegister(bit))
      registers.push_back(bit);
  appendNew(registers, bitsOf(layout.registerMask()), layout.bits);
  return registers;
}

/// For `ds_read_tr`, 16 lanes each address a run of eight bytes. The runs form rows of 16 elements,
/// and each lane receives one column. `ds_load_tr`, on waves of 32, always takes runs of eight
/// elements, and the lanes that address the rows of bytes are 0 to 3 and 8 to 11.
std::optional<SharedAccess> planTransposedRun(const Layout &layout, ArrayRef<int32_t> chunk,
                                              unsigned elementBytes, ArrayRef<int32_t> preferred) {
  constexpr unsigned kRunBytes = 8, kGroupBits = 4;
  bool isShortWave = layout.lanes.size() == kGroupBits + 1;
  size_t run = llvm::Log2_32(isShortWave ? kRunBytes : kRunBytes / elementBytes);
  BitList rows = registersInOrder(layout, preferred);
  if (elementBytes > 2 || chunk.size() < run || rows.size() < run ||
      llvm::any_of(llvm::seq(run), [&](size_t i) { return layout.lanes[i] != 1U << chunk[i]; }))
    return std::nullopt;
  rows.truncate(run);
  SharedAccess access{SharedAccess::Kind::TransposedRun, rows, layout.threads()};
  if (isShortWave) {
    for (size_t i = 0; i < run; ++i)
      access.addressing[i] = 1U << rows[i];
    if (elementBytes == 1)
      std::swap(access.addressing[2], access.addressing[3]);
    return access;
  }
  for (size_t i = 0; i < kGroupBits; ++i)
    access.addressing[i] =
        i + run < kGroupBits ? layout.lanes[i + run] : 1U << rows[i + run - kGroupBits];
  return access;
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
  BitList registers = registersInOrder(layout, preferred);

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

SharedAccess planAccess(const Layout &layout, ArrayRef<int32_t> chunk, unsigned elementBytes,
                        uint32_t forms, ArrayRef<int32_t> preferred) {
  SharedAccess vector{
      SharedAccess::Kind::Vector,
      BitList(chunk.take_while([&](int32_t bit) { return layout.isRegister(bit); })),
      layout.threads()};
  std::optional<SharedAccess> special;
  if ((forms & (MatrixLoad | MatrixStore)) != 0)
    special = planMatrixAccess(layout, chunk, elementBytes, preferred);
  else if ((forms & TransposingRead) != 0)
    special = planTransposedRun(layout, chunk, elementBytes, preferred);
  return special && special->bits.size() > vector.bits.size() ? *special : vector;
}

/// The bytes that each lane's address stands for.
unsigned bytesPerAddress(const SharedAccess &access, unsigned elementBytes) {
  using enum SharedAccess::Kind;
  return access.kind == Matrix || access.kind == TransposedMatrix
             ? kVectorBytes
             : elementBytes << access.bits.size();
}

/// A basis of the lanes that one cycle serves. They are neighbours, except in CDNA's
/// `ds_read_b128`, which takes lanes 0 to 3 with 20 to 23, and with 64 banks also 12 to 15.
SmallVector<uint32_t> phaseOf(const Target &target, unsigned bytes, bool writes) {
  unsigned count = llvm::Log2_32(target.sharedBanks * kWordBytes / std::max(bytes, kWordBytes));
  SmallVector<uint32_t> basis{1, 2, 4, 8, 16, 32};
  if (!writes && bytes == kVectorBytes && target.has(MatrixRegisters))
    basis = {1, 2, 20, 12};
  basis.truncate(count);
  return basis;
}

/// Reduces a vector over GF(2) by a basis whose members have different highest bits.
uint32_t reduceBy(uint32_t vector, ArrayRef<uint32_t> basis) {
  for (uint32_t member : basis)
    vector = std::min(vector, vector ^ member);
  return vector;
}

/// XORs bank bits onto the other index bits until the `directions`, along which the addresses of
/// one phase differ, reach different banks.
void spreadOverBanks(SharedOffsets &offsets, ArrayRef<uint32_t> directions, uint32_t banks) {
  // Eliminating on the addresses leaves each direction either within the banks, or with a highest
  // bit of its own.
  SmallVector<uint32_t> addresses;
  for (uint32_t direction : directions)
    if (uint32_t address = reduceBy(offsetOf(offsets, direction) & -(banks & -banks), addresses))
      addresses.push_back(address);
  llvm::sort(addresses);
  const SharedOffsets plain = offsets;
  SmallVector<uint32_t> reached;
  for (uint32_t address : addresses) {
    uint32_t bank = 0;
    for (auto [before, after] : llvm::zip(plain, offsets))
      bank ^= (address & before) != 0 ? after & banks : 0;
    for (uint32_t spare = banks; spare != 0 && reduceBy(bank, reached) == 0; spare &= spare - 1) {
      uint32_t flip = spare & -spare;
      if (reduceBy(flip, reached) == 0)
        continue;
      offsets[llvm::find(plain, llvm::bit_floor(address)) - plain.begin()] ^= flip;
      bank ^= flip;
    }
    reached.push_back(reduceBy(bank, reached));
  }
}

} // namespace

uint32_t offsetOf(ArrayRef<uint32_t> offsets, uint32_t index) {
  uint32_t offset = 0;
  for (; index != 0; index &= index - 1)
    offset ^= offsets[llvm::countr_zero(index)];
  return offset;
}

uint32_t padded(uint32_t offset, unsigned pitch) {
  unsigned run = llvm::bit_floor(pitch);
  return pitch == 0 ? offset : offset / run * pitch + offset % run;
}

SharedOffsets panelOffsets(uint32_t innerMask, uint32_t outerMask, unsigned elementBytes) {
  BitList inner = bitsOf(innerMask);
  size_t width = std::min<size_t>(inner.size(), llvm::Log2_32(kPanelBytes / elementBytes));
  BitList order(inner.begin(), inner.begin() + width);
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
                              const Layout &writer, const Layout &reader,
                              ArrayRef<int32_t> preferred) {
  // Where only vectors move, a chunk wider than both sides' would pin banks that nobody fills.
  if ((target.features & (kReadForms | MatrixStore | DirectToShared)) == 0) {
    auto widthIn = [&](const Layout &layout) {
      return planAccess(layout, chunk, elementBytes, 0, {}).bits.size();
    };
    size_t word = llvm::Log2_32(std::max(kWordBytes / elementBytes, 1U));
    chunk = chunk.take_front(std::max({widthIn(writer), widthIn(reader), word}));
  }
  // The writer's lanes come next, so that they take the banks in turn. In a transposed store they
  // address other rows than they hold.
  BitList order(chunk);
  if (SharedAccess write =
          planAccess(writer, chunk, elementBytes, target.features & MatrixStore, {});
      write.kind == SharedAccess::Kind::TransposedMatrix)
    for (uint32_t row : ArrayRef(write.addressing).take_front(3))
      appendNew(order, bitsOf(row), writer.bits);
  appendNew(order, laneBits(writer), writer.bits);
  appendNew(order, bitsOf((1U << writer.bits) - 1), writer.bits);
  SharedOffsets offsets(writer.bits);
  for (auto [position, bit] : llvm::enumerate(order))
    offsets[bit] = 1U << position;

  SharedAccess read =
      planAccess(reader, chunk, elementBytes, target.features & kReadForms, preferred);
  SmallVector<uint32_t> directions;
  for (uint32_t lanes : phaseOf(target, bytesPerAddress(read, elementBytes), /*writes=*/false))
    directions.push_back(offsetOf(read.addressing, lanes) & ~maskOf(chunk));
  uint32_t line = target.sharedBanks * kWordBytes / elementBytes;
  uint32_t word = std::max(1U << chunk.size(), kWordBytes / elementBytes);
  spreadOverBanks(offsets, directions, (line - 1) & ~(word - 1));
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
    SharedOffsets offsets = swizzledOffsets(target, elementBytes, chunk, writer, reader);
    auto count = [&](const Layout &layout, uint32_t forms) {
      return layout.registers() >>
             planSharedAccess(layout, offsets, elementBytes, target.features & forms).bits.size();
    };
    unsigned instructions = count(writer, MatrixStore) + count(reader, kReadForms);
    if (instructions < fewest) {
      fewest = instructions;
      best = offsets;
    }
  }
  return best;
}

SharedAccess planSharedAccess(const Layout &layout, ArrayRef<uint32_t> offsets,
                              unsigned elementBytes, uint32_t forms, ArrayRef<int32_t> preferred) {
  return planAccess(layout, chunkBits(offsets, elementBytes), elementBytes, forms, preferred);
}

unsigned bankConflicts(const Target &target, const SharedAccess &access, ArrayRef<uint32_t> offsets,
                       unsigned elementBytes, bool writes, unsigned pitch) {
  // Lanes that want the same word share it. Each further word in a bank takes another cycle.
  unsigned bytes = std::max(bytesPerAddress(access, elementBytes), kWordBytes);
  SmallVector<uint32_t, 64> reached{0};
  for (uint32_t lanes : phaseOf(target, bytes, writes)) {
    uint32_t step = offsetOf(offsets, offsetOf(access.addressing, lanes)) * elementBytes & -bytes;
    if (!llvm::is_contained(reached, step))
      for (size_t i = 0, count = reached.size(); i < count; ++i)
        reached.push_back(reached[i] ^ step);
  }
  SmallVector<unsigned, 64> uses(target.sharedBanks * kWordBytes / bytes);
  for (uint32_t address : reached)
    ++uses[padded(address, pitch * elementBytes) / bytes % uses.size()];
  return *llvm::max_element(uses);
}

} // namespace nereid
