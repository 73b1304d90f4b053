// The search. `num_stages` was tuned for another compiler, so it is only where the search starts.
//
// 1. Stages are given up, and then the rings of tiles that no product reads, until the kernel fits
//    shared memory. Of the schedules that fit, the first that spills least is taken.
// 2. Unless the options are pinned, a producer that feeds a lone warp group gives up stages if a
//    second block then fits, since one group can rescale or store while the other multiplies.
// 3. Otherwise stages are added while they cost no block. The second is worth half of the blocks.
//    In a kernel that only streams, a producer's stages are worth all blocks but two: fewer and
//    deeper blocks lose less in the grid's last round.
// 4. That is done with a producer and without. The producer wins unless it makes the kernel spill,
//    or more blocks fit without it and the loop has the vector work to need them. Loops of one or
//    two steps get none.
// 5. Single waves keep their invariant operands in registers, and need no buffer for them while a
//    loop runs. So a producer that feeds them is also tried lean, which wins if more blocks fit.
// 6. A loop that loads a row, reduces it and stores a result is how few programs cover many rows,
//    so no other block hides its loads. It gets a ring, which is worth half of the blocks. Loads
//    into registers would not do: the assembler sinks them to the end of the iteration.
// 7. An operand that stays in shared memory for a whole loop gets a second slot if that costs
//    nothing, so that the producer can go on to the next program.
#include "compiler/analysis/Registers.h"
#include "compiler/analysis/SharedUse.h"
#include "compiler/layout/Product.h"
#include "compiler/schedule/Epilogues.h"
#include "compiler/schedule/Operands.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Producer.h"
#include "compiler/schedule/Stages.h"
#include "compiler/schedule/TensorColumns.h"
#include "compiler/transforms/Products.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

using namespace scheduling;

/// Beside the operands of products, a ring of tiles this small seldom decides what fits.
constexpr unsigned kSmallRingBytes = 4096;
/// How far stages are added. A producer's cost no code, since it has no prologue.
constexpr unsigned kRingStages = 3, kProducerStages = 4, kRowStages = 4;
/// A kernel whose loops are no longer than this spends its time outside of them.
constexpr unsigned kFewIterations = 2;
/// The estimate of registers is no finer than this.
constexpr unsigned kToleratedSpill = 8;
/// From these values of `vectorShare` on, a second warp group, or any further one, is worth more.
constexpr double kShareForTwoGroups = 0.25, kShareForMoreGroups = 2;

/// The cycles that the loops with products take for their vector work, over those for the products.
double vectorShare(tile::KernelOp kernel, const Target &target) {
  constexpr unsigned kLanesPerUnit = 128, kSlowFunction = 4;
  uint64_t matrix = 0, vector = 0;
  for (scf::ForOp loop : loopsOf(kernel)) {
    if (loop.getOps<wave::MmaOp>().empty())
      continue;
    for (Operation &op : *loop.getBody()) {
      if (auto product = dyn_cast<wave::MmaOp>(op)) {
        RankedTensorType lhs = wave::tileOf(product.getLhs().getType());
        matrix += (lhs.getShape().back() * tile::elementBytes(lhs)) << indexBits(product.getType());
      } else if (op.hasTrait<OpTrait::Elementwise>() &&
                 isa<FloatType>(getElementTypeOrSelf(op.getResult(0)))) {
        vector += uint64_t{isa<tile::MathOp>(op) ? kSlowFunction : 1}
                  << indexBits(op.getResult(0).getType());
      }
    }
  }
  return static_cast<double>(vector * target.matrixRate) /
         static_cast<double>(std::max<uint64_t>(matrix, 1) * kLanesPerUnit);
}

/// Whether the kernel is one product with so few rows or columns that it only streams memory.
bool onlyStreams(tile::KernelOp kernel) {
  constexpr int64_t kFewRows = 16;
  auto products = collectOps<wave::MmaOp>(kernel);
  return products.size() == 1 &&
         *llvm::min_element(wave::tileOf(products[0].getType()).getShape()) <= kFewRows;
}

class Search {
public:
  Search(tile::KernelOp kernel, const KernelContext &context)
      : kernel(kernel), context(context), target(context.target()) {
    if (context.options.optimize)
      kernel->walk([&](LoopLikeOpInterface loop) {
        asked = std::max(asked, Choice().stagesOf(loop, context));
      });
  }

  std::optional<Schedule> run() {
    std::optional<Schedule> plain = bestOf(/*hasProducer=*/false);
    if (plain && mayRingRows())
      return withRowRings(*plain);
    if (!wantsProducer())
      return plain;
    std::optional<Schedule> split = bestOf(/*hasProducer=*/true);
    if (feedsSingleWaves(target))
      if (std::optional<Schedule> lean = bestOf(/*hasProducer=*/true, /*isLean=*/true);
          lean && (!split || lean->blocks > split->blocks))
        split = std::move(lean);
    if (!plain || (split && keeps(*split, *plain)))
      return split ? withSecondResident(*split) : split;
    plain->remarks.append(objections);
    return plain;
  }

private:
  bool mayRingRows() const {
    return context.options.optimize && !context.options.pinned && target.has(AsyncCopy) &&
           !containsOp<wave::MmaOp>(kernel) && llvm::any_of(loopsOf(kernel), walksRows);
  }

  Schedule withRowRings(Schedule plain) {
    for (unsigned stages = kRowStages; stages > 1; --stages)
      if (std::optional<Schedule> ringed = attempt({.rowStages = stages});
          ringed && ringed->spilled <= plain.spilled && 2 * ringed->blocks >= plain.blocks)
        return *ringed;
    plain.remarks.missed(kernel,
                         "no ring for the rows: it would cost more than half of the blocks");
    return plain;
  }

  static unsigned stagingSlots(const Schedule &it) {
    return it.producer && !it.producer->stagings.empty() ? it.producer->stagings[0].slots : 0;
  }

  Schedule withSecondResident(const Schedule &single) {
    Choice choice = single.choice;
    choice.residentSlots = 2;
    std::optional<Schedule> twice = attempt(choice);
    return twice && twice->blocks == single.blocks && stagingSlots(*twice) == stagingSlots(single)
               ? *twice
               : single;
  }

  bool wantsProducer() const {
    return context.options.optimize && target.has(BulkCopy) &&
           llvm::any_of(collectOps<wave::MmaOp>(kernel), [&](wave::MmaOp op) {
             return (op.getWarpGroup() || (op.getInstruction() && feedsSingleWaves(target))) &&
                    op->getParentOfType<LoopLikeOpInterface>();
           });
  }

  bool object(const Twine &reason) {
    objections.all.clear();
    objections.missed(kernel, "no producer: " + reason);
    return false;
  }

  bool mayHaveProducer() {
    auto isLong = [](wave::MmaOp op) {
      auto loop = op->getParentOfType<LoopLikeOpInterface>();
      auto counted = dyn_cast_or_null<scf::ForOp>(loop.getOperation());
      return loop && (!counted || !fewIterations(counted, kFewIterations) ||
                      loop->getParentOfType<LoopLikeOpInterface>());
    };
    if (llvm::none_of(collectOps<wave::MmaOp>(kernel), isLong))
      return object("the loops are too short");
    if (containsOp<tile::PrintOp, tile::AssertOp>(kernel))
      return object("nothing may run ahead of an assertion or a print");
    if (context.options.numWarps < WarpGroup::kWaves)
      return object("the block has less than a warp group");
    if (context.computeThreads() + WarpGroup::kWaves * target.waveSize > Target::kMaxThreads)
      return object("the block has no room for more waves");
    return true;
  }

  bool keeps(const Schedule &split, const Schedule &plain) {
    if (split.spilled > std::max(plain.spilled, kToleratedSpill))
      return object("the consumers need its registers");
    if (!context.options.pinned && plain.blocks > split.blocks &&
        vectorShare(kernel, target) >
            (hasLoneGroup(split) ? kShareForTwoGroups : kShareForMoreGroups))
      return object("more programs fit without one, to hide the loop's vector work");
    return true;
  }

  bool hasLoneGroup(const Schedule &it) const {
    bool multiplies = llvm::any_of(collectOps<wave::MmaOp>(kernel), [&](wave::MmaOp op) {
      return !it.producer || !it.producer->issues(op);
    });
    return it.producer && multiplies && it.blocks * context.options.numWarps == WarpGroup::kWaves;
  }

  std::optional<Schedule> attempt(const Choice &choice) {
    std::optional<Schedule> schedule = plan(kernel, context, choice, objections);
    if (!schedule || schedule->shared <= target.sharedBytes)
      return schedule;
    if (choice.hasProducer)
      object("its rings do not fit shared memory");
    return std::nullopt;
  }

  std::optional<Schedule> bestOf(bool hasProducer, bool isLean = false) {
    if (hasProducer && !mayHaveProducer())
      return std::nullopt;
    bool mayDeepen =
        context.options.optimize && !context.options.pinned && containsOp<wave::MmaOp>(kernel);
    Choice chosen{.hasProducer = hasProducer,
                  .fewestStages = hasProducer && mayDeepen ? 2U : 1U,
                  .isLean = isLean};
    std::optional<Schedule> best = firstThatFits(chosen);
    if (!best || !mayDeepen)
      return best;
    for (Choice shallower = chosen; hasLoneGroup(*best) && --shallower.mostStages > 1;)
      if (std::optional<Schedule> paired = attempt(shallower); paired && !hasLoneGroup(*paired))
        return paired;
    if (chosen.mostStages < asked)
      return best;
    chosen.mostStages = ~0U;
    unsigned most = hasProducer                           ? kProducerStages
                    : (target.features & kCopyForms) != 0 ? kRingStages
                                                          : 2;
    bool streams = hasProducer && onlyStreams(kernel);
    while (++chosen.fewestStages <= most) {
      std::optional<Schedule> deeper = attempt(chosen);
      unsigned blocks = streams ? std::min(best->blocks, 2U) : best->blocks;
      if (!deeper || deeper->spilled > best->spilled ||
          stagingSlots(*deeper) < stagingSlots(*best) ||
          deeper->blocks * (chosen.fewestStages == 2 ? 2 : 1) < blocks)
        break;
      best = std::move(deeper);
    }
    return best;
  }

  /// Sets `chosen` to the point that it takes.
  std::optional<Schedule> firstThatFits(Choice &chosen) {
    std::optional<Schedule> best;
    Choice choice = chosen;
    for (unsigned sideBytes : {~0U, kSmallRingBytes, 0U}) {
      std::optional<Schedule> next;
      choice.sideBytes = sideBytes;
      for (unsigned stages = std::max(asked, choice.fewestStages); !next && stages > 1; --stages) {
        choice.mostStages = stages;
        next = attempt(choice);
      }
      if (next && (!best || next->spilled < best->spilled)) {
        best = std::move(next);
        chosen = choice;
      }
      if (best && best->spilled == 0)
        break;
    }
    if (!best && !chosen.hasProducer) {
      chosen.mostStages = 1;
      best = attempt(chosen);
    }
    if (best && chosen.mostStages < asked) {
      std::string text = std::to_string(asked) + " stages do not fit shared memory; using " +
                         std::to_string(chosen.mostStages);
      context.options.pinned ? best->remarks.warn(kernel, text)
                             : best->remarks.missed(kernel, text);
    }
    return best;
  }

  tile::KernelOp kernel;
  const KernelContext &context;
  const Target &target;
  unsigned asked = 1; ///< The most stages of any loop.
  Remarks objections; ///< To a producer.
};

void reportOverflow(tile::KernelOp kernel, const Target &target) {
  constexpr size_t kListed = 4;
  SharedUse use(kernel);
  unsigned total = use.pack();
  InFlightDiagnostic error =
      emitError(use.buffers.front().owner->getLoc())
      << "the kernel needs " << total << " bytes of shared memory even with one stage, and "
      << std::string(target.name) << " has " << target.sharedBytes << "; use smaller tiles";
  for (const SharedUse::Buffer &buffer : ArrayRef(use.buffers).take_front(kListed)) {
    Operation *op = buffer.owner;
    ArrayRef<int64_t> shape = isa<wave::AllocOp>(op)
                                  ? wave::tileOf(op->getResult(0).getType()).getShape()
                                  : tile::shapeOf(op->getOperand(0).getType());
    error.attachNote(op->getLoc())
        << "this [" << shape << "] tile takes " << buffer.bytes << " bytes";
  }
}

void materialise(tile::KernelOp kernel, KernelContext &context, const Schedule &chosen) {
  context.remarks->append(chosen.remarks);
  if (containsOp<wave::MmaOp>(kernel))
    context.applied(kernel, "scheduled for about " + Twine(chosen.need) +
                                " registers a thread and " + Twine(chosen.blocks) +
                                (chosen.blocks == 1 ? " block" : " blocks") + " a multiprocessor");
  for (wave::MmaOp op : chosen.carried)
    op.setCarried(true);
  if (chosen.producer)
    splitRoles(kernel, context, *chosen.producer, chosen.blocks);
  for (const Stages &stages : chosen.loops)
    expandStages(stages, context);
  removeDeadOps(kernel);
  setResources(kernel, context.options.numWarps, chosen.shared,
               chosen.producer ? chosen.launchRegisters : context.options.maxRegisters,
               chosen.blocks);
}

} // namespace

LogicalResult schedule(tile::KernelOp kernel, KernelContext &context) {
  // Until `allocate-tensor-memory` knows better.
  if (llvm::any_of(collectOps<wave::MmaOp>(kernel),
                   [&](wave::MmaOp op) { return isTensorProduct(op, context.target()); }))
    reserveColumns(kernel, context.target().tensorColumns);
  holdInvariantOperands(kernel, context);
  if (context.options.optimize)
    hoistEpilogueLoads(kernel, context);
  std::optional<Schedule> chosen = Search(kernel, context).run();
  if (!chosen && shortenBuffers(kernel, context))
    chosen = plan(kernel, context, {.mostStages = 1}, *context.remarks);
  if (!chosen) {
    reportOverflow(kernel, context.target());
    return failure();
  }
  materialise(kernel, context, *chosen);
  return success();
}

} // namespace nereid
