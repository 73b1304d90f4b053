// A whole product as `wgmma` instructions.
#include "compiler/analysis/Memory.h"
#include "compiler/codegen/Fragments.h"
#include "compiler/codegen/nvidia/Descriptors.h"
#include "compiler/codegen/nvidia/NvidiaIsa.h"
#include "compiler/codegen/scalar/Packing.h"

namespace nereid::codegen {
namespace {

/// The widest instructions that cover the columns in use: 80 take one of 64 and one of 16.
llvm::SmallVector<Part> widestParts(Emitter &emitter, wave::MmaOp op, const Product &product,
                                    const Layout &layout) {
  // ptxas refuses an instruction whose operands do not fit the registers of the launch.
  unsigned registers = wave::resourcesOf(emitter.kernel).getRegisters();
  if (registers == 0)
    registers =
        emitter.target.registersPerUnit / (wave::wavesOf(emitter.kernel) * emitter.target.waveSize);
  BitList slots = product.slotBits(Role::Result);
  unsigned width = product.instruction->n;
  for (; width < std::min(1U << product.n, WarpGroup::kMaxColumns) &&
         (width & layout.registerMask()) != 0 &&
         (2U << slots.size()) + WarpGroup::kSpareRegisters <= registers;
       width *= 2)
    slots.push_back(llvm::countr_zero(width));

  uint32_t columns =
      llvm::alignTo(op.getColumns().value_or(1U << product.n), WarpGroup::kColumnStep);
  llvm::SmallVector<Part> parts;
  for (Part part : partsOf(product, layout, slots, columns)) {
    uint32_t left = std::min(width, columns - part.index % (1U << product.n));
    for (uint32_t own = width; left > 0; own /= 2, part.slots.pop_back()) {
      if (own > left)
        continue;
      parts.push_back(part);
      part.index += own;
      left -= own;
    }
  }
  return parts;
}

} // namespace

void NvidiaIsa::startProduct(Emitter &emitter, wave::MmaOp op, Scalars &sum) {
  Product product = Product::of(op, target);
  Layout layout = Layout::of(wave::tileOf(op.getType()));
  auto groups = llvm::ArrayRef(layout.waves).drop_front(llvm::Log2_32(WarpGroup::kWaves));
  Descriptors rhs(emitter, product, Role::Rhs, op.getRhs(), groups);
  std::optional<Descriptors> lhs;
  std::optional<Operand> held;
  if (tile::isTile(op.getLhs()))
    held.emplace(emitter, product, Role::Lhs, op.getLhs(), layout);
  else
    lhs.emplace(emitter, product, Role::Lhs, op.getLhs(), groups);

  // An operand's registers are all written before the fence.
  llvm::SmallVector<Part> parts = widestParts(emitter, op, product, layout);
  llvm::SmallVector<uint32_t> depths = depthsOf(op, product);
  llvm::DenseMap<uint32_t, Scalars> words;
  for (uint32_t depth : depths)
    for (const Part &part : parts)
      if (Scalars &packed = words[product.operandIndex(Role::Lhs, part.index, depth)];
          held && packed.empty())
        packed = packWords(builder, held->fragment(part.index, depth));

  bool startsFromZero = isZeroFill(op.getAccumulator());
  Scalars result(sum.size(), llvm::Constant::getNullValue(sum[0]->getType()));
  fenceGroup();
  for (const Part &part : parts) {
    llvm::SmallVector<GroupMultiply, 0> chain;
    for (uint32_t depth : depths) {
      GroupMultiply multiply{wave::tileOf(op.getLhs().getType()).getElementType(),
                             wave::tileOf(op.getRhs().getType()).getElementType(),
                             2U << part.slots.size()};
      multiply.lhsDescriptor = lhs ? lhs->at(part.index, depth) : nullptr;
      multiply.lhsWords = words.lookup(product.operandIndex(Role::Lhs, part.index, depth));
      multiply.lhsTransposed = lhs && lhs->isTransposed;
      multiply.rhsDescriptor = rhs.at(part.index, depth);
      multiply.rhsTransposed = rhs.isTransposed;
      multiply.accumulates = builder.getInt1(!startsFromZero || !chain.empty());
      chain.push_back(multiply);
    }
    part.scatter(multiplyGroup(chain, part.gather(sum, layout)), result, layout);
  }
  commitGroup();
  sum = result;
}

} // namespace nereid::codegen
