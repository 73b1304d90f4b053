#include "compiler/codegen/Fragments.h"

#include "compiler/codegen/scalar/Packing.h"
#include "compiler/layout/Chains.h"

namespace nereid::codegen {

Operand::Operand(Emitter &emitter, const Product &product, Role role, mlir::Value value,
                 const Layout &result)
    : product(product), role(role), slots(product.slotBits(role)),
      zero(llvm::Constant::getNullValue(
          registerType(wave::tileOf(value.getType()), emitter.builder.getContext()))) {
  Layout layout = product.operandLayout(role, result);
  registers = layout.registerMask();
  if (tile::isTile(value))
    held = emitter.get(value);
  else
    shared.emplace(emitter, value, layout).allowMatrices(kReadForms, slots);
  if (const MatrixInstruction *instruction = product.instruction)
    for (auto [i, bit] : llvm::enumerate(fragmentOf(*instruction, role).slots))
      padding |= bit.axis == MatrixBit::K && slots[i] < 0 ? 1U << i : 0;
}

Scalars Operand::fragment(uint32_t resultIndex, uint32_t depth) {
  uint32_t first = product.operandIndex(role, resultIndex, depth);
  Scalars elements;
  for (unsigned slot = 0; slot < 1U << slots.size(); ++slot) {
    uint32_t index = first | spreadBits(slot, slots);
    elements.push_back((slot & padding) != 0 ? zero
                       : shared              ? shared->element(index)
                                             : held[extractBits(index, registers)]);
  }
  return elements;
}

llvm::SmallVector<uint32_t, 4> Operand::readsOf(uint32_t resultIndex, uint32_t depth) const {
  llvm::SmallVector<uint32_t, 4> reads;
  uint32_t parts = shared ? maskOf(slots) & ~shared->accessMask() : 0;
  for (unsigned part = 0; shared && part < 1U << llvm::popcount(parts); ++part)
    reads.push_back((product.operandIndex(role, resultIndex, depth) & ~shared->accessMask()) |
                    depositBits(part, parts));
  return reads;
}

Scalars Part::gather(const Scalars &result, const Layout &layout) const {
  Scalars elements;
  uint32_t registers = layout.registerMask();
  for (unsigned slot = 0; slot < 1U << slots.size(); ++slot)
    elements.push_back(result[extractBits(index | spreadBits(slot, slots), registers)]);
  return elements;
}

void Part::scatter(const Scalars &elements, Scalars &result, const Layout &layout) const {
  uint32_t registers = layout.registerMask();
  for (auto [slot, element] : llvm::enumerate(elements))
    result[extractBits(index | spreadBits(slot, slots), registers)] = element;
}

llvm::SmallVector<Part> partsOf(const Product &product, const Layout &layout, const BitList &slots,
                                uint32_t columns) {
  llvm::SmallVector<Part> parts;
  uint32_t others = layout.registerMask() & ~maskOf(slots);
  for (unsigned number = 0; number < 1U << llvm::popcount(others); ++number)
    if (uint32_t index = depositBits(number, others); index % (1U << product.n) < columns)
      parts.push_back({index, slots});
  return parts;
}

llvm::SmallVector<uint32_t> depthsOf(wave::MmaOp op, const Product &product) {
  std::optional<llvm::ArrayRef<int32_t>> steps = op.getSteps();
  auto chains = op->getAttrOfType<mlir::IntegerAttr>(kChainsAttr);
  uint32_t stride = chains && op.getWarpGroup() ? chains.getInt() : 1;
  llvm::SmallVector<uint32_t> depths;
  for (uint32_t step = steps ? steps->front() : 0;
       step < (steps ? steps->back() : product.stepCount()); step += stride)
    depths.push_back(depositBits(step, product.stepMask()));
  return depths;
}

} // namespace nereid::codegen
