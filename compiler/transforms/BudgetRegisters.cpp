// A specialised kernel starts every thread with the same number of registers. The producer's waves
// then give theirs up, and the consumers take them.
#include "compiler/layout/Product.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Persistence.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

constexpr unsigned kGranule = 8;
constexpr unsigned kMostRegisters = 240;
constexpr unsigned kRoomyProducer = 40;
constexpr unsigned kTightProducer = 24;
/// What a consumer needs beside the tiles of its products.
constexpr unsigned kSpareRegisters = 40;
/// The driver keeps this much of a multiprocessor's shared memory for each block.
constexpr unsigned kReservedShared = 1024;

unsigned estimateNeed(tile::KernelOp kernel) {
  // A tile that is loaded into registers, such as a residual, is live beside the result.
  unsigned loaded = 0;
  kernel.walk([&](tile::LoadOp load) {
    if (tile::isTile(load))
      loaded = std::max(loaded, wordsPerThread(load.getType()));
  });
  return productWords(kernel) + loaded + kSpareRegisters;
}

} // namespace

void budgetRegisters(tile::KernelOp kernel, KernelContext &context) {
  Resources &resources = context.resources;
  if (resources.extraWaves == 0)
    return;
  const Target &target = context.target();
  unsigned consumers = context.options.numWarps;
  unsigned need = estimateNeed(kernel);
  auto launch = [&](unsigned blocks) -> unsigned {
    return llvm::alignDown(target.registersPerUnit / context.threads() / blocks, kGranule);
  };
  auto share = [&](unsigned blocks, unsigned producer) -> unsigned {
    unsigned pool = launch(blocks) * (consumers + resources.extraWaves);
    return llvm::alignDown((pool - producer * resources.extraWaves) / consumers, kGranule);
  };
  unsigned blocks =
      std::clamp(target.sharedBytesPerUnit / (resources.sharedBytes + kReservedShared), 1U,
                 target.wavesPerUnit / (consumers + resources.extraWaves));
  unsigned widest = 0;
  kernel.walk([&](wave::MmaOp op) { widest = std::max(widest, wordsPerThread(op.getType())); });
  while (blocks > 1 && (launch(blocks) < widest + GroupShape::kSpareRegisters ||
                        share(blocks, kTightProducer) < need))
    --blocks;

  resources.launchRegisters = std::min(launch(blocks), target.registersPerThread);
  if (launch(blocks) < kMostRegisters) {
    resources.producerRegisters =
        share(blocks, kRoomyProducer) >= need ? kRoomyProducer : kTightProducer;
    resources.consumerRegisters =
        std::min(share(blocks, resources.producerRegisters), kMostRegisters);
  }
  sizePersistentGrid(context, blocks);
}

} // namespace nereid
