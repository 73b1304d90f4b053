// A loop's load can start some iterations early if
// 1. the loop waits for nothing and asserts nothing. It stores nothing either, unless the source
//    expects the load to be pipelined and the stores go through other arguments; and
// 2. its address, its mask and any branch around it depend only on the counter, on pure ops, on
//    loads that meet rule 1, and on carried values that do the same.
//
// Where the chip has asynchronous copies, the tiles land in a ring in shared memory. Other loads
// run one iteration ahead, in registers, as far as there are any to spare.
#include "compiler/analysis/Memory.h"
#include "compiler/analysis/Registers.h"
#include "compiler/analysis/Slice.h"
#include "compiler/layout/Exchange.h"
#include "compiler/layout/Product.h"
#include "compiler/schedule/Stages.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid::scheduling {
namespace {

constexpr StringLiteral kDependent =
    "not pipelined: it may depend on what the loop computes or stores";
/// A ring and its barrier pay only for a tile of at least this size.
constexpr unsigned kMinRingBytes = 1024;
/// More registers than this buy nothing for early loads that no product waits for.
constexpr unsigned kSideRegisters = 32;

/// The address computations of the loads that have been admitted.
class Addresses {
public:
  Addresses(scf::ForOp loop, const KernelContext &context, const DenseSet<Operation *> &copied)
      : loop(loop), stages(context.options.numStages), copied(copied),
        memory(MemorySummary::of(loop)), slice(loop, [this](Operation *op) {
          auto load = dyn_cast<tile::LoadOp>(op);
          return load ? isSafe(load) : isMemoryEffectFree(op) && !isa<wave::VoteOp>(op);
        }) {}

  bool admit(tile::LoadOp load) { return isSafe(load) && slice.addInputsOf(load); }
  bool contain(Operation *op) const { return slice.contains(op); }

  void noteScratch(Stages &plan) const {
    loop->walk([&](Operation *op) {
      if (contain(op) && scratchBytes(op) > 0)
        plan.moved.push_back(op);
    });
  }

private:
  bool isSafe(tile::LoadOp load) const {
    return load->getParentOfType<LoopLikeOpInterface>() == loop && !copied.contains(load) &&
           memory.allowsEarly(load, isStreamed(load, stages));
  }

  Operation *loop;
  unsigned stages;
  const DenseSet<Operation *> &copied;
  MemorySummary memory;
  Slice slice;
};

/// A direct copy to LDS takes a buffer address, and puts 16 bytes of each lane one after another.
bool isDirectCopy(Stream stream) {
  auto view = stream.load.getPointer().getDefiningOp<tile::ViewOp>();
  unsigned unit = tile::elementBytes(stream.load.getType());
  if (!view || !view->hasAttr(wave::kCompactAttr) || stream.load.getMask() ||
      (unit << Contiguity::of(stream.load).vectorIn(stream.layout).size()) != kVectorBytes)
    return false;
  return llvm::all_of(llvm::enumerate(stream.layout.lanes), [&](auto lane) {
    return llvm::bit_floor(offsetOf(stream.type.getOffsets(), lane.value())) * unit ==
           kVectorBytes << lane.index();
  });
}

/// While the next operands are written, between two barriers, the matrix unit would stand idle. It
/// can finish this iteration's product meanwhile, from operands that are already in registers.
unsigned planDelay(Stages &stages, const Target &target, unsigned room) {
  auto products = llvm::to_vector(stages.loop.getOps<wave::MmaOp>());
  if (!target.has(MatrixRegisters) || !stages.writesAtTop || products.size() != 1)
    return 0;
  wave::MmaOp op = products[0];
  Product product = Product::of(op, target);
  auto sum = dyn_cast<BlockArgument>(op.getAccumulator());
  if (!product.instruction || product.stepCount() < 2 || op.getSteps() || !op.getScales().empty() ||
      !sum || !sum.hasOneUse() || sum.getOwner() != op->getBlock() || !op->hasOneUse() ||
      stages.loop.getTiedLoopYieldedValue(sum)->get() != op.getResult())
    return 0;
  unsigned words = 0;
  for (auto [role, operand] :
       {std::pair<Role, Value>(Role::Lhs, op.getLhs()), {Role::Rhs, op.getRhs()}}) {
    if (tile::isTile(operand) || stages.loop.isDefinedOutsideOfLoop(operand))
      return 0;
    words += wordsPerThread(product.operandLayout(role, Layout::of(op.getType()))
                                .apply(wave::tileOf(operand.getType()))) /
             2;
  }
  if (words > room)
    return 0;
  stages.delayed = op;
  return words;
}

} // namespace

bool walksRows(Operation *loop) {
  return !loop->hasAttr(tile::kStagesAttr) && !containsOp<wave::MmaOp>(loop) &&
         containsOp<tile::ReduceOp>(loop) && containsOp<tile::StoreOp>(loop);
}

void planRing(Stages &stages, const KernelContext &context, const Choice &choice,
              DenseSet<Operation *> &copied, Remarks &remarks) {
  const Target &target = context.target();
  scf::ForOp loop = stages.loop;
  if ((target.features & kCopyForms) == 0 ||
      !(containsOp<wave::MmaOp>(loop) || loop->hasAttr(tile::kStagesAttr) ||
        (choice.rowStages > 0 && walksRows(loop))))
    return;
  Addresses addresses(loop, context, copied);
  SmallVector<tile::LoadOp> loads = collectOps<tile::LoadOp>(loop);
  // Later loads come first, so that those which compute their addresses are known as such.
  for (tile::LoadOp load : llvm::reverse(loads)) {
    if (!tile::isTile(load) || copied.contains(load) || stages.gone.contains(load) ||
        addresses.contain(load))
      continue;
    std::optional<Stream> stream = Stream::byRows(load, context.threadShape(), target);
    if (!stream)
      stream = Stream::byThreads(load, context.threadShape(), target);
    if (!stream || (target.has(DirectToShared) && !isDirectCopy(*stream)))
      continue;
    if (stream->read && bytesOf(load) > choice.sideBytes)
      remarks.missed(load, "not pipelined: shared memory has no room for a ring of this tile");
    else if (addresses.admit(load))
      stages.ring.insert(stages.ring.begin(), *stream);
    else
      remarks.missed(load, kDependent);
  }
  llvm::erase_if(stages.ring, [&](const Stream &stream) { return addresses.contain(stream.load); });
  if (llvm::none_of(stages.ring,
                    [](const Stream &it) { return bytesOf(it.load) >= kMinRingBytes; })) {
    stages.ring.clear();
    return;
  }
  for (const Stream &stream : stages.ring)
    copied.insert(stream.load);
  addresses.noteScratch(stages);
  // Slots that no iteration fills would only keep other programs off the multiprocessor.
  unsigned wanted = choice.stagesOf(loop, context);
  stages.slots = std::max(fewIterations(loop, wanted).value_or(wanted), 2U);
  stages.ahead = stages.slots - 1;
}

unsigned planEarlyLoads(Stages &stages, const KernelContext &context, unsigned room,
                        const DenseSet<Operation *> &copied, Remarks &remarks) {
  const Target &target = context.target();
  // A block of many waves leaves each thread few registers, and needs the early loads least.
  unsigned side = std::min(kSideRegisters, target.registersPerUnit / context.computeThreads() / 5);
  unsigned taken = 0, stagedBytes = 0;
  auto loads = llvm::to_vector(stages.loop.getOps<tile::LoadOp>());
  for (SmallVector<tile::LoadOp, 2> &early : stages.early) {
    Addresses addresses(stages.loop, context, copied);
    for (tile::LoadOp load : llvm::reverse(loads)) {
      if (copied.contains(load) || addresses.contain(load) ||
          llvm::is_contained(stages.early[0], load) || stages.gone.contains(load))
        continue;
      bool isOperand = stagingWrite(load);
      unsigned words = wordsInFlight(load);
      bool hasRoom = taken + words <= room && (isOperand || words <= side);
      if (!hasRoom || !addresses.admit(load)) {
        if (hasRoom || isOperand)
          remarks.missed(load, hasRoom ? kDependent
                                       : "not pipelined: the registers cannot hold a second tile");
        continue;
      }
      taken += words;
      side -= isOperand ? 0 : words;
      stagedBytes += isOperand ? bytesOf(load) : 0;
      early.push_back(load);
    }
    addresses.noteScratch(stages);
  }
  stages.writesAtTop =
      !target.has(AsyncCopy) && stagedBytes > 0 && stagedBytes <= target.sharedBytes * 3 / 4;
  return taken + planDelay(stages, target, room - taken);
}

} // namespace nereid::scheduling
