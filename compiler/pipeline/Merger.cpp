#include "compiler/pipeline/Merger.h"

#include "compiler/analysis/Registers.h"
#include "compiler/layout/Product.h"
#include "compiler/merge/Stack.h"
#include "compiler/merge/Steps.h"
#include "compiler/merge/Uneven.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/Support/FormatVariadic.h>
#include <mlir/IR/Verifier.h>

using namespace mlir;

namespace nereid {
namespace {

using namespace merging;

/// What a merged block starts with, whatever one program had. `assign-layouts` may double them.
constexpr unsigned kWaves = 4;

std::string lineOf(Operation *op) {
  FileLineColLoc place = sourceLocation(op->getLoc());
  return place ? llvm::formatv(" (line {0})", place.getLine()).str() : "";
}

/// The large loads of its loops that are no views, and so miss the copy engine or cheap addresses.
size_t countLooseLoads(tile::KernelOp kernel) {
  constexpr unsigned kLargeBits = 9;
  return llvm::count_if(collectOps<tile::LoadOp>(kernel), [](tile::LoadOp load) {
    auto loop = load->getParentOfType<scf::ForOp>();
    return loop && !loop->hasAttr(tile::kRareAttr) && indexBits(load.getType()) >= kLargeBits &&
           !load.getPointer().getDefiningOp<tile::ViewOp>();
  });
}

/// Turns one member's code into the group's. Gives the reason if it cannot.
std::string join(tile::KernelOp kernel, const Group &group, unsigned steps, const Target &target) {
  if (Operation *loop = evenOutLoops(kernel, group, steps, target))
    return "programs differ too much in a loop" + lineOf(loop);
  if (Operation *op = stackMembers(kernel, group))
    return "programs differ in " + op->getName().getStringRef().str() + lineOf(op);
  return "";
}

} // namespace

Merger::Merger(tile::KernelOp plain, Job &job) : plain(plain), job(job) {
  KernelContext context(plain, job.options, job.remarks);
  if (!Partners::find(plain, context))
    return;
  if (Operation *op = Rounding::mark(plain)) {
    context.missed(op, "not merged: the order of this reduction would depend on it");
    return;
  }
  source = plain.clone();
  partners = Partners::find(*source, context);
}

bool Merger::stacksWarpGroups() {
  return job.options.target->has(WarpGroups) && collectOps<tile::DotOp>(*source).size() > 1;
}

SmallVector<Merger::Merged, 2> Merger::finish() {
  SmallVector<Merged, 2> all;
  if (!partners)
    return all;
  Rounding rounding = Rounding::takeFrom(plain, *job.options.target);
  auto keeps = [&](Factors factors) {
    std::optional<Merged> merged = attempt(*partners, rounding, factors);
    if (merged)
      all.push_back(std::move(*merged));
    return merged.has_value();
  };
  unsigned size = partners->mostMembers;
  // Several blocks of one warp group hide a gather better than one block with a producer.
  if (partners->isGathered && stacksWarpGroups())
    size = std::clamp<unsigned>(WarpGroup::kRows / partners->side, 2, size);
  unsigned steps = stepsAtOnce(*source, *job.options.target);
  while (partners->paysAlone && size > 1 && !(steps > 1 && keeps({size, steps})) && !keeps({size}))
    size /= 2;
  if (size > 1 && collectOps<tile::DotOp>(*source).size() == 1 &&
      (all.empty() || !all[0].hasLeftovers))
    keeps({.size = size, .isBothWays = true});
  if (all.empty())
    job.remarks.missed(plain, "not merged: " + obstacle);
  return all;
}

std::optional<Merger::Merged> Merger::attempt(const Partners &found, const Rounding &rounding,
                                              Factors factors) {
  auto decline = [&](const Twine &reason) {
    obstacle = reason.str();
    return std::nullopt;
  };
  IRMapping mapping;
  Merged merged{cast<tile::KernelOp>((*source)->clone(mapping))};
  tile::KernelOp kernel = *merged.kernel;
  kernel.setSymbol((kernel.getSymbol() + (factors.isBothWays ? "_merged_twice" : "_merged")).str());
  Job own{job.options};
  own.options.numWarps = kWaves;
  if (stacksWarpGroups() && factors.size * found.side > WarpGroup::kRows)
    own.options.numWarps *= 2;

  KernelContext context(kernel, own.options, own.remarks);
  std::optional<Group> group = Group::form(found, factors.size, kernel, mapping, context.plan);
  if (!group)
    return decline("the launch has too many guards");
  if (group->hasLeftovers && !found.isLong)
    return decline("its loops are too short to repay comparing the programs on the device");
  context.save(kernel);
  if (Operation *sum = rounding.impose(kernel))
    return decline("the order of a sum would depend on it" + lineOf(sum));
  if (std::string reason = join(kernel, *group, factors.steps, context.target()); !reason.empty())
    return decline(reason);
  std::string how = llvm::formatv("{0} programs along axis {1}", factors.size, found.axis);
  if (factors.isBothWays) {
    std::optional<Partners> across = found.findAcross(kernel, factors.size);
    unsigned size =
        across ? std::min<int64_t>(across->mostMembers, factors.size * found.side / across->side)
               : 0;
    std::optional<Group> second =
        size > 1 ? Group::form(*across, size, kernel, IRMapping(), context.plan) : std::nullopt;
    if (!second || !join(kernel, *second, 1, context.target()).empty())
      return decline("the tiles are large enough");
    context.save(kernel);
    how = llvm::formatv("{0} x {1} programs, which share both operands", factors.size, size);
  }
  if (takeSteps(kernel, factors.steps, context.target()))
    how += llvm::formatv(", {0} steps at a time", factors.steps);

  ScopedDiagnosticHandler quiet(kernel.getContext(), [](Diagnostic &) { return success(); });
  if (failed(verify(kernel)) || failed(runPhases(kernel, own, Phase::Viewing, Phase::Viewing)))
    return decline("a pass failed");
  if (own.options.keepText)
    merged.tile = printKernel(kernel);
  if (failed(runPhases(kernel, own, Phase::Placing, Phase::Placing)) ||
      !rounding.agreesWith(Rounding::takeFrom(kernel, context.target())))
    return decline("its floats would round otherwise");
  if (countLooseLoads(kernel) > countLooseLoads(plain))
    return decline("the programs' tiles do not lie at even strides from each other");
  if (RegisterPressure(kernel, context.target()).within(kernel) >
      KernelContext(kernel, own.options, own.remarks).registerLimit())
    return decline("it would spill registers");
  if (failed(runPhases(kernel, own, Phase::Scheduling, Phase::Scheduling)))
    return decline("it would not fit shared memory");

  if (group->hasLeftovers) {
    KernelContext leftovers(plain, job.options, job.remarks);
    keepLeftovers(found, factors.size, plain, leftovers.plan);
    leftovers.save(plain);
  }
  merged.hasLeftovers = group->hasLeftovers;
  merged.remark =
      llvm::formatv("merged: a block of {0} waves runs {1}{2}", wave::wavesOf(kernel), how,
                    group->hasLeftovers ? ", where the device finds that they agree" : "");
  return merged;
}

} // namespace nereid
