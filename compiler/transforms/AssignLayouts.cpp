// Layouts are chosen once, from anchors, rather than inserted and then removed: first the results
// of dots, then their computed operands, then memory accesses by size.
#include "compiler/analysis/Memory.h"
#include "compiler/analysis/Occupancy.h"
#include "compiler/analysis/Registers.h"
#include "compiler/layout/Exchange.h"
#include "compiler/layout/Product.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Products.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/Waves.h"

using namespace mlir;

namespace nereid {
namespace {

/// Whether a tile is a few integer ops away from broadcasts, so that computing it again costs less
/// than converting it.
bool isCheapToRepeat(Value value, FreeTiles &free, unsigned depth = 0) {
  Operation *op = value.getDefiningOp();
  if (free.contains(value) || isa_and_nonnull<tile::BroadcastOp>(op))
    return true;
  return op && depth < 4 && op->hasTrait<OpTrait::Elementwise>() &&
         !isa<FloatType>(getElementTypeOrSelf(value)) &&
         llvm::all_of(
             op->getOperands(),
             [&](Value operand) { return isCheapToRepeat(operand, free, depth + 1); });
}

/// Gives each use its own copy of such a tile. The copies that end up alike are shared again.
void repeatCheapTiles(tile::KernelOp kernel) {
  FreeTiles free;
  SmallVector<Operation *> cheap;
  kernel.walk([&](Operation *op) {
    if (op->getNumResults() == 1 && !free.contains(op->getResult(0)) &&
        isCheapToRepeat(op->getResult(0), free))
      cheap.push_back(op);
  });
  for (Operation *op : llvm::reverse(cheap)) {
    OpBuilder builder(op);
    for (OpOperand &use : llvm::make_early_inc_range(llvm::drop_begin(op->getUses())))
      use.set(builder.clone(*op)->getResult(0));
  }
}

/// Adds the ops that compute a tile from small loads of integers, operands first. It fails if that
/// takes anything else, or too many.
bool collectIndexOps(Value value, FreeTiles &free, llvm::SetVector<Operation *> &ops,
                     unsigned depth = 0) {
  constexpr unsigned kMostOps = 48, kSmallBytes = 2048;
  Operation *op = value.getDefiningOp();
  if (free.contains(value) || ops.contains(op))
    return true;
  if (!op || depth == kMostOps || isa<FloatType>(getElementTypeOrSelf(value)))
    return false;
  auto load = dyn_cast<tile::LoadOp>(op);
  auto view = load ? load.getPointer().getDefiningOp<tile::ViewOp>() : nullptr;
  if (load ? load.getIsVolatile() || (view && view.getOffsets()) ||
                 (tile::elementBytes(value.getType()) << indexBits(value.getType())) > kSmallBytes
           : !op->hasTrait<OpTrait::Elementwise>() &&
                 !isa<tile::ReshapeOp, tile::PermuteOp, tile::BroadcastOp>(op))
    return false;
  return llvm::all_of(
             op->getOperands(),
             [&](Value operand) { return collectIndexOps(operand, free, ops, depth + 1); }) &&
         ops.insert(op) && ops.size() <= kMostOps;
}

/// Gives each access that goes by loaded indices its own copy of them, loads included. They then
/// arrive in the layout that it needs, and never cross threads, so a producer can repeat them.
void repeatIndices(tile::KernelOp kernel) {
  FreeTiles free;
  bool hasProducts = containsOp<tile::DotOp>(kernel);
  for (Operation *access : collectOps<Operation *>(kernel)) {
    if (!pointerOf(access))
      continue;
    SmallVector<OpOperand *> uses;
    for (OpOperand &operand : access->getOpOperands())
      if (operand.getOperandNumber() == 0 || operand.get() == maskOf(access))
        uses.push_back(&operand);
    if (auto view = pointerOf(access).getDefiningOp<tile::ViewOp>(); view && view.getOffsets()) {
      view = cast<tile::ViewOp>(OpBuilder(view).clone(*view));
      access->setOperand(0, view);
      uses[0] = view.getOffsetsMutable().begin();
    } else if (!hasProducts) {
      continue;
    }
    llvm::SetVector<Operation *> ops;
    if (!llvm::all_of(uses, [&](OpOperand *use) { return collectIndexOps(use->get(), free, ops); }))
      continue;
    IRMapping mapping;
    for (Operation *op : ops)
      OpBuilder(op).clone(*op, mapping);
    for (OpOperand *use : uses)
      use->set(mapping.lookupOrDefault(use->get()));
  }
  removeDeadOps(kernel);
}

void recordContiguity(tile::KernelOp kernel, KernelContext &context) {
  StrideAnalysis strides;
  // The operands of products go by asynchronous copies, which take whole vectors.
  bool mayBeRagged = context.options.optimize && !containsOp<tile::DotOp>(kernel);
  kernel.walk([&](Operation *op) {
    Value pointer = pointerOf(op);
    if (!pointer || indexBits(pointer.getType()) == 0)
      return;
    Contiguity contiguity = strides.contiguityOf(op);
    unsigned unit =
        tile::elementBytes(cast<tile::PointerType>(getElementTypeOrSelf(pointer)).getPointee());
    // Less than a word at a time is slow, so only the vector in which a count ends is moved so.
    auto load = dyn_cast<tile::LoadOp>(op);
    if (mayBeRagged && (unit << contiguity.vectorBits) < sizeof(uint32_t) &&
        (load ? !load.getIsVolatile() : isa<tile::StoreOp>(op))) {
      if (Contiguity wide = strides.contiguityOf(op, /*heedsCounts=*/false);
          (unit << wide.vectorBits) == kVectorBytes) {
        contiguity = wide;
        op->setAttr(kRaggedAttr, UnitAttr::get(op->getContext()));
      }
    }
    contiguity.record(op);
    if (contiguity.bits.empty())
      context.missed(op, "uncoalesced: no dimension is known to have a stride of 1");
    else if (contiguity.vectorBits < contiguity.bits.size() &&
             (unit << contiguity.vectorBits) < kVectorBytes)
      context.missed(op, "accesses are " + Twine(unit << contiguity.vectorBits) +
                             " bytes wide; 16 need the start, the strides and the mask's bound to "
                             "be known multiples (`:16` in the signature, or tl.multiple_of)");
  });
}

void place(tile::KernelOp kernel, KernelContext &context) {
  transposeShortProducts(kernel, context);
  widenForeignOperands(kernel, context);
  recordContiguity(kernel, context);
  repeatIndices(kernel);
  repeatCheapTiles(kernel);

  Placement placement(kernel, context);
  ProductLowering products(kernel, context, placement);
  products.anchor();
  placement.anchorTheRest();
  placement.rewrite();
  products.lower();
  shareAndClean(kernel);
}

unsigned registersNeeded(tile::KernelOp kernel, const Target &target) {
  RegisterPressure pressure(kernel, target);
  unsigned need = pressure.within(kernel);
  for (scf::ForOp loop : loopsOf(kernel))
    need = std::max(need, pressure.within(loop) + wordsInTransit(loop, target));
  return need;
}

/// Whether twice the waves would each still have as many registers.
bool mayDoubleWaves(tile::KernelOp kernel, const KernelContext &context) {
  return areWavesOpen(kernel, context) && 2 * context.computeThreads() <= Target::kMaxThreads &&
         registersFor(context.target(), 2 * context.options.numWarps) == context.registerLimit();
}

/// Whether several waves compute the same part of some product.
bool repeatsProducts(tile::KernelOp kernel) {
  return llvm::any_of(collectOps<wave::MmaOp>(kernel), [](wave::MmaOp op) {
    return llvm::is_contained(Layout::of(op.getType()).waves, 0U);
  });
}

/// Whether one warp group would have the multiprocessor to itself, since two stages of a product's
/// operands take half of shared memory. Nothing then multiplies while it waits or stores.
bool hasLoneGroup(tile::KernelOp kernel, const KernelContext &context) {
  return context.options.numWarps == WarpGroup::kWaves &&
         llvm::any_of(collectOps<wave::MmaOp>(kernel), [&](wave::MmaOp op) {
           auto loop = op->getParentOfType<LoopLikeOpInterface>();
           uint64_t bytes = 0;
           for (Value operand : {Value(op.getLhs()), Value(op.getRhs())})
             if (loop && !tile::isTile(operand) && !loop.isDefinedOutsideOfLoop(operand)) {
               RankedTensorType type = wave::tileOf(operand.getType());
               bytes += type.getNumElements() * tile::elementBytes(type);
             }
           return op.getWarpGroup() && 2 * bytes > context.target().sharedBytes / 2;
         });
}

/// `num_warps` is a hint. A kernel that would spill, or leave the matrix unit to one warp group,
/// takes twice the waves if they really divide the work. Gives the registers that each then needs.
unsigned placeWithoutSpilling(tile::KernelOp kernel, KernelContext &context) {
  constexpr unsigned kTolerance = 8;
  OwningOpRef<tile::KernelOp> spare = mayDoubleWaves(kernel, context) ? kernel.clone() : nullptr;
  Remarks *report = context.remarks;
  Remarks own, other;
  context.remarks = &own;
  place(kernel, context);
  context.remarks = report;
  unsigned need = registersNeeded(kernel, context.target());
  // What is spilled outside of loops is stored and loaded just once.
  unsigned tolerance =
      containsOp<LoopLikeOpInterface>(kernel) ? kTolerance : context.registerLimit() / 4;
  // Single waves get a producer only if they have registers to spare.
  if (feedsSingleWaves(context.target()) && tolerance == kTolerance)
    tolerance = 0;
  bool spills = need > context.registerLimit() + tolerance;
  if (spare && (spills || hasLoneGroup(kernel, context))) {
    KernelContext wider = context;
    wider.options.numWarps *= 2;
    wider.remarks = &other;
    if (unsigned less = placeWithoutSpilling(*spare, wider);
        4 * less <= 3 * need && !repeatsProducts(*spare)) {
      kernel.getBodyRegion().takeBody(spare->getBodyRegion());
      context.applied(kernel, Twine(context.options.numWarps) +
                                  (spills ? " waves would spill registers"
                                          : " waves would have a multiprocessor to themselves") +
                                  ", so there are twice as many");
      context.options.numWarps = wider.options.numWarps;
      report->append(other);
      return less;
    }
  }
  report->append(own);
  return need;
}

} // namespace

void assignLayouts(tile::KernelOp kernel, KernelContext &context) {
  fitWavesToTiles(kernel, context);
  placeWithoutSpilling(kernel, context);
  setResources(kernel, context.options.numWarps, 0, 0, 0);
}

} // namespace nereid
