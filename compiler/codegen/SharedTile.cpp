#include "compiler/codegen/SharedTile.h"

#include "compiler/codegen/scalar/Packing.h"

namespace nereid::codegen {

SharedOffsets rowMajorOffsets(unsigned bits) {
  SharedOffsets offsets;
  for (unsigned bit = 0; bit < bits; ++bit)
    offsets.push_back(1U << bit);
  return offsets;
}

SharedTile::SharedTile(Emitter &emitter, llvm::Value *base, llvm::ArrayRef<uint32_t> offsets,
                       mlir::Type type, Layout layout)
    : emitter(emitter), base(base), offsets(offsets),
      elementType(registerType(type, emitter.builder.getContext())), unit(tile::elementBytes(type)),
      layout(std::move(layout)), access(planSharedAccess(this->layout, offsets, unit, 0)) {}

SharedTile::SharedTile(Emitter &emitter, mlir::Value buffer, Layout layout)
    : SharedTile(emitter, emitter.scalar(buffer),
                 llvm::cast<wave::BufferType>(buffer.getType()).getOffsets(),
                 wave::tileOf(buffer.getType()), std::move(layout)) {
  pitch = llvm::cast<wave::BufferType>(buffer.getType()).getPitch();
}

SharedTile &SharedTile::allowMatrices(uint32_t forms, llvm::ArrayRef<int32_t> preferred) {
  access = planSharedAccess(layout, offsets, unit, emitter.target.features & forms, preferred);
  return *this;
}

llvm::Value *SharedTile::address(uint32_t index) {
  Builder &builder = emitter.builder;
  if (!threadOffset) {
    llvm::SmallVector<uint32_t> entries;
    for (uint32_t entry : access.addressing)
      threadMask |= entries.emplace_back(offsetOf(offsets, entry) * unit);
    threadOffset = emitter.combineThreadBits(entries);
    if (unsigned run = llvm::bit_floor(pitch); run != pitch)
      threadOffset = builder.CreateAdd(
          threadOffset,
          builder.CreateMul(builder.CreateLShr(threadOffset, llvm::Log2_32(run * unit)),
                            builder.getInt32((pitch - run) * unit)));
  }
  // Bits that no thread's offset has can be added, and so go into the instruction. A buffer with
  // padding has no swizzle, so there that holds for all.
  uint32_t bytes = offsetOf(offsets, index) * unit;
  llvm::Value *&row = rows[bytes & threadMask];
  if (!row)
    row = emitter.offsetBy(base, builder.CreateXor(threadOffset, bytes & threadMask));
  return emitter.offsetBy(row, padded(bytes & ~threadMask, pitch * unit));
}

void SharedTile::remarkOnBanks(bool writes) {
  if (unsigned ways = bankConflicts(emitter.target, access, offsets, unit, writes, pitch); ways > 1)
    emitter.remarks.missed(emitter.current, llvm::Twine(ways) + "-way bank conflicts in " +
                                                (writes ? "writing" : "reading") +
                                                " shared memory");
}

void SharedTile::write(llvm::ArrayRef<llvm::Value *> elements) {
  remarkOnBanks(/*writes=*/true);
  Builder &builder = emitter.builder;
  uint32_t registers = layout.registerMask();
  unsigned count = 1U << access.bits.size();
  for (unsigned group = 0; group < elements.size() / count; ++group) {
    uint32_t index = depositBits(group, registers & ~maskOf(access.bits));
    Scalars part;
    for (unsigned i = 0; i < count; ++i)
      part.push_back(elements[extractBits(index | spreadBits(i, access.bits), registers)]);
    if (access.kind == SharedAccess::Kind::Vector)
      builder.CreateAlignedStore(
          pack(builder, part, carrierType(count * unit, builder.getContext())), address(index),
          llvm::Align(uint64_t{count} * unit));
    else
      emitter.isa->storeMatrices(address(index), packWords(builder, part),
                                 access.kind == SharedAccess::Kind::TransposedMatrix);
  }
}

llvm::Value *SharedTile::element(uint32_t index) {
  if (llvm::Value *found = loaded.lookup(index))
    return found;
  if (loaded.empty())
    remarkOnBanks(/*writes=*/false);
  Builder &builder = emitter.builder;
  uint32_t first = index & ~maskOf(access.bits);
  unsigned count = 1U << access.bits.size();
  Scalars part;
  if (access.kind == SharedAccess::Kind::Vector)
    part = unpack(builder,
                  builder.CreateAlignedLoad(carrierType(count * unit, builder.getContext()),
                                            address(first), llvm::Align(uint64_t{count} * unit)),
                  elementType);
  else
    part = unpackWords(builder,
                       emitter.isa->loadMatrices(address(first), count * unit / sizeof(uint32_t),
                                                 access.kind != SharedAccess::Kind::Matrix, unit),
                       elementType, count);
  for (auto [i, value] : llvm::enumerate(part))
    loaded[first | spreadBits(i, access.bits)] = value;
  return loaded[index];
}

Scalars SharedTile::read() {
  Scalars elements;
  uint32_t registers = layout.registerMask();
  for (unsigned number = 0, count = layout.registers(); number < count; ++number)
    elements.push_back(element(depositBits(number, registers)));
  return elements;
}

} // namespace nereid::codegen
