#include "compiler/layout/Exchange.h"

using namespace mlir;

namespace nereid {
namespace {

/// Scratch beyond this would crowd out pipeline stages or other programs.
constexpr unsigned kRoundBytes = 16 * 1024;

uint32_t axisMask(Operation *op) {
  auto reduce = dyn_cast<tile::ReduceOp>(op);
  return dimensionMask(tile::shapeOf(op->getOperand(0).getType()),
                       reduce ? reduce.getAxis() : cast<tile::ScanOp>(op).getAxis());
}

unsigned wholeTile(Type type) { return tile::elementBytes(type) << indexBits(type); }

} // namespace

Exchange Exchange::plan(const Layout &from, const Layout &to, unsigned elementBytes) {
  bool staysInWave = llvm::all_of(llvm::zip(from.waves, to.waves), [](auto pair) {
    return std::get<0>(pair) == 0 || std::get<0>(pair) == std::get<1>(pair);
  });
  // Each bit that leaves the lanes doubles the shuffles, and each that joins them adds selects.
  unsigned gathered = llvm::popcount(from.laneMask() & to.registerMask());
  unsigned selected = llvm::popcount(from.registerMask() & ~to.registerMask());
  bool isCheap = gathered + selected <= 1 || (from.registers() << gathered) <= 8;
  if (from == to || (staysInWave && isCheap))
    return {};

  Exchange exchange{true, 0, elementBytes << from.bits};
  uint32_t common = from.registerMask() & to.registerMask();
  // Parting the elements of a word makes every access a narrow one, so larger rounds are better.
  auto mostBytes = [&] {
    return llvm::bit_floor(common) * elementBytes < sizeof(uint32_t) ? 2 * kRoundBytes
                                                                     : kRoundBytes;
  };
  while (common != 0 && exchange.bytes > mostBytes()) {
    exchange.roundMask |= llvm::bit_floor(common);
    common &= ~exchange.roundMask;
    exchange.bytes /= 2;
  }
  return exchange;
}

uint32_t combinedBeforeExchange(Operation *op) {
  uint32_t axis = axisMask(op);
  uint32_t waves = axis & Layout::of(op->getOperand(0).getType()).waveMask();
  return isa<tile::ReduceOp>(op) ? axis & ~waves : axis & ((waves & -waves) - 1);
}

unsigned scratchBytes(Operation *op) {
  if (auto convert = dyn_cast<wave::ConvertOp>(op)) {
    Type from = convert.getSource().getType();
    if (!wave::layoutAttrOf(from))
      return 0;
    return Exchange::plan(Layout::of(from), Layout::of(convert.getType()), tile::elementBytes(from))
        .bytes;
  }
  if (isa<tile::ReduceOp, tile::ScanOp>(op)) {
    if ((axisMask(op) & Layout::of(op->getOperand(0).getType()).waveMask()) == 0)
      return 0;
    unsigned combined = llvm::popcount(combinedBeforeExchange(op));
    unsigned bytes = 0;
    for (Type type : op->getOperandTypes())
      bytes += llvm::alignTo(wholeTile(type) >> combined, kVectorBytes);
    return bytes;
  }
  if (auto gather = dyn_cast<tile::GatherOp>(op))
    return wholeTile(gather.getSource().getType());
  if (isa<tile::AtomicOp, tile::CompareSwapOp, tile::ClockOp>(op) && !op->use_empty()) {
    Type type = op->getResult(0).getType();
    bool hasCopies = !wave::layoutAttrOf(type) || Layout::of(type).copyMask() != 0;
    return hasCopies ? wholeTile(type) : 0;
  }
  return 0;
}

} // namespace nereid
