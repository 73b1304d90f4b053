#include "compiler/layout/Product.h"

using namespace mlir;

namespace nereid {
namespace {

bool isLeft(Role role) { return role == Role::Lhs || role == Role::LhsScale; }

/// Of an op whose operands are in the order of `Role`.
Product productOf(Operation *op, bool isScaled) {
  Product product = Product::of(op->getOperand(0).getType(), op->getOperand(1).getType());
  if (!isScaled)
    return product;
  product.k += wave::tileOf(op->getOperand(0).getType()).getElementType().isInteger(8) ? 1 : 0;
  for (Role role : {Role::Lhs, Role::Rhs, Role::LhsScale, Role::RhsScale}) {
    auto number = static_cast<unsigned>(role);
    product.coarseBits[number] = product.batch + product.k +
                                 (isLeft(role) ? product.m : product.n) -
                                 indexBits(wave::tileOf(op->getOperand(number).getType()));
  }
  return product;
}

uint32_t lowBits(unsigned count) { return (1U << count) - 1; }

/// PTX ISA, "Register Fragments and Shared Memory Matrix Layouts" of `wgmma.mma_async`.
MatrixInstruction makeWarpGroupInstruction(unsigned elementBytes) {
  using enum MatrixBit::Axis;
  auto word = static_cast<uint8_t>(llvm::Log2_32(sizeof(uint32_t) / elementBytes));
  auto depth = [&](int above) { return MatrixBit{K, static_cast<uint8_t>(word + above)}; };
  MatrixInstruction row{"wgmma", "", 16, 8, WarpGroup::kDepthBytes / elementBytes};
  row.lhs.lanes = {depth(0), depth(1), {M, 0}, {M, 1}, {M, 2}};
  for (uint8_t bit = 0; bit < word; ++bit)
    row.lhs.slots.push_back({K, bit});
  row.lhs.slots.append({{M, 3}, depth(2)});
  row.accumulator = {{{N, 1}, {N, 2}, {M, 0}, {M, 1}, {M, 2}}, {{N, 0}, {M, 3}}};
  return row;
}

} // namespace

const Fragment &fragmentOf(const MatrixInstruction &instruction, Role role) {
  const Fragment *fragments[] = {&instruction.lhs, &instruction.rhs, &instruction.accumulator,
                                 &instruction.lhsScale, &instruction.rhsScale};
  return *fragments[static_cast<size_t>(role)];
}

const MatrixInstruction &warpGroupInstruction(unsigned elementBytes) {
  static const MatrixInstruction kRows[] = {
      makeWarpGroupInstruction(1), makeWarpGroupInstruction(2), makeWarpGroupInstruction(4)};
  return kRows[llvm::Log2_32(elementBytes)];
}

Product Product::of(Type lhs, Type rhs) {
  ArrayRef<int64_t> left = wave::tileOf(lhs).getShape();
  return {left.size() == 3 ? llvm::Log2_64(left[0]) : 0, llvm::Log2_64(left[left.size() - 2]),
          llvm::Log2_64(wave::tileOf(rhs).getShape().back()), llvm::Log2_64(left.back())};
}

Product Product::of(tile::DotOp dot) { return productOf(dot, dot.isScaled()); }

Product Product::withoutInstruction(Operation *op) {
  return productOf(op, op->getNumOperands() > static_cast<unsigned>(Role::RhsScale));
}

Product Product::of(wave::MmaOp op, const Target &target) {
  Product product = productOf(op, !op.getScales().empty());
  product.depthBits = BitList(op.getDepthBits());
  if (op.getWarpGroup())
    product.instruction =
        &warpGroupInstruction(tile::elementBytes(wave::tileOf(op.getLhs().getType())));
  else if (std::optional<StringRef> name = op.getInstruction())
    product.instruction = findMatrixInstruction(target, *name);
  return product;
}

uint32_t Product::index(Role role, uint32_t batchIndex, uint32_t row, uint32_t column,
                        uint32_t depth) const {
  row &= lowBits(m);
  column &= lowBits(n);
  if (role == Role::Result)
    return (batchIndex << m | row) << n | column;
  unsigned bits = k - coarse(role);
  depth >>= coarse(role);
  return isLeft(role) ? (batchIndex << m | row) << bits | depth
                      : (batchIndex << bits | depth) << n | column;
}

uint32_t Product::operandIndex(Role role, uint32_t resultIndex, uint32_t depth) const {
  return index(role, resultIndex >> (m + n), resultIndex >> n, resultIndex, depth);
}

uint32_t Product::index(Role role, MatrixBit bit) const {
  auto along = [&](MatrixBit::Axis axis) { return bit.axis == axis ? 1U << bit.index : 0; };
  return index(role, 0, along(MatrixBit::M), along(MatrixBit::N),
               spreadBits(along(MatrixBit::K), depthBits));
}

BitList Product::slotBits(Role role) const {
  BitList bits;
  if (instruction)
    for (MatrixBit bit : fragmentOf(*instruction, role).slots)
      bits.push_back(index(role, bit) != 0 ? llvm::countr_zero(index(role, bit)) : -1);
  return bits;
}

Layout Product::resultLayout(ThreadShape threads, bool byRows) const {
  // Scalar products keep a 4x4 block in each thread when there is enough to go round.
  unsigned spare = batch + m + n - std::min(batch + m + n, threads.laneBits + threads.waveBits);
  unsigned column = instruction ? llvm::Log2_32(instruction->n) : std::min({2U, n, spare});
  unsigned row = instruction ? llvm::Log2_32(instruction->m) : std::min({2U, m, spare - column});
  unsigned batches = 0;
  unsigned rowSplits = 0;
  unsigned columnSplits = 0;
  unsigned lastColumn = n;
  bool isWarpGroup = instruction && instruction->intrinsic.empty();
  auto take = [&]() -> uint32_t {
    if (batches < batch)
      return 1U << (m + n + batches++);
    bool columnsLeft = column < lastColumn;
    if (row < m && (byRows || !columnsLeft || m + columnSplits > n + rowSplits)) {
      ++rowSplits;
      return 1U << (n + row++);
    }
    if (!columnsLeft)
      return 0;
    ++columnSplits;
    // A `wgmma` reads one unbroken range of columns.
    return 1U << (isWarpGroup ? --lastColumn : column++);
  };

  Layout layout{batch + m + n};
  for (unsigned i = 0; i < threads.laneBits; ++i)
    layout.lanes.push_back(instruction ? index(Role::Result, instruction->accumulator.lanes[i])
                                       : take());
  for (unsigned i = 0; i < threads.waveBits; ++i)
    layout.waves.push_back(take());
  return layout;
}

Layout Product::operandLayout(Role role, const Layout &result) const {
  Layout layout = result;
  layout.bits = batch + k - coarse(role) + (isLeft(role) ? m : n);
  for (uint32_t &entry : llvm::concat<uint32_t>(layout.lanes, layout.waves))
    entry = operandIndex(role, entry, 0);
  if (instruction)
    for (auto [entry, bit] : llvm::zip(layout.lanes, fragmentOf(*instruction, role).lanes))
      entry = index(role, bit);
  return layout;
}

} // namespace nereid
