// A store goes by the copy engine if
// 1. a tensor map can describe it, and each wave holds whole pieces of its rows;
// 2. nothing else in the kernel reads or writes through its argument, no loop repeats it in one
//    place, and the kernel signals to no other program.
//
// An atomic addition does too, as a bulk reduction, if it is relaxed and its result is unused. Such
// additions commute, so they may repeat and meet. `place-barriers` makes later accesses wait.
#include "compiler/analysis/Memory.h"
#include "compiler/layout/Product.h"
#include "compiler/schedule/BulkCopies.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid::scheduling {
namespace {

/// One wave's rows of a warp group's result.
constexpr unsigned kPieceRows = WarpGroup::kRows / WarpGroup::kWaves;

bool isReduction(Operation *op) {
  auto atomic = dyn_cast<tile::AtomicOp>(op);
  if (!atomic || !op->use_empty() || atomic.getOrdering() != tile::Ordering::Relaxed ||
      atomic.getScope() == tile::Scope::System)
    return false;
  Type element = getElementTypeOrSelf(atomic.getType());
  return atomic.getKind() == tile::AtomicKind::Add
             ? element.isInteger(32)
             : atomic.getKind() == tile::AtomicKind::FAdd && !element.isF64();
}

/// In a recurrence, each step would wait for the copy engine to read the staging buffer.
bool isBetweenProducts(Operation *store) {
  auto loop = store->getParentOfType<scf::ForOp>();
  return loop && loopsOf(loop).size() == 1 && !loop.getOps<wave::MmaOp>().empty();
}

bool mayFinishLate(Operation *store, ArrayRef<Operation *> accesses) {
  Roots roots = rootsOf(pointerOf(store));
  auto loop = store->getParentOfType<scf::ForOp>();
  if (!isReduction(store) && (!isa<tile::StoreOp>(store) || isBetweenProducts(store) ||
                              (loop && loop.isDefinedOutsideOfLoop(pointerOf(store)))))
    return false;
  return llvm::none_of(accesses, [&](Operation *other) {
    return other != store && (rootsOf(pointerOf(other)) & roots) != 0 &&
           !(isReduction(store) && isReduction(other));
  });
}

/// Each wave stages and sends its own rows, so the store needs no barrier.
std::optional<Staging> stagingFor(Operation *store) {
  auto view = pointerOf(store).getDefiningOp<tile::ViewOp>();
  Type type = sentValue(store).getType();
  if (!view || BulkBox::innerDimension(view) != 1 || !wave::layoutAttrOf(type))
    return std::nullopt;
  ArrayRef<int64_t> shape = view.getType().getShape();
  unsigned unit = tile::elementBytes(type);
  int64_t columns = std::min<int64_t>(shape[1], kPanelBytes / unit);
  uint32_t piece = (kPieceRows - 1) * shape[1] | (columns - 1);
  Layout layout = Layout::of(type);
  if (shape[0] < kPieceRows || layout.copyMask() != 0 || (layout.waveMask() & piece) != 0 ||
      (layout.laneMask() & ~piece) != 0)
    return std::nullopt;
  return Staging{wave::BufferType::inShared(
                     RankedTensorType::get({kPieceRows, columns}, getElementTypeOrSelf(type)),
                     panelOffsets(columns - 1, (kPieceRows - 1) * columns, unit)),
                 1U << llvm::popcount(layout.registerMask() & ~piece)};
}

std::optional<unsigned> mapFor(Operation *store, const Staging &staging, KernelContext &context) {
  std::optional<BulkBox> box = boxFor(store, staging.type);
  return box ? planTensorMap(store, *box, context) : std::nullopt;
}

} // namespace

Value sentValue(Operation *store) {
  auto convert = store->getOperand(1).getDefiningOp<wave::ConvertOp>();
  return convert ? convert.getSource() : store->getOperand(1);
}

SmallVector<Staging, 1> planBulkStores(tile::KernelOp kernel, KernelContext &context) {
  SmallVector<Staging, 1> stagings;
  MemorySummary memory = MemorySummary::of(kernel);
  if (memory.signals)
    return stagings;
  SmallVector<Operation *> accesses = collectOps<Operation *>(kernel);
  llvm::erase_if(accesses, [](Operation *op) { return !pointerOf(op); });
  for (Operation *store : memory.writers) {
    std::optional<Staging> own = stagingFor(store);
    if (!own || !mayFinishLate(store, accesses) || !mapFor(store, *own, context))
      continue;
    Staging *found = llvm::find_if(stagings, [&](const Staging &other) {
      return other.type == own->type && other.pieces == own->pieces;
    });
    (found == stagings.end() ? stagings.emplace_back(*own) : *found).stores.push_back(store);
  }
  return stagings;
}

void storeInBulk(OpBuilder &builder, ArrayRef<Staging> stagings, KernelContext &context) {
  for (const Staging &staging : stagings) {
    Value buffer = wave::AllocOp::create(builder, staging.stores[0]->getLoc(), staging.type,
                                         staging.slots * context.options.numWarps);
    for (Operation *store : staging.stores) {
      std::optional<unsigned> map = mapFor(store, staging, context);
      if (!map)
        continue;
      OpBuilder at(store);
      bool adds = isa<tile::AtomicOp>(store);
      wave::StoreBulkOp::create(at, store->getLoc(), pointerOf(store), sentValue(store), buffer,
                                *map, adds);
      context.applied(store, adds ? "added by bulk reduction" : "stored by bulk copy");
      store->erase();
    }
  }
}

} // namespace nereid::scheduling
