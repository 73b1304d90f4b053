#include "compiler/transforms/Waves.h"

#include "compiler/analysis/Affine.h"
#include "compiler/transforms/Products.h"

using namespace mlir;

namespace nereid {
namespace {

constexpr unsigned kFewestWaves = 4, kFewestElements = 8;

/// The elements of the largest tile that is held in registers or stored.
unsigned largestTile(tile::KernelOp kernel) {
  FreeTiles free;
  unsigned bits = 0;
  kernel.walk([&](Operation *op) {
    bool isHeld = !isMemoryEffectFree(op) ||
                  llvm::any_of(op->getResults(), [&](Value it) { return !free.contains(it); });
    for (Type type : op->getOperandTypes())
      bits = std::max(bits, isHeld ? indexBits(type) : 0);
  });
  return 1U << bits;
}

bool gainsWarpGroup(tile::KernelOp kernel, CompileOptions options) {
  options.numWarps = WarpGroup::kWaves;
  SmallVector<tile::DotOp> dots = collectOps<tile::DotOp>(kernel);
  auto isRepeated = [](tile::DotOp dot) { return dot->getParentOfType<LoopLikeOpInterface>(); };
  auto fits = [&](tile::DotOp dot) { return fitsWarpGroup(dot, options); };
  return llvm::none_of(dots, isRepeated) && llvm::any_of(dots, fits);
}

/// Loops with products are bound by those, which several waves share.
bool reducesInLoop(tile::KernelOp kernel) {
  auto isRepeated = [](Operation *op) { return op->getParentOfType<LoopLikeOpInterface>(); };
  return llvm::any_of(collectOps<tile::ReduceOp>(kernel), isRepeated) &&
         llvm::none_of(collectOps<tile::DotOp>(kernel), isRepeated);
}

} // namespace

bool areWavesOpen(tile::KernelOp kernel, const KernelContext &context) {
  const CompileOptions &options = context.options;
  // Assembly may count threads.
  return options.optimize && !options.pinned && !options.cooperative && options.maxRegisters == 0 &&
         !containsOp<tile::InlineAsmOp>(kernel);
}

void fitWavesToTiles(tile::KernelOp kernel, KernelContext &context) {
  if (!areWavesOpen(kernel, context))
    return;
  unsigned &waves = context.options.numWarps;
  unsigned filled = largestTile(kernel) / kFewestElements / context.target().waveSize;
  unsigned enough = std::max(filled, kFewestWaves);
  if (filled <= 1 && reducesInLoop(kernel)) {
    if (std::exchange(waves, 1) > 1)
      context.applied(kernel, "one wave holds every tile, so its loops reduce with no barrier");
  } else if (waves > enough) {
    context.applied(kernel, "the tiles are too small for " + Twine(waves) +
                                " waves, so there are " + Twine(enough));
    waves = enough;
  } else if (waves < WarpGroup::kWaves && gainsWarpGroup(kernel, context.options)) {
    context.applied(kernel, "there are 4 waves, so that they can multiply as a warp group");
    waves = WarpGroup::kWaves;
  }
}

} // namespace nereid
